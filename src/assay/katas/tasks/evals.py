"""`assay eval run TASKS --agent A`: a task is a sample, an agent's diff is its output, and hidden tests are the judge.

The tests are a run of their own, so changing them runs no agent again, and two equal diffs are tested once.
"""

import asyncio
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel

from assay.config import STATE_FOLDER, Project
from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, UsageError
from assay.evals.batches import Batch
from assay.evals.candidates import Candidate
from assay.evals.evaluation import Eval, Wave
from assay.evals.samples import Sample
from assay.evals.scoring.judges import Judge
from assay.evals.scoring.scores import Question, Result, Score
from assay.files import write_text
from assay.hashing import digest
from assay.katas.agents.attempts import Agent, AgentAttempt, prompt_named
from assay.katas.agents.harnesses import Harness
from assay.katas.evals import from_root
from assay.katas.run_folders import RunFolder, timestamp
from assay.katas.runs import wait_for_money
from assay.katas.sandbox import find_sandbox
from assay.katas.sandbox.folders import scratch_folder, write_files
from assay.katas.tasks.environments import DiffTooLarge, TaskEnvironment, require_programs
from assay.katas.tasks.formats import CodingTask, files_hash, read_task, task_folders
from assay.katas.workflows import AgentWorkflow
from assay.llm.models import Model
from assay.text import one_line
from assay.validation import Strict, explained

REFERENCE, NOTHING = "reference", "nothing"

_TASK = prompt_named("coding_task")


class TaskName(Strict):
    """Where a task is, from the project's root, and the hash of the parts of it that a run depends on."""

    folder: str
    hash: str


class AgentRun(Workflow[TaskName, str]):
    """An agent works on a task, and its output is its diff. It cannot be replayed, so a resumed run starts afresh."""

    harness: str
    model: Model | None = None
    """None for `reference` and `nothing`."""
    workflow: str | None = None
    """A folder of instructions, from the project's root."""
    instructions: str = ""
    """The text of its AGENTS.md, which `assay iterate` can improve."""
    version: str = ""
    """A hash of the folder and of the harness's settings."""

    replayable: ClassVar[bool] = False
    distributable: ClassVar[bool] = False

    async def execute(self, run: Run, name: TaskName) -> str:
        if self.harness == NOTHING:
            return ""
        lab = Lab.of(run)
        environment = await _environment(lab.project, name)
        with scratch_folder() as records:
            if self.model is None:
                return await _reference_diff(environment, records)
            workflow = AgentWorkflow(lab.project.root / self.workflow) if self.workflow else None
            agent = Agent(workflow, Harness(lab.project, self.harness), lab.catalog.resolve(self.model))
            await wait_for_money(run, agent.model, list)
            folder = RunFolder(lab.project.root / STATE_FOLDER / "agents" / run.id)
            folder.write({"task": name.folder, "harness": self.harness, "started_at": timestamp()})
            attempt = _TaskAttempt(run, agent, environment, folder, records, self.instructions)
            if cut := await attempt.make(environment.sandbox):
                raise cut.error
        return attempt.diff


class _TaskAttempt(AgentAttempt):
    def __init__(
        self, run: Run, agent: Agent, environment: TaskEnvironment, folder: RunFolder, records: Path, instructions: str
    ) -> None:
        super().__init__(run, f"attempt-{run.context.executions}/", agent, environment.toolchain, folder)
        self._environment, self._records, self._instructions = environment, records, instructions
        self.diff = ""

    async def _lay_out(self) -> str:
        await asyncio.to_thread(self._environment.copy_to, self._work, self._home)
        if self._agent.workflow:
            self._agent.workflow.copy_to(self._work)
        if self._instructions:
            write_files(self._work, {"AGENTS.md": self._instructions.encode()})
        await self._environment.record(self._work, self._records)
        values = {"instruction": self._environment.task.instruction.strip()}
        return _TASK.request({**values, "instructions": (self._work / "AGENTS.md").exists()}).text

    async def _after_work(self) -> None:
        try:
            self.diff = await self._environment.diff(self._work, self._records)
        except DiffTooLarge:
            self._run.notify(f"The changes of run {self._run.id[:8]} are too large to keep, and count as none.")
        write_text(self._folder.path / "changes.diff", self.diff)


async def _reference_diff(environment: TaskEnvironment, records: Path) -> str:
    with scratch_folder() as scratch:
        await asyncio.to_thread(environment.copy_to, work := scratch / "work", scratch / "home")
        await environment.record(work, records)
        write_files(work, environment.task.solution)
        return await environment.diff(work, records)


class Submission(TaskName):
    diff: str


class TestOutcome(BaseModel):
    passed: bool
    reason: str


