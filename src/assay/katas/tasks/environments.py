"""A task's code in the sandbox: laid out and set up, compared with how it began, and tested."""

import asyncio
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

from assay.errors import AssayError, UsageError
from assay.hashing import digest
from assay.katas.checking.toolchains import NO_TOOLCHAIN, Toolchain, installed, toolchain_for
from assay.katas.sandbox.commands import Completed, Limits, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import scratch_folder, write_files
from assay.katas.tasks.formats import CodingTask, git

_GIT_LIMITS = Limits(seconds=300, output_mb=20, disk_mb=10_000)
_NOT_WORK = ("node_modules/", "__pycache__/", ".pytest_cache/", ".venv/", "/target/", ".coverage")
# The records are in a home of their own, which the agent never sees.
_GIT = "export GIT_DIR=$HOME/records GIT_WORK_TREE=$PWD; git config --global safe.directory '*'\n"
_RECORD = f"""{_GIT}git init -q && mkdir -p $GIT_DIR/info && printf '%s\\n' "$@" > $GIT_DIR/info/exclude &&
echo '* -text -ident -working-tree-encoding' > $GIT_DIR/info/attributes && git add -A && git write-tree > $HOME/tree
"""
_DIFF = f"""{_GIT}echo "$1" >> $GIT_DIR/info/attributes; git add -A --ignore-errors
git diff --cached --binary --no-renames $(cat $HOME/tree)
"""


class DiffTooLarge(Exception):
    """An agent changed more than can be kept."""


@dataclass(frozen=True)
class TaskEnvironment:
    """A task with its tools installed and its set-up command run, from which fresh copies are made."""

    task: CodingTask
    sandbox: Sandbox
    toolchain: Toolchain
    prepared: Path
    """Holds `work` and `home`, as the set-up command left them."""

    @classmethod
    async def prepare(cls, sandbox: Sandbox, task: CodingTask) -> Self:
        toolchain = await toolchain_for(sandbox, task.toolchain) if task.toolchain else NO_TOOLCHAIN
        toolchain = _with_rust(sandbox, task.needs, toolchain)

        def lay_out(draft: Path, online: SandboxSpec) -> SandboxSpec:
            work, home = draft / "work", draft / "home"
            work.mkdir(parents=True)
            home.mkdir()
            if task.repository and task.commit:
                checkout = [f"--work-tree={work}", "read-tree", "--reset", "-u", task.commit]  # With no history.
                git(task.repository, *checkout, GIT_INDEX_FILE=str(draft / "index"))
            write_files(work, task.start)
            spec = toolchain.spec(work)
            mounts, environment = {**online.mounts, **spec.mounts}, {**online.environment, **spec.environment}
            return replace(spec, home=home, network=True, mounts=mounts, environment=environment)

        key = {"task": digest(task.visible_hash, sorted(toolchain.mounts))}
        command = ["sh", "-c", task.setup or "true"]
        return cls(task, sandbox, toolchain, await installed(sandbox, "task", key, command, lay_out))

    def copy_to(self, work: Path, home: Path) -> None:
        for name, folder in (("work", work), ("home", home)):
            shutil.copytree(self.prepared / name, folder, symlinks=True, dirs_exist_ok=True)

    async def record(self, work: Path, records: Path) -> None:
        """Notes in `records` how the folder is now, for `diff`."""
        done = await self._git(work, records, _RECORD, *_NOT_WORK)
        if done.exit_code:
            raise AssayError(f"git could not read the task's files: {done.end_of_stderr.strip()}")

    async def diff(self, work: Path, records: Path) -> str:
        """The changes since `record`. If any is not UTF-8, they are all in git's binary form."""
        done = await self._git(work, records, _DIFF, "")
        if not done.exceeded and done.stdout.decode(errors="ignore").encode() != done.stdout:
            done = await self._git(work, records, _DIFF, "* binary")
        if done.exceeded:
            raise DiffTooLarge
        if done.exit_code:
            raise AssayError(f"git could not read the agent's changes: {done.end_of_stderr.strip()}")
        return done.stdout.decode()

    async def test(self, diff: str, memory_mb: int) -> Completed:
        """Runs the hidden tests on a fresh copy, with the part of the diff that counts and without a network."""
        task = self.task
        apply = ["git", "apply", "--whitespace=nowarn", *(f"--exclude={one}" for one in task.protected)]
        apply += [f"--include={one}" for one in task.editable]
        async with _test_slots(asyncio.get_running_loop()):
            with scratch_folder() as scratch:
                work, home = scratch / "work", scratch / "home"
                await asyncio.to_thread(self.copy_to, work, home)
                done = await self.sandbox.run(SandboxSpec(work), apply, _GIT_LIMITS, diff.encode())
                if diff and done.exit_code:
                    return done
                write_files(work, task.hidden)
                spec, limits = replace(self.toolchain.spec(work), home=home), Limits(task.timeout_seconds, memory_mb)
                done = await self.sandbox.run(spec, ["sh", "-c", f"exec 2>&1\n{task.test}"], limits)
        return replace(done, stderr=done.stdout or done.stderr)

    async def _git(self, work: Path, records: Path, script: str, *arguments: str) -> Completed:
        return await self.sandbox.run(
            SandboxSpec(work, home=records), ["sh", "-c", script, "sh", *arguments], _GIT_LIMITS
        )


async def require_programs(sandbox: Sandbox, programs: tuple[str, ...]) -> None:
    script = "; ".join(f"command -v {shlex.quote(name)} >&2 || echo {shlex.quote(name)}" for name in programs)
    with scratch_folder() as folder:
        spec = _with_rust(sandbox, programs, NO_TOOLCHAIN).spec(folder)
        missing = (await sandbox.run(spec, ["sh", "-c", script], Limits(seconds=60))).stdout.decode().split()
    if missing:
        raise UsageError(f"The task needs {' and '.join(missing)}, which the sandbox does not have under /usr.")


def _with_rust(sandbox: Sandbox, needs: tuple[str, ...], toolchain: Toolchain) -> Toolchain:
    """rustup keeps Rust in the user's home, which bubblewrap hides. Only the compiler's own folder is shown."""
    if "cargo" not in needs or sandbox.name != "bubblewrap" or not shutil.which("rustc"):
        return toolchain
    found = subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True, check=False).stdout.strip()
    mounts = {**toolchain.mounts, "/opt/rust": Path(found)}
    return replace(toolchain, mounts=mounts, path=f"/opt/rust/bin:{toolchain.path}") if found else toolchain


@cache
def _test_slots(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """No more suites at once than there are processors, or a crowd would make them pass their time limits."""
    return asyncio.Semaphore(os.cpu_count() or 1)
