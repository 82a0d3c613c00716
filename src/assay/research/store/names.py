"""Which workspaces there are, and which one this project folder is using."""

import re
from pathlib import Path

from sqlalchemy import select

from assay.config import STATE_FOLDER
from assay.engine.lab import Lab
from assay.errors import UsageError, unknown_name
from assay.files import read_text, write_text
from assay.research.store import tables
from assay.store.statements import insert_new

DEFAULT, VERSUS = "default", "versus"


def workspaces(lab: Lab) -> list[str]:
    with lab.database.read() as connection:
        return sorted({DEFAULT, VERSUS, *connection.execute(select(tables.workspaces.c.name)).scalars()})


def existing(lab: Lab, name: str | None) -> str:
    """`name`, or else the workspace in use. Nothing is ever created by being named."""
    chosen, known = in_use(lab) if name is None else name, workspaces(lab)
    if chosen not in known:
        raise UsageError(f"{unknown_name('workspace', chosen, known)} `assay research workspace new` makes one.")
    return chosen


def create(lab: Lab, name: str) -> None:
    if not re.fullmatch(r"[^\W_][\w.-]{0,63}", name):
        raise UsageError(f"A workspace's name is up to 64 letters, digits, dots, hyphens or underscores, not '{name}'.")
    if twin := next((known for known in workspaces(lab) if known.lower() == name.lower()), None):
        raise UsageError(f"There is already a workspace called '{twin}'.")
    with lab.database.transaction() as connection:
        insert_new(connection, tables.workspaces, {"name": name})


def use(lab: Lab, name: str) -> None:
    write_text(_choice_file(lab), existing(lab, name) + "\n")


def in_use(lab: Lab) -> str:
    return (read_text(_choice_file(lab)).strip() if _choice_file(lab).is_file() else "") or DEFAULT


def _choice_file(lab: Lab) -> Path:
    # Not in the database, which a team may share.
    return lab.project.root / STATE_FOLDER / "workspace"
