"""Runs, their traces, one exchange with its forks, and two runs side by side."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from assay import forks
from assay.engine.journal.runs import Status
from assay.engine.journal.traces import Exchange, Trace, search
from assay.engine.workflows.tags import tagged
from assay.errors import UsageError, unknown_name
from assay.evals.forked import eval_of
from assay.forks import Overrides
from assay.forks.conversation import spelled_out
from assay.forks.differences import Span, align, cuts, word_diff
from assay.forks.firing import samples_in_flight
from assay.forks.records import find_fork, find_original, offshoots_of
from assay.forks.requests import cost_of_one_sample
from assay.iterate.detectors import diagnosis_of
from assay.versus.writers.stages import TAG
from assay.views.differences import shared_note, two_runs
from assay.views.forks import exchange_answer, sample_cost_note, summary_of, text_changes, variant_section
from assay.views.titles import IN_TITLE, result_of, run_titles, saved_eval_of
from assay.views.traces import conversation, run_answer, settings_lines, step_notes
from assay.web.rendering import OpenLab, render

router = APIRouter()

_PER_PAGE = 100
_NARROWEST_BAR = 0.6


class Bar(NamedTuple):
    """In percent of the run's length."""

    start: float
    width: float


@router.get("/")
def home(request: Request) -> Response:
    """A wrong token goes along, so that the page can say so."""
    return RedirectResponse(f"/runs?{request.url.query}".rstrip("?"))


@router.get("/runs")
def run_list(
    request: Request,
    lab: OpenLab,
    q: str = "",
    status: str = "",
    workflow: str = "",
    page: Annotated[int, Query(ge=1, le=10**7)] = 1,
) -> Response:
    states = [one for one in Status if one is not Status.PLANNED]
    if status and status not in states:
        raise unknown_name("status", status, states)
    with lab.database.read() as connection:
        chosen, offset = Status(status) if status else None, (page - 1) * _PER_PAGE
        found = search(connection, q, chosen, workflow, offset=offset, limit=_PER_PAGE, in_title=IN_TITLE)
    filters = {"q": q, "status": status, "workflow": workflow}
    titles, more = run_titles(lab, (one.run.id for one in found.runs)), page * _PER_PAGE < found.total
    return render(request, "runs", found=found, titles=titles, filters=filters, states=states, page=page, more=more)


@router.get("/runs/{run_id}")
def run_page(request: Request, lab: OpenLab, run_id: str) -> Response:
    """The id of an exchange or a fork leads to its own page."""
    with lab.database.read() as connection, suppress(UsageError):
        fork = find_fork(connection, run_id)
        return RedirectResponse(f"/exchanges/{fork.exchange_id}#fork-{fork.id[:8]}")
    trace = lab.trace(run_id, lazy=True)
    if trace.focus:
        return RedirectResponse(f"/exchanges/{trace.focus}")
    return render(
        request,
        "run",
        trace=trace,
        title=run_titles(lab, [trace.run.id])[trace.run.id],
        answer=run_answer(trace, offshoots_of(lab, trace)),
        result=result_of(lab, trace),
        settings=settings_lines(trace),
        rows=zip(trace.exchanges, _bars(trace.exchanges), strict=True),
        notes=step_notes(trace),
        output=_output_of(trace),
    )


@router.get("/runs/{run_id}/insights")
def insights(request: Request, lab: OpenLab, run_id: str) -> Response:
    """The slower parts of a run's page, which it loads afterwards."""
    trace = lab.trace(run_id)
    flags = diagnosis_of(lab, trace).flags
    return render(request, "insights", flags=flags, revisions=list(_revisions(trace.exchanges)))


