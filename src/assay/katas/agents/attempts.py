"""One attempt of an agent at a task: from a clean folder to the records of how it went."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from assay.config import STATE_FOLDER
from assay.engine.lab import Lab
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.workflow import Run
from assay.errors import AssayError, UsageError
from assay.files import read_end, write_text
from assay.gateway.relay import INTERRUPTED, RATE_LIMITED, CutOff, GatewayError, Relay
from assay.katas.activity.timeline import Recorder
from assay.katas.activity.transcripts import read_transcript
from assay.katas.agents.builtin import ShellAgent
from assay.katas.agents.harnesses import AgentExit, AttemptContext, Harness, Login
from assay.katas.analysis import UNKNOWN_USAGE, usage_from_gateway, usage_from_transcript
from assay.katas.checking.toolchains import Toolchain
from assay.katas.kata import Kata
from assay.katas.run_folders import PENDING, MetricsJson, RunFolder, merged, timestamp
from assay.katas.sandbox.commands import Limits, Sandbox, SandboxSpec
from assay.katas.sandbox.folders import files_in, remove_tree, write_files
from assay.katas.workflows import AgentWorkflow
from assay.llm.messages import Wire
from assay.llm.models import Model, Target

_EXPECTED_PLACE = re.compile(r"^(src/|tests?/|\.|conftest\.py$)|\.(config|spec|test)\.\w+$|^test_")
_TOO_LONG = re.compile(r"context|too long|too large|too many tokens|maximum.{0,40}(length|tokens)", re.IGNORECASE)
_CLAUDE = re.compile(r"claude-[a-z0-9.-]+")
_QUOTED_BYTES = 400


def prompt_named(name: str) -> Prompt:
    return Prompt(prompts_beside(__file__)(name))


_KATA_TASK = prompt_named("task")


@dataclass(frozen=True)
class Agent:
    """What is compared: a folder of instructions, the harness that follows them, and its model."""

    workflow: AgentWorkflow | None
    harness: Harness
    model: Target | Login


class Start(NamedTuple):
    """What an agent is told, and where it works."""

    task: str
    sandbox: Sandbox
    spec: SandboxSpec
    limits: Limits


class AgentAttempt(ABC):
    """The agent works in a scratch folder, and its records go to `folder`. A subclass gives it its task."""

    def __init__(self, run: Run, scope: str, agent: Agent, toolchain: Toolchain, folder: RunFolder) -> None:
        self._run, self._lab = run, Lab.of(run)
        self._agent, self._toolchain, self._folder = agent, toolchain, folder
        self._relay = Relay(run, scope=scope)
        self._scratch = self._lab.project.root / STATE_FOLDER / "katas" / run.id
        self._work, self._home = self._scratch / "work", self._scratch / "home"
        self._given: dict[str, int] = {}

    async def make(self, sandbox: Sandbox) -> CutOff | None:
        """Whatever ends it, the folder says so. Returns what cut it short, if the infrastructure did."""
        remove_tree(self._scratch)
        self._work.mkdir(parents=True)
        self._home.mkdir()
        settings = self._lab.project.settings.katas
        limits = Limits(settings.timeout_seconds, settings.memory_mb, settings.output_mb, settings.disk_mb)
        spec = replace(self._toolchain.spec(self._work), home=self._home, network=settings.network)
        spec = await self._agent.harness.install(sandbox, spec)
        try:
            async with self._laid_out(sandbox, spec, limits) as start:
                return await self._work_from(start)
        finally:
            remove_tree(self._scratch)

    async def _work_from(self, start: Start) -> CutOff | None:
        relay, self._given = self._relay, self._code()
        recorder = Recorder(self._work, self._toolchain.language, clock=lambda: time.monotonic() - relay.waited())
        ended, cut = AgentExit(None, INTERRUPTED, None), None
        try:
            with self._folder.log.open("wb", buffering=0) as log:
                context = AttemptContext(*start, self._home, relay, recorder.record, log.write, self._folder.path)
                finished = await self._work_until_cut_off(context)
            await relay.settle()
            ended = finished or ended
            cut = relay.cut_off.result() if relay.cut_off.done() else self._silent_failure(ended)
            ended = replace(ended, reason=cut.reason) if cut else ended
            if not cut:
                await self._after_work()
            return cut
        finally:
            self._save(recorder, ended, measurable=not cut and ended.reason != INTERRUPTED)

    @abstractmethod
    def _laid_out(self, sandbox: Sandbox, spec: SandboxSpec, limits: Limits) -> AbstractAsyncContextManager[Start]:
        """Fills the folder that the agent starts from. The arguments are what it gets unless its task has its own."""

    async def _after_work(self) -> None:  # noqa: B027
        """Called if the agent's work counts, while its folder is still there."""

    async def _work_until_cut_off(self, context: AttemptContext) -> AgentExit | None:
        """An agent that has lost its model is ended at once, since nothing that it does from then on can count."""
        harness, model = self._agent.harness, self._agent.model
        if not harness.is_built_in:
            work = harness.work(context, model, self._route)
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

    def _route(self, name: str, wire: Wire) -> Target:
        """The study's model answers, except that Claude's subagents may be other Claudes."""
        target = self._agent.model
        assert isinstance(target, Target)
        if wire == "embeddings":
            raise UsageError("An agent has the study's model alone, and no embeddings.")
        if target.claude and name != target.model_id and _CLAUDE.fullmatch(name):
            prefix = Model(target.name).name.removesuffix(target.model_id)
            return self._lab.catalog.resolve(Model(prefix + name))
        return target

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
        files = files_in(self._work, self._toolchain.scratch)
        ours = (path for path in files if path.suffix in self._toolchain.suffixes)
        return {path.relative_to(self._work).as_posix(): path.lstat().st_mtime_ns for path in ours}

    def _new_code(self) -> list[str]:
        return [name for name, written in self._code().items() if written != self._given.get(name)]

    def _usage(self) -> MetricsJson:
        model = self._agent.model
        if isinstance(model, Target):
            return usage_from_gateway(self._relay.charges, model.context)
        return usage_from_transcript(self._folder.path, self._lab.catalog, model.model) or UNKNOWN_USAGE

    def _save(self, recorder: Recorder, ended: AgentExit, *, measurable: bool) -> None:
        folder, model = self._folder, self._agent.model
        if isinstance(model, Login):
            model.redact(folder.path)
        else:
            recorder.save(folder.path)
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
                "waited_seconds": round(self._relay.waited(), 1),
                "cap_needed_usd": float(self._relay.cap_needed),
                "code_outside_src": [name for name in self._new_code() if not _EXPECTED_PLACE.search(name)],
            },
        }
        folder.update(merged(ending, self._usage()))


