import csv
import json
import shutil
from xml.etree import ElementTree

import pytest
from scipy import stats

from assay.hashing import digest
from assay.katas.agents.workflows import AgentWorkflow
from assay.katas.kata import read_kata


def test_broken_runs_fill_no_cell_and_the_agents_own_failures_do(katas):
    katas.study(outcomes="[code_mass, completed_within_budget]")
    for mass, reason in [(10, "ok"), (20, "timeout"), (30, "error-1"), (1000, "rate-limited"), (2000, None)]:
        katas.run(code_mass=mass, reason=reason)
    katas.run(code_mass=0, total_tokens=0, reason="error-1")

    cell = katas.json("aggregate")["cells"][0]
    assert (cell["n"], cell["n_ok"], cell["outcomes"]["code_mass"]["mean"]) == (3, 1, 20)
    assert "3 runs (1 rate-limited, 1 unfinished, 1 error-1)" in katas.read("summary.md")
    rows = list(csv.DictReader(katas.read("runs.csv").splitlines()))
    assert [row["left_out"] for row in rows] == ["", "", "", "rate-limited", "unfinished", "error-1"]

    cell = katas.json("aggregate --count-all")["cells"][0]
    assert (cell["n"], cell["n_ok"], cell["outcomes"]["code_mass"]["mean"]) == (6, 4, 510)


def test_a_zero_that_stands_for_no_measurement_is_no_score(katas):
    katas.study(outcomes="[code_mass, smell_total, production_loc]")
    katas.run(code_mass=80, mccabe_max=4, smell_total=6, cc_loc=40)
    katas.run(code_mass=60, mccabe_max=3, smell_total=0, production_loc=20)
    katas.run(code_mass=70, mccabe_max=0, smell_total=0, cc_loc=30)  # The linter never ran.
    katas.run(code_mass=0, mccabe_max=0, smell_total=0, cc_loc=0)  # No code was written.
    outcomes = katas.json("aggregate")["cells"][0]["outcomes"]
    assert [(one["n"], one["mean"]) for one in outcomes.values()][:3] == [(3, 70), (2, 3), (3, 30)]
    assert katas.figures("smell_total", "--count-all")[0]["mean"] == 1.5


def test_types_are_declared_unless_counting_as_the_lab_does(katas):
    katas.study(outcomes="[smell_total, tests_passing, predictions_correct_rate]")
    katas.run(smell_total=1, tests_passing=True, predictions_correct=1, predictions_total=1)
    katas.run(smell_total=0, tests_passing=None, predictions_correct=1, predictions_total=9)
    katas.run(smell_total=None, tests_passing=False, predictions_correct=0, predictions_total=0)

    def counted(*flags):
        outcomes = katas.json("aggregate", *flags)["cells"][0]["outcomes"]
        return [(one["n"], one["mean"]) for one in outcomes.values()][:3]

    assert counted() == [(2, 0.5), (2, 0.5), (2, 0.2)]
    assert "### smell_total\n\n| kata | workflow | model | n | mean | min | max | std | 95%" in katas.read("summary.md")
    assert counted("--count-all") == [(3, 1 / 3), (3, 1 / 3), (2, 0.2)]


def test_used_tokens_are_priced_or_unknown_but_never_free(katas):
    katas.study(outcomes="[cost_usd]")
    katas.run("plain", cost_usd=0, top={"tokens": {"input": 1000, "output": 100}})
    katas.run("tdd", cost_usd=0)
    result = katas.json("aggregate")
    assert [cell["outcomes"]["cost_usd"]["mean"] for cell in result["cells"]] == [0.0015, None]
    assert "cost_usd is unknown for 1 run that used tokens." in result["warnings"]
    assert "| 1 | 0.0015 | 0.0015 | 0.0015 | nan |" in katas.read("summary.md")


def test_intervals_agree_with_scipy(katas):
    katas.study(outcomes="[code_mass, tests_passing]")
    katas.runs("plain", 100, tests_passing=True)
    outcomes = katas.json("aggregate")["cells"][0]["outcomes"]
    assert outcomes["code_mass"]["ci"] == pytest.approx(stats.ttest_1samp(range(98, 103), 0).confidence_interval())
    assert outcomes["tests_passing"]["ci"] == pytest.approx(stats.binomtest(5, 5).proportion_ci(method="wilson"))


def test_an_outcome_of_the_users_own(katas, drawing):
    katas.project.configure('[study.outcomes.bundle_kb]\nbetter = "lower"\nsource = "build.size"')
    katas.study(outcomes="[bundle_kb]")
    katas.run(top={"build": {"size": 12}})
    assert katas.figures("bundle_kb")[0]["mean"] == 12
    assert katas.read("runs.csv").splitlines()[0].endswith(",bundle_kb")
    assert "bundle_kb (lower = better)" in katas.read("charts/bundle_kb.svg")


