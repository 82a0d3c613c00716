"""OpenAI's Chat Completions format, which most other services also speak, and what its other formats share with it."""

import re
import time
import uuid
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from assay.hashing import digest
from assay.llm.formats import chat_streams
from assay.llm.layout import ANTHROPIC_MARK
from assay.llm.local import guidance
from assay.llm.messages import (
    DecodedRequest,
    Image,
    Json,
    Message,
    Outcome,
    Part,
    ProviderBlock,
    Reply,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolResult,
    Usage,
    as_json_text,
    attachment,
    given,
    stated_limit,
    text_of,
    tool_result,
    truncated_at,
    without,
)
from assay.llm.models import Target
from assay.llm.providers.capabilities import FEWEST_TOKENS
from assay.llm.schemas import is_closed, is_recursive, is_strict, portable
from assay.services import Service

STREAMING: Json = {"stream": True, "stream_options": {"include_usage": True}}
INSTRUCTING = {"system", "developer"}
"""The roles of messages that make up the system prompt."""

new_stream = chat_streams.ChatStream
stream_events = chat_streams.stream_events

_NORMAL_ENDINGS = {"stop", "tool_calls", "tool_call", "function_call", "eos", "eos_token", "stop_sequence", "end_turn"}
_REFUSALS = {"content_filter", "refusal", "safety", "blocked", "prohibited_content", "recitation", "sensitive"}
_CUT_OFF = {"length", "model_length", "max_tokens", "max_output_tokens"}
_THINKING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")
_SENT_BACK = ("content", "annotations", "extra_content", "thought_signature")
_OPENED_THINKING = re.compile(r"\s*<(think|thought)>(.*?)(?:</\1>\s*|\Z)", re.DOTALL)
# Where the chat template opened the tag. A mention of it is quoted, or follows a space within a paragraph.
_END_OF_THINKING = re.compile(r"(?:(?<![ `])</think>(?![`'\"])|(?<= )</think>(?=[ \t]*\n\s*\n))\s*")
_CODE_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's word for none.


def takes_cache_marks(target: Target) -> bool:
    """Other models behind this format cache by themselves, and some servers reject the marks."""
    return target.provider.vendor == "openrouter" and "anthropic/" in target.model_id


def enforces(target: Target, schema: Json) -> bool:
    if takes_cache_marks(target):  # OpenRouter hands it to Anthropic.
        return is_closed(schema) and not is_recursive(schema)
    return schema.get("type") == "object" or target.provider.vendor is None


def encode_request(target: Target, request: Request) -> Json:
    service = target.provider.service
    body = given(
        model=target.model_id,
        messages=list(_as_demanded(encode_messages(request), service, has_tools=bool(request.tools))),
        **{str(target.accepts.max_tokens_field): target.max_tokens(request)},
        tools=list(map(encode_tool, request.tools)) or None,
        temperature=target.settings.temperature,
        logprobs=True if request.top_logprobs else None,
        top_logprobs=min(request.top_logprobs, target.accepts.most_logprobs) or None,
    )
    if target.embedded:
        body |= embedded_fields(target, request)
    elif request.schema is not None:
        body |= schema_format("answer", portable(request.schema), strict=is_strict(request.schema))
    if service.thinking_field == "reasoning":
        return body | openrouter_fields(target, request)
    if service.thinking_field == "thinking":
        switch = {None: None, True: {"type": "enabled"}, False: {"type": "disabled"}}[target.settings.thinking]
        return body | given(thinking=switch, reasoning_effort=target.settings.effort)
    return body | given(reasoning_effort=effort(target))


def decode_request(body: Json) -> DecodedRequest:
    system = "\n\n".join(text_of(entry["content"]) for entry in body["messages"] if entry["role"] in INSTRUCTING)
    turns = (entry for entry in body["messages"] if entry["role"] not in INSTRUCTING)
    messages: list[Message] = []
    for from_model, entries in groupby(turns, lambda entry: entry["role"] == "assistant"):
        if from_model:
            messages += map(decode_message, entries)
        else:
            messages.append(Message("user", tuple(part for entry in entries for part in _user_parts(entry))))
    tools = (decode_function(entry["function"]) for entry in body.get("tools") or () if entry.get("function"))
    return DecodedRequest(system, tuple(messages), tuple(tools), decode_settings(body))


