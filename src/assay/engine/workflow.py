"""A workflow is typed settings and one async function."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, cast

from pydantic import BaseModel, TypeAdapter, ValidationError

from assay.errors import UsageError
from assay.llm.models import Model
from assay.validation import Strict, explained

if TYPE_CHECKING:
    from assay.engine.run import Run

In = TypeVar("In")
Out = TypeVar("Out")
W = TypeVar("W", bound="Workflow[Any, Any]")


@dataclass(frozen=True)
class Forecast:
    """One request that a run is expected to make."""

    model: Model
    words_in: int
    words_out: int
    shared_as: str | None = None
    """Equal for requests that variants will share on the same input, so that they are counted once."""


class Workflow(Strict, Generic[In, Out]):
    """Subclass this: the fields are its knobs.

    `execute` is run again from the top to resume. So it must learn everything from outside through
    `run`, and never from the clock, chance or a file.
    """

    _key_noun: ClassVar[str] = "knob"
    replayable: ClassVar[bool] = True
    """False if no journal can take it back to the middle of its work, as with an outside program."""
    distributable: ClassVar[bool] = True
    """False keeps its runs on the user's machine when a cluster is used. Its sub-runs still go to the workers."""

    @abstractmethod
    async def execute(self, run: "Run", input: In, /) -> Out: ...

    def forecast(self, input: In, /) -> Sequence[Forecast] | None:
        """The requests that a run will make. Without this there is no estimate until one has run."""
        return None

    @classmethod
    def configured(cls, knobs: Mapping[str, Any]) -> Self:
        """An instance from knobs as people type them: `none` clears one, and lists are JSON."""
        return restored(cls, {}, knobs)


def restored(workflow: type[W], settings: Mapping[str, Any], typed: Mapping[str, Any] | None = None) -> W:
    """An instance from stored `settings`, which are taken as they are, and any `typed` knobs on top of them."""
    typed = typed or {}
    values = {**settings, **{name: _parsed(workflow, name, text) for name, text in typed.items()}}
    with explained(plain_name(workflow)):
        try:
            return workflow.model_validate(values)
        except ValidationError as error:
            # A knob that cannot be cleared, or takes no JSON, may want the text itself.
            refused = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
            as_text = {name: text for name, text in typed.items() if name in refused and text is not values[name]}
            with suppress(ValidationError, UsageError):
                return workflow.model_validate(values | as_text)
            raise


def plain_name(workflow: type) -> str:
    """`DraftAndEdit` is draft_and_edit."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", workflow.__name__).lower()


def parse_knobs(assignments: Iterable[str]) -> dict[str, str]:
    knobs: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise UsageError(f"A knob is given as KEY=VALUE, not as '{assignment}'.")
        if knobs.setdefault(name, value) != value:
            raise UsageError(f"The knob {name} is given twice, as '{knobs[name]}' and '{value}'.")
    return knobs


def declared_types(workflow: type[Workflow[Any, Any]]) -> tuple[Any, Any]:
    """The `In` and `Out` that it subclasses `Workflow` with, through any generic classes in between."""
    taken, given = (Any if isinstance(arg, TypeVar) else arg for arg in _type_arguments(workflow))
    return taken, given


def _type_arguments(workflow: type[Workflow[Any, Any]]) -> list[Any]:
    if workflow is Workflow:
        return [In, Out]
    generic = workflow.__pydantic_generic_metadata__
    if origin := generic["origin"]:
        values = dict(zip(_type_variables(origin), generic["args"], strict=True))
        return [_substituted(arg, values) for arg in _type_arguments(cast("type[Workflow[Any, Any]]", origin))]
    inherited = (_type_arguments(base) for base in workflow.__bases__ if issubclass(base, Workflow))
    return min(inherited, key=lambda args: sum(isinstance(arg, TypeVar) for arg in args))


def _substituted(annotation: Any, values: Mapping[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return values.get(annotation, annotation)
    variables = _type_variables(annotation)
    if values.keys().isdisjoint(variables):
        return annotation
    return annotation[tuple(values.get(one, one) for one in variables)]


def _type_variables(annotation: Any) -> tuple[Any, ...]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation.__pydantic_generic_metadata__["parameters"]
    return getattr(annotation, "__parameters__", ())


@cache
def adapters(workflow: type[Workflow[Any, Any]]) -> tuple[TypeAdapter[Any], TypeAdapter[Any]]:
    """What turns its input, and its output, into JSON and back."""
    taken, given = declared_types(workflow)
    return TypeAdapter(taken), TypeAdapter(given)


def _parsed(workflow: type[Workflow[Any, Any]], name: str, value: Any) -> Any:
    field = workflow.model_fields.get(name)
    if not isinstance(value, str) or field is None or field.annotation is str:
        return value
    if value.lower() in {"none", "null"}:
        return None
    try:
        return json.loads(value) if value.startswith(("[", "{")) else value
    except ValueError:
        return value
