"""The mean of paired differences, as one of several comparisons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from scipy.special import stdtr, stdtrit

_POWER = 0.8


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float
    high: float
    p_value: float
    n: int
    more_needed: int | None
    """Further pairs for an 80% chance to settle it, if the difference is as it looks. None if it looks like none."""

    @property
    def settled(self) -> bool:
        return self.low > 0 or self.high < 0


def paired_difference(
    differences: Sequence[float], comparisons: int = 1, confidence: float = 0.95
) -> Difference | None:
    """For differences from −1 to 1. The interval and the p-value have Bonferroni's correction.

    This is the paired t, after adding half an observation at each extreme as Agresti and Min do for
    matched proportions. Without those, a few equal differences would give an interval of no width.
    """
    n = len(differences)
    if n < 2:
        return None
    mean, centre = fmean(differences), sum(differences) / (n + 1)
    variance = (sum((d - centre) ** 2 for d in differences) + 1 + centre**2) / n
    error = math.sqrt(variance / (n + 1))
    alpha = (1 - confidence) / comparisons
    margin = float(stdtrit(n, 1 - alpha / 2)) * error
    low, high = max(-1.0, min(mean, centre - margin)), min(1.0, max(mean, centre + margin))
    p_value = min(1.0, 2 * comparisons * float(stdtr(n, -abs(centre) / error)))

    more: int | None = 0
    if low <= 0 <= high:
        z = NormalDist().inv_cdf(1 - alpha / 2) + NormalDist().inv_cdf(_POWER)
        more = max(1, math.ceil(variance * (z / centre) ** 2) - n) if abs(centre) > 1e-9 else None
    return Difference(mean, low, high, p_value, n, more)
