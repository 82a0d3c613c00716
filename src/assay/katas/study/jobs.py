"""From a study's missing runs to the engine's jobs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from os.path import relpath
from pathlib import Path

from assay.config import Project
from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.katas.agents.harnesses import Harness, Login
from assay.katas.agents.scheduling import past_needs
from assay.katas.agents.workflows import AgentWorkflow
from assay.katas.kata import read_kata
from assay.katas.study.experiments import Experiments
from assay.katas.study.runs import Assignment, KataRun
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
    """A job for each wanted run, in order. If any could not start, this raises before one does."""
    jobs = {one: _job(lab, experiments, one, mutation) for one in dict.fromkeys(wanted)}
    numbers = {one: _unused_numbers(experiments, job.input) for one, job in jobs.items()}
    chosen: dict[WantedRun, list[Job]] = defaultdict(list)
    # The folders say what is missing. A run that the journal holds as done, but whose folder is gone, fills nothing.
    while lacking := [one for one, n in Counter(wanted).items() for _ in range(n - len(chosen[one]))]:
        offers = [replace(jobs[one], replicate=next(numbers[one])) for one in lacking]
        plan = lab.plan(offers)
        done = {run.key for run in plan.skipped}
        for one, job, key in zip(lacking, offers, plan.keys, strict=True):
            if key not in done:
                is_paid_for = job.replicate in experiments.unmeasured(job.input.identity)
                chosen[one].append(replace(job, origin=job.origin | {"expected_usd": 0}) if is_paid_for else job)
    return [chosen[one].pop(0) for one in wanted]


def _job(lab: Lab, experiments: Experiments, wanted: WantedRun, mutation: bool) -> Job:
    project, workflow = lab.project, experiments.folder / "workflows" / wanted.workflow
    kata_run = KataRun(model=None if Login.of(project, wanted.model) else model_named(project, wanted.model))
    kata = read_kata(experiments.folder / "katas", wanted.kata_base, wanted.prompt)
    Harness(project, AgentWorkflow(workflow).harness)  # This raises if there is no such harness.
    assignment = Assignment(
        experiments=_from_root(project, experiments.folder),
        kata_base=wanted.kata_base,
        prompt=wanted.prompt,
        workflow=wanted.workflow,
        model=wanted.model,
    )
    earlier = experiments.runs_of(assignment.identity)
    needed_by_a_worker = [*kata.folders, workflow, *(run.folder for run in earlier if run.awaits_analysis)]
    # No part of its identity, or two studies of one cell would each pay for it.
    notes = given(expected_usd=wanted.expected_usd, mutation=mutation or None)
    return Job(
        kata_run,
        assignment,
        label=" ".join(assignment.identity.values()),
        origin=notes | past_needs(run.document for run in earlier),
        cpus=project.settings.katas.cpus,
        folders=tuple(_from_root(project, folder) for folder in needed_by_a_worker),
    )


def _from_root(project: Project, folder: Path) -> str:
    return Path(relpath(folder, project.root)).as_posix()


def _unused_numbers(experiments: Experiments, assignment: Assignment) -> Iterator[int]:
    """First those whose agent has ended already, as they need only be measured."""
    runs = experiments.runs_of(assignment.identity)
    first = experiments.unmeasured(assignment.identity)
    taken = {*first, *(run.at("assay.replicate") for run in runs if not run.left_out)}
    yield from first
    yield from (number for number in count(1) if number not in taken)
