"""An eval's means, pass@k and corrected means, against exact results and statsmodels."""

import math
import random
import subprocess
import sys
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from scipy.stats import binom

from assay.stats.correction import corrected
from assay.stats.estimates import UNBOUNDED, UNIT, bounds_of, estimate
from assay.stats.metrics import pass_all_k, pass_at_k
from assay.stats.sequential import confidence_sequence


def passes(k, n):
    return [[1.0]] * k + [[0.0]] * (n - k)


@pytest.mark.parametrize(("k", "n"), [(0, 10), (1, 10), (5, 10), (29, 30), (2, 100), (100, 100), (742, 1319)])
def test_passes_and_failures_give_clopper_and_pearsons_interval(k, n):
    from statsmodels.stats.proportion import proportion_confint

    assert estimate(passes(k, n)).ci == pytest.approx(proportion_confint(k, n, method="beta"), abs=0.05 / n)


@pytest.mark.parametrize("n", [1, 2, 3, 5, 10, 20, 50, 200])
def test_the_exact_coverage_of_every_pass_rate(n):
    low, high = np.array([estimate(passes(k, n)).ci for k in range(n + 1)]).T
    rates = np.linspace(0, 1, 2001)[:, None]
    assert (binom.pmf(range(n + 1), n, rates) * ((low <= rates) & (rates <= high))).sum(axis=1).min() >= 0.945


def test_the_mean_is_over_rows_and_its_error_is_clustered_as_in_statsmodels():
    from statsmodels.api import OLS

    chance = random.Random(0)
    groups = [[chance.random() * level for _ in range(chance.randint(1, 9))] for level in np.linspace(0.1, 1, 600)]
    ids, scores = zip(*((number, score) for number, group in enumerate(groups) for score in group), strict=True)
    theirs = OLS(scores, np.ones(len(scores))).fit(cov_type="cluster", cov_kwds={"groups": ids}, use_t=True)
    ours = estimate(groups)
    assert (ours.mean, ours.error) == pytest.approx((theirs.params[0], theirs.bse[0]))
    assert ours.ci == pytest.approx(theirs.conf_int()[0], abs=0.003)
    assert (ours.n, ours.n_groups) == (len(scores), 600)


@pytest.mark.parametrize("anytime", [False, True])
def test_copies_of_a_row_in_its_group_are_no_more_evidence(anytime):
    copied = estimate([group * 7 for group in passes(12, 20)], anytime=anytime, largest_group=7)
    assert copied.ci == pytest.approx(estimate(passes(12, 20), anytime=anytime).ci)


@pytest.mark.parametrize("anytime", [False, True])
@pytest.mark.parametrize(
    ("score", "bounds"), [(0, UNIT), (0.1, UNIT), (1, UNIT), (0.003, (0, math.inf)), (-7, UNBOUNDED)]
)
def test_equal_scores_are_not_certainty(score, bounds, anytime):
    found = estimate([[score] * 3] * 40, bounds, anytime=anytime)
    assert bounds[0] <= found.low <= found.mean == score <= found.high <= bounds[1]
    assert found.high - found.low > 0.05 * (abs(score) or 1)


def test_larger_groups_that_were_not_reached_widen_the_interval():
    alone, among_larger = estimate(passes(18, 20)), estimate(passes(18, 20), typical_group=5.7)
    assert among_larger.low < 0.53 < alone.low and among_larger.mean == alone.mean


def test_scores_that_differ_only_by_rounding_count_as_equal():
    assert estimate([[0.3], [0.1 + 0.2]] * 5, UNBOUNDED).ci == pytest.approx(estimate([[0.3]] * 10, UNBOUNDED).ci)


def test_unbounded_scores_have_no_interval_until_they_show_their_scale():
    assert estimate([[3], [9], [4], [5]], UNBOUNDED).ci is None
    assert estimate([[0]] * 100, UNBOUNDED).ci is None
    assert estimate([[score] for score in range(29)], UNBOUNDED, anytime=True).ci is None


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e-200, 0), (1e200, 0), (1, 1e7), (-1, 0)])
def test_an_unbounded_interval_follows_the_unit(scale, offset):
    scores = [3, 9, 4, 5, 1, 22, 6]
    moved = estimate([[score * scale + offset] for score in scores], UNBOUNDED)
    back = sorted((end - offset) / scale for end in moved.ci)
    assert back == pytest.approx(estimate([[score] for score in scores], UNBOUNDED).ci)


def test_nothing_measured_is_not_zero_and_one_group_has_no_standard_error():
    assert (estimate([[], []]), estimate([[1, 0], []]).error) == (None, None)


