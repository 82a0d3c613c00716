"""One judge's verdicts on one dimension and prefix label, as scores."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from assay.stats.intervals import Share, clustered_share
from assay.versus.openings import Cut
from assay.versus.records import Judgment
from assay.versus.standings import Pair, Standings, key_of

Interval = tuple[float, float]


@dataclass(frozen=True)
class Scope:
    """What every figure from a judge is about."""

    judge: str
    dimension: str
    prefix_label: str


@dataclass(frozen=True)
class Evidence:
    scope: Scope
    verdicts: dict[Pair, list[Judgment]]

    @cached_property
    def scores(self) -> dict[Pair, float]:
        """For `pair.a`: 1 a win, ½ a tie, 0 a loss, over both orders. One order alone would carry position bias."""
        return {
            pair: fmean(0.5 if order.winner is None else order.winner == pair.a.side for order in orders)
            for pair, orders in self.verdicts.items()
            if len(orders) == 2 and all(order.label for order in orders)
        }

    @property
    def first(self) -> Judgment:
        return next(iter(self.verdicts.values()))[0]

    @property
    def model(self) -> str | None:
        """The one that gives the verdict."""
        return self.first.config.knobs.get("verdict_model", self.first.config.model)

    def peers(self, everyone: Iterable["Evidence"]) -> list["Evidence"]:
        """The other judges of the same question. A branch is one pair's what-if, and no judge to compare with."""
        question = (self.scope.dimension, self.scope.prefix_label)
        others = (other for other in everyone if other is not self and not other.first.branch_exchange_id)
        return [other for other in others if (other.scope.dimension, other.scope.prefix_label) == question]


def gather(standings: Standings, cuts: Iterable[Cut]) -> list[Evidence]:
    in_scope = set(map(key_of, cuts))
    grouped: dict[Scope, dict[Pair, list[Judgment]]] = defaultdict(dict)
    for panel, verdicts in standings.verdicts.items():
        for pair, orders in verdicts.items():
            if key_of(pair.cut) in in_scope:
                grouped[Scope(panel.judge, panel.dimension, pair.cut.label)][pair] = orders
    order = sorted(grouped, key=lambda scope: (scope.dimension, scope.judge, scope.prefix_label))
    return [Evidence(scope, grouped[scope]) for scope in order]


def by_essay(values: Iterable[tuple[Pair, float]]) -> dict[Hashable, float]:
    """The mean within each essay, which is the unit of evidence."""
    grouped: dict[Hashable, list[float]] = defaultdict(list)
    for pair, value in values:
        grouped[pair.cut.work].append(value)
    return {essay: fmean(own) for essay, own in grouped.items()}


def share_of(values: Iterable[tuple[Pair, float]]) -> Share | None:
    return clustered_share([mean] for mean in by_essay(values).values())


def mean_of(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def family(model: str | None) -> str:
    """`claude` for claude-opus-5-6 and anthropic/claude-opus-5.5 alike."""
    name = (model or "").partition("@")[0].rpartition("/")[2].lower()
    return re.split(r"[^a-z]", name)[0] or name


def families_of(standings: Standings) -> Mapping[str, set[str]]:
    """For each contestant, the families of the models that had a hand in its texts."""
    families: dict[str, set[str]] = defaultdict(set)
    for text in standings.completions:
        models = [value for knob, value in text.config.knobs.items() if knob.rpartition("_")[2] == "model"]
        if text.branch_model:
            models = [text.branch_model] + models * (text.config.workflow != "single_shot")
        families[standings.contestant_of[text.source_id]] |= set(map(family, models))
    return families
