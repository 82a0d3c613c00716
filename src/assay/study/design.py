"""What a study declares, and the cells that follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product
from pathlib import Path

_NAMED_BY_VALUE = {"kata_base", "prompt", "workflow", "model", "essay", "contestant", "candidate"}


@dataclass(frozen=True)
class Problem:
    message: str
    line: int | None = None
    fatal: bool = True
    """It fails validation. Aggregating only ever warns."""
    spoils_runs: bool = True
    """A fatal one also keeps new runs from being planned."""


@dataclass(frozen=True)
class Setting:
    """One value of one dimension. Several names pool their runs, and the first stands for all."""

    names: tuple[str, ...]
    line: int

    @property
    def name(self) -> str:
        return self.names[0]


Level = Mapping[str, Setting]
"""One dimension or, in a paired factor, several."""


@dataclass(frozen=True, eq=False)
class Cell:
    settings: Level
    factors: Mapping[str, str]
    """Each dimension that a factor sets."""
    levels: Mapping[str, str]
    """The label of its level, for each factor that has more than one."""

    @property
    def label(self) -> str:
        return self.label_without("")

    def label_without(self, factor: str) -> str:
        return " / ".join(label for name, label in self.levels.items() if name != factor) or "all runs"

    def names(self, dimension: str) -> tuple[str, ...]:
        return self.settings[dimension].names if dimension in self.settings else ()

    def name(self, dimension: str, default: str = "") -> str:
        return next(iter(self.names(dimension)), default)

    def fits(self, patterns: Mapping[str, Sequence[str]]) -> bool:
        return all(any(fits(name, allowed) for name in self.names(key)) for key, allowed in patterns.items())


@dataclass(frozen=True)
class SkippedWork:
    """Cells whose figures are low because of work that they did not do."""

    cells: Mapping[str, Sequence[str]]
    outcomes: Sequence[str]
    """If empty, every gated outcome."""
    reason: str
    line: int


@dataclass(frozen=True)
class Study:
    folder: Path
    id: str
    question: str
    task: str
    """The name of a registered task, or the path of an eval."""
    factors: Mapping[str, Sequence[Level]]
    controls: Level
    outcomes: Mapping[str, int]
    """Each with its line."""
    min_replicates: int
    closed: str | None
    test_list: Setting | None
    """The workflows that write one up front."""
    skipped_work: Sequence[SkippedWork]
    problems: Sequence[Problem]
    """Those met in reading it."""

    @property
    def readme(self) -> Path:
        return self.folder / "README.md"

    @property
    def findings_file(self) -> Path:
        return self.folder / "findings.md"

    @property
    def target(self) -> int:
        return len(self.cells) * self.min_replicates

    @cached_property
    def cells(self) -> list[Cell]:
        """The last factor varies fastest."""
        axes = [list(zip(levels, _labels(levels), strict=True)) for levels in self.factors.values()]
        cells = []
        for choice in product(*axes):
            chosen = {dimension: setting for level, _ in choice for dimension, setting in level.items()}
            labels = {factor: label for factor, (_, label) in zip(self.factors, choice, strict=True) if label}
            cells.append(Cell({**self.controls, **chosen}, {key: one.name for key, one in chosen.items()}, labels))
        return cells

    def settings_of(self, dimension: str) -> list[Setting]:
        return list(dict.fromkeys(cell.settings[dimension] for cell in self.cells if dimension in cell.settings))


def fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _labels(levels: Sequence[Level]) -> list[str]:
    """By what tells the levels apart. A factor with one level needs none."""
    names = [{dimension: setting.name for dimension, setting in level.items()} for level in levels]
    varying = {key for own in names for key in own if any(other.get(key) != own[key] for other in names)}
    return [
        ", ".join(name if key in _NAMED_BY_VALUE else f"{key}={name}" for key, name in own.items() if key in varying)
        or (f"level {number}" if len(levels) > 1 else "")
        for number, own in enumerate(names, 1)
    ]
