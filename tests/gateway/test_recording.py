"""`assay record`, with programs that use the official SDKs or plain HTTP."""

import asyncio
import json
import sys

import pytest

from assay.gateway import server as gateway_server

from support.project import KEY
from support.recording import HELLO, chat, exchanges, post, record
from support.server import Say, error

SDKS = """
import json, anthropic, openai
claude, gpt = anthropic.Anthropic(), openai.OpenAI()
asked = [{"role": "user", "content": "Hello"}]
schema = {"type": "object", "properties": {"city": {"type": "string"}}}
seen = []
for model in ("claude-sonnet-5-6", "lab/small"):
    request = dict(model=model, max_tokens=500, messages=asked, tools=[{"name": "look", "input_schema": schema}])
    with claude.messages.stream(**request) as stream:
        replies = [stream.get_final_message(), claude.messages.create(**request)]
    seen += [[r.content[-2].text, r.content[-1].input, r.stop_reason, r.usage.output_tokens] for r in replies]

    request["tools"] = [{"type": "function", "function": {"name": "look", "parameters": schema}}]
    with gpt.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
        replies = [stream.get_final_completion(), gpt.chat.completions.create(**request)]
    for reply in replies:
        [choice] = reply.choices
        arguments = json.loads(choice.message.tool_calls[0].function.arguments)
        seen.append([choice.message.content, arguments, choice.finish_reason, reply.usage.completion_tokens])
json.dump(seen, open("seen.json", "w"))
"""


@pytest.mark.slow
def test_both_sdks_reach_both_kinds_of_provider_and_a_call_is_forked(project, server):
    server.play(Say("Looking.", thinking="Hm.", calls=[("look", '{"city": "Łódź"}')]))
    result = record(project, SDKS)
    assert result.code == 0, result.text
    stops = ["tool_use", "tool_use", "tool_calls", "tool_calls"] * 2
    assert json.loads((project.root / "seen.json").read_text()) == [
        ["Looking.", {"city": "Łódź"}, s, 50] for s in stops
    ]
    assert [request.wire for request in server.requests] == ["anthropic"] * 4 + ["openai"] * 4
    assert result.json["cost_usd"] == pytest.approx(4 * 0.0007 + 4 * 0.00035)

    recorded = exchanges(project, result)
    assert [(one["step"], one["outcome"]) for one in recorded] == [(f"call-{n}", "complete") for n in range(1, 9)]
    server.play("Another answer.")
    [fork] = project.json("fork fire", recorded[0]["id"])["forks"]
    assert fork["text"] == "Another answer."
    assert server.requests[-1].body == server.requests[0].body
    for refused in (project.assay("fork continue", fork["id"]), project.assay("resume", result.json["runs"][0]["id"])):
        assert (refused.code, "assay record -- " in refused.err) == (2, True)


def test_a_request_goes_as_it_came_with_the_real_key_and_is_never_reused(project, server):
    body = HELLO | {"model": "sonnet", "novel": {"field": 1}}
    same = ["/messages?beta=true", body, {"anthropic-beta": "one,two", "anthropic-version": "2023-06-01"}]
    post(project, same, same)
    post(project, same)
    assert [request.body for request in server.requests] == [body | {"model": "claude-sonnet-5-6"}] * 3
    headers = server.requests[0].headers
    assert (headers["anthropic-beta"], headers["anthropic-version"]) == ("one,two", "2023-06-01")
    assert KEY in str(headers) and "assay-" not in str(headers)


def test_a_badly_pasted_key_of_another_provider_does_not_stop_a_program(project, server, monkeypatch):
    monkeypatch.setenv("MISTRAL_API_KEY", "“pasted”")
    _, [(status, _)] = post(project, chat())
    assert status == 200


def test_a_models_own_settings_hold(project, server):
    post(project, chat(model="any", max_tokens=9000, temperature=1), flags=["--model", "lab/small@temperature=0.2"])
    assert server.requests[0].body == HELLO | {"model": "small", "max_tokens": 2000, "temperature": 0.2}


def test_a_lower_limit_lowers_the_programs_thinking_budget_too(project, server):
    body = HELLO | {"max_tokens": 9000, "thinking": {"type": "enabled", "budget_tokens": 8000}}
    post(project, ["/messages", body, {}], flags=["--model", "claude-haiku-4-5@max_tokens=4000"])
    assert (server.requests[0].body["max_tokens"], server.requests[0].body["thinking"]["budget_tokens"]) == (4000, 2000)


def test_a_providers_own_name_for_a_model_finds_it(project, server, monkeypatch):
    _, [(status, said)] = post(project, chat(model="gpt-5"))
    assert (status, "OPENAI_API_KEY" in said) == (404, True)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    result, _ = post(project, chat(model="gpt-5"))
    assert [one["model"] for one in exchanges(project, result)] == ["openai-api/gpt-5"]
    assert server.requests[0].body["model"] == "gpt-5"


def test_what_it_refuses_reaches_no_provider(project, server):
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    _, seen = post(
        project,
        chat({"authorization": "Bearer guess"}),
        ["/images/generations", HELLO, {}],
        ["/messages", "{", {}],
        ["/messages", [], {}],
        chat(messages=7),
        chat(max_tokens=-5),
        chat(model="sonnet", messages=picture),
    )
    assert [status for status, _ in seen] == [401, 404, 400, 400, 400, 400, 400]
    assert server.requests == []


def test_bad_replies_and_errors_reach_the_program_and_the_trace(project, server):
    server.play(Say("Cut", stop="length"), error(400, "too odd"), error(429, headers={"retry-after": "0"}))
    result, seen = post(project, chat(), chat(), chat(stream=True))
    assert [status for status, _ in seen] == [200, 400, 429]
    assert '"length"' in seen[0][1] and "too odd" in seen[1][1]
    assert [one["outcome"] for one in exchanges(project, result)] == ["truncated", "error", "error"]


