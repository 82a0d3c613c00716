"""The figures of a report. docs/versus.md defines each one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from statistics import fmean
from typing import Any

from assay.engine.lab import Lab
from assay.llm.messages import Outcome
from assay.money import total
from assay.stats.intervals import Share, clustered_share
from assay.text import count_words
from assay.versus.completing import chosen_cuts
from assay.versus.openings import Cut, prefixes
from assay.versus.records import Completion, Judgment
from assay.versus.standings import Pair, Panel, Standings, key_of

Verdicts = dict[Pair, list[Judgment]]


@dataclass(frozen=True)
class Matchup:
    """How one contestant did against another, or against the original, before one judge."""

    source_id: str
    opponent: str
    judge: str
    dimension: str
    prefix_label: str
    n_pairs: int
    n_judged: int
    n_essays: int
    win_rate: float | None
    ci: tuple[float, float] | None
    order_consistency: float | None
    winner: str | None
    """Whichever side the whole interval favours."""
    n_shared: int
    shared_win_rate: float | None
    """On the pairs that every judge of this matchup judged, for comparing judges."""
    same_family: bool
    """The judge is of the same family of models as one of the two sides."""


@dataclass(frozen=True)
class Contestant:
    source_id: str
    prefix_label: str
    also_known_as: list[str]
    branch_of_exchange: str | None
    """Set for a branch: one text that went on from a fork, and is no part of its parent's figures."""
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
    """With nothing reused, so that it does not depend on what ran first."""
    mixed_settings: bool


@dataclass(frozen=True)
class JudgeSummary:
    judge: str
    dimension: str
    model: str | None
    reads_logprobs: bool
    n_judgments: int
    n_no_verdict: int
    first_shown_rate: float | None
    """How often the text shown first is chosen, of the times that either is. Unbiased is 0.5."""
    cost_per_pair_usd: Decimal | None


@dataclass(frozen=True)
class Report:
    n_essays: int
    vs_human: list[Matchup]
    head_to_head: list[Matchup]
    contestants: list[Contestant]
    judges: list[JudgeSummary]
    ratings: list[dict[str, Any]] = field(default_factory=list)


def report(
    lab: Lab, *, essay_ids: Iterable[str] = (), prefix_labels: Iterable[str] = (), include_stale: bool = False
) -> Report:
    standings = Standings(lab, include_stale=include_stale)
    labels = list(prefix_labels) or prefixes(lab.project)
    cuts = chosen_cuts(lab, essay_ids, labels, include_stale=include_stale) if standings.cuts or essay_ids else []
    essay_ids_in_scope = {essay.essay_id for essay in cuts}
    in_scope = set(map(key_of, cuts))
    completions = [completion for completion in standings.completions if completion.cut_key in in_scope]
    panels = {
        panel: verdicts
        for panel in sorted(standings.verdicts, key=lambda panel: (panel.dimension, panel.judge))
        if (
            verdicts := {pair: seen for pair, seen in standings.verdicts[panel].items() if key_of(pair.cut) in in_scope}
        )
    }
    models = {standings.contestant_of[completion.source_id]: completion.config.model for completion in completions}

    meetings: dict[tuple[bool, str, str, str], list[Pair]] = defaultdict(list)
    for pair in standings.pairs(cuts):
        meetings[pair.b.held_out, pair.cut.label, pair.a.side.source_id, pair.b.side.source_id].append(pair)
    vs_human, head_to_head = [], []
    for panel, verdicts in panels.items():
        labels_seen = {pair.cut.label for pair in verdicts}
        for (against_original, label, *_), pairs in sorted(meetings.items()):
            matchup = _matchup(pairs, panel, panels, models)
            if against_original and label in labels_seen:
                vs_human.append(matchup)
            elif any(pair in verdicts for pair in pairs):
                head_to_head.append(matchup)

    by_contestant: dict[tuple[str, str], list[Completion]] = defaultdict(list)
    for completion in completions:
        by_contestant[completion.prefix_label, standings.contestant_of[completion.source_id]].append(completion)
    return Report(
        n_essays=len({essay.blocks for essay in standings.essays if essay.id in essay_ids_in_scope}),
        vs_human=vs_human,
        head_to_head=head_to_head,
        contestants=[_contestant(name, texts, standings, cuts) for (_, name), texts in sorted(by_contestant.items())],
        judges=[_judge_summary(panel, verdicts) for panel, verdicts in panels.items()],
    )


def score(pair: Pair, orders: Sequence[Judgment]) -> float:
    """For `pair.a`, over both orders: 1 for a win, ½ for a tie, 0 for a loss."""
    return fmean(0.5 if order.winner is None else order.winner == pair.a.side for order in orders)


