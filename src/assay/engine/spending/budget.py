"""The dollar cap of one command.

A request reserves its worst case before it is sent, and settles at its real cost. So what is spent
plus what is reserved never passes the cap. A request that does not fit waits for others to settle,
and is refused only when it could not fit even then.

Runs that have begun to spend go first. A new run is let in only when the cap covers it on top of
all that those runs are still likely to need, so a tight cap buys finished runs, not first drafts.
"""

import asyncio
import heapq
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from itertools import count
from typing import NamedTuple

from assay.engine.failures import CapReached
from assay.errors import UsageError
from assay.llm.messages import Reply, Usage
from assay.llm.models import Target, direct_route
from assay.llm.wire import WireRequest
from assay.money import ZERO, dollars

Dollars = Decimal | float | str

_opened = count()
_MORE_FOR_EACH_REPLY = 4
_MARGIN = 2  # Replies vary in length, so the next may be longer than the longest so far.
_LONG_REPLY_TOKENS = 32_000


def as_dollars(amount: Dollars, what: str) -> Decimal:
    with suppress(InvalidOperation):
        if (usd := Decimal(str(amount))).is_finite() and usd >= 0:
            return usd
    raise UsageError(f"{what} is a number of dollars from 0 up, not {amount}.")


def unpriced(target: Target) -> UsageError:
    return UsageError(
        f"The price of {target.name} is unknown, so it cannot run under a cost cap.{direct_route(target)} "
        f"Give it in assay.toml, in USD per million tokens:\n{target.section}\nprice = {{ input = …, output = … }}"
    )


def overspent(spent: Decimal, cap: Decimal) -> str:
    return (
        f"The cap of {dollars(cap)} was passed: {dollars(spent)} is spent, because a server billed more than its "
        "requests allowed. Running again could pass it again."
    )


@dataclass(eq=False)
class Account:
    """What one run, with its children, holds and is still likely to need."""

    calls_left: int
    seniority: int = field(default_factory=lambda: next(_opened))
    held: Decimal = ZERO
    largest_request: Decimal = ZERO

    @property
    def claim(self) -> Decimal:
        """The share of the cap that is kept for this run before a new one may start."""
        return max(self.held, self.calls_left * self.largest_request)


class Risk(NamedTuple):
    """The risk that a model bills more than a request allows. See `CautiousBudget`."""

    model: str
    long_reply: Decimal
    """What a very long reply would cost. Zero if the model is known to obey its limit."""


@dataclass(eq=False)
class Reservation:
    """The money that is held for one request until it is settled."""

    account: Account
    amount: Decimal
    granted: asyncio.Future[None]
    cost: Decimal = ZERO
    """What to count as spent when it is settled."""
    excess: Decimal | None = None
    """By how much its reply overran. None if there was no reply."""
    risk: Risk | None = None


