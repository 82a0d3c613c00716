"""Texts and judgments as flat rows."""

from assay.engine.lab import Lab
from assay.evals.exports import Row
from assay.llm.messages import Outcome
from assay.text import count_words
from assay.versus.openings import DEFAULT_LABEL, Cut
from assay.versus.records import Completion, Judgment
from assay.versus.standings import Standings


def export_texts(lab: Lab, *, include_stale: bool = False) -> list[Row]:
    """Held-out texts and continuations. `include_stale` adds every row that is stored."""
    standings = Standings(lab, include_stale=include_stale)
    counted = {text.run_id for text in standings.completions if text.outcome is Outcome.COMPLETE}
    texts = standings.all_completions
    if not include_stale:
        last_attempts = {(text.cut_key, text.request_hash): text for text in texts if text.cut_key in standings.cuts}
        texts = list(last_attempts.values())
    labels = {DEFAULT_LABEL, *(text.prefix_label for text in texts)}
    rows = [_held_out_row(essay) for essay in standings.cuts.values() if essay.label in labels]
    rows += [_text_row(text, standings, text.run_id in counted) for text in texts]
    return sorted(rows, key=lambda row: (row["essay_id"], row["prefix_label"]))


def export_judgments(lab: Lab, *, include_stale: bool = False) -> list[Row]:
    """One row for each order shown. `include_stale` adds every row that is stored."""
    standings = Standings(lab, include_stale=include_stale)
    counted = {orders[0].run_id for verdicts in standings.verdicts.values() for orders in verdicts.values()}
    return [
        _judgment_row(j, j.run_id in counted) for j in standings.all_judgments if include_stale or j.run_id in counted
    ]


def _held_out_row(essay: Cut) -> Row:
    return {
        "essay_id": essay.essay_id,
        "kind": "human",
        "source_id": essay.baseline,
        "prefix_label": essay.label,
        "prefix_hash": essay.hash,
        "request_hash": None,
        "text": essay.held_out,
        "outcome": str(Outcome.COMPLETE),
        "run_id": None,
        "replicate": None,
        "contestant": essay.baseline,
        "words": essay.opening.target_words,
        "detail": None,
        "full_cost_usd": None,
        "branch": False,
        "counted": True,
    }


def _text_row(text: Completion, standings: Standings, counted: bool) -> Row:
    return {
        "essay_id": text.essay_id,
        "kind": "completion",
        "source_id": text.source_id,
        "prefix_label": text.prefix_label,
        "prefix_hash": text.prefix_hash,
        "request_hash": text.request_hash,
        "text": text.text,
        "outcome": str(text.outcome),
        "run_id": text.run_id,
        "replicate": text.replicate,
        "contestant": standings.contestant_of[text.source_id],
        "words": count_words(text.text),
        "detail": text.detail,
        "full_cost_usd": None if text.full_cost is None else float(text.full_cost),
        "branch": text.branch_exchange_id is not None,
        "counted": counted,
    }


def _judgment_row(judgment: Judgment, counted: bool) -> Row:
    a, b = sorted([judgment.first, judgment.second])
    return {
        "essay_id": judgment.essay_id,
        "source_a": a.source_id,
        "source_b": b.source_id,
        "display_first": judgment.first.source_id,
        "verdict": judgment.label and judgment.label.verdict,
        "preference_label": judgment.label and str(judgment.label),
        "winner_source": judgment.winner and judgment.winner.source_id,
        "dimension": judgment.dimension,
        "judge": judgment.judge,
        "prefix_label": judgment.prefix_label,
        "prefix_hash": judgment.prefix_hash,
        "replicate_a": a.replicate or None,
        "replicate_b": b.replicate or None,
        "outcome": str(judgment.outcome),
        "margin": judgment.margin,
        "reasoning": judgment.reasoning,
        "run_id": judgment.run_id,
        "counted": counted,
    }
