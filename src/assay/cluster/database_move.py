"""A project's move from SQLite to PostgreSQL. The SQLite file stays as it is."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from sqlalchemy import make_url, select

from assay.config import CONFIG_FILE, Project
from assay.engine.journal import owners, tables
from assay.errors import UsageError
from assay.files import read_text, write_text
from assay.store import backups
from assay.store.copying import Destination, copy_all
from assay.store.database import Database, sqlite_file


@dataclass(frozen=True)
class Move:
    """What `assay db move` did."""

    source: Path
    target: str
    """Without its password."""
    rows: dict[str, int]
    configured: bool
    """Whether assay.toml now names the target."""
    has_password: bool


def move(project: Project, url: str, *, prod: bool = False) -> Move:
    store = sqlite_file(project.database_url(prod=prod), project.root)
    if store is None:
        raise UsageError("This project's database is PostgreSQL already. To copy that, use pg_dump.")
    if sqlite_file(url, project.root):
        raise UsageError("Give a PostgreSQL database to move to, as in postgresql://user@host/name.")
    with (
        closing(Destination(url, project.root)) as target,
        _snapshot(store) as (snapshot, check_unchanged),
        snapshot.read() as source,
    ):
        if owners.living(source, source.scalars(select(tables.owners.c.id).where(~tables.owners.c.ended)).all()):
            raise UsageError(f"A command is at work on {store}. Let it end, or stop it, and then move.")
        with target.transaction() as connection:
            rows = copy_all(source, connection, target.name)
            check_unchanged()
    configured = _point_at(url, project.root / CONFIG_FILE, "prod" if prod else "default")
    address = make_url(url)
    return Move(store, target.name, rows, configured, bool(address.password or "password" in address.query))


@contextmanager
def _snapshot(store: Path) -> Iterator[tuple[Database, Callable[[], None]]]:
    """A copy, as opening the store itself would migrate an old one, and a check that the store is unchanged."""
    with ExitStack() as held:
        copy = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="assay-move-"))) / "store.db"
        if not store.is_file():
            yield held.enter_context(closing(Database(f"sqlite:///{copy.name}", copy.parent))), lambda: None
            return
        watcher = held.enter_context(closing(sqlite3.connect(store, timeout=60)))

        def commits_seen() -> object:
            with suppress(sqlite3.Error):  # The backup says what is wrong with it.
                return watcher.execute("PRAGMA data_version").fetchall()
            return None

        def check_unchanged() -> None:
            if commits_seen() != before:
                raise UsageError(f"A command wrote to {store} during the move, so nothing was moved. Try again.")

        before = commits_seen()
        backups.back_up(store, copy)
        yield held.enter_context(closing(Database(f"sqlite:///{copy.name}", copy.parent))), check_unchanged


def _point_at(url: str, file: Path, key: str) -> bool:
    """Changes that one setting, and keeps the comments. False if the file cannot be changed."""
    settings = tomlkit.parse(read_text(file) if file.exists() else "")
    if any(name != name.lower() for name in [*settings, *settings.get("databases", ())]):
        return False  # Keys match in any case, so an edit could give one twice.
    settings.setdefault("databases", tomlkit.table())[key] = url
    with suppress(UsageError):
        write_text(file, settings.as_string())
        return True
    return False
