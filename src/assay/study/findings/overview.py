"""The Overview: every outcome in every cell, in tables whose columns can be compared, with each row's winners."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from math import isclose

from assay.files.markdown import escaped, markdown_table
from assay.stats.factorial import pooled_deviation
from assay.study.design import CORRECTNESS_GATE, Cell, Measure
from assay.study.figures import CellFigure, named, with_code, with_spread
from assay.study.results import CellGroup, StudyResults

UNRANKED = "†"

_LEGEND = "Values are the mean ± σ. 🏆 marks the best of a row, and the next until one is 1σ behind. It is not a test."


@dataclass(frozen=True)
class Winners:
    """The best cells of one row of the Overview, which get its 🏆."""

    cells: Sequence[Cell] = ()
    skipped: Mapping[Cell, str] = field(default_factory=dict)
    """Cells that lead only by work they did not do, with that work."""
    withheld: str | None = None
    """Why there is no winner."""


def overview_of(results: StudyResults) -> str:
    """In Markdown. For a set of tasks, the total comes before the table of each."""
    return _OverviewTables(results, defaultdict(list)).markdown()


class _OverviewTables:
    def __init__(self, results: StudyResults, caveats: defaultdict[str, list[str]]) -> None:
        """`caveats` collects those of its tables, each with the rows that it is about."""
        self._results, self._caveats = results, caveats
        self._source = results.source
        self._measured = [outcome for outcome in results.source.outcomes if results.figures(outcome)]

    def markdown(self) -> str:
        if not self._measured:
            return "No finished run has a value for any outcome yet."
        tables = []
        if (totals := self._results.totals) and totals.rows:
            heading = f"### All {len({row.unit for row in totals.rows})} {self._source.tasks}"
            tables = [heading, *_OverviewTables(totals, self._caveats)._tables()]
            self._caveats[f"In the total, each of the {self._source.tasks} counts once, and σ is between them."] = []
        tables += self._tables()
        caveats = [f"{text} {', '.join(rows)}." if rows else text for text, rows in self._caveats.items()]
        caveats += [*self._gate(), *map(with_code, self._results.caveats())]
        return "\n\n".join([*tables, "\n".join(["> **Caveats**", ">", *(f"> - {one}" for one in [_LEGEND, *caveats])])])

    def _tables(self) -> Iterator[str]:
        results, size = self._results, self._source.size
        by_size = results.groups(Measure("any"))
        if len(by_size) > 1 and all(len(group.cells) == 1 for group in by_size):
            self._caveats[f"The cells differ in `{size}`, and so in the size of the task. There are no trophies."] = []
            yield "### Context, not a contest"
            yield self._table(CellGroup("", "", results.study.cells), self._measured, is_ranked=False)
            return
        if len(by_size) > 1:
            caveat = f"Tasks differ in size, so there is a table for each `{size}` and no trophy across them."
            self._caveats[caveat] = []
        rows: dict[tuple[str, str], tuple[CellGroup, list[Measure]]] = {}
        for outcome in self._measured:
            for group in results.groups(outcome):
                rows.setdefault((group.size, group.test_list), (group, []))[1].append(outcome)
        for group, outcomes in rows.values():
            if group.label:
                yield f"### {escaped(group.label)}"
            yield self._table(group, outcomes, is_ranked=True)

    def _table(self, group: CellGroup, outcomes: Sequence[Measure], *, is_ranked: bool) -> str:
        cells = group.cells
        labels = [cell.label_without(self._source.size if group.size else "") for cell in cells]
        rows: list[list[object]] = [["runs", *(len(self._results.counted[cell]) for cell in cells)]]
        for outcome in outcomes:
            winners = winners_of(self._results, outcome, cells) if is_ranked else Winners()
            where = f"{named(outcome)} ({escaped(group.label)})" if group.label else named(outcome)
            if winners.withheld:
                self._caveats[f"No trophy, as {winners.withheld}:"].append(where)
            for cell, reason in winners.skipped.items():
                text = f"In parentheses, {escaped(cell.label)} leads by work that it skipped ({escaped(reason)}):"
                self._caveats[text].append(named(outcome))
            label = f"{named(outcome)}, {outcome.direction}" if outcome.direction else named(outcome)
            rows.append([label, *(self._entry(cell, outcome, winners) for cell in cells)])
        return markdown_table(["Outcome", *(f">{escaped(label)}" for label in labels)], rows)

    def _entry(self, cell: Cell, outcome: Measure, winners: Winners) -> str:
        results = self._results
        if (figure := results.figures(outcome).get(cell)) is None:
            return "–"
        text = with_spread(figure)
        text = f"**{text}** 🏆" if cell in winners.cells else f"({text})" if cell in winners.skipped else text
        if figure.n != len(results.counted[cell]):
            text += f" n={figure.n}"
        if not results.can_be_ranked(figure):
            self._caveats[f"{UNRANKED} marks an observation from too few runs to be ranked."] = []
            text += f" {UNRANKED}"
        return text

    def _gate(self) -> Iterator[str]:
        correctness = self._source.correctness
        if correctness in self._measured and any(outcome.gated for outcome in self._measured):
            below, unverified = (
                "; ".join(escaped(cell.label) for cell in filter(test, self._results.study.cells))
                for test in (self._results.fails_gate, self._results.is_unverified)
            )
            yield (
                f"Trophies for quality and efficiency go only to cells whose mean {named(correctness)} is at least "
                f"{CORRECTNESS_GATE:.2f}. "
                + (f"Below that: {below}." if below else "No cell is below that.")
                + (f" Not measured, and so barred: {unverified}." if unverified else "")
            )


def winners_of(results: StudyResults, outcome: Measure, cells: Sequence[Cell]) -> Winners:
    """Those of one row, whose cells must be comparable. docs/findings.md has the rules."""
    figures = results.figures(outcome)
    sign = 1 if outcome.better == "lower" else -1
    ranked = sorted((cell for cell in cells if cell in figures), key=lambda cell: sign * figures[cell].mean)
    if outcome.better == "neither" or len(ranked) < 2 or isclose(figures[ranked[0]].mean, figures[ranked[-1]].mean):
        return Winners()

    reasons = {cell: reason for cell in ranked if (reason := results.source.skipped_work(cell, outcome))}
    skipped = {cell: reasons[cell] for cell in takewhile(reasons.__contains__, ranked)}
    did_the_work = [cell for cell in ranked if cell not in reasons]
    rankable = [cell for cell in ranked if results.can_be_ranked(figures[cell])]
    if len(rankable) < 2 or not did_the_work:
        return Winners((), skipped, "too few cells can be ranked")

    best = figures[did_the_work[0]]
    barred = [
        cell for cell in did_the_work if outcome.gated and (results.fails_gate(cell) or results.is_unverified(cell))
    ]
    eligible = [cell for cell in did_the_work if cell in rankable and cell not in barred]
    # If the cell with the best value cannot win, none does.
    if not (eligible and isclose(figures[eligible[0]].mean, best.mean)):
        cause = "fails the correctness gate" if did_the_work[0] in rankable else "has too few runs"
        return Winners((), skipped, f"the cell with the best value {cause}")
    *_, last = takewhile(lambda cell: _near(figures[cell], figures[eligible[0]]), eligible)
    # Equal means win or lose together.
    winners = [cell for cell in eligible if sign * (figures[cell].mean - figures[last].mean) < 1e-12]
    # There is no contest if every cell either wins, or is barred but just as good.
    if all(cell in winners or (cell in barred and _near(figures[cell], best)) for cell in rankable):
        return Winners((), skipped, "all cells are within 1σ of the best")
    return Winners(winners, skipped)


def _near(one: CellFigure, other: CellFigure) -> bool:
    sigma = pooled_deviation([one.samples.values(), other.samples.values()]) or 0
    return isclose(one.mean, other.mean) or abs(one.mean - other.mean) < sigma
