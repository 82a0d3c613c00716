"""How an investigator works: it reads traces a page at a time with two tools, and then gives a report."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from assay.engine.lab import Lab
from assay.engine.workflows.prompts import Prompt
from assay.engine.workflows.tools import FunctionTool, ToolError, ToolLoop
from assay.engine.workflows.workflow import Forecast, Run
from assay.errors import unknown_name
from assay.iterate.detectors import Flag
from assay.llm.messages import Message, Reply, Request, Text, Tool
from assay.llm.models import Model

T = TypeVar("T")

_MOST_TURNS = 8
_TYPICAL_TURNS = 4
_MOST_STEPS_NAMED = 40
_MOST_HITS = 8
_MOST_CHARACTERS = 60_000  # For the overview and all that is read. A smaller context gets one for each token.
_PAGES_OF_OVERVIEW, _PAGES_OF_READING = 2, 6
_AROUND_A_HIT = 120


class InvestigatorInput(BaseModel):
    """One run. Nothing here says who wrote a text, so an investigator has no source to leak to a judge."""

    run_id: str
    flags: list[Flag] = []
    result: str = ""
    judgment: dict[str, str] = {}
    refuted: list[str] = []


# The names of these two are in the tools' schemas.
class _Read(BaseModel):
    step: str
    part: Literal["instructions", "input", "reply"]
    page: int = Field(1, ge=1)


class _Search(BaseModel):
    text: str = Field(min_length=1)


class Investigation(ToolLoop, Generic[T]):
    """`steps` has the parts of each step that can be read. The prompt is given `readings` and `may_read`."""

    def __init__(self, run: Run, model: Model, prompt: Prompt[T], steps: Mapping[str, Mapping[str, str]]) -> None:
        read = Tool("read", "One page of a step's instructions, input or reply.", _Read.model_json_schema())
        search = Tool(
            "search", "The steps in which some exact text occurs, in any letter case.", _Search.model_json_schema()
        )
        if 0 < len(steps) <= _MOST_STEPS_NAMED:
            read.input_schema["properties"]["step"]["enum"] = list(steps)
        # What the tools say follows from the traces alone, so the requests that carry it are record enough.
        tools = [FunctionTool(read, _Read, self._read, False), FunctionTool(search, _Search, self._search, False)]
        super().__init__(run, model, tools, max_turns=_MOST_TURNS)
        # Only a stated context: a published one can change, and the requests must not change with it.
        context = Lab.of(run).catalog.resolve(model).settings.context
        self._room = min(_MOST_CHARACTERS, context or _MOST_CHARACTERS)
        self._page = self._room // (_PAGES_OF_OVERVIEW + _PAGES_OF_READING)
        self.overview_size = _PAGES_OF_OVERVIEW * self._page
        self._prompt, self._steps = prompt, steps
        self._readings: list[str] = []

    async def report(self, overview: dict[str, Any]) -> T:
        reply = await self.run.optional(self.ask(self._prompt.request(overview | {"readings": [], "may_read": True})))
        if reply and not reply.tool_calls:
            return self._prompt.parse(reply.text)
        # A new conversation, since taking the tools out of the old one would void its signed thinking.
        values = overview | {"readings": self._readings, "may_read": False}
        return await self.run.ask("report", self.model, self._prompt, **values)

    async def send(self, request: Request) -> Reply:
        def calls_or_report(reply: Reply) -> Reply:
            if not reply.tool_calls:
                self._prompt.parse(reply.text)  # So that a report which cannot be read is recorded as malformed.
            return reply

        return await self.run.send(f"turn-{self.turn}", self.model, request, parse=calls_or_report)

    async def respond(self, request: Request, reply: Reply) -> Request | None:
        results = await self.results(reply)
        new = [text for text in dict.fromkeys(result.content for result in results) if text not in self._readings]
        for text in new:
            if len("".join([*self._readings, text])) <= self._room - self.overview_size:
                self._readings.append(text)
        if not new or new[-1] not in self._readings:  # It has reported, is repeating itself, or has no room left.
            return None
        earlier = (  # The cache mark moves to the end each time, as a provider allows only a few.
            replace(message, parts=tuple(replace(p, cache=False) if isinstance(p, Text) else p for p in message.parts))
            for message in request.messages
        )
        answer = Message.user(*results, Text(f"Turns left: {_MOST_TURNS - self.turn}.", cache=True))
        return replace(request, messages=(*earlier, reply.message, answer))

    def out_of_turns(self, reply: Reply) -> Reply:
        return reply

    def _read(self, wanted: _Read) -> str:
        if wanted.step not in self._steps:
            raise ToolError(str(unknown_name("step", wanted.step, self._steps)))
        text = self._steps[wanted.step][wanted.part]
        pages = [text[start : start + self._page] for start in range(0, len(text), self._page)] or ["(empty)"]
        if wanted.page > len(pages):
            raise ToolError(f"Its last page is {len(pages)}.")
        return f"{wanted.step}, {wanted.part}, page {wanted.page} of {len(pages)}:\n{pages[wanted.page - 1]}"

    def _search(self, sought: _Search) -> str:
        hits = []
        for step, parts in self._steps.items():
            for part, text in parts.items():
                if (at := text.lower().find(sought.text.lower())) >= 0:
                    around = text[max(0, at - _AROUND_A_HIT) : at + len(sought.text) + _AROUND_A_HIT]
                    hits.append(f"{step}, {part}, page {at // self._page + 1}: {' '.join(around.split())}")
        return "\n".join([f"Found in {len(hits)} places.", *hits[:_MOST_HITS]])[: self._page]


def shortened(text: str, length: int) -> str:
    """The middle goes, since an answer often comes last."""
    return text if len(text) <= length else f"{text[: length // 2]} […] {text[-length // 2 :]}"


def investigation_forecast(model: Model, prompt: Prompt[Any]) -> list[Forecast]:
    read = [prompt.own_words + 1200 * turn for turn in range(1, _TYPICAL_TURNS + 1)]
    return [*(Forecast(model, words, 50) for words in read[:-1]), Forecast(model, read[-1], 700)]