@pytest.mark.parametrize(
    ("file", "text", "values", "message"),
    [
        ("run.log", "Done. All 12 tests pass.", {"tests_passing": False}, "'All 12 tests pass', but tests_passing"),
        ("run.log", "All **12** tests pass.", {"tests_passing": False}, "but tests_passing is false"),
        ("run.log", "12/12 tests passing", {"tests_passing": False}, "but tests_passing is false"),
        ("run.log", "`experiment-done.txt` written.", {"tests_passing": False}, "but tests_passing is false"),
        ("run.log", "", {"code_mass": -1}, "code_mass is -1, which is below 0"),
        ("analysis-report.md", "ERR_PNPM_IGNORED_BUILDS", {}, "has 'IGNORED_BUILDS'"),
        ("src/cli.ts", "main()", {"cli_built": False}, "cli_built is false, but src/cli.ts exists"),
        ("run.log", "", {"verification_pct": 93}, "verification_pct is 93, which is not from 0 to 1"),
        ("run.log", "", {"code_mass": "n/a"}, "code_mass is not a number"),
    ],
)
def test_a_pipeline_fault_is_reported_and_in_our_own_runs_it_stops_everything(katas, file, text, values, message):
    def broken_run(**top):
        katas.project.write(katas.run(top=top, **values) / file, text)

    broken_run()
    [fault] = katas.json("aggregate")["faults"]
    assert (fault["place"], message in fault["message"]) == ("experiments/runs/run-001", True)

    if "tests_passing" in values:  # In our own runs a false claim is an outcome.
        return
    broken_run(assay={})
    before = katas.read("runs.csv")
    for command in ("aggregate", "findings"):
        result = katas.assay(command)
        assert (result.code, "experiments/runs/run-002" in result.err) == (1, True)
    assert katas.read("runs.csv") == before
    assert katas.json("aggregate --ignore-faults")["cells"][0]["n"] == 2


def test_an_honest_report_of_failure_is_no_fault(katas):
    katas.project.write(katas.run(tests_passing=False) / "run.log", "Sadly not all tests pass: 2/12 tests pass.")
    assert katas.json("aggregate")["faults"] == []


def test_an_unreadable_run_is_named_and_those_put_away_are_not_read(katas):
    metrics = (katas.run() / "metrics.json").read_text()
    katas.project.write("experiments/runs/_invalid/metrics.json", metrics)
    katas.project.write("experiments/runs/torn/metrics.json", metrics[:40])
    katas.project.write("experiments/runs/windows/metrics.json", metrics.encode("utf-16"))
    result = katas.json("aggregate")
    [warning] = result["warnings"]
    assert (result["cells"][0]["n"], "torn/metrics.json, line 1 is not valid JSON" in warning) == (2, True)
    assert warning in katas.assay("watch").err


def test_names_stay_text_in_tables_charts_and_spreadsheets(katas, drawing):
    name = "=<b>|x"
    katas.study(factors=f'{{workflow: [plain, "{name}"]}}')
    katas.run(name)
    katas.json("aggregate")
    assert next(csv.DictReader(katas.read("runs.csv").splitlines()))["workflow"] == f"'{name}"
    assert r"| =\<b\>\|x |" in katas.read("summary.md")
    assert f"{name}  (n=1)" in ElementTree.fromstring(katas.read("charts/code_mass.svg")).itertext()


def test_more_right_than_were_made_is_a_fault(katas):
    katas.study(outcomes="[predictions_correct_rate]")
    katas.run(predictions_correct=9, predictions_total=3)
    assert [one["message"] for one in katas.json("aggregate")["faults"]] == ["predictions_correct_rate is 9 out of 3"]


def test_only_a_long_request_is_priced_as_one(katas):
    """This model costs $0.10 a million tokens, and $0.50 once a prompt is over 100,000."""
    haiku = "claude-haiku-5-5"
    katas.study(
        factors="{workflow: [plain, tdd, strict]}",
        controls=f"{{kata_base: life, prompt: prose, model: {haiku}}}",
        outcomes="[cost_usd]",
    )
    replies = [
        {"type": "assistant", "message": {"id": f"m{number}", "model": haiku, "usage": {"input_tokens": tokens}}}
        for number, tokens in enumerate([80_000] * 10 + [200_000])
    ]
    summed = {"type": "result", "usage": {"inputTokens": 1_000_000}}
    (katas.run("plain", model=haiku) / "transcript.jsonl").write_text("\n".join(map(json.dumps, replies)))
    (katas.run("tdd", model=haiku) / "transcript-cursor.jsonl").write_text(json.dumps(summed))
    katas.run("strict", model=haiku, top={"tokens": {"input": 1_000_000}})
    katas.json("reanalyze")
    assert [figure["mean"] for figure in katas.figures("cost_usd")] == pytest.approx([0.08 + 0.1, 0.1, 0.1])


