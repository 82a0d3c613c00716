"""A study's runs, sorted into its cells."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from assay.study.checks import located, problems_of
from assay.study.design import CORRECTNESS_GATE, Cell, Measure, Problem, is_number
from assay.study.figures import CellFigure, figure_of
from assay.study.source import PipelineFault, RunRow, RunSource
from assay.study.task_sets import TaskSet, task_factor
from assay.text import counted

_SHARE_MEASURED = 0.9
_OUTLIER_RATIO = 3


@dataclass(frozen=True)
class CellGroup:
    """Cells that can fairly be compared on an outcome."""

    size: str
    """Their kata or essay, if the study has several."""
    test_list: str
    """Their side of the test-list boundary, if the outcome has one."""
    cells: Sequence[Cell]

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.size, self.test_list]))


class StudyResults:
    """`matched` has every run of each cell, and `counted` those that enter the figures."""

    def __init__(self, source: RunSource, *, count_all: bool = False) -> None:
        self.source = source
        self.study = source.study
        self.count_all = count_all
        self.matched = source.rows(count_all=count_all)
        self.counted = {cell: [row for row in rows if not row.left_out] for cell, rows in self.matched.items()}
        self._figures: dict[str, dict[Cell, CellFigure]] = {}

    @property
    def rows(self) -> list[RunRow]:
        return [row for rows in self.counted.values() for row in rows]

    @property
    def left_out(self) -> Counter[str]:
        return Counter(row.left_out for rows in self.matched.values() for row in rows if row.left_out)

    @property
    def full(self) -> list[Cell]:
        """The cells that have min_replicates."""
        return [cell for cell in self.counted if self._replicates(cell) >= self.study.min_replicates]

    @property
    def progress(self) -> int:
        """Runs towards the study's target."""
        return sum(min(self._replicates(cell), self.study.min_replicates) for cell in self.counted)

    @cached_property
    def totals(self) -> "StudyResults | None":
        """For a study of a set of tasks, its results over all of them."""
        factor = task_factor(self.source)
        return StudyResults(TaskSet(self.source, factor, self.counted), count_all=self.count_all) if factor else None

    @cached_property
    def problems(self) -> list[Problem]:
        return problems_of(self.source)

    @cached_property
    def faults(self) -> dict[Cell, list[PipelineFault]]:
        return {cell: [f for row in rows for f in self.source.faults(row)] for cell, rows in self.counted.items()}

    @property
    def all_faults(self) -> list[PipelineFault]:
        return [fault for own in self.faults.values() for fault in own]

    def input_warnings(self) -> list[str]:
        """What is wrong with the study or its runs. A command says these first, as they may stop it."""
        faults = (f"Suspected pipeline fault in {fault.place}: {fault.message}." for fault in self.all_faults)
        return [*(located(self.source, problem) for problem in self.problems), *faults]

    def n_ok(self, cell: Cell) -> int:
        return sum(row.ok for row in self.counted[cell])

    def coverage(self, cell: Cell) -> str:
        n, n_ok, least = self._replicates(cell), self.n_ok(cell), self.study.min_replicates
        if n < least:
            return f"below min_replicates ({n}/{least})" if self.counted[cell] else "no runs"
        if n_ok < least:
            return f"only {n_ok}/{least} completed" if n_ok else "none completed"
        return "ok"

    def figures(self, outcome: Measure) -> dict[Cell, CellFigure]:
        """For the cells that have a value."""
        if outcome.name not in self._figures:
            as_share = self.count_all and self._only_zeros_and_ones(outcome)
            made = {cell: figure_of(outcome, rows, nulls_miss=as_share) for cell, rows in self.counted.items()}
            self._figures[outcome.name] = {cell: figure for cell, figure in made.items() if figure}
        return self._figures[outcome.name]

    def can_be_ranked(self, figure: CellFigure) -> bool:
        """Paired cells are compared on the units that both have, so there a few runs may lack a value."""
        share = _SHARE_MEASURED if self.source.paired_by and figure.cell_runs >= self.study.min_replicates else 1
        return figure.runs >= share * self.study.min_replicates and figure.n > 1

    @property
    def correctness(self) -> dict[Cell, CellFigure]:
        return self.figures(self.source.correctness)

    def fails_gate(self, cell: Cell) -> bool:
        """Only a study that asks about correctness is gated."""
        figure = self.correctness.get(cell) if self.source.gate in self.study.outcomes else None
        return figure is not None and figure.mean < CORRECTNESS_GATE - 1e-9

    def is_unverified(self, cell: Cell) -> bool:
        """It has runs but no correctness, where others on its task do. A task without any check gates nobody."""
        if self.source.gate not in self.study.outcomes or cell in self.correctness or not self.counted[cell]:
            return False
        return any(other.name(self.source.size) == cell.name(self.source.size) for other in self.correctness)

    def groups(self, outcome: Measure, *, by_size: bool = True) -> list[CellGroup]:
        """The cells, divided by task and by test list where the outcome cannot be compared across those."""
        cells = self.study.cells
        sizes = {cell: cell.name(self.source.size) if by_size else "" for cell in cells}
        sides = {cell: "" if outcome.across_test_lists else self._test_list_side(cell) for cell in cells}
        for split in (sizes, sides):
            if len(set(split.values())) == 1:
                split.update(dict.fromkeys(cells, ""))
        together = defaultdict(list)
        for cell in cells:
            together[sizes[cell], sides[cell]].append(cell)
        return [CellGroup(size, side, own) for (size, side), own in together.items()]

    def caveats(self) -> list[str]:
        """What a reader of the figures must know."""
        caveats = []
        if left_out := self.left_out:
            reasons = ", ".join(f"{n} {reason}" for reason, n in left_out.most_common())
            caveats.append(f"Left out of every figure: {counted(left_out.total(), 'run')} ({reasons}).")
        if "cost_usd" in self.study.outcomes:
            caveats += [*self._cost_caveats(), *self.odd_costs(self.counted)]
        if (primary := next(iter(self.source.outcomes), None)) and self.rows and not self.figures(primary):
            caveats.append(f"No run has a value for {primary.name}, the primary outcome.")
        return [*caveats, *self.source.caveats(), *self._test_list_caveats()]

    def odd_costs(self, cells: Iterable[Cell]) -> Iterator[str]:
        """Runs whose price for a token is far from that of the others in their cell."""
        for cell in cells:
            priced = [
                (row.id, cost, cost / tokens)
                for row in self.counted[cell]
                if is_number(cost := row.values.get("cost_usd"))
                and is_number(tokens := row.values.get("total_tokens"))
                and cost * tokens > 0
            ]
            usual = median(rate for *_, rate in priced) if len(priced) > 2 and not self.source.paired_by else math.inf
            for name, cost, rate in priced:
                if rate > _OUTLIER_RATIO * usual:
                    yield f"{name} cost ${cost:.2f}, {rate / usual:.0f} times as much a token as is usual in its cell."

    def _cost_caveats(self) -> Iterator[str]:
        costs = [row.values.get("cost_usd") for row in self.rows if row.values.get("total_tokens")]
        if unknown := costs.count(None):
            yield f"cost_usd is unknown for {counted(unknown, 'run')} that used tokens."
        if self.count_all and (free := costs.count(0)):
            yield f"cost_usd is stored as 0 for {counted(free, 'run')} that used tokens, and counts as 0."

    def _test_list_caveats(self) -> list[str]:
        bound = [outcome for outcome in self.source.outcomes if not outcome.across_test_lists]
        groups = self.groups(bound[0], by_size=False) if bound else []
        if len(groups) < 2:
            return []
        workflows = {g.test_list: ", ".join(dict.fromkeys(cell.name("workflow") for cell in g.cells)) for g in groups}
        sides = "; ".join(side if names in side else f"{side}: {names}" for side, names in workflows.items())
        names = ", ".join(outcome.name for outcome in bound)
        return [f"{names}: compared only within each side of the test-list boundary ({sides})."]

    def _replicates(self, cell: Cell) -> int:
        return sum(not row.extra for row in self.counted[cell])

    def _test_list_side(self, cell: Cell) -> str:
        unknown = f"test_list not declared for {cell.name('workflow')}"
        sides = {True: "with a test list", False: "without a test list", None: unknown}
        return sides[self.source.writes_test_list(cell)]

    def _only_zeros_and_ones(self, outcome: Measure) -> bool:
        """`--count-all` treats such an outcome as a share, as the tables that labs have published do."""
        values = {value for row in self.rows if is_number(value := row.values.get(outcome.name))}
        return bool(values) and values <= {0, 1}
