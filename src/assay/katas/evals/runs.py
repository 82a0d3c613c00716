"""The two runs of an eval of agents: an agent's work on a task, whose output is a diff, and the tests of that diff.

The tests are a run of their own, so changing them runs no agent again, and two equal diffs are tested once. Harbor's
are the exception: they run in the agent's container, and their rewards are part of its output.
"""

import asyncio
from functools import partial
from pathlib import Path
from typing import ClassVar

from assay.config import STATE_FOLDER, Project
from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError
from assay.evals.data.objects import HUGGING_FACE
from assay.files import write_text
from assay.gateway.relay import CutOff
from assay.katas.agents.attempts import Agent, AgentAttempt, working_copy
from assay.katas.agents.harnesses import Harness
from assay.katas.agents.scheduling import wait_for_money, with_retries
from assay.katas.agents.workflows import AgentWorkflow
from assay.katas.run_folders import RunFolder, timestamp
from assay.katas.sandbox import find_sandbox
from assay.katas.tasks.diffs import Baseline, DiffTooLarge
from assay.katas.tasks.sources import read_task
from assay.katas.tasks.swe_bench import read_instances
from assay.katas.tasks.task import CodingTask, DiffTask, TestedDiff, TestOutcome, slots_for_tests
from assay.llm.models import Model
from assay.validation import Strict

REFERENCE, NOTHING = "reference", "nothing"
CLOSING_MESSAGE = "closing-message"
"""Ends the name of the step that records what an agent said last."""

_CHANGED = "{} has changed since this run was planned. Run the eval again."


class TaskName(Strict):
    """Where a task is, and the hash of the parts of it that a run depends on."""

    source: str
    """Its folder, or the data set that holds its row. A path starts at the project's root."""
    instance_id: str | None = None
    hash: str

    async def read(self, project: Project) -> CodingTask:
        """Raises unless it is still the task that was named."""
        place, task = self.source if self.source.startswith(HUGGING_FACE) else str(project.root / self.source), None
        if self.instance_id is None:
            task = await asyncio.to_thread(read_task, Path(place))
        elif self.instance_id in (instances := await asyncio.to_thread(read_instances, place)):
            _, task = instances[self.instance_id]
        if task is None or self.hash not in self._hashes(task):
            raise AssayError(_CHANGED.format(self.source))
        return task

    @staticmethod
    def _hashes(task: CodingTask) -> list[str]:
        """The hashes by which an agent's run, a run of the tests and a run of `reference` name the task."""
        return [task.visible_hash + more for more in ("", task.tests_hash, task.solution_hash or "")]


class AgentRun(Workflow[TaskName, str | TestedDiff]):
    """An agent works on a task, and its output is its diff. It cannot be replayed, so a resumed run starts afresh."""

    harness: str
    model: Model | None = None
    """None for `reference` and `nothing`."""
    workflow: str | None = None
    """A folder of instructions, from the project's root."""
    instructions: str = ""
    """The text of its main file of instructions, which `assay iterate` can improve."""
    version: str = ""
    """A hash of the folder and of the harness's settings."""

    replayable: ClassVar[bool] = False
    distributable: ClassVar[bool] = False

    async def execute(self, run: Run, name: TaskName) -> str | TestedDiff:
        lab, agent = Lab.of(run), None
        task = await name.read(lab.project)
        if self.harness == NOTHING and isinstance(task, DiffTask):
            return ""
        if self.model:
            workflow = AgentWorkflow(lab.project.root / self.workflow) if self.workflow else None
            harness, target = Harness(lab.project, self.harness), lab.catalog.resolve(self.model)
            agent = Agent(workflow, harness, target, self.instructions)
        return await with_retries(run, partial(self._attempt, run, name, task, agent))

    async def _attempt(
        self, run: Run, name: TaskName, task: CodingTask, agent: Agent | None, scope: str
    ) -> str | TestedDiff | CutOff:
        project = Lab.of(run).project
        folder = RunFolder(project.root / STATE_FOLDER / "agents" / run.id)
        if agent:
            await wait_for_money(run, agent.model)
        folder.write({"task": name.instance_id or name.source, "harness": self.harness, "started_at": timestamp()})
        async with (
            working_copy(run, task, agent) as copy,
            Baseline.of(find_sandbox(project), copy.spec.folder) as baseline,
        ):
            if agent:
                attempt = AgentAttempt(run, scope, agent, task, copy, folder)
                if cut := await attempt.make():
                    return cut
                await run.step(scope + CLOSING_MESSAGE, lambda: attempt.closing_message)
            elif self.harness == REFERENCE:
                await copy.solve()
            await copy.refresh()
            try:
                # The copy that is tested does not have the workflow's files.
                diff = await baseline.diff(leaving_out=agent.files if agent else ())
            except DiffTooLarge:
                run.notify(f"The changes of run {run.id[:8]} are too large to keep, so its diff is empty.")
                diff = ""
            write_text(folder.path / "changes.diff", diff)
            return await copy.output(diff, folder.path)


class Submission(TaskName):
    diff: str


class HiddenTestsRun(Workflow[Submission, TestOutcome]):
    """Applies a diff to a fresh copy of its task, and runs the hidden tests. It calls no model."""

    distributable: ClassVar[bool] = False

    async def execute(self, run: Run, submission: Submission) -> TestOutcome:
        task = await submission.read(project := Lab.of(run).project)
        if not isinstance(task, DiffTask):
            raise AssayError(_CHANGED.format(submission.source))
        async with slots_for_tests(asyncio.get_running_loop()):
            return await task.test(project, submission.diff)
