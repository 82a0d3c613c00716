"""The strict server is held to real traffic and to the official SDKs, as assay is then held to it."""

import aiohttp
import pytest

from support.server import Say
from support.strict import AZURE_VERSION, THINKING_TOKENS, StrictServer, key_for
from support.strict_requests import Asked, sealed
from support.strict_rules import RULES, broken_rules
from support.traffic import exchanges

HI = {"role": "user", "content": "Hi"}
OBJECT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": OBJECT}}]
IMAGE = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
SAID = {"role": "assistant", "content": "Hello"}


def chat(provider, model, /, **fields):
    return Asked(provider, "openai", model, {"messages": [HI]} | fields)


def responses(model, **fields):
    return Asked("openai", "responses", model, {"input": [HI]} | fields)


def claude(name="opus-5-6", on="anthropic", version="2026-10-21", **fields):
    return Asked(on, "anthropic", f"claude-{name}", {"messages": [HI], "max_tokens": 2000} | fields, version)


def holding(schema):
    return OBJECT | {"properties": {"n": schema}}


def answer(schema):
    return {"format": {"type": "json_schema", "schema": schema}}


def strict(schema):
    return {"type": "json_schema", "json_schema": {"name": "a", "schema": schema, "strict": True}}


def tool_turn(call_id="abcdefghi", result="1", **more):
    call = {"id": call_id, "type": "function", "function": {"name": "f", "arguments": "{}"}}
    called = {"role": "assistant", "tool_calls": [call], **more}
    return [HI, called, {"role": "tool", "tool_call_id": call_id, "content": result}]


def claude_turn(*blocks, call_id="a"):
    called = {"role": "assistant", "content": [*blocks, {"type": "tool_use", "id": call_id, "name": "f", "input": {}}]}
    return [HI, called, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id}]}]


