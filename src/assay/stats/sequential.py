"""A test that stays valid however often it is looked at.

This is testing by betting. A fixed share of one's wealth is bet that each next score beats the null hypothesis's mean.
Under the null the bet is fair or worse, so by Ville's inequality the wealth ever grows 1/α-fold with probability at
most α. Several stakes are averaged, which needs no guess at the effect and ignores the order of the scores.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

# (share of the wealth, weight). A stake of 0.5 is best against a 75% winner, and 0.2 against a 60% one.
# The smallest sets the floor: a win rate within 0.75 points of even is never confirmed.
_STAKES = ((0.03, 0.01), (0.1, 0.02), (0.2, 0.08), (0.35, 0.19), (0.5, 0.40), (0.65, 0.20), (0.85, 0.10))
_NO_BETS: Sequence[float] = (0.0,) * len(_STAKES)

Decision = Literal["better", "worse"] | None


class SequentialTest:
    """The test against a mean of ½, which takes the same time for each score however many came before."""

    def __init__(self, scores: Iterable[float] = (), alpha: float = 0.05) -> None:
        self._alpha = alpha
        self._above = self._below = _NO_BETS
        self.add(scores)

    def add(self, scores: Iterable[float]) -> None:
        counts = Counter(scores).items()
        self._above = _log_winnings([(2 * score - 1, n) for score, n in counts], self._above)
        self._below = _log_winnings([(1 - 2 * score, n) for score, n in counts], self._below)

    @property
    def decision(self) -> Decision:
        """Each of the two wrong answers has probability at most `alpha`, over all looks."""
        if _e_value(self._above) >= 1 / self._alpha:
            return "better"
        return "worse" if _e_value(self._below) >= 1 / self._alpha else None

    def fewest_more(self) -> int:
        """How many more scores it takes at the very least. So many can be bought at once, with none wasted."""
        more, above, below = 0, self._above, self._below
        while max(_e_value(above), _e_value(below)) < 1 / self._alpha:
            more, above, below = more + 1, _log_winnings([(1, 1)], above), _log_winnings([(1, 1)], below)
        return more


def rules_out(scores: Sequence[float], mean: float, alpha: float = 0.05) -> bool:
    """Whether the scores show their mean to be below `mean`. It is wrong with probability at most `alpha`."""
    gains = [((1 - score) / (1 - mean) - 1, n) for score, n in Counter(scores).items()]
    return _e_value(_log_winnings(gains)) >= 1 / alpha


def confidence_sequence(
    scores: Sequence[float], confidence: float = 0.95, weights: Sequence[float] | None = None, steps: int = 20
) -> tuple[float, float]:
    """An interval that holds the mean at every look at once: the means that the scores do not rule out.

    With `weights`, each from 0 to 1, it is for the weighted mean: a score's weight scales what is staked on it.
    The ends are found in so many `steps` of bisection.
    """
    threshold = 2 / (1 - confidence)
    counts = Counter(zip(scores, weights or [1.0] * len(scores), strict=True)).items()

    def lower_end(seen: list[tuple[float, float, int]]) -> float:
        def is_ruled_out(mean: float) -> bool:
            return _e_value(_log_winnings([(weight * (score / mean - 1), n) for score, weight, n in seen])) >= threshold

        return last_where(is_ruled_out, 0.0, 1.0, steps)

    return (
        lower_end([(score, weight, n) for (score, weight), n in counts]),
        1 - lower_end([(1 - score, weight, n) for (score, weight), n in counts]),
    )


def _log_winnings(gains: Sequence[tuple[float, int]], before: Sequence[float] = _NO_BETS) -> Sequence[float]:
    """The log of the wealth at each stake, given each gain for a stake of 1 and how often it came."""
    return [
        log + sum(n * math.log1p(stake * gain) for gain, n in gains)
        for log, (stake, _) in zip(before, _STAKES, strict=True)
    ]


def _e_value(logs: Sequence[float]) -> float:
    return sum(weight * math.exp(min(log, 700)) for log, (_, weight) in zip(logs, _STAKES, strict=True))


def last_where(holds: Callable[[float], bool], start: float, end: float, steps: int) -> float:
    """The furthest point from `start` towards `end` at which `holds` is true, or `start` if there is none."""
    for _ in range(steps):
        middle = (start + end) / 2
        start, end = (middle, end) if holds(middle) else (start, middle)
    return start
