"""OpenAI's Responses format. OpenAI's models are asked in it, and so are recorded programs that choose it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from assay.llm import openai_wire
from assay.llm.cache_marks import OPENAI_MARK
from assay.llm.capabilities import FEWEST_TOKENS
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
    attachment,
    given,
    tool_result,
)
from assay.llm.openai_wire import billed, effort, text_of_result, usage_from
from assay.llm.schemas import is_strict, portable
from assay.llm.target import Target

PATH = "/responses"
STREAMING: Json = {"stream": True}

_ENDINGS = {"completed", "incomplete", "failed"}
_TEXTS = {"input_text", "output_text", "text"}


def api_version(target: Target) -> str | None:
    return None


def takes_cache_marks(target: Target) -> bool:
    return target.accepts.explicit_cache


enforces = openai_wire.enforces


def encode(target: Target, request: Request) -> Json:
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


def decode(body: Json, response: Json) -> Reply:
    items = response["output"]
    # What a model says on its way to a final answer is no part of that answer.
    has_answer = any(item.get("phase") == "final_answer" for item in items)
    said = [item for item in items if not (has_answer and item.get("phase") == "commentary")]
    parts = (part for item in said for part in ([_call(item)] if _is_a_call(item) else decode_item(item)))
    refusals = [block["refusal"] for item in items for block in _blocks(item) if block["type"] == "refusal"]
    reason = (response.get("incomplete_details") or {}).get("reason")
    outcome, detail = Outcome.COMPLETE, None
    if refusals or reason == "content_filter":
        outcome, detail = Outcome.REFUSED, f"the model refused ({refusals[0] if refusals else reason})"
    elif response.get("status") == "incomplete":
        limit = body.get("max_output_tokens")
        outcome, detail = Outcome.TRUNCATED, f"cut off at max_tokens = {limit:,}" if limit else "cut off"
        if reason not in {None, "max_output_tokens"}:
            detail = f"the provider ended it early ({reason})"
    elif response.get("status") not in {"completed", "complete", None}:
        outcome, detail = Outcome.TRUNCATED, f"the provider ended it early ({response['status']})"
    return Reply(
        Message.read_from("responses", items, parts), outcome, detail, _usage(response), billed(response.get("usage"))
    )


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
                for block in _blocks(item)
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


class Stream:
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
    """As against an item of its own."""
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
            output = [*[_item(Text(text))] * bool(text), *map(_item, part.attachments)] if part.attachments else text
            return {"type": "function_call_output", "call_id": call_id, "output": output}
        case ProviderBlock(_, data):
            # With its id, a call is rejected unless the reasoning before it is there too.
            return {name: value for name, value in data.items() if name != "id" or "call_id" not in data}


def _is_a_call(item: Json) -> bool:
    """One that the program is to carry out. Those of hosted tools have no id for a result to name."""
    return item["type"].endswith("_call") and bool(item.get("call_id"))


def _call(item: Json) -> ToolCall:
    """Each kind of tool has its own word for its arguments."""
    arguments = next(filter(None, map(item.get, ("arguments", "input", "action", "operation"))), "{}")
    name = ".".join(filter(None, [item.get("namespace"), item.get("name") or item["type"].removesuffix("_call")]))
    return ToolCall(item["call_id"], name, arguments if isinstance(arguments, str) else json.dumps(arguments))


def _blocks(item: Json) -> list[Json]:
    content = item.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _usage(response: Json) -> Usage | None:
    usage = usage_from(response.get("usage") or {}, "input_tokens", "output_tokens")
    return usage and replace(usage, searches=_searches(response))


def _searches(response: Json) -> int:
    """Opening a page, or finding words in one, is not billed."""
    if stated := (response.get("tool_usage") or {}).get("web_search"):
        return int(stated["num_requests"])
    actions = (item.get("action") or {} for item in response["output"] if item["type"] == "web_search_call")
    return sum(action.get("type", "search") == "search" for action in actions)
