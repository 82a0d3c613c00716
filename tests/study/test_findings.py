import shutil

import pytest

TODO = "todos_and_ideas/1-IN/index.md"
BY_HAND = """\
# Findings

## Overview

| Outcome | plain | tdd |
|---|---|---|
| Code Mass (APP), lower = better | 100.0 | **50** 🏆 |
| `total_tokens` | 1.0 k | 1,000 |
| Happiness | 3 | 4 |

---

## F-1.12.5 — Tests make us calm

We checked.

```
## F-9.9 — not a heading
```

### verification_pct

| workflow | mean |
|---|---|
| tdd | 100 % |
"""


@pytest.fixture
def clear(katas):
    """A study with one plain effect. Returns the runs of the better cell."""
    katas.runs("plain", 100)
    return katas.runs("tdd", 50)


def test_a_finding_states_the_effect_with_its_figures(katas, clear):
    result = katas.json("findings")
    [effect] = result["effects"]
    assert (result["added"], effect["difference"]) == (["F-2.6.1"], -50)
    assert effect["p_value"] == pytest.approx(2 / 252, abs=0.003)  # Two of the ways to split ten runs are as extreme.
    text = katas.read("findings.md")
    assert text.index("## Overview") < text.index("\n---\n\n## F-2.6.1 — Code Mass (APP) is lower with tdd\n")
    assert "With tdd, Code Mass (APP) is 50.0 lower than with plain (95% interval 47.7 to 52.3)." in text
    assert "| tdd | 5 | 50.0 ± 1.6 | 48.0 to 52.0 | 1.000 |" in text
    assert (katas.json("findings")["updated"], katas.read("findings.md")) == ([], text)


def test_updating_keeps_every_word_of_the_users(katas, clear):
    katas.json("findings")
    text = katas.read("findings.md").replace("is lower with tdd", "shrinks under TDD")
    text = text.replace("\n| Cell |", "\nTyped inside.\n\n| mine | too |\n|---|---|\n\n| Cell |")
    katas.write("findings.md", text + "\nTyped after.\n")
    assert katas.json("findings --check")["stale"] == []

    katas.run("tdd", code_mass=56)
    assert katas.json("findings --check", code=2)["stale"] == [
        "The Overview is out of date.",
        "F-2.6.1 is out of date.",
    ]
    assert katas.json("findings")["updated"] == ["The Overview", "F-2.6.1"]
    text = katas.read("findings.md")
    assert text.endswith("<!-- /assay -->\n\nTyped inside.\n\n| mine | too |\n|---|---|\n\nTyped after.\n")
    assert ("shrinks under TDD" in text, "49.0 lower" in text, "50.0" in text) == (True, True, False)


def test_an_edited_figure_is_stale(katas, clear):
    katas.json("findings")
    good = katas.read("findings.md")
    katas.write("findings.md", good.replace("| tdd | 5 | 50.0", "| tdd | 5 | 15.0"))
    assert katas.json("findings --check", code=2)["stale"] == ["F-2.6.1 is out of date."]
    katas.json("findings")
    assert katas.read("findings.md") == good


def test_a_file_written_by_hand_is_checked_kept_and_continued(katas, clear):
    katas.write("findings.md", BY_HAND)
    assert katas.json("findings --check") == {"stale": [], "checked": 5, "unplaced": 2, "notes": []}
    assert katas.json("findings")["added"] == ["F-1.12.6"]
    assert BY_HAND.partition("## Overview\n\n")[2] in katas.read("findings.md")

    katas.write("findings.md", BY_HAND.replace("100.0", "100.3").replace("—", "-") + "\nThe Complexity Peak fell.")
    result = katas.json("findings --check", code=2)
    assert result["stale"] == ["Line 7 gives 100.3 for code_mass in plain, and the data give 100.0."]
    assert ["em dash" in result["notes"][0], "'Complexity Peak'" in result["notes"][1]] == [True, True]


