"""A kata as a run of the engine: install the tools, wait for money, let the agent work, and measure what it left."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar

from assay.config import Sampling
from assay.engine.failures import CapReached
from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Run, Workflow
from assay.gateway.relay import OUTAGE, RATE_LIMITED
from assay.katas.agents.attempts import Agent, KataAttempt
from assay.katas.agents.harnesses import Harness, Login
from assay.katas.analysis import analyse
from assay.katas.checking.toolchains import Toolchain, toolchain_for
from assay.katas.kata import Kata, read_kata
from assay.katas.run_folders import PENDING, MetricsJson, RunFolder, metric_at, our_runs, timestamp
from assay.katas.sandbox import find_sandbox
from assay.katas.sandbox.commands import Sandbox, SandboxSpec
from assay.katas.workflows import AgentWorkflow
from assay.llm.messages import Usage
from assay.llm.models import Model, Target
from assay.money import dollars
from assay.validation import Strict

_SLOW_SECONDS = 3
_WORTH_WAITING_FOR = {RATE_LIMITED, OUTAGE, "pi-retries-exhausted"}
# What an agent is taken to use, until a run of its own cell has finished.
_TYPICAL = Usage(uncached=50_000, cache_read=2_000_000, cache_write=100_000, output=40_000)


class Assignment(Strict):
    """Names a kata, a workflow's folder and a model. It is a run's input, so its fields are part of stored keys."""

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
        project = Lab.of(run).project
        experiments, mutation = project.root / assignment.experiments, bool(run.context.origin.get("mutation"))
        kata = read_kata(experiments / "katas", assignment.kata_base, assignment.prompt)
        workflow = AgentWorkflow(experiments / "workflows" / assignment.workflow)
        harness, sandbox = Harness(project, workflow.harness), find_sandbox(project)
        if self.model:
            agent = Agent(workflow, harness, Lab.of(run).catalog.resolve(self.model))
        else:
            agent = Agent(workflow, harness, Login.of(project, project.settings.study.models[assignment.model]))
            run.notify(f"{assignment.model} goes direct, on its login: its calls are neither traced nor capped.")
        if kata.unused:
            run.notify(kata.unused)
        toolchain = await _install(run, sandbox, kata, harness, mutation)
        earlier = our_runs(experiments / "runs", assignment.identity).items()
        # An agent that had ended when its batch was stopped is paid for, and needs only to be measured.
        pending = [(folder, found) for folder, found in earlier if found.get("analyze_status") == PENDING]
        folder = next((folder for folder, found in pending if found["assay"]["replicate"] == run.replicate), None)
        folder = folder or await _attempts(run, assignment, agent, kata, sandbox, toolchain)
        changes = await analyse(sandbox, kata, folder, mutation=mutation, memory_mb=project.settings.katas.memory_mb)
        folder.update(changes)
        await run.deliver(folder.path)
        if (status := changes["analyze_status"]) != "ok":
            run.notify(f"{folder.path.name} could not be measured in full ({status}). See `assay study reanalyze`.")
        return folder.path.name


async def _install(run: Run, sandbox: Sandbox, kata: Kata, harness: Harness, mutation: bool) -> Toolchain:
    """Everything that the run will need, before its clock starts and before it spends."""
    message = "Installing a toolchain or agent, this once."
    slow = asyncio.get_running_loop().call_later(_SLOW_SECONDS, run.notify, message)
    try:
        toolchain = await toolchain_for(sandbox, kata.language)
        await toolchain_for(sandbox, kata.language, mutation=mutation)
        await harness.install(sandbox, SandboxSpec(Path()))
        return toolchain
    finally:
        slow.cancel()


async def _attempts(
    run: Run, assignment: Assignment, agent: Agent, kata: Kata, sandbox: Sandbox, toolchain: Toolchain
) -> RunFolder:
    """The folder of the first attempt that the provider does not cut short."""
    project = Lab.of(run).project
    pool, pauses = project.root / assignment.experiments / "runs", project.settings.katas.retry_after_seconds
    for number, pause in enumerate([*pauses, None], start=(run.context.executions - 1) * (len(pauses) + 1) + 1):
        await wait_for_money(run, agent.model, lambda: our_runs(pool, assignment.identity).values())
        folder = RunFolder.create(pool, assignment.identity | _first_metrics(run, agent, kata, sandbox), run.id)
        cut = await KataAttempt(run, f"attempt-{number}/", agent, kata, toolchain, folder).make(sandbox)
        await run.deliver(folder.path)
        if cut is None:
            break
        if pause is None or cut.reason not in _WORTH_WAITING_FOR:
            raise cut.error
        run.notify(f"A run was cut short ({cut.reason}), and starts again in {pause:g} s.")
        await asyncio.sleep(pause)
    return folder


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


def past_needs(runs: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """The most of a cap that one of a cell's runs has needed, if any has, and how many got to their end."""
    needs: dict[str, float] = {}
    for run in runs:
        need = metric_at(run, "assay.cap_needed_usd") or metric_at(run, "final_metrics.cost_usd")
        if isinstance(need, int | float) and need > 0:
            needs["most_needed_usd"] = max(need, needs.get("most_needed_usd", 0))
            needs["finished"] = needs.get("finished", 0) + (metric_at(run, "run_status.exit_reason") == "ok")
    return needs


async def wait_for_money(run: Run, model: Target | Login, earlier: Callable[[], Iterable[MetricsJson]]) -> None:
    """Waits until the cap covers this run on top of those under way, since one that is stopped halfway is wasted."""
    budget, planned = run.budget, run.context.origin
    if budget.cap is None or isinstance(model, Login) or model.price is None:
        return
    reserved = False
    while True:
        # A cluster's worker has no pool, and goes by what the plan knew.
        known, left = [planned, past_needs(earlier())], budget.cap - budget.spent
        need = Decimal(str(max(one.get("most_needed_usd", 0) for one in known)))
        if need > left:
            raise CapReached(
                f"A run like the next has needed {dollars(need)} of a cap, and {dollars(left)} of this one is left. "
                + ("Raise the cap." if need > budget.cap else "Run the same command again to carry on.")
            )
        if reserved:
            return
        if not any(one.get("finished") for one in known):
            need = min(left, max(need, model.price.cost(_TYPICAL), Decimal(str(planned.get("expected_usd", 0)))))
        try:
            await budget.wait_for(need)
            reserved = True
        except CapReached:
            if budget.cap - budget.spent == left:
                raise
