"""One pass through a run and its children: replaying what the journal has, and adding what it lacks."""

import asyncio
import inspect
import json
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from assay.engine import configs, history, runs
from assay.engine.calls import Call, CallState, Order, reply_key
from assay.engine.failures import BadReply, Malformed, StepFailed, Stopped, Superseded, steps_behind
from assay.engine.jobs import Ending, Job, Planned
from assay.engine.planning import identify_job
from assay.engine.reading import read
from assay.engine.run import Run
from assay.engine.runs import Claim, RunInfo, Status
from assay.engine.wallet import Account
from assay.engine.workflow import Workflow, adapters
from assay.errors import AssayError, StoreError, UsageError
from assay.hashing import digest
from assay.llm.messages import Outcome, Reply
from assay.llm.wire import WireRequest
from assay.money import total
from assay.store.columns import now

if TYPE_CHECKING:
    from assay.engine.session import Session

_CALLS_IF_UNFORECAST = 8
_PACKAGE_FOLDER = str(Path(__file__).parents[1])


@dataclass(frozen=True)
class _Use:
    step: str
    call: Call
    outcome: Outcome


class Execution:
    def __init__(self, session: "Session", planned: Planned, claim: Claim, *, retry_failed: bool) -> None:
        self.lab = session.lab
        self.planned = planned
        self.failure: BaseException | None = None
        self._session = session
        self._claim = claim
        self._retry_failed = retry_failed
        self._account = Account(planned.forecast_calls or _CALLS_IF_UNFORECAST)
        self._history = history.History()
        self._steps: set[str] = set()
        self._uses: list[_Use] = []
        self._stop: Stopped | None = None
        # Failures that the workflow went on from: replay repeats these, so that later requests stay the
        # same. One that nothing has followed yet is only recent, and is tried again.
        self._handled = dict(claim.handled_failures)
        self._recent_failures: history.Failures = {}

    async def run(self) -> RunInfo:
        planned = self.planned
        try:
            if self._claim.executions > 1 or planned.job.branch:
                load = partial(history.load, root_id=planned.run_id, branch=planned.job.branch)
                self._history = await self.lab.database.fetch(load)
                self._handled |= self._history.inherited.failures
            return (await self._conclude(planned, prefix=""))[0]
        finally:
            self._stop = Stopped("the run has ended")  # For any task that the workflow left behind.
            self._session.wallet.close(self._account)

    async def exchange(
        self, run_id: str, step: str, sent: WireRequest, parse: Callable[[Reply], Any], *, shared: bool
    ) -> Any:
        position = await self._begin(step)
        sample = self.planned.job.replicate if shared else [self.planned.run_id, self._claim.executions]
        order = Order(sent, reply_key(step, sent, sample), step, run_id, self.planned.run_id)
        replayed = self._history.replies.get(order.key)
        call = replayed or self._history.inherited.reply(order) or await self._buy(order, parse)

        async def commit(outcome: Outcome, detail: str | None) -> None:
            self._uses.append(_Use(step, call, outcome))
            if not replayed:
                await self._write(
                    partial(
                        history.add_exchange, order=order, position=position, call=call, outcome=outcome, detail=detail
                    )
                )

        if call.state is not CallState.ANSWERED:
            await commit(Outcome.ERROR, call.error)
            raise self._failed(step, position, call.error or "no reply")
        try:
            reading = read(sent, call, parse)
        except Exception as bug:
            await commit(Outcome.MALFORMED, f"the parser raised {bug!r}")
            raise
        await commit(reading.outcome, reading.detail)
        if reading.outcome is not Outcome.COMPLETE:
            raise BadReply(step, reading.outcome, reading.detail or "", reading.reply.text)
        if reading.detail:
            self._session.notify(f"At {sent.target.name}, a server may have cut a prompt; its trace gives the sizes.")
        return reading.value

    async def observe(self, step: str, action: Callable[[], Any]) -> Any:
        position = await self._begin(step)
        if step in self._history.observations:
            return self._history.observations[step]
        if step in self._history.inherited.observations:
            value = self._history.inherited.observations[step]
        else:
            try:
                result = action()
                result = await result if inspect.isawaitable(result) else result
            except Exception as error:
                raise self._failed(step, position, self._explain(error)) from error
            # Through JSON even the first time, so that a replay sees the same value.
            value = json.loads(self._session.door.redact(json.dumps(to_jsonable_python(result))))
        await self._write(
            partial(history.add_observation, root_id=self.planned.run_id, step=step, position=position, value=value)
        )
        return value

    async def child(self, parent_id: str, step: str, workflow: Workflow[Any, Any], input: Any) -> Any:
        await self._begin(step)
        root = self.planned.job
        job = Job(workflow, input, replicate=root.replicate, label=step, workspace=root.workspace, staged=root.staged)
        run_id = digest(parent_id, step)
        planned = replace(identify_job(job, self.lab.identify(workflow)), key=run_id, run_id=run_id)

        def start(connection: Connection) -> None:
            configs.save(connection, planned.config)
            runs.claim(connection, planned, self._session.owner_id, (parent_id, self.planned.run_id))

        await self._write(start)
        _, output, error = await self._conclude(planned, prefix=f"{step}/")
        if error:
            raise error
        return output

    async def _buy(self, order: Order, parse: Callable[[Reply], Any]) -> Call:
        def is_bad(call: Call) -> bool:
            return read(order.request, call, parse).outcome is not Outcome.COMPLETE

        try:
            return await self._session.door.answer(order, self._account, is_bad if self._retry_failed else None)
        except Stopped as stop:
            self._stop = stop
            raise
        except StoreError as error:
            raise self._halt(error) from error

    async def _begin(self, step: str) -> int:
        if self._stop:
            raise self._stop
        if step in self._steps:
            raise UsageError(f"Two steps are named '{step}'. Give each its own name, or they would be one sample.")
        self._steps.add(step)
        self._history.last_position += 1
        position = self._history.last_position
        if self._recent_failures:
            self._handled |= self._recent_failures
            self._recent_failures = {}
            await self._write(partial(self._change, run_id=self.planned.run_id, handled_failures=dict(self._handled)))
        if step in self._handled:
            raise StepFailed(step, self._handled[step][1])
        return position

    def _failed(self, step: str, position: int, detail: str) -> StepFailed:
        self._recent_failures[step] = (position, detail)
        return StepFailed(step, detail)

    async def _conclude(self, planned: Planned, prefix: str) -> tuple[RunInfo, Any, BaseException | None]:
        """Execute the workflow, and store how it ended, however it ended."""
        ending: Ending | None = None
        error: BaseException | None = None
        try:
            ending = Ending(Outcome.COMPLETE, await self._output(planned, prefix))
        except BadReply as bad:
            error, ending = bad, Ending(bad.outcome, bad.kept, bad.text, bad.detail)
        except (Exception, Stopped, asyncio.CancelledError, BaseExceptionGroup) as raised:
            error = raised
        # Whatever the workflow made of a stop, its result is not the one that it would have had.
        if self._stop and not isinstance(error, asyncio.CancelledError):
            self._stop.__context__ = error if error is not self._stop else self._stop.__context__
            error, ending = self._stop, None
        if not prefix:
            self.failure = error
        return await self._store(planned, prefix, ending, error), ending and ending.output, error

    async def _output(self, planned: Planned, prefix: str) -> Any:
        job = planned.job
        output = await job.workflow.execute(Run(self, planned.run_id, prefix), job.input)
        if not prefix and job.branch and self._history.inherited.fork_step not in self._steps:
            raise self._history.inherited.missed("no longer reaches that step")
        output = adapters(type(job.workflow))[1].validate_python(output)
        try:
            return job.task.accept(output) if job.task else output
        except Malformed as error:
            raise BadReply("output", error.outcome, str(error), str(output)) from error

    async def _store(
        self, planned: Planned, prefix: str, ending: Ending | None, error: BaseException | None
    ) -> RunInfo:
        if isinstance(error, asyncio.CancelledError):
            status = Status.STOPPED if self._session.fault else Status.INTERRUPTED
        else:
            status = Status.STOPPED if isinstance(error, Stopped) else Status.FAILED if error else Status.DONE
        uses = sorted((use for use in self._uses if use.step.startswith(prefix)), key=lambda use: use.step)
        flawed = {use.step for use in uses if use.outcome is not Outcome.COMPLETE}
        flawed |= {step for step in self._handled | self._recent_failures if step.startswith(prefix)}
        answered = [use for use in uses if use.outcome is not Outcome.ERROR]
        full_cost: Decimal | None = total(use.call.cost for use in answered)
        info = RunInfo(
            planned.run_id,
            status,
            planned.label,
            planned.source_id,
            outcome=ending.outcome if ending else Outcome.ERROR if status is Status.FAILED else None,
            error=self._explain(error) if isinstance(error, Exception | Stopped) else None,
            flaws=len(flawed) or int(status is Status.FAILED),
            attempt=planned.attempt,
            full_cost=full_cost,
        )
        changes = {name: getattr(info, name) for name in ("status", "outcome", "error", "flaws", "full_cost")}
        changes |= {"trace_hash": digest([use.call.id for use in answered]), "ended_at": now()}
        if ending and ending.output is not None:
            changes["output"] = adapters(type(planned.job.workflow))[1].dump_python(ending.output, mode="json")
        if not prefix:
            to_retry = set(steps_behind(error))
            changes["handled_failures"] = {step: why for step, why in self._handled.items() if step not in to_retry}

        def store(connection: Connection) -> None:
            self._change(connection, planned.run_id, **changes)
            if ending and planned.job.task:
                planned.job.task.record(connection, planned, ending)

        # The run is over either way: a cancellation now must not hide how it ended.
        await _uninterrupted(self.lab.database.write(store))
        return info

    def _change(self, connection: Connection, run_id: str, **changes: Any) -> None:
        runs.change(connection, run_id, self._session.owner_id, **changes)

    async def _write(self, change: Callable[[Connection], None]) -> None:
        def while_held(connection: Connection) -> None:
            runs.check_held(connection, self.planned.run_id, self._session.owner_id)
            change(connection)

        try:
            await self.lab.database.write(while_held)
        except Superseded as stop:
            self._stop = stop
            raise
        except StoreError as error:
            raise self._halt(error) from error

    def _halt(self, error: StoreError) -> Stopped:
        """Nothing may be bought that cannot be recorded."""
        self._session.halt(error)
        self._stop = Stopped(str(error))
        return self._stop

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, AssayError | Stopped):
            return self._session.door.redact(str(error))
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if not f.filename.startswith(_PACKAGE_FOLDER) and "-packages" not in f.filename]
        place = next((f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in reversed(own)), "")
        return self._session.door.redact(f"{type(error).__name__}: {error}{place}")


async def _uninterrupted(work: Any) -> None:
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            continue
    task.result()
