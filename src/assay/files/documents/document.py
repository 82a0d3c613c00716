"""What every format is read into."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

FORMATS = "Markdown, text, HTML, Word (.docx) or PDF"


class OverLimit(Exception):
    """Its message goes on from the document's name, which the code that raises it does not know."""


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


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(str, blocks))
