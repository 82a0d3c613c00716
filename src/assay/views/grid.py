"""What an eval's pages add to its report: its rows, its slices, and one file that holds them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from assay.evals.data.fields import as_text
from assay.evals.reporting.grid import Grid, RowFilter
from assay.evals.reporting.report import Report
from assay.evals.reporting.wording import Scale, named
from assay.evals.scoring.judges import task_of
from assay.evals.scoring.scores import Result, Score, State
from assay.text import one_line
from assay.views.evals import difference_charts, report_page, slices_section
from assay.views.formats import preview
from assay.views.page import Badge, PageSection, Paragraph, ResultPage

_MOST_ROWS_SHARED = 2_000
_MOST_SLICES_DRAWN = 30


def chosen_slices(grid: Grid, chosen: RowFilter) -> PageSection:
    """It opens with where each rival is better and where worse. With a rival chosen, the others are left out."""
    report, slices = grid.report, grid.slices(chosen.by)
    rivals = [chosen.candidate] if chosen.candidate in report.table.rivals else report.table.rivals
    names = [report.table.baseline, *rivals]
    slices = [replace(one, candidates={name: one.candidates[name] for name in names}) for one in slices]
    changes = {name: [(s.value, c) for s in slices for c in s.comparisons if c.candidate == name] for name in rivals}
    lines = []
    for name, own in changes.items():
        values = _grouped((change.verdict, value) for value, change in own)
        said = (f"{word} on {named(values[word]) or 'none'}" for word in ("worse", "better", "undecided"))
        lines.append(Paragraph([f"Against {report.table.baseline}, {name} is {'; '.join(said)}."]))
    can_draw = len(rivals) == 1 and len(slices) <= _MOST_SLICES_DRAWN
    charts = difference_charts(report, changes[rivals[0]]) if can_draw else []
    section = slices_section(report, slices, **vars(chosen))
    return replace(section, paragraphs=lines, charts=charts)


def row_answer(report: Report, row: Mapping[str, Sequence[Result]]) -> str:
    """Who got which score on the primary scorer."""
    scorer = report.table.scorers[0].name
    by_score = _grouped(
        (" and ".join(_in_words(one.scores[scorer]) for one in row.get(name, ())) or "not run", name)
        for name in report.table.results
    )
    said = (f"{score} for {named(names)}" for score, names in by_score.items())
    return f"On {scorer}, this row is {'; '.join(said)}."


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def _in_words(score: Score) -> str:
    return Scale(is_share=False).value(score.value) if score.state is State.SCORED else score.state.replace("_", " ")


def score_badge(name: str, score: Score, report: Report) -> Badge:
    """Green or red only for the best or the worst that a share can be."""
    scorer = next(one for one in report.table.scorers if one.name == name)
    text = f"{name}: {_in_words(score)}"
    if score.state is not State.SCORED:
        return Badge(text, "stopped" if score.value is None else "failed")
    worst, best = (1, 0) if scorer.lower_is_better else (0, 1)
    kind = "done" if score.value == best else "failed" if score.value == worst else "plain"
    return Badge(text, kind if report.table.is_share(scorer) else "plain")


def shared_page(grid: Grid, ids: Sequence[str]) -> ResultPage:
    """For a file that opens with no server: the report, and the start of each output in these rows."""
    report, rows = grid.report, []
    names = list(report.table.results)
    for row in grid.rows(ids[:_MOST_ROWS_SHARED]):
        sample = next(iter(row.values()))[0].sample
        cells = (" ".join(_in_brief(result, report) for result in row.get(name, ())) or "not run" for name in names)
        rows.append([sample.id, one_line(task_of(sample)[0], 400), one_line(as_text(sample.target), 400), *cells])
    notes = [f"These are the first {len(rows):,} of {len(ids):,} rows."] if len(rows) < len(ids) else []
    page = report_page(report)
    return ResultPage(
        page.title, [*page.sections, PageSection("Rows", ["row", "input", "target", *names], rows, notes)]
    )


def _in_brief(result: Result, report: Report) -> str:
    scores = ", ".join(score_badge(name, score, report).text for name, score in result.scores.items())
    return f"[{scores}] {preview(as_text(result.output), 400)}"