@router.get("/runs/{run_id}/compare")
def compare(request: Request, lab: OpenLab, run_id: str, other: str = "") -> Response:
    """With no other run, a branch is set beside its parent."""
    left, right = two_runs(lab, other, run_id) if other else two_runs(lab, run_id, None)
    before, after = _output_of(left), _output_of(right)
    spans = None if before is None or after is None else word_diff(before, after)
    steps, titles = align(left, right), run_titles(lab, [left.run.id, right.run.id])
    outputs = "" if spans is None else f" Their outputs {'are the same' if before == after else 'differ'}."
    answer = shared_note(steps) + outputs
    return render(request, "compare", left=left, right=right, titles=titles, answer=answer, steps=steps, spans=spans)


@router.get("/exchanges/{exchange_id}")
def exchange_page(request: Request, lab: OpenLab, exchange_id: str, variant: str = "") -> Response:
    """With a `variant`, the form starts from that one's edit."""
    base = find_original(lab, exchange_id)
    # In this order, so that a sample which lands meanwhile is in one or the other.
    in_flight, variants = samples_in_flight(lab, base), forks.variants(lab, exchange_id)
    cards = [
        (
            one,
            summary_of(base, one.overrides),
            variant_section(base, one),
            text_changes(base, one.overrides),
            [(f, word_diff(base.text, f.text), cuts(base.text, f.text)) for f in one.forks],
        )
        for one in reversed(variants)
    ]
    editable = {one.id: one.overrides for one in variants if "reply" not in one.overrides}
    if variant and variant not in editable:
        raise unknown_name("variant", variant, editable)
    loaded = Overrides.model_validate(editable.get(variant, {}))
    form, trace = spelled_out(base, loaded), lab.trace(base.exchange.id)
    return render(
        request,
        "exchange",
        exchange=base.exchange,
        title=run_titles(lab, [trace.run.id])[trace.run.id],
        answer=exchange_answer(base, variants),
        result=result_of(lab, trace),
        parts=list(conversation(base.exchange)),
        form=form,
        edited=form.changes_to(base).values,
        has_limit=bool(base.recorded.chose_max_tokens or loaded.max_tokens),
        cost_note=sample_cost_note(cost_of_one_sample(lab, base)),
        cards=cards,
        in_flight=in_flight,
        can_continue=base.can_continue,
        is_research=bool(base.config.snapshot) and "research/" in base.exchange.step,
        eval_name=eval_of(lab, base) and saved_eval_of(lab, trace),
    )


@router.get("/exchanges/{exchange_id}/text")
def exchange_text(request: Request, lab: OpenLab, exchange_id: str) -> Response:
    exchange = find_original(lab, exchange_id).exchange
    return render(request, "exchange_text", exchange=exchange, parts=list(conversation(exchange)))


def _output_of(trace: Trace) -> str | None:
    output = trace.output
    return output if isinstance(output, str | None) else json.dumps(output, indent=2, ensure_ascii=False)


def _bars(exchanges: Sequence[Exchange]) -> list[Bar | None]:
    """A reused reply took no time in this run, so it has no bar."""
    spans = [None if one.reused else (one.sent_at.timestamp(), one.seconds or 0) for one in exchanges]
    first = min((start for start, _ in filter(None, spans)), default=0)
    length = max((start + seconds - first for start, seconds in filter(None, spans)), default=0) or 1
    scale = (100 - _NARROWEST_BAR) / length
    return [
        span and Bar(round((span[0] - first) * scale, 2), round(span[1] * scale + _NARROWEST_BAR, 2)) for span in spans
    ]


def _revisions(exchanges: Sequence[Exchange]) -> Iterator[tuple[Exchange, Exchange, list[Span]]]:
    """Each draft beside the earlier one that its request holds."""
    drafts: list[tuple[Exchange, str]] = []
    for exchange in exchanges:
        if exchange.outcome == "complete" and exchange.reply and (text := tagged(exchange.reply.text, TAG)):
            sent = exchange.request_text
            held = (one for one in reversed(drafts) if json.dumps(one[1], ensure_ascii=False)[1:-1] in sent)
            if earlier := next(held, None):
                yield earlier[0], exchange, word_diff(earlier[1], text)
            drafts.append((exchange, text))
