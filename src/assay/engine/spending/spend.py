"""The bill of one command."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from assay.money import ZERO

Means = Literal["reuse", "caching", "batching"]


@dataclass
class Spend:
    """What a command paid, and what it did not have to. What is unknown is counted apart.

    The savings do not overlap: a reply is reused or bought, and the discount on a batched one is
    taken from what caching left. Every field is a number that adds up.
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
