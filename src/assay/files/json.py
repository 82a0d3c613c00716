"""Parses JSON that someone may have edited. An error names its line, and a key that is given twice is an error."""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from assay import limits
from assay.errors import UsageError
from assay.text import typing_hint


class WrittenNumber(float):
    """A number that prints as its file spells it, such as `1.10`."""

    __slots__ = ("_spelling",)

    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def __repr__(self) -> str:
        return self._spelling


def parse_json(text: str, origin: str, *, line: int | None = None, as_written: bool = False) -> Any:
    """`line` is where in its file a record of JSON Lines stands.

    With `as_written`, a number keeps its spelling, and `NaN`, which pandas writes for an empty cell, is None.
    """
    place = f"{origin}, line {line}" if line else origin
    try:
        value = (_AS_WRITTEN if as_written else _USUAL).decode(text)
        if text.count("[") + text.count("{") > limits.NESTING and _is_too_deep(value):
            raise RecursionError
    except json.JSONDecodeError as error:
        hint = _hint(text, error.pos)
        raise UsageError(f"{origin}, line {line or error.lineno} is not valid JSON: {error.msg}.{hint}") from error
    except ValueError as error:
        raise UsageError(f"{place} is not valid JSON: {str(error).partition(';')[0]}.") from error
    except RecursionError:
        raise UsageError(f"{place} is nested deeper than the limit of {limits.NESTING} levels.") from None
    return value


def json_lines(lines: Iterable[str], origin: str, *, as_written: bool = False) -> Iterator[tuple[str, Any]]:
    """Each record of JSON Lines, after its place in the file."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield f"{origin}, line {number}", parse_json(line, origin, line=number, as_written=as_written)


def _hint(text: str, at: int) -> str:
    if text.startswith(("//", "/*", "#"), at):
        return " JSON has no comments."
    if text.startswith(("]", "}"), at) and text[:at].rstrip().endswith(","):
        return " Delete the comma after the last item."
    return typing_hint(text[at : at + 3])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Interned, so that the many records of one file share their keys.
    if len(fields := {sys.intern(key): value for key, value in pairs}) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key '{key}' is given twice")
    return fields


def _number(spelling: str) -> float | str:
    if repr(number := float(spelling)) == spelling:
        return number
    return WrittenNumber(spelling) if math.isfinite(number) else spelling


_USUAL = json.JSONDecoder(object_pairs_hook=_object)
_AS_WRITTEN = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=_number, parse_constant=lambda name: None if name == "NaN" else name
)


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        nests = (one for one in level if isinstance(one, dict | list))
        if not (level := [inner for one in nests for inner in (one.values() if isinstance(one, dict) else one)]):
            return False
    return any(isinstance(one, dict | list) for one in level)
