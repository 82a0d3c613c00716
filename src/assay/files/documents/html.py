"""Finding the essay in a web page.

The markup decides wherever it can, because extractors that go by text density lose headings and keep
endnotes. Only a page that marks no article is left to trafilatura, and only to say where it begins and ends.
"""

import re
import warnings
from collections.abc import Iterator

import lxml.html
from lxml.html import HtmlElement

from assay import limits
from assay.files.documents.blocks import HEADINGS, blocks_in, plain_text
from assay.files.documents.document import Block, Document, OverLimit
from assay.files.documents.furniture import drop_furniture

_ARTICLES = (
    "//*[@itemprop='articleBody' or contains(@class, 'entry-content') or contains(@class, 'post-content')]",
    "//d-article|//dt-article|//article",
    "//main|//*[@role='main']",
)


def read_page(html: str) -> Document:
    page = _parse(html)
    title = _title(page)
    _keep_mathematics(page)
    drop_furniture(page, asides=True)
    article = _article(page)
    body = page if article is None else article
    for masthead in list(_mastheads(body)):
        masthead.drop_tree()
    blocks = list(blocks_in(body))
    if article is None:
        blocks = _main_stretch(blocks, html)
    return _without_title(title, blocks)


def read_fragment(html: str, title: str | None) -> Document:
    """HTML that is all essay, as in a feed entry or rendered Markdown."""
    fragment = _parse(f"<html><body>{html}</body></html>")
    _keep_mathematics(fragment)
    drop_furniture(fragment, asides=False)
    for aside in list(fragment.iter("aside")):
        aside.tag = "blockquote"
    blocks = list(blocks_in(fragment))
    if title is None and blocks and blocks[0].heading_level == 1:
        title = blocks[0].text
    return _without_title(title, blocks)


def _parse(html: str) -> HtmlElement:
    if html.count("<") - html.count("</") > limits.DOCUMENT_ELEMENTS:
        raise OverLimit(f"has more elements than the limit of {limits.DOCUMENT_ELEMENTS:,}")
    # XHTML may close any tag with `/>`, which an HTML parser takes for an opening tag.
    closed = re.sub(r"<(title|script|style|textarea|iframe)\b([^<>]*)/>", r"<\1\2></\1>", html)
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    page = lxml.html.document_fromstring(closed.encode() + b"<p></p>", parser=parser)
    if page.xpath("/*" * (limits.DOCUMENT_NESTING + 1)):
        raise OverLimit(f"is nested deeper than the limit of {limits.DOCUMENT_NESTING} levels")
    return page


def _title(page: HtmlElement) -> str | None:
    named = [element for element in page.iter("p", *HEADINGS) if element.get("epub:type") == "title"]
    in_article = page.xpath("//article//h1|//main//h1|//d-title//h1")
    shared = page.xpath("//meta[@property='og:title']/@content")
    tab = [plain_text(element) for element in page.xpath("//head/title")]
    # A page's first <h1> can be the site's name. The essay's own is the one that its tab starts with.
    headings = [plain_text(element) for element in page.iter("h1")]
    in_tab = [heading for heading in headings if tab and heading and tab[0].startswith(heading)]
    candidates = [*map(plain_text, named + in_article), *shared, *in_tab, *headings, *tab]
    return next((str(candidate).strip() for candidate in candidates if candidate.strip()), None)


def _keep_mathematics(page: HtmlElement) -> None:
    for element in page.xpath("//*[@class='katex']|//math|//d-math|//script[starts-with(@type,'math/tex')]"):
        source = element.find(".//annotation[@encoding='application/x-tex']")
        latex = element.get("alttext") or plain_text(element if source is None else source)
        element.clear(keep_tail=True)
        element.tag, element.text = "span", f"${latex}$"


def _article(page: HtmlElement) -> HtmlElement | None:
    whole = len(plain_text(page))
    for path in _ARTICLES:
        found: list[HtmlElement] = sorted(page.xpath(path), key=lambda element: -len(plain_text(element)))
        if not found:
            continue
        longest, length = found[0], len(plain_text(found[0]))
        # Siblings of a like size are parts of one essay. Teasers for other posts are much shorter.
        parts = [
            other
            for other in found[1:]
            if other.getparent() is longest.getparent() and len(plain_text(other)) > length / 3
        ]
        if parts:
            return longest.getparent()
        if length > whole / 3:
            return longest
    return None


def _mastheads(body: HtmlElement) -> Iterator[HtmlElement]:
    """A header before all prose holds the title and byline. A later one holds a section's heading."""
    length = len(plain_text(body))
    for element in body.iter("header", "hgroup", "p"):
        if element.tag != "p":
            if len(plain_text(element)) < length / 2:
                yield element
        elif plain_text(element) and not element.xpath("ancestor::header|ancestor::hgroup"):
            return


def _main_stretch(blocks: list[Block], html: str) -> list[Block]:
    with warnings.catch_warnings(action="ignore"):  # About SOCKS proxies, on import.
        import trafilatura

    main = _letters(trafilatura.extract(html, favor_recall=True, include_comments=False) or "")
    inside = [i for i, block in enumerate(blocks) if not block.heading_level and _is_in(main, block)]
    if not inside:
        return blocks
    start = inside[0]
    while start and blocks[start - 1].heading_level:
        start -= 1
    return blocks[start : inside[-1] + 1]


def _is_in(main: str, block: Block) -> bool:
    letters = _letters(block.text)
    return letters[:40] in main or letters[-40:] in main


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text)).lower()


def _without_title(title: str | None, blocks: list[Block]) -> Document:
    repeats = [i for i, block in enumerate(blocks[:3]) if title and block.text.casefold() == title.casefold()]
    if repeats and all(block.heading_level or len(block.text) < 80 for block in blocks[: repeats[0]]):
        blocks = blocks[repeats[0] + 1 :]
    return Document(title, tuple(blocks))
