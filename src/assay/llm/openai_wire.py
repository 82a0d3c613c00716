"""OpenAI's Chat Completions format, as OpenRouter, vLLM, Ollama and llama.cpp also speak it."""

import json
import re
from typing import Any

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
    ToolCall,
    ToolResult,
    Usage,
    given,
)
from assay.llm.schemas import all_required, portable
from assay.llm.target import Target

PATH = "/chat/completions"
STREAMING: Json = {"stream": True, "stream_options": {"include_usage": True}}

_REFUSALS = {"content_filter", "refusal", "safety", "blocked", "prohibited_content"}
_INLINE_THINKING = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)


def api_version(target: Target) -> str | None:
    return None


def takes_cache_marks(target: Target) -> bool:
    """Other models behind this format cache by themselves, and some servers reject the marks."""
    return target.provider.vendor == "openrouter" and "anthropic/" in target.model_id


def encode(target: Target, request: Request) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    tools = [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.input_schema}}
        for t in request.tools
    ]
    limit = target.provider.max_tokens_field
    body = given(
        model=target.model_id,
        messages=system + [entry for message in request.messages for entry in _encode_message(message)],
        **{limit: target.max_tokens(request)},
        tools=tools or None,
        temperature=target.settings.temperature,
        logprobs=True if request.top_logprobs else None,
        top_logprobs=request.top_logprobs or None,
    )
    body |= _embedded_format(target, request) if target.embedded else _answer_format(request)
    if target.provider.vendor == "openrouter":
        return body | _openrouter_fields(target, request)
    return body | given(reasoning_effort="none" if target.settings.thinking is False else target.settings.effort)


def decode(body: Json, response: Json) -> Reply:
    choice = response["choices"][0]
    raw = choice.get("message") or {}
    message = decode_message(raw)
    if (body.get("response_format") or {}).get("json_schema", {}).get("name") == guidance.ENVELOPE:
        parts = (guidance.open_envelope(p.text) if isinstance(p, Text) else p for p in message.parts)
        message = Message("assistant", tuple(parts))

    counts = response.get("usage") or {}
    usage = usage_from(
        counts.get("prompt_tokens"), counts.get("prompt_tokens_details"), counts.get("completion_tokens")
    )
    reasons = {str(choice.get(key)).lower() for key in ("finish_reason", "native_finish_reason")}
    limit = body.get("max_tokens") or body.get("max_completion_tokens")
    outcome, detail = Outcome.COMPLETE, None
    if raw.get("refusal") or reasons & _REFUSALS:
        outcome, detail = (Outcome.REFUSED, f"the model refused ({raw.get('refusal') or min(reasons & _REFUSALS)})")
    elif "length" in reasons and not (limit == 1 and body.get("logprobs")):
        outcome, detail = Outcome.TRUNCATED, f"cut off at max_tokens = {limit:,}" if limit else "cut off"
        if usage and limit and usage.output < limit:
            detail += f", or by the context: {usage.input:,} tokens were read and {usage.output:,} written"
    return Reply(message, outcome, detail, usage, billed(counts), _logprobs(choice))


def decode_message(raw: Json) -> Message:
    parts: list[Part] = []
    text = _text_of(raw.get("content"))
    thinking = raw.get("reasoning") or raw.get("reasoning_content") or ""
    if inline := _INLINE_THINKING.match(text):
        thinking, text = inline[1].strip(), text[inline.end() :]
    if thinking or raw.get("reasoning_details"):
        parts.append(ProviderBlock("openai", given(reasoning_details=raw.get("reasoning_details")), thinking))
    if text:
        parts.append(Text(text))
    for index, call in enumerate(raw.get("tool_calls") or ()):
        arguments = call["function"].get("arguments") or "{}"
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
        parts.append(ToolCall(call.get("id") or f"call_{index}", call["function"]["name"], arguments))
    return Message("assistant", tuple(parts))


def result_of(result: ToolResult, *, text_type: str) -> str | list[Json]:
    text = "Error: " * result.is_error + result.content
    if not result.attachments:
        return text
    return [{"type": text_type, "text": text}] * bool(text) + [block.data for block in result.attachments]


