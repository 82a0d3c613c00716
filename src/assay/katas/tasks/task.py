"""What a task of any format offers: a fresh copy for an agent to work in, and hidden tests for its work."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel

from assay.config import Project
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.katas.checking.toolchains import NO_TOOLCHAIN, Toolchain
from assay.katas.sandbox.commands import Completed, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import write_files

Files = Mapping[str, bytes | None]
"""Contents by path. None is a file that is deleted."""

_OPENING = Prompt(prompts_beside(__file__)("task"))


class TestOutcome(BaseModel):
    passed: bool
    reason: str = "the hidden tests passed"

    @classmethod
    def of(cls, done: Completed) -> Self:
        """The outcome of a command that passes by exiting with 0."""
        if not (done.exit_code or done.exceeded):
            return cls(passed=True)
        return cls(passed=False, reason=f"the hidden tests {done.ending}:\n{done.end_of_output}")


class TestedDiff(BaseModel):
    """An agent's output where the tests have to run in the very container that it worked in."""

    diff: str
    rewards: dict[str, float]
    """Empty if the tests gave none."""
    log: str


class WorkingCopy(ABC):
    """One fresh copy of a task. Its code is in `spec.folder`, or is copied there from a container."""

    seconds: float | None = None
    """The task's own limit on an agent's time."""

    def __init__(self, sandbox: Sandbox, spec: SandboxSpec, tools: Toolchain = NO_TOOLCHAIN) -> None:
        self.sandbox, self.spec, self.tools = sandbox, spec, tools

    async def add(self, files: Mapping[str, bytes]) -> None:
        write_files(self.spec.folder, files)

    async def refresh(self) -> None:  # noqa: B027
        """Brings `spec.folder` up to date."""

    @abstractmethod
    async def solve(self) -> None:
        """Gives the task's own solution."""

    async def output(self, diff: str, records: Path) -> str | TestedDiff:
        """What is stored of the work. Any logs go in the folder `records`."""
        return diff


class CodingTask(ABC):
    """Either it is a `DiffTask`, or its working copy runs the hidden tests and gives a `TestedDiff`."""

    instruction: str
    caveats: tuple[str, ...] = ()
    """What it asks for that has no effect here, but is too slight to refuse it for."""
    reserved: ClassVar[tuple[str, ...]] = ()
    """The paths of its files that no file of a workflow's replaces."""

    @property
    @abstractmethod
    def visible_hash(self) -> str:
        """The hash of all that an agent's run depends on."""

    @property
    @abstractmethod
    def tests_hash(self) -> str: ...

    @property
    @abstractmethod
    def solution_hash(self) -> str | None:
        """None if it has no solution."""

    @property
    def images(self) -> tuple[str, ...]:
        """The container images that it needs and that the user has to fetch."""
        return ()

    @property
    def group(self) -> str | None:
        """The same for tasks that differ only in their wording, which count as one piece of evidence."""
        return None

    def opening(self, tools: Toolchain, *, has_instructions: bool) -> str:
        """The message that sets an agent to work. `has_instructions` is whether there is an AGENTS.md."""
        return _OPENING.request({"instruction": self.instruction.strip(), "instructions": has_instructions}).text

    @abstractmethod
    async def check(self, project: Project) -> None:
        """Raises if this machine lacks something that the task needs. It comes before any spend."""

    async def tools(self, sandbox: Sandbox) -> Toolchain:
        return NO_TOOLCHAIN

    @abstractmethod
    def open(self, project: Project, spec: SandboxSpec) -> AbstractAsyncContextManager[WorkingCopy]:
        """`spec` has an empty folder, an empty home, and the programs of the task's tools and of the harness."""


class DiffTask(CodingTask):
    """A task whose hidden tests need nothing of an agent's work but its diff, and so can run at any later time."""

    @abstractmethod
    async def test(self, project: Project, diff: str) -> TestOutcome:
        """Applies the diff to a fresh copy, and runs the hidden tests."""


@cache
def slots_for_tests(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """No more suites at once than there are processors, or a crowd would make them pass their time limits."""
    return asyncio.Semaphore(os.cpu_count() or 1)
