"""`assay db`: move, backup and restore."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument

from assay.cli.options import Common
from assay.errors import UsageError


def move(
    common: Common, url: Annotated[str, Argument(help="An empty database, as postgresql://user@host/name.")]
) -> int:
    """Copy the SQLite store to PostgreSQL, check the copy, and switch the project to it."""
    from assay.cluster.database_move import move as move_database
    from assay.config import CONFIG_FILE, Project
    from assay.text import counted

    output, project = common.output, Project.find()
    moved = move_database(project, url, prod=common.prod)
    output.say(f"Copied {counted(sum(moved.rows.values()), 'row')} to {moved.target}, and read each back.")
    if moved.configured:
        output.say(f"{CONFIG_FILE} now names that database. Restart any `assay ui` or `assay mcp` that is running.")
        output.say(f"{project.shorten(moved.source)} is as it was, and no longer used.", "dim")
    else:
        key = "prod" if common.prod else "default"
        output.warn(f'{CONFIG_FILE} could not be changed. To switch, put {key} = "<the URL>" under [databases] there.')
    if moved.configured and moved.has_password:
        output.warn(f"{CONFIG_FILE} now holds the password. Before you share that file, move it to ~/.pgpass.")
    output.next_step = "To check the settings: assay doctor"
    output.document(
        {"source": str(moved.source), "target": moved.target, "rows": moved.rows, "configured": moved.configured}
    )
    return int(not moved.configured)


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
    common.output.say(f"Wrote {common.output.path(target)} ({size / 10**6:,.1f} MB).")
    common.output.next_step = f"To go back to it: assay db restore {shlex.quote(common.output.path(target))}"
    common.output.document({"path": str(target.resolve()), "bytes": size})


def restore(common: Common, backup: Annotated[Path, Argument(help="A file that `assay db backup` wrote.")]) -> None:
    """Put a backup in the SQLite store's place. The store that was there is kept beside it."""
    from assay.store import backups

    output, store = common.output, _store(common, instead="pg_restore")
    former = backups.restore(backup, store)
    kept = f" The store that was there is now {output.path(former)}." if former else ""
    output.say(f"Restored {output.path(store)}.{kept}")
    output.next_step = "To see what it holds: assay runs"
    output.document({"path": str(store), "replaced": former and str(former)})


def _store(common: Common, instead: str) -> Path:
    """Not opened as a database, which would upgrade an old store and refuse a damaged one."""
    from assay.config import Project
    from assay.store.database import sqlite_file

    project = Project.find()
    if path := sqlite_file(project.database_url(prod=common.prod), project.root):
        return path
    raise UsageError(f"This is for SQLite, and the database is PostgreSQL. Use {instead}.")


COMMANDS: dict[str, Callable[..., int | None]] = {"move": move, "backup": backup, "restore": restore}
