"""A judge's mean score, corrected by labels on a random subset of the rows.

This is prediction-powered inference with power tuning: the labels' mean, plus a weight times how far the
judge's mean on all the rows is from its mean on the labelled ones. It is right whatever the judge's bias,
and a judge that knows nothing gets no weight. Where rows come in groups, the judge's scores on the rest of a
row's group get a weight too.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean, linear_regression

from assay.stats.estimates import UNIT, Bounds, MeanInterval, estimate, margin_towards
from assay.stats.metrics import cohens_kappa

ScoreAndLabel = tuple[float, float | None]
"""The judge's score, and the label if there is one."""

_FEWEST_GROUPS = 3
_FEWEST_GROUPS_FOR_TWO_WEIGHTS = 20


@dataclass(frozen=True)
class CorrectedEstimate(MeanInterval):
    n_labelled: int
    labels_alone: MeanInterval
    agreement: MeanInterval
    """The share of labelled rows on which the judge's score equals the label."""
    kappa: float | None


def corrected(
    groups: Iterable[Sequence[ScoreAndLabel]],
    bounds: Bounds = UNIT,
    *,
    alpha: float = 0.05,
    anytime: bool = False,
    largest_group: int = 1,
) -> CorrectedEstimate | None:
    """The mean that labelling every row would estimate, or the labels' own where the judge does not narrow it.

    None if no row has a label. `anytime` and `largest_group` are for rows that were stopped early, as in `estimate`.
    """
    filled = [group for group in groups if group]
    labelled = [[(score, label) for score, label in group if label is not None] for group in filled]
    alone = estimate([[label for _, label in group] for group in labelled], bounds, alpha=alpha)
    agreement = estimate([[float(math.isclose(*pair)) for pair in group] for group in labelled])
    if alone is None or agreement is None:
        return None
    best = min(alone, _with_judge(filled, alone, bounds, alpha), key=lambda found: found.high - found.low)
    low, high = best.low, best.high
    if anytime:  # The stop went by the judge's scores, so add what it adds to their interval.
        extra = _cost_of_stopping(filled, bounds, alpha, largest_group) * _largest_weight(filled)
        low, high = low - extra, high + extra
    return CorrectedEstimate(
        mean=best.mean,
        low=max(bounds[0], low),
        high=min(bounds[1], high),
        error=best.error,
        n=sum(map(len, filled)),
        n_groups=len(filled),
        n_labelled=alone.n,
        labels_alone=alone,
        agreement=agreement,
        kappa=cohens_kappa(*zip(*chain(*labelled), strict=True)),
    )


def _cost_of_stopping(groups: list[Sequence[ScoreAndLabel]], bounds: Bounds, alpha: float, largest_group: int) -> float:
    """How much further the interval of the judge's own mean reaches, if it is to hold wherever the eval stops."""
    judged = [[score for score, _ in group] for group in groups]
    fixed = estimate(judged, bounds, alpha=alpha)
    stopped = estimate(judged, bounds, alpha=alpha, anytime=True, largest_group=largest_group)
    if not (fixed and stopped and stopped.ci):
        return math.inf
    return max(0.0, fixed.low - stopped.low, stopped.high - fixed.high)


def _with_judge(
    groups: list[Sequence[ScoreAndLabel]], alone: MeanInterval, bounds: Bounds, alpha: float
) -> MeanInterval:
    n_rows = sum(map(len, groups))
    if alone.n == n_rows or alone.n_groups < _FEWEST_GROUPS or not alone.ci or not alone.error:
        return alone
    predicted, n_weights = _predicted(groups, by_group=alone.n_groups >= _FEWEST_GROUPS_FOR_TWO_WEIGHTS)
    if not n_weights:
        return alone
    predictions = [prediction for group in predicted for prediction, _ in group]
    errors = [[label - prediction for prediction, label in group if label is not None] for group in predicted]
    overall, offset = fmean(predictions), fmean(chain(*errors))
    mean = min(bounds[1], max(bounds[0], overall + offset))
    # Each group's part in the estimate's error, times the number of labels, and how many labels it has.
    parts = [
        (sum(own) - offset * len(own) + sum(one - overall for one, _ in group) * alone.n / n_rows, len(own))
        for group, own in zip(predicted, errors, strict=True)
    ]
    spread = math.hypot(*(part for part, _ in parts))
    error = spread * math.sqrt(alone.n_groups / (alone.n_groups - 1 - n_weights)) / alone.n
    narrowing = error / alone.error

    def margin(labels_margin: float, worst_error: float) -> float:
        """The labels' own, narrowed, but with room for the judge's worst error, which they can miss by chance."""
        seen = margin_towards(worst_error, Counter(parts), alpha, unseen_size=1, unseen_count=0.5)
        return max(narrowing * labels_margin, abs(seen), abs(math.log(alpha) * worst_error / alone.n))

    values = [value for group in groups for pair in group for value in pair if value is not None]
    least, most = bounds if math.isfinite(bounds[1] - bounds[0]) else (min(values), max(values))
    low = mean - margin(alone.mean - alone.low, least - max(predictions) - offset)
    high = mean + margin(alone.high - alone.mean, most - min(predictions) - offset)
    return replace(alone, mean=mean, low=max(bounds[0], low), high=min(bounds[1], high), error=error)


def _predicted(groups: list[Sequence[ScoreAndLabel]], *, by_group: bool) -> tuple[list[list[ScoreAndLabel]], int]:
    """The groups with each score replaced by its prediction of the label, and how many weights that took.

    It is the least-squares fit, less its constant, with each weight kept from 0 to `_largest_weight`.
    """
    mean = fmean(score for group in groups for score, _ in group)
    totals = [sum(score - mean for score, _ in group) for group in groups]
    # The rest of a small group says little, so its mean is drawn towards the overall one.
    rows = [
        [(score, (total - (score - mean)) / (len(group) + 1), label) for score, label in group]
        for group, total in zip(groups, totals, strict=True)
    ]
    scores, rests, labels = zip(*(row for row in chain(*rows) if row[2] is not None), strict=True)
    most = _largest_weight(groups)
    overlap = _slope(scores, rests)
    news = [rest - overlap * score for score, rest in zip(scores, rests, strict=True)]
    rest_weight = _clipped(_slope(news, labels), most) if by_group else 0.0
    weight = _clipped(_slope(scores, labels) - rest_weight * overlap, most)
    predicted = [[(weight * score + rest_weight * rest, label) for score, rest, label in group] for group in rows]
    return predicted, (weight > 0) + (rest_weight > 0)


def _slope(x: Sequence[float], y: Sequence[float]) -> float:
    return 0.0 if math.isclose(min(x), max(x)) else linear_regression(x, y).slope


def _largest_weight(groups: list[Sequence[ScoreAndLabel]]) -> float:
    """1, unless the judge uses less of the scale than the labels do. Scores from 0.6 to 0.9 are stretched to fit."""
    scores = [score for group in groups for score, _ in group]
    labels = [label for group in groups for _, label in group if label is not None]
    if math.isclose(min(scores), max(scores)):
        return 1.0
    return max(1.0, (max(labels) - min(labels)) / (max(scores) - min(scores)))


def _clipped(weight: float, most: float) -> float:
    return min(most, max(0.0, weight))
