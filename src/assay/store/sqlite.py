"""A SQLite file, opened for durability, and watched in case it is deleted while in use."""

import sqlite3
import threading
import time
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, event

from assay.errors import StoreError
from assay.store import backups
from assay.store.faults import Outage

_BUSY_SECONDS = 60


def open_engine(address: URL) -> Engine:
    folder = Path(address.database or "").parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot create {folder}: {error.strerror}.") from error
    engine = create_engine(address, connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None})
    event.listen(engine, "connect", _configure)
    return engine


class Watch:
    """SQLite goes on committing to a deleted file, and all of it vanishes when the last connection closes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._identity = self._identify()
        self._holder = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
        self._holder.execute("PRAGMA schema_version").fetchall()  # This opens the log too.
        self._lock = threading.Lock()
        self._loss: str | None = None

    def check(self) -> None:
        """Raises if the file has gone, having first saved what it held."""
        if self._loss is None and self._identify() == self._identity:
            return
        with self._lock:
            self._loss = self._loss or f"The database {self._path} was deleted or replaced while in use. {self._save()}"
        raise Outage(self._loss)

    def close(self) -> None:
        self._holder.close()

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _save(self) -> str:
        saved = backups.unused_name(self._path, "rescued")
        try:
            backups.copy(self._holder, saved)
        except StoreError as error:
            return str(error)
        return f"All that it held is saved. To get it back, run: assay db restore {saved}"


def _configure(connection: sqlite3.Connection, _record: object) -> None:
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
