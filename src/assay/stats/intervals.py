"""The classical 95% intervals, which labs publish and studies therefore give. Scores have `estimates.estimate`."""

import math
from collections.abc import Iterable
from statistics import NormalDist

Interval = tuple[float, float]


def student_interval(mean: float, error: float, freedom: float) -> Interval:
    """`error` is the standard error, with `freedom` degrees of freedom."""
    from scipy.special import stdtrit  # It is slow to load.

    margin = float(stdtrit(freedom, 0.975)) * error
    return mean - margin, mean + margin


def wilson_interval(share: float, n: int) -> Interval:
    z = NormalDist().inv_cdf(0.975)
    centre, margin = share + z**2 / (2 * n), z * math.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    low, high = (end / (1 + z**2 / n) for end in (centre - margin, centre + margin))
    return max(0, min(share, low)), min(1, max(share, high))  # Rounding can put an end a hair outside.


def newcombe_interval(parts: Iterable[tuple[float, float, int]]) -> Interval:
    """For a weighted sum of independent shares, from Wilson's for each. A part is a weight, a share and its n."""
    total, below, above = 0.0, [], []
    for weight, share, n in parts:
        low, high = sorted(weight * (end - share) for end in wilson_interval(share, n))
        total += weight * share
        below.append(low)
        above.append(high)
    return total - math.hypot(*below), total + math.hypot(*above)
