"""OpenAI's Responses format. OpenAI's models are asked in it, and so are recorded programs that choose it."""

import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from assay.llm.formats.chat import (
    INSTRUCTING,
    billed_usd,
    decode_function,
    decode_settings,
    effort,
    text_of_result,
    usage_from,
)
from assay.llm.formats.chat import enforces as enforces
from assay.llm.layout import OPENAI_MARK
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
from assay.llm.providers.capabilities import FEWEST_TOKENS
from assay.llm.schemas import is_strict, portable

STREAMING: Json = {"stream": True}

_ENDINGS = {"completed", "incomplete", "failed"}
_TEXTS = {"input_text", "output_text", "text"}


def takes_cache_marks(target: Target) -> bool:
    return target.accepts.explicit_cache


def encode_request(target: Target, request: Request) -> Json:
    schema, level, accepts = request.schema, effort(target), target.accepts
    tools = [
        {"type": "function", "name": t.name, "description": t.description, "parameters": t.input_schema}
        for t in request.tools
    ]
    answer = schema and {"name": "answer", "schema": portable(schema), "strict": is_strict(schema)}
    return given(
        model=target.model_id,
        instructions=request.system or None,
        input=[item for message in request.messages for item in _items(message)],
        max_output_tokens=max(target.max_tokens(request), FEWEST_TOKENS),
        tools=[tool | {"strict": False} for tool in tools] or None,  # Here a tool is strict unless it says not.
        temperature=target.settings.temperature,
        reasoning={"effort": level} if level else None,
        text={"format": {"type": "json_schema", **answer}} if answer else None,
        # The journal keeps the conversation, so the provider need not. Its reasoning then travels encrypted.
        store=False,
        include=["reasoning.encrypted_content"] if accepts.thinking else None,
        # Left to itself it charges for caching every whole prompt, which only a conversation reads again.
        prompt_cache_options={"mode": "explicit"} if accepts.explicit_cache and not request.cache else None,
    )


def decode_request(body: Json) -> DecodedRequest:
    items = items_in(body)
    system = [body.get("instructions"), *(text_of(one["content"]) for one in items if one.get("role") in INSTRUCTING)]
    turns = groupby((item for item in items if item.get("role") not in INSTRUCTING), _is_from_the_model)
    messages = tuple(
        Message("assistant" if from_model else "user", tuple(part for item in turn for part in decode_item(item)))
        for from_model, turn in turns
    )
    tools = tuple(decode_function(entry) for entry in body.get("tools") or () if entry["type"] == "function")
    return DecodedRequest("\n\n".join(filter(None, system)), messages, tools, decode_settings(body))


def _is_from_the_model(item: Json) -> bool:
    if "role" in item:
        return bool(item["role"] == "assistant")
    return not item.get("type", "").endswith(("_output", "_response"))


def decode_reply(body: Mapping[str, Any], response: Json) -> Reply:
    items = response["output"]
    # What a model says on its way to a final answer is no part of that answer.
    has_answer = any(item.get("phase") == "final_answer" for item in items)
    said = [item for item in items if not (has_answer and item.get("phase") == "commentary")]
    parts = (part for item in said for part in ([_call(item)] if _is_a_call(item) else decode_item(item)))
    refusals = [
        block["refusal"] for item in items for block in blocks_of(item.get("content")) if block["type"] == "refusal"
    ]
    reason = (response.get("incomplete_details") or {}).get("reason")
    outcome, detail = Outcome.COMPLETE, None
    if refusals or reason == "content_filter":
        outcome, detail = Outcome.REFUSED, f"the model refused ({refusals[0] if refusals else reason})"
    elif response.get("status") == "incomplete":
        outcome, detail = Outcome.TRUNCATED, truncated_at(body.get("max_output_tokens"))
        if reason not in {None, "max_output_tokens"}:
            detail = f"the provider ended it early ({reason})"
    elif response.get("status") not in {"completed", "complete", None}:
        outcome, detail = Outcome.TRUNCATED, f"the provider ended it early ({response['status']})"
    message = Message.read_from("responses", items, parts)
    return Reply(message, outcome, detail, _usage(response), billed_usd(response.get("usage")))