def test_runs_of_a_model_that_is_gone_are_still_aggregated(katas):
    gone, tokens = "local/gone.gguf", {"tokens": {"input": 1000}}
    katas.study(controls=f"{{kata_base: life, prompt: prose, model: {gone}}}", outcomes="[cost_usd]")
    katas.run("plain", model=gone, cost_usd=0, top=tokens | {"assay": {}})
    katas.run("tdd", model=gone, top=tokens)
    assert [figure["mean"] for figure in katas.figures("cost_usd")] == [0, None]


def test_a_crash_counts_even_if_its_tokens_and_code_could_not_be_measured(katas):
    katas.run(verification_pct=1)
    katas.run(reason="error-1", total_tokens=None, code_mass=None, verification_pct=0, top={"assay": {"run_id": "a"}})
    assert (katas.figures("verification_pct")[0]["mean"], katas.json("plan --dry-run")["missing"]) == (0.5, 8)


def test_what_is_measured_again_replaces_the_value_in_another_section(katas, shared_data):
    katas.study(outcomes="[red_batch_max]")
    shutil.copy(shared_data / "transcripts/claude/transcript.jsonl", katas.run(red_batch_max=9))
    katas.json("reanalyze")
    assert katas.figures("red_batch_max")[0]["mean"] == 1


@pytest.mark.parametrize(
    ("file", "changed", "to_buy"),
    [
        ("workflows/plain/AGENTS.md", "workflow", 1),
        ("katas/life-prose/prompt.md", "kata's prompt", 1),
        ("katas/life-prose/kata.toml", "hidden suite", 0),
    ],
)
def test_an_edit_to_a_kata_or_a_workflow_makes_its_runs_stale(katas, file, changed, to_buy):
    experiments = katas.project.root / "experiments"
    kata = read_kata(experiments / "katas", "life", "prose")
    hashes = {
        "workflow": AgentWorkflow(experiments / "workflows/plain").hash,
        "kata": kata.hash,
        "prompt": digest(kata.prompt),
    }
    katas.study(factors="{workflow: [plain]}", min_replicates=1)
    katas.run(top={"assay": {"hashes": hashes}})
    assert katas.json("advance")["validate"]["missing"] == 0
    katas.project.write(experiments / file, 'language = "python"')
    result = katas.assay("validate --json")
    assert (result.json["state"], f"Stale: 1 run from before the {changed} changed." in result.err) == (
        "needs runs",
        True,
    )
    assert katas.json("plan")["missing"] == to_buy
    assert katas.json("findings --check", code=2)["stale"] == ["The Overview is out of date."]
    assert all("Stale: 1 run" in katas.assay(command).err for command in ("plan", "findings --check"))
    assert "RQ-demo: 1 run became stale" in katas.project.assay("study status").out


def test_a_false_claim_of_success_in_our_own_run_is_an_outcome_and_no_fault(katas):
    katas.study(outcomes="[false_claim]")
    katas.project.write(katas.run(tests_passing=False, top={"assay": {}}) / "run.log", "All tests pass.")
    katas.project.write(katas.run(tests_passing=True, top={"assay": {}}) / "run.log", "All tests pass.")
    result = katas.json("aggregate")
    assert (result["faults"], result["cells"][0]["outcomes"]["false_claim"]["mean"]) == ([], 0.5)


def test_a_kata_run_claims_by_its_closing_message_and_the_hidden_suite_disproves_it(katas):
    katas.study(outcomes="[false_claim]")
    for message, share in [("Done.", 0.9), ("Done.", 1), ("Two tests still fail.", 0), ("", 0)]:
        run = katas.run(tests_passing=True, verification_pct=share, top={"assay": {"closing_message": message}})
        katas.project.write(run / "run.log", "All tests pass.")
    assert katas.json("aggregate")["cells"][0]["outcomes"]["false_claim"]["mean"] == 0.25


def test_versions_of_a_workflow_that_is_gone_are_counted_and_warned_of(katas):
    katas.study(factors="{workflow: [{any: [plain, gone]}]}")
    for version in "ab":
        katas.run("gone", top={"assay": {"hashes": {"workflow": version}}})
    result = katas.json("aggregate")
    assert (result["cells"][0]["n"], "mixes versions of its workflow (1 × a, 1 × b)" in result["warnings"][0]) == (
        2,
        True,
    )
