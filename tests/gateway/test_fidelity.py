"""What a recorded program asked for is kept, refused or named as dropped, and is never under-reserved."""

import json

import pytest

from assay.llm.formats import anthropic

from support.project import KEY
from support.recording import HELLO, chat, exchanges, post
from support.server import Say

ASK = {"model": "gpt-5", "input": "Hello", "max_output_tokens": 10}
LOOK = {"type": "function", "name": "look", "description": "Looks up.", "parameters": {"type": "object"}}
CALL = {"type": "function_call", "call_id": "one", "name": "look", "arguments": "{}"}
SHOT = {"type": "input_image", "image_url": "data:,"}
SEEN = [{"role": "user", "content": "Go"}, CALL, {"type": "function_call_output", "call_id": "one", "output": [SHOT]}]
CLAUDES_SHOT = {"type": "image", "source": {"type": "file", "file_id": "file_1"}}


@pytest.fixture(autouse=True)
def openai_is_the_scripted_server(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    server.play("Yes.")


def ask(**changes):
    return ["/responses", ASK | changes, {}]


def claude(model, arguments, result):
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "one", "name": "look", "input": arguments}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "one", "content": result}]},
    ]
    return ["/messages", HELLO | {"model": model, "messages": messages}, {}]


def recorded(project, request):
    [exchange] = exchanges(project, post(project, request)[0])
    return exchange["id"]


@pytest.mark.parametrize(
    ("path", "body"),
    [("/responses", {"input": "Write."}), ("/chat/completions", {"messages": HELLO["messages"]})],
)
def test_a_fork_of_a_call_without_a_limit_has_room_for_its_answer(project, server, path, body):
    server.play(Say("Long.", tokens=(10, 6000)))
    exchange = recorded(project, [path, body | {"model": "gpt-5"}, {}])
    for flags in ("--effort low", "--model claude-haiku-4-5"):
        project.json(f"fork fire {flags}", exchange)
    original, same_model, other_model = (request.body for request in server.requests)
    assert same_model.keys() - original.keys() <= {"reasoning", "reasoning_effort"}
    assert other_model["max_tokens"] >= 12_000


def test_a_new_limit_replaces_the_programs_under_either_name(project, server):
    project.json("fork fire --max-tokens 300", recorded(project, chat(model="gpt-5")))
    assert {name: value for name, value in server.requests[-1].body.items() if "max" in name} == {
        "max_completion_tokens": 300
    }


def test_a_picture_that_the_request_does_not_hold_is_refused_in_translation(project, server):
    _, seen = post(project, ask(model="sonnet", input=SEEN), claude("lab/small", {}, [CLAUDES_SHOT]))
    assert ([(status, "image' has none" in said) for status, said in seen], server.requests) == ([(400, True)] * 2, [])


@pytest.mark.parametrize(
    ("asked", "shot"), [(ask(input=SEEN), SHOT), (claude("sonnet", {}, [CLAUDES_SHOT]), CLAUDES_SHOT)]
)
def test_a_fork_keeps_a_picture_in_a_tools_result_or_says_that_it_did_not(project, server, asked, shot):
    exchange = recorded(project, asked)
    project.json("fork fire --find Go --replace Stay", exchange)
    last = (server.requests[-1].body.get("input") or server.requests[-1].body["messages"][-1]["content"])[-1]
    assert (last.get("output") or last["content"], "instructions" in server.requests[-1].body) == ([shot], False)
    assert f"Dropped 1 {shot['type']} block" in project.assay("fork fire --model lab/small", exchange).text
    assert b"image" not in server.requests[-1].raw


def test_editing_a_function_keeps_its_other_fields_and_the_other_tools(project, server):
    tools = [LOOK | {"strict": True}, LOOK | {"name": "see"}, {"type": "web_search"}]
    project.json("fork fire --find up --replace down", recorded(project, ask(tools=tools)))
    assert server.requests[-1].body == ASK | {"tools": json.loads(json.dumps(tools).replace("up.", "down."))}


def test_an_edit_reaches_a_custom_tools_result_and_says_what_it_writes_anew(project, server):
    call = {"type": "custom_tool_call", "call_id": "one", "name": "run", "input": "ls"}
    result = {"type": "custom_tool_call_output", "call_id": "one", "output": "a river"}
    searched = {"type": "web_search_call", "id": "ws_0", "status": "completed"}
    exchange = recorded(project, ask(input=[SEEN[0], searched, call | {"id": "ctc_0"}, result]))
    fired = project.assay("fork fire --find river --replace lake", exchange)
    assert server.requests[-1].body["input"][1:] == [call, result | {"output": "a lake"}]
    assert "Dropped 1 web_search_call block" in fired.text and "Dropped the ids" in fired.text


