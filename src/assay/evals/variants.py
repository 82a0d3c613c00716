"""Building a workflow from its knobs, and building each workflow that a YAML file of variants describes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from assay.engine.workflows.workflow import Workflow, plain_name
from assay.errors import UsageError, unknown_name
from assay.files import read_text
from assay.files.yaml import line_finder, parse_yaml
from assay.validation import respelled

W = TypeVar("W", bound=Workflow[Any, Any])

_FILE_KEYS = ("variants", "default_contestants")


class VariantFile(NamedTuple):
    workflows: dict[str, Workflow[Any, Any]]
    descriptions: dict[str, str]
    default_contestants: list[str]


def build_workflow(kind: type[W], knobs: Mapping[str, Any]) -> W:
    field = kind.model_fields.get("model")
    if field and field.is_required() and not knobs.get("model"):
        raise UsageError(f"{plain_name(kind)} needs a model: name one with --model.")
    return kind.configured(knobs)


def with_paths(knobs: Mapping[str, Any], *folders: Path) -> dict[str, Any]:
    """A knob that names a file or a folder takes it from the first of these folders that has it."""
    paths = {
        knob: str(folder / value)
        for folder in reversed(folders)
        for knob, value in knobs.items()
        if knob.endswith("_path") and isinstance(value, str) and (folder / value).exists()
    }
    return {**knobs, **paths}


def read_variant_file(
    path: Path,
    kind: type[Workflow[Any, Any]],
    build: Callable[[dict[str, Any]], Workflow[Any, Any]],
    root: Path,
    *,
    original: str | None = None,
) -> VariantFile:
    """`build` makes a workflow of this `kind` from one variant's knobs. No variant may take the name `original`."""
    text = read_text(path)
    data = parse_yaml(text, str(path))
    line_of = line_finder(text)

    @contextmanager
    def at(*keys: str | int, variant: str = "") -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            which = f", variant '{variant}'" if variant else ""
            raise UsageError(f"{path}, line {line_of(keys) or 1}{which}: {error}") from error

    with at():
        data = respelled(data, _FILE_KEYS) if isinstance(data, dict) else {}
    for key in (key for key in data if key not in _FILE_KEYS):
        with at(key):
            raise unknown_name("key", key, _FILE_KEYS)
    if not (isinstance(entries := data.get("variants"), list) and entries):
        raise UsageError(f"{path} must have `variants:`, with a list under it.")
    found = VariantFile({}, {}, _names(data.get("default_contestants") or []))
    for index, given in enumerate(entries):
        with at("variants", index):
            known = ("name", "description", "model", *kind.model_fields)
            entry = respelled(given, known) if isinstance(given, dict) else {}
            if not isinstance(name := entry.pop("name", None), str) or not name.strip() or "," in name:
                raise UsageError(f"variant {index + 1} needs a `name`, without commas.")
            if name == original:
                raise UsageError(f"'{original}' names the original, so it cannot name a variant.")
            if name in found.workflows:
                raise UsageError(f"two variants are named '{name}'.")
        knobs = {knob: None if value in ("", "~") else value for knob, value in entry.items()}
        found.descriptions[name] = " ".join(str(knobs.pop("description", None) or "").split())
        with at("variants", index, variant=name):
            found.workflows[name] = build(with_paths(knobs, path.parent, root))
    return found


def _names(given: Any) -> list[str]:
    names = given.split(",") if isinstance(given, str) else map(str, given)
    return [name.strip() for name in names if name.strip() not in {"", "null", "~"}]
