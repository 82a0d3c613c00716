"""Continues a run from a fork: a branch is a new staged run in which one reply is replaced."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from assay.engine.failures import BadReply, StepFailed, Stopped
from assay.engine.journal import calls, history
from assay.engine.journal.calls import CallState, read
from assay.engine.lab import Lab
from assay.engine.planning.plans import identify_job
from assay.engine.spending.budget import Account, Budget, RunBudget
from assay.engine.workflows.jobs import Branch, Job
from assay.engine.workflows.workflow import FailureMemory, Lane, Parse, Resources, Run, Workflow, current_lane
from assay.errors import UsageError
from assay.forks.records import Fork, add_fork, find_fork, find_original
from assay.hashing import digest
from assay.llm.messages import Json, Outcome
from assay.llm.wire import WireRequest
from assay.text import storable

_SECONDS_TO_UNWIND = 0.5  # A parallel step that waits for the forked step's result would wait for ever.


def branch_job(lab: Lab, fork_id: str, workflow: Workflow[Any, Any] | None = None) -> Job:
    """Plan and execute this to continue the fork's run. `workflow` stands in for one that is in no file."""
    with lab.database.read() as connection:
        fork = find_fork(connection, fork_id)
    if fork.reply is None:
        raise UsageError(f"Fork {fork.id[:8]} has no reply to continue from: {fork.detail}")
    job = lab.job_of(fork.exchange_id, workflow)
    if not type(job.workflow).replayable:
        raise UsageError(f"Fork {fork.id[:8]} is of an outside program's call, which can be fired but not continued.")
    return replace(job, staged=True, branch=Branch(fork.exchange_id, fork.call_id))


def reply_by_hand(lab: Lab, exchange_id: str, text: str) -> Fork:
    """A fork whose reply is `text`. It costs nothing, and the same text gives the same fork."""
    if not text.strip():
        raise UsageError("The reply is empty.")
    exchange = find_original(lab, exchange_id).exchange
    variant = digest("by hand", text)[:16]
    with lab.database.transaction() as connection:
        call = calls.write_by_hand(connection, exchange.call_id, digest("fork", exchange.id, variant), storable(text))
        details: Json = {"overrides": {"reply": text}, "dropped": [], "outcome": Outcome.COMPLETE, "detail": None}
        return add_fork(connection, call, exchange_id=exchange.id, variant=variant, sample=1, **details)


def rehearse(lab: Lab, job: Job) -> str | None:
    """Tries a branch's reply on its step before anything is paid for, and returns a warning if it cannot be used.

    Only the workflow knows a step's parser, so it is run as far as that step on what its parent recorded.
    A reply by hand can be corrected, so for one this raises instead.
    """
    return asyncio.run(_Rehearsal(lab, job).warning())


class _Rehearsal:
    """The `Steps` of a run that goes by its parent's record alone, and so sends and stores nothing."""

    def __init__(self, lab: Lab, job: Job) -> None:
        self.lab: Resources = lab
        self.planned = identify_job(job, lab.identify(job.workflow, job.snapshot))
        self.context = self.planned.context(executions=1)
        self.budget = RunBudget(Budget(None), Account(calls_left=0))
        self.failures = FailureMemory({})
        with lab.database.read() as connection:
            self._past = history.load(connection, self.planned.run_id, job.branch).inherited
        self._problem = ""
        self._by_hand = False

    async def warning(self) -> str | None:
        current_lane.set(Lane())
        job = self.planned.job
        # Whatever keeps it from reaching the step, the branch itself will meet and report.
        with suppress(Exception, Stopped, BaseExceptionGroup):
            async with asyncio.timeout(None) as self._deadline:
                await job.workflow.execute(self._run(""), job.input)
        if self._problem and self._by_hand:
            raise UsageError(f"{self._problem} Nothing was sent.")
        return self._problem or None

    async def exchange(self, run_id: str, step: str, sent: WireRequest, parse: Parse, *, shared: bool) -> Any:
        call = self._past.replies.get(self._past.keys_so_far.get(step, ""))
        if call is None or call.state is not CallState.ANSWERED:
            raise self._missing(step)
        reading = read(sent, call, parse)
        is_complete = reading.outcome is Outcome.COMPLETE
        if step == self._past.fork_step:
            self._by_hand = reading.reply.by_hand
            self._problem = "" if is_complete else f"The step {step} cannot use this reply: {reading.detail}."
            self._deadline.reschedule(asyncio.get_running_loop().time() + _SECONDS_TO_UNWIND)
            raise Stopped("the rehearsal is over")
        if not is_complete:
            raise BadReply(step, reading.outcome, reading.detail or "", reading.reply.text)
        return reading.value

    async def observe(self, step: str, action: Callable[[], Any]) -> Any:
        if step not in self._past.observations:
            raise self._missing(step)
        return self._past.observations[step]

    async def child(self, parent_id: str, step: str, workflow: Workflow[Any, Any], input: Any) -> Any:
        return await workflow.execute(self._run(f"{step}/"), input)

    async def relay(self, run_id: str, step: str, sent: WireRequest) -> NoReturn:
        raise self._missing(step)

    async def _skip(self, *_: object, **__: object) -> None:
        """The branch will do it."""

    late_reply = write = keep = deliver = _skip

    def notify(self, message: str) -> None:
        """The branch will say it."""

    def redact(self, text: str) -> str:
        return text

    def _run(self, prefix: str) -> Run:
        return Run(self, self.planned.run_id, prefix)

    def _missing(self, step: str) -> BaseException:
        if step in self._past.failures:
            return StepFailed(step, self._past.failures[step][1])
        return Stopped(f"{step} comes after the fork")
