"""How each contestant did against the original, and against each other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from assay.stats import sequential
from assay.versus.analysis.evidence import Evidence, Interval, Scope, by_essay, family, mean_of, share_of
from assay.versus.standings import Pair, meetings


@dataclass(frozen=True)
class Matchup(Scope):
    source_id: str
    opponent: str
    against_original: bool
    n_pairs: int
    n_judged: int
    n_essays: int
    win_rate: float | None
    ci: Interval | None
    order_consistency: float | None
    winner: str | None
    """Whichever side the whole interval favours. Sound if the number of essays was fixed beforehand."""
    sequential_winner: str | None
    """By the test that stays valid however often one looks, and whenever one stops."""
    sequential_ci: Interval | None
    """At 90%, which is that test's 5% on each side."""
    n_shared: int
    shared_win_rate: float | None
    """On the pairs that every judge of this matchup judged, for comparing judges."""
    same_family: bool
    """The judge is of the same family of models as one of the two sides."""


def matchups(
    pairs: Iterable[Pair], everyone: Sequence[Evidence], families: Mapping[str, set[str]]
) -> Iterator[Matchup]:
    met = meetings(pairs)
    for evidence in everyone:
        for own in met:
            # A contestant that a judge has not seen against the original is still listed, as "0 of N".
            expected = own[0].b.held_out and not evidence.first.branch_exchange_id
            is_seen = not evidence.verdicts.keys().isdisjoint(own)
            if own[0].cut.label == evidence.scope.prefix_label and (expected or is_seen):
                yield _matchup(own, evidence, evidence.peers(everyone), families)


def _matchup(pairs: list[Pair], evidence: Evidence, peers: list[Evidence], families: Mapping[str, set[str]]) -> Matchup:
    judged = {pair: evidence.scores[pair] for pair in pairs if pair in evidence.scores}
    involved = [peer for peer in peers if not peer.verdicts.keys().isdisjoint(pairs)]
    shared = {pair: score for pair, score in judged.items() if all(pair in peer.scores for peer in involved)}
    share, shared_share = share_of(judged.items()), share_of(shared.items())
    essay_scores = list(by_essay(judged.items()).values())
    ours, theirs = pairs[0].a.side.source_id, pairs[0].b.side.source_id
    orders = [evidence.verdicts[pair] for pair in judged]
    return Matchup(
        **vars(evidence.scope),
        source_id=ours,
        opponent=theirs,
        against_original=pairs[0].b.held_out,
        n_pairs=len(pairs),
        n_judged=len(judged),
        n_essays=len(essay_scores),
        win_rate=share.value if share else None,
        ci=(share.low, share.high) if share else None,
        order_consistency=mean_of([one.own_choice == -other.own_choice for one, other in orders]),
        winner=None if share is None else ours if share.low > 0.5 else theirs if share.high < 0.5 else None,
        sequential_winner={"better": ours, "worse": theirs, None: None}[sequential.decide(essay_scores)],
        sequential_ci=sequential.confidence_sequence(essay_scores, 0.90) if essay_scores else None,
        n_shared=len(shared),
        shared_win_rate=shared_share.value if shared_share else None,
        same_family=any(family(evidence.model) in families.get(side, ()) for side in (ours, theirs)),
    )