SIGNED = {"type": "thinking", "thinking": "Hm.", "signature": claude().seal("Hm.")}
MARKED = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
BROKEN = {
    "limit too high": chat("openai", "gpt-4o-mini", max_completion_tokens=16_385),
    "effort": claude("opus-4-6", output_config={"effort": "xhigh"}),
    "unpaired call": chat("openai", "gpt-4o", messages=[*tool_turn()[:2], HI]),
    "unknown field": responses("gpt-5", input=[HI | {"cache_control": {}}]),
    "open object": claude(output_config=answer(holding({"type": "object", "additionalProperties": OBJECT}))),
    "claude schema": claude(output_config=answer(holding({"oneOf": [OBJECT]}))),
    "claude sampling": claude("sonnet-4-6", temperature=0),
    "thinking budget": claude("haiku-4-5", thinking={"type": "enabled", "budget_tokens": 2000}),
    "adaptive thinking": claude("haiku-4-5", thinking={"type": "adaptive"}),
    "thinking off": claude(thinking={"type": "disabled"}),
    "forced tool": claude(tool_choice={"type": "any"}),
    "prefill": claude(messages=[HI, SAID]),
    "signature": claude(system="Added since.", messages=claude_turn(SIGNED)),
    "cache marks": claude(system=[MARKED] * 5),
    "blank text": claude(messages=[HI | {"content": "\n"}]),
    "claude call id": claude(messages=claude_turn(call_id="functions.f:0")),
    "cloud body": claude(on="bedrock", stream=True),
    "cloud version": claude(on="vertex", version="2023-06-01"),
    "bedrock version": claude("sonnet-4-6", on="bedrock"),
    "bedrock search": claude(on="bedrock", tools=[{"type": "web_search_20250305", "name": "web_search"}]),
    "bedrock schema": claude("opus-4-8", on="bedrock", output_config=answer(OBJECT)),
    "strict schema": chat("openai", "gpt-4o", response_format=strict(holding({"oneOf": [OBJECT]}))),
    "optional property": chat("openai", "gpt-4o", response_format=strict(OBJECT | {"required": []})),
    "described reference": chat("azure", "gpt-4o", response_format=strict(holding({"$ref": "#", "description": "A"}))),
    "schema root": chat("openai", "gpt-4o", response_format=strict({"type": "array", "items": OBJECT})),
    "sampling while reasoning": responses("gpt-5-mini", top_logprobs=5),
    "temperature range": responses("gpt-4o", temperature=-1),
    "many logprobs": chat("openai", "gpt-5.4", logprobs=True, top_logprobs=20),
    "cache options": responses("gpt-5.5", prompt_cache_options={"mode": "explicit"}),
    "max_tokens": chat("azure", "gpt-5", max_tokens=100),
    "one token": chat("openai", "gpt-5.4", max_completion_tokens=1),
    "tools in chat": chat("openai", "gpt-5.6-sol", tools=TOOLS),
    "long call id": chat("openai", "gpt-4o", messages=tool_turn("a" * 41)),
    "image from a tool": chat("openai", "gpt-4o", messages=tool_turn(result=IMAGE)),
    "under sixteen": responses("gpt-4o", max_output_tokens=15),
    "text type": responses("gpt-4o", input=[HI, SAID | {"content": [{"type": "input_text", "text": "A"}]}, HI]),
    "nothing to encrypt": responses("gpt-4.1", include=["reasoning.encrypted_content"]),
    "reasoning not stored": responses("gpt-5", store=False, input=[HI, REASONING, SAID, HI]),
    "reasoning dropped": responses("gpt-5", input=[HI, SAID | {"id": f"msg_{sealed(1)}"}, HI]),
    "reasoning alone": responses("gpt-5", input=[HI, REASONING, HI]),
    "foreign reasoning": responses("gpt-5", input=[HI, REASONING | {"encrypted_content": sealed("azure")}, SAID, HI]),
    "no endpoints": chat("openrouter", "z-ai/glm-4.6", max_completion_tokens=99, provider={"require_parameters": True}),
    "under sixteen upstream": chat("openrouter", "openai/gpt-5.4", max_tokens=1),
    "thought signature": chat("gemini", "gemini-3.8-flash", messages=tool_turn()),
    "gemini field": chat("gemini", "gemini-3.8-flash", logprobs=True),
    "gemini tools and schema": chat("gemini", "gemini-2.5-pro", tools=TOOLS, response_format=strict(OBJECT)),
    "reasoning_content": chat("deepseek", "deepseek-flash", tools=TOOLS, messages=tool_turn()),
    "deepseek schema": chat("deepseek", "deepseek-flash", response_format=strict(OBJECT)),
    "json unmentioned": chat("deepseek", "deepseek-flash", response_format={"type": "json_object"}),
    "deepseek forced tool": chat("deepseek", "deepseek-flash", tools=TOOLS, tool_choice="required"),
    "deepseek image": chat("deepseek", "deepseek-v4-pro", messages=[HI | {"content": IMAGE}]),
    "xai stop": chat("xai", "grok-4.5", stop=["."]),
    "mistral field": chat("mistral", "mistral-large-latest", stream_options={"include_usage": True}),
    "mistral call id": chat("mistral", "mistral-large-latest", messages=tool_turn("call_0")),
    "user after tool": chat("mistral", "mistral-large-latest", messages=[*tool_turn(), HI]),
    "empty turn": chat("mistral", "mistral-large-latest", messages=[HI, SAID | {"content": ""}, HI]),
    "groq field": chat("groq", "openai/gpt-oss-120b", messages=tool_turn(reasoning_content="Hm.")),
    "groq schema": chat("groq", "llama-3.3-70b-versatile", response_format=strict(OBJECT)),
    "groq tools and schema": chat("groq", "openai/gpt-oss-120b", tools=TOOLS, response_format=strict(OBJECT)),
}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_rejects_a_request_that_breaks_no_other(rule):
    assert list(broken_rules(BROKEN[rule])) == [rule]


