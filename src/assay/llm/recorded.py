"""A recorded request body, read back into the form that any provider can be sent."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from assay.config import ModelSettings, Sampling, WireFormat
from assay.llm import anthropic_wire, openai_wire
from assay.llm.layout import as_made, role_span
from assay.llm.messages import Json, Message, Part, ProviderBlock, Request, Text, Tool, ToolResult, given

_HINTS = ("words", "tag", "must_call", "schema", "top_logprobs")


@dataclass(frozen=True)
class Recorded:
    request: Request
    settings: Sampling
    chose_max_tokens: bool
    """As against a default, which another model would work out for itself."""
    extra_fields: list[str]
    """Those that the model's `extra_body` gave."""


def hints_of(request: Request, settings: ModelSettings) -> Json:
    """What a request meant that its body does not say in a form that can be read back."""
    meant = {name: getattr(request, name) for name in _HINTS}
    return meant | {
        "role_span": role_span(request),
        "chose_max_tokens": settings.max_tokens is not None,
        "extra_fields": list(settings.extra_body),
    }


def read_request(wire: WireFormat, body: Json, hints: Json) -> Recorded:
    system, messages, tools, settings = (_anthropic if wire == "anthropic" else _openai)(body)
    limit = body.get("max_completion_tokens") or body.get("max_tokens")
    return Recorded(
        as_made(
            Request(messages, system=system, tools=tools, **{name: hints[name] for name in _HINTS}),
            hints.get("role_span"),
        ),
        Sampling.model_construct(max_tokens=limit, temperature=body.get("temperature"), **settings),
        hints["chose_max_tokens"],
        hints["extra_fields"],
    )


def message_from(entry: Json) -> Message:
    """From Anthropic's form, which is also how users write messages by hand."""
    return Message(entry["role"], tuple(_part(block, "anthropic") for block in _blocks(entry["content"])))


def tool_from(entry: Json) -> Tool:
    plain = entry.keys() <= {"name", "description", "input_schema"}
    schema = entry["input_schema"] if plain or "type" not in entry else entry.get("input_schema", {})
    return Tool(entry["name"], entry.get("description", ""), schema, definition=None if plain else entry)


def _anthropic(body: Json) -> tuple[str, tuple[Message, ...], tuple[Tool, ...], Json]:
    thinking = (body.get("thinking") or {}).get("type")
    settings = {
        "thinking": thinking and thinking in {"adaptive", "enabled"},
        "effort": body.get("output_config", {}).get("effort"),
    }
    tools = tuple(map(tool_from, body.get("tools") or ()))
    return _text(body.get("system")), tuple(map(message_from, body["messages"])), tools, settings


def _openai(body: Json) -> tuple[str, tuple[Message, ...], tuple[Tool, ...], Json]:
    instructions = [entry for entry in body["messages"] if entry["role"] in {"system", "developer"}]
    turns = [entry for entry in body["messages"] if entry not in instructions]
    messages: list[Message] = []
    for from_model, entries in groupby(turns, lambda entry: entry["role"] == "assistant"):
        if from_model:
            messages += map(openai_wire.decode_message, entries)
        else:
            messages.append(Message("user", tuple(part for entry in entries for part in _user_parts(entry))))

    functions = (entry.get("function", {}) for entry in body.get("tools") or ())
    tools = tuple(Tool(f["name"], f.get("description", ""), f.get("parameters", {})) for f in functions if f)
    reasoning = body.get("reasoning") or {}
    effort = body.get("reasoning_effort") or reasoning.get("effort")
    settings = {"thinking": False} if effort == "none" else given(thinking=reasoning.get("enabled"), effort=effort)
    return "\n\n".join(_text(entry["content"]) for entry in instructions), tuple(messages), tools, settings


def _user_parts(entry: Json) -> list[Part]:
    if entry["role"] == "tool":
        return [ToolResult(entry["tool_call_id"], _text(entry["content"]))]
    return [_part(block, "openai") for block in _blocks(entry["content"])]


def _part(block: Json, wire: WireFormat) -> Part:
    if block["type"] == "text":
        return Text(block["text"], cache="cache_control" in block)
    if block["type"] == "tool_result":
        return ToolResult(block["tool_use_id"], _text(block.get("content")), bool(block.get("is_error")))
    return anthropic_wire.decode_block(block) if wire == "anthropic" else ProviderBlock(wire, block)


def _blocks(content: Any) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def _text(content: Any) -> str:
    return "".join(block.get("text", "") for block in _blocks(content))
