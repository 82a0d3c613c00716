"""What a reader must know about the data behind an effect before believing it."""

from collections.abc import Iterator, Sequence

from assay.files.markdown import escaped
from assay.study.design import CORRECTNESS_GATE, Cell, Measure
from assay.study.figures import named, with_code
from assay.study.findings.effects import Effect
from assay.study.results import StudyResults
from assay.text import counted, joined


def caveats(effects: Sequence[Effect], results: StudyResults) -> list[str]:
    """In Markdown, each thing once."""
    cells = list(dict.fromkeys(cell for effect in effects for cell in effect.hypothesis.cells))
    outcomes = {effect.outcome.name: effect.outcome for effect in effects}.values()
    found = [caveat for effect in effects for caveat in _in_the_design(effect, results)]
    failing = [escaped(cell.short_label) for cell in cells if results.fails_gate(cell)]
    if failing and any(outcome.gated for outcome in outcomes):
        found.append(
            f"Correctness is below {CORRECTNESS_GATE:.2f} in {joined(failing)}, "
            "where less code, time or cost may mean unfinished work."
        )
    if left_out := sum(len(results.matched[cell]) - len(results.counted[cell]) for cell in cells):
        found.append(f"These cells leave out {counted(left_out, 'run')}.")
    found += [caveat for outcome in outcomes for caveat in _in_the_values(outcome, cells, results)]
    return list(dict.fromkeys(found))


def _in_the_design(effect: Effect, results: StudyResults) -> Iterator[str]:
    if not effect.is_main_effect:
        return
    hypothesis, [factor], [level] = effect.hypothesis, effect.hypothesis.factors, effect.contrast.levels
    cell_of = {cell.levels[factor]: cell for cell in hypothesis.cells}
    own, name = cell_of.pop(level), escaped(hypothesis.short_label(factor, level))
    dimensions = dict.fromkeys(dimension for one in results.study.factors[factor] for dimension in one)
    differing = [
        f"`{dimension}`"
        for dimension in dimensions
        if 2 * sum(other.name(dimension) != own.name(dimension) for other in cell_of.values()) > len(cell_of)
    ]
    if len(differing) > 1:
        yield f"{name} differs from most other levels in {joined(differing)}, whose effects cannot be told apart."

    settings = hypothesis.by_setting
    compared = [escaped(setting) for setting, cells in settings.items() if level in cells and len(cells) > 1]
    if len(compared) < len(settings):
        yield f"For {named(effect.outcome)}, {name} could be compared only within {joined(compared)}."


def _in_the_values(outcome: Measure, cells: Sequence[Cell], results: StudyResults) -> Iterator[str]:
    for cell in cells:
        if reason := results.source.skipped_work(cell, outcome):
            yield f"{escaped(cell.short_label)} skipped work ({escaped(reason)})."
    measured = sum(figure.runs for cell, figure in results.figures(outcome).items() if cell in cells)
    if unmeasured := sum(len(results.counted[cell]) for cell in cells) - measured:
        yield f"{named(outcome)} has no value for {counted(unmeasured, 'run')} in these cells."
    if outcome.name == "cost_usd":
        yield from map(escaped, results.odd_costs(cells))
    yield from map(with_code, results.source.caveats_on(outcome, cells))
