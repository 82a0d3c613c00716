"""Who takes batches, and at what price."""

from dataclasses import replace
from decimal import Decimal

from assay.errors import UsageError
from assay.llm.prices import Price
from assay.llm.target import Target

SHARE_OF_LIST_PRICE = Decimal("0.5")

_TOKEN_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def at_batch_rates(price: Price) -> Price:
    """Searches cost what they always do."""
    return Price(
        tuple(
            (start, replace(rates, **{name: getattr(rates, name) * SHARE_OF_LIST_PRICE for name in _TOKEN_RATES}))
            for start, rates in price.tiers
        )
    )


def check_takes_batches(target: Target) -> None:
    """Any other server is taken at its word, and found out when the first batch is offered."""
    if target.embedded or target.provider.handler or target.provider.vendor == "openrouter":
        where = "goes through OpenRouter" if target.provider.vendor == "openrouter" else "runs on this machine"
        raise UsageError(
            f"{target.name} {where}, which has no batch API. Drop --batch, or use a model at Anthropic or OpenAI."
        )