def encode_reply(reply: Reply, asked: Json) -> Json:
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
        "output": [item | {"status": status} for item in _output_items(reply, asked)],
        "tools": asked.get("tools") or [],
        "tool_choice": asked.get("tool_choice") or "auto",
        "parallel_tool_calls": True,
        "usage": reply.usage and _counts(reply.usage),
    }


def _output_items(reply: Reply, asked: Json) -> Iterator[Json]:
    if reply.text:
        text = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        yield {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": [text]}
    for call in reply.tool_calls:
        fields = {"call_id": call.id, **_function_named(call.name, asked), "arguments": call.raw_arguments}
        yield {"id": f"fc_{uuid.uuid4().hex}", "type": "function_call", **fields}


def _counts(usage: Usage) -> Json:
    written = usage.cache_write + usage.cache_write_1h
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": written},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},  # The format has no way to say that it is unknown.
        "total_tokens": usage.input + usage.output,
    }


def items_in(body: Json) -> list[Json]:
    """A request's input, however briefly it was written."""
    said = body.get("input") or []
    return [{"role": "user", "content": said}] if isinstance(said, str) else said


def decode_item(item: Json) -> list[Part]:
    item = {"type": "message" if "role" in item else "item_reference"} | item
    match item["type"]:
        case "message":
            return [
                Text(block["text"]) if block["type"] in _TEXTS else attachment(block, "responses")
                for block in blocks_of(item.get("content"))
                if block["type"] != "refusal"
            ]
        case "function_call":
            return [_call(item)]
        case "function_call_output":
            return [tool_result(item["call_id"], item["output"], "responses")]
        case "reasoning":
            thoughts = item.get("summary") or item.get("content") or ()
            return [ProviderBlock("responses", item, "\n\n".join(thought["text"] for thought in thoughts))]
    return [ProviderBlock("responses", item)]


class ResponsesStream:
    """The last event of a stream holds the whole response."""

    def __init__(self) -> None:
        self.response: Json = {"output": []}

    @property
    def finished(self) -> bool:
        return self.response.get("status") in _ENDINGS

    def add(self, event: Json) -> None:
        if response := event.get("response"):
            # Some servers leave out of it the items that they have already sent.
            self.response = response | {"output": response.get("output") or self.response["output"]}
            if (ending := event["type"].removeprefix("response.")) in _ENDINGS:
                self.response["status"] = ending
        elif event.get("type") == "response.output_item.done":
            self.response["output"].append(event["item"])
        elif event.get("type") == "error" or event.get("error"):
            self.response["error"] = event.get("error") or event


new_stream = ResponsesStream


def stream_events(response: Json, asked: Json) -> Iterator[Json]:
    for number, (kind, fields) in enumerate(_events(response)):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield from (("created", {"response": begun}), ("in_progress", {"response": begun}))
    for index, item in enumerate(response["output"]):
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield "output_item.added", {"output_index": index, "item": item | empty}
        place = {"output_index": index, "item_id": item.get("id")}
        yield from ((kind, place | fields) for kind, fields in _filling(item))
        yield "output_item.done", {"output_index": index, "item": item}
    yield "incomplete" if response.get("status") == "incomplete" else "completed", {"response": response}


def _filling(item: Json) -> Iterator[tuple[str, Json]]:
    """The events that fill a message or a function call. Any other kind of item arrives whole."""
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


def _items(message: Message) -> Iterator[Json]:
    if own := message.as_it_came("responses"):
        yield from map(_sent_back, own)
        return
    readable = (part for part in message.parts if not isinstance(part, ProviderBlock) or part.wire == "responses")
    for in_message, parts in groupby(readable, _is_content):
        if not in_message:
            yield from map(_item, parts)
        elif message.role == "assistant":
            yield {"role": "assistant", "content": Message("assistant", tuple(parts)).text}
        else:
            yield {"role": "user", "content": list(map(_item, parts))}


