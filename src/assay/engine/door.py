"""The one door to the models.

Every request passes here in the same order: look in the journal, reserve its worst case, wait for a
slot, commit that it is being sent, send it, and commit the answer. From the first commit on, the
work belongs to the door and not to the caller. So cancelling a run never throws away a paid reply.
"""

import asyncio
import random
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from decimal import Decimal
from functools import partial

from assay.engine import calls, owners
from assay.engine.calls import Call, CallState, Order
from assay.engine.failures import CapReached, Stopped
from assay.engine.spend import Spend
from assay.engine.throttle import Throttles
from assay.engine.wallet import Account, Reservation, Wallet
from assay.errors import AssayError, UsageError
from assay.llm.catalog import Catalog
from assay.llm.connections import Connections
from assay.llm.failures import ProviderError, Remedy
from assay.llm.messages import Reply, Usage
from assay.llm.target import Provider, Target
from assay.money import ZERO
from assay.store.database import Database

_LONGEST_BACKOFF_SECONDS = 60
_LONGEST_RETRY_AFTER_SECONDS = 600
_RATE_LIMITS_PER_ATTEMPT = 3  # A rate limit costs nothing and usually passes, so it gets more patience.
_PROMPT_CACHE_SECONDS = 240

_Attempt = tuple[Call, ProviderError | None]


def unpriced(target: Target) -> UsageError:
    return UsageError(
        f"The price of {target.name} is unknown, so it cannot run under a cost cap. Give it in assay.toml: "
        f'[models."{target.name.partition("@")[0]}"] price = {{ input = …, output = … }}, in USD per million tokens.'
    )


def pauses() -> Iterator[float]:
    """Seconds between looks at what another command is doing."""
    pause = 0.01
    while True:
        yield pause
        pause = min(pause * 1.5, 1)


