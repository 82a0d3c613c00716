"""Turns an HTML tree into blocks of Markdown. Emphasis, lists, code and mathematics stay; links lose their addresses.

This text goes into prompts, so a change to its form would make users pay for their stored essays again. That is why
no general converter is used.
"""

import re
from collections.abc import Iterator
from textwrap import indent

from lxml.html import HtmlElement

from assay.files.documents.document import Block, as_markdown

HEADINGS = {f"h{level}": level for level in range(1, 7)}

_BLOCKS = {
    *HEADINGS,
    *("p", "div", "section", "article", "main", "header", "hgroup", "aside", "figure", "details", "summary"),
    *("ul", "ol", "li", "dl", "dt", "dd", "blockquote", "pre", "table", "tr", "td", "th", "hr", "center"),
}
_EMPHASIS = {"em": "*", "i": "*", "strong": "**", "b": "**", "code": "`"}
_INVISIBLE = re.compile("[\u00ad\u200a\u200b\u2060\ufeff]")
_WHOLLY_EMPHASISED = re.compile(r"^(\*+)([^*]+)\1$")
_LINE_BREAK = "\u2028"


def blocks_in(element: HtmlElement) -> Iterator[Block]:
    loose = element.text or ""
    for child in element:
        if child.tag in _BLOCKS or any(inner.tag in _BLOCKS for inner in child.iterdescendants()):
            yield from _paragraphs(loose)
            yield from _block(child)
            loose = ""
        else:
            loose += _inline(child)
        loose += child.tail or ""
    yield from _paragraphs(loose)


def plain_text(element: HtmlElement) -> str:
    return _tidy(element.text_content())


def _block(element: HtmlElement) -> Iterator[Block]:
    tag = str(element.tag)
    if tag in HEADINGS:
        # Broken markup can leave a heading open, with the section's paragraphs inside it.
        parts = list(blocks_in(element))
        yield from (
            Block(_WHOLLY_EMPHASISED.sub(r"\2", first.text.replace("\n", " ")), HEADINGS[tag]) for first in parts[:1]
        )
        yield from parts[1:]
        return
    if tag in {"ul", "ol"}:
        text = _list(element)
    elif tag == "blockquote":
        text = "\n".join(f"> {line}".rstrip() for line in as_markdown(blocks_in(element)).splitlines())
    elif tag == "pre":
        parts = element.xpath(".//text()|.//br")
        code = "".join(part if isinstance(part, str) else "\n" for part in parts).strip("\n")
        text = code and f"```\n{code}\n```"
    elif tag == "table" and element.xpath(".//th and not(.//table)"):  # Any other is likely a page layout.
        text = _table(element)
    else:
        yield from blocks_in(element)
        return
    if text:
        yield Block(text)


def _list(element: HtmlElement) -> str:
    start = element.get("start", "1")
    items = filter(None, (as_markdown(_block(item)) for item in element))
    lines = []
    for number, item in enumerate(items, int(start) if start.isdecimal() else 1):
        marker = f"{number}. " if element.tag == "ol" else "- "
        lines.append(marker + indent(item, " " * len(marker)).lstrip())
    return "\n".join(lines)


def _table(element: HtmlElement) -> str:
    rows = [[plain_text(cell) for cell in row] for row in element.iter("tr")]
    if not rows:
        return ""
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def _inline(element: HtmlElement) -> str:
    if element.tag == "br":
        return _LINE_BREAK
    text = (element.text or "") + "".join(_inline(child) + (child.tail or "") for child in element)
    if not (core := text.strip()):
        return text
    if element.tag == "sup" and core.lower() not in {"st", "nd", "rd", "th"}:
        return f"^{core}"
    mark = _EMPHASIS.get(str(element.tag), "")
    return text.replace(core, f"{mark}{core}{mark}", 1)


def _paragraphs(text: str) -> Iterator[Block]:
    for paragraph in re.split(rf"{_LINE_BREAK}\s*{_LINE_BREAK}", text):
        lines = "\n".join(filter(None, map(_tidy, paragraph.split(_LINE_BREAK))))
        if any(character.isalnum() for character in lines):
            yield Block(lines)


def _tidy(text: str) -> str:
    return " ".join(_INVISIBLE.sub("", text).split())
