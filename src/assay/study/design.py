"""What a study declares: its cells, and its outcomes, whose type and direction are never guessed from values."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal, TypeGuard

from assay.config import StudyOutcome

_NAMED_BY_VALUE = {"kata_base", "prompt", "workflow", "model", "essay", "contestant", "candidate"}


@dataclass(frozen=True)
class Problem:
    """Something wrong with a study, and its line in the README."""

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
    """One level of every factor, with the controls."""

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


Kind = Literal["number", "fraction", "share", "rate"]
"""Any amount; a score from 0 to 1; yes or no; or `<x>_correct` over `<x>_total`, each summed over runs."""
Direction = Literal["higher", "lower", "neither"]

CORRECTNESS_GATE = 0.90

_RATE = "_correct_rate"


@dataclass(frozen=True)
class Measure:
    """One of a study's outcomes."""

    name: str
    better: Direction = "neither"
    kind: Kind = "number"
    term: str | None = None
    """Its one name in prose. Without one it goes by its id."""
    gated: bool = False
    """Doing less of the task improves it, so only correct cells can win on it."""
    across_tasks: bool = False
    """It does not follow the size of the kata or essay."""
    across_test_lists: bool = True
    """It means the same whether or not a workflow writes a test list first."""
    is_score: bool = False
    """An eval's scorer gives it."""
    source: str | None = None
    pattern: re.Pattern[str] | None = None

    @property
    def counts(self) -> tuple[str, str]:
        """The two that a rate is made of."""
        stem = self.name.removesuffix(_RATE)
        return f"{stem}_correct", f"{stem}_total"

    @property
    def direction(self) -> str:
        return "" if self.better == "neither" else f"{self.better} = better"

    @property
    def heading(self) -> str:
        return f"{self.name} ({self.direction})" if self.direction else self.name


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < 1e100  # Not NaN, and safe to square.


def glossary(built_in: Iterable[Measure], declared: Mapping[str, StudyOutcome]) -> dict[str, Measure]:
    known = {outcome.name: outcome for outcome in built_in}
    for name, own in declared.items():
        known[name] = replace(
            known.get(name, Measure(name)), **{key: getattr(own, key) for key in own.model_fields_set}
        )
    rates = (
        Measure(f"{name}_rate", "higher", "rate", across_tasks=True) for name in known if name.endswith("_correct")
    )
    return {rate.name: rate for rate in rates if rate.counts[1] in known} | known
