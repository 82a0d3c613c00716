"""The interval of a win rate, in which each essay's judgments are averaged and count once."""

import random
from statistics import fmean

import pytest

from assay.stats.estimates import estimate


def test_all_ties_are_not_certainty():
    share = estimate([[0.5]] * 10)
    assert share.high - share.low > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("essays", [5, 10, 25])
@pytest.mark.parametrize("truth", [0.5, 0.75])
def test_intervals_cover_the_truth_when_an_essays_judgments_are_correlated(essays, truth):
    chance = random.Random(essays)

    def covers():
        rates = [chance.betavariate(truth, 1 - truth) for _ in range(essays)]
        share = estimate([fmean(chance.random() < rate for _ in range(6))] for rate in rates)
        return share.low <= truth <= share.high

    assert sum(covers() for _ in range(1000)) >= 950
