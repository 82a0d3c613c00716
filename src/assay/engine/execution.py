"""One pass through a run's workflow, and the record of how it ended, however it ended."""

import asyncio
import heapq
import inspect
import json
import math
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from assay.engine.failures import BadReply, Malformed, StepFailed, Stopped, explain, gravest, steps_behind
from assay.engine.journal import history, runs
from assay.engine.journal.calls import Call, CallSpec, CallState, Reading, has_same_order, ordered_key, read, reply_key
from assay.engine.journal.history import Failures, History, Timing
from assay.engine.journal.runs import Claim, RunInfo, Status
from assay.engine.planning.plans import identify_job
from assay.engine.spending.budget import Account
from assay.engine.workflows.jobs import Ending, Job, Planned
from assay.engine.workflows.workflow import Lane, Run, Workflow, adapters, current_lane
from assay.errors import AssayError, StoreError, UsageError
from assay.hashing import digest
from assay.llm.messages import Outcome, Reply
from assay.llm.wire import WireRequest
from assay.money import total
from assay.store.columns import now

if TYPE_CHECKING:
    from assay.engine.lab import Session


class Conclusion(NamedTuple):
    run: RunInfo
    output: Any
    failure: BaseException | None


async def execute(session: "Session", planned: Planned, claim: Claim, *, retry_failed: bool) -> Conclusion:
    past = history.History()
    if claim.executions > 1 or planned.job.branch:
        past = await session.lab.database.fetch(
            partial(history.load, root_id=planned.run_id, branch=planned.job.branch)
        )
    current_lane.set(Lane())
    steps = Steps(session, planned, claim, past, retry_failed=retry_failed)
    try:
        return await Execution(session, steps).conclude(planned, prefix="")
    finally:
        steps.stop = Stopped("the run has ended")  # For any task that the workflow left behind.
        session.budget.close(steps.account)


