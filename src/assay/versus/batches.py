"""Work for the batch runner whose jobs depend on earlier results: `versus run`, and judging until settled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from assay.engine.lab import Lab, Session
from assay.engine.planning.plans import Plan, source_id_of
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError
from assay.evals.batches import Batch, Follow, Outline, Stage, Stages
from assay.evals.early_stopping import in_random_order, until_settled
from assay.stats.comparisons import RunningComparison
from assay.versus.completions import jobs_on
from assay.versus.current import CurrentResults, Pair, PairedText, meetings, pair_off
from assay.versus.essays import Essay, cuts_of
from assay.versus.evidence import Scope, Verdicts, by_essay, mean_of
from assay.versus.judges.judge import Judge, Rubric
from assay.versus.judgments import jobs_for, judgment_job, rubrics_for
from assay.versus.records import Side
from assay.versus.reports import Report, report
from assay.versus.workflows import Writer
from assay.versus.workspaces import WorkspaceSnapshot


class Contest(Stages):
    """Writes, and then judges what was written. Other contestants in the project are left alone."""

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
        self._replicates = replicates
        self._vs_human = vs_human
        self.snapshot = WorkspaceSnapshot(lab)
        jobs = self.snapshot.place(jobs_on(self._cuts, writers, replicates=replicates))
        # Named once, before they run: a workflow that keeps a cache in a global changes its own hash.
        self._sources = sorted({source_id_of(lab, job) for job in jobs[: len(writers)]})
        super().__init__([Stage("completion", lambda: jobs), Stage("pair", self._judgment_jobs, self._expected_jobs)])

    def _judgment_jobs(self) -> list[Job]:
        """For the texts that are written by now."""
        current = CurrentResults(self._lab)
        ours = {current.contestant_of.get(source) for source in self._sources}
        pairs = (
            p for p in current.pairs(self._cuts) if all(e.held_out or e.side.source_id in ours for e in (p.a, p.b))
        )
        return self._jobs_for(pairs)

    def _expected_jobs(self, completions: Plan) -> list[Job]:
        """For an estimate, never to be run: the original stands in for each text that is not yet written."""
        to_write = {(one.job.subject["prefix_hash"], one.source_id, one.job.replicate) for one in completions.todo}
        numbers = range(1, self._replicates + 1)
        pairs = []
        for essay in self._cuts:
            sides = [
                *([Side(source, n, "") for n in numbers] for source in self._sources),
                [Side(essay.baseline, 0, "")],
            ]
            for pair in pair_off(essay, [[PairedText(side, essay.held_out) for side in own] for own in sides]):
                if any((essay.hash, e.side.source_id, e.side.replicate) in to_write for e in (pair.a, pair.b)):
                    pairs.append(pair)
        return self._judgment_jobs() + self._jobs_for(pairs)

    def report(self) -> Report:
        essay_ids, labels = {essay.essay_id for essay in self._cuts}, {essay.label for essay in self._cuts}
        return report(self._lab, essay_ids=sorted(essay_ids), prefix_labels=sorted(labels))

    def _jobs_for(self, pairs: Iterable[Pair]) -> list[Job]:
        return jobs_for((one for one in pairs if one.b.held_out or not self._vs_human), self._judges, self._rubrics)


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
class _OpenQuestion:
    judge: Judge
    rubric: Rubric
    scope: Scope
    pairs: list[Pair]


class UntilSettled:
    """Judges essays in random order, and no more for a comparison once it is decided.

    The error rate `alpha`, for each direction, is shared among the comparisons.
    """

    def __init__(
        self,
        lab: Lab,
        pairs: Sequence[Pair],
        judges: Sequence[Judge],
        rubrics: Sequence[Rubric],
        alpha: float,
        snapshot: WorkspaceSnapshot,
    ) -> None:
        if not 0 < alpha < 0.5:
            raise UsageError(f"alpha is an error rate between 0 and 0.5, not {alpha}.")
        self._lab = lab
        self._snapshot = snapshot
        self.current = CurrentResults(lab, include_stale=True)
        pairs = in_random_order(pairs, lambda pair: pair.cut.work)
        self._essays = list(dict.fromkeys(pair.cut.work for pair in pairs))
        names = [source_id_of(lab, job) for job in snapshot.place(jobs_for(pairs[:1], judges, rubrics[:1]))]
        self._questions = [
            _OpenQuestion(judge, rubric, Scope(name, rubric.dimension, own[0].cut.label), own)
            for (judge, name), rubric, own in product(zip(judges, names, strict=False), rubrics, meetings(pairs))
        ]
        self._alpha = alpha / max(1, len(self._questions))

    def outline(self, batch: Batch) -> list[Outline]:
        undecided = (one for one in self._questions if self._test(one).verdict == "undecided")
        jobs = [job for one in undecided for job in jobs_for(one.pairs, [one.judge], [one.rubric])]
        return [Outline("pair", at_most=True).add(batch.plan(self._snapshot.place(jobs)))]

    async def run(self, batch: Batch, session: Session, follow: Follow) -> None:
        begun = 0
        for essays, questions in until_settled(self._essays, self._questions, self._test, smallest_wave=1):
            unjudged = [(one, self._look(one)[1]) for one in questions]
            jobs = [  # Essay by essay, in case a limit cuts it short.
                judgment_job(pair, one.judge, one.rubric)
                for essay in essays
                for one, pairs in unjudged
                for pair in pairs
                if pair.cut.work == essay
            ]
            plan = batch.plan(self._snapshot.place(jobs), already=begun)
            begun += len(plan.todo)
            if plan.todo:
                with follow("pair", plan):
                    await batch.run(session, plan)
                self.current = CurrentResults(self._lab, include_stale=True)
            if session.stopping or plan.held_back:
                return

    def results(self) -> Iterator[SequentialResult]:
        for question in self._questions:
            scores, unjudged = self._look(question)
            ours, theirs = question.pairs[0].sources
            yield SequentialResult(
                **vars(question.scope),
                source_id=ours,
                opponent=theirs,
                n_essays=len(scores),
                n_essays_left=len({pair.cut.work for pair in unjudged}),
                win_rate=mean_of(scores),
                winner={"better": ours, "worse": theirs}.get(self._test(question).verdict),
                alpha=self._alpha,
            )

    def _test(self, question: _OpenQuestion) -> RunningComparison:
        test = RunningComparison(alpha=2 * self._alpha)
        for score in self._look(question)[0]:
            test.add([2 * score - 1])
        return test

    def _look(self, question: _OpenQuestion) -> tuple[list[float], list[Pair]]:
        """The score of each essay so far, and the pairs that have none."""
        scope = question.scope
        verdicts = self.current.verdicts.get((self.current.judge_of.get(scope.judge, scope.judge), scope.dimension), {})
        scores = Verdicts(scope, {pair: verdicts[pair] for pair in question.pairs if pair in verdicts}).scores
        unfinished = {pair.cut.work for pair in question.pairs if pair not in verdicts}  # Replicates are still to come.
        judged = by_essay((pair, score) for pair, score in scores.items() if pair.cut.work not in unfinished)
        return list(judged.values()), [pair for pair in question.pairs if pair not in scores]
