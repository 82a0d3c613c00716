"""The mean of scores that come in groups, and its interval.

Every row counts once in the mean, and the group is the unit of evidence. The interval is Gaffke's: give
the groups random exponential weights, add one unseen group that is as bad (or as good) as a group can be,
and take a quantile of the weighted mean. For single passes and failures that is Clopper and Pearson's
interval, and for their paired differences it decides as the exact sign test does. The quantile is worked
out from three moments, so nothing is drawn at random.

Only the standard library is used, since importing NumPy and SciPy takes longer than an eval's report.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from assay.stats.bisection import last_where
from assay.stats.sequential import confidence_sequence

Bounds = tuple[float, float]
"""The least and the most that a score can be. Either may be infinite."""

UNIT: Bounds = (0.0, 1.0)
UNBOUNDED: Bounds = (-math.inf, math.inf)

# Where a bound is infinite, the scores seen have to stand in for it, which takes this many groups.
FEWEST_UNBOUNDED = 5
FEWEST_UNBOUNDED_ANYTIME = 30
_REACH = 1.0


@dataclass(frozen=True)
class Estimate:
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
) -> Estimate | None:
    """The mean over rows, with an interval that misses with probability `alpha`. None if there is no row.

    With `anytime` the interval holds however the number of groups was chosen, if they came in random order.
    It then needs the size of the `largest_group` that could have come.
    """
    filled = [group for group in groups if group]
    if not filled:
        return None
    scores = [score for group in filled for score in group]
    check_within(scores, bounds)
    n, n_groups = len(scores), len(filled)
    mean = min(max(math.fsum(scores) / n, min(scores)), max(scores))  # Rounding can put it a hair outside.
    residuals = Counter((math.fsum(group) - mean * len(group), len(group)) for group in filled)
    squares = sum(count * residual**2 for (residual, _), count in residuals.items())
    error = math.sqrt(squares * n_groups / (n_groups - 1)) / n if n_groups > 1 else None

    least, most = _extremes(scores, mean, n_groups, bounds, anytime)
    if not math.isfinite(most - least):
        low, high = bounds
    elif anytime:
        largest_group = max(largest_group, *map(len, filled))
        shares = [(math.fsum(group) / len(group) - least) / (most - least) for group in filled]
        ends = confidence_sequence(shares, 1 - alpha, [len(group) / largest_group for group in filled])
        low, high = (least + end * (most - least) for end in ends)
    else:
        low, high = (mean + shift for shift in margins(residuals, (least - mean, most - mean), alpha))
    return Estimate(mean, max(bounds[0], min(low, mean)), min(bounds[1], max(high, mean)), error, n, n_groups)


def check_within(scores: Iterable[float], bounds: Bounds) -> None:
    for score in scores:
        if not (math.isfinite(score) and bounds[0] <= score <= bounds[1]):
            raise ValueError(f"Expected a finite number from {bounds[0]:g} to {bounds[1]:g}, not {score}.")


def _extremes(scores: Sequence[float], mean: float, n_groups: int, bounds: Bounds, anytime: bool) -> Bounds:
    """The bounds, with an infinite one replaced by what the scores suggest, if they are enough to suggest any."""
    if anytime:
        centre, reach, fewest = 0.0, max(map(abs, scores)), FEWEST_UNBOUNDED_ANYTIME
    else:
        # Equal scores have no spread to go by, so the unseen one may be as far on the other side of zero.
        reach = _REACH * max(max(scores) - mean, mean - min(scores)) or 2 * abs(mean)
        centre, fewest = mean, FEWEST_UNBOUNDED
    if math.isfinite(bounds[1] - bounds[0]) or n_groups < fewest or not reach:
        return bounds
    return max(bounds[0], centre - reach), min(bounds[1], centre + reach)


def margins(residuals: Counter[tuple[float, int]], extremes: Bounds, alpha: float) -> tuple[float, float]:
    """The interval's ends, given a count of groups by their total and size, all measured from the mean."""
    sums = {
        (i, j): sum(count * total**i * size**j for (total, size), count in residuals.items())
        for i in range(4)
        for j in range(4 - i)
    }
    unseen_size = sums[0, 2] / sums[0, 1]  # That of the group of a random row.
    z = NormalDist().inv_cdf(1 - alpha / 2)

    def end(extreme: float) -> float:
        def is_ruled_out(shift: float) -> bool:
            # Sums of the powers of each group's distance from `shift`, counted away from the extreme.
            first, second, third = (
                math.copysign(1, -extreme) ** k
                * (
                    sum(math.comb(k, j) * sums[k - j, j] * (-shift) ** j for j in range(k + 1))
                    + (unseen_size * (extreme - shift)) ** k
                )
                for k in (1, 2, 3)
            )
            return second <= 0 or first / math.sqrt(second) > -_quantile(-z, 2 * third / second**1.5)

        return last_where(is_ruled_out, extreme, 0.0) if extreme else 0.0

    return end(extremes[0]), end(extremes[1])


def _quantile(z: float, skewness: float) -> float:
    """Wilson and Hilferty's, of a standardised gamma variable, at the normal quantile `z`."""
    step = z / 6 - skewness / 36
    return 6 * step * (1 + skewness * step + (skewness * step) ** 2 / 3)
