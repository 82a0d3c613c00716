"""A user's own blind verdicts, kept as a file of gold pairs that `calibrate` and `iterate` can read."""

import threading
from functools import cached_property
from pathlib import Path

from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.evals.exports import write_rows
from assay.files import read_text
from assay.files.json import parse_json
from assay.files.tables import TextRow
from assay.hashing import digest
from assay.llm.messages import Json
from assay.versus.calibration import Calibration, JudgedPair, calibration_of, choice_in
from assay.versus.current import CurrentResults, Pair, PairedText
from assay.versus.judges.judge import BlindPair, Choice, rubric_named
from assay.versus.names import source_names
from assay.versus.records import Side, text_hash

_FLIPPED: dict[Choice, Choice] = {"1": "2", "tie": "tie", "2": "1"}
_ONE_WRITER = threading.Lock()


class UserLabels:
    def __init__(self, lab: Lab, dimension: str) -> None:
        self.rubric = rubric_named(lab.project, dimension)
        self.file: Path = lab.project.root / "labels" / f"{self.rubric.dimension}.jsonl"
        self._lab = lab
        self._current = CurrentResults(lab)

    @cached_property
    def pairs(self) -> dict[str, Pair]:
        """By an id made of the texts alone, and in its order, which owes nothing to who wrote them."""
        distinct = (pair for pair in self._current.pairs() if pair.a.text != pair.b.text)
        by_id = {digest(pair.cut.opening.text, sorted([pair.a.text, pair.b.text]))[:16]: pair for pair in distinct}
        return dict(sorted(by_id.items()))

    def as_shown(self) -> dict[str, Choice]:
        """The verdicts that still count, oldest first, for the two texts in the order that `blind` gives."""
        return {
            key: row["gold"] if row.get("output_1") == self.blind(key).a else _FLIPPED[row["gold"]]
            for key, row in self._stored().items()
            if key in self.pairs and row.get("rubric_hash", self.rubric.hash) == self.rubric.hash
        }

    def outdated(self) -> int:
        """How many verdicts on current pairs were given under another text of the rubric."""
        return len(self._stored().keys() & self.pairs.keys()) - len(self.as_shown())

    def _stored(self) -> dict[str, Json]:
        lines = read_text(self.file).split("\n") if self.file.exists() else []
        rows = {}
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            row, place = parse_json(line, str(self.file), line=number), f"{self.file}, line {number}"
            if not (isinstance(row, dict) and isinstance(row.get("id"), str)):
                raise UsageError(f"{place} must be one JSON object with an id.")
            rows[row["id"]] = row | {"gold": choice_in(TextRow(place, {"gold": str(row.get("gold", ""))}), "gold")}
        return rows

    def blind(self, pair_id: str) -> BlindPair:
        first, second = self._in_order(pair_id)
        opening = self.pairs[pair_id].cut.opening
        return BlindPair(
            rubric=self.rubric.text, title=opening.title, opening=opening.text, a=first.text, b=second.text
        )

    def label(self, pair_id: str, choice: Choice) -> None:
        """A second verdict on a pair replaces the first."""
        pair = self.blind(pair_id)
        if text_hash(pair.a) > text_hash(pair.b):  # Stored as judges are given it, so that their replies are reused.
            pair, choice = pair.swapped(), _FLIPPED[choice]
        row = {"id": pair_id, "title": pair.title, "input": pair.opening, "output_1": pair.a, "output_2": pair.b}
        row |= {"gold": choice, "essay_hash": self.pairs[pair_id].cut.text_hash, "rubric_hash": self.rubric.hash}
        with _ONE_WRITER:
            write_rows(self.file, [*(other for key, other in self._stored().items() if key != pair_id), row])

    def calibration(self) -> Calibration:
        """The figures of `versus calibrate`, from the verdicts that judges have already given, so at no cost."""
        with self._lab.database.read() as connection:
            names, judged = source_names(connection) | self._current.names, []
        for key, choice in self.as_shown().items():
            pair, first = self.pairs[key], self._in_order(key)[0]
            gold = choice if first is pair.as_judged[0] else _FLIPPED[choice]
            choices: dict[Side | None, Choice] = {pair.as_judged[0].side: "1", pair.as_judged[1].side: "2", None: "tie"}
            for (judge, dimension), verdicts in self._current.verdicts.items():
                orders = verdicts.get(pair, ())
                if dimension == self.rubric.dimension and len(orders) == 2 and not orders[0].branch_exchange_id:
                    shown, swapped = (choices[order.winner] if order.label else None for order in orders)
                    agree = bool(shown and swapped) and orders[0].own_choice == -orders[1].own_choice
                    name = names.get(judge, judge)
                    judged.append(JudgedPair(name, None, gold, shown, swapped, agree, key, pair.cut.text_hash))
        return calibration_of(judged)

    def judge_models(self) -> list[str]:
        """Those that have judged under this rubric."""
        judgments = (one for one in self._current.all_judgments if one.rubric_hash == self.rubric.hash)
        return sorted({one.config.model for one in judgments if one.config.model})

    def _in_order(self, pair_id: str) -> tuple[PairedText, PairedText]:
        if pair_id not in self.pairs:
            raise UsageError(f"No current pair has the id '{pair_id}'.")
        pair = self.pairs[pair_id]
        first, second = sorted([pair.a, pair.b], key=lambda one: digest(pair_id, one.text))
        return first, second
