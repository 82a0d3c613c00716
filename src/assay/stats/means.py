"""The spread of a few values, and the interval of their mean."""

import math
from collections.abc import Collection, Iterable
from statistics import stdev, variance

from scipy.special import stdtrit


def mean_interval(centre: float, values: Collection[float], confidence: float = 0.95) -> tuple[float, float] | None:
    """Student's. Values that are all equal give none, since that is not certainty."""
    if len(set(values)) < 2:
        return None
    margin = float(stdtrit(len(values) - 1, (1 + confidence) / 2)) * stdev(values) / math.sqrt(len(values))
    return centre - margin, centre + margin


def pooled_deviation(groups: Iterable[Collection[float]]) -> float | None:
    """The standard deviation within groups. None if no group has two values."""
    spreads = [(len(group) - 1, variance(group)) for group in groups if len(group) > 1]
    freedom = sum(weight for weight, _ in spreads)
    return math.sqrt(sum(weight * spread for weight, spread in spreads) / freedom) if spreads else None
