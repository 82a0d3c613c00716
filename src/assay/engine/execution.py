"""One pass through a run's workflow.

Each step is replayed if the journal has it, and is otherwise done and recorded before its result returns.
How the run ended is recorded however it ended. A child run shares its parent's `Execution`.
"""

import asyncio
import heapq
import inspect
import json
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from assay.engine.dispatch.dispatcher import Dispatcher
from assay.engine.failures import BadReply, Malformed, StepFailed, Stopped, explain, gravest, steps_behind
from assay.engine.journal import calls, history, runs
from assay.engine.journal.calls import Call, CallSpec, CallState, Reading, read
from assay.engine.journal.runs import Claim, RunInfo, Status
from assay.engine.planning.plans import identify_job
from assay.engine.spending.budget import Account, Budget, RunBudget
from assay.engine.workflows.configs import identify
from assay.engine.workflows.jobs import Ending, Job, Planned, adapters
from assay.engine.workflows.workflow import FailureMemory, Lane, Parse, Relayed, Resources, Run, Workflow, current_lane
from assay.errors import AssayError, StoreError, UsageError
from assay.hashing import digest
from assay.llm.messages import Outcome
from assay.llm.wire import WireRequest
from assay.money import total
from assay.store.sql import now

_CALLS_IF_UNFORECAST = 8
_TICKS_TO_SETTLE = 20


class Host(Protocol):
    """What a run needs of the `Session` that it is in."""

    owner_id: str
    budget: Budget
    dispatcher: Dispatcher
    fault: AssayError | None
    retry_failed: bool

    @property
    def stopped_by(self) -> AssayError | None: ...
    async def deliver(self, folder: Path) -> None: ...
    def halt(self, fault: AssayError) -> None: ...
    def notify(self, message: str) -> None: ...


class EndedRun(NamedTuple):
    """A run that has ended, with the exception that ended it, if one did."""

    run: RunInfo
    failure: BaseException | None = None


class _Use(NamedTuple):
    """A call that one of the run's steps used, and whether its reply was complete."""

    step: str
    call: Call
    complete: bool


