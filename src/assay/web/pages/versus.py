"""The matrix of contestants and judges, the pairs behind a cell, and the page where the user judges."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from assay import versus
from assay.errors import UsageError
from assay.versus.analysis import evidence
from assay.versus.analysis.evidence import Scope
from assay.versus.analysis.matchups import Matchup
from assay.versus.dimensions import DEFAULT_DIMENSION, rubric_files
from assay.versus.labelling import Labelling
from assay.versus.standings import Standings
from assay.views.report import report_page
from assay.web.rendering import OpenLab, render

router = APIRouter(prefix="/versus")

Matrix = dict[tuple[str, str], dict[str, Matchup]]


@router.get("")
def matrix(request: Request, lab: OpenLab) -> Response:
    report = versus.report(lab)
    matrices: dict[tuple[str, str, bool], Matrix] = defaultdict(lambda: defaultdict(dict))
    for one in report.vs_human + report.head_to_head:
        matrices[one.dimension, one.prefix_label, one.against_original][one.source_id, one.opponent][one.judge] = one
    in_the_matrix = ("Against the original", "Head to head")
    return render(
        request,
        "versus",
        report=report,
        matrices=[
            (*key, rows, sorted({judge for row in rows.values() for judge in row})) for key, rows in matrices.items()
        ],
        name=report.name_of,
        sections=[one for one in report_page(report).sections if not one.title.startswith(in_the_matrix)],
        stale=versus.status(lab).stale,
    )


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
    standings = Standings(lab)
    met = [
        p
        for p in standings.pairs()
        if (p.a.side.source_id, p.b.side.source_id, p.cut.label) == (source, opponent, prefix)
    ]
    if n > len(met):
        raise UsageError(f"{source} and {opponent} have no pair number {n}.")
    scope = Scope(judge, dimension, prefix)
    everyone = evidence.gather(standings, standings.cuts.values())
    found = next((one for one in everyone if one.scope == scope), evidence.Evidence(scope, {}))
    runs = {(text.cut_key, text.text_hash): text.run_id for text in standings.completions}
    pair = met[n - 1]
    sides = [(one, runs.get(((prefix, pair.cut.hash), one.side.text_hash))) for one in (pair.a, pair.b)]
    return render(request, "pairs", pairs=met, n=n, pair=pair, sides=sides, evidence=found)


@router.get("/judge")
def judge_blind(
    request: Request, lab: OpenLab, dimension: str = DEFAULT_DIMENSION, pair: str | None = None
) -> Response:
    labelling = Labelling(lab, dimension)
    done = [one for one in labelling.labels() if one in labelling.pairs]
    waiting = [one for one in labelling.pairs if one not in done]
    pair_id = pair or next(iter(waiting), None)
    later = [one for one in waiting if one > (pair_id or "")] + waiting
    return render(
        request,
        "judge",
        labelling=labelling,
        dimensions=sorted(rubric_files(lab.project)),
        pair_id=pair_id,
        pair=pair_id and labelling.blind(pair_id),
        done=done,
        next_id=next((one for one in later if one != pair_id), None),
        file=lab.project.shorten(labelling.file),
    )
