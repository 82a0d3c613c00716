"""The matrix of contestants and judges, the pairs behind a cell, and the page where the user judges."""

from collections import defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from assay import versus
from assay.errors import UsageError
from assay.versus.current import CurrentResults
from assay.versus.evidence import Evidence, Matchup, Scope, gather_evidence
from assay.versus.judges.judge import DEFAULT_DIMENSION, rubric_files
from assay.versus.user_labels import UserLabels
from assay.views.labels import pair_label_page
from assay.views.versus_report import report_page, winner_of
from assay.web.rendering import OpenLab, render

router = APIRouter(prefix="/versus")

Matrix = dict[tuple[str, str], dict[str, Matchup]]


@router.get("")
def matrix(request: Request, lab: OpenLab) -> Response:
    """The report's page, under a matrix of its win rates that leads to the pairs."""
    report = versus.report(lab)
    matrices: dict[tuple[str, str, bool], Matrix] = defaultdict(lambda: defaultdict(dict))
    for one in report.vs_human + report.head_to_head:
        matrices[one.dimension, one.prefix_label, one.against_original][one.source_id, one.opponent][one.judge] = one
    tables = [(*key, rows, sorted({judge for row in rows.values() for judge in row})) for key, rows in matrices.items()]
    page = report_page(report, stale=versus.status(lab).stale)
    return render(request, "versus", report=report, matrices=tables, page=page, winner_of=winner_of)


@router.get("/pairs")
def pairs(
    request: Request,
    lab: OpenLab,
    source: str,
    opponent: str,
    judge: str,
    dimension: str,
    prefix: str,
    essay: str | None = None,
    replicate: int | None = None,
    n: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    """The pair is named by `essay` and `replicate`, or else by its position `n`."""
    current = CurrentResults(lab)
    met = [one for one in current.pairs() if (*one.sources, one.cut.label) == (source, opponent, prefix)]
    named = [one for one in met if one.cut.essay_id == essay and replicate in (None, one.replicate)]
    if not (chosen := named if essay else met[n - 1 :]):
        raise UsageError(f"{source} and {opponent} have no pair {f'on {essay}' if essay else f'number {n}'}.")
    scope, pair = Scope(judge, dimension, prefix), chosen[0]
    everyone = gather_evidence(current, current.cuts.values())
    found = next((one for one in everyone if one.scope == scope), Evidence(scope, {}))
    texts = (text for text in current.completions if text.cut_key == pair.cut.key)
    runs = {(current.contestant_of[text.source_id], text.replicate): text.run_id for text in texts}
    sides = [(one, runs.get((one.side.source_id, one.side.replicate))) for one in (pair.a, pair.b)]
    return render(request, "pairs", pairs=met, pair=pair, sides=sides, evidence=found, names=current.names)


@router.get("/judge")
def judge_blind(
    request: Request, lab: OpenLab, dimension: str = DEFAULT_DIMENSION, pair: str | None = None
) -> Response:
    user_labels = UserLabels(lab, dimension)
    shown = pair_label_page(user_labels, pair, lab.project.shorten(user_labels.file))
    rubrics: dict[str, Any] = {"dimension": dimension, "dimensions": sorted(rubric_files(lab.project))}
    return render(request, "label", shown=shown, title="Judge blind", back="/versus", parameter="pair", **rubrics)
