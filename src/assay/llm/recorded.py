"""A recorded request body, read back into the form that any provider can be sent."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from assay.config import Sampling
from assay.llm import anthropic_wire, openai_wire, responses_wire
from assay.llm.ceilings import LIMITS
from assay.llm.layout import as_made, role_span
from assay.llm.messages import (
    Json,
    Message,
    Part,
    Request,
    Text,
    Tool,
    Wire,
    attachment,
    given,
    tool_result,
)
from assay.llm.schemas import instruction
from assay.llm.target import Target

WRITTEN_BY_ASSAY = {
    *("model", "system", "instructions", "messages", "input", "tools", "stream", "stream_options", *LIMITS),
    *("temperature", "thinking", "reasoning", "reasoning_effort", "output_config", "response_format", "text"),
    *("logprobs", "top_logprobs", "store", "include", "prompt_cache_options", "provider", "plugins"),
}
"""The fields that a request and its model's settings become, in every format."""

_HINTS = ("words", "tag", "must_call", "schema", "top_logprobs")
_INSTRUCTING = {"system", "developer"}

_Read = tuple[str, tuple[Message, ...], tuple[Tool, ...], Json]
"""The system prompt, the messages, the tools and the settings."""


@dataclass(frozen=True)
class Recorded:
    request: Request
    settings: Sampling
    chose_max_tokens: bool
    """As against a default, which another model would work out for itself."""
    extra_fields: list[str]
    """Those that the model's `extra_body` gave."""


def hints_of(request: Request, target: Target) -> Json:
    """What a request meant that its body does not say in a form that can be read back."""
    meant = {name: getattr(request, name) for name in _HINTS}
    return meant | {
        "role_span": role_span(request),
        "chose_max_tokens": target.settings.max_tokens is not None,
        "extra_fields": list(target.extra_body),
    }


def read_request(wire: Wire, body: Json, hints: Json) -> Recorded:
    readers = {"anthropic": _anthropic, "openai": _openai, "responses": _responses, "embeddings": _embeddings}
    system, messages, tools, settings = readers[wire](body)
    limit = next(filter(None, map(body.get, reversed(LIMITS))), None)
    if hints["schema"] and system.endswith(added := instruction(hints["schema"])):
        system = system.removesuffix(added).removesuffix("\n\n")
    return Recorded(
        as_made(
            Request(messages, system=system, tools=tools, **{name: hints[name] for name in _HINTS}),
            hints.get("role_span"),
        ),
        Sampling.model_construct(max_tokens=limit, temperature=body.get("temperature"), **settings),
        hints["chose_max_tokens"],
        hints["extra_fields"],
    )


def unread_tools(wire: Wire, body: Json) -> list[str]:
    """Those of OpenAI's that are not functions, and so have no form that another provider can be sent."""
    kinds = () if wire == "anthropic" else (tool.get("type", "function") for tool in body.get("tools") or ())
    return [kind for kind in kinds if kind != "function"]


def message_from(entry: Json) -> Message:
    """From Anthropic's form, which is also how users write messages by hand."""
    return Message(entry["role"], tuple(_part(block, "anthropic") for block in _blocks(entry["content"])))


def tool_from(entry: Json) -> Tool:
    plain = entry.keys() <= {"name", "description", "input_schema"}
    schema = entry["input_schema"] if plain or "type" not in entry else entry.get("input_schema", {})
    return Tool(entry["name"], entry.get("description", ""), schema, definition=None if plain else entry)


def _anthropic(body: Json) -> _Read:
    thinking = (body.get("thinking") or {}).get("type")
    settings = {
        "thinking": thinking and thinking in {"adaptive", "enabled"},
        "effort": body.get("output_config", {}).get("effort"),
    }
    tools = tuple(map(tool_from, body.get("tools") or ()))
    messages = (
        anthropic_wire.decode_message(entry["content"]) if _is_a_reply(entry) else message_from(entry)
        for entry in body["messages"]
    )
    return _text(body.get("system")), tuple(messages), tools, settings


def _is_a_reply(entry: Json) -> bool:
    """Whether its blocks must go back as they are. Plain text may be joined and marked for the cache."""
    blocks = _blocks(entry["content"]) if entry["role"] == "assistant" else []
    return any(block["type"] != "text" or block.get("citations") for block in blocks)


def _openai(body: Json) -> _Read:
    instructions = [entry for entry in body["messages"] if entry["role"] in _INSTRUCTING]
    turns = [entry for entry in body["messages"] if entry not in instructions]
    messages: list[Message] = []
    for from_model, entries in groupby(turns, lambda entry: entry["role"] == "assistant"):
        if from_model:
            messages += map(openai_wire.decode_message, entries)
        else:
            messages.append(Message("user", tuple(part for entry in entries for part in _user_parts(entry))))

    tools = tuple(_function(entry["function"]) for entry in body.get("tools") or () if entry.get("function"))
    return "\n\n".join(_text(entry["content"]) for entry in instructions), tuple(messages), tools, _reasoning(body)


def _responses(body: Json) -> _Read:
    items = responses_wire.items_in(body)
    instructions = [body.get("instructions"), *(_text(i["content"]) for i in items if i.get("role") in _INSTRUCTING)]
    turns = groupby((item for item in items if item.get("role") not in _INSTRUCTING), _is_from_the_model)
    messages = tuple(
        Message("assistant" if from_model else "user", tuple(p for i in turn for p in responses_wire.decode_item(i)))
        for from_model, turn in turns
    )
    tools = tuple(_function(entry) for entry in body.get("tools") or () if entry["type"] == "function")
    return "\n\n".join(filter(None, instructions)), messages, tools, _reasoning(body)


def _embeddings(body: Json) -> _Read:
    """Its texts are no conversation."""
    return "", (), (), {}


def _is_from_the_model(item: Json) -> bool:
    if "role" in item:
        return bool(item["role"] == "assistant")
    return not item.get("type", "").endswith(("_output", "_response"))


def _function(entry: Json) -> Tool:
    return Tool(
        entry["name"], entry.get("description") or "", entry.get("parameters") or {"type": "object", "properties": {}}
    )


def _reasoning(body: Json) -> Json:
    reasoning = body.get("reasoning") or {}
    if switch := (body.get("thinking") or {}).get("type"):  # As DeepSeek has it.
        reasoning = {"enabled": switch != "disabled"}
    effort = body.get("reasoning_effort") or reasoning.get("effort")
    return {"thinking": False} if effort == "none" else given(thinking=reasoning.get("enabled"), effort=effort)


def _user_parts(entry: Json) -> list[Part]:
    if entry["role"] == "tool":
        return [tool_result(entry["tool_call_id"], entry["content"], "openai")]
    return [_part(block, "openai") for block in _blocks(entry["content"])]


def _part(block: Json, wire: Wire) -> Part:
    if block["type"] == "text":
        return Text(block["text"], cache="cache_control" in block)
    if block["type"] == "tool_result":
        return tool_result(block["tool_use_id"], block.get("content"), wire, bool(block.get("is_error")))
    return anthropic_wire.decode_block(block) if wire == "anthropic" else attachment(block, wire)


def _blocks(content: Any) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def _text(content: Any) -> str:
    return "".join(block.get("text", "") for block in _blocks(content))