@pytest.mark.parametrize(("score", "bounds"), [(1.5, UNIT), (math.nan, UNIT), (math.inf, UNBOUNDED)])
def test_a_score_outside_its_bounds_is_refused(score, bounds):
    with pytest.raises(ValueError, match=f"not {score}"):
        estimate([[0.5], [score]], bounds)


def test_the_bounds_of_a_users_scores():
    assert (bounds_of([0, 0.5, True]), bounds_of([0, 2]), bounds_of([-0.1])) == (UNIT, UNBOUNDED, UNBOUNDED)


def test_many_distinct_scores_keep_their_confidence_sequence():
    scores = np.random.default_rng(0).beta(0.5, 3, 1500).tolist()
    assert estimate([[score] for score in scores], anytime=True).ci == pytest.approx(
        confidence_sequence(scores), abs=1e-5
    )


@pytest.mark.parametrize("k", [1, 2, 5])
@pytest.mark.parametrize("passed", range(6))
def test_pass_at_k_is_the_mean_over_every_choice_of_k_replicates(passed, k):
    choices = list(combinations([True] * passed + [False] * (5 - passed), k))
    assert pass_at_k(passed, 5, k) == pytest.approx(fmean(map(any, choices)))
    assert pass_all_k(passed, 5, k) == pytest.approx(fmean(map(all, choices)))


def test_pass_at_k_is_undefined_with_fewer_than_k_replicates():
    assert (pass_at_k(2, 2, 3), pass_all_k(2, 2, 3), pass_at_k(0, 0, 1)) == (None, None, None)


LENIENT = [[(1, 1)]] * 100 + [[(1, 0)]] * 20 + [[(0, 0)]] * 80
UNLABELLED = [[(1, None)]] * 1300 + [[(0, None)]] * 500


def test_labels_correct_a_lenient_judge_as_a_regression_on_its_scores_does():
    from statsmodels.api import OLS

    found = corrected(LENIENT + UNLABELLED)
    scores, labels = np.array(LENIENT)[:, 0].T
    line = OLS(labels, np.column_stack([np.ones(200), scores])).fit()
    assert found.mean == pytest.approx(line.predict([1, 1420 / 2000])[0])
    assert found.high - found.low < 0.7 * (found.labels_alone.high - found.labels_alone.low)
    assert (found.n, found.n_labelled, found.agreement.mean, found.kappa) == (2000, 200, 0.9, 0.8)


@pytest.mark.parametrize(
    "groups",
    [
        LENIENT,
        [[(1, 1)], [(1, 0)]] * 50 + UNLABELLED,
        [[(0, 1)], [(1, 0)]] * 50 + UNLABELLED,
        [[(0, 1)], [(1, 1)]] * 50 + UNLABELLED,
        [[(1, 1)], *UNLABELLED],
    ],
    ids=["all labelled", "judge never varies", "judge always wrong", "labels never vary", "one label"],
)
def test_a_judge_that_adds_nothing_leaves_the_labels_own_interval(groups):
    found = corrected(groups)
    assert (found.mean, *found.ci) == pytest.approx((found.labels_alone.mean, *found.labels_alone.ci))


def test_the_judges_scores_on_the_rest_of_a_group_help_to_predict_a_label():
    chance = random.Random(0)
    labels = [[float(chance.random() < 0.5)] * 10 for _ in range(1000)]
    groups = [
        [
            (float(chance.random() < 0.15 + 0.7 * label), label if at == 0 and number < 200 else None)
            for at, label in enumerate(group)
        ]
        for number, group in enumerate(labels)
    ]
    assert corrected(groups).error < 0.85 * corrected([[pair] for group in groups for pair in group]).error


def test_a_judge_that_uses_little_of_the_scale_helps_just_as_much():
    rows = LENIENT + UNLABELLED
    full, narrow = corrected(rows), corrected([[(0.6 + 0.3 * score, label)] for [(score, label)] in rows])
    assert (narrow.mean, *narrow.ci) == pytest.approx((full.mean, *full.ci))


def test_a_judge_that_was_never_seen_to_err_may_still_err():
    found = corrected([[(1, 1)], [(0, 0)]] * 15 + [[(1, None)], [(0, None)]] * 5000)
    assert found.low < 0.41 < 0.59 < found.high


def test_a_correction_is_wider_after_an_early_stop_and_needs_a_label():
    fixed, stopped = corrected(LENIENT + UNLABELLED), corrected(LENIENT + UNLABELLED, anytime=True)
    assert stopped.low < fixed.low < fixed.high < stopped.high
    assert corrected(UNLABELLED) is None


@pytest.mark.slow
def test_an_evals_statistics_import_neither_numpy_nor_scipy():
    code = "import sys, assay.stats.comparisons, assay.stats.correction; print({'numpy', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
