"""A study of katas: matching the pool to its cells."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

from assay.config import Project
from assay.engine.stages import Stage
from assay.errors import UsageError
from assay.katas.sandbox import find_sandbox
from assay.study.design import Cell, Problem, Study
from assay.study.katas import glossary
from assay.study.katas.cautions import cautions_for
from assay.study.katas.costs import run_cost
from assay.study.katas.filling import Filler
from assay.study.katas.folders import Experiments
from assay.study.katas.metrics import Metrics
from assay.study.katas.names import DIMENSIONS, identities_of, name_problems, names_of
from assay.study.katas.sanity import suspicions
from assay.study.outcomes import Outcome
from assay.study.task import Fault, Fill, Row, Rows, Task

if TYPE_CHECKING:
    from assay.engine.lab import Lab

_COLUMNS = [
    *("kata", "workflow", "cell_workflow", "model", "cell_model", "cli_model", "thinking", "run_id"),
    *("exit_code", "exit_reason", "rate_limited", "completed_within_budget", "analyze_status"),
    *(outcome.name for outcome in glossary.MEASURED),
]
_MOST_UNREADABLE_NAMED = 10


class Katas(Task):
    built_in = glossary.OUTCOMES
    gate = "verification_pct"
    size = "kata_base"
    paired = False

    def __init__(self, study: Study, project: Project, experiments: Experiments, open_lab: Callable[[], "Lab"]) -> None:
        super().__init__(study, project, experiments.folder.parent)
        self.experiments = experiments
        self._open_lab = open_lab
        self._filler = Filler(project, experiments)
        for cell, dimension in product(study.cells, DIMENSIONS):
            if dimension not in cell.settings:
                strays = "".join(f" '{name}' is no dimension of a kata." for name in cell.settings.keys() - DIMENSIONS)
                raise UsageError(f"{study.readme}: no factor or control gives the {dimension}.{strays}")

    @property
    def unreadable(self) -> list[str]:
        return self.experiments.pool.unreadable

    def problems(self) -> Iterator[Problem]:
        yield from name_problems(self.study, self.project, self.experiments)
        for message in self.unreadable[:_MOST_UNREADABLE_NAMED]:
            yield Problem(f"A run was passed over. {message}", fatal=False)
        if more := self.unreadable[_MOST_UNREADABLE_NAMED:]:
            yield Problem(f"So were {len(more):,} more.", fatal=False)

    def rows(self, *, count_all: bool = False) -> Rows:
        return {cell: [self._row(cell, run, count_all) for run in runs] for cell, runs in self.matched.items()}

    def fill(self) -> Fill:
        return self._filler.fill(self.matched, self.study.min_replicates)

    def cost_of(self, fill: Fill) -> Decimal | None:
        return self._filler.cost_of(fill)

    def stages(self) -> list[Stage]:
        return [self._filler.stage(self._open_lab(), self.fill(), mutation=self.wants_mutation)]

    def check_ready(self) -> None:
        find_sandbox(self.project)

    def refresh(self) -> None:
        self.experiments.forget_pool()
        for name in ("matched", "_by_id"):
            vars(self).pop(name, None)

    def cautions(self) -> Iterator[str]:
        cells = {" / ".join(self.describe(cell).values()): runs for cell, runs in self.matched.items()}
        return cautions_for(self.study, {name: [r for r in runs if not r.left_out] for name, runs in cells.items()})

    @property
    def wants_mutation(self) -> bool:
        return "mutation_score" in self.study.outcomes

    def describe(self, cell: Cell) -> dict[str, str]:
        return {part: names[0] for part, names in names_of(cell).items()}

    @property
    def columns(self) -> list[str]:
        return _COLUMNS

    def faults(self, row: Row) -> Iterator[Fault]:
        run = self._by_id[row.id]
        for message in suspicions(run, dict(row.values), self.outcomes):
            yield Fault(self.project.shorten(run.folder), message, run.ours)

    def writes_test_list(self, cell: Cell) -> bool | None:
        declared = super().writes_test_list(cell)
        with suppress(UsageError):  # It is among the study's problems, and must not stop aggregation.
            return self.experiments.workflow(cell.name("workflow")).test_list if declared is None else declared
        return None

    def skipped_work(self, cell: Cell, outcome: Outcome) -> str | None:
        own = self.experiments.workflow(cell.name("workflow")).skipped_work if outcome.gated else None
        return super().skipped_work(cell, outcome) or own

    @cached_property
    def matched(self) -> dict[Cell, list[Metrics]]:
        """Where cells overlap, the first takes the run."""
        unclaimed = dict(self.experiments.pool.runs)
        return {
            cell: [run for identity in identities_of(cell) for run in unclaimed.pop(identity, ())]
            for cell in self.study.cells
        }

    @cached_property
    def _by_id(self) -> dict[str, Metrics]:
        return {run.folder.name: run for runs in self.matched.values() for run in runs}

    def _row(self, cell: Cell, run: Metrics, count_all: bool) -> Row:
        name = run.folder.name
        values = run.stored if count_all else run.measured | {"cost_usd": run_cost(run, self.project)}
        own = {outcome.name: run.at(outcome.source) for outcome in self.glossary.values() if outcome.source}
        place = {"run_id": name, "cell_workflow": cell.name("workflow"), "cell_model": cell.name("model")}
        left_out = None if count_all else run.left_out
        return Row(name, name, values | own | place, bool(values["completed_within_budget"]), left_out, run.ended)
