"""Deciding a reply's outcome: the provider's word first, then the request's demands, then the parser's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from assay.engine.calls import Call
from assay.engine.failures import Malformed
from assay.llm.messages import Outcome, Reply, Request, tokens_in
from assay.llm.schemas import violation
from assay.llm.wire import WireRequest, read_reply

_SMALLEST_CONTEXT = 2048
_SIGNED = ("model", "system", "tools", "messages")


@dataclass(frozen=True)
class Reading:
    reply: Reply
    outcome: Outcome
    detail: str | None = None
    """Why the outcome is not complete or, if it is, a warning."""
    value: Any = None


def read(sent: WireRequest, call: Call, parse: Callable[[Reply], Any]) -> Reading:
    assert call.response is not None
    wire, body = call.answers or (call.wire or sent.wire, sent.body)
    reply = read_reply(wire, body, call.response)
    if any(body.get(name) != sent.body.get(name) for name in _SIGNED):
        # A fork's thinking is signed for the fork's prompt, and would be rejected in a later turn of this one.
        reply = replace(reply, message=replace(reply.message.without_thinking(), source=None))
    elif source := reply.message.source:
        source = replace(source, endpoint=sent.target.provider.endpoint, conversation=sent.conversation)
        reply = replace(reply, message=replace(reply.message, source=source))
    if reply.outcome is not Outcome.COMPLETE:
        return Reading(reply, reply.outcome, reply.detail)
    warning, certain = (None, False) if call.answers else _lost_prompt(sent.request, reply)
    if certain:
        return Reading(reply, Outcome.TRUNCATED, warning)
    try:
        _check_demands(sent.request, reply)
        return Reading(reply, Outcome.COMPLETE, warning, parse(reply))
    except Malformed as error:
        return Reading(reply, error.outcome, str(error))


def _check_demands(request: Request, reply: Reply) -> None:
    if request.must_call and not reply.tool_calls:
        raise Malformed("the reply calls no tool")
    if request.schema and not reply.tool_calls and (problem := violation(reply.text, request.schema)):
        raise Malformed(problem)
    if request.top_logprobs and not reply.logprobs:
        raise Malformed("the server gave no log-probabilities")


def _lost_prompt(request: Request, reply: Reply) -> tuple[str | None, bool]:
    """Ollama cuts a long prompt without a word. The only sign is that it counts too few tokens."""
    text, counted = request.text, reply.usage.input if reply.usage else 0
    if counted > text.count(" ") + text.count("\n"):  # The usual case, seen without splitting a long text.
        return None, False
    words = len(text.split())
    if words < _SMALLEST_CONTEXT or not 0 < counted < 0.8 * words:
        return None, False
    at_a_context_size = counted > _SMALLEST_CONTEXT - 16 and min(counted % 1024, -counted % 1024) < 16
    verb = "cut" if at_a_context_size else "may have cut"
    sizes = f"it counted {counted:,} tokens of about {tokens_in(words):,}"
    return f"the server {verb} the prompt: {sizes}. Give it a larger context", at_a_context_size
