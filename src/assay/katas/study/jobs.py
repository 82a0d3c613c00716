"""From a study's missing runs to the engine's jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from os.path import relpath
from pathlib import Path

from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.katas.agents.harnesses import Harness
from assay.katas.agents.logins import Login
from assay.katas.kata import read_kata
from assay.katas.runs import Assignment, KataRun, past_needs
from assay.katas.study.experiments import Experiments
from assay.katas.workflows import AgentWorkflow
from assay.llm.messages import given
from assay.study.source import model_named


@dataclass(frozen=True)
class WantedRun:
    kata_base: str
    prompt: str
    workflow: str
    model: str
    expected_usd: float | None


def jobs_for(lab: Lab, experiments: Experiments, wanted: Sequence[WantedRun], *, mutation: bool) -> list[Job]:
    """In the order given. Whatever would keep one from starting is raised here, before any does."""
    workflows = {name: _workflow(lab, name) for name in {one.model for one in wanted}}
    samples = {one: _job(lab, experiments, one, workflows[one.model], mutation) for one in dict.fromkeys(wanted)}
    numbers = {one: _unused_numbers(experiments, job.input) for one, job in samples.items()}
    chosen: dict[WantedRun, list[Job]] = defaultdict(list)
    # The pool says what is missing. A run that the journal holds as done, but whose folder is gone, fills nothing.
    while lacking := [one for one, n in Counter(wanted).items() for _ in range(n - len(chosen[one]))]:
        offers = [replace(samples[one], replicate=next(numbers[one])) for one in lacking]
        plan = lab.plan(offers)
        done = {run.key for run in plan.skipped}
        for one, job, key in zip(lacking, offers, plan.keys, strict=True):
            if key not in done:
                is_paid_for = job.replicate in experiments.unmeasured(job.input.identity)
                chosen[one].append(replace(job, origin=job.origin | {"expected_usd": 0}) if is_paid_for else job)
    return [chosen[one].pop(0) for one in wanted]


def _workflow(lab: Lab, name: str) -> KataRun:
    own = lab.project.settings.study.models.get(name)
    if own and own.login:
        Login.of(lab.project, own)
        return KataRun(model=None)
    return KataRun(model=model_named(lab.project, name))


def _job(lab: Lab, experiments: Experiments, wanted: WantedRun, workflow: KataRun, mutation: bool) -> Job:
    project = lab.project

    def from_root(folder: Path) -> str:
        return Path(relpath(folder, project.root)).as_posix()

    kata = read_kata(experiments.folder / "katas", wanted.kata_base, wanted.prompt)
    instructions = AgentWorkflow(experiments.folder / "workflows" / wanted.workflow)
    Harness(project, instructions.harness)
    names = {name: getattr(wanted, name) for name in ("kata_base", "prompt", "workflow", "model")}
    assignment = Assignment(experiments=from_root(experiments.folder), **names)
    earlier = experiments.runs_of(assignment.identity)
    unmeasured = [run.folder for run in earlier if run.awaits_analysis]
    # No part of its identity, or two studies of one cell would each pay for it.
    notes = given(expected_usd=wanted.expected_usd, mutation=mutation or None)
    return Job(
        workflow,
        assignment,
        label=" ".join(assignment.identity.values()),
        origin=notes | past_needs(run.document for run in earlier),
        cpus=project.settings.katas.cpus,
        folders=tuple(map(from_root, [*kata.folders, instructions.folder, *unmeasured])),
    )


def _unused_numbers(experiments: Experiments, assignment: Assignment) -> Iterator[int]:
    """First those whose agent has ended already, as they need only be measured."""
    runs = experiments.runs_of(assignment.identity)
    first = experiments.unmeasured(assignment.identity)
    taken = {*first, *(run.at("assay.replicate") for run in runs if not run.left_out)}
    yield from first
    yield from (number for number in count(1) if number not in taken)
