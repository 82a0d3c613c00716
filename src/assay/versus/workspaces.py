"""The workspace that researching writers and judges read, without the pages that would give the answer away."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeGuard

from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Workflow
from assay.errors import UsageError
from assay.research.knobs import ResearchKnobs, provenance
from assay.research.workspace import VERSUS_WORKSPACE, Workspace
from assay.text import counted
from assay.versus import essays, records
from assay.versus.essays import cut, prefix_named
from assay.versus.judges.judge import Judge

if TYPE_CHECKING:
    from assay.research.redaction import RedactedSnapshot
    from assay.research.workflows import ResearchFirst


class WorkspaceSnapshot:
    """One snapshot for all the jobs of a batch, pinned when the first of them needs it."""

    def __init__(self, lab: Lab, workspace: str | None = None, *, persist: bool = False) -> None:
        self.prefix_labels: set[str] = set()
        """Those of the jobs to come. What they hold out is hidden, as well as what the first job holds out."""
        self._lab = lab
        self._workspace = Workspace(lab, workspace or VERSUS_WORKSPACE).name
        self._persist = persist
        self._redacted: RedactedSnapshot | None = None
        self._caveats: set[str] = set()

    @classmethod
    def asked_for(cls, lab: Lab, workflow: Workflow[Any, Any], workspace: str | None, *, persist: bool = False) -> Self:
        """As a command's flags give them. Only a workflow that researches takes either."""
        if (workspace or persist) and not _researches(workflow):
            flag, name = "--workspace" if workspace else "--persist", lab.identify(workflow).workflow
            raise UsageError(f"{flag} does not apply to {name}, which reads no workspace.")
        return cls(lab, workspace, persist=persist)

    @property
    def notes(self) -> list[str]:
        """What the user should know about the jobs that have been placed."""
        notes = sorted(filter(None, self._caveats))
        if self._redacted and (hidden := self._redacted.pages_hidden):
            notes.append(f"Hiding {counted(hidden, 'page')} that could give away an original or a source.")
        return notes

    def place(self, job: Job) -> Job:
        """The job in the workspace and, if it researches, on the snapshot."""
        if not _researches(job.workflow):
            return job if isinstance(job.workflow, Judge) else replace(job, workspace=self._workspace)
        self._redacted = self._redacted or self._pin(self.prefix_labels | {job.subject["prefix_label"]})
        self._caveats.add(job.workflow.caveat)
        origin = {"started_by": "versus", "settings": provenance(self._lab.project, job.workflow)}
        return replace(
            job, workspace=self._workspace, snapshot=self._redacted.snapshot, origin=origin, staged=not self._persist
        )

    def _pin(self, labels: set[str]) -> "RedactedSnapshot":
        from assay.research.redaction import Secret, pin_without_secrets

        lab, known = self._lab, essays.all_essays(self._lab)
        cuts = (cut(essay, label, prefix_named(lab.project, label)) for essay in known for label in labels)
        with lab.database.read() as connection:
            sources = records.source_ids(connection)
        ids = {*sources, *(essay.id for essay in known), *(essay.baseline for essay in known)}
        return pin_without_secrets(
            lab,
            self._workspace,
            secrets=[Secret(one.held_out, str(one.opening), one.opening.title) for one in cuts if one],
            secret_names=[name for name in ids if not name.isalpha()],  # `human` and `local` are ordinary words.
            # A judge's work is about held-out texts. A writer's would tell a judge which text came of it, and
            # would favour whichever rival ran later.
            secret_tasks=["judgment", "completion"],
        )


def _researches(workflow: Workflow[Any, Any]) -> TypeGuard["ResearchFirst"]:
    if not isinstance(workflow, ResearchKnobs):  # Most do not, and are spared the loading of all that research needs.
        return False
    from assay.research.workflows import ResearchFirst

    return isinstance(workflow, ResearchFirst)
