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
    provider = target.provider
    if target.embedded or provider.handler:
        reason = "runs on this machine, which has no batch API"
    elif provider.vendor == "openrouter":
        reason = "goes through OpenRouter, whose batch API prices only a whole batch, and not each reply"
    elif not provider.service.batches:
        reason = f"is at {provider.service.title}, where assay sends no batches"
    else:
        return
    raise UsageError(f"{target.name} {reason}. Drop --batch, or use a model at Anthropic or OpenAI.")
