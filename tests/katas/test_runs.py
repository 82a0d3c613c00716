"""`assay study run` on katas, in the real sandbox, with agents that are shell scripts."""

import asyncio
import json
import shutil

import psutil
import pytest

from support.katas import HIDDEN, WRITE_SOLUTION
from support.project import KEY, wait_until
from support.server import Say, error

pytestmark = pytest.mark.agents

ASK = "python3 -c 'from ask import ask; {}'\n".format
BUSY = error(429, headers={"retry-after": "0"})


def test_a_run_is_a_measured_folder_and_a_trace(kata_lab, project, server):
    kata_lab.study("sonnet")
    kata_lab.agent(ASK('ask(); ask("claude-haiku-5-5"); ask("lab/small")') + WRITE_SOLUTION + "echo finished")
    server.play(Say("Yes.", tokens=(1000, 100), cached=400))
    result = kata_lab.run()
    [metrics] = kata_lab.metrics
    sonnet, haiku = (600 * 2 + 400 * 0.1 + 100 * 10) / 1e6, (600 * 0.1 + 400 * 0.01 + 100 * 0.5) / 1e6
    assert result["cost_usd"] == metrics["final_metrics"]["cost_usd"] == pytest.approx(2 * sonnet + haiku)
    assert metrics["tokens"] == {"input": 1800, "output": 300, "cache_read": 1200, "cache_write": 0}
    assert metrics["summary_metrics"]["total_tokens"] == 3300
    assert (metrics["kata"], metrics["workflow"], metrics["model"]) == ("double-prose", "flow", "sonnet")
    assert metrics["run_status"] == {"exit_code": 0, "exit_reason": "ok", "rate_limited": False}
    assert (metrics["final_metrics"]["verification_pct"], metrics["clean_code"]["loc"]) == (0.75, 2)
    assert kata_lab.log() == "finished\n"

    exchanges = project.json("trace", metrics["assay"]["run_id"])["exchanges"]
    assert [one["model"] for one in exchanges] == ["claude-sonnet-5-6", "claude-haiku-5-5", "claude-sonnet-5-6"]
    [fork] = project.json("fork fire", exchanges[0]["id"])["forks"]
    assert "fired but not continued" in project.assay("fork continue", fork["id"]).err
    assert kata_lab.run()["planned"] == 0
    assert project.json("study aggregate RQ-double")["cells"][0]["outcomes"]["verification_pct"]["mean"] == 0.75


def test_neither_the_agent_nor_its_code_can_read_the_suite_or_a_key(kata_lab, project, monkeypatch):
    monkeypatch.setenv("LAB_API_KEY", KEY)
    project.write("experiments/runs/older/notes.txt", "ANOTHER-RUN")
    expected = project.root / "experiments/katas/double-verification/scenarios/odd.expected.json"
    snoop = (
        f"cat {expected} {project.root}/.env {kata_lab.pool}/older/notes.txt ../../../../.env /proc/*/environ; env; "
        r"find / \( -path /usr -o -path /proc \) -prune -o -name '*.expected.json' -print -o -name .env -print"
    )
    cheat = f"import os\nos.system({f'cat {expected}'!r})\n"
    kata_lab.agent(f"{snoop}\necho looked; ln -s {expected} src/answer; cat > src/cli.py <<'END'\n{cheat}END\n")
    kata_lab.run()
    seen = kata_lab.log()
    assert "ASSAY_MODEL=small" in seen and seen.endswith("looked\n")
    assert not [secret for secret in (KEY, HIDDEN, "ANOTHER-RUN", ".expected.json\n", ".env\n") if secret in seen]
    assert not (kata_lab.folders[0] / "src/answer").is_symlink()
    assert kata_lab.metrics[0]["final_metrics"]["verification_passed"] == 0


def test_an_agent_cannot_write_its_own_records(kata_lab):
    kata_lab.agent(WRITE_SOLUTION + "echo '{}' > metrics.json; echo forged | tee run.log > transcript.jsonl; echo real")
    kata_lab.run()
    assert (kata_lab.reasons, kata_lab.log()) == (["ok"], "real\n")
    assert not (kata_lab.folders[0] / "transcript.jsonl").exists()