def test_an_effect_that_the_user_has_tabled_is_not_written_again(katas, clear):
    katas.write("findings.md", "## F-1.1 — Smaller\n\n| | code_mass |\n|-|-|\n| plain | 100 |\n| tdd | 50,0 |\n")
    assert katas.json("findings")["added"] == []


@pytest.mark.parametrize(
    "confirmed", ["--remove F-2.6.1", "--yes", pytest.param("in a terminal", marks=pytest.mark.slow)]
)
def test_a_contradicted_finding_is_removed_only_once_confirmed(katas, clear, confirmed):
    katas.json("findings")
    assert "do not contradict F-2.6.1" in katas.json("findings --remove F-2.6.1", code=2)["error"]
    katas.write("findings.md", katas.read("findings.md") + "\nMy thoughts.\n")
    katas.runs("tdd", 150)
    assert katas.json("advance --yes")["findings"]["contradicted"] == ["F-2.6.1"]
    assert "My thoughts." in katas.read("findings.md")
    assert katas.json("findings --check", code=2)["stale"] == ["F-2.6.1 is no longer supported."]

    if confirmed.startswith("--"):
        katas.json(f"findings {confirmed}")
    else:
        assert katas.project.in_a_terminal("study findings RQ-demo", "y\n")[0] == 0
    assert katas.read("findings.md").endswith("<!-- /assay -->\n")
    assert "F-2.6.1" not in katas.read("findings.md")
    [copy] = katas.project.root.glob(".assay/studies/RQ-demo/findings-*.md")
    assert "My thoughts." in copy.read_text()


def test_a_stable_figure_that_collapses_is_spot_checked_first(katas, clear):
    katas.json("findings")
    before = katas.read("findings.md")
    broken = katas.runs("tdd", 50, verification_pct=0)
    katas.project.write(broken[0] / "analysis-report.md", "Cannot find module 'tsx'")
    result = katas.assay("findings")
    assert (result.code, katas.read("findings.md")) == (1, before)
    assert "went from 1.000 to 0.500. A spot-check of its 10 runs suspects experiments/runs/run-011." in result.err

    shutil.rmtree(broken[0])
    result = katas.assay("findings")
    assert (result.code, "A spot-check of its 9 runs found no fault" in result.err) == (0, True)


def test_one_sigma_alone_is_a_lead_with_the_replicates_that_would_settle_it(katas):
    katas.project.write(TODO, "# Inbox\n\n- Buy milk\n")
    katas.runs("plain", 100)
    katas.runs("tdd", 98)
    result = katas.json("findings")
    # For a difference of 1.26σ, a two-sample t-test at 4% has 80% power from 12 in each group.
    assert (result["findings"], [lead["replicates"] for lead in result["leads"]]) == ([], [12])
    todo = (katas.project.root / TODO).read_text()
    assert todo.startswith("# Inbox\n\n- Buy milk\n") and "Check again at 12 replicates a cell." in todo

    assert katas.json("findings --rule one-sigma")["added"] == ["F-2.6.1"]
    assert katas.json("findings --check")["stale"] == []
    todo = (katas.project.root / TODO).read_text()
    assert ("Buy milk" in todo, "Check again" in todo) == (True, False)


@pytest.mark.parametrize("rule", ["corrected", "one-sigma"])
def test_a_cell_below_min_replicates_makes_no_finding(katas, rule):
    katas.runs("plain", 100)
    katas.runs("tdd", 50, n=4)
    result = katas.json("findings", "--rule", rule)
    assert (result["findings"], [lead["replicates"] for lead in result["leads"]]) == ([], [5])


def test_main_effects_and_their_interaction(katas):
    katas.study(factors="{workflow: [plain, tdd], model: [small, large]}", controls="{kata_base: life, prompt: prose}")
    for workflow, model, mass in [
        ("plain", "small", 100),
        ("plain", "large", 100),
        ("tdd", "small", 100),
        ("tdd", "large", 60),
    ]:
        katas.runs(workflow, mass, model=model)
    result = katas.json("findings")
    assert [(list(e["levels"].values()), e["difference"], e["holds"]) for e in result["effects"]] == [
        (["tdd"], -20, True),
        (["large"], -20, True),
        (["tdd", "large"], -40, True),
    ]
    assert result["findings"][2]["title"] == "What `workflow` does to Code Mass (APP) depends on `model`"


