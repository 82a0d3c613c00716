"""Recorded exchanges with real providers, read by assay and by the official SDKs, and sent back as a next turn."""

import asyncio
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise, takewhile

import pytest

from assay import Message, Model, Request, Tool, ToolResult
from assay.config import Project
from assay.llm.failures import ProviderError, Remedy
from assay.llm.models import Catalog
from assay.llm.transport import Transport
from assay.llm.wire import WireRequest, read_reply

from support.server import Raw, ScriptedServer, is_assistants, turns_of
from support.strict_sdks import Reading, sdk_reading
from support.traffic import exchanges


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traffic")
    (folder / "assay.toml").write_text(
        '[providers.other]\nkind = "openai"\nbase_url = "http://127.0.0.1/v1"\n'
        '[providers.azure-api]\nbase_url = "http://127.0.0.1"\n'
    )
    return Catalog(Project.find(folder))


def target_of(catalog, exchange):
    service = {None: "other/", "anthropic": "", "openrouter": ""}.get(exchange.provider, f"{exchange.provider}-api/")
    return catalog.resolve(Model(service * (exchange.wire != "anthropic") + exchange.request["model"]))


@pytest.fixture(scope="module")
def replies(shared_data, catalog):
    """By exchange: assay's reply or its error, when a server answers with the recorded bytes."""
    server = ScriptedServer()

    async def replay(exchange, transport):
        server.play(Raw(exchange.status, exchange.response, {"content-type": exchange.content_type}))
        request = WireRequest.verbatim(target_of(catalog, exchange), Request(()), exchange.wire, {}, None)
        try:
            return read_reply(exchange.wire, exchange.request, await transport.send(request, lambda: None))
        except ProviderError as error:
            return error

    async def replay_all():
        bases = {"anthropic": server.url, "openai": f"{server.url}/v1", "responses": f"{server.url}/v1"}
        transports = {wire: Transport(catalog.provider("other"), url, None, catalog) for wire, url in bases.items()}
        for transport in transports.values():
            await transport.open()
        try:
            return {one: await replay(one, transports[one.wire]) for one in exchanges(shared_data)}
        finally:
            for transport in transports.values():
                await transport.close()

    yield asyncio.run(replay_all())
    server.stop()


def reading_of(reply):
    counts = (reply.usage.input, reply.usage.cache_read, reply.usage.output) if reply.usage else ()
    calls = tuple((call.id, call.name, call.arguments) for call in reply.tool_calls)
    return Reading(reply.text, calls, reply.outcome.value, *counts)


# Where assay departs from the SDK on purpose. Each takes the SDK's reading, and gives the one that is right.


def thinking_written_inline(read):
    """It is no part of the answer."""
    return replace(read, text=re.sub(r"\A\s*<think>.*?(</think>\s*|\Z)", "", read.text, flags=re.DOTALL))


def call_with_no_id(read):
    """Gemini's. A result needs an id to name."""
    return replace(read, calls=tuple((one or f"call_{n}", *rest) for n, (one, *rest) in enumerate(read.calls)))


def function_in_a_namespace(read):
    """Two namespaces may each have a function of one name."""
    spaces = {one.call_id: one.namespace for one in read.parsed_items if getattr(one, "namespace", None)}
    return replace(
        read, calls=tuple((i, f"{spaces[i]}.{name}" if i in spaces else name, a) for i, name, a in read.calls)
    )


def tool_search_left_to_the_client(read):
    """The program must answer it, as it must a function's call."""
    searches = (one for one in read.parsed_items if one.type == "tool_search_call" and one.execution == "client")
    return replace(read, calls=(*read.calls, *((one.call_id, "tool_search", one.arguments) for one in searches)))


def no_finish_reason(read):
    """Snowflake gives none, and its replies are whole."""
    return replace(read, outcome=read.outcome or "complete")


def still_queued(read):
    """A background response, which has said nothing yet."""
    return replace(read, outcome="truncated") if read.outcome == "queued" else read


def counts_in_groqs_own_field(read):
    usage = read.usage.get("x_groq")
    return replace(read, input=usage["prompt_tokens"], cached=0, output=usage["completion_tokens"]) if usage else read


def cached_tokens_in_mistrals_own_field(read):
    return replace(read, cached=read.usage.get("num_cached_tokens") or read.cached)


def reasoning_counted_apart(read):
    """Gemini counts it in the total alone, and bills it as output."""
    total = read.usage.get("total_tokens")
    return replace(read, output=total - read.input) if total else read


def billed_iterations(read):
    """Anthropic leaves compaction and an advisor's work out of its totals, and bills them."""
    if not (steps := read.usage.get("iterations")):
        return read
    names = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
    uncached, written, cached, output = (sum(step[name] for step in steps) for name in names)
    return replace(read, input=uncached + written + cached, cached=cached, output=output)


EXCEPTIONS = {
    thinking_written_inline: 5,
    call_with_no_id: 1,
    function_in_a_namespace: 13,
    tool_search_left_to_the_client: 2,
    no_finish_reason: 8,
    still_queued: 2,
    counts_in_groqs_own_field: 1,
    cached_tokens_in_mistrals_own_field: 26,
    reasoning_counted_apart: 2,
    billed_iterations: 6,
}
"""With the number of responses that each applies to."""


