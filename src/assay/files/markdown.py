"""Writes text and tables as Markdown, so that nothing in them is taken for markup."""

import re
from collections.abc import Iterable, Sequence

from assay.text import printable

# An underscore inside a word is not markup, and ids are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<!\w)_+|_+(?!\w)")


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
