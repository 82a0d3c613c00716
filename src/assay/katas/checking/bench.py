"""Where an agent's code is tried. Each command gets a copy of its own, so none can affect the next."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from assay.katas.checking.toolchains import Toolchain
from assay.katas.sandbox import Ended, Limits, Sandbox, copy_tree, scratch_folder

# An earlier analysis may quote the hidden suite. The rest is only large.
_RECORDS = ("analysis-report.md", "verification.log", "run.log", "transcript.jsonl", "transcript-subagents", ".git")
_OUTPUT_MB = 20
_LAST_WORDS = 1500


class ToolingError(Exception):
    """Something could not be measured, and the agent's code is not known to be the reason."""


@dataclass(frozen=True)
class Bench:
    sandbox: Sandbox
    toolchain: Toolchain
    folder: Path
    memory_mb: int

    @asynccontextmanager
    async def copy(self) -> AsyncIterator[Path]:
        with scratch_folder() as copy:
            await asyncio.to_thread(copy_tree, self.folder, copy, (*self.toolchain.scratch, *_RECORDS))
            self.toolchain.scaffold(copy)
            yield copy

    async def run(self, copy: Path, command: Sequence[str], seconds: float, stdin: str = "") -> Ended:
        limits = Limits(seconds, memory_mb=self.memory_mb, output_mb=_OUTPUT_MB)
        return await self.sandbox.run(self.toolchain.box(copy), command, limits, stdin.encode())


def how_it_ended(ended: Ended) -> str:
    return f"passed its limit on {ended.exceeded}" if ended.exceeded else f"exited with {ended.exit_code}"


def last_words(ended: Ended) -> str:
    return ended.stderr[-_LAST_WORDS:].decode(errors="replace")
