"""What the journal holds on a study's jobs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select

from assay.engine import runs, tables
from assay.engine.jobs import Job
from assay.engine.lab import Lab
from assay.engine.planning import identify_job
from assay.engine.runs import RunInfo, Status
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
    """A job's newest run. Its figures are what they would be with nothing reused."""

    run: RunInfo
    ended: datetime | None
    values: dict[str, object]

    @property
    def left_out(self) -> str | None:
        """A refusal or a malformed reply is the model's own result. An error is not."""
        return None if self.run.settled else "error" if self.run.status is Status.FAILED else UNFINISHED


def entries_for(lab: Lab, jobs: Sequence[Job]) -> list[Entry | None]:
    workflows = {id(job.workflow): job.workflow for job in jobs}
    configs = {which: lab.identify(workflow) for which, workflow in workflows.items()}
    keys = [identify_job(job, configs[id(job.workflow)]).key for job in jobs]
    exchanges, calls = tables.exchanges.c, tables.calls.c
    usage = select(exchanges.root_id, calls.input_tokens, calls.output_tokens, calls.sent_at, calls.ended_at)
    answered = usage.join_from(tables.exchanges, tables.calls).where(calls.state == "answered")
    with lab.database.read() as connection:
        found = sorted(runs.find(connection, tables.runs.c.key, keys), key=lambda run: run.attempt)
        newest = {run.key: run for run in found}
        ids = [run.id for run in newest.values()]
        endings = rows_with(connection, select(tables.runs.c.id, tables.runs.c.ended_at), tables.runs.c.id, ids)
        ended = {row.id: row.ended_at for row in endings}
        made = defaultdict(list)
        for call in rows_with(connection, answered, exchanges.root_id, ids):
            made[call.root_id].append(call)
    entries = {key: Entry(run, ended[run.id], _values(run, made[run.id])) for key, run in newest.items()}
    return [entries.get(key) for key in keys]


def highest_replicate(lab: Lab) -> int:
    with lab.database.read() as connection:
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
        "duration_seconds": round(sum((call.ended_at - call.sent_at).total_seconds() for call in calls), 3),
    }