class Execution:
    """The `Steps` of a real run. The methods that a `Run` calls come first."""

    def __init__(self, lab: Resources, session: Host, planned: Planned, claim: Claim, *, retry_failed: bool) -> None:
        self.lab = lab
        self.session = session
        self.planned = planned
        self.context = planned.context(claim.executions)
        self._account = Account(planned.forecast_calls or _CALLS_IF_UNFORECAST)
        self.budget = RunBudget(session.budget, self._account)
        self.failures = FailureMemory(claim.handled_failures)
        self.deliver, self.notify, self.redact = session.deliver, session.notify, session.dispatcher.redact
        self.flawed_subruns: set[str] = set()
        self._retry_failed = retry_failed
        self._past = history.History()
        self._replay_order = _ReplayOrder()
        self._stop: Stopped | None = None
        self._clock = 0
        self._begun: set[str] = set()
        self._uses: list[_Use] = []
        self._abandoned: list[CallSpec] = []
        self._relaying: dict[str, WireRequest] = {}
        self._workflows: dict[str, type[Workflow[Any, Any]]] = {}

    async def run(self) -> EndedRun:
        job = self.planned.job
        if self.context.executions > 1 or job.branch:
            self._past = await self.lab.database.fetch(
                partial(history.load, root_id=self.planned.run_id, branch=job.branch)
            )
            self._clock = max([0, *self._past.endings.values(), *self._past.inherited.endings.values()])
            self.failures.handled |= self._past.inherited.failures
        current_lane.set(Lane())
        try:
            return (await self._run_workflow(self.planned, prefix=""))[0]
        finally:
            self._stop = Stopped("the run has ended")  # For any task that the workflow left behind.
            self.budget.release()

    async def exchange(self, run_id: str, step: str, sent: WireRequest, parse: Parse, *, shared: bool) -> Any:
        _, reading = await self._exchange(run_id, step, sent, parse, shared=shared)
        if reading.outcome is not Outcome.COMPLETE:
            raise BadReply(step, reading.outcome, reading.detail or "", reading.reply.text)
        return reading.value

    async def relay(self, run_id: str, step: str, sent: WireRequest) -> Relayed:
        # An outside program's calls cannot be counted beforehand, so its claim on the cap lasts until it ends.
        self._account.calls_left = 2
        self._relaying[step] = sent
        try:
            call, reading = await self._exchange(run_id, step, sent, lambda reply: reply, shared=False)
        except Stopped as stop:
            stop.args = stop.args or (str(self.session.stopped_by or ""),)
            raise
        del self._relaying[step]
        return Relayed(reading.reply, call.response or "", call.cost)

    async def late_reply(self, step: str) -> Relayed | None:
        for use in await self._uses_under(step, await_abandoned=True) if step in self._relaying else ():
            if use.step == step and use.call.state is CallState.ANSWERED:
                return Relayed(read(self._relaying[step], use.call).reply, use.call.response or "", use.call.cost)
        return None

    async def observe(self, step: str, action: Callable[[], Any]) -> Any:
        position = await self._begin(step)
        own, inherited = self._past.observations, self._past.inherited.observations
        known = own if step in own else inherited
        value = known[step] if step in known else await self._act(step, position, action)
        await self._take_turn(step, is_new=step not in known)
        if step not in own:
            facts = {"root_id": self.planned.run_id, "step": step, "value": value, **self._timing(position)}
            await self.write(partial(history.add_observation, row=facts))
        return value

    async def child(self, parent_id: str, step: str, workflow: Workflow[Any, Any], input: Any) -> Any:
        await self._begin(step)
        root, run_id = self.context, digest(parent_id, step)
        job = Job(workflow, input, replicate=root.replicate, label=step, workspace=root.workspace, staged=root.staged)
        config = identify(workflow, self.lab.project, self.lab.catalog)
        planned = replace(identify_job(job, config).opened(), key=run_id, run_id=run_id)

        def start(connection: Connection) -> None:
            runs.save_configs(connection, [config])
            runs.claim(connection, planned, self.session.owner_id, (parent_id, root.root_id))

        await self.write(start)
        ended, output = await self._run_workflow(planned, prefix=f"{step}/")
        if ended.failure:
            raise ended.failure
        return output

    async def keep(self, run_id: str, output: Any) -> None:
        await self._change(run_id, output=self._as_json(run_id, output))

    async def write(self, change: Callable[[Connection], None]) -> None:
        def while_held(connection: Connection) -> None:
            runs.check_held(connection, self.planned.run_id, self.session.owner_id)
            change(connection)

        with self._noting_stops():
            await self.lab.database.write(while_held)

    # One step.

    async def _begin(self, step: str) -> int:
        """Returns the step's position in the run."""
        if self._stop:
            raise self._stop
        if step in self._begun:
            raise UsageError(f"Two steps are named '{step}'. Give each its own name, or they would be one sample.")
        self._begun.add(step)
        position = self._tick()
        if self.failures.went_on():
            await self._change(self.planned.run_id, handled_failures=dict(self.failures.handled))
        if step in self.failures.handled:
            raise StepFailed(step, self.failures.handled[step][1])
        return position

    async def _exchange(
        self, run_id: str, step: str, sent: WireRequest, parse: Parse, *, shared: bool
    ) -> tuple[Call, Reading]:
        position, dispatcher = await self._begin(step), self.session.dispatcher
        spec = CallSpec(sent, await self._key(step, sent, shared=shared), step, run_id, self.planned.run_id)
        replayed = self._past.replies.get(spec.key)
        inherited = self._past.inherited.reply(spec) if self.planned.job.branch and not replayed else None
        call = replayed or inherited or await self._buy(spec, parse)
        # A reply that this command paid for is no saving, even when a worker replays it for one that was lost.
        is_saving = inherited or (replayed and call.owner_id not in dispatcher.own_ids)
        if is_saving and call.state is CallState.ANSWERED:
            dispatcher.spend.add_saving("reuse", call.full_cost)
        await self._take_turn(step, is_new=not (replayed or inherited))

        async def commit(outcome: Outcome, detail: str | None) -> None:
            self._uses.append(_Use(step, call, outcome is Outcome.COMPLETE))
            if not replayed:
                facts = {"call_id": call.id, "outcome": outcome, "detail": detail, **self._timing(position)}
                await self.write(partial(calls.add_exchange, spec=spec, facts=facts))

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
            self.notify(f"At {sent.target.name}, a server may have cut a prompt; its trace gives the sizes.")
        return call, reading

    async def _key(self, step: str, sent: WireRequest, *, shared: bool) -> str:
        """The key under which the journal has this request's reply, or will have it."""
        parents_key = self._past.inherited.keys_so_far.get(step)
        if not shared:  # Such a reply has its run in its key, so a branch takes its parent's key.
            return parents_key or calls.reply_key(step, sent, [self.planned.run_id, self.context.executions])
        plain = calls.reply_key(step, sent, self.context.replicate)
        ordered = calls.ordered_key(plain, sent)
        if plain in (ordered, parents_key) or plain in self._past.replies:
            return plain
        with self._noting_stops():
            was_bought = await self.lab.database.fetch(partial(calls.has_same_order, key=plain, request=sent))
        return plain if was_bought else ordered

    async def _buy(self, spec: CallSpec, parse: Parse) -> Call:
        def is_bad(call: Call) -> bool:
            return read(spec.request, call, parse).outcome is not Outcome.COMPLETE

        session, ask_again = self.session, is_bad if self._retry_failed else None
        try:
            with self._noting_stops():
                return await session.dispatcher.answer(spec, self._account, ask_again, retrying=session.retry_failed)
        except asyncio.CancelledError:
            self._abandoned.append(spec)
            raise

    async def _act(self, step: str, position: int, action: Callable[[], Any]) -> Any:
        try:
            result = action()
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            raise self._failed(step, position, self.redact(explain(error))) from error
        # Through JSON even the first time, so that a replay sees the same value.
        return json.loads(self.redact(json.dumps(to_jsonable_python(result))))

    async def _take_turn(self, step: str, *, is_new: bool) -> None:
        """On a replay, wait for the steps that ended before this one did. New steps come after them all."""
        if self._past.endings:
            await self._replay_order.wait(math.inf if is_new else self._past.endings.get(step, math.inf))

    async def _change(self, run_id: str, **changes: Any) -> None:
        await self.write(partial(runs.change, run_id=run_id, owner_id=self.session.owner_id, **changes))

    def _timing(self, position: int) -> dict[str, Any]:
        return {"position": position, "ending": self._tick(), "lane": current_lane.get().path}

    def _tick(self) -> int:
        self._clock += 1
        return self._clock

    def _failed(self, step: str, position: int, detail: str) -> StepFailed:
        self.failures.add(step, position, detail)
        return StepFailed(step, detail)

    @contextmanager
    def _noting_stops(self) -> Iterator[None]:
        """Remembers a stop, so that the run ends as stopped even if the workflow catches the exception."""
        try:
            yield
        except Stopped as stop:
            self._stop = stop
            raise
        except StoreError as error:
            self.session.halt(error)  # Nothing may be bought that cannot be recorded.
            self._stop = Stopped(str(error))
            raise self._stop from error

    # A whole run, or a child run, whose steps' names start with `prefix`.

    async def _run_workflow(self, planned: Planned, prefix: str) -> tuple[EndedRun, Any]:
        """Runs the workflow and records its end. Returns how it ended, and its output."""
        ending: Ending | None = None
        error: BaseException | None = None
        try:
            ending = Ending(Outcome.COMPLETE, await self._output(planned, prefix))
        except (Exception, Stopped, asyncio.CancelledError, BaseExceptionGroup) as raised:
            error = _cause(raised)
        if self._stop and not isinstance(error, Stopped | asyncio.CancelledError):
            # The workflow caught a stop and went on, so its result is not that of a whole run.
            error, ending = gravest([self._stop, *filter(None, [error])]), None
        if isinstance(error, BadReply):
            ending = Ending(error.outcome, error.kept, error.text, error.detail)
        # The run is over either way: a cancellation now must not hide how it ended.
        run = await _uninterrupted(self._store(planned, prefix, ending, error))
        return EndedRun(run, error), ending and ending.output

    async def _output(self, planned: Planned, prefix: str) -> Any:
        job, inherited = planned.job, self._past.inherited
        self._workflows[planned.run_id] = type(job.workflow)
        output = await job.workflow.execute(Run(self, planned.run_id, prefix), job.input)
        if not prefix and inherited.fork_step and inherited.fork_step not in self._begun:
            raise inherited.missed("no longer reaches that step")
        output = adapters(type(job.workflow)).output.validate_python(output)
        try:
            return job.task.accept(output) if job.task else output
        except Malformed as error:
            raise BadReply("output", error.outcome, str(error), str(output)) from error

    async def _store(
        self, planned: Planned, prefix: str, ending: Ending | None, error: BaseException | None
    ) -> RunInfo:
        uses = await self._uses_under(prefix, await_abandoned=ending is not None)
        run = self._summary(planned, prefix, uses, ending, error)
        changes = {name: getattr(run, name) for name in ("status", "outcome", "error", "flaws", "full_cost")}
        changes |= {"trace_hash": digest([call.id for call in _answered(uses)]), "ended_at": now()}
        if ending and ending.output is not None:
            changes["output"] = self._as_json(planned.run_id, ending.output)
        if not prefix:
            handled, to_retry = self.failures.handled, set(steps_behind(error))
            changes["handled_failures"] = {step: failure for step, failure in handled.items() if step not in to_retry}

        def store(connection: Connection) -> None:
            runs.change(connection, planned.run_id, self.session.owner_id, **changes)
            if ending and planned.job.task:
                planned.job.task.record(connection, planned, ending)

        await self.lab.database.write(store)
        return run

    def _summary(
        self, planned: Planned, prefix: str, uses: list[_Use], ending: Ending | None, error: BaseException | None
    ) -> RunInfo:
        status = self._status(error)
        if planned.job.workflow.replayable:
            flawed = {use.step for use in uses if not use.complete}
            flawed |= {step for step in self.failures.steps | self.flawed_subruns if step.startswith(prefix)}
            costs = [call.full_cost for call in _answered(uses)]
        else:
            flawed = set()  # None of its replies is reused, so there is none for `--retry-failed` to ask again.
            costs = [call.cost for call in _answered(uses)]  # How well an outside program caches is part of its cost.
        return RunInfo(
            planned.run_id,
            status,
            planned.label,
            planned.source_id,
            outcome=ending.outcome if ending else Outcome.ERROR if status is Status.FAILED else None,
            error=self.redact(explain(error)) if isinstance(error, Exception | Stopped) else None,
            flaws=len(flawed) or int(status is Status.FAILED),
            attempt=planned.attempt,
            full_cost=total(costs),
        )

    def _as_json(self, run_id: str, output: Any) -> Any:
        return adapters(self._workflows[run_id]).output.dump_python(output, mode="json")

    async def _uses_under(self, prefix: str, *, await_abandoned: bool) -> list[_Use]:
        """The calls of the steps under `prefix`, with any that the workflow paid for but stopped waiting for."""
        uses = [use for use in self._uses if use.step.startswith(prefix)]
        for spec in self._abandoned if await_abandoned else ():
            if spec.step.startswith(prefix) and (call := await self.session.dispatcher.recorded(spec.key)):
                uses.append(_Use(spec.step, call, complete=False))
        return sorted(uses, key=lambda use: use.step)

    def _status(self, error: BaseException | None) -> Status:
        if isinstance(error, asyncio.CancelledError):
            return Status.STOPPED if self.session.fault else Status.INTERRUPTED
        return Status.STOPPED if isinstance(error, Stopped) else Status.FAILED if error else Status.DONE


