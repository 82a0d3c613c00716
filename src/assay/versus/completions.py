"""The jobs that continue openings, and the task that stores each text as its run ends."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, insert

from assay import limits
from assay.engine.failures import Malformed
from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Ending, InputFile, Job, Planned
from assay.engine.workflows.tags import untagged
from assay.errors import UsageError
from assay.hashing import digest
from assay.llm.messages import Json, Request
from assay.versus import tables
from assay.versus.essays import Cut, chosen_cuts
from assay.versus.workflows import Writer
from assay.versus.workspaces import WorkspaceSnapshot
from assay.versus.writers.drafts import SingleShot
from assay.versus.writers.stages import TAG, checked

_ADD_TEXT = insert(tables.texts)


def completion_jobs(
    lab: Lab,
    writers: Sequence[Writer],
    *,
    essay_ids: Iterable[str] = (),
    prefix_labels: Iterable[str] = (),
    include_stale: bool = False,
    replicates: int = 1,
    workspace: str = "versus",
    persist: bool = False,
) -> list[Job]:
    cuts = chosen_cuts(lab, essay_ids, prefix_labels, include_stale=include_stale)
    return WorkspaceSnapshot(lab, workspace, persist=persist).place(jobs_on(cuts, writers, replicates=replicates))


def jobs_on(
    cuts: Iterable[Cut], writers: Sequence[Writer], *, replicates: int, input_file: InputFile | None = None
) -> list[Job]:
    """A job for each writer on each opening, essay by essay, so that a partial batch can still be compared."""
    if not 1 <= replicates <= limits.REPLICATES:
        raise UsageError(f"There must be from 1 to {limits.REPLICATES:,} replicates, not {replicates:,}.")
    tasks = [(input_file.put(one.opening) if input_file else one.opening, one.name, one.subject) for one in cuts]
    return [
        Job(
            writer,
            opening,
            replicate=replicate,
            label=label + f" #{replicate}" * (replicate > 1),
            task=COMPLETION,
            subject=subject,
        )
        for replicate in range(1, replicates + 1)
        for opening, label, subject in tasks
        for writer in writers
    ]


class _Completion:
    name = "completion"

    def source_id(self, job: Job, config: Config) -> str:
        if type(job.workflow) is SingleShot and config.model:
            return config.model
        return f"orch:{config.workflow}:{config.model or 'none'}:c{config.hash[:8]}"

    def accept(self, output: Any) -> str:
        """A user's workflow may hand back a reply as it came, tags and all."""
        if not isinstance(output, str):
            raise Malformed(f"the workflow returned {type(output).__name__}, not text")
        return checked(untagged(output, TAG))

    def check_fork(self, connection: Connection, subject: Json, before: Request, after: Request) -> None:
        """A writer's request may be edited freely."""

    def record(self, connection: Connection, planned: Planned, ending: Ending) -> None:
        job = planned.job
        row = {
            "run_id": planned.run_id,
            "source_id": planned.source_id,
            "replicate": job.replicate,
            "request_hash": digest(planned.config.hash, planned.input_json, job.replicate, planned.source_id),
            "text": ending.output or ending.text,
            "outcome": ending.outcome,
            "detail": ending.detail,
        }
        connection.execute(_ADD_TEXT, job.subject | row)


COMPLETION = _Completion()
