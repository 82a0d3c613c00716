"""A request as it goes on the wire, and a response as it is read back."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol, Self

from assay.errors import UsageError
from assay.llm import anthropic_wire, cache_marks, ceilings, embeddings_wire, openai_wire, responses_wire
from assay.llm.batches.terms import at_batch_rates
from assay.llm.cache_marks import SHORTEST_CACHED_CHARACTERS
from assay.llm.failures import Attempts, ProviderError
from assay.llm.layout import laid_out
from assay.llm.messages import Json, Message, Outcome, Part, Reply, Request, Text, Usage, Wire, tokens_in
from assay.llm.prices import Price
from assay.llm.target import Target
from assay.text import storable

BY_HAND = "written_by_hand"
"""The only key of a stored response that no provider sent."""

_LONGEST_UNSTREAMED_TOKENS = 8_192


class Stream(Protocol):
    response: Json

    @property
    def finished(self) -> bool: ...

    def add(self, event: Json) -> None: ...


class Route(Protocol):
    PATH: str

    def decode(self, body: Json, response: Json) -> Reply: ...


class Format(Route, Protocol):
    """A route for conversations, whose requests assay can also write."""

    STREAMING: Json

    @property
    def Stream(self) -> type[Stream]: ...

    def api_version(self, target: Target) -> str | None: ...

    def takes_cache_marks(self, target: Target) -> bool: ...

    def encode(self, target: Target, request: Request) -> Json: ...


FORMATS: dict[Wire, Format] = {"anthropic": anthropic_wire, "openai": openai_wire, "responses": responses_wire}
ROUTES: dict[Wire, Route] = {**FORMATS, "embeddings": embeddings_wire}


@dataclass(frozen=True)
class WireRequest:
    target: Target
    request: Request
    wire: Wire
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
    def of(cls, target: Target, request: Request, wire: Wire | None = None) -> Self:
        wire = wire or target.provider.wire
        form, extra = FORMATS[wire], target.settings.extra_body
        prompt = laid_out(request)
        body = essence = form.encode(target, without_cache_marks(prompt)) | extra
        if form.takes_cache_marks(target):
            body = form.encode(target, _in_blocks(prompt)) | extra
            if request.cache and (points := cache_marks.breakpoints(body, target.provider.endpoint)):
                body = cache_marks.with_marks(body, {one.place for one in points if one.marked or one is points[-1]})
        stream = target.provider.settings.stream
        if stream is None:
            stream = target.provider.wire == "anthropic" or target.max_tokens(request) > _LONGEST_UNSTREAMED_TOKENS
        return cls(target, request, wire, form.api_version(target), body | form.STREAMING if stream else body, essence)

    @classmethod
    def verbatim(cls, target: Target, request: Request, wire: Wire, body: Json, api_version: str | None) -> Self:
        """An outside program's `body`, sent as it is. `request` is only our reading of it."""
        return cls(target, request, wire, api_version, body, body, as_given=True)

    @cached_property
    def text(self) -> str:
        """Exactly what is sent and stored."""
        return storable(json.dumps(self.body, ensure_ascii=False))

    @cached_property
    def breakpoints(self) -> list[cache_marks.Breakpoint]:
        """Where it may be marked for the prompt cache."""
        if self.as_given or not FORMATS[self.wire].takes_cache_marks(self.target):
            return []
        return cache_marks.breakpoints(self.body, self.target.provider.endpoint)

    def marked_at(self, places: Collection[cache_marks.Place]) -> Self:
        if set(places) == {point.place for point in self.breakpoints if point.marked}:
            return self
        marked = replace(self, body=cache_marks.with_marks(self.body, places))
        vars(marked)["worst_case"] = self.worst_case  # What was reserved. Marks are bytes, but not tokens.
        return marked

    def for_batch(self) -> Self:
        """Unstreamed, and unmarked: a batch's requests run in any order, and its waves outlast the cache."""
        if self.wire != self.target.provider.wire:
            raise UsageError(f"A request in the {self.wire} format cannot go in a batch. Drop --batch.")
        body = self.marked_at(()).body
        streaming = FORMATS[self.wire].STREAMING
        return replace(self, body={name: body[name] for name in body if name not in streaming}, batched=True)

    @cached_property
    def price(self) -> Price | None:
        listed = self.target.price
        return at_batch_rates(listed) if listed and self.batched else listed

    @cached_property
    def worst_case(self) -> Decimal | None:
        if self.price is None:
            return None
        context, searches = self.target.context, ceilings.most_searches(self.body)
        read = ceilings.most_read(self.body, len(self.text.encode()), context, has_schema=bool(self.request.schema))
        written = 0 if self.wire == "embeddings" else ceilings.most_written(self.body, context)
        worst = self.price.worst_case(read, written, searches)
        if '"ttl": "1h"' in self.text:
            return max(worst, self.price.cost(Usage(cache_write_1h=read, output=written, searches=searches)))
        return worst

    def read(self, response: str) -> Reply:
        """A response that has just arrived."""
        try:
            return read_reply(self.wire, self.body, response)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            message = f"the response is not in the {self.wire} format: {response[:200]}"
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


def read_reply(wire: Wire, body: Json, response: str) -> Reply:
    """The one way from a response to a reply, so that a replay sees just what the first run saw."""
    parsed = parse_response(response)
    if BY_HAND in parsed:
        return Reply(Message("assistant", (Text(parsed[BY_HAND]),)), by_hand=True)
    reply = ROUTES[wire].decode(body, parsed)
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
