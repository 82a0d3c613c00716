"""Calls Docker or Podman, whose command lines are the same."""

import asyncio
from asyncio.subprocess import PIPE
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

from assay.errors import AssayError

_QUOTED_BYTES = 1000


@dataclass(frozen=True)
class Engine:
    program: str

    @property
    def name(self) -> str:
        return Path(self.program).stem

    async def call(self, *arguments: str, stdin: bytes = b"") -> CompletedProcess[bytes]:
        process = await asyncio.create_subprocess_exec(self.program, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        try:
            stdout, stderr = await process.communicate(stdin)
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()
            raise
        return CompletedProcess(arguments, process.returncode or 0, stdout, stderr)

    async def require(self, purpose: str, *arguments: str, stdin: bytes = b"") -> bytes:
        """What it printed. If it fails, the error says that it could not do `purpose`."""
        done = await self.call(*arguments, stdin=stdin)
        if done.returncode:
            said = (done.stdout + done.stderr)[-_QUOTED_BYTES:].decode(errors="replace").strip()
            raise AssayError(f"{self.name} could not {purpose}: {said}")
        return done.stdout

    async def has(self, image: str) -> bool:
        return not (await self.call("image", "inspect", "--", image)).returncode
