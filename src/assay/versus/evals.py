"""Versus as two evals, which make the jobs of all its commands, studies and iterates.

In the writers' eval an opening is a sample, a writer is a candidate, and a judge is a pairwise scorer. In the judges'
eval a pair of stored texts is a sample, and a judge is a candidate. Both ask a judge with the same job, so a pair that
one has had judged is done for the other.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from assay.engine.lab import Lab
from assay.engine.workflows.jobs import InputFile, Job
from assay.engine.workflows.workflow import Workflow
from assay.evals.candidates import Candidate
from assay.evals.evaluation import Eval, Wave
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Scorer
from assay.hashing import digest
from assay.versus.current import CurrentResults
from assay.versus.essays import Cut, chosen_cuts
from assay.versus.judges.judge import EssayRubric, Judge
from assay.versus.pairs import Pair, blind
from assay.versus.scorers import WORDS, Accuracy
from assay.versus.tasks import COMPLETION, judgment_job
from assay.versus.workflows import Writer, rubrics_for
from assay.versus.workspaces import WorkspaceSnapshot

Candidates = Sequence[Candidate | Workflow[Any, Any]]


class _GivenTheInput(Candidate):
    """A writer or a judge does not choose its input, even if it has a method of its own called `select`."""

    def input_for(self, sample: Sample) -> Any:
        return sample.input


def _candidates(given: Candidates) -> list[Candidate]:
    """A bare workflow is numbered. It needs no name, since its task names its runs."""
    return [
        _GivenTheInput(one.name, one.source) if isinstance(one, Candidate) else _GivenTheInput(str(number), one)
        for number, one in enumerate(given)
    ]


def all_jobs(evaluation: Eval) -> list[Job]:
    """Replicate by replicate and then sample by sample, so that a batch that is cut short can still be compared."""
    waves = (Wave(evaluation.samples, evaluation.candidates, [n]) for n in range(1, evaluation.replicates + 1))
    return [job for wave in waves for job in evaluation.jobs(wave)]


def writer_eval(
    lab: Lab,
    cuts: Iterable[Cut],
    writers: Candidates,
    scorers: Sequence[Scorer] = (WORDS,),
    *,
    replicates: int = 1,
    snapshot: WorkspaceSnapshot | None = None,
    input_file: InputFile | None = None,
) -> Eval:
    """A sample's input is an opening, its target is the original, and its context is the `Cut`.

    With an `input_file` the openings are kept there and the originals nowhere, which saves memory but allows no judge.
    """

    def sample_of(cut: Cut) -> Sample:
        sample = Sample(cut.opening, cut.held_out, id=cut.name, group=cut.essay_id, row=cut.subject, context=cut)
        return replace(sample, input=input_file.put(cut.opening), target=None, context=None) if input_file else sample

    def prepare(job: Job, sample: Sample) -> Job:
        job = replace(job, task=COMPLETION, subject=sample.row, origin={})
        return snapshot.place(job) if snapshot else job

    samples = list(map(sample_of, cuts))
    if snapshot:
        snapshot.prefix_labels |= {sample.row["prefix_label"] for sample in samples}
    return Eval(lab, "essays", samples, _candidates(writers), scorers, replicates=replicates, prepare=prepare)


class PairToJudge(NamedTuple):
    pair: Pair
    rubric: EssayRubric


def pair_samples(pairs: Iterable[Pair], *rubrics: EssayRubric) -> list[Sample]:
    """One for each pair and rubric. Its target is the original, if the pair has it. Its context is a `PairToJudge`."""
    return [_pair_sample(pair, rubric) for pair in pairs for rubric in rubrics]


def _pair_sample(pair: Pair, rubric: EssayRubric) -> Sample:
    target = None if not pair.b.held_out else "1" if pair.as_judged[0].held_out else "2"
    name = f"{pair.cut.name} {digest(vars(pair.a.side), vars(pair.b.side), rubric.dimension)[:8]}"
    return Sample(blind(pair, rubric), target, id=name, group=pair.cut.essay_id, context=PairToJudge(pair, rubric))


def judge_eval(
    lab: Lab,
    samples: Sequence[Sample],
    judges: Candidates,
    scorers: Sequence[Scorer] = (Accuracy(),),
    *,
    snapshot: WorkspaceSnapshot | None = None,
) -> Eval:
    """The samples come from `pair_samples` or `gold_samples`. An input is a `BlindPair`, and a target a `Choice`."""

    def prepare(job: Job, sample: Sample) -> Job:
        if sample.context is None:  # A gold pair has no contestants, so no judgment is stored for it.
            return Job(job.workflow, job.input, label=sample.row["label"])
        job = judgment_job(sample.context.pair, job.workflow, sample.context.rubric)
        return snapshot.place(job) if snapshot else job

    if snapshot:
        snapshot.prefix_labels |= {sample.context.pair.cut.label for sample in samples if sample.context}
    return Eval(lab, "judges", samples, _candidates(judges), scorers, prepare=prepare)


def stored_pairs_eval(
    lab: Lab,
    cuts: Iterable[Cut],
    judges: Sequence[Judge],
    snapshot: WorkspaceSnapshot,
    *,
    dimensions: Iterable[str],
    contestants: Iterable[str],
    vs_human: bool,
) -> Eval:
    """The judges' eval on the texts that the project has for these essays."""
    rubrics = rubrics_for(lab, judges, dimensions)
    pairs = CurrentResults(lab, include_stale=True).chosen_pairs(cuts, contestants, vs_human=vs_human)
    return judge_eval(lab, pair_samples(pairs, *rubrics), judges, snapshot=snapshot)


def completion_jobs(
    lab: Lab,
    writers: Sequence[Writer],
    *,
    essay_ids: Iterable[str] = (),
    prefix_labels: Iterable[str] = (),
    include_stale: bool = False,
    replicates: int = 1,
    workspace: str = "versus",
    persist: bool = False,
) -> list[Job]:
    """A job for each writer on each opening."""
    cuts = chosen_cuts(lab, essay_ids, prefix_labels, include_stale=include_stale)
    snapshot = WorkspaceSnapshot(lab, workspace, persist=persist)
    return all_jobs(writer_eval(lab, cuts, writers, replicates=replicates, snapshot=snapshot)) if writers else []


def judgment_jobs(
    lab: Lab,
    judges: Sequence[Judge],
    *,
    dimensions: Iterable[str] = (),
    contestants: Iterable[str] = (),
    vs_human: bool = False,
    essay_ids: Iterable[str] = (),
    prefix_labels: Iterable[str] = (),
    include_stale: bool = False,
    workspace: str = "versus",
    persist: bool = False,
) -> list[Job]:
    """A job for each judge on each pair. With `contestants`, both sides of a pair must be among them."""
    if not judges:
        return []
    cuts = chosen_cuts(lab, essay_ids, prefix_labels, include_stale=include_stale)
    snapshot = WorkspaceSnapshot(lab, workspace, persist=persist)
    return all_jobs(
        stored_pairs_eval(
            lab, cuts, judges, snapshot, dimensions=dimensions, contestants=contestants, vs_human=vs_human
        )
    )
