"""The two tests of a change. Each is an eval of two candidates: the baseline, and the baseline with the change.

A trial uses the samples that suggested the change. It weeds out bad ideas cheaply, and confirms nothing.
A sweep uses held-out samples. Only a sweep confirms a change.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import zip_longest
from statistics import fmean, mean

from assay.engine.subruns import SubRuns
from assay.engine.workflows.jobs import Job
from assay.evals.early_stopping import until_settled
from assay.evals.evaluation import Eval, Wave
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Result, State
from assay.forks import Fork, branch_job
from assay.forks.firing import FiringPlan, draw
from assay.iterate.punch_lists import ItemStatus
from assay.iterate.traces import CandidateRole
from assay.llm.messages import Outcome
from assay.money import total
from assay.stats import sequential
from assay.stats.comparisons import Difference, RunningComparison, compare
from assay.stats.estimates import UNBOUNDED, UNIT, Bounds
from assay.text import counted

_GROUPS_TO_STALL = 5


@dataclass(frozen=True)
class PairedScore:
    """The change against its baseline, on one group of samples."""

    gain: float | None
    """None where there is nothing to go by. An outage is no loss."""
    extra_usd: Decimal | None = None
    run_ids: Sequence[str] = ()
    is_share: bool = True
    """Whether the scores are from 0 to 1."""
    by_row: Sequence[float] = ()
    by_position: bool = False
    """A judge chose the same place in both orders, which is a tie whatever the outputs are."""


async def run_evals(subruns: SubRuns, evals: Sequence[Eval], step: str, judge_step: str) -> list[list[Result]]:
    """Runs all the evals' candidates together, and then their judges. Returns each eval's results."""
    waves = [(one, Wave(one.samples, one.candidates)) for one in evals]
    await subruns.run(step, [job for one, wave in waves for job in one.jobs(wave)])
    await subruns.run(judge_step, [job for one, wave in waves for job in one.judge_jobs(wave)])
    return [one.score(wave) for one, wave in waves]


def paired_scores(evaluation: Eval, results: Sequence[Result]) -> dict[str, PairedScore]:
    """By group, the second candidate against the first."""
    table, scorer = evaluation.table(), evaluation.scorers[0]
    table.add(results)
    differences, sign = table.differences(table.rivals[0], scorer), -1 if scorer.lower_is_better else 1
    groups: dict[str, list[tuple[Result, Result]]] = defaultdict(list)
    for result in results:
        if result.baseline:
            groups[result.sample.group].append((result, result.baseline))

    def neither_has_a_text(*pair: Result) -> bool:
        """An eval calls that a tie, but it says nothing of the change."""
        return scorer.pairwise and all(one.scores[scorer.name].state is State.UNREADABLE for one in pair)

    def paired(pairs: list[tuple[Result, Result]]) -> PairedScore:
        # A row's replicates are one difference.
        scored = dict.fromkeys(one.sample.id for one, base in pairs if not neither_has_a_text(one, base))
        gains = [sign * differences[sample] for sample in scored if sample in differences]
        costs = [(one.cost_usd, base.cost_usd) for one, base in pairs if not (one.failure or base.failure)]
        extras = [ours - theirs for ours, theirs in costs if ours is not None and theirs is not None]
        ids = [run_id for pair in pairs for one in pair for run_id in (one.run_id, *dict(one.judge_runs)) if run_id]
        gain, extra_usd = fmean(gains) if gains else None, mean(extras) if extras else None
        return PairedScore(gain, extra_usd, ids, table.is_share(scorer), gains)

    return {group: paired(pairs) for group, pairs in groups.items()}


@dataclass(eq=False)
class Trial:
    """A change on the samples that suggested it."""

    evaluation: Eval | None
    """None if nothing could score a trial. The sweep alone then tests the change."""
    firing: FiringPlan | None = None
    """Forks of a run on the eval's one sample. The eval's second candidate runs each on to its end."""
    forks: list[Fork] = field(default_factory=list)
    scores: list[PairedScore] = field(default_factory=list)
    cut: list[str] | None = None
    """Passages that gave way to the change."""
    cured: int = 0
    """How many forks gave a reply that the step could use."""

    @property
    def gains(self) -> list[float]:
        return [score.gain for score in self.scores if score.gain is not None]

    @property
    def lost(self) -> bool:
        return bool(self.gains) and fmean(self.gains) < 0

    @property
    def survived(self) -> bool:
        return self.evaluation is None or (bool(self.gains) and not self.lost)

    @property
    def answered(self) -> list[Fork]:
        return [fork for fork in self.forks if fork.reply]

    def to_run(self) -> Eval | None:
        """With forks, the sample is repeated for each."""
        if not (self.evaluation and self.firing):
            return self.evaluation
        lab, [sample] = self.evaluation.lab, self.evaluation.samples

        def branch(planned: Job, copy: Sample) -> Job:
            # With no task a branch is no contestant, which later commands would pay to compare with all the rest.
            job = branch_job(lab, copy.id, planned.workflow)
            return replace(job, task=None, origin={}, label=f"{job.label} fork of")

        copies = [replace(sample, id=fork.id, group=fork.id) for fork in self.answered]
        return replace(self.evaluation, samples=copies, prepare=branch) if copies else None

    def record(self, evaluation: Eval, results: Sequence[Result]) -> None:
        self.scores = list(paired_scores(evaluation, results).values())


async def run_trials(subruns: SubRuns, step: str, trials: Sequence[Trial]) -> None:
    async def fire(trial: Trial, plan: FiringPlan) -> None:
        drawn = await draw(subruns, plan)
        trial.forks = sorted(plan.stored + drawn, key=lambda fork: fork.sample)
        subruns.errors += [f"fork {fork.id[:8]}: {fork.detail}" for fork in drawn if fork.outcome is Outcome.ERROR]

    await asyncio.gather(*(fire(trial, trial.firing) for trial in trials if trial.firing))
    forks = [fork for trial in trials for fork in trial.forks]
    await subruns.record(f"{step}/fire", [fork.id for fork in forks], total(fork.cost_usd for fork in forks))
    evals = {trial: evaluation for trial in trials if (evaluation := trial.to_run())}
    results = await run_evals(subruns, list(evals.values()), f"{step}/continue", f"{step}/compare")
    for (trial, evaluation), own in zip(evals.items(), results, strict=True):
        trial.record(evaluation, own)


@dataclass(frozen=True)
class HeldOut:
    """The samples that may confirm a change. Each group of them is one piece of evidence."""

    noun: str
    groups: Sequence[str]
    evaluation: Callable[[str, Sequence[str]], Awaitable[Eval | None]]
    """The eval on some of the groups. It is given a step's name, in case their samples have first to be made."""
    scores: Callable[[Eval, Sequence[Result]], dict[str, PairedScore]] = paired_scores


