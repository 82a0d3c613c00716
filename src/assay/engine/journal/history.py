"""What one run, with its children, has already seen. Replay hands all of it back unchanged.

A branch starts from its parent's history: all that began before the fork, and all that ran in lanes
beside it. From there on it makes its own.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, case, insert, select

from assay.engine.journal.calls import CALL_COLUMNS, Call, CallSpec, call_from
from assay.engine.journal.tables import calls, exchanges, observations, runs
from assay.engine.workflows.jobs import Branch
from assay.engine.workflows.workflow import Failures
from assay.errors import AssayError
from assay.llm.messages import Outcome
from assay.store import blobs
from assay.store.sql import rows_changed

_ADD_OBSERVATION = insert(observations)


@dataclass
class Inheritance:
    """What a branch takes from its parent."""

    replies: dict[str, Call] = field(default_factory=dict)
    observations: dict[str, Any] = field(default_factory=dict)
    failures: Failures = field(default_factory=dict)
    endings: dict[str, int] = field(default_factory=dict)
    keys_so_far: dict[str, str] = field(default_factory=dict)
    """By step, up to and including the fork: the key that the parent asked for."""
    fork_step: str | None = None

    def reply(self, spec: CallSpec) -> Call | None:
        if self.keys_so_far.get(spec.step, spec.key) != spec.key:
            raise self.missed(f"now makes another request at {spec.step}")
        return self.replies.get(spec.key)

    def missed(self, how: str) -> AssayError:
        return AssayError(f"the workflow {how}, so the fork at {self.fork_step} no longer fits it. Fork a new run.")


@dataclass
class History:
    replies: dict[str, Call] = field(default_factory=dict)
    """By key."""
    observations: dict[str, Any] = field(default_factory=dict)
    endings: dict[str, int] = field(default_factory=dict)
    """By step, for the order in which they ended."""
    inherited: Inheritance = field(default_factory=Inheritance)


def load(connection: Connection, root_id: str, branch: Branch | None) -> History:
    inherited = _inheritance(connection, branch) if branch else Inheritance()
    return History(
        replies=_replies(connection, root_id),
        observations={row.step: row.value for row in _observations(connection, root_id)},
        endings=inherited.endings | _endings(connection, root_id),
        inherited=inherited,
    )


def add_observation(connection: Connection, row: dict[str, Any]) -> None:
    rows_changed(connection, _ADD_OBSERVATION, row)


def _inheritance(connection: Connection, branch: Branch) -> Inheritance:
    fork = connection.execute(select(exchanges).where(exchanges.c.id == branch.exchange_id)).one()
    replacement = select(*CALL_COLUMNS, calls.c.request.label("other_request")).where(calls.c.id == branch.call_id)
    asked = select(exchanges).where(exchanges.c.root_id == fork.root_id, exchanges.c.position <= fork.position)
    observed = _observations(connection, fork.root_id)
    failures = connection.execute(select(runs.c.handled_failures).where(runs.c.id == fork.root_id)).scalar() or {}
    return Inheritance(
        replies=_replies(connection, fork.root_id)
        | {fork.key: _call(connection, connection.execute(replacement).one())},
        observations={
            row.step: row.value
            for row in observed
            if row.position < fork.position or _side_by_side(row.lane, fork.lane)
        },
        failures={
            step: failure for step, failure in failures.items() if failure[0] < fork.position and step != fork.step
        },
        keys_so_far={row.step: row.key for row in connection.execute(asked)},
        endings=_endings(connection, fork.root_id),
        fork_step=fork.step,
    )


def _side_by_side(lane: list[list[int]], other: list[list[int]]) -> bool:
    """Whether two lanes are in different parts of one gather."""
    parting = next(((ours, theirs) for ours, theirs in zip(lane, other, strict=False) if ours != theirs), None)
    return parting is not None and parting[0][0] == parting[1][0]


def _replies(connection: Connection, root_id: str) -> dict[str, Call]:
    other_request = case((calls.c.key != exchanges.c.key, calls.c.request)).label("other_request")
    query = (
        select(exchanges.c.key, *CALL_COLUMNS, other_request)
        .join_from(exchanges, calls)
        .where(exchanges.c.root_id == root_id, exchanges.c.outcome != Outcome.ERROR)
    )
    return {row.key: _call(connection, row) for row in connection.execute(query).all()}


def _call(connection: Connection, row: Any) -> Call:
    if row.other_request is None:
        return call_from(row)
    return replace(call_from(row), answers=(row.wire, json.loads(blobs.get(connection, row.other_request))))


def _endings(connection: Connection, root_id: str) -> dict[str, int]:
    queries = (
        select(t.c.step, t.c.ending).where(t.c.root_id == root_id).order_by(t.c.ending)
        for t in (exchanges, observations)
    )
    return {row.step: row.ending for query in queries for row in connection.execute(query)}


def _observations(connection: Connection, root_id: str) -> Sequence[Any]:
    return connection.execute(select(observations).where(observations.c.root_id == root_id)).all()
