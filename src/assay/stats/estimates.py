"""The mean of scores that come in groups, and its interval.

Every row counts once in the mean, and the group is the unit of evidence. The interval is Gaffke's: give
the groups random exponential weights, add one unseen group that is as bad (or as good) as a group can be,
and take a quantile of the weighted mean. For single passes and failures that is Clopper and Pearson's
interval, and for their paired differences it decides as the exact sign test does. The quantile is worked
out from three moments, so nothing is drawn at random.

The interval is for the mean over rows in the population that the groups came from. It cannot allow for a size of group
that the data lacks: twenty single rows look the same whether or not a twenty-first group would have had a thousand.
The mean of the groups' own means has no such limit. To estimate that, give each group as one score.

Only the standard library is used, since importing NumPy and SciPy takes longer than an eval's report.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from assay.stats.sequential import confidence_sequence, last_where

Bounds = tuple[float, float]
"""The least and the most that a score can be. Either may be infinite."""

UNIT: Bounds = (0.0, 1.0)
UNBOUNDED: Bounds = (-math.inf, math.inf)

# Where a bound is infinite, the scores seen have to stand in for it, which takes this many groups.
FEWEST_UNBOUNDED = 5
FEWEST_UNBOUNDED_ANYTIME = 30
# How far past the furthest score a stand-in goes: a multiple of it for an interval that holds at any time, and
# otherwise a share of its distance from the mean, which shrinks as groups are added. A handful of scores cannot show
# that they have no long tail, so these were set by simulation to cover the mean of a lognormal, whose σ is 1.
ANYTIME_REACH = 1.5
_BEYOND = 9
_BEYOND_LONGER_TAIL = 30
_BISECTIONS = 36
_MOST_DISTINCT = 1000


@dataclass(frozen=True)
class MeanInterval:
    mean: float
    low: float
    high: float
    error: float | None
    """The standard error, clustered by group. None with one group."""
    n: int
    n_groups: int

    @property
    def ci(self) -> tuple[float, float] | None:
        """None if there is no finite interval."""
        return (self.low, self.high) if math.isfinite(self.high - self.low) else None


def bounds_of(scores: Iterable[float]) -> Bounds:
    """The bounds to assume for a scorer that declares none."""
    return UNIT if all(0 <= score <= 1 for score in scores) else UNBOUNDED


def estimate(
    groups: Iterable[Sequence[float]],
    bounds: Bounds = UNIT,
    *,
    alpha: float = 0.05,
    anytime: bool = False,
    largest_group: int = 1,
    typical_group: float = 1,
) -> MeanInterval | None:
    """The mean over rows, with an interval that misses with probability `alpha`. None if there is no row.

    With `anytime` the interval holds however the number of groups was chosen, if they came in random order.
    It then needs the size of the `largest_group` that could have come. If the groups are only some of the data's,
    `typical_group` is the `typical_size` of them all.
    """
    filled = [group for group in groups if group]
    if not filled:
        return None
    scores = [score for group in filled for score in group]
    check_within(scores, bounds)
    n, n_groups = len(scores), len(filled)
    mean = min(max(math.fsum(scores) / n, min(scores)), max(scores))  # Rounding can put it a hair outside.
    residuals = Counter((math.fsum(group) - mean * len(group), len(group)) for group in filled)
    spread = math.hypot(*(residual * math.sqrt(count) for (residual, _), count in residuals.items()))
    error = spread * math.sqrt(n_groups / (n_groups - 1)) / n if n_groups > 1 else None

    least, most = _extremes(scores, mean, n_groups, bounds, anytime)
    if not math.isfinite(most - least):
        low, high = bounds
    elif anytime:
        largest_group = max(largest_group, *map(len, filled))
        weights = [len(group) / largest_group for group in filled]
        shares = [(math.fsum(group) / len(group) - least) / (most - least) for group in filled]
        ends = confidence_sequence(_coarsened(shares, weights), 1 - alpha, weights, _BISECTIONS)
        low, high = (least + end * (most - least) for end in ends)
    else:
        unseen = max(typical_group, typical_size([len(group) for group in filled]))
        low, high = (mean + margin_towards(extreme - mean, residuals, alpha, unseen) for extreme in (least, most))
    return MeanInterval(mean, max(bounds[0], min(low, mean)), min(bounds[1], max(high, mean)), error, n, n_groups)


def typical_size(sizes: Collection[int]) -> float:
    """The mean size of a random row's group."""
    return sum(size**2 for size in sizes) / sum(sizes)