@dataclass(eq=False)
class Sweep:
    """The sequential comparison of one change with its baseline. `alpha` is its error rate in each direction."""

    role: CandidateRole
    groups: Sequence[str]
    alpha: float
    noun: str = "group"
    scores: dict[str, PairedScore] = field(default_factory=dict)

    @property
    def gains(self) -> list[float]:
        return [score.gain for score in self.scores.values() if score.gain is not None]

    @property
    def n_left(self) -> int:
        return len(self.groups) - len(self.scores)

    @property
    def comparison(self) -> Difference | None:
        """Its interval holds at every look."""
        return compare([[gain] for gain in self.gains], self._bounds, alpha=2 * self.alpha, anytime=True)

    @property
    def verdict(self) -> str:
        """`better`, `worse`, `undecided`, or `futile` if a gain that is worth having is ruled out."""
        if (verdict := self._test().verdict) != "undecided" or self._bounds != UNIT:
            return verdict
        least = self.role.least_points / 100 * (2 if self.role.figure == "win_rate" else 1)
        futile = sequential.rules_out([(1 + gain) / 2 for gain in self.gains], (1 + least) / 2, self.alpha)
        return "futile" if futile else verdict

    @property
    def stalled(self) -> bool:
        """Nothing so far has told the two apart or shown them alike, so more of the same would not either."""
        scores = self.scores.values()
        return len(scores) >= _GROUPS_TO_STALL and all(one.gain is None or one.by_position for one in scores)

    @property
    def shortfall(self) -> int:
        """How many groups it would still lack to confirm the change, if the change won on every one."""
        test, wins = self._test(), 0
        win = max([1.0, *map(abs, self.gains)])
        while test.verdict != "better":
            test.add([win])
            wins += 1
        return max(0, wins - self.n_left)

    @property
    def groups_needed(self) -> int | None:
        return None if self.stalled else self.shortfall

    def outcome(self, rival: str) -> tuple[ItemStatus, str]:
        seen = counted(len(self.gains), self.noun)
        match self.verdict:
            case "better":
                return "confirmed", f"It beat {rival} on {seen}."
            case "worse":
                return "refuted", f"It did worse than {rival} on {seen}."
            case "futile":
                return "refuted", f"A gain of {self.role.least_points} points over {rival} is ruled out, on {seen}."
        return "needs_sweep", self._why_undecided(seen)

    def _why_undecided(self, seen: str) -> str:
        if self.stalled:
            why = "the judge went by position. Try another --judge-model" if self.gains else "none could be scored"
            return f"The sweep was stopped after {counted(len(self.scores), self.noun)}, as {why}."
        if shortfall := self.shortfall:
            return f"To confirm it takes at least {counted(shortfall, f'more {self.noun}')}."
        return f"The sweep stopped after {seen}, with {self.n_left} left."

    def waves(self) -> Iterator[Sequence[str]]:
        """Groups to measure. It stops if those left could not confirm the change, as they would settle nothing."""
        for groups, _ in until_settled(self.groups, ["change"], lambda _: self._test(), smallest_wave=1):
            if self.verdict != "undecided" or self.stalled or self.shortfall:
                return
            yield groups

    @property
    def _bounds(self) -> Bounds:
        return UNIT if all(score.is_share for score in self.scores.values()) else UNBOUNDED

    def _test(self) -> RunningComparison:
        test = RunningComparison(self._bounds, alpha=2 * self.alpha)
        for gain in self.gains:
            test.add([gain])
        return test


def fewest_groups(alpha: float) -> int:
    """How many it takes to confirm a change that wins on every one."""
    return sequential.SequentialTest(alpha=alpha).fewest_more()


async def run_sweeps(
    subruns: SubRuns, role: CandidateRole, sweeps: dict[Sweep, HeldOut], after_each_wave: Callable[[], Awaitable[None]]
) -> None:
    """The sweeps go wave by wave together, so that they share their baselines' runs."""
    for number, waves in enumerate(zip_longest(*(sweep.waves() for sweep in sweeps)), 1):
        step = f"sweep/{role.name}/wave-{number}"
        due = {sweep: groups for sweep, groups in zip(sweeps, waves, strict=True) if groups}
        evals = {sweep: one for sweep, groups in due.items() if (one := await sweeps[sweep].evaluation(step, groups))}
        results = await run_evals(subruns, list(evals.values()), f"{step}/{role.step}", f"{step}/judge")
        measured = {sweep: sweeps[sweep].scores(evals[sweep], own) for sweep, own in zip(evals, results, strict=True)}
        for sweep, groups in due.items():
            sweep.scores |= {group: measured.get(sweep, {}).get(group, PairedScore(None)) for group in groups}
        await after_each_wave()
