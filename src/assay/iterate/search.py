"""The search for a better variant: rounds of proposing from failures, racing the proposals, and merging survivors.

It knows nothing of models or of the journal, and makes no choice at random. Whatever it finds is flattered by
having been chosen, so none of its figures is a result: the confirmation gives that, from rows that it never saw.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from statistics import fmean, pstdev
from typing import Protocol

from assay.iterate.changes import with_edits

_FIRST_LOOK = 8  # Rows. Each later look at a race has twice as many.
_LONGEST_RACE = 16  # In simulations, many short races found more than a few long ones.
_WEIGHT_OF_THE_SCREEN = 0.75  # Rows. It breaks ties, so that a cure for a rare failure survives a short race.
_FAILURES_WANTED = 8
_MERGES_A_ROUND = 2
_RUNNER_UP_EVERY = 4  # Rounds.
_IDLE_ROUNDS = 5
_PRIOR_ROWS = 16  # A gain is shrunk as if so many more rows had shown none.
_DROP_BELOW, _SETTLE_ABOVE = -0.5, 3.0  # In standard errors.


@dataclass(eq=False)
class Variant:
    """The baseline, or a changed copy of another variant."""

    settings: Mapping[str, str]
    """Each prompt and knob that may change, by name."""
    parent: "Variant | None" = None
    failures: Sequence[str] = ()
    """The parent's rows that it was proposed for."""
    merged: "Variant | None" = None
    """The survivor whose changes it adds to its parent's."""
    scores: dict[str, float | None] = field(default_factory=dict)
    """By row. Higher is better, and None is a row that could not be scored."""
    raced: set[str] = field(default_factory=set)
    step: float = 0
    """A cautious estimate of what it gains on its parent, and in `gain` of what it gains on the baseline."""
    gain: float = 0
    dropped: bool = False

    @property
    def lineage(self) -> list["Variant"]:
        """Itself, its parent, and so on to the baseline."""
        return [self, *(self.parent.lineage if self.parent else ())]

    @property
    def differences(self) -> list[float]:
        """From its parent, in races. Rows that were chosen as its parent's failures would flatter it."""
        return self.against(self.parent, sorted(self.raced)) if self.parent else []

    def record_race(self, rows: Sequence[str]) -> None:
        assert self.parent
        self.raced.update(rows)
        differences = self.differences
        cured = _WEIGHT_OF_THE_SCREEN * fmean(self.against(self.parent, self.failures) or [0])
        self.step = (math.fsum(differences) + cured) / (len(differences) + _PRIOR_ROWS) if differences else 0
        self.gain, self.dropped = self.parent.gain + self.step, self.step <= 0

    def against(self, other: "Variant", rows: Sequence[str]) -> list[float]:
        pairs = ((self.scores.get(row), other.scores.get(row)) for row in rows)
        return [ours - theirs for ours, theirs in pairs if ours is not None and theirs is not None]


class SearchTask(Protocol):
    """What a search needs done. Each `step` is a name that it uses once."""

    async def score(self, step: str, rows: Mapping[Variant, Sequence[str]]) -> None:
        """Runs each variant on its rows, and adds to its `scores`."""

    async def propose(self, step: str, parent: Variant, failures: Sequence[str]) -> list[Variant]:
        """Children of `parent` that might do better on some of these rows, the first of which are to be preferred."""

    def allows(self, variant: Variant) -> bool:
        """Whether it may be run."""


