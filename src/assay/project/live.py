"""A few small requests that show whether a real provider behaves as assay expects."""

import json
import uuid
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from pydantic import BaseModel

from assay.engine.failures import BadReply, StepFailed
from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.prompts import Prompt
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.llm.messages import Json, Message, Outcome, Request, Text, Tool, ToolResult
from assay.llm.models import Model
from assay.llm.wire import WireRequest
from assay.money import total
from assay.project.doctor import Finding, State

_WORDS = 3_000  # As long an answer as real commands allow for, so that the limit that they send is tried.
_LIKELY_TOKENS = 150  # Thinking included: the questions are easy.
_CAP_FOR_EACH_MODEL = 0.5
_TOO_FEW_TOKENS = 16
_CACHED_LINES = 450  # Over 4,096 tokens, the least that some models cache.
_LOOK_UP = Tool(
    "look_up",
    "Get the number of a room.",
    {"type": "object", "properties": {"room": {"type": "string"}}, "required": ["room"]},
)


class LiveResult(BaseModel):
    name: str
    state: State
    detail: str


class _Sum(BaseModel):
    total: int


class LiveCheck(Workflow[str, list[LiveResult]]):
    """Its input is new each time and is in each request, so that neither the journal nor a cache can answer."""

    replayable: ClassVar[bool] = False

    model: Model

    def forecast(self, _: str) -> list[Forecast]:
        brief = self.model.model_copy(update={"max_tokens": _LIKELY_TOKENS})
        return [Forecast(brief, words, 20) for words in (20, 100, 120, 50, 20, *[8 * _CACHED_LINES] * 2)]

    async def execute(self, run: Run, mark: str) -> list[LiveResult]:
        first = await _tried("reply", self._reply(run, mark))
        if first.state == "problem":
            return [first]
        checks = {"tools": self._tools, "schema": self._schema, "truncation": self._truncation, "cache": self._cache}
        return [first, *await run.gather(_tried(name, check(run, mark)) for name, check in checks.items())]

    async def _reply(self, run: Run, mark: str) -> Finding:
        reply = await run.send("reply", self.model, _asking(mark, "Say hello."))
        if reply.usage is None:
            return "problem", "it counts no tokens, so nothing can be priced"
        counts = f"{reply.usage.input} tokens in, {reply.usage.output} out"
        priced = Lab.of(run).catalog.resolve(self.model).price
        return ("ok", counts) if priced else ("note", f"{counts}; its price is unknown")

    async def _tools(self, run: Run, mark: str) -> Finding:
        request = replace(_asking(mark, "Look up the library's number, and tell me it."), tools=(_LOOK_UP,), cache=True)
        asked = await run.send("tools/call", self.model, request)
        if not asked.tool_calls:
            return "problem", "it called no tool"
        results = Message.user(*(ToolResult(call.id, "Room 731") for call in asked.tool_calls))
        after = replace(request, messages=(*request.messages, asked.message, results))
        told = await run.send("tools/result", self.model, after)
        return ("ok", "it called one and used the result") if "731" in told.text else ("note", "it ignored the result")

    async def _schema(self, run: Run, mark: str) -> Finding:
        prompt = Prompt("({{ mark }}) Give the total of 20 and 22, in JSON.", words=_WORDS).returning(_Sum)
        return "ok", json.dumps((await run.ask("schema", self.model, prompt, mark=mark)).model_dump())

    async def _truncation(self, run: Run, mark: str) -> Finding:
        short = self.model.model_copy(update={"max_tokens": _TOO_FEW_TOKENS})
        try:
            reply = await run.send("truncation", short, _asking(mark, "Count from 1 to 200."))
        except BadReply as bad:
            if bad.outcome is Outcome.TRUNCATED:
                return "ok", "one reply was cut off on purpose, and says so"
            raise
        if reply.usage and reply.usage.output < _TOO_FEW_TOKENS:
            return "note", f"the model stopped by itself after {reply.usage.output} tokens, so nothing was cut off"
        return "problem", f"a reply held to {_TOO_FEW_TOKENS} tokens was reported as complete"

    async def _cache(self, run: Run, mark: str) -> Finding:
        shared = Text(mark + "".join(f"\nShelf {n} holds {n * 7} books on rivers." for n in range(_CACHED_LINES)), True)
        for shelf in (3, 4):
            request = Request((Message.user(shared, f"\nHow many books are on shelf {shelf}?"),), words=_WORDS)
            usage = (await run.send(f"cache/{shelf}", self.model, request)).usage
        if usage and usage.cache_read:
            return "ok", f"{usage.cache_read:,} of {usage.input:,} tokens were read from it"
        return "note", "a repeated prompt was not read from a cache"


def check_job(model: Model) -> Job:
    return Job(LiveCheck(model=model), uuid.uuid4().hex[:8], label=str(model))


def default_cap(lab: Lab, jobs: Sequence[Job]) -> float | None:
    """It leaves room for two requests' worst case, as a model may think at length. None if a price is unknown."""
    longest = _asking("", "word " * 8 * _CACHED_LINES)
    room = total(WireRequest.of(target, longest).worst_case for target in lab.plan(jobs).targets)
    return None if room is None else round(_CAP_FOR_EACH_MODEL * len(jobs) + 2 * float(room), 2)


def results_of(lab: Lab, jobs: Sequence[Job]) -> Iterator[Json]:
    """Each check of the jobs that are done, with its model."""
    for job, result in zip(jobs, lab.results(lab.plan(jobs)), strict=True):
        yield from ({"model": job.label, **check.model_dump()} for check in result.output or ())


def _asking(mark: str, text: str) -> Request:
    return Request((Message.user(f"({mark}) {text}"),), system="Answer briefly.", words=_WORDS)


async def _tried(name: str, check: Awaitable[Finding]) -> LiveResult:
    try:
        state, detail = await check
    except (BadReply, StepFailed) as failure:
        state, detail = "problem", failure.detail
    return LiveResult(name=name, state=state, detail=detail)
