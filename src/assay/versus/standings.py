"""Out of all that is stored, what counts now. Judging, reports and exports all go by this.

A text counts if its essay still reads as it did, and it is its contestant's newest complete one,
made with today's settings if any was. A judgment counts if both its texts do, its rubric is
unchanged, and no later attempt replaced it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from assay.engine.lab import Lab
from assay.errors import AssayError
from assay.llm.messages import Outcome
from assay.llm.models import Model
from assay.versus import essays, records
from assay.versus.dimensions import rubric_files, rubric_named
from assay.versus.equivalence import Work, canonical_names
from assay.versus.openings import Cut, cut, prefixes
from assay.versus.records import Completion, Judgment, Side, text_hash
from assay.versus.writers.single_shot import SingleShot

CutKey = tuple[str, str]


@dataclass(frozen=True)
class Entrant:
    """A text that can be paired."""

    side: Side
    text: str

    @property
    def held_out(self) -> bool:
        return self.side.replicate == 0

    @classmethod
    def original(cls, essay: Cut) -> "Entrant":
        return cls(Side(essay.baseline, 0, text_hash(essay.held_out)), essay.held_out)


@dataclass(frozen=True)
class Pair:
    cut: Cut
    a: Entrant
    b: Entrant
    """The held-out text, if either is."""

    @property
    def key(self) -> tuple[CutKey, frozenset[Side]]:
        return key_of(self.cut), frozenset([self.a.side, self.b.side])

    @property
    def as_judged(self) -> list[Entrant]:
        """Sorted by content, so that not even the order of a judge's two calls follows from who wrote what."""
        return sorted([self.a, self.b], key=lambda one: (one.side.text_hash, one.side))


@dataclass(frozen=True)
class Panel:
    """One judge on one dimension."""

    judge: str
    dimension: str


class Standings:
    def __init__(self, lab: Lab, *, include_stale: bool = False) -> None:
        """`include_stale` admits excluded and dropped essays."""
        self.essays = [essay for essay in essays.all_essays(lab) if include_stale or essay.state == "active"]
        made = (cut(essay, label, prefix) for essay in self.essays for label, prefix in prefixes(lab.project).items())
        self.cuts = {key_of(one): one for one in made if one}
        with lab.database.read() as connection:
            self.all_completions = records.completions(connection)
            self.all_judgments = records.judgments(connection)

        self.contestant_of = contestant_names(self.all_completions)
        self.judge_of = canonical_names(
            Work(
                j.judge, j.config.settings_hash, (j.cut_key, j.rubric_hash, j.first, j.second), (j.trace_hash, j.label)
            )
            for j in self.all_judgments
        )
        # A rubric whose file is gone stands as it was last used.
        self.rubric_hashes = {judgment.dimension: judgment.rubric_hash for judgment in self.all_judgments}
        for dimension in self.rubric_hashes.keys() & rubric_files(lab.project).keys():
            self.rubric_hashes[dimension] = rubric_named(lab.project, dimension).hash

        self.completions = self._standing_completions(lab)
        self._entrants = self._gather_entrants()
        self.verdicts = self._standing_verdicts()

    def pairs(self, cuts: Iterable[Cut] | None = None) -> Iterator[Pair]:
        for essay in self.cuts.values() if cuts is None else cuts:
            yield from pair_off(essay, self._entrants.get(key_of(essay), []))

    def under_current_name(self, side: Side) -> Side:
        return replace(side, source_id=self.contestant_of.get(side.source_id, side.source_id))

    def _standing_completions(self, lab: Lab) -> list[Completion]:
        slots: dict[tuple[CutKey, str, int], list[Completion]] = defaultdict(list)
        for completion in self.all_completions:
            if completion.cut_key in self.cuts:
                contestant = self.contestant_of[completion.source_id]
                slots[completion.cut_key, contestant, completion.replicate].append(completion)
        # A single call keeps its name when assay.toml changes its model, so one name can have texts of both kinds.
        contested = {
            texts[0].config.model for texts in slots.values() if len({t.config.settings_hash for t in texts}) > 1
        }
        todays = {_settings_today(lab, model) for model in contested if model}
        return [
            max(
                reversed(slots[slot]),
                key=lambda text: (text.outcome is Outcome.COMPLETE, text.config.settings_hash in todays),
            )
            for slot in sorted(slots)
        ]

    def _gather_entrants(self) -> dict[CutKey, list[list[Entrant]]]:
        """For each cut, each contestant's replicates, with the held-out text last."""
        written: dict[CutKey, dict[str, list[Entrant]]] = defaultdict(lambda: defaultdict(list))
        for completion in self.completions:
            if completion.outcome is Outcome.COMPLETE:
                side = Side(self.contestant_of[completion.source_id], completion.replicate, completion.text_hash)
                written[completion.cut_key][side.source_id].append(Entrant(side, completion.text))
        return {key: [*written[key].values(), [Entrant.original(essay)]] for key, essay in self.cuts.items()}

    def _standing_verdicts(self) -> dict[Panel, dict[Pair, list[Judgment]]]:
        """For each panel, the two orders of each pair that it has seen."""
        pairs = {pair.key: pair for pair in self.pairs()}
        verdicts: dict[Panel, dict[Pair, list[Judgment]]] = defaultdict(dict)
        for stored in self.all_judgments:
            judgment = replace(
                stored, first=self.under_current_name(stored.first), second=self.under_current_name(stored.second)
            )
            pair = pairs.get((judgment.cut_key, frozenset([judgment.first, judgment.second])))
            if pair and judgment.rubric_hash == self.rubric_hashes[judgment.dimension]:
                seen = verdicts[Panel(self.judge_of[judgment.judge], judgment.dimension)]
                seen[pair] = [*(j for j in seen.get(pair, ()) if j.run_id == judgment.run_id), judgment]
        return dict(verdicts)


def contestant_names(texts: Iterable[Completion]) -> dict[str, str]:
    """For each source id, the oldest one that is the same contestant."""
    return canonical_names(
        Work(
            text.source_id, text.config.settings_hash, (text.cut_key, text.replicate), (text.trace_hash, text.text_hash)
        )
        for text in texts
    )


def _settings_today(lab: Lab, model: str) -> str | None:
    try:
        return lab.identify(SingleShot(model=Model(model))).settings_hash
    except AssayError:
        return None


def key_of(essay: Cut) -> CutKey:
    return essay.label, essay.hash


def pair_off(essay: Cut, contestants: list[list[Entrant]]) -> Iterator[Pair]:
    """Each two contestants. Replicates meet by number, and one whose number is missing meets another."""
    for ours, theirs in combinations(contestants, 2):
        numbers = sorted({entrant.side.replicate for entrant in ours + theirs} - {0})
        yield from dict.fromkeys(Pair(essay, _numbered(ours, n), _numbered(theirs, n)) for n in numbers)


def meetings(pairs: Iterable[Pair]) -> list[list[Pair]]:
    """The pairs of each two contestants under each prefix label."""
    grouped: dict[tuple[str, str, str], list[Pair]] = defaultdict(list)
    for pair in pairs:
        grouped[pair.cut.label, pair.a.side.source_id, pair.b.side.source_id].append(pair)
    return [grouped[key] for key in sorted(grouped)]


def _numbered(replicates: list[Entrant], number: int) -> Entrant:
    return next((entrant for entrant in replicates if entrant.side.replicate == number), replicates[0])
