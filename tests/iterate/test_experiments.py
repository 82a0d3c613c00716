"""When a sweep stops and what it decides, and what a trial weeds out."""

import random

import pytest
from whole_iterates import any_sweep_confirms

from assay.evals.candidates import Candidate, Outputs
from assay.evals.evaluation import Eval, Wave
from assay.evals.samples import load_samples
from assay.evals.scoring.judges import Pairwise
from assay.evals.scoring.scores import FunctionScorer
from assay.iterate.experiments import PairedScore, Sweep, Trial, fewest_groups, paired_scores
from assay.testing import FunctionModel
from assay.versus.iterate.runs import WRITERS


def swept(score, groups=100, alpha=0.05):
    sweep = Sweep(WRITERS, list(map(str, range(groups))), alpha)
    for wave in sweep.waves():
        sweep.scores |= dict.fromkeys(wave, score)
    return sweep


@pytest.mark.parametrize(("gain", "verdict"), [(1, "better"), (-1, "worse")])
@pytest.mark.parametrize(("alpha", "groups"), [(0.05, 7), (0.0125, 10)])
def test_a_clear_difference_is_settled_on_the_fewest_groups(gain, verdict, alpha, groups):
    sweep = swept(PairedScore(gain), alpha=alpha)
    assert (sweep.verdict, sweep.comparison.verdict) == (verdict, verdict)
    assert len(sweep.scores) == fewest_groups(alpha) == groups


def test_a_change_that_makes_no_difference_is_given_up():
    sweep = swept(PairedScore(0))
    assert (sweep.verdict, len(sweep.gains) < 40) == ("futile", True)


def test_no_group_is_bought_if_too_few_are_left_to_confirm_the_change():
    sweep = swept(PairedScore(1), groups=4)
    assert (sweep.scores, sweep.shortfall) == ({}, 3)


@pytest.mark.parametrize("score", [PairedScore(None), PairedScore(0, by_position=True)])
def test_a_sweep_that_learns_nothing_stops_undecided(score):
    sweep = swept(score)
    assert (sweep.stalled, sweep.verdict, len(sweep.scores)) == (True, "undecided", 7)


@pytest.mark.slow
def test_useless_changes_are_seldom_confirmed_by_a_sweep():
    chance = random.Random(1)
    assert sum(any_sweep_confirms(chance, 2, 60) for _ in range(100)) <= 5


@pytest.mark.parametrize(
    ("gains", "lost", "survived"), [([1, -1], False, True), ([0, -1], True, False), ([None], False, False)]
)
def test_a_trial_drops_what_loses_and_passes_nothing_that_went_unscored(gains, lost, survived):
    trial = Trial(object(), scores=list(map(PairedScore, gains)))
    assert (trial.lost, trial.survived) == (lost, survived)


def test_a_gain_is_the_mean_of_its_group_and_is_positive_where_lower_is_better(lab):
    rows = [{"g": "a", "old": 9, "new": 5}, {"g": "a", "old": 9, "new": 7}, {"g": "b", "old": 1, "new": 2}]
    samples = load_samples([row | {"input": n} for n, row in enumerate(rows)], group="g")
    scorer = FunctionScorer(lambda output, target, row: float(output), "errors")
    scorer.lower_is_better = True
    evaluation = Eval(lab, "errors", samples, [Candidate.of(Outputs(name)) for name in ("old", "new")], [scorer])
    scores = paired_scores(evaluation, evaluation.score(Wave(samples, evaluation.candidates)))
    assert {group: (score.gain, score.is_share) for group, score in scores.items()} == {
        "a": (3, False),
        "b": (-1, False),
    }


def test_a_pair_in_which_neither_has_a_text_is_left_unscored(lab):
    rows = [{"id": "both", "old": "", "new": ""}, {"id": "one", "old": "", "new": "A text."}]
    candidates = [Candidate(name, Outputs(name)) for name in ("old", "new")]
    judge = Pairwise("Which is better?", FunctionModel(lambda request: ""))
    evaluation = Eval(lab, "sweep", load_samples(rows, id="id", group="id"), candidates, [judge])
    scores = paired_scores(evaluation, evaluation.score(Wave(evaluation.samples, candidates)))
    assert {group: score.gain for group, score in scores.items()} == {"both": None, "one": 1}
