"""A recorded run, as detectors and investigators look at it."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from assay.engine.journal.traces import Exchange, Trace
from assay.engine.lab import Lab
from assay.llm.messages import Message, Request, Text, ToolCall, ToolResult
from assay.llm.wire import RecordedRequest, read_request
from assay.versus.judges.judge import BlindPair
from assay.versus.openings import Opening

CLOSER = "closer"

# Where a step's name is not the word that its knobs start with.
_STAGES = {
    "draft": "drafter",
    "edit": "editor",
    "plan": "planner",
    "scout": "scout_pass",
    "select": "selector",
    "facts": "fact_fetch",
    "pick": "verdict",
}


def stage_of(step: str) -> str:
    """`critic` for `round-2/critic-1`."""
    parts = step.split("/")
    name = re.sub(r"-\d+$", "", parts[-1])
    return CLOSER if CLOSER in parts else _STAGES.get(name, name)


def is_research(step: str) -> bool:
    """Whether the step is inside an orchestrator, which research questions share with versus."""
    return "research" in step.split("/")


def reply_text(exchange: Exchange) -> str:
    return written_out(exchange.reply.message) if exchange.reply else ""


def written_out(message: Message) -> str:
    """Its text, with its tool calls and their results."""
    pieces = []
    for part in message.parts:
        match part:
            case Text(text):
                pieces.append(text)
            case ToolCall(_, name, arguments):
                pieces.append(f"\n{name}({arguments})\n")
            case ToolResult(_, content):
                pieces.append(f"\n{content}\n")
    return "".join(pieces).strip()


@dataclass(frozen=True, eq=False)
class Specimen:
    trace: Trace
    name: str = ""
    """The variant that it is a run of."""
    _read: dict[str, RecordedRequest] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, lab: Lab, run_id: str, name: str = "") -> "Specimen":
        return cls(lab.trace(run_id), name)

    @property
    def id(self) -> str:
        return self.trace.run.id

    @cached_property
    def steps(self) -> dict[str, Exchange]:
        """Each step's last exchange: an error that was tried again with success is no part of the result."""
        return {exchange.step: exchange for exchange in self.trace.exchanges}

    @cached_property
    def opening(self) -> Opening | None:
        """What it was given, if it is a writer."""
        return Opening(**self.trace.input) if self._took(Opening) else None

    @cached_property
    def pair(self) -> BlindPair | None:
        """What it was given, if it is a judge."""
        return BlindPair(**self.trace.input) if self._took(BlindPair) else None

    @property
    def dimension(self) -> str | None:
        return self.trace.subject.get("dimension")

    @property
    def researches(self) -> bool:
        return any(map(is_research, self.steps))

    def at(self, stage: str) -> list[Exchange]:
        """A closer may first look around, under other instructions than those that its knob sets."""
        found = [one for step, one in self.steps.items() if stage_of(step) == stage and not is_research(step)]
        return [one for one in found if self.request(one).system == self.request(found[-1]).system]

    def recorded(self, exchange: Exchange) -> RecordedRequest:
        if exchange.id not in self._read:
            self._read[exchange.id] = read_request(exchange.wire, exchange.request, exchange.hints)
        return self._read[exchange.id]

    def request(self, exchange: Exchange) -> Request:
        return self.recorded(exchange).request

    def parts(self, exchange: Exchange) -> dict[str, str]:
        """All that can be read, and so quoted, of an exchange."""
        request = self.request(exchange)
        return {
            "instructions": request.system,
            "input": "\n\n".join(map(written_out, request.messages)),
            "reply": reply_text(exchange) or exchange.detail or "",
        }

    def _took(self, kind: type[Opening | BlindPair]) -> bool:
        return isinstance(self.trace.input, dict) and self.trace.input.keys() == kind.model_fields.keys()
