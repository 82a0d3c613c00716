"""Where a study stands. That is read off its runs and its findings, and only `closed:` is declared."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from assay.errors import UsageError
from assay.study.batch import Batch
from assay.study.findings.document import Document
from assay.study.results import Results
from assay.study.shelf import Shelf

State = Literal["closed", "running", "needs runs", "needs findings", "answered"]


@dataclass(frozen=True)
class Standing:
    id: str
    folder: str
    state: State
    closed: str | None
    cells: int
    cells_full: int
    min_replicates: int
    target_runs: int
    missing: int
    findings: int
    runs_newer_than_findings: int
    unreadable_runs: int
    """In its pool. Which study a damaged run belongs to cannot be told."""


@dataclass(frozen=True)
class Broken:
    id: str
    error: str
    state: str = "invalid"


def survey(shelf: Shelf) -> tuple[list[Standing], list[Broken]]:
    """One study that cannot be read does not hide the others."""
    standings, broken = [], []
    for folder in (folder for folder in shelf.folders if not shelf.is_put_away(folder)):
        try:
            standings.append(standing_of(Results(shelf.open(folder))))
        except UsageError as error:
            broken.append(Broken(shelf.folders[folder], str(error)))
    return standings, broken


def standing_of(results: Results) -> Standing:
    study = results.study
    document = Document.read(study.findings_file)
    newer = _runs_not_covered(document, results)
    missing = study.target - results.progress
    conditions: dict[State, object] = {
        "running": Batch(results.task.project, study.id).running,
        "closed": study.closed,
        "needs runs": missing,
        "needs findings": newer or not document.sections,
    }
    return Standing(
        id=study.id,
        folder=results.task.project.shorten(study.folder),
        state=next((state for state, holds in conditions.items() if holds), "answered"),
        closed=study.closed,
        cells=len(study.cells),
        cells_full=len(results.full),
        min_replicates=study.min_replicates,
        target_runs=study.target,
        missing=missing,
        findings=len(document.findings),
        runs_newer_than_findings=newer,
        unreadable_runs=len(results.task.unreadable),
    )


def _runs_not_covered(document: Document, results: Results) -> int:
    """Runs that ended after the findings, or else as many as have joined the study since."""
    rows, facts = results.rows, document.overview.facts if document.overview else {}
    if not document.sections:
        return len(rows)
    # A checkout resets the file's time, so that serves only for findings that assay has not written.
    until = datetime.fromtimestamp(results.study.findings_file.stat().st_mtime, UTC)
    with suppress(ValueError):
        until = datetime.fromisoformat(str(facts.get("until"))).astimezone(UTC)
    joined = len(rows) - facts["runs"] if isinstance(facts.get("runs"), int) else 0
    return max(joined, sum(row.ended is not None and row.ended > until for row in rows))