def usage_from(prompt: int | None, details: Json | None, output: int | None) -> Usage | None:
    """In all of OpenAI's formats, the count of the prompt includes what was cached."""
    if prompt is None or output is None:
        return None
    read, written = (int((details or {}).get(name) or 0) for name in ("cached_tokens", "cache_write_tokens"))
    uncached = max(0, int(prompt) - read - written)
    return Usage(uncached=uncached, cache_read=read, cache_write=written, output=int(output))


def billed(usage: Json | None) -> float | None:
    if not usage or not isinstance(usage.get("cost"), int | float):
        return None
    # With the user's own provider key, OpenRouter's cost is only its fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(usage["cost"] + (upstream if usage.get("is_byok", True) else 0))


class Stream:
    """Folds a stream's chunks into the completion that would have come whole."""

    def __init__(self) -> None:
        self._choice: Json = {"index": 0, "message": {}, "finish_reason": None}
        self.response: Json = {"choices": [self._choice]}

    @property
    def finished(self) -> bool:
        return self._choice["finish_reason"] is not None

    def add(self, event: Json) -> None:
        self.response |= given(**{key: value for key, value in event.items() if key not in {"choices", "object"}})
        for choice in event.get("choices") or ():
            _merge(self._choice["message"], choice.pop("delta", None) or {})
            _merge(self._choice, {"logprobs": choice.pop("logprobs", None)})
            self._choice |= given(**choice)


def _merge(whole: Json, delta: Json) -> None:
    """Text grows, labels are replaced, and list entries with the same index are pieces of one."""
    for key, value in given(**delta).items():
        if isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            entries = whole.setdefault(key, [])
            for piece in value:
                same = [entry for entry in entries if _continues(entry, piece)]
                _merge(same[-1], piece) if same else entries.append(piece)
        elif isinstance(value, str) and key not in {"role", "id", "type", "name", "format"}:
            whole[key] = (whole.get(key) or "") + value
        elif value != "":
            whole[key] = value


def _continues(entry: Any, piece: Any) -> bool:
    if not isinstance(piece, dict) or "index" not in piece:
        return False
    return all(piece.get(key) in (None, "", entry.get(key)) for key in ("index", "type"))


def _encode_message(message: Message) -> list[Json]:
    if message.role == "assistant":
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.raw_arguments}}
            for call in message.tool_calls
        ]
        entry = {"role": "assistant", "content": message.text or None, **given(tool_calls=calls or None)}
        own = (part.data for part in message.parts if isinstance(part, ProviderBlock) and part.wire == "openai")
        return [entry | next(own, {})]

    entries: list[Json] = [
        {"role": "tool", "tool_call_id": part.call_id, "content": result_of(part, text_type="text")}
        for part in message.parts
        if isinstance(part, ToolResult)
    ]
    if blocks := list(filter(None, map(_user_block, message.parts))):
        is_plain = blocks == [{"type": "text", "text": message.text}]
        entries.append({"role": "user", "content": message.text if is_plain else blocks})
    return entries


def _user_block(part: Part) -> Json | None:
    if isinstance(part, Text):
        return given(type="text", text=part.text, cache_control={"type": "ephemeral"} if part.cache else None)
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": part.url}}
    return part.data if isinstance(part, ProviderBlock) and part.wire == "openai" else None


def _answer_format(request: Request) -> Json:
    if request.schema is None:
        return {}
    return _schema_format("answer", portable(request.schema), strict=all_required(request.schema))


def _embedded_format(target: Target, request: Request) -> Json:
    tiny = target.provider.weights is not None and target.provider.weights.tiny
    fields: Json = {"repeat_penalty": 1.1} if tiny and not request.top_logprobs else {}
    if schema := guidance.envelope_schema(request) if request.tools else request.schema:
        name = guidance.ENVELOPE if request.tools else "answer"
        fields |= _schema_format(name, guidance.kept_short(schema) if tiny else schema, strict=True)
    elif tiny and request.tag:
        fields["grammar"] = guidance.prose_grammar(request.tag, request.words)
    return fields


def _schema_format(name: str, schema: Json, *, strict: bool) -> Json:
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": name, "schema": schema, "strict": strict}}
    }


def _openrouter_fields(target: Target, request: Request) -> Json:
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
