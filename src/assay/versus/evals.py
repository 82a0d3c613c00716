"""Essays as evals: writers on openings, and judges on pairs.

Their jobs are the very ones that `versus complete`, `judge` and `calibrate` make, so they share their work.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.evals.candidates import Candidate
from assay.evals.evaluation import Eval
from assay.evals.samples import Sample
from assay.evals.scoring.judges import HeadToHeadJudge, share_won
from assay.evals.scoring.judges import Judge as JudgeScorer
from assay.evals.scoring.scores import Question, Result, Score, Scorer, State
from assay.hashing import digest
from assay.versus import records
from assay.versus.completions import COMPLETION
from assay.versus.current import Pair, PairedText, contestant_names
from assay.versus.essays import Cut
from assay.versus.judges.judge import Judge, Rubric, both_orders, choices
from assay.versus.judgments import blind, judgment_job
from assay.versus.records import Side, text_hash
from assay.versus.workspaces import WorkspaceSnapshot


def writer_eval(
    lab: Lab,
    cuts: Sequence[Cut],
    candidates: Sequence[Candidate],
    scorers: Sequence[Scorer],
    *,
    replicates: int = 1,
    workspace: str | None = None,
) -> Eval:
    """A sample's input is an opening, its target is the original, and its context is the `Cut`."""
    snapshot = WorkspaceSnapshot(lab, workspace, prefix_labels=(one.label for one in cuts))

    def prepare(job: Job, sample: Sample) -> Job:
        return snapshot.place([replace(job, task=COMPLETION, subject=sample.context.subject, origin={})])[0]

    samples = [
        Sample(one.opening, one.held_out, id=one.name, group=one.text_hash, place=one.name, context=one) for one in cuts
    ]
    return Eval(lab, "essays", samples, candidates, scorers, replicates=replicates, prepare=prepare)


def share_of(output: Any, *, is_a: bool) -> Score:
    """From a judge's stored output: the share of a win for the text that it was given as `a`, or else for `b`."""
    return share_won([(one.label.verdict, one.reasoning) for one in both_orders(output) if one.label], is_a=is_a)


class _EssayJudge(JudgeScorer):
    """Asks a versus judge about two continuations of a sample's opening."""

    workflow: Judge

    def __init__(self, lab: Lab, judge: Judge, rubric: Rubric, workspace: str | None = None) -> None:
        self.workflow = judge
        self._lab = lab
        self._rubric = rubric
        self._snapshot = WorkspaceSnapshot(lab, workspace)
        self._sides: dict[str | None, Side] = {}

    def _ask(self, result: Result, opponent: PairedText) -> Question:
        pair = Pair(result.sample.context, self._text_of(result), opponent)
        [job] = self._snapshot.place([judgment_job(pair, self.workflow, self._rubric)])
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

    name = "win_rate"

    def score(self, result: Result) -> Question:
        return self._ask(result, PairedText.original(result.sample.context))

    def pair_of(self, result: Result) -> Pair:
        """A writer's text with the original, for other judges to be given."""
        return Pair(result.sample.context, self._text_of(result), PairedText.original(result.sample.context))


class Accuracy(Scorer):
    """The share of the two orders in which a judge chose the target. A missing verdict is wrong."""

    name, needs_output = "accuracy", False

    def score(self, result: Result) -> Score:
        if result.sample.target is None:
            return Score.unmeasured("the pair has no right answer")
        chosen = choices(result.output)
        state = State.SCORED if any(chosen) else State.UNREADABLE
        reason = f"it chose {' and then '.join(choice or 'nothing' for choice in chosen)}"
        return Score(fmean(choice == result.sample.target for choice in chosen), reason, state)


def judge_eval(
    lab: Lab,
    samples: Sequence[Sample],
    candidates: Sequence[Candidate],
    scorers: Sequence[Scorer] = (Accuracy(),),
    *,
    workspace: str | None = None,
) -> Eval:
    """The samples come from `pair_samples` or `gold_samples`. An input is a `BlindPair`, and a target a `Choice`."""
    snapshot = WorkspaceSnapshot(
        lab, workspace, prefix_labels=(one.context[0].cut.label for one in samples if one.context)
    )

    def prepare(job: Job, sample: Sample) -> Job:
        if sample.context:
            pair, rubric = sample.context
            return snapshot.place([judgment_job(pair, job.workflow, rubric)])[0]
        return Job(job.workflow, job.input, label=sample.row["label"])

    return Eval(lab, "judges", samples, candidates, scorers, prepare=prepare)


def pair_samples(pairs: Iterable[Pair], rubric: Rubric) -> list[Sample]:
    """The target is the original, if the pair has it. The context is the pair and the rubric."""
    samples = []
    for pair in pairs:
        target = None if not pair.b.held_out else "1" if pair.as_judged[0].held_out else "2"
        name = f"{pair.cut.name} {digest(vars(pair.a.side), vars(pair.b.side))[:8]}"
        samples.append(
            Sample(blind(pair, rubric), target, id=name, group=pair.cut.text_hash, place=name, context=(pair, rubric))
        )
    return samples
