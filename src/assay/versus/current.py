"""Which of the stored texts and judgments still count. Judging, reports and exports all go by this.

A text counts if its essay still reads as it did, and it is its contestant's newest complete one,
made with today's settings if any was. A judgment counts if both its texts do, its rubric is
unchanged, and no later attempt replaced it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import select

from assay.engine.lab import Lab
from assay.errors import AssayError, UsageError, expand_id
from assay.llm.messages import Outcome
from assay.llm.models import Model
from assay.versus import essays, records, tables
from assay.versus.essays import HUMAN, Cut, CutKey, cut, prefixes
from assay.versus.judges.judge import rubric_named
from assay.versus.pairs import Pair, PairedText, pair_off
from assay.versus.records import Completion, Judgment, Side
from assay.versus.writers.drafts import SingleShot


class _Output(NamedTuple):
    """What one named configuration made of one input."""

    name: str
    settings_hash: str
    item: Hashable
    result: Hashable


class CurrentResults:
    def __init__(self, lab: Lab, *, include_stale: bool = False) -> None:
        """`include_stale` admits excluded and dropped essays."""
        self._lab = lab
        self.essays = [essay for essay in essays.all_essays(lab) if include_stale or essay.state == "active"]
        made = (cut(essay, label, prefix) for essay in self.essays for label, prefix in prefixes(lab.project).items())
        self.cuts = {one.key: one for one in made if one}
        with lab.database.read() as connection:
            self.all_completions = records.with_full_costs(connection, lab, records.completions(connection))
            self.all_judgments = records.with_full_costs(connection, lab, records.judgments(connection))

        self.contestant_of = contestant_names(self.all_completions)
        self.judge_of = _judge_names(self.all_judgments)
        # A rubric whose file is gone or empty stands as it was last used.
        self.rubric_hashes = {judgment.dimension: judgment.rubric_hash for judgment in self.all_judgments}
        for dimension in self.rubric_hashes:
            with suppress(UsageError):
                self.rubric_hashes[dimension] = rubric_named(lab.project, dimension).hash

        self.completions = self._current_completions()
        self._texts = self._paired_texts()
        self.judgments = self._current_judgments()

    def pairs(self, cuts: Iterable[Cut] | None = None) -> Iterator[Pair]:
        for essay in self.cuts.values() if cuts is None else cuts:
            yield from pair_off(essay, self._texts.get(essay.key, []))

    def chosen_pairs(self, cuts: Iterable[Cut], contestants: Iterable[str], *, vs_human: bool) -> list[Pair]:
        """With `contestants`, both sides of a pair must be among them. With `vs_human`, one must be the original."""
        pairs = [pair for pair in self.pairs(cuts) if pair.b.held_out or not vs_human]
        originals = {HUMAN, *(essay.baseline for essay in self.essays)}
        named = {self.contestant(given, also=originals) for given in contestants}
        if not named:
            return pairs
        if vs_human:
            named.add(HUMAN)
        if len(named) == 1:
            raise UsageError("A pair takes two contestants. Name another, or add --vs-human.")
        listed = (pair for pair in pairs if pair.a.side.source_id in named)
        return [pair for pair in listed if pair.b.side.source_id in named or (pair.b.held_out and HUMAN in named)]

    @cached_property
    def names(self) -> dict[str, str]:
        """What fan-outs and iterates called source ids. A name that was used again means its newest holder."""
        newest = {(source in self.judge_of, name): source for source, name, _ in self._variants}
        return {source: name for (_, name), source in newest.items()}

    @property
    def baselines(self) -> list[str]:
        """The source ids of the baseline variants of fan-outs and iterates, oldest first."""
        return [source for source, _, is_baseline in self._variants if is_baseline]

    def contestant(self, given: str, also: Iterable[str] = ()) -> str:
        """The contestant that an id, a prefix of one, a model's alias or a variant's name means."""
        known = {name: source for source, name, _ in self._variants if source in self.contestant_of}
        known |= self.contestant_of | {name: name for name in also}
        spelled = given if given in known else self._lab.catalog.without_alias(given)
        return known[expand_id("contestant", spelled, known)]

    @cached_property
    def _variants(self) -> list[tuple[str, str, bool]]:
        """Oldest first: a contestant or judge, the name that it was given, and whether it was the baseline."""
        oldest = self.contestant_of | self.judge_of
        with self._lab.database.read() as connection:
            rows = connection.execute(select(tables.variant_names).order_by(tables.variant_names.c.serial))
            return [(oldest[row.source_id], row.name, row.is_baseline) for row in rows if row.source_id in oldest]

    def _renamed(self, side: Side) -> Side:
        return replace(side, source_id=self.contestant_of.get(side.source_id, side.source_id))

    def _current_completions(self) -> list[Completion]:
        slots: dict[tuple[CutKey, str, int], list[Completion]] = defaultdict(list)
        for completion in self.all_completions:
            if completion.cut_key in self.cuts:
                contestant = self.contestant_of[completion.source_id]
                slots[completion.cut_key, contestant, completion.replicate].append(completion)
        # A single call keeps its name when assay.toml changes its model, so one name can have texts of both kinds.
        contested = {
            texts[0].config.model for texts in slots.values() if len({t.config.settings_hash for t in texts}) > 1
        }
        todays = {_settings_today(self._lab, model) for model in contested if model}
        return [
            max(
                reversed(slots[slot]),
                key=lambda text: (text.outcome is Outcome.COMPLETE, text.config.settings_hash in todays),
            )
            for slot in sorted(slots)
        ]

    def _paired_texts(self) -> dict[CutKey, list[list[PairedText]]]:
        """For each cut, each contestant's replicates, with the held-out text last."""
        written: dict[CutKey, dict[str, list[PairedText]]] = defaultdict(lambda: defaultdict(list))
        for completion in self.completions:
            if completion.outcome is Outcome.COMPLETE:
                side = Side(self.contestant_of[completion.source_id], completion.replicate, completion.text_hash)
                written[completion.cut_key][side.source_id].append(PairedText(side, completion.text))
        return {key: [*written[key].values(), [PairedText.original(essay)]] for key, essay in self.cuts.items()}

    def _current_judgments(self) -> dict[tuple[str, str], dict[Pair, Judgment]]:
        """For each judge and dimension, the newest judgment of each pair that it has seen."""
        pairs = {pair.key: pair for pair in self.pairs()}
        found: dict[tuple[str, str], dict[Pair, Judgment]] = defaultdict(dict)
        for stored in self.all_judgments:
            judgment = replace(stored, first=self._renamed(stored.first), second=self._renamed(stored.second))
            pair = pairs.get((judgment.cut_key, frozenset([judgment.first, judgment.second])))
            if pair and judgment.rubric_hash == self.rubric_hashes[judgment.dimension]:
                found[self.judge_of[judgment.judge], judgment.dimension][pair] = judgment
        return dict(found)


