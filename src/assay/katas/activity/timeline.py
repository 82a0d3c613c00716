"""An agent's tool calls in order, and the events that they turn out to be.

`Recorder` follows a live agent. It compares the folder each time that a reply arrives, so what changed is known for
certain, and the calls that were under way only settle the order of those changes among the test runs.

Without such a record, edits are replayed from a transcript. That shows those by editing tools, redirections, `sed -i`
and inline scripts that name the file, but not those by other programs.
"""

import posixpath
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from assay.files import write_text
from assay.katas.activity.actions import Action, Delegate, OtherProgram, RunTests, UseSkill, Write, tool_actions
from assay.katas.activity.events import (
    LOG_NAME,
    End,
    Event,
    FileEdit,
    Skill,
    Subagent,
    predictions,
    runner_summaries,
    unsummarised,
)
from assay.katas.activity.loose_json import LooseJson, decode
from assay.katas.measures.size import declared_tests
from assay.katas.measures.sources import MAX_FILE_BYTES, Language, Role, UnreadableCode, read_sources, role_of
from assay.katas.measures.syntax import parse
from assay.katas.sandbox.folders import cleared
from assay.llm.messages import Reply, Request, ToolResult

_PROMPT_START = 200


class ObservedCall:
    """One tool call of an agent's, and its result once that has been seen."""

    def __init__(self, name: str, arguments: LooseJson, at: float | None, *, subagents_seen: bool = True) -> None:
        self.at = at
        self.actions = tool_actions(name, arguments)
        self.delegations = [action for action in self.actions if isinstance(action, Delegate)]
        self.answered = self.failed = False
        self.ended: float | None = None
        self.subagents_seen = self.subagents_billed = subagents_seen
        """Whether the calls of the subagents that it starts are on record, and whether their tokens are."""

    @property
    def carried_out(self) -> bool:
        """An edit that failed was not made, but a command line can write a file and only then fail."""
        return self.answered and not (self.failed and all(isinstance(action, Write) for action in self.actions))

    def answer(self, output: str, failed: bool, at: float | None) -> None:
        self.answered, self.failed, self.ended = True, failed, at
        runners: list[Action] = [action for action in self.actions if isinstance(action, RunTests)]
        # A script of any name ran the tests if it printed their summary.
        if candidates := runners or [action for action in self.actions if isinstance(action, OtherProgram)][-1:]:
            for number, run in enumerate(runner_summaries(output) or ([unsummarised(output)] if runners else [])):
                candidates[min(number, len(candidates) - 1)].runs.append(run)

    def events(self) -> Iterator[Event]:
        for action in self.actions:
            yield from (event.timed(self.at) for event in action.edits + action.runs)
            match action:
                case UseSkill(name) if not self.failed:
                    yield Skill(at=self.at, name=name)
                case Delegate(name) if self.subagents_seen or not self.failed:
                    yield Subagent(at=self.at, name=name, seen=self.subagents_seen, ended=self.ended)


def events_in(timeline: Iterable[ObservedCall | Event]) -> list[Event]:
    return [event for entry in timeline for event in (entry.events() if isinstance(entry, ObservedCall) else [entry])]


def edit_between(path: str, role: Role, before: str | None, after: str | None) -> list[FileEdit]:
    """The edit that turns one text into the other, if their code differs. None is a text that is not known."""
    if before is None or after is None or max(len(before), len(after)) > MAX_FILE_BYTES:
        return [FileEdit(path=path, role=role, created=before == "", tests_added=None if role == "test" else 0)]
    old, new = parse(path, before), parse(path, after)
    added = sum(declared_tests(new)) - sum(declared_tests(old)) if role == "test" else 0
    return [] if old.shape == new.shape else [FileEdit(path=path, role=role, created=before == "", tests_added=added)]


