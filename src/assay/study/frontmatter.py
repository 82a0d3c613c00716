"""Reading a study from the YAML at the top of its README."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from assay import limits
from assay.errors import UsageError, unknown_name
from assay.files import read_text
from assay.files.yaml import line_finder, parse_yaml
from assay.study.design import Level, Problem, Setting, SkippedWork, Study
from assay.validation import KeyPath, respelled, spelling

EVAL_PATH = re.compile(r"evals/[^/]+\.yaml")

_REQUIRED = ("id", "question", "factors", "controls", "outcomes", "min_replicates")
_KEYS = (*_REQUIRED, "task", "closed", "test_list", "skipped_work", "status")  # `status` is allowed, and ignored.
_INNER = (
    *("any", "cells", "reason", "outcomes", "kata_base", "prompt", "workflow", "model"),
    *("essay", "prefix_label", "judge", "contestant", "dimension", "candidate"),
)
_BLOCK = re.compile(r"\s*+(?:#[^\n]*\s*+)?---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_ID = re.compile(r"""^["']?id["']?[ \t]*:[ \t]*["']?([^\s"']+)""", re.MULTILINE | re.IGNORECASE)
_NOTHING = ("", "~", "null", None)


@dataclass(frozen=True)
class _Node:
    """A value of the frontmatter, which knows its place for the sake of messages."""

    value: Any
    path: KeyPath
    readme: Path
    line_of: Callable[[KeyPath], int | None]

    @property
    def line(self) -> int:
        return self.line_of(self.path) or 1

    def error(self, complaint: str) -> UsageError:
        name = ".".join(key for key in self.path if isinstance(key, str)) or "the frontmatter"
        return UsageError(f"{self.readme}, line {self.line}: {name} {complaint}.")

    def __getitem__(self, key: str) -> "_Node":
        return self.mapping().get(key) or self._inner(key, None)

    def mapping(self) -> dict[str, "_Node"]:
        """Known keys may be in any letter case."""
        if not (isinstance(self.value, dict) or self.value in _NOTHING):
            raise self.error("must hold names with values, as in `name: value`")
        try:
            fields = respelled(self.value if isinstance(self.value, dict) else {}, _INNER if self.path else _KEYS)
        except UsageError as error:
            raise UsageError(f"{self.readme}, line {self.line}: {error}") from error
        return {key: self._inner(key, value) for key, value in fields.items()}

    def items(self) -> list["_Node"]:
        """A lone value is a list of one."""
        if isinstance(self.value, list):
            return [self._inner(index, item) for index, item in enumerate(self.value)]
        return [] if self.value in _NOTHING else [self]

    def text(self) -> str:
        if not (isinstance(self.value, str) and self.value.strip()):
            raise self.error("must be one plain value" if self.value else "needs a value")
        return self.value.strip()

    def texts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(item.text() for item in self.items()))

    def _inner(self, key: str | int, value: Any) -> "_Node":
        return _Node(value, (*self.path, key), self.readme, self.line_of)


@cache
def registered_tasks() -> dict[str, EntryPoint]:
    """Each names a subclass of `RunSource`."""
    return {entry.name: entry for entry in entry_points(group="assay.study_tasks")}


def declared_id(readme: Path) -> str | None:
    """Found without parsing, so that a study whose YAML is broken can still be named."""
    block = _BLOCK.match(read_text(readme))
    found = block and _ID.search(block[1])
    if block and not found:  # It may be laid out in another way, such as on one line.
        with suppress(UsageError):
            return _frontmatter(readme)["id"].text()
    return found[1] if found else None