def effective_count(sizes: Collection[int]) -> float:
    """Kish's effective number of groups: so many equal ones would give a mean over rows that is as precise."""
    return sum(sizes) / typical_size(sizes)


def check_within(scores: Iterable[float], bounds: Bounds) -> None:
    for score in scores:
        if not (math.isfinite(score) and bounds[0] <= score <= bounds[1]):
            raise ValueError(f"Expected a finite number from {bounds[0]:g} to {bounds[1]:g}, not {score}.")


def _extremes(scores: Sequence[float], mean: float, n_groups: int, bounds: Bounds, anytime: bool) -> Bounds:
    """The bounds, with an infinite one replaced by what the scores suggest, if they are enough to suggest any."""
    fewest = FEWEST_UNBOUNDED_ANYTIME if anytime else FEWEST_UNBOUNDED
    if math.isfinite(bounds[1] - bounds[0]) or n_groups < fewest or not any(scores):
        return bounds
    least, most = min(scores), max(scores)
    if anytime:
        most = ANYTIME_REACH * max(most, -least)
        least = -most
    elif math.isclose(least, most):  # There is no spread to go by, so allow for a score of the opposite sign.
        least, most = mean - 2 * abs(mean), mean + 2 * abs(mean)
    else:
        below, above = mean - least, most - mean
        reach = max(below, above) * (1 + (_BEYOND / n_groups) ** 2)
        lean = (above - below) * _BEYOND_LONGER_TAIL / n_groups
        least, most = mean - reach + min(lean, 0), mean + reach + max(lean, 0)
    return max(bounds[0], least), min(bounds[1], most)


def _coarsened(shares: list[float], weights: list[float]) -> list[float]:
    """A confidence sequence takes time for each distinct share, so where there are many, neighbours are averaged."""
    if len(set(shares)) <= _MOST_DISTINCT:
        return shares
    bins = [
        (round(50 * math.log(share / (1 - share))) if 0 < share < 1 else str(share), weight)
        for share, weight in zip(shares, weights, strict=True)
    ]
    members = defaultdict(list)
    for key, share in zip(bins, shares, strict=True):
        members[key].append(share)
    means = {key: fmean(own) for key, own in members.items()}
    return [means[key] for key in bins]


def margin_towards(
    extreme: float, residuals: Counter[tuple[float, int]], alpha: float, unseen_size: float, unseen_count: float = 1
) -> float:
    """How far the interval reaches, with an unseen group whose every row is at `extreme`.

    `residuals` counts the groups by their total and their size. Totals and `extreme` are measured from the mean.
    """
    if not extreme:
        return 0.0
    z = NormalDist().inv_cdf(1 - alpha / 2)
    seen = ((total / extreme, size, count) for (total, size), count in residuals.items())
    groups = [*seen, (unseen_size, unseen_size, unseen_count)]
    # The sums of (shift × size − total)^k over the groups, for k of 1, 2 and 3, as polynomials in the shift.
    powers = [
        [
            math.comb(k, j) * sum(count * size**j * (-total) ** (k - j) for total, size, count in groups)
            for j in range(k + 1)
        ]
        for k in (1, 2, 3)
    ]

    def is_plausible(shift: float) -> bool:
        first, second, third = (sum(term * shift**j for j, term in enumerate(terms)) for terms in powers)
        return second > 0 and first / math.sqrt(second) <= -_quantile(-z, 2 * third / second**1.5)

    return extreme * last_where(is_plausible, 0.0, 1.0, _BISECTIONS)


def _quantile(z: float, skewness: float) -> float:
    """Wilson and Hilferty's, of a standardised gamma variable, at the normal quantile `z`."""
    step = z / 6 - skewness / 36
    return 6 * step * (1 + skewness * step + (skewness * step) ** 2 / 3)
