"""What a session tells of its work: as it goes, and at the end of each plan."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, select

from assay.engine import runs, tables
from assay.engine.jobs import Planned
from assay.engine.planning import Plan
from assay.engine.runs import RunInfo, Status
from assay.engine.spend import Spend
from assay.engine.workflow import adapters
from assay.errors import AssayError
from assay.store.statements import rows_with

if TYPE_CHECKING:
    from assay.engine.session import Session


class Observer:
    """Subclass this to follow a session."""

    def run_started(self, run_id: str, label: str) -> None: ...

    def run_ended(self, run: RunInfo, failure: BaseException | None) -> None: ...

    def notice(self, message: str) -> None: ...

    def errand(self, name: str, plan: Plan, session: "Session") -> AbstractContextManager[None]:
        """Open for as long as a run waits on a plan of its own."""
        return nullcontext()


@dataclass
class BatchResult:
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
    def not_begun(cls, plan: Plan, *, listed: bool = True) -> "BatchResult":
        return cls(plan, [unfinished(planned, Status.PLANNED) for planned in plan.todo if listed])


@dataclass(frozen=True)
class JobResult:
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
    found = sorted(runs.find(connection, tables.runs.c.key, set(plan.keys)), key=lambda run: run.attempt)
    newest = {run.key: run for run in found}
    done = [run.id for run in newest.values() if run.status is Status.DONE]
    outputs = select(tables.runs.c.id, tables.runs.c.output)
    stored = {row.id: row.output for row in rows_with(connection, outputs, tables.runs.c.id, done)}
    skipped = {run.id for run in plan.skipped}
    results = []
    for key, workflow in zip(plan.keys, plan.workflows, strict=True):
        run = newest.get(key)
        output = adapters(workflow)[1].validate_python(stored[run.id]) if run and run.id in stored else None
        results.append(JobResult(run, output, reused=bool(run and run.id in skipped)))
    return results


def unfinished(planned: Planned, status: Status) -> RunInfo:
    return RunInfo(planned.run_id, status, planned.label, planned.source_id)
