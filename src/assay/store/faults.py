"""What a database's failure means to its user, and what to do about it."""

import sqlite3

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
