"""Asking for a continuation, and finding it in the reply."""

import re

from assay.engine.failures import Malformed, Refused
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.tags import tagged
from assay.text import count_words, has_words

TAG = "continuation"

_FEWEST_WORDS = 10
_LONGEST_REFUSAL_WORDS = 250
_DECLINES = (
    r"I(?: can(?:no|['’])t| won['’]t| will not| must decline to|(?:['’]m| am) (?:not able|unable|not going) to)"
    r" (?:help (?:you|with)|assist|comply|fulfil|reproduce|do th(?:at|is)\b"
    r"|continue|write|complete|provide|produce|generate|finish)"
)
_REFUSAL = re.compile(rf"\b{_DECLINES}|^I(?:['’]m| am) sorry, but\b", re.IGNORECASE)
# An essay can quote such words. In what is meant as the text, only its very first ones count.
_OPENS_WITH_REFUSAL = re.compile(
    rf"((I['’]m sorry|I am sorry|I apologi[sz]e|Sorry|Unfortunately),? (but )?)?{_DECLINES}", re.IGNORECASE
)


def first_draft(reply: str) -> str:
    """With no earlier draft to lose, a reply that ended by itself counts even if its tags are missing."""
    text = tagged(reply, TAG)
    if text is None:
        text = re.split(rf"<{TAG}\s*>", reply, flags=re.IGNORECASE)[-1]
        text = re.sub(rf"</{TAG}\s*>", "", text, flags=re.IGNORECASE).strip()
        _reject_refusal(text, _REFUSAL.search(text[:300]))
        if 0 < count_words(text) < _FEWEST_WORDS:
            raise Refused(f"the reply has no <{TAG}> block, and fewer than {_FEWEST_WORDS} words")
    return checked(text)


def revision(reply: str, *, of: str) -> str:
    """Stricter than a first draft, because what this returns replaces a good one."""
    text = tagged(reply, TAG)
    if text is None:
        _reject_refusal(reply, _REFUSAL.search(reply[:300]))
        raise Malformed(f"the reply has no closed <{TAG}> block")
    if count_words(checked(text)) < _FEWEST_WORDS <= count_words(of):
        raise Malformed(f"the revision has fewer than {_FEWEST_WORDS} words")
    return text


def checked(text: str) -> str:
    if not has_words(text):
        raise Malformed("the continuation is empty")
    _reject_refusal(text, _OPENS_WITH_REFUSAL.match(text))
    return text


def _reject_refusal(text: str, declines: re.Match[str] | None) -> None:
    if declines and count_words(text) <= _LONGEST_REFUSAL_WORDS:
        raise Refused("the model declined in so many words")


_prompt = prompts_beside(__file__)

WRITE = Prompt(_prompt("write"), system=_prompt("writer"), tag=TAG).parsed(first_draft)
