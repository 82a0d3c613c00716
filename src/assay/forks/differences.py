"""How two replies differ, and where two runs part."""

import re
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import Literal

from assay.engine.journal.traces import Exchange, Trace
from assay.llm.messages import Reply
from assay.text import SENTENCE_BREAK, words, words_as_written

_SHORTEST_MATCH_WORDS = 3
_TAG = re.compile(r"</?\w+>")


@dataclass(frozen=True)
class Span:
    """Words that two texts share, or that only one of them has."""

    kind: Literal["same", "removed", "added"]
    text: str


@dataclass(frozen=True)
class StepPair:
    """One step in two runs. A side is None if its run has no such step."""

    step: str
    left: Exchange | None
    right: Exchange | None

    @property
    def same(self) -> bool:
        return bool(self.left and self.right and self.left.call_id == self.right.call_id)


def word_diff(before: str, after: str) -> list[Span]:
    old, new = (words_as_written(_TAG.sub(r" \g<0> ", text)) for text in (before, after))
    bare_old, bare_new = ([word.rstrip() for word in side] for side in (old, new))
    # Without its junk heuristic the matcher is quadratic, which a long essay would feel.
    blocks = SequenceMatcher(None, bare_old, bare_new, autojunk=len(new) > 2000).get_matching_blocks()
    spans = []
    i = j = 0
    for a, b, size in blocks:
        at_an_end = (a, b) == (0, 0) or (a + size, b + size) == (len(old), len(new))
        if size >= _SHORTEST_MATCH_WORDS or at_an_end:  # A stray "the" in common is not worth showing.
            spans += [
                Span("removed", _passage(old[i:a])),
                Span("added", _passage(new[j:b])),
                Span("same", _passage(old[a : a + size])),
            ]
            i, j = a + size, b + size
    return [span for span in spans if span.text]


def unchanged_ranges(before: str, after: str) -> list[tuple[range, int]]:
    """The ranges of characters in `before` that an edit has kept, each with how far it moved them."""
    old, new = (re.findall(r"\w+|\W", text) for text in (before, after))
    old_at, new_at = ([0, *accumulate(map(len, tokens))] for tokens in (old, new))
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    return [(range(old_at[a], old_at[a + size]), new_at[b] - old_at[a]) for a, b, size in blocks]


def cuts(before: str, after: str) -> list[str]:
    """The sentences of `before` of which less than half survives anywhere in `after`, neighbours joined."""
    surviving = set(_phrases(after))
    passages: list[list[str]] = [[]]
    for sentence in re.split(rf"(?<=[.!?])[\"”’)]*\s+|\n+|{SENTENCE_BREAK}", _TAG.sub("\n", before)):
        if phrases := _phrases(sentence)[1:-1]:
            if sum(phrase in surviving for phrase in phrases) < len(phrases) / 2:
                passages[-1].append(sentence.strip())
            else:
                passages.append([])
    return [" ".join(passage) for passage in passages if passage]


def distance(one: Reply, other: Reply) -> float:
    """The share of adjacent word pairs that two replies do not have in common, tool calls included."""
    first, second = (
        Counter(_phrases(" ".join([reply.text, *(f"{call.name} {call.raw_arguments}" for call in reply.tool_calls)])))
        for reply in (one, other)
    )
    return 1 - 2 * (first & second).total() / (first.total() + second.total())


def align(left: Trace, right: Trace) -> list[StepPair]:
    """Each step of either run, with its last exchange on each side."""
    ours, theirs = ({exchange.step: exchange for exchange in trace.exchanges} for trace in (left, right))
    return [StepPair(step, ours.get(step), theirs.get(step)) for step in ours | theirs]


def _passage(written: list[str]) -> str:
    """Its white space is one space, or else a break between lines or paragraphs."""
    return re.sub(r"\s+", lambda gap: "\n" * min(2, gap[0].count("\n")) or " ", "".join(written)).strip(" ")


def _phrases(text: str) -> list[tuple[str, str]]:
    return list(pairwise(["", *words(_TAG.sub(" ", text)), ""]))
