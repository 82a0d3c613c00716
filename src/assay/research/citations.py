"""Pages cite each other by short id in square brackets. A quotation beside a source's id is checked against it."""

import re
from collections.abc import Callable, Iterator

from assay.research.pages import SHORT_ID, Link, Page
from assay.research.wording import quotes

_ID = rf"[0-9a-f]{{{SHORT_ID}}}(?:[0-9a-f]{{24}})?"
CITATION = re.compile(rf"\[({_ID}(?:[,;] *{_ID})*)\]")

_QUOTATION = re.compile(r'"([^"]+)"|“([^”]+)”')
_SENTENCE_END = re.compile(r"[.!?]\s+(?=[^\s\[(])|\n")
_FEWEST_QUOTED_WORDS = 3  # Fewer is a term or a scare quote.


def cited_ids(text: str) -> list[str]:
    return list(dict.fromkeys(one for found in CITATION.finditer(text) for one in re.findall(_ID, found[1])))


def citation_links(page: Page, look_up: Callable[[str], Page | None]) -> Iterator[Link]:
    """`look_up` gives the page that an id stands for as evidence, or None if there is none."""
    text = f"{page.headline}\n{page.content}"
    cited = {given: found for given in cited_ids(text) if (found := look_up(given))}
    quoted = set()
    for quotation, beside in _quotations(text):
        near = [cited[given] for given in cited_ids(beside) if given in cited]
        holders = [one for one in near if quotes(quotation, f"{one.headline}\n{one.content}")]
        for source in (one for one in holders or near if one.type == "source"):
            quoted.add(source.id)
            yield Link("cites", page.id, source.id, quote=quotation, quote_found=bool(holders))
    for other in cited.values():
        if other.id not in quoted:
            yield Link("cites" if other.type == "source" else "depends_on", page.id, other.id)


def quotation_link(page: Page, source: Page, quotation: str) -> Link:
    if not (quotation := quotation.strip().strip('"“”')):
        return Link("cites", page.id, source.id)
    return Link("cites", page.id, source.id, quote=quotation, quote_found=quotes(quotation, source.content))


def _quotations(text: str) -> Iterator[tuple[str, str]]:
    """Each quotation, with the rest of its sentence."""
    masked = _QUOTATION.sub(lambda found: "_" * len(found[0]), text)
    ends = [0, *(end.end() for end in _SENTENCE_END.finditer(masked)), len(text)]
    for found in _QUOTATION.finditer(text):
        if len((quotation := found[1] or found[2]).split()) >= _FEWEST_QUOTED_WORDS:
            start, end = max(at for at in ends if at <= found.start()), min(at for at in ends if at >= found.end())
            yield quotation, masked[start:end]
