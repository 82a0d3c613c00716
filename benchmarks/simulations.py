"""Seeded simulations of the promises that the statistics make. `make bench` runs them in full.

Nothing here involves a model: judgments are drawn from known truths, to see how often the methods find them.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from assay.stats.comparisons import compare
from assay.stats.estimates import estimate
from assay.stats.ratings import Game, bradley_terry
from assay.stats.sequential import SequentialTest, confidence_sequence

Array = NDArray[np.float64]

QUALITY = {"original": 0.0, "baseline": -0.5, "variant": 0.2, "strong": 1.5}
MEETINGS = list(combinations(QUALITY, 2))
REPLICATES = 2
FULL_TRIALS = 4000


@dataclass(frozen=True)
class Finding:
    what: str
    rate: float
    least: float = 0.0
    most: float = 1.0

    @property
    def holds(self) -> bool:
        return self.least <= self.rate <= self.most

    def __str__(self) -> str:
        return f"{self.rate:6.1%}  {'ok  ' if self.holds else 'FAIL'}  {self.what}"


def study(chance: np.random.Generator, essays: int) -> tuple[Array, Array]:
    """Scores and log length ratios, by essay, meeting and replicate.

    A contestant's luck on an essay is shared by all its judgments there, and is larger than most
    gaps in quality. The judge likes the first text and the longer one, and sometimes ties.
    """
    shape = (essays, len(QUALITY), REPLICATES)
    log_length = chance.normal(0, 0.3, shape)
    luck = chance.normal(0, 1.2, (essays, len(QUALITY), 1)) + chance.normal(0, 0.5, shape)
    merit = np.array(list(QUALITY.values()))[:, None] + luck + log_length
    a, b = np.array(list(combinations(range(len(QUALITY)), 2))).T
    orders = [
        merit[:, a] - merit[:, b] + bias + chance.logistic(0, 0.6, (essays, len(a), REPLICATES)) for bias in (0.5, -0.5)
    ]
    scores = np.mean([np.where(abs(seen) < 0.2, 0.5, seen > 0) for seen in orders], axis=0)
    return scores, log_length[:, a] - log_length[:, b]


def intervals(scores: Array, log_ratios: Array) -> dict[str, list[tuple[float, float, float]]]:
    """For each method, (estimate, low, high) of each contestant that it rates."""
    games = [
        Game(essay, *MEETINGS[meeting], score, log_ratios[essay, meeting, replicate])
        for (essay, meeting, replicate), score in np.ndenumerate(scores)
    ]
    wins = 1 - scores[:, : len(QUALITY) - 1]  # Against the original.
    shares = [estimate(wins[:, one].mean(axis=1, keepdims=True).tolist()) for one in range(wins.shape[1])]
    differences = [compare((wins[:, one] - wins[:, 0]).mean(axis=1, keepdims=True).tolist()) for one in (1, 2)]
    found = {
        "win rate": [(share.mean, share.low, share.high) for share in shares],
        "paired difference": [(difference.mean, difference.low, difference.high) for difference in differences],
    }
    for name, controlled in (("rating", False), ("length-controlled rating", True)):
        [scale] = bradley_terry(games, ["original"], controlled=controlled)
        found[name] = [(rating.value, *rating.interval) for rating in scale.ratings.values() if rating.interval]
    return found


@cache
def truths() -> dict[str, list[float]]:
    """What each method converges to, from a study so large that its own error is negligible."""
    found = intervals(*study(np.random.default_rng(0), 20_000))
    return {method: [value for value, *_ in estimates] for method, estimates in found.items()}


def coverage(essays: int, trials: int) -> Iterator[Finding]:
    chance = np.random.default_rng(essays)
    studies = [intervals(*study(chance, essays)) for _ in range(trials)]
    for method, values in truths().items():
        rates = [
            np.mean([found[method][i][1] <= truth <= found[method][i][2] for found in studies])
            for i, truth in enumerate(values)
        ]
        yield Finding(f"{method} covered at {essays} essays, worst contestant", min(rates), least=0.93)


def ever_better(chance: np.random.Generator, scores: list[float], odds: list[float], essays: int) -> bool:
    """Whether looking after every essay, and stopping at the first decision, declares the variant better."""
    drawn = chance.choice(scores, essays, p=odds).tolist()
    return (
        next(filter(None, (SequentialTest(drawn[:seen]).decision for seen in range(1, essays + 1))), None) == "better"
    )


def sequential(trials: int) -> Iterator[Finding]:
    chance = np.random.default_rng(1)
    useless = {
        "wins or loses outright": ([0, 1], [0.5, 0.5]),
        "has ties and split orders": ([0, 0.25, 0.5, 0.75, 1], [0.25, 0.1, 0.3, 0.1, 0.25]),
        "is usually a little ahead": ([0, 0.625], [0.2, 0.8]),
    }
    for name, (scores, odds) in useless.items():
        rate = np.mean([ever_better(chance, scores, odds, 200) for _ in range(trials)])
        yield Finding(f"a useless variant that {name} is declared better in 200 looks", rate, most=0.05)
    rate = np.mean([ever_better(chance, [0, 1], [0.25, 0.75], 60) for _ in range(trials)])
    yield Finding("a 75% winner is confirmed within 60 essays", rate, least=0.90)

    def always_covers() -> bool:
        drawn = (chance.random(100) < 0.7).astype(float).tolist()
        return all(low <= 0.7 <= high for low, high in (confidence_sequence(drawn[:n]) for n in range(10, 101, 10)))

    yield Finding(
        "the confidence sequence covers at all of 10 looks",
        np.mean([always_covers() for _ in range(trials)]),
        least=0.95,
    )


def many_variants(trials: int) -> Finding:
    chance = np.random.default_rng(2)

    def any_is_settled() -> bool:
        baseline, *variants = chance.choice([0, 0.5, 1], (9, 25))
        found = (compare((variant - baseline)[:, None].tolist(), comparisons=len(variants)) for variant in variants)
        return any(one.verdict != "undecided" for one in found)

    rate = np.mean([any_is_settled() for _ in range(trials)])
    return Finding("any of 8 useless variants differs from the baseline, at 25 essays", rate, most=0.05)


def main() -> int:
    findings = [finding for essays in (10, 25, 100) for finding in coverage(essays, FULL_TRIALS)]
    findings += [*sequential(FULL_TRIALS), many_variants(FULL_TRIALS)]
    print(*findings, sep="\n")
    return not all(finding.holds for finding in findings)


if __name__ == "__main__":
    sys.exit(main())
