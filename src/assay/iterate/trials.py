"""Trying a change on the run that suggested it. This weeds out bad ideas cheaply, and confirms nothing."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from assay.engine.journal.traces import Exchange
from assay.engine.lab import Lab
from assay.engine.subruns import SubRuns
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError, unknown_name
from assay.forks import Edit, Fork, Overrides, branch_job, plan_firing
from assay.forks.differences import cuts
from assay.forks.firing import FiringPlan, draw
from assay.iterate import scoring
from assay.iterate.changes import Change, rebuilt
from assay.iterate.detectors.flags import Kind
from assay.iterate.findings import Simulation
from assay.iterate.ideas import Idea
from assay.iterate.remedies import roomier
from assay.iterate.scoring import EVEN, Measure, Result, results_of
from assay.iterate.specimens import Specimen
from assay.iterate.twins import eldest_twin
from assay.llm.messages import Outcome
from assay.money import total
from assay.versus.completing import COMPLETION
from assay.versus.dimensions import Rubric
from assay.versus.judges.judge import BlindPair, Judge
from assay.versus.records import text_hash


@dataclass(eq=False)
class Trial:
    idea: Idea
    firing: FiringPlan | None
    """None for a change of knobs that no fork can show. Its variant is then run once, sharing what steps it can."""
    forks: list[Fork] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)
    cut: list[str] = field(default_factory=list)
    mended: int = 0
    """For a failure: the forks whose reply the step could use."""
    waived: bool = False
    """For a judge whose pair has no original. Nothing could score a fork, so the sweep alone tests it."""

    @property
    def against(self) -> Specimen:
        return self.idea.specimen if self.firing else self.idea.base

    @property
    def scores(self) -> list[float]:
        return [measure.score for measure in self.measures if measure.score is not None]

    @property
    def lost(self) -> bool:
        return not self.idea.is_failure and bool(self.scores) and fmean(self.scores) < EVEN

    @property
    def survived(self) -> bool:
        return not (self.idea.is_failure or self.lost) and (self.waived or bool(self.scores))

    @property
    def answered(self) -> int:
        return sum(fork.reply is not None for fork in self.forks)


def plan_trial(lab: Lab, idea: Idea, change: Change, samples: int, *, retry_failed: bool) -> Trial:
    """Raises, with the reason, if the idea cannot be tried. This sends nothing."""
    specimen, cited = idea.specimen, idea.citations[0].step or ""
    if not (specimen.opening or specimen.pair) or rebuilt(lab, specimen) is None:
        raise UsageError("only a writer or a judge whose code is at hand can be run on and compared")
    if specimen.pair and not (idea.is_failure or scoring.original_in(specimen.trace.subject)):
        if not idea.variant:
            raise UsageError(f"its pair has no original to score a fork by, and {idea.obstacle}")
        return Trial(idea, None, waived=True)
    if idea.kind is Kind.TRUNCATION:
        exchange, overrides = specimen.steps[cited], Overrides(max_tokens=roomier(specimen, cited))
    elif change.stage:
        if not (of_the_stage := specimen.at(change.stage)):
            raise UsageError(f"the run has no stage '{change.stage}'")
        exchange = next((one for one in of_the_stage if one.step == cited), of_the_stage[-1])
        overrides = Overrides(system_prompt=change.edited(specimen.request(exchange).system))
    elif idea.simulation and (idea.variant or change.design):
        if idea.simulation.step not in specimen.steps:
            raise unknown_name("step", idea.simulation.step, specimen.steps)
        exchange = specimen.steps[idea.simulation.step]
        overrides = Overrides(edits=_simulating(specimen, exchange, idea.simulation))
    elif idea.variant:
        return Trial(idea, None)
    else:
        raise UsageError(idea.obstacle)
    # Samples belong to an exchange, so a twin's own would be paid for again.
    exchange = eldest_twin(lab, specimen)[1].steps.get(exchange.step, exchange)
    return Trial(idea, plan_firing(lab, exchange.id, overrides, samples=samples, retry_failed=retry_failed))


async def carry_out(subruns: SubRuns, name: str, trials: Sequence[Trial], judge: Judge, rubric: Rubric) -> None:
    """Fire each fork, run on from it to the end, and compare that blind with how the run did end."""
    await _fire(subruns, f"{name}/fire", trials)
    jobs = [(trial, job) for trial in trials for job in _runs_on(subruns.lab, trial)]
    ended = await results_of(subruns, f"{name}/continue", [job for _, job in jobs])
    pairs = [
        (trial, _as_contestant(trial, changed), Result(trial.against.trace.run, trial.against.trace.output))
        for (trial, _), changed in zip(jobs, ended, strict=True)
    ]
    comparisons = {
        changed.run.id: _comparison(trial, changed, base, judge, rubric)
        for trial, changed, base in pairs
        if trial.against.opening and not trial.idea.is_failure and scoring.needs_a_judge(changed, base)
    }
    judgments = await results_of(subruns, f"{name}/compare", list(comparisons.values()))
    verdicts = dict(zip(comparisons, judgments, strict=True))
    for trial, changed, base in pairs:
        if trial.idea.is_failure:
            trial.measures.append(Measure.of(None, changed, base))
            exchanges = subruns.lab.trace(changed.run.id).exchanges
            trial.mended += any(one.replaced and one.outcome is Outcome.COMPLETE for one in exchanges)
        elif trial.against.pair:
            right = scoring.original_in(trial.against.trace.subject)
            trial.measures.append(scoring.gain_in_accuracy(changed, base, right))
        elif (run_id := changed.run.id) in verdicts:
            trial.measures.append(scoring.judged(changed, base, comparisons[run_id], verdicts[run_id]))
        else:
            trial.measures.append(scoring.unjudged(changed, base))
        trial.cut = list(dict.fromkeys(trial.cut + _cut(trial, changed, base)))


async def _fire(subruns: SubRuns, name: str, trials: Sequence[Trial]) -> None:
    async def fire(trial: Trial, plan: FiringPlan) -> None:
        drawn = await draw(subruns, plan)
        trial.forks = sorted(plan.stored + drawn, key=lambda fork: fork.sample)
        subruns.errors += [f"fork {fork.id[:8]}: {fork.detail}" for fork in drawn if fork.outcome is Outcome.ERROR]

    await asyncio.gather(*(fire(trial, trial.firing) for trial in trials if trial.firing))
    forks = [fork for trial in trials for fork in trial.forks]
    await subruns.record(name, [fork.id for fork in forks], total(fork.cost_usd for fork in forks))


def _runs_on(lab: Lab, trial: Trial) -> list[Job]:
    if trial.waived:
        return []
    if trial.firing is None and trial.idea.variant:
        variant = trial.idea.variant.build(lab)
        return [replace(lab.job_of(trial.against.id), workflow=variant, staged=True, branch=None, origin={})]
    # With no task a branch is no contestant, which every later `versus judge` would pay to pair with all the rest.
    branches = (branch_job(lab, fork.id) for fork in trial.forks if fork.reply)
    return [replace(job, task=None, origin={}, label=f"{job.label} fork of") for job in branches]


def _as_contestant(trial: Trial, result: Result) -> Result:
    """What the task would have kept of a branch's output."""
    if not (trial.against.opening and result.text):
        return result
    try:
        return Result(result.run, COMPLETION.accept(result.text))
    except ValueError:
        return Result(result.run, None)


