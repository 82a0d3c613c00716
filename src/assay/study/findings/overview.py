"""The Overview: every outcome in every cell, in tables whose columns can be compared."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from assay.files.markdown import escaped, markdown_table
from assay.study.design import Cell
from assay.study.findings.trophies import Award, award
from assay.study.outcomes import CORRECTNESS_GATE, Outcome
from assay.study.results import Contest, Results
from assay.study.wording import named, with_spread

UNRANKED = "†"

_LEGEND = "Values are the mean ± σ. 🏆 marks the best of a row, and the next until one is 1σ behind. It is not a test."


class Overview:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._task = results.task
        self._measured = [outcome for outcome in results.task.outcomes if results.figures(outcome)]
        self._caveats: dict[str, list[str]] = defaultdict(list)
        """Each with the rows that it is about."""

    def markdown(self) -> str:
        if not self._measured:
            return "No finished run has a value for any outcome yet."
        tables = list(self._tables())
        caveats = [f"{text} {', '.join(rows)}." if rows else text for text, rows in self._caveats.items()]
        caveats += [*self._gate(), *map(escaped, self._results.cautions())]
        return "\n\n".join([*tables, "\n".join(["> **Caveats**", ">", *(f"> - {one}" for one in [_LEGEND, *caveats])])])

    def _tables(self) -> Iterator[str]:
        results, size = self._results, self._task.size
        by_size = results.contests(Outcome("any"))
        if len(by_size) > 1 and all(len(contest.cells) == 1 for contest in by_size):
            self._caveats[f"The cells differ in `{size}`, and so in the size of the task. There are no trophies."] = []
            yield "### Context, not a contest"
            yield self._table(Contest("", "", results.study.cells), self._measured, is_contest=False)
            return
        if len(by_size) > 1:
            self._caveats[
                f"Tasks differ in size, so there is a table for each `{size}` and no trophy across them."
            ] = []
        rows: dict[tuple[str, str], tuple[Contest, list[Outcome]]] = {}
        for outcome in self._measured:
            for contest in results.contests(outcome):
                rows.setdefault((contest.size, contest.group), (contest, []))[1].append(outcome)
        for contest, outcomes in rows.values():
            if contest.label:
                yield f"### {escaped(contest.label)}"
            yield self._table(contest, outcomes, is_contest=True)

    def _table(self, contest: Contest, outcomes: Sequence[Outcome], *, is_contest: bool) -> str:
        cells = contest.cells
        labels = [cell.label_without(self._task.size if contest.size else "") for cell in cells]
        rows: list[list[object]] = [["runs", *(len(self._results.counted[cell]) for cell in cells)]]
        for outcome in outcomes:
            verdict = award(self._results, outcome, cells) if is_contest else Award()
            where = named(outcome) + f" ({escaped(contest.label)})" * bool(contest.label)
            if verdict.withheld:
                self._caveats[f"No trophy, as {verdict.withheld}:"].append(where)
            for cell, reason in verdict.skipped.items():
                text = f"In parentheses, {escaped(cell.label)} leads by work that it skipped ({escaped(reason)}):"
                self._caveats[text].append(named(outcome))
            label = named(outcome) + f", {outcome.direction}" * bool(outcome.direction)
            rows.append([label, *(self._entry(cell, outcome, verdict) for cell in cells)])
        return markdown_table(["Outcome", *(f">{escaped(label)}" for label in labels)], rows)

    def _entry(self, cell: Cell, outcome: Outcome, verdict: Award) -> str:
        results = self._results
        if (figure := results.figures(outcome).get(cell)) is None:
            return "–"
        text = with_spread(figure)
        text = f"**{text}** 🏆" if cell in verdict.winners else f"({text})" if cell in verdict.skipped else text
        if figure.n != len(results.counted[cell]):
            text += f" n={figure.n}"
        if not results.can_be_ranked(figure):
            self._caveats[f"{UNRANKED} marks an observation from too few runs to be ranked."] = []
            text += f" {UNRANKED}"
        return text

    def _gate(self) -> Iterator[str]:
        correctness = self._task.correctness
        if correctness in self._measured and any(outcome.gated for outcome in self._measured):
            below, unverified = (
                "; ".join(escaped(cell.label) for cell in filter(test, self._results.study.cells))
                for test in (self._results.fails_gate, self._results.is_unverified)
            )
            yield (
                f"Trophies for quality and efficiency go only to cells whose mean {named(correctness)} is at least "
                f"{CORRECTNESS_GATE:.2f}. "
                + (f"Below that: {below}." if below else "No cell is below that.")
                + f" Not measured, and so barred: {unverified}." * bool(unverified)
            )
