"""How far judges agree with gold labels: from recorded verdicts, or from pairs that they judge here."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import fmean

from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError
from assay.evals.candidates import Candidate
from assay.evals.comparisons import ScoreTable
from assay.evals.evaluation import Wave
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Result, has_a_reply
from assay.files.tables import TextRow, read_columns
from assay.hashing import digest
from assay.stats.metrics import cohens_kappa
from assay.text import folded
from assay.versus.evals import all_jobs, judge_eval
from assay.versus.judges.judge import (
    DEFAULT_DIMENSION,
    BlindPair,
    Choice,
    EssayRubric,
    Judge,
    Verdict,
    choices,
    is_consistent,
)
from assay.versus.judges.labels import Label
from assay.versus.scorers import Accuracy
from assay.versus.tasks import judge_name
from assay.versus.workflows import rubrics_for

_A, _B, _TIE, _NO_LABEL = (
    Verdict(label=label) for label in (Label.A_SOMEWHAT, Label.B_SOMEWHAT, Label.INDIFFERENT, None)
)
_WINNERS = {"winner_original": {"1": _A, "2": _B, "tie": _TIE}, "winner_swapped": {"1": _B, "2": _A, "tie": _TIE}}
"""A recorded winner is output 1 or 2 whichever was shown first, and a verdict is about the order shown."""
_ACCURACY = Accuracy()
_CHOICES: dict[str, Choice] = {"1": "1", "a": "1", "2": "2", "b": "2", "tie": "tie"}
_NO_VERDICT = {"", "none", "null", "na", "n/a", "#n/a", "nan"}
_EITHER_FILE = {"group": (), "item": ("id",)}
_VERDICTS = {"judge": (), "gold": ("label",), "winner_original": (), "winner_swapped": ()}
_PAIRS = {
    "input": ("opening", "prompt", "instruction"),
    "output_1": ("a", "text_a", "continuation_a"),
    "output_2": ("b", "text_b", "continuation_b"),
    "gold": ("label",),
}


@dataclass(frozen=True)
class JudgeAccuracy:
    judge: str
    group: str | None
    n: int
    accuracy: float
    """Over both orders. A missing verdict is wrong."""
    accuracy_ci: tuple[float, float]
    order_consistency: float
    """The share of pairs with the same verdict in both orders. Two missing verdicts do not agree."""
    kappa: float | None
    """Against gold, in the original order."""
    kappa_swapped: float | None
    n_no_verdict: int


@dataclass(frozen=True)
class Calibration:
    judges: list[JudgeAccuracy]
    """For each judge and group."""
    overall: list[JudgeAccuracy]
    """For each judge over all its pairs, the most accurate first."""
    n_unjudged: int = 0
    """Pairs not scored, because their run has not ended: an outage is no wrong answer."""
    n_other_rubric: int = 0
    """Pairs that were labelled on the web page while the rubric had another text."""


def calibration_of(results: Sequence[Result]) -> Calibration:
    """From the results of a judges' eval whose samples have gold labels as their targets, and a field `group`."""
    cells: dict[tuple[str, str | None], list[Result]] = defaultdict(list)
    judges: dict[str, list[Result]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for result in results:
        result.scores[_ACCURACY.name] = _ACCURACY.score(result)
        group = result.sample.row.get("group")
        cells[result.candidate, spellings.setdefault(folded(group), group) if group else None].append(result)
        judges[result.candidate].append(result)
    overall = sorted((_accuracy(judge, None, own) for judge, own in judges.items()), key=lambda one: -one.accuracy)
    return Calibration([_accuracy(judge, group, own) for (judge, group), own in cells.items()], overall)


def _accuracy(judge: str, group: str | None, results: Sequence[Result]) -> JudgeAccuracy:
    (table := ScoreTable([result.sample for result in results], [judge], [_ACCURACY])).add(results)
    accuracy = table.mean(table.values(judge, _ACCURACY), _ACCURACY)
    assert accuracy, "every result has a score, since it has a target"
    gold = [result.sample.target for result in results]
    original, swapped = zip(*(choices(result.output) for result in results), strict=True)
    return JudgeAccuracy(
        judge=judge,
        group=group,
        n=len(results),
        accuracy=accuracy.mean,
        accuracy_ci=(accuracy.low, accuracy.high),
        order_consistency=fmean(is_consistent(result.output) for result in results),
        kappa=cohens_kappa(gold, original),
        kappa_swapped=cohens_kappa(gold, swapped),
        n_no_verdict=(original + swapped).count(None),
    )


def calibrate_verdicts(file: str | Path) -> Calibration:
    """Scores verdicts that were recorded elsewhere against the gold labels beside them."""
    rows = read_columns(Path(file), _VERDICTS, _EITHER_FILE)
    _refuse_repeats(rows, "judge")
    spellings: dict[str, str] = {}
    return calibration_of([_recorded(row, spellings.setdefault(folded(row["judge"]), row["judge"])) for row in rows])


def _recorded(row: TextRow, judge: str) -> Result:
    if not judge:
        raise UsageError(f"{row.place} names no judge.")
    verdicts = [
        _NO_LABEL if folded(row[column]) in _NO_VERDICT else verdict_for[choice_in(row, column)]
        for column, verdict_for in _WINNERS.items()
    ]
    sample = Sample(target=choice_in(row, "gold"), id=row.place, group=row.place, row={"group": row["group"]})
    return Result(sample, judge, replicate=1, output=verdicts)


def gold_samples(file: str | Path, rubric: EssayRubric) -> list[Sample]:
    """For `judge_eval`. Pairs that continue one essay, or else one opening, are one group.

    A pair has the same id however often it is listed, so that it is one piece of evidence.
    """
    rows = read_columns(Path(file), _PAIRS, {**_EITHER_FILE, "title": (), "essay_hash": (), "rubric_hash": ()})
    _refuse_repeats(rows)
    samples = []
    for number, row in enumerate(rows, 1):
        if not (row["output_1"] or row["output_2"]):
            raise UsageError(f"{row.place} has neither output.")
        title = row["title"] or "Untitled"
        pair = BlindPair(rubric=rubric.text, title=title, opening=row["input"], a=row["output_1"], b=row["output_2"])
        label = " ".join(filter(None, ["gold pair", row["group"], row["item"] or str(number), "by"]))
        fields = {
            "group": row["group"] or None,
            "label": label,
            "other_rubric": row["rubric_hash"] not in ("", rubric.hash),
        }
        gold, group = choice_in(row, "gold"), row["essay_hash"] or digest(pair.opening)[:16]
        pair_id = digest(pair.opening, sorted([pair.a, pair.b]))[:16]
        samples.append(Sample(pair, gold, id=pair_id, group=group, row=fields, place=row.place))
    return samples


class GoldPairs:
    """A file of pairs with gold labels, and the judges to put to it. No judge's job holds a label."""

    def __init__(self, lab: Lab, file: str | Path, judges: Sequence[Judge], dimension: str = DEFAULT_DIMENSION) -> None:
        named = {judge_name(lab.identify(judge)): judge for judge in judges}
        [rubric] = rubrics_for(lab, judges, [dimension])
        candidates = [Candidate(name, judge) for name, judge in named.items()]
        self._eval = judge_eval(lab, gold_samples(file, rubric), candidates)

    @property
    def jobs(self) -> list[Job]:
        return all_jobs(self._eval)

    @property
    def items(self) -> list[tuple[Job, str | None, Choice]]:
        """Each job, with its pair's group and gold label."""
        cells = zip(self.jobs, product(self._eval.samples, self._eval.candidates), strict=True)
        return [(job, sample.row["group"], sample.target) for job, (sample, _) in cells]

    def calibration(self) -> Calibration:
        """From the pairs that are judged by now."""
        samples = self._eval.samples
        results = self._eval.score(Wave(samples, self._eval.candidates))
        judged = [result for result in results if has_a_reply(result.failure)]
        other_rubric = sum(sample.row["other_rubric"] for sample in samples)
        return replace(calibration_of(judged), n_unjudged=len(results) - len(judged), n_other_rubric=other_rubric)


def choice_in(row: TextRow, column: str) -> Choice:
    word = re.sub(r"[.,]0*$", "", folded(row[column]))  # A spreadsheet may write 1 as 1.0 or 1,00.
    # A winner called A could be a position as well as an output.
    if word not in _CHOICES or (column != "gold" and word in {"a", "b"}):
        raise UsageError(f"{row.place}: {column} is '{row[column][:40]}', and must be 1, 2 or tie.")
    return _CHOICES[word]


def _refuse_repeats(rows: Iterable[TextRow], *columns: str) -> None:
    seen: dict[tuple[str, ...], str] = {}
    for row in rows:
        first = seen.setdefault(tuple(folded(row[column]) for column in ("group", "item", *columns)), row.place)
        if row["item"] and first != row.place:
            raise UsageError(
                f"{row.place} repeats item {row['item']} of {first.rpartition(', ')[2]}, so it would count twice."
            )
