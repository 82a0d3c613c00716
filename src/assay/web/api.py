"""The JSON API's reads. Each gives the document that the command of the same name prints under `--json`."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from assay import forks, iterate, research, versus
from assay.engine.journal.runs import Status
from assay.engine.journal.traces import cost_with_subruns, search
from assay.forks.records import find_original
from assay.forks.requests import cost_of_one_sample
from assay.research.workspace import workspace_names
from assay.study.results import StudyResults
from assay.views import differences, traces
from assay.views import forks as fork_views
from assay.views import research as research_views
from assay.views.iterate import diagnosis_document
from assay.views.study import results_document
from assay.views.titles import IN_TITLE
from assay.web.pages.studies import study_folders, study_source
from assay.web.rendering import OpenLab, as_response

router = APIRouter()


@router.get("/runs")
def runs(
    lab: OpenLab,
    q: str = "",
    status: Status | None = None,
    workflow: str | None = None,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """The `total` that match, and these `runs`, newest first."""
    with lab.database.read() as connection:
        found = search(connection, q, status, workflow, offset=offset, limit=limit, in_title=IN_TITLE)
    return as_response({"total": found.total, "runs": list(map(traces.summary_document, found.runs))})


@router.get("/runs/{run_id}")
def trace(lab: OpenLab, run_id: str, brief: bool = False) -> Response:
    """A run's trace or, given an exchange's id, that exchange."""
    return as_response(traces.trace_document(lab.trace(run_id), brief=brief))


@router.get("/runs/{run_id}/diagnosis")
def diagnosis(lab: OpenLab, run_id: str) -> Response:
    """As `trace --diagnose`."""
    return as_response(diagnosis_document(iterate.diagnose(lab, run_id)))


@router.get("/runs/{run_id}/compare/{other_id}")
def compare(lab: OpenLab, run_id: str, other_id: str) -> Response:
    """As `trace --diff`."""
    return as_response(differences.comparison_document(lab.trace(run_id), lab.trace(other_id)))


@router.get("/exchanges/{exchange_id}")
def exchange(lab: OpenLab, exchange_id: str) -> Response:
    """As `fork show`: the request as it was sent, in the form that overrides take."""
    base = find_original(lab, exchange_id)
    return as_response(fork_views.original_document(base, cost_of_one_sample(lab, base)))


@router.get("/exchanges/{exchange_id}/forks")
def fork_list(lab: OpenLab, exchange_id: str) -> Response:
    """As `fork list`."""
    return as_response(fork_views.variants_document(forks.variants(lab, exchange_id)))


@router.get("/versus/report")
def report(lab: OpenLab, baseline: str | None = None) -> Response:
    """As `versus report`."""
    return as_response(versus.report(lab, baseline=baseline))


@router.get("/versus/texts")
def texts(lab: OpenLab) -> Response:
    """As `versus export texts`."""
    return as_response(versus.export_texts(lab))


@router.get("/versus/judgments")
def judgments(lab: OpenLab) -> Response:
    """As `versus export judgments`."""
    return as_response(versus.export_judgments(lab))


@router.get("/research")
def workspaces(lab: OpenLab) -> Response:
    """The workspaces' names."""
    return as_response(workspace_names(lab))


@router.get("/research/{workspace}")
def questions(lab: OpenLab, workspace: str, run: str | None = None) -> Response:
    """As `research list`."""
    return as_response(research_views.questions_document(research.Workspace(lab, workspace, run=run).graph()))


@router.get("/research/{workspace}/{page_id}")
def page(lab: OpenLab, workspace: str, page_id: str, run: str | None = None) -> Response:
    """As `research show`."""
    graph = (place := research.Workspace(lab, workspace, run=run)).graph()
    return as_response(research_views.tree_document(graph, place.page(page_id, graph)))


@router.get("/runs/{run_id}/changes")
def changes(lab: OpenLab, run_id: str) -> Response:
    """As `research diff`: what a run added to its workspace."""
    return as_response(research_views.diff_document(research.diff(lab, run_id)))


@router.get("/studies")
def studies(lab: OpenLab) -> Response:
    """As `study status`."""
    statuses, invalid = study_folders(lab).statuses()
    return as_response({"studies": [*statuses, *invalid]})


@router.get("/studies/{study_id}")
def study(lab: OpenLab, study_id: str) -> Response:
    """The cells, as `study aggregate` gives them. No file is written."""
    return as_response(results_document(StudyResults(study_source(lab, study_id))))


@router.get("/iterate/{run_id}")
def punch_list(lab: OpenLab, run_id: str) -> Response:
    """`total_cost_usd` includes the runs and forks that it used."""
    found = iterate.punch_list(lab, run_id).model_dump()
    return as_response(found | {"total_cost_usd": cost_with_subruns(lab.trace(run_id))})