class _ReplayOrder:
    """Lets replayed steps end in the order that they first did, for a workflow that takes them as they come."""

    def __init__(self) -> None:
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = count()
        self._releasing: asyncio.Task[None] | None = None

    async def wait(self, turn: float) -> None:
        released = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (turn, next(self._arrivals), released))
        if self._releasing is None or self._releasing.done():
            self._releasing = asyncio.create_task(self._release())
        await released

    async def _release(self) -> None:
        while self._waiting:
            # Time for the step just released to lead to the next, which may have ended earlier than those waiting.
            for _ in range(_TICKS_TO_SETTLE):
                await asyncio.sleep(0)
            *_, released = heapq.heappop(self._waiting)
            if not released.done():
                released.set_result(None)


def _answered(uses: list[_Use]) -> list[Call]:
    return [use.call for use in uses if use.call.state is CallState.ANSWERED]


def _cause(raised: BaseException) -> BaseException:
    """What ended a run. A cancellation that did not come from outside is the workflow's own bug."""
    task = asyncio.current_task()
    if isinstance(raised, asyncio.CancelledError) and task and not task.cancelling():
        return AssayError("the workflow awaited a task of its own that it had cancelled")
    return gravest([raised])


async def _uninterrupted(work: Awaitable[RunInfo]) -> RunInfo:
    """Waits for `work` to end, however often the caller is cancelled."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()