class Search:
    """`runs` is the most that it may use. A variant that scores `perfect` on every row has nothing to improve."""

    def __init__(
        self, task: SearchTask, baseline: Variant, rows: Sequence[str], runs: float = math.inf, perfect: float = 1
    ) -> None:
        self.variants = [baseline]
        self.rounds = self.runs = 0
        self._task, self._rows, self._most_runs, self._perfect = task, list(rows), runs, perfect
        self._times_shown: Counter[str] = Counter()

    @property
    def survivors(self) -> list[Variant]:
        """The most promising first. The baseline is one of them."""
        return sorted((one for one in self.variants if not one.dropped), key=lambda one: -one.gain)

    @property
    def leader(self) -> Variant:
        return self.survivors[0]

    async def run(self, rounds: int | None = None) -> None:
        """It ends early if the runs are used up, the leader fails nowhere, or nothing new is proposed."""
        idle = 0
        for number in islice(count(1), rounds):
            known, step, runners_up = len(self.variants), f"round-{number}", self._runners_up()
            parent = runners_up[0] if runners_up and number % _RUNNER_UP_EVERY == 0 else self.leader
            failures = await self._find_failures(step, parent)
            if not failures or self._most_runs - self.runs < min(_FIRST_LOOK, len(self._rows)):
                return
            self.rounds = number
            merges = list(islice(self._merges(parent), _MERGES_A_ROUND))
            proposed = await self._task.propose(f"{step}/propose", parent, failures)
            self._times_shown.update(row for one in proposed for row in one.failures)
            entrants = await self._screen(step, self._admit(proposed))
            await self._race(step, parent, list(dict.fromkeys([*merges, *entrants])))
            idle = 0 if len(self.variants) > known else idle + 1
            if idle == _IDLE_ROUNDS:
                return

    def _runners_up(self) -> list[Variant]:
        """Survivors that are the best on some row where the leader is not, and whose changes it lacks."""
        leader, *others = self.survivors
        taken = {one for own in leader.lineage for one in (own, *(own.merged.lineage if own.merged else ()))}

        ahead: set[Variant] = set()
        for row, to_beat in leader.scores.items():
            scores = {one: score for one in others if (score := one.scores.get(row)) is not None}
            if to_beat is not None and (best := max(scores.values(), default=to_beat)) > to_beat:
                ahead.update(one for one, score in scores.items() if score == best)
        return [one for one in others if one in ahead - taken]

    def _merges(self, parent: Variant) -> Iterator[Variant]:
        tried = {one.merged for one in self.variants if one.parent is parent or one.dropped}
        others = [self.leader, *sorted(self._runners_up(), key=lambda one: -one.step)]
        for other in (one for one in others if one not in tried and one not in parent.lineage):
            common = next(one for one in other.lineage if one in parent.lineage).settings
            texts = {
                name: with_edits(text, common[name], other.settings[name]) for name, text in parent.settings.items()
            }
            if None not in texts.values():
                yield from self._admit([Variant({k: str(text) for k, text in texts.items()}, parent, merged=other)])

    def _admit(self, proposed: Sequence[Variant]) -> list[Variant]:
        """The new ones that are allowed. One that was dropped and is proposed again gets another race."""
        admitted = []
        for one in proposed:
            known = next((other for other in self.variants if other.settings == one.settings), None)
            if known is None and self._task.allows(one):
                one.dropped = True  # Until it has survived a race.
                self.variants.append(one)
                admitted.append(one)
            elif known and known.dropped and known.parent is one.parent and known not in admitted:
                known.failures = one.failures
                admitted.append(known)
        return admitted

    def _failures(self, variant: Variant) -> list[str]:
        """Its rows that are no better than its mean. Those shown least often come first."""
        scores = {row: score for row, score in variant.scores.items() if score is not None}
        if all(score == self._perfect for score in scores.values()):
            return []
        mean = max(fmean(scores.values()), min(scores.values()))
        failed = (row for row, score in scores.items() if score <= mean)
        return sorted(failed, key=lambda row: (self._times_shown[row], scores[row]))

    async def _find_failures(self, step: str, variant: Variant) -> list[str]:
        for batch in count(1):
            rows = [row for row in self._rows if row not in variant.scores][: _FIRST_LOOK * batch]
            if len(self._failures(variant)) >= _FAILURES_WANTED or not (rows := self._affordable([variant], rows)):
                break
            await self._score(f"{step}/look-{batch}", {variant: rows})
        return self._failures(variant)

    async def _screen(self, step: str, proposed: Sequence[Variant]) -> list[Variant]:
        """Those that do better on the failures that they were proposed for."""
        work: dict[Variant, Sequence[str]] = {}
        for one in proposed:
            if sum(map(len, work.values())) + len(one.failures) <= self._most_runs - self.runs:
                work[one] = one.failures
        await self._score(f"{step}/screen", work)
        return [one for one in work if one.parent and sum(one.against(one.parent, one.failures)) > 0]

    async def _race(self, step: str, parent: Variant, entrants: list[Variant]) -> None:
        """Each look drops the clear losers, and only the better half of the rest go on to more rows."""
        size, rows = _FIRST_LOOK, list[str]()
        while entrants and size <= _LONGEST_RACE:
            if len(more := self._affordable([parent, *entrants], self._rows[:size])) <= len(rows):
                break
            rows = more
            await self._score(f"{step}/race-{size}", dict.fromkeys([parent, *entrants], rows))
            for one in entrants:
                one.record_race(rows)
            going_on = [one for one in entrants if _DROP_BELOW < _standard_score(one.differences) < _SETTLE_ABOVE]
            entrants = sorted(going_on, key=lambda one: -one.step)[: math.ceil(len(entrants) / 2)]
            size *= 2
        # The next race has other rows, as a survivor was lucky on these.
        self._rows = self._rows[len(rows) :] + self._rows[: len(rows)]

    def _affordable(self, variants: Sequence[Variant], rows: Sequence[str]) -> list[str]:
        left = self._most_runs - self.runs
        for number, row in enumerate(rows):
            if (left := left - sum(row not in one.scores for one in variants)) < 0:
                return list(rows[:number])
        return list(rows)

    async def _score(self, step: str, work: Mapping[Variant, Sequence[str]]) -> None:
        new = {one: todo for one, rows in work.items() if (todo := [row for row in rows if row not in one.scores])}
        self.runs += sum(map(len, new.values()))
        if new:
            await self._task.score(step, new)


def _standard_score(differences: Sequence[float]) -> float:
    if not differences:
        return -math.inf
    mean, spread = fmean(differences), pstdev(differences)
    return mean * math.sqrt(len(differences)) / spread if spread else mean and math.copysign(math.inf, mean)
