import re

import pytest


def overview(katas):
    katas.json("findings")
    return katas.read("findings.md").partition("<!-- /assay")[0]


def rows(katas, label="Code Mass (APP)"):
    """Each table's row for an outcome, without its deviations."""
    lines = (line for line in overview(katas).splitlines() if line.startswith(f"| {label}"))
    return [[re.sub(r" ± [\d.]+", "", cell).strip() for cell in line.split("|")[2:-1]] for line in lines]


@pytest.fixture
def three(katas):
    katas.study(factors="{workflow: [plain, tdd, strict]}")

    def with_runs(*cells):
        for workflow, cell in zip(("plain", "tdd", "strict"), cells, strict=True):
            centre, keys = cell if isinstance(cell, tuple) else (cell, {})
            katas.runs(workflow, centre, **keys)
        return rows(katas)[0]

    return with_runs


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ((90, 50, 70), ["90.0", "**50.0** 🏆", "70.0"]),
        ((51, 50, 70), ["**51.0** 🏆", "**50.0** 🏆", "70.0"]),
        ((51, 50, 51), ["51.0", "50.0", "51.0"]),
        ((50, 50, 50), ["50.0", "50.0", "50.0"]),
        ((90, (50, {"verification_pct": 0.9}), 70), ["90.0", "**50.0** 🏆", "70.0"]),
        ((90, (50, {"verification_pct": 0.89}), 70), ["90.0", "50.0", "70.0"]),
        (((51, {"verification_pct": 0}), 50, 70), ["51.0", "**50.0** 🏆", "70.0"]),
        ((90, (52, {"n": 1}), 70), ["90.0", "50.0 †", "70.0"]),
    ],
    ids=["best", "tie", "all near", "identical", "at the gate", "best is gated", "near but gated", "too few runs"],
)
def test_who_wins(three, cells, expected):
    assert three(*cells) == expected


def test_correctness_is_not_gated_and_higher_wins(katas, three):
    three(*((100, {"verification_pct": share}) for share in (0.2, 0.6, 0.4)))
    assert rows(katas, "Correctness (external), higher = better") == [["0.200", "**0.600** 🏆", "0.400"]]
    assert "at least 0.90. Below that: plain; tdd; strict." in overview(katas)


def test_a_study_that_does_not_ask_about_correctness_is_not_gated(katas):
    katas.study(outcomes="[code_mass]")
    katas.runs("plain", 90)
    katas.runs("tdd", 50, verification_pct=0)
    assert rows(katas) == [["90.0", "**50.0** 🏆"]]


@pytest.mark.parametrize("declared_in", ["frontmatter", "workflow folder"])
def test_a_lead_from_skipped_work_is_in_parentheses_and_the_next_cell_wins(katas, three, declared_in):
    if declared_in == "frontmatter":
        skipped = "[{cells: {workflow: tdd}, outcomes: [code_mass], reason: no refunds}]"
        katas.study(factors="{workflow: [plain, tdd, strict]}", skipped_work=skipped)
    else:
        katas.project.write("experiments/workflows/tdd/workflow.toml", 'skipped_work = "no refunds"')
    assert three(90, 50, 70) == ["90.0", "(50.0)", "**70.0** 🏆"]
    assert "tdd leads by work that it skipped (no refunds): Code Mass (APP)." in overview(katas)


def test_katas_of_different_sizes_never_compete(katas):
    katas.study(factors="{kata_base: [life, claims], workflow: [plain, tdd]}", controls="{prompt: prose, model: small}")
    for kata, plain, tdd in [("life-prose", 20, 30), ("claims-prose", 900, 800)]:
        katas.runs("plain", plain, kata=kata)
        katas.runs("tdd", tdd, kata=kata)
    assert rows(katas) == [["**20.0** 🏆", "30.0"], ["900.0", "**800.0** 🏆"]]

    katas.study(factors="{kata_base: [life, claims]}", controls="{prompt: prose, model: small, workflow: plain}")
    assert rows(katas) == [["20.0", "900.0"]]
    assert "Context, not a contest" in overview(katas)


def test_no_trophy_crosses_the_test_list_boundary(katas):
    keys = {"factors": "{workflow: [plain, tdd, strict]}", "outcomes": "[skip_events, red_batch_max]"}
    katas.study(**keys)
    for workflow, skips, batch in [("plain", 30, 2), ("tdd", 20, 3), ("strict", 10, 4)]:
        katas.runs(workflow, skips, outcome="skip_events", red_batch_max=batch)
    assert rows(katas, "`skip_events`") == [["30.0"], ["20.0"], ["10.0"]]  # Nobody has said which side each is on.

    for workflow, writes_one in [("plain", "true"), ("tdd", "true"), ("strict", "false")]:
        katas.project.write(f"experiments/workflows/{workflow}/workflow.toml", f"test_list = {writes_one}")
    assert rows(katas, "`skip_events`") == [["30.0", "**20.0** 🏆"], ["10.0"]]
    assert rows(katas, "`red_batch_max`") == [["**2.00** 🏆", "3.00", "4.00"]]
    assert "with a test list: plain, tdd; without a test list: strict" in katas.assay("aggregate").err

    katas.study(**keys, test_list="[plain]")
    assert rows(katas, "`skip_events`") == [["30.0"], ["20.0", "**10.0** 🏆"]]


def test_large_counts_take_a_suffix_that_their_deviation_shares(katas):
    katas.study(outcomes="[total_tokens]", min_replicates=2)
    for workflow, tokens in [("plain", 44_000_000), ("plain", 44_800_000), ("tdd", 52_000), ("tdd", 53_000)]:
        katas.run(workflow, total_tokens=tokens)
    assert "| 44.4 M ± 0.6 M | **52.5 k ± 0.7 k** 🏆 |" in overview(katas)


def test_a_cell_that_was_never_verified_does_not_pass_a_gate_that_its_rivals_face(katas, three):
    assert three(90, (50, {"verification_pct": None}), 70) == ["90.0", "50.0", "70.0"]
    assert "Not measured, and so barred: tdd." in overview(katas)


def test_a_kata_without_a_suite_is_not_gated(katas):
    katas.study(factors="{kata_base: [life, claims], workflow: [plain, tdd]}", controls="{prompt: prose, model: small}")
    for kata, correct in [("life-prose", None), ("claims-prose", 1)]:
        katas.runs("plain", 90, kata=kata, verification_pct=correct)
        katas.runs("tdd", 50, kata=kata, verification_pct=correct)
    assert rows(katas) == [["90.0", "**50.0** 🏆"]] * 2


def test_equal_means_win_or_lose_together(katas):
    katas.study(factors="{workflow: [a, b, c, d]}")
    for workflow, masses in zip("abcd", ([10] * 5, [0, 0, 0, 0, 100], [19, 20, 20, 20, 21], [500] * 5), strict=True):
        for mass in masses:
            katas.run(workflow, code_mass=mass + 1)
    assert ["🏆" in cell for cell in rows(katas)[0]] == [True, True, True, False]


def test_the_gate_makes_no_winner_of_a_cell_that_is_no_better_than_the_barred_one(katas):
    katas.runs("plain", 50)
    katas.runs("tdd", 51, verification_pct=0)
    assert rows(katas) == [["50.0", "51.0"]]
