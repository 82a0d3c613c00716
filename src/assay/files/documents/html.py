"""Reads the article in a web page, or a piece of HTML that is all article.

trafilatura decides which of a page's paragraphs belong to the article. Their text is taken from the page itself,
since trafilatura's own output leaves out some headings and lists, and keeps footnotes.
"""

import re
import warnings
from dataclasses import replace

import lxml.html
from lxml.html import HtmlElement

from assay import limits
from assay.files.documents.blocks import HEADINGS, blocks_in, plain_text
from assay.files.documents.document import Block, Document, Unreadable, as_markdown, check_limit, letters
from assay.files.documents.html_headings import mark_headings

_ARTICLES = (
    "//*[@itemprop='articleBody' or contains(@class, 'entry-content') or contains(@class, 'post-content')]",
    "//d-article|//dt-article|//article",
    "//main|//*[@role='main']",
)
_LISTS_OF_OTHER_POSTS = ".//ul[not(following-sibling::p or .//text()[normalize-space() and not(ancestor::a)])]"
_LINE_NUMBERS = ".//*[@class='linenos' or @class='lineno' or @class='lnt' or contains(@class, 'rouge-gutter')]"
_BEFORE_ANOTHER_POST = re.compile(r"(read (also|more|next)|also read|related):", re.IGNORECASE)
_NOT_PROSE = {
    *("script", "style", "noscript", "template", "nav", "footer", "menu", "dialog", "figcaption"),
    *("button", "input", "label", "select", "textarea", "iframe", "svg", "canvas", "video", "audio"),
    *("d-front-matter", "d-title", "d-byline", "d-footnote", "d-appendix", "dt-byline", "dt-fn", "dt-appendix"),
}
_BOILERPLATE_ROLES = re.compile(
    r"\b(noteref|backlink|(foot|end|rear)notes?|bibliography|acknowledge?ments|toc|pagebreak"
    r"|navigation|banner|contentinfo|complementary|search)\b"
)
_BOILERPLATE_IDS = re.compile("(foot|end)notes|comments|toc|nav|navigation|menu|sidebar|footer|header")
_BOILERPLATE_CLASSES = re.compile(
    r"(^|[\s_-])((foot|end|side|margin)-?notes?|acknowledge?ments?|references|toc|nav|navbar|navigation|menu"
    r"|breadcrumbs?|sidebar|footer|byline|comments|share|sharing|subscribe|subscription|newsletter|related"
    r"|sharedaddy|likes|tags|(entry|post)-meta|posted-on|author-(bio|info|box)"
    r"|cookies?|caption|headerlink|editsection|sr-only|visually-hidden)($|[\s_-])"
)
_NOTE_MARKER = re.compile(r"[\[(]?(\d{1,3}|[*†‡§¶#]|↩\W?)[\])]?")
# In a page saved by LibreOffice, Word or Google Docs, only its link back to the text marks a footnote.
_START_OF_A_NOTE = re.compile(r"#(sd(foot|end)note\d+anc|_(ftn|edn)ref\d+|ftnt_ref\d+)$")
_LONGEST_TEXT_JOINED = 5_000
_LETTERS_COMPARED = 30
_SHORT_PARAGRAPH = re.compile(r"(?!#+ |- |\d+\. |```|> |\| |\$).{,150}", re.DOTALL)


def read_page(html: str) -> Document:
    page = parse_html(html)
    mark_headings(page, title := _title(page))
    title = title or _title(page)
    _clean(page, also=("aside", "title"))
    body = _marked_article(page)
    _drop_mastheads(body)
    whole_text = f"{title or ''}\n{as_markdown(blocks_in(page))}"
    teasers = [line for line in body.xpath(".//p[.//a]") if _BEFORE_ANOTHER_POST.match(plain_text(line))]
    for element in [*body.xpath(f"{_LISTS_OF_OTHER_POSTS}|{_LINE_NUMBERS}"), *teasers]:
        element.drop_tree()
    blocks = _article_blocks(list(blocks_in(body)), html, is_marked=body is not page)
    return replace(_without_title(title, blocks), whole_text=whole_text)


def read_fragment(html: str, title: str | None) -> Document:
    """Reads HTML that is all article, such as a feed's entry or what Markdown and Word files are converted to."""
    fragment = parse_html(f"<html><body>{html}</body></html>")
    _clean(fragment)
    for aside in list(fragment.iter("aside")):
        aside.tag = "blockquote"
    blocks = list(blocks_in(fragment))
    if title is None and blocks and blocks[0].heading_level == 1:
        title = blocks[0].text
    return _without_title(title, blocks)


def parse_html(html: str) -> HtmlElement:
    check_limit(
        html.count("<") - html.count("</"), limits.DOCUMENT_ELEMENTS, "has more elements than the limit of {limit}"
    )
    # XHTML may close any tag with `/>`, which an HTML parser takes for an opening tag.
    closed = re.sub(r"<(title|script|style|textarea|iframe)\b([^<>]*)/>", r"<\1\2></\1>", html)
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    page = lxml.html.document_fromstring(closed.encode() + b"<p></p>", parser=parser)
    if page.xpath("/*" * (limits.DOCUMENT_NESTING + 1)):
        raise Unreadable(f"is nested deeper than the limit of {limits.DOCUMENT_NESTING} levels")
    return page


