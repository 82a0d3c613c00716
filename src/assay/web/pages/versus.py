"""The matrix of contestants and judges, the pairs behind a cell, and the page where the user judges."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from assay import versus
from assay.errors import UsageError
from assay.versus.current import CurrentResults
from assay.versus.evidence import Evidence, Matchup, Scope, gather_evidence
from assay.versus.judges.judge import DEFAULT_DIMENSION, rubric_files
from assay.versus.user_labels import UserLabels
from assay.views.versus import agreement_with_user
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
    n: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    current = CurrentResults(lab)
    met = [one for one in current.pairs() if (*one.sources, one.cut.label) == (source, opponent, prefix)]
    if n > len(met):
        raise UsageError(f"{source} and {opponent} have no pair number {n}.")
    scope = Scope(judge, dimension, prefix)
    everyone = gather_evidence(current, current.cuts.values())
    found = next((one for one in everyone if one.scope == scope), Evidence(scope, {}))
    runs = {(text.cut_key, text.text_hash): text.run_id for text in current.completions}
    pair = met[n - 1]
    sides = [(one, runs.get((pair.cut.key, one.side.text_hash))) for one in (pair.a, pair.b)]
    return render(request, "pairs", pairs=met, n=n, pair=pair, sides=sides, evidence=found)


@router.get("/judge")
def judge_blind(
    request: Request, lab: OpenLab, dimension: str = DEFAULT_DIMENSION, pair: str | None = None
) -> Response:
    user_labels = UserLabels(lab, dimension)
    done = [one for one in user_labels.labels() if one in user_labels.pairs]
    waiting = [one for one in user_labels.pairs if one not in done]
    pair_id = pair or next(iter(waiting), None)
    later = [one for one in waiting if one > (pair_id or "")] + waiting
    return render(
        request,
        "judge",
        user_labels=user_labels,
        dimensions=sorted(rubric_files(lab.project)),
        pair_id=pair_id,
        pair=pair_id and user_labels.blind(pair_id),
        done=done,
        agreement=agreement_with_user(user_labels.agreements()),
        next_id=next((one for one in later if one != pair_id), None),
        file=lab.project.shorten(user_labels.file),
    )
