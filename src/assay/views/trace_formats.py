"""A run's trace in two standard forms: Harbor's ATIF, and OpenTelemetry's OTLP in its JSON encoding."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from assay.engine.journal.traces import Exchange, Trace
from assay.errors import UsageError
from assay.hashing import digest
from assay.llm.messages import Json, Message, Outcome, Request, Text, ToolCall, ToolResult, given
from assay.llm.wire import read_request

_INTERNAL, _CLIENT = 1, 3
_FAILED = 2


def as_atif(trace: Trace) -> Json:
    """Each exchange is an agent's step, after whatever its request says that no earlier one did."""
    if not trace.exchanges:
        raise UsageError(f"The run {trace.run.id[:8]} called no model, and ATIF needs at least one step.")
    steps: list[Json] = []
    system = ""
    unanswered: list[tuple[list[tuple[str, Json]], Json]] = []
    for exchange in trace.exchanges:
        request = _request(exchange)
        if request.system and request.system != system:
            steps.append({"source": "system", "message": (system := request.system)})
        last = max((at for at, message in enumerate(request.messages) if message.role == "assistant"), default=-1)
        new = request.messages[last + 1 :]
        # Calls are known by what they ask for, since the gateway gives a program ids of its own.
        made = request.messages[last].tool_calls if last >= 0 else ()
        if step := next((step for calls, step in reversed(unanswered) if calls == _asked(made)), None):
            unanswered = [pair for pair in unanswered if pair[1] is not step]
            ids = {call.id: ours["tool_call_id"] for call, ours in zip(made, step["tool_calls"], strict=True)}
            results = (part for message in new for part in message.parts if isinstance(part, ToolResult))
            found = [given(source_call_id=ids.get(result.call_id), content=result.content) for result in results]
            step["observation"] = {"results": found}
        steps += [{"source": "user", "message": message.text} for message in new if message.text]
        steps.append(_agent_step(exchange))
        if exchange.reply and exchange.reply.tool_calls:
            unanswered.append((_asked(exchange.reply.tool_calls), steps[-1]))
    metrics = [_metrics(exchange) for exchange in trace.exchanges if exchange.reply]
    totals = {name: _sum(one[name] for one in metrics) for name in _metrics(trace.exchanges[0])}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": trace.run.id,
        "agent": {"name": trace.config.workflow, "version": trace.config.hash[:8]},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": given(**{f"total_{name}": value for name, value in totals.items()}, total_steps=len(steps)),
    }


def as_otlp(trace: Trace) -> Json:
    """One span for the run, and one inside it for each exchange, by the conventions for generative AI."""
    trace_id, root_id = digest(trace.run.id)[:32], digest(trace.run.id, "span")[:16]
    spans = [_span(exchange) | {"traceId": trace_id, "parentSpanId": root_id} for exchange in trace.exchanges]
    created = _nanoseconds(trace.run.created_at.timestamp() if trace.run.created_at else 0)
    about = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": trace.config.workflow}
    root = {
        "traceId": trace_id,
        "spanId": root_id,
        "name": f"invoke_agent {trace.config.workflow}",
        "kind": _INTERNAL,
        "startTimeUnixNano": min((span["startTimeUnixNano"] for span in spans), key=int, default=created),
        "endTimeUnixNano": max((span["endTimeUnixNano"] for span in spans), key=int, default=created),
        "attributes": _attributes({**about, "gen_ai.provider.name": "assay", "assay.run_id": trace.run.id}),
        "status": {"code": _FAILED, "message": trace.run.error} if trace.run.error else {},
    }
    resource = {"attributes": _attributes({"service.name": "assay"})}
    scope = {"scope": {"name": "assay"}, "spans": [root, *spans]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}


TRACE_FORMATS: dict[str, Callable[[Trace], Json]] = {"atif": as_atif, "otlp": as_otlp}


def _request(exchange: Exchange) -> Request:
    return read_request(exchange.wire, exchange.request, exchange.hints).request


def _asked(calls: Iterable[ToolCall]) -> list[tuple[str, Json]]:
    return [(call.name, call.arguments or {}) for call in calls]


def _agent_step(exchange: Exchange) -> Json:
    reply = exchange.reply
    calls = [
        {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments or {}}
        for call in (reply.tool_calls if reply else ())
    ]
    return given(
        source="agent",
        timestamp=exchange.sent_at.isoformat(),
        model_name=exchange.model,
        message=reply.text if reply else "",
        tool_calls=calls or None,
        metrics=given(**_metrics(exchange)),
        extra=given(step=exchange.step, outcome=exchange.outcome.value, detail=exchange.detail, reused=exchange.reused),
    )


def _metrics(exchange: Exchange) -> Json:
    return {
        "prompt_tokens": exchange.input_tokens,
        "completion_tokens": exchange.output_tokens,
        "cached_tokens": exchange.cached_tokens,
        "cost_usd": None if exchange.cost_usd is None else float(exchange.cost_usd),
    }


def _sum(values: Iterable[Any]) -> Any:
    """None if any is unknown."""
    known = list(values)
    return None if None in known else sum(known)


def _span(exchange: Exchange) -> Json:
    request, reply, sent = _request(exchange), exchange.reply, exchange.sent_at.timestamp()
    operation = "embeddings" if exchange.wire == "embeddings" else "chat"
    conventional = {
        "operation.name": operation,
        "provider.name": "anthropic" if exchange.wire == "anthropic" else "openai",
        "request.model": exchange.model,
        "usage.input_tokens": exchange.input_tokens,
        "usage.output_tokens": exchange.output_tokens,
        "usage.cache_read.input_tokens": exchange.cached_tokens,
        "system_instructions": json.dumps([{"type": "text", "content": request.system}]) if request.system else None,
        "input.messages": json.dumps([_message(message) for message in request.messages]),
        "output.messages": reply and json.dumps([_message(reply.message) | {"finish_reason": reply.outcome.value}]),
    }
    ours = {"assay.step": exchange.step, "assay.cost_usd": _metrics(exchange)["cost_usd"]}
    return {
        "spanId": digest(exchange.id)[:16],
        "name": f"{operation} {exchange.model}",
        "kind": _CLIENT,
        "startTimeUnixNano": _nanoseconds(sent),
        "endTimeUnixNano": _nanoseconds(sent + (exchange.seconds or 0)),
        "attributes": _attributes({f"gen_ai.{name}": value for name, value in conventional.items()} | ours),
        "status": {"code": _FAILED, "message": exchange.detail or ""} if exchange.outcome is Outcome.ERROR else {},
    }


def _message(message: Message) -> Json:
    parts: list[Json] = []
    for part in message.parts:
        if isinstance(part, Text):
            parts.append({"type": "text", "content": part.text})
        elif isinstance(part, ToolCall):
            parts.append({"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments})
        elif isinstance(part, ToolResult):
            parts.append({"type": "tool_call_response", "id": part.call_id, "response": part.content})
    return {"role": message.role, "parts": parts}


def _attributes(values: Json) -> list[Json]:
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in given(**values).items()]


def _nanoseconds(seconds: float) -> str:
    return str(round(seconds * 1_000_000) * 1000)
