"""An eval's pages: its verdict and grid of rows, one row in full, and labelling."""

import shlex
from dataclasses import asdict, replace
from functools import lru_cache, partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from assay.evals.data.fields import as_text
from assay.evals.reporting.grid import Grid, RowFilter, Show, grid_of
from assay.evals.reporting.labels import EvalLabels
from assay.evals.reporting.report import Report
from assay.evals.scoring.judges import task_of
from assay.forks.differences import word_diff
from assay.views.evals import check_page, eval_path, evals_page, listed_evals, report_page
from assay.views.grid import chosen_slices, row_answer, score_badge, shared_page
from assay.views.labels import eval_label_page
from assay.views.page import ResultPage
from assay.web.rendering import OpenLab, render, wants_a_file

router = APIRouter(prefix="/evals")

_ROWS_ON_A_PAGE = 50
_SHOWS: dict[Show, str] = {
    "all": "all rows",
    "wrong": "wrong",
    "flipped": "flipped from the baseline",
    "better": "better than the baseline",
    "worse": "worse than the baseline",
    "unreadable": "unreadable",
    "unmeasured": "unmeasured",
    "changed": "changed since the export",
}


def _grid(request: Request, lab: OpenLab, name: str) -> Grid:
    """Reloading in the browser reads everything again, which also finds an edit to a file that the eval imports."""
    return grid_of(lab, name, afresh=request.headers.get("cache-control") in ("max-age=0", "no-cache"))


@lru_cache(maxsize=1)
def _report_page(report: Report) -> ResultPage:
    """Kept, as it reads every row. The grid takes the place of the rows that flipped."""
    return report_page(report, with_flipped=False)


OpenGrid = Annotated[Grid, Depends(_grid)]
Chosen = Annotated[RowFilter, Depends()]


@router.get("")
def evals(request: Request, lab: OpenLab) -> Response:
    return render(request, "evals", page=evals_page(listed_evals(lab.project)))


@router.get("/{name}")
def one_eval(
    request: Request, grid: OpenGrid, chosen: Chosen, part: Annotated[int, Query(ge=1, alias="page")] = 1
) -> Response:
    report, ids = grid.report, grid.select(chosen)
    start = (part - 1) * _ROWS_ON_A_PAGE
    check = grid.check(chosen.against) if chosen.against else None
    extra = [chosen_slices(grid, chosen)] if chosen.by else []
    extra += [replace(check_page(check).sections[0], title=f"Against {chosen.against}")] if check else []
    return render(
        request,
        "eval",
        page=shared_page(grid, ids) if wants_a_file(request) else _report_page(report),
        extra=extra,
        rows=grid.rows(ids[start : start + _ROWS_ON_A_PAGE]),
        start=start,
        total=len(ids),
        part=part,
        shows={show: words for show, words in _SHOWS.items() if check or show != "changed"},
        **_shared(grid, chosen),
    )


@router.get("/{name}/row")
def one_row(request: Request, grid: OpenGrid, chosen: Chosen, id: str = "", run: str = "") -> Response:
    """The row is named by its id, or by a run that answered or judged it."""
    if run:
        return RedirectResponse(eval_path(grid.report.eval.name, "/row", id=grid.sample_of(run)))
    row, ids = grid.row(id), grid.select(chosen)
    at = ids.index(id) if id in ids else None
    previous = ids[at - 1] if at else None
    following = ids[at + 1] if at is not None and at + 1 < len(ids) else None
    sample = next(iter(row.values()))[0].sample
    return render(
        request,
        "eval_row",
        row=row,
        answer=row_answer(grid.report, row),
        sample=sample,
        previous=previous,
        following=following,
        word_diff=word_diff,
        **_shared(grid, chosen),
    )


@router.get("/{name}/label")
def label(request: Request, grid: OpenGrid, name: str, item: str | None = None) -> Response:
    report = grid.report
    shown = eval_label_page(report, EvalLabels(report.eval, report.table), item)
    title, command = f"Label {name}", shlex.join(["assay", "eval", "run", name])
    return render(request, "label", shown=shown, title=title, back=eval_path(name), parameter="item", command=command)


def _shared(grid: Grid, chosen: RowFilter) -> dict[str, Any]:
    """What the grid's template and a row's both use."""
    report, query = grid.report, asdict(chosen) | {"show": "" if chosen.show == "all" else chosen.show}
    return {
        "grid": grid,
        "report": report,
        "chosen": chosen,
        "earlier": grid.check(chosen.against).earlier if chosen.against else {},
        "path": partial(eval_path, report.eval.name, **query),
        "badge": partial(score_badge, report=report),
        "as_text": as_text,
        "task_of": task_of,
    }
