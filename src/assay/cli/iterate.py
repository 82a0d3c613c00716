"""`assay iterate` and `assay adopt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from assay.cli.options import Common, Spending
from assay.cli.versus_options import Budget, ReportFile, Workspace

if TYPE_CHECKING:
    from assay.engine.lab import Lab
    from assay.engine.workflows.jobs import Job


def iterate(
    common: Common,
    spending: Spending,
    reuse: Annotated[
        bool, Option("--reuse", help="Make no fresh runs: take the newest of each workflow and dimension.")
    ] = False,
    runs: Annotated[
        list[str] | None, Option("--run", metavar="RUN", help="Make no fresh runs: take this one. Repeatable.")
    ] = None,
    essays: Annotated[
        list[str] | None, Option("--essay", metavar="ID", help="Look for ideas on this essay. Repeatable.")
    ] = None,
    model: Annotated[
        str, Option("--model", "-m", metavar="MODEL", help="For every role that is given no other.")
    ] = "sonnet",
    budget: Budget = None,
    scope: Annotated[Literal["completion", "judge", "both"], Option(help="What to improve.")] = "both",
    max_forks: Annotated[int, Option(min=0, metavar="N", help="How many ideas to try.")] = 4,
    samples: Annotated[int, Option(min=1, metavar="N", help="Samples of each fork.")] = 2,
    variants: Annotated[
        list[str] | None, Option("--variant", metavar="NAME", help="Only this variant, and the baseline. Repeatable.")
    ] = None,
    others: Annotated[
        list[str] | None, Option("--also-model", metavar="MODEL", help="A further single-shot contestant. Repeatable.")
    ] = None,
    judge_model: Annotated[str | None, Option(metavar="MODEL", help="The blind judge of the writers.")] = None,
    investigator_model: Annotated[str | None, Option(metavar="MODEL", help="The reader of the traces.")] = None,
    dimension: Annotated[str | None, Option(metavar="NAME", help="The rubric. By default, general_quality.")] = None,
    gold: Annotated[
        Path | None, Option(metavar="FILE", help="Sweep judges on these labelled pairs, as `calibrate --pairs` takes.")
    ] = None,
    alpha: Annotated[
        float, Option(metavar="RATE", help="The chance of confirming any change that is no improvement.")
    ] = 0.05,
    retry_refuted: Annotated[bool, Option("--retry-refuted", help="Test ideas that were refuted before.")] = False,
    workspace: Workspace = None,
    file: ReportFile = None,
) -> int:
    """Examine runs, test what could be better on essays held back, and print a ranked list of fixes.

    Nothing is applied: `assay adopt` does that. --limit counts the essays that a sweep may use.
    """
    from assay.iterate import Iterate, iterate_job
    from assay.views.formats import renderer_for

    if file:
        renderer_for(file)  # So that a wrong suffix is refused before any spend.
    lab = common.open_lab()
    models = {"model": model, "judge_model": judge_model, "investigator_model": investigator_model}
    settings = Iterate.configured(
        models | {"max_forks": max_forks, "samples": samples, "alpha": alpha, "retry_refuted": retry_refuted}
    )
    job = iterate_job(
        lab,
        settings,
        reuse=reuse,
        run_ids=runs or (),
        essay_ids=essays or (),
        scope=scope,
        budget=budget,
        variants=variants or (),
        other_models=others or (),
        dimension=dimension,
        gold=gold,
        most_swept=spending.limit,
        workspace=workspace,
    )
    return carry_out(lab, common, spending, job, file)


def carry_out(lab: "Lab", common: Common, spending: Spending, job: "Job", file: Path | None = None) -> int:
    """Run an iterate, or carry one on, and show its punch list as far as it has come."""
    from dataclasses import replace

    from assay.cli.batches import SpendResult, guard, in_session
    from assay.engine.lab import Session
    from assay.engine.planning.estimates import Estimate
    from assay.engine.planning.plans import BatchResult
    from assay.errors import CostGuardError
    from assay.iterate.estimating import outlook
    from assay.iterate.results import so_far
    from assay.money import ZERO
    from assay.views.batches import Progress, show_bill
    from assay.views.iterate import show_punch_list, show_scope

    output = common.output
    plan = lab.plan([job], retry_failed=spending.retry_failed)
    [run_id] = [one.run_id for one in plan.todo] + [one.id for one in plan.skipped]
    expected = outlook(lab, job).in_batches() if spending.batch else outlook(lab, job)
    plan = replace(plan, estimate=expected.in_all if plan.todo else Estimate(ZERO))
    show_scope(output, job, expected, done=not plan.todo)

    async def run(session: Session, progress: Progress) -> BatchResult:
        session.check(expected.targets)
        with progress.following("iterate", plan, session, bar=False):
            return await session.run(plan)

    outcome = SpendResult([BatchResult.not_begun(plan)])
    if spending.dry_run:
        output.say("Dry run: nothing was sent.")
    elif plan.todo:
        try:
            cap = guard(output, spending, plan.estimate, expected.targets)
        except CostGuardError as refusal:
            outcome = replace(outcome, stopped_by=refusal)
        else:
            result, outcome = in_session(lab, common, spending, cap, run)
            outcome = replace(outcome, results=[result])
    found = so_far(lab, run_id)
    if found.examined:
        show_punch_list(output, found, job, run_id, None if spending.dry_run else file)
    outcome.explain(output)
    if not spending.dry_run:
        show_bill(output, outcome.results)
    output.document({"id": run_id} | outcome.document() | found.model_dump())
    return outcome.exit_code


def adopt(
    common: Common,
    item: Annotated[str, Argument(help="The id of an item in a punch list, or its first 8 characters.")],
    file: Annotated[
        Path | None, Option("--to", metavar="FILE", help="The file of variants. By default, variants/WORKFLOW.yaml.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print what would be written.")] = False,
) -> None:
    """Add a fix from a punch list to the project's variants, with its prompt file."""
    from assay.iterate.adopting import plan_adoption
    from assay.views.iterate import show_adoption

    lab = common.open_lab()
    adoption = plan_adoption(lab, item, file)
    if not dry_run:
        adoption.apply()
    show_adoption(common.output, adoption, dry_run=dry_run)