def _title(page: HtmlElement) -> str | None:
    named = [element for element in page.iter("p", *HEADINGS) if element.get("epub:type") == "title"]
    in_article = page.xpath("//article//h1|//main//h1|//d-title//h1")
    shared = page.xpath("//meta[@property='og:title']/@content")
    tab = [plain_text(element) for element in page.xpath("//head/title")]
    # A page's first <h1> can be the site's name. The article's own is the one that its tab starts with.
    headings = [plain_text(element) for element in page.iter("h1")]
    in_tab = [heading for heading in headings if tab and heading and tab[0].startswith(heading)]
    # One that comes after a paragraph of prose heads a section.
    at_the_top = page.xpath("(//h1)[1][not(preceding::p[string-length(normalize-space()) > 200])]")
    candidates = [*map(plain_text, named + in_article), *shared, *in_tab, *map(plain_text, at_the_top), *tab, *headings]
    return next((str(candidate).strip() for candidate in candidates if candidate.strip()), None)


def _without_title(title: str | None, blocks: list[Block]) -> Document:
    plain = (title or "").strip("*").casefold()
    repeats = [i for i, block in enumerate(blocks[:3]) if title and block.text.strip("*").casefold() == plain]
    if repeats and all(block.heading_level or len(block.text) < 80 for block in blocks[: repeats[0]]):
        blocks = blocks[repeats[0] + 1 :]
    return Document(title, tuple(blocks))


def _marked_article(page: HtmlElement) -> HtmlElement:
    """The element that the page marks as its article, or else the whole page."""
    for path in _ARTICLES:
        lengths: dict[HtmlElement, int] = {element: len(plain_text(element)) for element in page.xpath(path)}
        longest = max(lengths, key=lengths.__getitem__, default=page)
        # Siblings of a like size are parts of one article. Teasers for other posts are much shorter.
        parts = [other for other in longest.xpath("../*") if lengths.get(other, 0) > lengths.get(longest, 0) / 3]
        if len(parts) > 1:
            return next(longest.iterancestors())
        if lengths.get(longest, 0) > len(plain_text(page)) / 3:
            return longest
    return page


def _drop_mastheads(body: HtmlElement) -> None:
    """A header before all prose holds the title and byline. A later one holds a section's heading."""
    length = len(plain_text(body))
    for element in list(body.iter("header", "hgroup", "p")):
        if element.tag != "p" and len(plain_text(element)) < length / 2:
            element.drop_tree()
        elif element.tag == "p" and plain_text(element) and not element.xpath("ancestor::header|ancestor::hgroup"):
            return


def _article_blocks(blocks: list[Block], html: str, *, is_marked: bool) -> list[Block]:
    """Leaves out the short paragraphs that trafilatura rejects and, if no article is marked, all around the rest."""
    with warnings.catch_warnings(action="ignore"):  # About SOCKS proxies, on import.
        import trafilatura

    kept = letters(trafilatura.extract(html, include_comments=False, favor_recall=True) or "")

    texts = (letters(block.text) for block in blocks)
    is_kept = [text[:_LETTERS_COMPARED] in kept or text[-_LETTERS_COMPARED:] in kept for text in texts]
    if not (inside := [i for i, block in enumerate(blocks) if is_kept[i] and not block.heading_level]):
        return blocks
    start, end = (0, len(blocks)) if is_marked else (inside[0], inside[-1] + 1)
    while start and blocks[start - 1].heading_level:
        start -= 1
    return [blocks[i] for i in range(start, end) if is_kept[i] or not _SHORT_PARAGRAPH.fullmatch(str(blocks[i]))]


def _clean(page: HtmlElement, also: tuple[str, ...] = ()) -> None:
    """Writes mathematics as LaTeX, and removes navigation, notes, captions and the like."""
    for element in page.xpath("//*[@class='katex']|//math|//d-math|//script[starts-with(@type,'math/tex')]"):
        source = element.find(".//annotation[@encoding='application/x-tex']")
        latex = element.get("alttext") or plain_text(element if source is None else source)
        element.clear(keep_tail=True)
        element.tag, element.text = "span", f"${latex}$"
    for element in list(page.iter(*_NOT_PROSE, *also)):
        _drop(element)
    length = len(plain_text(page))
    for element in list(page.iterdescendants()):
        if _is_note_or_hidden(element) or _is_boilerplate(element, length):
            _drop(element)


def _is_note_or_hidden(element: HtmlElement) -> bool:
    if element.get("hidden") is not None or re.search(r"display:\s*none", element.get("style", "")):
        return True
    if _BOILERPLATE_ROLES.search(f"{element.get('role', '')} {element.get('epub:type', '')}"):
        return True
    if element.tag == "p" and any(_START_OF_A_NOTE.search(link.get("href", "")) for link in element.iter("a")):
        return True
    if element.tag in {"d-cite", "dt-cite"}:
        return not plain_text(element)
    if element.tag != "a" or "#" not in element.get("href", ""):
        return False
    # A bare number can also be a cross-reference, as in "Figure 2".
    text, raised = plain_text(element), element.xpath("sup|parent::sup")
    to_a_note = re.search(r"#_?(user-content-)?(fn|f\d|ftn|foot|note|end|cite)", element.get("href", ""))
    return bool(_NOTE_MARKER.fullmatch(text) and (raised or to_a_note or not text.isdecimal()))


def _is_boilerplate(element: HtmlElement, page_length: int) -> bool:
    if element.tag == "figure" and not element.xpath(".//blockquote|.//pre|.//table"):
        return True
    name, classes = element.get("id", ""), element.get("class", "")
    is_named_so = _BOILERPLATE_IDS.fullmatch(name) or _BOILERPLATE_CLASSES.search(classes.lower())
    if not is_named_so or element.tag in {"body", "article", "main", *HEADINGS}:
        return False
    # A wrapper around the whole article can have a class like `has-sidebar`. Comments can outweigh an article.
    if re.search("comments|notes", f"{name} {classes}"):
        return element.find(".//h1") is None
    return len(plain_text(element)) < page_length / 2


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
