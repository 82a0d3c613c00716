"""The outcomes that any run in the journal has: how it ended, and what it took."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from sqlalchemy import select

from assay import limits
from assay.engine.journal.calls import CallState
from assay.engine.journal.list_prices import full_costs
from assay.engine.journal.runs import Status
from assay.engine.journal.tables import calls, exchanges, runs
from assay.engine.lab import Lab
from assay.store.sql import rows_with
from assay.study.design import Measure

USAGE = [
    Measure("completed", "higher", "share", across_tasks=True),
    Measure("bad_steps", "lower"),
    *(Measure(name, "lower", gated=True) for name in ("cost_usd", "total_tokens", "requests", "duration_seconds")),
]

_RUNS = select(*runs.c["id", "source_id", "replicate", "status", "outcome", "flaws", "full_cost", "ended_at"])
_CALLS = select(exchanges.c.root_id, *calls.c["input_tokens", "output_tokens", "sent_at", "ended_at", "hints"])
_ANSWERED = _CALLS.join_from(exchanges, calls).where(calls.c.state == CallState.ANSWERED)


def usage_of(lab: Lab, run_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each run's columns of runs.csv. Its figures are what they would be with nothing reused, cached or batched."""
    made = defaultdict(list)
    with lab.database.read() as connection:
        for call in rows_with(connection, _ANSWERED, exchanges.c.root_id, set(run_ids)):
            made[call.root_id].append(call)
        rows = list(rows_with(connection, _RUNS, runs.c.id, run_ids))
        costs = full_costs(connection, lab.catalog, ((run.id, run.full_cost) for run in rows))
    return {run.id: _columns(run, made[run.id], costs[run.id]) for run in rows}


def _columns(run: Any, made: Sequence[Any], cost: Decimal | None) -> dict[str, Any]:
    tokens = [count for call in made for count in (call.input_tokens, call.output_tokens)]
    seconds = round(sum(((call.ended_at - call.sent_at).total_seconds() for call in made), 0.0), 3)
    return {
        "run_id": run.id,
        "source_id": run.source_id,
        "replicate": (run.replicate - 1) % limits.REPLICATES + 1,  # Each `--fresh` takes a range of numbers.
        "status": run.outcome or run.status,
        "ended": run.ended_at,
        "completed": run.status == Status.DONE,
        "bad_steps": run.flaws or 0,
        "cost_usd": None if cost is None else float(cost),
        "total_tokens": None if None in tokens else sum(tokens),
        "requests": len(made),
        # The time of a batched call is the provider's queue.
        "duration_seconds": None if any(call.hints.get("batched") for call in made) else seconds,
    }
