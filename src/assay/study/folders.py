"""Finding a project's studies, opening each with its task, and saying how far along it is."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from assay.config import CONFIG_FILE, Project
from assay.errors import UsageError, expand_id
from assay.study.batch import BatchLock
from assay.study.findings.document import FindingsFile
from assay.study.frontmatter import EVAL_PATH, declared_id, read_study, registered_tasks
from assay.study.results import StudyResults
from assay.study.source import STALE, RunSource, StudyContext

if TYPE_CHECKING:
    from assay.engine.lab import Lab

_RESEARCH = "research"

StudyState = Literal["closed", "running", "needs runs", "needs findings", "answered"]


@dataclass(frozen=True)
class StudyStatus:
    """How far along a study is. All of it is worked out from its runs and findings, except `closed`."""

    id: str
    question: str
    folder: str
    state: StudyState
    closed: str | None
    cells: int
    cells_full: int
    min_replicates: int
    target_runs: int
    missing: int
    findings: int
    runs_newer_than_findings: int
    stale_runs: int
    """Those that no longer count, as their task or workflow has changed."""
    unreadable_runs: int
    """In all of the project, since nothing says which study a damaged run belongs to."""


@dataclass(frozen=True)
class InvalidStudy:
    id: str
    error: str
    state: str = "invalid"


class StudyFolders:
    """The studies under research/. The database is opened only for one whose runs are in it."""

    def __init__(self, project: Project, open_lab: Callable[[], "Lab"]) -> None:
        self._project = project
        self._research = self._root_above(project.root) / _RESEARCH
        open_lab = cache(open_lab)
        self._context = cache(lambda root: StudyContext(project, root, open_lab))
        self._unreadable: list[str] = []

    def find(self, rq: str) -> list[Path]:
        """The folders that an id or a path names. The first is the one to use."""
        path = Path(rq).expanduser()
        folder = path.parent if path.name == "README.md" else path
        if (folder / "README.md").is_file():
            return [folder.resolve()]
        if "/" in rq:
            raise UsageError(f"There is no {folder / 'README.md'}.")
        try:
            if not self._ids:
                raise UsageError(f"There is no study: no README.md under {_RESEARCH}/ has frontmatter with an id.")
            return self.with_id(rq)
        except UsageError as error:
            raise UsageError(" ".join([str(error), *self._unreadable])) from error

    def with_id(self, study_id: str) -> list[Path]:
        wanted = expand_id("study", study_id, self._ids.values())
        return [folder for folder, found in self._ids.items() if found == wanted]

    def open(self, folder: Path) -> RunSource:
        study, context = read_study(folder), self._context(self._root_above(folder))
        if EVAL_PATH.fullmatch(study.task):
            from assay.study.eval_runs import SavedEvalRuns

            return SavedEvalRuns(study, context)
        source: RunSource = registered_tasks()[study.task].load()(study, context)
        return source

    def statuses(self) -> tuple[list[StudyStatus], list[InvalidStudy]]:
        """One study that cannot be read does not hide the others."""
        statuses, invalid = [], []
        for folder in (folder for folder in self._ids if not self._is_archived(folder)):
            try:
                statuses.append(status_of(StudyResults(self.open(folder))))
            except UsageError as error:
                invalid.append(InvalidStudy(self._ids[folder], str(error)))
        return statuses, invalid

    @cached_property
    def _ids(self) -> dict[Path, str]:
        """By folder, with the archived ones last."""
        ids = {}
        for readme in sorted(self._research.rglob("README.md"), key=lambda path: (self._is_archived(path), path)):
            try:
                ids[readme.parent] = declared_id(readme)
            except UsageError as error:
                self._unreadable.append(str(error))
        return {folder: found for folder, found in ids.items() if found}

    def _is_archived(self, path: Path) -> bool:
        return any(part.startswith("_") for part in path.relative_to(self._research).parts)

    def _root_above(self, folder: Path) -> Path:
        """A lab that is older than assay has no settings file to mark it."""
        roots = (up for up in (folder, *folder.parents) if (up / CONFIG_FILE).is_file() or (up / _RESEARCH).is_dir())
        return next(roots, self._project.root)


def status_of(results: StudyResults) -> StudyStatus:
    study, project = results.study, results.source.project
    file = FindingsFile.read(study.findings_file)
    newer = _runs_newer_than(file, results)
    missing = study.target - results.progress
    conditions: dict[StudyState, object] = {
        "running": BatchLock(project, study.id).pid,
        "closed": study.closed,
        "needs runs": missing,
        "needs findings": newer or not file.parts,
    }
    return StudyStatus(
        id=study.id,
        question=study.question,
        folder=project.shorten(study.folder),
        state=next((state for state, holds in conditions.items() if holds), "answered"),
        closed=study.closed,
        cells=len(study.cells),
        cells_full=len(results.full),
        min_replicates=study.min_replicates,
        target_runs=study.target,
        missing=missing,
        findings=len(file.findings),
        runs_newer_than_findings=newer,
        stale_runs=_stale_runs(file, results),
        unreadable_runs=len(results.source.unreadable),
    )


def _stale_runs(file: FindingsFile, results: StudyResults) -> int:
    """After an eval is edited, its old runs match no cell. They are then counted from the number in findings.md."""
    if stale := results.left_out[STALE]:
        return stale
    before = file.facts.get("runs")
    lost = before - sum(map(len, results.matched.values())) if isinstance(before, int) else 0
    return max(0, min(lost, results.study.target - results.progress))


def _runs_newer_than(file: FindingsFile, results: StudyResults) -> int:
    """The runs that ended after the findings, or else as many as have joined the study since."""
    rows, facts = results.rows, file.facts
    if not file.parts:
        return len(rows)
    # A checkout resets the file's time, so that serves only for findings that assay has not written.
    until = datetime.fromtimestamp(results.study.findings_file.stat().st_mtime, UTC)
    with suppress(ValueError):
        until = datetime.fromisoformat(str(facts.get("until"))).astimezone(UTC)
    joined = len(rows) - facts["runs"] if isinstance(facts.get("runs"), int) else 0
    return max(joined, sum(row.ended is not None and row.ended > until for row in rows))