def read_study(folder: Path) -> Study:
    """Raises if no cells can be made of it. Lesser problems are kept with the study."""
    top = _frontmatter(folder / "README.md")
    keys = top.mapping()
    strays = [Problem(str(unknown_name("key", key, _KEYS)), keys[key].line) for key in keys if key not in _KEYS]
    if missing := [key for key in _REQUIRED if key not in keys]:
        hints = "".join(f" Line {stray.line}: {stray.message}" for stray in strays)
        raise UsageError(f"{top.readme}: the frontmatter has no {', '.join(missing)}.{hints}")
    if not re.fullmatch(r"\w[\w.-]{0,99}", top["id"].text()):
        raise top["id"].error("names files, so it takes only letters, digits, dots and dashes")
    task = spelling(top["task"].text(), registered_tasks()) if "task" in keys else "katas"
    if not (task in registered_tasks() or EVAL_PATH.fullmatch(task)):
        unknown = f"{unknown_name('task', task, registered_tasks())} For an eval, give its file: evals/NAME.yaml."
        raise UsageError(f"{top.readme}, line {top['task'].line}: {unknown}")
    _check_limits(top)
    if not top["outcomes"].items():
        raise top["outcomes"].error("must name at least one outcome")
    closed = None if top["closed"].value in _NOTHING else top["closed"].text()
    return Study(
        folder=folder,
        id=top["id"].text(),
        question=top["question"].text(),
        task=task,
        factors={name: _levels(name, factor) for name, factor in top["factors"].mapping().items()},
        controls=_level(top["controls"]),
        outcomes={outcome.text(): outcome.line for outcome in top["outcomes"].items()},
        min_replicates=int(top["min_replicates"].text()),
        closed=None if str(closed).lower() in {"false", "no"} else closed,
        test_list=Setting(top["test_list"].texts(), top["test_list"].line) if "test_list" in keys else None,
        skipped_work=[_skipped_work(entry) for entry in top["skipped_work"].items()],
        problems=strays,
    )


def _frontmatter(readme: Path) -> _Node:
    text = read_text(readme)
    if not (block := _BLOCK.match(text)):
        raise UsageError(f"{readme} does not start with frontmatter: YAML between two lines of ---.")
    first_line = 1 + text.count("\n", 0, block.start(1))
    data = parse_yaml(block[1], str(readme), first_line=first_line)
    return _Node(data, (), readme, line_finder(block[1], first_line=first_line))


def _check_limits(top: _Node) -> None:
    factors, replicates = top["factors"].mapping(), top["min_replicates"].text()
    if not re.fullmatch(r"[0-9]{1,9}", replicates) or not 1 <= int(replicates) <= limits.REPLICATES:
        raise top["min_replicates"].error(f"must be a whole number from 1 to {limits.REPLICATES:,}")
    cells = math.prod(len(factor.items()) for factor in factors.values())
    for key, complaint, count, limit in (
        ("factors", "are {:,}", len(factors), limits.STUDY_FACTORS),
        ("controls", "are {:,}", len(top["controls"].mapping()), limits.STUDY_FACTORS),
        ("factors", "make {:,} cells", cells, limits.STUDY_CELLS),
        ("min_replicates", "makes {:,} runs in all", cells * int(replicates), limits.STUDY_RUNS),
    ):
        if count > limit:
            raise top[key].error(f"{complaint.format(count)}, and the limit is {limit:,}")


def _levels(name: str, factor: _Node) -> list[Level]:
    levels = [
        _level(item) if isinstance(item.value, dict) and "any" not in item.mapping() else {name: _setting(item)}
        for item in factor.items()
    ]
    if not (levels and all(levels)):
        raise factor.error("must list at least one level, and no empty one")
    return levels


def _level(node: _Node) -> Level:
    return {dimension: _setting(value) for dimension, value in node.mapping().items()}


def _setting(node: _Node) -> Setting:
    is_pooled = isinstance(node.value, dict) and list(node.mapping()) == ["any"]
    if not (names := (node["any"] if is_pooled else node).texts()):
        raise node.error("needs a value")
    return Setting(names, node.line)


def _skipped_work(entry: _Node) -> SkippedWork:
    if not {"cells", "reason"} <= entry.mapping().keys() <= {"cells", "reason", "outcomes"}:
        raise entry.error("takes cells, reason and, if you wish, outcomes")
    cells = {dimension: setting.names for dimension, setting in _level(entry["cells"]).items()}
    return SkippedWork(cells, entry["outcomes"].texts(), entry["reason"].text(), entry.line)
