"""Keeping a judge blind when its request is edited by hand.

Only what an edit adds is looked at, since an essay may well be about humans and AI. This catches
slips. It cannot stop someone who sets out to hint.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

_MAKER = (
    r"(?:humans?(?![- ](?:reader|judge|evaluator|rater|being|value)s?\b)|person|people|(?-i:AI|A\.I\.)"
    r"|LLMs?|machines?|(?:language )?models?|computer|bot"
    r"|claude|chatgpt|gpt|gemini|llama|opus|sonnet|haiku|(?:real|original|actual) author)"
)
_ORIGIN = re.compile(
    rf"\b(?:{_MAKER}|synthetic|artificial|generated|held[- ]out|ground truth|the (?:original|real one|genuine)"
    r"(?! (?:idea|thought|argument|question|claim|insight))|author['’]s own)\b",
    re.IGNORECASE,
)
_SIDE = re.compile(
    r"(?i:continuation|text|side|option|response|essay|candidate|version|wrote|generated|produced|is|was)"
    r" [\"(*]*[AB]\b(?!\.I)"
    r"|\bB\b|\bA(?=[\")*]*\s*(?:is|was|has|came|comes|[:=(–—-]))"
    r"|(?i:\b(?:first|second|former|latter|last|longer|shorter|following|next|above|below)\b"
    r"(?= (?:one|text|continuation|essay|response|passage|version|is|was|came|comes)\b))"
)
_AUTHORSHIP = re.compile(
    rf"\b(?:(?:written|authored|generated|produced|made) by (?:an? |the )?(?:real )?{_MAKER}"
    rf"|{_MAKER}[- ](?:written|wrote|authored|generated|made)"
    rf"|(?:source|author|writer|by)\W{{1,3}}{_MAKER})\b|^\W*{_MAKER}\W*$",
    re.IGNORECASE,
)
_WITHHOLDS = re.compile(
    r"\b(?:whether|either|neither|regardless|not (?:guess|speculate|assume|try)|never)\b", re.IGNORECASE
)


def leak(before: str, after: str, names: Iterable[str]) -> str | None:
    """What `after` gives away that `before` did not. `names` are the source ids and the essay's id."""
    for name in sorted(names, key=len, reverse=True):
        # One that is an ordinary word, like `human` or `local`, counts only beside a side.
        if not name.isalpha() and after.lower().count(name.lower()) > before.lower().count(name.lower()):
            return f"it adds the id {name}"
    words = [name for name in names if name.isalpha() and not _ORIGIN.fullmatch(name)]
    already = Counter(signs for signs, _ in _tells(before, words))
    old_sentences = set(_sentences(before))
    found = list(_tells(after, words))
    added = Counter(signs for signs, _ in found) - already
    sentences = (sentence for signs, sentence in found if signs in added and sentence not in old_sentences)
    return next((f"it says who wrote a side: '{sentence[:120]}'" for sentence in sentences), None)


def _tells(text: str, plain_names: list[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each sentence that could give a side away, with the words that make it so."""
    for sentence in _sentences(text):
        origins = _ORIGIN.findall(sentence) + [name for name in plain_names if re.search(rf"\b{name}\b", sentence)]
        if origins and (sides := _SIDE.findall(sentence)) and not re.search(r"\bwhether\b", sentence):
            yield (*sides, *origins), sentence
        elif (claim := _AUTHORSHIP.search(sentence)) and not _WITHHOLDS.search(sentence):
            yield (claim[0],), sentence


def _sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in re.split(r"(?<=[a-z)\"”][.!?])\s+|\n", text) if sentence.strip()]
