"""One attempt of an agent at a task of any format: from a fresh copy to the records of how it went."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from assay.config import STATE_FOLDER
from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run
from assay.errors import AssayError, UsageError
from assay.files import read_bytes, read_end
from assay.gateway.relay import INTERRUPTED, RATE_LIMITED, CutOff, GatewayError, Relay
from assay.katas.activity.timeline import Recorder
from assay.katas.activity.transcripts import read_transcript
from assay.katas.agents.builtin import ShellAgent
from assay.katas.agents.harnesses import AgentExit, AttemptContext, Harness, Login
from assay.katas.agents.usage import UNKNOWN_USAGE, usage_from_gateway, usage_from_transcript
from assay.katas.agents.workflows import AGENTS_FILE, AgentWorkflow
from assay.katas.run_folders import PENDING, MetricsJson, RunFolder, merged, timestamp
from assay.katas.sandbox import find_sandbox
from assay.katas.sandbox.commands import Limits, Sink
from assay.katas.sandbox.folders import files_in, remove_tree
from assay.katas.tasks.task import CodingTask, WorkingCopy
from assay.llm.models import Target

_EXPECTED_PLACE = re.compile(r"^(src/|tests?/|\.|conftest\.py$)|\.(config|spec|test)\.\w+$|^test_")
_TOO_LONG = re.compile(r"context|too long|too large|too many tokens|maximum.{0,40}(length|tokens)", re.IGNORECASE)
_QUOTED_BYTES = 400
_WORK, _HOME = "work", "home"  # The two folders of a working copy, side by side.


@dataclass(frozen=True)
class Agent:
    """What is compared: a folder of instructions, the harness that follows them, and its model."""

    workflow: AgentWorkflow | None
    harness: Harness
    model: Target | Login
    instructions: str = ""
    """If it is not empty, this takes the place of the workflow's main file of instructions."""

    @cached_property
    def files(self) -> dict[str, bytes]:
        """What it finds beside the task's code, by path."""
        given, main_file = (self.workflow.given, self.workflow.main_file) if self.workflow else ({}, AGENTS_FILE)
        files = {name: read_bytes(path) for name, path in given.items()}
        return files | {main_file: self.instructions.encode()} if self.instructions else files

    async def add_files_to(self, copy: WorkingCopy, reserved: tuple[str, ...]) -> None:
        await copy.add({name: data for name, data in self.files.items() if name not in reserved})
        for name, path in self.workflow.given.items() if self.workflow else ():
            if os.access(path, os.X_OK):
                (copy.spec.folder / name).chmod(0o755)


@asynccontextmanager
async def working_copy(run: Run, task: CodingTask, agent: Agent | None) -> AsyncIterator[WorkingCopy]:
    """A fresh copy of the task, with the agent's programs and files. On leaving, it is removed."""
    project = Lab.of(run).project
    sandbox, scratch = find_sandbox(project), project.root / STATE_FOLDER / "katas" / run.id
    spec = (await task.tools(sandbox)).spec(scratch / _WORK)
    spec = replace(spec, home=scratch / _HOME, network=project.settings.katas.network)
    if agent:
        spec = await agent.harness.install(sandbox, spec)
    remove_tree(scratch)  # A process that was killed leaves one behind.
    for name in (_WORK, _HOME):
        (scratch / name).mkdir(parents=True)
    try:
        async with task.open(project, spec) as copy:
            if agent:
                await agent.add_files_to(copy, task.reserved)
            await copy.refresh()
            yield copy
    finally:
        remove_tree(scratch)


