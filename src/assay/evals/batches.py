"""The one batch runner: plan, agree on the cost, run under one cap, and account for every run.

A `Batch` is given some `Work`, which first outlines all that it could do, for the estimate, and then
hands over its jobs a plan at a time. Only the plan in hand holds inputs, so a batch can be far larger
than memory. `Stages` is the work of commands whose jobs come in a few fixed lists.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Protocol

from assay.engine.journal.runs import RunInfo, Status
from assay.engine.lab import Lab, Session
from assay.engine.planning.estimates import Estimate
from assay.engine.planning.plans import BatchResult, Known, Plan, in_batches, make_plan, unfinished
from assay.engine.workflows.jobs import Job, Planned
from assay.errors import CostGuardError
from assay.llm.models import Target
from assay.money import ZERO, dollars

ASK_ABOVE = Decimal(10)


@dataclass
class Outline:
    """One kind of a batch's runs, without their inputs: what is to do, and what it should cost."""

    noun: str = "run"
    at_most: bool = False
    """The work may stop before it has done them all."""
    provisional: bool = False
    """Its jobs stand in for ones that cannot be made until earlier runs have ended."""
    itemised: bool = True
    """Whether a dry run lists them."""
    todo: list[RunInfo] = field(default_factory=list, repr=False)
    skipped: list[RunInfo] = field(default_factory=list, repr=False)
    held_back: int = 0
    estimate: Estimate = field(default_factory=lambda: Estimate(ZERO))
    targets: list[Target] = field(default_factory=list, repr=False)
    reasons: Counter[str] = field(default_factory=Counter)
    repeats: int = 0
    """Jobs that are the same as an earlier one, and so share its run."""
    _listed: set[str] = field(default_factory=set, repr=False)

    @property
    def estimate_usd(self) -> Decimal | None:
        return self.estimate.usd

    def add(self, plan: Plan) -> "Outline":
        """A run that an earlier plan had too is listed once."""
        self.todo += [unfinished(one, Status.PLANNED) for one in plan.todo if one.run_id not in self._listed]
        self.skipped += [run for run in plan.skipped if run.id not in self._listed]
        self._listed.update([one.run_id for one in plan.todo], [run.id for run in plan.skipped])
        self.held_back += plan.held_back
        self.reasons += plan.reasons
        past_runs = max(self.estimate.past_runs, plan.estimate.past_runs)  # Every plan draws on the same ones.
        self.estimate = replace(self.estimate + plan.estimate, past_runs=past_runs)
        self.targets = list({target.name: target for target in self.targets + plan.targets}.values())
        return self


Follow = Callable[..., AbstractContextManager[Any]]
"""Shows the progress of some runs, given what to call them and their `Plan` or `Outline`, for as long as it is open."""


class Work(Protocol):
    def outline(self, batch: "Batch") -> Iterable[Outline]:
        """All that it could come to. This sends nothing."""

    async def run(self, batch: "Batch", session: Session, follow: Follow) -> None:
        """Hands plans to `batch.run` until it has no more, or the session is stopping."""


