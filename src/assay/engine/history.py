"""What one run, with its children, has already seen. Replay hands all of it back unchanged."""

import uuid
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, func, insert, select

from assay.engine.calls import CALL_COLUMNS, Call, Order, call_from
from assay.engine.jobs import Branch
from assay.engine.tables import calls, exchanges, observations
from assay.llm.messages import Outcome


@dataclass
class History:
    replies: dict[str, Call] = field(default_factory=dict)
    """By key: the replies of this run's own exchanges."""
    inherited: dict[str, Call] = field(default_factory=dict)
    """By key: the replies that a branch takes from its parent, and the one that it replaces."""
    observations: dict[str, Any] = field(default_factory=dict)
    inherited_observations: dict[str, Any] = field(default_factory=dict)
    next_position: int = 0


def load(connection: Connection, root_id: str, branch: Branch | None) -> History:
    positions = (select(func.max(t.c.position)).where(t.c.root_id == root_id) for t in (exchanges, observations))
    history = History(
        replies=_replies(connection, root_id),
        observations=_observations(connection, observations.c.root_id == root_id),
        next_position=1 + max(connection.execute(query).scalar() or 0 for query in positions),
    )
    if branch:
        fork = connection.execute(select(exchanges).where(exchanges.c.id == branch.exchange_id)).one()
        replacement = connection.execute(select(*CALL_COLUMNS).where(calls.c.id == branch.call_id)).one()
        history.inherited = _replies(connection, fork.root_id) | {fork.key: call_from(replacement)}
        before_the_fork = (observations.c.root_id == fork.root_id) & (observations.c.position < fork.position)
        history.inherited_observations = _observations(connection, before_the_fork)
    return history


def add_exchange(
    connection: Connection, order: Order, position: int, call: Call, outcome: Outcome, detail: str | None
) -> None:
    place = {"run_id": order.run_id, "root_id": order.root_id, "position": position, "step": order.step}
    result = {"key": order.key, "call_id": call.id, "outcome": outcome, "detail": detail}
    connection.execute(insert(exchanges), {"id": uuid.uuid4().hex, **place, **result})


def add_observation(connection: Connection, root_id: str, step: str, position: int, value: Any) -> None:
    connection.execute(insert(observations), {"root_id": root_id, "step": step, "position": position, "value": value})


def _replies(connection: Connection, root_id: str) -> dict[str, Call]:
    query = (
        select(exchanges.c.key, *CALL_COLUMNS)
        .join_from(exchanges, calls)
        .where(exchanges.c.root_id == root_id, exchanges.c.outcome != Outcome.ERROR)
    )
    return {row.key: call_from(row) for row in connection.execute(query)}


def _observations(connection: Connection, condition: Any) -> dict[str, Any]:
    return {row.step: row.value for row in connection.execute(select(observations).where(condition))}
