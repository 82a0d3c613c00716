"""The report: what each contestant wrote, its rating, its difference from a baseline, and the judges' figures.

Branches are left out of ratings and differences, since each would move its parent's figures.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from assay.engine.lab import Lab
from assay.evals.comparisons import Interval
from assay.llm.messages import Outcome
from assay.money import total
from assay.stats.comparisons import compare, p_value
from assay.stats.metrics import pareto_front
from assay.text import count_words
from assay.versus.current import CurrentResults, Pair
from assay.versus.essays import HUMAN, Cut, chosen_cuts, prefixes
from assay.versus.evidence import (
    Agreement,
    JudgeSummary,
    Matchup,
    Scope,
    Verdicts,
    agreements,
    by_essay,
    families_of,
    gather_evidence,
    judge_summary,
    matchups,
    mean_of,
)
from assay.versus.records import Completion


@dataclass(frozen=True)
class Contestant:
    source_id: str
    prefix_label: str
    name: str | None
    """As a fan-out's file called it."""
    also_known_as: list[str]
    branch_of_exchange: str | None
    """Set for a branch: one text that went on from a fork, and is no part of its parent's figures."""
    branch_model: str | None
    knobs: dict[str, str]
    n_texts: int
    n_unwritten: int
    """Essays on which it has no text at all: never run, or failed on an error."""
    n_complete: int
    not_paired: dict[str, int]
    n_flawed: int
    """Complete texts whose run went on after a bad reply, such as a truncated edit."""
    mean_words: float | None
    length_error: float | None
    """The mean of words ÷ target − 1."""
    absolute_length_error: float | None
    cost_per_text_usd: Decimal | None
    """With nothing reused or cached, so that it does not depend on what ran first."""
    mixed_settings: bool


def _contestants(current: CurrentResults, cuts: Sequence[Cut]) -> list[Contestant]:
    in_scope = {essay.key for essay in cuts}
    grouped: dict[tuple[str, str], list[Completion]] = defaultdict(list)
    for text in current.completions:
        if text.cut_key in in_scope:
            grouped[text.prefix_label, current.contestant_of[text.source_id]].append(text)
    essays = Counter(essay.label for essay in cuts)
    return [
        _contestant(source_id, texts, essays[label], current) for (label, source_id), texts in sorted(grouped.items())
    ]


def _contestant(source_id: str, texts: list[Completion], essays: int, current: CurrentResults) -> Contestant:
    complete = [text for text in texts if text.outcome is Outcome.COMPLETE]
    words = [count_words(text.text) for text in complete]
    targets = [current.cuts[text.cut_key].opening.target_words for text in complete]
    errors = [written / target - 1 for written, target in zip(words, targets, strict=True)]
    cost = total(text.full_cost for text in texts)
    return Contestant(
        source_id=source_id,
        prefix_label=texts[0].prefix_label,
        name=current.names.get(source_id),
        also_known_as=[other for other, canonical in current.contestant_of.items() if canonical == source_id != other],
        branch_of_exchange=texts[0].branch_exchange_id,
        branch_model=texts[0].branch_model,
        knobs={knob: value for knob, value in texts[-1].config.knobs.items() if knob != "model"},
        n_texts=len(texts),
        n_unwritten=0 if texts[0].branch_exchange_id else essays - len({text.essay_id for text in texts}),
        n_complete=len(complete),
        not_paired=dict(Counter(str(text.outcome) for text in texts if text.outcome is not Outcome.COMPLETE)),
        n_flawed=sum(text.flaws > 0 for text in complete),
        mean_words=mean_of(words),
        length_error=mean_of(errors),
        absolute_length_error=mean_of([abs(error) for error in errors]),
        cost_per_text_usd=None if cost is None else cost / len(texts),
        mixed_settings=len({text.config.settings_hash for text in complete}) > 1,
    )


@dataclass(frozen=True)
class Rating(Scope):
    source_id: str
    anchor: str
    """Ratings are log odds of beating this one, and compare only with others that have the same anchor."""
    rating: float
    ci: Interval
    length_controlled: float
    length_controlled_ci: Interval
    n_essays: int
    cost_per_text_usd: Decimal | None
    on_pareto_front: bool | None
    """No contestant on this scale is both as cheap and as good. Null for an original, or an unknown cost."""


