"""Studies: their results as the terminal and summary.md give them, and the findings."""

from fastapi import APIRouter, Request, Response
from markdown_it import MarkdownIt
from markupsafe import Markup

from assay.engine.lab import Lab
from assay.files import read_text
from assay.study.folders import StudyFolders, status_of
from assay.study.results import StudyResults
from assay.text import printable
from assay.views.study import results_page, statuses_page
from assay.web.rendering import OpenLab, render

router = APIRouter(prefix="/studies")

# Findings are the user's own Markdown. HTML in them stays text, and comments are assay's bookkeeping.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def study_folders(lab: Lab) -> StudyFolders:
    return StudyFolders(lab.project, lambda: lab)


def study_results(lab: Lab, study_id: str) -> StudyResults:
    """By id alone: a path would let a request name any folder."""
    folders = study_folders(lab)
    return StudyResults(folders.open(folders.with_id(study_id)[0]))


@router.get("")
def studies(request: Request, lab: OpenLab) -> Response:
    return render(request, "studies", page=statuses_page(*study_folders(lab).statuses()))


@router.get("/{study_id}")
def study(request: Request, lab: OpenLab, study_id: str) -> Response:
    results = study_results(lab, study_id)
    file, page = results.study.findings_file, results_page(results)
    findings = _as_html(read_text(file)) if file.is_file() else None
    return render(request, "study", study=results.study, progress=status_of(results), page=page, findings=findings)


def _as_html(findings: str) -> Markup:
    lines = (line for line in printable(findings).splitlines() if not line.startswith("<!--"))
    # The content security policy forbids style attributes.
    return Markup(_MARKDOWN.render("\n".join(lines)).replace(' style="text-align:', ' class="'))
