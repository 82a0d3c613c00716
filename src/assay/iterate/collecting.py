"""Making fresh runs, or taking up the ones that were named, and keeping those that did work."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from assay.engine.journal.runs import RunInfo, Status
from assay.engine.lab import Lab
from assay.engine.subruns import SubRuns
from assay.engine.workflows.jobs import Job
from assay.errors import AssayError
from assay.iterate import scoring
from assay.iterate.assignment import Assignment
from assay.iterate.changes import Setup
from assay.iterate.scoring import Result, results_of
from assay.iterate.specimens import Specimen
from assay.versus import Judge, completion_jobs, judgment_jobs, variant_names

FRESH = "fresh"

_Texts = dict[tuple[str, str], list[RunInfo]]
"""By essay and text, the runs that wrote it."""


@dataclass
class Collection:
    specimens: list[Specimen] = field(default_factory=list)
    """Completions first."""
    targets: list[Specimen] = field(default_factory=list)
    """Those to be investigated. The rest only set the scene, and get just the detectors."""
    baselines: list[Specimen] = field(default_factory=list)
    scores: dict[str, float | None] = field(default_factory=dict)
    """By run: a writer's against the original, or how often a judge chose the original."""

    def add(self, specimen: Specimen, *, target: bool, baseline: bool = False) -> None:
        """A run that made no request, or only another's, has nothing of its own to show."""
        calls = [_calls(one) for one in self.specimens]
        if (_calls(specimen) and _calls(specimen) not in calls) or specimen.trace.run.error:
            self.specimens.append(specimen)
            self.targets += [specimen] * (target and bool(specimen.steps))
            self.baselines += [specimen] * baseline
        if specimen.pair and specimen.trace.run.status is Status.DONE:
            result = Result(specimen.trace.run, specimen.trace.output)
            self.scores[specimen.id] = scoring.accuracy(result, scoring.original_in(specimen.trace.subject))


def collect(lab: Lab, assignment: Assignment) -> Collection:
    found = Collection()
    for specimen in sorted((Specimen.load(lab, run_id) for run_id in assignment.runs), key=lambda one: bool(one.pair)):
        found.add(specimen, target=True)
    return found


def writing_jobs(lab: Lab, assignment: Assignment, setups: Sequence[Setup]) -> list[Job]:
    """Essay by essay."""
    writers = [setup.build(lab) for setup in setups]
    return completion_jobs(
        lab, writers, essay_ids=assignment.essays, include_stale=True, workspace=assignment.workspace
    )


async def make_fresh(subruns: SubRuns, assignment: Assignment, blind: Judge) -> Collection:
    """Single calls and the writers' variants, each judged against the original; then the judges' variants."""
    lab, found = subruns.lab, Collection()
    setups = [*assignment.single_shots, *assignment.writers]
    jobs = writing_jobs(lab, assignment, setups)
    written = await results_of(subruns, f"{FRESH}/write", jobs)
    if not any(result.run.settled for result in written):
        raise AssayError(f"no fresh run could be made: {written[0].run.error}")
    _take(lab, found, setups, written, assignment.writers)
    texts: _Texts = {}
    for job, result in zip(jobs, written, strict=True):
        if result.text:
            texts.setdefault((job.subject["essay_id"], result.text), []).append(result.run)

    pairs = _against_the_original(lab, assignment, [blind], texts)
    verdicts = await results_of(subruns, f"{FRESH}/judge", [job for job, _ in pairs])
    for (job, writers), verdict in zip(pairs, verdicts, strict=True):
        found.add(Specimen.load(lab, verdict.run.id), target=False)
        score = scoring.preference(verdict, "B" if scoring.original_in(job.subject) == "A" else "A")
        found.scores |= {run.id: score for run in writers}

    # Every judge gets the same pair on each essay: its first complete text, as a rule a single call's.
    firsts = {essay: (essay, text) for essay, text in reversed(texts)}
    judges = [cast("Judge", setup.build(lab)) for setup in assignment.judges]
    locked = _against_the_original(lab, assignment, judges, {key: texts[key] for key in firsts.values()})
    verdicts = await results_of(subruns, f"{FRESH}/judge-variants", [job for job, _ in locked])
    _take(lab, found, assignment.judges, verdicts, assignment.judges)
    return found


def _take(lab: Lab, found: Collection, setups: list[Setup], results: list[Result], variants: list[Setup]) -> None:
    """`results` go round `setups` once for each input."""
    names = {}
    for number, result in enumerate(results):
        setup = setups[number % len(setups)]
        is_variant, is_baseline = setup in variants, setup in variants[:1]
        found.add(Specimen.load(lab, result.run.id, setup.name), target=is_variant, baseline=is_baseline)
        if is_variant:
            names[setup.name] = (str(result.run.source_id), setup.name, is_baseline)
    if names:
        variant_names.remember(lab, reversed(names.values()))


def _against_the_original(
    lab: Lab, assignment: Assignment, judges: Sequence[Judge], texts: _Texts
) -> list[tuple[Job, list[RunInfo]]]:
    """Once for each judge on each text, however many contestants or replicates wrote those very words."""
    if not (judges and texts):
        return []
    jobs = judgment_jobs(
        lab,
        judges,
        dimensions=[assignment.dimension],
        contestants={str(writers[0].source_id) for writers in texts.values()},
        vs_human=True,
        essay_ids=assignment.essays,
        include_stale=True,
        workspace=assignment.workspace,
    )
    found: dict[tuple[tuple[str, str], int], Job] = {}
    for job in jobs:
        original = scoring.original_in(job.subject)
        if original and (key := (job.subject["essay_id"], job.input.b if original == "A" else job.input.a)) in texts:
            found.setdefault((key, id(job.workflow)), job)
    return [(job, texts[key]) for (key, _), job in found.items()]


def _calls(specimen: Specimen) -> set[str]:
    return {exchange.call_id for exchange in specimen.steps.values()}
