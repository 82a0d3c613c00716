"""Effects in words: each finding, and each lead."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from math import isclose
from statistics import fmean

from assay.files.markdown import escaped, markdown_table
from assay.study.design import Measure
from assay.study.figures import difference, named, readable, span, with_spread
from assay.study.findings.caveats import caveats
from assay.study.findings.effects import Effect, EffectAnalysis, Lead
from assay.study.findings.grouping import Finding
from assay.study.results import StudyResults
from assay.text import counted, joined

_MOST_ORDERS = 3
_MOST_TIED_LEVELS_NAMED = 2
_VALUES_AT_EACH_END = 4


def finding_title(finding: Finding) -> str:
    effect = finding.effects[0]
    alike = [one for one in finding.effects if one.claim | {"within": ""} == effect.claim | {"within": ""}]
    scope = _scope(*alike) if effect.hypothesis.group.size else _scope(effect)
    if not effect.is_main_effect:
        first, second = effect.hypothesis.factors
        return f"What `{first}` does to {named(effect.outcome)} depends on `{second}`{scope}"
    levels = joined(sorted(map(_level, [effect, *finding.tied] if len(alike) == 1 else [effect])))
    return f"{named(effect.outcome)} is {effect.direction} with {levels}{scope}"


def finding_body(effect: Effect, same: Sequence[Effect], analysis: EffectAnalysis) -> str:
    """`same` are the other effects of its finding."""
    results, outcome = analysis.results, effect.outcome

    def listed(introduction: str, effects: Iterable[Effect]) -> str:
        items = "\n".join(f"- {statement(one, results)}" for one in effects)
        return items and f"{introduction}\n\n{items}"

    blocks = [
        statement(effect, results),
        listed("Other levels stand out too:", analysis.also_holding(effect)),
        _table(effect, results),
        " ".join(_rationale(effect, analysis, same)),
        listed(f"Across the {results.source.tasks}:", (one for one in same if one.outcome == outcome)),
        listed(
            "The same effect shows in outcomes that are closely correlated with this one:",
            (one for one in same if one.outcome != outcome),
        ),
        "\n".join(f"> Caveat: {caveat}  " for caveat in caveats([effect, *same], results)).rstrip(),
    ]
    return "\n\n".join(filter(None, blocks))


def statement(effect: Effect, results: StudyResults) -> str:
    outcome = effect.outcome
    size, interval = difference(effect.contrast.difference, effect.interval, outcome)
    subject = f"{named(outcome)} per run" if outcome.kind == "rate" else named(outcome)
    margin = f"95% interval {interval}" if interval else "no cell has any spread"
    if not effect.is_main_effect:
        return f"{_interaction(effect, subject, results)}: a difference of {size} ({margin})."
    gap = f"{size} {effect.direction}"
    return f"With {_level(effect)}{_scope(effect)}, {subject} is {gap} than with {_others(effect)} ({margin})."


def _interaction(effect: Effect, subject: str, results: StudyResults) -> str:
    """What one factor does at a level of the other, and what it does at the rest."""
    hypothesis, levels = effect.hypothesis, effect.contrast.levels
    cause, setting = (1, 0) if hypothesis.factors[0] == results.source.size else (0, 1)
    place = "on" if hypothesis.factors[setting] == results.source.size else "with"

    def gap(*, at_the_level: bool) -> str:
        cells = [own for own in hypothesis.term.levels if at_the_level == (levels[setting] == own[setting])]
        ours = fmean(hypothesis.term.means[own] for own in cells if own[cause] == levels[cause])
        theirs = fmean(hypothesis.term.means[own] for own in cells if own[cause] != levels[cause])
        size, _ = difference(ours - theirs, None, effect.outcome)
        return "no different" if isclose(ours, theirs) else f"{size} {'higher' if ours > theirs else 'lower'}"

    return (
        f"Compared with {_others(effect, cause)}{_scope(effect)}, {_level(effect, cause)} makes {subject} "
        f"{gap(at_the_level=True)} {place} {_level(effect, setting)}, "
        f"and {gap(at_the_level=False)} {place} {_others(effect, setting)}"
    )


def ranking(effect: Effect, results: StudyResults) -> str:
    """Where a list of the means is too much to take in: their range, and whether other factors change their order."""
    if len(levels := _means_by_level(effect)) < 3:
        return ""
    by_setting = _means_by_setting(effect, results).items()
    orders = {setting: tuple(_best_first(own, effect.outcome)) for setting, own in by_setting if len(own) > 1}
    ends = range_of_means(effect, named(effect.outcome))
    if not 1 < len(orders) <= _MOST_ORDERS:
        return ends if len(levels) > _VALUES_AT_EACH_END else ""
    if len(set(orders.values())) == 1:
        return f"{ends} The order is the same for {joined(orders)}."
    return f"{ends} The order differs between {joined(orders)}, which may be chance."


def range_of_means(effect: Effect, subject: str = "Its mean") -> str:
    """As in "Its mean ranges from 1.00 with a to 3.00 with b." Empty if the levels' means do not compare."""
    if len(set((values := _means_by_level(effect)).values())) < 2:
        return ""
    ends = []
    for end in (min(values.values()), max(values.values())):
        levels = [level for level, value in values.items() if isclose(value, end, abs_tol=1e-12)]
        if len(levels) > _MOST_TIED_LEVELS_NAMED:
            levels[1:] = [counted(len(levels) - 1, "other")]
        ends.append(f"{readable(end, effect.outcome)} with {joined(levels)}")
    return f"{subject}{_scope(effect)} ranges from {ends[0]} to {ends[1]}."