def _comparison(trial: Trial, changed: Result, base: Result, judge: Judge, rubric: Rubric) -> Job:
    opening = trial.against.opening
    assert opening
    a, b = sorted([changed.output, base.output], key=text_hash)
    pair = BlindPair(rubric=rubric.text, title=opening.title, opening=opening.text, a=a, b=b)
    return Job(judge, pair, label=f"{changed.run.id[:8]} vs {base.run.id[:8]} on {rubric.dimension} by")


def _cut(trial: Trial, changed: Result, base: Result) -> list[str]:
    """From the finished essay or, for a judge, from the reply that was forked."""
    if trial.against.opening:
        return cuts(base.text, changed.text) if base.text and changed.text else []
    before = trial.firing.original.text if trial.firing else ""
    return [passage for fork in trial.forks if fork.reply for passage in cuts(before, fork.text)]


def _simulating(specimen: Specimen, exchange: Exchange, simulation: Simulation) -> list[Edit]:
    """The proposed stage's output goes where the blocks that it replaces were, or else before the last paragraph."""
    given = specimen.request(exchange).messages[0].text
    if not (tag := re.escape(simulation.instead_of.strip("<>/ "))):
        question = given.rpartition("\n\n")[2]
        if not (question and simulation.text.strip()):
            raise UsageError("its simulation changes nothing")
        return [Edit(find=question, replace=f"{simulation.text}\n\n{question}", where="messages")]
    blocks = dict.fromkeys(re.findall(rf"^<{tag}\b[^>\n]*>\n.*?</{tag}>", given, re.DOTALL | re.MULTILINE))
    if not blocks:
        raise UsageError(f"the input of {exchange.step} has no <{simulation.instead_of}> block")
    return [Edit(find=block, replace="" if n else simulation.text, where="messages") for n, block in enumerate(blocks)]
