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
_ANY_LABEL = "|".join(re.sub(r"^([ab]) ", r"\1 (?:is )?", text) for text in _BY_TEXT)
_LAST = re.compile(rf"(?<![a-z0-9])({_ANY_LABEL})(?:</\w+>|[^\w?？])*\Z")
_A_LINE_OF_ITS_OWN = re.compile(rf"\W*({_ANY_LABEL})\W*")
_END_OF_TURN = re.compile(r"(?:\s*(?:<[|｜][^<>\s]+[|｜]>|<end_of_turn>|<eos>))+\Z")
# A remark that names neither text, and takes nothing back, leaves the label before it standing.
_ASIDE = re.compile(r"\s*\((?![^()]*\b(?:[ab]|not|no|prefer\w*|revers\w*|opposite|other)\b)[^()?]*\)[\s.]*\Z")
# What leads up to a label, in its own sentence, when it is mentioned and not chosen.
_MENTION = re.compile(
    r"(\b(not|nor|never|cannot|than|neither|hardly|no way|no means)\b|n['’]t\b)"
    r"((?!(?<!\bnot )(?<!n['’]t )\b(so|therefore|thus|hence)\b)[^,;:])*$"
    rf"|({_ANY_LABEL})\W*(\bor\b|\band\b|[/|,])\W*$"
    r"|(?<!\bis)(?<=[a-z]) [\"“'‘]$"
)
_INTRODUCES_A_QUOTATION = re.compile(r"(?<!verdict)(?<!label)(?<!answer)(?<! is):\s*$")
# No list of negations covers every language. So words that run into a label must be known to choose it: an English
# clause by its last word, which shows that `_MENTION` could read it, and any other by all of its words.
_ENGLISH = re.compile(
    r"\b(so|therefore|thus|hence|then|overall|balance|verdict|label|answer|final|conclusion|is|s|be|it|this|that|say"
    r"|choose|pick|select|find|rate|judge|conclude|think|have|give|makes?|leaves?|with|for|to|towards?|on|at|as|of)$"
)
_CHOOSING = re.compile(
    r"(?:\s*(?:daher|deshalb|also|somit|folglich|insgesamt|donc|ainsi|por|lo|tanto|quindi|pertanto|portanto|dus"
    r"|итак|поэтому|因此|所以|综上|最终|我|的|选择|认为|结论|判定|是|为|したがって|よって|結論|は|따라서|결론은))*"
)
_ENDING_CHARACTERS = 600


def final_label(reply: str) -> Label:
    """Labels earlier in the reply are the judge thinking aloud or quoting, and never count."""
    ending = _END_OF_TURN.sub("", reply.rstrip()[-_ENDING_CHARACTERS:])
    ending = re.sub(r"[^\S\n]+", " ", re.sub(r"[*_`]", "", ending)).lower()
    match = _LAST.search(ending) or _LAST.search(_ASIDE.sub("", ending))
    if match is None or not _is_chosen(ending[: match.start()], _named(match[1])):
        raise Malformed("the reply does not end on one of the seven labels")
    return _named(match[1])


def _named(words: str) -> Label:
    return _BY_TEXT[words.replace(" is ", " ")]


def _is_chosen(before: str, label: Label) -> bool:
    earlier, _, lead_in = before.rpartition("\n")
    previous_line = earlier.rstrip().rpartition("\n")[2]
    if any(character.isalnum() for character in lead_in):
        sentence = re.split(r"[.!?] |[—–。！？]", lead_in)[-1]
        clause = re.split(r"[,;:，；：>=→]| - ", sentence)[-1]
        words = " ".join(re.findall(r"[^\W\d]+", clause)).removesuffix("continuation").strip()
        return not _MENTION.search(sentence) and bool(_ENGLISH.search(words) or _CHOOSING.fullmatch(words))
    if lead_in.strip().startswith(">"):
        return not _INTRODUCES_A_QUOTATION.search(previous_line)
    rival = _A_LINE_OF_ITS_OWN.fullmatch(previous_line)
    return not rival or _named(rival[1]) is label  # Or else it is the last of a list.
