"""Scoring judges against gold labels: from recorded verdicts, or from pairs that they judge here."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from assay.engine import runs
from assay.engine.jobs import Job
from assay.engine.lab import Lab
from assay.engine.planning import identify_job
from assay.errors import UsageError
from assay.files.tables import Row, read_rows
from assay.text import folded
from assay.versus.analysis.calibration import Calibration, Choice, Marked, calibration_of
from assay.versus.dimensions import DEFAULT_DIMENSION
from assay.versus.judges.judge import BlindPair, Judge, Verdict, both_orders
from assay.versus.judging import JUDGMENT, rubrics_for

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
    rows = read_rows(Path(file), _VERDICTS, _EITHER_FILE)
    _refuse_repeats(rows, "judge")
    return calibration_of(list(map(_marked_in, rows)))


def _marked_in(row: Row) -> Marked:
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


class GoldPairs:
    """A file of pairs with gold labels, and the judges to put to it. No judge's job holds a label."""

    def __init__(self, lab: Lab, file: str | Path, judges: Sequence[Judge], dimension: str = DEFAULT_DIMENSION) -> None:
        self._lab = lab
        configs = {
            config.hash: (judge, config) for judge, config in zip(judges, map(lab.identify, judges), strict=True)
        }
        judges = [judge for judge, _ in configs.values()]
        [rubric] = rubrics_for(lab, judges, [dimension])
        rows = read_rows(Path(file), _PAIRS, {**_EITHER_FILE, "title": ()})
        _refuse_repeats(rows)
        self.items: list[tuple[Job, str | None, Choice]] = []
        for number, row in enumerate(rows, 1):
            if not (row["output_1"] or row["output_2"]):
                raise UsageError(f"{row.place} has neither output.")
            pair = BlindPair(
                rubric=rubric.text,
                title=row["title"] or "Untitled",
                opening=row["input"],
                a=row["output_1"],
                b=row["output_2"],
            )
            label = " ".join(filter(None, ["gold pair", row["group"], row["item"] or str(number), "by"]))
            self.items += [
                (Job(judge, pair, label=label), row["group"] or None, choice_in(row, "gold")) for judge in judges
            ]
        self._configs = {id(judge): config for judge, config in configs.values()}

    @property
    def jobs(self) -> list[Job]:
        return [job for job, *_ in self.items]

    def calibration(self) -> Calibration:
        """From the pairs that are judged by now."""
        marked = list(self._marked())
        return calibration_of(marked, len(self.items) - len(marked))

    def _marked(self) -> Iterator[Marked]:
        settled = {run.key: run.id for run in self._lab.plan(self.jobs).skipped}
        with self._lab.database.read() as connection:
            for job, group, gold in self.items:
                config = self._configs[id(job.workflow)]
                if run_id := settled.get(identify_job(job, config).key):
                    shown, swapped = both_orders(runs.output_of(connection, run_id))
                    consistent = bool(shown.label and swapped.label) and shown.own_choice == -swapped.own_choice
                    yield Marked(
                        judge=JUDGMENT.source_id(job, config),
                        group=group,
                        gold=gold,
                        original=_chosen(shown, "1", "2"),
                        swapped=_chosen(swapped, "2", "1"),
                        consistent=consistent,
                        pair=(job.input.opening, frozenset([job.input.a, job.input.b])),
                        input=job.input.opening,
                    )


def _chosen(verdict: Verdict, first: Choice, second: Choice) -> Choice | None:
    if verdict.label is None:
        return None
    return first if verdict.label.verdict == "A" else second if verdict.label.verdict == "B" else "tie"


def choice_in(row: Row, column: str) -> Choice:
    word = re.sub(r"[.,]0*$", "", folded(row[column]))  # A spreadsheet may write 1 as 1.0 or 1,00.
    # A winner called A could be a position as well as an output.
    if word not in _CHOICES or (column != "gold" and word in {"a", "b"}):
        raise UsageError(f"{row.place}: {column} is '{row[column][:40]}', and must be 1, 2 or tie.")
    return _CHOICES[word]


def _refuse_repeats(rows: Iterable[Row], *columns: str) -> None:
    seen: dict[tuple[str, ...], str] = {}
    for row in rows:
        first = seen.setdefault(tuple(folded(row[column]) for column in ("group", "item", *columns)), row.place)
        if row["item"] and first != row.place:
            raise UsageError(
                f"{row.place} repeats item {row['item']} of {first.rpartition(', ')[2]}, so it would count twice."
            )
