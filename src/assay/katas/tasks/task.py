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
from assay.katas.checking.toolchains import NO_TOOLCHAIN, Toolchain
from assay.katas.sandbox.commands import Completed, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import write_files

Files = Mapping[str, bytes | None]
"""Contents by path. None is a file that is deleted."""


class TestOutcome(BaseModel):
    passed: bool
    reason: str

    @classmethod
    def of(cls, done: Completed) -> Self:
        """Of a command that passes by exiting with 0."""
        if not (done.exit_code or done.exceeded):
            return cls(passed=True, reason="the hidden tests passed")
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

    def __init__(self, sandbox: Sandbox, spec: SandboxSpec) -> None:
        self.sandbox, self.spec = sandbox, spec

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
    instruction: str
    caveats: tuple[str, ...] = ()
    """What it asks for that has no effect here, but is too slight to refuse it for."""
    tested_in_place: ClassVar[bool] = False
    """Whether its workspace's output is a `TestedDiff`, so that `test` has no part."""

    @property
    @abstractmethod
    def visible_hash(self) -> str:
        """Of all that an agent's run depends on."""

    @property
    @abstractmethod
    def tests_hash(self) -> str: ...

    @property
    @abstractmethod
    def solution_hash(self) -> str | None:
        """None if it has no solution."""

    @property
    def images(self) -> tuple[str, ...]:
        """Those that the user has to fetch."""
        return ()

    @abstractmethod
    async def check(self, project: Project) -> None:
        """Raises if this machine lacks something that the task needs. It comes before any spend."""

    async def tools(self, sandbox: Sandbox) -> Toolchain:
        return NO_TOOLCHAIN

    @abstractmethod
    def open(self, project: Project, spec: SandboxSpec) -> AbstractAsyncContextManager[WorkingCopy]:
        """`spec` has an empty folder, an empty home, and the harness's programs."""

    async def test(self, project: Project, diff: str) -> TestOutcome:
        """Applies the diff to a fresh copy, and runs the hidden tests."""
        raise NotImplementedError


@cache
def slots_for_tests(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """No more suites at once than there are processors, or a crowd would make them pass their time limits."""
    return asyncio.Semaphore(os.cpu_count() or 1)
