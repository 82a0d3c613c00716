"""Both wire formats, streamed and not, over HTTP."""

import asyncio
import json
from decimal import Decimal

import pytest

from assay import Message, Model, Prompt, Request, Tool, ToolResult, Workflow
from assay.llm.messages import Text

from support.flows import Ask, run_all, send
from support.project import KEY
from support.server import Raw, Say

ROUTES = ["sonnet", "lab/small", "stream/small", "openai/gpt-5"]
HELLO = Request((Message.user("Hello"),), system="Be brief.")
WEATHER = Tool("weather", "Look up the weather.", {"type": "object", "properties": {"city": {"type": "string"}}})
SCHEMA = {"type": "object", "properties": {"score": {"type": "integer", "maximum": 9}}, "required": ["score"]}


@pytest.mark.parametrize("model", ROUTES)
async def test_text_and_thinking_and_the_request_verbatim(lab, server, model):
    server.play(Say("Łódź 猫 🙂", thinking="Hmm, well."))
    [exchange] = (await send(lab, model, HELLO)).exchanges
    assert (exchange.outcome, exchange.reply.text, exchange.reply.thinking) == ("complete", "Łódź 猫 🙂", "Hmm, well.")
    assert exchange.request_text.encode() == server.requests[0].raw
    assert server.requests[0].text == "Be brief.\nHello"


@pytest.mark.parametrize("model", ROUTES)
async def test_a_tool_loop_returns_thinking_unaltered(lab, server, model):
    class Forecaster(Workflow[str, str]):
        model: Model

        async def execute(self, run, question):
            messages = (Message.user(question),)
            reply = await run.send("turn-1", self.model, Request(messages, tools=(WEATHER,)))
            results = [ToolResult(call.id, f"Rain in {call.arguments['city']}") for call in reply.tool_calls]
            messages += (reply.message, Message.user(*results))
            return (await run.send("turn-2", self.model, Request(messages, tools=(WEATHER,)))).text

    calls = (("weather", '{"city": "Oslo"}'), ("weather", '{"city": "Lima"}'))
    server.play(Say(None, thinking="Two cities.", calls=calls), "Take an umbrella.")
    assert await lab.run(Forecaster(model=model), "Weather?") == "Take an umbrella."
    _, assistant, *results = server.requests[1].body["messages"]
    if model == "sonnet":
        assert assistant["content"][0] == {"type": "thinking", "thinking": "Two cities.", "signature": "signed"}
        assert [block["content"] for block in results[0]["content"]] == ["Rain in Oslo", "Rain in Lima"]
    else:
        assert assistant["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "Two cities."}]
        assert [(r["tool_call_id"], r["content"]) for r in results] == [
            ("call_0", "Rain in Oslo"),
            ("call_1", "Rain in Lima"),
        ]


async def test_invalid_tool_arguments_are_kept_raw(lab, server):
    server.play(Say(None, calls=(("weather", '{"city": '),)))
    [call] = (await send(lab, "lab/small", HELLO)).exchanges[0].reply.tool_calls
    assert (call.raw_arguments, call.arguments) == ('{"city": ', None)


@pytest.mark.parametrize("model", ["sonnet", "lab/small"])
@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (Say('{"score": 7}'), "complete"),
        (Say('{"score": 10}'), "malformed"),
        (Say('{"reason": "unsure"}'), "malformed"),
        (Say('{"score": 7,}'), "malformed"),
        (Say('{"score":', stop="length"), "truncated"),
    ],
)
async def test_schema_output(lab, server, model, reply, outcome):
    server.play(reply)
    [exchange] = (await send(lab, model, Request(HELLO.messages, schema=SCHEMA))).exchanges
    body = server.requests[0].body
    sent = body["output_config"]["format"] if model == "sonnet" else body["response_format"]["json_schema"]
    assert sent["schema"]["properties"]["score"] == {"type": "integer", "description": "(maximum: 9)"}
    assert sent["schema"]["additionalProperties"] is False
    assert exchange.outcome == outcome


@pytest.mark.parametrize("model", ROUTES)
@pytest.mark.parametrize(
    ("reply", "outcome", "detail"),
    [
        (Say("Half a", stop="length"), "truncated", "max_tokens = 1,234"),
        (Say("I was going to", stop="refusal"), "refused", "refused"),
        (Say(None), "malformed", "empty"),
    ],
)
async def test_outcomes(lab, server, model, reply, outcome, detail):
    server.play(reply)
    [exchange] = (await send(lab, f"{model}@max_tokens=1234", HELLO)).exchanges
    assert (exchange.outcome, len(server.requests)) == (outcome, 1)
    assert detail in exchange.detail


@pytest.mark.parametrize(
    ("model", "cost"), [("sonnet", "0.000529"), ("lab/small", "0.00035"), ("openai/gpt-5", "0.00052375")]
)
async def test_cached_tokens_are_counted_once(lab, server, model, cost):
    server.play(Say("Hi", tokens=(100, 50), cached=90))
    [exchange] = (await send(lab, model, HELLO)).exchanges
    assert (exchange.input_tokens, exchange.cached_tokens, exchange.cost_usd) == (100, 90, Decimal(cost))


