"""Iterates, and each one's punch list with its evidence."""

import shlex
from dataclasses import replace

from fastapi import APIRouter, Request, Response

from assay.engine.lab import Lab
from assay.evals import definitions
from assay.iterate.punch_lists import PunchList, all_punch_lists, iterate_trace
from assay.versus.essays import all_essays
from assay.views.iterate import iterates_page, punch_list_page
from assay.views.titles import run_titles
from assay.web.rendering import OpenLab, render

router = APIRouter(prefix="/iterate")

_MOST_LISTED = 50


@router.get("")
def iterates(request: Request, lab: OpenLab) -> Response:
    newest = list(reversed(all_punch_lists(lab)))[:_MOST_LISTED]
    return render(request, "iterates", page=iterates_page(list(map(lab.trace, newest)), _first_command(lab)), live=True)


@router.get("/{run_id}")
def punch_list(request: Request, lab: OpenLab, run_id: str) -> Response:
    trace = iterate_trace(lab, run_id)
    names = _names(lab, found := PunchList.model_validate(trace.output or {}))
    page = punch_list_page(trace, names=names | {trace.run.id: "run"})
    items = {f"item-{item.id[:8]}": item for item in found.items}
    # The page draws each item's diff itself, in colour.
    sections = [(replace(one, texts=()) if one.anchor in items else one, one.texts) for one in page.sections[1:]]
    return render(
        request, "iterate", page=page, sections=sections, items=items, names=names, live=not trace.run.settled
    )


def _names(lab: Lab, found: PunchList) -> dict[str, str]:
    """Of each run, cited exchange and fork."""
    evidence = [item.evidence for item in found.items]
    cited = [one for own in evidence for one in own.citations]
    runs = [
        *(one.id for one in found.examined),
        *(one.run_id for one in cited),
        *(one for own in evidence for one in own.runs),
    ]
    names = run_titles(lab, runs)
    names |= {one.exchange_id: f"of {names[one.run_id]}" for one in cited if one.exchange_id}
    return names | {fork: f"fork {number}" for own in evidence for number, fork in enumerate(own.forks, 1)}


def _first_command(lab: Lab) -> str:
    """One that has something to work on in this project."""
    if evals := definitions.names(lab.project):
        return f"assay iterate --eval {shlex.quote(evals[0])} --dry-run"
    return "assay iterate --model sonnet --dry-run" if all_essays(lab) else "assay init --samples"
