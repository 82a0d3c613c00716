"""Keeping the cap when a server bills more than a request allowed, as one does that ignores `max_tokens`.

That shows only in a reply, by when a hundred more may be on their way. So a model that is not known to obey
its limit starts slowly whenever the cap could not absorb long replies: one request, then four more for each
reply that has come. Once a reply has overrun, every request reserves twice that excess as well.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from decimal import Decimal

from assay.engine.wallet import Account, Reservation, Wallet
from assay.llm.messages import Reply, Usage
from assay.llm.wire import WireRequest
from assay.money import ZERO, dollars

SECONDS_OF_SILENCE = 20
"""How long the rest wait for a server that has not begun any reply. It may be queueing the first."""

_MORE_FOR_EACH_REPLY = 4
_MARGIN = 2  # Replies vary in length, so the next may be longer than the longest so far.
_LONG_REPLY_TOKENS = 32_000


@dataclass
class _Record:
    """What one model has shown so far."""

    replies: int = 0
    largest_excess: Decimal = ZERO
    has_spoken: bool = False
    margins_in_flight: list[Decimal] = field(default_factory=list)
    """What each request that is on its way reserved beyond its worst case."""
    landed: asyncio.Event = field(default_factory=asyncio.Event)


class Overruns:
    def __init__(self, wallet: Wallet, notify: Callable[[str], None]) -> None:
        self._wallet = wallet
        self._notify = notify
        self._records: defaultdict[tuple[str, str], _Record] = defaultdict(_Record)
        self._long_replies_in_flight = ZERO

    async def reserve(self, account: Account, request: WireRequest, held: ExitStack) -> Reservation:
        """Waits for money and for its turn. Closing `held` settles it."""
        wallet, record, worst = self._wallet, self._record_of(request), request.worst_case or ZERO
        if wallet.cap is None or not worst:
            reservation = await wallet.reserve(account, worst)
            held.callback(wallet.settle, reservation)
            return reservation
        if request.target.accepts.unlimited_thinking and request.target.thinks:
            self._notify(f"{request.target.provider.name} sets no limit on thinking, so a long reply can pass the cap.")
        while True:
            # Requests that went out before an overrun was seen will spend money that nothing holds for them.
            while record.largest_excess and any(margin < record.largest_excess for margin in record.margins_in_flight):
                await record.landed.wait()
            excess = record.largest_excess
            with ExitStack() as trying:
                reservation = await wallet.reserve(account, worst + _MARGIN * excess)
                trying.callback(wallet.settle, reservation)
                long_reply = await self._turn(record, request, wallet.cap)
                if record.largest_excess == excess:  # Or else a reply overran while this one waited.
                    record.margins_in_flight.append(_MARGIN * excess)
                    self._long_replies_in_flight += long_reply
                    held.callback(self._land, record, _MARGIN * excess, long_reply)
                    held.push(trying.pop_all())
                    return reservation

    def reply_began(self, request: WireRequest) -> None:
        self._record_of(request).has_spoken = True

    def note(self, request: WireRequest, reply: Reply, cost: Decimal | None) -> Decimal | None:
        """Learns from a reply. Returns the most that it can have cost."""
        record, worst, price = self._record_of(request), request.worst_case, request.price
        record.replies += 1
        if not (worst and price):
            return worst
        over = _written(reply, request.most_written) - request.most_written
        beyond_limit = price.cost(Usage(output=over)) if over > 0 else ZERO
        excess = max(beyond_limit, (cost or ZERO) - worst)
        if excess and not record.largest_excess:
            self._notify(_explanation(request, reply, cost, wrote_too_much=over > 0))
        record.largest_excess = max(record.largest_excess, excess)
        return worst + beyond_limit

    async def _turn(self, record: _Record, request: WireRequest, cap: Decimal) -> Decimal:
        """Waits out a slow start. Returns what a long reply would cost, if the model may write one."""
        if request.price is None or request.target.accepts.obeys_max_tokens is not None:
            return ZERO
        long_reply = request.price.cost(Usage(output=max(_LONG_REPLY_TOKENS, request.most_written)))
        while len(record.margins_in_flight) > _MORE_FOR_EACH_REPLY * record.replies:
            if self._wallet.committed + self._long_replies_in_flight + long_reply <= cap:
                break
            try:
                await asyncio.wait_for(record.landed.wait(), SECONDS_OF_SILENCE)
            except TimeoutError:
                if not record.has_spoken:
                    break
        return long_reply

    def _land(self, record: _Record, margin: Decimal, long_reply: Decimal) -> None:
        record.margins_in_flight.remove(margin)
        self._long_replies_in_flight -= long_reply
        record.landed.set()
        record.landed = asyncio.Event()

    def _record_of(self, request: WireRequest) -> _Record:
        return self._records[request.target.provider.endpoint, request.target.model_id]


def _written(reply: Reply, limit: int) -> int:
    """With no count, a reply has overrun if it has more words than it was allowed tokens. Its bytes bound it."""
    if reply.usage:
        return reply.usage.output
    text = " ".join([reply.thinking, reply.text, *(call.raw_arguments for call in reply.tool_calls)])
    return len(text.encode()) if len(text.split()) > limit else 0


def _explanation(request: WireRequest, reply: Reply, cost: Decimal | None, *, wrote_too_much: bool) -> str:
    target = request.target
    if not wrote_too_much:
        return (
            f"{target.name} billed {dollars(cost)} for a request whose worst case was {dollars(request.worst_case)}. "
            "Under a cap, its requests now reserve more."
        )
    count = f"{reply.usage.output:,} tokens" if reply.usage else "more"
    return (
        f"{target.name} wrote {count} where {request.most_written:,} were allowed, so its server does not obey "
        "max_tokens. Under a cap, its requests now reserve more, but a longer reply can still pass the cap. To make "
        f"the cap hold, put accepts = {{ obeys_max_tokens = false, max_output = … }} under {target.section}."
    )
