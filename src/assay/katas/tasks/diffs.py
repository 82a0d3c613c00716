"""What an agent changed. git reads its folder in the sandbox, and keeps its records where the agent never looks."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from assay.errors import AssayError
from assay.katas.sandbox.commands import Completed, Limits, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import scratch_folder

GIT_LIMITS = Limits(seconds=300, output_mb=20, disk_mb=10_000)

_NOT_WORK = ("node_modules/", "__pycache__/", ".pytest_cache/", ".venv/", "/target/", ".coverage")
_GIT = "export GIT_DIR=$HOME/records GIT_WORK_TREE=$PWD; git config --global safe.directory '*'\n"
# A repository may track files that its .gitignore names.
_RECORD = f"""{_GIT}git init -q && mkdir -p $GIT_DIR/info && printf '%s\\n' "$@" > $GIT_DIR/info/exclude &&
echo '* -text -ident -working-tree-encoding' > $GIT_DIR/info/attributes && git add -A || exit
test -d .git && git --git-dir=.git ls-files -ciz --exclude-standard | git update-index --add --remove -z --stdin
git write-tree > $HOME/tree
"""
_DIFF = f"""{_GIT}echo "$1" >> $GIT_DIR/info/attributes; shift; git add -A --ignore-errors
git diff --cached --binary --no-renames $(cat $HOME/tree) -- . "$@"
"""


class DiffTooLarge(Exception):
    """An agent changed more than can be kept."""


@dataclass(frozen=True)
class Baseline:
    """How a folder was before the work began."""

    sandbox: Sandbox
    work: Path
    records: Path

    @classmethod
    @asynccontextmanager
    async def of(cls, sandbox: Sandbox, work: Path) -> AsyncIterator[Self]:
        with scratch_folder() as records:
            baseline = cls(sandbox, work, records)
            if (done := await baseline._git(_RECORD, *_NOT_WORK)).exit_code:
                raise AssayError(f"git could not read the task's files: {done.end_of_stderr.strip()}")
            yield baseline

    async def diff(self, leaving_out: Collection[str] = ()) -> str:
        """The changes since then. If any is not UTF-8, they are all in git's binary form."""
        excluded = [f":(exclude,literal){name}" for name in leaving_out]
        done = await self._git(_DIFF, "", *excluded)
        if not done.exceeded and done.stdout.decode(errors="ignore").encode() != done.stdout:
            done = await self._git(_DIFF, "* binary", *excluded)
        if done.exceeded:
            raise DiffTooLarge
        if done.exit_code:
            raise AssayError(f"git could not read the agent's changes: {done.end_of_stderr.strip()}")
        return done.stdout.decode()

    async def _git(self, script: str, *arguments: str) -> Completed:
        spec = SandboxSpec(self.work, home=self.records)
        return await self.sandbox.run(spec, ["sh", "-c", script, "sh", *arguments], GIT_LIMITS)
