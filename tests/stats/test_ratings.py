import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from assay.stats.ratings import PRIOR_GAMES, Game, bradley_terry

NAMES = ["anchor", "b", "c", "d"]


def tournament(essays, luck, seed=0):
    """Everyone meets everyone on each essay. `luck` is how much an essay favours a contestant in all its games."""
    chance, games = np.random.default_rng(seed), []
    for essay in range(essays):
        length = chance.normal(0, 0.5, 4)
        merit = np.array([0, -0.6, 0.3, 1]) + length + chance.normal(0, luck, 4)
        for a in range(4):
            for b in range(a):
                score = chance.binomial(1 if luck else 4, 1 / (1 + math.exp(merit[b] - merit[a]))) / (1 if luck else 4)
                games.append(Game(essay, NAMES[a], NAMES[b], score, length[a] - length[b]))
    return games


def glm(games, weights=None, controlled=False, **fitting):
    import statsmodels.api as sm

    design = [[(g.a == name) - (g.b == name) for name in NAMES[1:]] + [g.covariate] * controlled for g in games]
    model = sm.GLM(
        [g.score for g in games], np.array(design, float), family=sm.families.Binomial(), var_weights=weights
    )
    return model.fit(**fitting)


def values(scale):
    return [scale.ratings[name].value for name in NAMES[1:]]


def test_ratings_equal_a_statsmodels_fit_that_is_given_the_same_prior():
    import statsmodels.api as sm

    games = tournament(12, luck=0)
    priors = [Game(None, game.a, game.b, 0.5) for game in games[:6]]
    reference = glm(games + priors, np.array([1] * len(games) + [PRIOR_GAMES] * 6))
    [scale] = bradley_terry(games, ["anchor"])
    assert values(scale) == pytest.approx(reference.params, abs=1e-7)
    model = reference.model
    for end in scale.ratings["b"].interval:
        held = sm.GLM(
            model.endog, model.exog[:, 1:], model.family, offset=end * model.exog[:, 0], var_weights=model.var_weights
        )
        assert held.fit().deviance - reference.deviance == pytest.approx(stats.t.ppf(0.975, 11) ** 2, rel=1e-4)


def test_a_better_record_never_has_a_lower_interval():
    records = ([Game(n, "a", "b", n < wins) for n in range(15)] for wins in range(16))
    lows, highs = zip(*(bradley_terry(games, ["b"])[0].ratings["a"].interval for games in records), strict=True)
    assert (list(lows), list(highs)) == (sorted(lows), sorted(highs))
    assert lows[15] > 1


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.permutations(NAMES), st.sampled_from([0, 0.5, 1, 1]), st.floats(-5, 5))),
    st.booleans(),
)
def test_any_record_gives_finite_ratings_inside_their_intervals(played, controlled):
    for scale in bradley_terry(
        [Game(essay, a, b, score, lead) for essay, (a, b, *_), score, lead in played], controlled=controlled
    ):
        for rating in scale.ratings.values():
            low, high = rating.interval or (-50, 50)
            assert -100 < low < rating.value < high < 100


@pytest.mark.parametrize("controlled", [False, True])
def test_on_many_essays_ratings_and_intervals_agree_with_a_plain_clustered_fit(controlled):
    games = tournament(400, luck=1.5)
    reference = glm(
        games, controlled=controlled, cov_type="cluster", cov_kwds={"groups": np.array([g.cluster for g in games])}
    )
    [scale] = bradley_terry(games, ["anchor"], controlled=controlled)
    assert values(scale) == pytest.approx(reference.params[:3], abs=0.003)
    assert np.array([scale.ratings[name].interval for name in NAMES[1:]]) == pytest.approx(
        reference.conf_int()[:3], abs=0.01
    )
    assert all(reference.bse[:3] > 1.1 * glm(games, controlled=controlled).bse[:3])


def test_one_side_always_winning_gives_a_finite_rating_that_grows_with_the_evidence():
    few, many = (
        bradley_terry([Game(n, "a", "b", 1) for n in range(essays)], ["b"])[0].ratings["a"] for essays in (5, 500)
    )
    assert (few.value, many.value) == pytest.approx((math.log(21), math.log(2001)))
    assert math.isfinite(many.interval[1])
    assert few.interval[1] - few.interval[0] > 1


def test_groups_that_never_met_get_separate_scales():
    games = [Game(n, a, b, 0.75) for n in range(3) for a, b in ("ab", "xy", "bc")]
    assert [(scale.anchor, sorted(scale.ratings)) for scale in bradley_terry(games, ["y"])] == [
        ("y", ["x", "y"]),
        ("a", ["a", "b", "c"]),
    ]


def test_replicates_and_the_order_of_a_pair_change_nothing():
    games = tournament(8, luck=1)
    mirrored = [Game(g.cluster, g.b, g.a, 1 - g.score, -g.covariate) for g in games]
    once, thrice = (bradley_terry(played, controlled=True)[0].ratings["d"] for played in (games, games * 2 + mirrored))
    assert (thrice.value, *thrice.interval) == pytest.approx((once.value, *once.interval))


def test_length_control_removes_a_lead_that_is_only_length():
    chance = np.random.default_rng(1)
    leads = chance.normal(0.5, 0.5, 2000)
    games = [
        Game(n, "wordy", "plain", float(chance.random() < 1 / (1 + math.exp(-2 * lead))), lead)
        for n, lead in enumerate(leads)
    ]
    raw, controlled = (bradley_terry(games, ["plain"], controlled=flag)[0].ratings["wordy"] for flag in (False, True))
    assert raw.interval[0] > 0.5
    assert controlled.interval[0] < 0 < controlled.interval[1] < 0.3


def test_when_length_never_varies_its_effect_cannot_be_told_apart():
    games = [Game(n, "wordy", "plain", n % 5 > 0, 0.7) for n in range(200)]
    low, high = bradley_terry(games, ["plain"], controlled=True)[0].ratings["wordy"].interval
    assert low < 0 < math.log(4) < high


def test_one_essay_gives_no_interval():
    assert bradley_terry([Game(1, "a", "b", 1)], ["b"])[0].ratings["a"].interval is None
