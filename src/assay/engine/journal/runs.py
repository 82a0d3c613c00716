"""The rows of runs and of their configurations: who holds each run, and how it ended."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, select, update

from assay.config import Project
from assay.engine.failures import Superseded
from assay.engine.journal import owners
from assay.engine.journal.tables import configs, runs
from assay.engine.workflows import registry
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Branch, Job, Planned, Task, adapters
from assay.engine.workflows.workflow import Failures, Workflow
from assay.llm.messages import Json, Outcome
from assay.store import blobs
from assay.store.sql import first_row, insert_new, now, rows_changed, rows_with


class Status(StrEnum):
    PLANNED = "planned"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"
    """Paused by the cap, or by a fault that stopped its whole batch."""
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, slots=True)
class RunInfo:
    """A run's row, without its input and output."""

    id: str
    status: Status
    label: str
    source_id: str | None
    outcome: Outcome | None = None
    error: str | None = None
    flaws: int = 0
    """Steps that ended badly, whether or not the workflow went on."""
    attempt: int = 1
    key: str = field(default="", repr=False)
    parent_id: str | None = None
    branch_exchange_id: str | None = None
    """For a branch, the exchange whose reply it replaces."""
    created_at: datetime | None = None
    full_cost: Decimal | None = None
    """What the run would have cost with nothing reused, cached or batched."""

    @property
    def settled(self) -> bool:
        """It has a result, good or bad, that running again would only repeat."""
        return self.status is Status.DONE or (self.status is Status.FAILED and self.outcome is not Outcome.ERROR)


@dataclass(frozen=True)
class Claim:
    """What the command that takes a run learns about its earlier executions."""

    executions: int
    handled_failures: Failures


_INFO = select(*(runs.c[name] for name in RunInfo.__annotations__), runs.c.owner_id)
_MINE = (runs.c.id == bindparam("run_id")) & (runs.c.owner_id == bindparam("me")) & (runs.c.status == Status.RUNNING)
_UPDATE_MINE = update(runs).where(_MINE)
_SELECT_MINE = select(runs.c.id).where(_MINE).with_for_update(key_share=True)


def find(connection: Connection, column: ColumnElement[Any], values: Iterable[str]) -> list[RunInfo]:
    """The runs whose `column` is among `values`. One whose owner is gone shows as interrupted."""
    is_alive = cache(lambda owner_id: bool(owners.living(connection, [owner_id])))
    rows = rows_with(connection, _INFO, column, values)
    return [_info(row, row.status == Status.RUNNING and is_alive(row.owner_id)) for row in rows]


def get(connection: Connection, run_id: str) -> RunInfo:
    return find(connection, runs.c.id, [run_id])[0]


def newest(connection: Connection, keys: Iterable[str]) -> dict[str, RunInfo]:
    """By key, the latest attempt at each of these jobs that has had one."""
    return {run.key: run for run in sorted(find(connection, runs.c.key, keys), key=lambda run: run.attempt)}


def claim(
    connection: Connection, planned: Planned, owner_id: str, parent: tuple[str, str] | None = None
) -> Claim | None:
    """Take the run, unless it is settled or a living command has it. `parent` is (its id, its root's id)."""
    if insert_new(connection, runs, _new_row(connection, planned, owner_id, parent)):
        return Claim(1, {})
    row = connection.execute(select(runs).where(runs.c.id == planned.run_id).with_for_update(key_share=True)).one()
    # A child is replayed with its root, whose holder is the only one to get this far.
    if parent is None and ((info := get(connection, row.id)).settled or info.status is Status.RUNNING):
        return None
    fresh_start = {"status": Status.RUNNING, "outcome": None, "error": None, "ended_at": None}
    changes = {"owner_id": owner_id, "executions": row.executions + 1, **fresh_start}
    connection.execute(update(runs).where(runs.c.id == row.id).values(changes))
    return Claim(row.executions + 1, row.handled_failures or {})


def check_held(connection: Connection, run_id: str, owner_id: str) -> None:
    """Raises if another command has taken the run over. If not, none can until this transaction ends."""
    if not first_row(connection, _SELECT_MINE, {"run_id": run_id, "me": owner_id}):
        raise Superseded