def _user_parts(entry: Json) -> list[Part]:
    if entry["role"] == "tool":
        return [tool_result(entry["tool_call_id"], entry["content"], "openai")]
    if not isinstance(entry["content"], list):
        return [Text(entry["content"] or "")]
    return [
        Text(block["text"], cache="cache_control" in block) if block["type"] == "text" else attachment(block, "openai")
        for block in entry["content"]
    ]


def decode_reply(body: Mapping[str, Any], response: Json) -> Reply:
    choice = response["choices"][0]
    raw = choice.get("message") or {}
    message = decode_message(raw)
    if message.text.lstrip().startswith("{") and _schema_name(body) == guidance.ENVELOPE:
        parts = (guidance.open_envelope(p.text) if isinstance(p, Text) else p for p in message.parts)
        message = Message("assistant", tuple(parts))

    counts = response.get("usage") or (response.get("x_groq") or {}).get("usage") or {}
    usage = usage_from(counts)
    return Reply(message, *_ending(body, choice, usage), usage, billed_usd(counts), _logprobs(choice))


def _ending(body: Mapping[str, Any], choice: Json, usage: Usage | None) -> tuple[Outcome, str | None]:
    reason = str(choice.get("finish_reason") or "").lower()
    reasons = {reason, str(choice.get("native_finish_reason")).lower()}
    if refusal := (choice.get("message") or {}).get("refusal") or min(reasons & _REFUSALS, default=None):
        return Outcome.REFUSED, f"the model refused ({refusal})"
    if reasons & _CUT_OFF or (not reason and usage and usage.output == stated_limit(body)):
        limit = stated_limit(body)
        if limit in {1, FEWEST_TOKENS} and body.get("logprobs"):  # Only the first token was wanted.
            return Outcome.COMPLETE, None
        detail = truncated_at(limit)
        if usage and limit and usage.output < limit:
            detail += f", or by the context: {usage.input:,} tokens were read and {usage.output:,} written"
        return Outcome.TRUNCATED, detail
    if reason and reason not in _NORMAL_ENDINGS:
        return Outcome.TRUNCATED, f"the provider ended it early ({reason})"
    return Outcome.COMPLETE, None


def _schema_name(body: Mapping[str, Any]) -> object:
    return ((body.get("response_format") or {}).get("json_schema") or {}).get("name")


def encode_reply(reply: Reply, asked: Json) -> Json:
    message = _assistant_entry(Message("assistant", (Text(reply.text), *reply.tool_calls)))
    stops = {Outcome.TRUNCATED: "length", Outcome.REFUSED: "content_filter"}
    stop = stops.get(reply.outcome, "tool_calls" if reply.tool_calls else "stop")
    usage = reply.usage and {
        "prompt_tokens": reply.usage.input,
        "completion_tokens": reply.usage.output,
        "total_tokens": reply.usage.input + reply.usage.output,
        "prompt_tokens_details": {"cached_tokens": reply.usage.cache_read},
    }
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": asked["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": usage,
    }


def decode_message(raw: Json) -> Message:
    parts: list[Part] = []
    content = raw.get("content")
    chunks = content if isinstance(content, list) else []
    apart = raw.get("reasoning") or raw.get("reasoning_content") or "".join(text_of(c.get("thinking")) for c in chunks)
    from_gemini = "google" in (raw.get("extra_content") or ())
    inline, text = _thinking_and_answer(text_of(content), thought_apart=bool(apart), from_gemini=from_gemini)
    if inline or apart or raw.get("reasoning_details"):
        parts.append(ProviderBlock("openai", given(reasoning_details=raw.get("reasoning_details")), inline or apart))
    if text:
        parts.append(Text(text))
    for index, call in enumerate(raw.get("tool_calls") or ()):
        arguments = as_json_text(call["function"].get("arguments") or "{}")
        parts.append(ToolCall(call.get("id") or f"call_{index}", call["function"]["name"], arguments))
    return Message.read_from("openai", raw, parts)


