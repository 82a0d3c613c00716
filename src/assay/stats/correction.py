"""A judge's mean score, corrected by labels on a random subset of the rows.

This is prediction-powered inference with power tuning: the labels' mean, plus a weight times how far the
judge's mean on all the rows is from its mean on the labelled ones. It is right whatever the judge's bias,
and a judge that knows nothing gets no weight.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import NormalDist, covariance, fmean, variance

from assay.stats.estimates import UNIT, Bounds, Estimate, estimate
from assay.stats.metrics import cohens_kappa

ScoreAndLabel = tuple[float, float | None]
"""The judge's score, and the label if there is one."""


@dataclass(frozen=True)
class CorrectedEstimate(Estimate):
    n_labelled: int
    labels_alone: Estimate
    agreement: Estimate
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
    best = min(alone, _with_judge(filled, labelled, alone, bounds, alpha), key=lambda found: found.high - found.low)
    low, high = best.low, best.high
    if anytime:  # The stop went by the judge's scores, so add what it adds to their interval.
        judged = [[score for score, _ in group] for group in filled]
        fixed = estimate(judged, bounds, alpha=alpha)
        stopped = estimate(judged, bounds, alpha=alpha, anytime=True, largest_group=largest_group)
        assert fixed and stopped
        extra = max(0.0, fixed.low - stopped.low, stopped.high - fixed.high) if stopped.ci else math.inf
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


def _with_judge(
    groups: list[Sequence[ScoreAndLabel]],
    labelled: list[list[tuple[float, float]]],
    alone: Estimate,
    bounds: Bounds,
    alpha: float,
) -> Estimate:
    scores, labels = zip(*chain(*labelled), strict=True)
    judged = [score for group in groups for score, _ in group]
    if alone.n == len(judged) or alone.n_groups < 3 or not alone.ci or not alone.error or len(set(scores)) == 1:
        return alone
    weight = min(1.0, max(0.0, covariance(scores, labels) / variance(scores)))
    overall, offset = fmean(judged), alone.mean - weight * fmean(scores)
    mean = min(bounds[1], max(bounds[0], offset + weight * overall))
    influences = (
        sum(label - weight * score - offset for score, label in pairs) / alone.n
        + sum(weight * (score - overall) for score, _ in group) / len(judged)
        for group, pairs in zip(groups, labelled, strict=True)
    )
    error = math.hypot(*influences) * math.sqrt(alone.n_groups / (alone.n_groups - 2))
    least, most = bounds if math.isfinite(bounds[1] - bounds[0]) else (min(*labels, *judged), max(*labels, *judged))

    z, narrowing = NormalDist().inv_cdf(1 - alpha / 2), error / alone.error

    def margin(labels_margin: float, worst_error: float) -> float:
        """The labels' own, narrowed, but with room for as many of the judge's errors as they can miss by chance."""
        return max(narrowing * labels_margin, math.hypot(z * error, math.log(alpha) * worst_error / alone.n))

    low = mean - margin(alone.mean - alone.low, least - weight * most - offset)
    high = mean + margin(alone.high - alone.mean, most - weight * least - offset)
    return replace(alone, mean=mean, low=max(bounds[0], low), high=min(bounds[1], high), error=error)
