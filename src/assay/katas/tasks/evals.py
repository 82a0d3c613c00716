"""`assay eval run TASKS --agent A`: a task is a sample, an agent's diff is its output, and hidden tests are the judge.

The tests are a run of their own, so changing them runs no agent again, and two equal diffs are tested once. Harbor's
are the exception: they run in the agent's container, and their rewards are part of its output.
"""

import asyncio
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any, ClassVar, NamedTuple

from assay.config import STATE_FOLDER, Project
from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, UsageError
from assay.evals.batches import Batch
from assay.evals.candidates import Candidate
from assay.evals.data.objects import HUGGING_FACE
from assay.evals.evaluation import Eval, Wave
from assay.evals.reporting.wording import named
from assay.evals.samples import Sample
from assay.evals.scoring.judges import Judge
from assay.evals.scoring.scores import Question, Result, Score, State
from assay.files import write_text
from assay.hashing import digest
from assay.katas.agents.attempts import Agent
from assay.katas.agents.harnesses import Harness, harness_names
from assay.katas.evals import from_root
from assay.katas.run_folders import RunFolder, timestamp
from assay.katas.runs import wait_for_money
from assay.katas.sandbox import find_engine, find_sandbox
from assay.katas.tasks.attempts import TaskAttempt, without_an_agent
from assay.katas.tasks.harbor import score_of
from assay.katas.tasks.harbor_format import HARBOR_FILE
from assay.katas.tasks.own_format import TASK_FILE
from assay.katas.tasks.sources import read_task, task_folders
from assay.katas.tasks.swe_bench import read_instances
from assay.katas.tasks.task import CodingTask, TestedDiff, TestOutcome, slots_for_tests
from assay.katas.workflows import AGENTS_FILE, AgentWorkflow
from assay.llm.models import Model
from assay.text import counted, one_line
from assay.validation import Strict, explained

REFERENCE, NOTHING = "reference", "nothing"

_EXPECTED = {REFERENCE: 1, NOTHING: 0}
_MOST_FAULTS, _LAST_LINES = 10, 3


class TaskName(Strict):
    """Where a task is, and the hash of the parts of it that a run depends on."""

    source: str
    """Its folder, or the data set that holds its row. A path starts at the project's root."""
    instance_id: str | None = None
    hash: str

    async def read(self, project: Project) -> CodingTask:
        place, task = self.source if self.source.startswith(HUGGING_FACE) else str(project.root / self.source), None
        if self.instance_id is None:
            task = await asyncio.to_thread(read_task, Path(place))
        elif self.instance_id in (instances := await asyncio.to_thread(read_instances, place)):
            _, task = instances[self.instance_id]
        if task is None or self.hash not in self._hashes(task):
            raise AssayError(f"{self.source} has changed since this run was planned. Run the eval again.")
        return task

    @staticmethod
    def _hashes(task: CodingTask) -> list[str]:
        """For an agent, for the tests, and for the reference."""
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
        lab = Lab.of(run)
        task = await name.read(lab.project)
        if self.harness == NOTHING and not task.tested_in_place:
            return ""
        folder = RunFolder(lab.project.root / STATE_FOLDER / "agents" / run.id)
        if self.model is None:
            return await without_an_agent(run, task, folder, solved=self.harness == REFERENCE)
        workflow = AgentWorkflow(lab.project.root / self.workflow) if self.workflow else None
        agent = Agent(workflow, Harness(lab.project, self.harness), lab.catalog.resolve(self.model))
        tools = await task.tools(sandbox := find_sandbox(lab.project))
        await wait_for_money(run, agent.model, list)
        folder.write({"task": name.instance_id or name.source, "harness": self.harness, "started_at": timestamp()})
        main_file = workflow.main_file if workflow else AGENTS_FILE
        instructions = {main_file: self.instructions} if self.instructions else {}
        attempt = TaskAttempt(run, agent, task, tools, folder, instructions)
        if cut := await attempt.make(sandbox):
            raise cut.error
        return attempt.output


class Submission(TaskName):
    diff: str


class HiddenTestsRun(Workflow[Submission, TestOutcome]):
    """Applies a diff to a fresh copy of its task, and runs the hidden tests. It calls no model."""

    distributable: ClassVar[bool] = False

    async def execute(self, run: Run, submission: Submission) -> TestOutcome:
        task = await submission.read(project := Lab.of(run).project)
        async with slots_for_tests(asyncio.get_running_loop()):
            return await task.test(project, submission.diff)


class _Listed(NamedTuple):
    """A sample's context."""

    task: CodingTask
    images: Sequence[str]
    """Of its whole set, so that all that are missing can be named at once."""


def _name(sample: Sample, more_hash: str) -> dict[str, str]:
    """The fields of its `TaskName`."""
    fields = {key: sample.row[key] for key in TaskName.model_fields if key in sample.row}
    return fields | {"hash": fields["hash"] + more_hash}


