"""One judge's verdicts as scores, and what they show: win rates, its biases, and its agreement with other judges."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import combinations, product
from statistics import fmean
from typing import Self

from assay.evals.comparisons import Interval
from assay.money import total
from assay.stats.metrics import cohens_kappa
from assay.stats.sequential import confidence_sequence
from assay.text import count_words
from assay.versus.current import CurrentResults
from assay.versus.essays import Cut
from assay.versus.judges.judge import is_consistent
from assay.versus.pairs import Pair, by_contestants
from assay.versus.records import Judgment
from assay.versus.scorers import EssayScores, share_of

Families = Mapping[str, set[str]]
"""For each contestant, the families of the models that worked on its texts."""

_ALPHA = 0.05  # In each direction.


@dataclass(frozen=True)
class Scope:
    """What every figure from a judge is about."""

    judge: str
    dimension: str
    prefix_label: str


@dataclass(frozen=True)
class JudgeResults:
    """What one judge made of the pairs that it has seen, on one dimension and prefix label."""

    scope: Scope
    judgments: dict[Pair, Judgment]

    @classmethod
    def of(cls, current: CurrentResults, scope: Scope, pairs: Iterable[Pair]) -> Self:
        """Only those of these pairs. The scope may give any of the judge's names."""
        seen = current.judgments.get((current.judge_of.get(scope.judge, scope.judge), scope.dimension), {})
        return cls(scope, {pair: seen[pair] for pair in pairs if pair in seen})

    @cached_property
    def scores(self) -> dict[Pair, float]:
        """The share of a win for `pair.a`, where both orders have a verdict. One alone would carry position bias."""
        return {
            pair: share_of(judgment.verdicts, is_a=judgment.first == pair.a.side).value or 0.0
            for pair, judgment in self.judgments.items()
            if all(verdict.label for verdict in judgment.verdicts)
        }

    @property
    def model(self) -> str | None:
        """The one that gives the verdict."""
        config = self._first.config
        return config.knobs.get("verdict_model", config.model)

    @property
    def is_branch(self) -> bool:
        """A branch went on from a fork of one judgment, so it has judged only that pair."""
        return self._first.branch_exchange_id is not None

    @property
    def _first(self) -> Judgment:
        return next(iter(self.judgments.values()))

    def has_seen_any(self, pairs: Iterable[Pair]) -> bool:
        return not self.judgments.keys().isdisjoint(pairs)

    def peers(self, everyone: Iterable["JudgeResults"]) -> list["JudgeResults"]:
        """The other judges of the same dimension and prefix label, less any branches."""
        question = (self.scope.dimension, self.scope.prefix_label)
        others = (other for other in everyone if other is not self and not other.is_branch)
        return [other for other in others if (other.scope.dimension, other.scope.prefix_label) == question]


def results_by_judge(current: CurrentResults, cuts: Iterable[Cut]) -> list[JudgeResults]:
    in_scope = {cut.key for cut in cuts}
    grouped: dict[Scope, dict[Pair, Judgment]] = defaultdict(dict)
    for (judge, dimension), judgments in current.judgments.items():
        for pair, judgment in judgments.items():
            if pair.cut.key in in_scope:
                grouped[Scope(judge, dimension, pair.cut.label)][pair] = judgment
    order = sorted(grouped, key=lambda scope: (scope.dimension, scope.judge, scope.prefix_label))
    return [JudgeResults(scope, grouped[scope]) for scope in order]


