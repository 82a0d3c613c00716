"""What a report consists of, whatever it is shown in. All text in it is plain."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Point:
    label: str
    value: float
    interval: tuple[float, float] | None = None
    cost: float = 0.0
    highlighted: bool = False


@dataclass(frozen=True)
class Chart:
    """Each point's interval on a row of its own or, with `against_cost`, at its cost."""

    axis: str
    points: Sequence[Point]
    reference: float
    """Where no difference would be."""
    is_share: bool = False
    against_cost: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    header: Sequence[str] = ()
    """A heading that starts with `>` aligns right."""
    rows: Sequence[Sequence[object]] = ()
    notes: Sequence[str] = ()
    charts: Sequence[Chart] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Page:
    title: str
    sections: Sequence[Section]
