"""Replies as servers really send them."""

import json
from decimal import Decimal

import pytest

from assay import Lab, Message, Request
from assay.llm.failures import ProviderError, Remedy
from assay.llm.schemas import unfenced
from assay.llm.wire import FORMATS, read_reply

from support.flows import Ask, send
from support.project import KEY
from support.server import Raw, Say

HELLO = Request((Message.user("Hello"),))


def completion(content="Yes.", finish="stop", usage=None, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return read_reply("openai", {"max_tokens": 100}, json.dumps({"choices": [choice], "usage": usage}))


def folded(*deltas):
    stream = FORMATS["openai"].new_stream()
    for delta in deltas:
        stream.add({"choices": [{"delta": delta}]})
    return read_reply("openai", {}, json.dumps(stream.response))


@pytest.mark.parametrize("model", ["lab/small", "stream/small", "sonnet"])
@pytest.mark.parametrize("reason", ["abort", "insufficient_system_resource", "server_timeout", "something_new"])
async def test_only_a_known_normal_ending_is_complete(lab, server, model, reason):
    server.play(Say("Half a sen", stop=reason))
    [exchange] = (await send(lab, model, HELLO)).exchanges
    assert (exchange.outcome, exchange.detail) == ("truncated", f"the provider ended it early ({reason})")


@pytest.mark.parametrize(
    ("finish", "written", "outcome"),
    [("eos", 5, "complete"), ("", 5, "complete"), (None, 100, "truncated"), ("model_length", 5, "truncated")],
)
def test_other_servers_words_for_an_ending(finish, written, outcome):
    assert completion(finish=finish, usage={"prompt_tokens": 9, "completion_tokens": written}).outcome == outcome


@pytest.mark.parametrize(
    ("content", "thinking", "answer"),
    [
        ("Let me plan.\n</think>\n\nThe essay.", "Let me plan.", "The essay."),
        ('I will say 4.</think>{"answer": 4}', "I will say 4.", '{"answer": 4}'),
        ("</think>\n\nNo thought.", "", "No thought."),
        ('I will open with "Rain fell."</think>\n\nRain fell.', 'I will open with "Rain fell."', "Rain fell."),
        ("Plan (no ``` here)</think>Rain fell.", "Plan (no ``` here)", "Rain fell."),
    ],
)
def test_thinking_whose_tag_the_template_opened_is_no_part_of_the_answer(content, thinking, answer):
    reply = completion(content)
    assert (reply.thinking, reply.text) == (thinking, answer)


@pytest.mark.parametrize(
    "content",
    [
        "Models end their reasoning with </think> and then answer.",
        "It ends its reasoning with the tag </think>\nand then answers.",
        "<thought>Cats are better.</thought>",
        "It closes with `</think>`\nand goes on.",
        "Like so:\n```\nplan\n</think>\n```\nThat is all.",
        "The form is <think>\nplan.\n</think>\nand then the answer.",
        '{"tag": "The end.</think>"}',
    ],
)
def test_an_answer_that_only_mentions_the_tag_is_whole(content):
    assert completion(content).text == content


def test_geminis_thoughts_and_a_responses_commentary_are_no_part_of_the_answer():
    assert completion("<thought>Hm.</thought>Yes.", extra_content={"google": {"thought": True}}).text == "Yes."
    said = [("commentary", "I will check."), ("final_answer", "Yes.")]
    items = [{"type": "message", "role": "assistant", "phase": phase, "content": text} for phase, text in said]
    reply = read_reply("responses", {}, json.dumps({"output": items}))
    assert (reply.text, reply.message.as_it_came("responses")) == ("Yes.", items)


def test_a_count_of_no_output_is_unknown_even_if_the_model_only_thought():
    assert completion(None, "length", {"prompt_tokens": 9, "completion_tokens": 0}, reasoning="Hm.").usage is None


def piece(arguments, name=None, **labels):
    return {"tool_calls": [{**labels, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize("index", [{"index": 0}, {}])
@pytest.mark.parametrize("ids", [("a", "b"), ("", "")])
def test_streamed_calls_with_one_index_or_none_stay_apart(index, ids):
    reply = folded(
        piece('{"city": ', "weather", id=ids[0], **index),
        piece('"Oslo"}', **index),
        piece('{"city": ', "weather", id=ids[1], **index),
        piece('"Lima"}', **index),
    )
    assert [call.arguments for call in reply.tool_calls] == [{"city": "Oslo"}, {"city": "Lima"}]
    assert len({call.id for call in reply.tool_calls}) == 2


def test_a_call_whose_pieces_repeat_its_name_or_interleave_is_one_call():
    first, second = {"index": 0, "id": "a"}, {"index": 1, "id": "b"}
    reply = folded(piece('{"n": ', "add", **first), piece('{"n": 2}', "add", **second), piece("1}", "add", **first))
    assert [(call.id, call.arguments) for call in reply.tool_calls] == [("a", {"n": 1}), ("b", {"n": 2})]


def test_a_stream_may_mix_chunks_of_thinking_with_plain_text():
    def thought(text):
        return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}

    reply = folded({"content": ""}, thought("Two and "), thought("two."), {"content": "It is "}, {"content": "4."})
    assert (reply.thinking, reply.text) == ("Two and two.", "It is 4.")


@pytest.mark.parametrize(("end", "outcome"), [("data: [DONE]\n\n", "complete"), ("", "error")])
async def test_a_stream_with_no_finish_reason_is_whole_only_if_it_says_that_it_is_done(lab, server, end, outcome):
    events = 'data: {"choices": [{"delta": {"content": "4"}}]}\n\n' + end
    server.script = lambda request: Raw(body=events, headers={"content-type": "text/event-stream"})
    assert (await send(lab, "stream/small", HELLO)).exchanges[0].outcome == outcome


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"total_tokens": 1530}, (250, 0, 1280)),
        ({"total_tokens": 1530, "completion_tokens_details": {"reasoning_tokens": 1200}}, (250, 0, 1280)),
        ({"completion_tokens_details": {"reasoning_tokens": 1200}}, (250, 0, 1280)),
        ({"total_tokens": 330, "completion_tokens_details": {"reasoning_tokens": 60}}, (250, 0, 80)),
        ({"prompt_tokens_details": {"cached_tokens": 240, "cache_write_tokens": 240}}, (250, 240, 80)),
        ({"prompt_cache_hit_tokens": 200}, (250, 200, 80)),
    ],
)
def test_each_token_counts_once(usage, counts):
    used = completion(usage={"prompt_tokens": 250, "completion_tokens": 80} | usage).usage
    assert (used.input, used.cache_read, used.output) == counts


