"""An eval's report and the gate's result: as pages for the terminal, a file or the browser, and as JSON and JUnit."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from assay.config import Project
from assay.errors import UsageError
from assay.evals import definitions
from assay.evals.comparisons import Comparison, ScoreTable
from assay.evals.definitions import SOLVED
from assay.evals.reporting.gate import Check
from assay.evals.reporting.report import Report
from assay.evals.reporting.summaries import CandidateSummary, GroupMeans, Mean, Slice, dominated
from assay.evals.reporting.wording import Scale, named, per_thousand
from assay.evals.samples import Sample
from assay.evals.scoring.judges import Judge, task_of
from assay.files.charts import Chart, Point
from assay.llm.messages import Json
from assay.money import amount_of, dollars
from assay.text import counted, one_line, printable
from assay.views.formats import number
from assay.views.page import Badge, PageLink, PageSection, ResultPage

_INTERVAL = ">95% interval"
_CHANGE = [">difference", _INTERVAL, "verdict"]
_MOST_ROWS_NAMED = 25


def eval_path(name: str, part: str = "", **query: object) -> str:
    """The address of an eval's page, or of a part of it."""
    given = urlencode({key: value for key, value in query.items() if value})
    return f"/evals/{quote(name)}{part}" + (f"?{given}" if given else "")


def report_page(report: Report, *, with_flipped: bool = True) -> ResultPage:
    """It opens with the verdict and its caveats. A section with nothing in it is left out."""
    verdict = PageSection("Verdict", notes=[report.verdict], warnings=report.caveats)
    flipped = report.comparisons[: len(report.table.rivals)]
    sections = [
        verdict,
        _differences(report),
        _scores(report),
        *_by_group(report),
        _passes(report),
        *corrected_sections(report),
        *(slices_section(report, list(own)) for _, own in groupby(report.slices, lambda one: one.field)),
        *([_flipped_rows(report.eval.name, flipped, report.eval.samples, 2)] if with_flipped else []),
        _costs(report),
    ]
    shown = [section for section in sections if section.rows or section.notes]
    return ResultPage(report.eval.name, shown, answer=verdict, next_step=_next_step(report))


def _next_step(report: Report) -> str:
    name, table = shlex.quote(report.eval.name), report.table
    scorer = table.scorers[0]
    if any(one.scores[scorer.name].unmeasured and not one.scores[scorer.name].n for one in report.candidates):
        retry = " --retry-failed" * isinstance(scorer, Judge)  # Or its bad replies would stand.
        return f"Mend the error above, then: assay eval run {name}{retry}"
    if report.is_partial:
        return f"To run the rest: assay eval run {name}"
    sign = -1 if scorer.lower_is_better else 1
    means = {one.name: sign * mean for one in report.candidates if (mean := one.scores[scorer.name].mean) is not None}
    results = table.results[max(means, key=means.__getitem__)] if means else ()
    scores = {
        one.run_id: sign * value for one in results if one.run_id and (value := table.value(one, scorer)) is not None
    }
    if len(set(scores.values())) > 1:
        run_id = min(scores, key=scores.__getitem__)
        reason = next(one.scores[scorer.name].reason for one in results if one.run_id == run_id)
        why = f" ({one_line(reason, 100).rstrip('.')})" if reason else ""  # A trace has neither target nor score.
        return f"To read the best candidate's worst answer{why}: assay trace {run_id[:8]}"
    return f"To read the outputs: assay eval export {name} --output outputs.csv"


def report_document(report: Report) -> Json:
    primary, correction = report.table.scorers[0].name, report.correction
    candidates = []
    for one in report.candidates:
        scores = {name: dict(vars(summary)) for name, summary in one.scores.items()}
        if correction:
            scores[primary]["corrected"] = correction.candidates.get(one.name)
        solved = {"cost_per_solved_usd": _cost_per_solved(one)} if primary == SOLVED else {}
        candidates.append(vars(one) | {"scores": scores} | solved)
    comparisons = [
        vars(one)
        | ({"corrected": correction.differences.get(one.candidate)} if correction and one.scorer == primary else {})
        for one in report.comparisons
    ]
    return {
        "name": report.eval.name,
        "verdict": report.verdict,
        "caveats": report.caveats,
        "rows": len(report.eval.samples),
        "candidates": candidates,
        "comparisons": comparisons,
        "by_group": report.by_group,
        "slices": report.slices,
        "judging_cost_usd": report.judging_cost_usd,
    }


