"""The bill of one command."""

from dataclasses import dataclass
from decimal import Decimal

from assay.money import ZERO


@dataclass
class Spend:
    """What a command paid. Requests of unknown cost are counted apart, with their bound."""

    known: Decimal = ZERO
    requests: int = 0
    unpriced_requests: int = 0
    unknown_requests: int = 0
    unknown_at_most: Decimal = ZERO

    @property
    def cost(self) -> Decimal | None:
        return None if self.unpriced_requests or (self.unknown_requests and not self.known) else self.known

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def add(self, cost: Decimal | None, worst_case: Decimal | None) -> None:
        self.requests += 1
        if cost is not None:
            self.known += cost
        elif worst_case is None:
            self.unpriced_requests += 1
        elif worst_case:
            self.unknown_requests += 1
            self.unknown_at_most += worst_case
