"""A study's status, plan, progress, results and changes to its findings."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from assay.files import write_text
from assay.files.charts import Chart, Point, write_chart
from assay.files.markdown import escaped
from assay.files.tables import as_csv
from assay.money import dollars
from assay.study.checks import located, routes_of
from assay.study.design import Cell, Measure, Problem
from assay.study.figures import CellFigure, duration, span, with_spread
from assay.study.folders import InvalidStudy, StudyStatus
from assay.study.results import StudyResults
from assay.study.source import MissingRuns, RunSource
from assay.text import MARKS, counted
from assay.views.formats import as_markdown, show_page
from assay.views.output import Output
from assay.views.page import Badge, PageLink, PageSection, Paragraph, ResultPage

if TYPE_CHECKING:  # These are slow to load.
    from assay.katas.study.reanalysis import Reanalysed
    from assay.study.findings.effects import Effect
    from assay.study.findings.update import FindingsUpdate

_OUTCOMES_SIDE_BY_SIDE = 4
_ESCAPE = re.compile(r"\\(.)")  # Markdown's.
_BADGES = {"answered": "done", "ok": "done", "running": "running", "closed": "plain"}


def badge(state: str) -> Badge:
    return Badge(state, _BADGES.get(state, "stopped"))


def statuses_page(statuses: Sequence[StudyStatus], invalid: Sequence[InvalidStudy]) -> ResultPage:
    header = ["study", "state", ">full cells", ">missing", ">findings", ">newer runs", "folder"]
    rows = [
        [link, badge(s.state), f"{s.cells_full}/{s.cells}", s.missing, s.findings, s.runs_newer_than_findings, s.folder]
        for s, link in ((one, PageLink(one.id, f"/studies/{quote(one.id)}")) for one in statuses)
    ]
    warnings = [f"{one.id}: {one.error}" for one in invalid]
    warnings += [f"{one.id}: {stale_note(one)}" for one in statuses if one.stale_runs]
    if (worst := max(statuses, key=lambda one: one.unreadable_runs, default=None)) and worst.unreadable_runs:
        damaged = counted(worst.unreadable_runs, "damaged run")
        warnings.append(f"Not counted: {damaged}. See `assay study validate {worst.id}`.")
    none_yet = "There is no study yet. Each is a README.md with frontmatter, in a folder under research/."
    table = PageSection("", header, rows, [] if statuses or invalid else [none_yet], warnings=warnings)
    return ResultPage(
        "Studies", [table], next_step=next((f"Next: {one}" for one in map(next_command, statuses) if one), "")
    )


def stale_note(status: StudyStatus) -> str:
    return f"{counted(status.stale_runs, 'run')} became stale, as a task, a workflow or a model changed since."


def next_command(status: StudyStatus) -> str | None:
    """The one that takes the study further."""
    phases = {"running": "watch", "needs runs": "plan", "needs findings": "findings"}
    return f"assay study {phases[status.state]} {status.id}" if status.state in phases else None


def show_validation(
    output: Output, source: RunSource, status: StudyStatus, problems: Sequence[Problem]
) -> dict[str, Any]:
    """Returns its JSON."""
    if errors := [problem for problem in problems if problem.fatal]:
        for problem in errors:
            output.warn(f"[err ] {located(source, problem)}", "red")
        output.warn(f"{status.id} is not valid: {counted(len(errors), 'error')}.", "red")
    else:
        _show_valid(output, source, status)
    listed = [{"line": one.line, "message": one.message, "fatal": one.fatal} for one in problems]
    return {"valid": not errors, **vars(status), "routes": list(routes_of(source)), "problems": listed}


def _show_valid(output: Output, source: RunSource, status: StudyStatus) -> None:
    target = f"{status.cells} cells × min_replicates={status.min_replicates} = {status.target_runs} target runs"
    output.say(f"{status.id} validated: {status.folder}, {target}.", "bold")
    output.say(
        f"cells at min_replicates: {status.cells_full}/{status.cells} · findings: {status.findings} · "
        f"runs newer than findings: {status.runs_newer_than_findings}"
    )
    for name, route in routes_of(source).items():
        credentials = f"{route.folder} profile" if route.folder else route.variable
        output.say(f"[{name.capitalize()} routing required{f' — using {credentials}' if credentials else ''}]")
    if status.stale_runs:
        output.say(stale_note(status), "yellow")
    if status.closed:
        output.say(f"Closed: {status.closed}")
    if command := next_command(status):
        output.next_step = f"Next: {command}"


def show_missing(
    output: Output, source: RunSource, missing: MissingRuns, cost: Decimal | None, path: str, *, written: bool
) -> dict[str, Any]:
    """Returns its JSON."""
    writing = f" → {'wrote' if written else 'would write'} {path}" if missing.runs or written else ""
    output.say(f"Cells: {len(source.study.cells)}, missing runs: {len(missing.runs)}{writing}", "bold")
    if missing.runs:
        header, entries = list(source.describe(source.study.cells[0])), dict(missing.runs)
        counts = Counter(cell for cell, _ in missing.runs)
        output.table([*header, ">runs"], ([*map(entries[cell].get, header), n] for cell, n in counts.items()), "  ")
        time = duration(missing.wall_clock())
        output.say(f"Estimate: cost {dollars(cost)}; time {time}, running {missing.at_once()} at once.")
    for reason, cells in Counter(missing.not_planned.values()).items():
        output.say(f"[note] Not planned: {counted(cells, 'cell')}, as {reason}.", "yellow")
    return {
        "id": source.study.id,
        "cells": len(source.study.cells),
        "missing": len(missing.runs),
        "estimate_usd": cost,
        "estimate_seconds": missing.seconds,
        "runs": [entry for _, entry in missing.runs],
        "not_planned": [{"factors": cell.factors, "reason": reason} for cell, reason in missing.not_planned.items()],
        "path": path,
        "written": written,
    }


def show_reanalysed(output: Output, one: "Reanalysed") -> None:
    if one.state == "failed":
        output.say(f"[err ] {one.run}: {one.detail}", "red")
    elif one.state == "measured":
        output.say(f"[done] {one.run}")


def show_reanalysis(output: Output, study_id: str, runs: Sequence["Reanalysed"]) -> dict[str, Any]:
    """Returns its JSON."""
    words = {"measured": "measured", "current": "up to date", "skipped": "with nothing to measure", "failed": "failed"}
    counts = {state: sum(one.state == state for one in runs) for state in words}
    output.say(", ".join(f"{n:,} {words[state]}" for state, n in counts.items()) + ".", "bold")
    if counts["measured"]:
        output.say(f"The earlier values are in each folder's earlier-metrics/. Next: assay study aggregate {study_id}")
    return {**counts, "runs": runs}


def progress_page(results: StudyResults) -> ResultPage:
    """Correctness stands beside every other figure, and cells stay in their declared order."""
    correctness, full = results.source.correctness, set(results.full)
    others = [outcome for outcome in results.source.outcomes if outcome != correctness and results.figures(outcome)]

    def row(cell: Cell, outcomes: Sequence[Measure]) -> list[object]:
        figures = (results.figures(outcome).get(cell) for outcome in outcomes)
        note = "an observation: too few runs to rank" if results.counted[cell] and cell not in full else ""
        return [cell.label, len(results.counted[cell]), *(with_spread(f) if f else "–" for f in figures), note]

    sections = []
    for start in range(0, max(1, len(others)), _OUTCOMES_SIDE_BY_SIDE):
        shown = [correctness, *others[start : start + _OUTCOMES_SIDE_BY_SIDE]]
        header = ["cell", ">finished", *(f">{outcome.name}" for outcome in shown), ""]
        sections.append(PageSection("So far", header, [row(cell, shown) for cell in results.study.cells]))
    return ResultPage(results.study.id, [*sections, PageSection("", warnings=results.caveats())])


def result_warnings(results: StudyResults) -> Iterator[str]:
    study = results.study
    if results.count_all:
        yield "Every matched run is counted, broken ones too, with its values as they are stored."
    yield from results.input_warnings()
    yield from results.caveats()
    if not any(results.matched.values()):
        yield "No run matches any cell. Names must be exactly as the runs have them."
    if short := len(study.cells) - len(results.full):
        yield f"Below min_replicates: {counted(short, 'cell')}. See `assay study plan {study.id}`."


def results_page(results: StudyResults, *, for_file: bool = False) -> ResultPage:
    """The first section has every warning. summary.md has a column for each part of a cell and of a figure."""
    study, source = results.study, results.source
    names = {cell: source.describe(cell) if for_file else {"cell": cell.label} for cell in study.cells}
    header = list(names[study.cells[0]])
    matched = counted(sum(map(len, results.matched.values())), "matched run")
    counts = f"{counted(len(study.cells), 'cell')} · {matched} · min_replicates: {study.min_replicates}"
    sections = [
        PageSection("", notes=[counts], warnings=list(result_warnings(results))),
        coverage_section(results, lambda cell: [*names[cell].values()], header),
        *totals_section(results, source.outcomes),
        *([PageSection("Outcomes")] if for_file else []),
    ]
    level = 3 if for_file else 2
    for name in study.outcomes:
        if (outcome := source.glossary.get(name)) is None or not (figures := results.figures(outcome)):
            note = "No run has a value for it." if outcome else "There is no outcome of this name."
            sections.append(PageSection(name, notes=[note], level=level))
            continue
        columns = {c: _exact(f, results.count_all) if for_file else rounded(f) for c, f in figures.items()}
        order = sorted(figures, key=lambda cell: [*names[cell].values()]) if for_file else list(figures)
        points = [Point(c.label, f.mean, f.interval, observations=[*f.samples.values()]) for c, f in figures.items()]
        file_name = re.sub(rf"[^\w{MARKS}-]", "_", name)
        section = PageSection(
            name if for_file else outcome.heading,
            [*header, *(f">{column}" for column in columns[order[0]])],
            [[*names[cell].values(), *columns[cell].values()] for cell in order],
            level=level,
            charts=[Chart(outcome.heading, points)],
            chart_file=f"charts/{file_name}.svg",
        )
        sections.append(section)
    return ResultPage(f"{study.id} — Summary", sections)


def coverage_section(
    results: StudyResults, naming: Callable[[Cell], list[object]], header: Sequence[str] = ("cell",)
) -> PageSection:
    rows = [
        [*naming(cell), len(own), results.n_ok(cell), badge(results.coverage(cell))]
        for cell, own in results.counted.items()
    ]
    return PageSection("Cell coverage", [*header, ">n", ">n_ok", "status"], rows)


def whole_study(update: "FindingsUpdate") -> ResultPage:
    """To share as one file: the answer, its caveats, the findings, and then every outcome."""
    results = update.results
    summary, *figures = results_page(results).sections
    opening = replace(summary, paragraphs=[Paragraph([update.answer], markdown=True)])
    findings = [
        PageSection(part.title.replace("`", ""), paragraphs=[Paragraph([part.body], markdown=True)])
        for part in update.file.findings.values()
    ]
    return ResultPage(results.study.id, [replace(opening, title=results.study.question), *findings, *figures])


def totals_section(results: StudyResults, outcomes: Sequence[Measure]) -> Iterator[PageSection]:
    if (totals := results.totals) and totals.rows:
        figures = [(cell, figure) for one in outcomes for cell, figure in totals.figures(one).items()]
        rows = [[figure.outcome.heading, cell.label, *rounded(figure).values()] for cell, figure in figures]
        tasks = results.source.tasks
        note = f"Over the {tasks} that every cell has run. Each counts once, so n is their number."
        yield PageSection(f"All {tasks}", ["outcome", "cell", ">n", ">mean ± σ", ">95% interval"], rows, [note])


def write_results(results: StudyResults) -> list[Path]:
    """Writes runs.csv, summary.md and charts/ beside the study's README."""
    study, source, page = results.study, results.source, results_page(results, for_file=True)
    own = [outcome.name for outcome in source.outcomes if outcome.kind != "rate"]
    header = list(dict.fromkeys([*source.columns(), *own, *(["left_out"] if results.left_out else [])]))
    rows = sorted((row for rows in results.matched.values() for row in rows), key=lambda row: row.id)
    write_text(study.folder / "runs.csv", as_csv(header, ({**row.values, "left_out": row.left_out} for row in rows)))
    title, _, body = as_markdown(page).partition("\n\n")
    generated = f"Generated: {datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    write_text(study.folder / "summary.md", "\n\n".join([title, f"_{escaped(study.question)}_", generated, body]))
    charts = {study.folder / one.chart_file: one.charts[0] for one in page.sections if one.charts}
    for path, chart in charts.items():
        write_chart(path, chart)
    return [study.folder / "runs.csv", study.folder / "summary.md", *charts]


