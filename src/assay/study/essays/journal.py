"""What the journal holds on a study's jobs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, func, select

from assay.engine.journal import runs, tables
from assay.engine.journal.calls import CallState
from assay.engine.journal.runs import RunInfo, Status
from assay.engine.lab import Lab
from assay.engine.planning.plans import identify_job
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Workflow
from assay.store.statements import rows_with
from assay.study.outcomes import Outcome
from assay.study.task import UNFINISHED

USAGE = [
    Outcome("completed", "higher", "share", across_tasks=True),
    Outcome("bad_steps", "lower"),
    *(Outcome(name, "lower", gated=True) for name in ("cost_usd", "total_tokens", "requests", "duration_seconds")),
]


@dataclass(frozen=True)
class Entry:
    """A job's newest run. Its figures are what they would be with nothing reused, cached or batched."""

    run: RunInfo
    ended: datetime | None
    values: dict[str, object]

    @property
    def left_out(self) -> str | None:
        """A refusal or a malformed reply is the model's own result. An error is not."""
        return None if self.run.settled else "error" if self.run.status is Status.FAILED else UNFINISHED


class Journal:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._configs: dict[int, tuple[Workflow[Any, Any], Config]] = {}

    def config_of(self, workflow: Workflow[Any, Any]) -> Config:
        """Worked out once, since it takes reading all the workflow's code."""
        if id(workflow) not in self._configs:
            self._configs[id(workflow)] = workflow, self._lab.identify(workflow)
        return self._configs[id(workflow)][1]

    def entries_for(self, jobs: Sequence[Job]) -> list[Entry | None]:
        keys = [identify_job(job, self.config_of(job.workflow)).key for job in jobs]
        exchanges, calls, stored = tables.exchanges.c, tables.calls.c, tables.runs.c
        times = (calls.sent_at, calls.ended_at, calls.hints)
        usage = select(exchanges.root_id, calls.input_tokens, calls.output_tokens, *times)
        answered = usage.join_from(tables.exchanges, tables.calls).where(calls.state == CallState.ANSWERED)
        with self._lab.database.read() as connection:
            newest = {run.key: run for run in sorted(runs.find(connection, stored.key, keys), key=lambda r: r.attempt)}
            newest |= self._before_upgrade(
                connection, {k: job for k, job in zip(keys, jobs, strict=True) if k not in newest}
            )
            ids = [run.id for run in newest.values()]
            ended = {
                r.id: r.ended_at for r in rows_with(connection, select(stored.id, stored.ended_at), stored.id, ids)
            }
            made = defaultdict(list)
            for call in rows_with(connection, answered, exchanges.root_id, ids):
                made[call.root_id].append(call)
        entries = {key: Entry(run, ended[run.id], _values(run, made[run.id])) for key, run in newest.items()}
        return [entries.get(key) for key in keys]

    def _before_upgrade(self, connection: Connection, jobs: Mapping[str, Job]) -> dict[str, RunInfo]:
        """By each job's key, its result under other code of assay's, as an upgrade must not empty a study."""
        stored = [Config(**row._mapping) for row in connection.execute(select(tables.configs))] if jobs else []
        versions = defaultdict(list)
        for config in stored:
            versions[config.settings_hash, config.snapshot].append(config)
        key_today: dict[str, str] = {}
        for key, job in jobs.items():
            if type(job.workflow).__module__.startswith("assay."):
                config = self.config_of(job.workflow)
                key_today |= {
                    identify_job(job, one).key: key for one in versions[config.settings_hash, config.snapshot]
                }
        found = sorted(runs.find(connection, tables.runs.c.key, key_today), key=attrgetter("created_at"))
        return {key_today[run.key]: run for run in found if run.settled}

    def highest_replicate(self) -> int:
        with self._lab.database.read() as connection:
            return connection.execute(select(func.max(tables.runs.c.replicate))).scalar() or 1


def _values(run: RunInfo, calls: Sequence[Any]) -> dict[str, object]:
    tokens = [count for call in calls for count in (call.input_tokens, call.output_tokens)]
    return {
        "run_id": run.id,
        "source_id": run.source_id,
        "status": run.outcome or run.status,
        "completed": run.status is Status.DONE,
        "bad_steps": run.flaws,
        "cost_usd": None if run.full_cost is None else float(run.full_cost),
        "total_tokens": None if None in tokens else sum(tokens),
        "requests": len(calls),
        "duration_seconds": _seconds_answering(calls),
    }


def _seconds_answering(calls: Sequence[Any]) -> float | None:
    if any(call.hints.get("batched") for call in calls):
        return None  # Its time is the provider's queue.
    return round(sum(((call.ended_at - call.sent_at).total_seconds() for call in calls), 0.0), 3)
