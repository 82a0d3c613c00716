"""Work for the batch runner whose jobs depend on earlier results: `versus run`, and judging until settled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from assay.engine.lab import Lab, Session
from assay.engine.planning.plans import Plan, source_id_of
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError
from assay.evals.batches import Batch, Follow, Outline, Stage, Stages
from assay.evals.candidates import Candidate
from assay.evals.early_stopping import in_random_order, until_settled
from assay.evals.evaluation import Eval, Wave
from assay.evals.samples import Sample
from assay.stats.comparisons import RunningComparison
from assay.versus.current import CurrentResults
from assay.versus.essays import Essay, cuts_of
from assay.versus.evals import all_jobs, judge_eval, pair_samples, writer_eval
from assay.versus.judges.judge import Judge
from assay.versus.pairs import Pair, PairedText, by_contestants, pair_off
from assay.versus.records import Side
from assay.versus.reporting.evidence import JudgeResults, Scope, mean_of
from assay.versus.reporting.report import Report, report
from assay.versus.scorers import EssayScores
from assay.versus.workflows import Writer, rubrics_for
from assay.versus.workspaces import WorkspaceSnapshot


class Contest(Stages):
    """The writers' eval, and then the judges' on what was written. Other contestants are left alone."""

    def __init__(
        self,
        lab: Lab,
        essays: Sequence[Essay],
        writers: Sequence[Writer],
        judges: Sequence[Judge],
        *,
        prefix_labels: Sequence[str] = (),
        dimensions: Sequence[str] = (),
        replicates: int = 1,
        vs_human: bool = False,
    ) -> None:
        self._lab = lab
        self._judges = judges
        self._rubrics = rubrics_for(lab, judges, dimensions)
        self._cuts = list(cuts_of(lab, essays, prefix_labels))
        self._replicates = range(1, replicates + 1)
        self._vs_human = vs_human
        self.snapshot = WorkspaceSnapshot(lab)
        jobs = all_jobs(writer_eval(lab, self._cuts, writers, replicates=replicates, snapshot=self.snapshot))
        # Named once, before they run: a workflow that keeps a cache in a global changes its own hash.
        self._sources = sorted({source_id_of(lab, job) for job in jobs[: len(writers)]})
        judging = Stage(
            "pair",
            jobs=lambda: self._judge_jobs(self._written_pairs()),
            expected=lambda writing: self._judge_jobs([*self._written_pairs(), *self._pairs_to_come(writing)]),
        )
        super().__init__([Stage("completion", lambda: jobs), judging])

    def report(self) -> Report:
        essay_ids, labels = {cut.essay_id for cut in self._cuts}, {cut.label for cut in self._cuts}
        return report(self._lab, essay_ids=sorted(essay_ids), prefix_labels=sorted(labels))

    def _judge_jobs(self, pairs: Iterable[Pair]) -> list[Job]:
        wanted = (pair for pair in pairs if pair.b.held_out or not self._vs_human)
        return all_jobs(judge_eval(self._lab, pair_samples(wanted, *self._rubrics), self._judges))

    def _written_pairs(self) -> Iterator[Pair]:
        current = CurrentResults(self._lab)
        ours = {current.contestant_of.get(source) for source in self._sources}
        for pair in current.pairs(self._cuts):
            if all(text.held_out or text.side.source_id in ours for text in (pair.a, pair.b)):
                yield pair

    def _pairs_to_come(self, writing: Plan) -> Iterator[Pair]:
        """For an estimate only: the original stands in for each text that is still to be written."""
        to_write = {(run.job.subject["prefix_hash"], run.source_id, run.job.replicate) for run in writing.todo}
        for cut in self._cuts:
            texts = [[PairedText(Side(name, n, ""), cut.held_out) for n in self._replicates] for name in self._sources]
            for pair in pair_off(cut, [*texts, [PairedText.original(cut)]]):
                if any((cut.hash, one.side.source_id, one.side.replicate) in to_write for one in (pair.a, pair.b)):
                    yield pair


@dataclass(frozen=True)
class SequentialResult(Scope):
    """Where the sequential test of two contestants stands."""

    source_id: str
    opponent: str
    n_essays: int
    n_essays_left: int
    win_rate: float | None
    winner: str | None
    alpha: float


@dataclass(frozen=True, eq=False)
class _Meeting:
    """Two contestants before one judge, on one dimension and prefix label."""

    scope: Scope
    judge: Candidate
    samples: dict[Pair, Sample]


class UntilSettled:
    """Runs a judges' eval on essays in random order, and on no more for a comparison once it is decided.

    The error rate `alpha`, for each direction, is shared among the comparisons.
    """

    def __init__(self, judging: Eval, alpha: float) -> None:
        if not 0 < alpha < 0.5:
            raise UsageError(f"alpha is an error rate between 0 and 0.5, not {alpha}.")
        self._eval = judging
        self.current = CurrentResults(judging.lab, include_stale=True)
        samples = in_random_order(judging.samples, lambda sample: sample.context.pair.cut.work)
        self._essays = list(dict.fromkeys(sample.context.pair.cut.text_hash for sample in samples))
        self._meetings = list(_meetings(judging, samples))
        self._alpha = alpha / max(1, len(self._meetings))

    def outline(self, batch: Batch) -> list[Outline]:
        undecided = (one for one in self._meetings if self._test(one).verdict == "undecided")
        jobs = [job for one in undecided for job in self._jobs(one, one.samples)]
        return [Outline("pair", at_most=True).add(batch.plan(jobs))]

    async def run(self, batch: Batch, session: Session, follow: Follow) -> None:
        begun = 0
        for essays, meetings in until_settled(self._essays, self._meetings, self._test, smallest_wave=1):
            unjudged = {one: self._look(one)[1] for one in meetings}
            jobs: list[Job] = []
            for essay, one in product(essays, meetings):  # Essay by essay, in case a limit cuts it short.
                jobs += self._jobs(one, (pair for pair in unjudged[one] if pair.cut.text_hash == essay))
            plan = batch.plan(jobs, already=begun)
            begun += len(plan.todo)
            if plan.todo:
                with follow("pair", plan):
                    await batch.run(session, plan)
                self.current = CurrentResults(self._eval.lab, include_stale=True)
            if session.stopping or plan.held_back:
                return

    def results(self) -> Iterator[SequentialResult]:
        for meeting in self._meetings:
            scores, unjudged = self._look(meeting)
            ours, theirs = next(iter(meeting.samples)).sources
            yield SequentialResult(
                **vars(meeting.scope),
                source_id=ours,
                opponent=theirs,
                n_essays=len(scores.by_essay()),
                n_essays_left=len({pair.cut.text_hash for pair in unjudged}),
                win_rate=mean_of(scores.by_essay()),
                winner={"better": ours, "worse": theirs}.get(self._test(meeting).verdict),
                alpha=self._alpha,
            )

    def _jobs(self, meeting: _Meeting, pairs: Iterable[Pair]) -> list[Job]:
        return self._eval.jobs(Wave([meeting.samples[pair] for pair in pairs], [meeting.judge]))

    def _test(self, meeting: _Meeting) -> RunningComparison:
        return self._look(meeting)[0].sequential_test(self._alpha)

    def _look(self, meeting: _Meeting) -> tuple[EssayScores, list[Pair]]:
        """The scores on the essays whose replicates have all been seen, and the pairs that have no score."""
        judged = JudgeResults.of(self.current, meeting.scope, meeting.samples)
        unfinished = {pair.cut.text_hash for pair in meeting.samples if pair not in judged.judgments}
        scores = {pair: score for pair, score in judged.scores.items() if pair.cut.text_hash not in unfinished}
        return EssayScores(scores.items()), [pair for pair in meeting.samples if pair not in judged.scores]


def _meetings(judging: Eval, samples: Sequence[Sample]) -> Iterator[_Meeting]:
    """By judge, then by dimension, and then by prefix label and contestants. A judge named twice counts once."""
    first_jobs = judging.jobs(Wave(samples[:1], judging.candidates))
    judges = {source_id_of(judging.lab, job): one for job, one in zip(first_jobs, judging.candidates, strict=False)}
    by_dimension: dict[str, dict[Pair, Sample]] = defaultdict(dict)
    for sample in samples:
        by_dimension[sample.context.rubric.dimension][sample.context.pair] = sample
    for (name, judge), (dimension, own) in product(judges.items(), by_dimension.items()):
        for pairs in by_contestants(own):
            yield _Meeting(Scope(name, dimension, pairs[0].cut.label), judge, {pair: own[pair] for pair in pairs})
