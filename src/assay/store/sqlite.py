"""A SQLite file, opened for durability, and watched in case it is deleted or moved while in use."""

import os
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import cast

from sqlalchemy import URL, Connection, Engine, NullPool, StaticPool, create_engine, event
from sqlalchemy.exc import OperationalError

from assay.errors import StoreError
from assay.store import backups
from assay.store.faults import Outage, TimeLimit, sqlite_code

BUSY_SECONDS = 60


def open_engine(address: URL) -> Engine:
    folder = Path(address.database or "").parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot create {folder}: {error.strerror}.") from error
    engine = create_engine(address, connect_args={"timeout": BUSY_SECONDS, "isolation_level": None})
    event.listen(engine, "connect", _configure)
    return engine


def open_read_only(path: Path) -> Engine:
    """For a full or read-only disk, where SQLite cannot make the two files that it keeps beside the store."""

    def connect() -> sqlite3.Connection:
        log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
        if not (log.exists() and log.stat().st_size):
            return _connect_read_only(path, "immutable=1")
        if index.exists():
            return _connect_read_only(path, "readonly_shm=1")
        # With no index nobody has it open. In exclusive mode the index is built in memory, and this takes no lock.
        connection = _connect_read_only(path, "vfs=unix-none")
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        return connection

    # A new connection for each read, in case another command has been able to write since the last.
    return create_engine("sqlite://", creator=connect, poolclass=NullPool)


def copy_in_memory(connection: Connection) -> Engine:
    copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    driver(connection).backup(copy)
    return create_engine("sqlite://", creator=lambda: copy, poolclass=StaticPool)


def begin(connection: Connection, limit: TimeLimit) -> None:
    """Take the write lock now: taking it late would fail at once on a conflict. Short waits let Ctrl-C through."""
    since = time.monotonic()
    driver(connection).execute("PRAGMA busy_timeout = 250")
    try:
        while True:
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                return
            except OperationalError as error:
                if sqlite_code(error.orig) != sqlite3.SQLITE_BUSY or limit.has_passed(since):
                    raise
    finally:
        if not connection.invalidated:
            driver(connection).execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")


class FileWatch:
    """Notices when the store's file is deleted or moved.

    SQLite goes on committing to a deleted file, and all of it vanishes when the last connection closes.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._identity = _identify(path)
        self._folder: int | None = None
        with suppress(OSError):  # Windows cannot open a folder, and nor can it move one that is in use.
            self._folder = os.open(path.parent, os.O_RDONLY)
        self._holder = sqlite3.connect(path, timeout=BUSY_SECONDS, check_same_thread=False)
        self._holder.execute("PRAGMA schema_version").fetchall()  # This opens the log too.
        self._lock = threading.Lock()
        self._loss: str | None = None

    def check(self) -> None:
        """Raises if the file has gone, having first saved what it held if it was deleted."""
        if self._loss is None and _identify(self._path) == self._identity:
            return
        with self._lock:
            self._loss = self._loss or self._explain_loss()
        raise Outage(self._loss)

    def close(self) -> None:
        self._holder.close()
        if self._folder is not None:
            os.close(self._folder)
            self._folder = None

    def _explain_loss(self) -> str:
        if self._folder is not None and _identify(self._path.name, self._folder) == self._identity:
            return (
                f"The folder of {self._path} was moved or renamed while in use. Nothing is lost: "
                "run the same command again in its new place to carry on."
            )
        return f"The database {self._path} was deleted or replaced while in use. {self._save()}"

    def _save(self) -> str:
        saved = backups.unused_name(self._path, "rescued")
        try:
            backups.copy(self._holder, saved)
        except StoreError as error:
            return str(error)
        return f"All that it held is saved. To get it back, run: assay db restore {saved}"


def _identify(path: Path | str, folder: int | None = None) -> tuple[int, int] | None:
    try:
        status = os.stat(path, dir_fd=folder)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def driver(connection: Connection) -> sqlite3.Connection:
    return cast("sqlite3.Connection", connection.connection.driver_connection)


def _connect_read_only(path: Path, option: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro&{option}", uri=True, timeout=BUSY_SECONDS, isolation_level=None)


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    deadline = time.monotonic() + BUSY_SECONDS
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