def test_a_fork_to_another_model_names_the_fields_that_it_leaves(project):
    asked = ask(tools=[LOOK], tool_choice="required", top_p=0.5, text={"format": {"type": "json_object"}})
    dropped = project.json("fork fire --model sonnet --dry-run", recorded(project, asked))["dropped"]
    assert [one.partition(":")[0] for one in dropped] == ["the field tool_choice", "the field top_p", "the field text"]


def test_a_choice_among_tools_is_not_translated_into_a_wider_one(project):
    choice = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "look"}]}
    _, seen = post(project, *(ask(model=model, tools=[LOOK], tool_choice=choice) for model in ("gpt-5", "sonnet")))
    assert [status for status, _ in seen] == [200, 400]


def test_a_models_effort_leaves_the_rest_of_the_programs_reasoning(project, server):
    post(
        project, ask(reasoning={"effort": "high", "summary": "auto"}), flags=["--model", "openai-api/gpt-5@effort=low"]
    )
    assert server.requests[0].body["reasoning"] == {"effort": "low", "summary": "auto"}


def test_searches_are_priced_at_a_stated_price_too_and_are_limited_under_a_cap(project, server):
    project.configure('[models."openai-api/gpt-5"]\nprice = { input = 1, output = 10 }')
    server.play(Say("Found.", blocks=[{"type": "web_search_call"}] * 3))
    assert post(project, ask(tools=[{"type": "web_search"}]))[0].json["cost_usd"] == pytest.approx(0.0306)
    server.play("Found.")
    claudes = HELLO | {"model": "sonnet", "tools": [{"type": "web_search_20250305", "name": "web_search"}]}
    post(project, ask(tools=[{"type": "web_search"}]), ["/messages", claudes, {}], flags=["--max-cost", "9"])
    free, capped, capped_claude = (request.body for request in server.requests)
    assert (free.get("max_tool_calls"), capped["max_tool_calls"], capped_claude["tools"][0]["max_uses"]) == (
        None,
        10,
        10,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asked", "status"),
    [
        (ask(input=[{"type": "reasoning", "id": "rs_0", "summary": []}]), 402),
        (ask(input=[{"type": "reasoning", "id": "rs_0", "summary": [], "encrypted_content": "AA=="}]), 200),
        (ask(input=[{"type": "computer_call_output", "call_id": "a", "output": {"type": "computer_screenshot"}}]), 402),
        (ask(input=[{"id": "msg_0"}]), 402),
        (ask(input=SEEN), 402),
        (claude("sonnet", {}, [CLAUDES_SHOT]), 402),
        (claude("sonnet", {"type": "file"}, "A file."), 200),
    ],
)
def test_only_what_has_more_tokens_than_bytes_is_reserved_at_more(project, asked, status):
    assert post(project, asked, flags=["--max-cost", "0.01"])[1][0][0] == status


def test_calls_with_no_message_can_be_traced_and_diagnosed_but_not_sent_elsewhere(project):
    embed = ["/embeddings", {"model": "lab/small", "input": "A"}, {}]
    result, _ = post(project, embed, ask(input=[], prompt={"id": "pmpt_0"}), ask(input=[{"id": "msg_0"}]))
    assert project.assay("trace --diagnose", result.json["runs"][0]["id"]).code == 0
    for exchange in exchanges(project, result)[1:]:
        assert project.assay("trace", exchange["id"]).code == 0
        assert "is with its provider" in project.assay("fork fire --model sonnet", exchange["id"]).err


def test_a_picture_is_translated(project, server):
    shot = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
    post(project, claude("lab/small", {}, [shot]))
    *_, result, picture = server.requests[0].body["messages"]
    assert (result["role"], picture["content"][0]["image_url"]) == ("tool", {"url": "data:image/png;base64,AA=="})


def test_a_model_that_cannot_be_forced_to_call_a_tool_is_told_to(project, server):
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    for model in ("sonnet", "claude-sonnet-4-6"):
        post(project, chat(model=model, tools=tools, tool_choice="required"))
    told, forced = (request.body for request in server.requests)
    assert ("tool_choice" in told, "calling one of your tools" in told["system"]) == (False, True)
    assert forced["tool_choice"] == {"type": "any"}


def test_tools_asked_for_in_chat_reach_openais_newest_models_through_responses(project, server):
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    _, seen = post(project, chat(model="gpt-6-sol", tools=tools), chat(model="gpt-6-sol"))
    assert ([status for status, _ in seen], [one.wire for one in server.requests]) == (
        [200] * 2,
        ["responses", "openai"],
    )


def test_a_program_gets_the_summary_of_a_compaction():
    summary = {"type": "compaction", "content": "So far…", "encrypted_content": "sealed"}
    response = {"content": [summary], "stop_reason": "compaction", "usage": {"input_tokens": 5, "output_tokens": 1}}
    stream = anthropic.new_stream()
    for event in anthropic.stream_events(response, {}):
        assert event.get("content_block", {}).get("content") is None  # The SDK takes it from the delta.
        stream.add(event)
    assert stream.response == response
