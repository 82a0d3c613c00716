"""A study's problems, plan, progress and figures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from assay.config import StudyRoute
from assay.money import dollars
from assay.study import planning
from assay.study.batch import Batch
from assay.study.design import Cell
from assay.study.figures import Figure
from assay.study.outcomes import Outcome
from assay.study.results import Results
from assay.study.standing import Broken, Standing
from assay.study.task import Fill, Task
from assay.study.wording import duration, span, with_spread
from assay.text import counted
from assay.views.output import Output

_OUTCOMES_SIDE_BY_SIDE = 4


def show_validated(output: Output, standing: Standing, routes: Mapping[str, StudyRoute]) -> None:
    output.say(
        f"{standing.id} validated: {standing.folder}, {standing.cells} cells × "
        f"min_replicates={standing.min_replicates} = {standing.target_runs} target runs.",
        "bold",
    )
    output.say(
        f"cells at min_replicates: {standing.cells_full}/{standing.cells} · findings: {standing.findings} · "
        f"runs newer than findings: {standing.runs_newer_than_findings}"
    )
    for name, route in routes.items():
        credentials = f"{route.folder} profile" if route.folder else route.variable
        using = f" — using {credentials}" if credentials else ""
        output.say(f"[{name.capitalize()} routing required{using}]")
    if standing.closed:
        output.say(f"Closed: {standing.closed}")


def show_standings(output: Output, standings: Sequence[Standing], broken: Sequence[Broken]) -> None:
    if not (standings or broken):
        output.say("There is no study yet. Each is a README.md with frontmatter, in a folder under research/.")
    if standings:
        rows = (
            [s.id, s.state, f"{s.cells_full}/{s.cells}", s.missing, s.findings, s.runs_newer_than_findings, s.folder]
            for s in standings
        )
        output.table(["study", "state", ">full cells", ">missing", ">findings", ">newer runs", "folder"], rows)
    if worst := max((one for one in standings if one.unreadable_runs), key=lambda s: s.unreadable_runs, default=None):
        damaged = counted(worst.unreadable_runs, "damaged run")
        output.warn(f"[warn] Not counted: {damaged}. See `assay study validate {worst.id}`.")
    for one in broken:
        output.warn(f"[err ] {one.id}: {one.error}", "red")


def show_fill(output: Output, task: Task, fill: Fill, cost: Decimal | None, path: str, *, written: bool) -> None:
    writing = f" → {'wrote' if written else 'would write'} {path}" if fill.runs or written else ""
    output.say(f"Cells: {len(task.study.cells)}, missing runs: {len(fill.runs)}{writing}", "bold")
    if fill.runs:
        counts, entries = Counter(cell for cell, _ in fill.runs), dict(fill.runs)
        rows = [
            {key: entries[cell][key] for key in task.describe(cell)} | {">runs": str(n)} for cell, n in counts.items()
        ]
        output.table(list(rows[0]), ([*row.values()] for row in rows), "  ")
        output.say(_estimate(fill, cost))
    for reason, cells in Counter(fill.not_planned.values()).items():
        output.say(f"[note] Not planned: {counted(cells, 'cell')}, as {reason}.", "yellow")


def show_reanalysed(output: Output, run: str, state: str, detail: str) -> None:
    if state == "failed":
        output.say(f"[err ] {run}: {detail}", "red")
    elif state == "measured":
        output.say(f"[done] {run}")


def show_reanalysis(output: Output, study_id: str, counts: Mapping[str, int]) -> None:
    meanings = {"current": "up to date", "skipped": "with nothing to measure"}
    output.say(", ".join(f"{n:,} {meanings.get(state, state)}" for state, n in counts.items()) + ".", "bold")
    if counts["measured"]:
        output.say(f"The earlier values are in each folder's earlier-metrics/. Next: assay study aggregate {study_id}")


def fill_document(task: Task, fill: Fill, cost: Decimal | None) -> dict[str, Any]:
    return {
        "id": task.study.id,
        "cells": len(task.study.cells),
        "missing": len(fill.runs),
        "estimate_usd": cost,
        "estimate_seconds": fill.seconds,
        "runs": [entry for _, entry in fill.runs],
        "not_planned": [{"factors": cell.factors, "reason": reason} for cell, reason in fill.not_planned.items()],
    }


def show_progress(output: Output, results: Results, batch: Batch) -> None:
    study, pid = results.study, batch.pid
    state = f"running as process {pid}" if pid else "complete" if results.progress == study.target else "not running"
    log = f"; its log is {results.task.project.shorten(batch.log)}" if batch.log and pid else ""
    output.say(f"[{results.progress}/{study.target}] {study.id}: {state}{log}", "bold")


def show_so_far(output: Output, results: Results) -> None:
    """Correctness stands beside every other figure, and cells stay in their declared order."""
    task = results.task
    correctness = task.correctness
    others = [outcome for outcome in task.outcomes if outcome != correctness and results.figures(outcome)]

    def row(cell: Cell, outcomes: Sequence[Outcome]) -> list[object]:
        figures = (results.figures(outcome).get(cell) for outcome in outcomes)
        note = "an observation: too few runs to rank" if results.counted[cell] and cell not in results.full else ""
        return [cell.label, len(results.counted[cell]), *(with_spread(f) if f else "–" for f in figures), note]

    for start in range(0, max(1, len(others)), _OUTCOMES_SIDE_BY_SIDE):
        shown = [correctness, *others[start : start + _OUTCOMES_SIDE_BY_SIDE]]
        output.say()
        header = ["cell", ">finished", *(f">{outcome.name}" for outcome in shown), ""]
        output.table(header, (row(cell, shown) for cell in results.study.cells), "  ")
    for caution in results.cautions():
        output.say(f"[note] {caution}", "yellow")


def show_results(output: Output, results: Results) -> None:
    study = results.study
    for outcome in () if output.json else results.task.outcomes:
        if figures := results.figures(outcome):
            output.say(f"\n{outcome.heading}", "bold")
            rows = ([c.label, f.n, with_spread(f), span(f.interval, outcome, f.mean)] for c, f in figures.items())
            output.table(["cell", ">n", ">mean ± σ", ">95% interval"], rows, "  ")
    output.say("\nCoverage", "bold")
    coverage = ([c.label, len(results.counted[c]), results.n_ok(c), results.coverage(c)] for c in study.cells)
    output.table(["cell", ">n", ">n_ok", "status"], coverage, "  ")
    for caution in results.cautions():
        output.warn(f"[warn] {caution}")
    if not any(results.matched.values()):
        output.warn("[warn] No run matches any cell. Names must be exactly as the runs have them.")
    if short := len(study.cells) - len(results.full):
        output.warn(f"[warn] Below min_replicates: {counted(short, 'cell')}. See `assay study plan {study.id}`.")


def results_document(results: Results, *also: Outcome) -> dict[str, Any]:
    def cell_document(cell: Cell) -> dict[str, Any]:
        outcomes = [*results.task.outcomes, *also]
        return {
            "factors": cell.factors,
            "n": len(results.counted[cell]),
            "n_ok": results.n_ok(cell),
            "left_out": [{"run": row.id, "reason": row.left_out} for row in results.matched[cell] if row.left_out],
            "full": cell in full,
            "outcomes": {outcome.name: _figure_document(results.figures(outcome).get(cell)) for outcome in outcomes},
        }

    full = set(results.full)
    return {"id": results.study.id, "cells": [cell_document(cell) for cell in results.study.cells]}


def _figure_document(figure: Figure | None) -> dict[str, Any]:
    if figure is None:
        return {"n": 0, "mean": None, "std": None, "ci": None}
    hits = dict(zip(("numerator", "denominator"), figure.hits, strict=True)) if figure.hits else {}
    return {"n": figure.n, "mean": figure.mean, "std": figure.std, "ci": figure.interval, **hits}


def _estimate(fill: Fill, cost: Decimal | None) -> str:
    time = duration(planning.wall_clock(fill))
    return f"Estimate: cost {dollars(cost)}; time {time}, running {planning.at_once(fill)} at once."