def means(effect: Effect, results: StudyResults) -> str:
    """The levels in order, for each setting of the other factors if those are few. A list in Markdown, or empty."""
    if not effect.is_main_effect:
        return ""
    orders = _means_by_setting(effect, results)
    if len(orders) > _MOST_ORDERS:
        orders = {"": _means_by_level(effect)}
    return "\n".join(
        f"- Means{f' for {setting}' if setting else ''}: {_in_order(values, effect.outcome)}."
        for setting, values in orders.items()
        if values
    )


def _means_by_setting(effect: Effect, results: StudyResults) -> dict[str, dict[str, float]]:
    [factor], figures = effect.hypothesis.factors, results.figures(effect.outcome)
    return {
        escaped(setting): {escaped(cell.short_levels[factor]): figures[cell].mean for cell in cells.values()}
        for setting, cells in effect.hypothesis.by_setting.items()
    }


def _means_by_level(effect: Effect) -> dict[str, float]:
    """Empty for an interaction, and where levels were measured in different settings, whose means do not compare."""
    hypothesis = effect.hypothesis
    compared = {frozenset(cells) for cells in hypothesis.by_setting.values() if len(cells) > 1}
    if not effect.is_main_effect or len(compared) > 1:
        return {}
    [factor] = hypothesis.factors
    return {escaped(hypothesis.short_label(factor, level)): mean for (level,), mean in hypothesis.term.means.items()}


def _best_first(values: Mapping[str, float], outcome: Measure) -> list[str]:
    return sorted(values, key=values.__getitem__, reverse=outcome.better != "lower")


def _in_order(values: Mapping[str, float], outcome: Measure) -> str:
    alike = groupby(_best_first(values, outcome), lambda level: readable(values[level], outcome))
    entries = [f"{value} with {joined(levels)}" for value, levels in alike]
    if len(entries) > 2 * _VALUES_AT_EACH_END + 1:
        entries[_VALUES_AT_EACH_END:-_VALUES_AT_EACH_END] = ["others in between"]
    return "; ".join(entries)


def also_moved(finding: Finding, told: Sequence[Effect]) -> str:
    """Which way the finding's other outcomes go."""
    first_on = {effect.outcome.name: effect for effect in reversed(finding.all)}
    moves = defaultdict(list)
    for name in dict.fromkeys(effect.outcome.name for effect in finding.all):
        if all(one.outcome.name != name for one in told):
            effect = first_on[name]
            move = f"{effect.direction} with {_level(effect)}" if effect.is_main_effect else "affected in the same way"
            moves[move].append(named(effect.outcome))
    return " ".join(f"{joined(names)} {'are' if names[1:] else 'is'} also {move}." for move, names in moves.items())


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
    names = joined(dict.fromkeys(escaped(cell.name(source.size)) for cell in cells))
    return f"This covers only {names or 'what was run'}, and not {source.tasks} in general."


def _scope(*effects: Effect) -> str:
    """As in " on life and claims (with a test list)". Empty if the study has no such divisions."""
    group = effects[0].hypothesis.group
    tasks = f" on {joined(escaped(one.hypothesis.group.size) for one in effects)}" if group.size else ""
    return f"{tasks} ({escaped(group.test_list)})" if group.test_list else tasks


def _level(effect: Effect, side: int = 0) -> str:
    """`side` chooses between the two factors of an interaction."""
    return escaped(effect.hypothesis.short_label(effect.hypothesis.factors[side], effect.contrast.levels[side]))


def _others(effect: Effect, side: int = 0) -> str:
    hypothesis = effect.hypothesis
    first, *rest = {levels[side] for levels in hypothesis.term.levels} - {effect.contrast.levels[side]}
    if rest:
        return f"the other {len(rest) + 1} on average"
    return escaped(hypothesis.short_label(hypothesis.factors[side], first))


def _table(effect: Effect, results: StudyResults) -> str:
    outcome, source = effect.outcome, results.source
    correctness = results.correctness if outcome != source.correctness else {}
    header = ["Cell", ">n", f">{named(outcome)}", ">95% interval"]
    if correctness:
        header.append(f">{named(source.correctness)}")
    rows = []
    for cell in effect.hypothesis.cells:
        figure, correct = results.figures(outcome)[cell], correctness.get(cell)
        row = [escaped(cell.label), figure.n, with_spread(figure), span(figure.interval, outcome, figure.mean)]
        if correctness:
            row.append(readable(correct.mean, correct.outcome) if correct else "–")
        rows.append(row)
    return markdown_table(header, rows)


def _rationale(effect: Effect, analysis: EffectAnalysis, same: Sequence[Effect]) -> Iterator[str]:
    contrast, term, results = effect.contrast, effect.hypothesis.term, analysis.results
    if effect.is_main_effect:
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
    hypothesis, [level], figures = effect.hypothesis, effect.contrast.levels, results.figures(effect.outcome)
    sign = 1 if effect.contrast.difference > 0 else -1
    samples = [
        (figures[cells[level]].samples, figures[rival].samples)
        for cells in hypothesis.by_setting.values()
        for other, rival in cells.items()
        if level in cells and other != level
    ]
    if hypothesis.term.paired:
        shared = set.intersection(*(ours.keys() & theirs.keys() for ours, theirs in samples))
        gaps = [sign * fmean(ours[unit] - theirs[unit] for ours, theirs in samples) for unit in shared]
        what = f"{len(gaps):,} pairs"
    else:
        gaps = [sign * (a - b) for ours, theirs in samples for a in ours.values() for b in theirs.values()]
        what = f"{len(gaps):,} ways to pair one of its runs with a run of another level"
    won, lost = sum(gap > 1e-12 for gap in gaps), sum(gap < -1e-12 for gap in gaps)
    return f"{_level(effect)} is {effect.direction} in {won:,} of the {what}, and the reverse in {lost:,}."


def _p(effect: Effect) -> str:
    p_value = effect.p_value or 0
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
