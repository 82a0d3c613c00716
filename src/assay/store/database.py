"""One SQLite or PostgreSQL database.

Every commit is flushed to disk, which is slow. So concurrent writers queue their work for a single
thread, which commits all that has gathered in one transaction. A write is a function of a
connection. It may be run twice, and must touch nothing but the database.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from assay.errors import StoreError, UsageError
from assay.store import faults, migrations, sqlite
from assay.store.faults import TimeLimit

T = TypeVar("T")

_LARGEST_GROUP = 500
# When many writes are arriving, a short pause makes the groups larger, which saves CPU.
_BUSY_GROUP = 4
_SECONDS_TO_GATHER = 0.005
# Longer than a frozen worker of a cluster can hold its locks.
_POSTGRES_SECONDS = 40


@dataclass(slots=True)
class _Write:
    change: Callable[[Connection], Any]
    committed: asyncio.Future[Any]
    result: Any = None
    error: BaseException | None = None


class Database:
    def __init__(self, url: str, root: Path) -> None:
        """Open the database and bring its tables up to date. A relative SQLite path starts at `root`."""
        address = _parse(url, root)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        self.name = str(address.database) if self.is_sqlite else address.set(query={}).render_as_string()
        self.root = root
        self.time_limit = TimeLimit(_timeout(address, sqlite.BUSY_SECONDS if self.is_sqlite else _POSTGRES_SECONDS))
        address = address.difference_update_query(["timeout"])
        self._engine = sqlite.open_engine(address) if self.is_sqlite else _postgres(address, self.time_limit)
        self._queue: SimpleQueue[_Write | None] = SimpleQueue()
        self._watch: sqlite.FileWatch | None = None
        self._reader: Connection | None = None
        self._reader_lock = threading.Lock()
        self._unwritable: str | None = None
        try:
            self._migrate()
        except faults.Unwritable as fault:
            self._open_for_reading(fault)
        except StoreError:
            self._engine.dispose()
            raise
        if self.is_sqlite and not self._unwritable:
            self._watch = sqlite.FileWatch(Path(self.name))
        self._writer = threading.Thread(target=self._commit_groups, name="assay-writer", daemon=True)
        self._writer.start()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        self._check_file()
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise faults.explain(error, self.name) from error

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        if self._unwritable:
            raise faults.Outage(self._unwritable)
        with self.read() as connection:
            if self.is_sqlite:
                sqlite.begin(connection, self.time_limit)
            yield connection
            connection.commit()
        self._check_file()

    async def fetch(self, query: Callable[[Connection], T]) -> T:
        """The result of a read, for code that runs in an event loop."""

        def run() -> T:
            with self.read() as connection:
                return query(connection)

        if not self._watch:
            return run() if self.is_sqlite else await asyncio.to_thread(run)
        # Reading a local file takes less time than handing it to a thread, or than taking a connection from the pool.
        self._watch.check()
        with self._reader_lock:
            try:
                self._reader = self._reader or self._engine.connect()
                return query(self._reader)
            except BaseException as error:
                self._close_reader()
                if isinstance(error, DBAPIError):
                    raise faults.explain(error, self.name) from error
                raise

    async def write(self, change: Callable[[Connection], T]) -> T:
        """Returns once committed. Writes are committed in the order asked, even if the caller is cancelled."""
        committed: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.put(_Write(change, committed))
        return await committed

    def close(self) -> None:
        self._queue.put(None)
        self._writer.join()
        self._close_reader()
        self._engine.dispose()
        if self._watch:
            self._watch.close()

    def _close_reader(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            reader.close()

    def _migrate(self) -> None:
        with self.read() as connection:
            outdated = migrations.is_outdated(connection, self.name)
        if outdated:
            with self.transaction() as connection:
                migrations.upgrade(connection)

    def _open_for_reading(self, fault: faults.Unwritable) -> None:
        self._engine.dispose()
        self._engine = sqlite.open_read_only(Path(self.name))
        try:
            with self.read() as connection:
                if migrations.is_outdated(connection, self.name):
                    self._engine = sqlite.copy_in_memory(connection)
            self._migrate()
        except faults.Unwritable:
            raise fault from None
        self._unwritable = str(fault)

    def _check_file(self) -> None:
        if self._watch:
            self._watch.check()

    def _commit_groups(self) -> None:
        while True:
            waiting = [self._queue.get()]
            while len(waiting) < _LARGEST_GROUP and not self._queue.empty():
                waiting.append(self._queue.get())
            if group := [write for write in waiting if write]:
                self._commit(group)
                _wake_callers(group)
            if None in waiting:
                return
            if len(group) >= _BUSY_GROUP:
                time.sleep(_SECONDS_TO_GATHER)

    def _commit(self, group: list[_Write]) -> None:
        try:
            with self.transaction() as connection:
                for write in group:
                    write.result = write.change(connection)
        except BaseException as error:
            # In an outage each retry would wait and fail, and the commit may even have gone through.
            if len(group) == 1 or isinstance(error, faults.Outage):
                for write in group:
                    write.error = error
                return
            # One bad write, or a deadlock with another command's group, must not fail the rest.
            for write in group:
                self._commit([write])


def _wake_callers(group: list[_Write]) -> None:
    """Once for each event loop, as every wake-up is a system call."""
    for loop in {write.committed.get_loop() for write in group}:
        with suppress(RuntimeError):  # It has closed.
            loop.call_soon_threadsafe(_answer, [write for write in group if write.committed.get_loop() is loop])


def _answer(writes: list[_Write]) -> None:
    for write in writes:
        if write.committed.cancelled():
            continue
        if write.error is None:
            write.committed.set_result(write.result)
        else:
            # A future refuses a `StopIteration`, and all who wait behind it would wait for ever.
            stray = isinstance(write.error, StopIteration)
            write.committed.set_exception(RuntimeError(write.error) if stray else write.error)


def sqlite_file(url: str, root: Path) -> Path | None:
    """The file that `url` names. None for PostgreSQL."""
    address = _parse(url, root)
    return Path(address.database or "") if address.get_backend_name() == "sqlite" else None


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


def _timeout(address: URL, default: float) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(str(address.query.get("timeout", default)))) < math.inf:
            return seconds
    raise UsageError("The timeout in a database URL is a number of seconds above 0, as in ?timeout=120.")


def _postgres(address: URL, limit: TimeLimit) -> Engine:
    try:
        from assay.store import postgres
    except ImportError as error:
        raise UsageError(
            "PostgreSQL needs the `postgres` extra. In assay's folder: pip install '.[postgres]'"
        ) from error
    return postgres.open_engine(address, limit)
