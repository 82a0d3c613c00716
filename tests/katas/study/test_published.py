"""Against the runs and the published tables of a real lab."""

import csv
import json
import re

import pytest

STUDIES = [
    *("RQ-architecture-axis-opus5", "RQ-harness-requesty", "RQ-kata-sphinx-prompt-sensitivity"),
    *("RQ-model-novel-oc", "RQ-model-novel-pi", "RQ-model-quality-cc-vs-pi", "RQ-model-quality-cursor"),
    *("RQ-refactor-vocab-v62", "RQ-tdd-quality"),
]


@pytest.fixture
def real(project, shared_data):
    source = shared_data / "lab"
    for readme in source.glob("research/*/*/README.md"):
        project.write(readme.relative_to(source), readme.read_bytes())
    (project.root / "experiments").mkdir()
    (project.root / "experiments/runs").symlink_to(source / "experiments/runs")
    for kind in ("katas", "workflows"):
        for name in (source / f"experiments/{kind}.txt").read_text().split():
            (project.root / "experiments" / kind / name).mkdir(parents=True, exist_ok=True)
    return project


def published(shared_data, *path):
    with shared_data.joinpath("lab/expected", *path).open() as file:
        return list(csv.DictReader(file))


def as_published(text):
    return pytest.approx(float(text), abs=0.00501 + 5e-6 * float(text)) if text not in {"", "nan"} else None


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.slow
def test_count_all_reproduces_every_published_figure(real, shared_data, study):
    result = real.json("study aggregate --count-all", study)
    cells = {";".join(f"{k}={v}" for k, v in sorted(cell["factors"].items())): cell for cell in result["cells"]}
    means, rates, counts = (published(shared_data, folder, f"{study}.csv") for folder in ("", "rates", "coverage"))
    assert means and rates and counts
    for row in counts:
        assert (cells[row["cell"]]["n"], cells[row["cell"]]["n_ok"]) == (int(row["n"]), int(row["n_ok"])), row
    for row in means:
        ours = cells[row["cell"]]["outcomes"][row["outcome"]]
        assert (ours["n"], ours["mean"], ours["std"]) == (int(row["n"]), *map(as_published, (row["mean"], row["std"])))
    for row in rates:
        ours = cells[row["cell"]]["outcomes"][row["outcome"]]
        assert [ours[key] for key in ("n", "numerator", "denominator")] == [
            int(row[key]) for key in ("n", "numerator", "denominator")
        ], row
        assert round(100 * ours["mean"], row["kind"] == "pooled") == float(row["rate_pct"]), row


def test_the_files_have_the_labs_layout(real):
    real.json("study aggregate --count-all RQ-tdd-quality")
    [folder] = real.root.glob("research/*/4.1-*")
    header, *rows = csv.reader((folder / "runs.csv").read_text().splitlines())
    assert (len(header), header[:3], len(rows)) == (56, ["kata", "workflow", "cell_workflow"], 103)
    assert [row[7] for row in rows] == sorted(row[7] for row in rows)
    summary = (folder / "summary.md").read_text()
    assert "| v3-basic-tdd | opus-4-7-portkey-no-thinking | 5 | 992.4 | " in summary
    assert "e+07 |" in summary
    assert "### tdd_cycles\n\nThere is no outcome of this name." in summary


def test_crashes_before_any_work_fill_no_cell(real):
    plan = real.json("study plan --dry-run RQ-model-novel-oc")
    assert (plan["cells"], plan["missing"]) == (8, 2)
    states = {study["id"]: study["state"] for study in real.json("study status")["studies"]}
    assert {id for id, state in states.items() if state == "needs runs"} == {
        "RQ-model-novel-oc",
        "RQ-model-quality-cursor",
    }


def test_misspelt_outcomes_are_named_with_their_lines(real):
    problems = real.json("study validate RQ-tdd-quality", code=2)["problems"]
    assert [problem["line"] for problem in problems if problem["fatal"]] == [41, 42, 43, 44]
    assert real.json("study validate RQ-model-quality-cc-vs-pi")["target_runs"] == 20


def test_another_harness_is_planned_under_the_name_that_it_knows(real):
    for name, harness in [("v6.2-with-why-cleaned", "claude"), ("v6.2-with-why-cleaned-pi", "pi")]:
        (real.root / f"experiments/workflows/{name}/.{harness}").mkdir()
    [readme] = real.root.glob("research/*/1.2-harness-requesty/README.md")
    readme.write_text(readme.read_text().replace("min_replicates: 5", "min_replicates: 6"))
    real.json("study plan RQ-harness-requesty")
    plan = json.loads((real.root / "experiments/batch-plans/rq-harness-requesty-fill.json").read_text())
    models = {run["workflow"].removeprefix("v6.2-with-why-cleaned"): run["model"] for run in plan["runs"]}
    assert models == {"": "opus-4-8-requesty", "-oc": "opus-4-8-requesty", "-pi": "opus-4-8"}


