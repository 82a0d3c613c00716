"""One piece of work on a task, by an agent or by the task's own solution: from a fresh copy to a diff."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run
from assay.files import read_bytes, write_text
from assay.katas.agents.attempts import Agent, AgentAttempt, Start, prompt_named
from assay.katas.checking.toolchains import Toolchain
from assay.katas.run_folders import RunFolder
from assay.katas.sandbox import find_sandbox
from assay.katas.sandbox.commands import Limits, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import scratch_folder
from assay.katas.tasks.diffs import Baseline, DiffTooLarge
from assay.katas.tasks.task import CodingTask, TestedDiff, WorkingCopy

_TASK = prompt_named("coding_task")


@dataclass(frozen=True)
class _Work:
    run: Run
    workspace: WorkingCopy
    baseline: Baseline
    added: Mapping[str, bytes]
    """A workflow's files. They are no part of the diff, since the copy that is tested does not have them."""

    @classmethod
    @asynccontextmanager
    async def begun(
        cls, run: Run, task: CodingTask, spec: SandboxSpec, added: Mapping[str, bytes]
    ) -> AsyncIterator[Self]:
        project = Lab.of(run).project
        async with task.open(project, spec) as workspace:
            await workspace.add(added)
            await workspace.refresh()
            with scratch_folder() as records:
                await (baseline := Baseline(find_sandbox(project), spec.folder, records)).record()
                yield cls(run, workspace, baseline, added)

    async def finish(self, folder: RunFolder) -> str | TestedDiff:
        await self.workspace.refresh()
        try:
            diff = await self.baseline.diff(leaving_out=self.added)
        except DiffTooLarge:
            self.run.notify(f"The changes of run {self.run.id[:8]} are too large to keep, so its diff is empty.")
            diff = ""
        write_text(folder.path / "changes.diff", diff)
        return await self.workspace.output(diff, folder.path)


async def without_an_agent(run: Run, task: CodingTask, folder: RunFolder, *, solved: bool) -> str | TestedDiff:
    """The output of the task's own solution, or of no work at all."""
    with scratch_folder() as scratch:
        spec = SandboxSpec(scratch / "work", home=scratch / "home")
        for name in ("work", "home"):
            (scratch / name).mkdir()
        async with _Work.begun(run, task, spec, {}) as work:
            if solved:
                await work.workspace.solve()
            return await work.finish(folder)


class TaskAttempt(AgentAttempt):
    """`instructions` are texts that take the place of the workflow's files, by path."""

    def __init__(
        self,
        run: Run,
        agent: Agent,
        task: CodingTask,
        tools: Toolchain,
        folder: RunFolder,
        instructions: Mapping[str, str],
    ) -> None:
        super().__init__(run, f"attempt-{run.context.executions}/", agent, tools, folder)
        self._task = task
        self._files: Mapping[str, Path] = agent.workflow.given if agent.workflow else {}
        self._instructions = {name: text.encode() for name, text in instructions.items()}
        self.output: str | TestedDiff = ""

    @asynccontextmanager
    async def _laid_out(self, sandbox: Sandbox, spec: SandboxSpec, limits: Limits) -> AsyncIterator[Start]:
        added = {name: read_bytes(path) for name, path in self._files.items()} | self._instructions
        async with _Work.begun(self._run, self._task, spec, added) as self._begun:
            workspace = self._begun.workspace
            values = {
                "instruction": self._task.instruction.strip(),
                "instructions": (self._work / "AGENTS.md").exists(),
            }
            limits = replace(limits, seconds=workspace.seconds or limits.seconds)
            yield Start(_TASK.request(values).text, workspace.sandbox, workspace.spec, limits)

    async def _after_work(self) -> None:
        self.output = await self._begun.finish(self._folder)
