"""Essays, status and the report."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from assay.cli.output import Output, percent
from assay.money import dollars
from assay.text import counted
from assay.versus.essays import HUMAN, Essay
from assay.versus.importing import Import
from assay.versus.reporting import Contestant, JudgeSummary, Matchup, Report
from assay.versus.staleness import Status

_FEW_ESSAYS = 10
_CHANGES = ("added", "updated", "unchanged", "dropped")


def essay_document(essay: Essay) -> dict[str, Any]:
    return {name: getattr(essay, name) for name in ("id", "source", "title", "words", "state", "baseline", "origin")}


def import_document(result: Import) -> dict[str, Any]:
    changes = {change: [essay.id for essay in getattr(result, change)] for change in _CHANGES}
    return {
        "essays": list(map(essay_document, result.essays)),
        **changes,
        "warnings": result.warnings,
        "errors": result.errors,
    }


def show_import(output: Output, result: Import) -> None:
    rows = [
        (change, essay.id, f"{essay.words:,}", essay.title) for change in _CHANGES for essay in getattr(result, change)
    ]
    if rows:
        output.table(["", "essay", ">words", "title"], rows)
    for warning in result.warnings:
        output.warn(f"[note] {warning}")
    for error in result.errors:
        output.warn(f"[err ] {error}", "red")


def show_essays(output: Output, essays: Sequence[Essay]) -> None:
    if output.json:
        output.document(list(map(essay_document, essays)))
    elif essays:
        rows = [(essay.id, essay.state, f"{essay.words:,}", essay.baseline, essay.title) for essay in essays]
        output.table(["essay", "state", ">words", "original", "title"], rows)
    else:
        output.say("No essays. Add some with `assay versus add PATH`.")


def show_essay(output: Output, essay: Essay) -> None:
    if output.json:
        output.document(essay_document(essay) | {"text": essay.text})
    else:
        output.say(f"# {essay.title}\n\n{essay.text}")


def show_next_steps(output: Output, project: Path) -> None:
    output.say(f"\nTo try next, in {project}:", "bold")
    suggestions = {
        "assay runs": "list the runs; `assay trace ID` shows every call of one",
        "assay versus export judgments --format csv": "take the verdicts elsewhere",
        "assay versus run YOUR/ESSAYS --model sonnet --orch draft_and_edit --dry-run": "price a real study",
    }
    for command, purpose in suggestions.items():
        output.say(f"  {command}   # {purpose}")


def show_status(output: Output, status: Status) -> None:
    for name, counts in (("Essays", status.essays), ("Continuations", status.texts)):
        output.say(f"{name}: {', '.join(f'{n:,} {state}' for state, n in counts.items()) or 'none'}")
    output.say(f"Judgments: {status.judgments:,}")
    if not status.stale:
        output.say("Everything is current." if status.essays else "Add essays with `assay versus add PATH`.", "green")
        return
    stale = f"{counted(status.stale_texts, 'continuation')} and {counted(status.stale_judgments, 'judgment')}"
    output.say(f"\nSTALE: {stale} refer to old essay text or an old rubric, and are left out of reports.", "red")
    output.say("To replace them, run these in the project's folder:")
    for command in status.commands:
        output.say(f"  {command}")


def show_report(output: Output, report: Report) -> None:
    if output.json:
        output.document(report)
        return
    if not report.contestants:
        output.say("Nothing to report. `assay versus complete --model M` writes continuations.")
        return
    many_labels = len({contestant.prefix_label for contestant in report.contestants}) > 1
    _show_matchups(output, "Against the original", report.vs_human, many_labels)
    _show_matchups(output, "Head to head", report.head_to_head, many_labels)
    output.say(f"\nContestants, on {counted(report.n_essays, 'essay')}", "bold")
    header = ["contestant", ">complete", "not paired", ">words", ">length error", ">cost each", "settings"]
    output.table(header, [_contestant_row(contestant, many_labels) for contestant in report.contestants], "  ")
    if report.judges:
        output.say("\nJudges", "bold")
        header = ["judge", "dimension", ">judgments", ">no verdict", ">chose first shown", ">cost a pair"]
        output.table(header, map(_judge_row, report.judges), "  ")
    output.say()
    for note in _notes(report):
        output.say(note)


def _show_matchups(output: Output, title: str, matchups: Sequence[Matchup], many_labels: bool) -> None:
    for (dimension, judge, label), group in groupby(matchups, lambda m: (m.dimension, m.judge, m.prefix_label)):
        output.say(f"\n{title}: {dimension}, judged by {judge}" + f", prefix {label}" * many_labels, "bold")
        rows = list(group)
        header = ["contestant", "against", ">win rate", ">95% interval", "judged", ">essays", ">orders agree", "winner"]
        output.table(header, map(_matchup_row, rows), "  ")
        for row in rows:
            if row.n_shared < row.n_judged:
                shared = f"{percent(row.shared_win_rate)} on the {counted(row.n_shared, 'pair')} that all judges share"
                output.say(f"  {row.source_id}: {shared}", "dim")


def _matchup_row(matchup: Matchup) -> list[object]:
    return [
        matchup.source_id,
        matchup.opponent,
        percent(matchup.win_rate),
        f"{percent(matchup.ci[0])} to {percent(matchup.ci[1])}" if matchup.ci else "–",
        f"{matchup.n_judged} of {matchup.n_pairs}",
        matchup.n_essays,
        percent(matchup.order_consistency),
        matchup.winner or ("not settled" if matchup.n_judged else "–"),
    ]


def _contestant_row(contestant: Contestant, many_labels: bool) -> list[object]:
    left_out = contestant.not_paired | {"unwritten": contestant.n_unwritten}
    return [
        contestant.source_id + f" ({contestant.prefix_label})" * many_labels,
        f"{contestant.n_complete} of {contestant.n_texts + contestant.n_unwritten}",
        ", ".join(f"{n} {outcome}" for outcome, n in left_out.items() if n) or "–",
        "–" if contestant.mean_words is None else f"{contestant.mean_words:,.0f}",
        percent(contestant.length_error, signed=True),
        dollars(contestant.cost_per_text_usd),
        " ".join(f"{knob}={value}" for knob, value in contestant.knobs.items()),
    ]


def _judge_row(judge: JudgeSummary) -> list[object]:
    counts = [judge.n_judgments, judge.n_no_verdict]
    return [judge.judge, judge.dimension, *counts, percent(judge.first_shown_rate), dollars(judge.cost_per_pair_usd)]


def _notes(report: Report) -> list[str]:
    notes = []
    for one in report.contestants:
        if one.also_known_as:
            notes.append(
                f"{one.source_id} includes {', '.join(one.also_known_as)}: other code, same settings and exchanges."
            )
        if one.branch_of_exchange:
            notes.append(f"{one.source_id} is a branch, from a fork of exchange {one.branch_of_exchange[:8]}.")
        if one.n_flawed:
            notes.append(f"{one.source_id} went on after a bad reply in {counted(one.n_flawed, 'run')}.")
        if one.mixed_settings:
            notes.append(f"{one.source_id} mixes texts from different model settings. Run `complete` on every essay.")
    if not report.judges:
        return [*notes, "Nothing is judged yet. Run `assay versus judge --model M`."]
    if baselines := sorted({matchup.opponent for matchup in report.vs_human} - {HUMAN}):
        notes.append(f"Originals shown as {' or '.join(baselines)} are not human: their front matter names them so.")
    if kin := sorted({matchup.judge for matchup in report.vs_human + report.head_to_head if matchup.same_family}):
        notes.append(f"{', '.join(kin)} judged its own family of models, which judges tend to favour.")
    if any(judge.reads_logprobs for judge in report.judges):
        notes.append(
            "Log-probability verdicts cancel position bias across the two orders; 'orders agree' is before that."
        )
    if any(judge.model == "local" for judge in report.judges):
        notes.append("So small a model as `local` shows the method, not a finding.")
    if report.n_essays < _FEW_ESSAYS:
        notes.append("A winner is named when the whole interval is on one side of 50%, which takes at least 4 essays.")
    return notes
