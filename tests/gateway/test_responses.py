"""Recorded programs that use OpenAI's Responses and Embeddings."""

import json

import httpx2
import pytest

from assay import Lab
from assay.web.serving import serving

from support.project import KEY
from support.recording import exchanges, post, record
from support.server import Raw, Say

SDK = """
import json, openai
client, seen = openai.OpenAI(), []
tools = [{"type": "function", "name": "look", "parameters": {"type": "object"}, "strict": False}]
for model in ("gpt-5", "sonnet", "lab/small"):
    request = dict(model=model, instructions="Be brief.", input="Hello", tools=tools, max_output_tokens=500)
    with client.responses.stream(**request) as stream:
        said = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
        replies = [stream.get_final_response(), client.responses.create(**request)]
    seen += [[said, r.output_text, r.output[-1].arguments, r.status, r.usage.output_tokens] for r in replies]
json.dump(seen, open("seen.json", "w"))
"""

THREAD = """
import openai, pydantic
class City(pydantic.BaseModel):
    name: str
client = openai.OpenAI()
tools = [{"type": "function", "name": "look", "parameters": {"type": "object"}}]
first = client.responses.create(model="lab/small", instructions="Once only.", input="Where?", tools=tools)
result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "On the Łódka."}
last = client.responses.parse(model="lab/small", input=[result], previous_response_id=first.id, text_format=City)
assert last.output_parsed == City(name="Łódź")
"""

ASK = {"model": "gpt-5", "input": "Hello", "max_output_tokens": 100}
PICTURE = {"type": "input_image", "image_url": "data:,"}
TURNS = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "input_text", "text": "Where is this?"}, PICTURE]},
    {"id": "rs_0", "type": "reasoning", "summary": []},
    {"id": "fc_0", "type": "function_call", "call_id": "one", "namespace": "maps", "name": "look", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "one", "output": "A river."},
]


