"""What an iterate should cost, before anything is known of what it will find."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

from assay.engine.lab import Lab
from assay.engine.planning.estimates import Estimate
from assay.engine.planning.plans import estimate_in_batches
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Workflow
from assay.iterate.assignment import Assignment
from assay.iterate.changes import rebuilt
from assay.iterate.collecting import collect, writing_jobs
from assay.iterate.investigator import Dossier
from assay.iterate.workflow import Iterate
from assay.llm.models import Target
from assay.money import ZERO
from assay.stats.sequential import fewest_more
from assay.versus import BlindPair, Judge, SingleShot
from assay.versus.completing import chosen_cuts
from assay.versus.dimensions import rubric_named
from assay.versus.openings import Cut

_Flow = Workflow[Any, Any]


@dataclass(frozen=True)
class Outlook:
    n_fresh: int
    n_investigated: int
    before_the_sweep: Estimate
    """With every fork used, and each run on from its first step."""
    full_sweep: Estimate
    """If every fork survives, and no sweep is ever settled."""
    targets: list[Target]

    @property
    def in_all(self) -> Estimate:
        return self.before_the_sweep + self.full_sweep

    def in_batches(self) -> Self:
        """Raises if one of the models cannot be sent a batch."""
        before, sweep = (estimate_in_batches(live, self.targets) for live in (self.before_the_sweep, self.full_sweep))
        return replace(self, before_the_sweep=before, full_sweep=sweep)


def outlook(lab: Lab, job: Job) -> Outlook:
    settings, work = job.workflow, job.input
    assert isinstance(settings, Iterate)
    prices = _Prices(lab, work)
    blind, cuts = settings.judge(lab), prices.cuts(work.essays)
    fresh = Estimate(ZERO)
    if work.runs:
        reused = [(one, rebuilt(lab, one)) for one in collect(lab, work).targets]
        baselines = [workflow for one, workflow in reused if workflow and (one.opening or one.pair)]
        n_fresh, n_investigated = 0, len(reused)
        one_run = _dearest(Estimate.of(one.trace.run.full_cost) for one, _ in reused)
        cuts = prices.cuts(filter(None, (one.trace.subject.get("essay_id") for one, _ in reused)))
    else:
        writers, judges = ([setup.build(lab) for setup in setups] for setups in (work.writers, work.judges))
        baselines = writers[:1] + judges[:1]
        written = lab.plan(jobs := writing_jobs(lab, work, [*work.single_shots, *work.writers]))
        prices.targets += written.targets
        fresh = written.estimate + _times(prices.of([blind], cuts), len(jobs) // len(cuts)) + prices.of(judges, cuts)
        n_fresh, n_investigated = 2 * len(jobs) + len(judges) * len(cuts), len(writers + judges) * len(cuts)
        one_run = _dearest(prices.of([baseline], cuts[:1]) for baseline in baselines)
    investigating = _times(prices.plan([Job(settings.investigator, Dossier(run_id=""))]), n_investigated)
    forking = _times(one_run + prices.of([blind], cuts[:1]), settings.max_forks * settings.samples)
    sweeps = [_sweep(prices, settings, work, baseline) for baseline in baselines]
    return Outlook(n_fresh, n_investigated, fresh + investigating + forking, _dearest(sweeps), prices.targets)


class _Prices:
    """Of stand-ins, which are never run: the original takes the place of each text that is not yet written."""

    def __init__(self, lab: Lab, work: Assignment) -> None:
        self.lab = lab
        self.targets: list[Target] = []
        self._rubric = rubric_named(lab.project, work.dimension).text

    def cuts(self, essay_ids: Iterable[str]) -> list[Cut]:
        named = list(essay_ids)
        return chosen_cuts(self.lab, named, (), include_stale=True) if named else []

    def of(self, workflows: Iterable[_Flow], cuts: list[Cut]) -> Estimate:
        def given(workflow: _Flow, cut: Cut) -> Any:
            texts = {"opening": cut.opening.text, "a": cut.held_out, "b": cut.held_out}
            pair = BlindPair(rubric=self._rubric, title=cut.opening.title, **texts)
            return pair if isinstance(workflow, Judge) else cut.opening

        return self.plan([Job(workflow, given(workflow, cut)) for workflow in workflows for cut in cuts])

    def plan(self, jobs: list[Job]) -> Estimate:
        plan = self.lab.plan(replace(job, subject={"stand_in": True}) for job in jobs)
        self.targets += plan.targets
        return plan.estimate


def _sweep(prices: _Prices, settings: Iterate, work: Assignment, baseline: _Flow) -> Estimate:
    candidates, on_gold = settings.max_forks, isinstance(baseline, Judge) and work.gold is not None
    if not candidates or len(work.gold or () if on_gold else work.held_out) < fewest_more([], settings.alpha):
        return Estimate(ZERO)
    if on_gold:
        pairs = [item.pair for items in (work.gold or {}).values() for item in items]
        return _times(prices.plan([Job(baseline, pair) for pair in pairs]), candidates + 1)
    cuts = prices.cuts(work.held_out)
    rivals = _times(prices.of([baseline], cuts), candidates + 1)
    if isinstance(baseline, Judge):
        return rivals + prices.of([SingleShot(model=settings.model)], cuts)
    return rivals + _times(prices.of([settings.judge(prices.lab)], cuts), candidates)


def _times(estimate: Estimate, n: int) -> Estimate:
    usd: Decimal | None = estimate.usd and estimate.usd * n
    return Estimate(usd if n else ZERO, at_least=estimate.at_least * n)


def _dearest(estimates: Iterable[Estimate]) -> Estimate:
    return max(estimates, key=lambda one: (one.usd is None, one.at_least), default=Estimate(ZERO))
