"""One pass through a run's workflow, and the record of how it ended, however it ended."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection

from assay.engine import configs, history, lanes, runs
from assay.engine.calls import CallState
from assay.engine.failures import BadReply, Malformed, Stopped, explain, gravest, steps_behind
from assay.engine.jobs import Ending, Job, Planned
from assay.engine.planning import identify_job
from assay.engine.run import Run
from assay.engine.runs import Claim, RunInfo, Status
from assay.engine.steps import Steps
from assay.engine.workflow import Workflow, adapters
from assay.errors import AssayError
from assay.hashing import digest
from assay.llm.messages import Outcome
from assay.money import total
from assay.store.columns import now

if TYPE_CHECKING:
    from assay.engine.session import Session


class Conclusion(NamedTuple):
    run: RunInfo
    output: Any
    failure: BaseException | None


async def execute(session: "Session", planned: Planned, claim: Claim, *, retry_failed: bool) -> Conclusion:
    past = history.History()
    if claim.executions > 1 or planned.job.branch:
        past = await session.lab.database.fetch(
            partial(history.load, root_id=planned.run_id, branch=planned.job.branch)
        )
    lanes.current.set(lanes.Lane())
    steps = Steps(session, planned, claim, past, retry_failed=retry_failed)
    try:
        return await Execution(session, steps).conclude(planned, prefix="")
    finally:
        steps.stop = Stopped("the run has ended")  # For any task that the workflow left behind.
        session.wallet.close(steps.account)


class Execution:
    def __init__(self, session: "Session", steps: Steps) -> None:
        self.lab = session.lab
        self.steps = steps
        self.session = session
        self._running: dict[str, Planned] = {}

    async def child(self, parent_id: str, step: str, workflow: Workflow[Any, Any], input: Any) -> Any:
        await self.steps.begin(step)
        root = self.steps.planned
        job = Job(
            workflow,
            input,
            replicate=root.job.replicate,
            label=step,
            workspace=root.job.workspace,
            staged=root.job.staged,
        )
        run_id = digest(parent_id, step)
        planned = replace(identify_job(job, self.lab.identify(workflow)).opened(), key=run_id, run_id=run_id)

        def start(connection: Connection) -> None:
            configs.save(connection, planned.config)
            runs.claim(connection, planned, self.session.owner_id, (parent_id, root.run_id))

        await self.steps.write(start)
        conclusion = await self.conclude(planned, prefix=f"{step}/")
        if conclusion.failure:
            raise conclusion.failure
        return conclusion.output

    async def keep(self, run_id: str, output: Any) -> None:
        so_far = adapters(type(self._running[run_id].job.workflow))[1].dump_python(output, mode="json")
        await self.steps.write(partial(runs.change, run_id=run_id, owner_id=self.session.owner_id, output=so_far))

    async def conclude(self, planned: Planned, prefix: str) -> Conclusion:
        self._running[planned.run_id] = planned
        ending: Ending | None = None
        error: BaseException | None = None
        try:
            ending = Ending(Outcome.COMPLETE, await self._output(planned, prefix))
        except (Exception, Stopped, asyncio.CancelledError, BaseExceptionGroup) as raised:
            error = self._cause(raised)
        if self.steps.stop and not isinstance(error, Stopped | asyncio.CancelledError):
            # Whatever the workflow made of a stop, its result is not the one that it would have had.
            error, ending = gravest([self.steps.stop, *filter(None, [error])]), None
        if isinstance(error, BadReply):
            ending = Ending(error.outcome, error.kept, error.text, error.detail)
        # The run is over either way: a cancellation now must not hide how it ended.
        run = await _uninterrupted(self._store(planned, prefix, ending, error))
        return Conclusion(run, ending and ending.output, error)

    async def _output(self, planned: Planned, prefix: str) -> Any:
        job = planned.job
        output = await job.workflow.execute(Run(self, planned.run_id, prefix), job.input)
        if not prefix:
            self.steps.check_fork_was_reached()
        output = adapters(type(job.workflow))[1].validate_python(output)
        try:
            return job.task.accept(output) if job.task else output
        except Malformed as error:
            raise BadReply("output", error.outcome, str(error), str(output)) from error

    @staticmethod
    def _cause(raised: BaseException) -> BaseException:
        task = asyncio.current_task()
        if isinstance(raised, asyncio.CancelledError) and task and not task.cancelling():
            return AssayError("the workflow awaited a task of its own that it had cancelled")
        return gravest([raised])

    async def _store(
        self, planned: Planned, prefix: str, ending: Ending | None, error: BaseException | None
    ) -> RunInfo:
        status = self._status(error)
        uses = await self.steps.uses(prefix, await_abandoned=ending is not None)
        answered = [use.call for use in uses if use.call.state is CallState.ANSWERED]
        flawed = {use.step for use in uses if not use.complete}
        flawed |= {step for step in self.steps.failures.steps | self.steps.flawed_subruns if step.startswith(prefix)}
        costs = [call.full_cost for call in answered]
        if not type(planned.job.workflow).replayable:
            flawed.clear()  # No reply of its stands, so there is none for `--retry-failed` to ask again.
            costs = [call.cost for call in answered]  # How well an outside program caches is part of its cost.
        result: dict[str, Any] = {
            "status": status,
            "outcome": ending.outcome if ending else Outcome.ERROR if status is Status.FAILED else None,
            "error": self.session.door.redact(explain(error)) if isinstance(error, Exception | Stopped) else None,
            "flaws": len(flawed) or int(status is Status.FAILED),
            "full_cost": total(costs),
        }
        changes = result | {"trace_hash": digest([call.id for call in answered]), "ended_at": now()}
        if ending and ending.output is not None:
            changes["output"] = adapters(type(planned.job.workflow))[1].dump_python(ending.output, mode="json")
        if not prefix:
            handled, to_retry = self.steps.failures.handled, set(steps_behind(error))
            changes["handled_failures"] = {step: failure for step, failure in handled.items() if step not in to_retry}

        def store(connection: Connection) -> None:
            runs.change(connection, planned.run_id, self.session.owner_id, **changes)
            if ending and planned.job.task:
                planned.job.task.record(connection, planned, ending)

        await self.lab.database.write(store)
        return RunInfo(
            planned.run_id, label=planned.label, source_id=planned.source_id, attempt=planned.attempt, **result
        )

    def _status(self, error: BaseException | None) -> Status:
        if isinstance(error, asyncio.CancelledError):
            return Status.STOPPED if self.session.fault else Status.INTERRUPTED
        return Status.STOPPED if isinstance(error, Stopped) else Status.FAILED if error else Status.DONE


async def _uninterrupted(work: Awaitable[RunInfo]) -> RunInfo:
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            continue
    return task.result()
