"""The results of the versus commands other than the report: essays, status, fan-outs and calibrations."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from assay.files.charts import Chart, Point
from assay.llm.messages import Json
from assay.money import dollars, total
from assay.text import counted
from assay.versus.batches import SequentialResult
from assay.versus.essays import Essay
from assay.versus.fan_out import FanOut
from assay.versus.imports import Import
from assay.versus.reporting.calibration import Calibration, JudgeAccuracy
from assay.versus.reporting.staleness import Staleness
from assay.views.formats import number, percent, share_range
from assay.views.output import Output
from assay.views.page import PageSection, ResultPage

_CHANGES = ("added", "updated", "unchanged", "dropped")


def essay_document(essay: Essay) -> Json:
    return {name: getattr(essay, name) for name in ("id", "source", "title", "words", "state", "baseline", "origin")}


def essays_page(essays: Sequence[Essay]) -> ResultPage:
    rows = [(essay.id, essay.state, f"{essay.words:,}", essay.baseline, essay.title) for essay in essays]
    notes = [] if essays else ["No essays. Add some with `assay versus add PATH`."]
    step = f"To read the first: assay versus essays {shlex.quote(essays[0].id)}" if essays else ""
    return ResultPage(
        "Essays", [PageSection("", ["essay", "state", ">words", "original", "title"], rows, notes)], next_step=step
    )


def import_document(result: Import) -> Json:
    changes = {change: [essay.id for essay in getattr(result, change)] for change in _CHANGES}
    problems = {"warnings": result.warnings, "errors": result.errors}
    return {"essays": list(map(essay_document, result.essays))} | changes | problems


def show_import(output: Output, result: Import, *, dry_run: bool = False) -> None:
    rows = [
        (f"would be {change}" if dry_run else change, essay.id, f"{essay.words:,}", essay.title)
        for change in _CHANGES
        for essay in getattr(result, change)
    ]
    if rows:
        output.table(["", "essay", ">words", "title"], rows)
    for warning in result.warnings:
        output.warn(f"[note] {warning}")
    for error in result.errors:
        output.warn(f"[err ] {error}", "red")


def next_steps(project: Path) -> PageSection:
    commands = [
        "assay runs   # list the runs; `assay trace ID` shows every call of one",
        "assay versus export judgments --format csv   # take the verdicts elsewhere",
        "assay versus run PATH --model MODEL --orch draft_and_edit --dry-run   # price another study",
    ]
    return PageSection(f"To try next, in {project}:", notes=commands)


def status_page(status: Staleness) -> ResultPage:
    notes = [
        f"{name}: {', '.join(f'{n:,} {state}' for state, n in counts.items()) or 'none'}"
        for name, counts in (("Essays", status.essays), ("Continuations", status.texts))
    ]
    notes.append(f"Judgments: {status.judgments:,}")
    if not status.stale:
        verdict = "Everything is current." if status.essays else "Add essays with `assay versus add PATH`."
        step = "For the results: assay versus report" if status.judgments else ""
        return ResultPage("Status", [PageSection("", notes=[*notes, verdict])], next_step=step)
    stale = f"{counted(status.stale_texts, 'continuation')} and {counted(status.stale_judgments, 'judgment')}"
    warning = f"STALE: {stale} refer to old essay text or an old rubric, and are left out of reports."
    remedy = PageSection("To replace them, run these in the project's folder:", notes=status.commands)
    return ResultPage("Status", [PageSection("", notes=notes, warnings=[warning]), remedy])


def fan_out_document(fan_out: FanOut) -> Json:
    variants: list[Json] = [
        {name: getattr(entry.variant, name) for name in ("name", "description", "changes", "is_baseline")}
        | {"source_id": entry.source_id, "command": entry.command, "cmd": shlex.split(entry.command)}
        | {"cost_alone_usd": fan_out.cost_alone(entry)}
        for entry in fan_out.entries
    ]
    alone = total(one["cost_alone_usd"] for one in variants)
    return {"variants": variants, "cost_alone_usd": alone, "warnings": fan_out.warnings}


def fan_out_page(document: Json, *, dry_run: bool) -> ResultPage:
    """From `fan_out_document`, with the keys of every command that spends."""
    variants = document["variants"]
    rows = [(v["name"], v["source_id"], ", ".join(v["changes"]) or "–", dollars(v["cost_alone_usd"])) for v in variants]
    sections = [PageSection("", ["variant", "source id", "changes", ">cost alone"], rows)]
    if dry_run:
        sections.append(PageSection("Each alone:", notes=[one["command"] for one in variants]))
    elif document["runs"] and document["done"] == document["planned"]:
        alone, paid = dollars(document["cost_alone_usd"]), dollars(document["cost_usd"])
        saving = f"Run apart, with nothing shared or cached, they cost {alone}. This paid {paid}."
        sections.append(PageSection("", notes=[saving]))
    return ResultPage("Fan-out", sections)


def sequential_page(results: Sequence[SequentialResult], names: Mapping[str, str]) -> ResultPage:
    rows = []
    for one in results:
        undecided = "not settled" if one.n_essays_left else "not settled, and out of essays"
        verdict = f"settled: {names.get(one.winner, one.winner)}" if one.winner else undecided
        who = (names.get(source, source) for source in (one.source_id, one.opponent, one.judge))
        rows.append([*who, one.dimension, percent(one.win_rate), one.n_essays, one.n_essays_left, verdict])
    warnings = [
        f"Each side has at most a {one.alpha:.2%} chance of being wrongly named the winner. "
        "Stopping early exaggerates win rates."
        for one in results[:1]
    ]
    header = ["contestant", "against", "judge", "dimension", ">win rate", ">essays", ">not judged", "verdict"]
    return ResultPage("Comparisons", [PageSection("", header, rows, warnings=warnings)])


def calibration_page(calibration: Calibration) -> ResultPage:
    def row(one: JudgeAccuracy) -> list[object]:
        accuracy = [f"{one.accuracy:.1%}", share_range(one.accuracy_ci), f"{one.order_consistency:.1%}"]
        return [one.judge, one.n, *accuracy, number(one.kappa), number(one.kappa_swapped), one.n_no_verdict]

    header = [
        "judge",
        ">pairs",
        ">accuracy",
        ">95% interval",
        ">orders agree",
        ">kappa",
        ">kappa swapped",
        ">no verdict",
    ]
    notes = ["Accuracy is over both orders, and a missing verdict is wrong."]
    if calibration.n_unjudged:
        notes.append(f"Left out: {counted(calibration.n_unjudged, 'pair')} not yet judged. Run the same command again.")
    if calibration.n_other_rubric:
        notes.append(f"Another text of the rubric was in use for {counted(calibration.n_other_rubric, 'gold label')}.")
    points = [Point(one.judge, one.accuracy, one.accuracy_ci) for one in calibration.overall]
    charts = [Chart("accuracy against gold", points, 0.5, is_share=True)] if points else []
    sections = [PageSection("Judges against gold", header, list(map(row, calibration.overall)), notes, charts=charts)]
    if len(groups := dict.fromkeys(one.group for one in calibration.judges)) > 1:
        ranked = sorted(calibration.judges, key=lambda one: -one.accuracy)
        for group in groups:
            sections.append(
                PageSection(f"Group: {group or 'none'}", header, [row(s) for s in ranked if s.group == group])
            )
    return ResultPage("Calibration", sections, answer=_most_accurate(calibration.overall))


def _most_accurate(judges: Sequence[JudgeAccuracy]) -> PageSection | None:
    if not judges:
        return None
    best = max(judges, key=lambda one: one.accuracy)
    lead = f"The highest of {len(judges)} accuracies: " if len(judges) > 1 else ""
    evidence = f"95% interval {share_range(best.accuracy_ci)}, on {counted(best.n, 'pair')}"
    sentence = f"{lead}{best.judge} agrees with gold {best.accuracy:.1%} of the time ({evidence})."
    return PageSection("Verdict", notes=[sentence])