def rounded(figure: CellFigure) -> dict[str, object]:
    interval = span(figure.interval, figure.outcome, figure.mean)
    return {"n": figure.n, "mean ± σ": with_spread(figure), "95% interval": interval}


def _exact(figure: CellFigure, count_all: bool) -> dict[str, object]:
    def number(value: float | None) -> str:
        if value is None:
            return "nan"
        # Two decimals would make a small cost look like none.
        return f"{value:.3g}" if abs(value) < 0.1 and not count_all else f"{round(value, 2):g}"

    kind, values = figure.outcome.kind, figure.samples.values()
    columns: dict[str, object] = {"n": figure.n}
    if kind in {"number", "fraction"}:
        spread = {"mean": figure.mean, "min": min(values), "max": max(values), "std": figure.std}
        columns |= {name: number(value) for name, value in spread.items()}
    if figure.hits and kind == "rate":
        correct, total = figure.hits
        columns |= {"correct": f"{correct:.0f}", "total": f"{total:.0f}", "rate_%": f"{round(100 * figure.mean, 1):g}"}
    elif figure.hits:
        columns |= {"match": f"{round(sum(values), 2):g}", "rate_%": round(100 * figure.mean)}
    ends = (f"{end:.0%}" if kind in {"share", "rate"} else number(end) for end in figure.interval or ())
    return columns | {"95% interval": " to ".join(ends) or "–"}


