"""Anthropic's Messages format."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from assay.llm.layout import ANTHROPIC_MARK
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
    text_of,
    tool_result,
    truncated_at,
    without,
)
from assay.llm.models import Target
from assay.llm.schemas import is_closed, is_recursive, portable

STREAMING: Json = {"stream": True}

_SMALLEST_THINKING_BUDGET = 1024
_NORMAL_ENDINGS = {"end_turn", "stop_sequence", "tool_use"}
_PAUSES = {"pause_turn", "compaction"}
_PIECES = {"text", "thinking", "signature", "partial_json"}


def takes_cache_marks(target: Target) -> bool:
    return True


def enforces(target: Target, schema: Json) -> bool:
    return is_closed(schema) and not is_recursive(schema)


def encode_request(target: Target, request: Request) -> Json:
    max_tokens = target.max_tokens(request)
    answer_format = request.schema and {"type": "json_schema", "schema": portable(request.schema)}
    return given(
        model=target.model_id,
        max_tokens=max_tokens,
        system=request.system or None,
        messages=[encode_message(message) for message in request.messages],
        tools=list(map(encode_tool, request.tools)) or None,
        thinking=thinking(target, max_tokens),
        output_config=given(effort=target.settings.effort, format=answer_format) or None,
        temperature=target.settings.temperature,
    )


def decode_request(body: Json) -> DecodedRequest:
    thinking = (body.get("thinking") or {}).get("type")
    settings = {
        "thinking": thinking and thinking in {"adaptive", "enabled"},
        "effort": (body.get("output_config") or {}).get("effort"),
    }
    messages = (decode_message(one["content"]) if _is_a_reply(one) else message_from(one) for one in body["messages"])
    tools = map(decode_tool, body.get("tools") or ())
    return DecodedRequest(text_of(body.get("system")), tuple(messages), tuple(tools), settings)


def message_from(entry: Json) -> Message:
    """A message that need not be sent back as it came. Users write messages by hand in this form too."""
    content = entry["content"]
    parts = map(_request_part, content) if isinstance(content, list) else [Text(content or "")]
    return Message(entry["role"], tuple(parts))


def _request_part(block: Json) -> Part:
    if block["type"] == "tool_result":
        return tool_result(block["tool_use_id"], block.get("content"), "anthropic", bool(block.get("is_error")))
    return Text(block["text"], cache="cache_control" in block) if block["type"] == "text" else decode_block(block)


def decode_tool(entry: Json) -> Tool:
    plain = entry.keys() <= {"name", "description", "input_schema"}
    schema = entry["input_schema"] if plain or "type" not in entry else entry.get("input_schema", {})
    return Tool(entry["name"], entry.get("description", ""), schema, definition=None if plain else entry)


def _is_a_reply(entry: Json) -> bool:
    """Whether its blocks must go back as they are. Plain text may be joined and marked for the cache."""
    blocks = blocks_of(entry["content"]) if entry["role"] == "assistant" else []
    return any(block["type"] != "text" or block.get("citations") for block in blocks)


def decode_reply(body: Mapping[str, Any], response: Json) -> Reply:
    message = decode_message(response["content"] or [])
    outcome, detail = Outcome.COMPLETE, None
    match response["stop_reason"]:
        case "max_tokens":
            outcome, detail = Outcome.TRUNCATED, truncated_at(body["max_tokens"])
        case "model_context_window_exceeded":
            outcome, detail = Outcome.TRUNCATED, "cut off at the end of the model's context"
        case "refusal":
            category = (response.get("stop_details") or {}).get("category")
            outcome, detail = Outcome.REFUSED, "the model refused" + (f" ({category})" if category else "")
        case "schema_enforcement_failed":
            outcome, detail = Outcome.MALFORMED, "the model could not keep to the schema"
        case None:
            raise ValueError("it has no stop reason")
        case reason if reason not in _NORMAL_ENDINGS | _PAUSES:
            outcome, detail = Outcome.TRUNCATED, f"the provider ended it early ({reason})"
    usage, by_model = _all_usage(response.get("usage") or {})
    return Reply(message, outcome, detail, usage, paused=response["stop_reason"] in _PAUSES, usage_by_model=by_model)


def encode_reply(reply: Reply, asked: Json) -> Json:
    parts = tuple(part for part in reply.message.parts if not isinstance(part, ProviderBlock))
    content = encode_message(Message("assistant", parts))["content"]
    stops = {Outcome.TRUNCATED: "max_tokens", Outcome.REFUSED: "refusal"}
    usage = reply.usage
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": blocks_of(content),
        "stop_reason": stops.get(reply.outcome, "tool_use" if reply.tool_calls else "end_turn"),
        "stop_sequence": None,
        # The format has no way to say that these are unknown, and clients fail without them.
        "usage": {
            "input_tokens": usage.uncached if usage else 0,
            "cache_read_input_tokens": usage and usage.cache_read,
            "cache_creation_input_tokens": usage and usage.cache_write + usage.cache_write_1h,
            "output_tokens": usage.output if usage else 0,
        },
    }


def decode_message(blocks: list[Json]) -> Message:
    return Message.read_from("anthropic", blocks, map(decode_block, blocks))


def decode_block(block: Json) -> Part:
    match block["type"]:
        case "text":
            return Text(block["text"] or "")
        case "tool_use":
            return ToolCall(block["id"], block["name"], as_json_text(block["input"]))
        case "image":
            return attachment(block, "anthropic")
    return ProviderBlock("anthropic", block, block.get("thinking") or "")


class AnthropicStream:
    """Folds a stream's events into the message that would have come whole."""

    def __init__(self) -> None:
        self.response: Json = {}
        self.finished = False
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self.response = event["message"] | {"content": []}
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                self.response["content"].append(event["content_block"])
            case "content_block_delta":
                _extend(self._blocks[event["index"]], event["delta"])
            case "content_block_stop":
                _close(self._blocks[event["index"]])
            case "message_delta":
                # The first event's count of output is only a start, so it does not stand in for a missing last one.
                usage = (self.response.get("usage") or {}) | {"output_tokens": None} | given(**event.get("usage") or {})
                beside = without(event, "type", "delta")
                self.response |= beside | event["delta"] | {"usage": usage}
            case "message_stop":
                self.finished = True
            case "error":
                self.response["error"] = event["error"]


