"""`Lab` is the way in from Python: a project, its database and its models.

A lab plans jobs, and opens a `Session` to run them. A session is one command's work: any number of plans, run under
one cost cap, by one owner.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar, cast

from assay.config import Project
from assay.engine.dispatch.dispatcher import Dispatcher
from assay.engine.dispatch.throttle import DEFAULT_CONCURRENCY, Throttles, pauses
from assay.engine.execution import EndedRun, Execution
from assay.engine.failures import CapReached, Stopped, Superseded
from assay.engine.journal import owners, runs, tables, traces
from assay.engine.journal.calls import Call, CallSpec
from assay.engine.journal.list_prices import with_full_costs
from assay.engine.journal.runs import RunInfo, Status
from assay.engine.journal.traces import RunSummary, Trace
from assay.engine.planning.plans import BatchResult, JobResult, Plan, make_plan, results_of, unfinished
from assay.engine.spending.budget import Account, Budget, CautiousBudget, Dollars, as_dollars, unpriced
from assay.engine.spending.spend import Spend
from assay.engine.workflows import configs
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Job, Planned
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, CostGuardError, StoreError, UsageError
from assay.llm.models import Catalog, Target
from assay.store.database import Database

T = TypeVar("T")
In = TypeVar("In")
Out = TypeVar("Out")


class Observer:
    """Subclass this to follow a session."""

    def run_started(self, run_id: str, label: str) -> None: ...

    def run_ended(self, run: RunInfo, failure: BaseException | None) -> None: ...

    def notice(self, message: str) -> None: ...

    def errand(self, name: str, plan: Plan, session: "Session") -> AbstractContextManager[None]:
        """Open for as long as a run waits for a plan of sub-runs."""
        return nullcontext()


class Executor(Protocol):
    """Somewhere other than this process for runs to be done."""

    def check(self, lab: "Lab", *, batch: bool = False) -> None:
        """Refuse what can be seen not to work without connecting."""

    def session(
        self, lab: "Lab", owner_id: str, budget: Budget, throttles: Throttles, observer: Observer, /
    ) -> "Session": ...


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
        return cast("Lab", run._steps.lab)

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
        if limit is not None and limit < 0:
            raise UsageError(f"A limit is a number of runs from 0 up, not {limit}.")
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
        """Do a plan's runs under one cap. `batch` sends their requests through the providers' batch APIs."""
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
    ) -> AsyncIterator["Session"]:
        """For running several plans, one after another, under one cap."""
        cap = None if max_cost is None else as_dollars(max_cost, "A cost cap")
        if concurrency is not None and concurrency < 1:
            raise UsageError(f"Concurrency is at least 1, not {concurrency}.")
        if executor:
            executor.check(self, batch=batch)
        begin = executor.session if executor else partial(Session, batched=batch)
        with owners.ownership(self.database) as owner_id:
            session = begin(self, owner_id, CautiousBudget(cap), Throttles(concurrency), observer or Observer())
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
            return traces.recent(connection, Status(status) if status else None, limit)

    def trace(self, run_or_exchange_id: str, *, lazy: bool = False) -> Trace:
        """A run with all its exchanges or, given an exchange's id, with that one alone.

        With `lazy`, the requests are read only when one is asked for, which needs the lab to be open still.
        """
        with self.database.read() as connection:
            location = traces.locate(connection, run_or_exchange_id)
            trace = traces.load(connection, location, requests_from=self.database if lazy else None)
            [run] = with_full_costs(connection, self.catalog, [trace.run])
        return replace(trace, run=run)

    def identify(self, workflow: Workflow[Any, Any], snapshot: str | None = None) -> Config:
        return configs.identify(workflow, self.project, self.catalog, snapshot)


class Session:
    """Runs plans in this process. A cluster subclasses it to hand each run to a worker."""

    def __init__(
        self, lab: Lab, owner_id: str, budget: Budget, throttles: Throttles, observer: Observer, batched: bool = False
    ) -> None:
        self.lab = lab
        self.owner_id = owner_id
        self.budget = budget
        self.throttles = throttles
        self.observer = observer
        self.dispatcher = Dispatcher(
            lab.database, lab.catalog, owner_id, budget, throttles, self.notify, self.halt, batched=batched
        )
        self.fault: AssayError | None = None
        self.interrupted = False
        self.retry_failed = False
        """Whether the plan being run asks again for bad replies, as its runs' sub-runs then should."""
        self._cap_reached: CostGuardError | None = None
        self._batched = batched
        self._notices: set[str] = set()
        self._work: set[asyncio.Task[Any]] = set()

    @property
    def stopped_by(self) -> AssayError | None:
        return self.fault or self._cap_reached

    @property
    def stopping(self) -> bool:
        return self.interrupted or self.stopped_by is not None

    async def open(self) -> None: ...

    async def drain(self) -> None:
        """Wait for the requests in flight, so that the bill is whole."""
        await self.dispatcher.drain()

    async def close(self) -> None:
        await self.dispatcher.close()

    def check(self, targets: Iterable[Target]) -> None:
        """Refuse, before any spend, a model that has no key or cannot be capped."""
        for target in targets:
            self.dispatcher.check(target)
            self.lab.catalog.api_key(target.provider)
            if self.budget.cap is not None and target.price is None:
                raise unpriced(target)

    async def run(self, plan: Plan) -> BatchResult:
        """One failed run does not stop the rest. Runs that another command holds are waited for."""
        spend = self.dispatcher.spend = Spend()
        self.retry_failed = plan.retry_failed
        result = await self._run(plan)
        await self.drain()
        return replace(result, spend=spend, stopped_by=self.stopped_by)

    async def run_nested(self, name: str, plan: Plan) -> BatchResult:
        """A plan that one of this session's runs waits on. What it pays goes on the bill of that run's batch."""
        with self.observer.errand(name, plan, self):
            return await self._run(plan)

    async def _run(self, plan: Plan) -> BatchResult:
        self.check(plan.targets)
        self.dispatcher.expect(plan.todo)
        ours: dict[str, RunInfo] = {}
        theirs: dict[str, RunInfo] = {}
        if plan.todo:
            await self.lab.database.write(partial(runs.save_configs, used=[p.config for p in plan.todo]))
        pending, waits = plan.todo, pauses()
        try:
            while pending and not self.stopping:
                await self._work_through(deque(pending), plan, ours)
                pending = await self._still_open([p for p in pending if p.run_id not in ours], theirs)
                if pending and not self.stopping:
                    self.notify("Waiting for runs that another command holds.")
                    await asyncio.sleep(next(waits))
        except StoreError as error:
            self.halt(error)
        mine = [ours.get(p.run_id) or unfinished(p, Status.PLANNED) for p in plan.todo if p.run_id not in theirs]
        return BatchResult(plan, mine, list(theirs.values()), stopped_by=self.stopped_by)

    async def call(self, spec: CallSpec, ask_again: Callable[[Call], bool] | None) -> Call | None:
        """One request that belongs to no run. None if the session stopped first."""
        self.check([spec.request.target])
        try:
            return await self.answer(spec, ask_again)
        except Stopped as stop:
            self._note_cap(stop)
            return None

    async def answer(self, spec: CallSpec, ask_again: Callable[[Call], bool] | None) -> Call:
        """The same as `call`, except that it raises `Stopped` in place of returning None."""
        account = Account(calls_left=1)
        try:
            return await self.stoppable(self.dispatcher.answer(spec, account, ask_again, retrying=bool(ask_again)))
        finally:
            self.budget.close(account)

    async def deliver(self, folder: Path) -> None:
        """See `Run.deliver`. In this process, the folder is on the user's machine already."""

    def interrupt(self) -> int:
        """Start nothing more. Returns how many paid requests are in flight, which are left to finish."""
        self.interrupted = True
        self._stop_runs()
        self.dispatcher.abandon(paid_too=False)
        return self.dispatcher.paid_requests_in_flight

    def abandon(self) -> None:
        """Stop waiting even for paid requests. They will show as spend of unknown outcome."""
        self.dispatcher.abandon(paid_too=True)

    def halt(self, fault: AssayError) -> None:
        """Stop the whole command for a fault that every run would meet, such as a rejected key."""
        if self.fault is None:
            self.fault = fault
            self.dispatcher.shut()
            # The delay lets the run that met the fault record it as its error.
            asyncio.get_running_loop().call_later(0.5, self._stop_runs)

    def notify(self, message: str) -> None:
        """Show a message, unless it has been shown already."""
        if message not in self._notices:
            self._notices.add(message)
            self.observer.notice(message)

    def _stop_runs(self) -> None:
        self.dispatcher.shut()
        for task in self._work:
            task.cancel()

    async def _work_through(self, queue: deque[Planned], plan: Plan, ended: dict[str, RunInfo]) -> None:
        async def worker() -> None:
            while queue and not self.stopping:
                try:
                    if end := await self.carry_out(queue.popleft(), plan.retry_failed):
                        self._note_cap(end.failure)
                        self.observer.run_ended(*end)
                        ended[end.run.id] = end.run
                except StoreError as error:
                    self.halt(error)

        limits = {t.provider.name: t.provider.settings.max_concurrency or DEFAULT_CONCURRENCY for t in plan.targets}
        width = self.throttles.concurrency or sum(limits.values()) or DEFAULT_CONCURRENCY
        if not self.throttles.concurrency and all(planned.forecast_calls == 1 for planned in queue):
            width += width // 2  # So that a request is ready to go while other runs record their start or their end.
        async with asyncio.TaskGroup() as workers:
            for _ in range(len(queue) if self._batched else min(width, len(queue))):
                workers.create_task(worker())

    async def carry_out(self, planned: Planned, retry_failed: bool) -> EndedRun | None:
        """One run, from its claim to its end. None if it is not this command's to do."""
        planned = planned.opened()
        claim = await self.lab.database.write(partial(runs.claim, planned=planned, owner_id=self.owner_id))
        if claim is None:
            return None
        self.observer.run_started(planned.run_id, planned.label)
        retrying = retry_failed or planned.attempt > 1
        try:
            return await self.stoppable(Execution(self.lab, self, planned, claim, retry_failed=retrying).run())
        except Superseded:
            return None
        except Stopped:  # Before its first step.
            return EndedRun(unfinished(planned, Status.INTERRUPTED))

    async def stoppable(self, work: Coroutine[Any, Any, T]) -> T:
        """Do `work` in a task of its own, which stopping the session cancels."""
        task = asyncio.create_task(work)
        self._work.add(task)
        try:
            return await task
        except asyncio.CancelledError:
            raise Stopped from None
        finally:
            self._work.discard(task)
            # A run swallows a cancellation in order to record its end, so the caller's is raised again here.
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise asyncio.CancelledError

    def _note_cap(self, failure: BaseException | None) -> None:
        if isinstance(failure, CapReached):
            self._cap_reached = self._cap_reached or CostGuardError(str(failure))

    async def _still_open(self, held_elsewhere: list[Planned], ended: dict[str, RunInfo]) -> list[Planned]:
        """Those that have no result yet. The others are added to `ended`."""
        ids = [planned.run_id for planned in held_elsewhere]
        for run in await self.lab.database.fetch(partial(runs.find, column=tables.runs.c.id, values=ids)):
            if run.settled:
                ended[run.id] = run
        return [planned for planned in held_elsewhere if planned.run_id not in ended]


class _FailureKeeper(Observer):
    failure: BaseException | None = None

    def run_ended(self, run: RunInfo, failure: BaseException | None) -> None:
        self.failure = failure
