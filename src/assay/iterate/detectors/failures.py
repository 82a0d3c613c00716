"""Steps that gave nothing usable, and tools that were misused."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from assay.engine.journal.runs import Status
from assay.engine.journal.traces import Exchange
from assay.engine.workflows.tags import tagged
from assay.iterate.detectors.flags import Flag, Kind
from assay.iterate.specimens import Specimen, reply_text
from assay.iterate.wording import end_of, start_of
from assay.llm.messages import Outcome, ToolCall, ToolResult

_CALLS_IN_A_LOOP = 3
_EXCEPTION = re.compile(r"(\S+: )?[A-Z]\w+: ")  # Its class, perhaps after the step that raised it.
_SIGNS_OF_OVERFLOW = ("the context of", "context length", "context window", "context size", "prompt is too long")


def bad_replies(specimen: Specimen) -> Iterator[Flag]:
    for exchange in specimen.steps.values():
        text, tag = reply_text(exchange), exchange.hints.get("tag")
        if exchange.outcome is not Outcome.COMPLETE:
            kind, what = _what_happened(exchange, text)
            yield Flag.on(exchange, kind, what, end_of(text) or start_of(exchange.detail or ""), wasted=True)
        elif tag and exchange.reply and not exchange.reply.tool_calls and tagged(text, tag) is None:
            problem = f"The reply has no <{tag}> block, so all of it was taken as the answer."
            yield Flag.on(exchange, Kind.MISSING_TAGS, problem, start_of(text))


def failed_run(specimen: Specimen) -> Iterator[Flag]:
    """A failure that no exchange accounts for."""
    run = specimen.trace.run
    error = run.error or ""
    bad_steps = (step for step, exchange in specimen.steps.items() if exchange.outcome is not Outcome.COMPLETE)
    if run.status is Status.FAILED and not any(error.startswith(f"{step}: ") for step in bad_steps):
        kinds = {Outcome.ERROR: Kind.CRASH if _EXCEPTION.match(error) else Kind.ERROR, Outcome.REFUSED: Kind.REFUSAL}
        yield Flag(kinds.get(run.outcome or Outcome.ERROR, Kind.UNPARSED_OUTPUT), f"The run failed: {error}")


def tool_errors(specimen: Specimen) -> Iterator[Flag]:
    for exchange in specimen.steps.values():
        # Earlier messages were the last of an earlier request.
        last_turn = specimen.request(exchange).messages[-1:]
        results = (part for turn in last_turn for part in turn.parts if isinstance(part, ToolResult))
        if errors := [result.content for result in results if result.is_error or result.content.startswith("Error:")]:
            yield Flag.on(exchange, Kind.TOOL_ERROR, "A tool call came back as an error.", start_of(errors[0]))


def tool_loops(specimen: Specimen) -> Iterator[Flag]:
    for exchange in specimen.steps.values():
        before = Counter(_meaning(call) for turn in specimen.request(exchange).messages for call in turn.tool_calls)
        for call in exchange.reply.tool_calls if exchange.reply else ():
            before[_meaning(call)] += 1
            if before[_meaning(call)] == _CALLS_IN_A_LOOP:
                problem = f"{call.name} was called {_CALLS_IN_A_LOOP} times with the same arguments."
                yield Flag.on(exchange, Kind.TOOL_LOOP, problem, start_of(f"{call.name}({call.raw_arguments})"))


def _what_happened(exchange: Exchange, text: str) -> tuple[Kind, str]:
    detail = (exchange.detail or "").rstrip(".")
    if "cut the prompt" in detail or any(sign in detail.lower() for sign in _SIGNS_OF_OVERFLOW):
        return Kind.CONTEXT_OVERFLOW, f"The request does not fit the model: {detail}."
    match exchange.outcome:
        case Outcome.TRUNCATED:
            return Kind.TRUNCATION, f"The reply was cut off: {detail}."
        case Outcome.REFUSED:
            return Kind.REFUSAL, f"The model refused: {detail}."
        case Outcome.ERROR:
            return Kind.ERROR, f"No reply came: {detail}."
    if not text or detail.endswith("is empty"):
        return Kind.EMPTY_OUTPUT, "The answer is empty."
    return Kind.UNPARSED_OUTPUT, f"The reply could not be read: {detail}."


def _meaning(call: ToolCall) -> tuple[str, str]:
    return call.name, call.raw_arguments if call.arguments is None else json.dumps(call.arguments, sort_keys=True)
