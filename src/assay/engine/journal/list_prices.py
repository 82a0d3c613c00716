"""What runs cost at list price, if their model was given its price only after their replies were bought.

The journal keeps those costs as unknown, since nobody knows what was paid. But it has each reply's tokens, so the
figure by which runs are compared can be worked out whenever it is read.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache, partial
from typing import Any

from sqlalchemy import Connection, select

from assay.engine.journal.calls import CallState, at_list_price
from assay.engine.journal.runs import RunInfo
from assay.engine.journal.tables import calls, exchanges
from assay.errors import UsageError
from assay.llm.messages import Usage
from assay.llm.models import Catalog, Model, Target
from assay.llm.wire import read_reply
from assay.money import total
from assay.store import blobs
from assay.store.sql import rows_with

_FACTS = calls.c["id", "model", "endpoint", "cost", "discount", "input_tokens", "output_tokens"]
_USED = select(exchanges.c.root_id, *_FACTS).join_from(exchanges, calls).where(calls.c.state == CallState.ANSWERED)


def full_costs(
    connection: Connection, catalog: Catalog, recorded: Iterable[tuple[str, Decimal | None]]
) -> dict[str, Decimal | None]:
    """By run id: the `full_cost` that was recorded or, if that is unknown, the same at today's prices."""
    costs = dict(recorded)
    target_named = cache(partial(_priced_target, catalog))
    parts = defaultdict(list)
    for call in rows_with(connection, _USED, exchanges.c.root_id, (run for run in costs if costs[run] is None)):
        cost = at_list_price(call.cost, call.discount)
        parts[call.root_id].append(_today(connection, call, target_named(call.model)) if cost is None else cost)
    return costs | {run: total(own) for run, own in parts.items()}


def with_full_costs(connection: Connection, catalog: Catalog, runs: Sequence[RunInfo]) -> list[RunInfo]:
    costs = full_costs(connection, catalog, ((run.id, None) for run in runs if run.settled and run.full_cost is None))
    return [replace(run, full_cost=costs[run.id]) if run.id in costs else run for run in runs]


def _priced_target(catalog: Catalog, name: str) -> Target | None:
    try:
        target = catalog.resolve(Model(name))
    except UsageError:  # The project no longer has that model.
        return None
    return target if target.price else None


def _today(connection: Connection, call: Any, target: Target | None) -> Decimal | None:
    """None if the name now stands for another server's model, or if the server did not count the tokens."""
    if not (target and target.price and target.provider.endpoint == call.endpoint) or call.input_tokens is None:
        return None
    searches = _searches(connection, call.id) if target.searches else 0
    return target.price.cost(Usage(uncached=call.input_tokens, output=call.output_tokens, searches=searches))


def _searches(connection: Connection, call_id: str) -> int:
    call = connection.execute(select(*calls.c["wire", "request", "response"]).where(calls.c.id == call_id)).one()
    usage = read_reply(call.wire, json.loads(blobs.get(connection, call.request)), call.response).usage
    return usage.searches if usage else 0
