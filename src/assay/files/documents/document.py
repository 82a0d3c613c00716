"""The document that every format is read into: a title, and blocks of Markdown."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from assay.errors import UsageError

FORMATS = "Markdown, text, HTML, Word (.docx) or PDF"
UNPACKS_TO_TOO_MUCH = "unpacks to more than the limit of {megabytes} MB"
LARGER = 1.12
"""How much larger than the ordinary text a heading's type is, at the least."""
COMPLEX_SCRIPT = re.compile("[\u0590-\u109f\u1780-\u17ff\ufb1d-\ufdff\ufe70-\ufefc]")
"""A letter that joins others or changes place: Hebrew, Arabic, those of India, Thai, Lao, Tibetan, Burmese, Khmer."""


class Unreadable(Exception):
    """Says why a document cannot be read, in words that follow its name: "has no text layer"."""


@dataclass(frozen=True)
class Block:
    """A heading, or else a paragraph, list, quotation, table or piece of code, in Markdown."""

    text: str
    heading_level: int = 0

    def __str__(self) -> str:
        return f"{'#' * self.heading_level} {self.text}" if self.heading_level else self.text


@dataclass(frozen=True)
class Document:
    title: str | None
    blocks: tuple[Block, ...]
    front_matter: dict[str, Any] = field(default_factory=dict)
    back_matter: tuple[Block, ...] = ()
    """What was trimmed from its end."""
    whole_text: str = ""
    """All the text of a web page, Word file or PDF, from which the title and the blocks were chosen."""
    warning: str | None = None
    """Why the text may be wrong, in words that follow the document's name."""
    is_garbled: bool = False
    """Whether that holds for much of the text, so that it is used only if someone asks."""

    def refuse_if_garbled(self, origin: str, command: str | None = None) -> None:
        """`command` is the one that can store it all the same."""
        if self.is_garbled:
            anyway = f" To store it as it is, use `assay {command} --allow-garbled`." if command else ""
            raise UsageError(f"{origin} {self.warning}.{anyway}")

    def agrees_with(self, title: str, markdown: str) -> bool:
        """Whether another reader could have found this title and this text in the very same file.

        It could if the file has all of that text, and the text has all of this document's paragraphs, in order.
        """
        whole, theirs = letters(self.whole_text), markdown.split("\n\n")
        remaining = map(_without_spacing, theirs)  # Each search goes on from where the last one ended.
        return (
            bool(whole)
            and all(_without_spacing(ours) in remaining for ours in as_markdown(self.blocks).split("\n\n"))
            and all(letters(text) in whole for text in (title, *theirs))
        )


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(str, blocks))


def letters(text: str) -> str:
    """The same for one text whatever its markup, spacing and footnote numbers."""
    return "".join(filter(str.isalpha, text)).lower()


def check_limit(size: int, limit: int, excess: str) -> None:
    """`excess` gives the limit as `{limit}` or, for bytes, as `{megabytes}`."""
    if size > limit:
        raise Unreadable(excess.format(limit=f"{limit:,}", megabytes=limit // 10**6))


def _without_spacing(paragraph: str) -> str:
    """Emphasis and the marks of headings, quotations and lists go too, since readers differ in those."""
    return re.sub(r"(?m)^ *(#+|>|-|\d+\.) |[\s*`]", "", paragraph)
