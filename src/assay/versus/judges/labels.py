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
_A_LINE_OF_ITS_OWN = re.compile(rf"\W*({_ANY_LABEL})\W*")
# What leads up to a label, in its own sentence, when it is mentioned and not chosen.
_MENTION = re.compile(
    r"(\b(not|nor|never|cannot|than)\b|n['’]t\b)[^,;:]*$"
    rf"|({_ANY_LABEL})\W*(\bor\b|\band\b|[/|,])\W*$"
    r"|(?<!\bis)(?<=[a-z]) [\"“'‘]$"
)
_INTRODUCES_A_QUOTATION = re.compile(r"(?<!verdict)(?<!label)(?<!answer)(?<! is):\s*$")
_ENDING_CHARACTERS = 600


def final_label(reply: str) -> Label:
    """Labels earlier in the reply are the judge thinking aloud or quoting, and never count."""
    ending = re.sub(r"[^\S\n]+", " ", re.sub(r"[*_`]", "", reply.rstrip()[-_ENDING_CHARACTERS:])).lower()
    match = _LAST.search(ending)
    if match is None or _is_only_mentioned(ending[: match.start()], match[1]):
        raise Malformed("the reply does not end on one of the seven labels")
    return _BY_TEXT[match[1]]


def _is_only_mentioned(before: str, label: str) -> bool:
    earlier, _, lead_in = before.rpartition("\n")
    previous_line = earlier.rstrip().rpartition("\n")[2]
    if any(character.isalnum() for character in lead_in):
        return bool(_MENTION.search(re.split(r"[.!?] |[—–]", lead_in)[-1]))
    if lead_in.strip().startswith(">"):
        return bool(_INTRODUCES_A_QUOTATION.search(previous_line))
    rival = _A_LINE_OF_ITS_OWN.fullmatch(previous_line)
    return bool(rival and rival[1] != label)  # The last of a list.
