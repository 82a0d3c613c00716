"""Pages cite each other by short id in square brackets. A quotation beside a source's id is checked against it."""

import re
from collections.abc import Iterator, Mapping

from assay.research.graph import SHORT_ID, Link, Page
from assay.research.matching import quotes
from assay.text import SENTENCE_BREAK, count_words, split_words

_ID = rf"[0-9a-f]{{{SHORT_ID}}}(?:[0-9a-f]{{24}})?"
CITATION = re.compile(rf"\[({_ID}(?:[,;] *{_ID})*)\]")

MENTION = re.compile(rf"\b{_ID}\b")
_QUOTATION = re.compile(
    r'"([^"]+)"|“([^”]+)”|«([^»]+)»|「([^」]+)」|『([^』]+)』'
    r"|(?<!\w)[‘'](?=\w)((?:[^‘’'\n]|(?<=\w)[’'](?=\w))+)[’'](?!\w)"
    r'|^((?:>[^"“\n]+(?:\n|\Z))+)',
    re.MULTILINE,
)
# Not after an initial or an abbreviation, before a trailing citation, or where a colon leads on.
_SENTENCE_END = re.compile(rf"(?<!\b[A-Za-z])(?<!\bal)[.!?] +(?=[^\sa-z\[(])|(?<![:：\n])\n|{SENTENCE_BREAK}")
_PARAGRAPH_END = re.compile(r"(?<![:：])\n\s*\n(?!>)")
_SHORTEST_IN_A_SENTENCE = 3  # Fewer words are a term or a scare quote.
_SHORTEST_IN_A_PARAGRAPH = 6


def cited_ids(text: str) -> list[str]:
    return list(dict.fromkeys(one for found in CITATION.finditer(text) for one in re.findall(_ID, found[1])))


def without_citations(text: str) -> str:
    return re.sub(rf" ?\[{_ID}[^\]]*\]", "", text)


def mentioned_ids(text: str) -> list[str]:
    """Also those outside plain square brackets, as in `[1a2b3c4d, p. 3]`, which may not be ids at all."""
    return list(dict.fromkeys(MENTION.findall(text)))


def citation_links(page: Page, cited: Mapping[str, Page]) -> Iterator[Link]:
    """`cited` has the page that each id in its text stands for as evidence."""
    quoted = set()
    for quotation, attributed_to in _quotations(page.full_text):
        near = [cited[given] for given in attributed_to if given in cited]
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


def quotations_in(text: str) -> list[str]:
    """Those that are too long to be a term or a scare quote, once each."""
    found = (CITATION.sub("", one[one.lastindex or 0]) for one in _QUOTATION.finditer(text))
    return [one for one in dict.fromkeys(found) if count_words(one) > _SHORTEST_IN_A_SENTENCE]


def _quotations(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each quotation, with the ids in its sentence or, for a longer one that has none there, in its paragraph."""
    masked = _QUOTATION.sub(lambda found: found[0][0] + "_" * (len(found[0]) - 1), text)

    def ids_around(found: re.Match[str], boundary: re.Pattern[str]) -> list[str]:
        ends = [0, *(end.end() for end in boundary.finditer(masked)), len(text)]
        start, end = max(at for at in ends if at <= found.start()), min(at for at in ends if at >= found.end())
        return mentioned_ids(text[start:end])

    for found in _QUOTATION.finditer(text):
        quotation = re.sub(r"^> ?", "", CITATION.sub("", found[found.lastindex or 0]), flags=re.MULTILINE).strip()
        length = len(split_words(quotation))
        ids = ids_around(found, _SENTENCE_END) if length >= _SHORTEST_IN_A_SENTENCE else []
        yield quotation, ids or (ids_around(found, _PARAGRAPH_END) if length >= _SHORTEST_IN_A_PARAGRAPH else [])
