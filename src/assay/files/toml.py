"""Reads settings from TOML files, and API keys from `.env`."""

import io
import re
import tomllib
from bisect import bisect_left
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from dotenv.parser import parse_stream

from assay import limits
from assay.errors import UsageError
from assay.files.text import read_text
from assay.text import typing_hint
from assay.validation import KeyPath, Strict, explained, respelled

Form = TypeVar("Form", bound=Strict)

_MOST_LINES_SEARCHED = 2_000
_SECRET_NAME = re.compile(r"\w_(key|token)\b", re.IGNORECASE)
_PASTED_AROUND = "“”‘’\u200b"


def read_toml(path: Path, form: type[Form]) -> Form:
    """A file that is not there gives the defaults."""
    if not path.is_file():
        return form()
    text = read_text(path)
    data = parse_toml(text, str(path))
    with explained(str(path), partial(_line_of, text)):
        return form.model_validate(data)


def parse_toml(text: str, origin: str, *, first_line: int = 1) -> dict[str, Any]:
    if len(text) > limits.SETTINGS_CHARACTERS:
        raise UsageError(f"{origin} is longer than the limit of {limits.SETTINGS_CHARACTERS:,} characters.")
    too_deep = UsageError(f"{origin} is nested deeper than the limit of {limits.NESTING} levels.")
    # The parser's memory grows with the square of a dotted key's length.
    if re.search(rf"""(?m)^[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+') *+\. *+){{{limits.NESTING}}}""", text):
        raise too_deep
    try:
        return tomllib.loads("\n" * (first_line - 1) + text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        place = re.search(r"at line (\d+)", str(error))
        hint = _hint(text.split("\n")[int(place[1]) - first_line]) if place else ""
        raise UsageError(f"{origin} is not valid TOML: {str(error).partition(';')[0]}.{hint}") from error


def read_env(path: Path) -> dict[str, str]:
    """Other tools share this file, so a line that cannot be read is an error only if it seems to hold a key."""
    if not path.is_file():
        return {}
    values = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        written = binding.original.string
        if binding.key and binding.value and re.fullmatch(r"[\w.-]+", binding.key):
            values[binding.key] = binding.value.strip(_PASTED_AROUND)
        elif (binding.error or binding.value) and _SECRET_NAME.search(written):
            # Passing over it would leave the environment's key, which may be another account's, to pay.
            line = binding.original.line + written.removesuffix(written.lstrip()).count("\n")
            raise UsageError(f"{path}, line {line} cannot be read. Write it as NAME=value, with any quote closed.")
    return {name.upper(): value for name, value in values.items()} | values


def _hint(line: str) -> str:
    if re.search(r"=\s*(True|False|TRUE|FALSE)\b", line):
        return " Write true and false in lower case."
    if re.search(r'"[^"]*\\', line):
        return " Put a Windows path in single quotes."
    return typing_hint(line) or (" Put text in quotes." if re.search(r"=\s*(?!true|false)[A-Za-z]", line) else "")


def _line_of(text: str, path: KeyPath) -> int | None:
    """The parser keeps no positions, so this finds how much of the text it takes for the key to appear."""
    lines = text.split("\n")
    if len(lines) > _MOST_LINES_SEARCHED:
        return None

    def depth_after(count: int) -> int:
        for end in range(count, len(lines) + 1):  # On to the end of a value that spans lines.
            with suppress(tomllib.TOMLDecodeError):
                return _depth(tomllib.loads("\n".join(lines[:end])), path)
        return 0

    return bisect_left(range(len(lines) + 1), depth_after(len(lines)), key=depth_after) or None


def _depth(value: Any, path: KeyPath) -> int:
    """How many steps of `path` lead somewhere."""
    for depth, key in enumerate(path):
        try:
            value = respelled(value, [key])[key] if isinstance(value, dict) and isinstance(key, str) else value[key]
        except (LookupError, TypeError, UsageError):
            return depth
    return len(path)
