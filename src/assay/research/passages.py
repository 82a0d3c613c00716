"""Taking the part of a long text that there is room for."""

import re

from assay.research.wording import terms, words

Span = tuple[int, int]

_BREAKS = (r"\n\n", r"[.!?]\s+|。", r"\s")
_STEM = 6


def size(text: str) -> int:
    """In bytes, which track tokens across scripts as characters do not."""
    return len(text.encode())


def spans(text: str, room: int, start: int = 0, end: int | None = None) -> list[Span]:
    """Consecutive parts that each fit, cut at a paragraph's or a sentence's end where one is near."""
    end = len(text) if end is None else end
    parts = []
    while start < end:
        stop = start + max(1, len(text[start : min(end, start + room)].encode()[:room].decode(errors="ignore")))
        if stop < end:
            middle = (start + stop) // 2
            breaks = ([found.end() for found in re.compile(mark).finditer(text, middle, stop)] for mark in _BREAKS)
            stop = next((found[-1] for found in breaks if found), stop)
        parts.append((start, stop))
        start = stop
    return parts


def best_span(text: str, parts: list[Span], query: str) -> Span:
    """The part that shares the most with `query`, counting rare words for more."""
    stems = {word[:_STEM] for word in terms(query)}
    shared = [stems & {word[:_STEM] for word in words(text[start:end])} for start, end in parts]
    weights = {stem: 1 / count for stem in sorted(stems) if (count := sum(stem in part for part in shared))}
    scores = [sum(weight for stem, weight in weights.items() if stem in part) for part in shared]
    return parts[scores.index(max(scores))]
