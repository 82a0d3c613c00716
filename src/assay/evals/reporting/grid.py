"""An eval's results as rows by candidates, indexed so that a filter, a search or a slice answers at once."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from assay.engine.journal.tables import owners
from assay.engine.lab import Lab
from assay.errors import UsageError, unknown_name
from assay.evals import journal
from assay.evals.data.fields import as_text
from assay.evals.definitions import load
from assay.evals.reporting import gate
from assay.evals.reporting.report import Report
from assay.evals.reporting.summaries import MOST_SLICES, ids_by_value, slices
from assay.evals.reporting.word_index import WordIndex
from assay.evals.scoring.scores import Result, State

Show = Literal["all", "wrong", "flipped", "better", "worse", "unreadable", "unmeasured", "changed"]
"""`flipped`, `better` and `worse` are against the baseline, and `changed` is against an earlier export."""


@dataclass(frozen=True)
class RowFilter:
    """Which rows to show. An empty value selects them all."""

    show: Show = "all"
    candidate: str = ""
    """The one that `show` is about. By default any."""
    q: str = ""
    """Words that must all be in the row's id, fields or outputs."""
    by: str = ""
    value: str = ""
    """Of the field `by`. One that no row has, as is left over when `by` changes, selects them all."""
    against: str = ""
    """An earlier export, from the project's root."""


class Grid:
    """Each filter, slice and search is worked out when it is first asked for, and then kept."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.results: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        """By sample, in the data's order, and then by candidate: the replicates that have been run."""
        for result in report.results():
            self.results[result.sample.id][result.candidate].append(result)
        self._ids = np.array(list(self.results), object)
        self.slices = cache(partial(slices, report.eval, report.table))
        self._shown = cache(lambda show, candidate: self._mask(self._matching(show, candidate)))
        self._members = cache(self._masks_by_value)
        self._checks: dict[tuple[Path, int], gate.Check] = {}

    def select(self, chosen: RowFilter) -> list[str]:
        """The ids of the rows, in the data's order."""
        names = list(self.report.table.results)
        if chosen.candidate and chosen.candidate not in names:
            raise unknown_name("candidate", chosen.candidate, names)
        names, keep = [chosen.candidate] if chosen.candidate else names, np.ones(len(self._ids), bool)
        if chosen.show == "changed":
            keep &= self._mask(self._changed(chosen.against, names))
        elif chosen.show != "all":
            keep &= np.any([self._shown(chosen.show, name) for name in names], axis=0)
        if chosen.by:
            keep &= self._members(chosen.by).get(chosen.value, True)
        for word in chosen.q.split():
            keep &= self._index.containing(word)
        ids: list[str] = self._ids[keep].tolist()
        return ids

    def sample_of(self, run_id: str) -> str:
        """The id of the row that this run answered or judged."""
        for result in self.report.results():
            if run_id == result.run_id or run_id in dict(result.judge_runs):
                return result.sample.id
        raise UsageError(f"This run is not among the results of {self.report.eval.name}, which has changed since.")

    def row(self, sample_id: str) -> dict[str, list[Result]]:
        """By candidate, with their outputs."""
        if sample_id not in self.results:
            raise UsageError(f"No row with the id '{sample_id}' has been run.")
        return self.rows([sample_id])[0]

    def rows(self, ids: Sequence[str]) -> list[dict[str, list[Result]]]:
        rows = [self.results[one] for one in ids]
        evaluation = self.report.eval
        journal.load_outputs(
            evaluation.lab, (r for row in rows for own in row.values() for r in own), evaluation.columns
        )
        return rows

    def check(self, against: str) -> gate.Check:
        """Today's scores beside an export's. Since a request names the file, it must be one of the project's."""
        evaluation = self.report.eval
        root = evaluation.lab.project.root.resolve()
        file = (root / against).resolve()
        if not (file.is_relative_to(root) and file.suffix.lower() in (".json", ".jsonl", ".csv") and file.is_file()):
            raise UsageError(f"{against} is not a .json, .jsonl or .csv file in the project's folder.")
        if (key := (file, file.stat().st_mtime_ns)) not in self._checks:
            self._checks = {key: gate.check(evaluation.samples, self.report.table, file, name=evaluation.name)}
        return self._checks[key]

    @cached_property
    def fields(self) -> list[str]:
        """Those that the first rows could be sliced by."""
        values: dict[str, set[str]] = defaultdict(set)
        for sample in self.report.eval.samples[: 4 * MOST_SLICES]:
            for name, value in sample.row.items():
                values[name].update(map(as_text, value if isinstance(value, list) else [value]))
        most = min(MOST_SLICES, len(self.report.eval.samples) - 1)
        return [name for name, own in values.items() if 1 < len(own) <= most]

    def _matching(self, show: Show, candidate: str) -> set[str]:
        table, primary = self.report.table, self.report.table.scorers[0]
        results = table.results[candidate]
        if show in ("unreadable", "unmeasured"):
            return {one.sample.id for one in results if one.scores[primary.name].state is State(show)}
        if show == "wrong":
            not_wrong = (None, 0 if primary.lower_is_better else 1)
            wrong = (one.sample.id for one in results if table.value(one, primary) not in not_wrong)
            return set(wrong) if table.is_share(primary) else set()
        if candidate == table.baseline:
            return set()
        found = self.report.comparisons[table.rivals.index(candidate)]
        return set({"better": found.gained, "worse": found.lost, "flipped": found.gained + found.lost}[show])

    def _changed(self, against: str, candidates: Sequence[str]) -> set[str]:
        if not against:
            raise UsageError("Name an earlier export to see which rows have changed since.")
        changes = (one for one in self.check(against).comparisons if one.candidate in candidates)
        return {sample for one in changes for sample in one.gained + one.lost}

    def _mask(self, wanted: set[str]) -> NDArray[np.bool_]:
        return np.fromiter(map(wanted.__contains__, self.results), bool)

    def _masks_by_value(self, by: str) -> dict[str, NDArray[np.bool_]]:
        return {value: self._mask(set(ids)) for value, ids in ids_by_value(self.report.eval.samples, by).items()}

    @cached_property
    def _index(self) -> WordIndex:
        return WordIndex(map(_text_of, self.rows(list(self.results))))


def _text_of(row: dict[str, list[Result]]) -> str:
    results = [result for own in row.values() for result in own]
    parts = [results[0].sample.id, *results[0].sample.row.values(), *(result.output for result in results)]
    return "\n".join(dict.fromkeys(map(as_text, parts)))


_latest: dict[str, tuple[object, Grid]] = {}
_ONE_READER = threading.Lock()


def grid_of(lab: Lab, name: str, *, afresh: bool = False) -> Grid:
    """The last eval's grid is kept until a command runs, or a file that the eval names is changed."""
    definition = load(lab.project, name)
    with lab.database.read() as connection:
        commands = tuple(
            connection.execute(select(func.max(owners.c.heartbeat), func.count().filter(owners.c.ended))).one()
        )
    files = [(path, path.stat().st_mtime_ns) for path in definition.files(lab.project)]
    version = (lab.project.root, lab.project.settings, definition, files, commands)
    with _ONE_READER:
        if afresh or name not in _latest or _latest[name][0] != version:
            _latest.clear()
            _latest[name] = version, Grid(Report(definition.build(lab, name)))
        return _latest[name][1]