class HiddenTestsRun(Workflow[Submission, TestOutcome]):
    """Applies a diff to a fresh copy of its task, and runs the hidden tests. It calls no model."""

    distributable: ClassVar[bool] = False

    async def execute(self, run: Run, submission: Submission) -> TestOutcome:
        project = Lab.of(run).project
        environment = await _environment(project, submission)
        done = await environment.test(submission.diff, project.settings.katas.memory_mb)
        if not (done.exit_code or done.exceeded):
            return TestOutcome(passed=True, reason="the hidden tests passed")
        return TestOutcome(passed=False, reason=f"the hidden tests {done.ending}:\n{done.end_of_stderr.strip()}")


async def _environment(project: Project, name: TaskName) -> TaskEnvironment:
    task = await asyncio.to_thread(read_task, project.root / name.folder)
    if not name.hash.startswith(task.visible_hash):
        raise AssayError(f"{name.folder} has changed since this run was planned. Run the eval again.")
    return await TaskEnvironment.prepare(find_sandbox(project), task)


class Solved(Judge):
    """Whether the hidden tests pass."""

    name, workflow = "solved", HiddenTestsRun()

    def __init__(self, project: Project) -> None:
        self._root = project.root

    def check(self, sample: Sample) -> None:
        _require(self._root, ("git", *sample.context.needs))

    def score(self, result: Result) -> Question:
        row = result.sample.row
        submission = Submission(folder=row["folder"], hash=row["hash"] + row["tests_hash"], diff=result.output)
        return Question(submission, lambda outcome: Score(outcome["passed"], outcome["reason"]))


@cache
def _require(root: Path, programs: tuple[str, ...]) -> None:
    _wait_for(require_programs(find_sandbox(Project.find(root)), programs))


def _wait_for(work: Coroutine[None, None, None]) -> None:
    with ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
        thread.submit(asyncio.run, work).result()


@dataclass(frozen=True)
class _Reference(Candidate):
    """The one candidate whose work depends on the solution."""

    def input_for(self, sample: Sample) -> dict[str, str]:
        task: CodingTask = sample.context
        if not task.solution:
            raise UsageError(f"{sample.place} has no solution for the agent `{REFERENCE}` to give.")
        return {"folder": sample.place, "hash": task.visible_hash + files_hash(task.solution)}


class AgentEvals:
    """The parts of an eval of agents, which `evals` finds by an entry point."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.scorer = Solved(project)

    def samples(self, folder: Path) -> Sequence[Sample]:
        """A task's id is its path in the folder."""
        samples = []
        for path in task_folders(folder):
            task, place = read_task(path), from_root(self._project, path)
            id = path.resolve().name if path == folder else path.relative_to(folder).as_posix()
            row = {"folder": place, "hash": task.visible_hash, "tests_hash": task.tests_hash}
            samples.append(Sample(task.instruction, id=id, group=id, row=row, place=place, context=task))
        return samples

    def candidate(self, agent: str, model: str | None, own: Mapping[str, Any] | None = None) -> Candidate:
        """`own` holds knobs that take the place of what the workflow's folder gives."""
        if agent in {REFERENCE, NOTHING}:
            return (_Reference if agent == REFERENCE else Candidate)(agent, AgentRun(harness=agent))
        project = self._project
        workflow = AgentWorkflow(project.root / agent) if "/" in agent else None
        harness = Harness(project, workflow.harness if workflow else agent)
        if model is None:
            raise UsageError(f"The agent {agent} needs a model: name one with --model.")
        settings = project.settings.harnesses.get(harness.name)
        version = digest(workflow and workflow.hash, harness.package, settings and settings.model_dump())
        with explained(f"The agent {agent}"):
            knobs = {"harness": harness.name, "model": model, "workflow": workflow and agent, "version": version}
            knobs["instructions"] = workflow.instructions if workflow else ""
            return Candidate(f"{Path(agent).name}:{model}", AgentRun.model_validate({**knobs, **(own or {})}))

    def faults(self, lab: Lab, samples: Sequence[Sample]) -> Iterator[str]:
        """Each task that passes untouched, or fails with its own solution. Finding out calls no model."""

        async def run(evaluation: Eval) -> None:
            async with lab.session() as session:
                await Batch(lab, evaluation).execute(session)

        solvable = [sample for sample in samples if sample.context.solution]
        for agent, tried, expected in ((NOTHING, samples, 0), (REFERENCE, solvable, 1)):
            if tried:
                evaluation = Eval(lab, agent, tried, [self.candidate(agent, None)], [self.scorer])
                _wait_for(run(evaluation))
                for result in evaluation.score(Wave(tried, evaluation.candidates)):
                    if (score := result.scores[self.scorer.name]).value != expected:
                        yield f"{result.sample.place}, with the agent `{agent}`: {one_line(score.reason)}"
