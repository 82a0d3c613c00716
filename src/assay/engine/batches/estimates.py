"""A plan as `--batch` would carry it out."""

from dataclasses import replace

from assay.engine.planning import Plan
from assay.llm.batches.terms import SHARE_OF_LIST_PRICE, check_takes_batches


def in_batches(plan: Plan) -> Plan:
    """The plan with its estimate at batch prices. Raises if one of its models cannot be sent a batch."""
    for target in plan.targets:
        check_takes_batches(target)
    live = plan.estimate
    usd = live.usd and live.usd * SHARE_OF_LIST_PRICE
    return replace(plan, estimate=replace(live, usd=usd, at_least=live.at_least * SHARE_OF_LIST_PRICE))
