"""A request as it goes on the wire, and a response as it is read back."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Protocol, Self

from assay.errors import UsageError
from assay.llm import anthropic_wire, cache_marks, ceilings, embeddings_wire, openai_wire, responses_wire
from assay.llm.batches.terms import at_batch_rates
from assay.llm.failures import Attempts, ProviderError
from assay.llm.keys import key_form
from assay.llm.layout import laid_out
from assay.llm.messages import Image, Json, Message, Outcome, Reply, Request, Text, Usage, Wire, parts_in, tokens_in
from assay.llm.prices import Price
from assay.llm.schemas import instruction
from assay.llm.target import THINKING_ALLOWANCE, Target
from assay.llm.turns import fitted_to, in_blocks, without_cache_marks
from assay.text import storable

BY_HAND = "written_by_hand"
"""The only key of a stored response that no provider sent."""

_LONGEST_UNSTREAMED_TOKENS = 8_192
_MOST_CHARACTERS_IN_A_TOKEN = 128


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

    def enforces(self, target: Target, schema: Json) -> bool: ...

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
    """What the journal knows it by: see `keys`."""
    headers: Mapping[str, str] = field(default_factory=dict)
    attempts: Attempts = field(default_factory=Attempts, compare=False)
    """Filled in as it is sent."""
    as_given: bool = False
    """An outside program wrote the body, so not even a cache mark may change."""
    batched: bool = False
    conversation: str | None = None
    """What the thinking in its reply will be signed for."""

    @classmethod
    def of(cls, target: Target, request: Request, wire: Wire | None = None) -> Self:
        wire, prompt = wire or target.wire_for(request), laid_out(request)
        form, essence = FORMATS[wire], key_form(target, prompt)
        prompt, fields = _with_schema_in_prompt(target, prompt, wire)
        prompt, conversation = fitted_to(target, prompt)
        is_marked = form.takes_cache_marks(target)
        body = form.encode(target, in_blocks(prompt) if is_marked else without_cache_marks(prompt))
        body = _with_extra(body | fields, target.extra_body, wire)
        if is_marked and request.cache and (points := cache_marks.breakpoints(body, target.provider.endpoint)):
            body = cache_marks.with_marks(body, {one.place for one in points if one.marked or one is points[-1]})
        stream = target.provider.settings.stream
        if stream is None:
            stream = target.provider.wire == "anthropic" or target.max_tokens(request) > _LONGEST_UNSTREAMED_TOKENS
        body |= streaming(target, wire) if stream else {}
        return cls(target, request, wire, form.api_version(target), body, essence, conversation=conversation)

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
        # What was reserved stays, since marks are bytes but not tokens.
        points = [replace(point, marked=point.place in places) for point in self.breakpoints]
        vars(marked).update(price=self.price, worst_case=self.worst_case, breakpoints=points)
        return marked

    def for_batch(self) -> Self:
        """Unstreamed, and unmarked: a batch's requests run in any order, and its waves outlast the cache."""
        if self.wire not in {self.target.provider.wire, self.target.wire_for(self.request)}:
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
        read = ceilings.most_read(self.body, self.text_bytes, context, has_schema=bool(self.request.schema))
        worst = self.price.worst_case(read, self.most_written, searches)
        if '"ttl": "1h"' in self.text:
            return max(worst, self.price.cost(Usage(cache_write_1h=read, output=self.most_written, searches=searches)))
        return worst

    @cached_property
    def most_written(self) -> int:
        if self.wire == "embeddings":
            return 0
        target, accepts = self.target, self.target.accepts
        limit = ceilings.most_written(self.body, accepts.max_output or target.context)
        if accepts.obeys_max_tokens is False:
            return max(limit, ceilings.most_written({}, accepts.max_output or target.context))
        return limit + THINKING_ALLOWANCE * (accepts.unlimited_thinking and target.thinks)

    @cached_property
    def text_bytes(self) -> int:
        """The size of the body without its pictures, whose bytes say nothing about their tokens."""
        return len(self.text.encode()) - sum(len(image.data) for image in parts_in(self.request, Image))

    def read(self, response: str, wire: Wire | None = None) -> Reply:
        """A response that has just arrived. One from an earlier release's batch may be in another format."""
        try:
            return read_reply(wire or self.wire, self.body, response)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            message = f"the response is not in the {self.wire} format: {response[:200]}"
            raise ProviderError(message, response=response, maybe_billed=True) from error

    def obstacle(self) -> str | None:
        """Why it cannot be answered, if that is plain before sending. A program's own is left to its provider."""
        lack = None if self.as_given else self.target.lacks(self.request)
        if (
            self.wire == "openai"
            and self.request.tools
            and not self.target.accepts.tools_in_chat
            and self.target.thinks
        ):
            lack = (
                "takes tools in Chat Completions only with @thinking=false. For the Responses API, drop "
                "responses = false, api_version, and any field of extra_body that only Chat has"
            )
        return f"{self.target.name} {lack}" if lack else self.overflow()

    def overflow(self) -> str | None:
        """Why the model has no room for this, if that is plain before sending."""
        context = self.target.context
        if context is None or tokens_in(self.text_bytes // 2 + 1) + self.target.max_tokens(self.request) <= context:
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


def streaming(target: Target, wire: Wire) -> Json:
    return FORMATS[wire].STREAMING if target.provider.service.stream_options else {"stream": True}


def read_reply(wire: Wire, body: Json, response: str) -> Reply:
    """The one way from a response to a reply, so that a replay sees just what the first run saw."""
    parsed = parse_response(response)
    if BY_HAND in parsed:
        return Reply(Message("assistant", (Text(parsed[BY_HAND]),)), by_hand=True)
    reply = ROUTES[wire].decode(body, parsed)
    says_something = reply.text.strip() or reply.tool_calls or reply.logprobs or reply.paused
    if reply.usage and not (reply.usage.is_possible and (wire == "embeddings" or _covers(reply.usage, reply))):
        reply = replace(reply, usage=None, usage_by_model=())
    if reply.usage is None and not reply.billed_usd:
        reply = replace(reply, billed_usd=None)  # A cost of 0 that comes with no counts is no better than they are.
    if reply.outcome is Outcome.COMPLETE and not says_something:
        return replace(reply, outcome=Outcome.MALFORMED, detail="the reply is empty")
    return reply


def _covers(usage: Usage, reply: Reply) -> bool:
    """Whether so few tokens could make this reply. A count of 0, or of 1 for an essay, stands in for a missing one."""
    return len(reply.all_written) <= usage.output * _MOST_CHARACTERS_IN_A_TOKEN


def parse_response(response: str) -> Any:
    value = json.loads(response)
    return _cleaned(value) if "\\u" in response else value


def _cleaned(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    return {key: _cleaned(item) for key, item in value.items()} if isinstance(value, dict) else value


def _with_extra(body: Json, extra: Json, wire: Wire) -> Json:
    """In Responses the schema and the effort share their tables with other options, so those are merged."""
    shared = {"text", "reasoning"} & body.keys() & extra.keys() if wire == "responses" else ()
    return body | extra | {name: body[name] | extra[name] for name in shared if isinstance(extra[name], dict)}


def _with_schema_in_prompt(target: Target, request: Request, wire: Wire) -> tuple[Request, Json]:
    """The request and any more fields for it, if the model cannot be held to its schema."""
    accepts, schema = target.accepts, request.schema
    if schema is None or (
        accepts.schemas and (accepts.schemas_with_tools or not request.tools) and FORMATS[wire].enforces(target, schema)
    ):
        return request, {}
    system = "\n\n".join(filter(None, [request.system, instruction(schema)]))
    as_json = target.provider.service.json_mode and schema.get("type") == "object" and not request.tools
    return replace(request, system=system, schema=None), {"response_format": {"type": "json_object"}} if as_json else {}