class Budget:
    """Grants reservations under a cap. With a cap of None, it only adds up what is spent."""

    def __init__(self, cap: Decimal | None) -> None:
        self.cap = cap
        self.spent = ZERO
        self._held = ZERO
        self._started: dict[Account, Decimal] = {}
        """The claim of each run that has begun to spend, as it is counted in `_promised`."""
        self._promised = ZERO
        self._waiting: dict[Account, deque[Reservation]] = {}
        self._turns: list[tuple[bool, int, int, Account]] = []
        """The waiting accounts: started runs first, then the oldest. It is a heap, and `_next` drops stale entries."""

    @property
    def committed(self) -> Decimal:
        return self.spent + self._held

    async def reserve(self, account: Account, amount: Decimal, risk: Risk | None = None) -> Reservation:
        reservation = Reservation(account, amount, asyncio.get_running_loop().create_future())
        if self.cap is None or not amount:
            return reservation
        self._recount(account)
        self._waiting.setdefault(account, deque()).append(reservation)
        self._queue(account)
        self._grant()
        try:
            await reservation.granted
        except asyncio.CancelledError:
            if not reservation.granted.cancelled() and reservation.granted.exception() is None:
                self.settle(reservation)
            self._grant()
            raise
        return reservation

    def settle(self, reservation: Reservation) -> None:
        """Count a request's real cost as spent, and free what was held for it."""
        self.spent += reservation.cost
        if self.cap is None:
            return
        self._held -= reservation.amount
        reservation.account.held -= reservation.amount
        reservation.account.calls_left -= bool(reservation.cost)
        self._recount(reservation.account)
        self._grant()

    def close(self, account: Account) -> None:
        """Give up a run's claim on the cap."""
        self._promised -= self._started.pop(account, ZERO)
        self._queue(account)
        self._grant()

    def _grant(self) -> None:
        while self.cap is not None and (waiter := self._next()):
            if self.spent + waiter.amount > self.cap:
                waiter.granted.set_exception(self._refusal(waiter.amount, self.cap))
            elif self._fits(waiter, self.cap):
                self._hold(waiter)
            else:
                return

    def _queue(self, account: Account) -> None:
        if account in self._waiting:
            heapq.heappush(self._turns, (account not in self._started, account.seniority, id(account), account))

    def _next(self) -> Reservation | None:
        while self._turns:
            was_new, _, _, account = self._turns[0]
            waiters = self._waiting.get(account)
            while waiters and waiters[0].granted.done():
                waiters.popleft()
            if not waiters:
                self._waiting.pop(account, None)
            elif was_new == (account not in self._started):
                return waiters[0]
            heapq.heappop(self._turns)
        return None

    def _fits(self, waiter: Reservation, cap: Decimal) -> bool:
        if self.committed + waiter.amount > cap:
            return False
        if waiter.account in self._started or not self._started:
            return True
        return self.spent + self._promised + waiter.account.calls_left * waiter.amount <= cap

    def _hold(self, waiter: Reservation) -> None:
        account = waiter.account
        if account not in self._started:
            self._started[account] = ZERO
            self._queue(account)
        self._held += waiter.amount
        account.held += waiter.amount
        account.largest_request = max(account.largest_request, waiter.amount)
        self._recount(account)
        waiter.granted.set_result(None)

    def _recount(self, account: Account) -> None:
        if account in self._started:
            self._promised += account.claim - self._started[account]
            self._started[account] = account.claim

    def _refusal(self, amount: Decimal, cap: Decimal) -> CapReached:
        if self.spent > cap:
            return CapReached(overspent(self.spent, cap))
        if amount > cap:
            round_alike = dollars(amount) == dollars(cap)
            limit, worst = (f"${one.normalize():f}" if round_alike else dollars(one) for one in (cap, amount))
            return CapReached(
                f"The cap of {limit} is below one request's worst case, {worst}. "
                "Raise the cap, or lower the model's max_tokens."
            )
        return CapReached(
            f"The next request could cost {dollars(amount)}, and too much of the {dollars(cap)} cap is spent. "
            "Run the same command again to carry on."
        )


@dataclass
class _ModelRecord:
    """What one model has shown so far."""

    replies: int = 0
    largest_excess: Decimal = ZERO
    margins: dict[Reservation, Decimal] = field(default_factory=dict)
    """What each request that is on its way reserved beyond its worst case."""
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class CautiousBudget(Budget):
    """Keeps the cap when a server bills more than a request allowed, as one does that ignores `max_tokens`.

    That shows only in a reply, by when a hundred more may be on their way. So a model that is not known to obey
    its limit starts slowly whenever the cap could not absorb long replies: one request, then four more for each
    reply that has come. Once a reply has overrun, every request reserves twice that excess as well.
    """

    def __init__(self, cap: Decimal | None) -> None:
        super().__init__(cap)
        self._records: defaultdict[str, _ModelRecord] = defaultdict(_ModelRecord)
        self._long_replies_in_flight = ZERO

    async def reserve(self, account: Account, amount: Decimal, risk: Risk | None = None) -> Reservation:
        if self.cap is None or risk is None:
            return await super().reserve(account, amount)
        record = self._records[risk.model]
        while True:
            # Requests that went out before an overrun was seen will spend money that nothing holds for them.
            while (excess := record.largest_excess) and any(margin < excess for margin in record.margins.values()):
                await record.settled.wait()
            reservation = await self._reserve_with_margin(account, amount, _MARGIN * excess)
            try:
                while record.largest_excess == excess and self._must_wait(record, risk, self.cap):
                    await record.settled.wait()
            except asyncio.CancelledError:
                self.settle(reservation)
                raise
            if record.largest_excess == excess:
                reservation.risk, record.margins[reservation] = risk, _MARGIN * excess
                self._long_replies_in_flight += risk.long_reply
                return reservation
            self.settle(reservation)  # A reply overran while this one waited, so it needs more.

    def settle(self, reservation: Reservation) -> None:
        if risk := reservation.risk:
            record = self._records[risk.model]
            del record.margins[reservation]
            self._long_replies_in_flight -= risk.long_reply
            if reservation.excess is not None:
                record.replies += 1
                record.largest_excess = max(record.largest_excess, reservation.excess)
            record.settled.set()
            record.settled = asyncio.Event()
        super().settle(reservation)

    async def _reserve_with_margin(self, account: Account, amount: Decimal, margin: Decimal) -> Reservation:
        try:
            return await super().reserve(account, amount + margin)
        except CapReached:
            if not margin or self.cap is None or self.spent > self.cap:
                raise
            raise CapReached(
                f"A server has billed more than its requests allowed, so each now reserves {dollars(amount + margin)}, "
                f"and {dollars(self.cap - self.spent)} of the {dollars(self.cap)} cap is left. Another run can carry "
                "on, but its first replies may overrun too."
            ) from None

    def _must_wait(self, record: _ModelRecord, risk: Risk, cap: Decimal) -> bool:
        is_ahead = risk.long_reply and len(record.margins) > _MORE_FOR_EACH_REPLY * record.replies
        return bool(is_ahead and self.committed + self._long_replies_in_flight + risk.long_reply > cap)


