"""How far judges agree with gold labels: from recorded verdicts, or from pairs that they judge here."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import fmean

from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError
from assay.evals.candidates import Candidate
from assay.evals.evaluation import Wave
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Result, has_a_reply
from assay.files.tables import TextRow, read_columns
from assay.hashing import digest
from assay.stats.estimates import estimate
from assay.stats.metrics import cohens_kappa
from assay.text import folded
from assay.versus.evals import judge_eval
from assay.versus.judges.judge import DEFAULT_DIMENSION, BlindPair, Choice, Judge, Rubric, both_orders, choices
from assay.versus.judgments import judge_name, rubrics_for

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
class JudgedPair:
    """One judge's verdicts on one pair, as outputs 1 and 2 whichever was shown first."""

    judge: str
    group: str | None
    gold: Choice
    original: Choice | None
    swapped: Choice | None
    consistent: bool
    pair: Hashable
    """Equal for rows that are one pair, which is one piece of evidence however often it is listed."""
    input: Hashable
    """Equal for pairs that continue one essay, and so are not independent."""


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


def calibration_of(judged: Sequence[JudgedPair], unjudged: int = 0) -> Calibration:
    cells: dict[tuple[str, str | None], list[JudgedPair]] = defaultdict(list)
    judges: dict[str, list[JudgedPair]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for one in judged:
        judge = spellings.setdefault(folded(one.judge), one.judge)
        cells[judge, one.group and spellings.setdefault(folded(one.group), one.group)].append(one)
        judges[judge].append(one)
    overall = sorted((_accuracy(judge, None, own) for judge, own in judges.items()), key=lambda score: -score.accuracy)
    return Calibration([_accuracy(judge, group, own) for (judge, group), own in cells.items()], overall, unjudged)


def _accuracy(judge: str, group: str | None, judged: Sequence[JudgedPair]) -> JudgeAccuracy:
    right: dict[Hashable, list[bool]] = defaultdict(list)
    for one in judged:
        right[one.pair] += [one.original == one.gold, one.swapped == one.gold]
    by_input = defaultdict(list)
    for pair, input in {one.pair: one.input for one in judged}.items():
        by_input[input].append(fmean(right[pair]))
    accuracy = estimate(by_input.values())
    assert accuracy
    gold = [one.gold for one in judged]
    return JudgeAccuracy(
        judge=judge,
        group=group,
        n=len(judged),
        accuracy=accuracy.mean,
        accuracy_ci=(accuracy.low, accuracy.high),
        order_consistency=sum(one.consistent for one in judged) / len(judged),
        kappa=cohens_kappa(gold, [one.original for one in judged]),
        kappa_swapped=cohens_kappa(gold, [one.swapped for one in judged]),
        n_no_verdict=sum([one.original, one.swapped].count(None) for one in judged),
    )


def calibrate_verdicts(file: str | Path) -> Calibration:
    rows = read_columns(Path(file), _VERDICTS, _EITHER_FILE)
    _refuse_repeats(rows, "judge")
    return calibration_of(list(map(_recorded, rows)))


def _recorded(row: TextRow) -> JudgedPair:
    if not row["judge"]:
        raise UsageError(f"{row.place} names no judge.")
    original, swapped = (
        None if folded(row[column]) in _NO_VERDICT else choice_in(row, column)
        for column in ("winner_original", "winner_swapped")
    )
    return JudgedPair(
        judge=row["judge"],
        group=row["group"] or None,
        gold=choice_in(row, "gold"),
        original=original,
        swapped=swapped,
        consistent=original is not None and original == swapped,
        pair=row.place,
        input=row.place,
    )


def gold_samples(file: str | Path, rubric: Rubric) -> list[Sample]:
    """For `judge_eval`. Pairs that continue one essay, or else one opening, are one group."""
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
        samples.append(Sample(pair, gold, id=str(number), group=group, row=fields, place=row.place))
    return samples


class GoldPairs:
    """A file of pairs with gold labels, and the judges to put to it. No judge's job holds a label."""

    def __init__(self, lab: Lab, file: str | Path, judges: Sequence[Judge], dimension: str = DEFAULT_DIMENSION) -> None:
        named = {judge_name(lab.identify(judge)): judge for judge in judges}
        [rubric] = rubrics_for(lab, judges, [dimension])
        self._wave = Wave(gold_samples(file, rubric), [Candidate(name, judge) for name, judge in named.items()])
        self._eval = judge_eval(lab, self._wave.samples, self._wave.candidates)

    @property
    def jobs(self) -> list[Job]:
        return self._eval.jobs(self._wave)

    @property
    def items(self) -> list[tuple[Job, str | None, Choice]]:
        """Each job, with its pair's group and gold label."""
        cells = zip(self.jobs, product(self._wave.samples, self._wave.candidates), strict=True)
        return [(job, sample.row["group"], sample.target) for job, (sample, _) in cells]

    def calibration(self) -> Calibration:
        """From the pairs that are judged by now."""
        results = self._eval.score(self._wave)
        judged = [_judged(result) for result in results if has_a_reply(result.failure)]
        other_rubric = sum(sample.row["other_rubric"] for sample in self._wave.samples)
        return replace(calibration_of(judged, len(results) - len(judged)), n_other_rubric=other_rubric)


def _judged(result: Result) -> JudgedPair:
    sample, (shown, swapped) = result.sample, both_orders(result.output)
    return JudgedPair(
        result.candidate,
        sample.row["group"],
        sample.target,
        *choices(result.output),
        consistent=bool(shown.label and swapped.label) and shown.own_choice == -swapped.own_choice,
        pair=(sample.input.opening, frozenset([sample.input.a, sample.input.b])),
        input=sample.group,
    )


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
