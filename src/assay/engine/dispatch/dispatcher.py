"""The one dispatcher to the models.

Every request passes here in the same order: look in the journal, reserve its worst case, wait for a
slot, commit that it is being sent, send it, and commit the answer. From the first commit on, the
work belongs to the dispatcher and not to the caller. So cancelling a run never throws away a paid reply.

With `batched`, a request takes no slot, and goes with the next wave to the provider's batch API.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from assay.engine.dispatch.batch_queue import BatchQueue, collect
from assay.engine.dispatch.prompt_cache import PromptCache, foreseen
from assay.engine.dispatch.retries import RetryPolicy, halt_if_wait_is_too_long, halted_by, pauses
from assay.engine.dispatch.throttle import Permit, Throttles
from assay.engine.failures import CapReached, Stopped
from assay.engine.journal import batches, calls, owners
from assay.engine.journal.calls import Call, CallSpec, CallState
from assay.engine.journal.runs import RunInfo
from assay.engine.journal.spool import Spool
from assay.engine.spending.budget import (
    Account,
    Budget,
    Reservation,
    excess_of,
    explanation,
    overspent,
    risk_of,
    slow_start,
    unpriced,
)
from assay.engine.spending.spend import Spend
from assay.engine.workflows.jobs import Planned
from assay.errors import AssayError
from assay.llm.batches import check_takes_batches
from assay.llm.connections import Connections
from assay.llm.failures import ProviderError, Remedy
from assay.llm.messages import Usage
from assay.llm.models import Catalog, Target
from assay.llm.providers.settings import Provider
from assay.llm.wire import WireRequest
from assay.money import ZERO
from assay.store.database import Database

_NOTICEABLE_SECONDS = 2
_HELD_BACK = (
    "The cap covers the worst case of only some runs, so the rest wait for later batches. A higher one is quicker."
)

_Attempt = tuple[Call, ProviderError | None]


class Dispatcher:
    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        owner_id: str,
        budget: Budget,
        throttles: Throttles,
        *,
        batched: bool,
        on_notice: Callable[[str], None],
        on_halt: Callable[[AssayError], None],
    ) -> None:
        self.spend = Spend()
        self.prompt_cache = PromptCache()
        self.own_ids = {owner_id}
        """Of this command, which on a cluster has one for each worker."""
        self._database = database
        self._catalog = catalog
        self._owner_id = owner_id
        self._budget = budget
        self._answered_by: set[str] = set()
        self._batched = batched
        self._notify = on_notice
        self._halt = on_halt
        self._connections = Connections(catalog, on_notice)
        self._throttles = throttles
        self._spool = Spool(database)
        self._in_flight: dict[asyncio.Task[_Attempt | None], CallSpec] = {}
        self._batch_queue = BatchQueue(database, self._connections.batch_api, on_notice, on_halt)
        self._collecting: dict[str, asyncio.Task[_Attempt | None]] = {}
        self._counted_runs: set[str] = set()
        self._shut = False
        self.redact = self._connections.redact

    def check(self, target: Target) -> None:
        """Refuse a model that cannot be reached in the way that this command sends."""
        if self._batched:
            check_takes_batches(target)

    def expect(self, todo: Iterable[Planned]) -> None:
        """These runs are coming, so what their requests share is worth caching."""
        if not self._batched and (prefixes := foreseen(todo, self._catalog)):
            self.prompt_cache.expect(prefixes)

    def count_reuse(self, done: Iterable[RunInfo], skipped: Iterable[RunInfo]) -> None:
        """Of runs done on another's behalf. One counts once, and only if an earlier command paid for it."""
        self._counted_runs.update(run.id for run in done)
        for run in skipped:
            if run.id not in self._counted_runs:
                self._counted_runs.add(run.id)
                self.spend.add_saving("reuse", run.full_cost)

    async def answer(
        self, order: CallSpec, account: Account, ask_again: Callable[[Call], bool] | None, *, retrying: bool
    ) -> Call:
        """The journal's reply to `order`, bought if need be; or else the last attempt, which failed.

        `retrying` is the user's word that a batch which cannot be found may be given up.
        """
        if points := order.request.breakpoints:
            self.prompt_cache.arrived([point.prefix for point in points])
        retries = RetryPolicy(order.request.target.provider)
        while True:
            recorded = await self._look_up(order.key)
            orphan = recorded if recorded and recorded.state is CallState.IN_FLIGHT else None
            may_ask_again = recorded and recorded.owner_id not in self.own_ids
            if recorded and not orphan and not (may_ask_again and ask_again and ask_again(recorded)):
                self.spend.add_saving("reuse", recorded.full_cost)
                return recorded
            call = Call(uuid.uuid4().hex, recorded.attempt + 1 if recorded else 1, CallState.IN_FLIGHT, self._owner_id)
            if not orphan and (obstacle := order.request.obstacle()):
                return await self._refuse(order, call, obstacle)
            try:
                if orphan or self._batched:
                    attempt = await self._attempt_in_batch(order, account, call, orphan, retrying=retrying)
                else:
                    attempt = await self._attempt(order, account, call)
            except CapReached:
                if await self._look_up(order.key) != recorded:
                    continue  # Another run bought it while this one waited for money.
                if orphan:
                    self.spend.add_uncollected(order.request.for_batch().worst_case)
                raise
            if attempt is None:
                continue
            call, error = attempt
            if error is None:
                return call
            if (seconds := retries.seconds_to_wait(error)) is None:
                tries = retries.failures
                return call if tries == 1 else replace(call, error=f"{call.error} ({tries} attempts)")
            await asyncio.sleep(seconds)

    @property
    def paid_requests_in_flight(self) -> int:
        live = sum(order.request.worst_case != ZERO for order in self._in_flight.values())
        return live + self._batch_queue.requests_being_submitted

    def shut(self) -> None:
        """Send nothing more. What is in flight still lands, and what is in a batch stays there."""
        self._shut = True
        self._batch_queue.stop()

    def abandon(self, *, paid_too: bool) -> None:
        self._batch_queue.stop(even_mid_submission=paid_too)
        for sending, order in self._in_flight.items():
            if paid_too or order.request.worst_case == ZERO:
                sending.cancel()

    async def drain(self) -> None:
        while self._in_flight or self._collecting:
            await asyncio.wait([*self._in_flight, *self._collecting.values()])
        if (cap := self._budget.cap) is not None and self._budget.spent > cap:
            self._notify(overspent(self._budget.spent, cap))

    async def close(self) -> None:
        await self._batch_queue.close()
        await self.drain()
        self._spool.close()
        await self._connections.close()

    async def recorded(self, key: str) -> Call | None:
        """The answered call with this key. If one is in flight, here or elsewhere, wait for it."""
        call = await self._look_up(key)
        return call if call and call.state is CallState.ANSWERED else None

    async def _look_up(self, key: str) -> Call | None:
        """As `recorded`, or else a call that waits in a provider's batch with nobody to collect it."""
        waits = pauses()
        while True:
            while collecting := self._collecting.get(key):
                await asyncio.wait([collecting])
            call = await self._database.fetch(partial(calls.latest, key=key))
            if call is None or call.state is not CallState.IN_FLIGHT:
                return call
            alive = await self._database.fetch(partial(owners.living, owner_ids=[call.owner_id]))
            if await self._database.fetch(partial(batches.place_of, call_id=call.id)):
                if key in self._collecting:
                    continue
                if not alive or call.owner_id == self._owner_id or self._shut:
                    return call
                self._notify("Waiting for requests that another command has in a provider's batch.")
            elif not alive:
                await self._database.write(partial(calls.give_up_on, call_id=call.id))
                continue
            await asyncio.sleep(next(waits))

    async def _refuse(self, order: CallSpec, call: Call, reason: str) -> Call:
        order.request.attempts.last_error = ProviderError(reason, Remedy.GIVE_UP, status=400)
        call = replace(call, state=CallState.FAILED, error=reason, cost=ZERO)
        await self._database.write(partial(calls.begin, order=order, call=call))
        return call

    async def _attempt(self, order: CallSpec, account: Account, call: Call) -> _Attempt | None:
        """One try at sending. None means that another call took the key first."""
        target, points = order.request.target, order.request.breakpoints
        self._check_may_send(order)
        with ExitStack() as held:
            if points:
                self.prompt_cache.join(call.id, order.key, points)
                held.callback(self.prompt_cache.leave, call.id)
            reservation = await self._reserve(account, order.request)
            held.callback(self._budget.settle, reservation)
            try:
                await self._connections.connect(target)
            except ProviderError as error:
                order.request.attempts.last_error = error
                self._halt(AssayError(str(error)))
            if points:
                order = replace(order, request=order.request.marked_at(await self.prompt_cache.marks(call.id)))
            throttle = self._throttles.of(target.provider)
            permit = await throttle.acquire(order.request)
            held.callback(throttle.release, permit)
            self._check_open()

            sending = asyncio.create_task(self._send(order, call, permit, reservation))
            self._in_flight[sending] = order
            release = held.pop_all().close
            sending.add_done_callback(lambda task: (self._in_flight.pop(task), release()))
        return await self._outliving_its_run(sending)

    async def _reserve(self, account: Account, request: WireRequest) -> Reservation:
        target, worst = request.target, request.worst_case or ZERO
        risk = None if self._budget.cap is None else risk_of(request)
        if risk and target.accepts.unlimited_thinking and target.thinks:
            self._notify(f"{target.provider.name} sets no limit on thinking, so a long reply can pass the cap.")
        with ExitStack() as waiting:
            if risk and risk.long_reply and target.name not in self._answered_by:
                loop = asyncio.get_running_loop()
                waiting.callback(loop.call_later(_NOTICEABLE_SECONDS, self._notify, slow_start(request)).cancel)
            return await self._budget.reserve(account, worst, risk)

    async def _outliving_its_run(self, work: asyncio.Task[_Attempt | None]) -> _Attempt | None:
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            work.add_done_callback(self._report_for_the_absent)
            raise

    def _report_for_the_absent(self, work: asyncio.Task[_Attempt | None]) -> None:
        if not work.cancelled() and (error := work.exception()):
            self._halt(error if isinstance(error, AssayError) else AssayError(f"A request failed: {error!r}"))

    def _reply_began(self, request: WireRequest, call_id: str) -> None:
        if request.breakpoints:
            self.prompt_cache.reply_began(call_id)

    async def _send(self, order: CallSpec, call: Call, permit: Permit, reservation: Reservation) -> _Attempt | None:
        request, provider = order.request, order.request.target.provider
        usage: Usage | None = None
        failure = None
        self._spool.make_room(request, len(self._in_flight))
        if not await self._database.write(partial(calls.begin, order=order, call=call)):
            permit.sent = False
            return None
        call = replace(call, state=CallState.LOST, error="abandoned in flight")
        try:
            sent_at = time.monotonic()
            response, reply = await self._connections.send(request, partial(self._reply_began, request, call.id))
            request.attempts.seconds_answering = time.monotonic() - sent_at
            call, usage = calls.answered(call, request, response, reply, self.spend), reply.usage
            self._answered_by.add(request.target.name)
            reservation.excess = excess_of(request, reply, call.cost)
            if reservation.excess and request.worst_case:
                call = replace(call, worst_case=request.worst_case + reservation.excess)
                self._notify(explanation(request, reply))
            permit.used(usage)
            self._throttles.of(provider).speed_up()
        except ProviderError as error:
            failure = request.attempts.last_error = error
            call = calls.failed(call, request, error)
            self._react(provider, error, permit)
        finally:
            at_most = call.worst_case or request.worst_case
            reservation.cost = (at_most or ZERO) if call.cost is None else call.cost
            self.spend.add(call.cost, at_most)
            still_ours = await self._spool.settle(call, usage)
        return (call, failure) if still_ours else None

    async def _attempt_in_batch(
        self, order: CallSpec, account: Account, call: Call, orphan: Call | None, *, retrying: bool
    ) -> _Attempt | None:
        """One try through a batch: the next wave or, for an `orphan`, the one that an earlier command submitted."""
        if not orphan:
            self.check(order.request.target)
        order = replace(order, request=order.request.for_batch())
        self._check_may_send(order)
        delay = asyncio.get_running_loop().call_later(_NOTICEABLE_SECONDS, self._notify, _HELD_BACK)
        try:
            reservation = await self._budget.reserve(account, order.request.worst_case or ZERO)
        finally:
            delay.cancel()
        if self._shut or order.key in self._collecting:
            self._budget.settle(reservation)
            return None
        collecting = asyncio.create_task(self._collect(order, call, orphan, reservation, retrying))
        self._collecting[order.key] = collecting
        return await self._outliving_its_run(collecting)

    async def _collect(
        self, order: CallSpec, call: Call, orphan: Call | None, reservation: Reservation, retrying: bool
    ) -> _Attempt | None:
        try:
            got = await collect(self._batch_queue, self._database, order, call, orphan, retrying=retrying)
            reservation.cost = got.spend.at_most
            self.spend.include(got.spend)
        finally:
            del self._collecting[order.key]
            self._budget.settle(reservation)
        if got.failure:
            order.request.attempts.last_error = got.failure
            self._react(order.request.target.provider, got.failure, None)
        return (got.call, got.failure) if got.call else None

    def _react(self, provider: Provider, error: ProviderError, permit: Permit | None) -> None:
        halt_if_wait_is_too_long(error)
        if error.remedy is Remedy.HALT:
            self._halt(halted_by(provider, error))
        elif error.remedy is Remedy.SLOW_DOWN and permit:
            self._throttles.of(provider).slow_down(permit, error.retry_after or 0)
            self._notify(f"{provider.name} is limiting requests, so fewer go at once.")

    def _check_may_send(self, order: CallSpec) -> None:
        if order.request.worst_case is None and self._budget.cap is not None:
            self._halt(unpriced(order.request.target))
        self._check_open()

    def _check_open(self) -> None:
        if self._shut:
            raise Stopped
