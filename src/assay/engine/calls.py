"""The journal's record of each HTTP request, from before it is sent until it is settled."""

import json
import uuid
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from assay.engine.tables import HOLDS_ITS_KEY, calls
from assay.hashing import digest
from assay.llm.keys import property_order
from assay.llm.messages import Json, Usage, Wire, given
from assay.llm.wire import BY_HAND, WireRequest, hints_of
from assay.money import ZERO
from assay.store import blobs
from assay.store.columns import now
from assay.store.statements import first_row, insert_new, rows_changed


class CallState(StrEnum):
    IN_FLIGHT = "in_flight"
    ANSWERED = "answered"
    FAILED = "failed"
    LOST = "lost"
    """Its sender died or gave up waiting. It may have been billed."""


@dataclass(frozen=True)
class Call:
    id: str
    attempt: int
    state: CallState
    owner_id: str
    response: str | None = None
    error: str | None = None
    cost: Decimal | None = None
    answers: tuple[Wire, Json] | None = None
    """The request that it really answered, if it stands in for the reply to another."""
    discount: Decimal | None = None
    """What the prompt cache and a batch took off. Below zero for a call that wrote the cache."""
    wire: Wire | None = None
    """The format of a stored call. An earlier release may have asked the same thing in another."""
    worst_case: Decimal | None = None

    @property
    def full_cost(self) -> Decimal | None:
        return at_list_price(self.cost, self.discount)


@dataclass(frozen=True)
class Order:
    """A request, and on whose behalf it is made."""

    request: WireRequest
    key: str
    step: str
    run_id: str | None
    root_id: str | None


CALL_COLUMNS = [calls.c[name] for name in Call.__annotations__ if name in calls.c]

_LATEST = (
    select(*CALL_COLUMNS)
    .where(calls.c.key == bindparam("key"), HOLDS_ITS_KEY)
    .order_by(calls.c.attempt.desc())
    .limit(1)
)
_UPDATE = update(calls).where(calls.c.id == bindparam("call_id"))
_UPDATE_IN_FLIGHT = _UPDATE.where(calls.c.state == CallState.IN_FLIGHT)


def at_list_price(cost: Decimal | None, discount: Decimal | None) -> Decimal | None:
    """Runs are compared at this, as what each paid depends on which of them warmed the cache."""
    return None if cost is None else cost + (discount or ZERO)


def reply_key(step: str, request: WireRequest, sample: object) -> str:
    """Requests with one key get one reply. `sample` tells apart those that should not, like replicates."""
    return digest(step, request.target.provider.endpoint, request.api_version, request.essence, sample)


def ordered_key(key: str, request: WireRequest) -> str:
    """The key of a request whose schemas list several properties: `reply_key` does not see their order."""
    order = property_order(request.essence)
    return digest(key, order) if order else key


def has_same_order(connection: Connection, key: str, request: WireRequest) -> bool:
    """Whether the first release, which had no `ordered_key`, recorded this very request under `key`."""
    stored = connection.scalar(select(calls.c.request).where(calls.c.key == key, HOLDS_ITS_KEY).limit(1))
    return bool(stored) and property_order(json.loads(blobs.get(connection, stored))) == property_order(request.essence)


def call_from(row: Any) -> Call:
    facts = (row.id, row.attempt, CallState(row.state), row.owner_id, row.response, row.error, row.cost)
    return Call(*facts, discount=row.discount, wire=row.wire, worst_case=row.worst_case)


def latest(connection: Connection, key: str) -> Call | None:
    """The newest call with this key that is answered or in flight. Errors are never shared."""
    row = first_row(connection, _LATEST, {"key": key})
    return call_from(row) if row else None


def begin(connection: Connection, order: Order, call: Call) -> bool:
    """Record the call, unless another has taken its key in the meantime."""
    request, target = order.request, order.request.target
    row = {column.name: getattr(call, column.name) for column in CALL_COLUMNS} | {
        "key": order.key,
        "run_id": order.run_id,
        "root_id": order.root_id,
        "step": order.step,
        "model": target.name,
        "wire": request.wire,
        "endpoint": target.provider.endpoint,
        "api_version": request.api_version,
        "request": blobs.put(connection, request.text),
        "hints": hints_of(request.request, target) | {"batched": request.batched},
        "worst_case": request.worst_case,
        "sent_at": now(),
    }
    return insert_new(connection, calls, row)


def settle(connection: Connection, call: Call, usage: Usage | None) -> bool:
    """Record how the call ended. False if it had been given up for lost; its cost is kept all the same."""
    facts = {
        "call_id": call.id,
        "response": call.response,
        "error": call.error,
        "cost": call.cost,
        "discount": call.discount,
        "input_tokens": usage and usage.input,
        "cached_tokens": usage and usage.cache_read,
        "output_tokens": usage and usage.output,
        "ended_at": now(),
        **given(worst_case=call.worst_case),
    }
    if rows_changed(connection, _UPDATE_IN_FLIGHT, facts | {"state": call.state}):
        return True
    connection.execute(_UPDATE, facts)
    return False


def write_by_hand(connection: Connection, in_place_of: str, key: str, text: str) -> Call:
    """A free call that answers the request of another with `text`."""
    row = dict(connection.execute(select(calls).where(calls.c.id == in_place_of)).one()._mapping)
    request = {
        name: row[name] for name in ("owner_id", "step", "model", "wire", "endpoint", "api_version", "request", "hints")
    }
    response = json.dumps({BY_HAND: text})
    answer = {"state": CallState.ANSWERED, "response": response, "cost": ZERO, "worst_case": ZERO, "sent_at": now()}
    insert_new(
        connection,
        calls,
        {"id": uuid.uuid4().hex, "key": key, "attempt": 1, **request, **answer},
    )
    call = latest(connection, key)
    assert call
    return call


def give_up_on(connection: Connection, call_id: str) -> None:
    connection.execute(_UPDATE_IN_FLIGHT, {"call_id": call_id, "state": CallState.LOST})
