"""`db backup` and `db restore`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from assay.cli.options import Common
from assay.errors import UsageError


def backup(
    common: Common,
    to: Annotated[str | None, Argument(help="A new file, or a folder. By default, the store's folder.")] = None,
) -> None:
    """Copy the SQLite store to one file. Commands may go on using it meanwhile."""
    from assay.store import backups

    store = _store(common, instead="pg_dump")
    target = Path(to or store.parent)
    if not to or to.endswith(("/", os.sep)) or target.is_dir():
        target = backups.unused_name(target / store.name, "backup")
    backups.back_up(store, target)
    size = target.stat().st_size
    common.output.say(f"Wrote {target} ({size / 10**6:,.1f} MB).")
    common.output.document({"path": str(target.resolve()), "bytes": size})


def restore(common: Common, backup: Annotated[Path, Argument(help="A file that `assay db backup` wrote.")]) -> None:
    """Put a backup in the SQLite store's place. The store that was there is kept beside it."""
    from assay.store import backups

    store = _store(common, instead="pg_restore")
    former = backups.restore(backup, store)
    common.output.say(f"Restored {store}." + (f" The store that was there is now {former}." if former else ""))
    common.output.document({"path": str(store), "replaced": former and str(former)})


def _store(common: Common, instead: str) -> Path:
    """Not opened as a database, which would upgrade an old store and refuse a damaged one."""
    from assay.config import Project
    from assay.store.database import sqlite_file

    project = Project.find()
    if path := sqlite_file(project.database_url(prod=common.prod), project.root):
        return path
    raise UsageError(f"This is for SQLite, and the database is PostgreSQL. Use {instead}.")
