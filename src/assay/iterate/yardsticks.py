"""What a sweep measures a change by: a blind judge for a writer, and known answers for a judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, cast

from assay.engine.lab import Lab
from assay.engine.subruns import SubRuns
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Workflow
from assay.iterate import scoring
from assay.iterate.assignment import Assignment
from assay.iterate.ideas import Idea
from assay.iterate.scoring import EVEN, Measure, Result, results_of
from assay.iterate.sweeping import Wave
from assay.money import total
from assay.versus import Judge, completion_jobs, judgment_jobs
from assay.versus.dimensions import rubric_named
from assay.versus.workflows import Writer

_TEN_POINTS_OF_WIN_RATE = EVEN + 0.1
_TEN_POINTS_OF_ACCURACY = EVEN + 0.1 / 2

_Key = tuple[Idea, str]


@dataclass(frozen=True)
class _OnEssays:
    subruns: SubRuns
    assignment: Assignment
    unit = "held-out essay"

    @property
    def units(self) -> list[str]:
        return list(self.assignment.held_out)

    def _completions(self, writers: Sequence[Writer], essay_ids: Iterable[str]) -> list[Job]:
        workspace = self.assignment.workspace
        return completion_jobs(self.subruns.lab, writers, essay_ids=essay_ids, include_stale=True, workspace=workspace)

    def _judgments(self, judges: Sequence[Judge], dimension: str, *texts: dict[str, Result]) -> dict[str, list[Job]]:
        """By essay: the judgments of these two contestants' texts, or of one's against the original."""
        if not (essay_ids := [essay for essay in texts[0] if all(own[essay].text for own in texts)]):
            return {}
        jobs = judgment_jobs(
            self.subruns.lab,
            judges,
            dimensions=[dimension],
            contestants=[str(own[essay_ids[0]].run.source_id) for own in texts],
            vs_human=len(texts) == 1,
            essay_ids=essay_ids,
            include_stale=True,
            workspace=self.assignment.workspace,
        )
        found: dict[str, dict[int, Job]] = {}
        for job in jobs:  # A contestant may have other replicates.
            if all(own[job.subject["essay_id"]].text in {job.input.a, job.input.b} for own in texts):
                found.setdefault(job.subject["essay_id"], {}).setdefault(id(job.workflow), job)
        return {essay: list(own.values()) for essay, own in found.items()}


@dataclass(frozen=True)
class HeadToHead(_OnEssays):
    judge: Judge
    least_worth_having = _TEN_POINTS_OF_WIN_RATE

    async def measure(self, name: str, wave: Wave) -> list[list[Measure]]:
        jobs: dict[_Key, list[Job]] = {}
        for idea, essay_ids in wave:
            for job in self._completions(_rivals(self.subruns.lab, idea), essay_ids):
                jobs.setdefault((idea, job.subject["essay_id"]), []).append(job)
        written = await _grouped(self.subruns, f"{name}/write", jobs)

        comparisons: dict[_Key, list[Job]] = {}
        for idea, essay_ids in wave:
            differing = [essay for essay in essay_ids if scoring.needs_a_judge(*written[idea, essay])]
            texts = ({essay: written[idea, essay][side] for essay in differing} for side in (0, 1))
            judgments = self._judgments([self.judge], self.assignment.dimension, *texts)
            comparisons |= {(idea, essay): own for essay, own in judgments.items()}
        verdicts = await _grouped(self.subruns, f"{name}/judge", comparisons)

        def measure(key: _Key) -> Measure:
            changed, base = written[key]
            if key not in verdicts:
                return scoring.unjudged(changed, base)
            return scoring.judged(changed, base, comparisons[key][0], verdicts[key][0])

        return [[measure((idea, essay)) for essay in essay_ids] for idea, essay_ids in wave]


@dataclass(frozen=True)
class PicksTheOriginal(_OnEssays):
    writer: Writer
    least_worth_having = _TEN_POINTS_OF_ACCURACY

    async def measure(self, name: str, wave: Wave) -> list[list[Measure]]:
        jobs = self._completions([self.writer], dict.fromkeys(essay for _, essay_ids in wave for essay in essay_ids))
        ended = await results_of(self.subruns, f"{name}/write", jobs)
        written = {job.subject["essay_id"]: result for job, result in zip(jobs, ended, strict=True)}

        judgments: dict[_Key, list[Job]] = {}
        for idea, essay_ids in wave:
            judges = cast("list[Judge]", _rivals(self.subruns.lab, idea))
            dimension = idea.specimen.dimension or self.assignment.dimension
            own = self._judgments(judges, dimension, {essay: written[essay] for essay in essay_ids})
            judgments |= {(idea, essay): pair for essay, pair in own.items()}
        verdicts = await _grouped(self.subruns, f"{name}/judge", judgments)

        def measure(key: _Key) -> Measure:
            if key not in verdicts:
                return Measure(None)
            changed, base = verdicts[key]
            return scoring.gain_in_accuracy(changed, base, scoring.original_in(judgments[key][0].subject))

        return [[measure((idea, essay)) for essay in essay_ids] for idea, essay_ids in wave]


@dataclass(frozen=True)
class AgreesWithGold:
    subruns: SubRuns
    assignment: Assignment
    unit = "gold item"
    least_worth_having = _TEN_POINTS_OF_ACCURACY

    @property
    def units(self) -> list[str]:
        return list(self.assignment.gold or ())

    async def measure(self, name: str, wave: Wave) -> list[list[Measure]]:
        lab, gold = self.subruns.lab, self.assignment.gold or {}
        jobs: dict[_Key, list[Job]] = {}
        for idea, units in wave:
            judges = _rivals(lab, idea)
            rubric = rubric_named(lab.project, idea.specimen.dimension or self.assignment.dimension)
            for unit in units:
                pairs = [(item.label, item.pair.model_copy(update={"rubric": rubric.text})) for item in gold[unit]]
                jobs[idea, unit] = [Job(judge, pair, label=label) for label, pair in pairs for judge in judges]
        verdicts = await _grouped(self.subruns, f"{name}/judge", jobs)

        def measure(idea: Idea, unit: str) -> Measure:
            results = verdicts[idea, unit]
            each = [
                scoring.gain_in_accuracy(changed, base, item.right)
                for item, changed, base in zip(gold[unit], results[::2], results[1::2], strict=True)
            ]
            scores, extra = [one.score for one in each if one.score is not None], total(o.extra_usd for o in each)
            run_ids = [run_id for one in each for run_id in one.run_ids]
            return Measure(fmean(scores) if scores else None, extra and extra / len(each), run_ids)

        return [[measure(idea, unit) for unit in units] for idea, units in wave]


def _rivals(lab: Lab, idea: Idea) -> list[Workflow[Any, Any]]:
    """The variant, and then its baseline."""
    assert idea.variant
    return [idea.variant.build(lab), idea.base.trace.config.rebuild(lab.project)]


async def _grouped(subruns: SubRuns, name: str, jobs: dict[_Key, list[Job]]) -> dict[_Key, list[Result]]:
    results = iter(await results_of(subruns, name, [job for own in jobs.values() for job in own]))
    return {key: [next(results) for _ in own] for key, own in jobs.items()}
