"""A row of data, and its fields by dotted name."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from assay.errors import UsageError, unknown_name
from assay.files.json import WrittenNumber
from assay.files.tables import plain_heading, without_apostrophe

Keys = tuple[str | int, ...]
"""The keys and list indexes that lead to a nested value."""

_AS_WRITTEN = (str, int, WrittenNumber)
_INDEX = re.compile(r"-?[0-9]{1,9}")


class Row(NamedTuple):
    place: str
    """For messages: the file, and the line or record."""
    values: dict[str, Any]
    folder: Path = Path()
    """Where the relative paths of its pictures start."""
    item: object = None
    """The Python object that it was made from, if any."""

    def field(self, name: str) -> Any:
        """The value of a dotted field. If the row lacks it, the error suggests the nearest one."""
        if (keys := self.locate(name)) is None:
            raise UsageError(f"{self.place}: {unknown_name('field', name, _names(self.values, name.count('.')))}")
        return value_at(self.values, keys)

    def name_in(self, field: str) -> str:
        """An id or a name in a file that assay exported, and that a spreadsheet may have saved again."""
        return without_apostrophe(as_text(self.field(field)).strip())

    def locate(self, name: str) -> Keys | None:
        try:
            return (name,) if name in self.values else _locate(self.values, name)
        except UsageError as error:
            raise UsageError(f"{self.place}: {error}") from error


def lookup(row: Mapping[str, Any], name: str, default: Any = None) -> Any:
    """The value of a field such as `answer`, `meta.topic` or `messages.-1.content`."""
    keys = _locate(row, name)
    return default if keys is None else value_at(row, keys)


def _locate(value: Any, name: str) -> Keys | None:
    """Where a dotted field is. A key that is spelt just so comes first, then a nested one, then one in another case."""
    if isinstance(value, list):
        first, _, rest = name.partition(".")
        if not _INDEX.fullmatch(first) or not -len(value) <= int(first) < len(value):
            return None
        return _below(value, int(first) % len(value), rest)
    if not isinstance(value, dict):
        return None
    if name in value:
        return (name,)
    for dot in (at for at, character in enumerate(name) if character == "."):
        key = _key(value, name[:dot])
        if key is not None and (keys := _below(value, key, name[dot + 1 :])):
            return keys
    key = _key(value, name)
    return None if key is None else (key,)


def composed(value: Any) -> Any:
    """For comparing: é is the same text whether it was saved as one character, or as e and an accent."""
    if isinstance(value, dict):
        return {composed(key): composed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(composed, value))
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def value_at(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value[key]
    return value


def without(value: Any, removed: Sequence[Keys], at: Keys = ()) -> Any:
    """`value`, which stands at `at` in its row, less the fields in `removed`. The original is not changed."""
    if not removed or not isinstance(value, dict | list):
        return value
    if not (inside := [keys for keys in removed if keys[: len(at)] == at]):
        return value
    deeper = {keys[len(at)] for keys in inside}
    kept = {
        key: without(inner, inside, (*at, key)) if key in deeper else inner
        for key, inner in (value.items() if isinstance(value, dict) else enumerate(value))
        if (*at, key) not in inside
    }
    return kept if isinstance(value, dict) else list(kept.values())


def as_text(value: Any) -> str:
    """Text as it is, nothing for None, and any other value as JSON."""
    if isinstance(value, _AS_WRITTEN) and not isinstance(value, bool):
        return str(value)
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _below(value: Any, key: str | int, rest: str) -> Keys | None:
    keys = _locate(value[key], rest) if rest else ()
    return None if keys is None else (key, *keys)


def _key(fields: dict[str, Any], name: str) -> str | None:
    if name in fields:
        return name
    plain = plain_heading(name)
    alike = [key for key in fields if plain_heading(key) == plain]
    if len(alike) > 1:
        raise UsageError(f"The field '{name}' could be '{alike[0]}' or '{alike[1]}'. Spell it as the data does.")
    return alike[0] if alike else None


def _names(fields: dict[str, Any], depth: int) -> Iterator[str]:
    for key, value in fields.items():
        if depth and isinstance(value, dict) and value:
            yield from (f"{key}.{name}" for name in _names(value, depth - 1))
        else:
            yield key
