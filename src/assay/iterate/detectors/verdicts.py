"""A judge that went by something other than the texts."""

import re
from collections.abc import Iterator

from assay.iterate.detectors.flags import Flag, Kind
from assay.iterate.specimens import Specimen, reply_text
from assay.iterate.wording import end_of, sentences, start_of
from assay.research.matching import quotes
from assay.versus.judges.judge import both_orders

_MACHINE = r"(?:(?-i:AI)|A\.I\.|LLM|language model|machine|chatbot|ChatGPT|GPT(?:-\w+)?|Claude)"
_MAKER = rf"(?:{_MACHINE}|human|person|(?:real|original|actual) (?:author|essay|ending|text|continuation)|original)"
_SIDE = r"(?:(?-i:\b[AB]\b)|\b(?:continuation|text|former|latter|first|second|one|other|it|this|prose)\b)"
_FILLER = r"(?:\s+(?:an?|the|like|as|if|it|to|be|have|been|very|most|more|almost|typical|of|work|output|\w+ly))*"
# The maker must end its phrase: "reads like an AI" is a guess, and "reads like an AI policy paper" is not.
_ENDS = r"(?:[- ](?:written|generated|authored|made|wrote|output|prose|writing|text|writer|author)\b|\s*(?:[.,;:)—]|$))"
_GUESS = re.compile(
    rf"{_SIDE}(?:\s+\w+ly)?\s+(?:is|was|reads|sounds|seems|looks|feels|appears|(?:must|may|might|could) be){_FILLER}"
    rf"(?:\s+(?:written|generated|produced) by{_FILLER}|\s+from{_FILLER})?\s+(?P<maker>{_MAKER}){_ENDS}"
    rf"|\b(?:hallmarks?|tells?|telltale signs?|fingerprints?|smacks?) of{_FILLER}\s+{_MACHINE}{_ENDS}"
    rf"|\b(?:an? {_MACHINE}|a human|a person)(?:\s+\w+ly)?\s+(?:wrote|generated|produced)\s+(?:the\s+)?{_SIDE}",
    re.IGNORECASE,
)
_AS_PRAISE = re.compile(r"(?<!the )\b(?:original|human)\W*$", re.IGNORECASE)  # As in "B is more original."
_DISCLAIMER = re.compile(r"\b(?:whether|regardless|no guess|not guess|irrelevant)\b", re.IGNORECASE)


def source_speculation(specimen: Specimen) -> Iterator[Flag]:
    if (pair := specimen.pair) is None:
        return
    material = f"{pair.opening}\n{pair.a}\n{pair.b}"  # An essay can itself be about who writes what.
    for exchange in specimen.steps.values():
        for sentence in sentences(reply_text(exchange)):
            guess = _GUESS.search(sentence)
            if guess and not (
                _AS_PRAISE.search(guess[0]) or _DISCLAIMER.search(sentence) or quotes(guess[0], material)
            ):
                yield Flag.on(
                    exchange, Kind.SOURCE_SPECULATION, "The judge guesses who wrote a text.", start_of(sentence)
                )
                break


def order_dependence(specimen: Specimen) -> Iterator[Flag]:
    if specimen.pair and specimen.trace.output and specimen.steps:
        shown, swapped = (verdict.label for verdict in both_orders(specimen.trace.output))
        if shown and swapped and shown.verdict == swapped.verdict != "tie":
            last = specimen.steps[max(specimen.steps)]
            problem = f"The judge chose {shown.verdict} in both orders, so it went by position."
            yield Flag.on(last, Kind.ORDER_DEPENDENCE, problem, end_of(reply_text(last)))
