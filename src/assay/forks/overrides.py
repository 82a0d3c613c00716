"""What a fork changes, as a user writes it."""

import json
import unicodedata
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, PositiveInt, field_validator

from assay.config import Effort
from assay.errors import UsageError, unknown_name
from assay.files import read_text
from assay.files.json import parse_json
from assay.files.yaml import dump_yaml, line_finder, parse_yaml
from assay.forks.records import Original
from assay.llm.formats.anthropic import decode_tool, encode_message, encode_tool
from assay.llm.layout import without_cache_marks
from assay.llm.messages import Image, Json, Message, given
from assay.validation import KeyPath, Strict, explained, spelling

_FILE_HEADER = """\
# Change what you like and leave the rest: a value that is missing, null or unchanged is inherited.
# To change a few words, add:   edits: [{find: old words, replace: new words}]
"""


_TOOL_KEYS = {"name", "description", "input_schema", "strict", "input_examples", "cache_control", "defer_loading"}
_TEXT = ((str,), "text")
_BLOCK_FIELDS: dict[str, dict[str, tuple[tuple[type, ...], str]]] = {
    "text": {"text": _TEXT},
    "thinking": {"thinking": ((str, NoneType), "text")},
    "tool_use": {"id": _TEXT, "name": _TEXT, "input": ((dict, str), "keys and values")},
    "tool_result": {"tool_use_id": _TEXT, "content": ((str, list, NoneType), "text or a list of blocks")},
}
"""The fields that assay reads. Other blocks and fields are for the provider to judge."""


class Edit(Strict):
    """Replace every occurrence of some exact text."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    find: str = Field(min_length=1)
    replace: str
    where: Literal["everywhere", "system", "messages"] = "everywhere"


class _Turn(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    role: Literal["user", "assistant"]
    content: str | list[Json]


class Overrides(Strict):
    """Each value that is given replaces the original's whole. Messages and tools are in Anthropic's form."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    _key_noun: ClassVar[str] = "override"

    model: str | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: PositiveInt | None = None
    effort: Effort | None = None
    thinking_off: bool | None = None
    system_prompt: str | None = None
    user_messages: Annotated[list[Json], Field(min_length=1)] | None = None
    tools: list[Json] | None = None
    edits: list[Edit] | None = None

    @field_validator("user_messages")
    @classmethod
    def _readable_messages(cls, entries: list[Json] | None) -> list[Json] | None:
        turns = []
        for number, entry in enumerate(entries or (), 1):
            with explained(f"Message {number}"):
                turns.append(_Turn.model_validate(entry).model_dump())
            if isinstance(content := turns[-1]["content"], list):
                _check_blocks(content, f"message {number}")
        return turns or None

    @field_validator("tools")
    @classmethod
    def _readable_tools(cls, entries: list[Json] | None) -> list[Json] | None:
        for number, entry in enumerate(entries or (), 1):
            try:
                tool = decode_tool(entry)
                if not (isinstance(tool.name, str) and isinstance(tool.input_schema, dict)):
                    raise KeyError
            except KeyError:
                raise ValueError(f"tool {number} needs a name and an input_schema, at its top level") from None
            if not isinstance(tool.description, str | None):
                raise ValueError(f"the description of tool {number} must be text")
            if "type" not in entry and (strange := entry.keys() - _TOOL_KEYS):
                raise unknown_name("key of a tool", min(strange), _TOOL_KEYS)
        return entries

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path)
        data = parse_json(text, str(path)) if path.suffix.lower() == ".json" else _from_yaml(text, str(path))
        if not isinstance(data, dict | None):
            raise UsageError(f"{path} must hold keys and values, such as `temperature: 1`.")
        with explained(str(path), partial(_line_of, text)):
            return cls.model_validate(_with_pictures_read(data or {}, path.parent))

    @classmethod
    def restating(cls, original: Original) -> Self:
        """Overrides that spell the original out, and change nothing."""
        request, settings = without_cache_marks(original.request), original.settings
        return cls.model_construct(
            model=original.model,
            temperature=settings.temperature,
            max_tokens=settings.max_tokens,
            effort=settings.effort,
            thinking_off=settings.thinking is False,
            system_prompt=request.system,
            user_messages=list(map(encode_message, request.messages)),
            tools=list(map(encode_tool, request.tools)),
        )

    @property
    def values(self) -> Json:
        return self.model_dump(exclude_defaults=True)

    def over(self, base: "Overrides") -> Self:
        """These on top of `base`. Edits add up."""
        edits = [*(base.edits or ()), *(self.edits or ())] or None
        return self.model_copy(update={**given(**dict(base)), **given(**dict(self)), "edits": edits})

    def changes_to(self, original: Original) -> Self:
        """These overrides without the values that only restate the original's."""
        before = self.restating(original)
        return self.model_copy(update={key: None for key, value in self if equal_text(value, getattr(before, key))})

    def as_file(self, suffix: str) -> str:
        values = self.model_dump(exclude=set() if self.edits else {"edits"})
        if suffix.lower() == ".json":
            return json.dumps(values, indent=2, ensure_ascii=False) + "\n"
        return _FILE_HEADER + dump_yaml(values)