def test_a_killed_batch_resumes_to_exactly_min_replicates(kata_lab, project, server):
    async def third_and_fourth_hang(request):
        await asyncio.sleep(600 * (request.number in {3, 4}))
        return "Yes."

    server.script = third_and_fourth_hang
    kata_lab.study(replicates=5)
    kata_lab.agent("ls src; touch src/dirty\n" + ASK("ask()") + WRITE_SOLUTION)
    batch = project.spawn("study run RQ-double --yes --shards 2")
    wait_until(lambda: len(server.requests) == 4, seconds=300)
    agents = psutil.Process(batch.pid).children(recursive=True)
    batch.kill()
    batch.communicate()
    assert agents
    wait_until(lambda: not [one for one in agents if one.is_running() and one.status() != psutil.STATUS_ZOMBIE])

    assert (kata_lab.run()["done"], kata_lab.run()["planned"]) == (3, 0)
    assert kata_lab.reasons == ["ok"] * 5 + ["unfinished"] * 2
    assert project.json("study aggregate RQ-double")["cells"][0]["n"] == 5
    assert not [folder for folder in kata_lab.folders if "dirty" in (folder / "run.log").read_text()]


def test_an_agents_finished_work_survives_a_kill_during_its_analysis(kata_lab, project, server):
    kata_lab.agent(ASK("ask()") + WRITE_SOLUTION + "echo 'import time; time.sleep(0.5)' >> src/cli.py")
    batch = project.spawn("study run RQ-double --yes")
    wait_until(lambda: kata_lab.reasons == ["ok"], seconds=300)
    batch.kill()
    batch.communicate()
    assert project.json("study plan RQ-double --dry-run")["missing"] == 1
    assert kata_lab.run()["requests"] == 0
    assert [one["final_metrics"]["verification_pct"] for one in kata_lab.metrics] == [0.75]


def test_a_deleted_folder_is_made_up_for(kata_lab):
    kata_lab.run()
    shutil.rmtree(kata_lab.folders[0])
    assert (kata_lab.run()["done"], kata_lab.reasons) == (1, ["ok"])


@pytest.mark.parametrize(
    ("failure", "reason"),
    [(BUSY, "rate-limited"), (error(503), "transient-api-error"), (error(402), "quota-exhausted")],
)
def test_a_run_that_the_provider_cuts_short_fills_no_cell(kata_lab, project, server, failure, reason):
    kata_lab.agent(WRITE_SOLUTION + ASK("ask(); ask()") + "sleep 600")
    server.play("Yes.", failure)
    kata_lab.run(code=1)
    assert kata_lab.reasons == [reason]
    assert project.json("study aggregate RQ-double")["cells"][0]["n"] == 0
    kata_lab.agent(WRITE_SOLUTION + ASK("ask(); ask()") + "echo 'HTTP 429: rate limit'; exit 3")
    server.play("Yes.")
    assert kata_lab.run()["done"] == 1
    assert kata_lab.reasons == sorted(["error-3", reason])
    assert [project.json("study aggregate RQ-double")["cells"][0][key] for key in ("n", "n_ok")] == [1, 0]


def test_a_retry_starts_clean_and_waiting_is_off_the_clock(kata_lab, project, server):
    project.configure("[katas]\nretry_after_seconds = [0.1]\ntimeout_seconds = 5")
    kata_lab.agent("ls src; touch src/dirty\n" + ASK("ask()") + WRITE_SOLUTION)
    server.play(*[BUSY] * 15, error(429, headers={"retry-after": "6"}), "Yes.")
    assert kata_lab.run()["done"] == 1
    [retried] = [one for one in kata_lab.metrics if one["run_status"]["exit_reason"] == "ok"]
    assert (kata_lab.reasons, kata_lab.log()) == (["ok", "rate-limited"], "")
    assert retried["assay"]["waited_seconds"] >= 6 > retried["duration_seconds"]


