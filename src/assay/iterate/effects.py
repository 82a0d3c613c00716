"""What each of several changes does to the score, from runs that each had some of them.

This is Bayesian linear regression. Runs are compared only with others on the same row, so a row's difficulty cancels.
The prior has heavy tails, since most changes do little and a few do much.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

_PRIOR_SPREAD = 0.2  # Of a change's effect, in standard deviations of the scores on one row.
_PRIOR_STRENGTH = 2  # Degrees of freedom. The fewer, the heavier its tails.
_PRIOR_RUNS = 2  # So that a few runs that happen to fit exactly do not pass for certainty.
_REFITS = 4

ScoredRun = tuple[Collection[int], float]
"""The numbers of the changes that a run had, and its score."""


class FittedGain(NamedTuple):
    gain: float
    error: float

    @property
    def z(self) -> float:
        return self.gain / self.error


class Effects(NamedTuple):
    gains: list[float]
    covariance: list[list[float]]
    variance: float
    """Of the scores on one row."""

    def of(self, changes: Collection[int]) -> FittedGain:
        """What these changes gain together."""
        error = math.sqrt(math.fsum(self.covariance[one][other] for one in changes for other in changes))
        return FittedGain(math.fsum(self.gains[one] for one in changes), error)


def fit_effects(rows: Iterable[Sequence[ScoredRun]], expected: Sequence[float]) -> Effects:
    """`expected` is each change's gain before these runs, and is not 0."""
    import numpy as np

    compared = [runs for runs in rows if len(runs) > 1]
    sizes, flat = np.array(list(map(len, compared)), dtype=int), list(chain.from_iterable(compared))
    prior, degrees = np.array(expected), len(flat) - len(compared)
    design = np.zeros((len(flat), len(prior) + 1))  # A column for each change, and then one for the score.
    had = [changes for changes, _ in flat]
    design[np.arange(len(flat)).repeat(list(map(len, had))), list(chain.from_iterable(had))] = 1
    design[:, -1] = [score for _, score in flat]
    design -= (np.add.reduceat(design, sizes.cumsum() - sizes) / sizes[:, None]).repeat(sizes, axis=0)
    products = design.T @ design
    gram, moments, squares = products[:-1, :-1], products[:-1, -1], products[-1, -1]

    noise = variance = (squares + prior @ prior) / (degrees + 1)
    usual = _PRIOR_SPREAD**2 * variance
    spreads = np.full(len(prior), usual)
    for _ in range(_REFITS):
        covariance = np.linalg.inv(gram / noise + np.diag(1 / spreads))
        gains = covariance @ (moments / noise + prior / spreads)
        unexplained = squares - 2 * gains @ moments + gains @ gram @ gains + (gram * covariance).sum()
        noise = (unexplained + _PRIOR_RUNS * variance) / (degrees + _PRIOR_RUNS)
        spreads = (_PRIOR_STRENGTH * usual + (gains - prior) ** 2 + covariance.diagonal()) / (_PRIOR_STRENGTH + 1)
    return Effects(gains.tolist(), covariance.tolist(), float(variance))