class Execution:
    def __init__(self, session: "Session", steps: "Steps") -> None:
        self.lab = session.lab
        self.steps = steps
        self.session = session
        self._running: dict[str, Planned] = {}

    async def child(self, parent_id: str, step: str, workflow: Workflow[Any, Any], input: Any) -> Any:
        await self.steps.begin(step)
        root = self.steps.planned
        job = Job(
            workflow,
            input,
            replicate=root.job.replicate,
            label=step,
            workspace=root.job.workspace,
            staged=root.job.staged,
        )
        run_id = digest(parent_id, step)
        planned = replace(identify_job(job, self.lab.identify(workflow)).opened(), key=run_id, run_id=run_id)

        def start(connection: Connection) -> None:
            runs.save_config(connection, planned.config)
            runs.claim(connection, planned, self.session.owner_id, (parent_id, root.run_id))

        await self.steps.write(start)
        conclusion = await self.conclude(planned, prefix=f"{step}/")
        if conclusion.failure:
            raise conclusion.failure
        return conclusion.output

    async def keep(self, run_id: str, output: Any) -> None:
        so_far = adapters(type(self._running[run_id].job.workflow))[1].dump_python(output, mode="json")
        await self.steps.write(partial(runs.change, run_id=run_id, owner_id=self.session.owner_id, output=so_far))

    async def conclude(self, planned: Planned, prefix: str) -> Conclusion:
        self._running[planned.run_id] = planned
        ending: Ending | None = None
        error: BaseException | None = None
        try:
            ending = Ending(Outcome.COMPLETE, await self._output(planned, prefix))
        except (Exception, Stopped, asyncio.CancelledError, BaseExceptionGroup) as raised:
            error = self._cause(raised)
        if self.steps.stop and not isinstance(error, Stopped | asyncio.CancelledError):
            # Whatever the workflow made of a stop, its result is not the one that it would have had.
            error, ending = gravest([self.steps.stop, *filter(None, [error])]), None
        if isinstance(error, BadReply):
            ending = Ending(error.outcome, error.kept, error.text, error.detail)
        # The run is over either way: a cancellation now must not hide how it ended.
        run = await _uninterrupted(self._store(planned, prefix, ending, error))
        return Conclusion(run, ending and ending.output, error)

    async def _output(self, planned: Planned, prefix: str) -> Any:
        job = planned.job
        output = await job.workflow.execute(Run(self, planned.run_id, prefix), job.input)
        if not prefix:
            self.steps.check_fork_was_reached()
        output = adapters(type(job.workflow))[1].validate_python(output)
        try:
            return job.task.accept(output) if job.task else output
        except Malformed as error:
            raise BadReply("output", error.outcome, str(error), str(output)) from error

    @staticmethod
    def _cause(raised: BaseException) -> BaseException:
        task = asyncio.current_task()
        if isinstance(raised, asyncio.CancelledError) and task and not task.cancelling():
            return AssayError("the workflow awaited a task of its own that it had cancelled")
        return gravest([raised])

    async def _store(
        self, planned: Planned, prefix: str, ending: Ending | None, error: BaseException | None
    ) -> RunInfo:
        status = self._status(error)
        uses = await self.steps.uses(prefix, await_abandoned=ending is not None)
        answered = [use.call for use in uses if use.call.state is CallState.ANSWERED]
        flawed = {use.step for use in uses if not use.complete}
        flawed |= {step for step in self.steps.failures.steps | self.steps.flawed_subruns if step.startswith(prefix)}
        costs = [call.full_cost for call in answered]
        if not type(planned.job.workflow).replayable:
            flawed.clear()  # No reply of its stands, so there is none for `--retry-failed` to ask again.
            costs = [call.cost for call in answered]  # How well an outside program caches is part of its cost.
        result: dict[str, Any] = {
            "status": status,
            "outcome": ending.outcome if ending else Outcome.ERROR if status is Status.FAILED else None,
            "error": self.session.dispatcher.redact(explain(error)) if isinstance(error, Exception | Stopped) else None,
            "flaws": len(flawed) or int(status is Status.FAILED),
            "full_cost": total(costs),
        }
        changes = result | {"trace_hash": digest([call.id for call in answered]), "ended_at": now()}
        if ending and ending.output is not None:
            changes["output"] = adapters(type(planned.job.workflow))[1].dump_python(ending.output, mode="json")
        if not prefix:
            handled, to_retry = self.steps.failures.handled, set(steps_behind(error))
            changes["handled_failures"] = {step: failure for step, failure in handled.items() if step not in to_retry}

        def store(connection: Connection) -> None:
            runs.change(connection, planned.run_id, self.session.owner_id, **changes)
            if ending and planned.job.task:
                planned.job.task.record(connection, planned, ending)

        await self.lab.database.write(store)
        return RunInfo(
            planned.run_id, label=planned.label, source_id=planned.source_id, attempt=planned.attempt, **result
        )

    def _status(self, error: BaseException | None) -> Status:
        if isinstance(error, asyncio.CancelledError):
            return Status.STOPPED if self.session.fault else Status.INTERRUPTED
        return Status.STOPPED if isinstance(error, Stopped) else Status.FAILED if error else Status.DONE


async def _uninterrupted(work: Awaitable[RunInfo]) -> RunInfo:
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            continue
    return task.result()


if TYPE_CHECKING:
    from assay.engine.lab import Session

_CALLS_IF_UNFORECAST = 8

Parse = Callable[[Reply], Any]


@dataclass(frozen=True)
class Use:
    step: str
    call: Call
    complete: bool


@dataclass(frozen=True)
class Relayed:
    """The answer to `Run.relay`."""

    reply: Reply
    response: str
    """The provider's own form of the reply, as JSON text."""
    cost_usd: Decimal | None


