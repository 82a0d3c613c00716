"""Whether a judge deserves belief: its biases, and how far it agrees with other judges."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations
from statistics import fmean

from assay.money import total
from assay.stats.agreement import cohens_kappa
from assay.stats.paired import paired_difference
from assay.text import count_words
from assay.versus.analysis.evidence import Evidence, Interval, Scope, by_essay, family
from assay.versus.standings import Pair


@dataclass(frozen=True)
class Figure:
    value: float
    ci: Interval | None
    n_essays: int


@dataclass(frozen=True)
class JudgeSummary(Scope):
    name: str | None
    model: str | None
    reads_logprobs: bool
    n_judgments: int
    n_no_verdict: int
    cost_per_pair_usd: Decimal | None
    chose_first: Figure | None
    """How often the text shown first is chosen, of the times that either is. Unbiased is 0.5."""
    chose_longer: Figure | None
    """The win rate of the longer text. Longer texts may also be better, so this is only a sign."""
    own_family_excess: Figure | None
    """How much higher it scores its own family's texts than judges of other families do, on the same pairs."""


@dataclass(frozen=True)
class Agreement(Scope):
    other_judge: str
    n_pairs: int
    agreement: Figure | None
    """How often both name the same winner of a pair, or both name none."""
    kappa: float | None


def summarise(
    evidence: Evidence, everyone: Sequence[Evidence], families: Mapping[str, set[str]], name: str | None
) -> JudgeSummary:
    judgments = [(pair, order) for pair, orders in evidence.verdicts.items() for order in orders]
    cost = total(orders[0].full_cost for orders in evidence.verdicts.values())
    # From judged pairs only: a pair with one order missing would pass its texts' merit off as position bias.
    choices = (
        (pair, order.own_choice > 0) for pair, order in judgments if order.own_choice and pair in evidence.scores
    )
    return JudgeSummary(
        **vars(evidence.scope),
        name=name,
        model=evidence.model,
        reads_logprobs=any(order.margin is not None for _, order in judgments),
        n_judgments=len(judgments),
        n_no_verdict=sum(order.label is None for _, order in judgments),
        cost_per_pair_usd=None if cost is None else cost / len(evidence.verdicts),
        chose_first=_share(choices),
        chose_longer=_share(_longer_texts_scores(evidence)),
        own_family_excess=_own_family_excess(evidence, evidence.peers(everyone), families),
    )


def agreements(everyone: Sequence[Evidence]) -> Iterator[Agreement]:
    for one, other in combinations(everyone, 2):
        shared = [pair for pair in one.scores if pair in other.scores]
        if shared and not one.first.branch_exchange_id and any(peer is other for peer in one.peers(everyone)):
            ours, theirs = ([_side(evidence.scores[pair]) for pair in shared] for evidence in (one, other))
            same = ((pair, a == b) for pair, a, b in zip(shared, ours, theirs, strict=True))
            yield Agreement(
                **vars(one.scope),
                other_judge=other.scope.judge,
                n_pairs=len(shared),
                agreement=_share(same),
                kappa=cohens_kappa(ours, theirs),
            )


def _share(values: Iterable[tuple[Pair, float]]) -> Figure | None:
    """An essay has many of these, and Wilson's interval over essays would take no account of that."""
    means = list(by_essay(values).values())
    if not means:
        return None
    lead = paired_difference([2 * mean - 1 for mean in means])
    return Figure(fmean(means), ((lead.low + 1) / 2, (lead.high + 1) / 2) if lead else None, len(means))


def _side(score: float) -> int:
    return (score > 0.5) - (score < 0.5)


def _longer_texts_scores(evidence: Evidence) -> Iterator[tuple[Pair, float]]:
    for pair, score in evidence.scores.items():
        if lead := count_words(pair.a.text) - count_words(pair.b.text):
            yield pair, score if lead > 0 else 1 - score


def _own_family_excess(
    evidence: Evidence, peers: Sequence[Evidence], families: Mapping[str, set[str]]
) -> Figure | None:
    own = family(evidence.model)
    outsiders = [peer for peer in peers if family(peer.model) != own]

    def excesses() -> Iterator[tuple[Pair, float]]:
        for pair, score in evidence.scores.items():
            a_is_kin, b_is_kin = (own in families.get(side.side.source_id, ()) for side in (pair.a, pair.b))
            others = [peer.scores[pair] for peer in outsiders if pair in peer.scores]
            if others and a_is_kin != b_is_kin:
                yield pair, (score - fmean(others)) * (1 if a_is_kin else -1)

    difference = paired_difference(list(by_essay(excesses()).values()))
    return Figure(difference.mean, (difference.low, difference.high), difference.n) if difference else None
