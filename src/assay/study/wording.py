"""Outcomes by their glossary terms, and numbers as people read them: 44.4 M, and never 4.44e+07."""

import math

from assay.files.markdown import escaped
from assay.study.figures import Figure
from assay.study.outcomes import Outcome

SUFFIXES = {"M": 1e6, "k": 1e3}


def named(outcome: Outcome) -> str:
    """In Markdown."""
    return escaped(outcome.term) if outcome.term else f"`{outcome.name}`"


def readable(value: float, outcome: Outcome, like: float | None = None) -> str:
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


def with_spread(figure: Figure) -> str:
    mean, std = readable(figure.mean, figure.outcome), figure.std
    if std is None or figure.outcome.kind in {"share", "rate"}:
        return mean
    return f"{mean} ± {readable(std, figure.outcome, figure.mean)}"


def span(interval: tuple[float, float] | None, outcome: Outcome, like: float) -> str:
    return " to ".join(readable(end, outcome, like) for end in interval) if interval else "–"


def difference(value: float, interval: tuple[float, float] | None, outcome: Outcome) -> tuple[str, str | None]:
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
