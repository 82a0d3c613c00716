"""Iterates, and each one's punch list with its evidence."""

from fastapi import APIRouter, Request, Response

from assay.iterate.punch_lists import all_punch_lists, iterate_trace
from assay.views.iterate import iterates_page, punch_list_page
from assay.web.rendering import OpenLab, render

router = APIRouter(prefix="/iterate")

_MOST_LISTED = 50


@router.get("")
def iterates(request: Request, lab: OpenLab) -> Response:
    newest = list(reversed(all_punch_lists(lab)))[:_MOST_LISTED]
    return render(request, "iterates", page=iterates_page(list(map(lab.trace, newest))), live=True)


@router.get("/{run_id}")
def punch_list(request: Request, lab: OpenLab, run_id: str) -> Response:
    trace = iterate_trace(lab, run_id)
    return render(request, "iterates", page=punch_list_page(trace, with_runs=True), live=not trace.run.settled)
