"""One try of an agent at a kata: from a clean folder to a folder in the pool, ready to be measured."""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from assay.config import STATE_FOLDER
from assay.engine.lab import Lab
from assay.engine.prompts import Prompt, prompts_beside
from assay.engine.run import Run
from assay.errors import AssayError, UsageError
from assay.files import read_end, write_text
from assay.gateway.line import INTERRUPTED, RATE_LIMITED, CutOff, Line, Unanswered
from assay.katas import usage
from assay.katas.activity import Watcher, cut_off
from assay.katas.checking import Toolchain
from assay.katas.harnesses.harness import Finish, Harness, Shift
from assay.katas.kata import Kata
from assay.katas.logins import Login
from assay.katas.records import PENDING, Document, RunFolder, merged, timestamp
from assay.katas.sandbox import Box, Limits, Sandbox, files_in, remove_tree
from assay.katas.workflows import AgentWorkflow
from assay.llm.messages import Wire
from assay.llm.model import Model
from assay.llm.target import Target

_TASK = Prompt(prompts_beside(__file__)("task"))
_LANGUAGES = {"typescript": "TypeScript", "python": "Python"}
_SUFFIXES = {"typescript": {".ts", ".js", ".mts", ".mjs"}, "python": {".py"}}
_EXPECTED_PLACE = re.compile(r"^(src/|tests?/|\.|conftest\.py$)|\.(config|spec|test)\.\w+$|^test_")
_TOO_LONG = re.compile(r"context|too long|too large|too many tokens|maximum.{0,40}(length|tokens)", re.IGNORECASE)
_CLAUDE = re.compile(r"claude-[a-z0-9.-]+")
_LAST_WORDS_BYTES = 400


@dataclass(frozen=True)
class Setup:
    """All that is read and installed before the clock starts."""

    kata: Kata
    workflow: AgentWorkflow
    harness: Harness
    model: Target | Login
    sandbox: Sandbox
    toolchain: Toolchain


