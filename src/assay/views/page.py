"""The one description of a result, from which every format is drawn. All text in it is plain."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from assay.files.charts import Chart


@dataclass(frozen=True)
class Link:
    """A cell or note that leads to another page of `assay ui`. Other formats show its text."""

    text: str
    path: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Badge:
    """A cell that the web pages colour. `kind` is a run's status, and by default the text itself."""

    text: str
    kind: str = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Section:
    """A table, then notes, warnings and texts. One with an empty title continues what is above it."""

    title: str
    header: Sequence[str] = ()
    """A heading that starts with `>` aligns right."""
    rows: Sequence[Sequence[object]] = ()
    notes: Sequence[str | Link] = ()
    _: KW_ONLY
    warnings: Sequence[str] = ()
    texts: Sequence[tuple[str, str]] = ()
    """Texts that are shown verbatim, each under a heading."""
    charts: Sequence[Chart] = ()


@dataclass(frozen=True)
class Page:
    title: str
    """The terminal leaves it out, as the command says what it shows."""
    sections: Sequence[Section]
