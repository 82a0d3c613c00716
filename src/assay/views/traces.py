"""The list of runs, and one run's trace."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from assay.engine.journal.calls import CallState
from assay.engine.journal.runs import RunInfo, Status
from assay.engine.journal.traces import (
    Attempt,
    Exchange,
    RunSummary,
    Trace,
    cost_with_subruns,
    is_subrun_record,
    subruns_of,
)
from assay.forks.records import Offshoots
from assay.llm.formats.embeddings import embedding_inputs
from assay.llm.formats.responses import items_in
from assay.llm.messages import Json
from assay.llm.wire import parse_response, stated_output
from assay.money import dollars
from assay.text import counted
from assay.views.bills import paid, paid_briefly, spend_document
from assay.views.formats import number
from assay.views.page import Badge, PageLink, PageSection, Paragraph, ResultPage

_MOST_OBSERVATIONS = 12
_CONVERSATION = {"model", "system", "instructions", "messages", "input", "tools", "stream", "stream_options"}

_PICTURE = re.compile(r'(?:(?<=;base64,)|(?<="data": "))[A-Za-z0-9+/]{200,}=*')


def runs_page(runs: Sequence[RunSummary], status: str | None = None) -> ResultPage:
    """`status` is the one that the runs were chosen by."""
    rows = [
        (
            PageLink(one.run.id[:8], f"/runs/{one.run.id}"),
            f"{one.run.created_at.astimezone():%Y-%m-%d %H:%M}" if one.run.created_at else "",
            state_of(one.run),
            paid_briefly(one.spend),
            one.run.label,
        )
        for one in runs
    ]
    why = f" have the status {status}." if status else ". `assay eval run` and `assay versus run` make some."
    notes = [] if runs else [f"No runs{why}"]
    section = PageSection("", ["run", "started", "status", ">paid", "what"], rows, notes)
    return ResultPage(
        "Runs", [section], next_step=f"To read the newest: assay trace {runs[0].run.id[:8]}" if runs else ""
    )


def state_of(run: RunInfo) -> Badge:
    if run.outcome not in {None, "complete"}:
        return Badge(f"{run.status} ({run.outcome})", run.status)
    if run.status is Status.DONE and run.flaws:
        return Badge(f"done ({counted(run.flaws, 'bad step')})", Status.STOPPED)
    return Badge(run.status)


def trace_page(trace: Trace, offshoots: Offshoots, *, brief: bool, raw: bool) -> ResultPage:
    heading = PageSection("", paragraphs=[Paragraph([f"Run {trace.run.id}: {trace.run.label}"], "bold")])
    header = ["exchange", "step", "model", "outcome", ">tokens in", ">out", ">seconds", ">paid"]
    rows = [
        (
            PageLink(one.id[:8], f"/exchanges/{one.id}"),
            one.step,
            one.author,
            one.outcome,
            number(one.input_tokens, ","),
            number(one.output_tokens, ","),
            number(one.seconds, ".1f"),
            paid_for(one),
        )
        for one in trace.exchanges
    ]
    texts = [
        PageSection(
            f"━━ {one.step} · {one.id[:8]} · {one.author} · {one.outcome} ━━",
            texts=list(_bodies(one) if raw else conversation(one)),
        )
        for one in ([] if brief else trace.exchanges)
    ]
    summary = run_summary(trace, offshoots)
    last = [one.id[:8] for one in trace.exchanges if one.wire != "embeddings"][-1:]
    fork = [f"To try an edit to a request: assay fork show {one} --write edit-{one}.yaml" for one in last]
    sections = [heading, summary, PageSection("", header, rows), step_notes(trace), *texts]
    return ResultPage(trace.run.label, sections, answer=summary, next_step="" if summary.warnings else "".join(fork))


def paid_for(exchange: Exchange) -> str:
    return "from the fork" if exchange.replaced else "reused" if exchange.reused else dollars(exchange.cost_usd)


def run_summary(trace: Trace, offshoots: Offshoots) -> PageSection:
    """What was run, how it ended, what it cost, what was made from it, and what to do next."""
    ending = [Paragraph([state_of(trace.run), f"; {_cost(trace)}"])]
    error = [Paragraph([trace.run.error], "red")] if trace.run.error else []
    lines = [*settings_lines(trace), *ending, *_parent_line(trace.run), *error, *_offshoot_lines(offshoots)]
    return PageSection("", paragraphs=lines, warnings=[] if offshoots.retry else _next_steps(trace))


def run_answer(trace: Trace, offshoots: Offshoots) -> PageSection:
    """As `run_summary`, for a web page: one sentence, then what to do next and the runs that it is linked to."""
    run, exchanges = trace.run, counted(len(trace.exchanges), "exchange")
    ending = "ended as" if run.settled else "is"
    sentence = f"This run {ending} {state_of(run)}, with {exchanges}; {_cost(trace)}. {run.error or ''}"
    links = [*_parent_line(run), *_offshoot_lines(offshoots)]
    return replace(run_summary(trace, offshoots), paragraphs=links, notes=[sentence.strip()])


def settings_lines(trace: Trace) -> list[Paragraph]:
    knobs = (f"{knob}={value}" for knob, value in trace.config.knobs.items())
    origin = [Paragraph([_origin(trace.origin)], "dim")] if trace.origin else []
    return [Paragraph([" ".join([trace.config.workflow, *knobs])]), *origin]


def _cost(trace: Trace) -> str:
    cost, full_cost = paid(trace.spend), trace.run.full_cost
    if full_cost is not None and full_cost != trace.cost_usd:
        cost += f" ({dollars(full_cost)} with nothing reused, cached or batched)"
    if subruns_of(trace):
        cost += f"; {dollars(cost_with_subruns(trace))} with the runs and forks that it used"
    return cost


def _parent_line(run: RunInfo) -> list[Paragraph]:
    return [Paragraph(["Part of run ", PageLink(run.parent_id[:8], f"/runs/{run.parent_id}")])] if run.parent_id else []


def _offshoot_lines(offshoots: Offshoots) -> Iterator[Paragraph]:
    if offshoots.retry:
        yield _run_line("Asked again in run ", offshoots.retry)
    for one, count in offshoots.samples:
        yield Paragraph(["Forked at ", PageLink(one.step, f"/exchanges/{one.id}"), f": {counted(count, 'sample')}"])
    for branch in offshoots.branches:
        yield _run_line("Continued from a fork in run ", branch)


def _run_line(words: str, run: RunInfo) -> Paragraph:
    return Paragraph([words, PageLink(run.id[:8], f"/runs/{run.id}"), ": ", state_of(run)])


def _next_steps(trace: Trace) -> list[str]:
    run = trace.run
    if run.status is Status.RUNNING:
        return []
    if not trace.can_go_on:
        advice = "It cannot be resumed. To try again, run the command or program that started it."
        return [] if run.settled else [advice]
    if not run.settled:
        return [f"To carry it on: assay resume {run.id[:8]}"]
    bad = [one for one in trace.exchanges if one.outcome != "complete"]
    if any(one.replaced for one in bad):
        return ["The step could not use the fork's reply. Continue from another sample."]
    if not run.flaws or run.parent_id:
        return []
    steps = [f"To ask again for the bad replies: assay resume {run.id[:8]} --retry-failed"]
    cut = next((one for one in bad if one.outcome == "truncated"), None)
    if cut and (limit := stated_output(cut.request) or cut.output_tokens):
        steps.append(f"To try {cut.step} with more room: assay fork fire {cut.id[:8]} --max-tokens {2 * limit}")
    return steps


def step_notes(trace: Trace) -> PageSection:
    """What the table of exchanges leaves out: other steps, other runs, and whatever went wrong."""
    lines = []
    if 1 < len(trace.cost_by_step) < len(trace.exchanges):
        costs = ", ".join(f"{step} {dollars(cost)}" for step, cost in trace.cost_by_step.items())
        lines.append(Paragraph([f"By step: {costs}"]))
    reads = {step: value for step, value in trace.observations.items() if not is_subrun_record(value)}
    if len(reads) > _MOST_OBSERVATIONS:
        lines.append(Paragraph([f"{counted(len(reads), 'step')} recorded what they read; --json has them."], "dim"))
    else:
        lines += [Paragraph([f"{step}: recorded {json_for_people(value)[:200]}"]) for step, value in reads.items()]
    for step, record in subruns_of(trace).items():
        links = (part for one in record["ids"] for part in (" ", PageLink(one[:8], f"/runs/{one}")))
        lines.append(Paragraph([f"{step.rpartition('/')[0]} used:", *links]))
    for child in trace.children:
        link = PageLink(child.id[:8], f"/runs/{child.id}")
        lines.append(Paragraph(["Child run ", link, f": {child.label}, ", state_of(child)]))
    warnings = [f"{one.step}: {one.detail}" for one in trace.exchanges if one.detail]
    warnings += [f"{one.step}: {_attempt(one)}" for one in trace.attempts]
    return PageSection("", paragraphs=lines, warnings=warnings)


def _origin(origin: Json) -> str:
    facts = [f"{name.replace('_', ' ')} {value}" for name, value in origin.items() if name != "settings"]
    for name, setting in origin.get("settings", {}).items():
        place = "" if setting["from"] == "default" else f" ({setting['from']})"
        facts.append(f"{name}={str(setting['value']).lower()}{place}")
    return ", ".join(facts)


def _attempt(attempt: Attempt) -> str:
    what = {
        CallState.IN_FLIGHT: "a request is in flight, or in a provider's batch",
        CallState.LOST: "a request was in flight when its command ended, so its outcome is unknown",
        CallState.ANSWERED: "a reply came after the run had stopped waiting, and is kept for reuse",
        CallState.FAILED: f"an attempt failed: {attempt.error}",
    }[attempt.state]
    if attempt.cost_usd is None:
        return what + (f"; it cost at most {dollars(attempt.at_most_usd)}" if attempt.at_most_usd else "")
    return what + (f"; it cost {dollars(attempt.cost_usd)}" if attempt.cost_usd else "")


def _bodies(exchange: Exchange) -> Iterator[tuple[str, str]]:
    yield f"request to {exchange.endpoint}", exchange.request_text
    yield "response", exchange.response_text or "(none)"


def request_parts(exchange: Exchange) -> Iterator[tuple[str, str]]:
    """Each part of a request under a heading, with its text as it was sent."""
    body = exchange.request
    settings = {key: value for key, value in body.items() if key not in _CONVERSATION}
    yield "settings", json.dumps(settings, ensure_ascii=False)
    if tools := body.get("tools"):
        yield "tools", "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
    if exchange.wire == "embeddings":
        yield from (("input", text) for text in embedding_inputs(body))
        return
    if system := body.get("system") or body.get("instructions"):
        yield "system", _content(system)
    for message in items_in(body) if exchange.wire == "responses" else body["messages"]:
        rest = {key: value for key, value in message.items() if key not in {"role", "content", "type"}}
        lines = [_content(message.get("content")), rest and json_for_people(rest)]
        yield message.get("role") or message.get("type", "item_reference"), "\n".join(line for line in lines if line)


def conversation(exchange: Exchange) -> Iterator[tuple[str, str]]:
    yield from request_parts(exchange)
    if (reply := exchange.reply) is None:
        yield "error", exchange.response_text or exchange.detail or ""
        return
    if reply.thinking:
        yield "thinking", reply.thinking
    if reply.text or not reply.tool_calls:
        yield "reply", reply.text
    for call in reply.tool_calls:
        yield f"calls {call.name}", call.raw_arguments
    if reply.logprobs:
        yield ("log-probabilities", ", ".join(f"{token!r} {p:.2f}" for token, p in reversed(reply.logprobs.items())))


def _content(content: str | list[Json] | None) -> str:
    if not isinstance(content, list):
        return content or ""
    return "".join(block["text"] if "text" in block else f"\n{json_for_people(block)}\n" for block in content)


def json_for_people(value: Any) -> str:
    """With the size of a picture in place of its bytes."""
    return _PICTURE.sub(lambda data: f"({len(data[0]) * 3 // 4:,} bytes)", json.dumps(value, ensure_ascii=False))


def run_document(run: RunInfo) -> dict[str, Any]:
    fields = ("id", "status", "outcome", "error", "label", "source_id", "attempt", "parent_id", "created_at")
    return {name: getattr(run, name) for name in fields} | {
        "full_cost_usd": run.full_cost,
        "branch_of_exchange": run.branch_exchange_id,
    }


def summary_document(summary: RunSummary) -> dict[str, Any]:
    return run_document(summary.run) | spend_document(summary.spend) | {"workflow": summary.workflow}


def trace_document(trace: Trace, *, brief: bool) -> dict[str, Any]:
    return {
        **run_document(trace.run),
        **spend_document(trace.spend),
        "workflow": trace.config.workflow,
        "config_hash": trace.config.hash,
        "settings": trace.config.settings,
        "origin": trace.origin,
        "output": trace.output,
        "cost_by_step": trace.cost_by_step,
        "exchanges": [_exchange_document(exchange, brief) for exchange in trace.exchanges],
        "attempts": trace.attempts,
        "observations": trace.observations,
        "children": [child.id for child in trace.children],
    }


def _exchange_document(exchange: Exchange, brief: bool) -> dict[str, Any]:
    fields = (
        *("id", "step", "model", "outcome", "detail", "cost_usd", "reused", "replaced", "full_cost_usd"),
        *("input_tokens", "cached_tokens", "output_tokens", "seconds", "endpoint", "api_version"),
    )
    document = {name: getattr(exchange, name) for name in fields}
    if brief:
        return document
    reply, response = exchange.reply, exchange.response_text
    bodies = {"request": exchange.request, "response": parse_response(response) if reply and response else response}
    return document | {"text": reply and reply.text} | bodies
