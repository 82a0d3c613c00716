"""Against llama.cpp and a real model, neither of which was written here."""

import asyncio
import re
import shlex
from pathlib import Path

import psutil
import pytest

from assay import Lab, Message, Request, Tool, ToolResult, forks
from assay.llm.local import weights
from assay.llm.local.server import EmbeddedServer

from support.flows import send
from support.project import wait_until
from support.server import Say

pytestmark = pytest.mark.model

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = f"local/{REPOSITORY}@temperature=0"  # Greedy, so that a test passes or fails for a reason.
CAPITAL = Request((Message.user("What is the capital of France?"),), system="Answer in one sentence.", words=20)
CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 20}}, "required": ["city"]}
WALK_THROUGH_IDS = {
    "RUN": r"/runs/(\w+)",
    "EXCHANGE": r"(\w{8})  round-2/critic-1",
    "FORK": r"assay fork continue (\w+)",
    "BRANCH": r"assay trace (\w+) --diff",
}
WEATHER = Tool("weather", "Get the weather in a city.", CITY)


@pytest.fixture(scope="module")
def llama_server(tmp_path_factory):
    server = asyncio.run(EmbeddedServer.start(weights.find(REPOSITORY, tmp_path_factory.mktemp("root")), 1024))
    yield server
    server.stop()


@pytest.fixture(params=["anthropic", "openai", "openai-streamed"])
def llama_lab(request, project, llama_server):
    """A lab whose provider `llama` is that server, reached through one SDK."""
    kind, _, streamed = request.param.partition("-")
    project.write(".env", f"LLAMA_KEY={llama_server.key}")
    project.configure(
        f'[providers.llama]\nkind = "{kind}"\nbase_url = "{llama_server.address}/v1"\napi_key_env = "LLAMA_KEY"\n'
        + "stream = true" * bool(streamed)
    )
    with Lab() as lab:
        yield lab


async def test_each_sdk_gets_text_and_usage(llama_lab):
    [exchange] = (await send(llama_lab, "llama/m@temperature=0@max_tokens=200", CAPITAL)).exchanges
    assert (exchange.outcome, "Paris" in exchange.reply.text) == ("complete", True)
    assert 20 < exchange.input_tokens < 40
    assert exchange.output_tokens > 2


async def test_each_sdk_reports_truncation(llama_lab):
    [exchange] = (await send(llama_lab, "llama/m@temperature=0@max_tokens=2", CAPITAL)).exchanges
    assert (exchange.outcome, exchange.output_tokens) == ("truncated", 2)


async def test_each_sdk_reports_an_overflow_with_both_sizes(llama_lab):
    trace = await send(llama_lab, "llama/m", Request((Message.user("word " * 2000),)))
    assert "the prompt has 2,0" in trace.run.error
    assert "the context is 1,024" in trace.run.error


async def test_each_sdk_carries_tools_and_their_results(llama_lab, lab):
    question = (Message.user("What is the weather in Oslo?"),)
    first = (await send(lab, SMALL, Request(question, tools=(WEATHER,), must_call=True))).exchanges[0]
    [call] = first.reply.tool_calls
    assert (call.name, "Oslo" in call.arguments["city"]) == ("weather", True)

    conversation = (
        *question,
        first.reply.message,
        Message.user(ToolResult(call.id, "Snow, and " + "more snow, " * 30)),
    )
    [second] = (
        await send(llama_lab, "llama/m@temperature=0@max_tokens=5", Request(conversation, tools=(WEATHER,)))
    ).exchanges
    assert second.outcome in {"complete", "truncated"}
    assert second.input_tokens > first.input_tokens + 90


async def test_the_server_wants_its_key(project, llama_server):
    project.configure(f'[providers.llama]\nkind = "openai"\nbase_url = "{llama_server.address}/v1"')
    with Lab() as lab:
        assert "key was rejected" in (await send(lab, "llama/m", CAPITAL)).run.error


async def test_schema_output(lab):
    [exchange] = (await send(lab, SMALL, Request(CAPITAL.messages, schema=CITY))).exchanges
    assert (exchange.outcome, "Paris" in exchange.reply.text, exchange.cost_usd) == ("complete", True, 0)


def test_the_whole_job_and_a_rerun_that_starts_no_server(project, lab):
    project.json("init --samples")
    command = f"versus run essays/rough-maps.md --model {SMALL} --orch draft_and_edit --budget 2 --max-cost 0"
    result = project.json(command)
    # So small a model may give two contestants one text, whose judgments are then bought once.
    exchanges = [one for run in result["runs"] for one in lab.trace(run["id"]).exchanges]
    assert (result["done"], len(exchanges), result["requests"]) == (5, 11, len({one.call_id for one in exchanges}))
    assert [(row["opponent"], row["n_judged"]) for row in result["report"]["vs_human"]] == [("model-written", 1)] * 2
    assert result["report"]["judges"][0]["reads_logprobs"]
    assert project.json(command)["requests"] == 0


