"""Writes text and tables as Markdown, so that nothing in them is taken for markup."""

import re
from collections.abc import Iterable, Sequence

from assay.text import printable

# An underscore inside a word is not markup, and ids are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<!\w)_+|_+(?!\w)")
_HEADING = re.compile(r"^ {0,3}#{1,6} +\**(.+?)[*# ]*$", re.MULTILINE)
_REACHES_OUTSIDE = re.compile(r"[<=]|(?<!\]\()#|!(?=\[)|(?<=\]):|[`~](?=[`~]{2})|-(?=-*\s*$)", re.MULTILINE)


def contained(text: str) -> str:
    """Markdown that can stand inside another document: with no HTML, picture, heading, definition or open fence."""
    from markdown_it import MarkdownIt

    def reaches_outside(markdown: str) -> bool:
        definitions: dict[str, object] = {}
        blocks = MarkdownIt().parse(f"{markdown}\n\nWhat follows.", definitions)
        kinds = {token.type for block in blocks for token in (block, *(block.children or ()))}
        swallows = blocks[-1].type != "paragraph_close"
        return bool(definitions or swallows or kinds & {"html_block", "html_inline", "image", "heading_open"})

    text = printable(text).strip()
    if reaches_outside(text):
        text = _HEADING.sub(r"**\1**\n", text)
    return _REACHES_OUTSIDE.sub(lambda mark: f"&#{ord(mark[0])};", text) if reaches_outside(text) else text


def markdown_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """The cells are Markdown already. A heading that starts with `>` aligns right."""
    rule = "|" + "".join("--:|" if name.startswith(">") else "---|" for name in header)
    first, *rest = (f"| {' | '.join(map(str, row))} |" for row in [[name.lstrip(">") for name in header], *rows])
    return "\n".join([first, rule, *rest])


def escaped(value: object) -> str:
    """As Markdown on one line, with nothing in it taken for markup."""
    return without_markup(" ".join(printable(str(value)).split()))


def without_markup(text: str) -> str:
    """As `escaped`, with its spaces as they are."""
    return _MARKUP.sub(lambda found: "".join(f"\\{mark}" for mark in found[0]), printable(text))
