"""From jobs to a plan of those that are still to do, and from a plan to its results."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, select

from assay.engine.journal import runs, tables
from assay.engine.journal.list_prices import with_full_costs
from assay.engine.journal.runs import RunInfo, Status
from assay.engine.planning.estimates import Estimate, estimate, with_forecasts
from assay.engine.planning.reruns import reasons_to_rerun
from assay.engine.spending.spend import Spend
from assay.engine.workflows.configs import Config, identify
from assay.engine.workflows.jobs import Job, Planned, StoredInput, adapters, input_as_json
from assay.engine.workflows.workflow import Resources, Workflow
from assay.errors import AssayError, UsageError
from assay.hashing import digest
from assay.llm.batches import check_takes_batches
from assay.llm.models import Target
from assay.llm.providers.prices import BATCH_SHARE_OF_LIST_PRICE
from assay.money import ZERO
from assay.store.sql import rows_with
from assay.validation import explained


@dataclass(frozen=True)
class Plan:
    """The runs that some jobs still need, with their estimate."""

    # On leaving `asyncio.run`, Python 3.11 takes the `repr` of its result, which would spell out every input.
    todo: list[Planned] = field(default_factory=list, repr=False)
    skipped: list[RunInfo] = field(default_factory=list, repr=False)
    """Runs that already have their result."""
    estimate: Estimate = field(default=Estimate(ZERO))
    held_back: int = 0
    """Runs to do that `limit` left out."""
    retry_failed: bool = False
    keys: list[str] = field(default_factory=list, repr=False)
    """The key of each job, in the order that they were given."""
    workflows: list[type[Workflow[Any, Any]]] = field(default_factory=list, repr=False)
    """The class of each job's workflow, in that order too."""
    reasons: Counter[str] = field(default_factory=Counter)
    """Why runs are to do that were done before with the same knobs and input, and how many for each reason."""

    @property
    def estimate_usd(self) -> Decimal | None:
        return self.estimate.usd

    @property
    def targets(self) -> list[Target]:
        return list({t.name: t for planned in self.todo for t in planned.config.targets}.values())


Known = dict[tuple[int, str | None], Config]
"""Workflows that are identified already, by their `id()` and snapshot."""


def make_plan(
    lab: Resources,
    jobs: Iterable[Job | Planned],
    *,
    limit: int | None = None,
    retry_failed: bool,
    known: Known | None = None,
    with_reasons: bool = True,
) -> Plan:
    """Identify the jobs, leave out those that have their result, and estimate the rest.

    A run from an earlier plan's `todo` keeps its identity and its forecast, and only its status is read again.
    Each stage empties the collection that it is given, so that a large plan is in memory only once.
    """
    jobs = list(jobs)
    workflows = [type((job.job if isinstance(job, Planned) else job).workflow) for job in jobs]
    keys, wanted = _identified(lab, jobs, dict(known or {}))
    del jobs
    with lab.database.read() as connection:
        pending, skipped = _split_by_status(connection, wanted, retry_failed=retry_failed)
        skipped = with_full_costs(connection, lab.catalog, skipped)
        taken = (pending.popleft() for _ in range(len(pending))[:limit])
        todo = list(with_forecasts(taken, lab))
        reasons = reasons_to_rerun(connection, todo) if with_reasons else Counter()
        expected = estimate(connection, lab.catalog, todo)
        return Plan(todo, skipped, expected, len(pending), retry_failed, keys, workflows, reasons)


def identify_job(job: Job, config: Config) -> Planned:
    if not isinstance(job.input, StoredInput):  # What was put in a file was valid then.
        with explained(f"The input of {config.workflow}"):
            valid = adapters(type(job.workflow)).input.validate_python(job.input)
        if isinstance(valid, Iterator):
            raise UsageError(
                f"The input of {config.workflow} can be read only once. Declare it as a list, and give one."
            )
        job = job if valid is job.input else replace(job, input=valid)
    branch = job.branch and [job.branch.exchange_id, job.branch.call_id]
    task = job.task and job.task.name
    key = digest(config.hash, input_as_json(job), job.replicate, task, job.subject, job.staged, branch)
    suffix = f":branch-{digest(branch)[:8]}" if branch else ""
    source_id = job.task.source_id(job, config) + suffix if job.task else None
    return Planned(job, config, key, source_id)


def source_id_of(lab: Resources, job: Job) -> str:
    """The name under which the result of a task's job will compete."""
    return str(identify_job(job, identify(job.workflow, lab.project, lab.catalog, job.snapshot)).source_id)