def test_the_cap_holds(project, server):
    server.play(Say("Yes.", tokens=(100, 100)))
    result, seen = post(project, *[chat()] * 4, flags=["--max-cost", "0.0015"])
    assert [status for status, _ in seen] == [200, 200, 402, 402]
    assert (result.code, result.json["cost_usd"], len(server.requests)) == (3, 0.0012, 2)


@pytest.mark.parametrize(("path", "sign"), [("/messages", "event: ping"), ("/chat/completions", ": waiting")])
@pytest.mark.slow
def test_a_waiting_stream_is_kept_alive(project, server, monkeypatch, path, sign):
    monkeypatch.setattr(gateway_server, "KEEP_ALIVE_SECONDS", 0.02)

    async def slowly(request):
        await asyncio.sleep(0.3)
        return "At last." if request.number == 1 else error(400, "too late")

    server.script = slowly
    _, seen = post(project, *[[path, HELLO | {"stream": True}, {}]] * 2)
    assert [(status, said.startswith(sign)) for status, said in seen] == [(200, True)] * 2
    assert "At last." in seen[0][1] and "too late" in seen[1][1]


@pytest.mark.slow
def test_a_failing_program_fails_its_run_and_keeps_stdout(project):
    process = project.spawn(f"record -- {sys.executable} -c print('mine');exit(7) {KEY}")
    out, err = process.communicate()
    assert (process.returncode, out) == (1, "mine\n")
    assert "exited with 7" in err and "No call was recorded" in err
    assert KEY.encode() not in b"".join(path.read_bytes() for path in (project.root / ".assay").glob("assay.db*"))
    assert project.assay("record -- no-such-program").code == 2


def test_a_request_past_the_limit_is_refused(project, server, monkeypatch):
    monkeypatch.setattr(gateway_server, "LARGEST_REQUEST_MB", 1)
    _, [(status, said)] = post(project, chat(padding="x" * 1_000_000))
    assert (status, "limit of 1 MB" in said, server.requests) == (413, True, [])


def test_a_forced_tool_and_stop_sequences_are_translated(project, server):
    theirs = {"tools": [{"name": "look", "input_schema": {}}], "tool_choice": {"type": "tool", "name": "look"}}
    ours = {"tools": [{"type": "function", "function": {"name": "look"}}], "tool_choice": "none", "stop": "END"}
    post(project, ["/messages", HELLO | theirs | {"stop_sequences": ["END"]}, {}], chat(model="sonnet", **ours))
    to_openai, to_anthropic = (request.body for request in server.requests)
    assert (to_openai["tool_choice"]["function"], to_openai["stop"]) == ({"name": "look"}, ["END"])
    assert (to_anthropic["tool_choice"], to_anthropic["stop_sequences"]) == ({"type": "none"}, ["END"])


def test_a_route_that_is_not_served_is_named(project):
    result, _ = post(project, ["/moderations", HELLO, {}])
    assert "and not /v1/moderations" in result.err and "Does it honour" not in result.err


@pytest.mark.parametrize(("hosts", "seen"), [("wiki.test", "wiki.test,127.0.0.1"), ("*", "*"), ("", "127.0.0.1")])
def test_a_program_keeps_the_hosts_that_go_round_the_proxy(project, monkeypatch, hosts, seen):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("NO_PROXY", hosts)
    record(project, "import urllib.request as u; open('seen', 'w').write(u.getproxies_environment()['no'])")
    assert (project.root / "seen").read_text() == seen


PICTURE = {"type": "image_url", "image_url": {"url": "https://pictures.test/river.png"}}
LOOK = [{"role": "user", "content": [{"type": "text", "text": "Which river?"}, PICTURE]}]


@pytest.mark.parametrize(("block", "worst"), [(PICTURE, "$0.05"), ({"type": "file", "file": {}}, "$0.12")])
def test_what_is_not_text_is_reserved_at_more_than_its_bytes(project, server, block, worst):
    asked = chat(messages=[{"role": "user", "content": [block]}])
    _, [(status, said)] = post(project, asked, flags=["--max-cost", "0.01"])
    assert (status, f"worst case, {worst}" in said, server.requests) == (402, True, [])


def test_a_fork_keeps_a_picture_or_says_that_it_did_not(project, server):
    [exchange] = exchanges(project, post(project, chat(messages=LOOK))[0])
    project.json("fork fire --find river --replace lake", exchange["id"])
    assert server.requests[-1].body["messages"][0]["content"] == [{"type": "text", "text": "Which lake?"}, PICTURE]
    overrides = project.write("anew.json", json.dumps({"user_messages": [{"role": "user", "content": "Which sea?"}]}))
    assert "Dropped 1 image_url block" in project.assay("fork fire --overrides", overrides, exchange["id"]).text


@pytest.mark.slow
@pytest.mark.parametrize("model", ["lab/small", "sonnet"])
@pytest.mark.parametrize("schema", [{"pattern": r"\p{L}"}, {"$ref": "#/nowhere"}, {"type": "word"}])
def test_a_schema_that_cannot_be_checked_does_not_keep_a_paid_reply_from_the_program(project, server, model, schema):
    server.play('"Yes."')
    demand = {"type": "json_schema", "json_schema": {"name": "any", "schema": schema}}
    result, [(status, said)] = post(project, chat(model=model, response_format=demand))
    assert (status, "Yes." in said) == (200, True)
    assert "cannot be checked" in exchanges(project, result)[0]["detail"]
