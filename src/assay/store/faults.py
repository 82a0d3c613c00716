"""When a database fails or does not answer: how long to wait, and what to tell the user."""

import sqlite3
import time

from sqlalchemy.exc import DBAPIError

from assay.errors import StoreError

_CARRY_ON = "then run the same command again to carry on."
_NO_ROOM = f"Free some space on its disk, {_CARRY_ON}"
_DAMAGED = "The file is damaged, and is left as it is. `assay db restore BACKUP` puts a backup in its place."
_FORBIDDEN = "Check that you may write to the file and to its folder."
_SQLITE_ADVICE = {
    sqlite3.SQLITE_FULL: _NO_ROOM,
    sqlite3.SQLITE_IOERR: f"Check that its disk works and has room, {_CARRY_ON}",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_READONLY: _FORBIDDEN,
    sqlite3.SQLITE_CANTOPEN: _FORBIDDEN,
    sqlite3.SQLITE_BUSY: f"Close the program that keeps it locked, {_CARRY_ON}",
}
_SQLITE_UNWRITABLE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN}
_POSTGRES_DISK_FULL = "53100"
_SECONDS_AFTER_CTRL_C = 2
_SHORTENED_FOR_SECONDS = 60
_DOWN_FOR_SECONDS = 3


class Outage(StoreError):
    """The database as a whole is at fault, so any other write would fail too."""


class Unwritable(Outage):
    """A SQLite file's disk is full or read-only, so it may still be possible to read it."""


def explain(error: DBAPIError, database: str) -> StoreError:
    reason = str(error.orig).strip().partition("\n")[0].rstrip(".")
    message = f"The database {database} failed: {reason}."
    advice = _advice(error)
    kind = Unwritable if sqlite_code(error.orig) in _SQLITE_UNWRITABLE else Outage
    return kind(f"{message} {advice}") if advice else StoreError(message)


def sqlite_code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _advice(error: DBAPIError) -> str | None:
    if getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_IOERR_SHMSIZE:
        return _NO_ROOM  # The log's index could not grow, which is how a full disk shows on opening.
    if isinstance(error.orig, sqlite3.Error):
        return _SQLITE_ADVICE.get(sqlite_code(error.orig))
    state = getattr(error.orig, "sqlstate", None)
    if state == _POSTGRES_DISK_FULL:
        return _NO_ROOM
    if error.connection_invalidated or (state is None and error.statement is None):
        return f"Check that the server is up and lets you in, {_CARRY_ON}"
    return None


class TimeLimit:
    """How long to wait for an answer. All of a database's connections share one, so that a command waits only once."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._shortened_until = self._down_until = 0.0

    @property
    def seconds(self) -> float:
        return min(self._seconds, _SECONDS_AFTER_CTRL_C) if time.monotonic() < self._shortened_until else self._seconds

    @property
    def has_just_passed(self) -> bool:
        return time.monotonic() < self._down_until

    def shorten(self) -> None:
        """The user wants to stop. This applies to waits under way too, and is safe in a signal handler."""
        self._shortened_until = time.monotonic() + _SHORTENED_FOR_SECONDS

    def has_passed(self, waiting_since: float) -> bool:
        if time.monotonic() - waiting_since > self.seconds:
            self.note_passed()
        return self.has_just_passed

    def note_passed(self) -> None:
        self._down_until = time.monotonic() + _DOWN_FOR_SECONDS
