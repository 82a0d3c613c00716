"""A judge's mean score, corrected by labels on a random subset of the rows.

This is prediction-powered inference with power tuning: the labels' mean, plus a share of how far the
judge's mean on all the rows is from its mean on the labelled ones. It is right whatever the judge's bias,
and a judge that knows nothing gets no share.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import covariance, fmean, variance

from assay.stats.agreement import cohens_kappa
from assay.stats.estimates import UNIT, Bounds, Estimate, estimate

Row = tuple[float, float | None]
"""The judge's score, and the label if there is one."""


@dataclass(frozen=True)
class Corrected(Estimate):
    n_labelled: int
    labels_alone: Estimate
    agreement: Estimate
    """The share of labelled rows on which the judge's score equals the label."""
    kappa: float | None


def corrected(groups: Iterable[Sequence[Row]], bounds: Bounds = UNIT) -> Corrected | None:
    """The mean that labelling every row would estimate. None if no row has a label."""
    filled = [group for group in groups if group]
    labelled = [[(score, label) for score, label in group if label is not None] for group in filled]
    alone = estimate([[label for _, label in group] for group in labelled], bounds)
    agreement = estimate([[float(math.isclose(*pair)) for pair in group] for group in labelled])
    if alone is None or agreement is None:
        return None
    scores, labels = zip(*(pair for group in labelled for pair in group), strict=True)
    judged = [score for group in filled for score, _ in group]
    overall, on_labelled = fmean(judged), fmean(scores)
    share = min(1.0, max(0.0, covariance(scores, labels) / variance(scores))) if len(set(scores)) > 1 else 0.0
    shift = share * (overall - on_labelled)
    mean = min(bounds[1], max(bounds[0], alone.mean + shift))
    squares = sum(
        (
            sum(label - alone.mean - share * (score - on_labelled) for score, label in pairs) / alone.n
            + sum(share * (score - overall) for score, _ in group) / len(judged)
        )
        ** 2
        for group, pairs in zip(filled, labelled, strict=True)
    )
    error = math.sqrt(squares)
    ratio = min(1.0, error / alone.error) if alone.error else 1.0
    low, high = mean - ratio * (alone.mean - alone.low), mean + ratio * (alone.high - alone.mean)
    return Corrected(
        mean,
        max(bounds[0], low),
        min(bounds[1], high),
        error,
        len(judged),
        len(filled),
        alone.n,
        alone,
        agreement,
        cohens_kappa(scores, labels),
    )
