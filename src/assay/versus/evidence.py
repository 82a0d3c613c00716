"""One judge's verdicts as scores, and what they show: win rates, its biases, and its agreement with other judges."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import combinations
from statistics import fmean

from assay.evals.comparisons import Interval
from assay.money import total
from assay.stats.estimates import UNIT, Bounds, MeanInterval, estimate
from assay.stats.metrics import cohens_kappa
from assay.stats.sequential import SequentialTest, confidence_sequence
from assay.text import count_words
from assay.versus.current import CurrentResults, Pair, meetings
from assay.versus.essays import Cut
from assay.versus.records import Judgment


@dataclass(frozen=True)
class Scope:
    """What every figure from a judge is about."""

    judge: str
    dimension: str
    prefix_label: str


@dataclass(frozen=True)
class Verdicts:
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

    def peers(self, everyone: Iterable["Verdicts"]) -> list["Verdicts"]:
        """The other judges of the same question. A branch has judged only one pair, so it is left out."""
        question = (self.scope.dimension, self.scope.prefix_label)
        others = (other for other in everyone if other is not self and not other.first.branch_exchange_id)
        return [other for other in others if (other.scope.dimension, other.scope.prefix_label) == question]


def gather_evidence(current: CurrentResults, cuts: Iterable[Cut]) -> list[Verdicts]:
    in_scope = {essay.key for essay in cuts}
    grouped: dict[Scope, dict[Pair, list[Judgment]]] = defaultdict(dict)
    for (judge, dimension), verdicts in current.verdicts.items():
        for pair, orders in verdicts.items():
            if pair.cut.key in in_scope:
                grouped[Scope(judge, dimension, pair.cut.label)][pair] = orders
    order = sorted(grouped, key=lambda scope: (scope.dimension, scope.judge, scope.prefix_label))
    return [Verdicts(scope, grouped[scope]) for scope in order]


def by_essay(values: Iterable[tuple[Pair, float]]) -> dict[Hashable, float]:
    """The mean within each essay, which is the unit of evidence."""
    grouped: dict[Hashable, list[float]] = defaultdict(list)
    for pair, value in values:
        grouped[pair.cut.work].append(value)
    return {essay: fmean(own) for essay, own in grouped.items()}


def over_essays(values: Iterable[tuple[Pair, float]], bounds: Bounds = UNIT) -> MeanInterval | None:
    """The mean and its interval, in which each essay counts once."""
    return estimate(([mean] for mean in by_essay(values).values()), bounds)


def mean_of(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def family(model: str | None) -> str:
    """`claude` for claude-opus-5-6 and anthropic/claude-opus-5.5 alike."""
    name = (model or "").partition("@")[0].rpartition("/")[2].lower()
    return re.split(r"[^a-z]", name)[0] or name


def families_of(current: CurrentResults) -> Mapping[str, set[str]]:
    """For each contestant, the families of the models that worked on its texts."""
    families: dict[str, set[str]] = defaultdict(set)
    for text in current.completions:
        models = [value for knob, value in text.config.knobs.items() if knob.rpartition("_")[2] == "model"]
        if text.branch_model:
            models = [text.branch_model] + models * (text.config.workflow != "single_shot")
        families[current.contestant_of[text.source_id]] |= set(map(family, models))
    return families


@dataclass(frozen=True)
class Matchup(Scope):
    source_id: str
    opponent: str
    against_original: bool
    n_pairs: int
    n_judged: int
    n_no_verdict: int
    """Pairs that the judge has seen, without giving a verdict in both orders."""
    n_essays: int
    win_rate: float | None
    ci: Interval
    order_consistency: float | None
    winner: str | None
    """Whichever side the whole interval favours. Sound if the number of essays was fixed beforehand."""
    sequential_winner: str | None
    """By the test that stays valid however often one looks, and whenever one stops."""
    sequential_ci: Interval
    """At 90%, which is that test's 5% on each side."""
    n_shared: int
    shared_win_rate: float | None
    """On the pairs that every judge of this matchup judged, for comparing judges."""
    same_family: bool
    """The judge is of the same family of models as one of the two sides."""


def matchups(
    pairs: Iterable[Pair], everyone: Sequence[Verdicts], families: Mapping[str, set[str]]
) -> Iterator[Matchup]:
    met = meetings(pairs)
    for evidence in everyone:
        for own in met:
            # A contestant that a judge has not seen against the original is still listed, as "0 of N".
            expected = own[0].b.held_out and not evidence.first.branch_exchange_id
            is_seen = not evidence.verdicts.keys().isdisjoint(own)
            if own[0].cut.label == evidence.scope.prefix_label and (expected or is_seen):
                yield _matchup(own, evidence, evidence.peers(everyone), families)


