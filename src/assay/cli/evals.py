"""`eval`: run, report, export, check and label."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from assay.cli.eval_options import Defining
from assay.cli.exports import ExportFile, ExportFormat, write_export
from assay.cli.options import Common, Spending
from assay.errors import UsageError

if TYPE_CHECKING:
    from assay.evals.evaluation import Eval

REGRESSION = 4

Name = Annotated[str, Argument(metavar="NAME", help="An eval in evals/.")]
By = Annotated[list[str] | None, Option(metavar="FIELD", help="Also report on each value of this field. Repeatable.")]


def run(
    common: Common,
    spending: Spending,
    defining: Defining,
    data: Annotated[
        str, Argument(metavar="DATA", help="A file or folder of rows, hf:OWNER/NAME, or the NAME of an earlier eval.")
    ],
    fresh: Annotated[bool, Option("--fresh", help="Draw new replies in place of the stored ones.")] = False,
) -> int:
    """Run candidates on rows of data, score them, and say which is better. The first is the baseline."""
    from assay.cli.batches import spend
    from assay.evals import definitions, journal
    from assay.evals.report import Report
    from assay.views.evals import report_document, show_next_steps, show_report

    lab, output = common.open_lab(), common.output
    name, definition = defining.definition(lab.project, data, common.context)
    definitions.check_may_save(lab.project, name)
    if fresh and not definition.judge and all(candidate.outputs for candidate in definition.candidates):
        raise UsageError("--fresh does not apply: stored outputs have no replies to draw again.")
    if fresh and not definition.draw_unfinished:
        definition = definition.model_copy(update={"draw": journal.unused_draw(lab), "draw_unfinished": True})
    with _own_printing(common):
        evaluation = definition.build(lab, name)

        def save() -> None:
            if copy := definitions.keep_edits(lab.project, name, definition):
                output.say(f"[note] The eval as you edited it is kept in {definitions.nearby(copy)}.")
            if definitions.save(lab.project, name, definition):
                file = definitions.nearby(definitions.file_of(lab.project, name))
                output.say(f"[note] Wrote {file}, so `assay eval run {quote(name)}` does the same again.", "dim")

        outcome = spend(lab, common, spending, evaluation, on_start=save)
        assert outcome.batch
        has_begun = outcome.batch.started and not outcome.interrupted
        is_whole = has_begun and not (outcome.stopped_by or any(one.held_back for one in outcome.batch.outlines))
        exit_code = outcome.exit_code
        spent = outcome.document() | {"estimate_usd": outcome.batch.estimate.usd} if common.json else {}
        del outcome  # It lists every run, and a large report needs that memory.
        report = Report(evaluation) if has_begun else None
    if is_whole:
        definitions.save(lab.project, name, definition.model_copy(update={"draw_unfinished": False}))
    if report:
        show_report(output, report)
        show_next_steps(output, report)
    if fresh and is_whole and exit_code:
        output.warn("To try again only what failed, leave out --fresh. With it, every reply is bought anew.")
    if common.json:
        found = report_document(report) if report else {"name": name, "candidates": [], "comparisons": []}
        output.document(found | spent)
    return exit_code or int(bool(report and report.a_scorer_raised))


def list_evals(common: Common) -> None:
    """List the evals in evals/."""
    from assay.config import Project
    from assay.views.evals import show_evals

    show_evals(common.output, Project.find())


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
    from assay.evals.report import Report
    from assay.views.evals import report_document, show_report

    with _own_printing(common):
        found = Report(_open(common, name), labels=labels, by=by or ())
    show_report(common.output, found, file)
    common.output.document(report_document(found))


def export(
    common: Common,
    name: Name,
    form: ExportFormat = None,
    file: ExportFile = None,
) -> None:
    """Write each output with its scores, as JSON, JSON Lines or CSV."""
    from assay.evals.exports import check_not_the_data, check_suffix
    from assay.evals.report import Report

    def rows(chosen: Any) -> list[dict[str, Any]]:
        with _own_printing(common, data_follows=True):
            evaluation = _open(common, name)
            check_not_the_data(file, evaluation.data_path)
            found = Report(evaluation)
        if lacking := sum(one.scores[evaluation.scorers[0].name].not_run for one in found.candidates):
            count = "1 output has" if lacking == 1 else f"{lacking:,} outputs have"
            common.output.warn(f"[note] {count} no score yet. For a whole export, first: assay eval run {quote(name)}")
        return found.rows_for(chosen)

    check_suffix(None if form else file)
    write_export(common, form, file, rows)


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
    """Exit with 4 on evidence that the primary score has fallen since an export. This sends nothing."""
    from assay.evals import gate
    from assay.views.eval_checks import show_check

    with _own_printing(common):
        evaluation = _open(common, name)
        found = gate.check(evaluation.samples, evaluation.read(), against, margin=margin, name=name)
    show_check(common.output, found, markdown=markdown, junit=junit)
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
    from assay.evals.exports import Format, check_suffix, write_rows
    from assay.evals.labels import rows_to_label

    check_suffix(file)
    with _own_printing(common):
        evaluation = _open(common, name)
        file = file or definitions.nearby(evaluation.lab.project.root / definitions.FOLDER / f"{name}-labels.csv")
        if file.exists():
            raise UsageError(f"{file} exists, and may hold labels. Name another file with --output.")
        chosen = rows_to_label(evaluation, evaluation.read(), rows)
    if not chosen:
        raise UsageError(f"No output has a score yet. First: assay eval run {quote(name)}")
    write_rows(file, chosen, Format.of(file))
    is_pairwise = evaluation.scorers[0].pairwise
    values = (
        "1 if the output beats the baseline's, 0 if it loses, 0.5 for a tie"
        if is_pairwise
        else "1 for right, 0 for wrong"
    )
    common.output.say(f"Wrote {len(chosen):,} outputs to {file}, in random order. Under `label`, put {values}.")
    common.output.say(f"Then: assay eval report {quote(name)} --labels {quote(str(file))}", "dim")
    common.output.document({"path": str(file), "rows": len(chosen)})


def _open(common: Common, name: str) -> "Eval":
    from assay.evals import definitions

    lab = common.open_lab()
    return definitions.load(lab.project, name).build(lab, name)


def _own_printing(common: Common, *, data_follows: bool = False) -> AbstractContextManager[Any]:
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
