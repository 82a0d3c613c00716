"""Which differences between cells hold, and which are only leads."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from assay.stats.factorial import Contrast, Term, term_of
from assay.stats.permutation import ALPHA, corrected_p_values, units_to_settle
from assay.study.design import Cell, Measure
from assay.study.results import CellGroup, StudyResults

Rule = Literal["corrected", "one-sigma"]

_LEAD_STRENGTH = 2  # In standard errors.


@dataclass(frozen=True)
class Hypothesis:
    """Whether a factor, or two together, move an outcome."""

    outcome: Measure
    factors: tuple[str, ...]
    group: CellGroup
    cells: Sequence[Cell]
    """Those of the group that take part."""
    term: Term

    @property
    def key(self) -> tuple[object, ...]:
        return self.outcome.name, self.factors, self.group.label

    @property
    def by_setting(self) -> dict[str, dict[str, Cell]]:
        """For each setting of the other factors that vary here, the cell of each level of its first factor."""
        factor = self.factors[0]
        varying = [name for name in self.cells[0].levels if len({cell.levels[name] for cell in self.cells}) > 1]
        settings: dict[str, dict[str, Cell]] = defaultdict(dict)
        for cell in self.cells:
            setting = " / ".join(cell.short_levels[name] for name in varying if name != factor)
            settings[setting][cell.levels[factor]] = cell
        return settings

    def short_label(self, factor: str, level: str) -> str:
        return next(cell.short_levels[factor] for cell in self.cells if cell.levels[factor] == level)

    @property
    def needs_one_sigma(self) -> bool:
        """Not where σ is the spread between tasks, or that of passes and failures, which even large effects miss."""
        return not (self.term.paired or self.outcome.kind == "share")


@dataclass(frozen=True, eq=False)
class Effect:
    """How far one level is from the others."""

    hypothesis: Hypothesis
    contrast: Contrast
    p_value: float | None = None
    """Corrected for every comparison in the study. The one-sigma rule has none."""

    @property
    def outcome(self) -> Measure:
        return self.hypothesis.outcome

    @property
    def is_main_effect(self) -> bool:
        """Otherwise it is the interaction of two factors."""
        return len(self.hypothesis.factors) == 1

    @property
    def direction(self) -> str:
        return "higher" if self.contrast.difference > 0 else "lower"

    @property
    def holds(self) -> bool:
        if self.p_value is None:
            return self.contrast.reaches_one_sigma
        return self.p_value <= ALPHA and (self.contrast.reaches_one_sigma or not self.hypothesis.needs_one_sigma)

    @property
    def is_lead(self) -> bool:
        """It is large enough to be worth more runs."""
        is_strong = self.contrast.strength >= _LEAD_STRENGTH and not self.hypothesis.needs_one_sigma
        return self.contrast.reaches_one_sigma or is_strong

    @property
    def interval(self) -> tuple[float, float] | None:
        """Cut off at what is possible."""
        most = math.inf if self.outcome.kind == "number" else 2 ** (len(self.contrast.levels) - 1)
        return (max(ends[0], -most), min(ends[1], most)) if (ends := self.contrast.interval) else None

    @property
    def claim(self) -> dict[str, object]:
        """What a finding asserts, whatever its figures are today."""
        return {
            "outcome": self.outcome.name,
            "levels": dict(zip(self.hypothesis.factors, self.contrast.levels, strict=True)),
            "within": self.hypothesis.group.label,
            "is": self.direction,
        }


@dataclass(frozen=True)
class Lead:
    """A difference that more runs could make a finding."""

    effect: Effect
    replicates: int | None
    """In each cell, to settle it."""
    short_of_runs: bool

    @property
    def is_likely(self) -> bool:
        """Its own interval leaves out zero."""
        return bool(self.effect.interval and math.prod(self.effect.interval) > 0)


class EffectAnalysis:
    def __init__(self, results: StudyResults, rule: Rule) -> None:
        self.results = results.totals or results
        """Those that it compares."""
        self._rule = rule
        hypotheses = list(self._hypotheses(full_only=True))
        self.comparisons = sum(_distinct_contrasts(hypothesis) for hypothesis in hypotheses)
        terms = [hypothesis.term for hypothesis in hypotheses]
        correctness = [at for at, one in enumerate(hypotheses) if self._is_on_correctness(one)]
        tested = corrected_p_values(terms, correctness=correctness) if rule == "corrected" else None
        self.effects = [
            [Effect(one, contrast, tested[h][c] if tested else None) for c, contrast in enumerate(one.term.contrasts)]
            for h, one in enumerate(hypotheses)
        ]
        """For each hypothesis, that of each level."""

    @property
    def strongest(self) -> list[Effect]:
        return [_strongest(effects) for effects in self.effects]

    def _is_on_correctness(self, hypothesis: Hypothesis) -> bool:
        is_score = hypothesis.outcome == self.results.source.correctness and hypothesis.outcome.kind != "number"
        return is_score and self.is_asked(hypothesis)

    def is_asked(self, hypothesis: Hypothesis) -> bool:
        """That one task is harder than another is the question only where nothing else varies."""
        size = self.results.source.size
        return hypothesis.factors != (size,) or list(self.results.study.cells[0].levels) == [size]

    def rivals(self, effect: Effect) -> list[Effect]:
        """The effect of each level, its own among them."""
        return next(effects for effects in self.effects if effects[0].hypothesis is effect.hypothesis)

    def also_holding(self, effect: Effect) -> list[Effect]:
        """Of three or more levels, the others that stand out too, the furthest first."""
        rivals = self.rivals(effect)
        if len(rivals) < 3 or not effect.is_main_effect:
            return []
        others = (one for one in rivals if one.holds and one is not effect)
        return sorted(others, key=lambda one: -abs(one.contrast.difference))

    def leads(self) -> Iterator[Lead]:
        """Differences of 1σ that failed the test, and those that rest on a cell with too few runs."""
        cell, source = self.results.study.cells[0], self.results.source
        least = source.tasks_in(cell) if source.tasks_in(cell) > 1 else source.study.min_replicates
        for effect in self.strongest:
            if effect.is_lead and not effect.holds:
                yield Lead(effect, units_to_settle(effect.hypothesis.term, effect.contrast, self.comparisons), False)
        tested = {effects[0].hypothesis.key: effects[0].hypothesis for effects in self.effects}
        for hypothesis in self._hypotheses(full_only=False):
            known = tested[hypothesis.key].term.levels if hypothesis.key in tested else []
            if untested := [Effect(hypothesis, one) for one in hypothesis.term.contrasts if one.levels not in known]:
                effect = _strongest(untested)
                if effect.is_lead:
                    needed = units_to_settle(hypothesis.term, effect.contrast, max(1, self.comparisons))
                    yield Lead(effect, least if self._rule == "one-sigma" else needed and max(needed, least), True)

    def _hypotheses(self, *, full_only: bool) -> Iterator[Hypothesis]:
        results, source = self.results, self.results.source
        names = list(results.study.cells[0].levels)
        orders = (1, 2) if self._rule == "corrected" and full_only else (1,)
        for outcome in source.outcomes:
            figures = {c: f for c, f in results.figures(outcome).items() if results.can_be_ranked(f) or not full_only}
            groups = results.groups(outcome, by_size=bool(source.paired_by) or not outcome.across_tasks)
            if outcome == source.correctness:  # A collapse on one task must not hide in the mean over several.
                groups += [group for group in results.groups(outcome) if group not in groups]
            for group in groups:
                cells = [cell for cell in group.cells if cell in figures]
                samples = {tuple(cell.levels.values()): figures[cell].samples for cell in cells}
                for factors in (chosen for order in orders for chosen in combinations(range(len(names)), order)):
                    if term := term_of(samples, factors, paired=bool(source.paired_by)):
                        yield Hypothesis(outcome, tuple(names[index] for index in factors), group, cells, term)


def _strongest(effects: Sequence[Effect]) -> Effect:
    """The largest difference that holds, or else the nearest to holding."""

    def rank(effect: Effect) -> tuple[bool, bool, float]:
        size = abs(effect.contrast.difference) if effect.holds else effect.contrast.strength
        return effect.holds, effect.contrast.reaches_one_sigma, float(f"{size:.7g}")

    # Of two levels that mirror each other, the later: people list their baseline first.
    return max(reversed(effects), key=rank)


def _distinct_contrasts(hypothesis: Hypothesis) -> int:
    """The two levels of a factor make one comparison."""
    sides = [len(set(side)) for side in zip(*hypothesis.term.levels, strict=True)]
    return len(hypothesis.term.levels) // (1 << sides.count(2))
