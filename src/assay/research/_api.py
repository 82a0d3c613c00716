"""The public names of `assay.research`."""

from assay.research.jobs import dispatch_job, orchestration_job
from assay.research.pages import Link, Page
from assay.research.reading.markdown import export, report
from assay.research.reading.review import review
from assay.research.store.staging import commit, diff, discard
from assay.research.workspace import Workspace

__all__ = [
    "Link",
    "Page",
    "Workspace",
    "commit",
    "diff",
    "discard",
    "dispatch_job",
    "export",
    "orchestration_job",
    "report",
    "review",
]
