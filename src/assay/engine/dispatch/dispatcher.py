"""The only way to the models.

Every request goes through the same stages: look in the journal, reserve its worst case, wait for the throttle,
commit that it is being sent, send it, and commit the answer. From the first commit on, the work belongs to the
dispatcher and not to the caller, so cancelling a run never throws away a paid reply.

With `batched`, a request skips the throttle, and goes with the next wave to the provider's batch API.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from decimal import Decimal
from functools import partial

from assay.engine.dispatch.batch_queue import BatchQueue, Sent
from assay.engine.dispatch.prompt_cache import PromptCache, expected_prefixes
from assay.engine.dispatch.throttle import Permit, RetryPolicy, Throttles, pauses
from assay.engine.failures import CapReached, Stopped
from assay.engine.journal import batches, calls, owners
from assay.engine.journal.calls import Call, CallSpec, CallState
from assay.engine.journal.runs import RunInfo
from assay.engine.journal.spool import Spool
from assay.engine.spending.budget import (
    Account,
    Budget,
    Reservation,
    Risk,
    excess_of,
    overrun_notice,
    overspent,
    risk_of,
    slow_start_notice,
    unpriced,
)
from assay.engine.spending.spend import Spend
from assay.engine.workflows.jobs import Planned
from assay.errors import AssayError
from assay.llm.batches import check_takes_batches
from assay.llm.connections import Connections
from assay.llm.failures import ProviderError, Remedy
from assay.llm.messages import Reply
from assay.llm.models import Catalog, Target
from assay.llm.wire import WireRequest
from assay.money import ZERO
from assay.store.database import Database

_NOTICEABLE_SECONDS = 2
_LONGEST_RETRY_AFTER_SECONDS = 600
_HELD_BACK = (
    "The cap covers the worst case of only some runs, so the rest wait for later batches. A higher one is quicker."
)


class Dispatcher:
    """Answers requests from the journal, or buys their replies. Start reading at `answer`."""

    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        owner_id: str,
        budget: Budget,
        throttles: Throttles,
        notify: Callable[[str], None],
        halt: Callable[[AssayError], None],
        *,
        batched: bool,
    ) -> None:
        self.spend = Spend()
        self.prompt_cache = PromptCache()
        self.own_ids = {owner_id}
        """The owner ids of this command. On a cluster, it has one for each worker."""
        self._database = database
        self._catalog = catalog
        self._owner_id = owner_id
        self._budget = budget
        self._answered_by: set[str] = set()
        self._batched = batched
        self._notify = notify
        self._halt = halt
        self._connections = Connections(catalog, notify)
        self._throttles = throttles
        self._spool = Spool(database)
        self._in_flight: dict[asyncio.Task[Sent | None], CallSpec] = {}
        self._batch_queue = BatchQueue(database, self._connections.batch_api, notify, halt)
        self._collecting: dict[str, asyncio.Task[Sent | None]] = {}
        self._counted_runs: set[str] = set()
        self._shut = False
        self.redact = self._connections.redact

    def check(self, target: Target) -> None:
        """Refuse a model that cannot be reached in the way that this command sends."""
        if self._batched:
            check_takes_batches(target)

    def expect(self, todo: Iterable[Planned]) -> None:
        """These runs are coming, so what their requests share is worth caching."""
        if not self._batched and (prefixes := expected_prefixes(todo, self._catalog)):
            self.prompt_cache.expect(prefixes)

    def count_reuse(self, done: Iterable[RunInfo], skipped: Iterable[RunInfo]) -> None:
        """Add the sub-runs that were found done to the savings: each once, and only if an earlier command paid."""
        self._counted_runs.update(run.id for run in done)
        for run in skipped:
            if run.id not in self._counted_runs:
                self._counted_runs.add(run.id)
                self.spend.add_saving("reuse", run.full_cost)

    async def answer(
        self, spec: CallSpec, account: Account, ask_again: Callable[[Call], bool] | None, *, retrying: bool
    ) -> Call:
        """The journal's reply to `spec`, bought if need be; or else the last attempt, which failed.

        `ask_again` says whether a recorded reply is bad enough to buy another. With `retrying`, the user has agreed
        that a batch which cannot be found may be given up.
        """
        if points := spec.request.breakpoints:
            self.prompt_cache.arrived([point.prefix for point in points])
        retries = RetryPolicy(spec.request.target.provider)
        while True:
            recorded = await self._look_up(spec.key)
            if recorded and self._can_reuse(recorded, ask_again):
                self.spend.add_saving("reuse", recorded.full_cost)
                return recorded
            # An orphan is a call that an earlier command left in a provider's batch.
            orphan = recorded if recorded and recorded.state is CallState.IN_FLIGHT else None
            call = Call(uuid.uuid4().hex, recorded.attempt + 1 if recorded else 1, CallState.IN_FLIGHT, self._owner_id)
            if not orphan and (obstacle := spec.request.obstacle()):
                return await self._refuse(spec, call, obstacle)
            try:
                if orphan or self._batched:
                    attempt = await self._attempt_in_batch(spec, account, call, orphan, retrying=retrying)
                else:
                    attempt = await self._attempt(spec, account, call)
            except CapReached:
                if await self._look_up(spec.key) != recorded:
                    continue  # Another run bought it while this one waited for money.
                if orphan:
                    self.spend.add_uncollected(spec.request.for_batch().worst_case)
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
        live = sum(spec.request.worst_case != ZERO for spec in self._in_flight.values())
        return live + self._batch_queue.requests_being_submitted

    def shut(self) -> None:
        """Send nothing more. What is in flight still finishes, and what is in a batch stays there."""
        self._shut = True
        self._batch_queue.stop()

    def abandon(self, *, paid_too: bool) -> None:
        """Stop waiting for the requests in flight that are free or, with `paid_too`, for all of them."""
        self._batch_queue.stop(even_mid_submission=paid_too)
        for sending, spec in self._in_flight.items():
            if paid_too or spec.request.worst_case == ZERO:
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
        """The answered call with this key, or one that waits in a provider's batch with nobody to collect it."""
        waits = pauses()
        while True:
            while collecting := self._collecting.get(key):
                await asyncio.wait([collecting])
            call = await self._database.fetch(partial(calls.latest, key=key))
            if call is None or call.state is not CallState.IN_FLIGHT:
                return call
            alive = await self._database.fetch(partial(owners.living, owner_ids=[call.owner_id]))
            if await self._database.fetch(partial(batches.member_of, call_id=call.id)):
                if key in self._collecting:
                    continue
                if not alive or call.owner_id == self._owner_id or self._shut:
                    return call
                self._notify("Waiting for requests that another command has in a provider's batch.")
            elif not alive:
                await self._database.write(partial(calls.give_up_on, call_id=call.id))
                continue
            await asyncio.sleep(next(waits))

    def _can_reuse(self, recorded: Call, ask_again: Callable[[Call], bool] | None) -> bool:
        """A command never asks again for a reply that it has bought itself, however bad."""
        if recorded.state is not CallState.ANSWERED:
            return False
        return recorded.owner_id in self.own_ids or not (ask_again and ask_again(recorded))

    async def _refuse(self, spec: CallSpec, call: Call, reason: str) -> Call:
        """Record as failed, at no cost, a request that the model could not answer."""
        spec.request.attempts.last_error = ProviderError(reason, Remedy.GIVE_UP, status=400)
        call = replace(call, state=CallState.FAILED, error=reason, cost=ZERO)
        await self._database.write(partial(calls.begin, spec=spec, call=call))
        return call

    async def _attempt(self, spec: CallSpec, account: Account, call: Call) -> Sent | None:
        """One try at sending. None means that another call took the key first."""
        target, points = spec.request.target, spec.request.breakpoints
        self._check_may_send(spec)
        with ExitStack() as held:
            if points:
                self.prompt_cache.join(call.id, spec.key, points)
                held.callback(self.prompt_cache.leave, call.id)
            reservation = await self._reserve(account, spec.request)
            held.callback(self._budget.settle, reservation)
            try:
                await self._connections.connect(target)
            except ProviderError as error:
                spec.request.attempts.last_error = error
                self._halt(AssayError(str(error)))
            if points:
                spec = replace(spec, request=spec.request.marked_at(await self.prompt_cache.marks(call.id)))
            throttle = self._throttles.of(target.provider)
            permit = await throttle.acquire(spec.request)
            slot = held.enter_context(ExitStack())
            slot.callback(throttle.release, permit)
            self._check_open()

            sending = asyncio.create_task(self._send(spec, call, permit, reservation, slot.close))
            self._in_flight[sending] = spec
            release = held.pop_all().close
            sending.add_done_callback(lambda task: (self._in_flight.pop(task), release()))
        return await self._shielded(sending)

    async def _reserve(self, account: Account, request: WireRequest) -> Reservation:
        target = request.target
        risk = None if self._budget.cap is None else risk_of(request)
        if risk and target.accepts.unlimited_thinking and target.thinks:
            self._notify(f"{target.provider.name} sets no limit on thinking, so a long reply can pass the cap.")
        is_untried = risk and risk.long_reply and target.name not in self._answered_by
        return await self._wait_for_money(account, request, risk, slow_start_notice(request) if is_untried else "")

    async def _wait_for_money(self, account: Account, request: WireRequest, risk: Risk | None, why: str) -> Reservation:
        """If the wait is long enough to notice, the user is told `why`."""
        timer = asyncio.get_running_loop().call_later(_NOTICEABLE_SECONDS, self._notify, why) if why else None
        try:
            return await self._budget.reserve(account, request.worst_case or ZERO, risk)
        finally:
            if timer:
                timer.cancel()

    async def _shielded(self, work: asyncio.Task[Sent | None]) -> Sent | None:
        """Wait for `work`, which goes on if the caller is cancelled."""
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            work.add_done_callback(self._halt_on_failure)
            raise

    def _halt_on_failure(self, work: asyncio.Task[Sent | None]) -> None:
        if not work.cancelled() and (error := work.exception()):
            self._halt(error if isinstance(error, AssayError) else AssayError(f"A request failed: {error!r}"))

    async def _send(
        self, spec: CallSpec, call: Call, permit: Permit, reservation: Reservation, free_slot: Callable[[], None]
    ) -> Sent | None:
        """Commit the call, send it, and commit how it ended. None means that the call is not, or no longer, ours."""
        request, provider = spec.request, spec.request.target.provider
        failure = None
        self._spool.make_room(request, len(self._in_flight))
        if not await self._database.write(partial(calls.begin, spec=spec, call=call)):
            permit.sent = False
            return None
        call = replace(call, state=CallState.LOST, error="abandoned in flight")  # Stands if this task is cancelled.
        try:
            began = partial(self.prompt_cache.reply_began, call.id) if request.breakpoints else lambda: None
            sent_at = time.monotonic()
            response, reply = await self._connections.send(request, began)
            request.attempts.seconds_answering = time.monotonic() - sent_at
            call = call.answered(request, response, reply, self.spend)
            self._answered_by.add(request.target.name)
            if (excess := self._note_excess(request, reply, call, reservation)) and request.worst_case:
                call = replace(call, worst_case=request.worst_case + excess)
            permit.used(reply.usage)
            self._throttles.of(provider).speed_up()
        except ProviderError as error:
            failure = error
            call = call.failed(request, error)
            self._react(request, error, permit)
        finally:
            at_most = call.worst_case or request.worst_case
            reservation.cost = (at_most or ZERO) if call.cost is None else call.cost
            self.spend.add(call.cost, at_most)
            free_slot()  # Writes are committed in order, so the next request is not sent before this reply is safe.
            still_ours = await self._spool.settle(call)
        return Sent(call, failure) if still_ours else None

    def _note_excess(self, request: WireRequest, reply: Reply, call: Call, reservation: Reservation) -> Decimal:
        reservation.excess = excess_of(request, reply, call.cost)
        if reservation.excess:
            self._notify(overrun_notice(request, reply))
        return reservation.excess

    async def _attempt_in_batch(
        self, spec: CallSpec, account: Account, call: Call, orphan: Call | None, *, retrying: bool
    ) -> Sent | None:
        """One try through a batch: the next wave or, for an `orphan`, the one that an earlier command submitted."""
        if not orphan:
            self.check(spec.request.target)
        spec = replace(spec, request=spec.request.for_batch())
        self._check_may_send(spec)
        # A slow start would take days in batches, so only the waves after an overrun reserve more.
        risk = risk_of(spec.request, may_start_slowly=False)
        reservation = await self._wait_for_money(account, spec.request, risk, _HELD_BACK)
        if self._shut or spec.key in self._collecting:
            self._budget.settle(reservation)
            return None
        collecting = asyncio.create_task(self._collect(spec, call, orphan, reservation, retrying))
        self._collecting[spec.key] = collecting
        return await self._shielded(collecting)

    async def _collect(
        self, spec: CallSpec, call: Call, orphan: Call | None, reservation: Reservation, retrying: bool
    ) -> Sent | None:
        try:
            attempt, spend = await self._batch_queue.collect(spec, call, orphan, retrying=retrying)
            reservation.cost = spend.at_most
            self.spend.include(spend)
            if attempt and (reply := attempt.call.reply):
                self._note_excess(spec.request, reply, attempt.call, reservation)
        finally:
            del self._collecting[spec.key]
            self._budget.settle(reservation)
        if attempt and attempt.error:
            self._react(spec.request, attempt.error, None)
        return attempt

    def _react(self, request: WireRequest, error: ProviderError, permit: Permit | None) -> None:
        """Slow down or stop the command, if a provider's error calls for that."""
        request.attempts.last_error, provider = error, request.target.provider
        if (wait := error.retry_after or 0) > _LONGEST_RETRY_AFTER_SECONDS and error.remedy is not Remedy.GIVE_UP:
            error.remedy, error.args = Remedy.HALT, (f"asked to wait {wait / 60:,.0f} minutes ({error})",)
        if error.remedy is Remedy.HALT:
            key = f" Its key is {provider.settings.api_key_env}." if provider.settings.api_key_env else ""
            self._halt(AssayError(f"Stopped, because at {provider.name} {error}.{key}"))
        elif error.remedy is Remedy.SLOW_DOWN and permit:
            self._throttles.of(provider).slow_down(permit, wait)
            self._notify(f"{provider.name} is limiting requests, so fewer go at once.")

    def _check_may_send(self, spec: CallSpec) -> None:
        if spec.request.worst_case is None and self._budget.cap is not None:
            self._halt(unpriced(spec.request.target))
        self._check_open()

    def _check_open(self) -> None:
        if self._shut:
            raise Stopped