def encode_messages(request: Request) -> list[Json]:
    entries: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
    for message in request.messages:
        entries += [_assistant_entry(message)] if message.role == "assistant" else _user_entries(message)
    return entries


def encode_tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    return {"type": "function", "function": function}


def embedded_fields(target: Target, request: Request) -> Json:
    tiny = target.provider.weights is not None and target.provider.weights.tiny
    fields: Json = {"repeat_penalty": 1.1} if tiny and not request.top_logprobs else {}
    if schema := guidance.envelope_schema(request) if request.tools else request.schema:
        name = guidance.ENVELOPE if request.tools else "answer"
        fields |= schema_format(name, guidance.kept_short(schema) if tiny else schema, strict=True)
    elif tiny and request.tag:
        fields["grammar"] = guidance.prose_grammar(request.tag, request.words)
    return fields


def schema_format(name: str, schema: Json, *, strict: bool) -> Json:
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": name, "schema": schema, "strict": strict}}
    }


def openrouter_fields(target: Target, request: Request) -> Json:
    settings = target.settings
    reasoning = (
        {"enabled": False} if settings.thinking is False else given(enabled=settings.thinking, effort=settings.effort)
    )
    # By default OpenRouter drops what a provider cannot do, and cuts the middle out of long prompts.
    demanding = request.tools or request.schema or request.top_logprobs or settings.temperature is not None
    return given(
        reasoning=reasoning or None,
        provider={"require_parameters": True} if demanding else None,
        plugins=[{"id": "context-compression", "enabled": False}],
    )


def _assistant_entry(message: Message) -> Json:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.raw_arguments}}
        for call in message.tool_calls
    ]
    if raw := message.as_it_came("openai"):
        own = {name: raw[name] for name in (*_SENT_BACK, *_THINKING_FIELDS) if raw.get(name)}
        signatures = (given(extra_content=call.get("extra_content")) for call in raw.get("tool_calls") or ())
        calls = [call | signature for call, signature in zip(calls, signatures, strict=True)]
    else:
        own = next((p.data for p in message.parts if isinstance(p, ProviderBlock) and p.wire == "openai"), {})
    return {"role": "assistant", "content": message.text or None, **given(tool_calls=calls or None), **own}


def _user_entries(message: Message) -> list[Json]:
    results = [part for part in message.parts if isinstance(part, ToolResult)]
    entries: list[Json] = [
        {"role": "tool", "tool_call_id": one.call_id, "content": text_of_result(one)} for one in results
    ]
    # A tool's message can hold only text, so its pictures follow it.
    parts = [*(attached for one in results for attached in one.attachments), *message.parts]
    if blocks := list(filter(None, map(_user_block, parts))):
        is_plain = blocks == [{"type": "text", "text": message.text}]
        entries.append({"role": "user", "content": message.text if is_plain else blocks})
    return entries


def _user_block(part: Part) -> Json | None:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text, **(ANTHROPIC_MARK if part.cache else {})}
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": part.url}}
    return part.data if isinstance(part, ProviderBlock) and part.wire == "openai" else None


def _as_demanded(entries: list[Json], service: Service, *, has_tools: bool) -> Iterator[Json]:
    """The conversation, with what this service demands of earlier turns, also of those that another model wrote."""
    previous = None
    for given_entry in entries:
        entry, role = dict(given_entry), given_entry["role"]
        calls = entry.get("tool_calls") or []
        if not service.takes_thinking_back:
            entry = without(entry, *_THINKING_FIELDS)
        if service.tool_turns == "reasoning_content" and role == "assistant" and has_tools:
            entry.setdefault("reasoning_content", "")
        elif service.tool_turns == "thought_signature" and calls:
            entry["tool_calls"] = [{"extra_content": _NO_SIGNATURE} | calls[0], *calls[1:]]
        elif service.tool_turns == "short_ids":
            if calls:
                entry["tool_calls"] = [call | {"id": _short_id(call["id"])} for call in calls]
            elif role == "tool":
                entry["tool_call_id"] = _short_id(entry["tool_call_id"])
            elif (previous, role) == ("tool", "user"):
                yield {"role": "assistant", "content": "OK"}  # Mistral takes no user's turn straight after a tool's.
        previous = role
        yield entry


