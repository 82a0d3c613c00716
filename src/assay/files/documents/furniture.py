"""Clearing a web page of what is not its essay: navigation, notes, captions and the like."""

import re

from lxml.html import HtmlElement

from assay.files.documents.blocks import HEADINGS, plain_text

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


def drop_furniture(page: HtmlElement, *, asides: bool) -> None:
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
