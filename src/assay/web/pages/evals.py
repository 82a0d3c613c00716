"""Evals: each one's verdict, its figures and its first rows."""

from itertools import groupby

from fastapi import APIRouter, Request, Response

from assay.evals import definitions, journal
from assay.evals.data.fields import as_text
from assay.evals.reporting.report import Report
from assay.evals.scoring.judges import task_of
from assay.views.evals import evals_page, listed_evals, report_page
from assay.web.rendering import OpenLab, render

router = APIRouter(prefix="/evals")

_ROWS_SHOWN = 50


@router.get("")
def evals(request: Request, lab: OpenLab) -> Response:
    return render(request, "evals", page=evals_page(listed_evals(lab.project)))


@router.get("/{name}")
def one_eval(request: Request, lab: OpenLab, name: str) -> Response:
    report = Report(definitions.open_eval(lab, name))
    by_sample = groupby((one for one in report.results() if one.replicate == 1), lambda one: one.sample.id)
    rows = [{one.candidate: one for one in own} for _, (_, own) in zip(range(_ROWS_SHOWN), by_sample, strict=False)]
    journal.load_outputs(lab, (one for row in rows for one in row.values()), report.eval.columns)
    return render(request, "eval", report=report, page=report_page(report), rows=rows, as_text=as_text, task_of=task_of)
