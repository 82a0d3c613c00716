"""Two continuations of one opening, and which texts are paired with which."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

from assay.versus.essays import Cut, CutKey
from assay.versus.judges.judge import BlindPair, EssayRubric
from assay.versus.records import Side, text_hash


@dataclass(frozen=True)
class PairedText:
    """A continuation or an original, as one side of a pair."""

    side: Side
    text: str

    @property
    def held_out(self) -> bool:
        return self.side.replicate == 0

    @classmethod
    def original(cls, essay: Cut) -> "PairedText":
        return cls(Side(essay.baseline, 0, text_hash(essay.held_out)), essay.held_out)


@dataclass(frozen=True)
class Pair:
    cut: Cut
    a: PairedText
    b: PairedText
    """The held-out text, if either is."""

    @property
    def key(self) -> tuple[CutKey, frozenset[Side]]:
        return self.cut.key, frozenset([self.a.side, self.b.side])

    @property
    def sources(self) -> tuple[str, str]:
        return self.a.side.source_id, self.b.side.source_id

    @property
    def replicate(self) -> int:
        return max(self.a.side.replicate, self.b.side.replicate)

    @property
    def as_judged(self) -> list[PairedText]:
        """Sorted by content, so that not even the order of a judge's two calls follows from who wrote what."""
        return sorted([self.a, self.b], key=lambda one: (one.side.text_hash, one.side))


def blind(pair: Pair, rubric: EssayRubric) -> BlindPair:
    a, b = pair.as_judged
    opening = pair.cut.opening
    return BlindPair(rubric=rubric.text, title=opening.title, opening=opening.text, a=a.text, b=b.text)


def pair_off(essay: Cut, contestants: list[list[PairedText]]) -> Iterator[Pair]:
    """Each two contestants. Replicates meet by number, and one whose number is missing meets another."""
    for ours, theirs in combinations(contestants, 2):
        numbers = sorted({text.side.replicate for text in ours + theirs} - {0})
        yield from dict.fromkeys(Pair(essay, _numbered(ours, n), _numbered(theirs, n)) for n in numbers)


def by_contestants(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """A list of pairs for each two contestants under each prefix label."""
    grouped: dict[tuple[str, str, str], list[Pair]] = defaultdict(list)
    for pair in pairs:
        grouped[pair.cut.label, *pair.sources].append(pair)
    return [grouped[key] for key in sorted(grouped)]


def _numbered(replicates: list[PairedText], number: int) -> PairedText:
    return next((text for text in replicates if text.side.replicate == number), replicates[0])
