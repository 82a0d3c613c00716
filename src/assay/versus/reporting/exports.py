"""Texts and judgments as flat rows.

`source_a` and `source_b` are alphabetical, whichever was shown first. `counted` says whether a row enters reports.
A text's `request_hash` covers its workflow's identity, its opening and its replicate number.
"""

from assay.engine.lab import Lab
from assay.llm.messages import Json, Outcome
from assay.text import count_words
from assay.versus.current import CurrentResults
from assay.versus.essays import DEFAULT_LABEL, Cut
from assay.versus.records import Completion, Judgment, Showing

_TEXT_COLUMNS = (
    *("essay_id", "kind", "source_id", "prefix_label", "prefix_hash", "request_hash", "text", "outcome", "run_id"),
    *("replicate", "contestant", "words", "detail", "full_cost_usd", "branch", "counted"),
)


def export_texts(lab: Lab, *, include_stale: bool = False) -> list[Json]:
    """Held-out texts and continuations. `include_stale` adds every row that is stored."""
    current = CurrentResults(lab, include_stale=include_stale)
    counted = {text.run_id for text in current.completions if text.outcome is Outcome.COMPLETE}
    texts = current.all_completions
    if not include_stale:
        last_attempts = {(text.cut_key, text.request_hash): text for text in texts if text.cut_key in current.cuts}
        texts = list(last_attempts.values())
    labels = {DEFAULT_LABEL, *(text.prefix_label for text in texts)}
    rows = [_held_out_row(essay) for essay in current.cuts.values() if essay.label in labels]
    rows += [_text_row(text, current, text.run_id in counted) for text in texts]
    return sorted(rows, key=lambda row: (row["essay_id"], row["prefix_label"]))


def export_judgments(lab: Lab, *, include_stale: bool = False) -> list[Json]:
    """One row for each order shown. `include_stale` adds every row that is stored."""
    current = CurrentResults(lab, include_stale=include_stale)
    counted = {judgment.run_id for judgments in current.judgments.values() for judgment in judgments.values()}
    wanted = (judgment for judgment in current.all_judgments if include_stale or judgment.run_id in counted)
    return [_judgment_row(one, shown, one.run_id in counted) for one in wanted for shown in one.showings]


def _held_out_row(essay: Cut) -> Json:
    own = {"kind": "human", "source_id": essay.baseline, "contestant": essay.baseline, "text": essay.held_out}
    fixed = {"outcome": str(Outcome.COMPLETE), "words": essay.opening.target_words, "branch": False, "counted": True}
    return dict.fromkeys(_TEXT_COLUMNS) | essay.subject | own | fixed


def _text_row(text: Completion, current: CurrentResults, counted: bool) -> Json:
    return {column: getattr(text, column, None) for column in _TEXT_COLUMNS} | {
        "kind": "completion",
        "outcome": str(text.outcome),
        "contestant": current.contestant_of[text.source_id],
        "words": count_words(text.text),
        "full_cost_usd": None if text.full_cost is None else float(text.full_cost),
        "branch": text.branch_exchange_id is not None,
        "counted": counted,
    }


def _judgment_row(judgment: Judgment, shown: Showing, counted: bool) -> Json:
    verdict = shown.verdict
    a, b = sorted([judgment.first, judgment.second])
    return {
        "essay_id": judgment.essay_id,
        "source_a": a.source_id,
        "source_b": b.source_id,
        "display_first": shown.first.source_id,
        "verdict": verdict.label and verdict.label.verdict,
        "preference_label": verdict.label and str(verdict.label),
        "winner_source": shown.winner and shown.winner.source_id,
        "dimension": judgment.dimension,
        "judge": judgment.judge,
        "prefix_label": judgment.prefix_label,
        "prefix_hash": judgment.prefix_hash,
        "replicate_a": a.replicate or None,
        "replicate_b": b.replicate or None,
        "outcome": str(verdict.outcome),
        "margin": verdict.margin,
        "reasoning": verdict.reasoning,
        "run_id": judgment.run_id,
        "counted": counted,
    }
