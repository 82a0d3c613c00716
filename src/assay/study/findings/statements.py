"""An effect in words: the title, statement, table and rationale of a finding."""

from collections.abc import Iterator

from assay.files.markdown import escaped, markdown_table
from assay.study.findings.effects import Analysis, Effect, Lead
from assay.study.outcomes import CORRECTNESS_GATE
from assay.study.results import Results
from assay.study.wording import difference, named, readable, span, with_spread
from assay.text import counted


def title(effect: Effect) -> str:
    question, claim = effect.question, effect.claim
    if len(question.factors) == 2:
        first, second = question.factors
        return f"What `{first}` does to {named(question.outcome)} depends on `{second}`{_scope(effect)}"
    return f"{named(question.outcome)} is {claim['is']} with {escaped(effect.contrast.levels[0])}{_scope(effect)}"


def body(effect: Effect, results: Results, analysis: Analysis) -> str:
    others = "\n".join(f"- {statement(other)}" for other in analysis.beside(effect))
    rationale = " ".join(_rationale(effect, results, analysis.comparisons))
    return "\n\n".join(filter(None, [statement(effect), others, _table(effect, results), rationale]))


def statement(effect: Effect) -> str:
    outcome, contrast = effect.question.outcome, effect.contrast
    size, interval = difference(contrast.difference, contrast.interval, outcome)
    gap = f"{size} {effect.claim['is']}"
    ours, theirs = escaped(contrast.levels[-1]), _others(effect, -1)
    subject = f"{named(outcome)}{' per run' * (outcome.kind == 'rate')}"
    if len(contrast.levels) == 2:
        subject = f"the difference in {subject} between {escaped(contrast.levels[0])} and {_others(effect, 0)}"
    margin = f"95% interval {interval}" if interval else "no cell has any spread"
    return f"With {ours}{_scope(effect)}, {subject} is {gap} than with {theirs} ({margin})."


def bullet(lead: Lead, results: Results) -> str:
    effect, unit = lead.effect, "essays" if results.task.paired else "replicates"
    why = "Too few runs to test" if lead.short_of_runs else f"Not settled ({_p(effect)})"
    target = (
        f"Check again at {lead.replicates} {unit} a cell" if lead.replicates else f"No likely number of {unit} would do"
    )
    return f"- {statement(effect)} {why}. {target}."


def _scope(effect: Effect) -> str:
    contest = effect.question.contest
    return f" on {escaped(contest.size)}" * bool(contest.size) + f" ({escaped(contest.group)})" * bool(contest.group)


def _others(effect: Effect, side: int) -> str:
    others = list({levels[side] for levels in effect.question.term.levels} - {effect.contrast.levels[side]})
    return escaped(others[0]) if len(others) == 1 else f"the other levels of `{effect.question.factors[side]}`"


def _table(effect: Effect, results: Results) -> str:
    outcome, task = effect.question.outcome, results.task
    correctness = results.correctness if outcome != task.correctness else {}
    header = ["Cell", ">n", f">{named(outcome)}", ">95% interval"]
    rows = []
    for cell in effect.question.cells:
        figure, correct = results.figures(outcome)[cell], correctness.get(cell)
        row = [escaped(cell.label), figure.n, with_spread(figure), span(figure.interval, outcome, figure.mean)]
        rows.append(row + [readable(correct.mean, correct.outcome) if correct else "–"] * bool(correctness))
    return markdown_table(header + [f">{named(task.correctness)}"] * bool(correctness), rows)


def _rationale(effect: Effect, results: Results, comparisons: int) -> Iterator[str]:
    outcome, contrast, term = effect.question.outcome, effect.contrast, effect.question.term
    if contrast.sigma:
        sigmas = abs(contrast.difference) / contrast.sigma
        yield f"The difference for {escaped(' with '.join(contrast.levels))} is {sigmas:.1f} times σ within cells."
    if term.paired:
        yield f"Cells are compared in pairs, on the essays or replicates that they share (n = {term.sizes[0]})."
    if effect.p_value is None:
        yield "By the one-sigma rule that is enough. It was not tested, and may be chance."
    else:
        yield f"It passes a resampling test corrected for {counted(comparisons, 'comparison')} ({_p(effect)})."
    if outcome.gated and (failing := [cell for cell in effect.question.cells if results.fails_gate(cell)]):
        cells = "; ".join(escaped(cell.label) for cell in failing)
        yield f"Correctness is below {CORRECTNESS_GATE:.2f} in {cells}, where a good value may mean unfinished work."
    for cell in effect.question.cells:
        if reason := results.task.skipped_work(cell, outcome):
            yield f"{escaped(cell.label)} skipped work ({escaped(reason)})."


def _p(effect: Effect) -> str:
    p_value = effect.p_value or 0
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
