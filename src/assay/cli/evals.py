"""`assay eval …`"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from assay.cli.eval_options import EvalOptions
from assay.cli.exports import ExportFile, ExportFormat, write_export
from assay.cli.options import Common, Spending, refuse
from assay.errors import UsageError
from assay.text import counted

if TYPE_CHECKING:
    from assay.engine.lab import Lab
    from assay.evals.definitions import Definition
    from assay.evals.evaluation import Eval

REGRESSION = 4

Name = Annotated[str, Argument(metavar="NAME", help="An eval in evals/.")]
By = Annotated[list[str] | None, Option(metavar="FIELD", help="Also report on each value of this field. Repeatable.")]


def run(
    common: Common,
    spending: Spending,
    options: EvalOptions,
    data: Annotated[
        str,
        Argument(
            metavar="DATA", help="A file or folder of rows or tasks, hf:OWNER/NAME, or the NAME of an earlier eval."
        ),
    ],
    fresh: Annotated[bool, Option("--fresh", help="Draw new replies in place of the stored ones.")] = False,
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="Put this candidate first, by its name in the report.")
    ] = None,
) -> int:
    """Run candidates on rows of data, score them, and say which is better. The first is the baseline."""
    lab = common.open_lab()
    with _stdout_kept_clean(common):
        name, definition = options.definition(lab.project, data, common.context)
        definition = definition.led_by(baseline, lab.project)
    return run_definition(lab, common, spending, name, definition.freshly_drawn(lab) if fresh else definition)


def run_definition(lab: "Lab", common: Common, spending: Spending, name: str, definition: "Definition") -> int:
    """Saves the eval under this name, runs what is missing and shows the report. Returns the exit code."""
    from assay.cli.batches import spend
    from assay.evals import definitions
    from assay.evals.reporting.report import Report
    from assay.evals.reporting.wording import named
    from assay.views.evals import report_document, report_page

    output = common.output
    definitions.check_may_save(lab.project, name)
    if dropped := definitions.dropped_by(lab.project, name, definition):
        output.say(f"[note] This takes {named(dropped)} out of the eval. To compare old with new, give both.", "yellow")
    with _stdout_kept_clean(common):
        evaluation = definition.build(lab, name)
        outcome = spend(lab, common, spending, evaluation, on_start=lambda: _save(lab, common, name, definition))
        assert outcome.batch
        has_begun = outcome.batch.started and not outcome.interrupted
        is_whole = has_begun and not (outcome.stopped_by or any(one.held_back for one in outcome.batch.outlines))
        exit_code = outcome.exit_code
        spent = outcome.document() | {"estimate_usd": outcome.batch.estimate.usd} if common.json else {}
        del outcome  # It lists every run, and a large report needs that memory.
        report = Report(evaluation) if has_begun else None
    ends_a_draw = is_whole and definition.draw_unfinished
    if ends_a_draw:
        definitions.finish_draw(lab.project, name, definition.draw)
    if report:
        common.show(report_page(report))
    if report and not (common.json or output.is_terminal):
        command = f"assay eval export {quote(name)} --output rows.csv"
        output.say(f"\nTo read the outputs: {command}, or its page in `assay ui`", "dim")
    if ends_a_draw and exit_code:
        output.warn("To try again only what failed, leave out --fresh. With it, every reply is bought anew.")
    if common.json:
        found = report_document(report) if report else {"name": name, "candidates": [], "comparisons": []}
        output.document(found | spent)
    return exit_code or int(bool(report and report.a_scorer_raised))


def _save(lab: "Lab", common: Common, name: str, definition: "Definition") -> None:
    from assay.evals import definitions
    from assay.files import nearby

    if copy := definitions.keep_edits(lab.project, name, definition):
        common.output.say(f"[note] The eval as you edited it is kept in {nearby(copy)}.")
    if definitions.save(lab.project, name, definition):
        file = nearby(definitions.file_of(lab.project, name))
        common.output.say(f"[note] Wrote {file}, so `assay eval run {quote(name)}` does the same again.", "dim")


def list_evals(common: Common) -> None:
    """List the evals in evals/."""
    from assay.config import Project
    from assay.views.evals import evals_page, listed_evals

    common.show(evals_page(listed := listed_evals(Project.find())), listed)


def report(
    common: Common,
    name: Name,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="Labels for random rows, to correct the primary scorer by.")
    ] = None,
    by: By = None,
    file: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the report to a .md or .html file.")
    ] = None,
) -> None:
    """Score what has been run, and say which candidate is better. This sends nothing."""
    from assay.evals.reporting.grid import Grid
    from assay.evals.reporting.report import Report
    from assay.views.evals import report_document, report_page
    from assay.views.formats import as_html, renderer_for
    from assay.views.grid import shared_page

    with _stdout_kept_clean(common):
        found = Report(_open(common, name), labels=labels, by=by or ())
    page = report_page(found)
    if file and renderer_for(file) is as_html:
        page = shared_page(grid := Grid(found), list(grid.results))
    common.show(page, report_document(found), file)


def export(
    common: Common,
    name: Name,
    form: ExportFormat = None,
    file: ExportFile = None,
    predictions: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write agents' diffs there instead, for SWE-bench's harness.")
    ] = None,
) -> None:
    """Write each output with its scores, as JSON, JSON Lines or CSV."""
    from assay.evals.exports import RowFormat, check_not_the_data, check_suffix
    from assay.evals.reporting.report import Report

    def rows(chosen: Any) -> list[dict[str, Any]]:
        with _stdout_kept_clean(common, data_follows=True):
            evaluation = _open(common, name)
            check_not_the_data(file, evaluation.data_path)
            found = Report(evaluation)
        if lacking := sum(one.scores[evaluation.scorers[0].name].not_run for one in found.candidates):
            count = "1 output has" if lacking == 1 else f"{lacking:,} outputs have"
            common.output.warn(f"[note] {count} no score yet. For a whole export, first: assay eval run {quote(name)}")
        return found.rows_for(chosen)

    if predictions:
        refuse({"--format": form, "--output": file}, "does not apply with --predictions")
        _write_predictions(common, name, predictions)
        return
    check_suffix(None if form else file)
    write_export(common, form, file, rows)
    if file and form in (None, RowFormat.of(file)):  # A check goes by the file's suffix.
        against = quote(str(file))
        common.output.next_step = f"To check later runs against it: assay eval check {quote(name)} --against {against}"


def _write_predictions(common: Common, name: str, folder: Path) -> None:
    from assay.katas.tasks.swe_bench import write_predictions

    written = write_predictions(_open(common, name), folder)
    for path, count in written.items():
        common.output.say(f"Wrote {counted(count, 'prediction')} to {path}.")
    common.output.document([{"path": str(path), "rows": count} for path, count in written.items()])


def check(
    common: Common,
    name: Name,
    against: Annotated[Path, Option(metavar="FILE", help="An earlier export.")],
    margin: Annotated[
        float, Option(metavar="X", help="A drop too small to matter, in the scorer's units: 0.02 is two points.")
    ] = 0,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Also write the result as Markdown.")] = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the result as JUnit XML.")] = None,
) -> int:
    """Say whether the primary score has fallen since an export. This sends nothing.

    It has `failed` (exit 4) on evidence of a drop, and is `incomplete` (exit 1) if it cannot tell.
    """
    from assay.evals.reporting import gate
    from assay.files import write_text
    from assay.views.evals import as_junit, check_document, check_page, step_after_a_check
    from assay.views.formats import as_markdown

    with _stdout_kept_clean(common):
        evaluation = _open(common, name)
        found = gate.check(evaluation.samples, table := evaluation.read(), against, margin=margin, name=name)
    page = check_page(found)
    for file, text in ((markdown, as_markdown(page)), (junit, as_junit(found))):
        if file:
            write_text(file, text)
    common.show(page, check_document(found))
    common.output.next_step = step_after_a_check(found, table, against)
    return REGRESSION if found.failed else int(found.incomplete)


def label(
    common: Common,
    name: Name,
    rows: Annotated[int, Option(min=1, metavar="N", help="How many rows. Each has one output a candidate.")] = 200,
    file: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default evals/NAME-labels.csv.")
    ] = None,
) -> None:
    """Pick rows at random for you to label, so that a judge's scores can be corrected."""
    from assay.evals import definitions
    from assay.evals.exports import check_suffix, write_rows
    from assay.evals.reporting.labels import rows_to_label
    from assay.files import nearby

    check_suffix(file)
    with _stdout_kept_clean(common):
        evaluation = _open(common, name)
        file = file or nearby(evaluation.lab.project.root / definitions.FOLDER / f"{name}-labels.csv")
        if file.exists():
            raise UsageError(f"{file} exists, and may hold labels. Name another file with --output.")
        chosen = rows_to_label(evaluation, evaluation.read(), rows)
    if not chosen:
        raise UsageError(f"No output has a score yet. First: assay eval run {quote(name)}")
    write_rows(file, chosen)
    values = "1 for right, 0 for wrong"
    if evaluation.scorers[0].pairwise:
        values = "1 if the output beats the baseline's, 0 if it loses, 0.5 for a tie"
    common.output.say(f"Wrote {len(chosen):,} outputs to {file}, in random order. Under `label`, put {values}.")
    common.output.suggest(f"Then: assay eval report {quote(name)} --labels {quote(str(file))}")
    common.output.document({"path": str(file), "rows": len(chosen)})


def _open(common: Common, name: str) -> "Eval":
    from assay.evals import definitions

    return definitions.open_eval(common.open_lab(), name)


def _stdout_kept_clean(common: Common, *, data_follows: bool = False) -> AbstractContextManager[Any]:
    """What a user's scorer or workflow prints must not get into the JSON."""
    return redirect_stdout(sys.stderr if common.json or data_follows else sys.stdout)


COMMANDS: dict[str, Callable[..., int | None]] = {
    "run": run,
    "list": list_evals,
    "report": report,
    "export": export,
    "check": check,
    "label": label,
}
