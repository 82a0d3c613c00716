"""The one place that decides who sees which change.

Everyone sees the baseline. A run sees the snapshot of it that the run began with, and its own
changes. A staged run's changes enter the baseline only when it is committed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, Text, select, type_coerce

from assay.engine.journal.tables import configs, runs
from assay.hashing import digest
from assay.llm.messages import Json
from assay.research.graph import Graph
from assay.research.pages import Change, Link, Note, Page
from assay.research.store import tables
from assay.store.columns import now
from assay.store.statements import insert_new

_CHANGES = select(*(tables.changes.c[name] for name in ("serial", "id", "run_id", "body")))


class Entry(NamedTuple):
    serial: int
    id: str
    run_id: str | None
    change: Change


def append(connection: Connection, workspace: str, change: Change, *, run_id: str | None, staged: bool) -> None:
    """Doing this again changes nothing, so a replay can."""
    body = _encoded(change)
    change_id = digest(body)
    row = {"key": digest(workspace, run_id, change_id), "workspace": workspace, "id": change_id, "run_id": run_id}
    insert_new(connection, tables.changes, row | {"body": body, "made_at": now()})
    if not staged:
        _publish(connection, workspace, change_id, row["key"])


def publish_run(connection: Connection, run_id: str) -> None:
    own = tables.changes
    query = select(own.c.workspace, own.c.id, own.c.key).where(own.c.run_id == run_id).order_by(own.c.serial)
    for row in connection.execute(query).all():
        _publish(connection, *row)


def baseline(connection: Connection, workspace: str) -> list[Entry]:
    return list(map(_entry, connection.execute(_published(workspace))))


def of_run(connection: Connection, run_id: str) -> list[Entry]:
    query = _CHANGES.where(tables.changes.c.run_id == run_id).order_by(tables.changes.c.serial)
    return list(map(_entry, connection.execute(query)))


def pin(connection: Connection, workspace: str, entries: Sequence[Entry]) -> str:
    """A name for these entries of the baseline, which depends only on what is in them."""
    snapshot = digest(workspace, [entry.id for entry in entries])
    insert_new(connection, tables.snapshots, {"id": snapshot, "change_serials": [entry.serial for entry in entries]})
    return snapshot


def pinned(connection: Connection, workspace: str, snapshot: str | None) -> list[Entry]:
    """With no snapshot, nothing."""
    query = select(tables.snapshots.c.change_serials).where(tables.snapshots.c.id == snapshot)
    serials = set(connection.execute(query).scalar() or ())
    rows = connection.execute(_published(workspace)) if serials else ()
    return [_entry(row) for row in rows if row.serial in serials]


def seen_by(connection: Connection, run_id: str) -> tuple[Graph, list[Entry]]:
    """The graph that a run began with, and what it added."""
    query = select(runs.c.workspace, configs.c.snapshot).join_from(runs, configs).where(runs.c.id == run_id)
    return graph_of(pinned(connection, *connection.execute(query).one())), of_run(connection, run_id)


def graph_of(entries: Iterable[Entry]) -> Graph:
    return Graph(entry.change for entry in entries)


def homes_of(connection: Connection, id_prefix: str) -> list[tuple[str, str | None]]:
    """For a page that is not in sight: the workspaces and runs that made one with such an id."""
    makes_it = type_coerce(tables.changes.c.body, Text).contains(f'{{"id": "{id_prefix}', autoescape=True)
    query = select(tables.changes.c.workspace, tables.changes.c.run_id).where(makes_it).limit(5)
    return [(row.workspace, row.run_id) for row in connection.execute(query)]


def _published(workspace: str) -> Select[*tuple[Any, ...]]:
    ours = tables.baseline.c.workspace == workspace
    return _CHANGES.join(tables.baseline).where(ours).order_by(tables.baseline.c.serial)


def _publish(connection: Connection, workspace: str, change_id: str, key: str | None) -> None:
    insert_new(connection, tables.baseline, {"workspace": workspace, "change_id": change_id, "change_key": key})


def _encoded(value: Any) -> Any:
    """Defaults are left out, so that a new field changes no stored id."""
    if isinstance(value, Change | Page | Link | Note):
        given = ((field, getattr(value, field.name)) for field in fields(value))
        return {field.name: _encoded(item) for field, item in given if item != field.default}
    return list(map(_encoded, value)) if isinstance(value, tuple) else value


def _entry(row: Any) -> Entry:
    body = row.body
    change = Change(
        pages=tuple(Page(**_with_tuples(page, "basis")) for page in body.get("pages", ())),
        links=tuple(Link(**link) for link in body.get("links", ())),
        rescored=tuple(Page(**_with_tuples(page, "basis")) for page in body.get("rescored", ())),
        note=Note(**_with_tuples(body["note"], "saw", "span")) if "note" in body else None,
    )
    return Entry(row.serial, row.id, row.run_id, change)


def _with_tuples(stored: Json, *names: str) -> Json:
    return stored | {name: tuple(stored[name]) for name in names if name in stored}