@dataclass(frozen=True)
class BaselineComparison(Scope):
    source_id: str
    baseline: str
    basis: str
    """`original`: its win rate against the original less the baseline's. `head_to_head`: wins less losses."""
    n_essays: int
    n_comparisons: int
    difference: float
    ci: Interval
    p_value: float
    winner: str | None
    more_essays_needed: int


def _ratings(evidence: Verdicts, entered: Mapping[str, Contestant], baseline: str | None) -> Iterator[Rating]:
    from assay.stats.ratings import Game, bradley_terry  # It loads NumPy and SciPy.

    scores = _among(evidence, entered)
    games = [Game(pair.cut.work, *pair.sources, score, _log_length_ratio(pair)) for pair, score in scores.items()]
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


def _comparisons(evidence: Verdicts, entered: Mapping[str, Contestant], baseline: str) -> Iterator[BaselineComparison]:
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
        groups = [[difference] for difference in differences]
        result = compare(groups, comparisons=len(found))
        assert result
        yield BaselineComparison(
            **vars(evidence.scope),
            source_id=name,
            baseline=baseline,
            basis=basis,
            n_essays=result.n,
            n_comparisons=len(found),
            difference=result.mean,
            ci=result.ci,
            p_value=p_value(groups, comparisons=len(found)),
            winner={"better": name, "worse": baseline}.get(result.verdict),
            more_essays_needed=result.more_rows or 0,
        )


def _among(evidence: Verdicts, entered: Mapping[str, Contestant]) -> dict[Pair, float]:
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


@dataclass(frozen=True)
class Report:
    n_essays: int
    vs_human: list[Matchup]
    head_to_head: list[Matchup]
    ratings: list[Rating]
    vs_baseline: list[BaselineComparison]
    contestants: list[Contestant]
    judges: list[JudgeSummary]
    agreement: list[Agreement]

    def name_of(self, source_id: str) -> str:
        """What a fan-out or an iterate called this contestant or judge, or else its id."""
        named = [*((one.source_id, one.name) for one in self.contestants), *((j.judge, j.name) for j in self.judges)]
        return dict(named).get(source_id) or source_id


def report(
    lab: Lab,
    *,
    essay_ids: Iterable[str] = (),
    prefix_labels: Iterable[str] = (),
    include_stale: bool = False,
    baseline: str | None = None,
) -> Report:
    """`baseline` is by default that of the last fan-out or iterate, or else the only single-shot contestant."""
    current = CurrentResults(lab, include_stale=include_stale)
    labels = list(prefix_labels) or prefixes(lab.project)
    cuts = chosen_cuts(lab, essay_ids, labels, include_stale=include_stale) if current.cuts or essay_ids else []
    everyone, families = gather_evidence(current, cuts), families_of(current)
    entered = _contestants(current, cuts)
    baseline = current.contestant(baseline) if baseline else _default_baseline(current, entered)

    ratings: list[Rating] = []
    comparisons: list[BaselineComparison] = []
    for one in everyone:
        if not one.first.branch_exchange_id:
            rivals = {
                c.source_id: c for c in entered if c.prefix_label == one.scope.prefix_label and not c.branch_of_exchange
            }
            ratings += _ratings(one, rivals, baseline)
            comparisons += _comparisons(one, rivals, baseline) if baseline else ()
    met = list(matchups(current.pairs(cuts), everyone, families))
    in_scope = {essay.essay_id for essay in cuts}
    return Report(
        n_essays=len({essay.blocks for essay in current.essays if essay.id in in_scope}),
        vs_human=[matchup for matchup in met if matchup.against_original],
        head_to_head=[matchup for matchup in met if not matchup.against_original],
        ratings=ratings,
        vs_baseline=comparisons,
        contestants=entered,
        judges=[judge_summary(one, everyone, families, current.names.get(one.scope.judge)) for one in everyone],
        agreement=list(agreements(everyone)),
    )


def _default_baseline(current: CurrentResults, entered: Sequence[Contestant]) -> str | None:
    present = {contestant.source_id for contestant in entered if not contestant.branch_of_exchange}
    single_shots = {text.source_id for text in current.completions if text.config.workflow == "single_shot"} & present
    fallback = min(single_shots) if len(single_shots) == 1 else None
    return next((name for name in reversed(current.baselines) if name in present), fallback)
