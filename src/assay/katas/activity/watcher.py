"""Following an agent from the gateway.

The folder is compared each time that a reply arrives, so what changed is known for certain. The tool
calls that were under way only settle the order of those changes among the test runs.
"""

import posixpath
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from assay.katas.activity.actions import Opaque, Write
from assay.katas.activity.calls import Call, Step, edit_between
from assay.katas.activity.events import End, Event, write_log
from assay.katas.activity.records import Record, decode
from assay.katas.activity.verdicts import predictions
from assay.katas.measures.sources import Language, Role, Unreadable, read_sources, role_of
from assay.llm.messages import Reply, Request, ToolResult

_PROMPT_START = 200


class Watcher:
    """Make it when the folder is ready, before the agent starts. Phases are timed by `clock`."""

    def __init__(self, folder: Path, language: Language, clock: Callable[[], float] = time.monotonic) -> None:
        self._folder, self._language, self._clock = folder, language, clock
        self._began = clock()
        self._lock = threading.Lock()
        self._timeline: list[Call | Event] = []
        self._waiting: dict[str, list[Call]] = defaultdict(list)
        self._queued: dict[Call, list[Call]] = {}
        """The calls that follow a subagent's in its turn, and so wait for it."""
        self._under_way: list[Call] = []
        self._subagents = _Subagents()
        self._complete = True
        self._files = self._read() or {}

    def saw(self, request: Request, reply: Reply) -> None:
        """Call this as each reply arrives, before the agent has it. It reads files, and is safe in a thread."""
        with self._lock:
            now = self._now()
            self._take_results(request, now)
            self._take_changes(now)
            self._timeline += predictions(reply.text, now)
            self._subagents.count(request, reply)
            self._take_calls(reply, now)

    def finish(self, log: Path) -> None:
        with self._lock:
            now = self._now()
            self._take_changes(now)
            events = [
                event for entry in self._timeline for event in (entry.events() if isinstance(entry, Call) else [entry])
            ]
            # A harness that edits without tool calls runs its tests out of sight as well.
            complete = self._complete and any(isinstance(entry, Call) for entry in self._timeline)
            write_log(log, [*events, End(at=now, complete=complete, subagent_tokens=self._subagents.tokens)])

    def _now(self) -> float:
        return round(self._clock() - self._began, 3)

    def _take_calls(self, reply: Reply, now: float) -> None:
        queue: list[Call] | None = None
        for tool_call in reply.tool_calls:
            call = Call(Record(tool_call.name).text, decode(tool_call.raw_arguments), now)
            self._waiting[tool_call.id].append(call)
            self._subagents.expect(call)
            if queue is not None and not call.delegations:
                queue.append(call)
                continue
            self._start(call)
            if call.delegations:
                queue = self._queued[call] = []

    def _start(self, call: Call) -> None:
        self._timeline.append(call)
        self._under_way.append(call)

    def _take_results(self, request: Request, now: float) -> None:
        """Only those of the last turn, since some servers use the same ids in every turn."""
        last = max((index for index, message in enumerate(request.messages) if message.tool_calls), default=0)
        for part in (part for message in request.messages[last:] for part in message.parts):
            if isinstance(part, ToolResult) and self._waiting.get(part.call_id):
                call = self._waiting[part.call_id].pop()
                call.answer(part.content, part.is_error, now)
                for follower in self._queued.pop(call, ()):
                    follower.at = now
                    self._start(follower)

    def _take_changes(self, now: float) -> None:
        done = [step for call in self._under_way if call.answered and not call.refused for step in call.steps]
        self._under_way = [call for call in self._under_way if not call.answered]
        unfinished = [step for call in self._under_way for step in call.steps]
        if (files := self._read()) is None:
            return
        for path in sorted(files.keys() | self._files.keys()):
            before, after = self._files.get(path, ""), files.get(path, "")
            if before == after or not (role := role_of(path, self._language)):
                continue
            # A call with no result yet may never have been run.
            if authors := _authors(path, done) or _authors(path, unfinished)[-1:]:
                _share_out(authors, path, role, before, after)
            else:
                self._timeline += [edit.timed(now) for edit in edit_between(path, role, before, after)]
        self._files = files

    def _read(self) -> dict[str, str] | None:
        # A second look gets past a folder that vanished during the first.
        for _ in range(2):
            try:
                return read_sources(self._folder, self._language)
            except Unreadable:
                continue
        self._complete = False
        return None


def _share_out(authors: list[Step], path: str, role: Role, before: str | None, after: str) -> None:
    """The texts between two looks at the folder are those that the calls themselves spell out."""
    for step in authors[:-1]:
        between = step.action.rewrite(before) if isinstance(step.action, Write) else None
        step.edits += edit_between(path, role, before, between)
        before = between
    authors[-1].edits += edit_between(path, role, before, after)


def _authors(path: str, steps: list[Step]) -> list[Step]:
    """The steps that wrote the file, or failing that the one most likely to have."""
    if named := [step for step in steps if _writes_to(step, path)]:
        return named
    opaque = [(step, step.action.text) for step in steps if isinstance(step.action, Opaque)]
    naming = [step for step, text in opaque if posixpath.basename(path) in text]
    writing = [step for step in steps if isinstance(step.action, Opaque | Write)]
    return (naming or writing or [step for step in steps if step.runs])[:1]


def _writes_to(step: Step, path: str) -> bool:
    """The agent knows the folder by another name than ours, and may be anywhere inside it."""
    if not isinstance(step.action, Write):
        return False
    written, known = "/" + posixpath.normpath(step.action.path), "/" + path
    return written.endswith(known) or known.endswith(written)


class _Subagents:
    """A conversation is a subagent's if it opens with the prompt that a subagent was given."""

    def __init__(self) -> None:
        self._main: str | None = None
        self._prompts: list[str] = []
        self._counts: list[int | None] = []

    @property
    def tokens(self) -> int | None:
        unknown = None in self._counts or (self._prompts and not self._counts)
        return None if unknown else sum(filter(None, self._counts))

    def expect(self, call: Call) -> None:
        # pi fills in `{previous}` before it passes a prompt on.
        self._prompts += [job.prompt.partition("{previous}")[0].strip()[:_PROMPT_START] for job in call.delegations]

    def count(self, request: Request, reply: Reply) -> None:
        opening = request.messages[0].text if request.messages else ""
        if self._main is None and reply.tool_calls:
            self._main = opening
        if opening != self._main and any(prompt and prompt in opening for prompt in self._prompts):
            self._counts.append(reply.usage.input + reply.usage.output if reply.usage else None)
