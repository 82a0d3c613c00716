"""Finding runs among many, a page at a time."""

from dataclasses import dataclass
from decimal import Decimal

from sqlalchemy import Connection, func, select

from assay.engine import runs
from assay.engine.runs import RunInfo, Status
from assay.engine.spend import Spend
from assay.engine.tables import configs
from assay.engine.tables import runs as table
from assay.engine.traces import spend_of


@dataclass(frozen=True)
class Listed:
    run: RunInfo
    workflow: str
    spend: Spend

    @property
    def cost_usd(self) -> Decimal | None:
        return self.spend.cost


@dataclass(frozen=True)
class Listing:
    runs: list[Listed]
    total: int
    """How many match, on all pages."""
    workflows: list[str]


def search(
    connection: Connection, text: str, status: Status | None, workflow: str | None, *, offset: int, limit: int
) -> Listing:
    """Newest first. Each word of `text` must be in a run's label or error, or start its id."""
    query = select(table.c.id, configs.c.workflow).join_from(table, configs).where(table.c.parent_id.is_(None))
    for word in text.split():
        found = (column.icontains(word, autoescape=True) for column in (table.c.label, table.c.error))
        query = query.where(next(found) | next(found) | table.c.id.startswith(word.lower(), autoescape=True))
    if workflow:
        query = query.where(configs.c.workflow == workflow)
    if status in {Status.RUNNING, Status.INTERRUPTED}:  # Which of the two depends on whether the owner lives.
        held = [run.id for run in runs.find(connection, table.c.status, [Status.RUNNING]) if run.status is status]
        query = query.where(
            table.c.id.in_(held) | (table.c.status == Status.INTERRUPTED) & (status is not Status.RUNNING)
        )
    elif status:
        query = query.where(table.c.status == status)
    rows = connection.execute(query.order_by(table.c.created_at.desc()).offset(offset).limit(limit)).all()
    ids = [row.id for row in rows]
    infos, spends = {run.id: run for run in runs.find(connection, table.c.id, ids)}, spend_of(connection, ids)
    return Listing(
        runs=[Listed(infos[row.id], row.workflow, spends[row.id]) for row in rows],
        total=connection.execute(select(func.count()).select_from(query.subquery())).scalar_one(),
        workflows=sorted(connection.execute(select(configs.c.workflow).distinct()).scalars()),
    )
