"""A user's own blind verdicts, kept as a file of gold pairs that `calibrate` and `iterate` can read."""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.files import read_text, write_text
from assay.files.json import parse_json
from assay.files.tables import TextRow
from assay.hashing import digest
from assay.llm.messages import Json
from assay.stats.estimates import Estimate
from assay.versus.calibration import choice_in
from assay.versus.current import CurrentResults, Pair, PairedText
from assay.versus.evidence import gather_evidence, over_essays
from assay.versus.judges.judge import BlindPair, Choice, rubric_named
from assay.versus.records import text_hash

_SCORE_OF_THE_FIRST: dict[str, float] = {"1": 1, "tie": 0.5, "2": 0}
_FLIPPED: dict[Choice, Choice] = {"1": "2", "tie": "tie", "2": "1"}
_ONE_WRITER = threading.Lock()


@dataclass(frozen=True)
class UserAgreement:
    judge: str
    n_pairs: int
    share: Estimate
    """How often it chose the user's side: over both orders, a tie against a choice counting half."""


class UserLabels:
    def __init__(self, lab: Lab, dimension: str) -> None:
        self.rubric = rubric_named(lab.project, dimension)
        self.file: Path = lab.project.root / "labels" / f"{self.rubric.dimension}.jsonl"
        self._current = CurrentResults(lab)

    @cached_property
    def pairs(self) -> dict[str, Pair]:
        """By an id made of the texts alone, and in its order, which owes nothing to who wrote them."""
        distinct = (pair for pair in self._current.pairs() if pair.a.text != pair.b.text)
        by_id = {digest(pair.cut.opening.text, sorted([pair.a.text, pair.b.text]))[:16]: pair for pair in distinct}
        return dict(sorted(by_id.items()))

    def labels(self) -> dict[str, Json]:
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
        with _ONE_WRITER:
            rows = self.labels() | {pair_id: row | {"gold": choice}}
            write_text(self.file, "".join(f"{json.dumps(one)}\n" for one in rows.values()))

    def agreements(self) -> list[UserAgreement]:
        """From the verdicts that judges have already given, so this costs nothing."""
        ours = {}
        for pair_id, row in self.labels().items():
            if pair_id in self.pairs:
                pair, score = self.pairs[pair_id], _SCORE_OF_THE_FIRST[row["gold"]]
                ours[pair] = score if row.get("output_1") == pair.a.text else 1 - score
        alike: dict[str, list[tuple[Pair, float]]] = defaultdict(list)
        for one in gather_evidence(self._current, self._current.cuts.values()):
            if one.scope.dimension == self.rubric.dimension and not one.first.branch_exchange_id:
                alike[one.scope.judge] += [
                    (p, 1 - abs(score - ours[p])) for p, score in one.scores.items() if p in ours
                ]
        return [UserAgreement(judge, len(own), share) for judge, own in alike.items() if (share := over_essays(own))]

    def _in_order(self, pair_id: str) -> tuple[PairedText, PairedText]:
        if pair_id not in self.pairs:
            raise UsageError(f"No current pair has the id '{pair_id}'.")
        pair = self.pairs[pair_id]
        first, second = sorted([pair.a, pair.b], key=lambda one: digest(pair_id, one.text))
        return first, second