class Batch:
    def __init__(
        self, lab: Lab, work: Work, *, limit: int | None = None, retry_failed: bool = False, batched: bool = False
    ) -> None:
        self.lab = lab
        self.limit = limit
        self.retry_failed = retry_failed
        self.batched = batched
        self._work = work
        self.known: Known = {}
        """Work may put its workflows here, so that each keeps one identity even if its files or globals change."""
        self._ran: list[BatchResult] = []
        self._reached: set[str] = set()
        self.started = False
        self.outlines = list(work.outline(self))

    @property
    def estimate(self) -> Estimate:
        return sum((outline.estimate for outline in self.outlines), Estimate(ZERO))

    @property
    def targets(self) -> list[Target]:
        return [target for outline in self.outlines for target in outline.targets]

    def plan(
        self, jobs: Iterable[Job | Planned], *, already: int = 0, by: Callable[[Plan], Estimate] | None = None
    ) -> Plan:
        """`already` is how many runs of this kind have used up part of the limit. `by` replaces the estimate."""
        limit = None if self.limit is None else self.limit - already
        plan = make_plan(self.lab, jobs, limit=limit, retry_failed=self.retry_failed, known=self.known)
        plan = replace(plan, estimate=by(plan)) if by else plan
        return in_batches(plan) if self.batched else plan

    async def execute(self, session: Session, follow: Follow = lambda *_, **__: nullcontext()) -> None:
        session.check(self.targets)
        self.started = True
        await self._work.run(self, session, follow)

    async def run(self, session: Session, plan: Plan) -> BatchResult:
        result = await session.run(plan)
        # Two plans can hold one job, as when a row repeats. Its run counts once, and not as skipped the second time.
        skipped = [run for run in plan.skipped if run.id not in self._reached]
        self._reached.update(run.id for run in result.runs + result.skipped)
        self._ran.append(replace(result, plan=replace(plan, todo=[], skipped=skipped, keys=[], workflows=[])))
        return result

    def results(self) -> list[BatchResult]:
        """The runs of every plan so far, and then those that were outlined and never reached."""
        return self._ran + [
            BatchResult(
                Plan(
                    skipped=[run for run in outline.skipped if run.id not in self._reached],
                    estimate=Estimate(ZERO) if self._ran else outline.estimate,
                ),
                [] if outline.provisional else [run for run in outline.todo if run.id not in self._reached],
            )
            for outline in self.outlines
            if not (self.started and (outline.at_most or outline.provisional))
        ]

    def planned(self) -> int:
        """How many runs there were to do."""
        if not self.started:
            return sum(len(outline.todo) for outline in self.outlines)
        return sum(len(result.runs) + len(result.done_elsewhere) for result in self.results())


@dataclass(frozen=True)
class Stage:
    noun: str
    jobs: Callable[[], list[Job]]
    expected: Callable[[Plan], list[Job]] | None = None
    """For a stage whose jobs depend on the one before: placeholders to estimate by, given that one's plan."""
    estimate: Callable[[Plan], Estimate] | None = None
    """For a stage with better evidence than the journal's."""


class Stages:
    """Lists of jobs that follow one another."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages
        self._plans: list[Plan] = []

    def outline(self, batch: Batch) -> Iterator[Outline]:
        for stage in self._stages:
            plan = batch.plan(stage.expected(self._plans[-1]) if stage.expected else stage.jobs(), by=stage.estimate)
            self._plans.append(plan)
            yield Outline(stage.noun, provisional=bool(stage.expected), itemised=not stage.expected).add(plan)

    async def run(self, batch: Batch, session: Session, follow: Follow) -> None:
        for stage, outlined in zip(self._stages, self._plans, strict=True):
            if not session.stopping:
                with follow(stage.noun, plan := batch.plan(stage.jobs()) if stage.expected else outlined):
                    await batch.run(session, plan)


def agreed_cap(
    estimate: Estimate,
    targets: Sequence[Target],
    cap: Decimal | None,
    *,
    confirm: Callable[[str], bool] | None,
    advice: str,
) -> Decimal | None:
    """The cap to run under. Raises if the likely cost is high and nobody has agreed to it.

    `confirm` asks the user, if there is one to ask. Work with no estimate and no cap gets a cap.
    """
    if min(estimate.at_least, estimate.at_least if cap is None else cap) <= ASK_ABOVE:
        unknown = cap is None and estimate.usd is None and all(target.price for target in targets)
        return ASK_ABOVE if unknown else cap
    cost = f"This should cost about {dollars(estimate.at_least)}"
    if confirm and not confirm(f"{cost}. Go ahead?"):
        raise CostGuardError("Nothing was sent.")
    if confirm is None and cap is None:
        raise CostGuardError(f"{cost}, which is over {dollars(ASK_ABOVE)}. {advice}")
    return cap
