"""Paired comparisons of two candidates: the verdict, the regression gate, and the test for stopping early.

Each takes groups of differences, one for each sample that both candidates were scored on, and the bounds
of the scores themselves.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from assay.stats.estimates import (
    ANYTIME_REACH,
    FEWEST_UNBOUNDED_ANYTIME,
    UNIT,
    Bounds,
    MeanInterval,
    check_within,
    estimate,
)
from assay.stats.sequential import SequentialTest, last_where

Verdict = Literal["better", "worse", "undecided"]

_ALPHA = 0.05
_Z_POWER = NormalDist().inv_cdf(0.8)


@dataclass(frozen=True)
class Difference(MeanInterval):
    more_rows: int | None
    """Further rows for an 80% chance to decide a difference of `more_rows_for`. None if decided, or unknown."""
    more_rows_for: float | None
    """The size of the difference seen, or a quarter of the interval's width where that is more."""

    @property
    def verdict(self) -> Verdict:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "undecided"


@dataclass(frozen=True)
class Gate(Difference):
    failed: bool
    detectable: float | None
    """The smallest drop that fails the gate 80% of the time. None if no drop would."""


def compare(
    groups: Iterable[Sequence[float]],
    bounds: Bounds = UNIT,
    *,
    alpha: float = _ALPHA,
    comparisons: int = 1,
    anytime: bool = False,
    largest_group: int = 1,
    typical_group: float = 1,
) -> Difference | None:
    """The mean difference. `alpha` is the chance that any interval misses, and is shared among the `comparisons`."""
    span, groups, alpha = bounds[1] - bounds[0], list(groups), alpha / comparisons
    found = estimate(
        groups, (-span, span), alpha=alpha, anytime=anytime, largest_group=largest_group, typical_group=typical_group
    )
    if found is None:
        return None
    if found.low > 0 or found.high < 0 or found.ci is None:
        return Difference(**vars(found), more_rows=None, more_rows_for=None)

    # A difference near zero is mostly noise, and would ask for any number of rows.
    size = max(abs(found.mean), (found.high - found.low) / 4)
    margin = found.mean - found.low if found.mean > 0 else found.high - found.mean
    error, fewest = found.error or 0.0, 0.0
    if all(abs(difference) in (0, span) for group in groups for difference in group) and size <= span < math.inf:
        # Rows that pass or fail cannot differ by `size` with less variance than this, however alike they look so far.
        error = max(error, math.sqrt(size * (span - size) / found.n))
        wins = math.ceil(math.log2(2 / alpha))  # It takes this many, with no loss, to decide.
        fewest = (wins + _Z_POWER * math.sqrt(wins)) * span / size if size < span else wins
    normal = min(margin, _errors_to_decide(alpha, anytime) * error)
    # With k times the rows, `noise` shrinks by √k and the allowance for unseen rows by k.
    noise, unseen = normal + _Z_POWER * error, margin - normal
    times = max(_root(noise / size, unseen / size) ** 2, fewest / found.n)
    return Difference(**vars(found), more_rows=max(1, math.ceil(found.n * (times - 1))), more_rows_for=size)


def p_value(groups: Sequence[Sequence[float]], bounds: Bounds = UNIT, *, comparisons: int = 1) -> float:
    """The lowest error rate at which `compare` would decide, with Bonferroni's correction."""
    span = bounds[1] - bounds[0]

    def decides(log_alpha: float) -> bool:
        found = estimate(groups, (-span, span), alpha=math.exp(log_alpha))
        return found is not None and not found.low <= 0 <= found.high

    return min(1.0, comparisons * math.exp(last_where(decides, 0, -30, 20)))


def gate(
    groups: Iterable[Sequence[float]],
    bounds: Bounds = UNIT,
    *,
    margin: float = 0.0,
    comparisons: int = 1,
    anytime: bool = False,
    largest_group: int = 1,
) -> Gate | None:
    """Fails if the whole interval of new less old is below −`margin`.

    Only the upper ends can raise a false alarm, so they share the 5%, but no interval is less than a 95% one.
    """
    filled, alpha = [group for group in groups if group], min(_ALPHA, 2 * _ALPHA / comparisons)
    found = compare(filled, bounds, alpha=alpha, anytime=anytime, largest_group=largest_group)
    if found is None:
        return None
    span, error = bounds[1] - bounds[0], found.error or 0.0
    drop = margin + found.high - found.mean + _Z_POWER * error
    if math.isfinite(span):
        # A drop brings variance of its own: at worst, that of whole groups going from the best score to the worst.
        step = span * sum(len(group) ** 2 for group in filled) / found.n**2
        z = _errors_to_decide(alpha, anytime) + _Z_POWER
        drop = max(drop, margin + _root(z**2 * step, z**2 * (error**2 + margin * step)))
    return Gate(**vars(found), failed=found.high < -margin, detectable=drop if drop < span else None)


class RunningComparison:
    """The verdict of `compare(..., anytime=True)`, kept up to date as whole groups come in random order."""

    def __init__(
        self, bounds: Bounds = UNIT, *, comparisons: int = 1, largest_group: int = 1, alpha: float = _ALPHA
    ) -> None:
        self._span = bounds[1] - bounds[0]
        self._alpha = alpha / comparisons / 2
        self._largest_group = largest_group
        bounded = math.isfinite(self._span)
        self._reach = self._span if bounded else 0.0
        self._fewest = 0 if bounded else FEWEST_UNBOUNDED_ANYTIME
        self._totals: list[float] = []
        self._test, self._tested = SequentialTest(alpha=self._alpha), 0

    def add(self, differences: Sequence[float]) -> None:
        if not differences:
            return
        check_within(differences, (-self._span, self._span))
        if len(differences) > self._largest_group:
            raise ValueError(f"A group has {len(differences)} rows, but the largest was to have {self._largest_group}.")
        reach = ANYTIME_REACH * max(map(abs, differences))
        if math.isinf(self._span) and reach > self._reach:  # Unbounded scores are scaled by the largest so far.
            self._reach, self._test, self._tested = reach, SequentialTest(alpha=self._alpha), 0
        self._totals.append(math.fsum(differences))

    @property
    def verdict(self) -> Verdict:
        return (len(self._totals) >= self._fewest and self._up_to_date().decision) or "undecided"

    def fewest_more(self) -> int:
        """How many more groups it takes at the very least."""
        return max(self._fewest - len(self._totals), self._up_to_date().fewest_more())

    def _up_to_date(self) -> SequentialTest:
        most = self._reach * self._largest_group
        self._test.add((1 + total / most) / 2 if total else 0.5 for total in self._totals[self._tested :])
        self._tested = len(self._totals)
        return self._test


def _errors_to_decide(alpha: float, anytime: bool) -> float:
    """In standard errors. Being free to stop at any time costs about one more."""
    return NormalDist().inv_cdf(1 - alpha / 2) + (1 if anytime else 0)


def _root(b: float, c: float) -> float:
    """The positive x for which x² = bx + c."""
    return (b + math.sqrt(b**2 + 4 * c)) / 2
