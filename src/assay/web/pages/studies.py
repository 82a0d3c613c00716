"""Studies: the answer and the findings as `study findings` would write them now, and the runs behind each figure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from markupsafe import Markup

from assay.engine.journal.tables import runs
from assay.engine.journal.traces import starting_with
from assay.engine.lab import Lab
from assay.errors import unknown_name
from assay.study.findings.document import FindingsFile
from assay.study.findings.update import FindingsUpdate
from assay.study.folders import StudyFolders, status_of
from assay.study.results import StudyResults
from assay.study.source import RunSource
from assay.views import study as views
from assay.views import study_runs
from assay.views.formats import markdown_as_html
from assay.views.page import PageLink
from assay.web.rendering import OpenLab, render, render_page

router = APIRouter(prefix="/studies")

_LINK_TO_A_FILE = re.compile(r'<a href="(?!https?://|mailto:|#F-)[^>]*>(.*?)</a>', re.DOTALL)  # No file is served.
_FINDING_ID = re.compile(r"(?:(?<=See )|(?<=\())F-[\w.]*\d")


@dataclass(frozen=True)
class ShownPart:
    """A finding, or another part of findings.md."""

    finding_id: str
    title: Markup
    body: Markup
    evidence: str
    """The address of the runs behind it, if that is known."""


def study_folders(lab: Lab) -> StudyFolders:
    return StudyFolders(lab.project, lambda: lab)


def study_source(lab: Lab, study_id: str) -> RunSource:
    """By id alone: a path would let a request name any folder."""
    folders = study_folders(lab)
    return folders.open(folders.with_id(study_id)[0])


@router.get("")
def studies(request: Request, lab: OpenLab) -> Response:
    statuses, invalid = study_folders(lab).statuses()
    page = views.statuses_page(statuses, invalid)
    return render(request, "studies", page=page, statuses=statuses, badge=views.badge)


@router.get("/{study_id}")
def study(request: Request, lab: OpenLab, study_id: str, outcome: str = "") -> Response:
    update = FindingsUpdate(source := study_source(lab, study_id))
    results, status = update.results, status_of(StudyResults(source))
    measured = {one.name: one for one in source.outcomes if results.figures(one)}
    if outcome and outcome not in source.study.outcomes:
        raise unknown_name("outcome", outcome, source.study.outcomes)
    chosen = measured.get(outcome) or next(iter(measured.values()), None)
    coverage = views.coverage_section(results, lambda cell: [PageLink(cell.label, study_runs.cell_path(results, cell))])
    return render(
        request,
        "study",
        page=views.whole_study(update),
        progress=status,
        badge=views.badge(status.state),
        stale=views.stale_note(status) if status.stale_runs else "",
        update=update,
        command=views.next_command(status),
        answer=_as_html(_FINDING_ID.sub(r"[\g<0>](#\g<0>)", update.answer)),
        warnings=list(views.result_warnings(results)),
        parts_of_the_file=list(_shown_parts(update)),
        outcomes={name: study_runs.outcome_path(status.id, name) for name in measured},
        chosen=chosen,
        totals=list(views.totals_section(results, [chosen] if chosen else [])),
        plots=list(study_runs.dot_plots(results, chosen)) if chosen else [],
        coverage=replace(coverage, title=""),
    )


@router.get("/{study_id}/runs")
def cell_runs(request: Request, lab: OpenLab, study_id: str, cell: str) -> Response:
    results = _as_in_findings(lab, study_id)
    cells = {one.label: one for one in results.study.cells}
    if cell not in cells:
        raise unknown_name("cell", cell, cells)
    return render_page(request, study_runs.cell_page(results, cells[cell]))


@router.get("/{study_id}/runs/{name}")
def run(request: Request, lab: OpenLab, study_id: str, name: str, outcome: str = "") -> Response:
    """Its trace, if the journal has one. A kata's folder may have been made elsewhere."""
    results = _as_in_findings(lab, study_id)
    rows = {row.id: (cell, row) for cell, own in results.matched.items() for row in own}
    if name not in rows:
        raise unknown_name("run", name, rows)
    cell, row = rows[name]
    with lab.database.read() as connection:
        if row.run_id and row.run_id in starting_with(connection, runs.c.id, str(row.run_id)):
            return RedirectResponse(f"/runs/{row.run_id}?{urlencode({'study': results.study.id, 'outcome': outcome})}")
    return render_page(request, study_runs.run_page(results, cell, row, outcome))


def _as_in_findings(lab: Lab, study_id: str) -> StudyResults:
    source = study_source(lab, study_id)
    return StudyResults(source, count_all=FindingsFile.read(source.study.findings_file).counts_all)


def _shown_parts(update: FindingsUpdate) -> Iterator[ShownPart]:
    for part in update.file.parts:
        if part.body:
            region = part.region("finding")
            outcome, study = region and region.facts.get("outcome"), update.results.study
            evidence = study_runs.outcome_path(study.id, str(outcome)) if outcome in study.outcomes else ""
            title = Markup(_as_html(part.title).strip().removeprefix("<p>").removesuffix("</p>"))
            yield ShownPart(part.finding[1] if part.finding else "", title, _as_html(part.body), evidence)


def _as_html(markdown: str) -> Markup:
    html = _LINK_TO_A_FILE.sub(r"\1", str(markdown_as_html(markdown)))
    # The content security policy forbids style attributes.
    html = html.replace(' style="text-align:', ' class="')
    return Markup(html.replace("<table>", '<div class="scroll"><table>').replace("</table>", "</table></div>"))