@pytest.mark.slow
def test_a_lab_with_no_settings_file_goes_from_question_to_checked_findings(real, monkeypatch):
    (real.root / "assay.toml").unlink()
    monkeypatch.chdir(real.root / "research")
    findings = real.json("study advance RQ-kata-sphinx")["findings"]
    assert "Correctness (external) is lower with prose" in [finding["title"] for finding in findings["findings"]]
    # The small kata is cheaper because it is small, and that is no finding.
    assert {e["outcome"] for e in findings["effects"] if "kata_base" in e["levels"]} <= {
        "verification_pct",
        "tests_passing",
    }
    assert real.json("study findings --check RQ-kata-sphinx")["stale"] == []


ANSWERS = {
    "RQ-architecture-axis-opus5": (
        7,
        "`cc_avg_loc_per_function` on claim-office ranges from 3.43 with v6.6-lab-split-cc to 11.0",
    ),
    "RQ-harness-requesty": (2, "Every run has 100% for the primary outcome, Correctness (internal)."),
    "RQ-kata-sphinx-prompt-sensitivity": (1, "With prose, Correctness (external) is 0.766 lower"),
    "RQ-model-novel-oc": (2, "Correctness (external) ranges from 0.040 with minimax-m2-7 to 1.000"),
    "RQ-model-novel-pi": (5, "Correctness (external) ranges from 0.000 with qwen3-235b and qwen3-235b-no-thinking"),
    "RQ-model-quality-cc-vs-pi": (2, "No difference is established in the primary outcome, `cognitive_max`."),
    "RQ-model-quality-cursor": (2, "No difference is established in the primary outcome, Code Mass (APP)."),
    "RQ-refactor-vocab-v62": (1, "With v6.2.1-refactor-vocab on claim-office, Correctness (external) is 0.732 lower"),
    "RQ-tdd-quality": (7, "Code Mass (APP) on claim-office ranges from 621.6 with v4.1-testlist-scope-fix to 992.4"),
}
ALSO_SAID = {
    "RQ-architecture-axis-opus5": [
        "With v3-basic-tdd on claim-office, `cc_avg_loc_per_function` is 5.56 higher",
        "The order is the same for opus-5-no-thinking and opus-4-7-no-thinking.",
        "`total_tokens` and `cost_usd` are also lower with v3-basic-tdd.",
        "If the workflow marks no phases, its cycles and refactorings were not counted.",
        "For `cost_usd`, opus-4-7-no-thinking could be compared only within v3-basic-tdd.",
    ],
    "RQ-model-novel-oc": ["With minimax-m2-7, Correctness (external) is 0.877 lower"],
    "RQ-model-novel-pi": [
        "With qwen3-235b-no-thinking, Correctness (external) is 0.780 lower",
        "— Correctness (external) is lower with qwen3-235b and qwen3-235b-no-thinking\n",
    ],
    "RQ-tdd-quality": [
        "With v3-basic-tdd on claim-office, Code Mass (APP) is 213.0 higher",
        "v2-iterative (prose) differs from most other levels in `workflow` and `prompt`",
        "No run has a value for `tdd_cycles`, `refactorings`, `prediction_accuracy` or",
    ],
}


@pytest.mark.slow
def test_every_study_opens_with_its_answer_and_has_few_findings_with_their_caveats(real):
    results = {study: real.json("study findings", study) for study in STUDIES}
    texts = {study: (real.root / result["path"]).read_text() for study, result in results.items()}
    for study, (findings, opening) in ANSWERS.items():
        assert (
            texts[study].index("**Question.**") < texts[study].index(f"**Answer.** {opening}") < texts[study].index("|")
        )
        assert len(results[study]["findings"]) == findings, study
        assert [words for words in ALSO_SAID.get(study, ()) if words not in texts[study]] == []
    bounded = [
        one
        for one in results["RQ-model-novel-pi"]["effects"]
        if one["outcome"] in {"verification_pct", "tests_passing"}
    ]
    assert [-1 <= one["ci"][0] < one["ci"][1] <= 1 for one in bounded] == [True, True]
    ids = [finding["id"] for result in results.values() for finding in result["findings"]]
    assert len(ids) == len(set(ids))
    assert "often count a message several times" in results["RQ-harness-requesty"]["answer"]
    assert re.search(r"cost \\\$40\.\d\d, \d+ times as much a token", texts["RQ-model-quality-cc-vs-pi"])
    for row in texts["RQ-model-novel-pi"].splitlines():  # Of two equal means that pass the gate, both win or neither.
        assert not ("**0.400 ± 0.894** 🏆" in row and "| 0.400 ± 0.548 |" in row)
