"""`assay db`."""

from collections.abc import Callable
from typing import Annotated

from typer import Argument

from assay.cli import backups
from assay.cli.options import Common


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
    output.document(
        {"source": str(moved.source), "target": moved.target, "rows": moved.rows, "configured": moved.configured}
    )
    return int(not moved.configured)


COMMANDS: dict[str, Callable[..., int | None]] = {"move": move, "backup": backups.backup, "restore": backups.restore}