def test_signed_thinking_is_accepted_in_its_own_conversation_however_that_is_marked_for_the_cache():
    _, *later = claude_turn(SIGNED)
    assert not broken_rules(claude(messages=[HI | {"content": [MARKED]}, *later]))


def test_no_request_that_a_real_provider_accepted_is_rejected(shared_data):
    found = {
        one: list(broken_rules(Asked(one.provider, one.wire, one.request["model"], one.request)))
        for one in exchanges(shared_data)
        if one.provider
    }
    accepted = [one for one in found if one.status == 200]
    assert len(accepted) == 727
    assert {one: found[one] for one in accepted if found[one]} == {}
    # The other recorded errors are for unknown models, audio, rate limits and what else assay never sends.
    assert [rules for rules in found.values() if rules] == [["effort"], ["temperature range"]]


@pytest.fixture
def strict_server(monkeypatch, tmp_path):
    server = StrictServer()
    for name, value in server.variables(tmp_path).items():
        monkeypatch.setenv(name, value)
    server.play(Say("Looking.", calls=(("f", '{"n": 1}'),)), "Done.")
    yield server
    server.stop()


@pytest.mark.slow
@pytest.mark.parametrize("client_name", ["Anthropic", "AnthropicBedrock", "AnthropicVertex"])
def test_anthropics_clients_hold_a_streamed_conversation_with_it(strict_server, client_name):
    import anthropic

    keys = {"api_key": key_for("bedrock")} if "Bedrock" in client_name else {}
    fields = {"model": "claude-opus-5-6", "max_tokens": 8000, "tools": [{"name": "f", "input_schema": OBJECT}]}
    with getattr(anthropic, client_name)(max_retries=0, **keys) as client:
        with client.messages.stream(messages=[HI], **fields) as stream:
            thinking, _, call = stream.get_final_message().content
        later = claude_turn(thinking.to_dict(), call_id=call.id)[1:]
        assert client.messages.create(messages=[HI, *later], **fields).content[-1].text == "Done."
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            client.messages.create(messages=[HI | {"content": "Edited"}, *later], **fields)


@pytest.mark.slow
@pytest.mark.parametrize("azure", [False, True])
def test_openais_clients_hold_a_conversation_with_it_in_both_formats(strict_server, azure):
    import openai

    fields = {"model": "gpt-5-mini", "store": False, "include": ["reasoning.encrypted_content"]}
    with openai.AzureOpenAI(api_version=AZURE_VERSION) if azure else openai.OpenAI() as client:
        first = client.responses.create(input=[HI], **fields)
        result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "1"}
        assert client.responses.create(input=[HI, *first.output, result], **fields).output_text == "Done."
        with pytest.raises(openai.BadRequestError, match="without its required 'reasoning' item"):
            client.responses.create(input=[HI, *first.output[1:], result], **fields)
        usage = client.chat.completions.create(model="gpt-5-mini", messages=[HI]).usage
        assert usage.completion_tokens > usage.completion_tokens_details.reasoning_tokens == THINKING_TOKENS


@pytest.mark.parametrize(
    ("path", "authorization", "status"),
    [
        ("gemini/v1/chat/completions", f"Bearer {key_for('gemini')}", 404),
        ("azure/openai/deployments/d/chat/completions", f"Bearer {key_for('azure')}", 404),
        ("xai/v1/chat/completions", f"Bearer {key_for('openai')}", 401),
        ("azure/openai/deployments/d/chat/completions?api-version=1", f"Bearer {key_for('azure')}", 401),
        ("bedrock/model/m/invoke", "AWS4-HMAC-SHA256 SignedHeaders=host;x-amz-date, Signature=0", 401),
    ],
)
async def test_a_wrong_path_or_key_is_rejected(strict_server, path, authorization, status):
    async with aiohttp.ClientSession(
        headers={"authorization": authorization, "x-amz-date": "20260101T000000Z"}
    ) as http:
        response = await http.post(f"{strict_server.url}/{path}", json={"model": "m", "messages": [HI]})
    assert (response.status, len(strict_server.rejected)) == (status, 1)
