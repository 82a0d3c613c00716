"""Runs a Harbor task as Harbor does: start the container, let the agent work, collect the artifacts, and verify.

The tests may look at any file or process that the agent left, so they run at once, as part of the agent's run.
"""

import asyncio
import json
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from assay.config import Project
from assay.errors import AssayError, UsageError
from assay.evals.scoring.scores import Score
from assay.hashing import digest
from assay.katas.sandbox import find_engine, find_sandbox
from assay.katas.sandbox.commands import SandboxSpec
from assay.katas.sandbox.engines import Engine
from assay.katas.sandbox.folders import files_hash, write_files
from assay.katas.sandbox.task_containers import ContainerSpec, TaskContainer
from assay.katas.tasks.containers import ContainerCopy, with_runtimes
from assay.katas.tasks.programs import Requirement, require
from assay.katas.tasks.task import CodingTask, TestedDiff, WorkingCopy, slots_for_tests
from assay.text import one_line

_ARTIFACTS = PurePosixPath("/logs/artifacts")
_LOGS = "/logs/agent /logs/verifier /logs/artifacts"
_BEGIN = f'command -v bash > /dev/null || {{ echo it has no bash; exit 1; }}; mkdir -p "$1" {_LOGS}; chmod 777 {_LOGS}'
_BEFORE_THE_TESTS = """mkdir -p /logs/verifier; chmod 777 /logs/verifier; chmod +x /tests/test.sh
rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt"""
# Into a file, so that a server that the tests leave running holds no pipe open.
_TEST = "/tests/test.sh > /logs/verifier/test-stdout.txt 2>&1; cat /logs/verifier/test-stdout.txt"
_SOLVE = "/solution/solve.sh > /logs/agent/oracle.txt 2>&1 || { code=$?; cat /logs/agent/oracle.txt; exit $code; }"
_QUOTED = 200
_READ_REWARD = """cd /logs/verifier || exit 0
if test -f reward.json; then cat reward.json; elif test -f reward.txt; then cat reward.txt; fi"""


@dataclass(frozen=True)
class Healthcheck:
    command: str
    interval_sec: float
    timeout_sec: float
    start_period_sec: float
    start_interval_sec: float
    retries: int

    async def wait(self, container: TaskContainer) -> None:
        """Failures in the start period do not count."""
        counts_from, failures = time.monotonic() + self.start_period_sec, 0
        while True:
            counts = time.monotonic() >= counts_from
            done = await container.bash(self.command, self.timeout_sec, {})
            if not done.exit_code:
                return
            if counts and (failures := failures + 1) >= self.retries:
                raise AssayError(f"The task's healthcheck {done.ending}. {done.end_of_output}".strip())
            await asyncio.sleep(self.interval_sec if counts else self.start_interval_sec)


@dataclass(frozen=True)
class Phase:
    """The agent's part of a trial, or the verifier's."""

    seconds: float | None
    user: str | None
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Environment:
    image: str
    context: Path | None
    """The folder that the image is built from, if it is not fetched. The image's name then holds its hash."""
    build_seconds: float
    files: Mapping[str, bytes]
    """Copied to the working folder."""
    workdir: str | None
    variables: Mapping[str, str]
    network: bool
    cpus: float | None
    memory_mb: int | None
    healthcheck: Healthcheck | None

    @property
    def hash(self) -> str:
        return digest(asdict(self) | {"context": None, "build_seconds": None, "files": files_hash(self.files)})

    async def build(self, engine: Engine) -> None:
        if self.context is None or await engine.has(self.image):
            return
        # In its own format, Podman passes over a Dockerfile's SHELL.
        flags = ["--format=docker"] if engine.name == "podman" else []
        words = ["build", *flags, "--tag", self.image, str(self.context)]
        try:
            await asyncio.wait_for(engine.require(f"build {self.context}", *words), self.build_seconds)
        except TimeoutError:
            raise UsageError(f"Building {self.context} took longer than its build_timeout_sec.") from None
        except AssayError as error:
            raise UsageError(str(error)) from error

    @asynccontextmanager
    async def started(self, project: Project, spec: SandboxSpec | None = None) -> AsyncIterator[TaskContainer]:
        await self.build(engine := find_engine(project))
        memory_mb = self.memory_mb or project.settings.katas.memory_mb
        settings = ContainerSpec(self.image, memory_mb, self.network, self.workdir, None, self.cpus, self.variables)
        async with TaskContainer.started(engine, settings, spec) as container:
            await container.as_root(f"use the image {self.image}", _BEGIN, container.workdir)
            await container.write(container.workdir, self.files)
            if self.healthcheck:
                await self.healthcheck.wait(container)
            yield container


