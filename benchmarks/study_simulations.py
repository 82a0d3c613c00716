"""How often a study reports a finding: where there is none, and where there is one.

Nothing here involves a model. Outcomes are drawn from known distributions, and go through the same
terms, test and thresholds as `assay study findings`, with fewer draws to save time.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from assay.stats.factorial import Term, term_of
from assay.stats.permutation import ALPHA, corrected_p_values

Array = NDArray[np.float64]
Chance = np.random.Generator
Shape = Callable[[Chance, int], Array]

OUTCOMES = 12
DRAWS = 499
NULL_TRIALS = 2000
POWER_TRIALS = 400
MOST_FALSE = 0.05
LEAST_FOUND = 0.9
RISE = 1.34

SHAPES: dict[str, Shape] = {
    "normal": lambda chance, n: chance.normal(size=n),
    "log-normal": lambda chance, n: chance.lognormal(size=n),
    "rare counts": lambda chance, n: chance.poisson(0.7, n).astype(float),
    "pass or fail": lambda chance, n: (chance.random(n) < 0.8).astype(float),
    "scores at a ceiling": lambda chance, n: np.where(chance.random(n) < 0.7, 1, chance.integers(0, 15, n) / 15),
}


@dataclass(frozen=True)
class Design:
    name: str
    levels: tuple[int, ...] = (5,)
    replicates: tuple[int, ...] = (5,)
    """For the cells in turn."""
    shapes: tuple[str, ...] = tuple(SHAPES)
    """For the outcomes in turn."""
    first_shape: str = "scores at a ceiling"
    """In a study with no effect, the first outcome is correctness."""
    paired: bool = False
    first_cell_spread: float = 1
    shift: float = 0
    """Of the first outcome, at the first level of the first factor."""

    def draw(self, chance: Chance) -> list[list[Term]]:
        """For each outcome, its main effects and interactions."""
        factors = range(len(self.levels))
        wanted = [*combinations(factors, 1), *combinations(factors, 2)]
        drawn = (self._outcome(chance, number) for number in range(OUTCOMES))
        return [[term for one in wanted if (term := term_of(cells, one, paired=self.paired))] for cells in drawn]

    def _outcome(self, chance: Chance, number: int) -> dict[tuple[str, ...], dict[str, float]]:
        shape = SHAPES[self.shapes[number % len(self.shapes)] if number else self.first_shape]
        spread = self.first_cell_spread if number else 1
        essays = 0.3 * chance.normal(size=self.replicates[0]) if self.paired else 0
        cells = {}
        for index, cell in enumerate(product(*map(range, self.levels))):
            values = shape(chance, self.replicates[index % len(self.replicates)])
            values = values * (1 if index else spread) + essays + self.shift * (number == cell[0] == 0)
            units = (f"essay {n}" if self.paired else f"run {index}.{n}" for n in range(len(values)))
            cells[tuple(map(str, cell))] = dict(zip(units, values.tolist(), strict=True))
        return cells


NULL_DESIGNS = [
    *(Design(f"5 cells × 5, {shape}", shapes=(shape,)) for shape in SHAPES),
    Design("2 cells × 5, mixed", levels=(2,)),
    Design("5 cells × 3 to 10, mixed", replicates=(3, 10, 5, 4, 7)),
    Design("3 × 2 cells × 5, mixed, with interactions", levels=(3, 2)),
    Design("2 × 2 cells on 8 shared essays, mixed", levels=(2, 2), replicates=(8,), paired=True),
    *(Design(f"5 cells × 5, normal, one {n} times as spread", shapes=("normal",), first_cell_spread=n) for n in (2, 4)),
]


def findings(terms: list[Term], on_correctness: int = 0) -> Iterator[bool]:
    """So many of the first terms are about correctness."""
    for term, p_values in zip(terms, corrected_p_values(terms, DRAWS, range(on_correctness)), strict=True):
        large = [term.paired or bool(term.shares) or one.reaches_one_sigma for one in term.contrasts]
        yield any(is_large and p <= ALPHA for is_large, p in zip(large, p_values, strict=True))


def false_rates(design: Design, trials: int) -> tuple[float, float]:
    """The share of studies with any finding: by the corrected rule, and by 1σ alone."""
    chance, corrected, one_sigma = np.random.default_rng(7), 0, 0
    for _ in range(trials):
        drawn = design.draw(chance)
        terms = [term for own in drawn for term in own]
        corrected += any(findings(terms, len(drawn[0])))
        one_sigma += any(contrast.reaches_one_sigma for term in terms for contrast in term.contrasts)
    return corrected / trials, one_sigma / trials


def power(shift: float, replicates: int, trials: int) -> float:
    """To find one shifted cell of five, in one normal outcome of twelve."""
    chance = np.random.default_rng(8)
    design = Design("", replicates=(replicates,), shapes=("normal",), first_shape="normal", shift=shift)
    return sum(next(findings([own[0] for own in design.draw(chance)])) for _ in range(trials)) / trials


def task_set_rate(tasks: int, runs: int, shift: float, response: float, trials: int) -> float:
    """How often two workflows are found to differ on pass-or-fail tasks.

    On the logit scale, tasks differ in difficulty by 1.5, and in what the second workflow does to them by `response`.
    Without a `shift`, the two are alike over all tasks. With `RISE`, they solve 40% and 63%.
    """
    chance, found = np.random.default_rng(9), 0
    for _ in range(trials):
        ease, gap = chance.normal(-0.58 + shift / 2, 1.5, tasks), chance.normal(shift, response, tasks)
        solved = {
            (name,): chance.binomial(runs, expit(ease + side * gap / 2)) / runs for name, side in (("a", -1), ("b", 1))
        }
        term = term_of({name: dict(enumerate(shares)) for name, shares in solved.items()}, [0], paired=True)
        found += bool(term) and next(findings([term], on_correctness=1))
    return found / trials


def on_task_sets() -> bool:
    rates = []
    for tasks, runs in product((10, 20, 40, 100), (1, 5)):
        rates.append(task_set_rate(tasks, runs, 0, 2, NULL_TRIALS))
        print(f"{rates[-1]:.1%} false findings on {tasks} tasks × {runs} runs", flush=True)
    found = task_set_rate(40, 5, RISE, 0.5, POWER_TRIALS)
    print(f"{found:.1%} found of 40% against 63% on 40 tasks × 5 runs", flush=True)
    return max(rates) <= MOST_FALSE and found >= LEAST_FOUND


def on_one_task() -> bool:
    worst = 0.0
    print("corrected  one-sigma  null study")
    for design in NULL_DESIGNS:
        corrected, one_sigma = false_rates(design, NULL_TRIALS)
        worst = max(worst, corrected)
        print(f"{corrected:9.1%}  {one_sigma:9.1%}  {design.name}", flush=True)
    for replicates in (5, 10, 20):
        rates = ", ".join(f"{power(shift, replicates, POWER_TRIALS):.0%} at {shift}σ" for shift in (1, 1.5, 2, 3))
        print(f"power with {replicates} replicates: {rates}", flush=True)
    return worst <= MOST_FALSE


def main() -> int:
    return not all([on_task_sets(), on_one_task()])


if __name__ == "__main__":
    sys.exit(main())
