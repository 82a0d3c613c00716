"""The bill of one command: what its replies cost, and what reuse, the prompt cache and batches saved."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from assay.llm.messages import Reply, Usage
from assay.llm.providers.prices import Price, look_up
from assay.llm.wire import WireRequest
from assay.money import ZERO, total

Means = Literal["reuse", "caching", "batching"]


@dataclass
class Spend:
    """What a command paid, and what it did not have to. What is unknown is counted apart.

    The savings do not overlap: a reply is reused or bought, and the discount on a batched one is
    taken from what caching left. Every field is a number that adds up.

    Reuse counts a reply at its list price, once for each run that uses it, and a fork's earlier samples at what
    was paid. An `iterate` that is skipped whole counts its own requests, and not the runs that it had made.
    """

    known: Decimal = ZERO
    requests: int = 0
    unpriced_requests: int = 0
    unknown_requests: int = 0
    unknown_at_most: Decimal = ZERO

    uncollected_requests: int = 0
    """Left in a provider's batch. They go on the bill of the command that collects them."""
    uncollected_unpriced: int = 0
    uncollected_at_most: Decimal = ZERO

    reuse_saved: Decimal = ZERO
    reuse_unknown: int = 0
    caching_saved: Decimal = ZERO
    """Net of the premium on writes, so it can be below zero."""
    caching_unknown: int = 0
    batching_saved: Decimal = ZERO
    batching_unknown: int = 0

    @property
    def cost(self) -> Decimal | None:
        return None if self.unpriced_requests or (self.unknown_requests and not self.known) else self.known

    @property
    def at_most(self) -> Decimal:
        """Of the requests that have a price."""
        return self.known + self.unknown_at_most + self.uncollected_at_most

    def saved_by(self, means: Means) -> Decimal | None:
        return None if getattr(self, f"{means}_unknown") else getattr(self, f"{means}_saved")

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def __sub__(self, other: "Spend") -> "Spend":
        return Spend(**{name: value - getattr(other, name) for name, value in vars(self).items()})

    def include(self, other: "Spend") -> None:
        vars(self).update(vars(self + other))

    def add(self, cost: Decimal | None, worst_case: Decimal | None) -> None:
        self.requests += 1
        if cost is not None:
            self.known += cost
        elif worst_case is None:
            self.unpriced_requests += 1
        elif worst_case:
            self.unknown_requests += 1
            self.unknown_at_most += worst_case

    def add_uncollected(self, worst_case: Decimal | None) -> None:
        self.uncollected_requests += 1
        self.uncollected_unpriced += worst_case is None
        self.uncollected_at_most += worst_case or ZERO

    def add_saving(self, means: Means, amount: Decimal | None) -> None:
        if amount is None:
            vars(self)[f"{means}_unknown"] += 1
        else:
            vars(self)[f"{means}_saved"] += amount

    def price(self, request: WireRequest, reply: Reply) -> tuple[Decimal | None, Decimal | None]:
        """What a reply cost, and the discount that caching and batching gave, which is added to the savings."""
        usage, listed = reply.usage, request.target.price
        live, own = _cost(listed, usage), _cost(request.price, usage)
        if usage and usage.input == usage.uncached:
            by_caching: Decimal | None = ZERO
        else:
            plain = usage and Usage(uncached=usage.input, output=usage.output, searches=usage.searches)
            by_caching = _less(_cost(listed, plain), live)
        by_batching = _less(live, own) if request.batched else ZERO
        self.add_saving("caching", by_caching)
        self.add_saving("batching", by_batching)
        billed = _billed(request, reply)
        if own is not None and reply.usage_by_model:
            own = total(_cost(_price_of(model, request), used) for model, used in reply.usage_by_model)
        return own if billed is None else billed, total([by_caching, by_batching]) or None


def _price_of(model: str | None, request: WireRequest) -> Price | None:
    """Of the model that was asked, or of another that it consulted."""
    vendor = request.target.provider.vendor
    if model in {None, request.target.model_id}:
        return request.price
    return look_up(str(model), vendor).price if vendor else None


def _cost(price: Price | None, usage: Usage | None) -> Decimal | None:
    if price is None:
        return None
    if usage is None:
        return None if price.worst_case(1, 1) else ZERO
    return price.cost(usage)


def _less(amount: Decimal | None, other: Decimal | None) -> Decimal | None:
    return None if amount is None or other is None else amount - other


def _billed(request: WireRequest, reply: Reply) -> Decimal | None:
    """The provider's own figure, unless the user has stated a price to go by."""
    target = request.target
    if reply.billed_usd is not None and (target.provider.vendor == "openrouter" or not target.settings.price):
        return round(Decimal(str(reply.billed_usd)), 12)
    return None
