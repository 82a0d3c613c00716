"""OpenAI's Chat Completions format, which most other services and local servers also speak."""

import json
import re
from collections.abc import Iterator
from typing import Any

from assay.hashing import digest
from assay.llm import anthropic_wire
from assay.llm.cache_marks import ANTHROPIC_MARK
from assay.llm.capabilities import FEWEST_TOKENS
from assay.llm.chat_stream import Stream as Stream
from assay.llm.local import guidance
from assay.llm.messages import (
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
    given,
)
from assay.llm.schemas import is_strict, portable
from assay.llm.services import Service
from assay.llm.target import Target

PATH = "/chat/completions"
STREAMING: Json = {"stream": True, "stream_options": {"include_usage": True}}

_NORMAL_ENDINGS = {
    "stop",
    "tool_calls",
    "tool_call",
    "function_call",
    "eos",
    "eos_token",
    "stop_sequence",
    "end_turn",
    "",
}
_REFUSALS = {"content_filter", "refusal", "safety", "blocked", "prohibited_content", "recitation", "sensitive"}
_CUT_OFF = {"length", "model_length", "max_tokens", "max_output_tokens"}
_THINKING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")
_SENT_BACK = ("content", "annotations", "extra_content", "thought_signature")
_OPENED_THINKING = re.compile(r"\s*<(think|thought)>(.*?)(?:</\1>\s*|\Z)", re.DOTALL)
# Where the chat template opened the tag. A mention of it is quoted, or follows a space within a paragraph.
_END_OF_THINKING = re.compile(r"(?:(?<![ `])</think>(?![`'\"])|(?<= )</think>(?=[ \t]*\n\s*\n))\s*")
_CODE_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's word for none.


def api_version(target: Target) -> str | None:
    return None


def takes_cache_marks(target: Target) -> bool:
    """Other models behind this format cache by themselves, and some servers reject the marks."""
    return target.provider.vendor == "openrouter" and "anthropic/" in target.model_id


def enforces(target: Target, schema: Json) -> bool:
    if takes_cache_marks(target):  # OpenRouter hands it to Anthropic.
        return anthropic_wire.enforces(target, schema)
    return schema.get("type") == "object" or target.provider.vendor is None


def encode(target: Target, request: Request) -> Json:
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
        body |= embedded_format(target, request)
    elif request.schema is not None:
        body |= schema_format("answer", portable(request.schema), strict=is_strict(request.schema))
    if service.thinking_field == "reasoning":
        return body | openrouter_fields(target, request)
    if service.thinking_field == "thinking":
        switch = {None: None, True: {"type": "enabled"}, False: {"type": "disabled"}}[target.settings.thinking]
        return body | given(thinking=switch, reasoning_effort=target.settings.effort)
    return body | given(reasoning_effort=effort(target))


def effort(target: Target) -> str | None:
    """The effort that says what the settings ask, for APIs where thinking has no switch of its own."""
    settings, accepts = target.settings, target.accepts
    if settings.thinking is False:
        return "none" if accepts.thinking else None
    is_off_unless_asked = accepts.listed and not accepts.thinks_by_default
    if settings.thinking and not settings.effort and is_off_unless_asked:
        return next((level for level in ("medium", "high") if level in accepts.efforts), None)
    return settings.effort


def decode(body: Json, response: Json) -> Reply:
    choice = response["choices"][0]
    raw = choice.get("message") or {}
    message = decode_message(raw)
    if (body.get("response_format") or {}).get("json_schema", {}).get("name") == guidance.ENVELOPE:
        parts = (guidance.open_envelope(p.text) if isinstance(p, Text) else p for p in message.parts)
        message = Message("assistant", tuple(parts))

    counts = response.get("usage") or (response.get("x_groq") or {}).get("usage") or {}
    usage = usage_from(counts)
    reason = str(choice.get("finish_reason") or "").lower()
    reasons = {reason, str(choice.get("native_finish_reason")).lower()}
    limit = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")
    outcome, detail = Outcome.COMPLETE, None
    if raw.get("refusal") or reasons & _REFUSALS:
        outcome, detail = (Outcome.REFUSED, f"the model refused ({raw.get('refusal') or min(reasons & _REFUSALS)})")
    elif reasons & _CUT_OFF or (not reason and usage and usage.output == limit):
        if not (limit in {1, FEWEST_TOKENS} and body.get("logprobs")):  # Then only the first token is wanted.
            outcome, detail = Outcome.TRUNCATED, f"cut off at max_tokens = {limit:,}" if limit else "cut off"
            if usage and limit and usage.output < limit:
                detail += f", or by the context: {usage.input:,} tokens were read and {usage.output:,} written"
    elif reason not in _NORMAL_ENDINGS:
        outcome, detail = Outcome.TRUNCATED, f"the provider ended it early ({reason})"
    return Reply(message, outcome, detail, usage, billed(counts), _logprobs(choice))


def decode_message(raw: Json) -> Message:
    parts: list[Part] = []
    content = raw.get("content")
    chunks = content if isinstance(content, list) else []
    apart = raw.get("reasoning") or raw.get("reasoning_content") or "".join(_text_of(c.get("thinking")) for c in chunks)
    from_gemini = "google" in (raw.get("extra_content") or ())
    inline, text = _thinking_and_answer(_text_of(content), thought_apart=bool(apart), from_gemini=from_gemini)
    if inline or apart or raw.get("reasoning_details"):
        parts.append(ProviderBlock("openai", given(reasoning_details=raw.get("reasoning_details")), inline or apart))
    if text:
        parts.append(Text(text))
    for index, call in enumerate(raw.get("tool_calls") or ()):
        arguments = call["function"].get("arguments") or "{}"
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        parts.append(ToolCall(call.get("id") or f"call_{index}", call["function"]["name"], arguments))
    return Message.read_from("openai", raw, parts)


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


def billed(usage: Json | None) -> float | None:
    if not usage or not isinstance(usage.get("cost"), int | float) or usage["cost"] < 0:
        return None
    # With the user's own provider key, OpenRouter's cost is only its fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(usage["cost"] + (upstream if usage.get("is_byok", True) else 0))


def encode_messages(request: Request) -> list[Json]:
    entries: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
    for message in request.messages:
        entries += [_assistant_entry(message)] if message.role == "assistant" else _user_entries(message)
    return entries


def encode_tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    return {"type": "function", "function": function}


def text_of_result(result: ToolResult) -> str:
    return "Error: " * result.is_error + result.content


def embedded_format(target: Target, request: Request) -> Json:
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
            entry = {name: value for name, value in entry.items() if name not in _THINKING_FIELDS}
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


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(block.get("text") or "" for block in content)
    return str(content or "")


def _logprobs(choice: Json) -> dict[str, float] | None:
    tokens = (choice.get("logprobs") or {}).get("content")
    if not tokens:
        return None
    alternatives = sorted(
        (entry for entry in tokens[0].get("top_logprobs") or [tokens[0]] if entry["logprob"] is not None),
        key=lambda entry: entry["logprob"],
    )
    return {entry["token"]: float(entry["logprob"]) for entry in alternatives}
