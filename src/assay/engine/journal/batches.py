"""The journal's record of each batch, from before it is submitted until its last call is settled."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from assay.engine.journal import calls, tables
from assay.engine.journal.calls import Call, CallSpec, CallState
from assay.engine.journal.tables import batched_calls, provider_batches
from assay.llm.batches import Fate, RequestResult
from assay.store.sql import now, rows_with

_PLACE = select(batched_calls).where(batched_calls.c.call_id == bindparam("call_id"))


@dataclass(frozen=True)
class ProviderBatch:
    id: str
    provider_id: str | None
    size: int
    submitted_at: datetime
    call_ids: list[str]


@dataclass(frozen=True)
class Member:
    """A call's batch, and its result once that batch has ended."""

    batch_id: str
    result: RequestResult | None


def open_batch(connection: Connection, entries: Sequence[tuple[CallSpec, Call]]) -> ProviderBatch | None:
    """Record a batch of those calls whose keys no other has taken, if there are any."""
    call_ids = [call.id for spec, call in entries if calls.begin(connection, spec, call)]
    if not call_ids:
        return None
    batch = ProviderBatch(uuid.uuid4().hex, None, len(call_ids), now(), call_ids)
    connection.execute(insert(provider_batches).values(id=batch.id, size=batch.size, submitted_at=batch.submitted_at))
    places = [{"call_id": call_id, "batch_id": batch.id, "line": line} for line, call_id in enumerate(call_ids, 1)]
    connection.execute(insert(batched_calls), places)
    return batch


def load(connection: Connection, batch_id: str) -> ProviderBatch:
    row = connection.execute(select(provider_batches).where(provider_batches.c.id == batch_id)).one()
    members = select(batched_calls.c.call_id).where(batched_calls.c.batch_id == batch_id).order_by(batched_calls.c.line)
    return ProviderBatch(row.id, row.provider_id, row.size, row.submitted_at, list(connection.scalars(members)))


def note_accepted(connection: Connection, batch_id: str, provider_id: str) -> None:
    connection.execute(update(provider_batches).where(provider_batches.c.id == batch_id), {"provider_id": provider_id})


def of_other_batches(connection: Connection, batch_id: str, provider_ids: Iterable[str]) -> set[str]:
    others = select(provider_batches.c.provider_id).where(provider_batches.c.id != batch_id)
    return {row.provider_id for row in rows_with(connection, others, provider_batches.c.provider_id, provider_ids)}


def end(connection: Connection, batch_id: str, results: Mapping[str, RequestResult]) -> None:
    """Of two commands that follow one batch, the first to see it end is the one that counts."""
    still_open = (provider_batches.c.id == batch_id) & provider_batches.c.ended_at.is_(None)
    if connection.execute(update(provider_batches).where(still_open), {"ended_at": now()}).rowcount:
        rows = [{"call": call_id, **vars(result)} for call_id, result in results.items()]
        connection.execute(update(batched_calls).where(batched_calls.c.call_id == bindparam("call")), rows)


def member_of(connection: Connection, call_id: str) -> Member | None:
    row = connection.execute(_PLACE, {"call_id": call_id}).first()
    if row is None:
        return None
    return Member(row.batch_id, RequestResult(Fate(row.fate), row.text, row.status) if row.fate else None)


def adopt(connection: Connection, call: Call, owner_id: str) -> bool:
    """Take over a call whose owner is gone, unless another command has."""
    table = tables.calls
    unchanged = (table.c.id == call.id) & (table.c.owner_id == call.owner_id) & (table.c.state == CallState.IN_FLIGHT)
    return bool(connection.execute(update(table).where(unchanged), {"owner_id": owner_id}).rowcount)


def settle(connection: Connection, call: Call) -> bool:
    """False if another command has settled it, and so has it on its bill."""
    if not connection.execute(delete(batched_calls).where(batched_calls.c.call_id == call.id)).rowcount:
        return False
    return calls.settle(connection, call, call.usage)
