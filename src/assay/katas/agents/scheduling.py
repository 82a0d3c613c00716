"""When an agent starts: once the cap covers its whole run, and again after a pause if its provider cuts it short."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeVar

from assay.engine.failures import CapReached
from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run
from assay.gateway.relay import OUTAGE, RATE_LIMITED, CutOff
from assay.katas.agents.harnesses import Login
from assay.katas.run_folders import MetricsJson, metric_at
from assay.llm.messages import Usage
from assay.llm.models import Target
from assay.money import dollars

_T = TypeVar("_T")

_WORTH_WAITING_FOR = {RATE_LIMITED, OUTAGE, "pi-retries-exhausted"}
# What an agent is taken to use, until a run of its own cell has finished.
_TYPICAL = Usage(uncached=50_000, cache_read=2_000_000, cache_write=100_000, output=40_000)


async def with_retries(run: Run, attempt: Callable[[str], Awaitable[_T | CutOff]]) -> _T:
    """The result of the first attempt that is not cut short. Each is given a prefix for the names of its steps."""
    pauses = [*Lab.of(run).project.settings.katas.retry_after_seconds]
    number = (run.context.executions - 1) * (len(pauses) + 1) + 1
    while isinstance(result := await attempt(f"attempt-{number}/"), CutOff):
        if not pauses or result.reason not in _WORTH_WAITING_FOR:
            raise result.error
        run.notify(f"A run was cut short ({result.reason}), and starts again in {pauses[0]:g} s.")
        await asyncio.sleep(pauses.pop(0))
        number += 1
    return result


def past_needs(runs: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """The most of a cap that one of a cell's runs has needed, if any has, and how many got to their end."""
    needs: dict[str, float] = {}
    for run in runs:
        need = metric_at(run, "assay.cap_needed_usd") or metric_at(run, "final_metrics.cost_usd")
        if isinstance(need, int | float) and need > 0:
            needs["most_needed_usd"] = max(need, needs.get("most_needed_usd", 0))
            needs["finished"] = needs.get("finished", 0) + (metric_at(run, "run_status.exit_reason") == "ok")
    return needs


async def wait_for_money(run: Run, model: Target | Login, earlier: Callable[[], Iterable[MetricsJson]] = list) -> None:
    """Waits until the cap covers this run on top of those under way, since one that is stopped halfway is wasted.

    `earlier` gives the metrics of runs like this one, which show how much it will need.
    """
    budget, planned = run.budget, run.context.origin
    if budget.cap is None or isinstance(model, Login) or model.price is None:
        return
    reserved = False
    while True:
        # A cluster's worker has no pool, and goes by what the plan knew.
        known, left = [planned, past_needs(earlier())], budget.cap - budget.spent
        need = Decimal(str(max(one.get("most_needed_usd", 0) for one in known)))
        if need > left:
            raise CapReached(
                f"A run like the next has needed {dollars(need)} of a cap, and {dollars(left)} of this one is left. "
                + ("Raise the cap." if need > budget.cap else "Run the same command again to carry on.")
            )
        if reserved:
            return
        if not any(one.get("finished") for one in known):
            need = min(left, max(need, model.price.cost(_TYPICAL), Decimal(str(planned.get("expected_usd", 0)))))
        try:
            await budget.wait_for(need)
            reserved = True
        except CapReached:
            if budget.cap - budget.spent == left:
                raise
