"""Katas as an eval: a kata is a sample, an agent is a candidate, and the figures in a run's folder are scores.

`kata_sample` makes the samples, `AgentCandidate.named` the candidates and `Metric` the scorers. An `Eval` that has
`kata_job` as its `prepare` finds a study's runs done.
"""

from dataclasses import dataclass, replace
from os.path import relpath
from pathlib import Path
from typing import Self

from assay.config import Project
from assay.engine.workflows.jobs import Job
from assay.evals.candidates import Candidate
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Result, Score, Scorer
from assay.katas.agents.harnesses import Login
from assay.katas.kata import read_kata
from assay.katas.run_folders import RunFolder, metric_at
from assay.katas.runs import Assignment, KataRun
from assay.study.source import model_named


def kata_sample(project: Project, experiments: Path, base: str, style: str) -> Sample:
    """Its input only names the kata, so that no candidate sees the hidden suite. The styles of a kata are one group."""
    names = {"experiments": from_root(project, experiments), "kata_base": base, "prompt": style}
    kata = read_kata(experiments / "katas", base, style)
    return Sample(names, id=kata.name, group=base, context=kata)


@dataclass(frozen=True)
class AgentCandidate(Candidate):
    """A workflow's folder, which chooses the harness, on a model. Both go by the lab's names for them."""

    source: KataRun
    workflow: str
    model: str

    @classmethod
    def named(cls, project: Project, workflow: str, model: str) -> Self:
        own = project.settings.study.models.get(model)
        login = Login.of(project, own) if own and own.login else None
        source = KataRun(model=None if login else model_named(project, model))
        return cls(f"{workflow} {model}", source, workflow, model)

    def input_for(self, sample: Sample) -> Assignment:
        return Assignment(**sample.input, workflow=self.workflow, model=self.model)


def kata_job(project: Project, job: Job, sample: Sample) -> Job:
    """An eval's `prepare`. The job gets a study's key, and the processors and folders that a cluster's worker needs."""
    workflow = project.root / job.input.experiments / "workflows" / job.input.workflow
    folders = (from_root(project, folder) for folder in [*sample.context.folders, workflow])
    return replace(job, task=None, cpus=project.settings.katas.cpus, folders=(*folders, *job.folders))


class Metric(Scorer):
    """A figure in a run's metrics.json, by its path there, such as `final_metrics.verification_pct`."""

    def __init__(self, path: str, *, lower_is_better: bool = False) -> None:
        self.name, self._path, self.lower_is_better = path.rpartition(".")[2], path, lower_is_better

    def score(self, result: Result) -> Score:
        assert result.lab
        pool = result.lab.project.root / result.sample.input["experiments"] / "runs"
        value = metric_at(RunFolder(pool / result.output).read(), self._path)
        return Score.unmeasured(f"the run has no {self._path}") if value is None else Score(value)


def from_root(project: Project, folder: Path) -> str:
    return Path(relpath(folder, project.root)).as_posix()
