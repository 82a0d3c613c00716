"""Effects in words: a study's answer, each finding, and each lead."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from assay.files.markdown import escaped, markdown_table
from assay.study.design import CORRECTNESS_GATE, Cell
from assay.study.figures import difference, named, readable, span, with_spread
from assay.study.findings.effects import Effect, EffectAnalysis, Lead
from assay.study.power import what_it_can_find
from assay.study.results import StudyResults
from assay.text import counted

_MOST_IN_AN_ANSWER = 3


def answer(results: StudyResults, analysis: EffectAnalysis, leads: Sequence[Lead]) -> str:
    """The question, and what the data say of the primary outcome and of correctness or, failing those, of the rest."""
    source, study = results.source, results.study
    key = [*source.outcomes[:1], source.correctness]

    def answers(effect: Effect) -> bool:
        """That one task is harder than another is seldom the question."""
        return effect.hypothesis.factors != (source.size,) or list(study.cells[0].levels) == [source.size]

    found = [effects[0] for effects in analysis.findings]
    on_key = [one for effects in analysis.findings for one in effects if one.hypothesis.outcome in key and answers(one)]
    main = sorted(on_key or filter(answers, found), key=lambda one: len(one.hypothesis.factors))[:_MOST_IN_AN_ANSWER]
    sentences = [*map(statement, main), _reach(main, analysis.results)] if main else ["None yet."]
    if any(caveat for effect in main for caveat in _caveats(effect, analysis.results)):
        sentences.append("The data behind this have caveats, which its findings give.")
    if more := sum(effect not in main for effect in found):
        sentences.append(f"See {counted(more, 'other finding')} below.")
    settled = [effect.hypothesis.key[:2] for effect in on_key]
    if not any(effect.hypothesis.outcome == key[0] for effect in on_key):
        verdict = "No difference is established in" if results.figures(key[0]) else "No run has a value for"
        sentences.append(f"{verdict} the primary outcome, {named(key[0])}.")
    leads = [lead for lead in leads if answers(lead.effect) and lead.effect.hypothesis.key[:2] not in settled]
    nearest = sorted(leads, key=lambda lead: (len(lead.effect.hypothesis.factors), lead.replicates or math.inf))
    likely = [lead for lead in nearest if lead.effect.interval and math.prod(lead.effect.interval) > 0]
    likely.sort(key=lambda lead: (-len(lead.effect.hypothesis.factors), abs(lead.effect.contrast.difference)))
    largest = {lead.effect.hypothesis.outcome.name: lead for lead in likely}
    still_open = [largest[name] for name in dict.fromkeys(one.name for one in key) if name in largest]
    for lead in still_open or nearest[: not main]:
        sentences.append(f"Still open: {lead_text(lead, analysis.results)}")
    if missing := study.target - results.progress:
        sentences.append(f"The study lacks {counted(missing, 'run')}.")
    elif not (main or leads):
        sentences.append(what_it_can_find(results))
    return f"**Question.** {escaped(study.question)}\n\n**Answer.** {' '.join(filter(None, sentences))}"


def finding_title(effect: Effect) -> str:
    hypothesis, claim = effect.hypothesis, effect.claim
    if len(hypothesis.factors) == 2:
        first, second = hypothesis.factors
        return f"What `{first}` does to {named(hypothesis.outcome)} depends on `{second}`{_scope(effect)}"
    return f"{named(hypothesis.outcome)} is {claim['is']} with {escaped(effect.contrast.levels[0])}{_scope(effect)}"


def finding_body(effect: Effect, analysis: EffectAnalysis) -> str:
    results = analysis.results
    others = "\n".join(f"- {statement(other)}" for other in analysis.also_holding(effect))
    same = [one for effects in analysis.findings if effects[0] is effect for one in effects[1:]]
    echoes = "\n".join(f"- {statement(one)}" for one in same)
    blocks = [statement(effect), others, _table(effect, results), " ".join(_rationale(effect, analysis))]
    blocks += ["The same effect shows in outcomes that are closely correlated with this one:", echoes] * bool(same)
    caveats = dict.fromkeys(caveat for one in [effect, *same] for caveat in _caveats(one, results))
    return "\n\n".join(filter(None, [*blocks, "\n".join(f"> Caveat: {caveat}  " for caveat in caveats).rstrip()]))


def statement(effect: Effect) -> str:
    outcome, contrast = effect.hypothesis.outcome, effect.contrast
    size, interval = difference(contrast.difference, effect.interval, outcome)
    gap = f"{size} {effect.claim['is']}"
    ours, theirs = escaped(contrast.levels[-1]), _others(effect, -1)
    subject = f"{named(outcome)}{' per run' * (outcome.kind == 'rate')}"
    if len(contrast.levels) == 2:
        subject = f"the difference in {subject} between {escaped(contrast.levels[0])} and {_others(effect, 0)}"
    margin = f"95% interval {interval}" if interval else "no cell has any spread"
    return f"With {ours}{_scope(effect)}, {subject} is {gap} than with {theirs} ({margin})."


def lead_text(lead: Lead, results: StudyResults) -> str:
    source, needed = results.source, lead.replicates
    unit = source.paired_by if source.tasks_in(lead.effect.hypothesis.cells[0]) > 1 else "replicates"
    why = "Too few runs to test" if lead.short_of_runs else f"Not settled ({_p(lead.effect)})"
    target = f"Check again at {needed} {unit} a cell" if needed else f"No likely number of {unit} would do"
    return f"{statement(lead.effect)} {why}. {target}."


def _scope(effect: Effect) -> str:
    group = effect.hypothesis.group
    return f" on {escaped(group.size)}" * bool(group.size) + f" ({escaped(group.test_list)})" * bool(group.test_list)


def _reach(effects: Sequence[Effect], results: StudyResults) -> str:
    """Whether the claims cover these tasks, or tasks like them."""
    source, cells = results.source, [cell for effect in effects for cell in effect.hypothesis.cells]
    if source.tasks_in(cells[0]) > 1:
        return f"This covers {source.paired_by} like these {effects[0].hypothesis.term.sizes[0]}."
    names = " and ".join(dict.fromkeys(escaped(cell.name(source.size)) for cell in cells))
    return f"This covers only {names or 'what was run'}, and not {source.tasks} in general."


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


def _rationale(effect: Effect, analysis: EffectAnalysis) -> Iterator[str]:
    contrast, term, results = effect.contrast, effect.hypothesis.term, analysis.results
    if len(contrast.levels) == 1:
        yield _consistency(effect, results)
    if contrast.sigma and not term.paired:
        sigmas = abs(contrast.difference) / contrast.sigma
        yield f"The difference for {escaped(' with '.join(contrast.levels))} is {sigmas:.1f} times σ within cells."
    if term.paired:
        units = f"{results.source.paired_by} or replicates"
        yield f"Cells are compared in pairs, on the {units} that they share (n = {term.sizes[0]})."
    if effect.p_value is None:
        yield "By the one-sigma rule that is enough. It was not tested, and may be chance."
    else:
        yield f"It passes a resampling test corrected for {counted(analysis.comparisons, 'comparison')} ({_p(effect)})."
    yield _reach([effect], results)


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


def _caveats(effect: Effect, results: StudyResults) -> Iterator[str]:
    outcome, cells = effect.hypothesis.outcome, effect.hypothesis.cells
    if outcome.gated and (failing := "; ".join(escaped(cell.label) for cell in cells if results.fails_gate(cell))):
        yield f"Correctness is below {CORRECTNESS_GATE:.2f} in {failing}, where a good value may mean unfinished work."
    for cell in cells:
        if reason := results.source.skipped_work(cell, outcome):
            yield f"{escaped(cell.label)} skipped work ({escaped(reason)})."
    if left_out := sum(len(results.matched[cell]) - len(results.counted[cell]) for cell in cells):
        yield f"These cells leave out {counted(left_out, 'run')}."
    if unmeasured := sum(
        results.figures(outcome)[cell].cell_runs - results.figures(outcome)[cell].runs for cell in cells
    ):
        yield f"{named(outcome)} has no value for {counted(unmeasured, 'run')} in these cells."
    if outcome.name == "cost_usd":
        yield from map(escaped, results.odd_costs(cells))
    yield from map(escaped, results.source.caveats_on(outcome, cells))


def _p(effect: Effect) -> str:
    p_value = effect.p_value or 0
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
