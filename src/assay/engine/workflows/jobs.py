"""A job is one workflow on one input. A task is the set of hooks that gives a family of jobs their meaning."""

import json
import pickle
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field, replace
from decimal import Decimal
from functools import cache
from os import SEEK_END
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Any, NamedTuple, Protocol, TypeVar, cast

from pydantic import BaseModel, TypeAdapter
from sqlalchemy import Connection

from assay.engine.workflows.configs import Config
from assay.engine.workflows.workflow import In, Out, RunContext, Workflow
from assay.errors import AssayError
from assay.llm.messages import Json, Outcome, Request

BYTES_IN_MEMORY = 2**20


@dataclass(frozen=True)
class Branch:
    """Run again, with one exchange's reply replaced by that of another call."""

    exchange_id: str
    call_id: str


@dataclass(frozen=True, slots=True)
class Job:
    """One workflow on one input."""

    workflow: Workflow[Any, Any]
    input: Any
    _: KW_ONLY
    replicate: int = 1
    label: str = ""
    task: "Task | None" = None
    subject: Json = field(default_factory=dict)
    """What the task knows about the input and the workflow must not, such as whose text is whose."""
    workspace: str | None = None
    staged: bool = True
    snapshot: str | None = None
    """The state of whatever the workflow reads, such as a research workspace. A batch pins one for all its jobs."""
    branch: Branch | None = None
    origin: Json = field(default_factory=dict)
    """Notes on what started it, kept with the run. They are no part of its identity."""
    cpus: float = 0
    """The cores that it keeps busy, if it does more than wait for models. A cluster schedules by this."""
    folders: tuple[str, ...] = ()
    """Folders of the project that it reads, which a cluster must ship."""


def input_of(job: Job) -> Any:
    return job.input.file.read(job.input.start) if isinstance(job.input, StoredInput) else job.input


def input_as_json(job: Job) -> str:
    return json.dumps(adapters(type(job.workflow)).input.dump_python(input_of(job), mode="json"))


@dataclass(frozen=True, slots=True)
class Planned:
    """A job with its identity."""

    job: Job
    config: Config
    key: str
    """Equal for jobs that are the same work."""
    source_id: str | None
    run_id: str = ""
    attempt: int = 1
    forecast_calls: int | None = None
    forecast_cost: Decimal | None = None
    unshared: Decimal = Decimal(1)
    """The part of that cost which no earlier job in its plan will have paid."""
    _input_json: str | None = None
    """Filled in by `opened`. Keeping it for every job of a large plan would take too much memory."""

    @property
    def input_json(self) -> str:
        return self._input_json or input_as_json(self.job)

    def opened(self) -> "Planned":
        """A copy that is ready to run. Its input is copied too, since replicates share one and a run may change it."""
        if self._input_json:
            return self
        given = input_of(self.job)
        with suppress(Exception):  # An input that cannot be copied, such as one with a lock in it, is shared.
            given = deepcopy(given)
        job = self.job if given is self.job.input else replace(self.job, input=given)
        return replace(self, job=job, _input_json=input_as_json(job))

    def context(self, executions: int) -> RunContext:
        job = self.job
        return RunContext(
            self.run_id, job.replicate, job.workspace, job.snapshot, job.staged, job.origin, executions, self.input_json
        )

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.job.label, self.source_id or self.config.workflow]))


@dataclass(frozen=True)
class Ending:
    """How a run ended, when it ended for good: with an output, or on a bad reply."""

    outcome: Outcome
    output: Any
    text: str = ""
    """The bad reply, if one ended the run."""
    detail: str | None = None


class Task(Protocol):
    """Registered under the entry point group `assay.tasks`, so that any run can be resumed by its id."""

    @property
    def name(self) -> str: ...

    def source_id(self, job: Job, config: Config) -> str:
        """The name under which the run's result competes."""

    def accept(self, output: Any) -> Any:
        """The output to keep. May raise `Malformed` or `Refused`."""

    def check_fork(self, connection: Connection, subject: Json, before: Request, after: Request) -> None:
        """Raise if an edit to one of the run's requests breaks the task's rules."""

    def record(self, connection: Connection, planned: Planned, ending: Ending) -> None:
        """Store the result, in the transaction that ends the run."""


def declared_types(workflow: type[Workflow[Any, Any]]) -> tuple[Any, Any]:
    """The `In` and `Out` that a workflow subclasses `Workflow` with, through any generic classes in between."""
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


class Adapters(NamedTuple):
    """What turns a workflow's input, and its output, into JSON and back."""

    input: TypeAdapter[Any]
    output: TypeAdapter[Any]


@cache
def adapters(workflow: type[Workflow[Any, Any]]) -> Adapters:
    return Adapters(*map(TypeAdapter, declared_types(workflow)))


@dataclass(frozen=True, slots=True)
class StoredInput:
    """Stands for a job's input, for as long as its `InputFile` is open."""

    file: "InputFile"
    start: int


class InputFile:
    """Keeps inputs in a temporary file until their runs begin, so that a batch's memory does not grow with them."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()

    def put(self, value: object) -> StoredInput:
        with self._lock:
            try:
                start = self._file.seek(0, SEEK_END)
                pickle.dump(value, self._file)
                self._file.flush()
            except OSError as error:
                raise AssayError(
                    f"Cannot keep this batch's inputs in {gettempdir()}: {error.strerror}. TMPDIR names another folder."
                ) from error
        return StoredInput(self, start)

    def read(self, start: int) -> Any:
        with self._lock:
            self._file.seek(start)
            return pickle.load(self._file)


@contextmanager
def open_input_file() -> Iterator[InputFile]:
    file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
    try:
        yield InputFile(file)
    finally:
        with suppress(OSError):  # On a full disk, closing tries the failed write again.
            file.close()