def _sent_back(item: Json) -> Json:
    """As it came, but for empty fields and a reasoning item's status, which are not taken back."""
    return given(**item | ({"status": None} if item["type"] == "reasoning" else {}))


def _is_content(part: Part) -> bool:
    """Whether the part goes inside a message, and not in an item of its own."""
    return part.data["type"].startswith("input_") if isinstance(part, ProviderBlock) else isinstance(part, Text | Image)


def _item(part: Part) -> Json:
    match part:
        case Text(text, cache):
            return {"type": "input_text", "text": text, **(OPENAI_MARK if cache else {})}
        case Image():
            return {"type": "input_image", "image_url": part.url, "detail": "auto"}
        case ToolCall(call_id, name, arguments):
            namespace, _, name = name.rpartition(".")
            return given(
                type="function_call", call_id=call_id, namespace=namespace or None, name=name, arguments=arguments
            )
        case ToolResult(call_id):
            text = text_of_result(part)
            pieces = (Text(text), *part.attachments) if text else part.attachments
            output = list(map(_item, pieces)) if part.attachments else text
            return {"type": "function_call_output", "call_id": call_id, "output": output}
        case ProviderBlock(_, data):
            # With its id, a call is rejected unless the reasoning before it is there too.
            return without(data, "id") if "call_id" in data else data


def _is_a_call(item: Json) -> bool:
    """One that the program is to carry out. Those of hosted tools have no id for a result to name."""
    return item["type"].endswith("_call") and bool(item.get("call_id"))


def _call(item: Json) -> ToolCall:
    """Each kind of tool has its own word for its arguments."""
    arguments = next(filter(None, map(item.get, ("arguments", "input", "action", "operation"))), "{}")
    name = ".".join(filter(None, [item.get("namespace"), item.get("name") or item["type"].removesuffix("_call")]))
    return ToolCall(item["call_id"], name, as_json_text(arguments))


def _usage(response: Json) -> Usage | None:
    usage = usage_from(response.get("usage") or {}, "input_tokens", "output_tokens")
    return usage and replace(usage, searches=_searches(response))


def _searches(response: Json) -> int:
    """Counts the searches. Opening a page, or finding words in one, is not billed."""
    if stated := (response.get("tool_usage") or {}).get("web_search"):
        return int(stated["num_requests"])
    actions = (item.get("action") or {} for item in response["output"] if item["type"] == "web_search_call")
    return sum(action.get("type", "search") == "search" for action in actions)


def without_namespaces(body: Json) -> Json:
    """Other formats cannot group functions in namespaces, so for them each goes by a longer name."""
    plain = [tool for tool in body.get("tools") or () if tool["type"] != "namespace"]
    grouped = [
        tool
        | {
            "name": _long_name(group["name"], tool["name"]),
            "description": "\n\n".join(filter(None, [group.get("description"), tool.get("description")])),
        }
        for group, tool in _members(body)
    ]
    items = [
        item | {"name": _long_name(item["namespace"], item["name"]), "namespace": None}
        if item.get("namespace") and "name" in item
        else item
        for item in body["input"]
    ]
    return body | {"tools": plain + grouped, "input": items}


def _function_named(long_name: str, body: Json) -> Json:
    """The fields that name a function in a reply to `body`."""
    for group, tool in _members(body):
        if _long_name(group["name"], tool["name"]) == long_name:
            return {"namespace": group["name"], "name": tool["name"]}
    return {"name": long_name}


def _members(body: Json) -> Iterator[tuple[Json, Json]]:
    groups = (tool for tool in body.get("tools") or () if tool["type"] == "namespace")
    return ((group, tool) for group in groups for tool in group["tools"])


def _long_name(namespace: str, name: str) -> str:
    return f"{namespace}__{name}"
