"""A task that needs no image: some files or a commit, a set-up command and a test command, run in the sandbox."""

import asyncio
import re
import shlex
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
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
from assay.katas.tasks.repositories import Commit
from assay.katas.tasks.task import CodingTask, Files, TestOutcome, WorkingCopy

_PROGRAM = re.compile(r"\A\s*([\w.+-]+)(?!\S)")  # One that is named by a path may come from the set-up command.
_CHANGED = re.compile(r'^diff --git "?a/(.+?)"? "?b/\1"?$', re.MULTILINE)

_found: set[tuple[str, ...]] = set()
"""The programs that each sandbox is known to have. The tasks of a set mostly need the same."""


@dataclass(frozen=True)
class Protection:
    """Which of an agent's changes do not count, by patterns of paths."""

    protected: tuple[str, ...]
    editable: tuple[str, ...]
    """The exceptions."""

    def covers(self, path: str) -> bool:
        is_protected = any(fnmatchcase(path, one) for one in self.protected)
        return is_protected and not any(fnmatchcase(path, one) for one in self.editable)

    @property
    def flags(self) -> list[str]:
        """For `git apply`, where the first that matches a path decides."""
        excluded = (f"--exclude={one}" for one in self.protected)
        return [*(f"--include={one}" for one in self.editable), *excluded, "--include=*"]


@dataclass(frozen=True)
class FolderTask(CodingTask):
    instruction: str
    start: Files
    """What the agent is given, on top of the commit if there is one."""
    hidden: Files
    """Laid over the agent's work before `test` runs."""
    solution: Files
    test_command: str
    protection: Protection
    setup: str | None = None
    commit: Commit | None = None
    toolchain: Language | None = None
    needs: tuple[str, ...] = ()
    """The programs that the sandbox must have."""
    timeout_seconds: float = 600

    @property
    def visible_hash(self) -> str:
        commit = self.commit and self.commit.id
        return digest(self.instruction, files_hash(self.start), commit, self.setup, self.toolchain)

    @property
    def tests_hash(self) -> str:
        return digest(files_hash(self.hidden), self.test_command, asdict(self.protection), self.timeout_seconds)

    @property
    def solution_hash(self) -> str | None:
        return files_hash(self.solution) if self.solution else None

    @property
    def _programs(self) -> tuple[str, ...]:
        first_words = (*_PROGRAM.findall(self.setup or ""), *_PROGRAM.findall(self.test_command))
        return tuple(dict.fromkeys(("git", *self.needs, *first_words)))

    async def check(self, project: Project) -> None:
        await require_programs(sandbox := find_sandbox(project), self._programs, await self.tools(sandbox))

    async def tools(self, sandbox: Sandbox) -> Toolchain:
        toolchain = await toolchain_for(sandbox, self.toolchain) if self.toolchain else NO_TOOLCHAIN
        return _with_rust(sandbox, self._programs, toolchain)

    @asynccontextmanager
    async def open(self, project: Project, spec: SandboxSpec) -> AsyncIterator[WorkingCopy]:
        assert spec.home
        prepared = await self._set_up(sandbox := find_sandbox(project))
        for name, folder in (("work", spec.folder), ("home", spec.home)):
            await asyncio.to_thread(shutil.copytree, prepared / name, folder, symlinks=True, dirs_exist_ok=True)
        yield _FolderWorkspace(sandbox, spec, self.solution)

    async def test(self, project: Project, diff: str) -> TestOutcome:
        """Only the part of the diff that counts is applied, and there is no network."""
        apply = ["git", "apply", "--whitespace=nowarn", *self.protection.flags]
        sandbox, limits = find_sandbox(project), Limits(self.timeout_seconds, project.settings.katas.memory_mb)
        with scratch_folder() as scratch:
            spec = replace((await self.tools(sandbox)).spec(scratch / "work"), home=scratch / "home")
            async with self.open(project, spec):
                done = await sandbox.run(SandboxSpec(spec.folder), apply, GIT_LIMITS, diff.encode())
                if diff and done.exit_code:
                    return TestOutcome(passed=False, reason=f"the diff does not apply:\n{done.end_of_output}")
                write_files(spec.folder, self.hidden)
                done = await sandbox.run(spec, ["sh", "-c", f"exec 2>&1\n{self.test_command}"], limits)
        outcome = TestOutcome.of(done)
        if not outcome.passed and (ignored := list(filter(self.protection.covers, _CHANGED.findall(diff)))):
            outcome.reason = (
                f"{outcome.reason.rstrip()}\nChanges to protected paths did not count: {', '.join(ignored)}"
            )
        return outcome

    async def _set_up(self, sandbox: Sandbox) -> Path:
        """The folder in the cache that holds `work` and `home`, as the set-up command left them."""
        toolchain = await self.tools(sandbox)

        def lay_out(draft: Path, online: SandboxSpec) -> SandboxSpec:
            work, home = draft / "work", draft / "home"
            work.mkdir(parents=True)
            home.mkdir()
            if self.commit:
                self.commit.write_to(work, draft / "index")
            write_files(work, self.start)
            spec = toolchain.spec(work)
            mounts, environment = {**online.mounts, **spec.mounts}, {**online.environment, **spec.environment}
            return replace(spec, home=home, network=True, mounts=mounts, environment=environment)

        key = {"task": digest(self.visible_hash, sorted(toolchain.mounts))}
        command = ["sh", "-c", self.setup or "true"]
        return await installed(sandbox, "task", key, command, lay_out, failure="The task's set-up command failed")


class _FolderWorkspace(WorkingCopy):
    def __init__(self, sandbox: Sandbox, spec: SandboxSpec, solution: Files) -> None:
        super().__init__(sandbox, spec)
        self._solution = solution

    async def solve(self) -> None:
        write_files(self.spec.folder, self._solution)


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
