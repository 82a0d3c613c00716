"""A configuration: a workflow with its settings resolved, and the identity computed from them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from assay.config import Project
from assay.engine.fingerprint import file_hash, fingerprint
from assay.engine.workflows import registry
from assay.engine.workflows.prompts import PromptFile
from assay.engine.workflows.workflow import Workflow, restored
from assay.errors import UsageError
from assay.hashing import digest
from assay.llm.messages import Json
from assay.llm.models import Catalog, Model, Target


@dataclass(frozen=True)
class Config:
    hash: str
    """Covers the settings, the prompts, the resolved models, the code and the snapshot."""
    settings_hash: str
    """Covers only the knobs that were changed from their defaults, so it outlives edits to the code."""
    workflow: str
    reference: str
    settings: Json
    """The changed knobs, with prompt files' contents: enough to build the workflow again."""
    snapshot: str | None = None
    targets: tuple[Target, ...] = field(default=(), compare=False)

    @property
    def model(self) -> str | None:
        model = self.settings.get("model")
        return model if isinstance(model, str) else None

    @property
    def knobs(self) -> dict[str, str]:
        """The changed knobs as they would be typed."""

        def typed(value: Any) -> str:
            if isinstance(value, dict) and value.keys() == {"path", "text"}:
                return str(value["path"])
            return value if isinstance(value, str) else json.dumps(value)

        return {name: typed(value) for name, value in self.settings.items()}

    @property
    def replayable(self) -> bool:
        """Whether its runs can be carried on from where they stopped, or from a fork."""
        return registry.is_replayable(self.reference)

    @property
    def has_a_file(self) -> bool:
        return "<locals>" not in self.reference and not self.reference.startswith("__main__:")

    def is_upgrade_of(self, earlier: "Config") -> bool:
        """Whether this is a built-in in which nothing but assay's own code can have changed."""
        return registry.is_built_in(self.reference) and self.settings_hash == earlier.settings_hash

    def rebuild(self, project: Project) -> Workflow[Any, Any]:
        if not self.has_a_file:
            raise UsageError(f"The workflow {self.workflow} is in no file of its own, so only its program can run it.")
        return restored(registry.load_workflow(self.reference, project), self.settings)


def identify(workflow: Workflow[Any, Any], project: Project, catalog: Catalog, snapshot: str | None = None) -> Config:
    targets: dict[str, Target] = {}

    def identity(value: Any) -> Any:
        if isinstance(value, Model):
            target = catalog.resolve(value)
            targets[target.name] = target
            return [target.name, target.identity()]
        if isinstance(value, PromptFile):
            return value.text
        return None

    def setting_identity(value: Any) -> Any:
        return file_hash(value) if isinstance(value, Path) and value.is_file() else identity(value)

    def restorable(value: Any) -> Any:
        if isinstance(value, PromptFile):
            return {"path": project.shorten(value.path), "text": value.text}
        return catalog.resolve(value).name if isinstance(value, Model) else None

    cls = type(workflow)
    name, reference = registry.name_and_reference(cls, project)
    knobs = dict(workflow)
    changed = {
        key: value
        for key, value in knobs.items()
        if key == "model" or value != cls.model_fields[key].get_default(call_default_factory=True)
    }
    # A digest sorts keys, but their order shows in a prompt or a schema.
    orders = [] if cls.__module__.startswith("assay.") else list(_unsorted_keys(list(knobs.values())))
    return Config(
        hash=digest(name, _as_json(knobs, setting_identity), fingerprint(cls, identity), snapshot, *orders),
        settings_hash=digest(name, _as_json(changed, setting_identity)),
        workflow=name,
        reference=reference,
        settings=_as_json(changed, restorable),
        snapshot=snapshot,
        targets=tuple(targets.values()),
    )


def _unsorted_keys(value: Any, place: str = "") -> Iterator[list[str]]:
    """Each dictionary in `value` whose keys are not in alphabetical order: its place, and then its keys."""
    if isinstance(value, dict) and (keys := list(map(str, value))) != sorted(keys):
        yield [place, *keys]
    if isinstance(value, BaseModel | dict | list | tuple):
        for name, item in enumerate(value) if isinstance(value, list | tuple) else dict(value).items():
            yield from _unsorted_keys(item, f"{place}/{name}")


def _as_json(value: Any, special: Callable[[Any], Any]) -> Any:
    if (converted := special(value)) is not None:
        return converted
    if isinstance(value, BaseModel | dict):
        return {str(key): _as_json(item, special) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [_as_json(item, special) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_as_json(item, special) for item in value), key=digest)
    return to_jsonable_python(value)