def _matchup(pairs: list[Pair], evidence: Verdicts, peers: list[Verdicts], families: Mapping[str, set[str]]) -> Matchup:
    judged = {pair: evidence.scores[pair] for pair in pairs if pair in evidence.scores}
    involved = [peer for peer in peers if not peer.verdicts.keys().isdisjoint(pairs)]
    shared = {pair: score for pair, score in judged.items() if all(pair in peer.scores for peer in involved)}
    share, shared_share = over_essays(judged.items()), over_essays(shared.items())
    essay_scores = list(by_essay(judged.items()).values())
    ours, theirs = pairs[0].sources
    orders = [evidence.verdicts[pair] for pair in judged]
    return Matchup(
        **vars(evidence.scope),
        source_id=ours,
        opponent=theirs,
        against_original=pairs[0].b.held_out,
        n_pairs=len(pairs),
        n_judged=len(judged),
        n_no_verdict=sum(pair in evidence.verdicts for pair in pairs) - len(judged),
        n_essays=len(essay_scores),
        win_rate=share.mean if share else None,
        ci=share.ci if share else None,
        order_consistency=mean_of([one.own_choice == -other.own_choice for one, other in orders]),
        winner=None if share is None else ours if share.low > 0.5 else theirs if share.high < 0.5 else None,
        sequential_winner={"better": ours, "worse": theirs, None: None}[SequentialTest(essay_scores).decision],
        sequential_ci=confidence_sequence(essay_scores, 0.90) if essay_scores else None,
        n_shared=len(shared),
        shared_win_rate=shared_share.mean if shared_share else None,
        same_family=any(family(evidence.model) in families.get(side, ()) for side in (ours, theirs)),
    )


@dataclass(frozen=True)
class MeanOverEssays:
    value: float
    ci: Interval
    n_essays: int


@dataclass(frozen=True)
class JudgeSummary(Scope):
    name: str | None
    model: str | None
    reads_logprobs: bool
    n_judgments: int
    n_no_verdict: int
    cost_per_pair_usd: Decimal | None
    chose_first: MeanOverEssays | None
    """How often the text shown first is chosen, of the times that either is. Unbiased is 0.5."""
    chose_longer: MeanOverEssays | None
    """The win rate of the longer text. Longer texts may also be better, so this is only a sign."""
    own_family_excess: MeanOverEssays | None
    """How much higher it scores its own family's texts than judges of other families do, on the same pairs."""


@dataclass(frozen=True)
class Agreement(Scope):
    other_judge: str
    n_pairs: int
    agreement: MeanOverEssays | None
    """How often both name the same winner of a pair, or both name none."""
    kappa: float | None


def judge_summary(
    evidence: Verdicts, everyone: Sequence[Verdicts], families: Mapping[str, set[str]], name: str | None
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
        chose_first=_figure(choices),
        chose_longer=_figure(_longer_texts_scores(evidence)),
        own_family_excess=_own_family_excess(evidence, evidence.peers(everyone), families),
    )


def agreements(everyone: Sequence[Verdicts]) -> Iterator[Agreement]:
    for one, other in combinations(everyone, 2):
        shared = [pair for pair in one.scores if pair in other.scores]
        if shared and not one.first.branch_exchange_id and any(peer is other for peer in one.peers(everyone)):
            ours, theirs = ([_side(evidence.scores[pair]) for pair in shared] for evidence in (one, other))
            same = ((pair, a == b) for pair, a, b in zip(shared, ours, theirs, strict=True))
            yield Agreement(
                **vars(one.scope),
                other_judge=other.scope.judge,
                n_pairs=len(shared),
                agreement=_figure(same),
                kappa=cohens_kappa(ours, theirs),
            )


def _figure(values: Iterable[tuple[Pair, float]], bounds: Bounds = UNIT) -> MeanOverEssays | None:
    found = over_essays(values, bounds)
    return MeanOverEssays(found.mean, found.ci, found.n) if found else None


def _side(score: float) -> int:
    return (score > 0.5) - (score < 0.5)


def _longer_texts_scores(evidence: Verdicts) -> Iterator[tuple[Pair, float]]:
    for pair, score in evidence.scores.items():
        if lead := count_words(pair.a.text) - count_words(pair.b.text):
            yield pair, score if lead > 0 else 1 - score


def _own_family_excess(
    evidence: Verdicts, peers: Sequence[Verdicts], families: Mapping[str, set[str]]
) -> MeanOverEssays | None:
    own = family(evidence.model)
    outsiders = [peer for peer in peers if family(peer.model) != own]

    def excesses() -> Iterator[tuple[Pair, float]]:
        for pair, score in evidence.scores.items():
            a_is_own, b_is_own = (own in families.get(source, ()) for source in pair.sources)
            others = [peer.scores[pair] for peer in outsiders if pair in peer.scores]
            if others and a_is_own != b_is_own:
                yield pair, (score - fmean(others)) * (1 if a_is_own else -1)

    return _figure(excesses(), (-1, 1))
