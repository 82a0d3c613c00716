"""Alembic migrations, applied whenever a database is opened.

Each file in `versions/` is named `<revision>_<what it does>.py`, and revisions count up from 0001.
That lets the usual case, a database that is up to date, be seen without importing Alembic, which takes
a quarter of a second. For the same reason, a new SQLite store is made from a dump of what the migrations make.
"""

import threading
from pathlib import Path

from sqlalchemy import Connection, inspect

from assay.errors import StoreError

_FOLDER = Path(__file__).parent
NEW_SQLITE_STORE = _FOLDER / "new_sqlite_store.sql"
_POSTGRES_LOCK = int.from_bytes(b"assay")
_ALEMBIC_LOCK = threading.Lock()  # It keeps its connection in a global.


def revisions() -> list[str]:
    return sorted(path.name.partition("_")[0] for path in (_FOLDER / "versions").glob("[0-9]*.py"))


def is_outdated(connection: Connection, name: str) -> bool:
    current = None
    if inspect(connection).has_table("assay_version"):
        current = connection.exec_driver_sql("SELECT version_num FROM assay_version").scalar()
    known = revisions()
    if current is not None and current not in known:
        raise StoreError(
            f"{name} was written by a newer assay (format {current}; this one reads up to {known[-1]}). "
            "Upgrade assay. The database was not changed."
        )
    return current != known[-1]


def upgrade(connection: Connection) -> None:
    """Call inside a transaction. Of two commands that start together, the second waits and finds no work."""
    if connection.dialect.name == "sqlite" and not inspect(connection).get_table_names():
        for statement in NEW_SQLITE_STORE.read_text(encoding="utf-8").split(";"):
            connection.exec_driver_sql(statement)
    else:
        run_alembic(connection)


def run_alembic(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_POSTGRES_LOCK})")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    with _ALEMBIC_LOCK:
        command.upgrade(config, "head")
