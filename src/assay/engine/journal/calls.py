"""A call is one HTTP request to a model. It is recorded before it is sent, and settled after.

An exchange is one run's use of a call. Its outcome is decided by `read`: the provider's word comes first, then
what the request demanded, and then the parser.
"""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import StrEnum
from typing import Any, Self

from sqlalchemy import Connection, bindparam, insert, select, update

from assay.engine.failures import Malformed
from assay.engine.journal.tables import HOLDS_ITS_KEY, calls, exchanges
from assay.engine.spending.spend import Spend
from assay.hashing import digest
from assay.llm.failures import ProviderError
from assay.llm.keys import property_order
from assay.llm.messages import Json, Outcome, Reply, Request, Usage, Wire, given, tokens_in
from assay.llm.schemas import violation
from assay.llm.wire import BY_HAND, WireRequest, hints_of, read_reply
from assay.money import ZERO
from assay.store import blobs
from assay.store.sql import first_row, insert_new, now, rows_changed

_SMALLEST_CONTEXT = 2048
_SIGNED = ("model", "system", "tools", "messages")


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
    reply: Reply | None = field(default=None, repr=False, compare=False)
    """Only on a call that has just been answered, so that its response is decoded once."""

    @property
    def usage(self) -> Usage | None:
        return self.reply.usage if self.reply else None

    @property
    def full_cost(self) -> Decimal | None:
        return at_list_price(self.cost, self.discount)

    def answered(self, request: WireRequest, response: str, reply: Reply, spend: Spend) -> Self:
        """The call with its reply and its cost. What it saved is added to `spend`."""
        cost, discount = spend.price(request, reply)
        return replace(
            self, state=CallState.ANSWERED, response=response, reply=reply, error=None, cost=cost, discount=discount
        )

    def failed(self, request: WireRequest, error: ProviderError) -> Self:
        cost = None if error.maybe_billed and request.worst_case != ZERO else ZERO
        return replace(self, state=CallState.FAILED, response=error.response, error=str(error), cost=cost)


@dataclass(frozen=True)
class CallSpec:
    """A request, and on whose behalf it is made."""

    request: WireRequest
    key: str
    step: str
    run_id: str | None
    root_id: str | None


CALL_COLUMNS = [calls.c[name] for name in Call.__annotations__ if name in calls.c]

_WITH_KEY = select(*CALL_COLUMNS).where(calls.c.key == bindparam("key"), HOLDS_ITS_KEY)
_LATEST = _WITH_KEY.order_by(calls.c.attempt.desc()).limit(1)
_ADD_EXCHANGE = insert(exchanges)
_UPDATE = update(calls).where(calls.c.id == bindparam("call_id"))
_UPDATE_IN_FLIGHT = _UPDATE.where(calls.c.state == CallState.IN_FLIGHT)


def at_list_price(cost: Decimal | None, discount: Decimal | None) -> Decimal | None:
    """Runs are compared at this, as what each paid depends on which of them warmed the cache."""
    return None if cost is None else cost + (discount or ZERO)


def reply_key(step: str, request: WireRequest, sample: object) -> str:
    """Requests with one key get one reply. `sample` tells apart those that should not, like replicates."""
    return digest(step, request.target.provider.endpoint, request.api_version, request.key_body, sample)


def ordered_key(key: str, request: WireRequest) -> str:
    """The key of a request whose schemas list several properties: `reply_key` does not see their order."""
    order = property_order(request.key_body)
    return digest(key, order) if order else key


def has_same_order(connection: Connection, key: str, request: WireRequest) -> bool:
    """Whether the first release, which had no `ordered_key`, recorded this very request under `key`."""
    stored = connection.scalar(select(calls.c.request).where(calls.c.key == key, HOLDS_ITS_KEY).limit(1))
    return bool(stored) and property_order(json.loads(blobs.get(connection, stored))) == property_order(
        request.key_body
    )


def call_from(row: Any) -> Call:
    facts = (row.id, row.attempt, CallState(row.state), row.owner_id, row.response, row.error, row.cost)
    return Call(*facts, discount=row.discount, wire=row.wire, worst_case=row.worst_case)


def latest(connection: Connection, key: str) -> Call | None:
    """The newest call with this key that is answered or in flight. Errors are never shared."""
    row = first_row(connection, _LATEST, {"key": key})
    return call_from(row) if row else None


def begin(connection: Connection, spec: CallSpec, call: Call) -> bool:
    """Record the call, unless another has taken its key in the meantime."""
    request, target = spec.request, spec.request.target
    row = {column.name: getattr(call, column.name) for column in CALL_COLUMNS} | {
        "key": spec.key,
        "run_id": spec.run_id,
        "root_id": spec.root_id,
        "step": spec.step,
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
    copied = calls.c["owner_id", "step", "model", "wire", "endpoint", "api_version", "request", "hints"]
    request = connection.execute(select(*copied).where(calls.c.id == in_place_of)).one()._asdict()
    response = json.dumps({BY_HAND: text})
    answer = {"state": CallState.ANSWERED, "response": response, "cost": ZERO, "worst_case": ZERO, "sent_at": now()}
    insert_new(connection, calls, {"id": uuid.uuid4().hex, "key": key, "attempt": 1, **request, **answer})
    call = latest(connection, key)
    assert call
    return call


def give_up_on(connection: Connection, call_id: str) -> None:
    connection.execute(_UPDATE_IN_FLIGHT, {"call_id": call_id, "state": CallState.LOST})


def add_exchange(connection: Connection, spec: CallSpec, facts: Json) -> None:
    """`facts` has the call's id, the outcome, and when the step began and ended."""
    place = {"run_id": spec.run_id, "root_id": spec.root_id, "step": spec.step, "key": spec.key}
    rows_changed(connection, _ADD_EXCHANGE, {"id": uuid.uuid4().hex, **place, **facts})


@dataclass(frozen=True)
class Reading:
    reply: Reply
    outcome: Outcome
    detail: str | None = None
    """Why the outcome is not complete or, if it is, a warning."""
    value: Any = None


def read(sent: WireRequest, call: Call, parse: Callable[[Reply], Any] = lambda reply: reply) -> Reading:
    assert call.response is not None
    wire, body = call.answers or (call.wire or sent.wire, sent.body)
    reply = call.reply or read_reply(wire, body, call.response)
    if call.answers and any(body.get(name) != sent.body.get(name) for name in _SIGNED):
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
    """Ollama cuts a long prompt without saying so. The only sign is that it counts too few tokens."""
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