@pytest.mark.parametrize(("own_key", "cost"), [(False, "0.25"), (True, "1.25")])
async def test_openrouters_own_bill_is_preferred(lab, server, own_key, cost):
    server.play(
        Say("Hi", usage_extra={"cost": 0.25, "is_byok": own_key, "cost_details": {"upstream_inference_cost": 1}})
    )
    assert (await send(lab, "vendor/unlisted", HELLO)).cost_usd == Decimal(cost)


@pytest.mark.parametrize(
    ("model", "version", "expected"),
    [
        (
            "opus@effort=max",
            "2026-10-21",
            {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "max"}},
        ),
        ("haiku@thinking=false", "2026-10-21", {"thinking": {"type": "disabled"}}),
        ("claude-sonnet-5-5@thinking=false", "2026-10-21", {"thinking": {"type": "between_tools"}}),
        ("claude-sonnet-4-6@temperature=0.5", "2023-06-01", {"temperature": 0.5}),
        ("claude-haiku-4-5-20251001", "2026-10-21", {}),
        (
            "claude-haiku-4-5@thinking=true@max_tokens=8000",
            "2026-10-21",
            {"thinking": {"type": "enabled", "budget_tokens": 4000}},
        ),
    ],
)
async def test_claude_gets_the_settings_of_its_generation(lab, server, model, version, expected):
    await send(lab, model, HELLO)
    [request] = server.requests
    usual = {"model", "max_tokens", "system", "messages", "stream"}
    assert {key: value for key, value in request.body.items() if key not in usual} == expected
    assert (request.headers["anthropic-version"], request.body["stream"]) == (version, True)


async def test_openrouter_is_told_not_to_cut_the_prompt(lab, server):
    await send(lab, "vendor/model@effort=low", HELLO)
    body = server.requests[0].body
    assert (body["model"], body["reasoning"]) == ("vendor/model", {"effort": "low"})
    assert body["plugins"] == [{"id": "context-compression", "enabled": False}]
    assert "max_tokens" in body and "max_completion_tokens" not in body


async def test_every_setting_is_part_of_the_key_but_transport_details_are_not(lab, server):
    long = "word " * 600
    for model in ("sonnet@effort=low", "sonnet@effort=high", "opus@effort=low"):
        await send(lab, model, Request((Message.user(long + "end"),)))
    assert len(server.requests) == 3
    marked = await send(lab, "opus@effort=low", Request((Message.user(Text(long, cache=True), "end"),)))
    await send(lab, "lab/small", HELLO)
    streamed = await send(lab, "stream/small@max_tokens=2000", HELLO)
    assert [trace.exchanges[0].reused for trace in (marked, streamed)] == [True, True]


async def test_one_request_warms_the_cache_before_its_siblings_go(lab, server):
    class Siblings(Workflow[str, list[str]]):
        model: Model

        async def execute(self, run, text):
            prompt = Prompt("{{ text }}{{ cache }}Question {{ n }}")
            return await run.gather(run.ask(f"ask-{n}", self.model, prompt, text=text, n=n) for n in range(3))

    answered_before = []

    async def script(request):
        answered_before.append(len(server.answered))
        await asyncio.sleep(0.2)
        return "reply"

    server.script = script
    await lab.run(Siblings(model="sonnet"), "word " * 600)
    assert answered_before == [0, 1, 1]
    assert [block.get("cache_control") for block in server.requests[0].body["messages"][0]["content"]] == [
        {"type": "ephemeral"},
        None,
    ]


async def test_inline_thinking_is_not_part_of_the_answer(lab, server):
    server.play("<think>A strongly preferred?</think>\nNo idea.")
    reply = (await send(lab, "lab/small", HELLO)).exchanges[0].reply
    assert (reply.thinking, reply.text) == ("A strongly preferred?", "No idea.")


@pytest.mark.usefixtures("each_database")
async def test_a_lone_surrogate_or_nul_is_saved_raw_and_harms_nothing(project, lab, server):
    raw = '{"choices": [{"finish_reason": "stop", "message": {"content": "a\\ud83db\\u0000c"}}]}'
    server.play(Raw(body=raw))
    assert await lab.run(Ask(model="lab/small"), "go") == "a\ufffdb\ufffdc"
    assert lab.trace(lab.runs()[0].run.id).exchanges[0].response_text == raw


async def test_a_surrogate_pair_split_between_chunks_is_rejoined(lab, server):
    server.play("a\ud83d\ude42b")
    assert await lab.run(Ask(model="stream/small"), "go") == "a🙂b"


async def test_a_provider_gets_its_own_key_and_no_other(lab, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-users-real-key")
    await send(lab, "lab/small", HELLO)
    await send(lab, "stream/small", HELLO)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert not {KEY, "sk-the-users-real-key"} & set(json.dumps(server.requests[1].headers).replace('"', " ").split())


@pytest.mark.parametrize(("counted", "outcome"), [(4096, "truncated"), (3000, "complete")])
async def test_a_prompt_that_the_server_cut_is_never_passed_over_in_silence(lab, server, counted, outcome):
    server.play(Say("Fine.", tokens=(counted, 2)))
    result = await run_all(lab, Ask(model="lab/small"), ["word " * 9000])
    [exchange] = lab.trace(result.runs[0].id).exchanges
    assert exchange.outcome == outcome
    assert f"{counted:,} tokens of about 12,150" in exchange.detail
