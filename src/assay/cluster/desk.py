"""Where the command serves one worker, and keeps track of all that it holds in case it is lost."""

from decimal import Decimal
from typing import NamedTuple

from assay.cluster.arrivals import Arrivals
from assay.cluster.cargo import Cargo
from assay.cluster.parcels import Piece
from assay.engine.dispatch.throttle import Permit, Throttle
from assay.engine.failures import CapReached
from assay.engine.lab import Session
from assay.engine.spending.budget import Account, Reservation, Risk
from assay.engine.spending.spend import Spend
from assay.errors import AssayError
from assay.llm.layout import Breakpoint
from assay.llm.providers.settings import Provider
from assay.money import ZERO

_PAID = ("known", "requests", "unpriced_requests", "unknown_requests", "unknown_at_most")


class _Slot(NamedTuple):
    throttle: Throttle
    permit: Permit
    paid: bool


class Desk:
    def __init__(self, session: Session, cargo: Cargo, announced: set[str]) -> None:
        self._session = session
        self._cargo = cargo
        self._announced = announced
        self._accounts: dict[int, Account] = {}
        self._reservations: dict[int, Reservation] = {}
        self._throttles: dict[str, Throttle] = {}
        self._slots: dict[int, _Slot] = {}
        self._arrivals = Arrivals(session.lab.project.root)
        self._settled = ZERO
        self._billed = Spend()
        self._cache = cache = session.dispatcher.prompt_cache
        self._caching: set[str] = set()
        self.expect, self.arrived = cache.expect, cache.arrived
        self.marks, self.reply_began = cache.marks, cache.reply_began

    @property
    def paid_requests_in_flight(self) -> int:
        return sum(slot.paid for slot in self._slots.values())

    async def reserve(
        self, number: int, account_number: int, calls_left: int, amount: Decimal, risk: Risk | None = None
    ) -> tuple[Decimal, str | None]:
        """What is spent, and the reason if this is refused."""
        budget, account = self._session.budget, self._accounts.setdefault(account_number, Account(calls_left))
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
            self._session.budget.settle(reservation)

    def close_account(self, account_number: int) -> None:
        if account := self._accounts.pop(account_number, None):
            self._session.budget.close(account)

    def bill(self, more: Spend) -> None:
        self._billed += more
        self._session.dispatcher.spend.include(more)

    def introduce(self, provider: Provider) -> None:
        self._throttles[provider.name] = self._session.throttles.of(provider)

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
        self._cache.join(call_id, key, points)

    def leave(self, call_id: str) -> None:
        self._caching.discard(call_id)
        self._cache.leave(call_id)

    def run_started(self, run_id: str, label: str) -> None:
        if run_id not in self._announced:
            self._announced.add(run_id)
            self._session.observer.run_started(run_id, label)

    def notice(self, message: str) -> None:
        self._session.notify(message)

    def halt(self, fault: AssayError) -> None:
        self._session.halt(fault)

    async def receive(self, folder: str, parcel: list[Piece]) -> None:
        self._arrivals.add(folder, parcel)

    async def received(self, folder: str, run_id: str) -> None:
        former = self._arrivals.complete(folder, is_update=folder in self._cargo.travelled)
        self._cargo.note_delivery(run_id, folder)
        if former:
            self.notice(f"{folder} was there already. The earlier one is {self._session.lab.project.shorten(former)}.")

    def discard(self, folder: str) -> None:
        self._arrivals.discard(folder)

    def clear(self, journaled: Spend | None) -> None:
        """Take back all that it holds. Without the journal's word on what it spent, assume the worst."""
        owed = sum((reservation.amount for reservation in self._reservations.values()), ZERO)
        if journaled is not None:
            owed = max(ZERO, journaled.known + journaled.unknown_at_most - self._settled)
            unbilled = journaled - self._billed
            self.bill(Spend(**{name: getattr(unbilled, name) for name in _PAID}))
        # All of it goes on the first, before the release of the others lets anyone else spend.
        for number in list(self._reservations):
            self.settle(number, owed)
            owed = ZERO
        for account_number in list(self._accounts):
            self.close_account(account_number)
        for number, slot in list(self._slots.items()):
            self.release(number, slot.permit.tokens, sent=True)
        for call_id in list(self._caching):
            self.leave(call_id)
        self._arrivals.discard_all()
