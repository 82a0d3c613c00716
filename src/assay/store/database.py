"""One SQLite or PostgreSQL database.

Every commit is flushed to disk, which is slow. So concurrent writers queue their work for a single
thread, which commits all that has gathered in one transaction. A write is a function of a
connection. It may be run twice, and must touch nothing but the database.
"""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from assay.errors import StoreError, UsageError
from assay.store import migrations

T = TypeVar("T")
_Write = tuple[Callable[[Connection], Any], Future[Any]]

_BUSY_SECONDS = 60
_LARGEST_GROUP = 500


class Database:
    def __init__(self, url: str, root: Path) -> None:
        """Open the database and bring its tables up to date. A relative SQLite path starts at `root`."""
        address = _parse(url, root)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        self.name = str(address.database) if self.is_sqlite else address.set(query={}).render_as_string()
        self._engine = _sqlite(address) if self.is_sqlite else _postgres(address)
        self._queue: SimpleQueue[_Write | None] = SimpleQueue()
        with self.read() as connection:
            outdated = migrations.is_outdated(connection, self.name)
        if outdated:
            with self.transaction() as connection:
                migrations.upgrade(connection)
        self._writer = threading.Thread(target=self._commit_groups, name="assay-writer", daemon=True)
        self._writer.start()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            reason = str(error.orig).strip().partition("\n")[0]
            raise StoreError(f"The database {self.name} failed: {reason}") from error

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self.read() as connection:
            if self.is_sqlite:
                # Taking the lock late would fail at once on a conflict, where this waits.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    async def fetch(self, query: Callable[[Connection], T]) -> T:
        def run() -> T:
            with self.read() as connection:
                return query(connection)

        # A read from a local file takes less time than handing it to a thread.
        return run() if self.is_sqlite else await asyncio.to_thread(run)

    async def write(self, change: Callable[[Connection], T]) -> T:
        """Returns once committed. Writes land in the order asked, even if the caller is cancelled."""
        committed: Future[T] = Future()
        committed.set_running_or_notify_cancel()
        self._queue.put((change, committed))
        return await asyncio.wrap_future(committed)

    def close(self) -> None:
        self._queue.put(None)
        self._writer.join()
        self._engine.dispose()

    def _commit_groups(self) -> None:
        while True:
            waiting = [self._queue.get()]
            while len(waiting) < _LARGEST_GROUP and not self._queue.empty():
                waiting.append(self._queue.get())
            if group := [write for write in waiting if write]:
                self._commit(group)
            if None in waiting:
                return

    def _commit(self, group: list[_Write]) -> None:
        try:
            with self.transaction() as connection:
                results = [change(connection) for change, _ in group]
        except BaseException as error:
            if len(group) == 1:
                group[0][1].set_exception(error)
                return
            # One bad write, or a deadlock with another command's group, must not sink the rest.
            for write in group:
                self._commit([write])
        else:
            for (_, committed), result in zip(group, results, strict=True):
                committed.set_result(result)


def _parse(url: str, root: Path) -> URL:
    expected = "A database URL looks like postgresql://user@host/name or sqlite:///path/to/file."
    try:
        address = make_url(url)
    except (ArgumentError, ValueError):
        raise UsageError(expected) from None
    if address.get_backend_name() in {"postgresql", "postgres"}:
        return address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() != "sqlite" or address.database in {None, "", ":memory:"}:
        raise UsageError(expected)
    return address.set(database=str(root / Path(address.database or "").expanduser()))


def _sqlite(address: URL) -> Engine:
    folder = Path(address.database or "").parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot create {folder}: {error.strerror}.") from error
    engine = create_engine(address, connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None})
    event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Switching a new file to WAL is the one step that does not wait for a lock by itself.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")


def _postgres(address: URL) -> Engine:
    try:
        return create_engine(address, pool_pre_ping=True, connect_args={"connect_timeout": 10})
    except ImportError as error:
        raise UsageError(
            "PostgreSQL needs the `postgres` extra. In assay's folder: pip install '.[postgres]'"
        ) from error
