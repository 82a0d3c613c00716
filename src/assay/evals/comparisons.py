"""An eval's scores as numbers: each candidate's mean, and its difference from the baseline.

Replicates are averaged within their sample, samples are paired by id, and the group is the unit of evidence.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TypedDict, TypeVar

from assay.evals.samples import Sample
from assay.evals.scoring.scores import NOT_RUN, Result, Score, Scorer, State
from assay.stats.comparisons import Difference, RunningComparison, Verdict, compare
from assay.stats.estimates import UNIT, Bounds, MeanInterval, bounds_of, effective_count, estimate, typical_size

T = TypeVar("T")

Interval = tuple[float, float] | None

_OPPOSITE: dict[Verdict, Verdict] = {"better": "worse", "worse": "better", "undecided": "undecided"}
_EVEN_ENOUGH = 0.8  # The effective number of groups, as a share of their number.


class Stopping(TypedDict, total=False):
    """The arguments that make an interval hold wherever an eval stops. Empty for an eval that runs every row."""

    anytime: bool
    largest_group: int


@dataclass(frozen=True)
class Comparison:
    """The candidate less the baseline, on the rows that both have a score for."""

    candidate: str
    baseline: str
    scorer: str
    n: int = 0
    difference: float | None = None
    ci: Interval = None
    verdict: Verdict = "undecided"
    standard_error: float | None = None
    n_groups: int = 0
    more_rows: int | None = None
    """About how many more would decide a difference of `more_rows_for`."""
    more_rows_for: float | None = None
    gained: list[str] = field(default_factory=list, repr=False)
    """The samples on which the candidate did better, and in `lost` those on which it did worse."""
    lost: list[str] = field(default_factory=list, repr=False)

    @classmethod
    def of(
        cls,
        names: tuple[str, str],
        scorer: Scorer,
        differences: Mapping[str, float],
        found: Difference | None,
    ) -> "Comparison":
        if found is None:
            return cls(*names, scorer.name)
        sign = -1 if scorer.lower_is_better else 1
        return cls(
            *names,
            scorer.name,
            n=found.n,
            difference=found.mean,
            ci=found.ci,
            verdict=_OPPOSITE[found.verdict] if scorer.lower_is_better else found.verdict,
            standard_error=found.error,
            n_groups=found.n_groups,
            more_rows=found.more_rows,
            more_rows_for=found.more_rows_for,
            gained=[sample for sample, change in differences.items() if sign * change > 0],
            lost=[sample for sample, change in differences.items() if sign * change < 0],
        )


class ScoreTable:
    """Every result so far. The first candidate is the baseline, and the first scorer the primary one."""

    def __init__(
        self, samples: Sequence[Sample], candidates: Sequence[str], scorers: Sequence[Scorer], *, anytime: bool = False
    ) -> None:
        """`anytime` is for an eval that may stop early. Its intervals hold wherever it stops, and are wider."""
        self.results: dict[str, list[Result]] = {name: [] for name in candidates}
        self.baseline, *self.rivals = candidates
        self.scorers = scorers
        self.anytime = anytime
        self.awaiting_judge: set[tuple[str, str]] = set()
        """Each candidate and scorer whose latest question to a judge has not been run."""
        self._group_of = {sample.id: sample.group for sample in samples}
        sizes = Counter(self._group_of.values() or [""])  # With no samples, it is as if one had no score.
        self.largest_group, self._typical_group = max(sizes.values()), typical_size(sizes.values())
        self.n_groups, self.effective_groups = len(sizes), effective_count(sizes.values())
        self._unscored_groups = set(sizes) if self.largest_group > 1 else set()
        self._extremes = {scorer.name: (0.0, 0.0) for scorer in scorers}

    @classmethod
    def of(cls, results: Sequence[Result], candidates: Sequence[str], scorer: Scorer) -> "ScoreTable":
        """Scores results that no `Eval` has read, such as those that a task keeps in tables of its own."""
        for result in results:
            given = scorer.attempt(result)
            result.scores[scorer.name] = given if isinstance(given, Score) else NOT_RUN
        table = cls([result.sample for result in results], candidates, [scorer])
        table.add(results)
        return table

    def add(self, results: Iterable[Result]) -> None:
        for result in results:
            self.results[result.candidate].append(result)
            for name, score in result.scores.items():
                if score.value is None:
                    continue
                self._unscored_groups.discard(result.sample.group)
                low, high = self._extremes[name]
                if not low <= score.value <= high:
                    self._extremes[name] = min(low, score.value), max(high, score.value)

    @property
    def has_uneven_groups(self) -> bool:
        return self.effective_groups < _EVEN_ENOUGH * self.n_groups

    def bounds(self, scorer: Scorer) -> Bounds:
        return (0, float("inf")) if scorer.unit else bounds_of(self._extremes[scorer.name])

    def is_share(self, scorer: Scorer) -> bool:
        return self.bounds(scorer) == UNIT

    def value(self, result: Result, scorer: Scorer) -> float | None:
        """An unreadable answer counts as 0 or, on a scale where that would flatter it, as the worst score.

        The worst is 1 for a share where lower is better, and otherwise the worst that has been seen.
        """
        score = result.scores[scorer.name]
        if score.state is State.UNREADABLE and not scorer.pairwise:
            least, most = UNIT if self.is_share(scorer) else self._extremes[scorer.name]
            return most if scorer.lower_is_better else least
        return score.value

    def replicates(self, candidate: str, scorer: Scorer) -> dict[str, list[float]]:
        """By sample, the values that were measured."""
        found = defaultdict(list)
        for result in self.results[candidate]:
            if (value := self.value(result, scorer)) is not None:
                found[result.sample.id].append(value)
        return found

    def values(self, candidate: str, scorer: Scorer) -> dict[str, float]:
        """By sample, the mean of its replicates. Only those that have several get a list, to save memory."""
        means: dict[str, float] = {}
        repeated: dict[str, list[float]] = {}
        for result in self.results[candidate]:
            if (value := self.value(result, scorer)) is None:
                continue
            if (sample := result.sample.id) in means:
                repeated.setdefault(sample, [means[sample]]).append(value)
            else:
                means[sample] = value
        means.update((sample, fmean(values)) for sample, values in repeated.items())
        return means

    def differences(self, candidate: str, scorer: Scorer) -> dict[str, float]:
        ours = self.values(candidate, scorer)
        if scorer.pairwise:
            return {sample: 2 * won - 1 for sample, won in ours.items()}
        return paired(ours, self.values(self.baseline, scorer))

    def grouped(self, values: Mapping[str, T]) -> list[list[T]]:
        groups = defaultdict(list)
        for sample, value in values.items():
            groups[self._group_of[sample]].append(value)
        return list(groups.values())

    def mean(self, values: Mapping[str, float], scorer: Scorer, *, by_group: bool = False) -> MeanInterval | None:
        """Each row counts once or, with `by_group`, each group."""
        groups, stopping, typical = self._evidence(values, by_group)
        return estimate(groups, self.bounds(scorer), typical_group=typical, **stopping)

    def compare(
        self,
        candidate: str,
        scorer: Scorer,
        differences: Mapping[str, float] | None = None,
        *,
        looks: int = 1,
        by_group: bool = False,
    ) -> Comparison:
        """The primary scorer's comparisons share one error rate, and those of all the other scorers another.

        For a part of the rows, give its `differences`, and in `looks` the number of such parts.
        """
        differences = self.differences(candidate, scorer) if differences is None else differences
        shared_by = looks * len(self.rivals) * (1 if scorer is self.scorers[0] else len(self.scorers) - 1)
        groups, stopping, typical = self._evidence(differences, by_group)
        found = compare(groups, self.bounds(scorer), comparisons=shared_by, typical_group=typical, **stopping)
        return Comparison.of((candidate, self.baseline), scorer, differences, found)

    def running(self, candidate: str, alpha: float = 0.05) -> RunningComparison:
        """The sequential test on the primary scorer. Its verdict is the one that `compare` gives."""
        primary = self.scorers[0]
        test = RunningComparison(
            self.bounds(primary), comparisons=len(self.rivals), largest_group=self.largest_group, alpha=alpha
        )
        for group in self.grouped(self.differences(candidate, primary)):
            test.add(group)
        return test

    @property
    def stopping(self) -> Stopping:
        return {"anytime": True, "largest_group": self.largest_group} if self.anytime else {}

    def _evidence(self, values: Mapping[str, float], by_group: bool) -> tuple[list[list[float]], Stopping, float]:
        """The groups, how the eval stops, and the typical size of a group if some have not been reached yet."""
        groups = self.grouped(values)
        if by_group:
            return [[fmean(group)] for group in groups], {"anytime": self.anytime}, 1
        return groups, self.stopping, self._typical_group if self._unscored_groups else 1


def paired(ours: Mapping[str, float], theirs: Mapping[str, float]) -> dict[str, float]:
    return {sample: value - theirs[sample] for sample, value in ours.items() if sample in theirs}
