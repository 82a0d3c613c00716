"""Labels for some of an eval's outputs: picking the outputs, and correcting the primary scorer by them."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from assay.errors import UsageError, unknown_name
from assay.evals import journal
from assay.evals.comparisons import Interval, ScoreTable
from assay.evals.data.fields import Row, as_text, lookup
from assay.evals.data.sources import Source, read_rows
from assay.evals.early_stopping import in_random_order
from assay.evals.evaluation import Eval
from assay.evals.judges import task_of
from assay.evals.scores import Result
from assay.evals.summaries import Mean
from assay.hashing import digest
from assay.stats.correction import corrected
from assay.text import folded
from assay.validation import spelling

_WORDS = dict.fromkeys(("true", "yes", "y", "pass", "correct", "right", "win"), 1.0) | {"tie": 0.5}
_WORDS |= dict.fromkeys(("false", "no", "n", "fail", "incorrect", "wrong", "loss"), 0.0)

_Key = tuple[str, str, int]
"""The candidate, the sample's id and the replicate."""


@dataclass(frozen=True)
class Corrected:
    """The mean that labels on every row would give."""

    mean: float
    ci: Interval
    n_labelled: int
    agreement: Mean
    """The share of the labels that the scorer agrees with."""
    kappa: float | None
    labels_alone: Mean


@dataclass(frozen=True)
class Correction:
    candidates: dict[str, Corrected]
    differences: dict[str, Mean]
    """From the baseline, for each candidate that was labelled on some of the same rows."""
    unused: int
    """Labels of outputs that have changed since, or that have no score."""


def rows_to_label(evaluation: Eval, table: ScoreTable, count: int) -> list[dict[str, Any]]:
    """Each candidate's output on `count` random rows. No score is shown, so that none sways a label."""
    primary = table.scorers[0]
    scored = [
        result
        for name in (table.rivals if primary.pairwise else table.results)
        for result in table.results[name]
        if result.replicate == 1 and table.value(result, primary) is not None
    ]
    ids = set(in_random_order({result.sample.id for result in scored}, lambda sample: f"label {sample}")[:count])
    chosen = [result for result in scored if result.sample.id in ids]
    journal.load_outputs(evaluation.lab, chosen + [one.baseline for one in chosen if one.baseline], evaluation.columns)
    return [
        {
            "sample_id": result.sample.id,
            "input": task_of(result.sample)[0],
            "target": as_text(result.sample.target),
            **({"baseline_output": as_text(result.baseline.output)} if primary.pairwise and result.baseline else {}),
            "output": as_text(result.output),
            "label": None,
            "candidate": result.candidate,
            "output_id": _output_id(result),
        }
        for result in in_random_order(chosen, lambda result: f"{result.sample.id} {result.candidate}")
    ]


def correct(evaluation: Eval, table: ScoreTable, source: Source) -> Correction:
    """By prediction-powered inference. It holds only if the labelled rows were chosen at random."""
    primary = table.scorers[0]
    given = _read(source, evaluation, table)
    results = {(one.candidate, one.sample.id, one.replicate): one for own in table.results.values() for one in own}
    journal.load_outputs(evaluation.lab, (results[key] for key in given.keys() & results.keys()), evaluation.columns)
    pairs: dict[str, dict[tuple[str, int], tuple[float, float | None]]] = defaultdict(dict)
    for key, result in results.items():
        if (value := table.value(result, primary)) is not None:
            label, output_id = given.get(key, (None, ""))
            is_current = not output_id or output_id == _output_id(result)
            pairs[result.candidate][key[1:]] = value, label if is_current else None

    def grouped(own: dict[tuple[str, int], tuple[float, float | None]]) -> list[list[tuple[float, float | None]]]:
        by_sample = defaultdict(list)
        for (sample, _), pair in own.items():
            by_sample[sample].append(pair)
        return [[pair for sample in group for pair in sample] for group in table.grouped(by_sample)]

    low, high = bounds = table.bounds(primary)
    candidates, differences = {}, {}
    for name, own in pairs.items():
        if found := corrected(grouped(own), bounds):
            agreement, alone = Mean.of(found.agreement), Mean.of(found.labels_alone)
            candidates[name] = Corrected(found.mean, found.ci, found.n_labelled, agreement, found.kappa, alone)
    for name in () if primary.pairwise else table.rivals:
        own, theirs = pairs.get(name, {}), pairs.get(table.baseline, {})
        gaps = {key: _less(pair, theirs[key]) for key, pair in own.items() if key in theirs}
        if found := corrected(grouped(gaps), (low - high, high - low)):
            differences[name] = Mean(found.n_labelled, found.mean, found.ci)
    return Correction(candidates, differences, len(given) - sum(one.n_labelled for one in candidates.values()))


def _less(ours: tuple[float, float | None], theirs: tuple[float, float | None]) -> tuple[float, float | None]:
    return ours[0] - theirs[0], None if ours[1] is None or theirs[1] is None else ours[1] - theirs[1]


def _output_id(result: Result) -> str:
    return "o" + digest(as_text(result.output))[:11]  # With a letter first, a spreadsheet leaves it as it is.


def _read(source: Source, evaluation: Eval, table: ScoreTable) -> dict[_Key, tuple[float, str]]:
    """Each label, with the id of the output that it was given to, if the file says."""
    samples = {sample.id for sample in evaluation.samples}
    low, high = table.bounds(table.scorers[0])
    labels: dict[_Key, tuple[float, str]] = {}
    for row in read_rows(source, ("sample_id", "candidate", "label")):
        sample, candidate = (as_text(row.field(name)).strip() for name in ("sample_id", "candidate"))
        if (label := _label(row)) is None:
            continue
        if (candidate := spelling(candidate, table.results)) not in table.results:
            raise UsageError(f"{row.place}: {unknown_name('candidate', candidate, table.results)}")
        output_id = as_text(lookup(row.values, "output_id")).strip()
        if sample not in samples and not output_id:  # One that was picked here has since been edited or removed.
            raise UsageError(f"{row.place}: the eval has no row with the id '{sample}'.")
        if not low <= label <= high:
            raise UsageError(f"{row.place}: the label {label:g} is not on the scorer's scale, {low:g} to {high:g}.")
        if not (replicate := as_text(lookup(row.values, "replicate")).strip() or "1").isdecimal():
            raise UsageError(f"{row.place}: the replicate '{replicate}' is not a whole number.")
        if labels.setdefault((candidate, sample, int(replicate)), (label, output_id))[0] != label:
            raise UsageError(f"{row.place}: '{sample}' has another label for {candidate} earlier in the file.")
    if not labels:
        raise UsageError("No row has a label yet. Fill in the column `label`, with 1 for right and 0 for wrong.")
    return labels


def _label(row: Row) -> float | None:
    if not (text := folded(as_text(row.field("label")))):
        return None
    with suppress(ValueError):
        # Spreadsheets in much of the world write a half as 0,5.
        if math.isfinite(number := _WORDS[text] if text in _WORDS else float(text.replace(",", "."))):
            return number
    raise UsageError(f"{row.place}: the label '{text}' is not a number, or a word such as yes, no, pass or fail.")
