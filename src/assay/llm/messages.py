"""Requests and replies in a form that belongs to no provider."""

import base64
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import Field

from assay.errors import UsageError
from assay.files import read_bytes
from assay.services import WireFormat
from assay.text import split_words

Json = dict[str, Any]
Wire = WireFormat | Literal["responses", "embeddings"]
"""The format of one call: Anthropic's Messages, or OpenAI's Chat Completions ("openai"), Responses or Embeddings."""

PICTURES = {"image", "image_url", "input_image", "computer_screenshot"}
DOCUMENTS = {"document", "file", "input_file"}
"""The types of such blocks, in every format."""

LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
"""Each format's name for the most tokens to write."""

TOKENS_PER_WORD = 1.35
"""Of English prose, with most tokenizers."""

_EXTRA_BYTES_PER_WORD = 7
_MEDIA_TYPES = {"PNG": "image/png", "JPEG": "image/jpeg", "MPO": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,")


class Outcome(StrEnum):
    """How an exchange ended. Only a complete one may replace a good draft or count as a verdict."""

    COMPLETE = "complete"
    TRUNCATED = "truncated"
    REFUSED = "refused"
    MALFORMED = "malformed"
    ERROR = "error"


@dataclass(frozen=True)
class Text:
    text: str
    cache: bool = False
    """Everything up to here will be sent again soon, so it is worth caching."""
    before_role: bool = False
    """It ends material that other roles read too, so the system prompt is sent after it."""


@dataclass(frozen=True)
class Image:
    """A picture for a model to look at. Give it to `Message.user`, or to a prompt as one of its values."""

    data: str = field(repr=False)
    """In base64."""
    media_type: str

    @classmethod
    def open(cls, path: Path | str) -> Self:
        return cls.from_bytes(read_bytes(Path(path).expanduser()), str(path))

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "The picture") -> Self:
        """The type comes from the content, because providers reject a JPEG that is labelled as a PNG."""
        import PIL.Image

        try:
            kind = PIL.Image.open(io.BytesIO(content)).format
        except (OSError, PIL.Image.DecompressionBombError):
            kind = None
        if kind not in _MEDIA_TYPES:
            raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP picture, which are the kinds that models read.")
        return cls(base64.b64encode(content).decode(), _MEDIA_TYPES[kind])

    @classmethod
    def from_url(cls, url: str) -> Self | None:
        """None unless the URL holds the picture itself."""
        start = _DATA_URL.match(url)
        return cls(url[start.end() :], start[1]) if start else None

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    raw_arguments: str
    """As the model wrote them, which may not be valid JSON."""

    @property
    def arguments(self) -> Json | None:
        try:
            value = json.loads(self.raw_arguments or "{}")
        except ValueError:
            return None
        return value if isinstance(value, dict) else None


@dataclass(frozen=True)
class ProviderBlock:
    """Thinking, or other content that only its own provider can read back, unaltered."""

    wire: Wire
    data: Json
    thinking: str = ""

    @property
    def is_thinking(self) -> bool:
        return str(self.data.get("type", "thinking")).endswith(("thinking", "reasoning"))


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    content: str
    is_error: bool = False
    attachments: tuple[Image | ProviderBlock, ...] = field(default=(), kw_only=True, repr=False)
    """Pictures, and in a recorded program's request, documents."""


Part = Text | ToolCall | ToolResult | ProviderBlock | Image
P = TypeVar("P", bound=Part)


@dataclass(frozen=True)
class Source:
    """An assistant's turn as its provider wrote it, with the signatures and citations that its parts leave out."""

    wire: Wire
    data: Any
    parts: tuple[Part, ...]
    """What it was read as. A message whose parts have been changed since is written anew."""
    endpoint: str | None = None
    conversation: str | None = None
    """A hash of all that came before it, for a model whose thinking is signed for that."""


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]
    source: Annotated[Source | None, Field(exclude=True)] = field(default=None, kw_only=True, repr=False, compare=False)

    @classmethod
    def read_from(cls, wire: Wire, data: Any, parts: Iterable[Part]) -> Self:
        source = Source(wire, data, tuple(parts))
        return cls("assistant", source.parts, source=source)

    def as_it_came(self, wire: Wire) -> Any:
        """The provider's own form of it, or None if it has been changed or came in another format."""
        source = self.source
        return source.data if source and source.wire == wire and source.parts == self.parts else None

    def without_thinking(self) -> "Message":
        kept = (part for part in self.parts if not (isinstance(part, ProviderBlock) and part.is_thinking))
        return replace(self, parts=tuple(kept))

    def joined(self) -> "Message":
        """The message with its neighbouring texts joined into one."""
        match self:
            case Message(parts=(Text(cache=False, before_role=False),), source=None):
                return self
        parts: list[Part] = []
        for is_text, neighbours in groupby(self.parts, lambda part: isinstance(part, Text)):
            run = tuple(neighbours)
            parts += [Text(Message(self.role, run).text)] if is_text else run
        return Message(self.role, tuple(parts))

    @classmethod
    def user(cls, *parts: str | Text | Image | ToolResult) -> Self:
        return cls("user", tuple(Text(part) if isinstance(part, str) else part for part in parts))

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    input_schema: Json
    definition: Json | None = field(default=None, kw_only=True)
    """What Anthropic is sent instead: for a tool with more fields, or one that it runs itself, with no schema."""


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    system: str = field(default="", kw_only=True)
    tools: tuple[Tool, ...] = field(default=(), kw_only=True)
    must_call: bool = field(default=False, kw_only=True)
    """The reply is malformed unless it calls a tool. Few hosted models can be forced to."""
    schema: Json | None = field(default=None, kw_only=True)
    words: int = field(default=1000, kw_only=True)
    """The expected length of the answer, which sets the default `max_tokens`."""
    tag: str | None = field(default=None, kw_only=True)
    """The tag that the prompt wants around the answer. Very small models are held to it."""
    top_logprobs: int = field(default=0, kw_only=True)
    """Ask for one token only, with this many of its likeliest alternatives."""
    cache: bool = field(default=False, kw_only=True)
    """The conversation will go on from here, so all of it is worth caching."""

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.system, *(message.text for message in self.messages)]))