class Steps:
    def __init__(
        self, session: "Session", planned: Planned, claim: Claim, past: History, *, retry_failed: bool
    ) -> None:
        self.planned = planned
        self.account = Account(planned.forecast_calls or _CALLS_IF_UNFORECAST)
        self.failures = FailureMemory(claim.handled_failures | past.inherited.failures)
        self.stop: Stopped | None = None
        self.flawed_subruns: set[str] = set()
        self.executions = claim.executions
        self._session = session
        self._past = past
        self._retry_failed = retry_failed
        self._clock = past.last_tick
        self._begun: set[str] = set()
        self._uses: list[Use] = []
        self._abandoned: list[CallSpec] = []
        self._relayed: dict[str, WireRequest] = {}
        self._replay_order = ReplayOrder()

    async def begin(self, step: str) -> int:
        """Returns the step's position among the run's."""
        if self.stop:
            raise self.stop
        if step in self._begun:
            raise UsageError(f"Two steps are named '{step}'. Give each its own name, or they would be one sample.")
        self._begun.add(step)
        position = self._tick()
        if self.failures.went_on():
            owner: dict[str, Any] = {"run_id": self.planned.run_id, "owner_id": self._session.owner_id}
            await self.write(partial(runs.change, **owner, handled_failures=dict(self.failures.handled)))
        if step in self.failures.handled:
            raise StepFailed(step, self.failures.handled[step][1])
        return position

    async def exchange(self, run_id: str, step: str, sent: WireRequest, parse: Parse, *, shared: bool) -> Any:
        _, reading = await self._exchange(run_id, step, sent, parse, shared=shared)
        if reading.outcome is not Outcome.COMPLETE:
            raise BadReply(step, reading.outcome, reading.detail or "", reading.reply.text)
        return reading.value

    async def relay(self, run_id: str, step: str, sent: WireRequest) -> Relayed:
        # An outside program's calls cannot be counted beforehand, so its claim on the cap lasts until it ends.
        self.account.calls_left = 2
        self._relayed[step] = sent
        try:
            call, reading = await self._exchange(run_id, step, sent, lambda reply: reply, shared=False)
        except Stopped as stop:
            stop.args = stop.args or (str(self._session.stopped_by or ""),)
            raise
        del self._relayed[step]
        return Relayed(reading.reply, call.response or "", call.cost)

    async def late_reply(self, step: str) -> Relayed | None:
        for use in await self.uses(step, await_abandoned=True):
            if use.step == step and step in self._relayed and (call := use.call).state is CallState.ANSWERED:
                reply = read(self._relayed[step], call, lambda reply: reply).reply
                return Relayed(reply, call.response or "", call.cost)
        return None

    async def _exchange(
        self, run_id: str, step: str, sent: WireRequest, parse: Parse, *, shared: bool
    ) -> tuple[Call, Reading]:
        position = await self.begin(step)
        order = CallSpec(sent, await self._key(step, sent, shared=shared), step, run_id, self.planned.run_id)
        replayed = self._past.replies.get(order.key)
        inherited = None if replayed else self._past.inherited.reply(order)
        call = replayed or inherited or await self._buy(order, parse)
        # After a worker is lost, its successor replays what this very command paid for.
        is_saving = inherited or (replayed and call.owner_id not in self._session.dispatcher.own_ids)
        if is_saving and call.state is CallState.ANSWERED:
            self._session.dispatcher.spend.add_saving("reuse", call.full_cost)
        await self._take_turn(step, is_new=not (replayed or inherited))

        async def commit(outcome: Outcome, detail: str | None) -> None:
            self._uses.append(Use(step, call, outcome is Outcome.COMPLETE))
            if not replayed:
                result: dict[str, Any] = {"call": call, "outcome": outcome, "detail": detail}
                await self.write(partial(history.add_exchange, order=order, timing=self._timing(position), **result))

        if call.state is not CallState.ANSWERED:
            await commit(Outcome.ERROR, call.error)
            raise self._failed(step, position, call.error or "no reply")
        try:
            reading = read(sent, call, parse)
        except Exception as bug:
            await commit(Outcome.MALFORMED, f"the parser raised {bug!r}")
            raise
        await commit(reading.outcome, reading.detail)
        if reading.outcome is Outcome.COMPLETE and reading.detail:
            self._session.notify(f"At {sent.target.name}, a server may have cut a prompt; its trace gives the sizes.")
        return call, reading

    async def observe(self, step: str, action: Callable[[], Any]) -> Any:
        position = await self.begin(step)
        for known in (self._past.observations, self._past.inherited.observations):
            if step in known:
                value = known[step]
                await self._take_turn(step, is_new=False)
                break
        else:
            value = await self._act(step, position, action)
            await self._take_turn(step, is_new=True)
        if step not in self._past.observations:
            timing = self._timing(position)
            await self.write(
                partial(history.add_observation, root_id=self.planned.run_id, step=step, timing=timing, value=value)
            )
        return value

    def check_fork_was_reached(self) -> None:
        inherited = self._past.inherited
        if inherited.fork_step and inherited.fork_step not in self._begun:
            raise inherited.missed("no longer reaches that step")

    async def uses(self, prefix: str, *, await_abandoned: bool) -> list[Use]:
        """The calls behind the steps under `prefix`. One that the workflow stopped waiting for still cost money."""
        uses = [use for use in self._uses if use.step.startswith(prefix)]
        for order in self._abandoned if await_abandoned else ():
            if order.step.startswith(prefix) and (call := await self._session.dispatcher.recorded(order.key)):
                uses.append(Use(order.step, call, complete=False))
        return sorted(uses, key=lambda use: use.step)

    async def write(self, change: Callable[[Connection], None]) -> None:
        """Only for as long as this command holds the run."""

        def while_held(connection: Connection) -> None:
            runs.check_held(connection, self.planned.run_id, self._session.owner_id)
            change(connection)

        with self._noting_stops():
            await self._session.lab.database.write(while_held)

    async def _key(self, step: str, sent: WireRequest, *, shared: bool) -> str:
        parents = self._past.inherited.keys_so_far.get(step)
        if not shared:  # Such a reply has its run in its key, so a branch takes its parent's key.
            return parents or reply_key(step, sent, [self.planned.run_id, self.executions])
        plain = reply_key(step, sent, self.planned.job.replicate)
        ordered = ordered_key(plain, sent)
        if plain in (ordered, parents) or plain in self._past.replies:
            return plain
        with self._noting_stops():
            was_bought = await self._session.lab.database.fetch(partial(has_same_order, key=plain, request=sent))
        return plain if was_bought else ordered

    async def _buy(self, order: CallSpec, parse: Parse) -> Call:
        def is_bad(call: Call) -> bool:
            return read(order.request, call, parse).outcome is not Outcome.COMPLETE

        session, ask_again = self._session, is_bad if self._retry_failed else None
        try:
            with self._noting_stops():
                return await session.dispatcher.answer(order, self.account, ask_again, retrying=session.retry_failed)
        except asyncio.CancelledError:
            self._abandoned.append(order)
            raise

    async def _act(self, step: str, position: int, action: Callable[[], Any]) -> Any:
        redact = self._session.dispatcher.redact
        try:
            result = action()
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            raise self._failed(step, position, redact(explain(error))) from error
        # Through JSON even the first time, so that a replay sees the same value.
        return json.loads(redact(json.dumps(to_jsonable_python(result))))

    async def _take_turn(self, step: str, *, is_new: bool) -> None:
        if self._past.endings:
            await self._replay_order.wait(math.inf if is_new else self._past.endings.get(step, math.inf))

    def _timing(self, position: int) -> Timing:
        return Timing(position, self._tick(), current_lane.get().path)

    def _tick(self) -> int:
        self._clock += 1
        return self._clock

    def _failed(self, step: str, position: int, detail: str) -> StepFailed:
        self.failures.add(step, position, detail)
        return StepFailed(step, detail)

    @contextmanager
    def _noting_stops(self) -> Iterator[None]:
        try:
            yield
        except Stopped as stop:
            self.stop = stop
            raise
        except StoreError as error:
            self._session.halt(error)  # Nothing may be bought that cannot be recorded.
            self.stop = Stopped(str(error))
            raise self.stop from error


_TICKS_TO_SETTLE = 20


class FailureMemory:
    """A failure that the workflow went on from is repeated on replay, so that later requests stay the same.

    Any other is tried again. The sign of going on is that another step begins.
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


class ReplayOrder:
    """Lets replayed steps end in the order that they first did, for a workflow that takes them as they come."""

    def __init__(self) -> None:
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = count()
        self._turning: asyncio.Task[None] | None = None

    async def wait(self, turn: float) -> None:
        released = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (turn, next(self._arrivals), released))
        if self._turning is None or self._turning.done():
            self._turning = asyncio.create_task(self._turn())
        await released

    async def _turn(self) -> None:
        while self._waiting:
            # Time for the step just released to lead to the next, which may have ended earlier than those waiting.
            for _ in range(_TICKS_TO_SETTLE):
                await asyncio.sleep(0)
            *_, released = heapq.heappop(self._waiting)
            if not released.done():
                released.set_result(None)