def test_damaged_markers_stop_the_rewrite(katas, clear):
    katas.json("findings")
    damaged = katas.read("findings.md").replace("<!-- /assay -->", "", 1)
    katas.write("findings.md", damaged)
    assert "line 5: assay's comments are damaged" in katas.json("findings", code=2)["error"]
    assert katas.read("findings.md") == damaged


def test_a_finding_that_a_merge_left_twice_is_not_passed_over(katas, clear):
    katas.write("findings.md", "## F-1.1 — One\n\n## F-1.1 — Two\n")
    assert "more than one F-1.1" in katas.json("findings --check", code=2)["error"]


def test_a_finding_is_titled_by_the_largest_difference_and_states_every_level_that_stands_out(katas):
    katas.study(factors="{workflow: [a, b, c, d, e, f]}", min_replicates=10)
    for workflow, mass in [("a", 100), ("b", 100), ("c", 100), ("d", 100), ("e", 200)]:
        katas.runs(workflow, mass, n=10)
    for mass in (190, 220) * 5:  # Further out than e, but less steady.
        katas.run("f", code_mass=mass)
    assert [one["title"] for one in katas.json("findings")["findings"]] == ["Code Mass (APP) is higher with f"]
    text = katas.read("findings.md")
    assert "With e, Code Mass (APP) is 79.0 higher" in text
    assert "With a, Code Mass (APP) is 41.0 lower" in text


def test_the_replicates_that_would_settle_a_lead_allow_for_uneven_cells(katas):
    katas.runs("plain", 100, n=40)
    katas.runs("tdd", 98.55)
    [lead] = katas.json("findings")["leads"] or [None]
    # For a difference of 1.0σ, a two-sample t-test at 4% has 80% power from 18 in each group.
    assert 18 <= lead["replicates"] <= 22


def test_words_typed_into_one_of_assays_tables_are_kept_in_a_copy(katas, clear):
    katas.json("findings")
    katas.run("tdd", code_mass=56)
    katas.json("findings")
    assert not (katas.project.root / ".assay").exists()

    katas.write("findings.md", katas.read("findings.md").replace("| runs |", "| My row | a | b |\n| runs |"))
    shown = katas.assay("findings").text
    [copy] = katas.project.root.glob(".assay/studies/RQ-demo/findings-*.md")
    assert ("My row" in copy.read_text(), copy.name in shown) == (True, True)


@pytest.mark.parametrize(
    ("row", "checked", "stale"),
    [
        ("mean ± σ | 100.0 ± 1.6 | 50 (σ 1.58)", 4, None),
        ("mean ± σ | 100.0 ± 9.9 | 50", 3, "σ of code_mass in plain, and the data give 1.58"),
        ("`total_tokens` | 1.0 k ± 0.5 k | –", 2, "σ of total_tokens in plain"),
        ("n | 5 | 5", 2, None),
        ("n | 5 | 4", 2, "n of code_mass in tdd, and the data give 5."),
        ("Cups of tea | 3 | 4", 0, None),
    ],
)
def test_each_figure_of_the_users_is_held_against_the_statistic_that_it_quotes(katas, clear, row, checked, stale):
    katas.write("findings.md", f"## F-1.1 — Code Mass (APP) falls\n\n| | plain | tdd |\n|-|-|-|\n| {row} |\n")
    result = katas.json("findings --check", code=2 if stale else 0)
    assert (result["checked"], [stale in one for one in result["stale"]]) == (checked, [True] * bool(stale))


def test_advance_counts_the_same_runs_in_the_summary_as_in_the_findings(katas, clear):
    katas.run("tdd", reason="rate-limited")
    katas.json("findings --count-all")
    assert katas.json("advance")["aggregate"]["cells"][1]["n"] == 6
    assert "| runs | 5 | 6 |" in katas.read("findings.md")


