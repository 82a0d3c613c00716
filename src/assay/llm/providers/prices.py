"""What tokens cost: the user's own price, else genai-prices, else unknown."""

import re
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, Self

from assay.config import PriceSettings
from assay.llm.messages import Usage
from assay.money import ZERO
from assay.services import WireFormat

BATCH_SHARE_OF_LIST_PRICE = Decimal("0.5")

_TOKEN_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_MILLION = 1_000_000
_SECONDS_A_PRICE_HOLDS = 900


@dataclass(frozen=True)
class Rates:
    """USD per million tokens; per thousand for searches and requests."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal
    searches: Decimal = ZERO
    requests: Decimal = ZERO


@dataclass(frozen=True)
class Price:
    tiers: tuple[tuple[int, Rates], ...]
    """Rates that apply to the whole request once its prompt exceeds so many tokens, lowest first."""

    @classmethod
    def of(cls, given: PriceSettings, wire: WireFormat) -> Self:
        """A stated price. No discount is assumed for cache reads; Anthropic's surcharge on writes is."""
        short, long = (Decimal("1.25"), Decimal(2)) if wire == "anthropic" else (Decimal(1), Decimal(1))
        rates = Rates(
            input=given.input,
            output=given.output,
            cache_read=given.input if given.cache_read is None else given.cache_read,
            cache_write=given.input * short if given.cache_write is None else given.cache_write,
            cache_write_1h=given.input * long,
            searches=Decimal(10),  # As both Anthropic and OpenAI charge.
        )
        return cls(((0, rates),))

    def cost(self, usage: Usage) -> Decimal:
        rates = self._rates(usage.input)
        tokens = (
            usage.uncached * rates.input
            + usage.cache_read * rates.cache_read
            + usage.cache_write * rates.cache_write
            + usage.cache_write_1h * rates.cache_write_1h
            + usage.output * rates.output
        )
        return tokens / _MILLION + (usage.searches * rates.searches + rates.requests) / 1000

    def cost_of_many(self, summed: Usage) -> Decimal:
        """At the rates for short prompts: a sum of many requests is no sign that one of them was long."""
        return Price(self.tiers[:1]).cost(summed)

    def worst_case(self, input_tokens: int, output_tokens: int, searches: int = 0) -> Decimal:
        """The most that a request of this size can cost, whatever the cache does."""
        return max(
            self.cost(Usage(uncached=input_tokens, output=output_tokens, searches=searches)),
            self.cost(Usage(cache_write=input_tokens, output=output_tokens, searches=searches)),
        )

    def in_batch(self) -> "Price":
        """Tokens cost less in a batch. Searches cost what they always do."""
        return Price(
            tuple(
                (start, replace(rates, **{n: getattr(rates, n) * BATCH_SHARE_OF_LIST_PRICE for n in _TOKEN_RATES}))
                for start, rates in self.tiers
            )
        )

    def _rates(self, input_tokens: int) -> Rates:
        return next((rates for start, rates in reversed(self.tiers) if input_tokens > start), self.tiers[0][1])


@dataclass(frozen=True)
class ListPrice:
    """What the price list says of a model."""

    price: Price | None = None
    context: int | None = None


FREE = Price(((0, Rates(ZERO, ZERO, ZERO, ZERO, ZERO)),))

# Released after the newest genai-prices, which is asked first. Sonnet's cache read is that of 5.5.
_NOT_YET_LISTED = {
    "claude-opus-5-6": {"input": 4, "output": 20, "cache_read": "0.20"},
    "claude-sonnet-5-6": {"input": 2, "output": 10, "cache_read": "0.10"},
}


def look_up(model: str, vendor: str) -> ListPrice:
    """The published price and context of a model now. Some prices double at certain hours of the day."""
    return _listing(model, vendor, int(time.time()) // _SECONDS_A_PRICE_HOLDS * _SECONDS_A_PRICE_HOLDS)


@lru_cache(maxsize=1024)
def _listing(model: str, vendor: str, moment: int) -> ListPrice:
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, listed = get_snapshot().find_provider_model(model, None, vendor, None)
    except LookupError:
        if vendor == "anthropic" and model in _NOT_YET_LISTED:
            return ListPrice(Price.of(PriceSettings.model_validate(_NOT_YET_LISTED[model]), "anthropic"), _MILLION)
        return ListPrice()
    prices = listed.get_prices(datetime.fromtimestamp(moment, UTC))
    return ListPrice(_from_listing(prices, writes="embed" not in listed.id), listed.context_window)


def vendor_at(base_url: str) -> str | None:
    """The listed vendor whose API has this address. Anyone else's prices are their own affair."""
    if not base_url.startswith("https://"):
        return None
    from genai_prices.data_snapshot import get_snapshot

    return next((vendor.id for vendor in get_snapshot().providers if re.match(vendor.api_pattern, base_url)), None)


def _from_listing(listed: Any, *, writes: bool) -> Price | None:
    units = {name: value for name, value in vars(listed).items() if value is not None and name[0] != "_"}
    if not units:
        return FREE
    if "input_mtok" not in units or (writes and "output_mtok" not in units):
        return None

    def rates(start: int) -> Rates:
        def rate(unit: str, fallback: Decimal) -> Decimal:
            price = units.get(unit, fallback)
            if isinstance(price, Decimal):
                return price
            return Decimal(next((t.price for t in reversed(price.tiers) if start >= t.start), price.base))

        plain = rate("input_mtok", ZERO)
        write = rate("cache_write_mtok", plain)
        return Rates(
            input=plain,
            output=rate("output_mtok", ZERO),
            cache_read=rate("cache_read_mtok", plain),
            cache_write=write,
            cache_write_1h=rate("cache_write_1h_mtok", write),
            searches=rate("web_searches_kcount", ZERO),
            requests=rate("requests_kcount", ZERO),
        )

    starts = {0} | {tier.start for price in units.values() for tier in getattr(price, "tiers", ())}
    return Price(tuple((start, rates(start)) for start in sorted(starts)))
