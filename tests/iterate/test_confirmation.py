"""When the confirmation of a search's leader stops, and what it then says."""

import random
from statistics import fmean

import pytest

from assay.iterate.confirmation import Confirmation
from assay.iterate.experiments import PairedScore
from assay.iterate.traces import CANDIDATES


def confirmed(gains, *, is_share=True):
    test = Confirmation(CANDIDATES, list(map(str, range(len(gains)))), 0.025, "row")
    for wave in test.waves():
        assert test.verdict != "better"
        for row in wave:
            gain = gains[int(row)]
            test.scores[row] = PairedScore(gain, is_share=is_share, by_row=[] if gain is None else [gain])
    return test


@pytest.mark.parametrize(("gain", "is_share"), [(1, True), (10, False)])
def test_a_change_that_wins_on_each_row_still_meets_them_all(gain, is_share):
    test = confirmed([gain] * 200, is_share=is_share)
    assert (test.verdict, test.comparison.n, test.abandoned) == ("better", 200, False)


@pytest.mark.parametrize(
    ("gains", "run", "status"),
    [([-1] * 200, 50, "refuted"), ([1, -1] * 100, 100, "needs_sweep"), ([-1] * 39, 39, "refuted")],
)
def test_it_is_given_up_once_a_gain_is_out_of_reach(gains, run, status):
    test = confirmed(gains)
    assert (len(test.scores), test.outcome("the baseline")[0]) == (run, status)


@pytest.mark.parametrize("is_share", [True, False])
def test_rows_that_have_no_score_are_no_reason_to_give_up(is_share):
    assert confirmed([1] + [None] * 149 + [1, 1, 0, 1, 1] * 10, is_share=is_share).verdict == "better"


@pytest.mark.slow
@pytest.mark.parametrize(("truth", "least", "most"), [(0, 0, 0.04), (0.05, 0.1, 0.3), (0.15, 0.85, 1)])
def test_giving_up_keeps_the_error_rate_the_power_and_the_coverage(truth, least, most):
    chance = random.Random(1)
    tests = [confirmed(chance.choices([1, -1, 0], [0.12 + truth, 0.12, 0.76 - truth], k=200)) for _ in range(1_000)]
    assert least <= fmean(one.verdict == "better" for one in tests) <= most
    assert fmean(one.comparison.low <= truth <= one.comparison.high for one in tests) >= 0.95
