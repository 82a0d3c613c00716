"""Single values in rows, each row with its mean and interval, as SVG.

This is drawn without Matplotlib, whose import alone takes longer than aggregating a study.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

from assay.text import printable

_INK, _TEXT, _MUTED, _FAINT = "#1f5fbf", "#1c2430", "#8a94a3", "#e3e7ed"
_PLOT_WIDTH, _ROW_HEIGHT, _TOP, _MARGIN, _LETTER_WIDTH = 460, 28, 52, 14, 6.9


@dataclass(frozen=True)
class DotRow:
    label: str
    values: Sequence[float]
    mean: float
    interval: tuple[float, float] | None


def dot_plot(title: str, rows: Sequence[DotRow], tick_label: Callable[[float], str]) -> str:
    ticks = _ticks([value for row in rows for value in (*row.values, *(row.interval or ()))])
    left = 2 * _MARGIN + _LETTER_WIDTH * max(len(row.label) for row in rows)
    bottom = _TOP + _ROW_HEIGHT * len(rows)
    width, height = round(left + _PLOT_WIDTH + 70), bottom + 30
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}")
    svg.attrib |= {"width": str(width), "height": str(height), "font-family": "sans-serif", "font-size": "12"}

    def draw(shape: str, text: str = "", **attributes: float | str) -> None:
        written = {k.replace("_", "-"): v if isinstance(v, str) else f"{v:.5g}" for k, v in attributes.items()}
        SubElement(svg, shape, written).text = printable(text)

    def x(value: float) -> float:
        return left + _PLOT_WIDTH * (value - ticks[0]) / (ticks[-1] - ticks[0])

    draw("rect", width=width, height=height, fill="white")
    draw("text", title, x=_MARGIN, y=22, fill=_TEXT, font_weight="bold")
    draw("text", "Each dot is one value. In blue: the mean and its 95% interval.", x=_MARGIN, y=39, fill=_MUTED)
    for tick in ticks:
        draw("line", x1=x(tick), x2=x(tick), y1=_TOP, y2=bottom, stroke=_FAINT)
        draw("text", tick_label(tick), x=x(tick), y=bottom + 17, fill=_TEXT, text_anchor="middle")
    for number, row in enumerate(rows):
        y = _TOP + _ROW_HEIGHT * (number + 0.5)
        draw("text", row.label, x=left - _MARGIN, y=y + 4, fill=_TEXT, text_anchor="end")
        draw("text", f"n={len(row.values)}", x=left + _PLOT_WIDTH + _MARGIN, y=y + 4, fill=_MUTED)
        low, high = row.interval or (row.mean, row.mean)
        draw("rect", x=x(low), y=y - 2, width=x(high) - x(low), height=4, fill=_INK, fill_opacity=0.4)
        for value, count in Counter(row.values).items():
            step = min(4, (_ROW_HEIGHT - 8) / count)  # Equal values stack, so that none hides another.
            for place in range(count):
                draw(
                    "circle", cx=x(value), cy=y + step * (place - (count - 1) / 2), r=2.6, fill=_TEXT, fill_opacity=0.5
                )
        draw("rect", x=x(row.mean) - 1, y=y - 9, width=2, height=18, fill=_INK)
    return tostring(svg, encoding="unicode") + "\n"


def _ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that span the values."""
    low, high = min(values), max(values)
    if math.isclose(low, high):
        low, high = min(low, 0), max(high, 0) if high else 1
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(power * times for times in (1, 2, 5, 10) if power * times * 6.001 >= high - low)
    return [step * n for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
