"""Which differences between cells are findings, which are only leads, and how each is put in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from assay.files.markdown import escaped, markdown_table
from assay.stats.factorial import Contrast, Term, term_of
from assay.stats.permutation import ALPHA, corrected_p_values, units_to_settle
from assay.study.design import CORRECTNESS_GATE, Cell, Measure
from assay.study.figures import difference, named, readable, span, with_spread
from assay.study.results import CellGroup, StudyResults
from assay.text import counted

Rule = Literal["corrected", "one-sigma"]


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


@dataclass(frozen=True)
class Effect:
    """How far one level is from the others."""

    hypothesis: Hypothesis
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
            "outcome": self.hypothesis.outcome.name,
            "levels": dict(zip(self.hypothesis.factors, self.contrast.levels, strict=True)),
            "within": self.hypothesis.group.label,
            "is": "higher" if self.contrast.difference > 0 else "lower",
        }


@dataclass(frozen=True)
class Lead:
    """A difference that more runs could make a finding."""

    effect: Effect
    replicates: int | None
    """In each cell, to settle it."""
    short_of_runs: bool


class EffectAnalysis:
    def __init__(self, results: StudyResults, rule: Rule) -> None:
        self._results = results
        self._rule = rule
        hypotheses = list(self._hypotheses(full_only=True))
        self.comparisons = sum(_distinct_contrasts(hypothesis) for hypothesis in hypotheses)
        tested = corrected_p_values([hypothesis.term for hypothesis in hypotheses]) if rule == "corrected" else None
        self.effects = [
            [Effect(one, contrast, tested[h][c] if tested else None) for c, contrast in enumerate(one.term.contrasts)]
            for h, one in enumerate(hypotheses)
        ]
        """For each hypothesis, that of each level."""

    @property
    def strongest(self) -> list[Effect]:
        return [_strongest(effects) for effects in self.effects]

    def also_holding(self, effect: Effect) -> list[Effect]:
        """Of three or more levels, the others that stand out too, the furthest first."""
        [rivals] = (effects for effects in self.effects if effects[0].hypothesis is effect.hypothesis)
        if len(rivals) < 3 or len(effect.hypothesis.factors) > 1:
            return []
        others = (one for one in rivals if one.holds and one is not effect)
        return sorted(others, key=lambda one: -abs(one.contrast.difference))

    def leads(self) -> Iterator[Lead]:
        """Differences of 1σ that failed the test, and those that rest on a cell with too few runs."""
        least = self._results.study.min_replicates
        for effect in self.strongest:
            if effect.contrast.reaches_one_sigma and not effect.holds:
                yield Lead(effect, units_to_settle(effect.hypothesis.term, effect.contrast, self.comparisons), False)
        tested = {effects[0].hypothesis.key: effects[0].hypothesis for effects in self.effects}
        for hypothesis in self._hypotheses(full_only=False):
            known = tested[hypothesis.key].term.levels if hypothesis.key in tested else []
            if untested := [Effect(hypothesis, one) for one in hypothesis.term.contrasts if one.levels not in known]:
                effect = _strongest(untested)
                if effect.contrast.reaches_one_sigma:
                    needed = units_to_settle(hypothesis.term, effect.contrast, max(1, self.comparisons))
                    yield Lead(effect, least if self._rule == "one-sigma" else needed and max(needed, least), True)

    def _hypotheses(self, *, full_only: bool) -> Iterator[Hypothesis]:
        results, source = self._results, self._results.source
        names = list(results.study.cells[0].levels)
        orders = (1, 2) if self._rule == "corrected" and full_only else (1,)
        for outcome in source.outcomes:
            figures = {c: f for c, f in results.figures(outcome).items() if results.can_be_ranked(f) or not full_only}
            for group in results.groups(outcome, by_size=bool(source.paired_by) or not outcome.across_tasks):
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


def finding_title(effect: Effect) -> str:
    hypothesis, claim = effect.hypothesis, effect.claim
    if len(hypothesis.factors) == 2:
        first, second = hypothesis.factors
        return f"What `{first}` does to {named(hypothesis.outcome)} depends on `{second}`{_scope(effect)}"
    return f"{named(hypothesis.outcome)} is {claim['is']} with {escaped(effect.contrast.levels[0])}{_scope(effect)}"


def finding_body(effect: Effect, results: StudyResults, analysis: EffectAnalysis) -> str:
    others = "\n".join(f"- {statement(other)}" for other in analysis.also_holding(effect))
    rationale = " ".join(_rationale(effect, results, analysis.comparisons))
    return "\n\n".join(filter(None, [statement(effect), others, _table(effect, results), rationale]))


def statement(effect: Effect) -> str:
    outcome, contrast = effect.hypothesis.outcome, effect.contrast
    size, interval = difference(contrast.difference, contrast.interval, outcome)
    gap = f"{size} {effect.claim['is']}"
    ours, theirs = escaped(contrast.levels[-1]), _others(effect, -1)
    subject = f"{named(outcome)}{' per run' * (outcome.kind == 'rate')}"
    if len(contrast.levels) == 2:
        subject = f"the difference in {subject} between {escaped(contrast.levels[0])} and {_others(effect, 0)}"
    margin = f"95% interval {interval}" if interval else "no cell has any spread"
    return f"With {ours}{_scope(effect)}, {subject} is {gap} than with {theirs} ({margin})."


def lead_bullet(lead: Lead, results: StudyResults) -> str:
    effect, unit = lead.effect, results.source.paired_by or "replicates"
    why = "Too few runs to test" if lead.short_of_runs else f"Not settled ({_p(effect)})"
    needed = lead.replicates
    target = f"Check again at {needed} {unit} a cell" if needed else f"No likely number of {unit} would do"
    return f"- {statement(effect)} {why}. {target}."


def _scope(effect: Effect) -> str:
    group = effect.hypothesis.group
    return f" on {escaped(group.size)}" * bool(group.size) + f" ({escaped(group.test_list)})" * bool(group.test_list)


def _others(effect: Effect, side: int) -> str:
    others = list({levels[side] for levels in effect.hypothesis.term.levels} - {effect.contrast.levels[side]})
    return escaped(others[0]) if len(others) == 1 else f"the other levels of `{effect.hypothesis.factors[side]}`"


def _table(effect: Effect, results: StudyResults) -> str:
    outcome, source = effect.hypothesis.outcome, results.source
    correctness = results.correctness if outcome != source.correctness else {}
    header = ["Cell", ">n", f">{named(outcome)}", ">95% interval"]
    rows = []
    for cell in effect.hypothesis.cells:
        figure, correct = results.figures(outcome)[cell], correctness.get(cell)
        row = [escaped(cell.label), figure.n, with_spread(figure), span(figure.interval, outcome, figure.mean)]
        rows.append(row + [readable(correct.mean, correct.outcome) if correct else "–"] * bool(correctness))
    return markdown_table(header + [f">{named(source.correctness)}"] * bool(correctness), rows)


def _rationale(effect: Effect, results: StudyResults, comparisons: int) -> Iterator[str]:
    outcome, contrast, term = effect.hypothesis.outcome, effect.contrast, effect.hypothesis.term
    if contrast.sigma:
        sigmas = abs(contrast.difference) / contrast.sigma
        yield f"The difference for {escaped(' with '.join(contrast.levels))} is {sigmas:.1f} times σ within cells."
    if term.paired:
        units = f"{results.source.paired_by} or replicates"
        yield f"Cells are compared in pairs, on the {units} that they share (n = {term.sizes[0]})."
    if effect.p_value is None:
        yield "By the one-sigma rule that is enough. It was not tested, and may be chance."
    else:
        yield f"It passes a resampling test corrected for {counted(comparisons, 'comparison')} ({_p(effect)})."
    if outcome.gated and (failing := [cell for cell in effect.hypothesis.cells if results.fails_gate(cell)]):
        cells = "; ".join(escaped(cell.label) for cell in failing)
        yield f"Correctness is below {CORRECTNESS_GATE:.2f} in {cells}, where a good value may mean unfinished work."
    for cell in effect.hypothesis.cells:
        if reason := results.source.skipped_work(cell, outcome):
            yield f"{escaped(cell.label)} skipped work ({escaped(reason)})."


def _p(effect: Effect) -> str:
    p_value = effect.p_value or 0
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
