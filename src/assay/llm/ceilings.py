"""The most that a request can use, which is what it reserves under a cap."""

from collections.abc import Iterator
from typing import Any

from assay.llm.messages import DOCUMENTS, PICTURES, Json

LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
"""Each format's name for the most tokens to write."""

_TEMPLATE_TOKENS = 64
_TOOL_PREAMBLE_TOKENS = 1_000
_TOKENS_PER_SEARCH = 20_000
_TOKENS_PER_PICTURE = 50_000  # The dearest known is 48,169, for the largest picture at GPT-4o mini.
_SEARCHES_IF_UNSTATED = 10
_CONTEXT_IF_UNKNOWN = 128_000
_KEPT_BY_THE_PROVIDER = ("previous_response_id", "conversation", "prompt")


def stated_output(body: Json) -> int:
    """0 if the request states no limit."""
    return int(max(body.get(name) or 0 for name in LIMITS) * (body.get("n") or 1))


def most_written(body: Json, context: int | None) -> int:
    return stated_output(body) or (context or _CONTEXT_IF_UNKNOWN) * (body.get("n") or 1)


def most_searches(body: Json) -> int:
    allowed = body.get("max_tool_calls") or _SEARCHES_IF_UNSTATED
    return sum(tool.get("max_uses") or allowed for tool in body.get("tools") or () if _searches(tool))


def with_searches_limited(body: Json) -> Json:
    """Held to as many as it reserves."""
    if not most_searches(body):
        return body
    if "messages" not in body:
        return body | {"max_tool_calls": body.get("max_tool_calls") or _SEARCHES_IF_UNSTATED}
    tools = [t | {"max_uses": t.get("max_uses") or _SEARCHES_IF_UNSTATED} if _searches(t) else t for t in body["tools"]]
    return body | {"tools": tools}


def most_read(body: Json, size: int, context: int | None, *, has_schema: bool) -> int:
    """No tokenizer makes more tokens than a text has bytes. For what is not text, the `size` says nothing."""
    read = size + _TEMPLATE_TOKENS + _TOOL_PREAMBLE_TOKENS * bool(body.get("tools") or has_schema)
    whole, blocks = max(read, context or _CONTEXT_IF_UNKNOWN), list(_blocks(body.get("messages") or body.get("input")))
    if kept_by_the_provider(body) or any(map(_has_no_size, blocks)):
        read = whole
    else:
        read = min(whole, read + _TOKENS_PER_PICTURE * sum(block.get("type") in PICTURES for block in blocks))
    # The model reads everything again after each search, with the results so far.
    return sum(read + done * _TOKENS_PER_SEARCH for done in range(most_searches(body) + 1))


def kept_by_the_provider(body: Json) -> str | None:
    """What stands for a part of the prompt that the request does not hold."""
    items = body["input"] if isinstance(body.get("input"), list) else ()
    if any(isinstance(item, dict) and item.keys() <= {"id", "type"} and "id" in item for item in items):
        return "item_reference"
    return next((name for name in _KEPT_BY_THE_PROVIDER if body.get(name)), None)


def _searches(tool: Json) -> bool:
    return str(tool.get("type")).startswith("web_search")


def _has_no_size(block: Json) -> bool:
    """Reasoning that is not sent back whole is looked up by its id."""
    return block.get("type") in DOCUMENTS or (block.get("type") == "reasoning" and not block.get("encrypted_content"))


def _blocks(content: Any) -> Iterator[Json]:
    """Messages, their content and that of tools' results, but not a tool call's arguments."""
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict) and isinstance(block.get("type", ""), str):
            yield block
            yield from _blocks(block.get("content") or block.get("output"))
