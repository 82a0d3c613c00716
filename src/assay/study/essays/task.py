"""What studies of writers and of judges share: every cell meets the same essays, so that cells pair up."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from assay.engine.lab import Lab
from assay.engine.stages import plans_for
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Workflow
from assay.errors import UsageError
from assay.money import ZERO, total
from assay.study.design import Cell, Problem, Study
from assay.study.essays.journal import Entry, Journal
from assay.study.models import model_named
from assay.study.outcomes import is_number
from assay.study.task import Fill, Row, Rows, Task
from assay.versus.completing import chosen_cuts
from assay.versus.openings import Cut


class Slot(NamedTuple):
    """One of a cell's replicates: the first on every essay comes before the second on any."""

    round: int
    essay: str


@dataclass(frozen=True)
class Trial:
    cell: Cell
    slot: Slot
    cut: Cut
    job: Job
    entry: Entry | None
    wanted: bool = False
    """It is among the first min_replicates, and so worth paying for."""


class EssayTask(Task):
    size = "essay"
    gate = "completed"
    paired = True

    dimensions: ClassVar[tuple[str, ...]]
    """Any other is a knob of the workflow."""

    def __init__(self, study: Study, lab: Lab, root: Path) -> None:
        super().__init__(study, lab.project, root)
        self.lab = lab
        self.journal = Journal(lab)
        self._cuts: dict[object, list[Cut]] = {}

    @abstractmethod
    def workflow_of(self, cell: Cell) -> Workflow[Any, Any]:
        """Raises if anything that the cell names is wrong."""

    @abstractmethod
    def jobs_of(self, cell: Cell, workflow: Any) -> Mapping[Slot, tuple[Cut, Job]]:
        """All that could be one of its replicates."""

    @abstractmethod
    def rows_of(self, trials: list[Trial]) -> list[Row]:
        """For trials that have a run."""

    def problems(self) -> Iterator[Problem]:
        return iter(self._built[1])

    def rows(self, *, count_all: bool = False) -> Rows:
        rows: dict[Cell, list[Row]] = {cell: [] for cell in self.study.cells}
        for trial, row in self._with_rows():
            rows[trial.cell].append(replace(row, left_out=None if count_all else row.left_out, spare=not trial.wanted))
        return rows

    def fill(self) -> Fill:
        done = {(trial.cell, trial.slot): row for trial, row in self._with_rows() if not row.left_out}
        missing = [trial for trial in self.trials() if (trial.cell, trial.slot) not in done]
        times: dict[Cell, list[float]] = defaultdict(list)
        for (cell, _), row in done.items():
            times[cell] += filter(is_number, [row.values["duration_seconds"]])
        any_cell = [time for own in times.values() for time in own]
        targets = (target for trial in missing for target in self.journal.config_of(trial.job.workflow).targets)
        return Fill(
            [(t.cell, {"essay": t.cut.essay_id, **self.describe(t.cell)}) for t in missing],
            sum(fmean(times[t.cell] or any_cell) for t in missing) if any_cell else None,
            {},
            min(filter(None, (target.provider.settings.max_concurrency for target in targets)), default=None),
        )

    def cost_of(self, fill: Fill) -> Decimal | None:
        return total(plan.estimate_usd for plan in plans_for(self.lab, self.stages())) if fill.runs else ZERO

    def describe(self, cell: Cell) -> dict[str, str]:
        dimensions = dict.fromkeys(["model", *(key for one in self.study.cells for key in one.factors)])
        return {dimension: cell.name(dimension) for dimension in dimensions}

    @property
    def columns(self) -> list[str]:
        named = [*self.describe(self.study.cells[0]), "essay", "replicate", "run_id", "source_id", "status"]
        return [*named, *(outcome.name for outcome in self.built_in)]

    def trials(self) -> list[Trial]:
        """Slot by slot, so that a batch cut short leaves the cells level."""
        return sorted((t for rivals in self._rivals() for t in rivals if t.wanted), key=lambda trial: trial.slot)

    def row_of(self, trial: Trial, entry: Entry, text: str | None, values: Mapping[str, object]) -> Row:
        """`text` is what the model wrote, for the user's own outcomes."""
        own = {o.name: len(o.pattern.findall(text)) for o in self.glossary.values() if o.pattern and text is not None}
        place = {**self.describe(trial.cell), "essay": trial.cut.essay_id, "replicate": trial.job.replicate}
        # On a single essay, the question is about that essay and each run is evidence.
        unit = trial.cut.essay_id if len(self.cuts_of(trial.cell)) > 1 else f"{trial.cut.essay_id} #{trial.slot.round}"
        merged = {**entry.values, **values, **own, **place}
        return Row(entry.run.id, unit, merged, bool(entry.values["completed"]), entry.left_out, entry.ended)

    def cuts_of(self, cell: Cell) -> list[Cut]:
        key = cell.names("essay"), cell.names("prefix_label")
        if key not in self._cuts:
            cuts = chosen_cuts(self.lab, *key, include_stale=False)
            self._cuts[key] = list({cut.work: cut for cut in reversed(cuts)}.values())[::-1]  # No essay twice.
        return self._cuts[key]

    def model_of(self, cell: Cell, dimension: str) -> str:
        if dimension not in cell.settings:
            raise UsageError(f"No factor or control gives the {dimension}.")
        return str(model_named(self.project, cell.name(dimension)))

    def knobs_of(self, cell: Cell) -> dict[str, str]:
        knobs = {key: cell.name(key) for key in cell.settings if key not in self.dimensions}
        own_names = self.project.settings.study.models
        models = (key for key, value in knobs.items() if key.endswith("_model") and value in own_names)
        return knobs | {key: self.model_of(cell, key) for key in models}

    @cached_property
    def _built(self) -> tuple[dict[Cell, Mapping[Slot, tuple[Cut, Job]]], list[Problem]]:
        jobs, problems, seen = {}, [], dict[object, Cell]()
        for cell in self.study.cells:
            try:
                for dimension, setting in cell.settings.items():
                    if len(setting.names) > 1 and dimension != "essay":
                        raise UsageError(f"Only katas can pool several names as one {dimension}.")
                workflow = self.workflow_of(cell)
                config = self.journal.config_of(workflow)
                rest = [cell.names(key) for key in self.dimensions if key not in {"model", "workflow"}]
                if (twin := seen.setdefault((config.hash, *rest), cell)) is not cell:
                    raise UsageError(f"Cells overlap: {cell.label} is the same configuration as {twin.label}.")
                jobs[cell] = self.jobs_of(cell, workflow)
                if len(jobs[cell]) < self.study.min_replicates:
                    raise UsageError(f"A cell has only {len(jobs[cell])} of the texts that min_replicates needs.")
            except UsageError as error:
                problems.append(Problem(str(error), _line_of(cell, str(error))))
        return jobs, problems

    def _rivals(self) -> Iterator[list[Trial]]:
        """The trials of cells that have the same essays. Of equally early slots, those begun are the ones wanted."""
        offered = [(cell, slot, *work) for cell, jobs in self._built[0].items() for slot, work in jobs.items()]
        rivals = defaultdict(list)
        for one, entry in zip(offered, self.journal.entries_for([job for *_, job in offered]), strict=True):
            rivals[one[0].names("essay")].append(Trial(*one, entry))
        for trials in rivals.values():
            cells, begun = Counter(t.slot for t in trials), Counter(t.slot for t in trials if t.entry)
            ranked = sorted(cells, key=lambda slot: (-cells[slot], slot.round, -begun[slot], slot.essay))
            wanted = set(ranked[: self.study.min_replicates])
            yield [replace(trial, wanted=trial.slot in wanted) for trial in trials]

    def _with_rows(self) -> Iterator[tuple[Trial, Row]]:
        """A slot beyond those wanted counts only if every cell has finished it, or their means would not compare."""
        for trials in self._rivals():
            begun = [trial for trial in trials if trial.entry]
            pairs = list(zip(begun, self.rows_of(begun), strict=True))
            finished = Counter(trial.slot for trial, row in pairs if not row.left_out)
            cells = len({trial.cell for trial in trials})
            yield from ((trial, row) for trial, row in pairs if trial.wanted or finished[trial.slot] == cells)


def _line_of(cell: Cell, message: str) -> int | None:
    """That of the setting which the message is about."""
    by_value = (setting for setting in cell.settings.values() if any(f"'{name}'" in message for name in setting.names))
    by_name = (setting for key, setting in cell.settings.items() if f"'{key}'" in message or f" {key}" in message)
    return next((setting.line for setting in (*by_value, *by_name)), None)
