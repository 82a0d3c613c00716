"""An eval's report, described once: as a page for the terminal, a file or the browser, and as JSON."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from shlex import quote
from typing import Any

from assay.config import Project
from assay.errors import UsageError
from assay.evals import definitions
from assay.evals.comparisons import Comparison
from assay.evals.judges import task_of
from assay.evals.report import Report
from assay.evals.samples import Sample
from assay.evals.summaries import Mean, outdone
from assay.evals.wording import Scale, named, per_thousand
from assay.money import dollars
from assay.text import counted, one_line
from assay.views.formats import number, show_page
from assay.views.output import Output
from assay.views.page import Page, Section

_INTERVAL = ">95% interval"


def report_page(report: Report) -> Page:
    """It opens with the verdict and its caveats. A section with nothing in it is left out."""
    sections = [
        Section("Verdict", notes=[report.verdict, *report.caveats]),
        _scores(report),
        _differences(report),
        _passes(report),
        *_corrected(report),
        *_slices(report),
        flipped_rows(report.comparisons[: len(report.table.rivals)], report.eval.samples, 2),
        _costs(report),
    ]
    return Page(report.eval.name, [section for section in sections if section.rows or section.notes])


def show_report(output: Output, report: Report, file: Path | None = None) -> None:
    show_page(output, report_page(report), file)


def show_next_steps(output: Output, report: Report) -> None:
    if not output.json:
        name = quote(report.eval.name)
        output.say(
            f"\nTo read the outputs: assay eval export {name} --output rows.csv, or its page in `assay ui`", "dim"
        )


def report_document(report: Report) -> dict[str, Any]:
    primary, correction = report.table.scorers[0].name, report.correction
    candidates = []
    for one in report.candidates:
        scores = {name: dict(vars(summary)) for name, summary in one.scores.items()}
        if correction:
            scores[primary]["corrected"] = correction.candidates.get(one.name)
        candidates.append(vars(one) | {"scores": scores})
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
        "slices": report.slices,
        "judging_cost_usd": report.judging_cost_usd,
    }


def listed_evals(project: Project) -> list[dict[str, Any]]:
    """From their files alone, so no data is read and none of the user's code is run."""
    listed: list[dict[str, Any]] = []
    for name in definitions.names(project):
        try:
            one = definitions.load(project, name)
        except UsageError as error:
            listed.append({"name": name, "data": None, "candidates": [], "scorers": [], "error": str(error)})
        else:
            candidates = [entry.summary for entry in one.candidates]
            listed.append(
                {"name": name, "data": one.data, "candidates": candidates, "scorers": one.scorers, "error": None}
            )
    return listed


def show_evals(output: Output, project: Project) -> None:
    if listed := listed_evals(project):
        rows = [
            (e["name"], e["data"] or "", ", ".join(e["scorers"]), e["error"] or named(e["candidates"])) for e in listed
        ]
        output.table(["eval", "data", "scorers", "candidates"], rows)
    else:
        output.say("There is no eval yet. To make one: assay eval run DATA --model MODEL --score exact")
    output.document(listed)


def _scales(report: Report) -> dict[str, Scale]:
    return {scorer.name: Scale.of(report.table, scorer) for scorer in report.table.scorers}


def _primary(report: Report) -> tuple[str, Scale]:
    return next(iter(_scales(report).items()))


def _figures(scale: Scale, found: Mean) -> list[str]:
    return [f"{found.n:,}", scale.value(found.mean), scale.span(found.ci)]


def _change(scale: Scale, one: Comparison) -> list[str]:
    return [scale.change(one.difference), scale.span(one.ci, of_change=True), one.verdict]


def _scores(report: Report) -> Section:
    summaries = [
        (name, scale, one.name, one.scores[name])
        for name, scale in _scales(report).items()
        for one in report.candidates
    ]
    states = [
        state for state in ("unreadable", "unmeasured", "not_run") if any(getattr(s[-1], state) for s in summaries)
    ]
    return Section(
        "Scores",
        ["scorer", "candidate", ">rows", ">mean", _INTERVAL, *(f">{state.replace('_', ' ')}" for state in states)],
        [
            [scorer, candidate, *_figures(scale, summary), *(f"{getattr(summary, state):,}" for state in states)]
            for scorer, scale, candidate, summary in summaries
        ],
    )


