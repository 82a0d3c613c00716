"""Runs an `assay` command in a process of its own, which outlives the server that asked for it."""

import json
import re
import subprocess
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from assay import processes
from assay.config import STATE_FOLDER, Project
from assay.errors import UsageError
from assay.files import read_end

_POLL_SECONDS = 0.05
_LOG_BYTES = 200_000
_LINES_SHOWN = 12


@dataclass(frozen=True)
class BackgroundCommand:
    """A command that was started in the background. Its folder holds its JSON document and its log."""

    folder: Path
    process: "subprocess.Popen[bytes] | None" = None
    """Only for whoever started it."""

    @classmethod
    def start(
        cls,
        project: Project,
        arguments: Sequence[str],
        environment: dict[str, str] | None = None,
        *,
        folder: Path | None = None,
    ) -> Self:
        """`arguments` must ask for `--json`."""
        folder = folder or _commands_folder(project) / uuid.uuid4().hex[:12]
        folder.mkdir(parents=True)
        with (folder / "document.json").open("wb") as document, (folder / "log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "assay", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=document,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        (folder / "process.json").write_text(json.dumps(processes.identity_of(process.pid)))
        return cls(folder, process)

    @classmethod
    def find(cls, project: Project, command_id: str) -> Self:
        if not (command_id.isalnum() and (_commands_folder(project) / command_id).is_dir()):
            raise UsageError(f"No command that was started here has the id '{command_id}'.")
        return cls(_commands_folder(project) / command_id)

    def wait(self, seconds: float, *, for_a_run: bool = False) -> None:
        """Until it ends or, with `for_a_run`, begins one."""
        deadline = time.monotonic() + seconds
        while self._is_running() and time.monotonic() < deadline and not (for_a_run and self._run_ids()):
            time.sleep(_POLL_SECONDS)

    def stop(self) -> None:
        """As Ctrl-C would: paid requests in flight are given a moment to finish."""
        processes.terminate(*self._identity())

    def state(self) -> dict[str, Any]:
        running, result = self._is_running(), None
        with suppress(ValueError):  # It has printed nothing yet, or was killed first.
            result = None if running else json.loads((self.folder / "document.json").read_bytes())
        listed = result["runs"] if isinstance(result, dict) and "done" in result and "runs" in result else []
        run_ids = list(dict.fromkeys(self._run_ids() + [run["id"] for run in listed if run["status"] != "planned"]))
        return {
            "command_id": self.folder.name,
            "running": running,
            "run_id": next(iter(run_ids), None),
            "run_ids": run_ids,
            "log": self._log().splitlines()[-_LINES_SHOWN:],
            "result": result,
        }

    def _identity(self) -> tuple[int, float]:
        pid, started = json.loads((self.folder / "process.json").read_bytes())
        return pid, started

    def _is_running(self) -> bool:
        return processes.is_running(*self._identity())

    def _log(self) -> str:
        return read_end(self.folder / "log", _LOG_BYTES)

    def _run_ids(self) -> list[str]:
        return re.findall(r"^\[run\] \S+/runs/(\w{32})$", self._log(), re.MULTILINE)


def _commands_folder(project: Project) -> Path:
    return project.root / STATE_FOLDER / "commands"
