"""The real coding agents, from their makers' packages, and the built-in one, against the scripted server."""

import json

import pytest

from support.katas import WRITE_SOLUTION, shell, through_its_shell
from support.server import Say, error

pytestmark = pytest.mark.agents

LIFE = "experiments/katas/game-of-life-verification/reference/src"
TRANSCRIPTS = {"claude": "transcript.jsonl", "opencode": "transcript-opencode.json", "pi": "transcript-pi.jsonl"}


def one_cycle(project):
    def writing(name):
        return f"cat > src/{name} <<'END'\n{(project.root / LIFE / name).read_text()}END\n"

    return [writing("game-of-life.spec.ts"), "pnpm test", writing("game-of-life.ts"), "pnpm test"]


@pytest.mark.parametrize("model", ["sonnet", "lab/small"])
@pytest.mark.parametrize("harness", ["claude", "opencode", "pi", "builtin"])
def test_each_harness_finishes_a_kata(project, server, sandbox, harness, model):
    project.json("init --katas")
    if harness == "builtin":
        project.write("experiments/workflows/flow/workflow.toml", 'harness = "builtin"')
    place = {"claude": ".claude/rules/way.md", "builtin": "AGENTS.md"}.get(harness, f".{harness}/AGENTS.md")
    project.write(f"experiments/workflows/flow/{place}", "OUR-WAY-OF-WORKING")
    project.write(
        "research/questions/2-life/README.md",
        "---\nid: RQ-life\nquestion: Can it?\nfactors: {workflow: [flow]}\noutcomes: [verification_pct]\n"
        f"controls: {{kata_base: game-of-life, prompt: prose, model: {model}}}\nmin_replicates: 1\n---\n",
    )
    project.configure("[katas]\ntimeout_seconds = 150")
    server.script = through_its_shell(one_cycle(project))
    result = project.json("study run RQ-life --yes")

    [folder] = (project.root / "experiments/runs").iterdir()
    assert json.loads((folder / "metrics.json").read_text())["assay"]["closing_message"] == "Finished."
    metrics = json.loads((folder / "metrics.json").read_text())
    final = metrics["final_metrics"]
    assert metrics["run_status"]["exit_reason"] == "ok", (folder / "run.log").read_text()
    assert (final["verification_pct"], final["tests_passing"]) == (1, True)
    assert (metrics["tdd"]["cycles_total"], metrics["tdd"]["test_first_rate"]) == (1, 1)
    assert metrics["summary_metrics"]["total_tokens"] == 150 * len(server.requests)
    assert final["cost_usd"] == result["cost_usd"] > 0
    assert len(project.json("trace", result["runs"][0]["id"])["exchanges"]) == len(server.requests)
    assert b"OUR-WAY-OF-WORKING" in server.requests[-1].raw
    if harness in TRANSCRIPTS:
        assert b"pnpm test" in (folder / TRANSCRIPTS[harness]).read_bytes()


def test_claude_code_on_a_login_is_costed_from_its_transcript(kata_lab, project, server, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "CANARY-login")
    project.configure('[study.models.plan]\nmodel = "sonnet"\nlogin = "$CLAUDE_CODE_OAUTH_TOKEN"')
    project.configure(f'[harnesses.claude]\nenvironment = {{ ANTHROPIC_BASE_URL = "{server.url}" }}')
    kata_lab.harness("claude")
    kata_lab.study("plan")
    server.script = through_its_shell([WRITE_SOLUTION])
    assert kata_lab.run()["requests"] == 0
    [metrics] = kata_lab.metrics
    assert server.requests[0].headers["authorization"] == "Bearer CANARY-login"
    assert (metrics["summary_metrics"]["total_tokens"], metrics["final_metrics"]["cost_usd"]) == (300, 0.0014)


def test_the_built_in_agent_works_with_a_model_that_has_no_tools(kata_lab, server):
    kata_lab.harness("builtin")
    server.play(
        error(400, "this model does not support tools"), f"Here:\n```sh\n{WRITE_SOLUTION}echo $((6*7))\n```", "Done."
    )
    kata_lab.run()
    assert kata_lab.metrics[0]["final_metrics"]["verification_pct"] == 0.75
    assert "tools" not in server.requests[-1].body and "42\nExit code 0" in server.requests[-1].text
    assert kata_lab.metrics[0]["assay"]["tool_mode"] == "prose"
    assert "takes no tools, so the built-in agent reads its commands from" in kata_lab.log()


def test_the_built_in_agent_fails_on_any_other_error_about_tools(kata_lab, server):
    kata_lab.harness("builtin")
    server.play(error(400, "Function tools with reasoning_effort are not supported for this model"), "Done.")
    kata_lab.run(code=1)
    assert (kata_lab.reasons, len(server.requests)) == (["api-error"], 1)


def test_the_built_in_agent_runs_nothing_that_was_cut_off_and_stops_when_stuck(kata_lab, server):
    kata_lab.harness("builtin")
    server.play(shell("touch src/half", stop="length"), Say("", calls=[("edit", "{}")]), shell("seq 100000"))
    kata_lab.run()
    assert (kata_lab.reasons, len(server.requests)) == (["turn-limit"], 5)
    assert not (kata_lab.folders[0] / "src/half").exists()
    assert "The only tool is shell" in server.requests[2].text and "characters left out" in server.requests[3].text