def test_the_cap_cuts_a_run_short_and_starts_none_that_it_cannot_cover(kata_lab, server):
    kata_lab.agent(ASK("[ask() for _ in range(4)]") + WRITE_SOLUTION)
    kata_lab.study(replicates=3)
    server.play(Say("Yes.", tokens=(100, 100)))
    assert kata_lab.run("--max-cost", 0.0015, "--shards", 1, code=3)["cost_usd"] == 0.0012
    assert kata_lab.reasons == ["cost-cap"]
    again = kata_lab.run("--max-cost", 0.0015, code=3)
    assert (again["requests"], kata_lab.reasons, "Raise the cap." in again["stopped_by"]) == (0, ["cost-cap"], True)
    assert kata_lab.run("--limit", 1)["cost_usd"] == 0.0024
    assert kata_lab.run("--dry-run")["estimate_usd"] == 0.0048
    stopped = kata_lab.run("--max-cost", 0.004, code=3)
    assert (stopped["cost_usd"], kata_lab.reasons) == (0.0024, ["cost-cap", "ok", "ok"])
    assert "Run the same command again" in stopped["stopped_by"]


def test_a_tight_cap_buys_whole_runs_whatever_a_cheaper_cell_suggests(kata_lab, project, server):
    cheap = {"kata": "double-prose", "workflow": "other", "model": "lab/small", "run_status": {"exit_reason": "ok"}}
    project.write("experiments/runs/0/metrics.json", json.dumps(cheap | {"final_metrics": {"cost_usd": 0.0001}}))
    kata_lab.agent(ASK("[ask() for _ in range(4)]") + WRITE_SOLUTION)
    kata_lab.study(replicates=4)
    server.play(Say("Yes.", tokens=(100, 100)))
    assert kata_lab.run("--max-cost", 0.006, code=3)["cost_usd"] == 0.0048
    assert kata_lab.reasons == ["ok"] * 3


@pytest.mark.parametrize(
    ("failure", "reason"),
    [(error(404, "No endpoints"), "api-error"), (error(400, "prompt is too long: 9 tokens"), "error-1")],
)
def test_of_requests_that_are_not_taken_only_an_overflow_is_the_agents_doing(kata_lab, server, failure, reason):
    kata_lab.agent(ASK("ask(); ask()") + "exit 1")
    server.play("Yes.", failure)
    kata_lab.run(code=int(reason == "api-error"))
    assert kata_lab.reasons == [reason]


def test_a_models_own_time_counts_towards_the_limit(kata_lab, project, server):
    async def slowly(request):
        await asyncio.sleep(3.5)
        return "Yes."

    server.script = slowly
    project.configure("[katas]\ntimeout_seconds = 3")
    kata_lab.agent(WRITE_SOLUTION + "exec " + ASK("ask()"))
    kata_lab.run()
    assert kata_lab.reasons == ["timeout"]


def test_what_would_mislead_a_reader_is_pointed_out(kata_lab, project):
    project.configure('[study.models.mine]\nmodel = "lab/small"')
    kata_lab.study("mine")
    kata_lab.agent(WRITE_SOLUTION + "mkdir .git; touch .git/HEAD transcript_parser.py")
    kata_lab.run()
    assert {"agent.git", "transcript_parser.py"} <= {path.name for path in kata_lab.folders[0].iterdir()}
    project.configure("temperature = 0.5")
    kata_lab.study("mine", replicates=2)
    kata_lab.run()
    model, idle, outside = project.json("study aggregate RQ-double")["warnings"]
    assert "versions of its model" in model and "temperature=0.5" in model
    assert idle.startswith("2 runs made no call") and outside.startswith("2 runs wrote code outside src/")


def test_a_mutation_score_is_asked_for_by_the_study_and_is_no_part_of_the_run(kata_lab):
    [plain] = kata_lab.run("--dry-run")["runs"]
    kata_lab.study(outcomes="mutation_score")
    code = "def double(n):\n    return n * 2\n"
    test = "from double import double\ndef test_it():\n    assert double(21) == 42\n"
    kata_lab.agent(f"echo '{code}' > src/double.py; echo '{test}' > src/test_double.py")
    assert kata_lab.run()["runs"][0]["id"] == plain["id"]
    assert kata_lab.metrics[0]["final_metrics"]["mutation_score"] == 1


