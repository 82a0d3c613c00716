"""Judging only until each comparison is settled, by a test that allows stopping at any time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean

from assay.engine.lab import Lab
from assay.engine.planning.plans import source_id_of
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError
from assay.evals.early_stopping import in_random_order
from assay.stats import sequential
from assay.versus.analysis.evidence import Evidence, Scope, by_essay
from assay.versus.dimensions import Rubric
from assay.versus.judges.judge import Judge
from assay.versus.judging import jobs_for
from assay.versus.standings import Pair, Panel, Standings, meetings
from assay.versus.workspaces import Grounds


@dataclass(frozen=True)
class Standing(Scope):
    source_id: str
    opponent: str
    n_essays: int
    n_essays_left: int
    win_rate: float | None
    winner: str | None
    alpha: float


@dataclass
class _Question:
    judge: Judge
    rubric: Rubric
    scope: Scope
    pairs: list[Pair]
    asked: set[Pair]


class Settling:
    """Hands out jobs in waves. The error rate `alpha`, for each direction, is shared among the comparisons."""

    def __init__(
        self,
        lab: Lab,
        pairs: Sequence[Pair],
        judges: Sequence[Judge],
        rubrics: Sequence[Rubric],
        alpha: float,
        grounds: Grounds,
    ) -> None:
        if not 0 < alpha < 0.5:
            raise UsageError(f"alpha is an error rate between 0 and 0.5, not {alpha}.")
        self._lab = lab
        self._grounds = grounds
        met = meetings(in_random_order(pairs, lambda pair: pair.cut.work))
        self._questions = []
        for judge in judges if pairs else ():
            job, *_ = grounds.place(jobs_for(pairs[:1], [judge], rubrics))
            name = source_id_of(lab, job)
            self._questions += [
                _Question(judge, rubric, Scope(name, rubric.dimension, own[0].cut.label), own, set())
                for rubric in rubrics
                for own in met
            ]
        self._alpha = alpha / max(1, len(self._questions))

    def most_jobs(self) -> list[Job]:
        """All that it could come to, if nothing that is open ever settles."""
        standings = Standings(self._lab, include_stale=True)
        still_open = (q for q in self._questions if not sequential.decide(self._look(q, standings)[0], self._alpha))
        return self._grounds.place([job for q in still_open for job in jobs_for(q.pairs, [q.judge], [q.rubric])])

    def next_wave(self) -> list[Job]:
        """For each open comparison, the fewest essays that could settle it. Empty when there is no more to do."""
        standings = Standings(self._lab, include_stale=True)
        waves = []
        for question in self._questions:
            scores, unjudged = self._look(question, standings)
            waiting = [pair for pair in unjudged if pair not in question.asked]
            in_order = list(dict.fromkeys(pair.cut.work for pair in waiting))
            essays = set(in_order[: sequential.fewest_more(scores, self._alpha)])
            wave = [pair for pair in waiting if pair.cut.work in essays]
            question.asked.update(wave)
            waves.append(self._grounds.place(jobs_for(wave, [question.judge], [question.rubric])))
        return [job for turn in zip_longest(*waves) for job in turn if job]  # In turn, in case a limit cuts it short.

    def standings(self) -> list[Standing]:
        standings = Standings(self._lab, include_stale=True)
        found = []
        for question in self._questions:
            scores, unjudged = self._look(question, standings)
            ours, theirs = question.pairs[0].a.side.source_id, question.pairs[0].b.side.source_id
            found.append(
                Standing(
                    **vars(question.scope),
                    source_id=ours,
                    opponent=theirs,
                    n_essays=len(scores),
                    n_essays_left=len({pair.cut.work for pair in unjudged}),
                    win_rate=fmean(scores) if scores else None,
                    winner={"better": ours, "worse": theirs, None: None}[sequential.decide(scores, self._alpha)],
                    alpha=self._alpha,
                )
            )
        return found

    @staticmethod
    def _look(question: _Question, standings: Standings) -> tuple[list[float], list[Pair]]:
        """The score of each essay so far, and the pairs that have none."""
        scope = question.scope
        panel = Panel(standings.judge_of.get(scope.judge, scope.judge), scope.dimension)
        verdicts = standings.verdicts.get(panel, {})
        scores = Evidence(scope, verdicts).scores
        unfinished = {pair.cut.work for pair in question.pairs if pair not in verdicts}  # Replicates are still to come.
        judged = by_essay(
            (pair, scores[pair]) for pair in question.pairs if pair in scores and pair.cut.work not in unfinished
        )
        return list(judged.values()), [pair for pair in question.pairs if pair not in scores]
