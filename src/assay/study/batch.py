"""A study's batch: the file that lists its runs, and the lock that allows one batch at a time."""

import json
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from signal import SIGTERM

from assay import processes
from assay.background import BackgroundCommand
from assay.config import STATE_FOLDER, Project
from assay.errors import AssayError, UsageError
from assay.files import write_text
from assay.study.source import MissingRuns, RunSource
from assay.text import counted

_POLL_SECONDS = 0.05
_STOP_SECONDS = 60


def missing_runs(source: RunSource) -> MissingRuns:
    missing = source.missing()
    if source.study.closed:
        return MissingRuns([], 0, not_planned={cell: "the study is closed" for cell, _ in missing.runs})
    return missing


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
    """The time, for a file's name."""
    return f"{datetime.now(UTC):%Y-%m-%d_%H-%M-%S.%f}"


class BatchLock:
    """Allows one batch at a time for a study. The system releases it even if its holder crashes.

    The holder's process is noted in a file beside it, for `watch` and `stop`.
    """

    def __init__(self, project: Project, study_id: str) -> None:
        self._project, self._folder = project, state_folder(project, study_id)
        self._holder_file = self._folder / "process.json"
        self._taken = UsageError(
            f"{study_id} has a batch running already. "
            f"Follow it with `assay study watch {study_id}`, or end it with `assay study stop {study_id}`."
        )

    @property
    def pid(self) -> int | None:
        """None if no batch is running."""
        with suppress(FileNotFoundError):
            pid, started = json.loads(self._holder_file.read_bytes())
            return pid if processes.is_running(pid, started) else None
        return None

    @property
    def log(self) -> Path | None:
        """That of the last batch in the background. Each has its own, so none is overwritten."""
        return max(self._folder.glob("batch-*/log"), default=None)

    def refuse_if_held(self) -> None:
        if self.pid:
            raise self._taken

    @contextmanager
    def held(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        try:
            lock = FileLock(self._folder / "lock").acquire(blocking=False)
        except Timeout as error:
            raise self._taken from error
        with lock:
            write_text(self._holder_file, json.dumps(processes.identity_of(os.getpid())))
            try:
                yield
            finally:
                self._holder_file.unlink()

    def detach(self, arguments: Sequence[str]) -> tuple[int, Path]:
        """Runs `assay` in the background. Returns its process id and its log, once its first run has begun."""
        command = BackgroundCommand.start(
            self._project, [*arguments, "--json"], folder=self._folder / f"batch-{stamp()}"
        )
        command.wait(math.inf, for_a_run=True)
        assert command.process
        if exit_code := command.process.poll():
            error = AssayError("\n".join([f"The batch ended at once. From {self.log}:", *command.state()["log"][-5:]]))
            error.exit_code = max(exit_code, 1)
            raise error
        return command.process.pid, command.folder / "log"

    def stop(self) -> int | None:
        """Returns the process that it stopped. Paid requests in flight get a few seconds to land."""
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, SIGTERM)
            if not self.is_free_within(_STOP_SECONDS):
                raise AssayError(f"Process {pid} is still waiting for paid requests. Stop it again to abandon them.")
        return pid

    def is_free_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.pid and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return not self.pid