@dataclass(frozen=True)
class HarborTask(CodingTask):
    instruction: str
    environment: Environment
    agent: Phase
    verifier: Phase
    tests: Mapping[str, bytes]
    """Empty if the verifier's image holds them."""
    solution: Mapping[str, bytes]
    solution_variables: Mapping[str, str]
    separate: Environment | None
    """The verifier's, if it does not share the agent's. It then gets the artifacts and nothing else."""
    artifacts: tuple[PurePosixPath, ...]
    caveats: tuple[str, ...] = ()

    @property
    def visible_hash(self) -> str:
        return digest(self.instruction, self.environment.hash, asdict(self.agent), self.tests_hash)

    @property
    def tests_hash(self) -> str:
        separate = self.separate and [self.separate.hash, *map(str, self.artifacts)]
        return digest(files_hash(self.tests), asdict(self.verifier), separate)

    @property
    def solution_hash(self) -> str | None:
        return digest(files_hash(self.solution), self.solution_variables) if self.solution else None

    @property
    def images(self) -> tuple[str, ...]:
        return tuple(one.image for one in (self.environment, self.separate) if one and not one.context)

    async def check(self, project: Project) -> None:
        await require(find_sandbox(project), [Requirement.program("git")])
        for environment in filter(None, (self.environment, self.separate)):
            await environment.build(find_engine(project))

    @asynccontextmanager
    async def open(self, project: Project, spec: SandboxSpec) -> AsyncIterator[WorkingCopy]:
        spec = await with_runtimes(find_sandbox(project), spec)
        async with self.environment.started(project, spec) as container:
            came_with_tests = bool(await container.as_root("look for /tests", "test ! -e /tests || echo found"))
            yield _Trial(project, self, container.as_user(self.agent.user), spec, came_with_tests)


class _Trial(ContainerCopy):
    def __init__(
        self, project: Project, task: HarborTask, container: TaskContainer, spec: SandboxSpec, came_with_tests: bool
    ) -> None:
        super().__init__(container, spec)
        self._project, self._task, self._came_with_tests = project, task, came_with_tests
        self.seconds = task.agent.seconds
        self._solution_failure = ""

    async def solve(self) -> None:
        await self.container.write("/solution", self._task.solution)
        variables = {"DEBIAN_FRONTEND": "noninteractive", **self._task.solution_variables}
        seconds = self.seconds or self._project.settings.katas.timeout_seconds
        if (done := await self.container.bash(_SOLVE, seconds, variables)).exit_code:
            self._solution_failure = f"\nsolve.sh {done.ending}: {one_line(done.end_of_output[-_QUOTED:], _QUOTED)}"

    async def output(self, diff: str, records: Path) -> TestedDiff:
        packed = {path: await self.container.pack(path) for path in (_ARTIFACTS, *self._task.artifacts)}
        artifacts = {path: archive for path, archive in packed.items() if archive}
        write_files(records, {f"artifacts/{'_'.join(path.parts[1:])}.tar": data for path, data in artifacts.items()})
        async with slots_for_tests(asyncio.get_running_loop()):
            if self._task.separate is None:
                if not self._came_with_tests:  # What the agent put there, such as a conftest.py, must not run.
                    await self.container.as_root("clear /tests", "rm -rf /tests")
                return await self._verify(self.container, diff, records)
            async with self._task.separate.started(self._project) as container:
                for path, archive in artifacts.items():
                    await container.unpack(str(path.parent), archive)
                return await self._verify(container, diff, records)

    async def _verify(self, container: TaskContainer, diff: str, records: Path) -> TestedDiff:
        """The script's exit status plays no part."""
        verifier = self._task.verifier
        await container.write("/tests", self._task.tests)
        await container.as_root("prepare the tests", _BEFORE_THE_TESTS)
        done = await container.as_user(verifier.user).bash(_TEST, verifier.seconds or math.inf, verifier.variables)
        write_files(records, {"verifier.log": done.stdout})
        if done.exceeded:
            return TestedDiff(diff=diff, rewards={}, log=f"They {done.ending}.")
        rewards = _rewards(await container.as_root("read the reward", _READ_REWARD))
        return TestedDiff(diff=diff, rewards=rewards, log=done.end_of_output + self._solution_failure)


def _rewards(written: bytes) -> dict[str, float]:
    """Reads one number, or a JSON object of numbers. Anything else is no reward."""
    with suppress(ValueError, TypeError):
        given = json.loads(written) if written.lstrip().startswith(b"{") else {"reward": float(written)}
        if all(map(math.isfinite, given.values())):
            return {name: float(value) for name, value in given.items()}
    return {}


def score_of(trial: TestedDiff) -> Score:
    """A task is solved if its reward is 1 or more. Of several rewards, the one named `reward` decides."""
    if not trial.rewards:
        return Score.unreadable(f"the hidden tests gave no reward:\n{trial.log}")
    if len(trial.rewards) > 1 and "reward" not in trial.rewards:
        return Score.unmeasured(f"the rewards are {', '.join(trial.rewards)}, and none is named `reward`")
    reward = trial.rewards.get("reward", next(iter(trial.rewards.values())))
    if reward >= 1:
        return Score(1, "the hidden tests passed")
    return Score(0, f"the hidden tests gave a reward of {reward:g}:\n{trial.log}")
