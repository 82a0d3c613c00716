"""Confidence intervals for a share of wins."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean


@dataclass(frozen=True)
class Share:
    value: float
    low: float
    high: float
    n: int


def clustered_share(clusters: Iterable[Sequence[float]], confidence: float = 0.95) -> Share | None:
    """The mean of scores from 0 to 1, in which each cluster counts once, however many scores it has.

    The interval is Wilson's, over clusters. It assumes the most variance that scores with this mean
    can have, so it is never zero-width, and is on the wide side when there are ties or replicates.
    """
    means = [fmean(scores) for scores in clusters if scores]
    if not means:
        return None
    share, n = fmean(means), len(means)
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * math.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    # Rounding can put an end a hair past 0, 1 or the share itself.
    return Share(share, max(0.0, min(share, centre - margin)), min(1.0, max(share, centre + margin)), n)