new_stream = AnthropicStream


def _extend(block: Json, delta: Json) -> None:
    if delta["type"] == "citations_delta":
        block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        return
    for name, value in delta.items():
        if name in _PIECES:
            block[name] = (block.get(name) or "") + value
        elif name != "type":
            block[name] = value  # Such as the summary of a compaction, which comes whole.


def _close(block: Json) -> None:
    if arguments := block.pop("partial_json", ""):
        try:
            block["input"] = json.loads(arguments)
        except ValueError:
            block["input"] = arguments  # Cut off mid-call; the stop reason will say so.


def stream_events(response: Json, asked: Json) -> Iterator[Json]:
    ending = {name: value for name, value in response.items() if name.startswith("stop_")}
    yield {"type": "message_start", "message": response | dict.fromkeys(ending) | {"content": []}}
    for index, block in enumerate(response["content"] or ()):
        empty, deltas = _taken_apart(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    closing: Json = {name: response[name] for name in ("usage", "context_management") if name in response}
    yield {"type": "message_delta", "delta": ending, **closing}
    yield {"type": "message_stop"}


def _taken_apart(block: Json) -> tuple[Json, list[Json]]:
    """How a block starts, and the deltas that fill it."""
    if "input" in block:
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": as_json_text(block["input"])}]
    names = [name for name in ("text", "thinking", "signature") if name in block]
    if block["type"] == "compaction":
        summary = without(block, "type")
        return dict.fromkeys(summary), [{"type": "compaction_delta", **summary}]
    return dict.fromkeys(names, ""), [{"type": f"{name}_delta", name: block[name]} for name in names]


def thinking_budget(max_tokens: int) -> int:
    return max(_SMALLEST_THINKING_BUDGET, max_tokens // 2)


def thinking(target: Target, max_tokens: int) -> Json | None:
    model = target.claude
    if target.settings.thinking is False:
        return {"type": model.thinking_off if model else "disabled"}
    if not (target.settings.thinking or (model and target.thinks)):
        return None
    if model and not model.adaptive:
        return {"type": "enabled", "budget_tokens": thinking_budget(max_tokens)}
    return {"type": "adaptive", "display": "summarized"}


def encode_message(message: Message) -> Json:
    if own := message.as_it_came("anthropic"):
        blocks = [block for one in own if (block := _sent_back(one))]
    else:
        blocks = [block for part in message.parts if (block := _encode_part(part))]
    plain = len(blocks) == 1 and blocks[0].keys() == {"type", "text"}
    return {"role": message.role, "content": blocks[0]["text"] if plain else blocks}


def encode_tool(tool: Tool) -> Json:
    return tool.definition or {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}


def _tool_id(given_id: str) -> str:
    """Other providers' ids can have characters that Anthropic rejects."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", given_id)


def _sent_back(block: Json) -> Json | None:
    """As it came, but for what Anthropic writes and does not take: empty text, and the input of a cut-off call."""
    if block["type"] == "tool_use" and not isinstance(block["input"], dict):
        return _encode_part(decode_block(block))
    if block["type"] == "text":
        return given(**block) if block["text"] else None
    return block


def _encode_part(part: Part) -> Json | None:
    match part:
        case Text(text, cache):
            return {"type": "text", "text": text, **(ANTHROPIC_MARK if cache else {})} if text else None
        case Image(data, media_type):
            return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
        case ToolCall():
            return {"type": "tool_use", "id": _tool_id(part.id), "name": part.name, "input": part.arguments or {}}
        case ToolResult(call_id, content, is_error):
            attached = list(filter(None, map(_encode_part, part.attachments)))
            said = blocks_of(content) + attached if attached else content
            return given(type="tool_result", tool_use_id=_tool_id(call_id), content=said, is_error=is_error or None)
        case ProviderBlock(wire, data):
            return data if wire == "anthropic" else None


def _all_usage(counts: Json) -> tuple[Usage | None, tuple[tuple[str | None, Usage], ...]]:
    """The counts at the top leave out what a compaction, or another model that was consulted, used."""
    whole, iterations = _usage(counts), counts.get("iterations") or ()
    if whole is None or all(one["type"] == "message" for one in iterations):
        return whole, ()
    parts = [(one.get("model") if one["type"] != "message" else None, _usage(one) or Usage()) for one in iterations]
    if whole.searches:
        parts.append((None, Usage(searches=whole.searches)))
    return sum((usage for _, usage in parts), Usage()), tuple(parts)


def _usage(usage: Json) -> Usage | None:
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return None
    long_lived = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return Usage(
        uncached=int(usage["input_tokens"]),
        cache_read=int(usage.get("cache_read_input_tokens") or 0),
        cache_write=int(usage.get("cache_creation_input_tokens") or long_lived) - long_lived,
        cache_write_1h=long_lived,
        output=int(usage["output_tokens"]),
        searches=int((usage.get("server_tool_use") or {}).get("web_search_requests") or 0),
    )
