"""How far a research job has got, over all the commands that have worked on it."""

from dataclasses import dataclass

from assay.engine.journal import runs
from assay.engine.journal.runs import RunInfo
from assay.engine.journal.tables import runs as runs_table
from assay.engine.lab import Lab
from assay.engine.planning.plans import identify_job
from assay.engine.workflows.jobs import Job
from assay.research.pages import Page
from assay.research.store import ledger
from assay.research.workflows import OneCall, Orchestrate


@dataclass(frozen=True)
class Progress:
    scope: Page
    what: str
    model: str
    run: RunInfo | None
    used: int
    total: int
    pages: list[Page]
    judgement: Page | None
    """Of its scope, if it gave one."""


def progress(lab: Lab, job: Job) -> Progress:
    workflow, planned = job.workflow, identify_job(job, lab.identify(job.workflow, job.snapshot))
    assert isinstance(workflow, Orchestrate | OneCall) and job.workspace
    with lab.database.read() as connection:
        run = max(runs.find(connection, runs_table.c.key, [planned.key]), key=lambda one: one.attempt, default=None)
        before = ledger.graph_of(ledger.pinned(connection, job.workspace, job.snapshot))
        changes = [entry.change for entry in ledger.of_run(connection, run.id)] if run else []
    after = before.plus(*changes)
    made = [page for page in after.pages.values() if page.id not in before.pages]
    judgement = after.judgement(after.current(job.input).id)
    return Progress(
        scope=before.pages[job.input],
        what=workflow.description,
        model=lab.catalog.resolve(workflow.model).name,
        run=run,
        used=sum(change.note.units for change in changes if change.note),
        total=workflow.budget,
        pages=made,
        judgement=judgement if judgement in made else None,
    )
