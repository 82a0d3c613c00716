"""The files that aggregating writes beside a study's README: runs.csv, summary.md and charts/."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from assay.files import write_text
from assay.files.charts import Chart, Point, write_chart
from assay.files.markdown import escaped, markdown_table
from assay.files.tables import as_csv
from assay.study.figures import Figure
from assay.study.outcomes import Outcome
from assay.study.results import Results
from assay.text import counted


def write_summary(results: Results) -> list[Path]:
    files = {"runs.csv": _runs(results), "summary.md": "\n\n".join(_summary(results)) + "\n"}
    charts = {_chart(outcome): chart for outcome in results.task.outcomes if (chart := chart_of(results, outcome))}
    for name, text in files.items():
        write_text(results.study.folder / name, text)
    for name, chart in charts.items():
        write_chart(results.study.folder / name, chart)
    return [results.study.folder / name for name in [*files, *charts]]


def chart_of(results: Results, outcome: Outcome) -> Chart | None:
    """Each cell's runs, mean and interval. None if no cell has a figure."""
    figures = results.figures(outcome).items()
    points = [Point(cell.label, f.mean, f.interval, observations=[*f.samples.values()]) for cell, f in figures]
    return Chart(f"{outcome.heading}: single values, and the mean with its 95% interval", points) if points else None


def _runs(results: Results) -> str:
    own = [outcome.name for outcome in results.task.outcomes if outcome.kind != "rate"]
    header = list(dict.fromkeys([*results.task.columns, *own, *["left_out"] * bool(results.left_out)]))
    rows = sorted((row for rows in results.matched.values() for row in rows), key=lambda row: row.id)
    return as_csv(header, ({**row.values, "left_out": row.left_out} for row in rows))


def _summary(results: Results) -> Iterator[str]:
    study, task = results.study, results.task
    yield f"# {escaped(study.id)} — Summary"
    yield f"_{escaped(study.question)}_"
    yield f"Generated: {datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    matched = counted(sum(map(len, results.matched.values())), "matched run")
    yield f"{counted(len(study.cells), 'cell')} · {matched} · min_replicates: {study.min_replicates}"
    if results.count_all:
        yield "Every matched run is counted, broken ones too, with its values as they are stored."
    yield from map(escaped, results.cautions())
    if faults := results.all_faults:
        yield "Suspected pipeline faults, whose runs are in the figures:"
        yield "\n".join(f"- {escaped(fault.place)}: {escaped(fault.message)}" for fault in faults)

    names = {cell: [*map(escaped, task.describe(cell).values())] for cell in study.cells}
    header = [*map(escaped, task.describe(study.cells[0]))]
    yield "## Cell coverage"
    yield markdown_table(
        [*header, ">n", ">n_ok", "status"],
        ([*names[c], len(results.counted[c]), results.n_ok(c), results.coverage(c)] for c in study.cells),
    )
    yield "## Outcomes"
    for name in study.outcomes:
        yield f"### {escaped(name)}"
        outcome = task.glossary.get(name)
        if outcome is None or not (figures := results.figures(outcome)):
            yield "No run has a value for it." if outcome else "There is no outcome of this name."
            continue
        rows = [(names[cell], _columns(figure, results.count_all)) for cell, figure in figures.items()]
        rows.sort(key=lambda row: row[0])
        yield markdown_table(
            [*header, *(f">{column}" for column in rows[0][1])], ([*cell, *own.values()] for cell, own in rows)
        )
        yield f"![{escaped(outcome.heading)}]({_chart(outcome)})"


def _columns(figure: Figure, count_all: bool) -> dict[str, object]:
    def number(value: float | None) -> str:
        if value is None:
            return "nan"
        # Two decimals would make a small cost look like none.
        return f"{value:.3g}" if abs(value) < 0.1 and not count_all else f"{round(value, 2):g}"

    kind, values, interval = figure.outcome.kind, figure.samples.values(), figure.interval
    columns: dict[str, object] = {"n": figure.n}
    if kind in {"number", "fraction"}:
        spread = {"mean": figure.mean, "min": min(values), "max": max(values), "std": figure.std}
        columns |= {name: number(value) for name, value in spread.items()}
    if figure.hits and kind == "rate":
        correct, total = figure.hits
        columns |= {"correct": f"{correct:.0f}", "total": f"{total:.0f}", "rate_%": f"{round(100 * figure.mean, 1):g}"}
    elif figure.hits:
        columns |= {"match": f"{round(sum(values), 2):g}", "rate_%": round(100 * figure.mean)}
    ends = (f"{end:.0%}" if kind in {"share", "rate"} else number(end) for end in interval or ())
    return columns | {"95% interval": " to ".join(ends) or "–"}


def _chart(outcome: Outcome) -> str:
    name = re.sub(r"[^\w-]", "_", outcome.name)
    return f"charts/{name}.svg"
