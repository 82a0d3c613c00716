"""All that a study needs of its task: the runs so far as rows, and the jobs that would make more."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from assay.config import Project, Sampling
from assay.study.design import Cell, Measure, Problem, Study, glossary
from assay.validation import explained

if TYPE_CHECKING:  # Reading a study of katas loads no engine.
    from assay.engine.lab import Lab
    from assay.engine.planning.estimates import Estimate
    from assay.evals.batches import Stage
    from assay.llm.models import Model

UNFINISHED = "unfinished"
STALE = "stale"
DEFAULT_SHARDS = 5


@dataclass(frozen=True)
class RunRow:
    id: str
    unit: str
    """What the run is evidence about. Runs with the same unit are averaged first."""
    values: Mapping[str, object]
    """Its outcomes, and the other columns of runs.csv."""
    ok: bool
    """It ended in time, and with a result."""
    left_out: str | None = None
    """Why it says nothing about its cell: it is unfinished, or the infrastructure failed."""
    ended: datetime | None = None
    extra: bool = False
    """It enters the figures, but does not count towards min_replicates."""
    run_id: str | None = None
    """Its id in the journal, if assay made it."""


@dataclass(frozen=True)
class PipelineFault:
    """A sign that the measuring went wrong, and not the run."""

    place: str
    message: str
    ours: bool
    """assay made the run."""


@dataclass(frozen=True)
class MissingRuns:
    runs: Sequence[tuple[Cell, Mapping[str, str]]]
    """In the order to run them, each with its entry in the plan's file."""
    seconds: float | None
    """How long they would take one after another."""
    not_planned: Mapping[Cell, str] = field(default_factory=dict)
    """The cells that lack runs and will get none, each with the reason."""
    most_at_once: int | None = None
    """A provider's limit, if one has any."""

    def at_once(self, shards: int | None = None) -> int:
        return min(filter(None, [shards or DEFAULT_SHARDS, self.most_at_once]))

    def wall_clock(self, shards: int | None = None) -> float | None:
        return self.seconds and self.seconds / len(self.runs) * math.ceil(len(self.runs) / self.at_once(shards))


@dataclass(frozen=True)
class StudyContext:
    project: Project
    root: Path
    """The folder that holds research/ and experiments/."""
    open_lab: Callable[[], "Lab"]
    cache: dict[str, Any] = field(default_factory=dict, init=False)
    """For what the sources of several studies can share, so that it is read once."""


class RunSource(ABC):
    """The runs of one study, as they were when it first read them."""

    built_in: Sequence[Measure]
    gate: str
    """The outcome that says whether a cell is correct enough to win on the gated ones."""
    size = ""
    """The dimension that sets how much there is to do. Cells that differ in it are not ranked together."""
    tasks = "tasks"
    """What the levels of that dimension are called."""
    paired_by: str | None = None
    """If every cell meets the same units, their name in the plural."""
    can_batch = True
    """Its runs can go through the providers' batch APIs."""
    unreadable: Sequence[str] = ()
    """Why each damaged run is not counted."""

    def __init__(self, study: Study, context: StudyContext) -> None:
        self.study, self.context, self.project = study, context, context.project

    @abstractmethod
    def rows(self, *, count_all: bool = False) -> Mapping[Cell, Sequence[RunRow]]:
        """Each cell's runs, whoever made them. With `count_all` none is left out, and values are as stored."""

    @abstractmethod
    def missing(self) -> MissingRuns:
        """The runs that would bring every cell to min_replicates."""

    @abstractmethod
    def describe(self, cell: Cell) -> dict[str, str]:
        """The columns that name a cell in a table."""

    def columns(self) -> Sequence[str]:
        """The first columns of runs.csv."""
        return list(self.describe(self.study.cells[0]))

    def problems(self) -> Iterable[Problem]:
        """What is wrong with the names that the study uses."""
        return ()

    def stages(self) -> list["Stage"]:
        """The jobs of the missing runs."""
        return []

    def estimate(self) -> "Estimate":
        """What the missing runs should cost."""
        from assay.evals.batches import Batch, Stages

        return Batch(self.context.open_lab(), Stages(self.stages())).estimate

    def tasks_in(self, cell: Cell) -> int:
        """With several, each is one unit of evidence, and a finding covers tasks like them."""
        return 1

    def check_tasks(self) -> Iterable[Problem]:
        """What is wrong inside the tasks. Only validation looks, as it takes reading them all."""
        return ()

    def caveats_on(self, outcome: Measure, cells: Sequence[Cell]) -> Iterable[str]:
        """What a reader of a finding must know about this outcome in these cells."""
        return ()

    def check_ready(self) -> None:  # noqa: B027
        """Raises if this machine cannot do the study's runs."""

    def caveats(self) -> Iterable[str]:
        """What a reader of the figures must know about how the runs were made."""
        return ()

    def faults(self, row: RunRow) -> Iterable[PipelineFault]:
        return ()

    def writes_test_list(self, cell: Cell) -> bool | None:
        """None if nobody has said."""
        declared = self.study.test_list
        return None if declared is None else cell.fits({"workflow": declared.names})

    def skipped_work(self, cell: Cell, outcome: Measure) -> str | None:
        """What this cell left undone, if that makes it look better on this outcome."""
        declared = self.study.skipped_work
        relevant = (one for one in declared if (outcome.name in one.outcomes if one.outcomes else outcome.gated))
        return next((one.reason for one in relevant if cell.fits(one.cells)), None)

    def reopened(self) -> Self:
        """The same study, with its runs as they are now."""
        return type(self)(self.study, replace(self.context))

    @cached_property
    def glossary(self) -> dict[str, Measure]:
        return glossary(self.built_in, self.project.settings.study.outcomes)

    @property
    def outcomes(self) -> list[Measure]:
        """The study's outcomes, without any name that is not in the glossary."""
        return [self.glossary[name] for name in self.study.outcomes if name in self.glossary]

    @property
    def correctness(self) -> Measure:
        return self.glossary[self.gate]


def model_named(project: Project, name: str) -> "Model":
    """By its name in [study.models], or by any that other commands take."""
    from assay.llm.models import Model

    own = project.settings.study.models.get(name)
    with explained(f"The model {name}"):
        if own is None:
            return Model(name)
        return Model(own.model, **own.model_dump(include=set(Sampling.model_fields), exclude_none=True))
