"""How alike two texts are, and short excerpts of them."""

import re
from collections.abc import Set

from assay.research.matching import words

_EXCERPT_CHARACTERS = 160

Phrases = set[tuple[str, ...]]


def phrases(text: str, length: int) -> Phrases:
    """Each run of so many words. A shorter text is one phrase."""
    all_words = words(text)
    return {tuple(all_words[start : start + length]) for start in range(max(1, len(all_words) - length + 1))}


def overlap(one: Set[object], other: Set[object]) -> float:
    """Dice's coefficient: 1 for equal sets, and 0 for sets with nothing in common."""
    return 2 * len(one & other) / (len(one) + len(other)) if one or other else 1.0


def likeness(one: str, other: str) -> float:
    return overlap(phrases(one, 2), phrases(other, 2))


def sentences(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"(?<=[.!?])\s+|\n+", text) if part.strip()]


def start_of(text: str, characters: int = _EXCERPT_CHARACTERS) -> str:
    line = " ".join(text.split())
    return line if len(line) <= characters else line[:characters].rpartition(" ")[0] or line[:characters]


def end_of(text: str) -> str:
    return start_of(text[::-1])[::-1]
