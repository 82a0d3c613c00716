"""Labels for some of an eval's outputs: picking the outputs, and correcting the primary scorer by them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from assay.errors import UsageError, unknown_name
from assay.evals import journal
from assay.evals.comparisons import Interval, ScoreTable
from assay.evals.data.fields import Row, as_text, lookup
from assay.evals.data.sources import Source, read_rows
from assay.evals.definitions import FOLDER
from assay.evals.early_stopping import in_random_order
from assay.evals.evaluation import Eval
from assay.evals.reporting.label_file import LabelFile
from assay.evals.reporting.summaries import Mean
from assay.evals.scoring.judges import task_of
from assay.evals.scoring.scores import Result
from assay.hashing import digest
from assay.stats.correction import ScoreAndLabel, corrected
from assay.text import folded
from assay.validation import spelling

_WORDS = dict.fromkeys(("true", "yes", "y", "pass", "correct", "right", "win"), 1.0) | {"tie": 0.5}
_WORDS |= dict.fromkeys(("false", "no", "n", "fail", "incorrect", "wrong", "loss"), 0.0)
_MOST_STALE = 0.1
_MOST_ON_A_PAGE = 2_000
"""Rows that the web page offers for labelling."""

Key = tuple[str, str, int]
"""The candidate, the sample's id and the replicate."""
_Pairs = dict[tuple[str, int], ScoreAndLabel]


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
    unused: int = 0
    """Labels of outputs that have changed since, or that have no score."""
    outdated: Sequence[str] = ()
    """Candidates with so many changed outputs that none of their labels is used."""


class EvalLabels:
    """The labels that the user gives on the web page, in evals/NAME-labels.jsonl."""

    def __init__(self, evaluation: Eval, table: ScoreTable) -> None:
        if not table.is_share(primary := table.scorers[0]):
            raise UsageError(
                f"This page gives labels from 0 to 1, which {primary.name} is not. Use `assay eval label`."
            )
        self.file = evaluation.lab.project.root / FOLDER / f"{evaluation.name}-labels.jsonl"
        self._stored = LabelFile(self.file, ("sample_id", "candidate", "label"), _item_of)
        self._eval = evaluation
        self.results = {_blind_id(one.sample.id, one.candidate): one for one in _to_label(table, _MOST_ON_A_PAGE)}
        """In the order to label them, by an id that does not tell whose output it is."""

    def labels(self) -> dict[str, float]:
        """Those whose output is still the same, oldest first."""
        rows = {key: row for key, row in self._stored.rows().items() if key in self.results}
        journal.load_outputs(self._eval.lab, (self.results[key] for key in rows), self._eval.columns)
        current = (key for key, row in rows.items() if lookup(row.values, "output_id") == _output_id(self.results[key]))
        return {key: label for key in current if (label := _label(rows[key])) is not None}

    def result(self, key: str) -> Result:
        """With its output, and its baseline's."""
        if not (result := self.results.get(key)):
            raise UsageError(f"No output to label has the id '{key}'.")
        journal.load_outputs(self._eval.lab, filter(None, [result, result.baseline]), self._eval.columns)
        return result

    def label(self, key: str, label: float) -> None:
        """A second label replaces the first."""
        result = self.result(key)
        own = {"sample_id": result.sample.id, "candidate": result.candidate, "output_id": _output_id(result)}
        self._stored.put(key, own | {"label": label})


def _item_of(row: Row) -> str:
    return _blind_id(as_text(row.field("sample_id")), as_text(row.field("candidate")))


def _blind_id(sample: str, candidate: str) -> str:
    return digest(sample, candidate)[:16]


def _to_label(table: ScoreTable, count: int) -> list[Result]:
    """Each candidate's result on `count` random rows. Any first few of those rows are a random sample too."""
    primary, by_sample = table.scorers[0], defaultdict(list)
    for name in table.rivals if primary.pairwise else table.results:
        for result in table.results[name]:
            if result.replicate == 1 and table.value(result, primary) is not None:
                by_sample[result.sample.id].append(result)
    chosen = in_random_order(by_sample, lambda sample: f"label {sample}")[:count]
    return [result for sample in chosen for result in _shuffled(by_sample[sample])]


