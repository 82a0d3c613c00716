"""Studies of many tasks, in which the task is the unit of evidence."""

import pytest
from study_simulations import RISE, task_set_rate


@pytest.fixture
def solved(katas):
    """Makes a study from the runs that each workflow solved on each kata."""

    def make(plain, tdd, runs, outcome="verification_pct"):
        names = [f"k{n}" for n in range(len(plain))]
        factors = f"{{workflow: [plain, tdd], kata_base: [{', '.join(names)}]}}"
        katas.study(
            factors=factors,
            controls="{prompt: prose, model: small}",
            outcomes=f"[{outcome}]",
            min_replicates=runs,
        )
        for name, *counts in zip(names, plain, tdd, strict=True):
            katas.project.write(f"experiments/katas/{name}-prose/prompt.md", "Build it.")
            for workflow, count in zip(("plain", "tdd"), counts, strict=True):
                for run in range(runs):
                    katas.run(workflow, kata=f"{name}-prose", **{outcome: int(run < count)})
        return katas

    return make


def test_a_rise_over_forty_tasks_is_a_finding_with_its_total_first(solved):
    plain = [0, 1, 2, 3, 4] * 8
    katas = solved(plain, [min(5, n + gain) for n, gain in zip(plain, [2, 1, 0, 3, -1, 2, 1, 2] * 5, strict=True)], 5)
    [effect] = katas.json("findings")["effects"]
    assert (effect["holds"], effect["difference"] < effect["sigma"]) == (True, True)
    text = katas.read("findings.md")
    assert "**Question.** Does it help?\n\n**Answer.** With tdd, Correctness (external) is 0.2" in text
    assert (
        "This covers katas like these 40." in text
        and "tdd is higher in 30 of the 40 pairs, and the reverse in 4" in text
    )
    assert text.index("### All 40 katas") < text.index("### k0")
    assert [(cell["n"], cell["outcomes"]["verification_pct"]["n"]) for cell in katas.json("aggregate")["totals"]] == [
        (200, 40)
    ] * 2
    assert katas.json("findings --check")["stale"] == []


@pytest.mark.parametrize("outcome", ["verification_pct", "tests_passing"])
def test_solving_127_of_200_in_place_of_80_is_a_finding(solved, outcome):
    katas = solved([0, 1, 2, 3, 4] * 8, [2, 2, 2, 5, 5] * 7 + [2, 2, 2, 4, 5], 5, outcome)
    result = katas.json("findings")
    assert (result["added"], result["effects"][0]["difference"]) == (["F-2.6.1"], pytest.approx(47 / 200))
    assert "This covers katas like these 40." in result["answer"]


def test_with_few_tasks_that_disagree_each_has_its_own_finding_and_their_mean_has_none(solved):
    titles = [one["title"] for one in solved([0, 0, 8], [8, 8, 0], 8).json("findings")["findings"]]
    assert titles == [
        f"Correctness (external) is {how}" for how in ("higher with tdd on k0 and k1", "lower with tdd on k2")
    ]


def test_one_run_a_task_can_be_enough(solved):
    assert solved([1, 0, 0, 0] * 10, [1, 1, 1, 0] * 10, 1).json("findings")["added"] == ["F-2.6.1"]


def test_winning_four_tasks_and_losing_three_is_no_finding(solved):
    katas = solved([0] * 4 + [5] * 3, [5] * 4 + [0] * 3, 5)
    result = katas.json("findings")
    low, high = result["effects"][0]["ci"]
    assert (result["findings"], -1 <= low < 0 < high <= 1) == ([], True)
    assert "**Answer.** None yet." in katas.read("findings.md")


def test_a_task_enters_the_total_once_every_cell_has_run_it(solved):
    katas = solved([0] * 7, [1] * 7, 1)
    (katas.project.root / "experiments/runs/run-001").rename(katas.project.root / "experiments/runs/_gone")
    assert [cell["n"] for cell in katas.json("aggregate")["totals"]] == [6, 6]
    assert katas.json("findings")["findings"] == []


def test_the_plan_says_what_the_design_can_find(katas):
    # Two groups of 5 have 80% power for 2.1σ at 4%, and a second outcome raises that.
    assert 2.2 < katas.json("plan")["detectable"]["sigmas"] < 2.5
    assert "With 5 runs a cell, this design has an 80% chance to find a difference of 2." in katas.assay("plan").out
    assert "80% chance to find" in katas.assay("run").out  # Before it asks.
    katas.runs("plain", 100)
    assert "By the runs so far, that is 3.7" in katas.assay("plan").out  # 2.4 times their σ of 1.58.
    katas.study(min_replicates=3)
    assert "can establish no difference, however large" in katas.assay("plan").out


@pytest.mark.slow
def test_in_simulation_false_findings_are_rare_and_a_real_rise_is_found():
    assert max(task_set_rate(tasks, 5, 0, 2, 400) for tasks in (10, 40, 100)) <= 0.06  # The benchmark pins it closer.
    assert task_set_rate(40, 5, RISE, 0.5, 200) >= 0.9
