"""Every built-in workflow, against a server that rejects what each real provider rejects."""

import re

import PIL.Image
import pytest
from cast import Cast, role_of, write_essays

from support.katas import shell
from support.researcher import calling, in_json, researcher, tools_of, turn_of
from support.server import Say, error
from support.strict import AZURE_VERSION, StrictServer, key_for

pytestmark = pytest.mark.slow

MODELS = {
    "anthropic": "sonnet",
    "openai": "gpt-5.6-sol",
    "openai-older": "openai-api/gpt-4o-mini",
    "openrouter": "moonshotai/kimi-k2.5",
    "openrouter-claude": "anthropic/claude-opus-5.5",
    "gemini": "gemini-3.8-flash",
    "deepseek": "deepseek-flash",
    "xai": "grok-4.5",
    "mistral": "mistral-small-latest@thinking=true",
    "groq": "groq-api/openai/gpt-oss-120b",
    "ollama": "ollama-api/qwen3:8b",
    "azure": "azure-api/gpt-5.6-sol",
    "azure-classic": "azure-api/gpt-5-mini",
    "bedrock": "bedrock-api/global.anthropic.claude-opus-5-5",
    "vertex": "vertex-api/claude-opus-5-5",
}

LOOKER = """
from assay import Image, Message, Model, Request, Tool, ToolResult, Workflow

class Looker(Workflow):
    model: Model
    pictures: bool = False

    async def execute(self, run, opening):
        pictures = (Image.open("dot.png"),) if self.pictures else ()
        messages = (Message.user("Look twice.", *pictures),)
        tool = Tool("look", "Look again.", {"type": "object", "properties": {"where": {"type": "string"}}})
        for turn in (1, 2, 3):
            reply = await run.send(f"turn-{turn}", self.model, Request(messages, tools=(tool,)))
            results = [ToolResult(call.id, "A dot.", attachments=pictures) for call in reply.tool_calls]
            messages += (reply.message, Message.user(*results))
        return reply.text
"""


def everyone(request):
    """Plays each part in each workflow."""
    tools, text, calls = tools_of(request), request.text, len(request.asked.call_ids)
    if request.asked.at("top_logprobs"):
        return Say("A is the better of the two, by a little. " * 3, logprobs={"A": -0.2, "B": -1.9})
    if "look" in tools:
        return calling(*[("look", {"where": side}) for side in ("left", "right")]) if calls < 4 else "It is a dot."
    if "look_up" in tools:
        return "It is 731." if calls else calling(("look_up", {"room": "library"}))
    if role_of(text) == "investigator":
        return calling(("search", {"text": "words"})) if tools and not calls else Cast().reply(text)
    answers = {
        "total of 20 and 22": '{"total": 42}',
        "Count from 1": " ".join(map(str, range(1, 201))),
        "Say hello": "Hello.",
        "How many books": "Some.",
    }
    if answer := next((answer for mark, answer in answers.items() if mark in text), None):
        return answer
    if tools:
        return researcher(request)
    if role_of(text) == "writer" and not re.search(r"run to about \d+ words", text):
        return researcher(request)
    return in_json(request) or Cast(seed=request.number).reply(text)


def searching_first(request):
    """So that a research call has a second turn, which sends tool results back."""
    if "finish" in tools_of(request) and turn_of(request) == 1:
        return calling(("search_workspace", {"query": "maps"}))
    return everyone(request)


@pytest.fixture
def strict(project, monkeypatch):
    server = StrictServer()
    server.script = everyone
    project.write(".env", "")
    for name, value in server.variables(project.root).items():
        monkeypatch.setenv(name, value)
    project.write("looker.py", LOOKER)
    yield server
    server.stop()


@pytest.fixture
def run(project, strict):
    """Runs a command, which must succeed with no request rejected."""

    def running(command, *more):
        result = project.assay(command, *more, "--json")
        assert strict.rejected == []
        assert result.code == 0, result.text
        return result.json

    return running


@pytest.fixture
def essay(project, run):
    write_essays(project.root / "essays", range(1))
    run("versus add essays")


@pytest.fixture(params=MODELS)
def model(request, monkeypatch, strict):
    if request.param == "azure-classic":
        monkeypatch.setenv("OPENAI_API_VERSION", AZURE_VERSION)
    yield MODELS[request.param]
    assert request.param.partition("-")[0] in {one.asked.provider for one in strict.requests}


def exchanges_of(run, result):
    return [one for done in result["runs"] for one in run("trace", done["id"])["exchanges"]]


def test_writers_and_judges(run, essay, strict, model):
    knobs = [f"--workflow-arg={knob}" for knob in ("with_planner=true", "with_arbiter=true")]
    results = [run(f"versus complete -y -m {model} --orch draft_and_edit --budget 2", *knobs)]
    results += [run(f"versus judge -y -m {model} --variant {judge}") for judge in ("blind", "reflective")]
    assert {role_of(one.text) for one in strict.requests} >= {
        "planner",
        "writer",
        "critic",
        "editor",
        "judge",
        "reader",
    }
    exchanges = [one for result in results for one in exchanges_of(run, result)]
    assert {one["outcome"] for one in exchanges} == {"complete"}
    journaled = [sum(one[name] for one in exchanges) for name in ("input_tokens", "output_tokens")]
    assert journaled == [strict.input_tokens, strict.output_tokens]


