"""Draws charts as SVG, with Matplotlib. The same figures always give the same bytes."""

import io
import threading
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from decimal import Decimal
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from assay.files.text import read_end, write_bytes
from assay.hashing import digest
from assay.money import dollars
from assay.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INK, _MUTED, _FAINT = "#1f5fbf", "#8a94a3", "#e3e7ed"
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Distinct to colour-blind readers too.
_ONE_CHART_AT_A_TIME = threading.Lock()  # Matplotlib's style is global.
_STYLE: Any = {
    "svg.hashsalt": "assay",
    "svg.fonttype": "none",  # Text stays text, in the reader's own fonts.
    "text.parse_math": False,  # A name with dollar signs is not a formula.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _MUTED,
    "axes.axisbelow": True,
    "grid.color": _FAINT,
}


@dataclass(frozen=True)
class Point:
    label: str
    value: float
    interval: tuple[float, float] | None = None
    cost: float = 0.0
    highlighted: bool = False
    observations: Sequence[float] = ()
    """The single values that `value` is the mean of. Each is drawn as a small dot."""


@dataclass(frozen=True)
class Chart:
    """Each point's interval on a row of its own or, with `against_cost`, at its cost."""

    axis: str
    points: Sequence[Point]
    reference: float | None = None
    """Where no difference would be."""
    is_share: bool = False
    against_cost: bool = False


def write_chart(path: Path, chart: Chart) -> None:
    """A file that already shows these figures is left as it is, since drawing is slow."""
    stamp = f"<!-- {digest(astuple(chart))} -->\n"
    if read_end(path, len(stamp)) != stamp:
        write_bytes(path, as_svg(chart) + stamp.encode())


def as_svg(chart: Chart) -> bytes:
    import matplotlib
    from matplotlib.figure import Figure

    svg, no_metadata = io.BytesIO(), dict.fromkeys(("Date", "Creator", "Type", "Format"))
    # The warnings are about glyphs that Matplotlib's own font lacks.
    with _ONE_CHART_AT_A_TIME, matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        (_against_cost if chart.against_cost else _in_rows)(figure := Figure(), chart)
        figure.savefig(svg, format="svg", metadata=no_metadata)
    return svg.getvalue()


def _in_rows(figure: "Figure", chart: Chart) -> None:
    rows = range(len(chart.points))
    labels = [printable(p.label) + (f"  (n={len(p.observations)})" if p.observations else "") for p in chart.points]
    # The margins, in inches, are worked out here because automatic layout would double the time.
    left, below = 0.3 + 0.075 * max(map(cell_len, labels)), 0.55
    width, height = left + 5.4, below + 0.1 + 0.3 * len(rows)
    figure.set_size_inches(width, height)
    axes = figure.add_axes((left / width, below / height, 5 / width, 0.3 * len(rows) / height))
    lows, highs = zip(*(point.interval or (point.value, point.value) for point in chart.points), strict=True)
    axes.hlines(rows, lows, highs, color=_INK, alpha=0.45, linewidth=2.5)
    dots = [  # Equal values are stacked, so that none hides another.
        (value, row + min(0.15, 0.7 / count) * (place - (count - 1) / 2))
        for row, point in enumerate(chart.points)
        for value, count in Counter(point.observations).items()
        for place in range(count)
    ]
    axes.plot([x for x, _ in dots], [y for _, y in dots], ".", color="black", alpha=0.4, clip_on=False)
    axes.plot([point.value for point in chart.points], rows, "o", color=_INK, clip_on=False)
    for row, label in enumerate(labels):
        axes.text(-0.02, row, label, ha="right", va="center", transform=axes.get_yaxis_transform())
    axes.set(yticks=[], ylim=(len(rows) - 0.4, -0.6), xlabel=printable(chart.axis))
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    axes.locator_params(axis="x", nbins=5)
    if chart.reference is not None:
        axes.axvline(chart.reference, color=_MUTED, linestyle="--", linewidth=1, zorder=0)
    if chart.is_share:
        axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter("{x:.0%}" if chart.is_share else "{x:z,.10g}")


def _against_cost(figure: "Figure", chart: Chart) -> None:
    figure.set(size_inches=(6 + 0.075 * max(cell_len(p.label) for p in chart.points), 3.6), layout_engine="constrained")
    axes = figure.subplots()
    front = sorted((point.cost, point.value) for point in chart.points if point.highlighted)
    axes.step(*zip(*front, strict=True), where="post", color=_MUTED, linewidth=1)
    # A legend, because contestants of like cost and quality would have their names on top of each other.
    for point, colour, marker in zip(chart.points, cycle(_COLOURS), cycle("osD^vP*")):
        axes.plot([point.cost] * 2, point.interval or [point.value] * 2, color=colour, alpha=0.35, linewidth=2.5)
        axes.plot(point.cost, point.value, marker, color=colour, clip_on=False, label=f" {printable(point.label)}")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.axhline(chart.reference or 0, color=_MUTED, linestyle="--", linewidth=1, zorder=0)
    axes.set_xlim(0, 1.15 * max(point.cost for point in chart.points))
    axes.xaxis.set_major_formatter(lambda cost, _: dollars(round(Decimal(cost), 9)))
    axes.set(xlabel="cost of one run; the line is the Pareto front", ylabel=chart.axis)
