"""The one batch runner behind every command that spends: plan, guard, run, account."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Any, TypeVar

import typer

from assay.cli import INTERRUPTED
from assay.cli.options import Common, Spending, is_interactive
from assay.cli.signals import stopping_on_signals
from assay.engine.batches.estimates import in_batches
from assay.engine.estimates import Estimate
from assay.engine.lab import Lab
from assay.engine.planning import Plan
from assay.engine.results import BatchResult
from assay.engine.session import Executor, Session
from assay.engine.stages import Stage, plans_for
from assay.errors import AssayError, CostGuardError
from assay.llm.target import Target
from assay.money import ZERO, dollars
from assay.views import addresses
from assay.views.batches import Progress, batch_document, show_plan, show_summary
from assay.views.output import Output

T = TypeVar("T")

ASK_ABOVE = Decimal(10)


@dataclass
class Outcome:
    results: list[BatchResult] = field(default_factory=list)
    stopped_by: AssayError | None = None
    interrupted: bool = False

    @property
    def exit_code(self) -> int:
        if self.interrupted:
            return INTERRUPTED
        return self.stopped_by.exit_code if self.stopped_by else int(any(result.failed for result in self.results))

    def explain(self, output: Output) -> None:
        if self.interrupted:
            output.warn("Interrupted. Run the same command again to carry on.")
        elif self.stopped_by:
            output.warn(str(self.stopped_by), "yellow" if isinstance(self.stopped_by, CostGuardError) else "red")

    def document(self) -> dict[str, Any]:
        reason = "Interrupted." if self.interrupted else self.stopped_by and str(self.stopped_by)
        return batch_document(self.results) | {"stopped_by": reason}


def spend(lab: Lab, common: Common, options: Spending, stages: Sequence[Stage]) -> Outcome:
    output = common.output
    executor_for(lab, options)

    def priced(plan: Plan) -> Plan:
        return in_batches(plan) if options.batch else plan

    plans: list[Plan] = []
    planning = plans_for(lab, stages, limit=options.limit, retry_failed=options.retry_failed)
    for stage, plan in zip(stages, map(priced, planning), strict=True):
        plans.append(plan)
        show_plan(output, stage.noun, plan, itemised=options.dry_run and not stage.expected, at_most=bool(stage.waves))
    estimate = sum((one.estimate for one in plans), Estimate(ZERO))
    if sum(bool(plan.todo) for plan in plans) > 1 and estimate.usd:
        output.say(f"[plan] estimate {dollars(estimate.usd)} in all", "bold")
    if options.dry_run:
        output.say("Dry run: nothing was sent.")
        return Outcome(not_begun(stages, plans))
    targets = [target for one in plans for target in one.targets]
    try:
        cap = guard(output, options, estimate, targets)
    except CostGuardError as refusal:
        output.warn(str(refusal))
        return Outcome(not_begun(stages, plans), refusal)

    replan = partial(lab.plan, retry_failed=options.retry_failed)

    def plans_of(stage: Stage, expected: Plan) -> Iterator[Plan]:
        if stage.waves is None:
            yield priced(replan(stage.jobs(), limit=options.limit)) if stage.expected else expected
            return
        allowance = len(expected.todo)  # This is within --limit.
        while allowance and (jobs := stage.waves()):
            yield (wave := priced(replan(jobs, limit=allowance)))
            allowance -= len(wave.todo)

    async def run_stages(session: Session, progress: Progress) -> list[BatchResult]:
        session.check(targets)
        results: list[BatchResult] = []
        # The bill is the last line, after any report, and even if a later stage raises.
        common.context.call_on_close(partial(show_summary, output, results))
        for stage, expected in zip(stages, plans, strict=True):
            for actual in () if session.stopping else plans_of(stage, expected):
                with progress.following(stage.noun, actual, session):
                    results.append(await session.run(actual))
                if session.stopping:
                    break
        return results

    results, outcome = in_session(lab, common, options, cap, run_stages)
    outcome.explain(output)
    return replace(outcome, results=results)


def not_begun(stages: Sequence[Stage], plans: Sequence[Plan]) -> list[BatchResult]:
    return [BatchResult.not_begun(plan, listed=not stage.expected) for stage, plan in zip(stages, plans, strict=True)]


def in_session(
    lab: Lab, common: Common, options: Spending, cap: Decimal | None, work: Callable[[Session, Progress], Awaitable[T]]
) -> tuple[T, Outcome]:
    """Do `work` under the cap, and stop it cleanly on a signal."""

    async def run() -> tuple[T, Outcome]:
        progress = Progress(common.output, addresses.served_at(lab), debug=common.debug)
        async with lab.session(
            max_cost=cap, concurrency=options.concurrency, observer=progress, batch=options.batch, executor=executor
        ) as session:
            with stopping_on_signals(session, common.output):
                result = await work(session, progress)
            return result, Outcome(stopped_by=session.stopped_by, interrupted=session.interrupted)

    executor = executor_for(lab, options)
    if options.ui and not addresses.served_at(lab):
        common.context.with_resource(_pages_served(lab, common))
    # Ray prints its news, such as a node's death, and so may a workflow. Neither may get into the JSON.
    with redirect_stdout(sys.stderr if common.json else sys.stdout):
        return asyncio.run(run())


def executor_for(lab: Lab, options: Spending) -> Executor | None:
    """None for this process. Raises if the project or the other flags rule the choice out."""
    if options.executor != "ray":
        return None
    from assay.cluster import Ray

    executor = Ray()
    executor.check(lab, batch=options.batch)
    return executor


def guard(output: Output, options: Spending, estimate: Estimate, targets: Sequence[Target]) -> Decimal | None:
    """The cap to run under. Raises if the user has not agreed to the likely cost."""
    cap = None if options.max_cost is None else Decimal(str(options.max_cost))
    if options.yes:
        return cap
    if min(estimate.at_least, estimate.at_least if cap is None else cap) > ASK_ABOVE:
        cost = dollars(estimate.at_least)
        if is_interactive():
            if not typer.confirm(f"This should cost about {cost}. Go ahead?", err=True):
                raise CostGuardError("Nothing was sent.")
        elif cap is None:
            raise CostGuardError(
                f"This should cost about {cost}, which is over {dollars(ASK_ABOVE)}. Add --yes or --max-cost USD."
            )
    elif cap is None and estimate.usd is None and all(target.price for target in targets):
        output.say(
            f"[note] With no estimate to go by, this stops at {dollars(ASK_ABOVE)}. --max-cost or --yes changes that."
        )
        return ASK_ABOVE
    return cap


@contextmanager
def _pages_served(lab: Lab, common: Common) -> Iterator[None]:
    """For the rest of the command and, if someone is at the terminal, until they have finished looking."""
    from assay.web.serving import serving

    with serving(lab, prod=common.prod) as served:
        common.output.say(f"[note] Serving {served.sign_in_url}")
        yield
        if is_interactive() and not common.json:
            common.output.say(f"Still serving {served.url}. Ctrl-C ends it.", "dim")
            served.wait()
