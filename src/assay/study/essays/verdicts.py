"""Judging a text against its essay's original, and the figures of that judgment."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from assay.engine.lab import Lab
from assay.versus import records
from assay.versus.openings import Cut
from assay.versus.records import Judgment, Side, text_hash
from assay.versus.standings import Entrant, Pair


def against_original(cut: Cut, source_id: str, replicate: int, text: str) -> Pair:
    original = Entrant(Side(cut.baseline, 0, text_hash(cut.held_out)), cut.held_out)
    return Pair(cut, Entrant(Side(source_id, replicate, text_hash(text)), text), original)


def verdicts_by_run(lab: Lab) -> dict[str, list[Judgment]]:
    """Both orders, for each run that has a verdict in both."""
    orders = defaultdict(list)
    with lab.database.read() as connection:
        for judgment in records.judgments(connection):
            orders[judgment.run_id].append(judgment)
    return {run_id: both for run_id, both in orders.items() if all(order.label for order in both)}


def win_rate(orders: Sequence[Judgment]) -> float:
    return fmean(0.5 if order.winner is None else order.winner.replicate != 0 for order in orders)
