"""One command's work: any number of plans, run under one cap, by one owner."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from sqlalchemy import Connection

from assay.engine import configs, runs, tables
from assay.engine.calls import Call, Order
from assay.engine.door import Door
from assay.engine.execution import execute
from assay.engine.failures import CapReached, Stopped, Superseded
from assay.engine.jobs import Planned
from assay.engine.planning import Plan
from assay.engine.results import BatchResult, Observer, unfinished
from assay.engine.retrying import pauses
from assay.engine.runs import RunInfo, Status
from assay.engine.spend import Spend
from assay.engine.throttle import DEFAULT_CONCURRENCY, Throttles
from assay.engine.wallet import Account, Wallet, unpriced
from assay.errors import AssayError, CostGuardError, StoreError
from assay.llm.models import Target

if TYPE_CHECKING:
    from assay.engine.lab import Lab


T = TypeVar("T")


class Ended(NamedTuple):
    run: RunInfo
    failure: BaseException | None = None


class Executor(Protocol):
    """Somewhere other than this process for runs to be done."""

    def check(self, lab: "Lab", *, batch: bool = False) -> None:
        """Refuse what can be seen not to work without connecting."""

    def session(
        self, lab: "Lab", owner_id: str, wallet: Wallet, throttles: Throttles, observer: Observer
    ) -> "Session": ...


class Session:
    def __init__(
        self,
        lab: "Lab",
        owner_id: str,
        wallet: Wallet,
        throttles: Throttles,
        observer: Observer,
        *,
        batched: bool = False,
    ) -> None:
        self.lab = lab
        self.owner_id = owner_id
        self.wallet = wallet
        self.throttles = throttles
        self.observer = observer
        self.door = Door(
            lab.database,
            lab.catalog,
            owner_id,
            self.wallet,
            throttles,
            batched=batched,
            on_notice=self.notify,
            on_halt=self.halt,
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
        await self.door.drain()

    async def close(self) -> None:
        await self.door.close()

    def check(self, targets: Iterable[Target]) -> None:
        """Refuse, before any spend, a model that has no key or cannot be capped."""
        for target in targets:
            self.door.check(target)
            self.lab.catalog.api_key(target.provider)
            if self.wallet.cap is not None and target.price is None:
                raise unpriced(target)

    async def run(self, plan: Plan) -> BatchResult:
        """One failed run does not stop the rest. Runs that another command holds are waited for."""
        spend = self.door.spend = Spend()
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
        self.door.expect(plan.todo)
        ours: dict[str, RunInfo] = {}
        theirs: dict[str, RunInfo] = {}
        if plan.todo:
            await self.lab.database.write(partial(_save_configs, plan=plan))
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

    async def call(self, order: Order, ask_again: Callable[[Call], bool] | None) -> Call | None:
        """One request that belongs to no run. None if the session stopped first."""
        self.check([order.request.target])
        try:
            return await self.answer(order, ask_again)
        except Stopped as stop:
            self._note(stop)
            return None

    async def answer(self, order: Order, ask_again: Callable[[Call], bool] | None) -> Call:
        """As `call`, but it raises `Stopped`."""
        account = Account(calls_left=1)
        try:
            return await self.stoppable(self.door.answer(order, account, ask_again, retrying=bool(ask_again)))
        finally:
            self.wallet.close(account)

    async def deliver(self, folder: Path) -> None:
        """Get a folder that a run made, inside the project, to the user's machine. Here it is there already."""

    def interrupt(self) -> int:
        """Start nothing more. Returns how many paid requests are in flight, which are left to land."""
        self.interrupted = True
        self._stop_runs()
        self.door.abandon(paid_too=False)
        return self.door.paid_requests_in_flight

    def abandon(self) -> None:
        """Stop waiting even for paid requests. They will show as spend of unknown outcome."""
        self.door.abandon(paid_too=True)

    def halt(self, fault: AssayError) -> None:
        if self.fault is None:
            self.fault = fault
            self.door.shut()
            # A moment's grace lets the run that met the fault record it as its own.
            asyncio.get_running_loop().call_later(0.5, self._stop_runs)

    def notify(self, message: str) -> None:
        if message not in self._notices:
            self._notices.add(message)
            self.observer.notice(message)

    def _stop_runs(self) -> None:
        self.door.shut()
        for task in self._work:
            task.cancel()

    async def _work_through(self, queue: deque[Planned], plan: Plan, ended: dict[str, RunInfo]) -> None:
        async def worker() -> None:
            while queue and not self.stopping:
                try:
                    if run := await self._execute(queue.popleft(), plan.retry_failed):
                        ended[run.id] = run
                except StoreError as error:
                    self.halt(error)

        limits = [target.provider.settings.max_concurrency or DEFAULT_CONCURRENCY for target in plan.targets]
        width = self.throttles.concurrency or sum(
            {t.provider.name: n for t, n in zip(plan.targets, limits, strict=True)}.values()
        )
        async with asyncio.TaskGroup() as workers:
            for _ in range(len(queue) if self._batched else min(width or DEFAULT_CONCURRENCY, len(queue))):
                workers.create_task(worker())

    async def _execute(self, planned: Planned, retry_failed: bool) -> RunInfo | None:
        if (ended := await self.carry_out(planned, retry_failed)) is None:
            return None
        self._note(ended.failure)
        self.observer.run_ended(*ended)
        return ended.run

    async def carry_out(self, planned: Planned, retry_failed: bool) -> Ended | None:
        """One run, from its claim to its end. None if it is not this command's to do."""
        planned = planned.opened()
        claim = await self.lab.database.write(partial(runs.claim, planned=planned, owner_id=self.owner_id))
        if claim is None:
            return None
        self.observer.run_started(planned.run_id, planned.label)
        retrying = retry_failed or planned.attempt > 1
        try:
            run, _, failure = await self.stoppable(execute(self, planned, claim, retry_failed=retrying))
        except Superseded:
            return None
        except Stopped:  # Before its first step.
            return Ended(unfinished(planned, Status.INTERRUPTED))
        return Ended(run, failure)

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
            # If it is the caller who was cancelled, a run will have absorbed that to record its own end.
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise asyncio.CancelledError

    def _note(self, failure: BaseException | None) -> None:
        if isinstance(failure, CapReached):
            self._cap_reached = self._cap_reached or CostGuardError(str(failure))

    async def _still_open(self, held_elsewhere: list[Planned], ended: dict[str, RunInfo]) -> list[Planned]:
        ids = [planned.run_id for planned in held_elsewhere]
        for run in await self.lab.database.fetch(partial(runs.find, column=tables.runs.c.id, values=ids)):
            if run.settled:
                ended[run.id] = run
        return [planned for planned in held_elsewhere if planned.run_id not in ended]


def _save_configs(connection: Connection, plan: Plan) -> None:
    for _, config in sorted({planned.config.hash: planned.config for planned in plan.todo}.items()):
        configs.save(connection, config)
