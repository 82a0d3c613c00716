"""The matrix of contestants and judges, the pairs behind a cell, and the page where the user judges."""

from collections import defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from assay import versus
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.versus.current import CurrentResults
from assay.versus.judges.judge import DEFAULT_DIMENSION, rubric_files
from assay.versus.reporting.evidence import JudgeResults, Matchup, Scope
from assay.versus.reporting.names import source_names
from assay.versus.reporting.user_labels import UserLabels
from assay.views.labels import pair_label_page
from assay.views.versus_report import NOTES, Namer, pair_answer, report_page, winner_of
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
    name = _namer(lab, report.name_of)
    page = report_page(report, stale=versus.status(lab).stale, name=name)
    caveats = [one for section in page.sections if section.title in ("", NOTES) for one in section.warnings]
    sections = [section for section in page.sections if section.title not in ("", NOTES)]
    shown: dict[str, Any] = {"matrices": tables, "caveats": caveats, "sections": sections}
    return render(request, "versus", report=report, page=page, name=name, winner_of=winner_of, **shown)


def _namer(lab: Lab, given: Namer) -> Namer:
    """A name that was given comes first."""
    with lab.database.read() as connection:
        names = source_names(connection)
    return lambda source_id: names.get(source_id, source_id) if given(source_id) == source_id else given(source_id)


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
    name = _namer(lab, lambda source_id: current.names.get(source_id, source_id))
    rivals = {current.contestant_of.get(one, one) for one in (source, opponent)}
    met = [one for one in current.pairs() if (set(one.sources), one.cut.label) == (rivals, prefix)]
    named = [one for one in met if one.cut.essay_id == essay and replicate in (None, one.replicate)]
    if not (chosen := named if essay else met[n - 1 :]):
        which = f"on {essay}" if essay else f"number {n}"
        raise UsageError(
            f"{name(source)} and {name(opponent)} have no current pair {which}. See `assay versus status`."
        )
    scope, pair = Scope(current.judge_of.get(judge, judge), dimension, prefix), chosen[0]
    found = JudgeResults.of(current, scope, met)
    texts = (text for text in current.completions if text.cut_key == pair.cut.key)
    runs = {(current.contestant_of[text.source_id], text.replicate): text.run_id for text in texts}
    sides = [(one, runs.get((one.side.source_id, one.side.replicate))) for one in (pair.a, pair.b)]
    answer = pair_answer(found, pair, name)
    return render(request, "pairs", pairs=met, pair=pair, sides=sides, evidence=found, name=name, answer=answer)


@router.get("/judge")
def judge_blind(
    request: Request, lab: OpenLab, dimension: str = DEFAULT_DIMENSION, pair: str | None = None
) -> Response:
    user_labels = UserLabels(lab, dimension)
    shown = pair_label_page(user_labels, pair, lab.project.shorten(user_labels.file))
    rubrics: dict[str, Any] = {"dimension": dimension, "dimensions": sorted(rubric_files(lab.project))}
    return render(request, "label", shown=shown, title="Judge blind", back="/versus", parameter="pair", **rubrics)
