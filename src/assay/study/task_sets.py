"""A study of many tasks, taken as one set.

Its cells are the study's without the factor that names the task. Each task is one unit of evidence, and is paired
across cells. So an effect must be consistent between tasks to be found, and then covers tasks like them.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from assay.study.design import Cell, Measure
from assay.study.source import MissingRuns, RunRow, RunSource

FEWEST_TASKS = 6
"""With fewer, not even winning every one would be rare by chance."""


def task_factor(source: RunSource) -> str | None:
    """The factor whose levels are a set of tasks, if the study has one, and another factor to compare on them."""
    factors = source.study.factors
    for name, levels in factors.items():
        tasks = {level[source.size].name for level in levels if source.size in level}
        if len(levels) == len(tasks) >= FEWEST_TASKS and len(source.study.cells) > len(levels):
            return name
    return None


class TaskSet(RunSource):
    def __init__(self, source: RunSource, factor: str, rows: dict[Cell, list[RunRow]]) -> None:
        """`rows` are those that count."""
        study, self._count = source.study, len(source.study.factors[factor])
        others = {name: levels for name, levels in study.factors.items() if name != factor}
        whole = replace(study, factors=others, min_replicates=study.min_replicates * self._count)
        super().__init__(whole, source.context)
        self.built_in, self.gate, self.paired_by = source.built_in, source.gate, source.tasks
        self._source = source
        by_label = {cell.label: cell for cell in whole.cells}
        self._parts: dict[Cell, list[Cell]] = defaultdict(list)
        for part in study.cells:
            self._parts[by_label[part.label_without(factor)]].append(part)
        # Totals compare only if they are over the same tasks, so a task waits until every cell has run it.
        waiting = {part.name(source.size) for part in study.cells if len(rows[part]) < study.min_replicates}
        self._rows = {
            cell: [
                replace(row, unit=task)
                for part in parts
                if (task := part.name(source.size)) not in waiting
                for row in rows[part]
            ]
            for cell, parts in self._parts.items()
        }

    def rows(self, *, count_all: bool = False) -> dict[Cell, list[RunRow]]:
        return self._rows

    def missing(self) -> MissingRuns:
        return self._source.missing()

    def describe(self, cell: Cell) -> dict[str, str]:
        return {"cell": cell.label}

    def tasks_in(self, cell: Cell) -> int:
        return self._count

    def caveats_on(self, outcome: Measure, cells: Sequence[Cell]) -> Iterable[str]:
        return self._source.caveats_on(outcome, [part for cell in cells for part in self._parts[cell]])

    def writes_test_list(self, cell: Cell) -> bool | None:
        return self._source.writes_test_list(self._parts[cell][0])

    def skipped_work(self, cell: Cell, outcome: Measure) -> str | None:
        return next(filter(None, (self._source.skipped_work(part, outcome) for part in self._parts[cell])), None)
