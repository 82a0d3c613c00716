"""Finding a workflow or a task by name, and the name to store so that it can be found again."""

import importlib
import inspect
import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from assay.config import Project
from assay.engine.workflows.workflow import Workflow, plain_name
from assay.errors import UsageError, unknown_name
from assay.hashing import digest

WORKFLOWS = "assay.workflows"
TASKS = "assay.tasks"

_FILE_MODULE_PREFIX = "assay_workflow_"


def load_workflow(reference: str, project: Project, *, suggesting: type = Workflow) -> type[Workflow[Any, Any]]:
    """`reference` is an entry point's name, `file.py:Class` or `package.module:Class`."""
    where, colon, name = reference.rpartition(":")
    if not colon and reference.endswith(".py"):
        raise UsageError(f"Name the workflow's class too, as in {reference}:MyWorkflow.")
    if not colon and reference not in _entry_points(WORKFLOWS):
        fitting = [name for name, entry in _entry_points(WORKFLOWS).items() if issubclass(entry.load(), suggesting)]
        raise unknown_name(suggesting.__name__.lower(), reference, fitting)
    try:
        if not colon:
            found = load_entry_point(WORKFLOWS, "workflow", reference)
        else:
            module = run_file(where, project.root) if where.endswith(".py") else importlib.import_module(where)
            if not hasattr(module, name):
                raise unknown_name(
                    "workflow", name, [key for key, value in vars(module).items() if _is_workflow(value)]
                )
            found = getattr(module, name)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"Cannot load {reference}: {type(error).__name__}: {error}") from error
    if not _is_workflow(found):
        raise UsageError(f"{reference} must be a subclass of assay.Workflow with an `execute` method.")
    workflow: type[Workflow[Any, Any]] = found
    return workflow


def load_entry_point(group: str, kind: str, name: str) -> Any:
    if name not in _entry_points(group):
        raise unknown_name(kind, name, _entry_points(group))
    return _entry_points(group)[name].load()


def is_replayable(reference: str) -> bool:
    """Runs no file of the user's, so a workflow that has no entry point is taken to be replayable."""
    entry = _entry_points(WORKFLOWS).get(reference)
    return entry is None or bool(entry.load().replayable)


def is_built_in(reference: str) -> bool:
    entry = _entry_points(WORKFLOWS).get(reference)
    return (entry.value if entry else reference).startswith("assay.")


def name_and_reference(workflow: type, project: Project) -> tuple[str, str]:
    """What reports call the workflow, and what `load_workflow` needs to find it."""
    dotted = f"{workflow.__module__}:{workflow.__qualname__}"
    for name, entry in _entry_points(WORKFLOWS).items():
        if entry.value == dotted:
            return name, name
    name = plain_name(workflow)
    module = sys.modules.get(workflow.__module__)
    file = getattr(module, "__file__", None)
    if file and not getattr(module, "__package__", None):
        return name, f"{project.shorten(Path(file))}:{workflow.__qualname__}"
    return name, dotted


@cache
def _entry_points(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=group)}


def _is_workflow(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Workflow) and not inspect.isabstract(value)


def run_file(name: str, root: Path) -> ModuleType:
    """Load a user's Python file afresh. A relative path is tried from the current folder, and then from `root`."""
    path = next((path.resolve() for path in (Path(name).expanduser(), root / name) if path.is_file()), None)
    if path is None:
        raise UsageError(f"There is no file {name}.")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # So that it can import its neighbours.
    module = ModuleType(_FILE_MODULE_PREFIX + digest(str(path))[:8])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Not through the import system, whose bytecode cache can miss a quick edit.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
