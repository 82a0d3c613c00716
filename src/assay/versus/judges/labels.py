"""The seven labels, and finding the one that a reply ends on."""

import re
from enum import StrEnum
from typing import Literal

from assay.engine.failures import Malformed


class Label(StrEnum):
    A_STRONGLY = "A strongly preferred"
    A_SOMEWHAT = "A somewhat preferred"
    A_SLIGHTLY = "A slightly preferred"
    INDIFFERENT = "Approximately indifferent between A and B"
    B_SLIGHTLY = "B slightly preferred"
    B_SOMEWHAT = "B somewhat preferred"
    B_STRONGLY = "B strongly preferred"

    @property
    def strength(self) -> int:
        """From 3 for A down to -3 for B."""
        return 3 - list(Label).index(self)

    @property
    def verdict(self) -> Literal["A", "B", "tie"]:
        return "A" if self.strength > 0 else "B" if self.strength < 0 else "tie"

    @classmethod
    def of_strength(cls, strength: int) -> "Label":
        return list(cls)[3 - strength]


_BY_TEXT = {label.lower(): label for label in Label}
_ANY_LABEL = "|".join(_BY_TEXT)
_LAST = re.compile(rf"\b({_ANY_LABEL})(?:</\w+>|[^\w?])*\Z")
_MENTIONS = (
    r"\b(not|nor|than)\W*",  # Denied.
    rf"({_ANY_LABEL})[^\w\n]*(\bor\b|\band\b|[/|,])\W*",  # One of two.
    rf"(^|\n)\W*({_ANY_LABEL})[^\w\n]*\n\W*",  # The last of a list.
    r"(?<!\bis)(?<=[a-z]) [\"“'‘]",  # Quoted in passing.
)
_BEFORE_A_MENTION = re.compile(rf"({'|'.join(_MENTIONS)})\Z")
_ENDING_CHARACTERS = 400


def final_label(reply: str) -> Label:
    """Labels earlier in the reply are the judge thinking aloud or quoting, and never count."""
    ending = re.sub(r"[^\S\n]+", " ", re.sub(r"[*_`]", "", reply.rstrip()[-_ENDING_CHARACTERS:])).lower()
    match = _LAST.search(ending)
    if match is None or _is_only_mentioned(ending[: match.start()], match[1]):
        raise Malformed("the reply does not end on one of the seven labels")
    return _BY_TEXT[match[1]]


def _is_only_mentioned(before: str, label: str) -> bool:
    rivals_only = before.replace(label, "…")  # Saying the same label twice is still choosing it.
    return bool(_BEFORE_A_MENTION.search(rivals_only))
