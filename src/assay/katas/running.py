"""A kata as a run of the engine: set up, let the agent work, and measure what it left."""

import asyncio
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from assay.config import Sampling
from assay.engine.lab import Lab
from assay.engine.run import Run
from assay.engine.workflow import Workflow
from assay.gateway.line import OUTAGE, RATE_LIMITED
from assay.hashing import digest
from assay.katas.admission import wait_for_money
from assay.katas.analysis import analyse
from assay.katas.attempt import Attempt, Setup
from assay.katas.checking import toolchain_for
from assay.katas.harnesses import harness_named
from assay.katas.kata import read_kata
from assay.katas.logins import Login
from assay.katas.records import PENDING, Document, RunFolder, our_runs, timestamp
from assay.katas.sandbox import Box, find_sandbox
from assay.katas.workflows import AgentWorkflow
from assay.llm.model import Model
from assay.llm.target import Target
from assay.validation import Strict

_SLOW_SECONDS = 3
_WORTH_WAITING_FOR = {RATE_LIMITED, OUTAGE, "pi-retries-exhausted"}


class Assignment(Strict):
    experiments: str
    """The folder, from the project's root."""
    kata_base: str
    prompt: str
    workflow: str
    model: str
    """By the study's name for it."""

    @property
    def identity(self) -> dict[str, str]:
        return {"kata": f"{self.kata_base}-{self.prompt}", "workflow": self.workflow, "model": self.model}


class KataRun(Workflow[Assignment, str]):
    """Its output is the name of its folder. An agent cannot be replayed, so a run that resumes starts it afresh."""

    model: Model | None
    """None with a subscription's login."""

    replayable: ClassVar[bool] = False

    async def execute(self, run: Run, assignment: Assignment) -> str:
        lab = Lab.of(run)
        pool = lab.project.root / assignment.experiments / "runs"
        mutation = bool(run.context.origin.get("mutation"))
        setup = await self._set_up(lab, assignment, mutation, run.notify)
        folder = _unmeasured(pool, assignment, run.replicate) or await _work(run, assignment, setup, pool)
        memory_mb = lab.project.settings.katas.memory_mb
        changes = await analyse(setup.sandbox, setup.kata, folder, mutation=mutation, memory_mb=memory_mb)
        folder.update(changes)
        await run.deliver(folder.path)
        if (status := changes["analyze_status"]) != "ok":
            run.notify(f"{folder.path.name} could not be measured in full ({status}). See `assay study reanalyze`.")
        return folder.path.name

    async def _set_up(self, lab: Lab, assignment: Assignment, mutation: bool, notify: Callable[[str], None]) -> Setup:
        project = lab.project
        experiments = project.root / assignment.experiments
        kata = read_kata(experiments / "katas", assignment.kata_base, assignment.prompt)
        workflow = AgentWorkflow(experiments / "workflows" / assignment.workflow)
        harness, sandbox = harness_named(project, workflow.harness), find_sandbox(project)
        if self.model:
            model: Target | Login = lab.catalog.resolve(self.model)
        else:
            model = Login.of(project, project.settings.study.models[assignment.model])
            notify(f"{assignment.model} goes direct, on its login: its calls are neither traced nor capped.")
        slow = asyncio.get_running_loop().call_later(
            _SLOW_SECONDS, notify, "Installing a toolchain or agent, this once."
        )
        try:
            toolchain = await toolchain_for(sandbox, kata.language)
            if mutation:
                await toolchain_for(sandbox, kata.language, mutation=True)
            await harness.equip(sandbox, Box(Path()))
        finally:
            slow.cancel()
        return Setup(kata, workflow, harness, model, sandbox, toolchain)


async def _work(run: Run, assignment: Assignment, setup: Setup, pool: Path) -> RunFolder:
    pauses = Lab.of(run).project.settings.katas.retry_after_seconds
    first = (run.context.executions - 1) * (len(pauses) + 1) + 1
    for number, pause in zip(itertools.count(first), [*pauses, None], strict=False):
        price = setup.model.price if isinstance(setup.model, Target) else None
        await wait_for_money(run, price, lambda: our_runs(pool, assignment.identity).values())
        folder = RunFolder.create(pool, _opening(run, assignment, setup), run.id)
        cut = await Attempt(run, setup, folder, number).make()
        await run.deliver(folder.path)
        if cut is None:
            break
        if pause is None or cut.reason not in _WORTH_WAITING_FOR:
            raise cut.error
        run.notify(f"A run was cut short ({cut.reason}), and starts again in {pause:g} s.")
        await asyncio.sleep(pause)
    return folder


def _unmeasured(pool: Path, assignment: Assignment, replicate: int) -> RunFolder | None:
    """A folder whose agent had ended when its batch was stopped. Its work is paid for."""
    for folder, document in our_runs(pool, assignment.identity).items():
        if document.get("analyze_status") == PENDING and document["assay"]["replicate"] == replicate:
            return folder
    return None


def _opening(run: Run, assignment: Assignment, setup: Setup) -> Document:
    model = setup.model
    name, thinking = (
        (model.model, model.thinking) if isinstance(model, Login) else (model.model_id, model.settings.thinking)
    )
    return {
        **assignment.identity,
        "cli_model": name,
        "thinking": thinking,
        "started_at": timestamp(),
        "assay": {
            "run_id": run.id,
            "replicate": run.replicate,
            "model": name if isinstance(model, Login) else _described(model),
            "harness": setup.harness.name,
            "package": setup.harness.package,
            "language": setup.kata.language,
            "sandbox": setup.sandbox.name,
            "hashes": {"workflow": setup.workflow.hash, "kata": setup.kata.hash, "prompt": digest(setup.kata.prompt)},
        },
    }


def _described(target: Target) -> str:
    settings = target.settings.model_dump(include=set(Sampling.model_fields), exclude_none=True)
    return str(Model(Model(target.name).name, **settings))
