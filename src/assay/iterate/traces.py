"""A recorded run as the steps of an iterate read it, and how to tell that two runs hold the same thing.

A run's id changes with its workflow's code. If its requests do not, the new run is a replay of the old one, with
every reply reused. Nothing that an iterate pays for may depend on which of the two it was given.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, select

from assay.engine.journal.tables import configs, runs
from assay.engine.journal.traces import Exchange, Trace
from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Workflow
from assay.errors import UsageError
from assay.hashing import digest
from assay.llm.messages import Message, Request, Text, ToolCall, ToolResult
from assay.llm.wire import RecordedRequest, read_request
from assay.store.sql import rows_with

_CONTENTS = select(
    *(runs.c.id, configs.c.settings_hash, configs.c.reference, runs.c.input, runs.c.trace_hash),
    *(runs.c.status, runs.c.error, runs.c.flaws, runs.c.output),
).join_from(runs, configs)


class CandidateRole(NamedTuple):
    """A kind of candidate, such as writers. Roles take the forks by turns, and go through each step by `rank`."""

    rank: int
    name: str
    step: str
    """The name of the step in which a sweep runs these candidates."""
    figure: Literal["gain", "win_rate", "accuracy_gain"]
    """How the punch list states a difference from the baseline."""
    least_points: int
    """A sweep is given up once it has ruled out a gain of so many points of that figure."""

    def stated(self, gain: float) -> float:
        """A mean difference from the baseline, as that figure."""
        return (1 + gain) / 2 if self.figure == "win_rate" else gain


CANDIDATES = CandidateRole(0, "candidates", "run", "gain", 5)


@dataclass(eq=False)
class TracedRun:
    """A run's trace, and what the task says of the run."""

    trace: Trace
    role: CandidateRole = CANDIDATES
    name: str = ""
    """The variant or candidate that it is a run of."""
    dimension: str | None = None
    """What it is scored on: a rubric, or an eval."""
    score: float | None = None
    feedback: str = ""
    """What an investigator is told of that score."""
    judgment: dict[str, str] = field(default_factory=dict)
    """If a judge gave it: the rubric, the rival text and the reasons."""
    to_investigate: bool = False
    is_baseline: bool = False
    """Whether a change found in another variant's run on the same input is made to this one."""
    content_hash: str = ""
    """Once it is to be investigated: a hash that is equal for the run and its replays, to name a step by."""
    remarks: list[str] | None = None
    """Its investigator's. None if it has had none."""
    _requests: dict[str, RecordedRequest] = field(default_factory=dict, repr=False)

    @property
    def id(self) -> str:
        return self.trace.run.id

    @cached_property
    def steps(self) -> dict[str, Exchange]:
        """Each step's last exchange: an error that was tried again with success is no part of the result."""
        return {exchange.step: exchange for exchange in self.trace.exchanges}

    def workflow(self, lab: Lab) -> Workflow[Any, Any] | None:
        """None if its code is no longer to be found."""
        with suppress(UsageError):
            return self.trace.config.rebuild(lab.project)
        return None

    def recorded(self, exchange: Exchange) -> RecordedRequest:
        if exchange.id not in self._requests:
            self._requests[exchange.id] = read_request(exchange.wire, exchange.request, exchange.hints)
        return self._requests[exchange.id]

    def request(self, exchange: Exchange) -> Request:
        return self.recorded(exchange).request

    def parts(self, step: str) -> dict[str, str]:
        """All that can be read, and so quoted, of a step."""
        request = self.request(exchange := self.steps[step])
        return {
            "instructions": request.system,
            "input": "\n\n".join(map(_written_out, request.messages)),
            "reply": reply_text(exchange) or exchange.detail or "",
        }


def reply_text(exchange: Exchange) -> str:
    return _written_out(exchange.reply.message) if exchange.reply else ""


def start_of(text: str, characters: int = 160) -> str:
    """A quotation of whole words, on one line."""
    line = " ".join(text.split())
    return line if len(line) <= characters else line[:characters].rpartition(" ")[0] or line[:characters]


def end_of(text: str) -> str:
    return start_of(text[::-1])[::-1]


def content_hashes(connection: Connection, run_ids: Iterable[str]) -> dict[str, str]:
    """By run, a hash that is equal for a run and its replays. One that never ended has no record of its replies."""
    rows = rows_with(connection, _CONTENTS, runs.c.id, run_ids)
    return {row.id: digest(*row[1:]) if row.trace_hash else digest(row.id) for row in rows}


def first_copy(lab: Lab, traced: TracedRun) -> tuple[str, TracedRun]:
    """The hash of what a run holds, and the first run that held it. A replay may list the steps in another order."""
    replies = select(runs.c.trace_hash).where(runs.c.id == traced.id).correlate(None).scalar_subquery()
    with lab.database.read() as connection:
        alike = connection.scalars(select(runs.c.id).where(runs.c.trace_hash == replies).order_by(runs.c.created_at))
        hashes = content_hashes(connection, ids := [*alike, traced.id])
    first = next(run_id for run_id in ids if hashes[run_id] == hashes[traced.id])
    return hashes[first], traced if first == traced.id else TracedRun(lab.trace(first))


def _written_out(message: Message) -> str:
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
