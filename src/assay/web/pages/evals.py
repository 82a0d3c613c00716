"""An eval's pages: its verdict and grid of rows, one row in full, and labelling."""

from dataclasses import asdict, replace
from functools import partial
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Query, Request, Response

from assay.evals.data.fields import as_text
from assay.evals.reporting.grid import Grid, Selection, Show, grid_of
from assay.evals.reporting.labels import EvalLabels
from assay.evals.scoring.judges import task_of
from assay.forks.differences import word_diff
from assay.views.evals import (
    check_page,
    eval_path,
    evals_page,
    listed_evals,
    report_page,
    score_badge,
    shared_page,
    slices_section,
)
from assay.views.labels import eval_label_page
from assay.web.rendering import OpenLab, render, wants_a_file

router = APIRouter(prefix="/evals")

_ROWS_ON_A_PAGE = 50


def _grid(request: Request, lab: OpenLab, name: str) -> Grid:
    """Reloading in the browser reads everything again, which also finds an edit to a file that the eval imports."""
    return grid_of(lab, name, afresh=request.headers.get("cache-control") in ("max-age=0", "no-cache"))


OpenGrid = Annotated[Grid, Depends(_grid)]
Chosen = Annotated[Selection, Depends()]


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
    extra = [slices_section(report, grid.slices(chosen.by))] if chosen.by else []
    extra += [replace(check_page(check).sections[0], title=f"Against {chosen.against}")] if check else []
    return render(
        request,
        "eval",
        page=shared_page(grid, ids) if wants_a_file(request) else report_page(report),
        extra=extra,
        rows=grid.rows(ids[start : start + _ROWS_ON_A_PAGE]),
        start=start,
        total=len(ids),
        part=part,
        shows=[show for show in get_args(Show) if check or show != "changed"],
        **_shared(grid, chosen),
    )


@router.get("/{name}/row")
def one_row(request: Request, grid: OpenGrid, chosen: Chosen, id: str) -> Response:
    row, ids = grid.row(id), grid.select(chosen)
    at = ids.index(id) if id in ids else None
    previous = ids[at - 1] if at else None
    following = ids[at + 1] if at is not None and at + 1 < len(ids) else None
    sample = next(iter(row.values()))[0].sample
    values: dict[str, Any] = {
        "row": row,
        "sample": sample,
        "previous": previous,
        "following": following,
        "word_diff": word_diff,
    }
    return render(request, "eval_row", **values, **_shared(grid, chosen))


@router.get("/{name}/label")
def label(request: Request, grid: OpenGrid, name: str, item: str | None = None) -> Response:
    report = grid.report
    shown = eval_label_page(report, EvalLabels(report.eval, report.table), item)
    return render(request, "label", shown=shown, title=f"Label {name}", back=eval_path(name), parameter="item")


def _shared(grid: Grid, chosen: Selection) -> dict[str, Any]:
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
