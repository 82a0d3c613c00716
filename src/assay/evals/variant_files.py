"""A file of variants, as its user wrote it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from assay.errors import UsageError, unknown_name
from assay.files import read_text
from assay.files.yaml import line_finder, parse_yaml
from assay.validation import respelled

_FILE_KEYS = ("variants", "default_contestants")


@dataclass(frozen=True)
class Listed:
    line: int
    description: str
    knobs: dict[str, Any]


def read_listed(
    path: Path, knobs: Collection[str], *, original: str | None = None
) -> tuple[dict[str, Listed], list[str]]:
    """The variants by name, and the default contestants. `knobs` are the workflow's; `original` is taken."""
    text = read_text(path)
    data = parse_yaml(text, str(path))
    line_of = line_finder(text)

    def fields(value: Any, known: Collection[str], line: int) -> dict[str, Any]:
        try:
            return respelled(value, known) if isinstance(value, dict) else {}
        except UsageError as error:
            raise UsageError(f"{path}, line {line}: {error}") from error

    for key in (data := fields(data, _FILE_KEYS, 1)):
        if key not in _FILE_KEYS:
            raise UsageError(f"{path}, line {line_of((key,))}: {unknown_name('key', key, _FILE_KEYS)}")
    if not (isinstance(entries := data.get("variants"), list) and entries):
        raise UsageError(f"{path} must have `variants:`, with a list under it.")
    listed: dict[str, Listed] = {}
    for index, given in enumerate(entries):
        line = line_of(("variants", index)) or 1
        entry = fields(given, ("name", "description", "model", *knobs), line)
        name, description = entry.pop("name", None), " ".join(str(entry.pop("description", "")).split())
        if not isinstance(name, str) or not name.strip() or "," in name:
            raise UsageError(f"{path}, line {line}: variant {index + 1} needs a `name`, without commas.")
        if name == original:
            raise UsageError(f"{path}, line {line}: '{original}' names the original, so it cannot name a variant.")
        if name in listed:
            raise UsageError(f"{path}, line {line}: two variants are named '{name}'.")
        settings = {knob: None if value in ("", "~") else value for knob, value in entry.items()}
        listed[name] = Listed(line, "" if description == "~" else description, settings)
    return listed, _names(data.get("default_contestants") or [])


def located(knob: str, value: Any, *folders: Path) -> Any:
    """A knob that names a file has it in the first of these folders that has such a file."""
    if not (knob.endswith("_path") and isinstance(value, str)):
        return value
    return next((str(folder / value) for folder in folders if (folder / value).is_file()), value)


def _names(given: Any) -> list[str]:
    names = given.split(",") if isinstance(given, str) else map(str, given)
    return [name.strip() for name in names if name.strip() not in {"", "null", "~"}]
