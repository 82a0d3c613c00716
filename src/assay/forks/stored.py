"""Stored forks, and their grouping into variants."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import combinations
from statistics import fmean
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from assay.engine.journal.calls import Call
from assay.engine.journal.tables import calls
from assay.engine.journal.traces import starting_with
from assay.engine.lab import Lab
from assay.errors import UsageError, expand_id
from assay.forks import original
from assay.forks.differences import distance
from assay.forks.rewriting import Rewritten
from assay.forks.tables import forks
from assay.hashing import digest
from assay.llm.messages import LIMITS, Json, Outcome, Reply, ToolCall, Wire
from assay.llm.wire import hints_of, read_reply, read_request
from assay.money import total
from assay.store import blobs
from assay.store.columns import now
from assay.store.statements import insert_new

_WRITTEN_BY_ASSAY = {
    *("model", "system", "instructions", "messages", "input", "tools", "stream", "stream_options", *LIMITS),
    *("temperature", "thinking", "reasoning", "reasoning_effort", "output_config", "response_format", "text"),
    *("logprobs", "top_logprobs", "store", "include", "prompt_cache_options", "provider", "plugins"),
}
"""The fields that a request and its model's settings become, in every format."""


@dataclass(frozen=True)
class Fork:
    """One sample of one variant."""

    id: str
    exchange_id: str
    call_id: str
    variant: str
    overrides: Json
    dropped: list[str]
    sample: int
    model: str
    outcome: Outcome
    detail: str | None
    reply: Reply | None
    cost_usd: Decimal | None

    @property
    def author(self) -> str:
        return "by hand" if self.reply and self.reply.by_hand else self.model

    @property
    def text(self) -> str:
        return self.reply.text if self.reply else ""

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Stored, and never executed."""
        return self.reply.tool_calls if self.reply else []


@dataclass(frozen=True)
class Variant:
    id: str
    overrides: Json
    forks: list[Fork]
    """Oldest first, with failed and retried samples."""
    cost_usd: Decimal | None
    spread: float | None
    """How much its complete samples differ from each other, from 0 to 1."""
    from_original: float | None


def variants(lab: Lab, exchange_id: str) -> list[Variant]:
    base = original.find(lab, exchange_id)
    grouped = defaultdict(list)
    with lab.database.read() as connection:
        for fork in load(connection, forks.c.exchange_id == base.exchange.id):
            grouped[fork.variant].append(fork)
    found = []
    for variant, group in grouped.items():
        replies = [fork.reply for fork in group if fork.reply and fork.outcome is Outcome.COMPLETE]
        among = [distance(one, other) for one, other in combinations(replies, 2)]
        apart = [distance(base.exchange.reply, reply) for reply in replies if base.exchange.reply]
        cost = total(fork.cost_usd for fork in group)
        spread, from_original = (fmean(distances) if distances else None for distances in (among, apart))
        found.append(Variant(variant, group[0].overrides, group, cost, spread, from_original))
    return found


def as_fired_before(connection: Connection, exchange_id: str, rewritten: Rewritten) -> Rewritten:
    """With the id of a stored variant that asked the same thing, though an upgrade has changed how that is written."""
    sent, overrides = rewritten.sent, json.dumps(rewritten.overrides.values)
    columns = (forks.c.variant, forks.c.overrides, calls.c.wire, calls.c.request, calls.c.hints)
    alike = (forks.c.exchange_id == exchange_id) & (calls.c.endpoint == sent.target.provider.endpoint)
    query = select(*columns).join_from(forks, calls).where(alike, forks.c.outcome != Outcome.ERROR)
    rows = {row.variant: row for row in connection.execute(query)}
    if rewritten.variant in rows:
        return rewritten
    meant = _meaning(sent.wire, sent.body, hints_of(sent.request, sent.target))
    for row in (row for row in rows.values() if json.dumps(row.overrides) == overrides):
        if _meaning(row.wire, json.loads(blobs.get(connection, row.request)), row.hints) == meant:
            return replace(rewritten, variant=row.variant)
    return rewritten


def _meaning(wire: Wire, body: Json, hints: Json) -> tuple[object, ...]:
    """All that equal overrides leave to assay.toml."""
    recorded = read_request(wire, body, hints)
    settings = dict(recorded.settings) | ({} if recorded.chose_max_tokens else {"max_tokens": None})
    return body["model"], settings, {name: body[name] for name in body.keys() - _WRITTEN_BY_ASSAY}


def find(connection: Connection, fork_id: str) -> Fork:
    if not (matches := starting_with(connection, forks.c.id, fork_id.lower())):
        raise UsageError(
            f"No fork has the id '{fork_id}'. See `assay fork list EXCHANGE`; an exchange's own id needs --reply."
        )
    return load(connection, forks.c.id == expand_id("fork", fork_id.lower(), matches))[0]


def add(connection: Connection, call: Call, **columns: Any) -> Fork:
    """Its id follows from its call's, so two commands that share a call store one fork."""
    fork_id = digest("fork", call.id)
    insert_new(connection, forks, {"id": fork_id, "call_id": call.id, "created_at": now(), **columns})
    return load(connection, forks.c.id == fork_id)[0]


def load(connection: Connection, condition: ColumnElement[bool]) -> list[Fork]:
    query = (
        select(forks, calls.c.model, calls.c.wire, calls.c.response, calls.c.cost, calls.c.request)
        .join_from(forks, calls)
        .where(condition)
        .order_by(forks.c.created_at)
    )
    return [
        Fork(
            id=row.id,
            exchange_id=row.exchange_id,
            call_id=row.call_id,
            variant=row.variant,
            overrides=row.overrides,
            dropped=row.dropped,
            sample=row.sample,
            model=row.model,
            outcome=Outcome(row.outcome),
            detail=row.detail,
            reply=_reply_in(connection, row),
            cost_usd=row.cost,
        )
        for row in connection.execute(query).all()
    ]


def _reply_in(connection: Connection, row: Any) -> Reply | None:
    if row.outcome == Outcome.ERROR:
        return None
    return read_reply(row.wire, json.loads(blobs.get(connection, row.request)), row.response)
