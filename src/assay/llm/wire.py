"""A request as it goes on the wire, and a response as it is read back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol, Self

from assay.config import WireFormat
from assay.hashing import digest
from assay.llm import anthropic_wire, openai_wire
from assay.llm.failures import Attempts
from assay.llm.messages import Json, Message, Outcome, Part, Reply, Request, Text, Usage, tokens_in
from assay.llm.target import Target
from assay.text import storable

BY_HAND = "written_by_hand"
"""The only key of a stored response that no provider sent."""

_TEMPLATE_TOKENS = 64
_TOOL_PREAMBLE_TOKENS = 1_000
_TOKENS_PER_SEARCH = 20_000
_SEARCHES_IF_UNSTATED = 10
_OUTPUT_IF_UNSTATED = 128_000
_SHORTEST_CACHED_CHARACTERS = 2_000  # About 512 tokens, the least that any model caches.
_LONGEST_UNSTREAMED_TOKENS = 8_192


class Stream(Protocol):
    response: Json

    @property
    def finished(self) -> bool: ...

    def add(self, event: Json) -> None: ...


class Format(Protocol):
    PATH: str
    STREAMING: Json

    @property
    def Stream(self) -> type[Stream]: ...

    def api_version(self, target: Target) -> str | None: ...

    def takes_cache_marks(self, target: Target) -> bool: ...

    def encode(self, target: Target, request: Request) -> Json: ...

    def decode(self, body: Json, response: Json) -> Reply: ...


FORMATS: dict[WireFormat, Format] = {"anthropic": anthropic_wire, "openai": openai_wire}


@dataclass(frozen=True)
class WireRequest:
    target: Target
    request: Request
    api_version: str | None
    body: Json
    essence: Json
    """The body without streaming and cache marks, which cannot change the reply."""
    headers: Mapping[str, str] = field(default_factory=dict)
    attempts: Attempts = field(default_factory=Attempts, compare=False)
    """Filled in as it is sent."""

    @classmethod
    def of(cls, target: Target, request: Request) -> Self:
        wire = FORMATS[target.provider.wire]
        extra = target.settings.extra_body
        plain = without_cache_marks(request)
        body = essence = wire.encode(target, plain) | extra
        if wire.takes_cache_marks(target) and _marked_prefix(request):
            body = wire.encode(target, request) | extra
        else:
            request = plain
        stream = target.provider.settings.stream
        if stream is None:
            stream = target.provider.wire == "anthropic" or target.max_tokens(request) > _LONGEST_UNSTREAMED_TOKENS
        return cls(target, request, wire.api_version(target), body | wire.STREAMING if stream else body, essence)

    @classmethod
    def verbatim(
        cls, target: Target, request: Request, body: Json, api_version: str | None, headers: Mapping[str, str]
    ) -> Self:
        """An outside program's `body`, sent as it is. `request` is only our reading of it."""
        return cls(target, without_cache_marks(request), api_version, body, body, headers)

    @cached_property
    def text(self) -> str:
        """Exactly what is sent and stored."""
        return storable(json.dumps(self.body, ensure_ascii=False))

    @property
    def cached_prefix(self) -> str | None:
        """Equal for requests that can read each other's prompt cache."""
        prefix = _marked_prefix(self.request)
        return prefix and digest(self.target.identity(), self.body.get("tools"), prefix)

    @cached_property
    def worst_case(self) -> Decimal | None:
        """A true ceiling, as no tokenizer makes more tokens than there are bytes."""
        if self.target.price is None:
            return None
        tools = self.body.get("tools") or ()
        hosted_search = [tool for tool in tools if str(tool.get("type")).startswith("web_search")]
        searches = sum(tool.get("max_uses") or _SEARCHES_IF_UNSTATED for tool in hosted_search)
        read = len(self.text.encode()) + _TEMPLATE_TOKENS + _TOOL_PREAMBLE_TOKENS * bool(tools or self.request.schema)
        # The model reads everything again after each search, with the results so far.
        read = sum(read + done * _TOKENS_PER_SEARCH for done in range(searches + 1))
        written = max(self.body.get("max_tokens") or 0, self.body.get("max_completion_tokens") or 0)
        written = (written or self.target.context or _OUTPUT_IF_UNSTATED) * (self.body.get("n") or 1)
        worst = self.target.price.worst_case(read, written, searches)
        if '"ttl": "1h"' in self.text:
            return max(worst, self.target.price.cost(Usage(cache_write_1h=read, output=written, searches=searches)))
        return worst

    def overflow(self) -> str | None:
        """Why the model has no room for this, if that is plain before sending."""
        context = self.target.context
        prompt = tokens_in(len(self.request.text.split()))
        answer = (
            1 if self.request.top_logprobs else min(tokens_in(self.request.words), self.target.max_tokens(self.request))
        )
        if context is None or prompt + answer <= context:
            return None
        return (
            f"this needs about {prompt + answer:,} tokens ({prompt:,} to read and {answer:,} to write), "
            f"and the context of {self.target.name} is {context:,} tokens. Nothing was cut or sent"
        )


def read_reply(wire: WireFormat, body: Json, response: str) -> Reply:
    """The one way from a response to a reply, so that a replay sees just what the first run saw."""
    parsed = parse_response(response)
    if BY_HAND in parsed:
        return Reply(Message("assistant", (Text(parsed[BY_HAND]),)), by_hand=True)
    reply = FORMATS[wire].decode(body, parsed)
    says_something = reply.text.strip() or reply.tool_calls or reply.logprobs or reply.paused
    if reply.outcome is Outcome.COMPLETE and not says_something:
        return replace(reply, outcome=Outcome.MALFORMED, detail="the reply is empty")
    return reply


def parse_response(response: str) -> Any:
    value = json.loads(response)
    return _cleaned(value) if "\\u" in response else value


def _cleaned(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    return {key: _cleaned(item) for key, item in value.items()} if isinstance(value, dict) else value


def _marked_prefix(request: Request) -> str | None:
    """The text up to the first cache mark, unless it is too short for any model to cache."""
    prefix = request.system
    for message in request.messages:
        for part in message.parts:
            prefix += part.text if isinstance(part, Text) else repr(part)
            if isinstance(part, Text) and part.cache and len(prefix) >= _SHORTEST_CACHED_CHARACTERS:
                return prefix
    return None


def without_cache_marks(request: Request) -> Request:
    def joined(message: Message) -> Message:
        parts: list[Part] = []
        for is_text, neighbours in groupby(message.parts, lambda part: isinstance(part, Text)):
            run = tuple(neighbours)
            parts += [Text(Message(message.role, run).text)] if is_text else run
        return Message(message.role, tuple(parts))

    return replace(request, messages=tuple(map(joined, request.messages)))
