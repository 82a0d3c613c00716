"""One outcome in one cell, and its numbers as people read them: 44.4 M, and never 4.44e+07."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev

from assay.files.markdown import escaped, without_markup
from assay.stats.estimates import UNBOUNDED, UNIT, estimate
from assay.stats.intervals import student_interval, wilson_interval
from assay.study.design import Measure, is_number
from assay.study.source import RunRow


@dataclass(frozen=True)
class CellFigure:
    outcome: Measure
    samples: dict[str, float]
    """For each unit that has a value."""
    runs: int
    """Those that have a value, out of `cell_runs`."""
    cell_runs: int
    mean: float
    hits: tuple[float, float] | None = None
    """For a share or a rate: so many, out of so many."""

    @property
    def n(self) -> int:
        return len(self.samples)

    @cached_property
    def std(self) -> float | None:
        return stdev(self.samples.values()) if self.n > 1 else None

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """For a score, the one that its eval's report gives. For any other, the one that labs publish.

        That is Wilson's for a share or a fraction without spread, and else Student's, cut off at what is possible.
        """
        values, kind, n = list(self.samples.values()), self.outcome.kind, self.n
        in_unit, varies = 0 <= min(values) <= max(values) <= 1, len(set(values)) > 1
        if self.outcome.is_score:
            bounds = (0, math.inf) if self.outcome.gated and min(values) >= 0 else UNIT if in_unit else UNBOUNDED
            return found.ci if (found := estimate(([value] for value in values), bounds)) else None
        if (bounded := in_unit and kind != "number") and (kind == "share" or not varies):
            return wilson_interval(fmean(values), n)
        if not varies:  # Equal values are no certainty.
            return None
        low, high = student_interval(self.mean, stdev(values) / math.sqrt(n), n - 1)
        return max(low, 0) if min(values) >= 0 else low, min(high, 1) if bounded else high


def figure_of(outcome: Measure, rows: Sequence[RunRow], *, nulls_miss: bool = False) -> CellFigure | None:
    """None if no run has a value. With `nulls_miss`, it is a share in which a run without one counts as a no."""
    parts = [(row.unit, *fraction) for row in rows if (fraction := _fraction(outcome, row, nulls_miss))]
    if not parts:
        return None
    by_unit = defaultdict(list)
    for unit, top, bottom in parts:
        by_unit[unit].append(top / bottom)
    samples = {unit: fmean(values) for unit, values in sorted(by_unit.items())}
    hits = sum(top for _, top, _ in parts), sum(bottom for _, _, bottom in parts)
    if outcome.kind == "rate":
        return CellFigure(outcome, samples, len(parts), len(rows), hits[0] / hits[1], hits)
    is_share = nulls_miss or outcome.kind == "share"
    return CellFigure(outcome, samples, len(parts), len(rows), fmean(samples.values()), hits if is_share else None)


def value_of(outcome: Measure, row: RunRow) -> float | None:
    fraction = _fraction(outcome, row, nulls_miss=False)
    return fraction[0] / fraction[1] if fraction else None


def _fraction(outcome: Measure, row: RunRow, nulls_miss: bool) -> tuple[float, float] | None:
    if outcome.kind == "rate":
        correct, total = (row.values.get(name) for name in outcome.counts)
        return (correct, total) if is_number(correct) and is_number(total) and total > 0 else None
    value = row.values.get(outcome.name)
    if is_number(value):
        return value, 1
    return (0, 1) if nulls_miss else None


SUFFIXES = {"M": 1e6, "k": 1e3}


def named(outcome: Measure) -> str:
    """In Markdown."""
    return escaped(outcome.term) if outcome.term else f"`{outcome.name}`"


def with_code(message: str) -> str:
    """A message as Markdown, in which the commands that it quotes stay code."""
    pieces = re.split(r"(`[\w .-]+`)", " ".join(message.split()))
    return "".join(piece if at % 2 else without_markup(piece) for at, piece in enumerate(pieces))


def readable(value: float, outcome: Measure, like: float | None = None) -> str:
    """In the unit and to the precision that suit `like`, which is by default the value itself."""
    size = abs(like or value)
    if outcome.kind in {"share", "rate"}:
        return f"{value:z.1%}".replace(".0%", "%")
    if outcome.kind == "fraction":
        return f"{value:z.3f}"
    if size >= 1e4:
        suffix = "M" if size >= 999_950 else "k"
        return f"{value / SUFFIXES[suffix]:z.{1 if size / SUFFIXES[suffix] >= 10 else 2}f} {suffix}"
    return f"{value:z.{_places(size)}f}"


def _places(size: float) -> int:
    """Enough for three significant digits."""
    if size >= 1e3:
        return 0
    if size >= 10:
        return 1
    return 2 - math.floor(math.log10(size)) if 0 < size < 1 else 2


def with_spread(figure: CellFigure) -> str:
    mean, std = readable(figure.mean, figure.outcome), figure.std
    if std is None or figure.outcome.kind in {"share", "rate"}:
        return mean
    return f"{mean} ± {readable(std, figure.outcome, figure.mean)}"


def span(interval: tuple[float, float] | None, outcome: Measure, like: float) -> str:
    return " to ".join(readable(end, outcome, like) for end in interval) if interval else "–"


def difference(value: float, interval: tuple[float, float] | None, outcome: Measure) -> tuple[str, str | None]:
    """Its size, and its interval in the same direction. Shares differ by points, not by percent."""
    ends = sorted(end * math.copysign(1, value) for end in interval or ())
    size, *texts = (readable(number, outcome, value) for number in (abs(value), *ends))
    return size.replace("%", " points"), " to ".join(texts).replace("%", "") or None


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
