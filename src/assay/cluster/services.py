"""One budget, set of throttles and prompt cache for a whole cluster: the workers' proxies, and what they call."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from assay.cluster.files import Bundle, Chunk, Downloads
from assay.cluster.messages import Channel
from assay.engine.dispatch.prompt_cache import PromptCache
from assay.engine.dispatch.throttle import Permit, Throttle, Throttles
from assay.engine.failures import CapReached
from assay.engine.lab import Session
from assay.engine.spending.budget import Account, Budget, Reservation, Risk
from assay.engine.spending.spend import Spend
from assay.llm.layout import Breakpoint, Place
from assay.llm.providers.settings import Provider
from assay.llm.wire import WireRequest
from assay.money import ZERO

_PAID = ("known", "requests", "unpriced_requests", "unknown_requests", "unknown_at_most")


class RemoteBudget(Budget):
    """Its `spent` is the command's, as of the last request for money."""

    def __init__(self, cap: Decimal | None, channel: Channel, on_settling: Callable[[], None]) -> None:
        super().__init__(cap)
        self._channel = channel
        self._on_settling = on_settling

    async def reserve(self, account: Account, amount: Decimal, risk: Risk | None = None) -> Reservation:
        reservation = Reservation(account, amount, asyncio.get_running_loop().create_future())
        if self.cap is not None and amount:
            try:
                self.spent, refusal = await self._channel.call(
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
            self._channel.tell("settle", id(reservation), reservation.cost, reservation.excess)

    def close(self, account: Account) -> None:
        if self.cap is not None:
            self._channel.tell("close_account", account.seniority)


class RemoteThrottles(Throttles):
    def __init__(self, concurrency: int | None, channel: Channel) -> None:
        super().__init__(concurrency)
        self._channel = channel

    def _new(self, provider: Provider) -> Throttle:
        # The embedded model is a server of this worker's own.
        return super()._new(provider) if provider.weights else _RemoteThrottle(provider, self._channel)


class _RemoteThrottle(Throttle):
    def __init__(self, provider: Provider, channel: Channel) -> None:
        self._name = provider.name
        self._channel = channel
        channel.tell("add_provider", replace(provider, handler=None))

    async def acquire(self, request: WireRequest | None = None) -> Permit:
        permit = Permit.of(request)
        paid = request is not None and request.worst_case != ZERO
        try:
            await self._channel.call("acquire", id(permit), self._name, permit.tokens, paid)
        except asyncio.CancelledError:
            permit.sent = False
            self.release(permit)
            raise
        return permit

    def release(self, permit: Permit) -> None:
        self._channel.tell("release", id(permit), permit.tokens, permit.sent)

    def speed_up(self) -> None:
        self._channel.tell("speed_up", self._name)

    def slow_down(self, permit: Permit, pause_seconds: float) -> None:
        self._channel.tell("slow_down", id(permit), pause_seconds)


class RemotePromptCache(PromptCache):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def expect(self, prefixes: list[str]) -> None:
        self._channel.tell("cache.expect", prefixes)

    def arrived(self, prefixes: list[str]) -> None:
        self._channel.tell("cache.arrived", prefixes)

    def join(self, call_id: str, key: str, points: list[Breakpoint]) -> None:
        self._channel.tell("join", call_id, key, points)

    async def marks(self, call_id: str) -> set[Place]:
        places: set[Place] = await self._channel.call("cache.marks", call_id)
        return places

    def reply_began(self, call_id: str) -> None:
        self._channel.tell("cache.reply_began", call_id)

    def leave(self, call_id: str) -> None:
        self._channel.tell("leave", call_id)


class _Slot(NamedTuple):
    throttle: Throttle
    permit: Permit
    paid: bool


class WorkerServices:
    """The command's side for one worker. It keeps track of all that the worker holds, in case that is lost."""

    def __init__(self, session: Session, bundle: Bundle, announced: set[str]) -> None:
        self.session = session
        self._bundle = bundle
        self._announced = announced
        self._accounts: dict[int, Account] = {}
        self._reservations: dict[int, Reservation] = {}
        self._throttles: dict[str, Throttle] = {}
        self._slots: dict[int, _Slot] = {}
        self.downloads = Downloads(session.lab.project.root)
        self._settled = ZERO
        self._billed = Spend()
        self.cache = session.dispatcher.prompt_cache
        self._caching: set[str] = set()

    @property
    def paid_requests_in_flight(self) -> int:
        return sum(slot.paid for slot in self._slots.values())

    async def reserve(
        self, number: int, account_number: int, calls_left: int, amount: Decimal, risk: Risk | None = None
    ) -> tuple[Decimal, str | None]:
        """Returns what has been spent, and the reason if the reservation is refused."""
        budget, account = self.session.budget, self._accounts.setdefault(account_number, Account(calls_left))
        account.calls_left = calls_left
        try:
            self._reservations[number] = await budget.reserve(account, amount, risk)
        except CapReached as refusal:
            return budget.spent, str(refusal)
        return budget.spent, None

    def settle(self, number: int, cost: Decimal, excess: Decimal | None = None) -> None:
        if reservation := self._reservations.pop(number, None):
            reservation.cost, reservation.excess = cost, excess
            self._settled += cost
            self.session.budget.settle(reservation)

    def close_account(self, account_number: int) -> None:
        if account := self._accounts.pop(account_number, None):
            self.session.budget.close(account)

    def bill(self, more: Spend) -> None:
        self._billed += more
        self.session.dispatcher.spend.include(more)

    def add_provider(self, provider: Provider) -> None:
        self._throttles[provider.name] = self.session.throttles.of(provider)

    async def acquire(self, number: int, provider: str, tokens: int, paid: bool) -> None:
        throttle = self._throttles[provider]
        self._slots[number] = _Slot(throttle, await throttle.admit(Permit(tokens)), paid)

    def release(self, number: int, tokens: int, sent: bool) -> None:
        if slot := self._slots.pop(number, None):
            slot.permit.tokens, slot.permit.sent = tokens, sent
            slot.throttle.release(slot.permit)

    def speed_up(self, provider: str) -> None:
        self._throttles[provider].speed_up()

    def slow_down(self, number: int, pause_seconds: float) -> None:
        slot = self._slots[number]
        slot.throttle.slow_down(slot.permit, pause_seconds)

    def join(self, call_id: str, key: str, points: list[Breakpoint]) -> None:
        self._caching.add(call_id)
        self.cache.join(call_id, key, points)

    def leave(self, call_id: str) -> None:
        self._caching.discard(call_id)
        self.cache.leave(call_id)

    def run_started(self, run_id: str, label: str) -> None:
        if run_id not in self._announced:
            self._announced.add(run_id)
            self.session.observer.run_started(run_id, label)

    async def receive(self, folder: str, packet: list[Chunk]) -> None:
        self.downloads.add(folder, packet)

    async def received(self, folder: str, run_id: str) -> None:
        former = self.downloads.complete(folder, is_update=folder in self._bundle.copied)
        self._bundle.note_delivery(run_id, folder)
        if former:
            earlier = self.session.lab.project.shorten(former)
            self.session.notify(f"{folder} was there already. The earlier one is {earlier}.")

    def clear(self, journaled: Spend | None) -> None:
        """Takes back all that the worker holds. Unless the journal says what it spent, the worst case is charged."""
        owed = sum((reservation.amount for reservation in self._reservations.values()), ZERO)
        if journaled is not None:
            owed = max(ZERO, journaled.known + journaled.unknown_at_most - self._settled)
            unbilled = journaled - self._billed
            self.bill(Spend(**{name: getattr(unbilled, name) for name in _PAID}))
        # The first reservation is charged all that is owed, before releasing the others lets anyone else spend.
        for number in list(self._reservations):
            self.settle(number, owed)
            owed = ZERO
        for account_number in list(self._accounts):
            self.close_account(account_number)
        for number, slot in list(self._slots.items()):
            self.release(number, slot.permit.tokens, sent=True)
        for call_id in list(self._caching):
            self.leave(call_id)
        self.downloads.discard_all()
