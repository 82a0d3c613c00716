"""Running on from a fork: a new staged run, with one reply replaced."""

from dataclasses import replace
from typing import Any

from assay.engine.journal import calls
from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Branch, Job
from assay.engine.workflows.workflow import Workflow
from assay.errors import UsageError
from assay.forks import original, stored
from assay.forks.stored import Fork
from assay.hashing import digest
from assay.llm.messages import Json, Outcome
from assay.text import storable


def branch_job(lab: Lab, fork_id: str, workflow: Workflow[Any, Any] | None = None) -> Job:
    """Plan and execute this to continue the fork's run. `workflow` stands in for one that is in no file."""
    with lab.database.read() as connection:
        fork = stored.find(connection, fork_id)
    if fork.reply is None:
        raise UsageError(f"Fork {fork.id[:8]} has no reply to continue from: {fork.detail}")
    job = lab.job_of(fork.exchange_id, workflow)
    if not type(job.workflow).replayable:
        raise UsageError(f"Fork {fork.id[:8]} is of an outside program's call, which can be fired but not continued.")
    return replace(job, staged=True, branch=Branch(fork.exchange_id, fork.call_id))


def reply_by_hand(lab: Lab, exchange_id: str, text: str) -> Fork:
    """A fork whose reply is `text`. It costs nothing, and the same text gives the same fork."""
    if not text.strip():
        raise UsageError("The reply is empty.")
    exchange = original.find(lab, exchange_id).exchange
    variant = digest("by hand", text)[:16]
    with lab.database.transaction() as connection:
        call = calls.write_by_hand(connection, exchange.call_id, digest("fork", exchange.id, variant), storable(text))
        details: Json = {"overrides": {"reply": text}, "dropped": [], "outcome": Outcome.COMPLETE, "detail": None}
        return stored.add(connection, call, exchange_id=exchange.id, variant=variant, sample=1, **details)
