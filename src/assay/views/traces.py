"""The list of runs, and one run's trace."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from assay.engine.journal.calls import CallState
from assay.engine.journal.runs import RunInfo
from assay.engine.journal.traces import Attempt, Exchange, RunSummary, Trace
from assay.llm.formats.openai import embedding_inputs
from assay.llm.formats.responses import items_in
from assay.llm.messages import Json
from assay.llm.wire import parse_response
from assay.money import dollars
from assay.text import counted
from assay.views.bills import paid, spend_document
from assay.views.output import Output

_MOST_OBSERVATIONS = 12
_CONVERSATION = {"model", "system", "instructions", "messages", "input", "tools", "stream", "stream_options"}

_PICTURE = re.compile(r'(?:(?<=;base64,)|(?<="data": "))[A-Za-z0-9+/]{200,}=*')


def show_runs(output: Output, runs: Sequence[RunSummary]) -> None:
    if output.json:
        output.document([run_document(one.run) | spend_document(one.spend) for one in runs])
    elif not runs:
        output.say("No runs. `assay versus run PATH --model M` makes some.")
    else:
        rows = [
            (
                one.run.id[:8],
                f"{one.run.created_at.astimezone():%Y-%m-%d %H:%M}" if one.run.created_at else "",
                _state(one.run),
                dollars(one.spend.known) + "+?" if one.spend.unknown_requests else dollars(one.spend.cost),
                one.run.label,
            )
            for one in runs
        ]
        output.table(["run", "started", "status", ">paid", "what"], rows)


def show_trace(output: Output, trace: Trace, *, brief: bool, raw: bool) -> None:
    if output.json:
        output.document(_trace_document(trace, brief))
        return
    run = trace.run
    output.say(f"Run {run.id}: {run.label}", "bold")
    output.say(" ".join([trace.config.workflow, *(f"{knob}={value}" for knob, value in trace.config.knobs.items())]))
    if trace.origin:
        output.say(_origin(trace.origin), "dim")
    saved = run.full_cost is not None and run.full_cost != trace.cost_usd
    in_full = f" ({dollars(run.full_cost)} with nothing reused, cached or batched)" * saved
    output.say(f"{_state(run)}; {paid(trace.spend)}{in_full}")
    if run.error:
        output.say(run.error, "red")
    output.say()
    _show_steps(output, trace)
    for exchange in () if brief else trace.exchanges:
        output.say(f"\n━━ {exchange.step} · {exchange.id[:8]} · {exchange.author} · {exchange.outcome} ━━", "bold")
        for heading, text in _bodies(exchange) if raw else conversation(exchange):
            output.say(f"── {heading}", "dim")
            output.say(text)


def _show_steps(output: Output, trace: Trace) -> None:
    rows = [
        (
            one.id[:8],
            one.step,
            one.author,
            one.outcome,
            *("–" if count is None else f"{count:,}" for count in (one.input_tokens, one.output_tokens)),
            "–" if one.seconds is None else f"{one.seconds:.1f}",
            "from the fork" if one.replaced else "reused" if one.reused else dollars(one.cost_usd),
        )
        for one in trace.exchanges
    ]
    if rows:
        output.table(["exchange", "step", "model", "outcome", ">tokens in", ">out", ">seconds", ">paid"], rows)
    if 1 < len(trace.cost_by_step) < len(trace.exchanges):
        output.say("By step: " + ", ".join(f"{step} {dollars(cost)}" for step, cost in trace.cost_by_step.items()))
    for exchange in trace.exchanges:
        if exchange.detail:
            output.say(f"{exchange.step}: {exchange.detail}", "yellow")
    for attempt in trace.attempts:
        output.say(f"{attempt.step}: {_attempt(attempt)}", "yellow")
    if (unlisted := len(trace.observations) - _MOST_OBSERVATIONS) > 0:
        output.say(f"{counted(len(trace.observations), 'step')} recorded what they read; --json has them.", "dim")
    for step, value in () if unlisted > 0 else trace.observations.items():
        output.say(f"{step}: recorded {json.dumps(value, ensure_ascii=False)[:200]}")
    for child in trace.children:
        output.say(f"Child run {child.id[:8]}: {child.label}, {_state(child)}")


def _origin(origin: Json) -> str:
    facts = [f"{name.replace('_', ' ')} {value}" for name, value in origin.items() if name != "settings"]
    for name, setting in origin.get("settings", {}).items():
        place = f" ({setting['from']})" * (setting["from"] != "default")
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
        lines = [_content(message.get("content")), rest and _as_json(rest)]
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
    return "".join(block["text"] if "text" in block else f"\n{_as_json(block)}\n" for block in content)


def _as_json(value: Json) -> str:
    """With the size of a picture in place of its bytes."""
    return _PICTURE.sub(lambda data: f"({len(data[0]) * 3 // 4:,} bytes)", json.dumps(value, ensure_ascii=False))


def _state(run: RunInfo) -> str:
    return f"{run.status} ({run.outcome})" if run.outcome not in {None, "complete"} else str(run.status)


def run_document(run: RunInfo) -> dict[str, Any]:
    fields = ("id", "status", "outcome", "error", "label", "source_id", "attempt", "parent_id", "created_at")
    return {name: getattr(run, name) for name in fields} | {
        "full_cost_usd": run.full_cost,
        "branch_of_exchange": run.branch_exchange_id,
    }


def _trace_document(trace: Trace, brief: bool) -> dict[str, Any]:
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
