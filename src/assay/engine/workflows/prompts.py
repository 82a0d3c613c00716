"""Prompts: a template, the size of answer that it expects, and how to read that answer."""

import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, cast

from pydantic import BaseModel, ValidationError, model_validator
from typing_extensions import TypeVar

from assay.engine.failures import Malformed
from assay.errors import UsageError
from assay.files import read_text
from assay.llm.messages import Image, Json, Message, Request, Text
from assay.llm.schemas import unfenced
from assay.text import split_words
from assay.validation import Strict, describe

if TYPE_CHECKING:
    from jinja2 import Template

T = TypeVar("T", default=str)
U = TypeVar("U")
M = TypeVar("M", bound=BaseModel)

_NONCE = uuid.uuid4().hex  # Random, so that no essay can contain a mark.
_MARKS = {name: f"<{name}-{_NONCE}>" for name in ("cache", "shared", "role")}
_IMAGE = re.compile(rf"<image-{_NONCE}:(\d+)>")
_IMAGES = f"images_{_NONCE}"
_RUN_OF_MARKS = re.compile(rf"(<\w+-{_NONCE}>(?:<\w+-{_NONCE}>)*)")  # A fixed first character is found fast.


@dataclass(frozen=True)
class Prompt(Generic[T]):
    """A Jinja template for the user's turn. Values are put in once, and are never templates themselves.

    A value that is an `Image` is sent as a picture, at its place in the text.

    Three marks serve the prompt cache. `{{ cache }}` ends a part that a later request will repeat.
    `{{ shared }}` ends one that others may, and is cached only if they do. `{{ role }}` ends material
    that other roles read too: `system` is sent there, and not first, so that they all start alike.
    """

    template: str
    _: KW_ONLY
    system: str = ""
    words: int = 1000
    """The expected length of the answer, which sets the default `max_tokens`."""
    tag: str | None = None
    """The tag that the answer is asked to be in. Very small models are held to it."""
    schema: Json | None = None
    parse: Callable[[str], T] = cast("Any", str.strip)  # noqa: RUF009

    @property
    def own_words(self) -> int:
        """Its length before any value is put in, for forecasts."""
        return len(split_words(f"{self.system} {self.template}"))

    def but(self, *, system: "str | PromptFile | None" = None, words: int | None = None) -> "Prompt[T]":
        """A copy with these changes. `None` changes nothing, so an optional knob can be passed as it is."""
        instructions = system.text if isinstance(system, PromptFile) else system
        return replace(self, system=instructions or self.system, words=words or self.words)

    def parsed(self, parse: Callable[[str], U]) -> "Prompt[U]":
        """A copy whose answers go through `parse`, which may raise `Malformed` or `Refused`."""
        return replace(cast("Prompt[U]", self), parse=parse)

    def returning(self, answer: type[M]) -> "Prompt[M]":
        """A copy that asks for JSON in the shape of a pydantic model."""

        def parse(text: str) -> M:
            try:
                return answer.model_validate_json(unfenced(text))
            except ValidationError as error:
                raise Malformed(describe(error)) from error

        return replace(self.parsed(parse), schema=answer.model_json_schema())

    def request(self, values: Mapping[str, Any]) -> Request:
        images: list[Image] = []
        rendered = _compiled(self.template).render({**_MARKS, **values, _IMAGES: images})
        parts = [piece for part in _divided(rendered) for piece in _with_images(part, images)]
        return Request((Message.user(*parts),), system=self.system, schema=self.schema, words=self.words, tag=self.tag)


class PromptFile(Strict):
    """A knob that names a file of plain instructions. Its contents count, and its path does not."""

    path: Path
    text: str

    def __init__(self, path: Path | str, text: str | None = None) -> None:
        super().__init__(**_load(path) if text is None else {"path": path, "text": text})

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, data: Any) -> Any:
        return _load(data) if isinstance(data, str | Path) else data


def prompts_beside(module_file: str) -> Callable[[str], str]:
    """A reader of the Markdown files in the `prompts` folder next to a module."""
    return lambda name: read_text(Path(module_file).with_name("prompts") / f"{name}.md").strip()


def _divided(rendered: str) -> list[Text]:
    pieces = _RUN_OF_MARKS.split(rendered.strip())
    parts = [
        Text(text, cache=_MARKS["cache"] in marks, before_role=_MARKS["role"] in marks)
        for text, marks in zip(pieces[::2], [*pieces[1::2], ""], strict=True)
        if text
    ]
    if parts:  # So that a mark at the end changes nothing about the text.
        parts[-1] = replace(parts[-1], text=parts[-1].text.rstrip())
    return parts


def _with_images(part: Text, images: list[Image]) -> list[Text | Image]:
    """The part, divided where the template put a picture. A cache mark straight after one is lost."""
    if not images:
        return [part]
    *pieces, last = _IMAGE.split(part.text)
    parts = [images[int(piece)] if index % 2 else Text(piece) for index, piece in enumerate(pieces)]
    # Anthropic rejects a block of white space, such as the line break between two pictures.
    return [one for one in [*parts, replace(part, text=last)] if isinstance(one, Image) or one.text.strip()]


def _placed(context: Mapping[str, Any], value: Any) -> Any:
    """What a template prints for a value: for pictures, marks that `_with_images` replaces."""
    pictures = value if isinstance(value, list | tuple) else [value]
    if not (pictures and all(isinstance(one, Image) for one in pictures)):
        return value
    first = len(context[_IMAGES])
    context[_IMAGES].extend(pictures)
    return "".join(f"<image-{_NONCE}:{first + number}>" for number in range(len(pictures)))


def _load(path: Path | str) -> Json:
    file = Path(path).expanduser()
    if not (text := read_text(file).strip()):
        raise UsageError(f"The prompt file {path} is empty.")
    return {"path": file.resolve(), "text": text}


@cache
def _compiled(template: str) -> "Template":
    from jinja2 import Environment, StrictUndefined, pass_context

    settings: Json = {"trim_blocks": True, "lstrip_blocks": True, "finalize": pass_context(_placed)}
    return Environment(undefined=StrictUndefined, **settings).from_string(template)
