"""Bradley-Terry ratings: P(a beats b) = logistic(rating a − rating b), with a tie as half a win.

Each two contestants that met are also credited with half a tied game, which keeps ratings finite
when one always wins, and fades as games add up. Contestants that no chain of games connects get
separate scales.

An interval uses the larger of two standard errors. One is the jackknife over clusters, which allows
for any correlation within an essay. The other is the model's own, which does not collapse to zero
when a few essays happen to agree.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, stdtrit

PRIOR_GAMES = 0.5
COVARIATE_PENALTY = 0.1

_MOST_STEPS = 200

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Game:
    cluster: Hashable
    a: str
    b: str
    score: float
    """For `a`, from 0 to 1."""
    covariate: float = 0.0
    """An advantage of `a` to control for, such as the log of the ratio of lengths."""


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None
    """None for a scale's zero, and with fewer than two clusters."""


@dataclass(frozen=True)
class Scale:
    """The ratings of contestants that can be compared, in log odds against `anchor`."""

    anchor: str
    ratings: dict[str, Estimate]
    covariate: Estimate | None


def bradley_terry(
    games: Iterable[Game], anchors: Sequence[str] = (), *, controlled: bool = False, confidence: float = 0.95
) -> list[Scale]:
    """A scale for each connected group. Its zero is the first of `anchors` that is in it.

    All the games of two contestants within a cluster together count as one.
    """
    played = list(games)
    scales = []
    for group in _connected_groups(played):
        anchor = next((name for name in anchors if name in group), min(group))
        own = [game for game in played if game.a in group]
        scales.append(_scale(own, anchor, sorted(group - {anchor}), controlled, confidence))
    return sorted(scales, key=lambda scale: (scale.anchor not in anchors, scale.anchor))


def _connected_groups(games: list[Game]) -> list[set[str]]:
    groups: list[set[str]] = []
    for met in {frozenset([game.a, game.b]) for game in games}:
        touched = [group for group in groups if group & met]
        groups = [group for group in groups if not group & met] + [set(met).union(*touched)]
    return groups


def _scale(games: list[Game], anchor: str, others: list[str], controlled: bool, confidence: float) -> Scale:
    repeats = Counter((game.cluster, frozenset([game.a, game.b])) for game in games)
    priors = [Game(None, a, b, 0.5) for a, b in sorted({tuple(sorted(met)) for _, met in repeats})]
    rows = games + priors
    design = np.array(
        [[(g.a == name) - (g.b == name) for name in others] + [g.covariate] * controlled for g in rows], float
    )
    scores = np.array([game.score for game in rows])
    weights = np.array([1 / repeats[g.cluster, frozenset([g.a, g.b])] for g in games] + [PRIOR_GAMES] * len(priors))
    penalty = np.diag([0.0] * len(others) + [COVARIATE_PENALTY] * controlled)
    values = _fit(design, scores, weights, penalty)

    clusters: dict[Hashable, list[int]] = {}
    for index, game in enumerate(games):
        clusters.setdefault(game.cluster, []).append(index)
    estimates = [Estimate(float(value), None) for value in values]
    if len(clusters) > 1:
        errors = _standard_errors(design, scores, weights, penalty, values, list(clusters.values()))
        margins = stdtrit(len(clusters) - 1, (1 + confidence) / 2) * errors
        estimates = [Estimate(float(v), (float(v - m), float(v + m))) for v, m in zip(values, margins, strict=True)]
    ratings = {anchor: Estimate(0.0, None)} | dict(zip(others, estimates, strict=False))
    return Scale(anchor, ratings, estimates[-1] if controlled else None)


def _fit(design: Array, scores: Array, weights: Array, penalty: Array) -> Array:
    """Newton's method, with steps kept short so that a lopsided record cannot throw it off."""
    values = np.zeros(design.shape[1])
    for _ in range(_MOST_STEPS):
        expected = expit(design @ values)
        gradient = design.T @ (weights * (scores - expected)) - penalty @ values
        step = np.linalg.solve(_information(design, weights, expected) + penalty, gradient)
        values += step / max(1.0, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return values


def _information(design: Array, weights: Array, expected: Array) -> Array:
    information: Array = design.T @ (design * (weights * expected * (1 - expected))[:, None])
    return information


def _standard_errors(
    design: Array, scores: Array, weights: Array, penalty: Array, values: Array, clusters: list[list[int]]
) -> Array:
    expected = expit(design @ values)
    information = _information(design, weights, expected) + penalty
    residuals = weights * (scores - expected)
    # One Newton step stands in for each refit without a cluster.
    shifts = [
        np.linalg.solve(
            information - _information(design[rows], weights[rows], expected[rows]), design[rows].T @ residuals[rows]
        )
        for rows in clusters
    ]
    jackknife = (len(clusters) - 1) * np.var(shifts, axis=0)
    errors: Array = np.sqrt(np.maximum(jackknife, np.diag(np.linalg.inv(information))))
    return errors
