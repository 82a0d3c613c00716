"""Whole runs that a workflow has done for it, under the cost cap of its own command.

Unlike a child run, a sub-run stands alone. It is the very run that a user's command would make, so each
reuses the other's, and it has its own bill. Asking for it again is free once it has a result, which is all
that the workflow needs in order to resume.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

from assay.engine.failures import Stopped
from assay.engine.journal.calls import Call, CallSpec
from assay.engine.journal.runs import Status
from assay.engine.journal.traces import Trace, is_subrun_record, spend_of
from assay.engine.planning.plans import JobResult
from assay.engine.spending.spend import Spend
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Run
from assay.hashing import digest
from assay.llm.messages import Json
from assay.money import total

_SO_FAR = "/so-far"


def subruns_of(trace: Trace) -> dict[str, Json]:
    """By step: the `ids` of the runs or forks that were done for this run, and their `paid_usd`."""
    current: dict[str, Json] = {}
    so_far: dict[str, str] = {}
    for step, value in trace.observations.items():
        if is_subrun_record(value):
            name = step.rpartition("/")[0]
            current.pop(so_far.pop(name.removesuffix(_SO_FAR), ""), None)
            current[step] = value
            if name.endswith(_SO_FAR):
                so_far[name.removesuffix(_SO_FAR)] = step
    return current


def cost_with_subruns(trace: Trace) -> Decimal | None:
    """What it has paid so far. A run that it found already done counts at what that run paid."""
    spends = trace.subrun_spends
    forks = (record["paid_usd"] for record in subruns_of(trace).values() if spends.keys().isdisjoint(record["ids"]))
    paid_by_runs = (spend.cost for spend in spends.values())
    return total([trace.cost_usd, *paid_by_runs, *(None if usd is None else Decimal(usd) for usd in forks)])


class SubRuns:
    """Runs jobs for a workflow. Give that workflow `distributable = False`, so that they can go to a cluster."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._session = run._execution.session
        self._steps = run._execution.steps
        self.lab = self._session.lab
        self.errors: list[str] = []
        """One line for each sub-run that got no answer, and that the next command would try again."""

    @property
    def retry_failed(self) -> bool:
        """Whether the command asks again for bad replies. Sub-runs do as it does."""
        return self._session.retry_failed

    async def run(self, step: str, jobs: Sequence[Job]) -> list[JobResult]:
        """The result of each job, in order. If the command stops before all have ended, so does the calling run."""
        if not jobs:
            return []
        origin = {self._steps.planned.config.workflow: self._run.id, "step": step}
        plan = self.lab.plan((replace(job, origin=job.origin | origin) for job in jobs), retry_failed=self.retry_failed)
        self._release_budget()
        result = await self._session.run_nested(step, plan)
        self._session.dispatcher.count_reuse(result.runs, result.skipped)
        ended = result.runs + result.skipped
        if any(run.status not in {Status.DONE, Status.FAILED} for run in ended):
            raise self._stopped()
        self.errors += [f"{run.label}: {run.error}" for run in ended if not run.settled]
        self._steps.flawed_subruns |= {f"{step}/{run.id}" for run in ended if run.flaws}
        ids = sorted(run.id for run in ended)
        spends = await self.lab.database.fetch(partial(spend_of, run_ids=ids))
        await self._record(step, ids, sum(spends.values(), Spend()).cost)
        return self.lab.results(plan)

    async def call(self, order: CallSpec, ask_again: Callable[[Call], bool] | None) -> Call | None:
        """Send one request that belongs to no run, such as a fork's. None if the command stopped first."""
        self._release_budget()
        return await self._session.call(order, ask_again)

    async def record(self, step: str, ids: list[str], paid: Decimal | None) -> None:
        """Put what `call` made into the run's trace, with its cost. If the command is stopping, the run stops here."""
        stopping = self._session.stopping
        if ids:
            await self._record(step + _SO_FAR * stopping, ids, paid)
        if stopping:
            raise self._stopped()

    async def _record(self, step: str, ids: list[str], paid: Decimal | None) -> None:
        # Named for the ids, because after an error a resumed run may have others done under the same step.
        await self._run.step(f"{step}/{digest(ids)[:8]}", lambda: {"paid_usd": paid, "ids": ids})

    def _release_budget(self) -> None:
        """Give up the money promised to this run's own requests, or the work that it waits on could wait on it."""
        self._session.budget.close(self._steps.account)

    def _stopped(self) -> Stopped:
        return Stopped(str(self._session.stopped_by or "interrupted"))
