"""The search for a better variant of a candidate, as a factorial experiment on the changes that are proposed.

A race does not give each change runs of its own. Each run has about half of the changes that are still in doubt, so
it is evidence on all of them, and a regression tells their effects apart. The leader has every change that seems to
help. So changes that help different rows are merged, and one that proves harmful is taken out again.

Each row is raced twice, a round or two apart. Its first runs are then a free control for the changes that came since.

In a workflow of several stages, the variants that run on a row together differ only in the last stage, so they share
all their other calls (a split-plot design). A change to an earlier stage is told by the row's other runs. Where many
changes are in doubt there, the leader leaves out the slight ones.

Changes that rewrite the same words are rivals: a run can have only one of them. Rivals add up only when one is built
on another, so a round of them has fewer proposals and a shorter race, which leaves runs for more rounds.

The search knows nothing of models or of the journal, and its random choices are seeded. Whatever it finds is
flattered by having been chosen, so none of its figures is a result: the confirmation gives that.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, count, cycle, islice
from statistics import fmean
from typing import NamedTuple, Protocol

from assay.iterate.changes import with_edits
from assay.iterate.effects import Effects, FittedGain, fit_effects

Settings = Mapping[str, str]
"""Each prompt and knob that may change, by name."""

# These were chosen on the tasks of benchmarks/beside_gepa.py, with other seeds than it reports on.
_VARIANTS_ON_A_ROW, _VARIANTS_OF_THE_LAST_STAGE = 2, 16
_ROWS_BEFORE_A_RETURN = 8
_RUNS_IN_A_RACE = 48
_SHARE_FOR_A_RACE, _SHARE_FOR_A_SHORT_RACE = 0.018, 0.006  # Of all the runs, where that makes a race shorter.
_RUNS_TO_CONFIRM_STAGES, _SHARE_TO_CONFIRM_STAGES = 260, 0.26  # At most the greater of these.
_RIVALS_IN_A_ROUND = 2
_FEW_IN_DOUBT, _MOST_IN_DOUBT = 10, 20
_RACES_IF_CROWDED = 3
_LAST_RACES = 0.3  # Of the runs so far. Changes that came any later could not be told from chance.
_SLIGHT_GAIN = 0.08  # Of the best change's.
_IDLE_ROUNDS = 5
_FEWEST_ROWS_TO_LOOK_AT = 100
_ROWS_WITHOUT_LUCK = 8  # So that the first few changes are not judged only against each other.
# These four are in standard errors.
_DROP_BELOW = -2.0
_CREDIBLE_ABOVE = 1.6
_SETTLE_ABOVE = 3.0
_ERRORS_TO_CONFIRM = 5.3  # A gain of this size is all but sure to be confirmed.

_NOT_RACED = FittedGain(0, 1)


class RunLimit(NamedTuple):
    """The runs that there are in all, and the fewest and the most of them to keep for the confirmation."""

    total: float = math.inf
    fewest_kept: int = 0
    most_kept: int = 0


@dataclass(eq=False)
class Combination:
    """The baseline with some of the proposed changes."""

    settings: Settings
    changes: frozenset["Proposal"] = frozenset()
    scores: dict[str, float | None] = field(default_factory=dict)
    """By row. Higher is better, and None is a row that could not be scored."""


@dataclass(eq=False)
class Proposal:
    """One change: what turns `parent` into `settings`."""

    parent: Combination
    settings: Settings
    failures: Sequence[str]
    """The parent's rows that it was proposed for."""
    needs: frozenset["Proposal"] = frozenset()
    """The earlier changes whose words it rewrites."""
    cured: float = 0
    """What it gained on those rows, in all. It is raced only if that is above 0."""
    screened: int = 0
    effect: FittedGain = _NOT_RACED
    worth: FittedGain = _NOT_RACED
    """Its effect together with those of the changes that it needs."""

    @property
    def helps(self) -> bool:
        return self.effect.gain > 0 and self.worth.gain > 0

    @property
    def is_credible(self) -> bool:
        return max(self.effect.z, self.worth.z) > _CREDIBLE_ABOVE

    @property
    def names(self) -> set[str]:
        """Of the prompts and knobs that it changes."""
        return {name for name, text in self.settings.items() if text != self.parent.settings[name]}

    def applied(self, settings: Settings) -> Settings | None:
        """None if another change has rewritten the same sentence, or set the same knob."""
        texts = {key: with_edits(settings[key], old, self.settings[key]) for key, old in self.parent.settings.items()}
        return None if None in texts.values() else {key: str(text) for key, text in texts.items()}


class SearchTask(Protocol):
    async def score(self, step: str, rows: Mapping[Combination, Sequence[str]]) -> None:
        """Runs each variant on its rows, and adds to its `scores`. No `step` is given twice."""

    def allows(self, settings: Settings) -> bool:
        """Whether these may be run. Changes that are each allowed need not be so together."""