@pytest.fixture(autouse=True)
def openai_is_the_scripted_server(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    server.play("Yes.")


def ask(**changes):
    return ["/responses", ASK | changes, {}]


def recorded(project, **changes):
    [exchange] = exchanges(project, post(project, ask(**changes))[0])
    return exchange


@pytest.mark.slow
def test_the_sdk_reaches_a_provider_that_speaks_it_and_two_that_do_not(project, server):
    server.play(Say("Looking.", thinking="Hm.", calls=[("look", '{"city": "Łódź"}')]))
    result = record(project, SDK)
    assert result.code == 0, result.text
    seen = json.loads((project.root / "seen.json").read_text())
    assert [[*one[:2], json.loads(one[2]), *one[3:]] for one in seen] == [
        ["Looking.", "Looking.", {"city": "Łódź"}, "completed", 50]
    ] * 6
    assert [request.wire for request in server.requests] == ["responses"] * 2 + ["anthropic"] * 2 + ["openai"] * 2
    assert [request.text for request in server.requests[2:]] == ["Be brief.\nHello"] * 4
    costs = [one["cost_usd"] for one in exchanges(project, result)]
    assert costs == pytest.approx([0.000625] * 2 + [0.0007] * 2 + [0.00035] * 2)


def test_a_request_goes_as_it_came_and_cached_tokens_and_searches_are_priced(project, server):
    actions = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page", "search")]
    server.play(Say("Found.", tokens=(1000, 100), cached=800, blocks=actions))
    changes = {"tools": [{"type": "web_search"}], "novel": 1, "previous_response_id": "resp_9"}
    assert recorded(project, **changes)["cost_usd"] == pytest.approx((200 * 1.25 + 800 * 0.125 + 1000) / 1e6 + 0.02)
    assert server.requests[0].body == ASK | changes


def test_a_provider_can_be_said_to_speak_it_and_its_models_settings_hold(project, server):
    settings = project.root / "assay.toml"
    settings.write_text(settings.read_text().replace("[providers.lab]", "[providers.lab]\nresponses = true"))
    post(project, ask(max_output_tokens=9000), flags=["--model", "lab/small@effort=low"])
    assert server.requests[0].body == ASK | {
        "model": "small",
        "max_output_tokens": 2000,
        "reasoning": {"effort": "low"},
    }


@pytest.mark.slow
def test_a_translated_conversation_goes_on_from_a_previous_response(project, server):
    server.play(Say(None, calls=[("look", "{}")]), '{"name": "Łódź"}')
    result = record(project, THREAD)
    assert result.code == 0, result.text
    sent = server.requests[1].body
    assert [(one["role"], one["content"]) for one in sent["messages"]] == [
        ("user", "Where?"),
        ("assistant", None),
        ("tool", "On the Łódka."),
    ]
    assert sent["response_format"]["json_schema"]["schema"]["required"] == ["name"]


def test_a_function_in_a_namespace_is_translated_there_and_back(project, server):
    look = {"type": "function", "name": "look", "description": "Looks.", "parameters": {"type": "object"}}
    tools = [look, {"type": "namespace", "name": "maps", "description": "Of Poland.", "tools": [look]}]
    server.play(Say(None, calls=[("maps__look", "{}"), ("look", "{}")]))
    _, [(_, said)] = post(
        project, ask(model="sonnet", tools=tools, input=[{"role": "user", "content": "Go"}, *TURNS[3:]])
    )
    sent = server.requests[0].body
    assert [(one["name"], one["description"]) for one in sent["tools"]] == [
        ("look", "Looks."),
        ("maps__look", "Of Poland.\n\nLooks."),
    ]
    assert sent["messages"][1]["content"][0]["name"] == "maps__look"
    assert [(one.get("namespace"), one["name"]) for one in json.loads(said)["output"]] == [
        ("maps", "look"),
        (None, "look"),
    ]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", ["gpt-5", "lab/small"])
def test_how_a_reply_ended_reaches_the_trace_and_the_program(project, server, model, stream):
    server.play(Say("Cut", stop="length"), Say("No.", stop="refusal"), Say("Free?", tokens=None))
    result, seen = post(project, *[ask(model=model, stream=stream)] * 3)
    found = exchanges(project, result)
    assert [(one["outcome"], one["cost_usd"] is None) for one in found] == [
        ("truncated", False),
        ("refused", False),
        ("complete", True),
    ]
    assert '"reason": "max_output_tokens"' in seen[0][1] and ("response.incomplete" in seen[0][1]) == stream


@pytest.mark.slow
def test_a_stream_that_breaks_is_tried_again_and_a_hopeless_failure_is_not(project, server):
    failed = {"status": "failed", "output": [], "error": {"code": "context_length_exceeded", "message": "Too long."}}
    server.play(Say("Lost", stream_fault="ends"), Say("Lost", stream_fault="error"), "Whole.", Raw(200, failed))
    _, seen = post(project, ask(stream=True), ask())
    assert [status for status, _ in seen] == [200, 400]
    assert ("Whole." in seen[0][1], "Lost" in seen[0][1], len(server.requests)) == (True, False, 4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"background": True}, "'background' costs"),
        ({"tools": [{"type": "file_search"}]}, "'file_search' costs"),
        ({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "'shell' costs"),
        ({"model": "sonnet", "tools": [{"type": "web_search"}]}, "'web_search' has none"),
        ({"model": "sonnet", "input": TURNS}, "'input_image' has none"),
        ({"model": "sonnet", "conversation": "conv_1"}, "'conversation' has none"),
        ({"model": "sonnet", "previous_response_id": "resp_9"}, "resp_9 is not a response of this run"),
        ({"input": 7}, "not in the responses format"),
    ],
)
def test_what_cannot_be_priced_or_translated_is_not_sent(project, server, changes, cause):
    _, [(status, said)] = post(project, ask(**changes))
    assert (status, cause in said, server.requests) == (400, True, [])


def test_a_prompt_that_the_provider_keeps_is_reserved_at_the_whole_context(project, server):
    _, seen = post(project, ask(), ask(previous_response_id="resp_0"), flags=["--max-cost", "0.4"])
    assert [status for status, _ in seen] == [200, 402]  # 400,000 tokens at $1.25 a million.


