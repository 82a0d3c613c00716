"""Reading a study from the YAML at the top of its README."""

import math
import re
from collections.abc import Iterator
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

EVAL_PATH = re.compile(r"evals/(.+)\.yaml")

_REQUIRED = ("id", "question", "factors", "controls", "outcomes", "min_replicates")
_OPTIONAL = ("task", "closed", "test_list", "skipped_work", "status")  # The state is read off the data, not `status`.
_INNER = (
    *("any", "cells", "reason", "kata_base", "prompt", "workflow", "model"),
    *("essay", "prefix_label", "judge", "contestant", "dimension", "candidate"),
)
_BLOCK = re.compile(r"\s*+(?:#[^\n]*\s*+)?---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_ID = re.compile(r"""^id[ \t]*:[ \t]*["']?([^\s"']+)""", re.MULTILINE | re.IGNORECASE)
_NOTHING = ("", "~", "null", None)


@cache
def registered_tasks() -> dict[str, EntryPoint]:
    """Each names a subclass of `RunSource`."""
    return {entry.name: entry for entry in entry_points(group="assay.study_tasks")}


def declared_id(readme: Path) -> str | None:
    """Found without parsing, so that a study whose YAML is broken can still be named."""
    block = _BLOCK.match(read_text(readme))
    found = block and _ID.search(block[1])
    return found[1] if found else None


def read_study(folder: Path) -> Study:
    """Raises if no cells can be made of it. Lesser problems are kept with the study."""
    return _Reader(folder / "README.md").study()


class _Reader:
    def __init__(self, readme: Path) -> None:
        text = read_text(readme)
        if not (block := _BLOCK.match(text)):
            raise UsageError(f"{readme} does not start with frontmatter: YAML between two lines of ---.")
        first_line = 1 + text.count("\n", 0, block.start(1))
        self._readme = readme
        data = parse_yaml(block[1], str(readme), first_line=first_line)
        self._line_of = line_finder(block[1], first_line=first_line)
        self._data = self._respelled(data)

    def study(self) -> Study:
        keys = self._mapping()
        strays = [
            Problem(str(unknown_name("key", key, _REQUIRED + _OPTIONAL)), self._line(key))
            for key in keys
            if key not in _REQUIRED + _OPTIONAL
        ]
        if missing := [key for key in _REQUIRED if key not in keys]:
            hints = "".join(f" Line {stray.line}: {stray.message}" for stray in strays)
            raise UsageError(f"{self._readme}: the frontmatter has no {', '.join(missing)}.{hints}")
        if not re.fullmatch(r"\w[\w.-]{0,99}", self._text("id")):
            raise self._error(("id",), "names files, so it takes only letters, digits, dots and dashes")
        factors = self._factors()
        outcomes = {self._text(*path): self._line(*path) for path in self._items("outcomes")}
        if not outcomes:
            raise self._error(("outcomes",), "must name at least one outcome")
        return Study(
            folder=self._readme.parent,
            id=self._text("id"),
            question=self._text("question"),
            task=self._task(),
            factors=factors,
            controls=self._level("controls"),
            outcomes=outcomes,
            min_replicates=self._replicates(),
            closed=self._closed(),
            test_list=Setting(self._texts("test_list"), self._line("test_list")) if "test_list" in keys else None,
            skipped_work=[self._skipped_work(*path) for path in self._items("skipped_work")],
            problems=strays,
        )

    def _respelled(self, value: Any, *path: str | int) -> Any:
        if isinstance(value, list):
            return [self._respelled(item, *path, index) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        try:
            fields = respelled(value, (*_INNER, "outcomes") if path else _REQUIRED + _OPTIONAL)
        except UsageError as error:
            raise UsageError(f"{self._readme}, line {self._line(*path)}: {error}") from error
        return {key: self._respelled(inner, *path, key) for key, inner in fields.items()}

    def _task(self) -> str:
        task = spelling(self._text("task"), registered_tasks()) if "task" in self._data else "katas"
        if not (task in registered_tasks() or EVAL_PATH.fullmatch(task)):
            unknown = f"{unknown_name('task', task, registered_tasks())} For an eval, give its file: evals/NAME.yaml."
            raise UsageError(f"{self._readme}, line {self._line('task')}: {unknown}")
        return task

    def _factors(self) -> dict[str, list[Level]]:
        names = self._mapping("factors")
        self._limit(("factors",), "are {}", len(names), limits.STUDY_FACTORS)
        self._limit(("controls",), "are {}", len(self._mapping("controls")), limits.STUDY_FACTORS)
        cells = math.prod(sum(1 for _ in self._items("factors", name)) for name in names)
        self._limit(("factors",), "make {} cells", cells, limits.STUDY_CELLS)
        self._limit(("min_replicates",), "makes {} runs in all", cells * self._replicates(), limits.STUDY_RUNS)
        return {name: self._levels("factors", name) for name in names}

    def _limit(self, path: KeyPath, complaint: str, count: int, limit: int) -> None:
        if count > limit:
            raise self._error(path, f"{complaint.format(f'{count:,}')}, and the limit is {limit:,}")

    def _replicates(self) -> int:
        given = self._text("min_replicates")
        if not re.fullmatch(r"[0-9]{1,9}", given) or not 1 <= int(given) <= limits.REPLICATES:
            raise self._error(("min_replicates",), f"must be a whole number from 1 to {limits.REPLICATES:,}")
        return int(given)

    def _closed(self) -> str | None:
        if self._at("closed") in _NOTHING or self._text("closed").lower() in {"false", "no"}:
            return None
        return self._text("closed")

    def _levels(self, *path: str) -> list[Level]:
        levels = [
            self._level(*item) if self._is_pair(*item) else {path[-1]: self._setting(*item)}
            for item in self._items(*path)
        ]
        if not (levels and all(levels)):
            raise self._error(path, "must list at least one level, and no empty one")
        return levels

    def _is_pair(self, *path: str | int) -> bool:
        return isinstance(self._at(*path), dict) and "any" not in self._at(*path)

    def _level(self, *path: str | int) -> Level:
        return {dimension: self._setting(*path, dimension) for dimension in self._mapping(*path)}

    def _setting(self, *path: str | int) -> Setting:
        pooled = isinstance(self._at(*path), dict) and list(self._at(*path)) == ["any"]
        if not (names := self._texts(*path, *["any"] * pooled)):
            raise self._error(path, "needs a value")
        return Setting(names, self._line(*path))

    def _skipped_work(self, *path: str | int) -> SkippedWork:
        if not {"cells", "reason"} <= self._mapping(*path).keys() <= {"cells", "reason", "outcomes"}:
            raise self._error(path, "takes cells, reason and, if you wish, outcomes")
        cells = {dimension: setting.names for dimension, setting in self._level(*path, "cells").items()}
        return SkippedWork(cells, self._texts(*path, "outcomes"), self._text(*path, "reason"), self._line(*path))

    def _mapping(self, *path: str | int) -> dict[str, Any]:
        value = self._at(*path)
        if not (isinstance(value, dict) or value in _NOTHING):
            raise self._error(path, "must hold names with values, as in `name: value`")
        return value if isinstance(value, dict) else {}

    def _items(self, *path: str | int) -> Iterator[KeyPath]:
        """A lone value is a list of one."""
        value = self._at(*path)
        if isinstance(value, list):
            yield from ((*path, index) for index in range(len(value)))
        elif value not in _NOTHING:
            yield path

    def _texts(self, *path: str | int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._text(*item) for item in self._items(*path)))

    def _text(self, *path: str | int) -> str:
        value = self._at(*path)
        if not (isinstance(value, str) and value.strip()):
            raise self._error(path, "must be one plain value" if value else "needs a value")
        return value.strip()

    def _at(self, *path: str | int) -> Any:
        value = self._data
        for key in path:
            value = value.get(key) if isinstance(value, dict) else value[key]
        return value

    def _line(self, *path: str | int) -> int:
        return self._line_of(path) or 1

    def _error(self, path: KeyPath, complaint: str) -> UsageError:
        name = ".".join(key for key in path if isinstance(key, str)) or "the frontmatter"
        return UsageError(f"{self._readme}, line {self._line(*path)}: {name} {complaint}.")
