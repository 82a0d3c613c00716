"""Bradley-Terry ratings: P(a beats b) = logistic(rating a − rating b), with a tie as half a win.

Each two contestants that met are also credited with half a tied game, which keeps ratings finite
when one always wins, and fades as games add up. Contestants that no chain of games connects get
separate scales.

The 95% intervals are by profile likelihood: a symmetric one would call a clean sweep less certain
than a worse record. They are widened by as much as a jackknife over clusters finds games within a cluster
to be correlated, and never narrowed, since a few clusters can agree by chance.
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
_TOLERANCE = 1e-4  # Newton's error after a step this small is about its square.
_FARTHEST = 15.0  # Log odds beyond this mean "unbounded", and would overflow the arithmetic.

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
class Strength:
    value: float
    interval: tuple[float, float] | None
    """None for a scale's zero, and with fewer than two clusters."""


@dataclass(frozen=True)
class RatingScale:
    """The ratings of contestants that can be compared, in log odds against `anchor`."""

    anchor: str
    ratings: dict[str, Strength]


def bradley_terry(games: Iterable[Game], anchors: Sequence[str] = (), *, controlled: bool = False) -> list[RatingScale]:
    """A scale for each connected group. Its zero is the first of `anchors` that is in it.

    All the games of two contestants within a cluster together count as one.
    """
    played = list(games)
    scales = []
    for group in _connected_groups(played):
        anchor = next((name for name in anchors if name in group), min(group))
        own = [game for game in played if game.a in group]
        scales.append(_scale(own, anchor, sorted(group - {anchor}), controlled))
    return sorted(scales, key=lambda scale: (scale.anchor not in anchors, scale.anchor))


def _connected_groups(games: list[Game]) -> list[set[str]]:
    groups: list[set[str]] = []
    for met in {frozenset([game.a, game.b]) for game in games}:
        touched = [group for group in groups if group & met]
        groups = [group for group in groups if not group & met] + [set(met).union(*touched)]
    return groups


def _scale(games: list[Game], anchor: str, others: list[str], controlled: bool) -> RatingScale:
    repeats = Counter((game.cluster, frozenset([game.a, game.b])) for game in games)
    priors = [Game(None, a, b, 0.5) for a, b in sorted({tuple(sorted(met)) for _, met in repeats})]
    rows = games + priors
    design = np.array([[(game.a == name) - (game.b == name) for name in others] for game in rows], float)
    penalty = [0.0] * len(others)
    if controlled:
        design = np.column_stack([design, [game.covariate for game in rows]])
        penalty.append(COVARIATE_PENALTY)
    weights = [1 / repeats[game.cluster, frozenset([game.a, game.b])] for game in games] + [PRIOR_GAMES] * len(priors)
    model = _Model(design, np.array([game.score for game in rows]), np.array(weights), np.array(penalty))
    best = model.fit(np.zeros(len(model.penalty)))

    clusters: dict[Hashable, list[int]] = {}
    for index, game in enumerate(games):
        clusters.setdefault(game.cluster, []).append(index)
    intervals = _intervals(model, best, list(clusters.values())) if len(clusters) > 1 else None
    ratings = {name: Strength(float(best[i]), intervals[i] if intervals else None) for i, name in enumerate(others)}
    return RatingScale(anchor, {anchor: Strength(0.0, None)} | ratings)


@dataclass(frozen=True)
class _Model:
    """A weighted logistic regression with a ridge penalty."""

    design: Array
    scores: Array
    weights: Array
    penalty: Array

    def part(self, rows: list[int]) -> "_Model":
        return _Model(self.design[rows], self.scores[rows], self.weights[rows], 0 * self.penalty)

    def deviance(self, values: Array) -> float:
        leads = self.design @ values
        return float(2 * self.weights @ (np.logaddexp(0, leads) - self.scores * leads) + self.penalty @ values**2)

    def slopes(self, values: Array) -> tuple[Array, Array]:
        """The gradient of the log-likelihood, and the information."""
        expected = expit(self.design @ values)
        gradient = self.design.T @ (self.weights * (self.scores - expected)) - self.penalty * values
        information = self.design.T @ (self.design * (self.weights * expected * (1 - expected))[:, None])
        return gradient, information + np.diag(self.penalty)

    def fit(self, start: Array, fixed: int | None = None) -> Array:
        """Newton's method, with steps kept short so that a lopsided record cannot throw it off."""
        values, free = start.copy(), [index for index in range(len(start)) if index != fixed]
        for _ in range(_MOST_STEPS if free else 0):
            gradient, information = self.slopes(values)
            step = np.linalg.solve(information[np.ix_(free, free)], gradient[free])
            values[free] += step / max(1.0, np.abs(step).max())
            if np.abs(step).max() < _TOLERANCE:
                break
        return values


def _intervals(model: _Model, best: Array, clusters: list[list[int]]) -> list[tuple[float, float]]:
    information = model.slopes(best)[1]
    variances = np.diag(np.linalg.inv(information))
    # One Newton step stands in for each refit without a cluster.
    parts = (model.part(rows).slopes(best) for rows in clusters)
    jackknife = (len(clusters) - 1) * np.var([np.linalg.solve(information - own, pull) for pull, own in parts], axis=0)
    allowed = stdtrit(len(clusters) - 1, 0.975) ** 2 * np.maximum(1, jackknife / variances)
    guesses = np.minimum(np.sqrt(allowed * variances), _FARTHEST)
    return [
        (_end(model, best, index, -guess, allowed[index]), _end(model, best, index, guess, allowed[index]))
        for index, guess in enumerate(guesses)
    ]


def _end(model: _Model, best: Array, index: int, guess: float, allowed: float) -> float:
    """Where the deviance, with all else refitted, has risen by `allowed`. It is convex, so Newton's method finds it."""
    target, values, distance = model.deviance(best) + allowed, best.copy(), guess
    for _ in range(_MOST_STEPS):
        values[index] = best[index] + distance
        values = model.fit(values, fixed=index)
        further = np.clip(
            distance + (model.deviance(values) - target) / (2 * model.slopes(values)[0][index]), -_FARTHEST, _FARTHEST
        )
        distance, step = further, further - distance
        if abs(step) < _TOLERANCE:
            break
    return float(best[index] + distance)