def test_a_fork_is_the_same_request_and_an_edit_changes_only_its_own_part(project, server):
    exchange = recorded(project, input=TURNS, novel=1)
    project.json("fork fire", exchange["id"])
    project.json("fork fire --effort high", exchange["id"])
    edited = project.assay("fork fire", exchange["id"], "--system-prompt", "Be long.")
    original, same, harder, instructed = (request.body for request in server.requests)
    assert (same, harder) == (original, original | {"reasoning": {"effort": "high"}})
    call = {name: value for name, value in TURNS[3].items() if name != "id"}
    assert instructed == original | {"instructions": "Be long.", "input": [TURNS[1], call, TURNS[4]]}
    assert "Dropped 1 thinking block" in edited.text


def test_a_fork_to_another_model_keeps_the_schema_and_says_what_it_left(project, server):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    server.play("{}")
    text = {"format": {"type": "json_schema", "name": "any", "schema": schema}}
    exchange = recorded(project, input=TURNS, text=text, tools=[{"type": "web_search"}])
    fired = project.assay("fork fire --model sonnet", exchange["id"])
    sent = server.requests[-1]
    assert (sent.wire, sent.text.split("\n")[:2]) == ("anthropic", ["Be brief.", "Where is this?"])
    assert sent.body["output_config"]["format"]["schema"] == schema
    assert all(loss in fired.text for loss in ("1 input_image block", "1 thinking block", "the tool web_search"))


@pytest.mark.slow
def test_a_fork_never_goes_without_the_turns_that_the_provider_keeps(project, server):
    later = recorded(project, input=TURNS[-1:], previous_response_id="resp_9")
    project.json("fork fire --find river --replace lake", later["id"])
    sent = server.requests[-1].body
    assert (sent["previous_response_id"], sent["input"][0]["output"]) == ("resp_9", "A lake.")
    refusals = {
        "previous_response_id": project.assay("fork fire --model sonnet", later["id"]),
        "would add to a conversation": project.assay("fork fire", recorded(project, conversation="conv_1")["id"]),
        "Drop --batch": project.assay("fork fire --batch", later["id"]),
    }
    assert {(result.code, cause in result.err) for cause, result in refusals.items()} == {(2, True)}
    assert len(server.requests) == 3


def test_embeddings_are_priced_and_capped_and_go_to_their_own_model(project, server):
    server.play(Say(tokens=(1_000_000, 0)))
    body = {"model": "text-embedding-3-small", "input": ["One", "Three"]}
    result, seen = post(project, *[["/embeddings", body, {}]] * 2, flags=["--model", "sonnet", "--max-cost", "0.02"])
    assert [status for status, _ in seen] == [200, 402]
    assert [one["embedding"] for one in json.loads(seen[0][1])["data"]] == [[3, 0.5], [5, 0.5]]
    [exchange] = exchanges(project, result)
    assert (exchange["cost_usd"], exchange["outcome"], server.requests[0].body) == (0.02, "complete", body)
    for command in ("fork fire", "fork show"):
        refused = project.assay(command, exchange["id"])
        assert (refused.code, "cannot be forked" in refused.err) == (2, True)


def test_claude_is_not_asked_for_embeddings(project, server):
    _, [(status, said)] = post(project, ["/embeddings", {"model": "sonnet", "input": "One"}, {}])
    assert (status, "makes no embeddings" in said, server.requests) == (400, True, [])


@pytest.mark.slow
def test_traces_and_pages_show_both(project):
    result, _ = post(project, ask(input=TURNS), ["/embeddings", {"model": "lab/small", "input": "A sentence."}, {}])
    with Lab() as lab, serving(lab, port=0) as served:
        for exchange, words in zip(exchanges(project, result), ("A river.", "A sentence."), strict=True):
            page = httpx2.get(f"{served.url}/exchanges/{exchange['id']}").raise_for_status().text
            assert words in page and words in project.assay("trace", exchange["id"]).out
            assert ("What if" in page) == (words == "A river.")