def test_one_effect_in_correlated_outcomes_is_one_finding_with_its_caveats(katas):
    katas.study(outcomes="[code_mass, total_tokens, cost_usd]")
    for workflow, centre in (("plain", 100), ("tdd", 50)):
        for mass in range(centre, centre + 5):
            katas.run(workflow, code_mass=mass, total_tokens=mass * 1000, cost_usd=40 if mass == 52 else 6)
    assert katas.json("findings")["added"] == ["F-2.6.1"]
    text = katas.read("findings.md")
    assert "closely correlated with this one:\n\n- With tdd, `total_tokens` is 50.0 k lower" in text
    assert "tdd is lower in 25 of the 25 ways" in text and "This covers only life, and not katas in general." in text
    assert "and assay did not count the tokens and cost of 10 runs." in text
    assert "run-008 cost \\$40.00, 7 times as much a token" in text


def test_a_study_without_an_answer_says_what_would_settle_it(katas):
    katas.runs("plain", 100)
    katas.runs("tdd", 98)
    katas.json("findings")
    [answer] = [line for line in katas.read("findings.md").splitlines() if line.startswith("**Answer.**")]
    assert answer.startswith("**Answer.** None yet.") and answer.endswith("Check again at 12 replicates a cell.")


def test_one_effect_on_two_katas_is_one_finding_and_the_answer_gives_the_order_of_the_levels(katas):
    katas.study(factors="{workflow: [plain, tdd], kata_base: [life, claims]}", controls="{prompt: prose, model: small}")
    for kata, plain, tdd in [("life-prose", 30, 20), ("claims-prose", 900, 800)]:
        katas.runs("plain", plain, kata=kata, n=8)
        katas.runs("tdd", tdd, kata=kata, n=8)
    result = katas.json("findings")
    assert [one["title"] for one in result["findings"]] == ["Code Mass (APP) is lower with tdd on life and claims"]
    assert "- Means: 799.6 with tdd; 899.6 with plain." in result["answer"]
    assert "Every run has 1.000 for Correctness (external)." in result["answer"]


def test_the_answer_speaks_of_every_outcome_and_gives_the_means_where_it_finds_nothing(katas):
    katas.study(outcomes="[code_mass, total_tokens, lines_of_code, tests_passing, mutation_score]")
    for workflow, tokens in (("plain", 9_000), ("tdd", 1_000)):
        for n, mass in enumerate((100, 140, 80, 120, 60)):
            alike = {"lines_of_code": 10 + n, "tests_passing": True}
            katas.run(workflow, code_mass=mass + (workflow == "tdd"), total_tokens=tokens + n, **alike)
    answer = katas.json("findings")["answer"]
    assert answer.startswith(
        "No difference is established in the primary outcome, Code Mass (APP). "
        "Its mean ranges from 100.0 with plain to 101.0 with tdd."
    )
    assert (
        "No difference is established in `lines_of_code`. All runs are alike in Correctness (internal). "
        "No run has a value for `mutation_score`."
    ) in answer


def test_an_effect_of_a_paired_level_is_not_put_down_to_one_of_its_parts(katas):
    levels = "[{workflow: plain, model: small}, {workflow: tdd, model: small}, {workflow: solo, model: large}]"
    katas.study(factors=f"{{setup: {levels}}}", controls="{kata_base: life, prompt: prose}")
    for workflow, model, mass in [("plain", "small", 100), ("tdd", "small", 100), ("solo", "large", 50)]:
        katas.runs(workflow, mass, model=model)
    result = katas.json("findings")
    assert [one["title"] for one in result["findings"]] == ["Code Mass (APP) is lower with solo (large)"]
    assert "solo (large) differs from most other levels in `workflow` and `model`" in result["answer"]
    assert result["effects"][0]["levels"] == {"setup": "solo, large"}


def test_studies_with_one_chapter_number_get_different_ids(katas, clear):
    katas.project.write("research/elsewhere/2.6-other/findings.md", "## F-2.6.1 — Taken\n")
    assert katas.json("findings")["added"] == ["F-2.6.2.1"]
