"""Who wins a row of the Overview, if anyone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from math import isclose

from assay.stats.means import pooled_deviation
from assay.study.design import Cell
from assay.study.figures import Figure
from assay.study.outcomes import Outcome
from assay.study.results import Results


@dataclass(frozen=True)
class Award:
    winners: Sequence[Cell] = ()
    skipped: Mapping[Cell, str] = field(default_factory=dict)
    """Cells that lead only by work they did not do, with that work."""
    withheld: str | None = None
    """Why a contest has no winner."""


def award(results: Results, outcome: Outcome, cells: Sequence[Cell]) -> Award:
    """The cells must be comparable."""
    figures = results.figures(outcome)
    sign = 1 if outcome.better == "lower" else -1
    ranked = sorted((cell for cell in cells if cell in figures), key=lambda cell: sign * figures[cell].mean)
    if outcome.better == "neither" or len(ranked) < 2 or isclose(figures[ranked[0]].mean, figures[ranked[-1]].mean):
        return Award()

    excuses = {cell: reason for cell in ranked if (reason := results.task.skipped_work(cell, outcome))}
    skipped = {cell: excuses[cell] for cell in takewhile(excuses.__contains__, ranked)}
    honest = [cell for cell in ranked if cell not in excuses]
    entrants = [cell for cell in ranked if results.can_be_ranked(figures[cell])]
    if len(entrants) < 2 or not honest:
        return Award((), skipped, "too few cells can be ranked")

    best = figures[honest[0]]
    barred = [cell for cell in honest if outcome.gated and (results.fails_gate(cell) or results.is_unverified(cell))]
    eligible = [cell for cell in honest if cell in entrants and cell not in barred]
    # No rule moves a trophy onto a worse value.
    if not (eligible and isclose(figures[eligible[0]].mean, best.mean)):
        cause = "fails the correctness gate" if honest[0] in entrants else "has too few runs"
        return Award((), skipped, f"the cell with the best value {cause}")
    winners = list(takewhile(lambda cell: _near(figures[cell], figures[eligible[0]]), eligible))
    if len(winners) == len(entrants):
        return Award((), skipped, "all cells are within 1σ of the best")
    return Award(winners, skipped)


def _near(one: Figure, other: Figure) -> bool:
    sigma = pooled_deviation([one.samples.values(), other.samples.values()]) or 0
    return isclose(one.mean, other.mean) or abs(one.mean - other.mean) < sigma