def _from_yaml(text: str, origin: str) -> Any:
    with suppress(UsageError):
        return parse_json(text, origin)  # YAML is not quite a superset: it refuses tabs, and splits surrogate pairs.
    typed, written = parse_yaml(text, origin, typed=True), parse_yaml(text, origin)
    if not isinstance(typed, dict):
        return typed
    return {key: _as_written(key, value, written.get(key, value)) for key, value in typed.items()}


def _as_written(key: str, typed: Any, written: Any) -> Any:
    """Only tools and blocks of content are JSON. Elsewhere, as in `replace: true`, what is written is meant."""
    key = spelling(key, ("tools", "user_messages", "content"))
    if typed is None or key == "tools" or (key == "content" and isinstance(typed, list)):
        return typed
    if key == "user_messages" and isinstance(typed, list) and all(isinstance(turn, dict) for turn in typed):
        turns = zip(typed, written, strict=True)
        return [{name: _as_written(name, turn[name], plain.get(name)) for name in turn} for turn, plain in turns]
    return written


def _line_of(text: str, path: KeyPath) -> int | None:
    with suppress(UsageError):
        parse_yaml(text, "")
        return line_finder(text)(path)
    return None


def equal_text(one: Any, other: Any) -> bool:
    """Equal but for how accents are encoded, which a trip through a file does not keep."""
    if isinstance(one, float | int) or one is None or other is None:
        return bool(one == other)
    first, second = (json.dumps(value, ensure_ascii=False, default=str) for value in (one, other))
    return unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", second)


def _with_pictures_read(value: Any, folder: Path) -> Any:
    """Each `{type: image, path: …}` becomes the picture in that file."""
    if isinstance(value, list):
        return [_with_pictures_read(item, folder) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "image" and "path" in value:
        return encode_message(Message.user(Image.open(folder / str(value["path"]))))["content"][0]
    return {key: item if key == "input" else _with_pictures_read(item, folder) for key, item in value.items()}


def _check_blocks(blocks: list[Any], holder: str) -> None:
    for number, block in enumerate(blocks, 1):
        place = f"block {number} of {holder}"
        if not (isinstance(block, dict) and isinstance(block.get("type"), str)):
            raise ValueError(f"{place} needs a type, as in {{type: text, text: Hello}}")
        if "text" in block and block["type"] != "text":
            raise unknown_name("type of block", block["type"], ["text"])
        for name, (types, wanted) in _BLOCK_FIELDS.get(block["type"], {}).items():
            if not isinstance(block.get(name), types):
                raise ValueError(
                    f"the {name} of {place} must be {wanted}" if name in block else f"{place} has no {name}"
                )
        if block["type"] == "image" and not _has_its_picture(block.get("source")):
            raise ValueError(f"{place} needs a source with a media_type and data or, in a file of overrides, a path")
        if block["type"] == "tool_result" and isinstance(block.get("content"), list):
            _check_blocks(block["content"], place)


def _has_its_picture(source: Any) -> bool:
    if not isinstance(source, dict):
        return False
    return source.get("type") != "base64" or all(isinstance(source.get(name), str) for name in ("media_type", "data"))
