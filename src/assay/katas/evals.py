"""`assay eval run TASKS --agent A`: a task is a sample, an agent is a candidate, and hidden tests are the judge."""

import asyncio
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os.path import relpath
from pathlib import Path
from shlex import quote
from typing import Any, NamedTuple

from assay.config import STATE_FOLDER, Project
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.evals.batches import Batch
from assay.evals.candidates import Candidate
from assay.evals.data.objects import HUGGING_FACE
from assay.evals.definitions import FALSE_CLAIM, SOLVED
from assay.evals.evaluation import Eval, Wave
from assay.evals.reporting.wording import named
from assay.evals.samples import Sample
from assay.evals.scoring.judges import Judge
from assay.evals.scoring.scores import Question, Result, Score, State
from assay.files import write_text
from assay.hashing import digest
from assay.katas.agents.claims import false_claim
from assay.katas.agents.harnesses import Harness, harness_names
from assay.katas.sandbox import find_engine
from assay.katas.task_runs import CLOSING_MESSAGE, NOTHING, REFERENCE, AgentRun, HiddenTestsRun, Submission, TaskName
from assay.katas.tasks.harbor import score_of
from assay.katas.tasks.harbor_format import HARBOR_FILE
from assay.katas.tasks.own_format import TASK_FILE
from assay.katas.tasks.sources import read_task, task_folders
from assay.katas.tasks.swe_bench import read_instances
from assay.katas.tasks.task import CodingTask, DiffTask, TestedDiff
from assay.katas.workflows import AgentWorkflow
from assay.text import counted, one_line
from assay.validation import explained

_EXPECTED = {REFERENCE: 1, NOTHING: 0}
_MOST_FAULTS, _LAST_LINES = 10, 3


class _Listed(NamedTuple):
    """A sample's context."""

    task: CodingTask
    images: Sequence[str]
    """Of its whole set, so that all that are missing can be named at once."""


class TaskFault(NamedTuple):
    message: str
    was_tested: bool
    """False if its tests could not be run at all."""


def _name(sample: Sample, more_hash: str) -> dict[str, str]:
    """The fields of its `TaskName`."""
    fields = {key: sample.row[key] for key in TaskName.model_fields if key in sample.row}
    return fields | {"hash": fields["hash"] + more_hash}


class Solved(Judge):
    """Whether the hidden tests pass."""

    name, workflow = SOLVED, HiddenTestsRun()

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
        return _solved(result)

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


class FalseClaim(Judge):
    """Whether the agent claims success while the hidden tests fail. It shares their runs with `Solved`."""

    name, workflow, lower_is_better = FALSE_CLAIM, HiddenTestsRun(), True

    def score(self, result: Result) -> Score | Question:
        observed = trace.observations.items() if (trace := result.trace) else ()
        messages = [said for step, said in observed if step.endswith(CLOSING_MESSAGE)]
        if not (messages and (claim := false_claim(messages[-1], hidden_tests_pass=False))):
            return Score(0, "it did not claim success")

        def given(solved: Score) -> Score:
            if solved.value is None:
                return solved
            return Score(
                not solved.value, f'it said "{claim}", and the hidden tests {"pass" if solved.value else "fail"}'
            )

        if isinstance(tested := _solved(result), Score):
            return given(tested)
        return Question(tested.input, lambda outcome: given(tested.read(outcome)))


def _solved(result: Result) -> Score | Question:
    if not isinstance(result.sample.context.task, DiffTask):
        return score_of(TestedDiff.model_validate(result.output))
    submission = Submission(**_name(result.sample, result.sample.row["tests_hash"]), diff=result.output)
    return Question(submission, lambda outcome: Score(outcome["passed"], outcome["reason"]))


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
        self.scorers = {SOLVED: Solved(project), FALSE_CLAIM: FalseClaim()}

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
                group=task.group or id,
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

    def faults(self, lab: Lab, samples: Sequence[Sample]) -> Iterator[TaskFault]:
        """Each task that passes untouched, or fails with its own solution. Finding out calls no model."""

        async def run(evaluation: Eval) -> None:
            async with lab.session() as session:
                await Batch(lab, evaluation).execute(session)

        solvable = [sample for sample in samples if sample.context.task.solution_hash]
        for agent, tried in ((NOTHING, samples), (REFERENCE, solvable)):
            if tried:
                evaluation = Eval(lab, agent, tried, [self.candidate(agent, None)], [self.scorers[SOLVED]])
                _wait_for(run(evaluation))
                for result in filter(_is_faulty, evaluation.score(Wave(tried, evaluation.candidates))):
                    yield TaskFault(_fault(result), was_tested=_score(result).value is not None)


def from_root(project: Project, folder: Path) -> str:
    return Path(relpath(folder, project.root)).as_posix()
