"""A worker's budget, throttles and prompt cache, which ask the command's. Their other end is `desk.py`."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal

from assay.cluster.link import Link
from assay.engine.dispatch.prompt_cache import PromptCache
from assay.engine.dispatch.throttle import Permit, Throttle, Throttles
from assay.engine.failures import CapReached
from assay.engine.spending.budget import Account, Budget, Reservation, Risk
from assay.llm.layout import Breakpoint, Place
from assay.llm.providers.settings import Provider
from assay.llm.wire import WireRequest
from assay.money import ZERO


class RemoteBudget(Budget):
    """Its `spent` is the command's, as of the last request for money."""

    def __init__(self, cap: Decimal | None, link: Link, on_settling: Callable[[], None]) -> None:
        super().__init__(cap)
        self._link = link
        self._on_settling = on_settling

    async def reserve(self, account: Account, amount: Decimal, risk: Risk | None = None) -> Reservation:
        reservation = Reservation(account, amount, asyncio.get_running_loop().create_future())
        if self.cap is not None and amount:
            try:
                self.spent, refusal = await self._link.call(
                    "reserve", id(reservation), account.seniority, account.calls_left, amount, risk
                )
            except asyncio.CancelledError:
                self.settle(reservation)  # The grant may be on its way.
                raise
            if refusal:
                raise CapReached(refusal)
        return reservation

    def settle(self, reservation: Reservation) -> None:
        self._on_settling()
        if self.cap is not None:
            reservation.account.calls_left -= bool(reservation.cost)
            self._link.tell("settle", id(reservation), reservation.cost, reservation.excess)

    def close(self, account: Account) -> None:
        if self.cap is not None:
            self._link.tell("close_account", account.seniority)


class RemoteThrottles(Throttles):
    def __init__(self, concurrency: int | None, link: Link) -> None:
        super().__init__(concurrency)
        self._link = link

    def _new(self, provider: Provider) -> Throttle:
        # The embedded model is a server of this worker's own.
        return super()._new(provider) if provider.weights else _RemoteThrottle(provider, self._link)


class _RemoteThrottle(Throttle):
    def __init__(self, provider: Provider, link: Link) -> None:
        self._name = provider.name
        self._link = link
        link.tell("introduce", replace(provider, handler=None))

    async def acquire(self, request: WireRequest | None = None) -> Permit:
        permit = Permit.of(request)
        paid = request is not None and request.worst_case != ZERO
        try:
            await self._link.call("acquire", id(permit), self._name, permit.tokens, paid)
        except asyncio.CancelledError:
            permit.sent = False
            self.release(permit)
            raise
        return permit

    def release(self, permit: Permit) -> None:
        self._link.tell("release", id(permit), permit.tokens, permit.sent)

    def speed_up(self) -> None:
        self._link.tell("speed_up", self._name)

    def slow_down(self, permit: Permit, pause_seconds: float) -> None:
        self._link.tell("slow_down", id(permit), pause_seconds)


class RemotePromptCache(PromptCache):
    def __init__(self, link: Link) -> None:
        self._link = link

    def expect(self, prefixes: list[str]) -> None:
        self._link.tell("expect", prefixes)

    def arrived(self, prefixes: list[str]) -> None:
        self._link.tell("arrived", prefixes)

    def join(self, call_id: str, key: str, points: list[Breakpoint]) -> None:
        self._link.tell("join", call_id, key, points)

    async def marks(self, call_id: str) -> set[Place]:
        places: set[Place] = await self._link.call("marks", call_id)
        return places

    def reply_began(self, call_id: str) -> None:
        self._link.tell("reply_began", call_id)

    def leave(self, call_id: str) -> None:
        self._link.tell("leave", call_id)
