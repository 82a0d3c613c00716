"""What work should cost with `--batch`."""

from collections.abc import Iterable
from dataclasses import replace

from assay.engine.estimates import Estimate
from assay.engine.planning import Plan
from assay.llm.batches import check_takes_batches
from assay.llm.models import Target
from assay.llm.providers.prices import BATCH_SHARE_OF_LIST_PRICE


def in_batches(plan: Plan) -> Plan:
    return replace(plan, estimate=estimate_in_batches(plan.estimate, plan.targets))


def estimate_in_batches(live: Estimate, targets: Iterable[Target]) -> Estimate:
    """Raises if one of the models cannot be sent a batch."""
    for target in targets:
        check_takes_batches(target)
    return replace(
        live, usd=live.usd and live.usd * BATCH_SHARE_OF_LIST_PRICE, at_least=live.at_least * BATCH_SHARE_OF_LIST_PRICE
    )
