"""A run's work on a workspace, to look at and, if it was staged, to keep or drop."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, select

from assay.engine.journal import runs, traces
from assay.engine.journal.tables import runs as runs_table
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.research.graph import Graph
from assay.research.pages import Link, Page
from assay.research.store import ledger, tables
from assay.store.columns import now
from assay.store.statements import insert_new

State = Literal["staged", "committed", "discarded", "not staged"]


@dataclass(frozen=True)
class Diff:
    run_id: str
    workspace: str
    state: State
    pages: list[Page]
    links: list[Link]
    rescored: list[tuple[Page, Page]]
    """Before and after."""
    superseded: list[tuple[Page, Page]]
    """Old and new. For a staged run, as it would be if committed now."""
    graph: Graph


def diff(lab: Lab, run: str) -> Diff:
    with lab.database.read() as connection:
        run_id, workspace, state = standing(connection, run)
        before, own = ledger.seen_by(connection, run_id)
        if state == "staged":
            published = ledger.baseline(connection, workspace)
            already = {entry.id for entry in published}
            before, own = ledger.graph_of(published), [entry for entry in own if entry.id not in already]
    changes = [entry.change for entry in own]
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
        ledger.publish_run(connection, run_id)


def discard(lab: Lab, run: str) -> None:
    """Close a staged run, so that it is never committed. Its trace and its diff stay."""
    with lab.database.transaction() as connection:
        _decide(connection, run, "discarded")


def standing(connection: Connection, run: str) -> tuple[str, str, State]:
    """The run's id, workspace and state."""
    root_id = select(runs_table.c.root_id).where(runs_table.c.id == traces.locate(connection, run).run_id)
    query = select(runs_table.c.id, runs_table.c.workspace, runs_table.c.staged, tables.decisions.c.decision)
    row = connection.execute(
        query.outerjoin(tables.decisions).where(runs_table.c.id == connection.execute(root_id).scalar_one())
    ).one()
    if row.workspace is None:
        raise UsageError(f"Run {row.id[:8]} did not work on a workspace.")
    return row.id, row.workspace, row.decision or ("staged" if row.staged else "not staged")


def _decide(connection: Connection, run: str, decision: State) -> str:
    run_id, _, state = standing(connection, run)
    if state == "not staged":
        raise UsageError(f"Run {run_id[:8]} was not staged: its work went straight into the baseline.")
    insert_new(connection, tables.decisions, {"run_id": run_id, "decision": decision, "made_at": now()})
    if (state := standing(connection, run_id)[2]) != decision:
        raise UsageError(f"Run {run_id[:8]} was already {state}.")
    return run_id
