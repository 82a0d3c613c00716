"""All that an eval found, which the terminal, the page, the JSON and Python each show a part of."""

import copy
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path

from assay.evals import journal
from assay.evals.data.fields import as_text
from assay.evals.data.sources import Source
from assay.evals.evaluation import Eval
from assay.evals.exports import RowFormat, check_not_the_data, check_suffix, write_rows
from assay.evals.reporting import gate, summaries, wording
from assay.evals.reporting.labels import correct
from assay.evals.scoring.scores import Result, State, scorer_raised
from assay.llm.messages import Json
from assay.money import ZERO

_BY_SCORER = ("scores", "states", "reasons")


class Report:
    """Reads the journal and scores what is there. It sends nothing."""

    cost_usd: Decimal | None = ZERO
    """What the call that made this report paid, and in `estimate_usd` what it expected to."""
    estimate_usd: Decimal | None = None

    def __init__(self, evaluation: Eval, *, labels: Source | None = None, by: Sequence[str] = ()) -> None:
        self.eval = evaluation
        self.table = table = evaluation.read()
        self.candidates = summaries.summarise(evaluation, table)
        self.comparisons = [table.compare(name, scorer) for scorer in table.scorers for name in table.rivals]
        self.slices = [one for field in by for one in summaries.slices(evaluation, table, field)]
        self.by_group = summaries.group_means(table)
        self.judging_cost_usd = summaries.judging_cost(table)
        self._conclude(labels)

    def with_labels(self, labels: Source) -> "Report":
        """The same scores, corrected by these labels."""
        corrected = copy.copy(self)
        corrected._conclude(labels)
        return corrected

    def _conclude(self, labels: Source | None) -> None:
        evaluation, table = self.eval, self.table
        self.correction = None if labels is None else correct(evaluation, table, labels)
        self.verdict = wording.verdict(table, self.candidates, self.comparisons, self.correction)
        self.caveats = [
            *wording.caveats(evaluation, table),
            *wording.interval_caveats(table, self.candidates, self.comparisons),
            *wording.label_caveats(self.correction),
        ]

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.caveats])

    @property
    def is_partial(self) -> bool:
        """Whether running the eval would give more scores."""
        return any(summary.not_run for one in self.candidates for summary in one.scores.values())

    @property
    def a_scorer_raised(self) -> bool:
        results = (result for own in self.table.results.values() for result in own)
        return any(scorer_raised(score) for result in results for score in result.scores.values())

    @cached_property
    def rows(self) -> list[Json]:
        """One flat row for each output, with a column for each scorer: `pandas.DataFrame(report.rows)`."""
        results, rows = self.results(), []
        for result, row in zip(results, self._exported(results), strict=True):
            flat = {"input": result.sample.input} | {key: row[key] for key in row if key not in _BY_SCORER}
            flat |= {f"{name}_score" if name in flat else name: value for name, value in row["scores"].items()}
            rows.append(flat | {f"{name}_reason": reason for name, reason in row["reasons"].items()})
        return rows

    def export(self, file: Path | str) -> int:
        """As `assay eval export`. Returns the number of rows."""
        check_suffix(file := Path(file))
        check_not_the_data(file, self.eval.data_path)
        write_rows(file, rows := self.rows_for(RowFormat.of(file)))
        return len(rows)

    def check(self, against: Source, *, margin: float = 0) -> gate.Check:
        """For a test: raises `AssertionError` on evidence of a regression from an earlier export."""
        __tracebackhide__ = True
        found = gate.check(self.eval.samples, self.table, against, margin=margin, name=self.eval.name)
        if found.failed or found.incomplete:
            raise AssertionError(found.verdict)
        return found

    def rows_for(self, form: RowFormat) -> list[Json]:
        """The rows of an export. For CSV they are flat, with a column such as `scores.exact` for each scorer."""
        rows = self._exported(self.results())
        return list(map(_flattened, rows)) if form is RowFormat.CSV else rows

    def _exported(self, results: Sequence[Result]) -> list[Json]:
        journal.load_outputs(self.eval.lab, results, self.eval.columns)
        return [
            {
                "sample_id": result.sample.id,
                "candidate": result.candidate,
                "replicate": result.replicate,
                "output": result.output,
                "target": result.sample.target,
                "scores": {scorer.name: self.table.value(result, scorer) for scorer in self.table.scorers},
                "status": result.scores[self.table.scorers[0].name].state.value,
                "run_id": result.run_id,
                "states": {name: score.state.value for name, score in result.scores.items()},
                "reasons": {name: score.reason for name, score in result.scores.items()},
                "cost_usd": None if result.cost_usd is None else float(result.cost_usd),
                "group": result.sample.group,
                "until_settled": self.eval.until_settled,
                "sample_hash": result.sample.task_hash,
            }
            for result in results
        ]

    def results(self) -> list[Result]:
        """Those that have been run, in the data's order."""
        place = {sample.id: number for number, sample in enumerate(self.eval.samples)}
        results = (result for own in self.table.results.values() for result in own)
        ended = (result for result in results if not (result.failure and result.failure.state is State.NOT_RUN))
        return sorted(ended, key=lambda result: place[result.sample.id])


def _flattened(row: Json) -> Json:
    plain = {key: value for key, value in row.items() if key not in _BY_SCORER}
    plain |= {key: as_text(value) for key, value in plain.items() if isinstance(value, dict | list)}
    return plain | {f"{key}.{name}": value for key in _BY_SCORER for name, value in row[key].items()}
