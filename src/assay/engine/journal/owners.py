"""An owner is a command that holds runs and requests. This module tells whether one is still alive.

On the same machine we look at its process, which answers at once. From another machine we go by
its heartbeat, on the database's clock. An owner that has ended, or been dismissed, never comes back.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, insert, select, update

from assay import processes
from assay.engine.journal.tables import owners
from assay.errors import StoreError
from assay.hashing import digest
from assay.store.database import Database
from assay.store.sql import database_clock, rows_with

HEARTBEAT_SECONDS = 4
PRESUMED_DEAD_SECONDS = 20


@contextmanager
def ownership(database: Database, owner_id: str | None = None) -> Iterator[str]:
    """An owner id that counts as alive until the block ends."""
    owner_id = owner_id or uuid.uuid4().hex
    pid, started = processes.identity_of(os.getpid())
    process = {"machine": _machine(), "pid": pid, "process_start": started}
    with database.transaction() as connection:
        connection.execute(
            insert(owners).values(id=owner_id, heartbeat=database_clock(connection), ended=False, **process)
        )
    ended = threading.Event()

    def beat() -> bool:
        try:
            with database.transaction() as connection:
                changes = {"heartbeat": database_clock(connection), "ended": ended.is_set()}
                connection.execute(update(owners).where(owners.c.id == owner_id, ~owners.c.ended).values(changes))
        except StoreError:
            return False  # Any real write will meet the same fault and report it.
        return True

    def keep_beating() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            beat()

    def keep_trying_to_end() -> None:
        """Without this, a process that lives on after an outage, such as a notebook, would hold its runs for ever."""
        while not beat():
            time.sleep(HEARTBEAT_SECONDS)

    # A thread, so that a workflow that blocks the event loop is not taken for dead.
    heartbeat = threading.Thread(target=keep_beating, name="assay-heartbeat", daemon=True)
    heartbeat.start()
    try:
        yield owner_id
    finally:
        ended.set()
        heartbeat.join()
        if not beat():
            threading.Thread(target=keep_trying_to_end, name="assay-heartbeat", daemon=True).start()


def dismiss(connection: Connection, owner_id: str) -> None:
    """End an owner from outside, so that its runs can be taken at once."""
    connection.execute(update(owners).where(owners.c.id == owner_id).values(ended=True))


def living(connection: Connection, owner_ids: Iterable[str]) -> set[str]:
    """Those of these owners that are alive."""
    silence = (database_clock(connection) - owners.c.heartbeat).label("silence")
    query = select(owners, silence).where(~owners.c.ended)
    return {
        row.id
        for row in rows_with(connection, query, owners.c.id, owner_ids)
        if (
            processes.is_running(row.pid, row.process_start)
            if row.machine == _machine()
            else row.silence < PRESUMED_DEAD_SECONDS
        )
    }


@cache
def _machine() -> str:
    """Equal for processes that can see each other's ids: containers can share a host name."""
    facts = [socket.gethostname()]
    with suppress(OSError):
        facts += [
            Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii"),
            str(Path("/proc/self/ns/pid").readlink()),
        ]
    return digest(facts)
