"""Changes a saved eval's candidates by some flags: each replaces its own part of them, and the rest stays.

The parts are the models; what they are run with, which is prompts, workflows or agents; and commands and outputs.
A candidate here is the dictionary that its entry in the eval's file holds.
"""

from collections.abc import Sequence
from itertools import product

from assay.config import Project
from assay.engine.workflows.registry import load_workflow
from assay.llm.messages import Json


def revised(saved: Sequence[Json], given: Sequence[Json], project: Project) -> list[Json]:
    old, old_external = _split(saved)
    new, new_external = _split(given)
    if not new:
        asking = old
    elif all(entry.keys() == {"model"} for entry in new):
        asking = _on_models([entry["model"] for entry in new], old, project) or new
    elif not any("model" in entry for entry in new):
        asking = _on_models([entry["model"] for entry in old if "model" in entry], new, project) or new
    else:
        asking = new
    if new and new_external and asking == new:
        return list(given)
    external, baseline = new_external or old_external, (given if new and new_external else saved)[0]
    return external + asking if _is_external(baseline) else asking + external


def _split(entries: Sequence[Json]) -> tuple[list[Json], list[Json]]:
    return [one for one in entries if not _is_external(one)], list(filter(_is_external, entries))


def _is_external(entry: Json) -> bool:
    return "command" in entry or "outputs" in entry


def _on_models(models: Sequence[str], entries: Sequence[Json], project: Project) -> list[Json]:
    """Each entry on each model, without repeats. It is empty if no entry takes a model."""
    takes_one = [_takes_a_model(entry, project) for entry in entries]
    found: list[Json] = []
    for model, (entry, takes) in product(models if any(takes_one) else (), zip(entries, takes_one, strict=True)):
        moved = _on_model(model, entry) if takes else entry
        if all(moved | {"name": None} != other | {"name": None} for other in found):
            found.append(moved)
    return found


def _on_model(model: str, entry: Json) -> Json:
    """A name of the user's choosing may stand for the former model, so the new one goes in front of it."""
    moved = entry | {"model": model}
    if "name" not in entry or entry.get("model") == model:
        return moved
    name = moved.pop("name").removeprefix(entry.get("model", "")).lstrip(":")
    return moved | {"name": f"{model}:{name}"} if name and len(moved) > 1 else moved


def _takes_a_model(entry: Json, project: Project) -> bool:
    if "workflow" in entry:
        return "model" in load_workflow(entry["workflow"], project).model_fields
    return entry.get("agent") not in {"reference", "nothing"}
