"""A workflow is typed settings and one async function. The function takes its steps through a `Run`."""

import asyncio
import json
import re
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, overload

from pydantic import ValidationError
from sqlalchemy import Connection

from assay.config import Project
from assay.engine.failures import BadReply, gravest, steps_behind
from assay.engine.spending.budget import RunBudget
from assay.engine.workflows.prompts import Prompt
from assay.errors import UsageError
from assay.hashing import digest
from assay.llm.messages import Json, Reply, Request
from assay.llm.models import Catalog, Model
from assay.llm.wire import WireRequest
from assay.store.database import Database
from assay.text import storable
from assay.validation import Strict, explained

T = TypeVar("T")
In = TypeVar("In")
Out = TypeVar("Out")
W = TypeVar("W", bound="Workflow[Any, Any]")

Parse = Callable[[Reply], Any]
Failures = dict[str, tuple[int, str]]
"""By step: its position in the run, and why it failed."""


@dataclass(frozen=True)
class Forecast:
    """One request that a run is expected to make."""

    model: Model
    words_in: int
    words_out: int
    shared_as: str | None = None
    """Equal for requests that variants will share on the same input, so that they are counted once."""
    reads_snapshot: bool = False
    """It also holds the workflow's `words_in_snapshot`."""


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


@dataclass(frozen=True)
class RunContext:
    """What a run was started with. It has no label and no subject, so that a judge stays blind."""

    root_id: str
    """The id of the outermost run. In a child run, this differs from `run.id`."""
    replicate: int
    workspace: str | None
    snapshot: str | None
    staged: bool
    origin: Json
    executions: int
    """How many times the run has been started, this time included."""
    _input_json: str = field(repr=False)


@dataclass(frozen=True)
class Relayed:
    """The answer to `Run.relay`."""

    reply: Reply
    response: str
    """The provider's own form of the reply, as JSON text."""
    cost_usd: Decimal | None


@dataclass
class Lane:
    """One part of a `run.gather`. A branch goes by lanes to tell which steps its fork cannot affect."""

    path: list[list[int]] = field(default_factory=list)
    """For each gather that it is inside: which gather, and which part of it."""
    gathers: int = 0

    def split(self, parts: int) -> list["Lane"]:
        self.gathers += 1
        return [Lane([*self.path, [self.gathers, part]]) for part in range(parts)]


current_lane: ContextVar[Lane] = ContextVar("lane")


class FailureMemory:
    """Tells the failed steps that a workflow handled from those that ended it.

    A failure counts as handled once another step has begun after it. A replay repeats a handled failure, so that
    the later requests stay the same, and tries any other step again.
    """

    def __init__(self, handled: Failures) -> None:
        self.handled = dict(handled)
        self._latest: Failures = {}
        self._delivered: set[str] = set()

    @property
    def steps(self) -> set[str]:
        return {*self.handled, *self._latest}

    def add(self, step: str, position: int, detail: str) -> None:
        self._latest[step] = (position, detail)
        self._delivered.add(step)

    def withhold(self, steps: Iterable[str]) -> None:
        """These are waiting for their siblings to finish, so the workflow cannot have gone on from them."""
        self._delivered.difference_update(steps)

    def deliver(self, steps: Iterable[str]) -> None:
        self._delivered.update(self._latest.keys() & steps)

    def went_on(self) -> bool:
        """Call as a step begins. Says whether `handled` grew."""
        newly_handled = {step: self._latest.pop(step) for step in self._delivered}
        self._delivered.clear()
        self.handled |= newly_handled
        return bool(newly_handled)


class Resources(Protocol):
    """The parts of a `Lab` that the engine's lower layers use."""

    project: Project
    catalog: Catalog
    database: Database


class Steps(Protocol):
    """The work behind a `Run`, whose own methods say what each of these means. `Execution` is the real one."""

    lab: Resources
    context: RunContext
    budget: RunBudget
    failures: FailureMemory

    async def exchange(self, run_id: str, step: str, sent: WireRequest, parse: Parse, *, shared: bool) -> Any: ...
    async def relay(self, run_id: str, step: str, sent: WireRequest) -> Relayed: ...
    async def late_reply(self, step: str) -> Relayed | None: ...
    async def observe(self, step: str, action: Callable[[], Any]) -> Any: ...
    async def child(self, parent_id: str, step: str, workflow: Workflow[Any, Any], input: Any) -> Any: ...
    async def keep(self, run_id: str, output: Any) -> None: ...
    async def write(self, change: Callable[[Connection], None]) -> None: ...
    async def deliver(self, folder: Path) -> None: ...
    def notify(self, message: str) -> None: ...
    def redact(self, text: str) -> str: ...


