"""The way in from Python: a project, its database and its models."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from assay.config import Project
from assay.engine import configs, listing, owners, runs, traces
from assay.engine.configs import Config
from assay.engine.jobs import Job
from assay.engine.listing import RunSummary
from assay.engine.overruns import CautiousWallet
from assay.engine.planning import Plan, make_plan
from assay.engine.results import BatchResult, JobResult, Observer, results_of
from assay.engine.run import Run
from assay.engine.runs import RunInfo, Status
from assay.engine.session import Executor, Session
from assay.engine.throttle import Throttles
from assay.engine.traces import Trace
from assay.engine.workflow import Workflow
from assay.errors import AssayError, UsageError
from assay.llm.models import Catalog
from assay.store.database import Database

In = TypeVar("In")
Out = TypeVar("Out")

Dollars = Decimal | float | str


class Lab:
    """The project at or above `folder`, by default the current one. Use it in a `with` block."""

    def __init__(self, folder: Path | str | None = None, *, prod: bool = False) -> None:
        self.project = Project.find(folder)
        self.catalog = Catalog(self.project)
        self.database_url = self.project.database_url(prod=prod)
        self.database = Database(self.database_url, self.project.root)

    @staticmethod
    def of(run: Run) -> "Lab":
        """The lab in which a run is executing. What a workflow reads from it belongs in a `run.step`."""
        return run._execution.lab

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    async def run(
        self,
        workflow: Workflow[In, Out],
        input: In,
        *,
        replicate: int = 1,
        max_cost: Dollars | None = None,
        retry_failed: bool = False,
        executor: Executor | None = None,
    ) -> Out:
        """The output of one run, from the journal if it is there. Raises what the run failed on."""
        plan = self.plan([Job(workflow, input, replicate=replicate)], retry_failed=retry_failed)
        observer = _FailureKeeper()
        result = await self.execute(plan, max_cost=max_cost, observer=observer, executor=executor)
        [run] = result.runs + result.skipped
        if run.status is not Status.DONE:
            raise result.stopped_by or observer.failure or AssayError(run.error)
        output: Out = self.results(plan)[0].output
        return output

    def plan(self, jobs: Iterable[Job], *, limit: int | None = None, retry_failed: bool = False) -> Plan:
        """What is still to do, and its estimate. This sends nothing."""
        return make_plan(self, jobs, limit=limit, retry_failed=retry_failed)

    async def execute(
        self,
        plan: Plan,
        *,
        max_cost: Dollars | None = None,
        concurrency: int | None = None,
        observer: Observer | None = None,
        batch: bool = False,
        executor: Executor | None = None,
    ) -> BatchResult:
        async with self.session(
            max_cost=max_cost, concurrency=concurrency, observer=observer, batch=batch, executor=executor
        ) as session:
            return await session.run(plan)

    def results(self, plan: Plan) -> list[JobResult]:
        """One for each job that was planned, in the jobs' order, whether it was done now, earlier or not at all."""
        with self.database.read() as connection:
            return results_of(connection, plan)

    @asynccontextmanager
    async def session(
        self,
        *,
        max_cost: Dollars | None = None,
        concurrency: int | None = None,
        observer: Observer | None = None,
        batch: bool = False,
        executor: Executor | None = None,
    ) -> AsyncIterator[Session]:
        """For running several plans, one after another, under one cap."""
        cap = None if max_cost is None else Decimal(str(max_cost))
        if cap is not None and not (cap.is_finite() and cap >= 0):
            raise UsageError(f"A cost cap is a number of dollars from 0 up, not {max_cost}.")
        if concurrency is not None and concurrency < 1:
            raise UsageError(f"Concurrency is at least 1, not {concurrency}.")
        if executor:
            executor.check(self, batch=batch)
        begin = executor.session if executor else partial(Session, batched=batch)
        with owners.ownership(self.database) as owner_id:
            session = begin(self, owner_id, CautiousWallet(cap), Throttles(concurrency), observer or Observer())
            try:
                await session.open()
                yield session
            finally:
                await session.close()

    def job_of(self, run_id: str, workflow: Workflow[Any, Any] | None = None) -> Job:
        """The job behind a recorded run. To resume the run, plan and execute this.

        Give `workflow` if it cannot be loaded from a file, as in a notebook.
        """
        with self.database.read() as connection:
            return runs.job_of(connection, traces.locate(connection, run_id).run_id, self.project, workflow)

    def runs(self, *, status: Status | str | None = None, limit: int | None = None) -> list[RunSummary]:
        """The newest first."""
        with self.database.read() as connection:
            return listing.recent(connection, Status(status) if status else None, limit)

    def trace(self, run_or_exchange_id: str) -> Trace:
        """A run with all its exchanges or, given an exchange's id, with that one alone."""
        with self.database.read() as connection:
            return traces.load(connection, traces.locate(connection, run_or_exchange_id))

    def identify(self, workflow: Workflow[Any, Any], snapshot: str | None = None) -> Config:
        return configs.identify(workflow, self.project, self.catalog, snapshot)


class _FailureKeeper(Observer):
    failure: BaseException | None = None

    def run_ended(self, run: RunInfo, failure: BaseException | None) -> None:
        self.failure = failure
