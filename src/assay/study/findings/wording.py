"""Effects in words: each finding, and each lead."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from math import isclose
from statistics import fmean

from assay.files.markdown import escaped, markdown_table
from assay.study.design import CORRECTNESS_GATE, Cell, Measure
from assay.study.figures import difference, named, readable, span, with_code, with_spread
from assay.study.findings.effects import Effect, EffectAnalysis, Lead
from assay.study.findings.grouping import Finding
from assay.study.results import StudyResults
from assay.text import counted

_MOST_ORDERS = 3
_VALUES_AT_EACH_END = 4


def finding_title(finding: Finding) -> str:
    effect = finding.effects[0]
    hypothesis, claim = effect.hypothesis, effect.claim
    alike = [one for one in finding.effects if one.claim | {"within": ""} == claim | {"within": ""}]
    scope = _scope(*alike) if hypothesis.group.size else _scope(effect)
    if len(hypothesis.factors) == 2:
        first, second = hypothesis.factors
        return f"What `{first}` does to {named(hypothesis.outcome)} depends on `{second}`{scope}"
    return f"{named(hypothesis.outcome)} is {claim['is']} with {escaped(effect.contrast.levels[0])}{scope}"


def finding_body(effect: Effect, same: Sequence[Effect], analysis: EffectAnalysis) -> str:
    """`same` are the other effects of its finding."""
    results, outcome = analysis.results, effect.hypothesis.outcome

    def listed(introduction: str, effects: Iterable[Effect]) -> str:
        items = "\n".join(f"- {statement(one, results)}" for one in effects)
        return items and f"{introduction}\n\n{items}"

    blocks = [
        statement(effect, results),
        listed("Other levels stand out too:", analysis.also_holding(effect)),
        _table(effect, results),
        " ".join(_rationale(effect, analysis, same)),
        listed(f"Across the {results.source.tasks}:", (one for one in same if one.hypothesis.outcome == outcome)),
        listed(
            "The same effect shows in outcomes that are closely correlated with this one:",
            (one for one in same if one.hypothesis.outcome != outcome),
        ),
        "\n".join(f"> Caveat: {caveat}  " for caveat in caveats([effect, *same], results)).rstrip(),
    ]
    return "\n\n".join(filter(None, blocks))


def statement(effect: Effect, results: StudyResults) -> str:
    outcome, contrast = effect.hypothesis.outcome, effect.contrast
    size, interval = difference(contrast.difference, effect.interval, outcome)
    subject = f"{named(outcome)}{' per run' * (outcome.kind == 'rate')}"
    margin = f"95% interval {interval}" if interval else "no cell has any spread"
    if len(contrast.levels) == 2:
        return f"{_interaction(effect, subject, results)}: a difference of {size} ({margin})."
    ours, gap = escaped(contrast.levels[0]), f"{size} {effect.claim['is']}"
    return f"With {ours}{_scope(effect)}, {subject} is {gap} than with {_others(effect, 0)} ({margin})."


def _interaction(effect: Effect, subject: str, results: StudyResults) -> str:
    """What one factor does at a level of the other, and what it does at the rest."""
    hypothesis, levels = effect.hypothesis, effect.contrast.levels
    cause, setting = (1, 0) if hypothesis.factors[0] == results.source.size else (0, 1)
    place = "on" if hypothesis.factors[setting] == results.source.size else "with"

    def gap(*, at_the_level: bool) -> str:
        cells = [own for own in hypothesis.term.levels if at_the_level == (levels[setting] == own[setting])]
        ours = fmean(hypothesis.term.means[own] for own in cells if own[cause] == levels[cause])
        theirs = fmean(hypothesis.term.means[own] for own in cells if own[cause] != levels[cause])
        size, _ = difference(ours - theirs, None, hypothesis.outcome)
        return "the same" if isclose(ours, theirs) else f"{size} {'higher' if ours > theirs else 'lower'}"

    return (
        f"With {escaped(levels[cause])} in place of {_others(effect, cause)}{_scope(effect)}, {subject} is "
        f"{gap(at_the_level=True)} {place} {escaped(levels[setting])}, "
        f"and {gap(at_the_level=False)} {place} {_others(effect, setting)}"
    )


def means(effect: Effect, results: StudyResults) -> str:
    """The levels in order, for each setting of the other factors if those are few. A list in Markdown, or empty."""
    hypothesis, outcome = effect.hypothesis, effect.hypothesis.outcome
    factor, *others = hypothesis.factors
    if others:
        return ""
    orders: dict[str, dict[str, float]] = defaultdict(dict)
    for cell in hypothesis.cells:
        varying = (name for name in cell.levels if len({one.levels[name] for one in hypothesis.cells}) > 1)
        setting = " / ".join(cell.levels[name] for name in varying if name != factor)
        orders[setting][cell.levels[factor]] = results.figures(outcome)[cell].mean
    if len(orders) > _MOST_ORDERS:
        if len({frozenset(own) for own in orders.values()}) > 1:  # Means over different settings do not compare.
            return ""
        orders = {"": {level: mean for (level,), mean in hypothesis.term.means.items()}}

    ranked = {key: sorted(own, key=own.__getitem__, reverse=outcome.better != "lower") for key, own in orders.items()}
    items = [
        f"Means{f' for {escaped(setting)}' * bool(setting)}: {_in_order(levels, orders[setting], outcome)}."
        for setting, levels in ranked.items()
    ]
    first, *rest = ranked.values()
    if rest and len(first) > 2 and all(set(levels) == set(first) for levels in rest):
        is_same = all(levels == first for levels in rest)
        items.append("The order is the same." if is_same else "The order differs, which may be chance.")
    return "\n".join(f"- {item}" for item in items)


def _in_order(levels: Sequence[str], values: Mapping[str, float], outcome: Measure) -> str:
    alike = groupby(levels, lambda level: readable(values[level], outcome))
    entries = [f"{value} with {' and '.join(map(escaped, own))}" for value, own in alike]
    if len(entries) > 2 * _VALUES_AT_EACH_END + 1:
        entries[_VALUES_AT_EACH_END:-_VALUES_AT_EACH_END] = ["others in between"]
    return "; ".join(entries)


def lead_text(lead: Lead, results: StudyResults) -> str:
    source, needed = results.source, lead.replicates
    unit = source.paired_by if source.tasks_in(lead.effect.hypothesis.cells[0]) > 1 else "replicates"
    why = "Too few runs to test" if lead.short_of_runs else f"Not settled ({_p(lead.effect)})"
    target = f"Check again at {needed} {unit} a cell" if needed else f"No likely number of {unit} would do"
    return f"{statement(lead.effect, results)} {why}. {target}."


def reach(effects: Sequence[Effect], results: StudyResults) -> str:
    """Whether the claims cover these tasks, or tasks like them."""
    source, cells = results.source, [cell for effect in effects for cell in effect.hypothesis.cells]
    if source.tasks_in(cells[0]) > 1:
        return f"This covers {source.paired_by} like these {effects[0].hypothesis.term.sizes[0]}."
    names = " and ".join(dict.fromkeys(escaped(cell.name(source.size)) for cell in cells))
    return f"This covers only {names or 'what was run'}, and not {source.tasks} in general."


def _scope(*effects: Effect) -> str:
    group = effects[0].hypothesis.group
    tasks = " and ".join(escaped(effect.hypothesis.group.size) for effect in effects)
    return f" on {tasks}" * bool(group.size) + f" ({escaped(group.test_list)})" * bool(group.test_list)


def _others(effect: Effect, side: int) -> str:
    others = list({levels[side] for levels in effect.hypothesis.term.levels} - {effect.contrast.levels[side]})
    return escaped(others[0]) if len(others) == 1 else f"the other {len(others)} on average"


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


def _rationale(effect: Effect, analysis: EffectAnalysis, same: Sequence[Effect]) -> Iterator[str]:
    contrast, term, results = effect.contrast, effect.hypothesis.term, analysis.results
    if len(contrast.levels) == 1:
        yield _consistency(effect, results)
    if contrast.sigma and not term.paired:
        sigmas = abs(contrast.difference) / contrast.sigma
        yield f"The difference is {sigmas:.1f} times σ, the spread between runs of one cell."
    if term.paired:
        units = f"{results.source.paired_by} or replicates"
        yield f"Cells are compared in pairs, on the {units} that they share (n = {term.sizes[0]})."
    if effect.p_value is None:
        yield "By the one-sigma rule that is enough. It was not tested, and may be chance."
    else:
        yield f"It passes a resampling test corrected for {counted(analysis.comparisons, 'comparison')} ({_p(effect)})."
    yield reach([effect, *same], results)


def _consistency(effect: Effect, results: StudyResults) -> str:
    """How often a main effect shows in single runs or tasks, which its mean does not say."""
    hypothesis, [level], direction = effect.hypothesis, effect.contrast.levels, effect.claim["is"]
    [factor], figures = hypothesis.factors, results.figures(hypothesis.outcome)
    sign = 1 if effect.contrast.difference > 0 else -1
    rivals: list[tuple[Cell, Cell]] = [
        (ours, theirs)
        for ours in hypothesis.cells
        for theirs in hypothesis.cells
        if ours.levels[factor] == level != theirs.levels[factor]
        and ours.label_without(factor) == theirs.label_without(factor)
    ]
    samples = [(figures[ours].samples, figures[theirs].samples) for ours, theirs in rivals]
    if hypothesis.term.paired:
        shared = set.intersection(*(ours.keys() & theirs.keys() for ours, theirs in samples))
        gaps = [sign * fmean(ours[unit] - theirs[unit] for ours, theirs in samples) for unit in shared]
        what = f"{len(gaps):,} pairs"
    else:
        gaps = [sign * (a - b) for ours, theirs in samples for a in ours.values() for b in theirs.values()]
        what = f"{len(gaps):,} ways to set one of its runs against one of a rival's"
    won, lost = sum(gap > 1e-12 for gap in gaps), sum(gap < -1e-12 for gap in gaps)
    return f"{escaped(level)} is {direction} in {won:,} of the {what}, and the reverse in {lost:,}."


def caveats(effects: Sequence[Effect], results: StudyResults) -> list[str]:
    """What a reader must know about the data behind these effects, each thing once."""
    cells = list(dict.fromkeys(cell for effect in effects for cell in effect.hypothesis.cells))
    outcomes = {effect.hypothesis.outcome.name: effect.hypothesis.outcome for effect in effects}
    found = []
    failing = "; ".join(escaped(cell.label) for cell in cells if results.fails_gate(cell))
    if failing and any(outcome.gated for outcome in outcomes.values()):
        found.append(
            f"Correctness is below {CORRECTNESS_GATE:.2f} in {failing}, where a good value may mean unfinished work."
        )
    if left_out := sum(len(results.matched[cell]) - len(results.counted[cell]) for cell in cells):
        found.append(f"These cells leave out {counted(left_out, 'run')}.")
    found += [caveat for outcome in outcomes.values() for caveat in _caveats_on(outcome, cells, results)]
    return list(dict.fromkeys(found))


def _caveats_on(outcome: Measure, cells: Sequence[Cell], results: StudyResults) -> Iterator[str]:
    for cell in cells:
        if reason := results.source.skipped_work(cell, outcome):
            yield f"{escaped(cell.label)} skipped work ({escaped(reason)})."
    measured = sum(figure.runs for cell, figure in results.figures(outcome).items() if cell in cells)
    if unmeasured := sum(len(results.counted[cell]) for cell in cells) - measured:
        yield f"{named(outcome)} has no value for {counted(unmeasured, 'run')} in these cells."
    if outcome.name == "cost_usd":
        yield from map(escaped, results.odd_costs(cells))
    yield from map(with_code, results.source.caveats_on(outcome, cells))


def _p(effect: Effect) -> str:
    p_value = effect.p_value or 0
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
