"""A study's run of a kata: install the tools, wait for money, let the agent work, and measure what it left."""

import asyncio
from functools import partial
from pathlib import Path
from typing import ClassVar

from assay.config import Sampling
from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import UsageError
from assay.gateway.relay import CutOff
from assay.katas.agents.attempts import Agent, AgentAttempt, working_copy
from assay.katas.agents.harnesses import Harness, Login
from assay.katas.agents.scheduling import wait_for_money, with_retries
from assay.katas.agents.workflows import AgentWorkflow
from assay.katas.analysis import analyse
from assay.katas.checking.toolchains import toolchain_for
from assay.katas.kata import Kata, read_kata
from assay.katas.run_folders import PENDING, MetricsJson, RunFolder, our_runs, timestamp
from assay.katas.sandbox import find_sandbox
from assay.katas.sandbox.commands import Sandbox, SandboxSpec
from assay.katas.tasks.kata_tasks import KataTask
from assay.llm.models import Model
from assay.validation import Strict

_SLOW_SECONDS = 3


class Assignment(Strict):
    """Names a kata, a workflow's folder and a model. It is a run's input, so its fields are part of stored keys."""

    experiments: str
    """The folder, from the project's root."""
    kata_base: str
    prompt: str
    workflow: str
    model: str
    """The study's name for the model."""

    @property
    def identity(self) -> dict[str, str]:
        return {"kata": f"{self.kata_base}-{self.prompt}", "workflow": self.workflow, "model": self.model}


class KataRun(Workflow[Assignment, str]):
    """Its output is the name of its folder. An agent cannot be replayed, so a run that resumes starts it afresh."""

    model: Model | None
    """None with a subscription's login."""

    replayable: ClassVar[bool] = False

    async def execute(self, run: Run, assignment: Assignment) -> str:
        project = Lab.of(run).project
        experiments, mutation = project.root / assignment.experiments, bool(run.context.origin.get("mutation"))
        kata = read_kata(experiments / "katas", assignment.kata_base, assignment.prompt)
        workflow = AgentWorkflow(experiments / "workflows" / assignment.workflow)
        harness, sandbox = Harness(project, workflow.harness), find_sandbox(project)
        model = Lab.of(run).catalog.resolve(self.model) if self.model else Login.of(project, assignment.model)
        if model is None:
            raise UsageError(f"{assignment.model} has no login any more. Run the study again.")
        agent = Agent(workflow, harness, model)
        if isinstance(model, Login):
            run.notify(f"{assignment.model} goes direct, on its login: its calls are neither traced nor capped.")
        if kata.unused:
            run.notify(kata.unused)
        await _install(run, sandbox, kata, harness, mutation)
        pool, names = experiments / "runs", assignment.identity
        earlier = our_runs(pool, names).items()
        # An agent that had ended when its batch was stopped is paid for, and needs only to be measured.
        pending = [(folder, found) for folder, found in earlier if found.get("analyze_status") == PENDING]
        folder = next((folder for folder, found in pending if found["assay"]["replicate"] == run.replicate), None)
        folder = folder or await with_retries(run, partial(_attempt, run, pool, names, agent, kata))
        changes = await analyse(sandbox, kata, folder, mutation=mutation, memory_mb=project.settings.katas.memory_mb)
        folder.update(changes)
        await run.deliver(folder.path)
        if (status := changes["analyze_status"]) != "ok":
            run.notify(f"{folder.path.name} could not be measured in full ({status}). See `assay study reanalyze`.")
        return folder.path.name


async def _install(run: Run, sandbox: Sandbox, kata: Kata, harness: Harness, mutation: bool) -> None:
    """Everything that the run will need, before its clock starts and before it spends."""
    message = "Installing a toolchain or agent, this once."
    slow = asyncio.get_running_loop().call_later(_SLOW_SECONDS, run.notify, message)
    try:
        await toolchain_for(sandbox, kata.language)
        await toolchain_for(sandbox, kata.language, mutation=mutation)
        await harness.install(sandbox, SandboxSpec(Path()))
    finally:
        slow.cancel()


async def _attempt(
    run: Run, pool: Path, names: dict[str, str], agent: Agent, kata: Kata, scope: str
) -> RunFolder | CutOff:
    """Each attempt has a folder of its own, which is kept even if the attempt is cut short."""
    task, sandbox = KataTask.of(kata), find_sandbox(Lab.of(run).project)
    await wait_for_money(run, agent.model, lambda: our_runs(pool, names).values())
    folder = RunFolder.create(pool, names | _first_metrics(run, agent, kata, sandbox), run.id)
    async with working_copy(run, task, agent) as copy:
        cut = await AgentAttempt(run, scope, agent, task, copy, folder).make(keep_files=True)
    await run.deliver(folder.path)
    return cut or folder


def _first_metrics(run: Run, agent: Agent, kata: Kata, sandbox: Sandbox) -> MetricsJson:
    if isinstance(model := agent.model, Login):
        name, thinking, described = model.model, model.thinking, model.model
    else:
        settings = model.settings.model_dump(include=set(Sampling.model_fields), exclude_none=True)
        name, thinking = model.model_id, model.settings.thinking
        described = str(Model(Model(model.name).name, **settings))
    workflow = agent.workflow and agent.workflow.hash
    return {
        "cli_model": name,
        "thinking": thinking,
        "started_at": timestamp(),
        "assay": {
            "run_id": run.id,
            "replicate": run.replicate,
            "model": described,
            "harness": agent.harness.name,
            "package": agent.harness.package,
            "language": kata.language,
            "sandbox": sandbox.name,
            "hashes": {"workflow": workflow, "kata": kata.hash, "prompt": kata.prompt_hash},
        },
    }
