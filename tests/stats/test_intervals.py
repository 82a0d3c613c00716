import random

import pytest
from statsmodels.stats.proportion import proportion_confint

from assay.stats.intervals import clustered_share


@pytest.mark.parametrize(("wins", "n"), [(0, 1), (1, 1), (0, 10), (7, 10), (25, 25), (40, 100)])
def test_whole_wins_give_wilsons_interval(wins, n):
    share = clustered_share([[1]] * wins + [[0]] * (n - wins))
    assert (share.low, share.high) == pytest.approx(proportion_confint(wins, n, method="wilson"))
    assert share.low <= share.value <= share.high


def test_a_cluster_counts_once_however_many_scores_it_has():
    assert clustered_share([[1] * 50, [0]]) == clustered_share([[1], [0]])


def test_all_ties_are_not_certainty():
    share = clustered_share([[0.5]] * 10)
    assert share.high - share.low > 0.5


def test_nothing_measured_is_not_zero():
    assert clustered_share([[], []]) is None


@pytest.mark.parametrize("essays", [5, 10, 25])
@pytest.mark.parametrize("truth", [0.5, 0.75])
def test_intervals_cover_the_truth_when_an_essays_judgments_are_correlated(essays, truth):
    chance = random.Random(essays)

    def covers():
        rates = [chance.betavariate(truth, 1 - truth) for _ in range(essays)]
        share = clustered_share([[chance.random() < rate for _ in range(6)] for rate in rates])
        return share.low <= truth <= share.high

    assert sum(covers() for _ in range(1000)) >= 950
