"""Scoring judges against gold labels: from recorded verdicts, or from pairs that they judge here."""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError
from assay.evals.candidates import Candidate
from assay.evals.evaluation import Wave
from assay.evals.samples import Sample
from assay.evals.scores import Result, has_a_reply
from assay.files.tables import TextRow, read_columns
from assay.hashing import digest
from assay.text import folded
from assay.versus.analysis.calibration import Calibration, Marked, calibration_of
from assay.versus.dimensions import DEFAULT_DIMENSION, Rubric
from assay.versus.evals import judge_eval
from assay.versus.judges.judge import BlindPair, Choice, Judge, both_orders, choices
from assay.versus.judging import judge_name, rubrics_for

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


def calibrate_verdicts(file: str | Path) -> Calibration:
    rows = read_columns(Path(file), _VERDICTS, _EITHER_FILE)
    _refuse_repeats(rows, "judge")
    return calibration_of(list(map(_marked_in, rows)))


def _marked_in(row: TextRow) -> Marked:
    if not row["judge"]:
        raise UsageError(f"{row.place} names no judge.")
    original, swapped = (
        None if folded(row[column]) in _NO_VERDICT else choice_in(row, column)
        for column in ("winner_original", "winner_swapped")
    )
    return Marked(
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
    """For `judge_eval`. Pairs that continue one opening are one group."""
    rows = read_columns(Path(file), _PAIRS, {**_EITHER_FILE, "title": ()})
    _refuse_repeats(rows)
    samples = []
    for number, row in enumerate(rows, 1):
        if not (row["output_1"] or row["output_2"]):
            raise UsageError(f"{row.place} has neither output.")
        title = row["title"] or "Untitled"
        pair = BlindPair(rubric=rubric.text, title=title, opening=row["input"], a=row["output_1"], b=row["output_2"])
        label = " ".join(filter(None, ["gold pair", row["group"], row["item"] or str(number), "by"]))
        fields = {"group": row["group"] or None, "label": label}
        gold, group = choice_in(row, "gold"), digest(pair.opening)[:16]
        samples.append(Sample(pair, gold, id=str(number), group=group, row=fields, place=row.place))
    return samples


class GoldPairs:
    """A file of pairs with gold labels, and the judges to put to it. No judge's job holds a label."""

    def __init__(self, lab: Lab, file: str | Path, judges: Sequence[Judge], dimension: str = DEFAULT_DIMENSION) -> None:
        named = {judge_name(lab.identify(judge)): judge for judge in judges}
        [rubric] = rubrics_for(lab, judges, [dimension])
        self._wave = Wave(gold_samples(file, rubric), [Candidate(name, judge) for name, judge in named.items()])
        self._eval = judge_eval(lab, *self._wave)

    @property
    def jobs(self) -> list[Job]:
        return self._eval.jobs(self._wave)

    @property
    def items(self) -> list[tuple[Job, str | None, Choice]]:
        """Each job, with its pair's group and gold label."""
        cells = zip(self.jobs, product(*self._wave), strict=True)
        return [(job, sample.row["group"], sample.target) for job, (sample, _) in cells]

    def calibration(self) -> Calibration:
        """From the pairs that are judged by now."""
        results = self._eval.score(self._wave)
        marked = [_marked_by(result) for result in results if has_a_reply(result.failure)]
        return calibration_of(marked, len(results) - len(marked))


def _marked_by(result: Result) -> Marked:
    sample, (shown, swapped) = result.sample, both_orders(result.output)
    return Marked(
        result.candidate,
        sample.row["group"],
        sample.target,
        *choices(result.output),
        consistent=bool(shown.label and swapped.label) and shown.own_choice == -swapped.own_choice,
        pair=(sample.group, frozenset([sample.input.a, sample.input.b])),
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
