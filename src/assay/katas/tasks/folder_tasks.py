"""A task that needs no image: some files or a commit, a set-up command and a test command, run in the sandbox."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from assay.config import Project
from assay.errors import UsageError
from assay.hashing import digest
from assay.katas.checking.toolchains import NO_TOOLCHAIN, Toolchain, installed, toolchain_for
from assay.katas.measures.sources import Language
from assay.katas.sandbox import find_sandbox
from assay.katas.sandbox.commands import Limits, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import files_hash, scratch_folder, write_files
from assay.katas.tasks.diffs import GIT_LIMITS
from assay.katas.tasks.task import CodingTask, Files, TestOutcome, WorkingCopy

_PROGRAM = re.compile(r"\A\s*([\w.+-]+)(?!\S)")  # One that is named by a path may come from the set-up command.

_found: set[tuple[str, ...]] = set()
"""The programs that each sandbox is known to have. The tasks of a set mostly need the same."""


@dataclass(frozen=True)
class FolderTask(CodingTask):
    instruction: str
    start: Files
    """What the agent is given, on top of the commit if there is one."""
    hidden: Files
    """Laid over the agent's work before `test` runs."""
    solution: Files
    test_command: str
    setup: str | None = None
    repository: Path | None = None
    commit: str | None = None
    toolchain: Language | None = None
    needs: tuple[str, ...] = ()
    """The programs that the sandbox must have."""
    protected: tuple[str, ...] = ()
    """Patterns of the paths whose changes do not count."""
    editable: tuple[str, ...] = ()
    """If there are any, only changes to these count."""
    timeout_seconds: float = 600

    @property
    def visible_hash(self) -> str:
        return digest(self.instruction, files_hash(self.start), self.commit, self.setup, self.toolchain)

    @property
    def tests_hash(self) -> str:
        return digest(files_hash(self.hidden), self.test_command, self.protected, self.editable, self.timeout_seconds)

    @property
    def solution_hash(self) -> str | None:
        return files_hash(self.solution) if self.solution else None

    async def check(self, project: Project) -> None:
        sandbox, programs = find_sandbox(project), ("git", *self.needs, *_PROGRAM.findall(self.test_command))
        await require_programs(sandbox, tuple(dict.fromkeys(programs)), await self.tools(sandbox))

    async def tools(self, sandbox: Sandbox) -> Toolchain:
        toolchain = await toolchain_for(sandbox, self.toolchain) if self.toolchain else NO_TOOLCHAIN
        return _with_rust(sandbox, self.needs, toolchain)

    @asynccontextmanager
    async def open(self, project: Project, spec: SandboxSpec) -> AsyncIterator[WorkingCopy]:
        assert spec.home
        prepared = await self._set_up(sandbox := find_sandbox(project))
        for name, folder in (("work", spec.folder), ("home", spec.home)):
            await asyncio.to_thread(shutil.copytree, prepared / name, folder, symlinks=True, dirs_exist_ok=True)
        yield _FolderWorkspace(sandbox, spec, self.solution)

    async def test(self, project: Project, diff: str) -> TestOutcome:
        """Only the part of the diff that counts is applied, and there is no network."""
        apply = ["git", "apply", "--whitespace=nowarn", *(f"--exclude={one}" for one in self.protected)]
        apply += [f"--include={one}" for one in self.editable]
        sandbox, limits = find_sandbox(project), Limits(self.timeout_seconds, project.settings.katas.memory_mb)
        with scratch_folder() as scratch:
            spec = replace((await self.tools(sandbox)).spec(scratch / "work"), home=scratch / "home")
            async with self.open(project, spec):
                done = await sandbox.run(SandboxSpec(spec.folder), apply, GIT_LIMITS, diff.encode())
                if diff and done.exit_code:
                    return TestOutcome(passed=False, reason=f"the diff does not apply:\n{done.end_of_output}")
                write_files(spec.folder, self.hidden)
                return TestOutcome.of(await sandbox.run(spec, ["sh", "-c", f"exec 2>&1\n{self.test_command}"], limits))

    async def _set_up(self, sandbox: Sandbox) -> Path:
        """The folder in the cache that holds `work` and `home`, as the set-up command left them."""
        toolchain = await self.tools(sandbox)

        def lay_out(draft: Path, online: SandboxSpec) -> SandboxSpec:
            work, home = draft / "work", draft / "home"
            work.mkdir(parents=True)
            home.mkdir()
            if self.repository and self.commit:
                checkout = [f"--work-tree={work}", "read-tree", "--reset", "-u", self.commit]  # With no history.
                git(self.repository, *checkout, GIT_INDEX_FILE=str(draft / "index"))
            write_files(work, self.start)
            spec = toolchain.spec(work)
            mounts, environment = {**online.mounts, **spec.mounts}, {**online.environment, **spec.environment}
            return replace(spec, home=home, network=True, mounts=mounts, environment=environment)

        key = {"task": digest(self.visible_hash, sorted(toolchain.mounts))}
        command = ["sh", "-c", self.setup or "true"]
        return await installed(sandbox, "task", key, command, lay_out)


class _FolderWorkspace(WorkingCopy):
    def __init__(self, sandbox: Sandbox, spec: SandboxSpec, solution: Files) -> None:
        super().__init__(sandbox, spec)
        self._solution = solution

    async def solve(self) -> None:
        write_files(self.spec.folder, self._solution)


def git(repository: Path, *arguments: str, **variables: str) -> bytes:
    """Runs git on a repository of the user's. An agent's folder is only ever given to git in the sandbox."""
    command = ["git", "-C", str(repository), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, env=os.environ | variables, check=False)
    except FileNotFoundError as error:
        raise UsageError("Tasks need git, which is not installed.") from error
    if done.returncode:
        raise UsageError(f"`{shlex.join(command)}` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


async def require_programs(sandbox: Sandbox, programs: tuple[str, ...], tools: Toolchain = NO_TOOLCHAIN) -> None:
    if (key := (sandbox.identity, tools.path, *programs)) in _found:
        return
    script = "; ".join(f"command -v {shlex.quote(name)} >&2 || echo {shlex.quote(name)}" for name in programs)
    with scratch_folder() as folder:
        done = await sandbox.run(tools.spec(folder), ["sh", "-c", script], Limits(seconds=60))
    if missing := done.stdout.decode().split():
        raise UsageError(f"The task needs {' and '.join(missing)}, which the sandbox does not have under /usr.")
    _found.add(key)


def _with_rust(sandbox: Sandbox, needs: tuple[str, ...], toolchain: Toolchain) -> Toolchain:
    """rustup keeps Rust in the user's home, which bubblewrap hides. Only the compiler's own folder is shown."""
    if "cargo" not in needs or sandbox.name != "bubblewrap" or not shutil.which("rustc"):
        return toolchain
    found = subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True, check=False).stdout.strip()
    mounts = {**toolchain.mounts, "/opt/rust": Path(found)}
    return replace(toolchain, mounts=mounts, path=f"/opt/rust/bin:{toolchain.path}") if found else toolchain
