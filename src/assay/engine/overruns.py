"""Keeping the cap when a server bills more than a request allowed, as one does that ignores `max_tokens`.

That shows only in a reply, by when a hundred more may be on their way. So a model that is not known to obey
its limit starts slowly whenever the cap could not absorb long replies: one request, then four more for each
reply that has come. Once a reply has overrun, every request reserves twice that excess as well.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

from assay.engine.failures import CapReached
from assay.engine.wallet import Account, Reservation, Risk, Wallet
from assay.llm.messages import Reply, Usage
from assay.llm.wire import WireRequest
from assay.money import ZERO, dollars

_MORE_FOR_EACH_REPLY = 4
_MARGIN = 2  # Replies vary in length, so the next may be longer than the longest so far.
_LONG_REPLY_TOKENS = 32_000


@dataclass
class _Record:
    """What one model has shown so far."""

    replies: int = 0
    largest_excess: Decimal = ZERO
    margins: dict[Reservation, Decimal] = field(default_factory=dict)
    """What each request that is on its way reserved beyond its worst case."""
    landed: asyncio.Event = field(default_factory=asyncio.Event)


class CautiousWallet(Wallet):
    def __init__(self, cap: Decimal | None) -> None:
        super().__init__(cap)
        self._records: defaultdict[str, _Record] = defaultdict(_Record)
        self._long_replies_in_flight = ZERO

    async def reserve(self, account: Account, amount: Decimal, risk: Risk | None = None) -> Reservation:
        if self.cap is None or risk is None:
            return await super().reserve(account, amount)
        record = self._records[risk.model]
        while True:
            # Requests that went out before an overrun was seen will spend money that nothing holds for them.
            while (excess := record.largest_excess) and any(margin < excess for margin in record.margins.values()):
                await record.landed.wait()
            reservation = await self._reserve_with_margin(account, amount, _MARGIN * excess)
            try:
                while record.largest_excess == excess and self._must_wait(record, risk, self.cap):
                    await record.landed.wait()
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
            record.landed.set()
            record.landed = asyncio.Event()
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

    def _must_wait(self, record: _Record, risk: Risk, cap: Decimal) -> bool:
        is_ahead = risk.long_reply and len(record.margins) > _MORE_FOR_EACH_REPLY * record.replies
        return bool(is_ahead and self.committed + self._long_replies_in_flight + risk.long_reply > cap)


def risk_of(request: WireRequest) -> Risk | None:
    """None for a request that costs nothing."""
    target, price = request.target, request.price
    if not (price and request.worst_case):
        return None
    is_untried = target.accepts.obeys_max_tokens is None
    long_reply = price.cost(Usage(output=max(_LONG_REPLY_TOKENS, request.most_written))) if is_untried else ZERO
    return Risk(f"{target.provider.endpoint} {target.model_id}", long_reply)


def excess_of(request: WireRequest, reply: Reply, cost: Decimal | None) -> Decimal:
    """How much more a reply can have cost than its request allowed."""
    if not (request.price and request.worst_case):
        return ZERO
    over = _written(reply, request.most_written) - request.most_written
    return max(request.price.cost(Usage(output=over)) if over > 0 else ZERO, (cost or ZERO) - request.worst_case)


def explanation(request: WireRequest, reply: Reply) -> str:
    """Of an excess. It is the same for every reply of a model, so that it is said once."""
    target = request.target
    if _written(reply, request.most_written) <= request.most_written:
        return f"{target.name} billed more than a request's worst case. Under a cap, its requests now reserve more."
    return (
        f"{target.name} wrote more tokens than it was allowed, so its server does not obey max_tokens. Under a cap, "
        "its requests now reserve more, but a longer reply can still pass the cap. To make the cap hold, put "
        f"accepts = {{ obeys_max_tokens = false, max_output = … }} under {target.section}."
    )


def slow_start(request: WireRequest) -> str:
    target = request.target
    return (
        f"The cap is tight, so {target.name} starts slowly until its replies show that it obeys max_tokens. "
        f"If you know that it does, put accepts = {{ obeys_max_tokens = true }} under {target.section}."
    )


def _written(reply: Reply, limit: int) -> int:
    """With no count, a reply has overrun if it has more words than it was allowed tokens. Its bytes bound it."""
    if reply.usage:
        return reply.usage.output
    return len(reply.all_written.encode()) if len(reply.all_written.split()) > limit else 0
