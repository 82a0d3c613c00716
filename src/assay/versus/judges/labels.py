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
        return _STRENGTHS[self]

    @property
    def verdict(self) -> Literal["A", "B", "tie"]:
        return "A" if self.strength > 0 else "B" if self.strength < 0 else "tie"

    @classmethod
    def of_strength(cls, strength: int) -> "Label":
        return list(cls)[3 - strength]


_STRENGTHS = {label: 3 - at for at, label in enumerate(Label)}
_BY_TEXT = {label.lower(): label for label in Label}
_ANY_LABEL = "|".join(re.sub(r"^([ab]) ", r"\1 (?:is )?", text) for text in _BY_TEXT)
_LAST = re.compile(rf"(?<![a-z0-9])({_ANY_LABEL})(?:</\w+>|[^\w?？])*\Z")
_A_LINE_OF_ITS_OWN = re.compile(rf"\W*({_ANY_LABEL})\W*")
_END_OF_TURN = re.compile(r"(?:\s*(?:<[|｜][^<>\s]+[|｜]>|<end_of_turn>|<eos>))+\Z")
# A remark on the margin, which names neither text, leaves the label before it standing.
_ASIDE = re.compile(
    r"\s*\((?=[^()]*\b(?:gap|margin|close|narrow\w*|small|difference|confiden\w*)\b)"
    r"(?![^()]*\b(?:[ab]|not|no|prefer\w*|revers\w*|opposite|other)\b)[^()?]*\)[\s.]*\Z"
)
# What leads up to a label, in its own sentence, when it is mentioned and not chosen.
_MENTION = re.compile(
    r"(\b(not|nor|never|cannot|than|neither|hardly|no way|no means)\b|n['’]t\b)"
    r"((?!(?<!\bnot )(?<!n['’]t )\b(so|therefore|thus|hence)\b)[^,;:])*$"
    rf"|({_ANY_LABEL})\W*(\bor\b|\band\b|[/|,])\W*$"
    r"|(?<!\bis)(?<=[a-z]) [\"“'‘]$"
)
_INTRODUCES_A_QUOTATION = re.compile(r"(?<!verdict)(?<!label)(?<!answer)(?<! is):\s*$")
# No list of negations and doubts is complete. So every word that runs into a label must be known to choose it.
_CHOOSING = re.compile(
    r"(?:\s*(?:(?:and|so|therefore|thus|hence|then|overall|ultimately|on|balance|in|all|the|end|summary|short|my|final"
    r"|verdict|label|answer|conclusion|judge?ment|decision|rating|result|assessment|preference|choice|is|s|be|it|this"
    r"|that|i|d|ll|would|will|must|say|choose|pick|select|find|rate|judge|conclude|think|have|give|go|land|settle"
    r"|makes?|leaves?|me|us|with|for|to|at|as|of|continuation"
    r"|daher|deshalb|also|somit|folglich|insgesamt|urteil|fazit|donc|ainsi|por|lo|tanto|veredicto|quindi|pertanto"
    r"|portanto|dus|итак|поэтому|вердикт)\b"
    r"|因此|所以|综上|最终|我|的|选择|认为|结论|判定|是|为|したがって|よって|結論|は|따라서|결론은))*"
)
_CLAUSE_BREAK = re.compile(r"[,;，；]| - |\b(?=(?:so|therefore|thus|hence)\b)|^.*<\w+>")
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
        words = " ".join(re.findall(r"[^\W\d]+", _CLAUSE_BREAK.split(sentence)[-1]))
        return not _MENTION.search(sentence) and bool(_CHOOSING.fullmatch(words))
    if lead_in.strip().startswith(">"):
        return not _INTRODUCES_A_QUOTATION.search(previous_line)
    rival = _A_LINE_OF_ITS_OWN.fullmatch(previous_line)
    return not rival or _named(rival[1]) is label  # Or else it is the last of a list.