def listed_evals(project: Project) -> list[Json]:
    """From their files alone, so no data is read and none of the user's code is run."""
    listed: list[Json] = []
    found: Json
    for name in definitions.names(project):
        try:
            one = definitions.load(project, name)
            found = {"data": one.data, "candidates": [c.summary for c in one.candidates], "scorers": one.scorers}
        except UsageError as error:
            found = {"error": str(error)}
        listed.append({"name": name, "data": None, "candidates": [], "scorers": [], "error": None} | found)
    return listed


def evals_page(listed: Sequence[Json]) -> ResultPage:
    rows = []
    for one in listed:
        link = PageLink(one["name"], eval_path(one["name"]))
        rows.append((link, one["data"] or "", ", ".join(one["scorers"]), one["error"] or named(one["candidates"])))
    notes = [] if rows else ["There is no eval yet. To make one: assay eval run DATA --model MODEL --score exact"]
    steps = (f"For a verdict: assay eval report {shlex.quote(one['name'])}" for one in listed if not one["error"])
    step = next(steps, "") if listed else "To add data to try it on: assay init --samples"
    return ResultPage(
        "Evals", [PageSection("", ["eval", "data", "scorers", "candidates"], rows, notes)], next_step=step
    )


def _scales(report: Report) -> dict[str, Scale]:
    return {scorer.name: Scale.of(report.table, scorer) for scorer in report.table.scorers}


def _primary(report: Report) -> tuple[str, Scale]:
    scorer = report.table.scorers[0]
    return scorer.name, Scale.of(report.table, scorer)


def _figures(scale: Scale, found: Mean) -> list[str]:
    return [f"{found.n:,}", scale.value(found.mean), scale.span(found.ci)]


def _change(scale: Scale, one: Comparison) -> list[object]:
    verdict = Badge(one.verdict, {"better": "done", "worse": "failed"}.get(one.verdict, "plain"))
    return [scale.change(one.difference), scale.span(one.ci, of_change=True), verdict]


def rows_link(report: Report, text: str, **selection: str) -> PageLink:
    """To the rows that a figure rests on."""
    return PageLink(text, eval_path(report.eval.name, **selection) + ("#grid" if selection.get("value") else "#rows"))


def difference_charts(report: Report, named_changes: Iterable[tuple[str, Comparison]]) -> list[Chart]:
    primary, scale = _primary(report)
    times = 100 if scale.is_share else 1
    points = [
        Point(name, times * one.difference, one.ci and (times * one.ci[0], times * one.ci[1]))
        for name, one in named_changes
        if one.scorer == primary and one.difference is not None
    ]
    unit = ", in points" if scale.is_share else ""
    return [Chart(f"difference in {primary}{unit}", points, 0)] if points else []


def _scores(report: Report) -> PageSection:
    summaries = [
        (name, scale, one.name, one.scores[name])
        for name, scale in _scales(report).items()
        for one in report.candidates
    ]
    states = [
        state for state in ("unreadable", "unmeasured", "not_run") if any(getattr(s[-1], state) for s in summaries)
    ]
    rows = []
    for scorer, scale, name, summary in summaries:
        is_primary = scorer == report.table.scorers[0].name  # The grid's filters go by that one.
        wrong = rows_link(report, name, show="wrong", candidate=name)
        row = [scorer, wrong if is_primary and scale.is_share else name, *_figures(scale, summary)]
        for state in states:
            count = getattr(summary, state)
            has_rows = count and is_primary and state != "not_run"
            row.append(rows_link(report, f"{count:,}", show=state, candidate=name) if has_rows else f"{count:,}")
        rows.append(row)
    header = ["scorer", "candidate", ">rows", ">mean", _INTERVAL, *(f">{state.replace('_', ' ')}" for state in states)]
    return PageSection("Scores", header, rows)


def _differences(report: Report) -> PageSection:
    scales, primary = _scales(report), report.table.scorers[0].name
    rows = []
    for one in report.comparisons:
        flipped = rows_link(report, one.candidate, show="flipped", candidate=one.candidate)
        name = flipped if one.scorer == primary else one.candidate
        rows.append([one.scorer, name, f"{one.n:,}", *_change(scales[one.scorer], one)])
    charts = difference_charts(report, ((one.candidate, one) for one in report.comparisons))
    header = ["scorer", "candidate", ">rows", *_CHANGE]
    return PageSection(f"Differences from {report.table.baseline}, on the same rows", header, rows, charts=charts)


