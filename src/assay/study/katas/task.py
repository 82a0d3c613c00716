"""A study of katas: matching the pool to its cells, and planning what is missing."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import TYPE_CHECKING

from assay.config import Project
from assay.engine.stages import Stage
from assay.errors import UsageError
from assay.katas.sandbox import find_sandbox
from assay.money import total
from assay.study.design import Cell, Problem, Study
from assay.study.katas import glossary
from assay.study.katas.cautions import cautions_for
from assay.study.katas.costs import run_cost
from assay.study.katas.folders import Experiments
from assay.study.katas.metrics import Metrics
from assay.study.katas.names import DIMENSIONS, kata_parts, katas_of, name_problems
from assay.study.katas.sanity import suspicions
from assay.study.outcomes import Outcome, is_number
from assay.study.task import Fault, Fill, Row, Rows, Task

if TYPE_CHECKING:
    from assay.engine.lab import Lab
    from assay.engine.planning import Plan

_COLUMNS = [
    *("kata", "workflow", "cell_workflow", "model", "cell_model", "cli_model", "thinking", "run_id"),
    *("exit_code", "exit_reason", "rate_limited", "completed_within_budget", "analyze_status"),
    *(outcome.name for outcome in glossary.MEASURED),
]
# Which of kata, workflow and model a similar run shares, best first. Another model's price says nothing.
_SIMILAR_IN_COST = ((0, 1, 2), (0, 2), (2,))
_SIMILAR_IN_TIME = ((0, 1, 2), (0, 1), (0, 2), (0,), (2,), ())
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
        numbered, not_planned = [], {}
        for cell, runs in self.matched.items():
            missing = range(sum(not run.left_out for run in runs), self.study.min_replicates)
            if missing and cell.name("workflow") in self.experiments.archived:
                not_planned[cell] = f"{cell.name('workflow')} is archived"
            else:
                numbered += [(replicate, cell) for replicate in missing]
        cells = [cell for _, cell in sorted(numbered, key=lambda entry: entry[0])]  # The emptiest first.
        entries = {cell: self._entry(cell) for cell in set(cells)}
        times = {cell: _mean(self._similar("duration_seconds", cell, _SIMILAR_IN_TIME)) for cell in entries}
        return Fill(
            [(cell, entries[cell]) for cell in cells],
            None if None in times.values() else sum(times[cell] or 0 for cell in cells),
            not_planned,
            1 if entries and all(self._is_embedded(entry["model"]) for entry in entries.values()) else None,
        )

    def cost_of(self, fill: Fill) -> Decimal | None:
        costs = {
            cell: 0 if self._is_embedded(entry["model"]) else _mean(self._similar("cost_usd", cell, _SIMILAR_IN_COST))
            for cell, entry in dict(fill.runs).items()
        }
        return total(_dollars(costs[cell]) for cell, _ in fill.runs)

    def stages(self) -> list[Stage]:
        from assay.engine.estimates import Estimate
        from assay.study.katas.jobs import Wanted, jobs_for

        fill = self.fill()
        costs = {cell: self._similar("cost_usd", cell, _SIMILAR_IN_COST) for cell in dict(fill.runs)}
        wanted = [
            Wanted(*kata_parts(cell)[entry["kata"]], entry["workflow"], entry["model"], _mean(costs[cell]))
            for cell, entry in fill.runs
        ]
        jobs = jobs_for(self._open_lab(), self.experiments, wanted, mutation=self.wants_mutation)

        def estimate(plan: "Plan") -> Estimate:
            usd = total(_dollars(planned.job.origin.get("expected_usd")) for planned in plan.todo)
            similar = {name for runs in costs.values() for name in runs}
            return plan.estimate if usd is None else Estimate(usd, len(similar), usd)

        return [Stage("run", lambda: jobs, estimate=estimate)]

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
        return {"kata": katas_of(cell)[0], "workflow": cell.name("workflow"), "model": cell.name("model")}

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
            cell: [run for identity in product(*_names(cell)) for run in unclaimed.pop(identity, ())]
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

    def _entry(self, cell: Cell) -> dict[str, str]:
        """A pool may begin with a name that only old runs have, and no runner could start that."""
        kata, workflow = (
            next((name for name in names if name in existing), names[0])
            for names, existing in zip(_names(cell), (self.experiments.katas, self.experiments.workflows), strict=False)
        )
        return {"kata": kata, "workflow": workflow, "model": self._model_to_run(cell, workflow)}

    def _model_to_run(self, cell: Cell, workflow: str) -> str:
        """The first of its names that its harness knows: by [study.models] or, failing that, from past runs."""
        harness, table = self.experiments.workflow(workflow).harness, self.project.settings.study.models
        known = [m for m in cell.names("model") if m in table and harness in (table[m].harnesses or [harness])]
        if not known and harness not in {"claude", None}:
            pool = self.experiments.pool.runs
            seen = {model for _, other, model in pool if self.experiments.workflow(other).harness == harness}
            known = [model for model in cell.names("model") if model in seen]
        return next(iter(known), cell.name("model"))

    def _similar(self, outcome: str, cell: Cell, likenesses: Sequence[Sequence[int]]) -> dict[str, float]:
        """The values of the runs that are most like the cell's, by folder."""
        names = _names(cell)
        for shared in likenesses:
            pool = self.experiments.pool.runs.items()
            similar = (run for identity, runs in pool if all(identity[i] in names[i] for i in shared) for run in runs)
            values = {run.folder.name: run.measured.get(outcome) for run in similar if not run.left_out}
            if numbers := {name: value for name, value in values.items() if is_number(value)}:
                return numbers
        return {}

    def _is_embedded(self, name: str) -> bool:
        own = self.project.settings.study.models.get(name)
        return re.match(r"local\b(?![-.])", own.model if own else name) is not None


def _mean(values: Mapping[str, float]) -> float | None:
    return fmean(values.values()) if values else None


def _dollars(amount: float | None) -> Decimal | None:
    return None if amount is None else Decimal(f"{amount:.9f}")


def _names(cell: Cell) -> tuple[Sequence[str], Sequence[str], Sequence[str]]:
    return katas_of(cell), cell.names("workflow"), cell.names("model")