class DecodedRequest(NamedTuple):
    """What a request's body says, in any format."""

    system: str
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...]
    thinking_settings: Json


@dataclass(frozen=True)
class Usage:
    """Tokens billed. The kinds of input do not overlap, whichever provider counted them."""

    uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    output: int = 0
    searches: int = 0

    @property
    def input(self) -> int:
        return self.uncached + self.cache_read + self.cache_write + self.cache_write_1h

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    @property
    def is_possible(self) -> bool:
        """Some servers send zeros, or -1, in place of counts that they do not have."""
        return self.input > 0 and min(vars(self).values()) >= 0


@dataclass(frozen=True)
class Reply:
    message: Message
    outcome: Outcome = Outcome.COMPLETE
    detail: str | None = None
    """Why the outcome is not complete."""
    usage: Usage | None = None
    billed_usd: float | None = None
    """What the provider says it charged, where it says."""
    logprobs: dict[str, float] | None = None
    """The likeliest first tokens."""
    by_hand: bool = False
    """A user wrote it, for a fork."""
    paused: bool = False
    """The provider broke off its own tool's work. Sending the reply back as it is lets it go on."""
    usage_by_model: tuple[tuple[str | None, Usage], ...] = ()
    """`usage` in its parts, if the provider sampled more than once. None is the model that was asked."""

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.message.tool_calls

    @property
    def thinking(self) -> str:
        parts = self.message.parts
        return "\n\n".join(part.thinking for part in parts if isinstance(part, ProviderBlock) and part.thinking)

    @property
    def all_written(self) -> str:
        return " ".join(filter(None, [self.thinking, self.text, *(call.raw_arguments for call in self.tool_calls)]))


def tokens_in(words: int) -> int:
    """A typical count for English prose. An estimate, never a bound."""
    return math.ceil(words * TOKENS_PER_WORD)


def word_weight(text: str) -> float:
    """How many English words a word in this text's script is worth, in tokens. It grows with the word's bytes.

    On the essays in tests/support/languages.py, this gives Chinese and Japanese about 2 tokens a word, Arabic 2.2,
    and Thai and Hindi 2.8. The tokenizers o200k_base and cl100k_base take 1.4 and 1.8 to 2.1, 1.6 and 3.8, and
    1.4 to 1.6 and 3.5 to 4.5.
    """
    extra_bytes = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    if extra_bytes <= len(text) // 10:  # Accents and curly quotes.
        return 1
    return 1 + extra_bytes / _EXTRA_BYTES_PER_WORD / max(1, sum(not word.isascii() for word in split_words(text)))


def words_in(tokens: int) -> int:
    return math.ceil(tokens / TOKENS_PER_WORD)


def stated_limit(body: Mapping[str, Any]) -> int | None:
    """The most tokens that a request in any format allows in one reply."""
    return next(filter(None, map(body.get, reversed(LIMITS))), None)


def truncated_at(limit: int | None) -> str:
    """The detail of a reply that reached its limit."""
    return f"cut off at max_tokens = {limit:,}" if limit else "cut off"


def tool_result(call_id: str, content: str | list[Json] | None, wire: Wire, is_error: bool = False) -> ToolResult:
    """Reads a tool's result from its content in any format."""
    attached = tuple(attachment(one, wire) for one in blocks_of(content) if one.get("type") in PICTURES | DOCUMENTS)
    return ToolResult(call_id, text_of(content), is_error, attachments=attached)


def attachment(block: Json, wire: Wire) -> Image | ProviderBlock:
    """An `Image`, which any provider can be sent, if the block holds a picture and asks for nothing special."""
    kind, source = block.get("type"), block.get("source") or {}
    if kind == "image" and source.get("type") == "base64":
        return Image(source["data"], source["media_type"])
    link = block.get("image_url")
    picture = link if isinstance(link, dict) else block | {"url": link}
    is_plain = kind in {"image_url", "input_image"} and picture.get("detail") in {None, "auto"}
    return (is_plain and Image.from_url(picture["url"] or "")) or ProviderBlock(wire, block)


def parts_in(request: Request, kind: type[P]) -> Iterator[P]:
    """Every part of this kind in the request, with those attached to tools' results."""
    for part in (part for message in request.messages for part in message.parts):
        yield from (one for one in (part, *getattr(part, "attachments", ())) if isinstance(one, kind))


def given(**fields: Any) -> Json:
    """A JSON object of the fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def blocks_of(content: Any) -> list[Json]:
    """A message's content as a list of blocks. Every format also allows a plain string."""
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def text_of(content: Any) -> str:
    return "".join(str(block.get("text") or "") for block in blocks_of(content))


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """A JSON value with every string in it changed. The keys of objects stay as they are."""
    if isinstance(value, dict):
        return {key: map_strings(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def as_json_text(arguments: Any) -> str:
    """Providers give a tool call's arguments as an object, or as the text of one."""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
