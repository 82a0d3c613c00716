"""Stores the changes that make up a workspace, and decides who sees which.

Everyone sees the baseline. A run sees the snapshot of it that the run began with, and its own
changes. A staged run's changes enter the baseline only when it is committed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Connection, Row, Select, Text, select, type_coerce

from assay.engine.journal import runs, traces
from assay.engine.journal.tables import configs
from assay.engine.journal.tables import runs as runs_table
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.hashing import digest
from assay.research import tables
from assay.research.graph import Graph, GraphChange, Link, Page
from assay.store.sql import insert_new, now

Staging = Literal["staged", "committed", "discarded", "not staged"]

_AS_JSON = TypeAdapter(GraphChange)
_CHANGES = select(*tables.changes.c["serial", "id", "run_id", "body"])


class StoredChange(NamedTuple):
    serial: int
    id: str
    run_id: str | None
    change: GraphChange


@dataclass(frozen=True)
class Diff:
    """What a run added to its workspace. For a staged run, what it would add if it were committed now."""

    run_id: str
    workspace: str
    state: Staging
    pages: list[Page]
    links: list[Link]
    rescored: list[tuple[Page, Page]]
    """Before and after."""
    superseded: list[tuple[Page, Page]]
    """Old and new."""
    graph: Graph


def append(connection: Connection, workspace: str, change: GraphChange, *, run_id: str | None, staged: bool) -> None:
    """Store a change. Doing this again has no effect, so a replay can."""
    body = _AS_JSON.dump_python(change, exclude_defaults=True)  # So that a new field changes no stored id.
    change_id = digest(body)
    key = digest(workspace, run_id, change_id)
    row = {"key": key, "workspace": workspace, "id": change_id, "run_id": run_id, "body": body, "made_at": now()}
    insert_new(connection, tables.changes, row)
    if not staged:
        _publish(connection, workspace, change_id, key)


def baseline(connection: Connection, workspace: str) -> list[StoredChange]:
    return _decoded(connection.execute(_published(workspace)))


def pin(connection: Connection, workspace: str, entries: Sequence[StoredChange]) -> str:
    """Store a snapshot of these changes of the baseline. Its id depends only on what is in them."""
    snapshot = digest(workspace, [entry.id for entry in entries])
    insert_new(connection, tables.snapshots, {"id": snapshot, "change_serials": [entry.serial for entry in entries]})
    return snapshot


def pinned(connection: Connection, workspace: str, snapshot: str | None) -> Graph:
    """The graph of a snapshot. With no snapshot, it is empty."""
    query = select(tables.snapshots.c.change_serials).where(tables.snapshots.c.id == snapshot)
    serials = set(connection.execute(query).scalar() or ())
    rows = connection.execute(_published(workspace)) if serials else ()
    return Graph(changes_in(_decoded(row for row in rows if row.serial in serials)))


def made_by(connection: Connection, run_id: str) -> list[StoredChange]:
    return _decoded(connection.execute(_of_run(_CHANGES, run_id)))


def start_of(connection: Connection, run_id: str) -> Graph:
    """The graph that a run began with."""
    query = select(runs_table.c.workspace, configs.c.snapshot).join(configs).where(runs_table.c.id == run_id)
    return pinned(connection, *connection.execute(query).one())


def changes_in(entries: Iterable[StoredChange]) -> list[GraphChange]:
    return [entry.change for entry in entries]


def origin_of(connection: Connection, id_prefix: str) -> Row[str, str | None] | None:
    """The workspace and the run that made a page with such an id, or None."""
    makes_it = type_coerce(tables.changes.c.body, Text).contains(f'{{"id": "{id_prefix}', autoescape=True)
    return connection.execute(select(*tables.changes.c["workspace", "run_id"]).where(makes_it).limit(1)).first()


def waiting(connection: Connection, workspace: str) -> dict[str, str]:
    """The labels, by id, of the staged runs whose work is neither committed nor discarded, newest first."""
    with_work = select(tables.changes.c.run_id).where(tables.changes.c.workspace == workspace)
    query = (
        select(*runs_table.c["id", "label"])
        .outerjoin(tables.decisions)
        .where(runs_table.c.id.in_(with_work), runs_table.c.staged, tables.decisions.c.decision.is_(None))
    )
    return {row.id: row.label for row in connection.execute(query.order_by(runs_table.c.created_at.desc()))}


def staging_of(connection: Connection, run: str) -> tuple[str, str, Staging]:
    """The full id of a run, or of the top run that it is inside, with that run's workspace and state."""
    root = select(runs_table.c.root_id).where(runs_table.c.id == traces.locate(connection, run).run_id)
    query = select(*runs_table.c["id", "workspace", "staged"], tables.decisions.c.decision).outerjoin(tables.decisions)
    row = connection.execute(query.where(runs_table.c.id == connection.scalar(root))).one()
    if row.workspace is None:
        raise UsageError(f"Run {row.id[:8]} did not work on a workspace.")
    return row.id, row.workspace, row.decision or ("staged" if row.staged else "not staged")


