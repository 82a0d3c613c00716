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
from assay.documents.blocks import HEADINGS, blocks_in, plain_text
from assay.documents.document import Block, Document, OverLimit

_ARTICLES = (
    "//*[@itemprop='articleBody' or contains(@class, 'entry-content') or contains(@class, 'post-content')]",
    "//d-article|//dt-article|//article",
    "//main|//*[@role='main']",
)
_NOT_PROSE = {
    *("head", "script", "style", "noscript", "template", "nav", "footer", "menu", "dialog", "figcaption"),
    *("button", "input", "label", "select", "textarea", "iframe", "svg", "canvas", "video", "audio"),
    *("d-front-matter", "d-title", "d-byline", "d-footnote", "d-appendix", "dt-byline", "dt-fn", "dt-appendix"),
}
_FURNITURE_ROLES = re.compile(
    r"\b(noteref|backlink|(foot|end|rear)notes?|bibliography|acknowledge?ments|toc|pagebreak"
    r"|navigation|banner|contentinfo|complementary|search)\b"
)
_FURNITURE_NAMES = re.compile(
    r"(^|[\s_-])((foot|end|side|margin)-?notes?|acknowledge?ments?|references|toc|nav|navbar|navigation|menu"
    r"|breadcrumbs?|sidebar|footer|byline|comments|share|sharing|subscribe|subscription|newsletter|related"
    r"|sharedaddy|likes|tags|(entry|post)-meta|posted-on|author-(bio|info|box)"
    r"|cookies?|caption|headerlink|editsection|sr-only|visually-hidden)($|[\s_-])"
)
_FURNITURE_IDS = {
    "footnotes",
    "endnotes",
    "comments",
    "toc",
    "nav",
    "navigation",
    "menu",
    "sidebar",
    "footer",
    "header",
}
_LONGEST_TEXT_JOINED = 5_000
_NOTE_MARKER = re.compile(r"[\[(]?(\d{1,3}|[*†‡§¶#]|↩\W?)[\])]?")


def read_page(html: str) -> Document:
    page = _parse(html)
    title = _title(page)
    _keep_mathematics(page)
    _drop_furniture(page, asides=True)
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
    _drop_furniture(fragment, asides=False)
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


def _drop_furniture(page: HtmlElement, *, asides: bool) -> None:
    whole = len(page.text_content())
    for element in list(page.iterdescendants()):
        if (
            element.tag in _NOT_PROSE
            or (element.tag == "aside" and asides)
            or (element.tag == "figure" and not element.xpath(".//blockquote|.//pre|.//table"))
            or _is_note_or_hidden(element)
            or (_has_furniture_name(element) and not _holds_the_essay(element, whole))
        ):
            _drop(element)


def _holds_the_essay(element: HtmlElement, page_length: int) -> bool:
    """A wrapper around the whole essay can have a class like `has-sidebar`. Comments can outweigh an essay."""
    if re.search("comments|notes", f"{element.get('id')} {element.get('class')}"):
        return element.find(".//h1") is not None
    return len(element.text_content()) >= page_length / 2


def _is_note_or_hidden(element: HtmlElement) -> bool:
    if element.get("hidden") is not None or re.search(r"display:\s*none", element.get("style", "")):
        return True
    if _FURNITURE_ROLES.search(f"{element.get('role', '')} {element.get('epub:type', '')}"):
        return True
    if element.tag in {"d-cite", "dt-cite"}:
        return not plain_text(element)
    return element.tag == "a" and "#" in element.get("href", "") and _is_marker(element)


def _is_marker(link: HtmlElement) -> bool:
    """A bare number can also be a cross-reference, as in "Figure 2"."""
    text, parent = plain_text(link), link.getparent()
    raised = link.find("sup") is not None or (parent is not None and parent.tag == "sup")
    to_a_note = re.search(r"#_?(user-content-)?(fn|f\d|ftn|foot|note|end|cite)", link.get("href", ""))
    return bool(_NOTE_MARKER.fullmatch(text) and (raised or to_a_note or not text.isdecimal()))


def _has_furniture_name(element: HtmlElement) -> bool:
    if element.tag in {"body", "article", "main", *HEADINGS}:
        return False
    return element.get("id") in _FURNITURE_IDS or bool(_FURNITURE_NAMES.search(element.get("class", "").lower()))


def _drop(element: HtmlElement) -> None:
    parent, previous = element.getparent(), element.getprevious()
    if parent is None:
        return
    before, after = (parent.text if previous is None else previous.tail) or "", element.tail or ""
    if before.endswith("[") and after.startswith("]"):
        before, after = before[:-1], after[1:]
    if after.lstrip(" \t")[:1] in tuple(".,;:"):  # Or "a claim [1]." would become "a claim ."
        before, after = before.rstrip(), after.lstrip()
    if len(before) > _LONGEST_TEXT_JOINED:  # Or a page of many such elements would copy its text once for each.
        element.clear(keep_tail=True)
        element.tag = "span"
        return
    if previous is None:
        parent.text = before + after
    else:
        previous.tail = before + after
    parent.remove(element)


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
