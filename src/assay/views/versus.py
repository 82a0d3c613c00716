"""Essays and status."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from assay.text import counted
from assay.versus.essays import Essay
from assay.versus.importing import Import
from assay.versus.staleness import Status
from assay.versus.workspaces import Grounds
from assay.views.output import Output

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
        "assay versus run PATH --model MODEL --orch draft_and_edit --dry-run": "price another study",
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


def show_grounds(output: Output, grounds: Grounds) -> None:
    for note in grounds.notes:
        output.say(f"[note] {note}")