def _passes(report: Report) -> PageSection:
    scale = Scale(is_share=True)
    rows = [
        [scorer, one.name, k, *_figures(scale, at_least_one), *_figures(scale, one.scores[scorer].pass_all[k])[1:]]
        for scorer in _scales(report)
        for one in report.candidates
        for k, at_least_one in one.scores[scorer].pass_at.items()
    ]
    notes = ["pass@k is the chance that at least one of k tries passes, and pass^k that all do."] if rows else []
    return PageSection(
        "Replicates", ["scorer", "candidate", ">k", ">rows", ">pass@k", _INTERVAL, ">pass^k", _INTERVAL], rows, notes
    )


def corrected_sections(report: Report) -> Iterator[PageSection]:
    if not ((correction := report.correction) and correction.candidates):
        return
    (scorer, scale), share = _primary(report), Scale(is_share=True)
    header = ["candidate", ">labels", ">corrected", _INTERVAL, ">labels alone", ">agreement", _INTERVAL, ">kappa"]
    rows = [
        [
            name,
            *_figures(scale, Mean(one.n_labelled, one.mean, one.ci)),
            scale.span(one.labels_alone.ci),
            *_figures(share, one.agreement)[1:],
            number(one.kappa),
        ]
        for name, one in correction.candidates.items()
    ]
    notes = [
        f"Corrected, {name} differs from {report.table.baseline} by {scale.gap(gap.mean, signed=True)} (95% interval "
        f"{scale.span(gap.ci, of_change=True)}, with {counted(gap.n, 'row')} labelled)."
        for name, gap in correction.differences.items()
    ]
    notes.append("These hold only if the labelled rows were chosen at random, as `assay eval label` chooses them.")
    yield PageSection(f"{scorer}, corrected by labels", header, rows, notes)


def slices_section(report: Report, slices: Sequence[Slice], **selection: str) -> PageSection:
    """For the slices of one field. Each leads to those of its rows that are in the selection."""
    (scorer, scale), field, rows = _primary(report), slices[0].field, []
    for one in slices:
        value = rows_link(report, one.value, **selection | {"by": field, "value": one.value})
        rows += [[value, *row] for row in _means_and_changes(scale, one)]
    compared = _CHANGE if report.table.rivals else []
    notes = ["The differences in all these slices share one 5% error rate."] if compared else []
    header = [field.lstrip(">"), "candidate", ">rows", ">mean", _INTERVAL, *compared]
    return PageSection(f"{scorer} by {field}", header, rows, notes)


def _by_group(report: Report) -> Iterator[PageSection]:
    if found := report.by_group:
        scorer, scale = _primary(report)
        header = ["candidate", ">groups", ">mean", _INTERVAL, *(_CHANGE if found.comparisons else [])]
        yield PageSection(f"{scorer}, with each group counting once", header, _means_and_changes(scale, found))


def _means_and_changes(scale: Scale, part: Slice | GroupMeans) -> list[list[object]]:
    changes = {one.candidate: _change(scale, one) for one in part.comparisons}
    blank = [""] * len(_CHANGE) if changes else []
    return [[name, *_figures(scale, mean), *changes.get(name, blank)] for name, mean in part.candidates.items()]


def _flipped_rows(name: str, comparisons: Sequence[Comparison], samples: Sequence[Sample], most: int) -> PageSection:
    """Up to `most` that got worse and as many that got better, for each comparison."""
    by_id = {sample.id: sample for sample in samples}
    rows = [
        [
            one.candidate,
            word,
            PageLink(sample, eval_path(name, "/row", id=sample)),
            one_line(task_of(by_id[sample])[0], 60),
        ]
        for one in comparisons
        for word, flipped in (("worse", one.lost), ("better", one.gained))
        for sample in flipped[:most]
    ]
    notes = [
        f"{one.candidate} did worse on {counted(len(one.lost), 'row')}, and better on {len(one.gained):,}."
        for one in comparisons
        if one.lost or one.gained
    ]
    return PageSection("Rows that flipped", ["candidate", "did", "row", "input"], rows, notes)


