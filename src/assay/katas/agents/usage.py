"""An agent's tokens and cost, as sections of metrics.json, from the gateway's records or from its transcript."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from assay.errors import UsageError
from assay.gateway.relay import Charge
from assay.katas.activity.transcripts import Bill, read_transcript
from assay.katas.run_folders import MetricsJson
from assay.llm.messages import Usage
from assay.llm.models import Catalog, Model, Target
from assay.money import total


def usage_from_gateway(charges: Sequence[Charge], context: int | None) -> MetricsJson:
    usages = [charge.usage for charge in charges if charge.usage]
    counted = len(usages) == len(charges)
    peak = max((usage.input for usage in usages), default=None)
    cost = total(charge.cost for charge in charges)
    sections = _sections(usages if counted else None, None if cost is None else float(cost), peak, context)
    return sections | {"assay": {"tokens_from": "gateway", "requests": len(charges)}}


def usage_from_transcript(folder: Path, catalog: Catalog, model: str) -> MetricsJson | None:
    """The cost is at list prices, or failing those the harness's own figure. `model` is for tokens that name none."""
    if not (used := read_transcript(folder)).bills:
        return None
    targets = {name: _target(catalog, name or model) for name in {bill.model for bill in used.bills}}
    cost = total(_cost(bill, targets[bill.model]) for bill in used.bills)
    context = max((target.context or 0 for target in targets.values() if target), default=0)
    dollars = used.reported_cost if cost is None else float(cost)
    sections = _sections([bill.usage for bill in used.bills], dollars, used.peak_prompt_tokens, context)
    return sections | {"assay": {"tokens_from": "transcript", "subagents_uncounted": used.subagent_tokens is None}}


def _cost(bill: Bill, target: Target | None) -> Decimal | None:
    if target is None or target.price is None:
        return None
    return target.price.cost(bill.usage) if bill.one_request else target.price.cost_of_many(bill.usage)


def _sections(usages: Sequence[Usage] | None, cost: float | None, peak: int | None, context: int | None) -> MetricsJson:
    tokens = None
    if usages is not None:
        tokens = {
            "input": sum(usage.uncached for usage in usages),
            "output": sum(usage.output for usage in usages),
            "cache_read": sum(usage.cache_read for usage in usages),
            "cache_write": sum(usage.cache_write + usage.cache_write_1h for usage in usages),
        }
    return {
        "tokens": tokens,
        "summary_metrics": {
            "total_tokens": tokens and sum(tokens.values()),
            "context_utilization_pct": round(100 * peak / context, 1) if peak and context else None,
        },
        "final_metrics": {"cost_usd": cost},
    }


def _target(catalog: Catalog, name: str) -> Target | None:
    with suppress(UsageError, ValueError):
        return catalog.resolve(Model(name))
    return None


UNKNOWN_USAGE = _sections(None, None, None, None)
