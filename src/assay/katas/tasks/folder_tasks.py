"""Tasks that need no image: some files or a commit, a set-up command and hidden tests, all run in the sandbox."""

import asyncio
import re
import shutil
from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from assay.config import Project
from assay.hashing import digest
from assay.katas.checking.toolchains import NO_TOOLCHAIN, Toolchain, installed, toolchain_for
from assay.katas.measures.sources import Language
from assay.katas.sandbox import find_sandbox
from assay.katas.sandbox.commands import Limits, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import files_hash, scratch_folder, write_files
from assay.katas.tasks.diffs import GIT_LIMITS
from assay.katas.tasks.programs import Requirement, require, with_users_programs
from assay.katas.tasks.repositories import Commit
from assay.katas.tasks.task import DiffTask, Files, TestOutcome, WorkingCopy

_PROGRAM = re.compile(r"\A\s*([\w.+-]+)(?!\S)")  # One that is named by a path may come from the set-up command.
_CHANGED = re.compile(r'^diff --git "?a/(.+?)"? "?b/\1"?$', re.MULTILINE)


@dataclass(frozen=True)
class Protection:
    """Which of an agent's changes do not count, by patterns of paths."""

    protected: tuple[str, ...] = ()
    editable: tuple[str, ...] = ()
    """The exceptions."""

    def covers(self, path: str) -> bool:
        is_protected = any(fnmatchcase(path, one) for one in self.protected)
        return is_protected and not any(fnmatchcase(path, one) for one in self.editable)

    @property
    def flags(self) -> list[str]:
        """The flags for `git apply`, where the first that matches a path decides."""
        excluded = (f"--exclude={one}" for one in self.protected)
        return [*(f"--include={one}" for one in self.editable), *excluded, "--include=*"]


@dataclass(frozen=True, kw_only=True)
class FolderTask(DiffTask):
    """A subclass says how its hidden tests are run."""

    instruction: str
    start: Files
    """What the agent is given, on top of the commit if there is one."""
    solution: Files
    protection: Protection = Protection()
    setup: str | None = None
    commit: Commit | None = None
    toolchain: Language | None = None
    needs: tuple[str, ...] = ()
    """The programs that the sandbox must have."""
    versions: tuple[Requirement, ...] = ()
    """Checks that those programs are of the right versions."""

    @property
    def visible_hash(self) -> str:
        commit = self.commit and self.commit.id
        return digest(self.instruction, files_hash(self.start), commit, self.setup, self.toolchain)

    @property
    def solution_hash(self) -> str | None:
        return files_hash(self.solution) if self.solution else None

    @property
    def _programs(self) -> tuple[str, ...]:
        return ("git", *self.needs, *_PROGRAM.findall(self.setup or ""))

    async def check(self, project: Project) -> None:
        tools = await self.tools(sandbox := find_sandbox(project))
        await require(sandbox, map(Requirement.program, self._programs), tools)
        await require(sandbox, self.versions, tools)

    async def tools(self, sandbox: Sandbox) -> Toolchain:
        toolchain = await toolchain_for(sandbox, self.toolchain) if self.toolchain else NO_TOOLCHAIN
        return with_users_programs(sandbox, self._programs, toolchain)

    @asynccontextmanager
    async def open(self, project: Project, spec: SandboxSpec) -> AsyncIterator[WorkingCopy]:
        tools = await self.tools(sandbox := find_sandbox(project))
        if self.setup or self.commit:
            prepared = await self._set_up(sandbox, tools)
            for name, folder in (("work", spec.folder), ("home", spec.home)):
                await asyncio.to_thread(
                    shutil.copytree, prepared / name, str(folder), symlinks=True, dirs_exist_ok=True
                )
        else:
            await asyncio.to_thread(write_files, spec.folder, self.start)
        yield _FolderCopy(sandbox, spec, tools, self.solution)

    async def test(self, project: Project, diff: str) -> TestOutcome:
        """Only the part of the diff that counts is applied, and there is no network."""
        apply = ["git", "apply", "--whitespace=nowarn", *self.protection.flags]
        tools = await self.tools(sandbox := find_sandbox(project))
        with scratch_folder() as work, scratch_folder() as home:
            async with self.open(project, replace(tools.spec(work), home=home)) as copy:
                if diff and (done := await sandbox.run(SandboxSpec(work), apply, GIT_LIMITS, diff.encode())).exit_code:
                    return TestOutcome(passed=False, reason=f"the diff does not apply:\n{done.end_of_output}")
                outcome = await self._run_tests(copy, project.settings.katas.memory_mb)
        ignored = ", ".join(filter(self.protection.covers, _CHANGED.findall(diff)))
        if ignored and not outcome.passed:
            outcome.reason = f"{outcome.reason.rstrip()}\nChanges to protected paths did not count: {ignored}"
        return outcome

    @abstractmethod
    async def _run_tests(self, copy: WorkingCopy, memory_mb: int) -> TestOutcome: ...

    async def _set_up(self, sandbox: Sandbox, tools: Toolchain) -> Path:
        """The folder in the cache that holds `work` and `home`, as the set-up command left them."""

        def lay_out(draft: Path, online: SandboxSpec) -> SandboxSpec:
            work, home = draft / "work", draft / "home"
            work.mkdir(parents=True)
            home.mkdir()
            if self.commit:
                self.commit.write_to(work, draft / "index")
            write_files(work, self.start)
            spec = tools.spec(work)
            mounts, environment = {**online.mounts, **spec.mounts}, {**online.environment, **spec.environment}
            return replace(spec, home=home, network=True, mounts=mounts, environment=environment)

        key = {"task": digest(self.visible_hash, {inside: str(path) for inside, path in tools.mounts.items()})}
        command = ["sh", "-c", self.setup or "true"]
        return await installed(sandbox, "task", key, command, lay_out, failure="The task's set-up command failed")


@dataclass(frozen=True, kw_only=True)
class CommandTask(FolderTask):
    """It is solved if its test command exits with 0."""

    hidden: Files
    """Laid over the agent's work before the command runs."""
    test_command: str
    timeout_seconds: float = 600

    @property
    def tests_hash(self) -> str:
        return digest(files_hash(self.hidden), self.test_command, asdict(self.protection), self.timeout_seconds)

    @property
    def _programs(self) -> tuple[str, ...]:
        return (*super()._programs, *_PROGRAM.findall(self.test_command))

    async def _run_tests(self, copy: WorkingCopy, memory_mb: int) -> TestOutcome:
        write_files(copy.spec.folder, self.hidden)
        command = ["sh", "-c", f"exec 2>&1\n{self.test_command}"]
        return TestOutcome.of(await copy.sandbox.run(copy.spec, command, Limits(self.timeout_seconds, memory_mb)))


class _FolderCopy(WorkingCopy):
    def __init__(self, sandbox: Sandbox, spec: SandboxSpec, tools: Toolchain, solution: Files) -> None:
        super().__init__(sandbox, spec, tools)
        self._solution = solution

    async def solve(self) -> None:
        write_files(self.spec.folder, self._solution)
