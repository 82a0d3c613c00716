"""Studies: their results as the terminal and summary.md give them, and the findings."""

import re
from dataclasses import replace

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from assay.engine.lab import Lab
from assay.files import read_text
from assay.study.findings.document import FindingsFile
from assay.study.folders import StudyFolders, status_of
from assay.study.results import StudyResults
from assay.views.formats import markdown_as_html
from assay.views.page import Section
from assay.views.study import results_page, runs_section, statuses_page
from assay.web.rendering import OpenLab, render

router = APIRouter(prefix="/studies")

_LINK_TO_A_FILE = re.compile(r'<a href="(?!https?://|mailto:)[^>]*>(.*?)</a>', re.DOTALL)  # No file is served.


def study_folders(lab: Lab) -> StudyFolders:
    return StudyFolders(lab.project, lambda: lab)


def study_results(lab: Lab, study_id: str, *, as_in_findings: bool = False) -> StudyResults:
    """By id alone: a path would let a request name any folder."""
    folders = study_folders(lab)
    source = folders.open(folders.with_id(study_id)[0])
    return StudyResults(source, count_all=as_in_findings and FindingsFile.read(source.study.findings_file).counts_all)


@router.get("")
def studies(request: Request, lab: OpenLab) -> Response:
    return render(request, "studies", page=statuses_page(*study_folders(lab).statuses()))


@router.get("/{study_id}")
def study(request: Request, lab: OpenLab, study_id: str) -> Response:
    results = study_results(lab, study_id, as_in_findings=True)
    file, progress = results.study.findings_file, status_of(StudyResults(results.source))
    page, text = results_page(results), read_text(file) if file.is_file() else ""
    text = "\n".join(line for line in text.splitlines() if not line.startswith("<!--"))  # Comments are assay's own.
    folded = [(section.title, replace(section, title="")) for section in [*page.sections[2:], runs_section(results)]]
    page = replace(page, sections=[*page.sections, *[Section("Findings", texts=[(file.name, text)])] * bool(text)])
    study, findings = results.study, _as_html(text)
    return render(request, "study", page=page, study=study, progress=progress, folded=folded, findings=findings)


def _as_html(findings: str) -> Markup:
    html = _LINK_TO_A_FILE.sub(r"\1", str(markdown_as_html(findings)))
    # The content security policy forbids style attributes.
    html = html.replace(' style="text-align:', ' class="')
    return Markup(html.replace("<table>", '<div class="scroll"><table>').replace("</table>", "</table></div>"))
