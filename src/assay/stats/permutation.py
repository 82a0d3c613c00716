"""One test for all the terms of a study, which assumes nothing about the shape of its outcomes.

This is Westfall and Young's step-down. Runs are dealt to cells again at random, each with all its
outcomes, and a contrast is held against the strongest that each deal gives anywhere. So outcomes that
measure the same thing are corrected for once.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from assay.hashing import digest
from assay.stats.factorial import Contrast, Term

ALPHA = 0.04
"""Below the 5% that is promised, since the test is only approximate for interactions and unequal spreads."""
DEALS = 9_999

_POWER = 0.8
_MOST_REPLICATES = 1_000


def corrected_p_values(terms: Sequence[Term], deals: int = DEALS) -> list[list[float]]:
    """For each contrast of each term. The same data always give the same values."""
    dealt = cache(lambda exchangeable: _deal(exchangeable, deals))
    weakest_first = sorted(range(len(terms)), key=lambda index: max(c.strength for c in terms[index].contrasts))
    by_chance, own = np.zeros(deals), {}
    for index in weakest_first:
        term = terms[index]
        by_chance = np.maximum(by_chance, term.strengths(term.values[dealt(term.exchangeable)]).max(axis=1))
        matched = (np.count_nonzero(by_chance >= c.strength * (1 - 1e-5)) for c in term.contrasts)
        own[index] = [(1 + int(count)) / (1 + deals) for count in matched]
    floor = 0.0
    for index in reversed(weakest_first):
        own[index] = [max(floor, p) for p in own[index]]
        floor = min(own[index])
    return [own[index] for index in range(len(terms))]


def units_to_settle(term: Term, contrast: Contrast, comparisons: int) -> int | None:
    """Units in each cell for an 80% chance to pass, if the difference is as large as it looks."""
    cells, now = len(term.sizes), int(term.sizes.min())
    for n in range(now + 1, _MOST_REPLICATES + 1):
        # However large the difference, a few units have too few arrangements for any to be rare.
        rarest = cells * (cells**-n if term.paired else 1 / math.comb(cells * n, n))
        needed = stdtrit((n - 1) * (cells - term.paired), 1 - ALPHA / 2 / comparisons) + NormalDist().inv_cdf(_POWER)
        if rarest < ALPHA and contrast.strength * math.sqrt(n / now) >= needed:
            return n
    return None


def _deal(exchangeable: tuple[tuple[str, int], ...], deals: int) -> NDArray[np.int32]:
    """Rows of positions, each shuffled within its groups."""
    chance = np.random.default_rng(int(digest(exchangeable), 16))
    groups = np.array([group for _, group in exchangeable])
    positions = np.tile(np.arange(len(groups), dtype=np.int32), (deals, 1))
    for group in np.unique(groups):
        positions[:, groups == group] = chance.permuted(positions[:, groups == group], axis=1)
    return positions
