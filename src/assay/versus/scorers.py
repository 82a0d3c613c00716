"""The scorers of writers' texts and of judges' verdicts, and the table that turns their scores into figures."""

from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any

from assay.engine.lab import Lab
from assay.evals.comparisons import Comparison, ScoreTable
from assay.evals.samples import Sample
from assay.evals.scoring.judges import HeadToHeadJudge, share_won
from assay.evals.scoring.judges import Judge as JudgeScorer
from assay.evals.scoring.scores import Question, Result, Score, Scorer, State
from assay.stats.comparisons import RunningComparison
from assay.stats.estimates import MeanInterval
from assay.text import count_words
from assay.versus import records
from assay.versus.current import contestant_names
from assay.versus.judges.judge import EssayRubric, Judge, both_orders, choices
from assay.versus.pairs import Pair, PairedText
from assay.versus.records import Side, text_hash
from assay.versus.tasks import judgment_job
from assay.versus.workspaces import WorkspaceSnapshot

PairScores = Iterable[tuple[Pair, float]]


class Computed(Scorer):
    """A function of the whole result."""

    def __init__(self, name: str, compute: Callable[[Result], Score | float], *, pairwise: bool = False) -> None:
        self.name, self._compute, self.pairwise = name, compute, pairwise

    def score(self, result: Result) -> Score | float:
        return self._compute(result)


WORDS = Computed("words", lambda result: count_words(result.output))


def share_of(output: Any, *, is_a: bool) -> Score:
    """From a judge's stored output: the share of a win for the text that it was given as `a`, or else for `b`."""
    return share_won([(one.label.verdict, one.reasoning) for one in both_orders(output) if one.label], is_a=is_a)


class _EssayJudge(JudgeScorer):
    """Asks a versus judge about two continuations of a sample's opening."""

    workflow: Judge

    def __init__(self, lab: Lab, judge: Judge, rubric: EssayRubric, workspace: str | None = None) -> None:
        self.workflow = judge
        self._lab = lab
        self._rubric = rubric
        self._snapshot = WorkspaceSnapshot(lab, workspace)
        self._sides: dict[str | None, Side] = {}

    def _ask(self, result: Result, opponent: PairedText) -> Question:
        pair = Pair(result.sample.context, self._text_of(result), opponent)
        job = self._snapshot.place(judgment_job(pair, self.workflow, self._rubric))
        return Question(job, lambda output: share_of(output, is_a=pair.as_judged[0] is pair.a))

    def _text_of(self, result: Result) -> PairedText:
        """Under its contestant's name. A text that is not stored, such as one for an estimate, has its candidate's."""
        if result.run_id and result.run_id not in self._sides:
            with self._lab.database.read() as connection:
                texts = records.completions(connection)
            names = contestant_names(texts)
            self._sides = {one.run_id: Side(names[one.source_id], one.replicate, one.text_hash) for one in texts}
        unstored = Side(result.candidate, result.replicate, text_hash(result.output))
        return PairedText(self._sides.get(result.run_id, unstored), result.output)


class HeadToHead(_EssayJudge, HeadToHeadJudge):
    """The share of a win over the baseline's continuation."""

    name = "head_to_head"

    def question(self, result: Result, baseline: Result) -> Question:
        return self._ask(result, self._text_of(baseline))


class AgainstOriginal(_EssayJudge):
    """The share of a win over the original."""

    name, is_fraction = "win_rate", True

    def score(self, result: Result) -> Question:
        return self._ask(result, PairedText.original(result.sample.context))

    def pair_of(self, result: Result) -> Pair:
        """A writer's text with the original, for other judges to be given."""
        return Pair(result.sample.context, self._text_of(result), PairedText.original(result.sample.context))


class Accuracy(Scorer):
    """The share of the two orders in which a judge chose the target. A missing verdict is wrong."""

    name, needs_output, is_fraction = "accuracy", False, True

    def score(self, result: Result) -> Score:
        if result.sample.target is None:
            return Score.unmeasured("the pair has no right answer")
        chosen = choices(result.output)
        state = State.SCORED if any(chosen) else State.UNREADABLE
        reason = f"it chose {' and then '.join(choice or 'nothing' for choice in chosen)}"
        return Score(fmean(choice == result.sample.target for choice in chosen), reason, state)


class EssayScores:
    """Scores of pairs in an eval's table, where an essay is a sample and its pairs are averaged as its replicates."""

    def __init__(self, scores: PairScores, baseline: PairScores | None = None) -> None:
        """They are compared with the `baseline`'s scores or, if there are none, as shares of a win over it."""
        self._scorer = Computed("score", lambda result: result.output, pairwise=baseline is None)
        results = [
            Result(Sample(id=pair.cut.text_hash, group=pair.cut.text_hash), name, pair.replicate, output=score)
            for name, own in (("baseline", baseline or ()), ("ours", scores))
            for pair, score in own
        ]
        self._table = ScoreTable.of(results, ["baseline", "ours"], self._scorer)

    def mean(self) -> MeanInterval | None:
        return self._table.mean(self._table.values("ours", self._scorer), self._scorer)

    def by_essay(self) -> list[float]:
        return list(self._table.values("ours", self._scorer).values())

    def compare(self, comparisons: int = 1) -> Comparison:
        """The error rate is shared among so many `comparisons`."""
        return self._table.compare("ours", self._scorer, looks=comparisons)

    def differences(self) -> list[list[float]]:
        """From the baseline, as a group of one for each essay."""
        return self._table.grouped(self._table.differences("ours", self._scorer))

    def sequential_test(self, alpha: float) -> RunningComparison:
        """`alpha` is the error rate in each direction."""
        return self._table.running("ours", alpha=2 * alpha)
