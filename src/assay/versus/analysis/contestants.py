"""What each contestant wrote: how much of it, how long, and at what cost."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from assay.llm.messages import Outcome
from assay.money import total
from assay.text import count_words
from assay.versus.analysis.evidence import mean_of
from assay.versus.openings import Cut
from assay.versus.records import Completion
from assay.versus.standings import Standings, key_of


@dataclass(frozen=True)
class Contestant:
    source_id: str
    prefix_label: str
    name: str | None
    """As a fan-out's file called it."""
    also_known_as: list[str]
    branch_of_exchange: str | None
    """Set for a branch: one text that went on from a fork, and is no part of its parent's figures."""
    branch_model: str | None
    knobs: dict[str, str]
    n_texts: int
    n_unwritten: int
    """Essays on which it has no text at all: never run, or failed on an error."""
    n_complete: int
    not_paired: dict[str, int]
    n_flawed: int
    """Complete texts whose run went on after a bad reply, such as a truncated edit."""
    mean_words: float | None
    length_error: float | None
    """The mean of words ÷ target − 1."""
    absolute_length_error: float | None
    cost_per_text_usd: Decimal | None
    """With nothing reused or cached, so that it does not depend on what ran first."""
    mixed_settings: bool


def contestants(standings: Standings, cuts: Sequence[Cut], names: Mapping[str, str]) -> list[Contestant]:
    in_scope = set(map(key_of, cuts))
    grouped: dict[tuple[str, str], list[Completion]] = defaultdict(list)
    for text in standings.completions:
        if text.cut_key in in_scope:
            grouped[text.prefix_label, standings.contestant_of[text.source_id]].append(text)
    essays = Counter(essay.label for essay in cuts)
    return [
        _contestant(source_id, names.get(source_id), texts, essays[label], standings)
        for (label, source_id), texts in sorted(grouped.items())
    ]


def _contestant(
    source_id: str, name: str | None, texts: list[Completion], essays: int, standings: Standings
) -> Contestant:
    complete = [text for text in texts if text.outcome is Outcome.COMPLETE]
    words = [count_words(text.text) for text in complete]
    targets = [standings.cuts[text.cut_key].opening.target_words for text in complete]
    errors = [written / target - 1 for written, target in zip(words, targets, strict=True)]
    cost = total(text.full_cost for text in texts)
    return Contestant(
        source_id=source_id,
        prefix_label=texts[0].prefix_label,
        name=name,
        also_known_as=[
            other for other, canonical in standings.contestant_of.items() if canonical == source_id != other
        ],
        branch_of_exchange=texts[0].branch_exchange_id,
        branch_model=texts[0].branch_model,
        knobs={knob: value for knob, value in texts[-1].config.knobs.items() if knob != "model"},
        n_texts=len(texts),
        n_unwritten=0 if texts[0].branch_exchange_id else essays - len({text.essay_id for text in texts}),
        n_complete=len(complete),
        not_paired=dict(Counter(str(text.outcome) for text in texts if text.outcome is not Outcome.COMPLETE)),
        n_flawed=sum(text.flaws > 0 for text in complete),
        mean_words=mean_of(words),
        length_error=mean_of(errors),
        absolute_length_error=mean_of([abs(error) for error in errors]),
        cost_per_text_usd=None if cost is None else cost / len(texts),
        mixed_settings=len({text.config.settings_hash for text in complete}) > 1,
    )
