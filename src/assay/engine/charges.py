"""What one call cost, and what it would have cost without the prompt cache or the batch."""

from dataclasses import replace
from decimal import Decimal

from assay.engine.calls import Call, CallState
from assay.engine.spend import Spend
from assay.llm.failures import ProviderError
from assay.llm.messages import Reply, Usage
from assay.llm.providers.prices import Price, look_up
from assay.llm.wire import WireRequest
from assay.money import ZERO, total


def answered(call: Call, request: WireRequest, response: str, reply: Reply, spend: Spend) -> Call:
    """The call, priced. What it saved goes on `spend`."""
    usage, listed = reply.usage, request.target.price
    live, own = _cost(listed, usage), _cost(request.price, usage)
    if usage and usage.input == usage.uncached:
        by_caching: Decimal | None = ZERO
    else:
        plain = usage and Usage(uncached=usage.input, output=usage.output, searches=usage.searches)
        by_caching = _less(_cost(listed, plain), live)
    by_batching = _less(live, own) if request.batched else ZERO
    spend.add_saving("caching", by_caching)
    spend.add_saving("batching", by_batching)
    billed = _billed(request, reply)
    if own is not None and reply.usage_by_model:
        own = total(_cost(_price_of(model, request), used) for model, used in reply.usage_by_model)
    cost, discount = own if billed is None else billed, total([by_caching, by_batching]) or None
    return replace(call, state=CallState.ANSWERED, response=response, error=None, cost=cost, discount=discount)


def failed(call: Call, request: WireRequest, error: ProviderError) -> Call:
    cost = None if error.maybe_billed and request.worst_case != ZERO else ZERO
    return replace(call, state=CallState.FAILED, response=error.response, error=str(error), cost=cost)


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
