"""The one description of a result, from which every format is drawn. All text in it is plain."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from assay.files.charts import Chart
from assay.views.output import Style


@dataclass(frozen=True)
class PageLink:
    """A cell or note that leads to another page of `assay ui`. Other formats show its text."""

    text: str
    path: str
    hint: str = ""
    """What a browser shows while the pointer is over it."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Badge:
    """A cell that the web pages colour. `kind` is a run's status, and by default the text itself."""

    text: str
    kind: str = ""

    def __str__(self) -> str:
        return self.text


Inline = str | PageLink | Badge


@dataclass(frozen=True)
class Paragraph:
    """Running text. In Markdown, too, a `PageLink` in it is a link, and a `Badge` is bold."""

    parts: Sequence[Inline]
    style: Style | None = None
    _: KW_ONLY
    quoted: bool = False
    depth: int | None = None
    """Makes it an item of a list, nested this deep."""
    markdown: bool = False
    """Its plain parts are a model's or a user's Markdown, which is kept."""
    anchor: str = ""
    """A link to `#anchor` leads here."""

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


@dataclass(frozen=True)
class PageSection:
    """A table, then notes, warnings and texts. One with an empty title continues what is above it."""

    title: str
    header: Sequence[str] = ()
    """A heading that starts with `>` aligns right."""
    rows: Sequence[Sequence[object]] = ()
    notes: Sequence[str | PageLink] = ()
    _: KW_ONLY
    warnings: Sequence[str] = ()
    texts: Sequence[tuple[str, str]] = ()
    """Texts that are shown verbatim, each under a heading."""
    charts: Sequence[Chart] = ()
    chart_file: str = ""
    """Markdown draws no chart, but shows this file if the caller has written the chart to it."""
    paragraphs: Sequence[Paragraph] = ()
    """These come first."""
    level: int = 2
    anchor: str = ""
    """A link to `#anchor` leads here."""


@dataclass(frozen=True)
class ResultPage:
    title: str
    """The terminal leaves it out, as the command says what it shows."""
    sections: Sequence[PageSection]
    _: KW_ONLY
    answer: PageSection | None = None
    """A terminal shows this last, after the bill. Other formats show it only if it is one of `sections` too."""
    next_step: str = ""
    """A terminal's last line, which ends in a command that works when pasted: "To see why: assay trace 1a2b3c4d"."""