def _shuffled(results: Iterable[Result]) -> list[Result]:
    return in_random_order(results, lambda result: f"{result.sample.id} {result.candidate}")


def rows_to_label(evaluation: Eval, table: ScoreTable, count: int) -> list[dict[str, Any]]:
    """Each candidate's output on `count` random rows. No score is shown, so that none sways a label."""
    primary, chosen = table.scorers[0], _to_label(table, count)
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
        for result in _shuffled(chosen)
    ]


def correct(evaluation: Eval, table: ScoreTable, source: Source) -> Correction:
    """With the labels in a file, less those that were given to outputs which have changed since."""
    given = _read(source, evaluation, table)
    labelled = [one for own in table.results.values() for one in own if _key(one) in given]
    journal.load_outputs(evaluation.lab, labelled, evaluation.columns)
    changed = {_key(one) for one in labelled if given[_key(one)][1] not in ("", _output_id(one))}
    # The outputs that stay the same are the easy ones, so what is left after many have changed is no fair sample.
    stale, counts = (Counter(key[0] for key in keys) for keys in (changed, given))
    outdated = [name for name, count in stale.items() if count > _MOST_STALE * counts[name]]
    current = {key: label for key, (label, _) in given.items() if key not in changed and key[0] not in outdated}
    found = corrections(table, current)
    unused = sum(key[0] not in outdated for key in given) - sum(one.n_labelled for one in found.candidates.values())
    return replace(found, unused=unused, outdated=outdated)


def corrections(table: ScoreTable, labels: Mapping[Key, float]) -> Correction:
    """By prediction-powered inference. It holds only if the labelled rows were chosen at random."""
    primary = table.scorers[0]
    pairs: dict[str, _Pairs] = {
        name: {
            (one.sample.id, one.replicate): (value, labels.get(_key(one)))
            for one in results
            if (value := table.value(one, primary)) is not None
        }
        for name, results in table.results.items()
    }

    def grouped(own: _Pairs) -> list[list[ScoreAndLabel]]:
        by_sample = defaultdict(list)
        for (sample, _), pair in own.items():
            by_sample[sample].append(pair)
        return [[pair for sample in group for pair in sample] for group in table.grouped(by_sample)]

    low, high = bounds = table.bounds(primary)
    candidates, differences = {}, {}
    for name, own in pairs.items():
        if found := corrected(grouped(own), bounds, **table.stopping):
            agreement, alone = Mean.of(found.agreement), Mean.of(found.labels_alone)
            candidates[name] = Corrected(found.mean, found.ci, found.n_labelled, agreement, found.kappa, alone)
    for name in table.rivals:
        theirs = pairs[table.baseline]
        if primary.pairwise:  # The baseline's share is the rest.
            theirs = {key: _less((1, 1), pair) for key, pair in pairs[name].items()}
        gaps = {key: _less(pair, theirs[key]) for key, pair in pairs[name].items() if key in theirs}
        alpha = 0.05 / len(table.rivals)
        if found := corrected(grouped(gaps), (low - high, high - low), alpha=alpha, **table.stopping):
            differences[name] = Mean(found.n_labelled, found.mean, found.ci)
    return Correction(candidates, differences)


def _key(result: Result) -> Key:
    return result.candidate, result.sample.id, result.replicate


def _less(ours: ScoreAndLabel, theirs: ScoreAndLabel) -> ScoreAndLabel:
    return ours[0] - theirs[0], None if ours[1] is None or theirs[1] is None else ours[1] - theirs[1]


def _output_id(result: Result) -> str:
    return "o" + digest(as_text(result.output))[:11]  # With a letter first, a spreadsheet leaves it as it is.


def _read(source: Source, evaluation: Eval, table: ScoreTable) -> dict[Key, tuple[float, str]]:
    """Each label, with the id of the output that it was given to, if the file says."""
    samples = {sample.id for sample in evaluation.samples}
    low, high = table.bounds(table.scorers[0])
    labels: dict[Key, tuple[float, str]] = {}
    for row in read_rows(source, ("sample_id", "candidate", "label")):
        sample, candidate = row.name_in("sample_id"), row.name_in("candidate")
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
