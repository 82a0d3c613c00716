"""A committed reply, in the format that the program asked in: whole, or as a stream's events."""

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from assay.gateway.namespaces import as_asked
from assay.llm import anthropic_wire
from assay.llm.messages import Json, Message, Outcome, ProviderBlock, Reply, Request, ToolCall, Usage, Wire, given

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Dialect(Protocol):
    keep_alive: bytes

    def whole(self, reply: Reply, asked: Json) -> Json: ...

    def stream(self, response: Json, asked: Json) -> Iterator[bytes]: ...

    def frame(self, event: Json) -> bytes: ...


def error_body(status: int, message: str) -> Json:
    """One shape that both SDKs read."""
    return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}


def with_fresh_ids(reply: Reply, request: Request) -> Reply:
    """Some servers number their tool calls from 0 in every turn, and Claude Code drops a call whose id it has seen."""
    used = {call.id for message in request.messages for call in message.tool_calls}
    parts = (
        replace(part, id=f"call_{uuid.uuid4().hex[:16]}") if isinstance(part, ToolCall) and part.id in used else part
        for part in reply.message.parts
    )
    return replace(reply, message=Message("assistant", tuple(parts)))


class _Anthropic:
    keep_alive = b'event: ping\ndata: {"type": "ping"}\n\n'

    def whole(self, reply: Reply, asked: Json) -> Json:
        parts = tuple(part for part in reply.message.parts if not isinstance(part, ProviderBlock))
        content = anthropic_wire.encode_message(Message("assistant", parts))["content"]
        stops = {Outcome.TRUNCATED: "max_tokens", Outcome.REFUSED: "refusal"}
        usage = reply.usage
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": asked["model"],
            "content": [{"type": "text", "text": content}] if isinstance(content, str) else content,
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

    def stream(self, response: Json, asked: Json) -> Iterator[bytes]:
        ending = {name: value for name, value in response.items() if name.startswith("stop_")}
        yield self.frame({"type": "message_start", "message": response | dict.fromkeys(ending) | {"content": []}})
        for index, block in enumerate(response["content"] or ()):
            empty, deltas = self._taken_apart(block)
            yield self.frame({"type": "content_block_start", "index": index, "content_block": block | empty})
            yield from (self.frame({"type": "content_block_delta", "index": index, "delta": one}) for one in deltas)
            yield self.frame({"type": "content_block_stop", "index": index})
        closing: Json = {name: response[name] for name in ("usage", "context_management") if name in response}
        yield self.frame({"type": "message_delta", "delta": ending, **closing})
        yield self.frame({"type": "message_stop"})

    def frame(self, event: Json) -> bytes:
        return _named_event(event)

    @staticmethod
    def _taken_apart(block: Json) -> tuple[Json, list[Json]]:
        """How a block starts, and the deltas that fill it."""
        if "input" in block:
            arguments = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
        names = [name for name in ("text", "thinking", "signature") if name in block]
        if block["type"] == "compaction":
            summary = {name: value for name, value in block.items() if name != "type"}
            return dict.fromkeys(summary), [{"type": "compaction_delta", **summary}]
        return dict.fromkeys(names, ""), [{"type": f"{name}_delta", name: block[name]} for name in names]


class _OpenAI:
    keep_alive = b": waiting\n\n"

    def whole(self, reply: Reply, asked: Json) -> Json:
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.raw_arguments}}
            for call in reply.tool_calls
        ]
        message = {"role": "assistant", "content": reply.text or None, **given(tool_calls=calls or None)}
        stops = {Outcome.TRUNCATED: "length", Outcome.REFUSED: "content_filter"}
        stop = stops.get(reply.outcome, "tool_calls" if calls else "stop")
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

    def stream(self, response: Json, asked: Json) -> Iterator[bytes]:
        chunk = response | {"object": "chat.completion.chunk", "usage": None}
        for index, choice in enumerate(response["choices"]):
            delta = dict(choice.get("message") or {})
            if delta.get("tool_calls"):
                delta["tool_calls"] = [call | {"index": number} for number, call in enumerate(delta["tool_calls"])]
            said = {"index": index, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
            ended = {"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}
            yield from (self.frame(chunk | {"choices": [one]}) for one in (said, ended))
        if (asked.get("stream_options") or {}).get("include_usage"):  # Others may not expect a chunk with no choice.
            yield self.frame(chunk | {"choices": [], "usage": response.get("usage")})
        yield b"data: [DONE]\n\n"

    def frame(self, event: Json) -> bytes:
        return f"data: {json.dumps(event)}\n\n".encode()


class _Responses:
    keep_alive = b": waiting\n\n"

    def whole(self, reply: Reply, asked: Json) -> Json:
        reason = {Outcome.TRUNCATED: "max_output_tokens", Outcome.REFUSED: "content_filter"}.get(reply.outcome)
        status = "incomplete" if reason else "completed"
        return {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "created_at": int(time.time()),
            "model": asked["model"],
            "status": status,
            "error": None,
            "incomplete_details": reason and {"reason": reason},
            "output": [item | {"status": status} for item in self._items(reply, asked)],
            "tools": asked.get("tools") or [],
            "tool_choice": asked.get("tool_choice") or "auto",
            "parallel_tool_calls": True,
            "usage": reply.usage and self._counts(reply.usage),
        }

    def stream(self, response: Json, asked: Json) -> Iterator[bytes]:
        for number, (kind, fields) in enumerate(self._events(response)):
            yield self.frame({"type": f"response.{kind}", "sequence_number": number, **fields})

    def frame(self, event: Json) -> bytes:
        return _named_event(event)

    @staticmethod
    def _items(reply: Reply, asked: Json) -> Iterator[Json]:
        if reply.text:
            text = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
            yield {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": [text]}
        for call in reply.tool_calls:
            fields = {"call_id": call.id, **as_asked(call.name, asked), "arguments": call.raw_arguments}
            yield {"id": f"fc_{uuid.uuid4().hex}", "type": "function_call", **fields}

    @staticmethod
    def _counts(usage: Usage) -> Json:
        written = usage.cache_write + usage.cache_write_1h
        return {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": written},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},  # The format has no way to say that it is unknown.
            "total_tokens": usage.input + usage.output,
        }

    def _events(self, response: Json) -> Iterator[tuple[str, Json]]:
        begun: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield from (("created", {"response": begun}), ("in_progress", {"response": begun}))
        for index, item in enumerate(response["output"]):
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
            yield "output_item.added", {"output_index": index, "item": item | empty}
            place = {"output_index": index, "item_id": item.get("id")}
            yield from ((kind, place | fields) for kind, fields in self._filling(item))
            yield "output_item.done", {"output_index": index, "item": item}
        yield "incomplete" if response.get("status") == "incomplete" else "completed", {"response": response}

    @staticmethod
    def _filling(item: Json) -> Iterator[tuple[str, Json]]:
        """Any other kind of item arrives whole."""
        if item["type"] == "function_call":
            yield "function_call_arguments.delta", {"delta": item["arguments"]}
            yield "function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}
        for index, part in enumerate(item["content"] if item["type"] == "message" else ()):
            place, kind = {"content_index": index}, part["type"]
            name = "refusal" if kind == "refusal" else "text"
            yield "content_part.added", place | {"part": part | {name: ""}}
            yield f"{kind}.delta", place | {"delta": part[name], "logprobs": []}
            yield f"{kind}.done", place | {name: part[name], "logprobs": []}
            yield "content_part.done", place | {"part": part}


def _named_event(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


DIALECTS: dict[Wire, Dialect] = {"anthropic": _Anthropic(), "openai": _OpenAI(), "responses": _Responses()}