class KataAttempt(AgentAttempt):
    """All that the agent leaves is copied to the run's folder."""

    def __init__(self, run: Run, scope: str, agent: Agent, kata: Kata, tools: Toolchain, folder: RunFolder) -> None:
        super().__init__(run, scope, agent, tools, folder)
        self._kata = kata

    @asynccontextmanager
    async def _laid_out(self, sandbox: Sandbox, spec: SandboxSpec, limits: Limits) -> AsyncIterator[Start]:
        write_files(self._work, self._kata.starter)
        self._toolchain.scaffold(self._work)
        if self._agent.workflow:
            self._agent.workflow.copy_to(self._work)
        write_text(self._work / "prompt.md", self._kata.prompt)
        tools = {"language": self._toolchain.title, "test_command": self._toolchain.test_command}
        task = _KATA_TASK.request({**tools, "instructions": (self._work / "AGENTS.md").exists()}).text
        yield Start(task, sandbox, spec, limits)

    def _save(self, recorder: Recorder, ended: AgentExit, *, measurable: bool) -> None:
        self._folder.copy_work(self._work, self._toolchain.scratch)
        super()._save(recorder, ended, measurable=measurable)


def _outgrew_its_context(rejection: GatewayError) -> bool:
    """The one refusal that is the agent's own doing."""
    return rejection.status == 413 or (rejection.status == 400 and bool(_TOO_LONG.search(str(rejection))))