def test_two_real_essays_go_through_and_one_too_long_says_so(project, shared_data):
    names = ["olah-carter-research-debt.html", "russell-on-induction.xhtml", "thoreau-civil-disobedience.txt"]
    result = project.json(f"versus run --model {SMALL}", *(shared_data / "essays" / name for name in names), code=1)
    [too_long] = [run["error"] for run in result["runs"] if run["status"] == "failed"]
    assert ("needs about 12," in too_long, "is 8,192 tokens" in too_long) == (True, True)
    assert result["report"]["vs_human"][0]["n_judged"] == 2


def test_the_server_does_not_outlive_a_killed_command(project):
    project.json("init --samples")
    command = project.spawn(f"versus run essays --model {SMALL}")
    next(line for line in command.stdout if line.startswith("[done"))
    [server] = psutil.Process(command.pid).children()
    command.kill()
    command.communicate()
    wait_until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)


def test_first_use_downloads_with_a_progress_bar(project, monkeypatch):
    cache = project.root / "cache"
    monkeypatch.setenv("ASSAY_CACHE", str(cache))
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))  # Files that the hub's client has already are only copied.
    project.json("init --samples")
    exit_code, shown = project.in_a_terminal(f"versus run essays --model {SMALL} --limit 1")
    assert (exit_code, "model.safetensors: 100%" in shown) == (0, True)
    assert [path.suffix for path in cache.rglob("*") if path.stat().st_size > 10**6] == [".gguf"]


def test_the_manuals_walk_through_of_forks(project):
    project.write("assay.toml", f'[aliases]\nlocal = "{SMALL}"')
    page = (Path(__file__).parents[2] / "docs/forks.md").read_text(encoding="utf-8")
    ids, printed = {}, {}
    for line in page.partition("```sh\n")[2].partition("```")[0].splitlines():
        words = [ids.get(word, word) for word in shlex.split(line, comments=True)[1:]]
        result = project.assay("", *words)
        assert result.code == 0, result.text
        printed[words[1] if words[0] == "fork" else words[-1]] = result.out
        for name, pattern in WALK_THROUGH_IDS.items():
            if found := re.search(pattern, result.out):
                ids.setdefault(name, found[1])
    assert "2 samples" in printed["list"]
    with Lab() as lab:
        before, after = (lab.trace(ids[name]).exchanges[1].reply.text for name in ("RUN", "BRANCH"))
    # If the edit leaves the critique as it was, the editor's reply is already recorded.
    assert ("Sent 0 requests;" if before == after else "Sent 1 request;") in printed["continue"]
    assert "part at round-2/critic-1" in printed["--diff"]


async def test_a_fork_goes_from_claude_to_the_embedded_model_and_back(project, lab, server):
    server.play(Say(None, thinking="Look it up.", calls=(("weather", '{"city": "Oslo"}'),)), "Snow.")
    question = (Message.user("What is the weather in Oslo? And in Lima?"),)
    first = (await send(lab, "sonnet", Request(question, tools=(WEATHER,)))).exchanges[0].reply
    conversation = (*question, first.message, Message.user(ToolResult(first.tool_calls[0].id, "Snow.")))
    request = Request(conversation, tools=(WEATHER,), must_call=True, words=20)

    [claude] = (await send(lab, "sonnet", request)).exchanges
    there = await forks.fire(lab, forks.plan_firing(lab, claude.id, forks.Overrides(model=SMALL)))
    assert [call.name for call in there.forks[0].tool_calls] == ["weather"]
    assert "1 thinking block: another model cannot read it" in there.plan.rewritten.dropped

    [embedded] = (await send(lab, SMALL, request)).exchanges
    await forks.fire(lab, forks.plan_firing(lab, embedded.id, forks.Overrides(model="sonnet")))
    assert server.requests[-1].body["tools"] == server.requests[0].body["tools"]
    assert not server.requests[-1].body.keys() & {"output_config", "repeat_penalty", "response_format"}


def test_every_stage_and_the_reflective_judge(project):
    project.json("init --samples")
    project.json("versus add essays/rough-maps.md")
    knobs = ["with_scout_pass", "with_planner", "with_brief_audit", "with_arbiter"]
    flags = " ".join(f"--workflow-arg {knob}=true" for knob in knobs)
    [run] = project.json(f"versus complete --model {SMALL} --orch draft_and_edit --budget 2 {flags}")["runs"]
    outcomes = {one["step"]: one["outcome"] for one in project.json("trace", run["id"])["exchanges"]}
    assert (outcomes["plan"], outcomes["round-2/arbiter"], len(outcomes)) == ("complete", "complete", 8)
    assert project.json(f"versus judge --model {SMALL} --variant reflective")["requests"] == 6
    assert project.json("versus report")["vs_human"][0]["n_judged"] == 1