def change(connection: Connection, run_id: str, owner_id: str, **changes: Any) -> None:
    """Update a run's row. Raises if another command has taken the run over."""
    if not rows_changed(connection, _UPDATE_MINE, {"run_id": run_id, "me": owner_id, **changes}):
        raise Superseded


def task_of(connection: Connection, run_id: str) -> tuple[Task | None, Json]:
    """The task that a run serves, with its subject. A child serves its root's."""
    root_id = select(runs.c.root_id).where(runs.c.id == run_id).scalar_subquery().correlate(None)
    row = connection.execute(select(runs.c.task, runs.c.subject).where(runs.c.id == root_id)).one()
    return row.task and registry.load_entry_point(registry.TASKS, "task", row.task), row.subject


def job_of(connection: Connection, run_id: str, project: Project, workflow: Workflow[Any, Any] | None) -> Job:
    """The job that made a run, built from today's code and the settings and input that were stored."""
    row = connection.execute(select(runs).where(runs.c.id == run_id)).one()
    if row.parent_id:
        return job_of(connection, row.root_id, project, workflow)
    config = load_configs(connection, [row.config_hash])[row.config_hash]
    workflow = workflow or config.rebuild(project)
    return Job(
        workflow,
        adapters(type(workflow)).input.validate_python(json.loads(blobs.get(connection, row.input))),
        replicate=row.replicate,
        label=row.label.removesuffix(row.source_id or config.workflow).strip(),
        task=task_of(connection, run_id)[0],
        subject=row.subject,
        workspace=row.workspace,
        staged=row.staged,
        snapshot=config.snapshot,
        branch=row.branch_call_id and Branch(row.branch_exchange_id, row.branch_call_id),
        origin=row.origin,
    )


def _new_row(connection: Connection, planned: Planned, owner_id: str, parent: tuple[str, str] | None) -> dict[str, Any]:
    job = planned.job
    parent_id, root_id = parent or (None, planned.run_id)
    # `Config.replayable` loads none of the user's code, so what their workflow says is stored with the run.
    notes = {"replayable": False} if planned.config.replayable and not job.workflow.replayable else {}
    return {
        "id": planned.run_id,
        "key": planned.key,
        "attempt": planned.attempt,
        "root_id": root_id,
        "parent_id": parent_id,
        "config_hash": planned.config.hash,
        "input": blobs.put(connection, planned.input_json),
        "replicate": job.replicate,
        "task": job.task and job.task.name,
        "subject": job.subject,
        "origin": job.origin | notes,
        "label": planned.label,
        "source_id": planned.source_id,
        "workspace": job.workspace,
        "staged": job.staged,
        "branch_exchange_id": job.branch and job.branch.exchange_id,
        "branch_call_id": job.branch and job.branch.call_id,
        "status": Status.RUNNING,
        "owner_id": owner_id,
        "executions": 1,
        "forecast_cost": planned.forecast_cost,
        "created_at": now(),
    }


def _info(row: Any, owner_is_alive: bool) -> RunInfo:
    """`row` is one of `_INFO`'s, whose columns are in the order of the fields."""
    run_id, status, label, source_id, outcome, error, flaws, *rest, _ = row
    status = Status.INTERRUPTED if status == Status.RUNNING and not owner_is_alive else Status(status)
    return RunInfo(run_id, status, label, source_id, outcome and Outcome(outcome), error, flaws or 0, *rest)


def save_configs(connection: Connection, used: Iterable[Config]) -> None:
    # In order, so that two transactions cannot each wait for a row of the other's.
    for _, config in sorted({config.hash: config for config in used}.items()):
        row = {column.name: getattr(config, column.name) for column in configs.c}
        if not insert_new(connection, configs, row):
            # The same configuration, but its files may have moved.
            connection.execute(update(configs).where(configs.c.hash == config.hash).values(row))


def load_configs(connection: Connection, hashes: Iterable[str]) -> dict[str, Config]:
    return {row.hash: Config(**row._mapping) for row in rows_with(connection, select(configs), configs.c.hash, hashes)}
