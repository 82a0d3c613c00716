"""An eval's paired comparisons, its gate and its early stopping."""

import json
import math
import random

import numpy as np
import pytest
from scipy.stats import binom

from assay.stats.comparisons import RunningComparison, compare, gate
from assay.stats.estimates import UNBOUNDED, UNIT


def flips(gained, lost, n):
    return [[1.0]] * gained + [[-1.0]] * lost + [[0.0]] * (n - gained - lost)


@pytest.mark.parametrize(
    ("column", "figures"), [("175b_verification", (0.2153, 0.0147)), ("6b_verification", (0.0432, 0.0144))]
)
def test_the_paired_figures_of_gsm8k(shared_data, column, figures):
    rows = map(json.loads, (shared_data / "gsm8k/example_model_solutions.jsonl").read_bytes().splitlines())
    found = compare([[row[column]["is_correct"] - row["175b_finetuning"]["is_correct"]] for row in rows], comparisons=3)
    assert (round(found.mean, 4), round(found.error, 4), found.verdict) == (*figures, "better")


@pytest.mark.slow
def test_flipped_rows_are_decided_as_by_mcnemars_exact_test():
    from statsmodels.stats.contingency_tables import mcnemar

    for gained in range(25):
        for lost in range(gained + 1):
            p_value = mcnemar([[0, gained], [lost, 0]]).pvalue
            if not 0.04 < p_value < 0.052:
                verdicts = compare(flips(gained, lost, 60)).verdict, compare(flips(lost, gained, 60)).verdict
                assert verdicts == (("better", "worse") if p_value < 0.05 else ("undecided", "undecided"))


def test_more_comparisons_ask_for_more_evidence():
    assert [compare(flips(7, 0, 50), comparisons=count).verdict for count in (1, 8)] == ["better", "undecided"]
    assert compare(flips(7, 0, 50), alpha=0.05 / 8) == compare(flips(7, 0, 50), comparisons=8)


def test_many_rows_of_a_few_groups_decide_nothing():
    assert compare([[1.0] * 100] * 4).verdict == "undecided"
    assert compare([[], []]) is gate([]) is None


@pytest.mark.parametrize("anytime", [False, True])
@pytest.mark.parametrize(
    ("differences", "verdict"), [([2] * 40, "better"), ([0] * 40, "undecided"), ([3] * 4 + [0] * 96, "undecided")]
)
def test_unbounded_differences_that_hardly_vary(differences, verdict, anytime):
    assert compare([[one] for one in differences], UNBOUNDED, anytime=anytime).verdict == verdict


@pytest.mark.parametrize(
    ("seen", "anytime"), [(flips(3, 0, 20), False), (flips(20, 12, 100), False), (flips(20, 9, 100), True)]
)
def test_the_rows_said_to_be_needed_decide_it_about_four_times_in_five(seen, anytime):
    found, chance = compare(seen, anytime=anytime), random.Random(0)
    assert found.more_rows_for == found.mean
    verdicts = [compare(chance.choices(seen, k=found.n + found.more_rows), anytime=anytime).verdict for _ in range(150)]
    assert 0.7 < verdicts.count("better") / 150 < 0.95


def test_near_zero_the_rows_needed_are_for_a_difference_that_is_still_plausible():
    found = compare(flips(100, 99, 1000))
    assert 10 * found.mean < found.more_rows_for < found.high
    assert 5_000 < found.more_rows < 10_000
    assert compare(flips(50, 0, 100)).more_rows is None


@pytest.mark.parametrize("wins", range(1, 6))
def test_a_few_rows_that_are_all_won_ask_for_enough_more(wins):
    rows = wins + compare(flips(wins, 0, wins)).more_rows
    assert [compare(flips(n, 0, n)).verdict for n in (rows - 1, rows)] == ["undecided", "better"]


def test_the_gate_needs_evidence_of_a_drop_beyond_its_margin():
    drop = flips(10, 60, 500)
    assert [gate(drop, margin=margin).failed for margin in (0, 0.05, 0.09)] == [True, True, False]
    assert not gate(flips(60, 10, 500)).failed
    assert gate(drop).ci == compare(drop).ci


@pytest.mark.parametrize("margin", [0, 0.02])
def test_the_drop_that_a_gate_says_it_can_see_fails_it_four_times_in_five(margin):
    detectable = gate(flips(0, 0, 300), margin=margin).detectable
    fewest = next(lost for lost in range(300) if gate(flips(0, lost, 300), margin=margin).failed)
    assert 0.78 < binom.sf(fewest - 1, 300, detectable) < 0.92


def test_a_gate_on_five_rows_says_that_it_can_see_no_drop():
    assert (gate(flips(0, 5, 5)).failed, gate(flips(0, 0, 5)).detectable) == (False, None)
    assert gate([[0.0]] * 50, UNBOUNDED).detectable is None


@pytest.mark.parametrize(("bounds", "largest"), [(UNIT, 1), (UNIT, 3), (UNBOUNDED, 1), ((0, math.inf), 3)])
def test_the_running_verdict_is_the_reports_at_every_look(bounds, largest):
    chance, seen, verdicts = np.random.default_rng(largest), [], []
    running = RunningComparison(bounds, comparisons=2, largest_group=largest)
    for look in range(70):
        drawn = chance.normal(-0.9, 0.7, chance.integers(1, largest + 1))
        seen.append((drawn.clip(-1, 1) if bounds == UNIT else drawn * (1 + look / 50)).tolist())
        running.add(seen[-1])
        verdicts.append(running.verdict)
        assert running.verdict == compare(seen, bounds, comparisons=2, anytime=True, largest_group=largest).verdict
    assert set(verdicts) == {"undecided", "worse"}


@pytest.mark.parametrize("bounds", [UNIT, UNBOUNDED])
def test_no_fewer_groups_than_it_says_can_decide_it(bounds):
    running = RunningComparison(bounds)
    running.add([])
    for _ in range(running.fewest_more()):
        assert running.verdict == "undecided"
        running.add([1])
    assert (running.verdict, running.fewest_more()) == ("better", 0)


def test_a_group_larger_than_the_largest_is_refused():
    with pytest.raises(ValueError, match="3 rows"):
        RunningComparison(largest_group=2).add([1, 1, 1])


@pytest.mark.parametrize("rows", [3, 40])
def test_the_rows_asked_for_after_equal_scores_are_enough(rows):
    found, chance = compare([[0.0]] * rows), random.Random(1)
    drawn = (
        [[float(chance.random() < found.more_rows_for)] for _ in range(rows + found.more_rows)] for _ in range(100)
    )
    assert sum(compare(groups).verdict == "better" for groups in drawn) >= 70
