"""The runs that a study of katas lacks, and what they are likely to take, going by similar runs."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import fmean
from typing import TYPE_CHECKING

from assay.config import Project
from assay.engine.stages import Stage
from assay.money import total
from assay.study.design import Cell
from assay.study.katas.folders import Experiments
from assay.study.katas.metrics import Metrics
from assay.study.katas.names import kata_parts, names_of
from assay.study.outcomes import is_number
from assay.study.task import Fill

if TYPE_CHECKING:
    from assay.engine.lab import Lab
    from assay.engine.planning.plans import Plan

# What a similar run shares, best first. Another model's price says nothing.
_SIMILAR_IN_COST = (("kata", "workflow", "model"), ("kata", "model"), ("model",))
_SIMILAR_IN_TIME = (("kata", "workflow", "model"), ("kata", "workflow"), ("kata", "model"), ("kata",), ("model",), ())


@dataclass(frozen=True)
class Filler:
    project: Project
    experiments: Experiments

    def fill(self, matched: Mapping[Cell, Sequence[Metrics]], min_replicates: int) -> Fill:
        numbered, not_planned = [], {}
        for cell, runs in matched.items():
            missing = range(sum(not run.left_out for run in runs), min_replicates)
            if missing and cell.name("workflow") in self.experiments.archived:
                not_planned[cell] = f"{cell.name('workflow')} is archived"
            else:
                numbered += [(replicate, cell) for replicate in missing]
        cells = [cell for _, cell in sorted(numbered, key=lambda entry: entry[0])]  # The emptiest first.
        entries = {cell: self._entry(cell) for cell in set(cells)}
        times = {cell: _mean(self._similar("duration_seconds", cell, _SIMILAR_IN_TIME)) for cell in entries}
        all_embedded = entries and all(self._is_embedded(entry["model"]) for entry in entries.values())
        return Fill(
            runs=[(cell, entries[cell]) for cell in cells],
            seconds=None if None in times.values() else sum(times[cell] or 0 for cell in cells),
            not_planned=not_planned,
            most_at_once=1 if all_embedded else None,
        )

    def cost_of(self, fill: Fill) -> Decimal | None:
        expected, _ = self._expected_costs(fill)
        entries, missing = dict(fill.runs), Counter(cell for cell, _ in fill.runs)
        to_buy = missing - Counter({cell: len(self.experiments.unmeasured(entries[cell])) for cell in missing})
        return total(_dollars(expected[cell]) for cell in to_buy.elements())

    def stage(self, lab: "Lab", fill: Fill, *, mutation: bool) -> Stage:
        from assay.engine.planning.estimates import Estimate
        from assay.study.katas.jobs import Wanted, jobs_for

        expected, past_runs = self._expected_costs(fill)
        wanted = [
            Wanted(*kata_parts(cell)[entry["kata"]], entry["workflow"], entry["model"], expected[cell])
            for cell, entry in fill.runs
        ]
        jobs = jobs_for(lab, self.experiments, wanted, mutation=mutation)

        def estimate(plan: "Plan") -> Estimate:
            usd = total(_dollars(planned.job.origin.get("expected_usd")) for planned in plan.todo)
            return plan.estimate if usd is None else Estimate(usd, past_runs, usd)

        return Stage("run", lambda: jobs, estimate=estimate)

    def _expected_costs(self, fill: Fill) -> tuple[dict[Cell, float | None], int]:
        """Of one run in each cell, and the number of past runs that those go by."""
        entries = dict(fill.runs)
        paid = [cell for cell, entry in entries.items() if not self._is_embedded(entry["model"])]
        past = {cell: self._similar("cost_usd", cell, _SIMILAR_IN_COST) for cell in paid}
        expected = {cell: _mean(past[cell]) if cell in past else 0 for cell in entries}
        return expected, len({folder for runs in past.values() for folder in runs})

    def _entry(self, cell: Cell) -> dict[str, str]:
        """A pool may begin with a name that only old runs have, and no runner could start that."""
        names = names_of(cell)
        kata = _first_among(names["kata"], self.experiments.katas)
        workflow = _first_among(names["workflow"], self.experiments.workflows)
        return {"kata": kata, "workflow": workflow, "model": self._model_to_run(names["model"], workflow)}

    def _model_to_run(self, names: Sequence[str], workflow: str) -> str:
        """The first that its harness knows: by [study.models] or, failing that, from past runs."""
        harness, table = self.experiments.workflow(workflow).harness, self.project.settings.study.models
        known = [name for name in names if name in table and harness in (table[name].harnesses or [harness])]
        if not known and harness not in {"claude", None}:
            pool = self.experiments.pool.runs
            known = [run.model for run in pool if self.experiments.workflow(run.workflow).harness == harness]
        return _first_among(names, known)

    def _similar(self, outcome: str, cell: Cell, likenesses: Sequence[Sequence[str]]) -> dict[str, float]:
        """The values of the runs that are most like the cell's, by folder."""
        names, pool = names_of(cell), self.experiments.pool.runs
        for shared in likenesses:
            alike = (identity for identity in pool if all(getattr(identity, part) in names[part] for part in shared))
            runs = (run for identity in alike for run in pool[identity] if not run.left_out)
            if values := {run.folder.name: value for run in runs if is_number(value := run.measured.get(outcome))}:
                return values
        return {}

    def _is_embedded(self, name: str) -> bool:
        own = self.project.settings.study.models.get(name)
        return re.match(r"local\b(?![-.])", own.model if own else name) is not None


def _first_among(names: Sequence[str], known: Sequence[str]) -> str:
    """Or else the first of all."""
    return next((name for name in names if name in known), names[0])


def _mean(values: Mapping[str, float]) -> float | None:
    return fmean(values.values()) if values else None


def _dollars(amount: float | None) -> Decimal | None:
    return None if amount is None else Decimal(f"{amount:.9f}")