@pytest.mark.parametrize(
    ("other", "cost"),
    [({"type": "compaction"}, "0.00357"), ({"type": "advisor_message", "model": "claude-opus-4-8"}, "0.00717")],
)
async def test_every_iteration_is_billed_at_its_own_models_price(lab, server, other, cost):
    iterations = [
        other | {"input_tokens": 1000, "output_tokens": 40},
        {"type": "message", "input_tokens": 85, "output_tokens": 100},
    ]
    server.play(Say("Hi", tokens=(85, 100), usage_extra={"iterations": iterations}))
    [exchange] = (await send(lab, "sonnet", HELLO)).exchanges
    assert (exchange.input_tokens, exchange.output_tokens, exchange.cost_usd) == (1085, 140, Decimal(cost))


@pytest.mark.parametrize(
    ("variable", "key"),
    [("OPENAI_API_KEY", "anything"), ("LAB_API_KEY", "anything"), ("OPENAI_API_KEY", "another-key-12345")],
)
async def test_a_models_words_are_not_rewritten_for_a_placeholder_or_another_providers_key(
    project, server, variable, key
):
    project.write(".env", f"LAB_API_KEY={KEY}\n{variable}={key}" if variable != "LAB_API_KEY" else f"{variable}={key}")
    server.play(f"I did not see {key} wrong.")
    with Lab() as lab:
        assert await lab.run(Ask(model="lab/small"), "go") == f"I did not see {key} wrong."


async def test_a_real_key_that_its_own_server_echoes_is_blanked_out(lab, server):
    server.play(f"Your key is {KEY}.")
    assert await lab.run(Ask(model="lab/small"), "go") == "Your key is [key]."


REPORT = '{\n  "note": "use ``` and {braces}",\n  "items": [\n    {"n": 1}\n  ]\n}'


@pytest.mark.parametrize(
    "text",
    [
        REPORT,
        f"```json\n{REPORT}\n```",
        f"Here is my report:\n\n```json\n{REPORT}\n```",
        f"See [1].\n[1] A source.\n```JSON\n{REPORT}\n```\nTell me if you need more.",
        f'It answered {{"city": "Oslo"}} and then {{"city": …, so:\n```json\n{REPORT}\n```',
        f"My report: {REPORT}",
        f"<answer>{REPORT}</answer>",
        f"Sure! {REPORT}\n[2020 report](http://example.org)",
        f"报告如下：\r\n{REPORT}\r\n",
    ],
)
def test_json_is_read_from_among_prose(text):
    assert unfenced(text) == REPORT


@pytest.mark.parametrize(
    "text",
    [
        'Here:\n```json\n{"items": [\n{"n": 1}\n],}\n```',
        'Either\n{"n": 1}\nor\n{"n": 2}',
        '```json\n{"n": 1}\n```\nNo, I mean {"n": 2}.',
        'I would not say {"n": 1} here.',
        'Draft: {"n": 2}\nOn reflection my final answer is {"n": 9}',
    ],
)
def test_broken_or_ambiguous_json_is_not_repaired(text):
    with pytest.raises(json.JSONDecodeError):
        json.loads(unfenced(text))


async def test_a_report_after_a_sentence_is_not_bought_again(lab, server):
    server.play('Here is my report:\n```json\n{"n": 1}\n```')
    [exchange] = (await send(lab, "lab/small", Request(HELLO.messages, schema={"type": "object"}))).exchanges
    assert exchange.outcome == "complete"


@pytest.mark.parametrize(
    ("status", "body", "remedy", "said"),
    [
        (429, {"error": {"code": "billing_not_active", "message": "Not active."}}, Remedy.HALT, "no credit"),
        (429, {"error": {"message": "Upstream", "metadata": {"raw": "slow down"}}}, Remedy.SLOW_DOWN, "slow down"),
        (400, [{"error": {"code": 400, "message": "API key not valid."}}], Remedy.HALT, "key was rejected"),
        (400, {"error": {"code": "tool_use_failed", "message": "Bad call."}}, Remedy.RETRY, "Bad call"),
    ],
)
def test_errors_say_what_happened(status, body, remedy, said):
    error = ProviderError.of(status, json.dumps(body), {})
    assert (error.remedy, said in str(error)) == (remedy, True)
