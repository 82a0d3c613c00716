"""Which differences between cells are findings, and which are only leads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from assay.stats.factorial import Contrast, Term, term_of
from assay.stats.permutation import ALPHA, corrected_p_values, units_to_settle
from assay.study.design import Cell
from assay.study.outcomes import Outcome
from assay.study.results import Contest, Results

Rule = Literal["corrected", "one-sigma"]


@dataclass(frozen=True)
class Question:
    """Whether a factor, or two together, move an outcome."""

    outcome: Outcome
    factors: tuple[str, ...]
    contest: Contest
    cells: Sequence[Cell]
    """Those of the contest that take part."""
    term: Term

    @property
    def key(self) -> tuple[object, ...]:
        return self.outcome.name, self.factors, self.contest.label


@dataclass(frozen=True)
class Effect:
    question: Question
    contrast: Contrast
    p_value: float | None = None
    """Corrected for every comparison in the study. The one-sigma rule has none."""

    @property
    def holds(self) -> bool:
        return self.contrast.reaches_one_sigma and (self.p_value is None or self.p_value <= ALPHA)

    @property
    def claim(self) -> dict[str, object]:
        """What a finding asserts, whatever its figures are today."""
        return {
            "outcome": self.question.outcome.name,
            "levels": dict(zip(self.question.factors, self.contrast.levels, strict=True)),
            "within": self.question.contest.label,
            "is": "higher" if self.contrast.difference > 0 else "lower",
        }


@dataclass(frozen=True)
class Lead:
    effect: Effect
    replicates: int | None
    """In each cell, to settle it."""
    short_of_runs: bool


class Analysis:
    def __init__(self, results: Results, rule: Rule) -> None:
        self._results = results
        self._rule = rule
        questions = list(self._questions(full_only=True))
        self.comparisons = sum(_distinct_contrasts(question) for question in questions)
        tested = corrected_p_values([question.term for question in questions]) if rule == "corrected" else None
        self.effects = [
            [Effect(question, one, tested[q][c] if tested else None) for c, one in enumerate(question.term.contrasts)]
            for q, question in enumerate(questions)
        ]
        """For each question, that of each level."""

    @property
    def strongest(self) -> list[Effect]:
        return [_strongest(effects) for effects in self.effects]

    def beside(self, effect: Effect) -> list[Effect]:
        """Of three or more levels, the others that stand out too, the furthest first."""
        [rivals] = (effects for effects in self.effects if effects[0].question is effect.question)
        if len(rivals) < 3 or len(effect.question.factors) > 1:
            return []
        others = (one for one in rivals if one.holds and one is not effect)
        return sorted(others, key=lambda one: -abs(one.contrast.difference))

    def leads(self) -> Iterator[Lead]:
        """Differences of 1σ that failed the test, and those that rest on a cell with too few runs."""
        least = self._results.study.min_replicates
        for effect in self.strongest:
            if effect.contrast.reaches_one_sigma and not effect.holds:
                yield Lead(effect, units_to_settle(effect.question.term, effect.contrast, self.comparisons), False)
        tested = {effects[0].question.key: effects[0].question for effects in self.effects}
        for question in self._questions(full_only=False):
            known = tested[question.key].term.levels if question.key in tested else []
            if untested := [Effect(question, one) for one in question.term.contrasts if one.levels not in known]:
                effect = _strongest(untested)
                if effect.contrast.reaches_one_sigma:
                    needed = units_to_settle(question.term, effect.contrast, max(1, self.comparisons))
                    yield Lead(effect, least if self._rule == "one-sigma" else needed and max(needed, least), True)

    def _questions(self, *, full_only: bool) -> Iterator[Question]:
        results, task = self._results, self._results.task
        names = list(results.study.cells[0].levels)
        orders = (1, 2) if self._rule == "corrected" and full_only else (1,)
        for outcome in task.outcomes:
            figures = {c: f for c, f in results.figures(outcome).items() if results.can_be_ranked(f) or not full_only}
            for contest in results.contests(outcome, by_size=task.paired or not outcome.across_tasks):
                cells = [cell for cell in contest.cells if cell in figures]
                samples = {tuple(cell.levels.values()): figures[cell].samples for cell in cells}
                for factors in (chosen for order in orders for chosen in combinations(range(len(names)), order)):
                    if term := term_of(samples, factors, paired=task.paired):
                        yield Question(outcome, tuple(names[index] for index in factors), contest, cells, term)


def _strongest(effects: Sequence[Effect]) -> Effect:
    """The largest difference that holds, or else the nearest to holding."""

    def rank(effect: Effect) -> tuple[bool, bool, float]:
        size = abs(effect.contrast.difference) if effect.holds else effect.contrast.strength
        return effect.holds, effect.contrast.reaches_one_sigma, float(f"{size:.7g}")

    # Of two levels that mirror each other, the later: people list their baseline first.
    return max(reversed(effects), key=rank)


def _distinct_contrasts(question: Question) -> int:
    """The two levels of a factor make one comparison."""
    sides = [len(set(side)) for side in zip(*question.term.levels, strict=True)]
    return len(question.term.levels) // (1 << sides.count(2))
