"""A request as it goes on the wire, the most that it can cost, and the reading of responses and recorded requests."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Protocol, Self

from assay.config import Sampling
from assay.errors import UsageError
from assay.llm.failures import ProviderError
from assay.llm.formats import anthropic, chat, responses
from assay.llm.formats.embeddings import decode_embeddings
from assay.llm.keys import key_form
from assay.llm.layout import (
    Breakpoint,
    Place,
    breakpoints,
    fitted_to,
    in_blocks,
    material_first,
    role_first,
    role_span,
    with_marks,
    without_cache_marks,
)
from assay.llm.messages import (
    DOCUMENTS,
    LIMITS,
    PICTURES,
    DecodedRequest,
    Image,
    Json,
    Message,
    Outcome,
    Reply,
    Request,
    Text,
    Usage,
    Wire,
    map_strings,
    parts_in,
    stated_limit,
    tokens_in,
    without,
)
from assay.llm.models import THINKING_ALLOWANCE, Target
from assay.llm.providers.capabilities import CLAUDE_API_VERSION, CLAUDE_API_VERSION_WITH_TEMPERATURE
from assay.llm.providers.prices import Price
from assay.llm.schemas import instruction
from assay.text import split_words, storable

BY_HAND = "written_by_hand"
"""The only key of a stored response that no provider sent."""

_LONGEST_UNSTREAMED_TOKENS = 8_192
_MOST_CHARACTERS_IN_A_TOKEN = 128
_HINTS = ("words", "tag", "must_call", "schema", "top_logprobs")
_TEMPLATE_TOKENS = 64
_TOOL_PREAMBLE_TOKENS = 1_000
_TOKENS_PER_SEARCH = 20_000
_TOKENS_PER_PICTURE = 50_000  # The dearest known is 48,169, for the largest picture at GPT-4o mini.
_SEARCHES_IF_UNSTATED = 10
_CONTEXT_IF_UNKNOWN = 128_000
_KEPT_BY_THE_PROVIDER = ("previous_response_id", "conversation", "prompt")


class Stream(Protocol):
    """Folds a stream's events into the response that would have come whole."""

    response: Json

    @property
    def finished(self) -> bool: ...

    def add(self, event: Json) -> None: ...


class Format(Protocol):
    """A module in `formats`. Forks read recorded requests, and the gateway writes replies for outside programs."""

    STREAMING: Json

    def new_stream(self) -> Stream: ...

    def takes_cache_marks(self, target: Target) -> bool: ...

    def enforces(self, target: Target, schema: Json) -> bool: ...

    def encode_request(self, target: Target, request: Request) -> Json: ...

    def decode_request(self, body: Json) -> DecodedRequest: ...

    def encode_reply(self, reply: Reply, asked: Json) -> Json: ...

    def decode_reply(self, body: Mapping[str, Any], response: Json) -> Reply: ...

    def stream_events(self, response: Json, asked: Json) -> Iterator[Json]: ...


FORMATS: dict[Wire, Format] = {"anthropic": anthropic, "openai": chat, "responses": responses}
PATHS: dict[Wire, str] = {
    "anthropic": "/v1/messages",
    "openai": "/chat/completions",
    "responses": "/responses",
    "embeddings": "/embeddings",
}


@dataclass
class Attempts:
    """How the sending of one request went, for a caller who must account for it."""

    last_error: ProviderError | None = None
    """It stays when a later attempt succeeds."""
    seconds_answering: float = 0
    """Of the attempt that succeeded, with no wait for money, a slot or a warm cache."""