class Attempt:
    def __init__(self, run: Run, setup: Setup, folder: RunFolder, number: int) -> None:
        self._setup, self._folder = setup, folder
        self._lab = Lab.of(run)
        self._line = Line(run, scope=f"attempt-{number}/")
        self._scratch = self._lab.project.root / STATE_FOLDER / "katas" / run.id
        self._work = self._scratch / "work"
        self._given: dict[str, int] = {}

    async def make(self) -> CutOff | None:
        """Whatever ends it, the folder says so. Returns what cut it short, if the infrastructure did."""
        remove_tree(self._scratch)
        box = await self._lay_out()
        line, self._given = self._line, self._code()
        watcher = Watcher(self._work, self._setup.kata.language, clock=lambda: time.monotonic() - line.waited())
        finish, cut = Finish(None, INTERRUPTED, None), None
        try:
            with self._folder.log.open("wb", buffering=0) as log:
                ended = await self._work_until_cut_off(self._shift(box, watcher, log.write))
            await line.settle()
            finish = ended or finish
            cut = line.cut_off.result() if line.cut_off.done() else self._silent_failure(finish)
            finish = replace(finish, reason=cut.reason) if cut else finish
            return cut
        finally:
            self._keep(watcher, finish, measurable=not cut and finish.reason != INTERRUPTED)
            remove_tree(self._scratch)

    async def _lay_out(self) -> Box:
        setup = self._setup
        self._work.mkdir(parents=True)
        (self._scratch / "home").mkdir()
        setup.toolchain.scaffold(self._work)
        setup.workflow.lay_down(self._work)
        write_text(self._work / "prompt.md", setup.kata.prompt)
        network = self._lab.project.settings.katas.network
        box = replace(setup.toolchain.box(self._work), home=self._scratch / "home", network=network)
        return await setup.harness.equip(setup.sandbox, box)

    def _shift(self, box: Box, watcher: Watcher, log: Callable[[bytes], object]) -> Shift:
        setup, settings = self._setup, self._lab.project.settings.katas
        values = {
            "language": _LANGUAGES[setup.kata.language],
            "test_command": setup.toolchain.test_command,
            "instructions": (self._work / "AGENTS.md").exists(),
        }
        return Shift(
            task=_TASK.request(values).text,
            sandbox=setup.sandbox,
            box=box,
            home=self._scratch / "home",
            limits=Limits(settings.timeout_seconds, settings.memory_mb, settings.output_mb, settings.disk_mb),
            model=setup.model,
            line=self._line,
            route=self._route,
            watch=watcher.saw,
            log=log,
            records=self._folder.path,
        )

    async def _work_until_cut_off(self, shift: Shift) -> Finish | None:
        """An agent that has lost its model is ended at once, since nothing that it does from then on can count."""
        working = asyncio.create_task(self._setup.harness.work(shift))
        either: list[asyncio.Future[Any]] = [working, self._line.cut_off]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            await asyncio.wait([working])
        return None if working.cancelled() else working.result()

    def _route(self, name: str, wire: Wire) -> Target:
        """The study's model answers, except that Claude's subagents may be other Claudes."""
        target = self._setup.model
        assert isinstance(target, Target)
        if wire == "embeddings":
            raise UsageError("An agent has the study's model alone, and no embeddings.")
        if target.claude and name != target.model_id and _CLAUDE.fullmatch(name):
            prefix = Model(target.name).name.removesuffix(target.model_id)
            return self._lab.catalog.resolve(Model(prefix + name))
        return target

    def _silent_failure(self, finish: Finish) -> CutOff | None:
        """Agents exit in any way they like when their provider fails them, and some with 0."""
        line = self._line
        if isinstance(self._setup.model, Login):
            if reason := cut_off(self._folder.path):
                return CutOff(reason, AssayError(f"the provider ended it: {reason}"))
        elif line.rejection and not (line.charges and _outgrew_its_context(line.rejection)):
            return CutOff("api-error", AssayError(f"its last request was not taken: {line.rejection}"))
        if line.charges or self._usage()["summary_metrics"]["total_tokens"] or self._new_code():
            return None
        if line.misdirected:
            return CutOff("api-error", AssayError(line.misdirected))
        if finish.reason.startswith("error-"):
            said = " ".join(read_end(self._folder.log, _LAST_WORDS_BYTES).split())
            failure = f"{self._setup.harness.name} exited with {finish.exit_code} before it began: {said or 'silently'}"
            return CutOff("failed-to-start", AssayError(failure))
        return None

    def _code(self) -> dict[str, int]:
        """When each file of code was written."""
        files = files_in(self._work, self._setup.toolchain.scratch)
        ours = (path for path in files if path.suffix in _SUFFIXES[self._setup.kata.language])
        return {path.relative_to(self._work).as_posix(): path.lstat().st_mtime_ns for path in ours}

    def _new_code(self) -> list[str]:
        return [name for name, written in self._code().items() if written != self._given.get(name)]

    def _usage(self) -> Document:
        model = self._setup.model
        if isinstance(model, Target):
            return usage.from_gateway(self._line.charges, model.context)
        return usage.from_transcript(self._folder.path, self._lab.catalog, model.model) or usage.UNKNOWN

    def _keep(self, watcher: Watcher, finish: Finish, *, measurable: bool) -> None:
        folder, model = self._folder, self._setup.model
        folder.take_work(self._work, self._setup.toolchain.scratch)
        if isinstance(model, Login):
            model.scrub(folder.path)
        else:
            watcher.finish(folder.path / "activity.jsonl")
        ending = {
            "ended_at": timestamp(),
            "duration_seconds": finish.seconds and round(finish.seconds, 1),
            "analyze_status": PENDING if measurable else None,
            "run_status": {
                "exit_code": finish.exit_code,
                "exit_reason": finish.reason,
                "rate_limited": finish.reason == RATE_LIMITED,
            },
            "assay": {
                "tool_mode": finish.tool_mode,
                "waited_seconds": round(self._line.waited(), 1),
                "cap_needed_usd": float(self._line.cap_needed),
                "code_outside_src": [name for name in self._new_code() if not _EXPECTED_PLACE.search(name)],
            },
        }
        folder.update(merged(ending, self._usage()))


def _outgrew_its_context(rejection: Unanswered) -> bool:
    """The one refusal that is the agent's own doing."""
    return rejection.status == 413 or (rejection.status == 400 and bool(_TOO_LONG.search(str(rejection))))
