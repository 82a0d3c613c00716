"""`assay iterate` and `assay adopt`."""

from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from assay.cli.options import Common, Spending
from assay.cli.versus_options import Budget, ReportFile, Workspace
from assay.errors import UsageError

if TYPE_CHECKING:
    from assay.cli.batches import SpendResult
    from assay.engine.lab import Lab
    from assay.engine.workflows.jobs import Job


def iterate(
    common: Common,
    spending: Spending,
    evaluation: Annotated[
        str | None, Option("--eval", metavar="NAME", help="Improve this eval's first candidate, in place of essays.")
    ] = None,
    candidate: Annotated[
        str | None, Option(metavar="NAME", help="With --eval: improve this one, by its name in the report.")
    ] = None,
    rounds: Annotated[
        int | None, Option(min=1, metavar="N", help="With --eval. By default 5, or as many as --max-runs allows.")
    ] = None,
    max_runs: Annotated[
        int | None, Option(min=1, metavar="N", help="With --eval: the most runs on a row, the confirmation's included.")
    ] = None,
    proposer: Annotated[
        str | None, Option(metavar="FILE.py:FUNCTION", help="With --eval: proposes prompts in place of a model.")
    ] = None,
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
        str | None,
        Option(
            "--model", "-m", metavar="MODEL", help="For every role that has none. By default sonnet, or the eval's."
        ),
    ] = None,
    budget: Budget = None,
    scope: Annotated[Literal["completion", "judge", "both"], Option(help="What to improve.")] = "both",
    max_forks: Annotated[
        int, Option(min=0, metavar="N", help="How many ideas to try; with --eval, in each round.")
    ] = 4,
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
    """Examine runs, test what could be better on essays or rows held back, and print a ranked list of fixes.

    Nothing is applied: `assay adopt` does that. --limit counts the essays, or groups of rows, that a sweep may use.
    """
    from assay.evals import definitions
    from assay.iterate import IterateEval, iterate_eval_job
    from assay.versus.essays import has_essays
    from assay.versus.iterate.workflow import Iterate, iterate_job
    from assay.views.formats import renderer_for

    if file:
        renderer_for(file)  # So that a wrong suffix is refused before any spend.
    lab = common.open_lab()
    knobs = {"max_forks": max_forks, "alpha": alpha}
    for_evals = {"rounds": rounds, "max_runs": max_runs, "proposer": proposer}
    if evaluation:
        for_essays = {
            "--reuse": reuse,
            "--run": runs,
            "--essay": essays,
            "--budget": budget,
            "--retry-refuted": retry_refuted,
            "--scope": scope != "both",
            "--samples": samples != 2,
            "--variant": variants,
            "--also-model": others,
            "--gold": gold,
            "--judge-model": judge_model,
            "--dimension": dimension,
            "--workspace": workspace,
        }
        if flag := next((flag for flag, given in for_essays.items() if given), None):
            raise UsageError(f"{flag} is for essays, so it does not apply with --eval.")
        settings = IterateEval.configured(knobs | for_evals | {"model": investigator_model or model})
        job = iterate_eval_job(lab, settings, evaluation, most_swept=spending.limit, candidate=candidate)
    elif knob := next((knob for knob, given in (for_evals | {"candidate": candidate}).items() if given), None):
        raise UsageError(f"--{knob.replace('_', '-')} applies only with --eval.")
    elif not (runs or reuse or has_essays(lab)) and (evals := definitions.names(lab.project)):
        raise UsageError(f"There are no essays. To improve an eval: assay iterate --eval {quote(evals[0])}")
    else:
        models = {"model": model or "sonnet", "judge_model": judge_model, "investigator_model": investigator_model}
        job = iterate_job(
            lab,
            Iterate.configured(knobs | models | {"samples": samples, "retry_refuted": retry_refuted}),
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
    return run_iterate(lab, common, spending, job, file)


def run_iterate(lab: "Lab", common: Common, spending: Spending, job: "Job", file: Path | None = None) -> int:
    """Run an iterate, or carry one on, and show its punch list as far as it has come."""
    from assay.cli.batches import spend
    from assay.iterate.planning import IterateWork
    from assay.views.iterate import show_scope

    output, work = common.output, IterateWork(job)
    outcome = spend(
        lab,
        common,
        replace(spending, limit=None),
        work,
        announce=lambda batch: show_scope(output, job, work.outlook, batch),
    )
    show_punch_list(lab, common, work.run_id, outcome, None if spending.dry_run else file)
    return outcome.exit_code


def show_punch_list(lab: "Lab", common: Common, run_id: str, outcome: "SpendResult", file: Path | None = None) -> None:
    from assay.iterate.punch_lists import PunchList, all_punch_lists
    from assay.views.iterate import punch_list_page

    found = all_punch_lists(lab).get(run_id, PunchList())
    if found.examined:
        common.show(punch_list_page(trace := lab.trace(run_id), answer_first=False))
        if file:
            common.show(punch_list_page(trace), file=file)
    common.output.document({"id": run_id} | outcome.document() | found.model_dump())


def adopt(
    common: Common,
    item: Annotated[str, Argument(help="The id of an item in a punch list, or its first 8 characters.")],
    file: Annotated[
        Path | None, Option("--to", metavar="FILE", help="The file of variants. By default, variants/WORKFLOW.yaml.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print what would be written.")] = False,
) -> None:
    """Add a fix from a punch list to the project's variants, or make it its eval's first candidate."""
    from assay.iterate.adoption import find_item, plan_eval_adoption
    from assay.versus.iterate.adoption import plan_adoption
    from assay.views.iterate import show_adoption

    lab = common.open_lab()
    found = find_item(lab, item)
    if found.eval and file:
        raise UsageError(f"--to does not apply: this fix goes into the eval {found.eval}.")
    adoption = plan_eval_adoption(lab, found) if found.eval else plan_adoption(lab, found, file)
    if not dry_run:
        adoption.apply()
    show_adoption(common.output, adoption, dry_run=dry_run)
