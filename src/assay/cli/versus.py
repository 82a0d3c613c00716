"""`assay versus …`."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from assay.cli import experiments, versus_reading
from assay.cli.options import Choosing, Common, Spending, refuse
from assay.cli.versus_options import (
    Budget,
    Contestants,
    Dimensions,
    JudgeVariant,
    Knobs,
    Logprobs,
    Models,
    Orch,
    Paths,
    Persist,
    Replicates,
    Source,
    VsHuman,
    Workspace,
    knobs_from,
    listed,
)
from assay.errors import UsageError


def add(common: Common, paths: Paths, source: Source = "local") -> int:
    """Import essays, without their footnotes, navigation or acknowledgements."""
    from assay import versus
    from assay.views.versus import import_document, show_import

    result = versus.add(common.open_lab(), paths, source=source)
    show_import(common.output, result)
    common.output.document(import_document(result))
    return 2 if result.errors else 0


def complete(
    common: Common,
    spending: Spending,
    choosing: Choosing,
    models: Models,
    orch: Orch = None,
    budget: Budget = None,
    knobs: Knobs = None,
    replicates: Replicates = 1,
    workspace: Workspace = None,
    persist: Persist = False,
) -> int:
    """Have models continue each opening, in one call or through a workflow."""
    from assay.cli.batches import spend
    from assay.engine.stages import Stage
    from assay.engine.workflows.jobs import open_input_file
    from assay.versus import completing, workflows
    from assay.versus.workspaces import Grounds
    from assay.views.versus import show_grounds

    if orch is None:
        refuse({"--budget": budget}, "needs --orch WORKFLOW")
    lab = common.open_lab()
    writers = workflows.writers(lab, models, orch, knobs_from(knobs, budget=budget))
    grounds = Grounds.asked_for(lab, writers[0], workspace, persist=persist)
    cuts = completing.each_chosen_cut(lab, **choosing.arguments)
    with open_input_file() as input_file:
        jobs = grounds.place(completing.jobs_on(cuts, writers, replicates=replicates, input_file=input_file))
        show_grounds(common.output, grounds)
        outcome = spend(lab, common, spending, [Stage("completion", lambda: jobs)])
    if any(result.done for result in outcome.results):
        common.output.say("Next: assay versus judge --model MODEL", "dim")
    if common.json:
        common.output.document(outcome.document())
    return outcome.exit_code


def judge(
    common: Common,
    spending: Spending,
    choosing: Choosing,
    models: Models,
    variant: JudgeVariant = None,
    dimensions: Dimensions = None,
    contestants: Contestants = None,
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
    vs_human: VsHuman = False,
    logprobs: Logprobs = None,
    budget: Budget = None,
    knobs: Knobs = None,
    workspace: Workspace = None,
    persist: Persist = False,
) -> int:
    """Judge every pair blind, in both orders."""
    from assay.cli.batches import spend
    from assay.engine.stages import Stage
    from assay.versus import completing, judging, workflows
    from assay.versus.settling import Settling
    from assay.versus.standings import Standings
    from assay.versus.variant_names import Names
    from assay.versus.workspaces import Grounds
    from assay.views.experiments import show_standings
    from assay.views.versus import show_grounds

    refuse({"--alpha": alpha is not None and not until_settled}, "needs --until-settled")
    lab, output, stale = common.open_lab(), common.output, choosing.include_stale
    judges = workflows.judges(lab, models, variant or "blind", knobs_from(knobs, budget=budget, logprobs=logprobs))
    grounds = Grounds.asked_for(lab, judges[0], workspace, persist=persist)
    rubrics = judging.rubrics_for(lab, judges, dimensions or ())
    cuts = completing.chosen_cuts(lab, **choosing.arguments)
    pairs = judging.chosen_pairs(lab, cuts, listed(contestants), vs_human=vs_human, include_stale=stale)
    if not pairs:
        output.say("[note] There is no pair to judge. Only complete continuations of current essays are paired.")
    jobs = grounds.place(judging.jobs_for(pairs, judges, rubrics))
    show_grounds(output, grounds)

    comparisons = {}
    if until_settled:
        settling = Settling(lab, pairs, judges, rubrics, 0.05 if alpha is None else alpha, grounds)
        outcome = spend(lab, common, spending, [Stage("pair", settling.most_jobs, waves=settling.next_wave)])
        comparisons["comparisons"] = settling.standings()
        show_standings(output, comparisons["comparisons"], Names(lab, Standings(lab)).of)
    else:
        outcome = spend(lab, common, spending, [Stage("pair", lambda: jobs)])
    if any(result.done for result in outcome.results):
        output.say("Next: assay versus report", "dim")
    output.document(outcome.document() | comparisons)
    return outcome.exit_code


def run(
    common: Common,
    spending: Spending,
    paths: Paths,
    models: Annotated[
        list[str] | None, Option("--model", "-m", metavar="MODEL", help="A writer. Repeatable. By default, local.")
    ] = None,
    judge_models: Annotated[
        list[str] | None, Option("--judge", metavar="MODEL", help="A judge. Repeatable. By default, the first --model.")
    ] = None,
    orch: Annotated[
        str | None, Option(metavar="WORKFLOW", help="Enter this workflow too, beside each model's single call.")
    ] = None,
    budget: Budget = None,
    knobs: Knobs = None,
    dimensions: Dimensions = None,
    replicates: Replicates = 1,
    prefix_labels: Annotated[
        list[str] | None, Option("--prefix-label", metavar="LABEL", help="Where essays are cut. Repeatable.")
    ] = None,
    vs_human: VsHuman = False,
    logprobs: Logprobs = None,
    source: Source = "local",
) -> int:
    """Add, complete, judge and report, in one go and under one cap."""
    from assay import versus
    from assay.cli.batches import spend
    from assay.engine.stages import Stage
    from assay.versus import workflows
    from assay.versus.contest import Contest
    from assay.views.formats import show_page
    from assay.views.report import report_page
    from assay.views.versus import import_document, show_grounds, show_import, show_next_steps

    if orch is None:
        refuse({"--budget": budget, "--workflow-arg": knobs}, "needs --orch WORKFLOW")
    lab, output, models = common.open_lab(), common.output, models or ["local"]
    writers = workflows.writers(lab, models) + (
        workflows.writers(lab, models, orch, knobs_from(knobs, budget=budget)) if orch else []
    )
    judges = workflows.judges(lab, judge_models or models[:1], knobs=knobs_from(None, logprobs=logprobs))
    imported = versus.add(lab, paths, source=source, dry_run=spending.dry_run)
    show_import(output, imported, dry_run=spending.dry_run)
    if imported.errors:
        raise UsageError("Some essays could not be read, so nothing was sent.")
    contest = Contest(
        lab,
        imported.active(),
        writers,
        judges,
        prefix_labels=prefix_labels or (),
        dimensions=dimensions or (),
        replicates=replicates,
        vs_human=vs_human,
    )
    show_grounds(output, contest.grounds)
    stages = [
        Stage("completion", contest.completion_jobs),
        Stage("pair", contest.judgment_jobs, contest.expected_judgment_jobs),
    ]
    outcome = spend(lab, common, spending, stages)

    figures = None if spending.dry_run else contest.report()
    if figures and figures.contestants and not (common.json or outcome.interrupted):
        show_page(output, report_page(figures))
        show_next_steps(output, lab.project.root)
    output.document(outcome.document() | {"import": import_document(imported), "report": figures})
    return outcome.exit_code


COMMANDS: dict[str, Callable[..., int | None]] = {
    "run": run,
    "add": add,
    "essays": versus_reading.essays,
    "complete": complete,
    "judge": judge,
    "fan-out": experiments.fan_out,
    "report": versus_reading.report,
    "calibrate": experiments.calibrate,
    "status": versus_reading.status,
    "export": versus_reading.export,
}
