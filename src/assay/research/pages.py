"""What a workspace is made of. These names and fields are stored, so they can be added to but never changed."""

from dataclasses import dataclass
from typing import Literal

PageType = Literal["question", "claim", "judgement", "source", "view"]
Direction = Literal["supports", "opposes", "neutral"]
LinkType = Literal[
    "consideration",  # claim → what it bears on
    "child_question",  # question or claim → subquestion
    "answers",  # judgement → question or claim
    "view_of",  # view → question or claim
    "cites",  # page → source
    "depends_on",  # page → claim or judgement
    "variant",  # claim → the claim that it restates
    "related",
    "supersedes",  # new page → old page
]

SHORT_ID = 8


@dataclass(frozen=True, slots=True)
class Page:
    id: str
    type: PageType
    headline: str
    content: str = ""
    credence: int | None = None
    """1 to 9: how likely a claim is."""
    credence_reason: str = ""
    robustness: int | None = None
    """1 to 5: how little more work would be expected to change it."""
    robustness_reason: str = ""
    location: str | None = None
    """Where a source came from."""
    basis: tuple[str, ...] = ()
    """For a judgement or view: the evidence that there was when it was written."""

    @property
    def short_id(self) -> str:
        return self.id[:SHORT_ID]


@dataclass(frozen=True, slots=True)
class Link:
    type: LinkType
    from_id: str
    to_id: str
    direction: Direction | None = None
    strength: int | None = None
    """0 to 5: how much a consideration weighs."""
    impact: int | None = None
    """0 to 10: how much a subquestion's answer would move its parent."""
    quote: str | None = None
    quote_found: bool | None = None
    """Whether the quotation is in the stored text of the source."""


@dataclass(frozen=True, slots=True)
class Note:
    """What one call was, and what it said of its own work."""

    call: str
    scope_id: str
    step: str
    model: str
    units: int = 0
    saw: tuple[str, ...] = ()
    """Every page that the model was shown."""
    fruit: int | None = None
    """0 to 10: how much more of the same would yield."""
    confidence: int | None = None
    context_was_adequate: bool | None = None
    gaps: str = ""
    source_id: str | None = None
    span: tuple[int, ...] = ()
    """For an ingest: the characters of the source that it read, from and to."""


@dataclass(frozen=True, slots=True)
class Change:
    """The work of one call or one command. It is stored whole or not at all."""

    pages: tuple[Page, ...] = ()
    links: tuple[Link, ...] = ()
    rescored: tuple[Page, ...] = ()
    note: Note | None = None

    @property
    def adds_something(self) -> bool:
        return bool(self.pages or self.links or self.rescored)