def _differences(report: Report) -> Section:
    scales = _scales(report)
    return Section(
        f"Differences from {report.table.baseline}, on the same rows",
        ["scorer", "candidate", ">rows", ">difference", _INTERVAL, "verdict"],
        [[one.scorer, one.candidate, f"{one.n:,}", *_change(scales[one.scorer], one)] for one in report.comparisons],
    )


def _passes(report: Report) -> Section:
    scale = Scale(is_share=True)
    rows = [
        [scorer, one.name, k, *_figures(scale, at_least_one), *_figures(scale, one.scores[scorer].pass_all[k])[1:]]
        for scorer in _scales(report)
        for one in report.candidates
        for k, at_least_one in one.scores[scorer].pass_at.items()
    ]
    notes = ["pass@k is the chance that at least one of k tries passes, and pass^k that all do."] * bool(rows)
    return Section(
        "Replicates", ["scorer", "candidate", ">k", ">rows", ">pass@k", _INTERVAL, ">pass^k", _INTERVAL], rows, notes
    )


def _corrected(report: Report) -> Iterator[Section]:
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
    yield Section(f"{scorer}, corrected by labels", header, rows, notes)


def _slices(report: Report) -> Iterator[Section]:
    scorer, scale = _primary(report)
    for field in dict.fromkeys(one.field for one in report.slices):
        rows = []
        for one in (one for one in report.slices if one.field == field):
            changes = {comparison.candidate: _change(scale, comparison) for comparison in one.comparisons}
            blank = [""] * 3 * bool(changes)
            rows += [
                [one.value, name, *_figures(scale, mean), *changes.get(name, blank)]
                for name, mean in one.candidates.items()
            ]
        compared = [">difference", _INTERVAL, "verdict"] * bool(report.table.rivals)
        notes = ["The differences in all these slices share one 5% error rate."] * bool(compared)
        yield Section(
            f"{scorer} by {field}",
            [field.lstrip(">"), "candidate", ">rows", ">mean", _INTERVAL, *compared],
            rows,
            notes,
        )


def flipped_rows(comparisons: Sequence[Comparison], samples: Sequence[Sample], most: int) -> Section:
    """Up to `most` that got worse and as many that got better, for each comparison."""
    by_id = {sample.id: sample for sample in samples}
    rows = [
        [one.candidate, word, sample, one_line(task_of(by_id[sample])[0], 60)]
        for one in comparisons
        for word, flipped in (("worse", one.lost), ("better", one.gained))
        for sample in flipped[:most]
    ]
    notes = [
        f"{one.candidate} did worse on {counted(len(one.lost), 'row')}, and better on {len(one.gained):,}."
        for one in comparisons
        if one.lost or one.gained
    ]
    return Section("Rows that flipped", ["candidate", "did", "row", "input"], rows, notes)


def _costs(report: Report) -> Section:
    scorer, scale = _primary(report)
    is_whole = not (report.eval.until_settled or any(one.scores[scorer].not_run for one in report.candidates))
    beaten = outdone(report.candidates, report.table.scorers[0]) if is_whole else set()  # Else their rows differ.
    rows = [
        [
            one.name,
            scale.value(one.scores[scorer].mean),
            "stored" if one.name in report.eval.columns else per_thousand(one.cost_per_run_usd),
            dollars(one.cost_usd),
            "another did as well for no more" * (one.name in beaten),
        ]
        for one in report.candidates
    ]
    notes = [f"Judging cost {dollars(report.judging_cost_usd)} more."] * (report.judging_cost_usd != 0)
    is_free = all(one.cost_usd == 0 for one in report.candidates)
    header = ["candidate", f">{scorer}", ">per 1,000 runs", ">in all", ""]
    return Section("Quality against cost, at list prices", header, [] if is_free else rows, notes)
