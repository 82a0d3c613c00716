"""One test for all the terms of a study, whatever the shape of its outcomes.

This is Westfall and Young's step-down: the data are drawn again at random with no effect in them, and
a contrast is held against the strongest that each draw gives anywhere in the study.

It must stand out from two kinds of draw. Dealing the runs to cells again, each with all its outcomes,
is exact if the cells are alike, but takes a noisy cell for a different one. Normal values with each
cell's own spread do not.

A collapse of correctness need only pass the first kind, among the terms on correctness, at a lower error rate. Among
many outcomes it could otherwise go unreported, and normal draws do not suit a score that is mostly all or nothing.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from assay.hashing import digest
from assay.stats.factorial import Array, Contrast, Exchangeable, Term

ALPHA = 0.04
"""Below the 5% that is promised, since the test is only approximate for interactions and unequal spreads."""
COLLAPSE, COLLAPSE_ALPHA = 0.5, 0.01
"""The least difference in correctness, from 0 to 1, that is a collapse, and its share of the 5%."""
DRAWS = 9_999

_POWER = 0.8
_MOST_REPLICATES = 1_000


def corrected_p_values(terms: Sequence[Term], draws: int = DRAWS, correctness: Sequence[int] = ()) -> list[list[float]]:
    """For each contrast of each term, to be held against `ALPHA`. The same data always give the same values.

    `correctness` has the places of the terms that are about it.
    """
    return _p_values(tuple(terms), draws, tuple(correctness))


@lru_cache(maxsize=16)  # A study's page asks again each time that it is shown.
def _p_values(terms: tuple[Term, ...], draws: int, correctness: tuple[int, ...]) -> list[list[float]]:
    deals, chance = cache(partial(_deals, draws)), np.random.default_rng(0)

    def dealt(term: Term) -> Array:
        return term.values[deals(term.exchangeable)]

    def normal(term: Term) -> Array:
        return term.like_noise(chance.normal(size=(draws, len(term.values))))

    both = zip(_step_down(terms, draws, dealt), _step_down(terms, draws, normal), strict=True)
    p_values = [list(map(max, *pair)) for pair in both]
    for at, alone in zip(correctness, _step_down([terms[at] for at in correctness], draws, dealt), strict=True):
        for level, contrast in enumerate(terms[at].contrasts):
            if abs(contrast.difference) >= COLLAPSE:
                p_values[at][level] = min(p_values[at][level], alone[level] * ALPHA / COLLAPSE_ALPHA)
    return p_values


def units_to_settle(term: Term, contrast: Contrast, comparisons: int) -> int | None:
    """Units in each cell for an 80% chance to pass, if the difference is as large as it looks."""
    cells, now = len(term.sizes), int(term.sizes.min())
    shares = term.weights[term.levels.index(contrast.levels)] ** 2
    as_if = shares.sum() / (shares / term.sizes).sum()  # Even cells of this size would be as precise as these.
    for n in range(now + 1, _MOST_REPLICATES + 1):
        if contrast.strength * math.sqrt(n / as_if) >= _errors_to_pass(n, cells, comparisons, term.paired):
            return n
    return None


def smallest_effect(n: int, cells: int, comparisons: int, *, paired: bool) -> float | None:
    """The difference of two cells, in σ, that `n` units in each find 80% of the time. None if none could be found."""
    errors = _errors_to_pass(n, cells, comparisons, paired)
    return errors * math.sqrt(2 / n) if math.isfinite(errors) else None


def _errors_to_pass(n: int, cells: int, comparisons: int, paired: bool) -> float:
    """The difference, in standard errors, that passes 80% of the time."""
    # However large the difference, a few units have too few arrangements for any to be rare.
    arrangements = cells**n if paired else math.comb(cells * n, n)
    if n < 2 or cells / arrangements >= ALPHA:
        return math.inf
    return float(stdtrit((n - 1) * (cells - paired), 1 - ALPHA / 2 / comparisons)) + NormalDist().inv_cdf(_POWER)


def _step_down(terms: Sequence[Term], draws: int, redrawn: Callable[[Term], Array]) -> list[list[float]]:
    weakest_first = sorted(range(len(terms)), key=lambda index: max(c.strength for c in terms[index].contrasts))
    by_chance, p_values = np.zeros(draws), {}
    for index in weakest_first:
        term = terms[index]
        by_chance = np.maximum(by_chance, term.strengths(redrawn(term)).max(axis=1))
        matched = (np.count_nonzero(by_chance >= c.strength * (1 - 1e-5)) for c in term.contrasts)
        p_values[index] = [(1 + int(count)) / (1 + draws) for count in matched]
    floor = 0.0
    for index in reversed(weakest_first):
        p_values[index] = [max(floor, p) for p in p_values[index]]
        floor = min(p_values[index])
    return [p_values[index] for index in range(len(terms))]


def _deals(draws: int, exchangeable: Exchangeable) -> NDArray[np.int32]:
    """Rows of positions, each shuffled within its groups."""
    chance = np.random.default_rng(int(digest(exchangeable), 16))
    groups = np.array([group for _, group in exchangeable])
    positions = np.tile(np.arange(len(groups), dtype=np.int32), (draws, 1))
    for group in np.unique(groups):
        positions[:, groups == group] = chance.permuted(positions[:, groups == group], axis=1)
    return positions
