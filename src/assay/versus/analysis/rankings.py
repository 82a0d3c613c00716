"""Which contestant is better: ratings, differences from a baseline, and quality against cost.

Branches are left out of all three, since each would move its parent's figures.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

from assay.stats.paired import paired_difference
from assay.stats.pareto import pareto_front
from assay.stats.ratings import Game, bradley_terry
from assay.text import count_words
from assay.versus.analysis.contestants import Contestant
from assay.versus.analysis.evidence import Evidence, Interval, Scope, by_essay
from assay.versus.essays import HUMAN
from assay.versus.standings import Pair


@dataclass(frozen=True)
class Rating(Scope):
    source_id: str
    anchor: str
    """Ratings are log odds of beating this one, and compare only with others that have the same anchor."""
    rating: float
    ci: Interval | None
    length_controlled: float
    length_controlled_ci: Interval | None
    n_essays: int
    cost_per_text_usd: Decimal | None
    on_pareto_front: bool | None
    """No contestant on this scale is both as cheap and as good. Null for an original, or an unknown cost."""


@dataclass(frozen=True)
class Comparison(Scope):
    source_id: str
    baseline: str
    basis: str
    """`original`: its win rate against the original less the baseline's. `head_to_head`: wins less losses."""
    n_essays: int
    n_comparisons: int
    difference: float | None
    ci: Interval | None
    p_value: float | None
    winner: str | None
    more_essays_needed: int | None


def ratings(evidence: Evidence, entered: Mapping[str, Contestant], baseline: str | None) -> Iterator[Rating]:
    scores = _among(evidence, entered)
    games = [
        Game(pair.cut.work, pair.a.side.source_id, pair.b.side.source_id, score, _log_length_ratio(pair))
        for pair, score in scores.items()
    ]
    originals = sorted(
        {pair.b.side.source_id for pair in scores if pair.b.held_out}, key=lambda name: (name != HUMAN, name)
    )
    anchors = [*originals, *filter(None, [baseline])]
    for scale, controlled in zip(
        bradley_terry(games, anchors), bradley_terry(games, anchors, controlled=True), strict=True
    ):
        costs = {
            name: cost
            for name in scale.ratings
            if name in entered and (cost := entered[name].cost_per_text_usd) is not None
        }
        front = pareto_front({name: (float(cost), round(scale.ratings[name].value, 6)) for name, cost in costs.items()})
        for name, rating in sorted(scale.ratings.items(), key=lambda item: -item[1].value):
            yield Rating(
                **vars(evidence.scope),
                source_id=name,
                anchor=scale.anchor,
                rating=rating.value,
                ci=rating.interval,
                length_controlled=controlled.ratings[name].value,
                length_controlled_ci=controlled.ratings[name].interval,
                n_essays=len({game.cluster for game in games if name in (game.a, game.b)}),
                cost_per_text_usd=costs.get(name),
                on_pareto_front=name in front if name in costs else None,
            )


def comparisons(evidence: Evidence, entered: Mapping[str, Contestant], baseline: str) -> Iterator[Comparison]:
    scores = _among(evidence, entered)
    theirs = _scores_of(scores, baseline, None)
    found = []
    for name in sorted(entered.keys() - {baseline}):
        ours = _scores_of(scores, name, None)
        bases = {
            "original": [score - theirs[essay] for essay, score in ours.items() if essay in theirs],
            "head_to_head": [2 * score - 1 for score in _scores_of(scores, name, baseline).values()],
        }
        found += [(name, basis, differences) for basis, differences in bases.items() if differences]
    for name, basis, differences in found:
        result = paired_difference(differences, len(found))
        yield Comparison(
            **vars(evidence.scope),
            source_id=name,
            baseline=baseline,
            basis=basis,
            n_essays=len(differences),
            n_comparisons=len(found),
            difference=result.mean if result else None,
            ci=(result.low, result.high) if result else None,
            p_value=result.p_value if result else None,
            winner=(name if result.mean > 0 else baseline) if result and result.settled else None,
            more_essays_needed=result.more_needed if result else None,
        )


def _among(evidence: Evidence, entered: Mapping[str, Contestant]) -> dict[Pair, float]:
    return {
        pair: score
        for pair, score in evidence.scores.items()
        if all(side.held_out or side.side.source_id in entered for side in (pair.a, pair.b))
    }


def _scores_of(scores: Mapping[Pair, float], name: str, opponent: str | None) -> dict[Hashable, float]:
    """By essay, against `opponent` or, if that is None, the original."""

    def own_scores() -> Iterator[tuple[Pair, float]]:
        for pair, score in scores.items():
            sides = (pair.a.side.source_id, None if pair.b.held_out else pair.b.side.source_id)
            if sides in {(name, opponent), (opponent, name)}:
                yield pair, score if sides[0] == name else 1 - score

    return by_essay(own_scores())


def _log_length_ratio(pair: Pair) -> float:
    return math.log(max(1, count_words(pair.a.text)) / max(1, count_words(pair.b.text)))
