"""Finding runs among many: the newest, or a page of those that match."""

from dataclasses import dataclass
from decimal import Decimal

from sqlalchemy import Connection, Select, func, select

from assay.engine import runs
from assay.engine.runs import RunInfo, Status
from assay.engine.spend import Spend
from assay.engine.tables import configs
from assay.engine.tables import runs as table
from assay.engine.traces import spend_of


@dataclass(frozen=True)
class RunSummary:
    run: RunInfo
    workflow: str
    spend: Spend
    """What this run paid, over all the commands that worked on it."""

    @property
    def cost_usd(self) -> Decimal | None:
        return self.spend.cost


@dataclass(frozen=True)
class Listing:
    runs: list[RunSummary]
    total: int
    """How many match, on all pages."""
    workflows: list[str]


def recent(connection: Connection, status: Status | None, limit: int | None) -> list[RunSummary]:
    return _newest(connection, _with_status(connection, status).limit(limit))


def search(
    connection: Connection, text: str, status: Status | None, workflow: str | None, *, offset: int, limit: int
) -> Listing:
    """Newest first. Each word of `text` must be in a run's label or error, or start its id."""
    query = _with_status(connection, status)
    for word in text.split():
        in_label, in_error = (column.icontains(word, autoescape=True) for column in (table.c.label, table.c.error))
        query = query.where(in_label | in_error | table.c.id.startswith(word.lower(), autoescape=True))
    if workflow:
        query = query.where(configs.c.workflow == workflow)
    return Listing(
        runs=_newest(connection, query.offset(offset).limit(limit)),
        total=connection.execute(select(func.count()).select_from(query.subquery())).scalar_one(),
        workflows=sorted(connection.execute(select(configs.c.workflow).distinct()).scalars()),
    )


def _with_status(connection: Connection, status: Status | None) -> Select[str, str]:
    query = select(table.c.id, configs.c.workflow).join_from(table, configs).where(table.c.parent_id.is_(None))
    if status not in {Status.RUNNING, Status.INTERRUPTED}:
        return query.where(table.c.status == status) if status else query
    # Which of these two a run is depends on whether its owner lives.
    held = table.c.id.in_(
        [run.id for run in runs.find(connection, table.c.status, [Status.RUNNING]) if run.status is status]
    )
    return query.where(held if status is Status.RUNNING else held | (table.c.status == status))


def _newest(connection: Connection, query: Select[str, str]) -> list[RunSummary]:
    workflows = {row.id: row.workflow for row in connection.execute(query.order_by(table.c.created_at.desc()))}
    infos, spends = (
        {run.id: run for run in runs.find(connection, table.c.id, workflows)},
        spend_of(connection, workflows),
    )
    return [RunSummary(infos[run_id], workflow, spends[run_id]) for run_id, workflow in workflows.items()]
