"""The most that a request can use, which is what it reserves under a cap."""

import re

from assay.llm.messages import Json

LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
"""Each format's name for the most tokens to write."""

_TEMPLATE_TOKENS = 64
_TOOL_PREAMBLE_TOKENS = 1_000
_TOKENS_PER_SEARCH = 20_000
_TOKENS_PER_PICTURE = 50_000  # The dearest known is 48,169, for the largest picture at GPT-4o mini.
_SEARCHES_IF_UNSTATED = 10
_CONTEXT_IF_UNKNOWN = 128_000
_KEPT_BY_THE_PROVIDER = ("previous_response_id", "conversation", "prompt")
# Inside a JSON string the quotes would be escaped, so these match no one's prose.
_PICTURE = re.compile(r'"type": "(?:image|image_url|input_image)"')
_DOCUMENT = re.compile(r'"type": "(?:document|file|input_file|item_reference)"')


def stated_output(body: Json) -> int:
    """0 if the request states no limit."""
    return int(max(body.get(name) or 0 for name in LIMITS) * (body.get("n") or 1))


def most_written(body: Json, context: int | None) -> int:
    return stated_output(body) or (context or _CONTEXT_IF_UNKNOWN) * (body.get("n") or 1)


def most_searches(body: Json) -> int:
    hosted = [tool for tool in body.get("tools") or () if str(tool.get("type")).startswith("web_search")]
    return sum(tool.get("max_uses") or body.get("max_tool_calls") or _SEARCHES_IF_UNSTATED for tool in hosted)


def most_read(body: Json, text: str, context: int | None, *, has_schema: bool) -> int:
    """No tokenizer makes more tokens than a text has bytes. For what is not text, the bytes say nothing."""
    read = len(text.encode()) + _TEMPLATE_TOKENS + _TOOL_PREAMBLE_TOKENS * bool(body.get("tools") or has_schema)
    whole = max(read, context or _CONTEXT_IF_UNKNOWN)
    if _DOCUMENT.search(text) or kept_by_the_provider(body):
        read = whole
    elif pictures := len(_PICTURE.findall(text)):
        read = min(whole, read + pictures * _TOKENS_PER_PICTURE)
    # The model reads everything again after each search, with the results so far.
    return sum(read + done * _TOKENS_PER_SEARCH for done in range(most_searches(body) + 1))


def kept_by_the_provider(body: Json) -> str | None:
    """The field that stands for a part of the prompt which the request does not hold."""
    return next((name for name in _KEPT_BY_THE_PROVIDER if body.get(name)), None)