def results_document(results: StudyResults, *also: Measure) -> dict[str, Any]:
    outcomes, full = [*results.source.outcomes, *also], set(results.full)
    cells = [
        {
            "factors": cell.factors,
            "n": len(results.counted[cell]),
            "n_ok": results.n_ok(cell),
            "left_out": [{"run": row.id, "reason": row.left_out} for row in rows if row.left_out],
            "full": cell in full,
            "outcomes": {outcome.name: _figure_document(results.figures(outcome).get(cell)) for outcome in outcomes},
        }
        for cell, rows in results.matched.items()
    ]
    totals = {"totals": results_document(results.totals, *also)["cells"]} if results.totals else {}
    return {"id": results.study.id, "cells": cells, **totals}


def _figure_document(figure: CellFigure | None) -> dict[str, Any]:
    if figure is None:
        return {"n": 0, "mean": None, "std": None, "ci": None}
    hits = dict(zip(("numerator", "denominator"), figure.hits, strict=True)) if figure.hits else {}
    return {"n": figure.n, "mean": figure.mean, "std": figure.std, "ci": figure.interval, **hits}


def show_answer(output: Output, markdown: str) -> None:
    lines = _ESCAPE.sub(r"\1", markdown).splitlines()
    show_page(
        output, ResultPage("", [], answer=PageSection("Answer", paragraphs=[Paragraph([line]) for line in lines]))
    )


