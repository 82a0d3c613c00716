"""What a study declares: its cells, and its outcomes, whose type and direction are never guessed from values."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple, TypeGuard

from assay.config import StudyOutcome

_NAMED_BY_VALUE = {"kata_base", "prompt", "workflow", "model", "essay", "contestant", "candidate"}


@dataclass(frozen=True)
class Problem:
    """Something wrong with a study, and its line in the README."""

    message: str
    line: int | None = None
    fatal: bool = True
    """It makes `validate` fail. `aggregate` only warns of it."""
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
    short_levels: Mapping[str, str]
    """The same levels as a sentence names them. Tables and stored claims go by `levels`."""

    @property
    def label(self) -> str:
        return self.label_without("")

    @property
    def short_label(self) -> str:
        return " / ".join(self.short_levels.values()) or self.label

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
    """Each name, with its line in the README."""
    min_replicates: int
    closed: str | None
    test_list: Setting | None
    """The workflows that write a list of tests before any code."""
    skipped_work: Sequence[SkippedWork]
    problems: Sequence[Problem]
    """Those found while its README was read."""

    @property
    def readme(self) -> Path:
        return self.folder / "README.md"

    @property
    def findings_file(self) -> Path:
        return self.folder / "findings.md"

    @property
    def target(self) -> int:
        """How many runs it needs in all."""
        return len(self.cells) * self.min_replicates

    @cached_property
    def cells(self) -> list[Cell]:
        """The last factor varies fastest."""
        cells = []
        for choice in product(*map(_labelled, self.factors.values())):
            chosen = {dimension: setting for one in choice for dimension, setting in one.level.items()}
            varying = {factor: one for factor, one in zip(self.factors, choice, strict=True) if one.label}
            cell = Cell(
                settings={**self.controls, **chosen},
                factors={dimension: setting.name for dimension, setting in chosen.items()},
                levels={factor: one.label for factor, one in varying.items()},
                short_levels={factor: one.short_label for factor, one in varying.items()},
            )
            cells.append(cell)
        return cells

    def settings_of(self, dimension: str) -> list[Setting]:
        return list(dict.fromkeys(cell.settings[dimension] for cell in self.cells if dimension in cell.settings))


def fits(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class _LabelledLevel(NamedTuple):
    level: Level
    label: str
    short_label: str


def _labelled(levels: Sequence[Level]) -> Iterator[_LabelledLevel]:
    """By the dimensions that tell the levels apart. A factor with one level needs no label."""
    names = [
        {key: setting.name if key in _NAMED_BY_VALUE else f"{key}={setting.name}" for key, setting in level.items()}
        for level in levels
    ]
    varying = {key for own in names for key in own if any(other.get(key) != own[key] for other in names)}
    parts = [{key: name for key, name in own.items() if key in varying} for own in names]
    for number, (level, own) in enumerate(zip(levels, parts, strict=True), 1):
        label = ", ".join(own.values()) or (f"level {number}" if len(levels) > 1 else "")
        yield _LabelledLevel(level, label, _short_label(own, parts) or label)


def _short_label(own: Mapping[str, str], every: Sequence[Mapping[str, str]]) -> str:
    """In a sentence, the commas of a paired level's label would read as a list of levels.

    If one dimension is enough to name the level, the others follow in parentheses, and only where they are unusual.
    """
    naming = next((key for key in own if len({one.get(key) for one in every}) == len(every)), None)
    if naming is None:
        return " + ".join(own.values())
    unusual = [
        name
        for key, name in own.items()
        if key != naming and 2 * sum(one.get(key) == name for one in every) <= len(every)
    ]
    return f"{own[naming]} ({', '.join(unusual)})" if unusual else own[naming]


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
    """Its name in prose, if that is not `name`."""
    gated: bool = False
    """Doing less of the task improves it, so only correct cells can win on it."""
    across_tasks: bool = False
    """It does not grow with the size of the kata or essay, so it can be compared across them."""
    across_test_lists: bool = True
    """It means the same whether or not a workflow writes a test list first."""
    is_score: bool = False
    """An eval's scorer gives it."""
    source: str | None = None
    pattern: re.Pattern[str] | None = None

    @property
    def counts(self) -> tuple[str, str]:
        """The names of a rate's numerator and denominator."""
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
