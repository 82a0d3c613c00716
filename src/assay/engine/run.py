"""The handle through which a workflow reaches models and the world."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from sqlalchemy import Connection

from assay.engine import lanes
from assay.engine.failures import BadReply, gravest, steps_behind
from assay.engine.prompts import Prompt
from assay.engine.steps import Relayed
from assay.engine.wallet import RunBudget
from assay.engine.workflow import Workflow
from assay.errors import UsageError
from assay.hashing import digest
from assay.llm.messages import Json, Reply, Request
from assay.llm.models import Model
from assay.llm.wire import WireRequest
from assay.text import storable

if TYPE_CHECKING:
    from assay.engine.execution import Execution

T = TypeVar("T")
In = TypeVar("In")


@dataclass(frozen=True)
class RunContext:
    """What a run was started with, besides its input. It has no label and no subject, so a judge stays blind."""

    root_id: str
    """The id of the outermost run. In a child run, this differs from `run.id`."""
    workspace: str | None
    snapshot: str | None
    staged: bool
    origin: Json
    executions: int
    """How many times the run has been started, this time included."""


class Run:
    """Every step has a name that is unique within its run, and is recorded before its result returns.

    A step raises `BadReply` if the reply is truncated, refused or malformed, and `StepFailed` if
    there is none.
    """

    def __init__(self, execution: "Execution", run_id: str, prefix: str) -> None:
        self.id = run_id
        self._execution = execution
        self._prefix = prefix

    @property
    def replicate(self) -> int:
        return self._execution.steps.planned.job.replicate

    @property
    def context(self) -> RunContext:
        steps = self._execution.steps
        job = steps.planned.job
        return RunContext(steps.planned.run_id, job.workspace, job.snapshot, job.staged, job.origin, steps.executions)

    @property
    def budget(self) -> RunBudget:
        return RunBudget(self._execution.session.wallet, self._execution.steps.account)

    def scope(self, name: str) -> "Run":
        """The same run, with `name/` before the name of each step."""
        return Run(self._execution, self.id, f"{self._path(name)}/")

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
        self,
        step: str,
        model: Model,
        request: Request,
        *,
        parse: Callable[[Reply], Any] = lambda reply: reply,
        shared: bool = True,
    ) -> Any:
        """Send a whole request: a conversation, tools or a schema.

        With `shared=False` the reply is recorded but never reused, not even when this run resumes.
        """
        sent = WireRequest.of(self._execution.lab.catalog.resolve(model), request)
        return await self._execution.steps.exchange(self.id, self._path(step), sent, parse, shared=shared)

    async def relay(self, step: str, request: WireRequest) -> Relayed:
        """Send a request that is already in a provider's format, such as an outside program's.

        The reply is recorded but never reused. It is returned however it ended, so this raises no `BadReply`.
        """
        return await self._execution.steps.relay(self.id, self._path(step), request)

    async def late_reply(self, step: str) -> Relayed | None:
        """Wait for the reply to a `relay` that was cancelled. None if its request was not answered."""
        return await self._execution.steps.late_reply(self._path(step))

    async def step(self, step: str, action: Callable[[], Any]) -> Any:
        """Call `action` once, and return its result as JSON data; a replay gets the same without the call.

        A crash just after `action` repeats it, so an effect should be idempotent: key it by the
        run's `id` and the step's name.
        """
        return await self._execution.steps.observe(self._path(step), action)

    def step_id(self, step: str) -> str:
        """An id for what a step makes. It is safe in a prompt: replays, branches and variants get the same."""
        planned = self._execution.steps.planned
        return digest(planned.input_json, planned.job.replicate, planned.job.snapshot, self._path(step))

    async def child(self, step: str, workflow: Workflow[In, T], input: In) -> T:
        """Run another workflow as a run of its own, inside this one and under the same cap."""
        output: T = await self._execution.child(self.id, self._path(step), workflow, input)
        return output

    async def gather(self, steps: Iterable[Awaitable[T]]) -> list[T]:
        """Run steps at once. If one fails the others still finish, as they are being paid for."""
        failures = self._execution.steps.failures

        async def outcome(step: Awaitable[T], lane: lanes.Lane) -> tuple[list[T], list[BaseException]]:
            lanes.current.set(lane)
            try:
                return [await step], []
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                failures.withhold(steps_behind(error))
                return [], [error]

        parts = list(steps)
        outcomes = await asyncio.gather(*map(outcome, parts, lanes.current.get().split(len(parts))))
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
        self._execution.session.notify(message)

    def redact(self, text: str) -> str:
        """`text` without any of the project's API keys."""
        return self._execution.session.door.redact(text)

    async def keep(self, output: Any) -> None:
        """Store `output` as the run's output so far, so that its trace has it however the run ends."""
        await self._execution.keep(self.id, output)

    async def write(self, change: Callable[[Connection], None]) -> None:
        """Commit `change` to the lab's database, unless another command has taken the run over.

        This is not a step. A replay calls `change` again, so it must be idempotent.
        """
        await self._execution.steps.write(change)

    async def deliver(self, folder: Path) -> None:
        """On a cluster, copy a folder that the run made inside the project back to the user's machine."""
        await self._execution.session.deliver(folder)

    def _path(self, step: str) -> str:
        if not isinstance(step, str) or not step.strip():
            raise UsageError(f"A step needs a name, and was given {step!r}.")
        return self._prefix + storable(step)
