import json
import shutil

import pytest

PLAN = "experiments/batch-plans/rq-demo-fill.json"


def test_only_what_is_missing_is_planned_with_the_emptiest_cells_first(katas):
    katas.study(factors="{workflow: [plain, {any: [tdd, strict]}, old]}", min_replicates=3)
    katas.run("plain", cost_usd=2, duration_seconds=100)
    katas.run("plain", reason="timeout", cost_usd=4, duration_seconds=300)
    katas.run("strict", reason="rate-limited", cost_usd=50)
    katas.run("tdd", reason=None)
    plan = katas.json("plan --dry-run")
    assert (plan["cells"], plan["missing"], plan["estimate_usd"], plan["estimate_seconds"]) == (3, 4, 12, 800)
    assert plan["not_planned"] == [{"factors": {"workflow": "old"}, "reason": "old is archived"}]
    assert not (katas.project.root / PLAN).exists()

    katas.json("plan")
    first = (katas.project.root / PLAN).read_text()
    assert json.loads(first)["runs"] == [
        {"kata": "life-prose", "workflow": workflow, "model": "small"} for workflow in ("tdd", "tdd", "plain", "tdd")
    ]
    katas.json("plan")
    assert (katas.project.root / PLAN).read_text() == first

    katas.runs("plain", 100, n=1)
    katas.runs("strict", 100, n=3)
    assert katas.json("plan")["missing"] == 0
    assert json.loads((katas.project.root / PLAN).read_text())["runs"] == []


def test_a_run_that_only_awaits_measuring_costs_nothing_more(katas):
    katas.study(factors="{workflow: [plain]}", min_replicates=3)
    katas.run("plain", cost_usd=2)
    katas.run("plain", cost_usd=2, top={"analyze_status": "pending", "assay": {"replicate": 2}})
    plan = katas.json("plan --dry-run")
    assert (plan["missing"], plan["estimate_usd"], katas.json("run --dry-run")["estimate_usd"]) == (2, 2, 2)


def test_another_models_cost_is_no_estimate(katas):
    katas.run("plain", model="large", cost_usd=9, duration_seconds=30)
    plan = katas.json("plan --dry-run")
    assert (plan["estimate_usd"], plan["estimate_seconds"]) == (None, 300)


def test_a_pooled_model_is_planned_under_a_name_that_the_harness_knows(katas):
    katas.project.configure('[study.models.small-cc]\nmodel = "haiku"\nharnesses = ["claude"]')
    katas.project.write("experiments/workflows/tdd/.pi/AGENTS.md", "")
    katas.study(controls="{kata_base: life, prompt: prose, model: {any: [small-cc, small]}}", min_replicates=1)
    assert [run["model"] for run in katas.json("plan")["runs"]] == ["small-cc", "small"]


@pytest.mark.parametrize("command", ["run", "advance"])
def test_without_a_sandbox_katas_are_planned_but_not_run(katas, monkeypatch, command):
    monkeypatch.setenv("PATH", "")
    assert "install bubblewrap" in katas.json(f"{command} --yes", code=2)["error"]
    assert not (katas.project.root / "experiments/runs").exists()
    assert katas.json("run --dry-run")["planned"] == 10


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("workflows/tdd/workflow.toml", 'harness = "cloude"', "Did you mean 'claude'?"),
        ("workflows/tdd/workflow.toml", 'harness = "cursor"', "give its command under [harnesses.cursor]"),
        ("katas/life-prose/prompt.md", "", "prompt.md is empty"),
    ],
)
def test_what_would_keep_a_run_from_starting_is_found_before_any_does(katas, file, text, said):
    katas.project.write(f"experiments/{file}", text)
    assert said in katas.json("run --dry-run", code=2)["error"]


def test_an_old_transcript_is_counted_again_by_message(katas, shared_data):
    folder = katas.run(total_tokens=5_335_286, cost_usd=0)
    shutil.copy(shared_data / "transcripts/claude/transcript.jsonl", folder)
    assert katas.json("reanalyze")["measured"] == 1
    katas.study(outcomes="[total_tokens, code_mass]")
    assert [katas.figures(name)[0]["mean"] for name in ("total_tokens", "code_mass")] == [3_105_238, 100]
    assert "5335286" in (folder / "earlier-metrics/1.json").read_text()
    assert katas.json("reanalyze")["measured"] == 0
    katas.run()
    analysers, tokens = katas.json("aggregate")["warnings"]
    assert "mixes analysers" in analysers and "did not count the tokens and cost of 1 run" in tokens


def test_tokens_that_leave_out_subagents_are_flagged(katas, shared_data):
    shutil.copy(shared_data / "transcripts/cursor/transcript-cursor.jsonl", katas.run())
    katas.study(outcomes="[total_tokens]")
    katas.json("reanalyze")
    assert "too low for 1 run" in katas.json("aggregate")["warnings"][0]


def test_watching_shows_finished_runs_beside_their_correctness_and_ranks_nothing(katas):
    katas.study(outcomes="[code_mass, cognitive_max, mccabe_max, smell_total, cost_usd]")
    katas.runs("plain", 100, cognitive_max=9, mccabe_max=5, smell_total=2, cost_usd=1)
    katas.run("tdd", code_mass=7, verification_pct=0)
    katas.run("tdd", code_mass=9999, reason=None)
    shown = katas.assay("watch").out
    assert shown.startswith("[6/10] RQ-demo: not running")
    headers = [line for line in shown.splitlines() if "finished  " in line]
    assert len(headers) == 2 and all("verification_pct" in header for header in headers)
    assert next(line for line in shown.splitlines() if "tdd" in line).split()[:4] == ["tdd", "1", "0.000", "7.00"]
    assert shown.count("too few runs to rank") == 2
    assert "1 unfinished" in shown


def test_a_pooled_workflow_is_planned_under_a_name_that_exists(katas):
    katas.study(factors="{workflow: [{any: [gone, old, tdd]}]}", min_replicates=1)
    assert [run["workflow"] for run in katas.json("plan")["runs"]] == ["tdd"]


def test_a_run_is_estimated_as_its_plan_is_when_one_model_is_embedded(katas):
    katas.project.write("own.gguf", b"GGUF")
    katas.study(
        factors="{model: [small, local/own.gguf]}", controls="{kata_base: life, prompt: prose, workflow: plain}"
    )
    katas.run(cost_usd=2)
    assert [katas.json(f"{command} --dry-run")["estimate_usd"] for command in ("plan", "run")] == [8, 8]
