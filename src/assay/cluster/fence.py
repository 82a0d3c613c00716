"""Keeps a worker that was wrongly thought dead from writing any more.

Each of its transactions begins by locking its row in `owners` and seeing that it has not been
dismissed. So a dismissal waits for writes under way, and after it none can be committed. As a request is
committed before it is sent, the journal then holds all that the worker can ever have spent.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, func, select, text

from assay.engine.journal import owners, runs, tables
from assay.engine.journal.calls import CallState
from assay.engine.journal.runs import RunInfo, Status
from assay.engine.journal.traces import spend_of
from assay.engine.spending.spend import Spend
from assay.errors import StoreError
from assay.store.database import Database

T = TypeVar("T")

LONGEST_PAUSE_SECONDS = 30
"""Then PostgreSQL ends a frozen worker's transaction, whose locks would hold up its successor for ever."""

_READS_AT_ONCE = 2  # Each takes a connection, and a server allows only so many.
_LIMIT_PAUSES = text("SELECT set_config('idle_in_transaction_session_timeout', :pause, true)")


class FencedDatabase(Database):
    """A worker's database, which refuses every transaction once the worker has been dismissed."""

    def __init__(self, url: str, root: Path, owner_id: str) -> None:
        self._own_row = select(tables.owners.c.ended).where(tables.owners.c.id == owner_id).with_for_update(read=True)
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        super().__init__(url, root)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with super().transaction() as connection:
            connection.execute(_LIMIT_PAUSES, {"pause": f"{LONGEST_PAUSE_SECONDS}s"})
            if connection.scalar(self._own_row):
                raise StoreError("This worker was taken for dead, and may write no more.")
            yield connection

    async def fetch(self, query: Callable[[Connection], T]) -> T:
        async with self._reads:
            return await super().fetch(query)


def dismiss(database: Database, owner_id: str) -> Spend:
    """Returns all that the worker spent. This can wait for its lock, so it keeps off the shared writer thread."""
    call = tables.calls.c
    with database.transaction() as connection:
        owners.dismiss(connection, owner_id)
    with database.read() as connection:
        spend = spend_of(connection, [owner_id], call.owner_id)[owner_id]
        # A request that is too long for its model has a row, but was never sent.
        unsent = select(func.count()).where(
            call.owner_id == owner_id, call.state == CallState.FAILED, call.ended_at.is_(None)
        )
        return replace(spend, requests=spend.requests - connection.execute(unsent).scalar_one())


def finished_by(connection: Connection, run_id: str, owner_id: str) -> RunInfo | None:
    """The run, if this worker stored its end and was lost before it could say so."""
    row = tables.runs.c
    query = select(row.id).where(
        row.id == run_id, row.owner_id == owner_id, row.status.in_([Status.DONE, Status.FAILED])
    )
    return runs.get(connection, run_id) if connection.scalar(query) else None