class Recorder:
    """Records what an agent does. Make it when the folder is ready, before the agent starts."""

    def __init__(self, folder: Path, language: Language, clock: Callable[[], float] = time.monotonic) -> None:
        self._folder, self._language, self._clock = folder, language, clock
        self._began = clock()
        self._lock = threading.Lock()
        self._timeline: list[ObservedCall | Event] = []
        self._unanswered: dict[str, list[ObservedCall]] = defaultdict(list)
        self._queued: dict[ObservedCall, list[ObservedCall]] = {}
        """The calls that follow a subagent's in its turn, and so wait for it."""
        self._under_way: list[ObservedCall] = []
        self._main_prompt: str | None = None
        self._subagent_prompts: list[str] = []
        self._subagent_tokens: list[int | None] = []
        self._complete = True
        self._files = self._read() or {}

    def record(self, request: Request, reply: Reply) -> None:
        """Call this as each reply arrives, before the agent has it. It reads files, and is safe in a thread."""
        with self._lock:
            now = self._now()
            self._take_results(request, now)
            self._take_changes(now)
            self._timeline += predictions(reply.text, now)
            self._take_subagent_tokens(request, reply)
            self._take_calls(reply, now)

    def save(self, run_folder: Path) -> None:
        with self._lock:
            self._take_changes(now := self._now())
            # A harness that edits without tool calls runs its tests out of sight as well.
            complete = self._complete and any(isinstance(entry, ObservedCall) for entry in self._timeline)
            counts = self._subagent_tokens
            uncounted = None in counts or (self._subagent_prompts and not counts)
            end = End(at=now, complete=complete, subagent_tokens=None if uncounted else sum(filter(None, counts)))
            lines = (event.model_dump_json() + "\n" for event in events_in([*self._timeline, end]))
            write_text(cleared(run_folder / LOG_NAME), "".join(lines))

    def _now(self) -> float:
        return round(self._clock() - self._began, 3)

    def _take_calls(self, reply: Reply, now: float) -> None:
        queue: list[ObservedCall] | None = None
        for tool_call in reply.tool_calls:
            call = ObservedCall(LooseJson(tool_call.name).text, decode(tool_call.raw_arguments), now)
            self._unanswered[tool_call.id].append(call)
            if queue is not None and not call.delegations:
                queue.append(call)
            else:
                self._start(call, now)
            for job in call.delegations:
                queue = self._queued[call] = []
                # pi fills in `{previous}` before it passes a prompt on.
                self._subagent_prompts.append(job.prompt.partition("{previous}")[0].strip()[:_PROMPT_START])

    def _start(self, call: ObservedCall, now: float) -> None:
        call.at = now
        self._timeline.append(call)
        self._under_way.append(call)

    def _take_results(self, request: Request, now: float) -> None:
        """Takes only the last turn's tool results, since some servers use the same ids in every turn."""
        last = max((index for index, message in enumerate(request.messages) if message.tool_calls), default=0)
        for part in (part for message in request.messages[last:] for part in message.parts):
            if isinstance(part, ToolResult) and self._unanswered.get(part.call_id):
                call = self._unanswered[part.call_id].pop()
                call.answer(part.content, part.is_error, now)
                for follower in self._queued.pop(call, ()):
                    self._start(follower, now)

    def _take_subagent_tokens(self, request: Request, reply: Reply) -> None:
        """A conversation is a subagent's if it opens with the prompt that a subagent was given."""
        opening = request.messages[0].text if request.messages else ""
        if self._main_prompt is None and reply.tool_calls:
            self._main_prompt = opening
        if opening != self._main_prompt and any(prompt and prompt in opening for prompt in self._subagent_prompts):
            self._subagent_tokens.append(reply.usage.input + reply.usage.output if reply.usage else None)

    def _take_changes(self, now: float) -> None:
        done = [action for call in self._under_way if call.carried_out for action in call.actions]
        self._under_way = [call for call in self._under_way if not call.answered]
        unfinished = [action for call in self._under_way for action in call.actions]
        if (files := self._read()) is None:
            return
        for path in sorted(files.keys() | self._files.keys()):
            before, after = self._files.get(path, ""), files.get(path, "")
            if before == after or not (role := role_of(path, self._language)):
                continue
            # A call with no result yet may never have been run.
            if authors := _authors(path, done) or _authors(path, unfinished)[-1:]:
                _attribute_edits(authors, path, role, before, after)
            else:
                self._timeline += [edit.timed(now) for edit in edit_between(path, role, before, after)]
        self._files = files

    def _read(self) -> dict[str, str] | None:
        for _ in range(2):  # A second look gets past a folder that vanished during the first.
            with suppress(UnreadableCode):
                return read_sources(self._folder, self._language)
        self._complete = False
        return None


def _attribute_edits(authors: list[Action], path: str, role: Role, before: str | None, after: str) -> None:
    """The texts between two looks at the folder are those that the calls themselves spell out."""
    for action in authors[:-1]:
        between = action.rewrite(before) if isinstance(action, Write) else None
        action.edits += edit_between(path, role, before, between)
        before = between
    authors[-1].edits += edit_between(path, role, before, after)


def _authors(path: str, actions: list[Action]) -> list[Action]:
    """The actions that wrote the file, or failing that the one most likely to have."""
    named: list[Action] = [one for one in actions if isinstance(one, Write) and _same_file(one.path, path)]
    naming = [one for one in actions if isinstance(one, OtherProgram) and posixpath.basename(path) in one.text]
    writing = [one for one in actions if isinstance(one, OtherProgram | Write)]
    return named or [*naming, *writing, *(one for one in actions if one.runs)][:1]


def _same_file(written: str, known: str) -> bool:
    """The agent knows the folder by another name than ours, and may be anywhere inside it."""
    written, known = "/" + posixpath.normpath(written), "/" + known
    return written.endswith(known) or known.endswith(written)
