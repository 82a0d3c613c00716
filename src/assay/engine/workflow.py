"""A workflow is typed settings and one async function."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from pydantic import TypeAdapter

from assay.errors import UsageError
from assay.llm.model import Model
from assay.validation import Strict, explained

if TYPE_CHECKING:
    from assay.engine.run import Run

In = TypeVar("In")
Out = TypeVar("Out")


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
    _replayable: ClassVar[bool] = True
    """False if no journal can take it back to the middle of its work, as with an outside program."""

    @abstractmethod
    async def execute(self, run: "Run", input: In, /) -> Out: ...

    def forecast(self, input: In, /) -> Sequence[Forecast] | None:
        """The requests that a run will make. Without this there is no estimate until one has run."""
        return None

    @classmethod
    def configured(cls, knobs: Mapping[str, Any]) -> Self:
        """An instance from knobs as people type them: `none` clears one, and lists are JSON."""
        with explained(plain_name(cls)):
            return cls.model_validate({name: _typed(cls, name, value) for name, value in knobs.items()})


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
    """The `In` and `Out` that it subclasses `Workflow` with."""
    for base in workflow.__mro__:
        generic = getattr(base, "__pydantic_generic_metadata__", {})
        if generic.get("origin") is Workflow:
            taken, given = (Any if isinstance(arg, TypeVar) else arg for arg in generic["args"])
            return taken, given
    return Any, Any


@cache
def adapters(workflow: type[Workflow[Any, Any]]) -> tuple[TypeAdapter[Any], TypeAdapter[Any]]:
    """What turns its input, and its output, into JSON and back."""
    taken, given = declared_types(workflow)
    return TypeAdapter(taken), TypeAdapter(given)


def _typed(workflow: type[Workflow[Any, Any]], name: str, value: Any) -> Any:
    field = workflow.model_fields.get(name)
    if not isinstance(value, str) or field is None or field.annotation is str:
        return value
    if value.lower() in {"none", "null"}:
        return None
    try:
        return json.loads(value) if value.startswith(("[", "{")) else value
    except ValueError:
        return value
