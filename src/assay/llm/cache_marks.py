"""Where a request's body can be marked for a prompt cache: Anthropic's, or that of OpenAI's newest models."""

import hashlib
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from assay.llm.ceilings import LIMITS
from assay.llm.messages import Json

MOST_MARKS = 4
SHORTEST_CACHED_CHARACTERS = 2_000  # About 512 tokens, the least that any model caches.

ANTHROPIC_MARK: Json = {"cache_control": {"type": "ephemeral"}}
OPENAI_MARK: Json = {"prompt_cache_breakpoint": {"mode": "explicit"}}

_MARKS = {*ANTHROPIC_MARK, *OPENAI_MARK}
_SYSTEM = -1
# Any other field that differs, such as the tools, the thinking or the answer's format, is another cache.
_NOT_A_SETTING = {"system", "messages", "input", "temperature", "stream", *LIMITS}

Place = tuple[int, int]
"""A message, and a block of it."""


@dataclass(frozen=True)
class Breakpoint:
    place: Place
    prefix: str
    """Equal for requests that could read each other's cache up to here."""
    marked: bool


def breakpoints(body: Json, endpoint: str) -> list[Breakpoint]:
    """The end of each piece of the prompt with enough before it to be cached, shortest first."""
    if any(_MARKS & one.keys() for one in [body, *(body.get("tools") or ())]):
        return []  # The user has taken caching in hand.
    settings = json.dumps({name: value for name, value in body.items() if name not in _NOT_A_SETTING}, sort_keys=True)
    so_far = hashlib.sha256(f"{endpoint} {settings}".encode())
    length = len(settings) if body.get("tools") or body.get("instructions") else 0
    found = []
    for index, message in _messages(body):
        blocks = _blocks(message.get("content"))
        so_far.update(json.dumps(message | {"content": None}).encode())
        for number, block in enumerate(blocks):
            text = json.dumps(_unmarked(block), ensure_ascii=False)
            so_far.update(text.encode(errors="replace"))
            length += len(text)
            is_given = message.get("role", "assistant") != "assistant"
            is_an_end = is_given and (block.get("type") in {"text", "input_text"} or number == len(blocks) - 1)
            is_marked = bool(_MARKS & block.keys())
            if length >= SHORTEST_CACHED_CHARACTERS and (is_an_end or is_marked):
                found.append(Breakpoint((index, number), so_far.hexdigest()[:32], is_marked))
    return found


def with_marks(body: Json, places: Collection[Place]) -> Json:
    """The body with a mark at each of these places, and at no other."""
    field, mark = ("input", OPENAI_MARK) if "input" in body else ("messages", ANTHROPIC_MARK)

    def marked(index: int, content: Any) -> Any:
        if not isinstance(content, list) and (index, 0) not in places:
            return content
        blocks = enumerate(map(_unmarked, _blocks(content)))
        return [block | mark if (index, n) in places else block for n, block in blocks]

    messages = [
        message | {"content": marked(index, message["content"])} if "content" in message else message
        for index, message in enumerate(body[field])
    ]
    system = {"system": marked(_SYSTEM, body["system"])} if "system" in body else {}
    return body | system | {field: messages}


def _messages(body: Json) -> Iterator[tuple[int, Json]]:
    yield _SYSTEM, {"role": "system", "content": body.get("system")}
    yield from enumerate(body["input" if "input" in body else "messages"])


def _blocks(content: Any) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def _unmarked(block: Json) -> Json:
    return {name: value for name, value in block.items() if name not in _MARKS}
