"""Finds out whether an edit to a judge's request would tell the judge who wrote a text."""

import re
from collections import Counter
from collections.abc import Collection

_MAKER = (
    r"(?:human(?![- ](?:reader|judge|evaluator|rater|value)s?\b)|person|AI|A\.I|LLM|machine|(?:language )?model"
    r"|computer|bot|claude|chatgpt|gpt[-\d.o]*|gemini|llama|opus|sonnet|haiku|(?:real|original|actual) author)"
)
_TEXT = r"(?:continuation|text|side|option|response|essay|candidate|version|passage|one|output)"
_PLACE = r"(?:first|second|former|latter|last|longer|shorter|following|next)"
_SIDE = rf"(?:{_TEXT} [ab12]|(?-i:[AB])|{_PLACE}(?: {_TEXT})?)"
_ORIGINAL = r"(?:the (?:original|real|genuine)(?= one| text| continuation| ending|\W*$)|held[- ]out|ground truth)"
_GLUE = (
    r"(?:\W+(?:an?|the|by|from|of|real|actual|actually|really|probably|likely|written|generated|made|work|shown))*\W+"
)
_HEDGES = r"(?:whether|if|either|neither|regardless|not|never|don['’]t|sounds?|seems?|looks?|reads?)"


def leak(before: str, after: str, names: Collection[str]) -> str | None:
    """What `after` gives away that `before` did not. `names` are the source ids and the essay's id.

    Only what an edit adds is looked at, since an essay may well be about humans and AI. This catches slips.
    It cannot stop someone who sets out to hint.
    """
    for name in sorted(names, key=len, reverse=True):
        # One that is an ordinary word, like `human` or `local`, counts only when it is said of a side.
        if not name.isalpha() and after.lower().count(name.lower()) > before.lower().count(name.lower()):
            return f"it adds the id {name}"
    plain_names = [name for name in names if name.isalpha() and name != "human"]
    origin = "|".join([_MAKER, _ORIGINAL, "synthetic", "generated", "author['’]s own", *plain_names])
    added = _claims_of_origin(after, f"(?:{origin})") - _claims_of_origin(before, f"(?:{origin})")
    return next((f"it says who wrote a side: '{claim}'" for claim in added), None)


def _claims_of_origin(text: str, origin: str) -> Counter[str]:
    # As in "B is from a model", "a person wrote A", and labels that need no side.
    claims = (
        rf"{_SIDE}(?:\W+(?:is|was|came|comes)\b|\s*(?=[:=(–—-])){_GLUE}{origin}",
        rf"{origin}(?:[- ]\w+)?(?: {_TEXT})?\W+(?:is|was|wrote|generated|comes|appears|goes)\b{_GLUE}{_SIDE}",
        rf"(?:written|authored|generated|produced) by{_GLUE}{_MAKER}",
        rf"{_MAKER}[- ](?:written|authored|generated)",
        rf"(?:source|author|writer): *{_MAKER}",
    )
    claim = re.compile(rf"\b(?:{'|'.join(claims)})\b|^\W*{_MAKER}\W*$", re.IGNORECASE)
    clauses = re.split(r"(?<=[a-z)\"”][.!?])\s+|[;\n]", text)
    return Counter(
        found[0].strip()
        for clause in clauses
        for found in claim.finditer(clause)
        if not re.search(rf"\b{_HEDGES}\b", clause[: found.start()], re.IGNORECASE)
    )
