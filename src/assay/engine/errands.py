"""For a built-in workflow that has whole runs done for it, under its own command's cap.

Unlike a child, such a run stands alone: it is the very run that a user's command would make, so each
reuses the other's, and it has its own bill. Asking again is free once it has a result, which is all
that the workflow needs in order to resume.
"""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from assay.engine import runs
from assay.engine.failures import Stopped
from assay.engine.jobs import Job
from assay.engine.run import Run, backstage
from assay.engine.runs import RunInfo, Status
from assay.engine.spend import Spend
from assay.engine.traces import Trace, is_errand, spend_of
from assay.engine.workflow import adapters
from assay.hashing import digest
from assay.llm.messages import Json
from assay.money import total

_SO_FAR = "/so-far"


def errands_of(trace: Trace) -> dict[str, Json]:
    """By step: the `ids` of the runs or forks that were done for this run, and their `paid_usd`."""
    current: dict[str, Json] = {}
    so_far: dict[str, str] = {}
    for step, value in trace.observations.items():
        if is_errand(value):
            name = step.rpartition("/")[0]
            current.pop(so_far.pop(name.removesuffix(_SO_FAR), ""), None)
            current[step] = value
            if name.endswith(_SO_FAR):
                so_far[name.removesuffix(_SO_FAR)] = step
    return current


def cost_with_errands(trace: Trace) -> Decimal | None:
    """What it has paid so far. A run that it found already done counts at what that run paid."""
    spends = trace.errand_spends
    forks = (errand["paid_usd"] for errand in errands_of(trace).values() if spends.keys().isdisjoint(errand["ids"]))
    paid_by_runs = (spend.cost for spend in spends.values())
    return total([trace.cost_usd, *paid_by_runs, *(None if usd is None else Decimal(usd) for usd in forks)])


class RunsErrands:
    """Marks a workflow that stays with its command, and its project's files, while its errands go to a cluster."""


class Errands:
    def __init__(self, run: Run) -> None:
        execution = backstage(run)
        self.lab = execution.lab
        self.session = execution.session
        self.errors: list[str] = []
        """Of work that got no answer, and would be tried again."""
        self._run = run
        self._steps = execution.steps

    async def run(self, name: str, jobs: Sequence[Job]) -> list[RunInfo]:
        """How each job ended. If the session stops before they all have, so does the run that asked."""
        if not jobs:
            return []
        origin = {self._steps.planned.config.workflow: self._run.id, "step": name}
        plan = self.lab.plan(
            (replace(job, origin=job.origin | origin) for job in jobs), retry_failed=self.session.retry_failed
        )
        self.stand_aside()
        result = await self.session.run_errand(name, plan)
        self.session.door.count_reuse(result.runs, result.skipped)
        key_of = {planned.run_id: planned.key for planned in plan.todo}
        ended = {run.key or key_of[run.id]: run for run in result.runs + result.skipped}
        if any(run.status not in {Status.DONE, Status.FAILED} for run in ended.values()):
            raise self.stopped()
        self.errors += [f"{run.label}: {run.error}" for run in ended.values() if not run.settled]
        self._steps.flawed_errands |= {f"{name}/{run.id}" for run in ended.values() if run.flaws}
        ids = sorted(run.id for run in ended.values())
        spends = await self.lab.database.fetch(partial(spend_of, run_ids=ids))
        await self.record(name, ids, sum(spends.values(), Spend()).cost)
        return [ended[key] for key in plan.keys]

    def stand_aside(self) -> None:
        """Let go of the money promised to this run's own requests, or the work that it waits on could wait on it."""
        self.session.wallet.close(self._steps.account)

    def stopped(self) -> Stopped:
        return Stopped(str(self.session.stopped_by or "interrupted"))

    async def keep(self, output: Any) -> None:
        """Store what the run has so far as its output, to be read however it ends."""
        planned = self._steps.planned
        so_far = adapters(type(planned.job.workflow))[1].dump_python(output, mode="json")
        await self._steps.write(
            partial(runs.change, run_id=planned.run_id, owner_id=self.session.owner_id, output=so_far)
        )

    async def record(self, name: str, ids: list[str], paid: Decimal | None, *, so_far: bool = False) -> None:
        """Put runs or forks in the trace, with what they paid, which is on no exchange of this run's.

        A record made `so_far` stands until the next one of its name.
        """
        # Named for them, because after an error a resumed run may have others done under the same name.
        await self._run.step(f"{name}{_SO_FAR * so_far}/{digest(ids)[:8]}", lambda: {"paid_usd": paid, "ids": ids})
