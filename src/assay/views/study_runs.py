"""The runs behind a study's figures: as dots beside each mean, as a cell's list, and one by one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from assay.study.design import Cell, Measure
from assay.study.figures import CellFigure, readable, value_of
from assay.study.results import CellGroup, StudyResults
from assay.study.source import RunRow
from assay.views.page import PageLink, PageSection, ResultPage
from assay.views.study import rounded

_MOST_APART = 30.0  # Equal values are stacked, this far apart in percent of the row's height.


@dataclass(frozen=True)
class Dot:
    """One run. Places are in percent of the row's width and height."""

    link: PageLink
    x: float
    y: float


@dataclass(frozen=True)
class DotRow:
    cell: PageLink
    figures: Sequence[object]
    mean: float
    interval: Sequence[float]
    dots: Sequence[Dot]


@dataclass(frozen=True)
class DotPlot:
    """The cells that can be compared on an outcome, on one scale."""

    label: str
    ends: tuple[str, str]
    rows: Sequence[DotRow]


def dot_plots(results: StudyResults, outcome: Measure) -> Iterator[DotPlot]:
    figures = results.figures(outcome)
    for group in results.groups(outcome):
        if own := {cell: figures[cell] for cell in group.cells if cell in figures}:
            yield _dot_plot(results, group, outcome, own)


def _dot_plot(results: StudyResults, group: CellGroup, outcome: Measure, figures: dict[Cell, CellFigure]) -> DotPlot:
    runs = {
        cell: [(row, value) for row in results.counted[cell] if (value := value_of(outcome, row)) is not None]
        for cell in figures
    }
    shown = [value for own in runs.values() for _, value in own]
    shown += [value for figure in figures.values() for value in (figure.mean, *(figure.interval or ()))]
    if outcome.kind != "number":
        shown += [0, 1]
    least, most = min(shown), max(shown)

    def x(value: float) -> float:
        return round(100 * (value - least) / (most - least), 2) if most > least else 50

    def dots(cell: Cell) -> Iterator[Dot]:
        stacks, placed = Counter(round(x(value) / 2) for _, value in runs[cell]), Counter[int]()
        for row, value in runs[cell]:
            stack = round(x(value) / 2)
            y = 50 + min(_MOST_APART, 90 / stacks[stack]) * (placed[stack] - (stacks[stack] - 1) / 2)
            placed[stack] += 1
            link = PageLink(f"{row.id}: {readable(value, outcome)}", _run_path(results, row, outcome))
            yield Dot(link, x(value), round(y, 1))

    rows = [
        DotRow(
            cell=PageLink(cell.label_without(results.source.size if group.size else ""), cell_path(results, cell)),
            figures=list(rounded(figure).values()),
            mean=x(figure.mean),
            interval=[x(end) for end in figure.interval or ()],
            dots=list(dots(cell)),
        )
        for cell, figure in figures.items()
    ]
    return DotPlot(group.label, (readable(least, outcome), readable(most, outcome)), rows)


def cell_page(results: StudyResults, cell: Cell) -> ResultPage:
    """Every run that matches it, with those that are left out."""
    outcomes = [outcome for outcome in results.source.outcomes if results.figures(outcome)]
    rows = [
        [PageLink(row.id, _run_path(results, row)), _counts(row), *(_value(outcome, row) for outcome in outcomes)]
        for row in results.matched[cell]
    ]
    header = ["run", "counts", *(f">{one.name}" for one in outcomes)]
    table = PageSection("", header, rows, [] if rows else ["No run yet."])
    return ResultPage(f"Runs of {cell.label}", [PageSection("", notes=[_back(results)]), table])


def run_page(results: StudyResults, cell: Cell, row: RunRow, outcome: str) -> ResultPage:
    """For a run that has no trace in the journal. `outcome` is the one that the reader came from."""
    links = [_back(results, outcome), PageLink(f"All runs of {cell.label}", cell_path(results, cell))]
    warnings = [f"Suspected pipeline fault: {fault.message}." for fault in results.source.faults(row)]
    if row.left_out:
        warnings.append(f"It is left out of every figure: {row.left_out}.")
    notes: list[str | PageLink] = [
        *links,
        "This project's journal has no trace of this run, so these are its stored measures.",
    ]
    outcomes = [[one.heading, _value(one, row)] for one in results.source.outcomes]
    columns = (name for name in results.source.columns() if name not in results.study.outcomes)
    others = [[name, row.values[name]] for name in columns if row.values.get(name) is not None]
    return ResultPage(
        row.id,
        [
            PageSection("", notes=notes, warnings=warnings),
            PageSection("The study's outcomes", ["outcome", ">value"], outcomes),
            PageSection("Other columns of runs.csv", ["column", ">value"], others),
        ],
    )


def cell_path(results: StudyResults, cell: Cell) -> str:
    return f"/studies/{quote(results.study.id)}/runs?{urlencode({'cell': cell.label})}"


def outcome_path(study_id: str, outcome: str) -> str:
    query = f"?{urlencode({'outcome': outcome})}#outcomes" if outcome else ""
    return f"/studies/{quote(study_id)}{query}"


def _run_path(results: StudyResults, row: RunRow, outcome: Measure | None = None) -> str:
    query = f"?{urlencode({'outcome': outcome.name})}" if outcome else ""
    return f"/studies/{quote(results.study.id)}/runs/{quote(row.id)}{query}"


def _back(results: StudyResults, outcome: str = "") -> PageLink:
    return PageLink(f"Back to {results.study.id}", outcome_path(results.study.id, outcome))


def _counts(row: RunRow) -> str:
    return f"no: {row.left_out}" if row.left_out else "yes"


def _value(outcome: Measure, row: RunRow) -> str:
    return "–" if (value := value_of(outcome, row)) is None else readable(value, outcome)
