"""The report: what each contestant wrote, its rating, its difference from a baseline, and the judges' figures.

Branches are left out of ratings and differences, since each would move its parent's figures.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from assay.engine.lab import Lab
from assay.evals.comparisons import Interval
from assay.llm.messages import Outcome
from assay.money import total
from assay.stats.comparisons import p_value
from assay.stats.metrics import pareto_front
from assay.text import count_words
from assay.versus.current import CurrentResults
from assay.versus.essays import HUMAN, Cut, chosen_cuts, prefixes
from assay.versus.pairs import Pair
from assay.versus.records import Completion
from assay.versus.reporting.evidence import (
    Agreement,
    JudgeSummary,
    Matchup,
    Scope,
    agreements,
    families_of,
    judge_summary,
    matchups,
    mean_of,
    results_by_judge,
)
from assay.versus.scorers import EssayScores

Scores = Mapping[Pair, float]
"""The share of a win for each pair's text `a`."""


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
    more_essays_for: float | None = None
    """The size of difference that so many more essays would settle."""


def _ratings(scope: Scope, scores: Scores, entered: Mapping[str, Contestant], baseline: str | None) -> Iterator[Rating]:
    from assay.stats.ratings import Game, bradley_terry  # It loads NumPy and SciPy.

    games = [Game(pair.cut.text_hash, *pair.sources, score, _log_length_ratio(pair)) for pair, score in scores.items()]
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
                **vars(scope),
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


def _comparisons(scope: Scope, scores: Scores, names: Iterable[str], baseline: str) -> Iterator[BaselineComparison]:
    tables: dict[tuple[str, str], EssayScores] = {}
    for name in sorted(set(names) - {baseline}):
        tables[name, "original"] = EssayScores(_shares(scores, name, None), baseline=_shares(scores, baseline, None))
        tables[name, "head_to_head"] = EssayScores(_shares(scores, name, baseline))
    tables = {key: table for key, table in tables.items() if table.differences()}
    for (name, basis), table in tables.items():
        found = table.compare(len(tables))
        yield BaselineComparison(
            **vars(scope),
            source_id=name,
            baseline=baseline,
            basis=basis,
            n_essays=found.n,
            n_comparisons=len(tables),
            difference=found.difference or 0.0,
            ci=found.ci,
            p_value=p_value(table.differences(), comparisons=len(tables)),
            winner={"better": name, "worse": baseline}.get(found.verdict),
            more_essays_needed=found.more_rows or 0,
            more_essays_for=found.more_rows_for,
        )


def _among(scores: Scores, names: Collection[str]) -> Scores:
    """Of the pairs whose texts are these contestants', or originals."""
    return {
        pair: score
        for pair, score in scores.items()
        if all(text.held_out or text.side.source_id in names for text in (pair.a, pair.b))
    }


def _shares(scores: Scores, name: str, opponent: str | None) -> Iterator[tuple[Pair, float]]:
    """One contestant's share of each win over `opponent` or, if that is None, over the original."""
    for pair, score in scores.items():
        sides = (pair.a.side.source_id, None if pair.b.held_out else pair.b.side.source_id)
        if sides in {(name, opponent), (opponent, name)}:
            yield pair, score if sides[0] == name else 1 - score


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
    everyone, families = results_by_judge(current, cuts), families_of(current)
    entered = _contestants(current, cuts)
    baseline = current.contestant(baseline) if baseline else _default_baseline(current, entered)

    ratings: list[Rating] = []
    comparisons: list[BaselineComparison] = []
    for judge in (one for one in everyone if not one.is_branch):
        label = judge.scope.prefix_label
        rivals = {one.source_id: one for one in entered if one.prefix_label == label and not one.branch_of_exchange}
        scores = _among(judge.scores, rivals)
        ratings += _ratings(judge.scope, scores, rivals, baseline)
        comparisons += _comparisons(judge.scope, scores, rivals, baseline) if baseline else ()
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