class Search:
    """In each round, propose changes from the leader's `failures`, and `try_out` those. Then `finish`."""

    def __init__(
        self, task: SearchTask, baseline: Settings, rows: Sequence[str], limit: RunLimit, perfect: float = 1
    ) -> None:
        self.baseline = self.leader = Combination(baseline)
        self.variants = {tuple(baseline.values()): self.baseline}
        self.proposals: list[Proposal] = []
        self.runs = 0
        self.last_stage: Collection[str] = baseline.keys()
        """The prompts and knobs that change none but the last requests of a run."""
        self._task, self._rows, self._limit, self._perfect = task, rows, limit, perfect
        self._compared: dict[str, dict[Combination, float]] = defaultdict(dict)
        self._to_race, self._random = _each_twice(rows), random.Random(0)
        self._times_shown: Counter[str] = Counter()
        self._idle_rounds, self._settled_above = 0, _SETTLE_ABOVE
        self._were_rivals, self._is_finishing, self._runs_needed = False, False, 0.0

    @property
    def runs_kept(self) -> int:
        """For the confirmation. Its runs share few calls, so where the search's do, it gets fewer."""
        total, fewest, most = self._limit
        if self._shares_stages:
            most = int(min(most, max(_RUNS_TO_CONFIRM_STAGES, _SHARE_TO_CONFIRM_STAGES * total)))
        return max(fewest, int(min(max(self._runs_needed, 2 * fewest), most, total - self.runs)))

    @property
    def leader_is_perfect(self) -> bool:
        """On as many rows as are worth looking at."""
        return self._rows_left_to_look_at <= 0 and set(self.leader.scores.values()) == {self._perfect}

    async def failures(self, step: str, wanted: int) -> list[str]:
        """The leader's, with those shown least often first. There are none once it is time to finish."""
        if self._idle_rounds == _IDLE_ROUNDS or self._runs_left < _LAST_RACES * self.runs:
            return []
        rows = dict.fromkeys([*reversed(self._compared), *self._rows])  # Beside other runs, these are evidence too.
        for look in count(1):
            lacking = wanted - len(self._failures())
            size = min(lacking * look, self._rows_left_to_look_at)
            unseen = [(self.leader, row) for row in rows if row not in self.leader.scores]
            if size <= 0 or not await self._compare(f"{step}/look-{look}", unseen[:size]):
                break
        return self._failures() if self._runs_left else []

    def proposals_wanted(self, most: int) -> int:
        """For the next round, where it is the runs that are limited and not the rounds."""
        return min(most, _RIVALS_IN_A_ROUND) if self._were_rivals else most

    async def try_out(self, step: str, proposed: Sequence[Proposal]) -> None:
        """Screens each on the failures that it was proposed for, and races those that do better there."""
        self._times_shown.update(row for one in proposed for row in one.failures)
        known, new = len(self.proposals), dict[Proposal, Proposal]()
        for one in proposed:
            if one.settings != one.parent.settings and (first := self._admit(one)) not in one.parent.changes:
                failures = dict.fromkeys([*new.get(first, one).failures, *one.failures])  # If it came twice, of both.
                new[first] = replace(one, failures=list(failures))
        self._idle_rounds = 0 if len(self.proposals) > known else self._idle_rounds + 1
        variants = {first: self._variant(one.settings, one.parent.changes | {first}) for first, one in new.items()}
        await self._run(f"{step}/screen", [(variants[first], row) for first in new for row in new[first].failures])
        for first, one in new.items():
            scores = ((variants[first].scores.get(row), one.parent.scores[row]) for row in one.failures)
            gains = [after - before for after, before in scores if after is not None and before is not None]
            first.cured += math.fsum(gains)
            first.screened += len(gains)
        self._fit()
        if pairs := list(combinations(new, 2)):
            self._were_rivals = not any(self.settings_with({*pair, *pair[0].needs, *pair[1].needs}) for pair in pairs)
        if self._were_rivals:
            await self._race(step, 1, _SHARE_FOR_A_SHORT_RACE)
        else:
            races = _RACES_IF_CROWDED if len(self._in_doubt()) >= _MOST_IN_DOUBT else 1
            await self._race(step, races, _SHARE_FOR_A_SHORT_RACE if self._shares_stages else _SHARE_FOR_A_RACE)

    async def finish(self, step: str) -> None:
        """Where there are several, settled changes are doubted again, as later ones may have made them needless."""
        self._is_finishing = True
        self._fit()
        if len(self.leader.changes) > 1:
            self._settled_above = math.inf
        await self._race(step, 1 + math.ceil(_LAST_RACES * self.runs / _RUNS_IN_A_RACE))

    def settings_with(self, changes: Collection[Proposal]) -> Settings | None:
        """None if they do not go together."""
        settings = self.baseline.settings
        for one in (one for one in self.proposals if one in changes):
            if not (changed := one.applied(settings)):
                return None
            settings = changed
        return settings

    def rows_raced(self, change: Proposal) -> int:
        """How many rows have been run both with it and without it."""
        return sum(len({change in one.changes for one in scores}) == 2 for scores in self._compared.values())

    @property
    def _runs_left(self) -> float:
        return self._limit.total - self.runs_kept - self.runs

    @property
    def _rows_left_to_look_at(self) -> int:
        """Once there is a gain, a failure too rare to show in as many rows as will confirm it is not worth finding."""
        enough = len(self._rows) if self.leader is self.baseline else max(_FEWEST_ROWS_TO_LOOK_AT, self.runs_kept // 2)
        return min(enough, len(self._rows)) - len(self.leader.scores)

    @property
    def _shares_stages(self) -> bool:
        return 0 < len(self.last_stage) < len(self.baseline.settings)

    def _is_early(self, change: Proposal) -> bool:
        return self._shares_stages and not change.names.issubset(self.last_stage)

    def _admit(self, new: Proposal) -> Proposal:
        """Or the same change as it was first proposed, if it has been before."""
        alone = new.applied(self.baseline.settings)
        for one in self.proposals:
            is_alike_alone = alone and one.applied(self.baseline.settings) == alone
            if is_alike_alone or one.applied(new.parent.settings) == new.settings:
                return one

        def can_do_without(other: Proposal) -> bool:
            rest = self.settings_with({one for one in new.parent.changes if other not in one.needs | {one}})
            return bool(rest and new.applied(rest))

        new.needs = frozenset(one for one in new.parent.changes if not can_do_without(one))
        self.proposals.append(new)
        return new

    def _in_doubt(self) -> list[Proposal]:
        """Those that might be worth the most. The last stage's are cheap to race, so they are counted apart."""
        doubtful = [one for one in self.proposals if one.cured > 0 and _DROP_BELOW < one.effect.z < self._settled_above]
        doubtful.sort(key=lambda one: -one.effect.gain - 2 * one.effect.error)
        early = [one for one in doubtful if self._is_early(one)]
        return early[:_MOST_IN_DOUBT] + [one for one in doubtful if one not in early][:_MOST_IN_DOUBT]

    async def _race(self, step: str, races: int, share_of_the_runs: float = 1) -> None:
        length = min(_RUNS_IN_A_RACE, share_of_the_runs * self._limit.total)
        for number in range(1, races + 1):
            in_doubt, runs = self._in_doubt(), list[tuple[Combination, str]]()
            for row in islice(self._to_race, 2 * len(self._rows) if in_doubt else 0):
                earlier = [*self._compared.get(row, ()), *(one for one, own in runs if own == row)]
                runs += [(one, row) for one in self._mixes(in_doubt, earlier) if row not in one.scores]
                if len(runs) >= length:
                    break
            if not await self._compare(f"{step}/race-{number}", runs):
                return
            self._fit()

    def _mixes(self, in_doubt: Sequence[Proposal], earlier: Sequence[Combination]) -> list[Combination]:
        """Variants for one row. With its `earlier` ones, each change is in as near to half of them as may be."""
        size = _VARIANTS_OF_THE_LAST_STAGE if self._shares_stages else _VARIANTS_ON_A_ROW
        mixes: list[list[Proposal]] = [[] for _ in range(size)]
        for one in self._random.sample(in_doubt, len(in_doubt)):
            having = sum(one in other.changes for other in earlier)
            due = (size + len(earlier)) / 2 - having + self._random.uniform(-0.5, 0.5)  # Chance breaks a tie.
            if self._is_early(one):
                due = size * (due > size / 2)
            for mix in self._random.sample(mixes, min(max(round(due), 0), size)):
                mix.append(one)
        for mix in mixes:  # Of rivals, the first is run. A draw of each one's worth favours the likely winners.
            mix.sort(key=lambda one: -self._random.gauss(*one.worth))
        settled = _best_first(one for one in self.proposals if one.effect.z >= self._settled_above)
        variants = [self._combined(mix + settled) for mix in mixes]
        if not all(one.changes.issuperset(mix + settled) for one, mix in zip(variants, mixes, strict=True)):
            variants.append(self._combined(settled))  # Rival rewrites would otherwise meet only each other.
        return list(dict.fromkeys(variants))

    def _fit(self) -> None:
        """Estimates each change's effect, chooses the leader, and works out the runs that would confirm its gain."""
        raced = {one: number for number, one in enumerate(one for one in self.proposals if one.cured > 0)}
        if not raced:
            return
        numbers = {one: [raced[own] for own in one.changes if own in raced] for one in self.variants.values()}
        rows = (
            [[(numbers[one], scores[one]) for one in plot] for plot in self._plots(scores)]
            for scores in self._compared.values()
        )
        screened = sum(one.screened for one in self.proposals) + _ROWS_WITHOUT_LUCK
        luck = math.fsum(one.cured for one in self.proposals) / screened  # With noise, any change cures some failures.
        found = fit_effects(rows, [one.cured - luck * one.screened for one in raced])
        for one, number in raced.items():
            needed = [raced[other] for other in one.needs if other in raced]
            one.effect, one.worth = found.of([number]), found.of([number, *needed])
        self.leader = self._combined(_best_first(self._leading(raced)))
        self._runs_needed = self._runs_to_confirm(found)

    def _leading(self, raced: Collection[Proposal]) -> list[Proposal]:
        """Where stages are shared, many changes are raced on few rows, and half of the idle ones seem to help."""
        helping = [one for one in raced if one.helps]
        if not self._shares_stages or len(self._in_doubt()) < _FEW_IN_DOUBT:
            return helping
        if not self._is_finishing:  # A leader with a new early stage pays for all its calls again.
            helping = [one for one in helping if one.is_credible or not self._is_early(one)]
        slight = _SLIGHT_GAIN * max(one.effect.gain for one in raced)
        return [one for one in helping if one.effect.gain >= slight]

    def _plots(self, variants: Iterable[Combination]) -> list[list[Combination]]:
        """Grouped by the calls that they share."""
        early = [name for name in self.baseline.settings if self._shares_stages and name not in self.last_stage]
        plots = defaultdict(list)
        for one in variants:
            plots[tuple(one.settings[name] for name in early)].append(one)
        return list(plots.values())

    def _runs_to_confirm(self, found: Effects) -> float:
        """For a cautious guess at the leader's gain. Until one of its changes is credible, searching comes first."""
        changes = self.leader.changes
        if not any(one.is_credible for one in changes):
            return 0
        added_up = math.fsum(max(0, one.effect.gain - one.effect.error) for one in changes)
        gain = max(added_up, *(one.worth.gain - 2 * one.worth.error for one in changes))
        # Each row takes two runs, whose difference has twice the variance of one.
        return 4 * found.variance * (_ERRORS_TO_CONFIRM / gain) ** 2 if gain > 0 else math.inf

    def _combined(self, wanted: Sequence[Proposal]) -> Combination:
        """With as many of them as go together. The first have precedence."""
        variant = self._allowed(frozenset(wanted).union(*(one.needs for one in wanted)))
        if variant is None:
            variant = self.baseline
            for one in wanted:
                variant = self._allowed(variant.changes | one.needs | {one}) or variant
        return variant

    def _allowed(self, changes: frozenset[Proposal]) -> Combination | None:
        settings = self.settings_with(changes)
        if settings and (tuple(settings.values()) in self.variants or self._task.allows(settings)):
            return self._variant(settings, changes)
        return None

    def _variant(self, settings: Settings, changes: frozenset[Proposal]) -> Combination:
        return self.variants.setdefault(tuple(settings.values()), Combination(settings, changes))

    def _failures(self) -> list[str]:
        """The leader's rows that are no better than its mean."""
        scores = {row: score for row, score in self.leader.scores.items() if score is not None}
        if all(score == self._perfect for score in scores.values()):
            return []
        mean = max(fmean(scores.values()), min(scores.values()))
        failed = (row for row, score in scores.items() if score <= mean)
        return sorted(failed, key=lambda row: (self._times_shown[row], scores[row]))

    async def _compare(self, step: str, runs: Sequence[tuple[Combination, str]]) -> bool:
        """Runs that count in the regression. A screen's do not, as its rows were chosen for being failures."""
        made = await self._run(step, runs)
        for one, row in made:
            if (score := one.scores[row]) is not None:
                self._compared[row][one] = score
        return bool(made)

    async def _run(self, step: str, runs: Sequence[tuple[Combination, str]]) -> list[tuple[Combination, str]]:
        """Those that are new, as far as the limit allows."""
        new = [(one, row) for one, row in dict.fromkeys(runs) if row not in one.scores]
        del new[int(min(len(new), self._runs_left)) :]
        rows = defaultdict(list)
        for one, row in new:
            rows[one].append(row)
        self.runs += len(new)
        if new:
            await self._task.score(step, rows)
        return new


def _each_twice(rows: Sequence[str]) -> Iterator[str]:
    """Without end. After the first few, new rows take turns with those that came before."""
    yield from rows[:_ROWS_BEFORE_A_RETURN]
    for again, new in zip(cycle(rows), islice(cycle(rows), _ROWS_BEFORE_A_RETURN, None)):
        yield from (again, new)


def _best_first(proposals: Iterable[Proposal]) -> list[Proposal]:
    return sorted(proposals, key=lambda one: -one.worth.gain)
