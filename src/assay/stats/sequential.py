"""A test that stays valid however often it is looked at.

Bet a fixed share of a purse that each next score beats the null's mean. If it does not, the bet is
fair or worse, and by Ville's inequality the purse ever grows 1/α-fold with probability at most α.
Several purses with different stakes are averaged, so the result does not depend on the order of
the scores and needs no guess at the effect.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

# (share of the purse, weight). A stake of 0.5 is best against a 75% winner, and 0.2 against a 60% one.
# The smallest sets the floor: a win rate within 0.75 points of even is never confirmed.
_STAKES = ((0.03, 0.01), (0.1, 0.02), (0.2, 0.08), (0.35, 0.19), (0.5, 0.40), (0.65, 0.20), (0.85, 0.10))
_BISECTIONS = 20

Decision = Literal["better", "worse"] | None


def e_value(scores: Sequence[float], mean: float = 0.5) -> float:
    """Evidence that independent scores from 0 to 1 average more than `mean`."""
    counts = Counter(scores).items()
    logs = (sum(n * math.log1p(stake * (score / mean - 1)) for score, n in counts) for stake, _ in _STAKES)
    return sum(weight * math.exp(min(log, 700)) for log, (_, weight) in zip(logs, _STAKES, strict=True))


def decide(scores: Sequence[float], alpha: float = 0.05) -> Decision:
    """Against a mean of ½. Each of the two wrong answers has probability at most `alpha`, over all looks."""
    if e_value(scores) >= 1 / alpha:
        return "better"
    return "worse" if e_value([1 - score for score in scores]) >= 1 / alpha else None


def rules_out(scores: Sequence[float], mean: float, alpha: float = 0.05) -> bool:
    """Whether the scores show their mean to be below `mean`. It is wrong with probability at most `alpha`."""
    return e_value([1 - score for score in scores], 1 - mean) >= 1 / alpha


def fewest_more(scores: Sequence[float], alpha: float = 0.05) -> int:
    """How many more scores it takes at the very least. So many can be bought at once, with none wasted."""
    more = 0
    while not (decide([*scores, *[1.0] * more], alpha) or decide([*scores, *[0.0] * more], alpha)):
        more += 1
    return more


def confidence_sequence(scores: Sequence[float], confidence: float = 0.95) -> tuple[float, float]:
    """An interval that holds the mean at every look at once: the means that the scores do not rule out."""
    threshold = 2 / (1 - confidence)
    return _lower_end(scores, threshold), 1 - _lower_end([1 - score for score in scores], threshold)


def _lower_end(scores: Sequence[float], threshold: float) -> float:
    ruled_out, possible = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (ruled_out + possible) / 2
        ruled_out, possible = (middle, possible) if e_value(scores, middle) >= threshold else (ruled_out, middle)
    return ruled_out
