"""The steps of one run and its children: replayed if the journal has them, and otherwise done and recorded."""

import asyncio
import inspect
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from assay.engine import history, lanes, runs
from assay.engine.calls import Call, CallState, Order, has_same_order, ordered_key, reply_key
from assay.engine.failures import BadReply, StepFailed, Stopped, explain
from assay.engine.history import History, Timing
from assay.engine.jobs import Planned
from assay.engine.reading import Reading, read
from assay.engine.replay import FailureMemory, Turnstile
from assay.engine.runs import Claim
from assay.engine.wallet import Account
from assay.errors import StoreError, UsageError
from assay.llm.messages import Outcome, Reply
from assay.llm.wire import WireRequest

if TYPE_CHECKING:
    from assay.engine.session import Session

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
        self._abandoned: list[Order] = []
        self._relayed: dict[str, WireRequest] = {}
        self._turnstile = Turnstile()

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
        order = Order(sent, await self._key(step, sent, shared=shared), step, run_id, self.planned.run_id)
        replayed = self._past.replies.get(order.key)
        inherited = None if replayed else self._past.inherited.reply(order)
        call = replayed or inherited or await self._buy(order, parse)
        # After a worker is lost, its successor replays what this very command paid for.
        is_saving = inherited or (replayed and call.owner_id not in self._session.door.own_ids)
        if is_saving and call.state is CallState.ANSWERED:
            self._session.door.spend.add_saving("reuse", call.full_cost)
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
            if order.step.startswith(prefix) and (call := await self._session.door.recorded(order.key)):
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

    async def _buy(self, order: Order, parse: Parse) -> Call:
        def is_bad(call: Call) -> bool:
            return read(order.request, call, parse).outcome is not Outcome.COMPLETE

        session, ask_again = self._session, is_bad if self._retry_failed else None
        try:
            with self._noting_stops():
                return await session.door.answer(order, self.account, ask_again, retrying=session.retry_failed)
        except asyncio.CancelledError:
            self._abandoned.append(order)
            raise

    async def _act(self, step: str, position: int, action: Callable[[], Any]) -> Any:
        redact = self._session.door.redact
        try:
            result = action()
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            raise self._failed(step, position, redact(explain(error))) from error
        # Through JSON even the first time, so that a replay sees the same value.
        return json.loads(redact(json.dumps(to_jsonable_python(result))))

    async def _take_turn(self, step: str, *, is_new: bool) -> None:
        if self._past.endings:
            await self._turnstile.wait(math.inf if is_new else self._past.endings.get(step, math.inf))

    def _timing(self, position: int) -> Timing:
        return Timing(position, self._tick(), lanes.current.get().path)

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