class Run:
    """The handle through which a workflow reaches models and the world.

    Every step has a name that is unique within its run, and is recorded before its result returns.

    A step raises `BadReply` if the reply is truncated, refused or malformed, and `StepFailed` if
    there is none.

    Concurrent steps are replayed in the order that they first ended. A timeout of your own is not replayed: the
    reply that you stopped waiting for is paid for, and a resumed run gets it at once.
    """

    def __init__(self, steps: Steps, run_id: str, prefix: str) -> None:
        self.id = run_id
        self._steps = steps
        self._prefix = prefix

    @property
    def replicate(self) -> int:
        return self.context.replicate

    @property
    def context(self) -> RunContext:
        return self._steps.context

    @property
    def budget(self) -> RunBudget:
        return self._steps.budget

    def scope(self, name: str) -> "Run":
        """The same run, with `name/` before the name of each step."""
        return Run(self._steps, self.id, f"{self._path(name)}/")

    async def ask(self, step: str, model: Model, prompt: Prompt[T], /, **values: Any) -> T:
        """Fill in the prompt, send it, and return the parsed answer."""
        return await self.send(step, model, prompt.request(values), parse=lambda reply: prompt.parse(reply.text))

    @overload
    async def send(self, step: str, model: Model, request: Request, *, shared: bool = True) -> Reply: ...

    @overload
    async def send(
        self, step: str, model: Model, request: Request, *, parse: Callable[[Reply], T], shared: bool = True
    ) -> T: ...

    async def send(
        self, step: str, model: Model, request: Request, *, parse: Parse = lambda reply: reply, shared: bool = True
    ) -> Any:
        """Send a whole request: a conversation, tools or a schema.

        With `shared=False` the reply is recorded but never reused, not even when this run resumes.
        """
        sent = WireRequest.of(self._steps.lab.catalog.resolve(model), request)
        return await self._steps.exchange(self.id, self._path(step), sent, parse, shared=shared)

    async def relay(self, step: str, request: WireRequest) -> Relayed:
        """Send a request that is already in a provider's format, such as an outside program's.

        The reply is recorded but never reused. It is returned however it ended, so this raises no `BadReply`.
        """
        return await self._steps.relay(self.id, self._path(step), request)

    async def late_reply(self, step: str) -> Relayed | None:
        """Wait for the reply to a `relay` that was cancelled. None if its request was not answered."""
        return await self._steps.late_reply(self._path(step))

    async def step(self, step: str, action: Callable[[], Any]) -> Any:
        """Call `action` once, and return its result as JSON data; a replay gets the same without the call.

        A crash just after `action` repeats it, so an effect should be idempotent: key it by the
        run's `id` and the step's name.
        """
        return await self._steps.observe(self._path(step), action)

    def step_id(self, step: str) -> str:
        """An id for what a step makes. It is safe in a prompt: replays, branches and variants get the same."""
        return digest(self.context._input_json, self.replicate, self.context.snapshot, self._path(step))

    async def child(self, step: str, workflow: Workflow[In, T], input: In) -> T:
        """Run another workflow as a run of its own, inside this one and under the same cap."""
        output: T = await self._steps.child(self.id, self._path(step), workflow, input)
        return output

    async def gather(self, steps: Iterable[Awaitable[T]]) -> list[T]:
        """Run steps at once. If one fails the others still finish, as they are being paid for."""
        failures = self._steps.failures

        async def outcome(step: Awaitable[T], lane: Lane) -> tuple[list[T], list[BaseException]]:
            current_lane.set(lane)
            try:
                return [await step], []
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                failures.withhold(steps_behind(error))
                return [], [error]

        parts = list(steps)
        outcomes = await asyncio.gather(*map(outcome, parts, current_lane.get().split(len(parts))))
        if errors := [error for _, failed in outcomes for error in failed]:
            error = gravest(errors)
            failures.deliver(steps_behind(error))
            raise error
        return [value for values, _ in outcomes for value in values]

    @staticmethod
    async def optional(step: Awaitable[T]) -> T | None:
        """The step's result, or None after a bad reply. An outage still fails the run, to be retried."""
        try:
            return await step
        except BadReply:
            return None

    def notify(self, message: str) -> None:
        """Tell the user something. A command shows each message once, however many of its runs give it."""
        self._steps.notify(message)

    def redact(self, text: str) -> str:
        """`text` without any of the project's API keys."""
        return self._steps.redact(text)

    async def keep(self, output: Any) -> None:
        """Store `output` as the run's output so far, so that its trace has it however the run ends."""
        await self._steps.keep(self.id, output)

    async def write(self, change: Callable[[Connection], None]) -> None:
        """Commit `change` to the lab's database, unless another command has taken the run over.

        This is not a step. A replay calls `change` again, so it must be idempotent.
        """
        await self._steps.write(change)

    async def deliver(self, folder: Path) -> None:
        """On a cluster, copy a folder that the run made inside the project back to the user's machine."""
        await self._steps.deliver(folder)

    def _path(self, step: str) -> str:
        if not isinstance(step, str) or not step.strip():
            raise UsageError(f"A step needs a name, and was given {step!r}.")
        return self._prefix + storable(step)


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
