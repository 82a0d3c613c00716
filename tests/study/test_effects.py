import numpy as np
import pytest
from scipy import stats
from study_simulations import Design, false_rates, power

from assay.stats.factorial import term_of
from assay.stats.permutation import corrected_p_values

A, B = [3.1, 4.7, 2.2, 5.9, 4.0, 3.3], [5.2, 6.8, 4.1, 7.7, 4.9, 6.0]


def cells(*, shared=False, **values):
    return {
        tuple(name.split("_")): {f"{'' if shared else name}{n}": value for n, value in enumerate(own)}
        for name, own in values.items()
    }


@pytest.mark.parametrize(("paired", "test"), [(False, stats.ttest_ind), (True, stats.ttest_rel)])
def test_two_cells_agree_with_scipy(paired, test):
    term = term_of(cells(a=A, b=B, shared=paired), [0], paired=paired)
    expected = test(A, B) if paired else test(A, B, equal_var=False)
    assert term.contrasts[0].interval == pytest.approx(expected.confidence_interval())
    exact = stats.permutation_test(
        (A, B), lambda a, b: np.mean(a) - np.mean(b), permutation_type="samples" if paired else "independent"
    )
    assert corrected_p_values([term])[0] == pytest.approx([max(exact.pvalue, expected.pvalue)] * 2, abs=0.005)


def test_every_further_outcome_raises_the_bar():
    term = term_of(cells(a=A, b=B), [0])
    noise = term_of(cells(a=[5.1, 3.2, 6.6, 4.4, 5.6, 2.3], b=[4.8, 7.5, 3.9, 5.3, 6.1, 4.1]), [0])
    alone, one_of_two = (corrected_p_values([term, *more])[0][0] for more in ([], [noise]))
    assert one_of_two == pytest.approx(2 * alone, rel=0.25)


def test_a_rare_failure_in_one_outcome_does_not_hide_an_effect_in_another():
    rare = term_of(cells(a=[1, 1, 0, 0, 0], **{name: [1] * 5 for name in "bcde"}), [0])
    plain = term_of(cells(a=[value + 6 for value in A[:5]], **dict.fromkeys("bcde", A[:5])), [0])
    assert corrected_p_values([plain, rare])[0][0] < 0.01


def test_a_missing_cell_does_not_lend_one_factor_the_effect_of_another():
    design = cells(a_x=A, b_x=A, b_y=[value + 100 for value in A])
    assert [contrast.difference for contrast in term_of(design, [0]).contrasts] == pytest.approx([0, 0])
    assert term_of(design, [0, 1]) is None


def test_an_essay_is_one_piece_of_evidence_however_many_cells_it_is_in():
    once = term_of(cells(a=A, b=B, shared=True), [0], paired=True)
    twice = term_of(cells(a_x=A, b_x=B, a_y=A, b_y=B, shared=True), [0], paired=True)
    assert twice.contrasts[0].interval == pytest.approx(once.contrasts[0].interval)


def test_a_noisy_cell_is_not_taken_for_a_different_one():
    steady = {name: [-0.1, 0.1, 0, -0.05, 0.05] for name in "bcde"}
    assert min(corrected_p_values([term_of(cells(a=[9, 4, 12, 0.2, 1], **steady), [0])])[0]) > 0.04


def test_nothing_varies_and_nothing_is_tested():
    assert term_of(cells(a=[0.1] * 3, b=[0.1] * 7), [0]) is None


@pytest.mark.slow
def test_noise_rarely_gives_a_finding_and_a_large_effect_mostly_does():
    corrected, one_sigma = false_rates(Design("mixed"), 100)
    assert corrected <= 0.08 < 0.8 <= one_sigma  # So few trials cannot pin it closer; the benchmark does.
    assert power(3, 5, 30) >= 0.8


@pytest.mark.parametrize(("hits", "n"), [((5, 0), 5), ((9, 3), 10), ((20, 19), 20)])
def test_a_difference_in_passes_has_newcombes_interval(hits, n):
    from statsmodels.stats.proportion import confint_proportions_2indep

    passes = {name: [1] * own + [0] * (n - own) for name, own in zip("ab", hits, strict=True)}
    expected = confint_proportions_2indep(hits[0], n, hits[1], n, method="newcomb")
    assert term_of(cells(**passes), [0]).contrasts[0].interval == pytest.approx(expected)