def _identified(lab: Resources, jobs: Iterable[Job | Planned], known: Known) -> tuple[list[str], dict[str, Planned]]:
    """The key of each job, and the first job with each key."""
    wanted: dict[str, Planned] = {}
    keys = []
    for job in list(jobs):  # The list keeps each workflow alive, and so its id() its own.
        if isinstance(job, Planned):
            planned = job
        else:
            if (which := (id(job.workflow), job.snapshot)) not in known:
                known[which] = identify(job.workflow, lab.project, lab.catalog, job.snapshot)
            planned = identify_job(job, known[which])
        wanted.setdefault(planned.key, planned)
        keys.append(planned.key)
    return keys, wanted


def _split_by_status(
    connection: Connection, wanted: dict[str, Planned], *, retry_failed: bool
) -> tuple[deque[Planned], list[RunInfo]]:
    """Empties `wanted` into the runs to do, in the order to do them, and those that have their result."""
    newest = runs.newest(connection, wanted)
    started: list[Planned] = []
    fresh: list[Planned] = []
    failed: list[Planned] = []  # A run that keeps failing must not use up a `limit` ahead of work that can be done.
    skipped: list[RunInfo] = []
    for key in list(wanted):
        planned, run = wanted.pop(key), newest.get(key)
        if run is None:
            fresh.append(_as_attempt(planned, 1))
        elif retry_failed and run.flaws and run.status in {Status.DONE, Status.FAILED}:
            (failed if run.status is Status.FAILED else fresh).append(_as_attempt(planned, run.attempt + 1))
        elif run.settled:
            skipped.append(run)
        else:
            (failed if run.status is Status.FAILED else started).append(_as_attempt(planned, run.attempt))
    return deque(started + fresh + failed), skipped


def _as_attempt(planned: Planned, attempt: int) -> Planned:
    if planned.run_id and planned.attempt == attempt:
        return planned
    # The id is computed so that two commands that plan the same work reach for the same row.
    return replace(planned, attempt=attempt, run_id=digest(planned.key, attempt))


def in_batches(plan: Plan) -> Plan:
    return replace(plan, estimate=estimate_in_batches(plan.estimate, plan.targets))


def estimate_in_batches(live: Estimate, targets: Iterable[Target]) -> Estimate:
    """Raises if one of the models cannot be sent a batch."""
    for target in targets:
        check_takes_batches(target)
    return replace(
        live, usd=live.usd and live.usd * BATCH_SHARE_OF_LIST_PRICE, at_least=live.at_least * BATCH_SHARE_OF_LIST_PRICE
    )


@dataclass
class BatchResult:
    """What came of running one plan."""

    plan: Plan
    runs: list[RunInfo] = field(default_factory=list, repr=False)
    """The runs to do, in the plan's order. Those never begun are still `planned`. See also `Lab.results`."""
    done_elsewhere: list[RunInfo] = field(default_factory=list, repr=False)
    spend: Spend = field(default_factory=Spend)
    stopped_by: AssayError | None = None
    """The cap, or a fault such as a rejected key, if one cut the batch short."""

    @property
    def cost_usd(self) -> Decimal | None:
        return self.spend.cost

    @property
    def done(self) -> int:
        return sum(run.status is Status.DONE for run in self.runs)

    @property
    def failed(self) -> int:
        return sum(run.status is Status.FAILED for run in self.runs)

    @property
    def skipped(self) -> list[RunInfo]:
        return self.plan.skipped + self.done_elsewhere

    @classmethod
    def not_begun(cls, plan: Plan) -> "BatchResult":
        return cls(plan, [unfinished(planned, Status.PLANNED) for planned in plan.todo])


@dataclass(frozen=True)
class JobResult:
    """What one job has come to."""

    run: RunInfo | None
    """None if it has not been begun."""
    output: Any = None
    """As the workflow's own type. None unless the run is done."""
    reused: bool = False
    """It had its result before it was planned."""

    @property
    def status(self) -> Status:
        return self.run.status if self.run else Status.PLANNED


def results_of(connection: Connection, plan: Plan) -> list[JobResult]:
    newest = runs.newest(connection, plan.keys)
    done = [run.id for run in newest.values() if run.status is Status.DONE]
    outputs = select(tables.runs.c.id, tables.runs.c.output)
    stored = {row.id: row.output for row in rows_with(connection, outputs, tables.runs.c.id, done)}
    skipped = {run.id for run in plan.skipped}
    results = []
    for key, workflow in zip(plan.keys, plan.workflows, strict=True):
        run = newest.get(key)
        output = adapters(workflow).output.validate_python(stored[run.id]) if run and run.id in stored else None
        results.append(JobResult(run, output, reused=bool(run and run.id in skipped)))
    return results


def unfinished(planned: Planned, status: Status) -> RunInfo:
    return RunInfo(planned.run_id, status, planned.label, planned.source_id)