def _cost_per_solved(candidate: CandidateSummary) -> Decimal | None:
    """The cost of the runs that it takes to solve one task. None if none was solved."""
    share, cost = candidate.scores[SOLVED].mean, candidate.cost_per_run_usd
    return cost / Decimal(str(share)) if share and cost is not None else None


def _costs(report: Report) -> PageSection:
    scorer, scale = _primary(report)
    is_whole = not (report.eval.until_settled or any(one.scores[scorer].not_run for one in report.candidates))
    beaten = dominated(report.candidates, report.table.scorers[0]) if is_whole else set()  # Else their rows differ.
    rows = [
        [
            one.name,
            scale.value(one.scores[scorer].mean),
            "stored" if one.name in report.eval.columns else per_thousand(one.cost_per_run_usd),
            *([dollars(_cost_per_solved(one)) if one.scores[scorer].mean else "–"] if scorer == SOLVED else []),
            dollars(one.cost_usd),
            "another did as well for no more" if one.name in beaten else "",
        ]
        for one in report.candidates
    ]
    notes = [f"Judging cost {amount_of(report.judging_cost_usd)} more."] if report.judging_cost_usd != 0 else []
    says_nothing = {one.cost_usd for one in report.candidates} in ({0}, {None})
    per_solved = [">per solved task"] if scorer == SOLVED else []
    header = ["candidate", f">{scorer}", ">per 1,000 runs", *per_solved, ">in all", ""]
    points = [
        Point(one.name, mean, one.scores[scorer].ci, float(one.cost_per_run_usd), one.name not in beaten)
        for one in report.candidates
        if one.cost_per_run_usd is not None and (mean := one.scores[scorer].mean) is not None
    ]
    can_draw = is_whole and len({point.cost for point in points}) > 1
    charts = [Chart(scorer, points, against_cost=True)] if can_draw else []
    return PageSection(
        "Quality against cost, at list prices", header, [] if says_nothing else rows, notes, charts=charts
    )


def check_document(check: Check) -> Json:
    names = ("name", "failed", "incomplete", "verdict", "caveats", "margin", "comparisons", "flipped")
    return {name: getattr(check, name) for name in names}


def check_page(check: Check) -> ResultPage:
    outcome = "Failed" if check.failed else "Incomplete" if check.incomplete else "Passed"
    verdict = PageSection(outcome, notes=check.verdict.splitlines(), warnings=check.caveats)
    flipped = _flipped_rows(check.name, check.comparisons, check.samples, _MOST_ROWS_NAMED)
    sections = [verdict, flipped] if flipped.rows else [verdict]
    return ResultPage(f"Check of {check.name}", sections, answer=verdict)


def step_after_a_check(check: Check, table: ScoreTable, against: Path) -> str:
    for change in check.comparisons:
        worse = (one.run_id for one in table.results[change.candidate] if one.sample.id in change.lost[:1])
        if change.failed and (run_id := next(worse, None)):
            return f"To read an answer that got worse: assay trace {run_id[:8]}"
    name = shlex.quote(check.name)
    if any(change.incomplete and change.in_export for change in check.comparisons):
        return f"To run what is missing: assay eval run {name}"
    if check.incomplete and not check.failed:  # A new export would hide a regression.
        return f"To check against today's scores in future: assay eval export {name} -o {shlex.quote(str(against))}"
    return f"For today's scores in full: assay eval report {name}"


def as_junit(check: Check) -> str:
    """One test for each candidate. A row that flipped is no failure by itself, so rows are only listed."""
    problems = ["failure" if one.failed else "error" if one.incomplete else None for one in check.comparisons]
    counts = {"tests": len(problems), "failures": problems.count("failure"), "errors": problems.count("error")}
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", {key: str(n) for key, n in counts.items()}, name=check.name, time="0")
    for change, problem in zip(check.comparisons, problems, strict=True):
        name, sentence = printable(f"{change.candidate} on {change.scorer}"), printable(check.sentence(change))
        case = SubElement(suite, "testcase", classname=f"assay.{check.name}", name=name, time="0")
        rows = [f"worse: {sample}" for sample in change.lost] + [f"better: {sample}" for sample in change.gained]
        if problem:
            SubElement(case, problem, message=sentence).text = sentence
        SubElement(case, "system-out").text = printable("\n".join([sentence, *check.caveats, *rows]))
    indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(suites, encoding="unicode")}\n'