class RunBudget:
    """The cost cap of a command, as one of its runs sees it."""

    def __init__(self, budget: Budget, account: Account) -> None:
        self._budget = budget
        self._account = account

    @property
    def cap(self) -> Decimal | None:
        """In dollars. None if the command has no cap."""
        return self._budget.cap

    @property
    def spent(self) -> Decimal:
        """By all the runs of the command."""
        return self._budget.spent

    async def wait_for(self, usd: Dollars) -> None:
        """Wait until the cap covers `usd` on top of the runs under way. If it never will, the run stops."""
        self._account.calls_left = 1
        self._budget.settle(await self._budget.reserve(self._account, as_dollars(usd, "The amount to wait for")))

    def release(self) -> None:
        """Give up the share of the cap that is set aside for this run's later requests, as before a long wait."""
        self._budget.close(self._account)


def risk_of(request: WireRequest, *, may_start_slowly: bool = True) -> Risk | None:
    """None for a request that costs nothing."""
    target, price = request.target, request.price
    if not (price and request.worst_case):
        return None
    is_untried = may_start_slowly and target.accepts.obeys_max_tokens is None
    long_reply = price.cost(Usage(output=max(_LONG_REPLY_TOKENS, request.most_written))) if is_untried else ZERO
    return Risk(f"{target.provider.endpoint} {target.model_id}", long_reply)


def excess_of(request: WireRequest, reply: Reply, cost: Decimal | None) -> Decimal:
    """How much more a reply can have cost than its request allowed."""
    if not (request.price and request.worst_case):
        return ZERO
    over = _written(reply, request.most_written) - request.most_written
    return max(request.price.cost(Usage(output=over)) if over > 0 else ZERO, (cost or ZERO) - request.worst_case)


def overrun_notice(request: WireRequest, reply: Reply) -> str:
    """Explains an excess. It is the same for every reply of a model, so that it is said once."""
    target = request.target
    if _written(reply, request.most_written) <= request.most_written:
        return f"{target.name} billed more than a request's worst case. Under a cap, its requests now reserve more."
    return (
        f"{target.name} wrote more tokens than it was allowed, so its server does not obey max_tokens. Under a cap, "
        "its requests now reserve more, but a longer reply can still pass the cap. To make the cap hold, put "
        f"accepts = {{ obeys_max_tokens = false, max_output = … }} under {target.section}."
    )


def slow_start_notice(request: WireRequest) -> str:
    target = request.target
    return (
        f"The cap is tight, so {target.name} starts slowly until its replies show that it obeys max_tokens. "
        f"If you know that it does, put accepts = {{ obeys_max_tokens = true }} under {target.section}."
    )


def _written(reply: Reply, limit: int) -> int:
    """The tokens in a reply. With no count from the server: its bytes if it has over `limit` words, or else 0."""
    if reply.usage:
        return reply.usage.output
    return len(reply.all_written.encode()) if len(reply.all_written.split()) > limit else 0