def is_judged(orders: Sequence[Judgment]) -> bool:
    """One order alone would carry the judge's position bias."""
    return len(orders) == 2 and all(order.label for order in orders)


def _matchup(pairs: list[Pair], panel: Panel, panels: dict[Panel, Verdicts], models: dict[str, str | None]) -> Matchup:
    verdicts = panels[panel]
    judged = [pair for pair in pairs if is_judged(verdicts.get(pair, ()))]
    peers = [
        seen
        for other, seen in panels.items()
        if other.dimension == panel.dimension and not seen.keys().isdisjoint(pairs)
    ]
    shared = [pair for pair in judged if all(is_judged(seen.get(pair, ())) for seen in peers)]
    share, shared_share = _share(judged, verdicts), _share(shared, verdicts)
    ours, theirs = pairs[0].a.side.source_id, pairs[0].b.side.source_id
    judge_model = next(iter(verdicts.values()))[0].config.model
    return Matchup(
        source_id=ours,
        opponent=theirs,
        judge=panel.judge,
        dimension=panel.dimension,
        prefix_label=pairs[0].cut.label,
        n_pairs=len(pairs),
        n_judged=len(judged),
        n_essays=share.n if share else 0,
        win_rate=share.value if share else None,
        ci=(share.low, share.high) if share else None,
        order_consistency=_mean([verdicts[pair][0].own_choice == -verdicts[pair][1].own_choice for pair in judged]),
        winner=None if share is None else ours if share.low > 0.5 else theirs if share.high < 0.5 else None,
        n_shared=len(shared),
        shared_win_rate=shared_share.value if shared_share else None,
        same_family=_family(judge_model) in {_family(models[side]) for side in (ours, theirs) if models.get(side)},
    )


def _share(pairs: Iterable[Pair], verdicts: Verdicts) -> Share | None:
    by_essay = defaultdict(list)
    for pair in pairs:
        by_essay[pair.cut.work].append(score(pair, verdicts[pair]))
    return clustered_share(by_essay.values())


def _contestant(name: str, texts: list[Completion], standings: Standings, cuts: list[Cut]) -> Contestant:
    complete = [text for text in texts if text.outcome is Outcome.COMPLETE]
    words = [count_words(text.text) for text in complete]
    errors = [
        n / standings.cuts[text.cut_key].opening.target_words - 1 for n, text in zip(words, complete, strict=True)
    ]
    cost = total(text.full_cost for text in texts)
    unwritten = sum(cut.label == texts[0].prefix_label for cut in cuts) - len({text.essay_id for text in texts})
    return Contestant(
        source_id=name,
        prefix_label=texts[0].prefix_label,
        also_known_as=[other for other, canonical in standings.contestant_of.items() if canonical == name != other],
        knobs={knob: value for knob, value in texts[-1].config.knobs.items() if knob != "model"},
        branch_of_exchange=texts[0].branch_exchange_id,
        n_texts=len(texts),
        n_unwritten=0 if texts[0].branch_exchange_id else unwritten,
        n_complete=len(complete),
        not_paired=dict(Counter(str(text.outcome) for text in texts if text.outcome is not Outcome.COMPLETE)),
        n_flawed=sum(text.flaws > 0 for text in complete),
        mean_words=_mean(words),
        length_error=_mean(errors),
        absolute_length_error=_mean([abs(error) for error in errors]),
        cost_per_text_usd=None if cost is None else cost / len(texts),
        mixed_settings=len({text.config.settings_hash for text in complete}) > 1,
    )


def _judge_summary(panel: Panel, verdicts: Verdicts) -> JudgeSummary:
    judgments = [judgment for orders in verdicts.values() for judgment in orders]
    cost = total(orders[0].full_cost for orders in verdicts.values())
    return JudgeSummary(
        judge=panel.judge,
        dimension=panel.dimension,
        model=judgments[0].config.model,
        reads_logprobs=any(judgment.margin is not None for judgment in judgments),
        n_judgments=len(judgments),
        n_no_verdict=sum(judgment.label is None for judgment in judgments),
        first_shown_rate=_mean([judgment.own_choice > 0 for judgment in judgments if judgment.own_choice]),
        cost_per_pair_usd=None if cost is None else cost / len(verdicts),
    )


def _family(model: str | None) -> str:
    """`claude` for claude-opus-5-6 and anthropic/claude-opus-5.5 alike."""
    name = (model or "").partition("@")[0].rpartition("/")[2].lower()
    return re.split(r"[^a-z]", name)[0] or name


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
