"""The journal's record of each HTTP request, from before it is sent until it is settled."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, bindparam, select, update

from assay.engine.failures import Malformed
from assay.engine.journal.tables import HOLDS_ITS_KEY, calls
from assay.engine.spending.spend import Spend
from assay.hashing import digest
from assay.llm.failures import ProviderError
from assay.llm.keys import property_order
from assay.llm.messages import Json, Outcome, Reply, Request, Usage, Wire, given, tokens_in
from assay.llm.providers.prices import Price, look_up
from assay.llm.schemas import violation
from assay.llm.wire import BY_HAND, WireRequest, hints_of, read_reply
from assay.money import ZERO, total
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
class CallSpec:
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


def begin(connection: Connection, order: CallSpec, call: Call) -> bool:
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


_SMALLEST_CONTEXT = 2048
_SIGNED = ("model", "system", "tools", "messages")


@dataclass(frozen=True)
class Reading:
    reply: Reply
    outcome: Outcome
    detail: str | None = None
    """Why the outcome is not complete or, if it is, a warning."""
    value: Any = None


def read(sent: WireRequest, call: Call, parse: Callable[[Reply], Any]) -> Reading:
    assert call.response is not None
    wire, body = call.answers or (call.wire or sent.wire, sent.body)
    reply = read_reply(wire, body, call.response)
    if any(body.get(name) != sent.body.get(name) for name in _SIGNED):
        # A fork's thinking is signed for the fork's prompt, and would be rejected in a later turn of this one.
        reply = replace(reply, message=replace(reply.message.without_thinking(), source=None))
    elif source := reply.message.source:
        source = replace(source, endpoint=sent.target.provider.endpoint, conversation=sent.conversation)
        reply = replace(reply, message=replace(reply.message, source=source))
    if reply.outcome is not Outcome.COMPLETE:
        return Reading(reply, reply.outcome, reply.detail)
    warning, certain = (None, False) if call.answers else _lost_prompt(sent.request, reply)
    if certain:
        return Reading(reply, Outcome.TRUNCATED, warning)
    try:
        _check_demands(sent.request, reply)
        return Reading(reply, Outcome.COMPLETE, warning, parse(reply))
    except Malformed as error:
        return Reading(reply, error.outcome, str(error))


def _check_demands(request: Request, reply: Reply) -> None:
    if request.must_call and not reply.tool_calls:
        raise Malformed("the reply calls no tool")
    if request.schema and not reply.tool_calls and (problem := violation(reply.text, request.schema)):
        raise Malformed(problem)
    if request.top_logprobs and not reply.logprobs:
        raise Malformed("the server gave no log-probabilities")


def _lost_prompt(request: Request, reply: Reply) -> tuple[str | None, bool]:
    """Ollama cuts a long prompt without a word. The only sign is that it counts too few tokens."""
    text, counted = request.text, reply.usage.input if reply.usage else 0
    if counted > text.count(" ") + text.count("\n"):  # The usual case, seen without splitting a long text.
        return None, False
    words = len(text.split())
    if words < _SMALLEST_CONTEXT or not 0 < counted < 0.8 * words:
        return None, False
    at_a_context_size = counted > _SMALLEST_CONTEXT - 16 and min(counted % 1024, -counted % 1024) < 16
    verb = "cut" if at_a_context_size else "may have cut"
    sizes = f"it counted {counted:,} tokens of about {tokens_in(words):,}"
    return f"the server {verb} the prompt: {sizes}. Give it a larger context", at_a_context_size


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
