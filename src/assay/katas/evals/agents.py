"""Agents as the candidates of an eval, and the entry point by which `assay.evals` finds the parts of this package."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from assay.config import Project
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.evals.batches import Batch
from assay.evals.candidates import Candidate
from assay.evals.definitions import SOLVED
from assay.evals.evaluation import Eval, Wave
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Scorer
from assay.hashing import digest
from assay.katas.agents.harnesses import Harness, harness_names
from assay.katas.agents.workflows import AgentWorkflow
from assay.katas.evals.runs import NOTHING, REFERENCE, AgentRun
from assay.katas.evals.samples import name_of, read_samples, task_in
from assay.katas.evals.scorers import FalseClaim, JudgedFalseClaim, Solved, TaskFault, faults_in, wait_for
from assay.validation import explained


@dataclass(frozen=True)
class _Reference(Candidate):
    """The one candidate whose work depends on the solution."""

    def input_for(self, sample: Sample) -> dict[str, str]:
        if (solution := task_in(sample).solution_hash) is None:
            raise UsageError("The task has no solution. Give it one, or leave this agent out.")
        return name_of(sample, solution)


class AgentEvals:
    """The samples, candidates and scorers of an eval of agents."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def scorer(self, name: str, model: str = "") -> Scorer:
        return Solved(self._project) if name == SOLVED else JudgedFalseClaim(model) if model else FalseClaim()

    def samples(self, data: Path) -> Sequence[Sample]:
        return read_samples(self._project, data)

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
        """Runs `nothing` and `reference`, and gives each task that passes with the one or fails with the other."""

        async def run(evaluation: Eval) -> None:
            async with lab.session() as session:
                await Batch(lab, evaluation).execute(session)

        solvable = [sample for sample in samples if task_in(sample).solution_hash]
        for agent, tried in ((NOTHING, samples), (REFERENCE, solvable)):
            if tried:
                evaluation = Eval(lab, agent, tried, [self.candidate(agent, None)], [self.scorer(SOLVED)])
                wait_for(run(evaluation))
                yield from faults_in(evaluation.score(Wave(tried, evaluation.candidates)))
