"""Everything that can be wrong with a study before any run is looked at."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from assay.config import CONFIG_FILE, StudyRoute
from assay.errors import UsageError, unknown_name
from assay.study.design import Cell, Problem, Study, fits
from assay.study.source import RunSource


def problems_of(source: RunSource) -> list[Problem]:
    """In the order of their lines."""
    study = source.study
    found = [
        *study.problems,
        *_set_twice(study),
        *_overlaps(study),
        *_broken_rules(source),
        *_unknown_outcomes(source),
        *_idle_declarations(study),
        *source.problems(),
    ]
    return sorted(dict.fromkeys(found), key=lambda problem: problem.line or 0)


def located(source: RunSource, problem: Problem) -> str:
    return (
        f"{source.project.shorten(source.study.readme)}, line {problem.line}: " * bool(problem.line) + problem.message
    )


def warnings_for_new_runs(source: RunSource) -> list[str]:
    """Raises if a problem would spoil them."""
    problems = problems_of(source)
    if grave := [located(source, problem) for problem in problems if problem.fatal and problem.spoils_runs]:
        raise UsageError("\n".join([f"{source.study.id} is not valid, so no run is planned.", *grave]))
    return [located(source, problem) for problem in problems]


def routes_of(source: RunSource) -> dict[str, StudyRoute]:
    """The gateways that new runs would go through. Of pooled names, only the first is run."""
    models = {cell.name(dimension) for cell in source.study.cells for dimension in ("model", "judge")}
    routes = source.project.settings.study.routes.items()
    return {name: route for name, route in routes if any(fits(model, route.models) for model in models)}


def missing_credentials(source: RunSource) -> Iterator[Problem]:
    for name, route in () if source.study.closed else routes_of(source).items():
        lacks = []
        if route.folder and not (source.project.root / Path(route.folder).expanduser()).is_dir():
            lacks.append(f"the folder {route.folder}")
        if route.variable and not source.project.variable(route.variable):
            lacks.append(f"{route.variable} in .env")
        if lacks:
            message = f"Models on the {name} route need {' and '.join(lacks)}. {route.help}"
            yield Problem(message.strip(), spoils_runs=False)


def _set_twice(study: Study) -> Iterator[Problem]:
    places = {f"factors.{name}": levels for name, levels in study.factors.items()} | {"controls": [study.controls]}
    for (first, earlier), (second, later) in combinations(places.items(), 2):
        for dimension, setting in later[0].items():
            # A control may be the default for the levels that leave its dimension out.
            if all(dimension in level for level in earlier):
                yield Problem(f"{first} sets the {dimension} already, so {second} may not.", setting.line)


def _overlaps(study: Study) -> Iterator[Problem]:
    """Two cells can only share a run if two levels of one factor do."""
    for factor, levels in study.factors.items():
        for one, other in combinations(({**study.controls, **level} for level in levels), 2):
            shared = {key: [name for name in one[key].names if name in other[key].names] for key in one if key in other}
            if one.keys() == other.keys() and all(shared.values()):
                key = next(iter(levels[0]))
                key = key if key in shared else next(iter(shared))
                yield Problem(
                    f"Cells overlap: this level of {factor} and the one on line {one[key].line} "
                    f"both match {shared[key][0]}. The first takes those runs.",
                    other[key].line,
                )


def _broken_rules(source: RunSource) -> Iterator[Problem]:
    for rule in source.project.settings.study.rules:
        for cell in (cell for cell in source.study.cells if cell.fits(rule.when)):
            for dimension, allowed in rule.require.items():
                for name in (name for name in cell.names(dimension) if not fits(name, allowed)):
                    yield Problem(
                        f"{_subject(cell, list(rule.when))} with {dimension}={name} breaks a rule in {CONFIG_FILE}: "
                        f"the {dimension} must be {' or '.join(allowed)}"
                        + f", as {rule.reason}" * bool(rule.reason)
                        + ".",
                        cell.settings[dimension].line,
                    )


def _subject(cell: Cell, dimensions: list[str]) -> str:
    return ", ".join(map(cell.name, dimensions)) or "A cell"


def _unknown_outcomes(source: RunSource) -> Iterator[Problem]:
    named = [
        *source.study.outcomes.items(),
        *((name, s.line) for s in source.study.skipped_work for name in s.outcomes),
    ]
    for name, line in named:
        if name not in source.glossary:
            yield Problem(str(unknown_name("outcome", name, source.glossary)), line, spoils_runs=False)


def _idle_declarations(study: Study) -> Iterator[Problem]:
    """A misspelt name here would move a trophy without a word."""
    declared = [(one.cells, one.line) for one in study.skipped_work]
    if study.test_list:
        declared += [({"workflow": [name]}, study.test_list.line) for name in study.test_list.names]
    for patterns, line in declared:
        if not any(cell.fits(patterns) for cell in study.cells):
            wanted = ", ".join(f"{dimension}={' or '.join(names)}" for dimension, names in patterns.items())
            yield Problem(f"No cell has {wanted}.", line, spoils_runs=False)
