"""The terms of a factorial design: one factor's main effect, or the interaction of two.

A term has a contrast for each level: that level against the mean of the others, with the remaining
factors held equal. Each setting of those remaining factors is a stratum.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean, variance

import numpy as np
from numpy.typing import NDArray

from assay.stats.intervals import Interval, newcombe_interval, student_interval

Array = NDArray[np.float64]
Levels = tuple[str, ...]
Samples = Mapping[Levels, Mapping[str, float]]
"""For each cell, named by its level of every factor, the value of each unit."""
Exchangeable = tuple[tuple[str, int], ...]
"""For each value, its unit, and the group within which it could be any cell's if the term had no effect."""

_NO_SPREAD = 1e-9  # As a share of the whole variance. It keeps a perfect separation finite.


@dataclass(frozen=True)
class Contrast:
    levels: Levels
    difference: float
    interval: Interval | None
    """At 95%, for this contrast alone. None where amounts do not vary within any cell."""
    sigma: float
    """The standard deviation within cells."""
    strength: float
    """The difference in standard errors, without its sign."""

    @property
    def reaches_one_sigma(self) -> bool:
        return self.strength > 1e-6 and abs(self.difference) >= self.sigma * (1 - 1e-9)


@dataclass(frozen=True, eq=False)
class Term:
    """Terms with the same data are equal, so that a test of them can be cached."""

    levels: list[Levels]
    weights: Array
    """A row for each of `levels`, and a column for each cell."""
    values: Array
    """Cell after cell, less all that is not this term's to explain."""
    sizes: NDArray[np.int_]
    exchangeable: Exchangeable
    sigma: float
    paired: bool
    means: Mapping[Levels, float]
    """For each of `levels`, over the strata that have it."""
    shares: Sequence[float] | None
    """Each cell's, if its values are independent passes and failures."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self._data == other._data

    def __hash__(self) -> int:
        return hash(self._data)

    @cached_property
    def _data(self) -> tuple[object, ...]:
        return self.weights.tobytes(), self.values.tobytes(), self.sizes.tobytes(), self.exchangeable, self.paired

    @cached_property
    def contrasts(self) -> list[Contrast]:
        [differences], [errors], [spreads] = (part.tolist() for part in self._measure(self.values[None]))
        contrasts = []
        for levels, weights, difference, error in zip(self.levels, self.weights, differences, errors, strict=True):
            interval = None
            if self.shares:
                interval = newcombe_interval(zip(weights.tolist(), self.shares, self.sizes.tolist(), strict=True))
            elif max(spreads) > _NO_SPREAD * self.values.var():
                interval = student_interval(difference, error, self._freedom(weights**2 * spreads / self.sizes))
            contrasts.append(Contrast(levels, difference, interval, self.sigma, abs(difference) / error))
        return contrasts

    def like_noise(self, noise: Array) -> Array:
        """Rows of standard noise, given the spread that each cell has."""
        _, _, [spreads] = self._measure(self.values[None])
        scaled: Array = noise * np.repeat(np.sqrt(spreads), self.sizes)
        if not self.paired:
            return scaled
        by_cell = scaled.reshape(len(noise), len(self.sizes), -1)
        centred: Array = by_cell - by_cell.mean(axis=1, keepdims=True)
        return centred.reshape(noise.shape)

    def strengths(self, arrangements: Array) -> Array:
        """For each arrangement of the values, the strength of each contrast."""
        differences, errors, _ = self._measure(arrangements)
        return np.abs(differences) / errors

    def _measure(self, arrangements: Array) -> tuple[Array, Array, Array]:
        means = self._sums(arrangements) / self.sizes
        squares = np.maximum(self._sums(arrangements**2) - self.sizes * means**2, 0)
        pooled = squares.sum(axis=1, keepdims=True) / (self.sizes - 1).sum()
        spreads = np.where(self.sizes > 1, squares / np.maximum(self.sizes - 1, 1), pooled)
        shares = (self.weights**2 / self.sizes).T
        own = spreads @ shares
        if self.paired:
            cells, units = len(self.sizes), self.sizes[0]
            own = (self.weights @ arrangements.reshape(-1, cells, units)).var(axis=2, ddof=1) / units
            pooled = pooled * cells / (cells - 1)  # Taking off each unit's mean took this much variance with it.
        # Pooled variance flatters a noisy cell, and a cell's own flatters one that is steady by luck.
        variances = np.maximum(own, pooled * shares.sum(axis=0))
        return means @ self.weights.T, np.sqrt(variances + _NO_SPREAD * self.values.var()), spreads

    def _sums(self, arrangements: Array) -> Array:
        return np.add.reduceat(arrangements, np.cumsum(self.sizes) - self.sizes, axis=1)

    def _freedom(self, parts: Array) -> float:
        """Satterthwaite's, from each cell's part of the variance."""
        if self.paired or not parts.any():
            return max(1.0, float(self.sizes.min() - 1))
        return float(parts.sum() ** 2 / (parts**2 / np.maximum(self.sizes - 1, 1)).sum())


def pooled_deviation(groups: Iterable[Collection[float]]) -> float | None:
    """The standard deviation within groups. None if no group has two values."""
    spreads = [(len(group) - 1, variance(group)) for group in groups if len(group) > 1]
    freedom = sum(weight for weight, _ in spreads)
    return math.sqrt(sum(weight * spread for weight, spread in spreads) / freedom) if spreads else None


def term_of(samples: Samples, factors: Sequence[int], *, paired: bool = False) -> Term | None:
    """None if these cells cannot show the term, or nothing varies. With `paired`, cells share their units."""
    strata = _strata(samples, factors, whole=paired or len(factors) > 1)
    if paired:
        strata = _on_shared_units(strata)
    sigma = pooled_deviation(units.values() for stratum in strata for units in stratum.values())
    if sigma is None:
        return None
    if paired:
        strata = [_averaged(strata)]

    cells = [units for stratum in strata for units in stratum.values()]
    rows: dict[Levels, list[Array]] = defaultdict(list)
    values: list[Array] = []
    for stratum in strata:
        counts = [len(set(side)) for side in zip(*stratum, strict=True)]
        centring: Array = np.eye(1)
        for count in counts:
            centring = np.kron(centring, np.eye(count) - 1 / count).astype(float)
        for levels, row in zip(stratum, centring * math.prod(n / (n - 1) for n in counts), strict=True):
            rows[levels].append(np.zeros(len(cells)))
            rows[levels][-1][len(values) : len(values) + len(row)] = row
        raw = [np.array([*units.values()], dtype=float) for units in stratum.values()]
        means = np.array([cell.mean() for cell in raw])
        values += [cell - explained for cell, explained in zip(raw, means - centring @ means, strict=True)]
    flat = (values - np.mean(values, axis=0)).ravel() if paired else np.concatenate(values)
    if flat.std() <= 1e-9 * max(abs(value) for units in cells for value in units.values()):
        return None
    exchangeable = tuple(
        (unit, position if paired else number)
        for number, stratum in enumerate(strata)
        for units in stratum.values()
        for position, unit in enumerate(units)
    )
    weights = np.array([np.mean(own, axis=0) for own in rows.values()])
    is_pass_or_fail = not paired and all(value in (0, 1) for units in cells for value in units.values())
    shares = [fmean(units.values()) for units in cells] if is_pass_or_fail else None
    by_level = {levels: fmean(fmean(own[levels].values()) for own in strata if levels in own) for levels in rows}
    sizes = np.array([*map(len, cells)])
    return Term(list(rows), weights, flat, sizes, exchangeable, sigma, paired, by_level, shares)


def _strata(samples: Samples, factors: Sequence[int], *, whole: bool) -> list[Samples]:
    """Those in which the factors vary or, with `whole`, take every combination of their levels."""
    strata: dict[Levels, dict[Levels, Mapping[str, float]]] = defaultdict(dict)
    for cell, units in samples.items():
        others = tuple(level for factor, level in enumerate(cell) if factor not in factors)
        strata[others][tuple(cell[factor] for factor in factors)] = units
    if not whole:
        return [stratum for stratum in strata.values() if len(stratum) > 1]
    sides = [dict.fromkeys(cell[factor] for cell in samples) for factor in factors]
    grid = list(product(*sides))
    full = (stratum for stratum in strata.values() if len(stratum) == len(grid) and min(map(len, sides)) > 1)
    return [{levels: stratum[levels] for levels in grid} for stratum in full]


def _on_shared_units(strata: list[Samples]) -> list[Samples]:
    cells = [units for stratum in strata for units in stratum.values()]
    shared = sorted(set(cells[0]).intersection(*cells)) if cells else []
    return [{levels: {unit: own[unit] for unit in shared} for levels, own in stratum.items()} for stratum in strata]


def _averaged(strata: list[Samples]) -> Samples:
    """A unit is one piece of evidence, however many strata it appears in."""
    return {
        levels: {unit: fmean(stratum[levels][unit] for stratum in strata) for unit in units}
        for levels, units in strata[0].items()
    }
