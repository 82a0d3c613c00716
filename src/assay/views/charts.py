"""Charts as SVG. The same figures always give the same bytes."""

import io
import warnings
from decimal import Decimal
from itertools import cycle

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from assay.money import dollars
from assay.text import printable
from assay.views.page import Chart

_INK, _MUTED, _FAINT = "#1f5fbf", "#8a94a3", "#e3e7ed"
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Distinct to colour-blind readers too.
_STYLE = {
    "svg.hashsalt": "assay",
    "text.parse_math": False,  # A name with dollar signs is not a formula.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _MUTED,
    "grid.color": _FAINT,
}


def as_svg(chart: Chart) -> bytes:
    svg = io.BytesIO()
    # The warnings are about glyphs that the font lacks; the table beside the chart has the text.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type, unused-ignore]
        figure = Figure(figsize=(7, 3.6 if chart.against_cost else 0.35 + 0.3 * len(chart.points)))
        (_against_cost if chart.against_cost else _in_rows)(figure.subplots(), chart)
        figure.savefig(
            svg, format="svg", bbox_inches="tight", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return svg.getvalue()


def _in_rows(axes: Axes, chart: Chart) -> None:
    for row, point in enumerate(chart.points):
        axes.plot(point.interval or [point.value] * 2, [row, row], color=_INK, alpha=0.45, linewidth=2.5)
        axes.plot(point.value, row, "o", color=_INK, clip_on=False)
    axes.set_yticks(range(len(chart.points)), [printable(point.label) for point in chart.points])
    axes.set_ylim(len(chart.points) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.axvline(chart.reference, color=_MUTED, linestyle="--", linewidth=1, zorder=0)
    axes.grid(axis="x")
    axes.set_axisbelow(True)
    axes.set_xlabel(chart.axis)
    if chart.is_share:
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _against_cost(axes: Axes, chart: Chart) -> None:
    front = sorted((point.cost, point.value) for point in chart.points if point.highlighted)
    axes.step(*zip(*front, strict=True), where="post", color=_MUTED, linewidth=1)
    # A legend, because contestants of like cost and quality would have their names on top of each other.
    for point, colour, marker in zip(chart.points, cycle(_COLOURS), cycle("osD^vP*")):
        axes.plot([point.cost] * 2, point.interval or [point.value] * 2, color=colour, alpha=0.35, linewidth=2.5)
        axes.plot(point.cost, point.value, marker, color=colour, clip_on=False, label=f" {printable(point.label)}")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.axhline(chart.reference, color=_MUTED, linestyle="--", linewidth=1, zorder=0)
    axes.set_xlim(0, 1.15 * max(point.cost for point in chart.points))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda cost, _: dollars(round(Decimal(cost), 9))))
    axes.set_xlabel("cost of one text; the line is the Pareto front")
    axes.set_ylabel(chart.axis)
