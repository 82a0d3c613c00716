"""Iterates, and each one's punch list with its evidence."""

from fastapi import APIRouter, Request, Response

from assay import iterate
from assay.engine.journal import traces
from assay.iterate.results import WORKFLOW
from assay.views.iterate import impact_of
from assay.web.rendering import OpenLab, render

router = APIRouter(prefix="/iterate")

_MOST_LISTED = 50


@router.get("")
def iterates(request: Request, lab: OpenLab) -> Response:
    with lab.database.read() as connection:
        found = traces.search(connection, "", None, WORKFLOW, offset=0, limit=_MOST_LISTED)
    return render(request, "iterates", traces=[lab.trace(one.run.id) for one in found.runs])


@router.get("/{run_id}")
def punch_list(request: Request, lab: OpenLab, run_id: str) -> Response:
    found = iterate.punch_list(lab, run_id)
    return render(request, "punch_list", trace=lab.trace(run_id), found=found, impact_of=impact_of)
