"""A session whose runs are done by workers, and done again by others if those are lost."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

from sqlalchemy import Connection

from assay.cluster import fence
from assay.cluster.messages import Cluster, WorkerLost
from assay.cluster.pool import WorkerHandle, WorkerPool
from assay.engine.dispatch.throttle import Throttles
from assay.engine.execution import EndedRun
from assay.engine.failures import Stopped
from assay.engine.journal import runs, tables
from assay.engine.journal.calls import Call, CallSpec
from assay.engine.journal.runs import RunInfo, Status
from assay.engine.lab import Lab, Observer, Session
from assay.engine.planning.plans import BatchResult, Plan
from assay.engine.spending.budget import Budget
from assay.engine.workflows.jobs import Planned
from assay.errors import AssayError
from assay.llm.messages import Outcome
from assay.store.sql import now

_MOST_WORKERS_PER_RUN = 3


class ClusterSession(Session):
    def __init__(
        self, lab: Lab, owner_id: str, budget: Budget, throttles: Throttles, observer: Observer, cluster: Cluster
    ) -> None:
        super().__init__(lab, owner_id, budget, throttles, observer)
        self._pool = WorkerPool(self, cluster)

    async def open(self) -> None:
        await self._pool.open()

    async def drain(self) -> None:
        await super().drain()
        await asyncio.gather(
            *(worker.channel.call("session.drain") for worker in self._pool.ready), return_exceptions=True
        )

    async def close(self) -> None:
        try:
            await self._pool.close()
        finally:
            await super().close()

    async def run(self, plan: Plan) -> BatchResult:
        jobs = [planned.job for planned in plan.todo]
        self._pool.check(max((job.cpus for job in jobs), default=0), {name for job in jobs for name in job.folders})
        return await super().run(plan)

    async def carry_out(self, planned: Planned, retry_failed: bool) -> EndedRun | None:
        if not type(planned.job.workflow).distributable:
            return await super().carry_out(planned, retry_failed)
        cpus = planned.job.cpus
        if cpus and (run := await self._stored(planned)) and (run.settled or run.status is Status.RUNNING):
            return None  # No worker is started only to learn this.
        for attempt in range(1, _MOST_WORKERS_PER_RUN + 1):
            # The last try is alone, so that a run which kills its workers takes no other down with it.
            is_alone = cpus or attempt == _MOST_WORKERS_PER_RUN
            try:
                return await self._try(
                    self._pool.private(cpus) if is_alone else self._pool.shared(), planned, retry_failed
                )
            except Stopped:
                return await self._as_left(planned)
            except AssayError as fault:
                self.halt(fault)
                return await self._as_left(planned)
            except WorkerLost:
                if self.stopping:
                    return await self._as_left(planned)
        return await self.lab.database.write(partial(self._give_up, planned=planned))

    async def answer(self, spec: CallSpec, ask_again: Callable[[Call], bool] | None) -> Call:
        for _ in range(_MOST_WORKERS_PER_RUN):
            with suppress(WorkerLost):
                async with self._pool.shared() as worker:
                    if self.stopping:
                        raise Stopped
                    call: Call = await worker.channel.call("session.answer", spec, ask_again)
                    return call
        self.halt(AssayError(f"Stopped, because {_MOST_WORKERS_PER_RUN} workers in turn were lost on one request."))
        raise Stopped

    def interrupt(self) -> int:
        self._tell_all("session.interrupt")
        return super().interrupt() + self._pool.paid_requests_in_flight

    def abandon(self) -> None:
        self._tell_all("session.abandon")
        super().abandon()

    def halt(self, fault: AssayError) -> None:
        if self.fault is None:
            self._tell_all("session.halt", AssayError(str(fault)))
        super().halt(fault)

    def _tell_all(self, name: str, *arguments: object) -> None:
        for worker in self._pool.ready:
            worker.channel.tell(name, *arguments)

    async def _try(
        self, acquiring: AbstractAsyncContextManager[WorkerHandle], planned: Planned, retry_failed: bool
    ) -> EndedRun | None:
        async with acquiring as worker:
            if self.stopping:
                raise Stopped
            try:
                return await worker.carry_out(planned, retry_failed)
            except WorkerLost:
                finished = partial(fence.finished_by, run_id=planned.run_id, owner_id=worker.owner_id)
                if run := await self.lab.database.fetch(finished):
                    return EndedRun(run)
                raise

    async def _stored(self, planned: Planned) -> RunInfo | None:
        found = await self.lab.database.fetch(partial(runs.find, column=tables.runs.c.id, values=[planned.run_id]))
        return next(iter(found), None)

    async def _as_left(self, planned: Planned) -> EndedRun | None:
        run = await self._stored(planned)
        return EndedRun(run) if run and run.status is Status.INTERRUPTED else None

    def _give_up(self, connection: Connection, planned: Planned) -> EndedRun | None:
        if runs.claim(connection, planned, self.owner_id) is None:
            return None
        error = (
            f"{_MOST_WORKERS_PER_RUN} workers in turn were lost while they ran it. Does it crash, or fill the memory?"
        )
        ending = {"status": Status.FAILED, "outcome": Outcome.ERROR, "error": error, "flaws": 1, "ended_at": now()}
        runs.change(connection, planned.run_id, self.owner_id, **ending)
        return EndedRun(runs.get(connection, planned.run_id), AssayError(error))
