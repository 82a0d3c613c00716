"""Running a study's missing replicates, here or in the background."""

from dataclasses import replace

import typer

from assay.cli.batches import SpendResult, executor_for, guard, not_begun, spend
from assay.cli.options import Common, Spending, is_interactive, refuse
from assay.cli.study_phases import Document
from assay.engine.planning.estimates import Estimate
from assay.engine.planning.plans import Plan, in_batches
from assay.engine.stages import Stage, plans_for
from assay.errors import CostGuardError, UsageError
from assay.money import ZERO, dollars
from assay.study import checks, planning
from assay.study.batch import Batch
from assay.study.task import Fill, Task
from assay.study.wording import duration
from assay.text import counted
from assay.views.batches import show_plan


def run_batch(
    common: Common, task: Task, spending: Spending, shards: int | None, *, detach: bool
) -> tuple[int, Document]:
    """The exit code, and the JSON document."""
    refuse({"--concurrency": shards and spending.concurrency}, "and --shards are the same setting, so give only one")
    refuse({"--detach": detach and spending.dry_run}, "does not apply to a dry run")
    refuse(
        {"--batch": spending.batch and task.study.task == "katas"},
        "does not apply to agents, which wait for each reply",
    )
    refuse({"--shards": spending.batch and shards}, "does not apply with --batch, which sends in waves")
    output, study, batch = common.output, task.study, Batch(task.project, task.study.id)
    if study.closed:
        raise UsageError(f"{study.id} is closed ({study.closed}). To run it, take `closed:` out of its README.")
    checks.refuse_to_plan(task, checks.problems_of(task))
    fill = planning.fill_of(task)
    sizes_itself = spending.batch or spending.executor == "ray"
    if (shards := shards or spending.concurrency) or not sizes_itself:
        spending = replace(spending, concurrency=planning.at_once(fill, shards))
    stages, lab = task.stages(), common.open_lab()
    executor_for(lab, spending)
    if spending.dry_run:
        return 0, spend(lab, common, spending, stages).document()

    batch.refuse_if_running()
    plans = list(plans_for(lab, stages, limit=spending.limit, retry_failed=spending.retry_failed))
    plans = list(map(in_batches, plans)) if spending.batch else plans
    if has_work := any(plan.todo for plan in plans):
        task.check_ready()
        for problem in checks.missing_credentials(task):
            raise UsageError(problem.message)
        try:
            spending = _agreed(common, spending, fill, stages, plans)
        except CostGuardError as refusal:
            _show_plans(common, stages, plans)
            outcome = SpendResult(not_begun(stages, plans), refusal)
            outcome.explain(output)
            return outcome.exit_code, outcome.document()
        planning.write_plan(task, fill)
    if detach and has_work:
        _show_plans(common, stages, plans)
        pid, log = batch.detach(["study", "run", str(study.folder), *_as_flags(common, spending)])
        output.say(f"Process {pid} has begun, and its log is {task.project.shorten(log)}.")
        output.say(f"Next: assay study watch {study.id}", "dim")
        return 0, SpendResult(not_begun(stages, plans)).document() | {"pid": pid, "log": log}
    with batch.held():
        outcome = spend(lab, common, spending, stages)
    task.refresh()
    return outcome.exit_code, outcome.document()


def _agreed(common: Common, spending: Spending, fill: Fill, stages: list[Stage], plans: list[Plan]) -> Spending:
    """The options to run with, once the user has said yes. Nothing asks again after this."""
    estimate = _estimate(plans)
    if not spending.yes:
        runs = " and ".join(counted(len(plan.todo), stage.noun) for stage, plan in zip(stages, plans, strict=True))
        took = duration(None if spending.limit or spending.batch else planning.wall_clock(fill, spending.concurrency))
        offer = f"{runs} (estimated cost {dollars(estimate.usd)}, time {took})"
        if is_interactive():
            if not typer.confirm(f"Start {offer}?", err=True):
                raise CostGuardError("Nothing was sent.")
            spending = replace(spending, yes=estimate.usd is not None)
        elif spending.max_cost is None:
            raise CostGuardError(f"This would start {offer}. Add --yes or --max-cost USD.")
    cap = guard(common.output, spending, estimate, [target for plan in plans for target in plan.targets])
    return replace(spending, yes=True, max_cost=None if cap is None else float(cap))


def _show_plans(common: Common, stages: list[Stage], plans: list[Plan]) -> None:
    for stage, plan in zip(stages, plans, strict=True):
        show_plan(common.output, stage.noun, plan, itemised=False, at_most=False)


def _estimate(plans: list[Plan]) -> Estimate:
    return sum((plan.estimate for plan in plans), Estimate(ZERO))


def _as_flags(common: Common, spending: Spending) -> list[str]:
    options = {**vars(spending), "prod": common.prod, "debug": common.debug}
    given = {f"--{name.replace('_', '-')}": value for name, value in options.items() if value is not None}
    return [flag if value is True else f"{flag}={value}" for flag, value in given.items() if value is not False]