class Door:
    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        owner_id: str,
        wallet: Wallet,
        throttles: Throttles,
        *,
        batched: bool,
        on_notice: Callable[[str], None],
        on_halt: Callable[[AssayError], None],
    ) -> None:
        self.spend = Spend()
        self._database = database
        self._owner_id = owner_id
        self._wallet = wallet
        self._batched = batched
        self._notify = on_notice
        self._halt = on_halt
        self._connections = Connections(catalog, on_notice)
        self._throttles = throttles
        self._warming: dict[str, tuple[asyncio.Event, float]] = {}
        self._in_flight: dict[asyncio.Task[_Attempt | None], Order] = {}
        self._shut = False
        self.redact = self._connections.redact

    async def answer(self, order: Order, account: Account, ask_again: Callable[[Call], bool] | None = None) -> Call:
        """The journal's reply to `order`, bought if need be; or else the last attempt, which failed."""
        began = time.monotonic()
        try:
            return await self._answer(order, account, ask_again)
        finally:
            order.request.attempts.seconds = time.monotonic() - began

    async def _answer(self, order: Order, account: Account, ask_again: Callable[[Call], bool] | None) -> Call:
        patience = float(order.request.target.provider.settings.max_attempts)
        failures = 0
        while True:
            recorded = await self.recorded(order.key)
            if recorded and not (ask_again and recorded.owner_id != self._owner_id and ask_again(recorded)):
                return recorded
            call = Call(uuid.uuid4().hex, recorded.attempt + 1 if recorded else 1, CallState.IN_FLIGHT, self._owner_id)
            if overflow := order.request.overflow():
                return await self._refuse(order, call, overflow)
            try:
                attempt = await self._attempt(order, account, call)
            except CapReached:
                if await self.recorded(order.key) == recorded:
                    raise
                continue  # Another run bought it while this one waited for money.
            if attempt is None:
                continue
            call, error = attempt
            if error is None:
                return call
            failures += 1
            patience -= 1 / _RATE_LIMITS_PER_ATTEMPT if error.remedy is Remedy.SLOW_DOWN else 1
            if error.remedy in {Remedy.GIVE_UP, Remedy.HALT} or patience < 0.01:
                return call if failures == 1 else replace(call, error=f"{call.error} ({failures} attempts)")
            await asyncio.sleep(_backoff(order.request.target.provider, failures, error))

    @property
    def paid_requests_in_flight(self) -> int:
        return sum(order.request.worst_case != ZERO for order in self._in_flight.values())

    def shut(self) -> None:
        """Send nothing more. What is in flight still lands."""
        self._shut = True

    def abandon(self, *, paid_too: bool) -> None:
        for sending, order in self._in_flight.items():
            if paid_too or order.request.worst_case == ZERO:
                sending.cancel()

    async def drain(self) -> None:
        while self._in_flight:
            await asyncio.wait(list(self._in_flight))

    async def close(self) -> None:
        await self.drain()
        await self._connections.close()

    async def recorded(self, key: str) -> Call | None:
        """The answered call with this key. If one is in flight, here or elsewhere, wait for it."""
        waits = pauses()
        while (
            call := await self._database.fetch(partial(calls.latest, key=key))
        ) and call.state is CallState.IN_FLIGHT:
            if await self._database.fetch(partial(owners.living, owner_ids=[call.owner_id])):
                await asyncio.sleep(next(waits))
            else:
                await self._database.write(partial(calls.give_up_on, call_id=call.id))
        return call

    async def _refuse(self, order: Order, call: Call, reason: str) -> Call:
        order.request.attempts.last_error = ProviderError(reason, Remedy.GIVE_UP, status=400)
        call = replace(call, state=CallState.FAILED, error=reason, cost=ZERO)
        await self._database.write(partial(calls.begin, order=order, call=call))
        return call

    async def _attempt(self, order: Order, account: Account, call: Call) -> _Attempt | None:
        """One try at sending. None means that another call took the key first."""
        target = order.request.target
        if order.request.worst_case is None and self._wallet.cap is not None:
            self._halt(unpriced(target))
        self._check_open()
        with ExitStack() as held:
            reservation = await self._wallet.reserve(account, order.request.worst_case or ZERO)
            held.callback(self._wallet.settle, reservation)
            on_first_byte = await self._let_one_warm_the_cache(order)
            held.callback(on_first_byte)
            try:
                await self._connections.connect(target)
            except ProviderError as error:
                order.request.attempts.last_error = error
                self._halt(AssayError(str(error)))
            throttle = self._throttles.of(target.provider)
            ticket = await throttle.acquire(order.request)
            held.callback(throttle.release)
            self._check_open()

            sending = asyncio.create_task(self._send(order, call, ticket, on_first_byte, reservation))
            self._in_flight[sending] = order
            release = held.pop_all().close
            sending.add_done_callback(lambda task: (self._in_flight.pop(task), release()))
        return await asyncio.shield(sending)

    async def _send(
        self, order: Order, call: Call, ticket: int, on_first_byte: Callable[[], None], reservation: Reservation
    ) -> _Attempt | None:
        request, target = order.request, order.request.target
        usage: Usage | None = None
        failure = None
        if not await self._database.write(partial(calls.begin, order=order, call=call)):
            return None
        call = replace(call, state=CallState.LOST, error="abandoned in flight")
        try:
            sent_at = time.monotonic()
            response, reply = await self._connections.send(request, on_first_byte)
            request.attempts.seconds_answering = time.monotonic() - sent_at
            call = replace(call, state=CallState.ANSWERED, response=response, error=None, cost=_cost(target, reply))
            usage = reply.usage
            self._throttles.of(target.provider).speed_up()
        except ProviderError as error:
            failure = request.attempts.last_error = error
            cost = None if error.maybe_billed and request.worst_case != ZERO else ZERO
            call = replace(call, state=CallState.FAILED, response=error.response, error=str(error), cost=cost)
            self._react(target.provider, error, ticket)
        finally:
            reservation.cost = reservation.amount if call.cost is None else call.cost
            self.spend.add(call.cost, request.worst_case)
            still_ours = await self._database.write(partial(calls.settle, call=call, usage=usage))
        return (call, failure) if still_ours else None

    def _react(self, provider: Provider, error: ProviderError, ticket: int) -> None:
        if (error.retry_after or 0) > _LONGEST_RETRY_AFTER_SECONDS and error.remedy is not Remedy.GIVE_UP:
            error.remedy = Remedy.HALT
            error.args = (f"asked to wait {(error.retry_after or 0) / 60:,.0f} minutes ({error})",)
        if error.remedy is Remedy.HALT:
            key = f" Its key is {provider.settings.api_key_env}." if provider.settings.api_key_env else ""
            self._halt(AssayError(f"Stopped, because at {provider.name} {error}.{key}"))
        elif error.remedy is Remedy.SLOW_DOWN:
            self._throttles.of(provider).slow_down(ticket, error.retry_after or 0)
            self._notify(f"{provider.name} is limiting requests, so fewer go at once.")

    async def _let_one_warm_the_cache(self, order: Order) -> Callable[[], None]:
        """Requests that share a prefix all miss the cache if sent together, and all pay to write it."""
        prefix = order.request.cached_prefix
        if prefix is None:
            return lambda: None
        warm, since = self._warming.get(prefix, (None, 0.0))
        if warm and time.monotonic() - since < _PROMPT_CACHE_SECONDS:
            await warm.wait()
        else:
            warm = asyncio.Event()
        self._warming[prefix] = (warm, time.monotonic())
        return warm.set

    def _check_open(self) -> None:
        if self._shut:
            raise Stopped


def _cost(target: Target, reply: Reply) -> Decimal | None:
    if reply.billed_usd is not None and (target.provider.vendor == "openrouter" or not target.settings.price):
        return round(Decimal(str(reply.billed_usd)), 12)
    if target.price is None:
        return None
    if reply.usage is None:
        return None if target.price.worst_case(1, 1) else ZERO
    return target.price.cost(reply.usage)


def _backoff(provider: Provider, failures: int, error: ProviderError) -> float:
    if error.retry_after is not None:
        return error.retry_after
    ceiling = min(provider.settings.backoff_seconds * 2.0 ** (failures - 1), _LONGEST_BACKOFF_SECONDS)
    return random.uniform(ceiling / 2, ceiling)