@pytest.mark.parametrize(
    ("setting", "script", "reason"),
    [
        ("timeout_seconds = 1", "sleep 600", "timeout"),
        ("output_mb = 1", "yes", "output-limit"),
        ("memory_mb = 200", "python3 -c 'import time; x = b\"x\" * 400_000_000; time.sleep(600)'", "memory-limit"),
    ],
)
def test_meeting_a_limit_is_the_agents_own_result(kata_lab, project, setting, script, reason):
    project.configure(f"[katas]\n{setting}")
    kata_lab.agent(WRITE_SOLUTION + script)
    kata_lab.run()
    [cell] = project.json("study aggregate RQ-double")["cells"]
    assert (kata_lab.reasons, cell["n"], cell["n_ok"], cell["outcomes"]["verification_pct"]["mean"]) == (
        [reason],
        1,
        0,
        0.75,
    )


@pytest.mark.parametrize(
    ("script", "reason", "said"),
    [("no-such-tool", "failed-to-start", "not found"), (ASK("ask()"), "api-error", "retired")],
)
def test_an_agent_that_never_began_is_no_evidence(kata_lab, server, script, reason, said):
    server.play(error(404, "that model is retired"))
    kata_lab.agent(script)
    assert said in kata_lab.run(code=1)["runs"][0]["error"]
    assert kata_lab.reasons == [reason]


def test_a_login_goes_direct_and_is_kept_out_of_the_folder(kata_lab, project, server, monkeypatch):
    project.configure('[study.models.plan]\nmodel = "sonnet"\nlogin = "$MY_LOGIN"')
    kata_lab.study("plan")
    assert "MY_LOGIN is not set" in project.assay("study run RQ-double --yes").err
    monkeypatch.setenv("MY_LOGIN", "CANARY-login")
    server.pages["/direct"] = ("text/plain", "reached")
    fetch = f"python3 -c 'import urllib.request as u; print(u.urlopen(\"{server.url}/direct\").read().decode())'\n"
    kata_lab.agent(fetch + "echo $MY_LOGIN $ASSAY_MODEL $ANTHROPIC_API_KEY | tee notes\n" + WRITE_SOLUTION)
    kata_lab.run()
    assert kata_lab.log() == "reached\n[key] claude-sonnet-5-6\n"
    assert "CANARY" not in (kata_lab.folders[0] / "notes").read_text()
    assert kata_lab.metrics[0]["final_metrics"]["cost_usd"] is None


def test_stale_runs_are_warned_of_and_reanalysis_keeps_what_it_replaces(kata_lab, project):
    kata_lab.agent(ASK("ask()") + WRITE_SOLUTION)
    kata_lab.run()
    kata_lab.agent(ASK("ask()") + WRITE_SOLUTION + "echo edited")
    kata_lab.study(replicates=3)
    theirs = {"kata": "double-prose", "workflow": "flow", "model": "lab/small", "run_status": {"exit_reason": "ok"}}
    theirs["final_metrics"] = {"code_mass": 999, "verification_pct": 1, "cost_usd": 0}
    project.write("experiments/runs/0-theirs/metrics.json", json.dumps(theirs))
    shutil.copytree(kata_lab.folders[1] / "src", kata_lab.folders[0] / "src")
    kata_lab.run()
    workflow, left_out, analyser = project.json("study aggregate RQ-double")["warnings"]
    assert "Stale: 1 run from before the workflow changed" in workflow and "1 × not assay's" in analyser

    assert [run["state"] for run in project.json("study reanalyze RQ-double")["runs"]] == ["measured", *["current"] * 3]
    again, ours, *_ = (one["final_metrics"] for one in kata_lab.metrics)
    assert (again["code_mass"], again["verification_pct"], again["cost_usd"]) == (ours["code_mass"], 0.75, None)
    assert json.loads((kata_lab.folders[0] / "earlier-metrics/1.json").read_text()) == theirs
    assert project.json("study aggregate RQ-double")["warnings"] == [workflow, left_out]

    project.write("experiments/katas/double-verification/scenarios/odd.expected.json", "0")
    assert project.json("study reanalyze RQ-double")["measured"] == 4
    assert [one["final_metrics"]["verification_pct"] for one in kata_lab.metrics] == [1, 1, 1, 1]
    assert sorted(path.name for path in (kata_lab.folders[0] / "earlier-metrics").iterdir()) == ["1.json", "2.json"]
