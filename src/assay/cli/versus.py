"""`assay versus …`."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from assay.cli import versus_options as options
from assay.cli.exports import ExportFile, ExportFormat, write_export
from assay.cli.options import Choosing, Common, Spending, refuse
from assay.cli.versus_options import knobs_from, listed
from assay.errors import UsageError

if TYPE_CHECKING:
    from assay.cli.batches import SpendResult
    from assay.engine.lab import Lab
    from assay.engine.workflows.jobs import Job
    from assay.evals.batches import Work


def add(
    common: Common, paths: options.Paths, source: options.Source = "local", allow_garbled: options.AllowGarbled = False
) -> int:
    """Import essays, without their footnotes, navigation or acknowledgements."""
    from assay import versus
    from assay.views.versus import import_document, show_import

    result = versus.add(common.open_lab(), paths, source=source, allow_garbled=allow_garbled)
    show_import(common.output, result)
    if result.essays:
        common.output.next_step = "To price their continuations: assay versus complete --model sonnet --dry-run"
    common.output.document(import_document(result))
    return 2 if result.errors else 0


def complete(
    common: Common,
    spending: Spending,
    choosing: Choosing,
    models: options.Models,
    orch: options.Orch = None,
    budget: options.Budget = None,
    knobs: options.Knobs = None,
    replicates: options.Replicates = 1,
    workspace: options.Workspace = None,
    persist: options.Persist = False,
) -> int:
    """Have models continue each opening, in one call or through a workflow."""
    from assay.engine.workflows.jobs import open_input_file
    from assay.versus import essays, workflows
    from assay.versus.evals import all_jobs, writer_eval
    from assay.versus.workspaces import WorkspaceSnapshot

    if orch is None:
        refuse({"--budget": budget}, "needs --orch WORKFLOW")
    lab = common.open_lab()
    writers = workflows.writers(lab, models, orch, knobs_from(knobs, budget=budget))
    snapshot = WorkspaceSnapshot.asked_for(lab, writers[0], workspace, persist=persist)
    chosen = essays.choose(lab, choosing.essay or (), include_stale=choosing.include_stale)
    cuts = essays.cuts_of(lab, chosen, choosing.prefix_label or ())
    with open_input_file() as input_file:
        jobs = all_jobs(
            writer_eval(lab, cuts, writers, replicates=replicates, snapshot=snapshot, input_file=input_file)
        )
        outcome = _spend(lab, common, spending, _all("completion", jobs), snapshot.notes)
    _suggest(common, outcome, "judge --model MODEL", models[0])
    if common.json:
        common.output.document(outcome.document())
    return outcome.exit_code


def judge(
    common: Common,
    spending: Spending,
    choosing: Choosing,
    models: options.Models,
    variant: options.JudgeVariant = None,
    dimensions: options.Dimensions = None,
    contestants: options.Contestants = None,
    until_settled: Annotated[
        bool, Option("--until-settled", help="Stop judging each comparison as soon as a sequential test settles it.")
    ] = False,
    alpha: Annotated[
        float | None,
        Option(
            metavar="RATE",
            help="With --until-settled: the one-sided error rate, shared by all comparisons. By default 0.05.",
        ),
    ] = None,
    vs_human: options.VsHuman = False,
    logprobs: options.Logprobs = None,
    budget: options.Budget = None,
    knobs: options.Knobs = None,
    workspace: options.Workspace = None,
    persist: options.Persist = False,
) -> int:
    """Judge every pair blind, in both orders."""
    from assay.versus import essays, workflows
    from assay.versus.batches import UntilSettled
    from assay.versus.evals import all_jobs, stored_pairs_eval
    from assay.versus.workspaces import WorkspaceSnapshot
    from assay.views.versus import sequential_page

    refuse({"--alpha": alpha is not None and not until_settled}, "needs --until-settled")
    lab, output = common.open_lab(), common.output
    judges = workflows.judges(lab, models, variant or "blind", knobs_from(knobs, budget=budget, logprobs=logprobs))
    snapshot = WorkspaceSnapshot.asked_for(lab, judges[0], workspace, persist=persist)
    cuts = essays.chosen_cuts(lab, **choosing.arguments)
    judging = stored_pairs_eval(
        lab, cuts, judges, snapshot, dimensions=dimensions or (), contestants=listed(contestants), vs_human=vs_human
    )
    if not judging.samples:
        output.say("[note] There is no pair to judge. Only complete continuations of current essays are paired.")
    comparisons = {}
    if until_settled:
        work = UntilSettled(judging, 0.05 if alpha is None else alpha)
        outcome = _spend(lab, common, spending, work, snapshot.notes)
        comparisons["comparisons"] = list(work.results())
        common.show(sequential_page(comparisons["comparisons"], work.current.names))
    else:
        outcome = _spend(lab, common, spending, _all("pair", all_jobs(judging)), snapshot.notes)
    _suggest(common, outcome, "report", models[0])
    output.document(outcome.document() | comparisons)
    return outcome.exit_code


def run(
    common: Common,
    spending: Spending,
    paths: options.Paths,
    models: Annotated[
        list[str] | None, Option("--model", "-m", metavar="MODEL", help="A writer. Repeatable. By default, local.")
    ] = None,
    judge_models: Annotated[
        list[str] | None, Option("--judge", metavar="MODEL", help="A judge. Repeatable. By default, the first --model.")
    ] = None,
    orch: Annotated[
        str | None, Option(metavar="WORKFLOW", help="Enter this workflow too, beside each model's single call.")
    ] = None,
    budget: options.Budget = None,
    knobs: options.Knobs = None,
    dimensions: options.Dimensions = None,
    replicates: options.Replicates = 1,
    prefix_labels: Annotated[
        list[str] | None, Option("--prefix-label", metavar="LABEL", help="Where essays are cut. Repeatable.")
    ] = None,
    vs_human: options.VsHuman = False,
    logprobs: options.Logprobs = None,
    source: options.Source = "local",
) -> int:
    """Add, complete, judge and report, in one go and under one cap."""
    from assay import versus
    from assay.versus import batches, workflows
    from assay.views.versus import import_document, next_steps, show_import
    from assay.views.versus_report import report_page

    if orch is None:
        refuse({"--budget": budget, "--workflow-arg": knobs}, "needs --orch WORKFLOW")
    lab, output, models = common.open_lab(), common.output, models or ["local"]
    writers = workflows.writers(lab, models)
    writers += workflows.writers(lab, models, orch, knobs_from(knobs, budget=budget)) if orch else []
    judges = workflows.judges(lab, judge_models or models[:1], knobs=knobs_from(None, logprobs=logprobs))
    imported = versus.add(lab, paths, source=source, dry_run=spending.dry_run)
    show_import(output, imported, dry_run=spending.dry_run)
    if imported.errors:
        raise UsageError("Some essays could not be read, so nothing was sent.")
    contest = batches.Contest(
        lab,
        imported.active(),
        writers,
        judges,
        prefix_labels=prefix_labels or (),
        dimensions=dimensions or (),
        replicates=replicates,
        vs_human=vs_human,
    )
    outcome = _spend(lab, common, spending, contest, contest.snapshot.notes)
    figures = None if spending.dry_run else contest.report()
    if figures and figures.contestants and not (common.json or outcome.interrupted):
        page = report_page(figures)
        common.show(
            page if output.is_terminal else replace(page, sections=[*page.sections, next_steps(lab.project.root)])
        )
    output.document(outcome.document() | {"import": import_document(imported), "report": figures})
    return outcome.exit_code


def list_essays(
    common: Common,
    essay: Annotated[str | None, Argument(metavar="[ID]", help="Print this essay as it was imported.")] = None,
) -> None:
    """List the essays, or print one."""
    from assay.versus.essays import all_essays, choose
    from assay.views.versus import essay_document, essays_page

    lab, output = common.open_lab(), common.output
    if essay is None:
        common.show(essays_page(found := all_essays(lab)), list(map(essay_document, found)))
        return
    [one] = choose(lab, [essay], include_stale=True)
    output.document(essay_document(one) | {"text": one.text})
    if not common.json:
        output.say(f"# {one.title}\n\n{one.text}")


def report(
    common: Common,
    choosing: Choosing,
    baseline: Annotated[
        str | None,
        Option(metavar="CONTESTANT", help="Compare the others with this one. By default, the last baseline variant."),
    ] = None,
    file: options.ReportFile = None,
) -> None:
    """Win rates, ratings, differences from a baseline, and how far the judges can be believed."""
    from assay import versus
    from assay.views.versus_report import STALE, report_page

    lab = common.open_lab()
    figures, stale = versus.report(lab, baseline=baseline, **choosing.arguments), versus.status(lab).stale
    common.show(report_page(figures, stale=stale), figures, file)
    if stale and (file or common.json):
        common.output.warn(STALE)


def status(common: Common) -> int:
    """Say whether any results refer to old essay text. Exits with 2 if they do."""
    from assay import versus
    from assay.views.versus import status_page

    found = versus.status(common.open_lab())
    common.show(status_page(found), found)
    return 2 if found.stale else 0


def export(
    common: Common,
    what: Annotated[
        Literal["texts", "judgments"],
        Argument(help="Continuations with their originals, or one row for each order judged."),
    ],
    form: ExportFormat = None,
    file: ExportFile = None,
    include_stale: Annotated[
        bool, Option("--include-stale", help="Every stored row, also those that no longer count.")
    ] = False,
) -> None:
    """Write texts or judgments as JSON, JSON Lines or CSV."""
    from assay.versus import export_judgments, export_texts

    rows_of = {"texts": export_texts, "judgments": export_judgments}[what]
    write_export(common, form, file, lambda _: rows_of(common.open_lab(), include_stale=include_stale))
    if file:
        common.output.next_step = "For a report to go with it: assay versus report --output report.html"


def fan_out(
    common: Common,
    spending: Spending,
    choosing: Choosing,
    file: Annotated[
        str,
        Argument(
            metavar="FILE", help="A YAML file of variants, or `starter` for the set that comes with the workflow."
        ),
    ],
    workflow: Annotated[
        str, Option(metavar="NAME", help="draft_and_edit, reflective_judge, or your own as my_flow.py:Class.")
    ],
    models: Annotated[
        list[str], Option("--model", "-m", metavar="MODEL", help="For every role that a variant gives no other.")
    ],
    only: Annotated[
        list[str] | None, Option("--variant", metavar="NAME", help="Only this variant. Repeatable.")
    ] = None,
    budget: options.Budget = None,
    knobs: options.Knobs = None,
    contestants: options.Contestants = None,
    dimensions: options.Dimensions = None,
    replicates: options.Replicates = 1,
    workspace: options.Workspace = None,
    logprobs: options.Logprobs = None,
) -> int:
    """Run variants side by side on the same essays or pairs, paying once for the steps that they share.

    Knobs given here apply to each variant that does not set them. --limit counts essays or pairs.
    """
    from assay.versus import FanOut, read_variants
    from assay.views.versus import fan_out_document, fan_out_page

    if len(models) > 1:
        raise UsageError("A fan-out takes one --model. To vary it, give `model:` in a variant.")
    lab, output = common.open_lab(), common.output
    defaults = knobs_from(knobs, budget=budget, logprobs=logprobs)
    chosen = read_variants(lab, file, workflow, models[0], only=only or (), defaults=defaults)
    work = FanOut(
        lab,
        chosen,
        contestants=listed(contestants),
        dimensions=dimensions or (),
        replicates=replicates,
        limit=spending.limit,
        retry_failed=spending.retry_failed,
        workspace=workspace,
        **choosing.arguments,
    )
    for warning in work.warnings:
        output.warn(f"[note] {warning}")
    if not spending.dry_run:
        work.remember_names()
    outcome = _spend(lab, common, replace(spending, limit=None), _all("run", work.jobs), work.grounds.notes)
    document = outcome.document() | fan_out_document(work)
    common.show(fan_out_page(document, dry_run=spending.dry_run))
    _suggest(common, outcome, "report" if chosen.judges else "judge --model MODEL --vs-human", models[0])
    output.document(document)
    return outcome.exit_code


def calibrate(
    common: Common,
    spending: Spending,
    pairs: Annotated[
        Path | None, Option(metavar="FILE", help="Pairs to judge: input, output_1, output_2, gold.")
    ] = None,
    verdicts: Annotated[
        Path | None, Option(metavar="FILE", help="Recorded verdicts: judge, gold, winner_original, winner_swapped.")
    ] = None,
    models: Annotated[
        list[str] | None, Option("--model", "-m", metavar="MODEL", help="A judge, for --pairs. Repeatable.")
    ] = None,
    variant: options.JudgeVariant = None,
    dimension: Annotated[str | None, Option(metavar="NAME", help="The rubric. By default, general_quality.")] = None,
    knobs: options.Knobs = None,
    logprobs: options.Logprobs = None,
    file: options.ReportFile = None,
) -> int:
    """Score judges against gold labels, from a CSV, JSON or JSON Lines file."""
    from assay.cli.batches import SpendResult
    from assay.versus import GoldPairs, calibrate_verdicts, workflows
    from assay.versus.judges.judge import DEFAULT_DIMENSION
    from assay.views.formats import renderer_for
    from assay.views.versus import calibration_page

    if file:
        renderer_for(file)  # So that a wrong suffix is refused before any spend.
    if verdicts and not pairs:
        judging = {"--model": models, "--variant": variant, "--dimension": dimension, "--workflow-arg": knobs}
        others = {"--logprobs": logprobs is not None, "--prod": common.prod, "A spending flag": spending != Spending()}
        refuse(judging | others, "does not apply to --verdicts, which judges nothing")
        outcome, calibration = SpendResult(), calibrate_verdicts(verdicts)
    elif pairs and not verdicts:
        lab = common.open_lab()
        judges = workflows.judges(lab, models or (), variant or "blind", knobs_from(knobs, logprobs=logprobs))
        gold = GoldPairs(lab, pairs, judges, dimension or DEFAULT_DIMENSION)
        outcome = _spend(lab, common, spending, _all("pair", gold.jobs))
        calibration = gold.calibration()
    else:
        raise UsageError("Give either --pairs FILE with --model, or --verdicts FILE.")
    if not spending.dry_run:
        common.show(calibration_page(calibration), file=file)
    common.output.document((outcome.document() if pairs else {}) | vars(calibration))
    return outcome.exit_code


def _all(noun: str, jobs: "list[Job]") -> "Work":
    from assay.evals.batches import Stage, Stages

    return Stages([Stage(noun, lambda: jobs)])


def _spend(lab: "Lab", common: Common, spending: Spending, work: "Work", notes: Sequence[str] = ()) -> "SpendResult":
    from assay.cli.batches import spend

    for note in notes:
        common.output.say(f"[note] {note}")
    return spend(lab, common, spending, work)


def _suggest(common: Common, outcome: "SpendResult", command: str, model: str) -> None:
    if not common.output.is_terminal:
        if any(result.done for result in outcome.results):
            common.output.say(f"Next: assay versus {command}")
    elif not outcome.exit_code or any(result.done for result in outcome.results):
        common.output.next_step = f"Next: assay versus {command.replace('MODEL', shlex.quote(model))}"


COMMANDS: dict[str, Callable[..., int | None]] = {
    "run": run,
    "add": add,
    "essays": list_essays,
    "complete": complete,
    "judge": judge,
    "fan-out": fan_out,
    "report": report,
    "calibrate": calibrate,
    "status": status,
    "export": export,
}