def mean_of(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def family(model: str | None) -> str:
    """`claude` for claude-opus-5-6 and anthropic/claude-opus-5.5 alike."""
    name = (model or "").partition("@")[0].rpartition("/")[2].lower()
    return re.split(r"[^a-z]", name)[0] or name


def families_of(current: CurrentResults) -> Families:
    families: dict[str, set[str]] = defaultdict(set)
    for text in current.completions:
        models = [value for knob, value in text.config.knobs.items() if knob.rpartition("_")[2] == "model"]
        if text.branch_model:
            # A single call's fork replaces all of its work.
            models = [text.branch_model] if text.config.workflow == "single_shot" else [text.branch_model, *models]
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


def matchups(pairs: Iterable[Pair], everyone: Sequence[JudgeResults], families: Families) -> Iterator[Matchup]:
    for judge, own in product(everyone, by_contestants(pairs)):
        # A contestant that a judge has not seen against the original is still listed, as "0 of N".
        is_expected = own[0].b.held_out and not judge.is_branch
        if own[0].cut.label == judge.scope.prefix_label and (is_expected or judge.has_seen_any(own)):
            yield _matchup(own, judge, judge.peers(everyone), families)


def _matchup(pairs: list[Pair], judge: JudgeResults, peers: list[JudgeResults], families: Families) -> Matchup:
    judged = {pair: judge.scores[pair] for pair in pairs if pair in judge.scores}
    involved = [peer for peer in peers if peer.has_seen_any(pairs)]
    shared = {pair: score for pair, score in judged.items() if all(pair in peer.scores for peer in involved)}
    scores = EssayScores(judged.items())
    share, by_essay = scores.mean(), scores.by_essay()
    ours, theirs = pairs[0].sources
    return Matchup(
        **vars(judge.scope),
        source_id=ours,
        opponent=theirs,
        against_original=pairs[0].b.held_out,
        n_pairs=len(pairs),
        n_judged=len(judged),
        n_no_verdict=sum(pair in judge.judgments for pair in pairs) - len(judged),
        n_essays=len(by_essay),
        win_rate=share.mean if share else None,
        ci=share.ci if share else None,
        order_consistency=mean_of([is_consistent(judge.judgments[pair].verdicts) for pair in judged]),
        winner=None if share is None else ours if share.low > 0.5 else theirs if share.high < 0.5 else None,
        sequential_winner={"better": ours, "worse": theirs}.get(scores.sequential_test(_ALPHA).verdict),
        sequential_ci=confidence_sequence(by_essay, 1 - 2 * _ALPHA) if by_essay else None,
        n_shared=len(shared),
        shared_win_rate=mean_of(EssayScores(shared.items()).by_essay()),
        same_family=any(family(judge.model) in families.get(side, ()) for side in (ours, theirs)),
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
    judge: JudgeResults, everyone: Sequence[JudgeResults], families: Families, name: str | None
) -> JudgeSummary:
    verdicts = [verdict for judgment in judge.judgments.values() for verdict in judgment.verdicts]
    cost = total(judgment.full_cost for judgment in judge.judgments.values())
    return JudgeSummary(
        **vars(judge.scope),
        name=name,
        model=judge.model,
        reads_logprobs=any(verdict.margin is not None for verdict in verdicts),
        n_judgments=len(verdicts),
        n_no_verdict=sum(verdict.label is None for verdict in verdicts),
        cost_per_pair_usd=None if cost is None else cost / len(judge.judgments),
        chose_first=_mean(_first_texts_scores(judge)),
        chose_longer=_mean(_longer_texts_scores(judge)),
        own_family_excess=_own_family_excess(judge, judge.peers(everyone), families),
    )


def agreements(everyone: Sequence[JudgeResults]) -> Iterator[Agreement]:
    # Judges share pairs only within a prefix label.
    for one, other in combinations((judge for judge in everyone if not judge.is_branch), 2):
        shared = [pair for pair in one.scores if pair in other.scores]
        if shared and one.scope.dimension == other.scope.dimension:
            ours, theirs = ([_winning_side(judge.scores[pair]) for pair in shared] for judge in (one, other))
            yield Agreement(
                **vars(one.scope),
                other_judge=other.scope.judge,
                n_pairs=len(shared),
                agreement=_mean((pair, a == b) for pair, a, b in zip(shared, ours, theirs, strict=True)),
                kappa=cohens_kappa(ours, theirs),
            )


def _mean(scores: Iterable[tuple[Pair, float]]) -> MeanOverEssays | None:
    found = EssayScores(scores).mean()
    return MeanOverEssays(found.mean, found.ci, found.n) if found else None


def _winning_side(score: float) -> int:
    return (score > 0.5) - (score < 0.5)


def _first_texts_scores(judge: JudgeResults) -> Iterator[tuple[Pair, float]]:
    # From judged pairs only: a pair with one order missing would pass its texts' merit off as position bias.
    for pair in judge.scores:
        for verdict in judge.judgments[pair].verdicts:
            if verdict.own_choice:
                yield pair, verdict.own_choice > 0


def _longer_texts_scores(judge: JudgeResults) -> Iterator[tuple[Pair, float]]:
    for pair, score in judge.scores.items():
        if lead := count_words(pair.a.text) - count_words(pair.b.text):
            yield pair, score if lead > 0 else 1 - score


def _own_family_excess(judge: JudgeResults, peers: Sequence[JudgeResults], families: Families) -> MeanOverEssays | None:
    own_family = family(judge.model)
    outsiders = [peer for peer in peers if family(peer.model) != own_family]
    ours, theirs = {}, {}
    for pair, score in judge.scores.items():
        a_is_own, b_is_own = (own_family in families.get(source, ()) for source in pair.sources)
        others = [peer.scores[pair] for peer in outsiders if pair in peer.scores]
        if others and a_is_own != b_is_own:
            ours[pair], theirs[pair] = (one if a_is_own else 1 - one for one in (score, fmean(others)))
    excess = EssayScores(ours.items(), baseline=theirs.items()).compare()
    return None if excess.difference is None else MeanOverEssays(excess.difference, excess.ci, excess.n)