def diff(lab: Lab, run: str) -> Diff:
    """What a run added to its workspace, or would add if it were committed now."""
    with lab.database.read() as connection:
        run_id, workspace, state = staging_of(connection, run)
        published = baseline(connection, workspace)
        own = [position for position, entry in enumerate(published) if entry.run_id == run_id]
        if state != "staged":  # What others had published by the time that its own work went in.
            published = [entry for entry in published[: max(own, default=0)] if entry.run_id != run_id]
        before = Graph(changes_in(published)) if own or state == "staged" else start_of(connection, run_id)
        already = {entry.id for entry in published}
        changes = [entry.change for entry in made_by(connection, run_id) if entry.id not in already]
    after = before.plus(*changes)
    rescored = dict.fromkeys(page.id for change in changes for page in change.rescored if page.id in before.pages)
    replaced = (page for page in before.pages.values() if before.is_current(page.id) and not after.is_current(page.id))
    return Diff(
        run_id,
        workspace,
        state,
        pages=[page for page in after.pages.values() if page.id not in before.pages],
        links=list(dict.fromkeys(link for change in changes for link in change.links)),
        rescored=[(before.pages[page_id], after.pages[page_id]) for page_id in rescored],
        superseded=[(page, after.current(page.id)) for page in replaced],
        graph=after,
    )


def commit(lab: Lab, run: str) -> None:
    """Make a staged run's work part of the baseline."""
    with lab.database.transaction() as connection:
        run_id = _decide(connection, run, "committed")
        if not (info := runs.get(connection, run_id)).settled:
            raise UsageError(f"Run {run_id[:8]} is {info.status}. Let it finish first: assay resume {run_id[:8]}")
        for row in connection.execute(_of_run(select(*tables.changes.c["workspace", "id", "key"]), run_id)).all():
            _publish(connection, *row)


def discard(lab: Lab, run: str) -> None:
    """Close a staged run, so that it is never committed. Its trace and its diff stay."""
    with lab.database.transaction() as connection:
        _decide(connection, run, "discarded")


def _decide(connection: Connection, run: str, decision: Staging) -> str:
    run_id, _, state = staging_of(connection, run)
    if state == "not staged":
        raise UsageError(f"Run {run_id[:8]} was not staged: its work went straight into the baseline.")
    insert_new(connection, tables.decisions, {"run_id": run_id, "decision": decision, "made_at": now()})
    if (state := staging_of(connection, run_id)[2]) != decision:
        raise UsageError(f"Run {run_id[:8]} was already {state}.")
    return run_id


def _of_run(query: Select[*tuple[Any, ...]], run_id: str) -> Select[*tuple[Any, ...]]:
    return query.where(tables.changes.c.run_id == run_id).order_by(tables.changes.c.serial)


def _published(workspace: str) -> Select[*tuple[Any, ...]]:
    ours = tables.baseline.c.workspace == workspace
    return _CHANGES.join(tables.baseline).where(ours).order_by(tables.baseline.c.serial)


def _publish(connection: Connection, workspace: str, change_id: str, key: str) -> None:
    insert_new(connection, tables.baseline, {"workspace": workspace, "change_id": change_id, "change_key": key})


def _decoded(rows: Iterable[Any]) -> list[StoredChange]:
    return [StoredChange(row.serial, row.id, row.run_id, _AS_JSON.validate_python(row.body)) for row in rows]
