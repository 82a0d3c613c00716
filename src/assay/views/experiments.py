"""Fan-outs, calibrations, and comparisons judged until settled."""

import shlex
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from assay.files.charts import Chart, Point
from assay.money import dollars, total
from assay.text import counted
from assay.versus.analysis.calibration import Calibration, Score
from assay.versus.fanning import FanOut
from assay.versus.settling import Standing
from assay.views.formats import number, share_range
from assay.views.output import Output, percent
from assay.views.page import Page, Section


def show_fan_out(
    output: Output, fan_out: FanOut, paid: Decimal | None, *, dry_run: bool, finished: bool
) -> dict[str, Any]:
    """Returns what it adds to the JSON document."""
    entries = [(entry, fan_out.cost_alone(entry)) for entry in fan_out.entries]
    rows = [(e.variant.name, e.source_id, ", ".join(e.variant.changes) or "–", dollars(alone)) for e, alone in entries]
    output.table(["variant", "source id", "changes", ">cost alone"], rows)
    separately = total(alone for _, alone in entries)
    if dry_run:
        output.say("Each alone:")
        for entry in fan_out.entries:
            output.say(f"  {entry.command}")
    elif finished:
        output.say(
            f"Run apart, with nothing shared or cached, they cost {dollars(separately)}. This paid {dollars(paid)}."
        )
    variants = [
        {
            **{name: getattr(entry.variant, name) for name in ("name", "description", "changes", "is_baseline")},
            "source_id": entry.source_id,
            "command": entry.command,
            "cmd": shlex.split(entry.command),
            "cost_alone_usd": alone,
        }
        for entry, alone in entries
    ]
    return {"variants": variants, "cost_alone_usd": separately}


def show_standings(output: Output, standings: Sequence[Standing], names: Mapping[str, str]) -> None:
    def name(source_id: str) -> str:
        return names.get(source_id, source_id)

    def verdict(one: Standing) -> str:
        if one.winner:
            return f"settled: {name(one.winner)}"
        return "not settled" if one.n_essays_left else "not settled, and out of essays"

    rows = [
        (
            *map(name, (s.source_id, s.opponent, s.judge)),
            s.dimension,
            percent(s.win_rate),
            s.n_essays,
            s.n_essays_left,
            verdict(s),
        )
        for s in standings
    ]
    if rows:
        output.table(
            ["contestant", "against", "judge", "dimension", ">win rate", ">essays", ">not judged", "verdict"], rows
        )
        output.say(
            f"Each side has at most a {standings[0].alpha:.2%} chance of being wrongly named the winner. "
            "Stopping early exaggerates win rates.",
            "dim",
        )


def calibration_page(calibration: Calibration) -> Page:
    def cells(score: Score) -> list[object]:
        accuracy = [f"{score.accuracy:.1%}", share_range(score.accuracy_ci), f"{score.order_consistency:.1%}"]
        return [score.n, *accuracy, number(score.kappa), number(score.kappa_swapped), score.n_no_verdict]

    header = [">pairs", ">accuracy", ">95% interval", ">orders agree", ">kappa", ">kappa swapped", ">no verdict"]
    notes = ["Accuracy is over both orders, and a missing verdict is wrong."]
    if calibration.n_unjudged:
        notes.append(f"Left out: {counted(calibration.n_unjudged, 'pair')} not yet judged. Run the same command again.")
    points = [Point(score.judge, score.accuracy, score.accuracy_ci) for score in calibration.overall]
    rows = [[score.judge, *cells(score)] for score in calibration.overall]
    charts = [Chart("accuracy against gold", points, 0.5, is_share=True)] if points else []
    sections = [Section("Judges against gold", ["judge", *header], rows, notes, charts=charts)]
    if len(groups := dict.fromkeys(score.group for score in calibration.judges)) > 1:
        ranked = sorted(calibration.judges, key=lambda score: -score.accuracy)
        sections += [
            Section(
                f"Group: {group or 'none'}",
                ["judge", *header],
                [[s.judge, *cells(s)] for s in ranked if s.group == group],
            )
            for group in groups
        ]
    return Page("Calibration", sections)