def contestant_names(texts: Iterable[Completion]) -> dict[str, str]:
    """For each source id, the oldest one that is the same contestant."""
    return _oldest_names(
        _Output(
            text.source_id, text.config.settings_hash, (text.cut_key, text.replicate), (text.trace_hash, text.text_hash)
        )
        for text in texts
    )


def _judge_names(judgments: Iterable[Judgment]) -> dict[str, str]:
    """For each judge's name, the oldest one that is the same judge."""
    return _oldest_names(
        _Output(
            one.judge,
            one.config.settings_hash,
            item=(one.cut_key, one.rubric_hash, one.first, one.second),
            result=(one.trace_hash, *(verdict.label for verdict in one.verdicts)),
        )
        for one in judgments
    )


def _oldest_names(outputs: Iterable[_Output]) -> dict[str, str]:
    """For each name, the oldest name that is the same thing. Give the outputs oldest first.

    A change to the code gives a new hash even if it changes nothing that matters. So two names count as one when
    they have the same settings, have done some of the same work, and had the same result wherever they did.
    """
    results: dict[str, dict[Hashable, set[Hashable]]] = defaultdict(lambda: defaultdict(set))
    settings = {}
    for output in outputs:
        results[output.name][output.item].add(output.result)
        settings[output.name] = output.settings_hash

    oldest: dict[str, str] = {}
    groups: dict[str, dict[Hashable, set[Hashable]]] = {}
    for name, own in results.items():
        same = (other for other, theirs in groups.items() if settings[other] == settings[name] and _agree(own, theirs))
        oldest[name] = next(same, name)
        groups[oldest[name]] = {**own, **groups.get(oldest[name], {})}
    return oldest


def _agree(own: dict[Hashable, set[Hashable]], theirs: dict[Hashable, set[Hashable]]) -> bool:
    shared = own.keys() & theirs.keys()
    return bool(shared) and all(own[item] & theirs[item] for item in shared)  # A retried item has several results.


def _settings_today(lab: Lab, model: str) -> str | None:
    """The settings hash that a single call to this model has now. None if the project no longer knows the model."""
    try:
        return lab.identify(SingleShot(model=Model(model))).settings_hash
    except AssayError:
        return None