def test_research(run, strict, model):
    question = run("research ask", "Do rough maps help walkers?")["id"]
    strict.script = searching_first
    run(f"research orchestrate {question} -y -m {model} --budget 4")
    run(f"research dispatch assess {question} -y -m {model}")
    assert any(one.asked.call_ids for one in strict.requests)


@pytest.mark.parametrize(("name", "searches"), [("anthropic", True), ("vertex", True), ("bedrock", False)])
def test_claude_is_offered_its_own_web_search_only_where_there_is_one(project, run, strict, name, searches):
    question = run("research ask", "Do rough maps help walkers?")["id"]
    result = project.assay(f"research dispatch web_research {question} -y -m {MODELS[name]}")
    assert (result.code, strict.rejected) == (0 if searches else 2, [])
    assert any("web_search" in tools_of(one) for one in strict.requests) == searches


def test_iterates_investigator(run, essay, strict, model):
    run(f"iterate -y -m {model} --scope completion --variant baseline --budget 1 --max-forks 0")
    assert [len(one.asked.call_ids) for one in strict.requests if role_of(one.text) == "investigator"] == [0, 1]


def test_live_check(run, model):
    checks = run(f"live-check -y -m {model} --max-cost 10")["checks"]
    assert [check for check in checks if check["state"] == "problem"] == []


def test_the_coding_agent_as_it_drops_its_oldest_turns(project, kata_lab, run, strict, model, monkeypatch):
    kata_lab.skip_analysis(monkeypatch)
    name = model.partition("@")[0]
    project.configure(
        f'[aliases]\ncoder = "{model}"\n[models."{name}"]\ncontext = 12000\nprice = {{ input = 1.0, output = 5.0 }}'
    )
    kata_lab.harness("builtin")
    kata_lab.study("coder", outcomes="cost_usd")
    strict.play(*(shell(f"seq {n} 9000") for n in range(6)), "Done.")
    run("study run RQ-double -y")
    assert (kata_lab.reasons, len(strict.requests)) == (["ok"], 7)
    assert all(map(tools_of, strict.requests)) and b"seq 0 " not in strict.requests[-1].raw


def test_a_tool_turn_is_forked_onto_it_and_away_from_it(run, essay, strict, model):
    def last_turn_of(origin):
        return exchanges_of(run, run(f"versus complete -y -m {origin} --orch looker.py:Looker"))[-1]["id"]

    own, foreign = last_turn_of(model), last_turn_of("moonshotai/kimi-k2-thinking")
    changes = [(own, "--find=twice", "--replace=again"), (own, "--samples=2"), (foreign, f"--model={model}")]
    changes += [(own, f"--model={other}") for other in ("opus", "azure-api/gpt-5.5", "gemini-3.7-flash")]
    for change in changes:
        before = len(strict.requests)
        run("fork fire -y", *change)
        assert {len(one.asked.call_ids) for one in strict.requests[before:]} == {4}


def test_pictures_in_a_message_and_in_a_tools_result(project, run, essay, strict, model):
    PIL.Image.new("RGB", (8, 8)).save(project.root / "dot.png")
    model = {MODELS["groq"]: "groq-api/qwen/qwen3.8-27b"}.get(model, model)
    run(f"versus complete -y -m {model} --orch looker.py:Looker --workflow-arg pictures=true")
    assert [one.raw.count(b"iVBORw0KGgo") for one in strict.requests] == [1, 3, 5]


@pytest.mark.parametrize("judge", ["gpt-4o-mini", "gpt-5.4@thinking=false", "deepseek-flash@thinking=false"])
def test_a_judge_that_is_read_by_its_log_probabilities(run, essay, strict, judge):
    report = run(f"versus run essays -y -m haiku --judge {judge} --logprobs")["report"]
    assert report["judges"][0]["reads_logprobs"] and strict.requests[-1].asked.at("top_logprobs")


@pytest.mark.parametrize("model", ["anthropic", "openai", "openrouter", "gemini", "deepseek"], indirect=True)
def test_the_main_job_on_real_essays(run, strict, model, shared_data):
    names = ("russell-on-induction.xhtml", "olah-carter-research-debt.html", "thoreau-civil-disobedience.txt")
    command = f"versus run -y -m {model} --orch draft_and_edit --budget 2 --max-cost 50"
    essays = [shared_data / "essays" / name for name in names]
    result = run(command, *essays)
    report = result["report"]
    assert {one["outcome"] for one in result["runs"]} == {"complete"} and result["unknown_spend"]["requests"] == 0
    assert (report["n_essays"], len(report["vs_human"]), len(report["head_to_head"])) == (3, 2, 1)
    sent = len(strict.requests)
    assert run(command, *essays)["report"] == report and len(strict.requests) == sent


@pytest.mark.parametrize("name", ["vertex", "bedrock"])
def test_a_token_that_a_clouds_library_fetched_is_never_stored(project, strict, monkeypatch, name):
    token = key_for(name) if name == "vertex" else "not-a-real-session-token"
    identity = "aws_access_key_id = NOTAREALKEYID\naws_secret_access_key = " + key_for("bedrock")
    project.write("aws", f"[default]\n{identity}\naws_session_token = {token}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(project.root / "aws"))
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(variable)
    project.write("rows.csv", "input,target\nSay it,it\n")
    strict.play(error(400, f"The header held {token}."))
    [run] = project.json(f"eval run rows.csv --model {MODELS[name]} --score exact --yes", code=1)["runs"]
    assert "The header held [key]." in run["error"]
    assert token not in project.assay("trace --raw", run["id"]).text
