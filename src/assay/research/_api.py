"""The public names of `assay.research`."""

from assay.research.changes import commit, diff, discard
from assay.research.graph import Link, Page
from assay.research.jobs import dispatch_job, orchestration_job
from assay.research.weak_spots import review
from assay.research.workspace import Workspace
from assay.views.research import export
from assay.views.research_report import report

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
