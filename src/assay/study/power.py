"""What size of effect a study's design can find, which is known before any run is made."""

import math

from assay.study.figures import named, readable
from assay.study.results import StudyResults


def detectable_effect(results: StudyResults) -> dict[str, float | int | None] | None:
    """In standard deviations of one unit's value, and for passes and failures. None if nothing is compared."""
    from assay.stats.permutation import smallest_effect

    compared = results.totals or results
    study, source = compared.study, compared.source
    levels = [len(own) for own in study.factors.values() if len(own) > 1]
    if not levels:
        return None
    tasks = source.tasks_in(study.cells[0])
    units = tasks if tasks > 1 else study.min_replicates
    comparisons = len(study.outcomes) * sum(1 if count == 2 else count for count in levels)
    sigmas = smallest_effect(units, max(levels), comparisons, paired=bool(source.paired_by))
    # Passes vary most when half of the runs pass, and a unit's mean is over this many runs.
    share = sigmas and sigmas * 0.5 / math.sqrt(study.min_replicates / units)
    return {"units": units, "sigmas": sigmas, "share": share if share and share <= 1 else None}


def what_it_can_find(results: StudyResults) -> str:
    if (effect := detectable_effect(results)) is None:
        return ""
    source = (results.totals or results).source
    is_of_tasks = source.tasks_in(source.study.cells[0]) > 1
    units = source.paired_by if is_of_tasks else "run" if effect["units"] == 1 else "runs"
    design = f"With {effect['units']:,} {units} a cell, this design"
    if effect["sigmas"] is None:
        return f"{design} can establish no difference, however large."
    alike = f", if all {source.paired_by} respond alike" if is_of_tasks else ""
    points = f" In passes and failures that is {100 * effect['share']:.0f} points{alike}." if effect["share"] else ""
    chance = f"has an 80% chance to find a difference of {effect['sigmas']:.1f}σ between two levels"
    return f"{design} {chance}.{points}{_in_its_units(results, effect['sigmas'])}"


def _in_its_units(results: StudyResults, sigmas: float) -> str:
    """For the primary outcome, if runs of one task have shown its spread."""
    from assay.stats.factorial import pooled_deviation

    outcome = next(iter(results.source.outcomes), None)
    if not outcome or outcome.kind != "number" or results.source.paired_by or len(results.groups(outcome)) > 1:
        return ""
    sigma = pooled_deviation(figure.samples.values() for figure in results.figures(outcome).values())
    return f" By the runs so far, that is {readable(sigmas * sigma, outcome)} in {named(outcome)}." if sigma else ""
