"""All that a study needs of a task: its runs as rows, and the jobs that would make more."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from assay.config import Project
from assay.engine.stages import Stage
from assay.study.design import Cell, Problem, Study
from assay.study.outcomes import Outcome, glossary

UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Row:
    """One run."""

    id: str
    unit: str
    """What it is evidence about. Runs with the same unit are averaged first."""
    values: Mapping[str, object]
    """Its outcomes, and the other columns of runs.csv."""
    ok: bool
    """It ended in time, and with a result."""
    left_out: str | None = None
    """Why it says nothing about its cell: it is unfinished, or the infrastructure failed."""
    ended: datetime | None = None
    spare: bool = False
    """It enters the figures, but stands in for none of the replicates that the study wants."""


Rows = Mapping[Cell, Sequence[Row]]


@dataclass(frozen=True)
class Fault:
    """A sign that the measuring went wrong, and not the run."""

    place: str
    message: str
    ours: bool
    """assay made the run."""


@dataclass(frozen=True)
class Fill:
    """The runs that a study lacks."""

    runs: Sequence[tuple[Cell, Mapping[str, str]]]
    """In the order to run them, each with its entry in the plan's file."""
    seconds: float | None
    """One after another."""
    not_planned: Mapping[Cell, str]
    most_at_once: int | None = None
    """If a provider has a limit."""


class Task(ABC):
    built_in: ClassVar[Sequence[Outcome]]
    gate: ClassVar[str]
    """The outcome that gates the others."""
    size: ClassVar[str]
    """The dimension that sets how much there is to do."""
    paired: ClassVar[bool]
    """Every cell meets the same units."""

    def __init__(self, study: Study, project: Project, root: Path) -> None:
        self.study = study
        self.project = project
        self.root = root
        """The folder that holds research/ and experiments/."""

    @cached_property
    def glossary(self) -> dict[str, Outcome]:
        return glossary(self.built_in, self.project.settings.study.outcomes)

    @property
    def outcomes(self) -> list[Outcome]:
        """Those of the study's that exist."""
        return [self.glossary[name] for name in self.study.outcomes if name in self.glossary]

    @property
    def correctness(self) -> Outcome:
        return self.glossary[self.gate]

    @property
    def unreadable(self) -> Sequence[str]:
        """Why each damaged run is not counted."""
        return ()

    @abstractmethod
    def problems(self) -> Iterator[Problem]:
        """What is wrong with the names that the study uses."""

    @abstractmethod
    def rows(self, *, count_all: bool = False) -> Rows:
        """Each cell's runs in the whole pool. With `count_all` none is left out, and values are as stored."""

    @abstractmethod
    def fill(self) -> Fill: ...

    @abstractmethod
    def cost_of(self, fill: Fill) -> Decimal | None:
        """An estimate."""

    @abstractmethod
    def stages(self) -> list[Stage]:
        """The work that fills the study."""

    @abstractmethod
    def describe(self, cell: Cell) -> dict[str, str]:
        """The columns that name a cell in summary.md."""

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """Those of runs.csv."""

    def check_ready(self) -> None:  # noqa: B027
        """Raises if this machine cannot do the study's runs."""

    def refresh(self) -> None:  # noqa: B027
        """Forget the runs that were read, as a batch has added to them."""

    def cautions(self) -> Iterable[str]:
        """What a reader of the figures must know about how the runs were made."""
        return ()

    def faults(self, row: Row) -> Iterable[Fault]:
        return ()

    def writes_test_list(self, cell: Cell) -> bool | None:
        """None if nobody has said."""
        declared = self.study.test_list
        return None if declared is None else cell.fits({"workflow": declared.names})

    def skipped_work(self, cell: Cell, outcome: Outcome) -> str | None:
        """The work left undone that flatters this cell on this outcome."""
        declared = self.study.skipped_work
        relevant = (one for one in declared if (outcome.name in one.outcomes if one.outcomes else outcome.gated))
        return next((one.reason for one in relevant if cell.fits(one.cells)), None)
