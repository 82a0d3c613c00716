"""The runs of a study of katas: which folders belong to each cell, and what the missing ones should take."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import TYPE_CHECKING

from assay.errors import UsageError
from assay.katas.sandbox import find_sandbox
from assay.katas.study import glossary
from assay.katas.study.caveats import caveats_for, signs_of_faults, uncounted_tokens, unmarked_phases
from assay.katas.study.experiments import DIMENSIONS, SUITE, Experiments, kata_parts, names_of
from assay.katas.study.metrics import RunMetrics, RunNames
from assay.money import total
from assay.study.design import Cell, Measure, Problem, Study, is_number
from assay.study.source import STALE, MissingRuns, PipelineFault, RunRow, RunSource, StudyContext
from assay.text import counted

if TYPE_CHECKING:
    from assay.engine.planning.estimates import Estimate
    from assay.engine.planning.plans import Plan
    from assay.evals.batches import Stage
    from assay.katas.study.kata_checks import KataChecks

# What a similar run shares, best first. Another model's price says nothing.
_SIMILAR_IN_COST = (("kata", "workflow", "model"), ("kata", "model"), ("model",))
_SIMILAR_IN_TIME = (("kata", "workflow", "model"), ("kata", "workflow"), ("kata", "model"), ("kata",), ("model",), ())


class KataRuns(RunSource):
    built_in = glossary.OUTCOMES
    gate = "verification_pct"
    size, tasks = "kata_base", "katas"
    can_batch = False

    def __init__(self, study: Study, context: StudyContext) -> None:
        super().__init__(study, context)
        for cell, dimension in product(study.cells, DIMENSIONS):
            if dimension not in cell.settings:
                strays = "".join(f" '{name}' is no dimension of a kata." for name in cell.settings.keys() - DIMENSIONS)
                raise UsageError(f"{study.readme}: no factor or control gives the {dimension}.{strays}")
        if "experiments" not in context.cache:
            context.cache["experiments"] = Experiments(context.root)
        self.experiments: Experiments = context.cache["experiments"]
        self.unreadable = self.experiments.unreadable
        self.wants_mutation = "mutation_score" in study.outcomes
        unclaimed = dict(self.experiments.runs)  # Where cells overlap, the first takes the run.
        self.matched = {
            cell: [run for names in product(*names_of(cell).values()) for run in unclaimed.pop(RunNames(*names), ())]
            for cell in study.cells
        }
        self._by_id = {run.folder.name: run for runs in self.matched.values() for run in runs}
        self._changed = {
            run.folder: changed
            for cell, runs in self.matched.items()
            for run in runs
            if not run.left_out and (changed := self.experiments.changed_since(run, *kata_parts(cell)[run.names.kata]))
        }

    def problems(self) -> Iterator[Problem]:
        yield from self.experiments.problems(self.study, self.project)
        for what, n in Counter(self._changed.values()).items():
            command = f"assay study {'reanalyze' if what == SUITE else 'run'} {self.study.id}"
            yield Problem(f"Stale: {counted(n, 'run')} from before the {what} changed. See `{command}`.", fatal=False)

    def rows(self, *, count_all: bool = False) -> dict[Cell, list[RunRow]]:
        return {cell: [self._row(cell, run, count_all) for run in runs] for cell, runs in self.matched.items()}

    def missing(self) -> MissingRuns:
        numbered, not_planned = [], {}
        for cell, runs in self.matched.items():
            changes = [self._changed.get(run.folder) for run in runs if not run.left_out]
            replicates = range(changes.count(None) + changes.count(SUITE), self.study.min_replicates)
            if SUITE in changes:
                not_planned[cell] = f"its hidden suite changed, and `assay study reanalyze {self.study.id}` is free"
            if replicates and cell.name("workflow") in self.experiments.archived:
                not_planned[cell] = f"{cell.name('workflow')} is archived"
            else:
                numbered += [(replicate, cell) for replicate in replicates]
        cells = [cell for _, cell in sorted(numbered, key=lambda entry: entry[0])]  # The emptiest first.
        entries = {cell: self._names_to_run(cell) for cell in set(cells)}
        times = {cell: self._similar("duration_seconds", cell, _SIMILAR_IN_TIME).values() for cell in entries}
        return MissingRuns(
            runs=[(cell, entries[cell]) for cell in cells],
            seconds=sum(fmean(times[cell]) for cell in cells) if all(times.values()) else None,
            not_planned=not_planned,
            most_at_once=1 if entries and all(self._is_embedded(one["model"]) for one in entries.values()) else None,
        )

    def estimate(self) -> "Estimate":
        runs = self.missing().runs
        measured_only = Counter({cell: len(self.experiments.unmeasured(names)) for cell, names in runs})
        to_buy = Counter(cell for cell, _ in runs) - measured_only
        return self._estimate([self._expected_usd[cell] for cell in to_buy.elements()])

    def stages(self) -> list["Stage"]:
        from assay.evals.batches import Stage
        from assay.katas.study.jobs import WantedRun, jobs_for

        wanted = [
            WantedRun(*kata_parts(cell)[names["kata"]], names["workflow"], names["model"], self._expected_usd[cell])
            for cell, names in self.missing().runs
        ]
        jobs = jobs_for(self.context.open_lab(), self.experiments, wanted, mutation=self.wants_mutation)

        def estimate(plan: "Plan") -> "Estimate":
            ours = self._estimate([planned.job.origin.get("expected_usd") for planned in plan.todo])
            return plan.estimate if ours.usd is None else ours

        return [Stage("run", lambda: jobs, estimate=estimate)]

    def describe(self, cell: Cell) -> dict[str, str]:
        return {part: names[0] for part, names in names_of(cell).items()}

    def columns(self) -> Sequence[str]:
        return (
            *("kata", "workflow", "cell_workflow", "model", "cell_model", "cli_model", "thinking", "run_id"),
            *("exit_code", "exit_reason", "rate_limited", "completed_within_budget", "analyze_status"),
            *(outcome.name for outcome in glossary.MEASURED),
        )

    def check_ready(self) -> None:
        find_sandbox(self.project)
        for parts in self._katas_to_run():
            self._checks.read(*parts)

    def caveats(self) -> Iterator[str]:
        cells = {" / ".join(self.describe(cell).values()): runs for cell, runs in self.matched.items()}
        return caveats_for(
            self.study, {name: [r for r in runs if not self._left_out(r)] for name, runs in cells.items()}
        )

    def caveats_on(self, outcome: Measure, cells: Sequence[Cell]) -> Iterator[str]:
        if outcome.name in {"total_tokens", "cost_usd"}:
            yield from uncounted_tokens(run for cell in cells for run in self.matched[cell] if not self._left_out(run))
        if outcome.name in {"cycle_count", "refactorings_applied"}:
            yield from unmarked_phases({cell.short_label: self.matched[cell] for cell in cells})

    def check_tasks(self) -> Iterator[Problem]:
        """A broken kata is an error if it is still to be run."""
        to_run = self._katas_to_run()
        katas = {parts: cell for cell in self.study.cells for parts in self._katas_in(cell)}
        for parts, cell in katas.items():
            for problem in self._checks.problems(*parts, to_run=parts in to_run):
                yield replace(problem, line=cell.settings["kata_base"].line)

    @cached_property
    def _checks(self) -> "KataChecks":
        from assay.katas.study.kata_checks import KataChecks

        return KataChecks(self.experiments.folder / "katas", self.study, self.context.open_lab)

    def _katas_in(self, cell: Cell) -> list[tuple[str, str]]:
        return [parts for name, parts in kata_parts(cell).items() if name in self.experiments.katas]

    def _katas_to_run(self) -> set[tuple[str, str]]:
        counts = {cell: sum(not self._left_out(run) for run in runs) for cell, runs in self.matched.items()}
        return {parts for cell, n in counts.items() if n < self.study.min_replicates for parts in self._katas_in(cell)}

    def faults(self, row: RunRow) -> Iterator[PipelineFault]:
        run = self._by_id[row.id]
        for message in signs_of_faults(run, dict(row.values), self.outcomes):
            yield PipelineFault(self.project.shorten(run.folder), message, run.ours)

    def writes_test_list(self, cell: Cell) -> bool | None:
        declared = super().writes_test_list(cell)
        with suppress(UsageError):  # It is among the study's problems, and must not stop aggregation.
            return self.experiments.workflow(cell.name("workflow")).test_list if declared is None else declared
        return None

    def skipped_work(self, cell: Cell, outcome: Measure) -> str | None:
        own = self.experiments.workflow(cell.name("workflow")).skipped_work if outcome.gated else None
        return super().skipped_work(cell, outcome) or own

    def _left_out(self, run: RunMetrics) -> str | None:
        return run.left_out or (STALE if run.folder in self._changed else None)

    def _row(self, cell: Cell, run: RunMetrics, count_all: bool) -> RunRow:
        name = run.folder.name
        values = run.stored if count_all else run.measured | {"cost_usd": run.cost(self.project)}
        own = {outcome.name: run.at(outcome.source) for outcome in self.glossary.values() if outcome.source}
        place = {"run_id": name, "cell_workflow": cell.name("workflow"), "cell_model": cell.name("model")}
        left_out = None if count_all else self._left_out(run)
        if "false_claim" in self.study.outcomes and isinstance(values.get("tests_passing"), bool):
            own["false_claim"] = bool(run.false_claim)
        ok = bool(values["completed_within_budget"])
        return RunRow(name, name, values | own | place, ok, left_out, run.ended, run_id=run.at("assay.run_id"))

    def _names_to_run(self, cell: Cell) -> dict[str, str]:
        """Pooled names may begin with one that only old runs have, and no runner could start that."""
        names, experiments, table = names_of(cell), self.experiments, self.project.settings.study.models
        workflow = _first_among(names["workflow"], experiments.workflows)
        # The model is the first that the harness knows: by [study.models] or, failing that, from past runs.
        harness = experiments.workflow(workflow).harness
        known = [
            name
            for name, model in table.items()
            if name in names["model"] and harness in (model.harnesses or [harness])
        ]
        if not known and harness not in {"claude", None}:
            known = [run.model for run in experiments.runs if experiments.workflow(run.workflow).harness == harness]
        kata = _first_among(names["kata"], experiments.katas)
        return {"kata": kata, "workflow": workflow, "model": _first_among(names["model"], known)}

    @cached_property
    def _past_costs(self) -> dict[Cell, dict[str, float]]:
        """What similar runs cost, for each cell that lacks runs on a paid model."""
        paid = (cell for cell, names in dict(self.missing().runs).items() if not self._is_embedded(names["model"]))
        return {cell: self._similar("cost_usd", cell, _SIMILAR_IN_COST) for cell in paid}

    @cached_property
    def _expected_usd(self) -> dict[Cell, float | None]:
        """The expected cost of one run in each cell."""
        means = {cell: fmean(costs.values()) if costs else None for cell, costs in self._past_costs.items()}
        return {cell: means.get(cell, 0) for cell in self.matched}

    def _estimate(self, costs: Sequence[float | None]) -> "Estimate":
        from assay.engine.planning.estimates import Estimate

        usd = total(None if cost is None else Decimal(f"{cost:.9f}") for cost in costs)
        return Estimate(usd, len(set().union(*self._past_costs.values())), usd or Decimal(0))

    def _similar(self, outcome: str, cell: Cell, likenesses: Sequence[Sequence[str]]) -> dict[str, float]:
        """The values of the runs that are most like the cell's, by folder."""
        names, past = names_of(cell), self.experiments.runs
        for shared in likenesses:
            alike = (other for other in past if all(getattr(other, part) in names[part] for part in shared))
            runs = (run for other in alike for run in past[other] if not run.left_out)
            if values := {run.folder.name: value for run in runs if is_number(value := run.measured.get(outcome))}:
                return values
        return {}

    def _is_embedded(self, name: str) -> bool:
        own = self.project.settings.study.models.get(name)
        return re.match(r"local\b(?![-.])", own.model if own else name) is not None


def _first_among(names: Sequence[str], known: Sequence[str]) -> str:
    """The first name that is known, or else the first of all."""
    return next((name for name in names if name in known), names[0])
