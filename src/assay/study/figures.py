"""One outcome in one cell."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev

from assay.stats.intervals import clustered_share
from assay.study.outcomes import Outcome, is_number
from assay.study.task import Row


@dataclass(frozen=True)
class Figure:
    outcome: Outcome
    samples: dict[str, float]
    """For each unit that has a value."""
    runs: int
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
        """Wilson's for a share, and for a score without spread. Otherwise Student's, cut off at what is possible."""
        from assay.stats.means import mean_interval

        values, kind = list(self.samples.values()), self.outcome.kind
        bounded = kind != "number" and 0 <= min(values) <= max(values) <= 1
        if bounded and (kind == "share" or len(set(values)) == 1) and (share := clustered_share([v] for v in values)):
            return share.low, share.high
        if (interval := mean_interval(self.mean, values)) is None:
            return None
        low, high = interval
        return max(low, 0) if min(values) >= 0 else low, min(high, 1) if bounded else high


def figure_of(outcome: Outcome, rows: Sequence[Row], *, nulls_miss: bool = False) -> Figure | None:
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
        return Figure(outcome, samples, len(parts), hits[0] / hits[1], hits)
    is_share = nulls_miss or outcome.kind == "share"
    return Figure(outcome, samples, len(parts), fmean(samples.values()), hits if is_share else None)


def _fraction(outcome: Outcome, row: Row, nulls_miss: bool) -> tuple[float, float] | None:
    if outcome.kind == "rate":
        correct, total = (row.values.get(name) for name in outcome.counts)
        return (correct, total) if is_number(correct) and is_number(total) and total > 0 else None
    value = row.values.get(outcome.name)
    if is_number(value):
        return value, 1
    return (0, 1) if nulls_miss else None
