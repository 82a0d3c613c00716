"""What changed in findings.md, and what a check of it found."""

from pathlib import Path
from typing import Any

from assay.study.findings.effects import Effect
from assay.study.findings.revision import Revision
from assay.text import counted
from assay.views.output import Output


def show_surprises(output: Output, revision: Revision) -> None:
    for surprise in revision.surprises:
        runs = counted(len(revision.results.counted[surprise.cell]), "run")
        places = ", ".join(dict.fromkeys(fault.place for fault in surprise.faults))
        verdict = f"suspects {places}" if places else "found no fault"
        output.warn(f"[warn] {surprise.message} A spot-check of its {runs} {verdict}.")


def show_revision(output: Output, revision: Revision, *, copy: Path | None) -> None:
    shorten = revision.results.task.project.shorten
    for name in revision.added:
        output.say(f"[new ] {name} — {revision.findings[name]}")
    if revision.updated:
        output.say(f"[edit] {', '.join(revision.updated)}")
    if revision.removed:
        output.say(f"[gone] {', '.join(revision.removed)}")
    if revision.overwritten:
        output.warn(f"[warn] Edits to assay's tables were replaced: {', '.join(revision.overwritten)}.")
    if copy:
        output.say(f"The file as it was is in {shorten(copy)}.")
    for name in revision.contradicted:
        output.warn(f"[warn] The data no longer support {name}. It stands until you confirm with --remove {name}.")
    for note in (*revision.own_tables.stale, *revision.style_notes):
        output.warn(f"[warn] {note}")
    if revision.leads:
        output.say(f"{counted(len(revision.leads), 'lead')} for more runs to settle: {shorten(revision.todo_path)}")
    output.say(
        f"{shorten(revision.path)} has {counted(len(revision.findings), 'finding')}. Written — please review.", "bold"
    )


def show_check(output: Output, revision: Revision) -> None:
    own = revision.own_tables
    for complaint in revision.stale:
        output.warn(f"[err ] {complaint}", "red")
    for note in revision.style_notes:
        output.warn(f"[warn] {note}")
    if own.checked or own.unplaced:
        unplaced = f" {own.unplaced:,} more name no single cell and outcome, and were not checked." * bool(own.unplaced)
        output.say(f"Checked {counted(own.checked, 'figure')} in your own tables.{unplaced}")
    if own.stale and not revision.results.count_all:
        output.say("[note] Tables that count broken runs and unmeasured zeros are checked with --count-all.")
    if not revision.stale:
        output.say("No stale figure was found.", "bold")


def revision_document(revision: Revision) -> dict[str, Any]:
    return {
        "path": revision.results.task.project.shorten(revision.path),
        "rule": revision.rule,
        "findings": [{"id": name, "title": title} for name, title in revision.findings.items()],
        **{change: getattr(revision, change) for change in ("added", "updated", "contradicted", "removed")},
        "comparisons": revision.analysis.comparisons,
        "effects": [_effect(effect) | {"holds": effect.holds} for effect in revision.analysis.strongest],
        "leads": [_effect(lead.effect) | {"replicates": lead.replicates} for lead in revision.leads],
        "spot_checks": [{"message": one.message, "faults": one.faults} for one in revision.surprises],
    }


def _effect(effect: Effect) -> dict[str, Any]:
    contrast = effect.contrast
    figures = {"difference": contrast.difference, "ci": contrast.interval, "sigma": contrast.sigma}
    return effect.claim | figures | {"p_value": effect.p_value}