class Solved(Judge):
    """Whether the hidden tests pass."""

    name, workflow = "solved", HiddenTestsRun()

    def __init__(self, project: Project) -> None:
        self._project = project

    def check(self, sample: Sample) -> None:
        _wait_for(self._check(*sample.context))

    def caveats(self, results: Sequence[Result]) -> Iterator[str]:
        yield from dict.fromkeys(caveat for result in results for caveat in result.sample.context.task.caveats)
        faults = list(
            dict.fromkeys(_fault(one) for one in results if _is_faulty(one) and _score(one).value is not None)
        )
        yield from faults[:_MOST_FAULTS]
        if faults[_MOST_FAULTS:]:
            yield f"There are {len(faults) - _MOST_FAULTS:,} more such faults. The export gives each one's reason."

    def verdict(self, results: Sequence[Result]) -> str | None:
        """An eval of `reference` and `nothing` alone is a check of the tasks."""
        agents = {one.candidate for one in results}
        if not agents <= _EXPECTED.keys() or any(_score(one).state is State.NOT_RUN for one in results):
            return None
        tasks = counted(len({one.sample.id for one in results}), "task")
        rule = " and ".join(
            f"{'pass' if _EXPECTED[one] else 'fail'} with `{one}`" for one in _EXPECTED if one in agents
        )
        faulty = dict.fromkeys(one.sample.id for one in results if _is_faulty(one))
        outcome = f"{len(faulty):,} did not: {named(faulty)}" if faulty else "Each did"
        return f"Checked {tasks}, which should {rule}. {outcome}."

    def score(self, result: Result) -> Score | Question:
        if result.sample.context.task.tested_in_place:
            return score_of(TestedDiff.model_validate(result.output))
        submission = Submission(**_name(result.sample, result.sample.row["tests_hash"]), diff=result.output)
        return Question(submission, lambda outcome: Score(outcome["passed"], outcome["reason"]))

    async def _check(self, task: CodingTask, all_images: Sequence[str]) -> None:
        """Images are not fetched unasked, as those of one benchmark can fill a disk."""
        if task.images:
            engine = find_engine(self._project)
            if own := [image for image in task.images if not await engine.has(image)]:
                missing = [image for image in all_images if not await engine.has(image)]
                listing = self._project.root / STATE_FOLDER / "missing-images.txt"
                write_text(listing, "".join(f"{image}\n" for image in missing))
                raise UsageError(
                    f"The image {own[0]} is not on this machine. To fetch the {counted(len(missing), 'image')} that "
                    f"these tasks lack: xargs -n 1 {engine.name} pull < {quote(str(listing))}"
                )
        await task.check(self._project)


def _score(result: Result) -> Score:
    return result.scores[Solved.name]


def _is_faulty(result: Result) -> bool:
    return result.candidate in _EXPECTED and _score(result).value != _EXPECTED[result.candidate]


def _fault(result: Result) -> str:
    """A test runner says what matters last."""
    ending, *output = _score(result).reason.strip().split("\n")
    said = one_line(" ".join([ending, *output[-_LAST_LINES:]]), 400)
    return f"{result.sample.place}, with the agent `{result.candidate}`: {said}"


def _wait_for(work: Coroutine[None, None, None]) -> None:
    with ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
        thread.submit(asyncio.run, work).result()


@dataclass(frozen=True)
class _Reference(Candidate):
    """The one candidate whose work depends on the solution."""

    def input_for(self, sample: Sample) -> dict[str, str]:
        if (solution := sample.context.task.solution_hash) is None:
            raise UsageError("The task has no solution. Give it one, or leave this agent out.")
        return _name(sample, solution)


class AgentEvals:
    """The parts of an eval of agents, which `evals` finds by an entry point."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.scorer = Solved(project)

    def samples(self, data: Path) -> Sequence[Sample]:
        """A task's id is its path in the folder, or its row's `instance_id`."""
        found: dict[str, tuple[str, CodingTask, dict[str, str]]] = {}
        if data.name in {TASK_FILE, HARBOR_FILE}:
            raise UsageError(f"Name the task's folder, {data.parent}, and not its {data.name}.")
        if data.is_dir():
            for path in task_folders(data):
                id = path.resolve().name if path == data else path.relative_to(data).as_posix()
                found[id] = (place := from_root(self._project, path)), read_task(path), {"source": place}
        else:
            source = str(data) if str(data).startswith(HUGGING_FACE) else from_root(self._project, data)
            for id, (place, task) in read_instances(str(data)).items():
                found[id] = place, task, {"source": source, "instance_id": id}
        images = list(dict.fromkeys(image for _, task, _ in found.values() for image in task.images))
        return [
            Sample(
                task.instruction,
                id=id,
                group=id,
                row=name | {"hash": task.visible_hash, "tests_hash": task.tests_hash},
                place=place,
                context=_Listed(task, images),
            )
            for id, (place, task, name) in found.items()
        ]

    def candidate(self, agent: str, model: str | None, own: Mapping[str, Any] | None = None) -> Candidate:
        """`own` holds knobs that take the place of what the workflow's folder gives."""
        if agent in {REFERENCE, NOTHING}:
            return (_Reference if agent == REFERENCE else Candidate)(agent, AgentRun(harness=agent))
        project = self._project
        if "/" not in agent and agent not in harness_names(project) and (project.root / agent).is_dir():
            agent = f"./{agent}"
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

        solvable = [sample for sample in samples if sample.context.task.solution_hash]
        for agent, tried in ((NOTHING, samples), (REFERENCE, solvable)):
            if tried:
                evaluation = Eval(lab, agent, tried, [self.candidate(agent, None)], [self.scorer])
                _wait_for(run(evaluation))
                yield from map(_fault, filter(_is_faulty, evaluation.score(Wave(tried, evaluation.candidates))))
