"""When a kata may start under a cap. One that the cap stops halfway has spent for nothing."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

from assay.engine.failures import CapReached
from assay.engine.run import Run
from assay.katas.records import value_at
from assay.llm.messages import Usage
from assay.llm.prices import Price
from assay.money import dollars

# What an agent is taken to use, until a run of its own cell has finished.
_TYPICAL = Usage(uncached=50_000, cache_read=2_000_000, cache_write=100_000, output=40_000)


def evidence_in(runs: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """The most that one of a cell's runs has needed, if any has; and whether one has got to its end."""
    evidence: dict[str, float] = {}
    for run in runs:
        need = value_at(run, "assay.cap_needed_usd") or value_at(run, "final_metrics.cost_usd")
        if isinstance(need, int | float) and need > 0:
            evidence["most_needed_usd"] = max(need, evidence.get("most_needed_usd", 0))
            evidence["finished"] = evidence.get("finished", 0) + (value_at(run, "run_status.exit_reason") == "ok")
    return evidence


async def wait_for_money(run: Run, price: Price | None, runs_so_far: Callable[[], Iterable[Mapping[str, Any]]]) -> None:
    """Until the cap covers this run on top of those under way. Raises `CapReached` if it never will."""
    budget, planned = run.budget, run.context.origin
    if budget.cap is None or price is None:
        return
    admitted = False
    while True:
        # A cluster's worker has no pool, and goes by what the plan knew.
        known, left = [planned, evidence_in(runs_so_far())], budget.cap - budget.spent
        need = Decimal(str(max(one.get("most_needed_usd", 0) for one in known)))
        if need > left:
            raise CapReached(
                f"A run like the next has needed {dollars(need)} of a cap, and {dollars(left)} of this one is left. "
                + ("Raise the cap." if need > budget.cap else "Run the same command again to carry on.")
            )
        if admitted:
            return
        if not any(one.get("finished") for one in known):
            need = min(left, max(need, price.cost(_TYPICAL), Decimal(str(planned.get("expected_usd", 0)))))
        try:
            await budget.wait_for(need)
            admitted = True
        except CapReached:
            if budget.cap - budget.spent == left:
                raise
