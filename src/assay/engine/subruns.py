"""Whole runs that a workflow has done for it, under the cost cap of its own command.

Unlike a child run, a sub-run stands alone. It is the very run that a user's command would make, so each
reuses the other's, and it has its own bill. Asking for it again is free once it has a result, which is all
that the workflow needs in order to resume.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import cast

from assay.engine.execution import Execution
from assay.engine.failures import Stopped
from assay.engine.journal.calls import Call, CallSpec
from assay.engine.journal.runs import Status
from assay.engine.journal.traces import SO_FAR, spend_of
from assay.engine.lab import Session
from assay.engine.planning.plans import JobResult, make_plan
from assay.engine.spending.spend import Spend
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Run
from assay.hashing import digest


class SubRuns:
    """Runs jobs for a workflow. Give that workflow `distributable = False`, so that they can go to a cluster."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._execution = cast("Execution", run._steps)
        self._session = cast("Session", self._execution.session)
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
        origin = {self._execution.planned.config.workflow: self._run.id, "step": step}
        jobs = [replace(job, origin=job.origin | origin) for job in jobs]
        # A workflow varies its sub-runs on purpose, so their likeness to earlier runs needs no explaining.
        plan = make_plan(self.lab, jobs, retry_failed=self.retry_failed, with_reasons=False)
        self._run.budget.release()  # Otherwise the sub-runs could wait for ever for this run's share of the cap.
        result = await self._session.run_nested(step, plan)
        self._session.dispatcher.count_reuse(result.runs, result.skipped)
        ended = result.runs + result.skipped
        if any(run.status not in {Status.DONE, Status.FAILED} for run in ended):
            raise self._stopped()
        self.errors += [f"{run.label}: {run.error}" for run in ended if not run.settled]
        self._execution.flawed_subruns |= {self._run._path(f"{step}/{run.id}") for run in ended if run.flaws}
        ids = sorted(run.id for run in ended)
        spends = await self.lab.database.fetch(partial(spend_of, run_ids=ids))
        await self._record(step, ids, sum(spends.values(), Spend()).cost)
        return self.lab.results(plan)

    async def call(self, spec: CallSpec, ask_again: Callable[[Call], bool] | None) -> Call | None:
        """Send one request that belongs to no run, such as a fork's. None if the command stopped first."""
        self._run.budget.release()
        return await self._session.call(spec, ask_again)

    async def record(self, step: str, ids: list[str], paid: Decimal | None) -> None:
        """Put what `call` made into the run's trace, with its cost. If the command is stopping, the run stops here."""
        stopping = self._session.stopping
        if ids:
            await self._record(step + SO_FAR if stopping else step, ids, paid)
        if stopping:
            raise self._stopped()

    async def _record(self, step: str, ids: list[str], paid: Decimal | None) -> None:
        # Named for the ids, because after an error a resumed run may have others done under the same step.
        await self._run.step(f"{step}/{digest(ids)[:8]}", lambda: {"paid_usd": paid, "ids": ids})

    def _stopped(self) -> Stopped:
        return Stopped(str(self._session.stopped_by or "interrupted"))
