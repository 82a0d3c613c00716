"""A study's one batch: holding it, starting it in the background, and stopping it.

The lock is an open transaction on an empty SQLite file. The system lets go of that however its
holder ends, on every platform, and looking at it disturbs nobody.
"""

import json
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from signal import SIGTERM

from assay.config import STATE_FOLDER, Project
from assay.errors import AssayError, UsageError
from assay.files import read_end, read_text, write_text
from assay.study.source import MissingRuns, RunSource
from assay.text import counted

_POLL_SECONDS = 0.05
_STOP_SECONDS = 60
_LOG_BYTES = 1_000_000


def missing_runs(source: RunSource) -> MissingRuns:
    """A closed study lacks nothing."""
    missing = source.missing()
    return (
        MissingRuns([], 0, {cell: "the study is closed" for cell, _ in missing.runs})
        if source.study.closed
        else missing
    )


def plan_path(source: RunSource) -> Path:
    return source.context.root / "experiments" / "batch-plans" / f"{source.study.id.lower()}-fill.json"


def write_plan(source: RunSource, missing: MissingRuns) -> bool:
    """With nothing missing there is no new file, but an old one is emptied so that nobody runs it again."""
    path, study, runs = plan_path(source), source.study, [entry for _, entry in missing.runs]
    if not (runs or path.exists()):
        return False
    description = f"{counted(len(runs), 'run')} to bring {study.id} to min_replicates={study.min_replicates}"
    write_text(path, json.dumps({"name": path.stem, "description": description, "runs": runs}, indent=2) + "\n")
    return True


def state_folder(project: Project, study_id: str) -> Path:
    return project.root / STATE_FOLDER / "studies" / study_id


def stamp() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d_%H-%M-%S.%f}"


class BatchLock:
    def __init__(self, project: Project, study_id: str) -> None:
        self._id = study_id
        self._folder = state_folder(project, study_id)
        self._lock, self._pid = self._folder / "lock", self._folder / "pid"

    @property
    def running(self) -> bool:
        if not self._lock.exists():
            return False
        with closing(sqlite3.connect(self._lock, timeout=0)) as lock:
            try:
                lock.execute("PRAGMA schema_version")
            except sqlite3.OperationalError:
                return True
        return False

    @property
    def pid(self) -> int | None:
        with suppress(UsageError, ValueError):
            return int(read_text(self._pid)) if self.running else None
        return None

    @property
    def log(self) -> Path | None:
        """That of the last batch in the background. Each has its own, so none is overwritten."""
        return max(self._folder.glob("batch-*.log"), default=None)

    def refuse_if_running(self) -> None:
        if self.running:
            raise self._taken()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._lock, timeout=0.5)) as lock:
            try:
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                raise self._taken() from error
            write_text(self._pid, str(os.getpid()))
            try:
                yield
            finally:
                self._pid.unlink(missing_ok=True)

    def detach(self, arguments: Sequence[str]) -> tuple[int, Path]:
        """Run `assay` out of the terminal's reach. Returns its process and log, once its first run has begun."""
        log = self._folder / f"batch-{stamp()}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("xb") as file:
            command = [sys.executable, "-m", "assay", *arguments]
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        while True:
            exit_code, printed = child.poll(), read_end(log, _LOG_BYTES)
            if exit_code == 0 or (exit_code is None and "\n[run] " in printed):
                return child.pid, log
            if exit_code is not None:
                error = AssayError(f"The batch ended at once. From {log}:\n" + "\n".join(printed.splitlines()[-5:]))
                error.exit_code = max(exit_code, 1)
                raise error
            time.sleep(_POLL_SECONDS)

    def stop(self) -> int | None:
        """Returns the process that it stopped. Paid requests in flight get a few seconds to land."""
        if (pid := self.pid) is None:
            return None
        with suppress(ProcessLookupError):
            os.kill(pid, SIGTERM)
        if not self.ends_within(_STOP_SECONDS):
            raise AssayError(f"Process {pid} is still waiting for paid requests. Stop it again to abandon them.")
        return pid

    def ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.running and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return not self.running

    def _taken(self) -> UsageError:
        return UsageError(
            f"{self._id} has a batch running already. "
            f"Follow it with `assay study watch {self._id}`, or end it with `assay study stop {self._id}`."
        )
