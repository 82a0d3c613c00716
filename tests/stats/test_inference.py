"""Paired differences, the sequential test, kappa and the Pareto front; and the benchmark, in brief."""

from collections import Counter

import numpy as np
import pytest
import simulations
from scipy import stats

from assay.stats.comparisons import compare, p_value
from assay.stats.metrics import cohens_kappa, pareto_front
from assay.stats.sequential import SequentialTest, confidence_sequence


def paired(differences, comparisons=1):
    return compare([[difference] for difference in differences], comparisons=comparisons)


def is_decided(differences, comparisons=1):
    return paired(differences, comparisons).verdict != "undecided"


def decide(scores):
    return SequentialTest(scores).decision


def test_on_many_pairs_a_difference_agrees_with_the_paired_t_test():
    differences = np.random.default_rng(0).choice([-1, -0.5, 0, 0.5, 1], 1000, p=[0.18, 0.2, 0.2, 0.2, 0.22]).tolist()
    theirs = stats.ttest_1samp(differences, 0)
    # The interval also has room for one unseen pair at each extreme.
    assert paired(differences, 3).ci == pytest.approx(theirs.confidence_interval(1 - 0.05 / 3), abs=1.1 / 1000)


@pytest.mark.parametrize(("wins", "losses"), [(8, 1), (30, 15), (4, 12), (15, 34)])
def test_the_p_value_of_wins_and_losses_is_near_the_sign_tests_and_agrees_with_the_verdict(wins, losses):
    found = p_value([[1]] * wins + [[-1]] * losses + [[0]] * 10, comparisons=3)
    assert found == pytest.approx(3 * stats.binomtest(wins, wins + losses).pvalue, rel=0.15)
    assert (found < 0.05, p_value([[0]] * 10)) == (is_decided([1] * wins + [-1] * losses + [0] * 10, 3), 1)


def test_more_variants_ask_for_more_evidence():
    differences = [1] * 10 + [0] * 8 + [-1] * 2
    assert (is_decided(differences, 1), is_decided(differences, 10)) == (True, False)


def test_equal_differences_are_not_certainty():
    assert not is_decided([1, 1, 1])
    assert (paired([0] * 10).high > 0.1, paired([1]).low < -0.9) == (True, True)


@pytest.mark.slow
def test_the_essays_said_to_be_needed_settle_it_about_four_times_in_five():
    seen, chance = [1] * 16 + [0] * 16 + [-1] * 8, np.random.default_rng(0)
    n = len(seen) + paired(seen, 2).more_rows
    assert 0.75 < np.mean([is_decided(chance.choice(seen, n).tolist(), 2) for _ in range(1000)]) < 0.92


def chance_of_being_declared_better(win_rate, essays):
    """Exactly, by following every path until it is decided."""
    undecided, declared = {0: 1.0}, 0.0
    for n in range(1, essays + 1):
        paths = Counter()
        for wins, chance in undecided.items():
            paths[wins + 1] += chance * win_rate
            paths[wins] += chance * (1 - win_rate)
        verdicts = {wins: decide([1.0] * wins + [0.0] * (n - wins)) for wins in paths}
        declared += sum(paths[wins] for wins in paths if verdicts[wins] == "better")
        undecided = {wins: paths[wins] for wins in paths if verdicts[wins] is None}
    return declared


@pytest.mark.slow
def test_the_sequential_tests_exact_error_rate_and_power():
    assert chance_of_being_declared_better(0.5, 400) <= 0.05
    assert chance_of_being_declared_better(0.75, 60) >= 0.90


def test_the_fewest_more_essays():
    assert (SequentialTest().fewest_more(), decide([1] * 6), decide([1] * 7), decide([0] * 7)) == (
        7,
        None,
        "better",
        "worse",
    )
    assert SequentialTest([1] * 7).fewest_more() == 0


def test_the_confidence_sequence_narrows():
    (low, high), (later_low, later_high) = (confidence_sequence([1, 1, 1, 0] * n) for n in (3, 30))
    assert low < 0.5 < later_low < 0.75 < later_high < high


@pytest.mark.slow
@pytest.mark.parametrize("essays", [10, 25, 100])
def test_intervals_cover_with_correlated_judgments(essays):
    assert [finding for finding in simulations.coverage(essays, trials=600) if not finding.holds] == []


@pytest.mark.slow
def test_simulated_error_rates_and_power():
    assert [
        finding for finding in [*simulations.sequential(600), simulations.many_variants(600)] if not finding.holds
    ] == []


def test_kappa_agrees_with_statsmodels_and_is_undefined_without_variation():
    from statsmodels.stats.inter_rater import cohens_kappa as reference_kappa

    table = np.array([[20, 3, 1], [5, 12, 2], [0, 4, 7]])
    one, other = zip(*(cell for cell, n in np.ndenumerate(table) for _ in range(n)), strict=True)
    assert cohens_kappa(one, other) == pytest.approx(reference_kappa(table).kappa)
    assert cohens_kappa("aaa", "aaa") is None


def test_the_pareto_front():
    options = {"cheap": (1, 0), "twin": (1, 0), "best": (9, 2), "dear and no better": (10, 2), "poor": (5, -1)}
    assert pareto_front(options) == {"cheap", "twin", "best"}