@dataclass(frozen=True)
class WireRequest:
    """A request written for one provider, with its price and the most that it can cost."""

    target: Target
    request: Request
    wire: Wire
    api_version: str | None
    body: Json
    key_body: Json
    """The fixed form that its key in the journal is made from: see `keys`."""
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
        wire, prompt = wire or target.wire_for(request), material_first(request)
        form, key_body = FORMATS[wire], key_form(target, prompt)
        prompt, fields = _with_schema_in_prompt(target, prompt, wire)
        prompt, conversation = fitted_to(target, prompt)
        is_marked = form.takes_cache_marks(target)
        body = form.encode_request(target, in_blocks(prompt) if is_marked else without_cache_marks(prompt))
        body = _with_extra(body | fields, target.extra_body, wire)
        if is_marked and request.cache and (points := breakpoints(body, target.provider.endpoint)):
            body = with_marks(body, {one.place for one in points if one.marked or one is points[-1]})
        stream = target.provider.settings.stream
        if stream is None:
            stream = target.provider.wire == "anthropic" or target.max_tokens(request) > _LONGEST_UNSTREAMED_TOKENS
        body |= streaming(target, wire) if stream else {}
        return cls(target, request, wire, api_version_of(target, wire), body, key_body, conversation=conversation)

    @classmethod
    def verbatim(cls, target: Target, request: Request, wire: Wire, body: Json, api_version: str | None) -> Self:
        """An outside program's `body`, sent as it is. `request` is only our reading of it."""
        return cls(target, request, wire, api_version, body, body, as_given=True)

    @cached_property
    def text(self) -> str:
        """Exactly what is sent and stored."""
        return storable_json(self.body)

    @cached_property
    def breakpoints(self) -> list[Breakpoint]:
        """Where it may be marked for the prompt cache."""
        if self.as_given or not FORMATS[self.wire].takes_cache_marks(self.target):
            return []
        return breakpoints(self.body, self.target.provider.endpoint)

    def marked_at(self, places: Collection[Place]) -> Self:
        if set(places) == {point.place for point in self.breakpoints if point.marked}:
            return self
        marked = replace(self, body=with_marks(self.body, places))
        # What was reserved stays, since marks are bytes but not tokens.
        points = [replace(point, marked=point.place in places) for point in self.breakpoints]
        vars(marked).update(price=self.price, worst_case=self.worst_case, breakpoints=points)
        return marked

    def for_batch(self) -> Self:
        """Not streamed, and with no cache marks, since a batch's requests run in any order and over many hours."""
        if self.wire not in {self.target.provider.wire, self.target.wire_for(self.request)}:
            raise UsageError(f"A request in the {self.wire} format cannot go in a batch. Drop --batch.")
        return replace(self, body=without(self.marked_at(()).body, *FORMATS[self.wire].STREAMING), batched=True)

    @cached_property
    def price(self) -> Price | None:
        listed = self.target.price
        return listed.in_batch() if listed and self.batched else listed

    @cached_property
    def worst_case(self) -> Decimal | None:
        if self.price is None:
            return None
        context, searches = self.target.context, most_searches(self.body)
        read = _most_read(self.body, self.text_bytes, context, has_schema=bool(self.request.schema))
        worst = self.price.worst_case(read, self.most_written, searches)
        if '"ttl": "1h"' in self.text:
            return max(worst, self.price.cost(Usage(cache_write_1h=read, output=self.most_written, searches=searches)))
        return worst

    @cached_property
    def most_written(self) -> int:
        if self.wire == "embeddings":
            return 0
        target, accepts = self.target, self.target.accepts
        ceiling = accepts.max_output or target.context
        limit = most_written(self.body, ceiling)
        if accepts.obeys_max_tokens is False:
            return max(limit, most_written(without(self.body, *LIMITS), ceiling))
        thinking = THINKING_ALLOWANCE if accepts.unlimited_thinking and target.thinks else 0
        return limit + thinking * int(self.body.get("n") or 1)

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
        has_tools_in_chat = self.wire == "openai" and self.request.tools
        if has_tools_in_chat and not self.target.accepts.tools_in_chat and self.target.thinks:
            lack = (
                "takes tools in Chat Completions only with @thinking=false. For the Responses API, drop "
                "responses = false, api_version, and any field of extra_body that only Chat has"
            )
        return f"{self.target.name} {lack}" if lack else self.overflow()

    def overflow(self) -> str | None:
        """Why the model has no room for this, if that is plain before sending."""
        context = self.target.context
        limit = self.target.max_tokens(self.request) if context else 0
        if context is None or tokens_in(self.text_bytes // 2 + 1) + limit <= context:
            return None  # It would fit even if every word were one letter.
        prompt = tokens_in(len(split_words(self.request.text)))
        answer = 1 if self.request.top_logprobs else min(tokens_in(self.request.words), limit)
        if prompt + answer <= context:
            return None
        return (
            f"this needs about {prompt + answer:,} tokens ({prompt:,} to read and {answer:,} to write), "
            f"and the context of {self.target.name} is {context:,} tokens. Nothing was cut or sent"
        )


def streaming(target: Target, wire: Wire) -> Json:
    return FORMATS[wire].STREAMING if target.provider.service.stream_options else {"stream": True}


def api_version_of(target: Target, wire: Wire) -> str | None:
    """Only Anthropic's format has versions, and servers that imitate it implement the older one."""
    if wire != "anthropic":
        return None
    is_new = target.claude and target.settings.temperature is None
    return CLAUDE_API_VERSION if is_new else CLAUDE_API_VERSION_WITH_TEMPERATURE


def read_reply(wire: Wire, body: Mapping[str, Any], response: str) -> Reply:
    """The one way from a response to a reply, so that a replay sees just what the first run saw.

    An ordinary reply is read without a look at `body`, which a trace would have to put together first.
    """
    parsed = parse_response(response)
    if BY_HAND in parsed:
        return Reply(Message("assistant", (Text(parsed[BY_HAND]),)), by_hand=True)
    reply = decode_embeddings(parsed) if wire == "embeddings" else FORMATS[wire].decode_reply(body, parsed)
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
    return map_strings(storable, value) if "\\u" in response else value


def storable_json(body: Json) -> str:
    return storable(json.dumps(body, ensure_ascii=False))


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


@dataclass(frozen=True)
class RecordedRequest:
    """A recorded body, read back into the form that any provider can be sent."""

    request: Request
    settings: Sampling
    chose_max_tokens: bool
    """False if the limit was a default, which another model would work out for itself."""
    extra_fields: list[str]
    """The fields that came from the model's `extra_body`."""


def hints_of(request: Request, target: Target) -> Json:
    """What a request meant that its body does not say in a form that can be read back."""
    meant = {name: getattr(request, name) for name in _HINTS}
    return meant | {
        "role_span": role_span(request),
        "chose_max_tokens": target.settings.max_tokens is not None,
        "extra_fields": list(target.extra_body),
    }


def read_request(wire: Wire, body: Json, hints: Json) -> RecordedRequest:
    """The reverse of `WireRequest.of`. The texts to embed are no conversation, so they read as an empty one."""
    system, messages, tools, settings = ("", (), (), {}) if wire == "embeddings" else FORMATS[wire].decode_request(body)
    if hints["schema"] and system.endswith(added := instruction(hints["schema"])):
        system = system.removesuffix(added).removesuffix("\n\n")
    request = Request(messages, system=system, tools=tools, **{name: hints[name] for name in _HINTS})
    sampling = Sampling.model_construct(max_tokens=stated_limit(body), temperature=body.get("temperature"), **settings)
    request = role_first(request, hints.get("role_span"))
    return RecordedRequest(request, sampling, hints["chose_max_tokens"], hints["extra_fields"])


def unread_tools(wire: Wire, body: Json) -> list[str]:
    """Those of OpenAI's that are not functions, and so have no form that another provider can be sent."""
    kinds = () if wire == "anthropic" else (tool.get("type", "function") for tool in body.get("tools") or ())
    return [kind for kind in kinds if kind != "function"]


def stated_output(body: Json) -> int:
    """The most tokens that the request lets the model write in all its choices, or 0 if it states no limit."""
    return int(max(body.get(name) or 0 for name in LIMITS) * (body.get("n") or 1))


def most_written(body: Json, context: int | None) -> int:
    return stated_output(body) or (context or _CONTEXT_IF_UNKNOWN) * (body.get("n") or 1)


def most_searches(body: Json) -> int:
    allowed = body.get("max_tool_calls") or _SEARCHES_IF_UNSTATED
    return sum(tool.get("max_uses") or allowed for tool in body.get("tools") or () if _searches(tool))


def with_searches_limited(body: Json) -> Json:
    """The body, limited to as many searches as are reserved for it."""
    if not most_searches(body):
        return body
    if "messages" not in body:
        return body | {"max_tool_calls": body.get("max_tool_calls") or _SEARCHES_IF_UNSTATED}
    tools = [t | {"max_uses": t.get("max_uses") or _SEARCHES_IF_UNSTATED} if _searches(t) else t for t in body["tools"]]
    return body | {"tools": tools}


def _most_read(body: Json, size: int, context: int | None, *, has_schema: bool) -> int:
    """No tokenizer makes more tokens than a text has bytes. For what is not text, the `size` says nothing."""
    read = size + _TEMPLATE_TOKENS + (_TOOL_PREAMBLE_TOKENS if body.get("tools") or has_schema else 0)
    whole = max(read, context or _CONTEXT_IF_UNKNOWN)
    blocks = list(_nested_blocks(body.get("messages") or body.get("input")))
    if kept_by_the_provider(body) or any(map(_has_no_size, blocks)):
        read = whole
    else:
        read = min(whole, read + _TOKENS_PER_PICTURE * sum(block.get("type") in PICTURES for block in blocks))
    # The model reads everything again after each search, with the results so far.
    return sum(read + done * _TOKENS_PER_SEARCH for done in range(most_searches(body) + 1))


def kept_by_the_provider(body: Json) -> str | None:
    """The field that refers to a part of the prompt which only the provider holds, if there is one."""
    items = body["input"] if isinstance(body.get("input"), list) else ()
    if any(isinstance(item, dict) and item.keys() <= {"id", "type"} and "id" in item for item in items):
        return "item_reference"
    return next((name for name in _KEPT_BY_THE_PROVIDER if body.get(name)), None)


def _searches(tool: Json) -> bool:
    return str(tool.get("type")).startswith("web_search")


def _has_no_size(block: Json) -> bool:
    """Reasoning that is not sent back whole is looked up by its id."""
    return block.get("type") in DOCUMENTS or (block.get("type") == "reasoning" and not block.get("encrypted_content"))


def _nested_blocks(content: Any) -> Iterator[Json]:
    """Messages, their content and that of tools' results, but not a tool call's arguments."""
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict) and isinstance(block.get("type", ""), str):
            yield block
            yield from _nested_blocks(block.get("content") or block.get("output"))
