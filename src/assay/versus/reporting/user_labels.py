"""A user's own blind verdicts, kept as a file of gold pairs that `calibrate` and `iterate` can read."""

from functools import cached_property
from unicodedata import normalize

from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.evals.data.fields import Row, as_text
from assay.evals.reporting.label_file import LabelFile
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Result
from assay.files.tables import TextRow
from assay.hashing import digest
from assay.versus.current import CurrentResults
from assay.versus.judges.judge import BlindPair, Choice, rubric_named
from assay.versus.pairs import Pair, blind
from assay.versus.reporting.calibration import Calibration, calibration_of, choice_in
from assay.versus.reporting.names import source_names

_FLIPPED: dict[Choice, Choice] = {"1": "2", "tie": "tie", "2": "1"}


class UserLabels:
    """The file has each pair in the order that judges are given it, so that their replies are reused.

    The page shows it in an order of its own, and a choice that is given or returned here is for that order.
    """

    def __init__(self, lab: Lab, dimension: str) -> None:
        self.rubric = rubric_named(lab.project, dimension)
        self.file = lab.project.root / "labels" / f"{self.rubric.dimension}.jsonl"
        self._stored = LabelFile(self.file, ("id", "gold"), lambda row: as_text(row.field("id")))
        self._lab = lab
        self._current = CurrentResults(lab)

    @cached_property
    def pairs(self) -> dict[str, Pair]:
        """By an id made of the texts alone, and in its order, which owes nothing to who wrote them."""
        distinct = (pair for pair in self._current.pairs() if pair.a.text != pair.b.text)
        by_id = {digest(pair.cut.opening.text, sorted([pair.a.text, pair.b.text]))[:16]: pair for pair in distinct}
        return dict(sorted(by_id.items()))

    def blind(self, pair_id: str) -> BlindPair:
        """As the page shows it."""
        if pair_id not in self.pairs:
            raise UsageError(f"No current pair has the id '{pair_id}'.")
        pair = blind(self.pairs[pair_id], self.rubric)
        return min(pair, pair.swapped(), key=lambda shown: digest(pair_id, shown.a))

    def label(self, pair_id: str, choice: Choice) -> None:
        """A second verdict on a pair replaces the first."""
        shown, judged = self.blind(pair_id), blind(self.pairs[pair_id], self.rubric)
        row = {
            "id": pair_id,
            "title": judged.title,
            "input": judged.opening,
            "output_1": judged.a,
            "output_2": judged.b,
            "gold": choice if shown == judged else _FLIPPED[choice],
            "essay_hash": self.pairs[pair_id].cut.text_hash,
            "rubric_hash": self.rubric.hash,
        }
        self._stored.put(pair_id, row)

    def as_shown(self) -> dict[str, Choice]:
        """The verdicts that still count, oldest first."""
        return {key: _gold(row, first=self.blind(key).a) for key, row in self._counting().items()}

    def outdated(self) -> int:
        """How many verdicts on current pairs were given under another text of the rubric."""
        return len(self._stored.rows().keys() & self.pairs.keys()) - len(self._counting())

    def calibration(self) -> Calibration:
        """The figures of `versus calibrate`, from the verdicts that judges have already given, so at no cost."""
        with self._lab.database.read() as connection:
            names = source_names(connection) | self._current.names
        results = []
        for key, row in self._counting().items():
            pair = self.pairs[key]
            sample = Sample(target=_gold(row, first=pair.as_judged[0].text), id=key, group=pair.cut.text_hash)
            for (judge, dimension), judgments in self._current.judgments.items():
                if dimension == self.rubric.dimension and (one := judgments.get(pair)) and not one.branch_exchange_id:
                    results.append(Result(sample, names.get(judge, judge), replicate=1, output=one.verdicts))
        return calibration_of(results)

    def judge_models(self) -> list[str]:
        """Those that have judged under this rubric."""
        judgments = (one for one in self._current.all_judgments if one.rubric_hash == self.rubric.hash)
        return sorted({one.config.model for one in judgments if one.config.model})

    def _counting(self) -> dict[str, Row]:
        rows = ((key, row) for key, row in self._stored.rows().items() if key in self.pairs)
        return {key: row for key, row in rows if row.values.get("rubric_hash", self.rubric.hash) == self.rubric.hash}


def _gold(row: Row, *, first: str) -> Choice:
    """The row's verdict, for the order in which the text `first` is output 1."""
    gold = choice_in(TextRow(row.place, {"gold": as_text(row.field("gold"))}), "gold")
    # Saving the file again may have changed how its accents are encoded, which must not reverse the verdict.
    is_first = normalize("NFC", as_text(row.field("output_1"))) == normalize("NFC", first)
    return gold if is_first else _FLIPPED[gold]
