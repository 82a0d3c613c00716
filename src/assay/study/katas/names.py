"""A study's katas, workflows and models, and checking them against what the lab has."""

from collections.abc import Callable, Collection, Iterator
from itertools import product

from assay.config import CONFIG_FILE, Project
from assay.errors import UsageError, unknown_name
from assay.study.design import Cell, Problem, Setting, Study
from assay.study.katas.folders import Experiments
from assay.study.katas.metrics import Identity
from assay.study.models import is_model

DIMENSIONS = ("kata_base", "prompt", "workflow", "model")


def names_of(cell: Cell) -> dict[str, tuple[str, ...]]:
    """For each part of a run's identity, the names that the cell pools."""
    return {"kata": tuple(kata_parts(cell)), "workflow": cell.names("workflow"), "model": cell.names("model")}


def identities_of(cell: Cell) -> list[Identity]:
    return [Identity(*names) for names in product(*names_of(cell).values())]


def kata_parts(cell: Cell) -> dict[str, tuple[str, str]]:
    """The base and the prompt style of each of its katas."""
    return {
        f"{base}-{prompt}": (base, prompt) for base, prompt in product(cell.names("kata_base"), cell.names("prompt"))
    }


def name_problems(study: Study, project: Project, experiments: Experiments) -> Iterator[Problem]:
    for cell in study.cells:
        for dimension in cell.settings.keys() - DIMENSIONS:
            yield Problem(str(unknown_name("dimension", dimension, DIMENSIONS)), cell.settings[dimension].line)
    katas, workflows, models = ({identity[part] for identity in experiments.pool.runs} for part in range(3))

    for cell in study.cells:
        base_exists = any(kata.startswith(f"{cell.name('kata_base')}-") for kata in experiments.katas or katas)
        kata = Setting(tuple(kata_parts(cell)), cell.settings["prompt" if base_exists else "kata_base"].line)
        yield from _checked("kata", kata, "experiments/katas", experiments.katas, katas)
    for workflow in study.settings_of("workflow"):
        try:
            experiments.workflow(workflow.name)
        except UsageError as error:
            yield Problem(str(error), workflow.line)
        if workflow.name in experiments.archived:
            yield Problem(f"{workflow.name} is archived, so no new run of it is planned.", workflow.line, fatal=False)
        else:
            yield from _checked("workflow", workflow, "experiments/workflows", experiments.workflows, workflows)
    for model in study.settings_of("model"):
        table, where = project.settings.study.models, f"[study.models] in {CONFIG_FILE}"
        yield from _checked("model", model, where, table, models, lambda name: is_model(project, name))


def _checked(
    kind: str,
    setting: Setting,
    where: str,
    listed: Collection[str],
    in_pool: Collection[str],
    exists: Callable[[str], bool] = lambda _: False,
) -> Iterator[Problem]:
    """One of a pool's names is enough. Where the lab lists none at all, the runs are the only evidence."""
    if any(name in listed or exists(name) for name in setting.names):
        return
    if listed or not any(name in in_pool for name in setting.names):
        yield Problem(f"{unknown_name(kind, setting.name, listed or in_pool)} It is not in {where}.", setting.line)
    else:
        yield Problem(f"There is nothing in {where}, so each {kind} was checked against past runs.", fatal=False)
