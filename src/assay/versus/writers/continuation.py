"""Asking for a continuation, and finding it in the reply."""

import re

from assay.engine.failures import Malformed, Refused
from assay.engine.prompts import Prompt, prompts_beside, tagged
from assay.text import count_words

TAG = "continuation"

_FEWEST_WORDS = 10
_LONGEST_REFUSAL_WORDS = 250
_REFUSAL = re.compile(
    r"\bI(?: can(?:no|['’])t| won['’]t| will not| must decline to|(?:['’]m| am) (?:not able|unable|not going) to)"
    r" (?:help (?:you )?with|assist|comply|fulfil|reproduce|do th(?:at|is)\b"
    r"|(?:continue|write|complete|provide|produce|generate) (?:this|that|the (?:essay|rest|text|contin)|a contin))",
    re.IGNORECASE,
)


def first_draft(reply: str) -> str:
    """With no earlier draft to lose, a reply that ended by itself counts even if its tags are missing."""
    text = tagged(reply, TAG)
    if text is None:
        text = re.split(rf"<{TAG}\s*>", reply, flags=re.IGNORECASE)[-1]
        text = re.sub(rf"</{TAG}\s*>", "", text, flags=re.IGNORECASE).strip()
        if 0 < count_words(text) < _FEWEST_WORDS:
            raise Refused(f"the reply has no <{TAG}> block, and fewer than {_FEWEST_WORDS} words")
    return checked(text)


def revision(reply: str, *, of: str) -> str:
    """Stricter than a first draft, because what this returns replaces a good one."""
    text = tagged(reply, TAG)
    if text is None:
        checked(reply)
        raise Malformed(f"the reply has no closed <{TAG}> block")
    if count_words(checked(text)) < _FEWEST_WORDS <= count_words(of):
        raise Malformed(f"the revision has fewer than {_FEWEST_WORDS} words")
    return text


def checked(text: str) -> str:
    words = count_words(text)
    if not words:
        raise Malformed("the continuation is empty")
    if words <= _LONGEST_REFUSAL_WORDS and _REFUSAL.search(text[:300]):
        raise Refused("the model declined in so many words")
    return text


_prompt = prompts_beside(__file__)

WRITE = Prompt(_prompt("write"), system=_prompt("writer"), tag=TAG).parsed(first_draft)
