"""Studies: coverage, each outcome run by run, and the findings."""

from fastapi import APIRouter, Request, Response
from markdown_it import MarkdownIt
from markupsafe import Markup

from assay.engine.lab import Lab
from assay.files import read_text
from assay.study.results import Results
from assay.study.shelf import Shelf
from assay.study.standing import standing_of, survey
from assay.study.summary import chart_of
from assay.study.task import Task
from assay.text import printable
from assay.views.formats import chart_address
from assay.web.rendering import OpenLab, render

router = APIRouter(prefix="/studies")

# Findings are the user's own Markdown. HTML in them stays text, and comments are assay's bookkeeping.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def open_study(lab: Lab, study_id: str) -> Task:
    """By id alone: a path would let a request name any folder."""
    shelf = Shelf(lab.project, lambda: lab)
    return shelf.open(shelf.with_id(study_id)[0])


@router.get("")
def studies(request: Request, lab: OpenLab) -> Response:
    standings, broken = survey(Shelf(lab.project, lambda: lab))
    return render(request, "studies", standings=standings, broken=broken)


@router.get("/{study_id}")
def study(request: Request, lab: OpenLab, study_id: str) -> Response:
    results = Results(open_study(lab, study_id))
    plots = ((outcome, chart_of(results, outcome)) for outcome in results.task.outcomes)
    file = results.study.findings_file
    return render(
        request,
        "study",
        results=results,
        standing=standing_of(results),
        plots=[(outcome, chart_address(chart)) for outcome, chart in plots if chart],
        findings=_as_html(read_text(file)) if file.is_file() else None,
    )


def _as_html(findings: str) -> Markup:
    lines = (line for line in printable(findings).splitlines() if not line.startswith("<!--"))
    # The content security policy forbids style attributes.
    return Markup(_MARKDOWN.render("\n".join(lines)).replace(' style="text-align:', ' class="'))
