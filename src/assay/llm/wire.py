"""A request as it goes on the wire, and a response as it is read back."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol, Self

from assay.config import WireFormat
from assay.llm import anthropic_wire, cache_marks, openai_wire
from assay.llm.batches.terms import at_batch_rates
from assay.llm.cache_marks import SHORTEST_CACHED_CHARACTERS
from assay.llm.failures import Attempts, ProviderError
from assay.llm.layout import laid_out
from assay.llm.messages import Json, Message, Outcome, Part, Reply, Request, Text, Usage, tokens_in
from assay.llm.prices import Price
from assay.llm.target import Target
from assay.text import storable

BY_HAND = "written_by_hand"
"""The only key of a stored response that no provider sent."""

_TEMPLATE_TOKENS = 64
_TOOL_PREAMBLE_TOKENS = 1_000
_TOKENS_PER_SEARCH = 20_000
_SEARCHES_IF_UNSTATED = 10
_OUTPUT_IF_UNSTATED = 128_000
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
    as_given: bool = False
    """An outside program wrote the body, so not even a cache mark may change."""
    batched: bool = False

    @classmethod
    def of(cls, target: Target, request: Request) -> Self:
        wire = FORMATS[target.provider.wire]
        extra = target.settings.extra_body
        prompt = laid_out(request)
        body = essence = wire.encode(target, without_cache_marks(prompt)) | extra
        if wire.takes_cache_marks(target):
            body = wire.encode(target, _in_blocks(prompt)) | extra
            if request.cache and (points := cache_marks.breakpoints(body, target.provider.endpoint)):
                body = cache_marks.with_marks(body, {one.place for one in points if one.marked or one is points[-1]})
        stream = target.provider.settings.stream
        if stream is None:
            stream = target.provider.wire == "anthropic" or target.max_tokens(request) > _LONGEST_UNSTREAMED_TOKENS
        return cls(target, request, wire.api_version(target), body | wire.STREAMING if stream else body, essence)

    @classmethod
    def verbatim(
        cls, target: Target, request: Request, body: Json, api_version: str | None, headers: Mapping[str, str]
    ) -> Self:
        """An outside program's `body`, sent as it is. `request` is only our reading of it."""
        return cls(target, request, api_version, body, body, headers, as_given=True)

    @cached_property
    def text(self) -> str:
        """Exactly what is sent and stored."""
        return storable(json.dumps(self.body, ensure_ascii=False))

    @cached_property
    def breakpoints(self) -> list[cache_marks.Breakpoint]:
        """Where it may be marked for the prompt cache."""
        provider = self.target.provider
        if self.as_given or not FORMATS[provider.wire].takes_cache_marks(self.target):
            return []
        return cache_marks.breakpoints(self.body, provider.endpoint)

    def marked_at(self, places: Collection[cache_marks.Place]) -> Self:
        if set(places) == {point.place for point in self.breakpoints if point.marked}:
            return self
        marked = replace(self, body=cache_marks.with_marks(self.body, places))
        vars(marked)["worst_case"] = self.worst_case  # What was reserved. Marks are bytes, but not tokens.
        return marked

    def for_batch(self) -> Self:
        """Unstreamed, and unmarked: a batch's requests run in any order, and its waves outlast the cache."""
        body = self.marked_at(()).body
        streaming = FORMATS[self.target.provider.wire].STREAMING
        return replace(self, body={name: body[name] for name in body if name not in streaming}, batched=True)

    @cached_property
    def price(self) -> Price | None:
        listed = self.target.price
        return at_batch_rates(listed) if listed and self.batched else listed

    @cached_property
    def worst_case(self) -> Decimal | None:
        """A true ceiling, as no tokenizer makes more tokens than there are bytes."""
        if self.price is None:
            return None
        tools = self.body.get("tools") or ()
        hosted_search = [tool for tool in tools if str(tool.get("type")).startswith("web_search")]
        searches = sum(tool.get("max_uses") or _SEARCHES_IF_UNSTATED for tool in hosted_search)
        read = len(self.text.encode()) + _TEMPLATE_TOKENS + _TOOL_PREAMBLE_TOKENS * bool(tools or self.request.schema)
        # The model reads everything again after each search, with the results so far.
        read = sum(read + done * _TOKENS_PER_SEARCH for done in range(searches + 1))
        written = max(self.body.get("max_tokens") or 0, self.body.get("max_completion_tokens") or 0)
        written = (written or self.target.context or _OUTPUT_IF_UNSTATED) * (self.body.get("n") or 1)
        worst = self.price.worst_case(read, written, searches)
        if '"ttl": "1h"' in self.text:
            return max(worst, self.price.cost(Usage(cache_write_1h=read, output=written, searches=searches)))
        return worst

    def read(self, response: str) -> Reply:
        """A response that has just arrived."""
        wire = self.target.provider.wire
        try:
            return read_reply(wire, self.body, response)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            message = f"the response is not in the {wire} format: {response[:200]}"
            raise ProviderError(message, response=response, maybe_billed=True) from error

    def overflow(self) -> str | None:
        """Why the model has no room for this, if that is plain before sending."""
        context = self.target.context
        if context is None or tokens_in(len(self.text) // 2 + 1) + self.target.max_tokens(self.request) <= context:
            return None  # It would fit even if every word were one letter.
        prompt = tokens_in(len(self.request.text.split()))
        answer = (
            1 if self.request.top_logprobs else min(tokens_in(self.request.words), self.target.max_tokens(self.request))
        )
        if prompt + answer <= context:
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


def _in_blocks(request: Request) -> Request:
    """Its text divided only where a cached prefix could end.

    That follows from what comes before alone, so every turn of a conversation divides its start
    alike, as both the cache and the signatures on thinking need.
    """
    length = len(request.system) + len(repr(request.tools))
    messages = []
    for message in request.messages:
        parts: list[Part] = []
        for part in message.parts:
            before, length = length, length + len(part.text if isinstance(part, Text) else repr(part))
            if not isinstance(part, Text):
                parts.append(part)
                continue
            text, cache = part.text, part.cache and length >= SHORTEST_CACHED_CHARACTERS
            if parts and isinstance(last := parts[-1], Text):
                blank = not (last.text.strip() and text.strip())  # Anthropic rejects a block of white space.
                if blank or before < SHORTEST_CACHED_CHARACTERS or (message.role == "assistant" and not last.cache):
                    text, cache = last.text + text, cache or last.cache
                    parts.pop()
            parts.append(Text(text, cache))
        messages.append(Message(message.role, tuple(parts)))
    return replace(request, messages=tuple(messages))


def without_cache_marks(request: Request) -> Request:
    def joined(message: Message) -> Message:
        parts: list[Part] = []
        for is_text, neighbours in groupby(message.parts, lambda part: isinstance(part, Text)):
            run = tuple(neighbours)
            parts += [Text(Message(message.role, run).text)] if is_text else run
        return Message(message.role, tuple(parts))

    return replace(request, messages=tuple(map(joined, request.messages)))
