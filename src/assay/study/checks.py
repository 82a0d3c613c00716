"""Everything that can be wrong with a study before any run is looked at."""

from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path

from assay.config import CONFIG_FILE, StudyRoute
from assay.errors import UsageError, unknown_name
from assay.study.design import Problem, Study, fits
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
        *_declarations_without_a_cell(study),
        *source.problems(),
    ]
    return sorted(dict.fromkeys(found), key=lambda problem: problem.line or 0)


def located(source: RunSource, problem: Problem) -> str:
    place = f"{source.project.shorten(source.study.readme)}, line {problem.line}"
    return f"{place}: {problem.message}" if problem.line else problem.message


def warnings_for_new_runs(source: RunSource) -> list[str]:
    """The study's problems as messages. Raises if one of them would make new runs useless."""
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
    for rule, cell in product(source.project.settings.study.rules, source.study.cells):
        if not cell.fits(rule.when):
            continue
        subject = ", ".join(map(cell.name, rule.when)) or "A cell"
        reason = f", as {rule.reason}" if rule.reason else ""
        for dimension, allowed in rule.require.items():
            must = f"breaks a rule in {CONFIG_FILE}: the {dimension} must be {' or '.join(allowed)}{reason}."
            for name in (name for name in cell.names(dimension) if not fits(name, allowed)):
                yield Problem(f"{subject} with {dimension}={name} {must}", cell.settings[dimension].line)


def _unknown_outcomes(source: RunSource) -> Iterator[Problem]:
    named = [
        *source.study.outcomes.items(),
        *((name, s.line) for s in source.study.skipped_work for name in s.outcomes),
    ]
    for name, line in named:
        if name not in source.glossary:
            yield Problem(str(unknown_name("outcome", name, source.glossary)), line, spoils_runs=False)


def _declarations_without_a_cell(study: Study) -> Iterator[Problem]:
    """A misspelt name under `skipped_work` or `test_list` would otherwise change the trophies in silence."""
    declared = [(one.cells, one.line) for one in study.skipped_work]
    if study.test_list:
        declared += [({"workflow": [name]}, study.test_list.line) for name in study.test_list.names]
    for patterns, line in declared:
        if not any(cell.fits(patterns) for cell in study.cells):
            wanted = ", ".join(f"{dimension}={' or '.join(names)}" for dimension, names in patterns.items())
            yield Problem(f"No cell has {wanted}.", line, spoils_runs=False)