class AgentAttempt:
    """The agent works in `copy`, and its records go to `folder`. `scope` goes before the names of its steps."""

    def __init__(
        self, run: Run, scope: str, agent: Agent, task: CodingTask, copy: WorkingCopy, folder: RunFolder
    ) -> None:
        self._run, self._lab, self._relay = run, Lab.of(run), Relay(run, scope=scope)
        self._agent, self._task, self._copy, self._folder = agent, task, copy, folder
        self._work, self._tools = copy.spec.folder, copy.tools
        self._given = self._code()
        self.closing_message = ""
        """What the agent said last, if it ended of its own accord."""

    async def make(self, *, keep_files: bool = False) -> CutOff | None:
        """Returns what cut it short, if the provider or the cap did. Whatever ends it, the folder says so.

        With `keep_files`, all that the agent leaves is copied to the folder too.
        """
        relay = self._relay
        recorder = Recorder(self._work, self._tools.language, clock=lambda: time.monotonic() - relay.waited())
        ended, cut = AgentExit(None, INTERRUPTED, None), None
        try:
            with self._folder.log.open("wb", buffering=0) as log:
                finished = await self._work_until_cut_off(self._context(recorder, log.write))
            await relay.settle()
            ended = finished or ended
            cut = relay.cut_off.result() if relay.cut_off.done() else self._silent_failure(ended)
            ended = replace(ended, reason=cut.reason) if cut else ended
            return cut
        finally:
            if keep_files:
                self._folder.copy_work(self._work, self._tools.scratch)
            self._save(recorder, ended, measurable=not cut and ended.reason != INTERRUPTED)

    def _context(self, recorder: Recorder, log: Sink) -> AttemptContext:
        copy, settings = self._copy, self._lab.project.settings.katas
        seconds = copy.seconds or settings.timeout_seconds
        return AttemptContext(
            task=self._task.opening(self._tools, has_instructions=(self._work / AGENTS_FILE).exists()),
            sandbox=copy.sandbox,
            spec=copy.spec,
            limits=Limits(seconds, settings.memory_mb, settings.output_mb, settings.disk_mb),
            home=self._work.with_name(_HOME),
            relay=self._relay,
            record=recorder.record,
            log=log,
            run_folder=self._folder.path,
        )

    async def _work_until_cut_off(self, context: AttemptContext) -> AgentExit | None:
        """An agent that has lost its model is ended at once, since nothing that it does from then on can count."""
        harness, model = self._agent.harness, self._agent.model
        if not harness.is_built_in:
            work = harness.work(context, model, self._lab.catalog)
        elif isinstance(model, Target):
            work = ShellAgent(self._run, context, model, self._lab.project.settings.katas.max_turns).work()
        else:
            raise UsageError("The built-in agent takes no subscription login.")
        working = asyncio.create_task(work)
        either: list[asyncio.Future[Any]] = [working, self._relay.cut_off]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            await asyncio.wait([working])
        return None if working.cancelled() else working.result()

    def _silent_failure(self, ended: AgentExit) -> CutOff | None:
        """Agents exit in any way they like when their provider fails them, and some with 0."""
        relay = self._relay
        if isinstance(self._agent.model, Login):
            if reason := read_transcript(self._folder.path).cut_off:
                return CutOff(reason, AssayError(f"the provider ended it: {reason}"))
        elif relay.rejection and not (relay.charges and _outgrew_its_context(relay.rejection)):
            return CutOff("api-error", AssayError(f"its last request was not taken: {relay.rejection}"))
        if relay.charges or self._usage()["summary_metrics"]["total_tokens"] or self._new_code():
            return None
        if relay.misdirected:
            return CutOff("api-error", AssayError(relay.misdirected))
        if ended.reason.startswith("error-"):
            said = " ".join(read_end(self._folder.log, _QUOTED_BYTES).split())
            failure = f"{self._agent.harness.name} exited with {ended.code} before it began: {said or 'silently'}"
            return CutOff("failed-to-start", AssayError(failure))
        return None

    def _code(self) -> dict[str, int]:
        """When each file of code was written."""
        files = files_in(self._work, self._tools.scratch)
        ours = (path for path in files if path.suffix in self._tools.suffixes)
        return {path.relative_to(self._work).as_posix(): path.lstat().st_mtime_ns for path in ours}

    def _new_code(self) -> list[str]:
        return [name for name, written in self._code().items() if written != self._given.get(name)]

    def _usage(self) -> MetricsJson:
        model = self._agent.model
        if isinstance(model, Target):
            return usage_from_gateway(self._relay.charges, model.context)
        return usage_from_transcript(self._folder.path, self._lab.catalog, model.model) or UNKNOWN_USAGE

    def _last_words(self, ended: AgentExit) -> str:
        """A harness that keeps no transcript has only its log, which may also hold what its commands printed."""
        if ended.last_words is not None:
            return ended.last_words
        return read_transcript(self._folder.path).last_words or self._folder.end_of_log

    def _save(self, recorder: Recorder, ended: AgentExit, *, measurable: bool) -> None:
        folder, model = self._folder, self._agent.model
        if isinstance(model, Login):
            model.redact(folder.path)
        else:
            recorder.save(folder.path)
        if ended.reason == "ok":
            self.closing_message = self._last_words(ended)
        ending = {
            "ended_at": timestamp(),
            "duration_seconds": ended.seconds and round(ended.seconds, 1),
            "analyze_status": PENDING if measurable else None,
            "run_status": {
                "exit_code": ended.code,
                "exit_reason": ended.reason,
                "rate_limited": ended.reason == RATE_LIMITED,
            },
            "assay": {
                "tool_mode": ended.tool_mode,
                "closing_message": self.closing_message,
                "waited_seconds": round(self._relay.waited(), 1),
                "cap_needed_usd": float(self._relay.cap_needed),
                "code_outside_src": [name for name in self._new_code() if not _EXPECTED_PLACE.search(name)],
            },
        }
        folder.update(merged(ending, self._usage()))


def _outgrew_its_context(rejection: GatewayError) -> bool:
    """The one refusal that is the agent's own doing."""
    return rejection.status == 413 or (rejection.status == 400 and bool(_TOO_LONG.search(str(rejection))))
