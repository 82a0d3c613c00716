"""An outside program as a candidate. Its model calls go through the gateway, so they are recorded and capped."""

import asyncio
import json
import os
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

from pydantic_core import to_jsonable_python

from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, UsageError
from assay.evals.data.images import copied_to
from assay.llm.messages import Json
from assay.text import one_line, storable

_SCRIPTS = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".go", ".r", ".jl", ".jar"}


class Command(Workflow[Json, str]):
    """A shell command that reads a row as JSON on stdin, and prints its output."""

    command: str
    folder: str = "."
    """Where it runs, from the project's root."""
    files: tuple[Path, ...] = ()
    """A change to one of these makes it a new candidate, whose rows are run again."""
    seconds: float = 600
    """How long it may take for one row."""

    replayable: ClassVar[bool] = False

    @classmethod
    def typed(cls, command: str, root: Path, folder: str = ".", **knobs: Any) -> Self:
        """With the scripts that the command names as its `files`. Other files that it names may be its own logs."""
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise UsageError(f"The command `{command}` cannot be read: {error}.") from error
        program = next((word for word in words if "=" not in word), "").lstrip("({")
        look_up = ["sh", "-c", 'command -v "$0"', program or ":"]
        if not words or subprocess.run(look_up, cwd=root / folder, capture_output=True, check=False).returncode:
            raise UsageError(f"There is no program '{program}' to run, in the command `{command}`.")
        named = (word for word in words if Path(word).suffix.lower() in _SCRIPTS or word == program)
        scripts = [path for word in named if len(word) < 255 and (path := root / folder / word).is_file()]
        given = knobs.pop("files", None) or []
        files = [*scripts, *(root / folder / name for name in ([given] if isinstance(given, str) else given))]
        return cls.configured({"command": command, "folder": folder, "files": files, **knobs})

    def select(self, input: Any, fields: Json) -> Json:
        return fields

    async def execute(self, run: Run, fields: Json) -> str:
        # A picture's own path may give the target away, as in birds/wren/1.png.
        with TemporaryDirectory(prefix="assay-") as folder:
            return await self._output(run, copied_to(Path(folder), fields))

    async def _output(self, run: Run, fields: Json) -> str:
        from assay.gateway.recording import recorded_program
        from assay.gateway.relay import Relay

        relay = Relay(run)
        row = json.dumps(to_jsonable_python(fields)).encode() + b"\n"
        options: Json = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options |= {"cwd": Lab.of(run).project.root / self.folder, "start_new_session": True}
        async with recorded_program(relay, ["sh", "-c", self.command], **options) as process:
            try:
                printed, errors = await asyncio.wait_for(process.communicate(row), self.seconds)
            except TimeoutError:
                raise AssayError(f"the command was ended after {self.seconds:g} seconds") from None
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # The shell, and all that it started.
        if relay.cut_off.done():  # Whatever it printed when its model was out of reach is not its answer.
            raise relay.cut_off.result().error
        if process.returncode:
            last_line = one_line(errors.decode(errors="replace").strip().rpartition("\n")[2])
            raise AssayError(f"the command exited with {process.returncode}: {last_line}".removesuffix(": "))
        return run.redact(storable(printed.decode(errors="replace")).strip())