def show_update(output: Output, update: "FindingsUpdate", *, copy: Path | None) -> dict[str, Any]:
    """Returns its JSON."""
    shorten = update.results.source.project.shorten
    for name in update.added:
        output.say(f"[new ] {name} — {update.findings[name]}")
    if update.updated:
        output.say(f"[edit] {', '.join(update.updated)}")
    if update.removed:
        output.say(f"[gone] {', '.join(update.removed)}")
    if update.overwritten:
        output.warn(f"[warn] Edits to assay's tables were replaced: {', '.join(update.overwritten)}.")
    if copy:
        output.say(f"The file as it was is in {shorten(copy)}.")
    for name in update.contradicted:
        output.warn(f"[warn] The data no longer support {name}. It stands until you confirm with --remove {name}.")
    for note in (*update.own_tables.stale, *update.style_notes):
        output.warn(f"[warn] {note}")
    if update.leads:
        output.say(f"{counted(len(update.leads), 'lead')} for more runs to settle: {shorten(update.todo_path)}")
    findings = counted(len(update.findings), "finding")
    output.say(f"{shorten(update.path)} has {findings}. Written — please review.", "bold")
    show_answer(output, update.answer)
    return {
        "question": update.results.study.question,
        "answer": update.answer,
        "path": shorten(update.path),
        "rule": update.rule,
        "findings": [{"id": name, "title": title} for name, title in update.findings.items()],
        **{change: getattr(update, change) for change in ("added", "updated", "contradicted", "removed")},
        "comparisons": update.analysis.comparisons,
        "effects": [_effect_document(effect) | {"holds": effect.holds} for effect in update.analysis.strongest],
        "leads": [_effect_document(lead.effect) | {"replicates": lead.replicates} for lead in update.leads],
        "spot_checks": [{"message": shift.message, "faults": shift.faults} for shift in update.shifts],
    }


def show_check(output: Output, update: "FindingsUpdate") -> dict[str, Any]:
    """Returns its JSON."""
    own = update.own_tables
    for complaint in update.stale:
        output.warn(f"[err ] {complaint}", "red")
    for note in update.style_notes:
        output.warn(f"[warn] {note}")
    if own.checked or own.unplaced:
        unplaced = f" {own.unplaced:,} more name no single cell and outcome, and were not checked."
        output.say(f"Checked {counted(own.checked, 'figure')} in your own tables.{unplaced if own.unplaced else ''}")
    if own.stale and not update.results.count_all:
        output.say("[note] Tables that count broken runs and unmeasured zeros are checked with --count-all.")
    if not update.stale:
        output.say("No stale figure was found.", "bold")
    return {"stale": update.stale, "checked": own.checked, "unplaced": own.unplaced, "notes": update.style_notes}


def _effect_document(effect: "Effect") -> dict[str, Any]:
    contrast = effect.contrast
    figures = {"difference": contrast.difference, "ci": effect.interval, "sigma": contrast.sigma}
    return effect.claim | figures | {"p_value": effect.p_value}
