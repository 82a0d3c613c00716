"""Which of the effects that hold are one finding: the same effect on several tasks, or in correlated outcomes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isclose
from statistics import StatisticsError, correlation, fmean

from assay.study.design import Measure
from assay.study.findings.effects import Effect, EffectAnalysis, Hypothesis

_SAME_EFFECT_CORRELATION = 0.8


@dataclass
class Finding:
    effects: list[Effect]
    """Those on its own outcome. The first gives it its title."""
    correlated: list[Effect] = field(default_factory=list)
    """Those on other outcomes."""
    tied: list[Effect] = field(default_factory=list)
    """Those of other levels that are exactly as far out as the first, so that the title names them too."""

    @property
    def outcome(self) -> Measure:
        return self.effects[0].outcome

    @property
    def all(self) -> list[Effect]:
        return [*self.effects, *self.correlated]

    @property
    def keys(self) -> set[object]:
        return {effect.hypothesis.key for effect in self.all}


def findings_of(analysis: EffectAnalysis) -> list[Finding]:
    """In the order of the study's outcomes. Of correlated ones, correctness leads, or else the first listed."""
    source = analysis.results.source
    findings: list[Finding] = []
    for new in sorted(_over_tasks(analysis), key=lambda one: one.outcome != source.correctness):
        if same := next((known for known in findings if _are_correlated(known, new, analysis)), None):
            same.correlated += [_at_the_level_of(same.effects[0], one, analysis) for one in new.effects]
        else:
            size = new.effects[0].contrast.difference
            new.tied = [one for one in analysis.also_holding(new.effects[0]) if isclose(one.contrast.difference, size)]
            findings.append(new)
    return sorted(findings, key=lambda one: source.outcomes.index(one.outcome))


def _over_tasks(analysis: EffectAnalysis) -> Iterator[Finding]:
    """One for each outcome and factor, unless the tasks disagree. How an effect varies by task is a part of it."""
    size = analysis.results.source.size
    together = defaultdict(list)
    for effect in analysis.strongest:
        one = effect.hypothesis
        if effect.holds and analysis.is_asked(one):
            factors = tuple(name for name in one.factors if name != size)
            together[one.outcome.name, factors, one.group.test_list].append(effect)
    for (_, factors, _), effects in together.items():
        by_task = [one for one in effects if one.hypothesis.group.size]
        overall = [one for one in effects if one not in by_task and one.hypothesis.factors == factors]
        rest = [one for one in effects if one not in by_task and one not in overall]
        sides: list[list[Effect]] = []
        for effect in by_task:
            if side := next((side for side in sides if _agree(side[0], effect)), None):
                side.append(_at_the_level_of(side[0], effect, analysis))
            else:
                sides.append([effect])
        # A mean over tasks misleads if the effect is known to be confined to some of them.
        tasks = {cell.name(size) for one in overall for cell in one.hypothesis.cells}
        is_uneven = len(sides) > 1 or bool(rest and 0 < len(by_task) < len(tasks))
        first, *others = sides or [[]]
        yield Finding([*([] if is_uneven else overall), *first, *rest])
        yield from map(Finding, others)


def _agree(one: Effect, other: Effect) -> bool:
    """Whether the levels lie mostly in the same directions."""
    ours, theirs = ({c.levels: c.difference for c in each.hypothesis.term.contrasts} for each in (one, other))
    return sum(ours[levels] * theirs[levels] for levels in ours.keys() & theirs.keys()) > 0


def _at_the_level_of(first: Effect, effect: Effect, analysis: EffectAnalysis) -> Effect:
    """`effect` as it is for the level of `first`, if that holds, so that a finding speaks of one level."""
    alike = (one for one in analysis.rivals(effect) if one.holds and one.contrast.levels == first.contrast.levels)
    return next(alike, effect)


def _are_correlated(known: Finding, new: Finding, analysis: EffectAnalysis) -> bool:
    """Whether the two share a factor and a task, and their outcomes correlate closely on the new one's tasks."""
    ours, theirs = ([one.hypothesis for one in finding.effects] for finding in (known, new))
    if known.outcome == new.outcome or not {one.key[1:] for one in ours} & {one.key[1:] for one in theirs}:
        return False
    return fmean(_correlation(known.outcome, one, analysis) for one in theirs) >= _SAME_EFFECT_CORRELATION


def _correlation(outcome: Measure, hypothesis: Hypothesis, analysis: EffectAnalysis) -> float:
    """Without its sign, between this outcome and that of the hypothesis, in the latter's cells."""
    ours, theirs = (_values(one, hypothesis, analysis) for one in (outcome, hypothesis.outcome))
    shared = [unit for unit in ours if unit in theirs]
    try:
        return abs(correlation([ours[unit] for unit in shared], [theirs[unit] for unit in shared]))
    except StatisticsError:  # One of them does not vary.
        return 0


def _values(outcome: Measure, hypothesis: Hypothesis, analysis: EffectAnalysis) -> dict[tuple[str, str], float]:
    """By cell and unit. Where cells share their units, what a unit has in all of them is taken off."""
    figures = analysis.results.figures(outcome)
    samples = {cell.label: figures[cell].samples for cell in hypothesis.cells if cell in figures}

    def usual(unit: str) -> float:
        return fmean(own[unit] for own in samples.values() if unit in own) if hypothesis.term.paired else 0

    return {(cell, unit): value - usual(unit) for cell, own in samples.items() for unit, value in own.items()}
