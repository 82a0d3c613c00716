"""What a session tells of its work: as it goes, and at the end of each plan."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING

from assay.engine.jobs import Planned
from assay.engine.planning import Plan
from assay.engine.runs import RunInfo, Status
from assay.engine.spend import Spend
from assay.errors import AssayError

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
    """The runs to do, in the plan's order. Those never begun are still `planned`."""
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


def unfinished(planned: Planned, status: Status) -> RunInfo:
    return RunInfo(planned.run_id, status, planned.label, planned.source_id)
