"""Dollars are exact decimals, and an unknown amount is `None`, never zero."""

from collections.abc import Iterable
from decimal import Decimal

ZERO = Decimal(0)


def total(amounts: Iterable[Decimal | None]) -> Decimal | None:
    """The sum, which is unknown if any part is."""
    result = ZERO
    for amount in amounts:
        if amount is None:
            return None
        result += amount
    return result


def amount_of(amount: Decimal | None) -> str:
    """As `dollars`, for the middle of a sentence."""
    return "an unknown amount" if amount is None else dollars(amount)


def dollars(amount: Decimal | None) -> str:
    """For people: cents from a dollar up, and three significant digits below that."""
    if amount is None:
        return "unknown"
    if not amount or amount >= 1:
        return f"${amount:,.2f}"
    whole, fraction = f"{amount:.{2 - amount.adjusted()}f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