@pytest.mark.slow
def test_each_reply_is_read_as_the_official_sdk_reads_it(replies):
    wrong, excepted, alike = {}, Counter(), 0
    for exchange, reply in replies.items():
        expected = theirs = sdk_reading(exchange)
        if theirs.error:
            continue
        for exception in EXCEPTIONS:
            before, expected = expected, exception(expected)
            excepted[exception] += expected != before
        alike += expected == theirs
        if isinstance(reply, ProviderError) or reading_of(reply) != expected:
            wrong[exchange] = (reply, expected)
    assert not wrong
    assert (excepted, alike) == (EXCEPTIONS, 712)


@pytest.mark.slow
def test_each_error_is_one_to_the_sdk_too_and_keeps_its_message(replies):
    errors = {one: reply for one, reply in replies.items() if isinstance(reply, ProviderError)}
    for exchange, error in errors.items():
        assert " ".join(sdk_reading(exchange).error.split())[:400] in str(error), exchange
    # Three come inside a stream that began with status 200.
    assert set(errors) >= {one for one in replies if one.status != 200} and len(errors) == 22 + 3
    # Groq rejects a call that its own model wrote badly, so another attempt may well succeed.
    retried = {
        (one.provider, error.status, error.remedy)
        for one, error in errors.items()
        if error.remedy is not Remedy.GIVE_UP
    }
    assert retried == {("openrouter", 429, Remedy.SLOW_DOWN), ("groq", 400, Remedy.RETRY)}


# The recording program left these out, and we return them as the provider wrote them.
KEPT_AS_THEY_CAME = {"caller", "citations", "encrypted_content", "id", "phase", "status", "tools", "output", "outputs"}
# It changed these turns before it sent them, so they show nothing of what must go back.
CHANGED_BY_THE_RECORDER = {
    "it added or removed <think> tags": r"cerebras_zai|groq_model_thinking|tool_use_failed|hf_model_think",
    "it made up ids for calls": r"reused_tool_call_ids|tool_calls_without_id|test_openai_responses_stream$",
    "it rebuilt the items of a hosted tool search": r"openai_(native|hosted)_tool_search|tool_search_handoff",
    "its text and encrypted reasoning are not those of the stream's last event": r"phase_streamed_on_part_start",
}


def turns_sent_back(replies):
    """Each reply, with the turn that the provider accepted for it in the next request of its cassette."""
    for first, second in pairwise(replies):
        same = len({(one.cassette, one.host, one.format, one.request["model"]) for one in (first, second)}) == 1
        before, after = turns_of(first.request), turns_of(second.request)
        continues = [turn.get("role") for turn in before] == [turn.get("role") for turn in after[: len(before)]]
        accepted = list(takewhile(is_assistants, after[len(before) :]))
        if same and continues and accepted and second.status == 200 and not isinstance(replies[first], ProviderError):
            yield first, replies[first], accepted


def plainly(value):
    """Without what has no meaning: empty values, the two spellings of text, and Mistral's `index`."""
    if isinstance(value, list):
        return [one for one in map(plainly, value) if one != {"role": "assistant"}]
    if not isinstance(value, dict):
        return value
    if isinstance(text := value.get("content"), str) and text and "role" in value:
        value = value | {"content": [{"text": text}]}
    ignored = {"index", "cache_control"} | (
        {"type"} if value.get("type") in {"text", "output_text", "message"} else set()
    )
    return {name: plainly(one) for name, one in value.items() if one and name not in ignored}


def added(ours, theirs):
    """The names of the fields that only ours has. All else must be equal."""
    if isinstance(theirs, dict):
        assert theirs.keys() <= ours.keys()
        return (ours.keys() - theirs.keys()).union(*(added(ours[name], theirs[name]) for name in theirs))
    if isinstance(theirs, list):
        assert len(ours) == len(theirs)
        return set().union(*map(added, ours, theirs))
    assert ours == theirs
    return set()


def test_a_turn_goes_back_as_the_provider_accepted_it(replies, catalog):
    matched, kept, different = Counter(), set(), {}
    for exchange, reply, accepted in turns_sent_back(replies):
        results = [ToolResult(call.id, "Done.") for call in reply.tool_calls] or ["Go on."]
        request = Request((Message.user("Hi"), reply.message, Message.user(*results)), tools=(Tool("f", "", {}),))
        body = WireRequest.of(target_of(catalog, exchange), request, exchange.wire).body
        try:
            kept |= added(plainly(list(filter(is_assistants, turns_of(body)))), plainly(accepted))
            matched[exchange.provider] += 1
        except AssertionError as difference:
            different[exchange] = difference
    changed = "|".join(CHANGED_BY_THE_RECORDER.values())
    assert not {one: why for one, why in different.items() if not re.search(changed, one.cassette)}
    assert (kept, len(different)) == (KEPT_AS_THEY_CAME, 19)
    assert matched == {"openai": 96, "anthropic": 67, "mistral": 10, "deepseek": 6, "groq": 3, "openrouter": 2, None: 7}
