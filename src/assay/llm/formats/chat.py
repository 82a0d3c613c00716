"""OpenAI's Chat Completions format, which most other services and local servers also speak."""

import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from assay.hashing import digest
from assay.llm.formats.openai import (
    INSTRUCTING,
    billed_usd,
    decode_function,
    decode_settings,
    effort,
    text_of_result,
    usage_from,
)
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
    blocks_of,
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
_LABELS = {"role", "id", "type", "name", "format"}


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


class ChatStream:
    """Folds a stream's chunks into the completion that would have come whole."""

    def __init__(self) -> None:
        self._choice: Json = {"index": 0, "message": {}, "finish_reason": None}
        self.response: Json = {"choices": [self._choice]}

    @property
    def finished(self) -> bool:
        return bool(self._choice["finish_reason"])

    def add(self, event: Json) -> None:
        self.response |= given(**without(event, "choices", "object"))
        message = self._choice["message"]
        for choice in event.get("choices") or ():
            delta = choice.pop("delta", None) or {}
            for piece in delta.pop("tool_calls", None) or ():
                _add_to_calls(message.setdefault("tool_calls", []), piece)
            if isinstance(delta.get("content"), list) or isinstance(message.get("content"), list):
                message["content"] = _joined(message.get("content"), delta.pop("content", None))
            _merge(message, delta)
            _merge(self._choice, {"logprobs": choice.pop("logprobs", None)})
            self._choice |= {key: value for key, value in choice.items() if value not in (None, "")}


new_stream = ChatStream


def _add_to_calls(calls: list[Json], piece: Json) -> None:
    """Servers leave out the index, give every call the same one, or leave out the id. A new name starts a new call."""
    call_id, function = piece.get("id"), piece.get("function") or {}
    at_its_index = [call for call in calls if piece.get("index") in (None, call.get("index"))]
    same = [call for call in at_its_index if call_id and call.get("id") == call_id] or at_its_index[-1:]
    if same and function.get("name") and (so_far := same[-1].get("function", {})).get("name"):
        has_another_id = call_id and call_id != same[-1].get("id")
        starts_again = not call_id and _is_whole(so_far.get("arguments")) and function.get("arguments")
        same = [] if has_another_id or starts_again or function["name"] != so_far["name"] else same
    if same:
        _merge(same[-1], piece | {"id": same[-1].get("id") or call_id})
    else:
        calls.append(piece)


def _is_whole(arguments: Any) -> bool:
    try:
        return isinstance(arguments, dict) or isinstance(json.loads(arguments or ""), dict)
    except ValueError:
        return False


def _joined(content: Any, more: Any) -> list[Json]:
    """Mistral sends thinking as a list of chunks, and the answer after it as plain text."""
    chunks = blocks_of(content)
    for chunk in blocks_of(more):
        kind = chunk.get("type")
        if not (chunks and chunks[-1].get("type") == kind and kind in {"text", "thinking"}):
            chunks.append(chunk)
        elif kind == "text":
            chunks[-1]["text"] += chunk["text"]
        else:
            chunks[-1] |= given(**chunk) | {"thinking": _joined(chunks[-1]["thinking"], chunk["thinking"])}
    return chunks


def _merge(whole: Json, delta: Json) -> None:
    """Text grows, labels are replaced, and list entries with the same index are pieces of one."""
    for key, value in given(**delta).items():
        if isinstance(value, dict):
            whole[key] = whole.get(key) or {}
            _merge(whole[key], value)
        elif isinstance(value, list):
            entries = whole[key] = whole.get(key) or []
            for piece in value:
                if same := [entry for entry in entries if _continues(entry, piece)]:
                    _merge(same[-1], piece)
                else:
                    entries.append(piece)
        elif isinstance(value, str) and key not in _LABELS:
            whole[key] = (whole.get(key) or "") + value
        elif value != "":
            whole[key] = value


def _continues(entry: Any, piece: Any) -> bool:
    if not isinstance(piece, dict) or "index" not in piece:
        return False
    has_another_id = piece.get("id") and entry.get("id") not in (None, "", piece["id"])
    return not has_another_id and all(piece.get(key) in (None, "", entry.get(key)) for key in ("index", "type"))


def stream_events(response: Json, asked: Json) -> Iterator[Json]:
    chunk = response | {"object": "chat.completion.chunk", "usage": None}
    for index, choice in enumerate(response["choices"]):
        delta = dict(choice.get("message") or {})
        if delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": number} for number, call in enumerate(delta["tool_calls"])]
        said = {"index": index, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
        ended = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
        yield from (chunk | {"choices": [one]} for one in (said, ended))
    if (asked.get("stream_options") or {}).get("include_usage"):  # Others may not expect a chunk with no choice.
        yield chunk | {"choices": [], "usage": response.get("usage")}