def _short_id(call_id: str) -> str:
    return call_id if re.fullmatch("[A-Za-z0-9]{9}", call_id) else digest(call_id)[:9]


def _thinking_and_answer(text: str, *, thought_apart: bool, from_gemini: bool) -> tuple[str, str]:
    if (opened := _OPENED_THINKING.match(text)) and (opened[1] == "think" or from_gemini):
        return opened[2].strip(), text[opened.end() :]
    if thought_apart or "</think>" not in text or not (end := _END_OF_THINKING.search(text)):
        return "", text
    before, after = text[: end.start()], text[end.end() :]
    is_code = len(_CODE_FENCE.findall(before)) % 2 and len(_CODE_FENCE.findall(after)) % 2
    return ("", text) if is_code or "<think>" in before or before.lstrip().startswith('{"') else (before.strip(), after)


def _logprobs(choice: Json) -> dict[str, float] | None:
    tokens = (choice.get("logprobs") or {}).get("content")
    if not tokens:
        return None
    alternatives = sorted(
        (entry for entry in tokens[0].get("top_logprobs") or [tokens[0]] if entry["logprob"] is not None),
        key=lambda entry: entry["logprob"],
    )
    return {entry["token"]: float(entry["logprob"]) for entry in alternatives}


def effort(target: Target) -> str | None:
    """The effort that says what the settings ask, for APIs where thinking has no switch of its own."""
    settings, accepts = target.settings, target.accepts
    if settings.thinking is False:
        return "none" if accepts.thinking else None
    is_off_unless_asked = accepts.listed and not accepts.thinks_by_default
    if settings.thinking and not settings.effort and is_off_unless_asked:
        return next((level for level in ("medium", "high") if level in accepts.efforts), None)
    return settings.effort


def usage_from(counts: Json, input: str = "prompt_tokens", output: str = "completion_tokens") -> Usage | None:
    """From any of OpenAI's formats, in which the count of the prompt includes what was cached."""
    if counts.get(input) is None or counts.get(output) is None:
        return None
    prompt, written, details = int(counts[input]), int(counts[output]), counts.get(f"{input}_details") or {}
    reasoning = (counts.get(f"{output}_details") or counts).get("reasoning_tokens") or 0
    if written >= 0:
        # Gemini and xAI bill reasoning as output, but leave it out of that count. It shows in the total.
        apart = reasoning if reasoning > written else 0
        written = max(written + apart, int(counts.get("total_tokens") or 0) - prompt)
    cached = details.get("cached_tokens") or counts.get("prompt_cache_hit_tokens") or counts.get("num_cached_tokens")
    read = min(int(cached or 0), prompt)
    # OpenRouter counts tokens that Gemini both wrote to its cache and read from it under both names.
    stored = min(int(details.get("cache_write_tokens") or 0), prompt)
    stored = stored if read + stored <= prompt else max(0, stored - read)
    return Usage(uncached=prompt - read - stored, cache_read=read, cache_write=stored, output=written)


def billed_usd(usage: Json | None) -> float | None:
    if not usage or not isinstance(usage.get("cost"), int | float) or usage["cost"] < 0:
        return None
    # With the user's own provider key, OpenRouter's cost is only its fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(usage["cost"] + (upstream if usage.get("is_byok", True) else 0))


def text_of_result(result: ToolResult) -> str:
    return f"Error: {result.content}" if result.is_error else result.content


def decode_function(entry: Json) -> Tool:
    no_arguments = {"type": "object", "properties": {}}
    return Tool(entry["name"], entry.get("description") or "", entry.get("parameters") or no_arguments)


def decode_settings(body: Json) -> Json:
    reasoning = body.get("reasoning") or {}
    if switch := (body.get("thinking") or {}).get("type"):  # As DeepSeek has it.
        reasoning = {"enabled": switch != "disabled"}
    effort = body.get("reasoning_effort") or reasoning.get("effort")
    return {"thinking": False} if effort == "none" else given(thinking=reasoning.get("enabled"), effort=effort)
