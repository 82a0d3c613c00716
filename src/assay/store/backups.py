"""Copies of a SQLite store. Copying its file would not do: the newest commits are in a log beside it."""

import os
import sqlite3
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from assay.errors import StoreError, UsageError

_LOG_SUFFIXES = ("-wal", "-shm")


def back_up(store: Path, target: Path) -> None:
    """Write one consistent snapshot. Commands at work on the store are not held up."""
    if target.exists():
        raise UsageError(f"{target} exists already. Give another name.")
    with closing(_open(store)) as source:
        copy(source, target)


def restore(backup: Path, store: Path) -> Path | None:
    """Put a copy of `backup` in the store's place. Returns where the file that was there went."""
    if store.exists() and backup.exists() and backup.samefile(store):
        raise UsageError(f"{backup} is the store itself.")
    _open(backup).close()
    if _is_in_use(store):
        raise UsageError(f"Another command has {store} open. Stop it, and any `assay ui`, before you restore.")
    incoming = unused_name(store, "restoring")
    back_up(backup, incoming)
    former = unused_name(store, "replaced") if store.exists() else None
    try:
        # A log left in place would be replayed into the copy.
        for suffix in ("", *_LOG_SUFFIXES):
            with suppress(FileNotFoundError):
                part = Path(f"{store}{suffix}")
                if former:
                    part.rename(f"{former}{suffix}")
                else:
                    part.unlink()
        incoming.rename(store)
    except OSError as error:
        raise StoreError(f"Cannot replace {store}: {error.strerror}.") from error
    return former


def copy(source: sqlite3.Connection, target: Path) -> None:
    """`target` appears whole and checked, or not at all."""
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(draft)) as copied:
            source.backup(copied)
            copied.execute("PRAGMA journal_mode = DELETE")  # So that it is one file, which opens on read-only media.
            [verdict] = copied.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(f"the original is damaged ({verdict.splitlines()[-1]})")
        draft.replace(target)
    except (OSError, sqlite3.Error) as error:
        for suffix in ("", "-journal", *_LOG_SUFFIXES):
            with suppress(OSError):
                Path(f"{draft}{suffix}").unlink()
        raise StoreError(f"Cannot make the copy {target}: {getattr(error, 'strerror', error)}.") from error


def unused_name(store: Path, kind: str) -> Path:
    """A name beside the store, such as `assay-backup-20260131-120000.db`."""
    stem = f"{store.stem}-{kind}-{datetime.now().astimezone():%Y%m%d-%H%M%S}"
    path, number = store.with_name(f"{stem}.db"), 1
    while path.exists():
        number += 1
        path = store.with_name(f"{stem}-{number}.db")
    return path


def _is_in_use(store: Path) -> bool:
    """Every open connection shares a lock on the file, so nobody else can have it alone."""
    if not store.is_file():
        return False
    try:
        with closing(sqlite3.connect(store, timeout=0)) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY  # A damaged store is what restoring is for.
    return False


def _open(store: Path) -> sqlite3.Connection:
    if not store.is_file():
        raise UsageError(f"There is no store at {store}.")
    connection = None
    try:
        connection = sqlite3.connect(store, timeout=60)
        connection.execute("SELECT version_num FROM assay_version")
    except sqlite3.Error as error:
        if connection:
            connection.close()
        raise UsageError(f"{store} cannot be read as a store of assay: {error}.") from error
    return connection
