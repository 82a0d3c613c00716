"""What each of several changes does to the score, from runs that each had some of them.

This is Bayesian linear regression. Runs are compared only with others on the same row, so a row's difficulty cancels.
The prior has heavy tails, since most changes do little and a few do much. Its centre and its spread are learnt from
the changes themselves (empirical Bayes). So where most of them do a little harm, one needs evidence to be kept.
What a change cured in its screen moves its prior a little, which keeps a cure for a failure too rare to be raced on.
"""

import math
from collections.abc import Collection, Iterable, Sequence, Sized
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_PRIOR_SPREAD = 0.1  # The first guess, in standard deviations of the scores on one row.
_PRIOR_CENTRE = -0.03  # Likewise. It is below 0, so that a change needs something in its favour to be kept.
_WEIGHT_OF_THE_SCREEN = 0.01
_PRIOR_STRENGTH = 2  # Degrees of freedom. The fewer, the heavier its tails.
_PRIOR_RUNS = 2  # So that a few runs that happen to fit exactly do not pass for certainty.
_PRIOR_CHANGES_FOR_THE_CENTRE = 20  # The first guess counts for so many changes whose effects are known.
_PRIOR_CHANGES_FOR_THE_SPREAD = 3
_LUCK_OF_A_PLOT = 0.3  # The variance that its runs have in common, as a share of each one's own.
_REFITS = 6

ScoredRun = tuple[Collection[int], float]
"""The numbers of the changes that a run had, and its score."""
Plot = Sequence[ScoredRun]
"""Runs on one row that shared their early stages, and so those stages' luck. Together they count for less."""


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


def fit_effects(rows: Iterable[Sequence[Plot]], cured: Sequence[float]) -> Effects:
    """`cured` is what each change gained on the failures that it was proposed for, beyond luck. Not all are 0."""
    import numpy as np

    prior = _WEIGHT_OF_THE_SCREEN * np.array(cured)
    products, degrees = _products_within_rows(rows, len(prior))
    gram, moments, squares = products[:-1, :-1], products[:-1, -1], products[-1, -1]
    noise = variance = (squares + prior @ prior) / (degrees + 1)
    prior += _PRIOR_CENTRE * math.sqrt(variance)
    usual = first_guess = _PRIOR_SPREAD**2 * variance
    centre, spreads = 0.0, np.full(len(prior), usual)
    for _ in range(_REFITS):
        covariance = np.linalg.inv(gram / noise + np.diag(1 / spreads))
        gains = covariance @ (moments / noise + (prior + centre) / spreads)
        unexplained = squares - 2 * gains @ moments + gains @ gram @ gains + (gram * covariance).sum()
        noise = (unexplained + _PRIOR_RUNS * variance) / (degrees + _PRIOR_RUNS)

        # Student's t as a mix of normals: a change that is far from the centre weighs less, and gets a wider prior.
        apart = gains - prior - centre
        weights = (_PRIOR_STRENGTH + 1) / (_PRIOR_STRENGTH + (apart**2 + covariance.diagonal()) / usual)
        measured = 1 - covariance.diagonal() / spreads  # The share of each estimate that comes from the runs.
        for_centre, for_spread = _PRIOR_CHANGES_FOR_THE_CENTRE, _PRIOR_CHANGES_FOR_THE_SPREAD
        centre += (weights @ apart - for_centre * centre) / (weights @ measured + for_centre)
        usual = (weights @ apart**2 + for_spread * first_guess) / (measured.sum() + for_spread)
        spreads = usual / weights
    return Effects(gains.tolist(), covariance.tolist(), float(variance))


def _products_within_rows(rows: Iterable[Sequence[Plot]], changes: int) -> tuple["NDArray[np.float64]", int]:
    """XᵀV⁻¹X and its degrees of freedom. X has a column for each change and then the score, less each row's mean."""
    import numpy as np

    compared = [plots for plots in rows if sum(map(len, plots)) > 1]
    plots = list(chain.from_iterable(compared))
    runs = list(chain.from_iterable(plots))
    design = np.zeros((len(runs), changes + 1))
    had = [own for own, _ in runs]
    design[np.arange(len(runs)).repeat(list(map(len, had))), list(chain.from_iterable(had))] = 1
    design[:, -1] = [score for _, score in runs]

    within_plots, means = _centred(design, np.ones(len(runs)), plots)
    weights = 1 / (_LUCK_OF_A_PLOT + 1 / np.array(list(map(len, plots))))
    between_plots, _ = _centred(means, weights, compared)
    return within_plots.T @ within_plots + between_plots.T * weights @ between_plots, len(runs) - len(compared)


def _centred(
    values: "NDArray[np.float64]", weights: "NDArray[np.float64]", groups: Sequence[Sized]
) -> tuple["NDArray[np.float64]", "NDArray[np.float64]"]:
    """Each line of `values` less its group's weighted mean, and those means. The groups follow one another."""
    import numpy as np

    sizes = np.array(list(map(len, groups)), dtype=int)
    starts = sizes.cumsum() - sizes
    means = np.add.reduceat(values * weights[:, None], starts) / np.add.reduceat(weights, starts)[:, None]
    return values - means.repeat(sizes, axis=0), means
