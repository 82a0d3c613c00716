"""An iterate as a job: the settings that every one has, and its estimate."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, ClassVar, Generic, TypeVar

from pydantic import Field, NonNegativeInt

from assay.engine.lab import Session
from assay.engine.planning.estimates import Estimate
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Workflow
from assay.evals.batches import Batch, Follow, Outline
from assay.evals.evaluation import Eval
from assay.iterate.punch_lists import PunchList
from assay.llm.models import Model, Target
from assay.money import ZERO

In = TypeVar("In")

OVER_THE_LIMIT = "over_the_limit"
"""The key, in an iterate's origin, of how many held-out groups --limit left out."""


class Outlook:
    """What an iterate will work on, and what it should cost, before anything is known of what it will find."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.scope: list[str] = []
        self.targets: list[Target] = []
        self.before_the_sweep = Estimate(ZERO)
        """With every trial used, and each run from its first step."""
        self.full_sweep = Estimate(ZERO)
        """If every change survives its trial, and no sweep is ever settled."""
        self.last_phase = "for a full sweep"

    def price(self, work: Eval | Iterable[Job]) -> Estimate:
        outlines = work.outline(self.batch) if isinstance(work, Eval) else [Outline().add(self.batch.plan(work))]
        self.targets += [target for outline in outlines for target in outline.targets]
        return sum((outline.estimate for outline in outlines), Estimate(ZERO))


class Iteration(Workflow[In, PunchList], Generic[In]):
    """An iterate. Its input says what it works on, all settled before it begins so that it can be resumed."""

    model: Model
    max_forks: NonNegativeInt = 4
    """How many changes are tried."""
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    """The chance that a whole iterate confirms any change that is no improvement."""

    distributable: ClassVar[bool] = False

    @abstractmethod
    def estimate(self, outlook: Outlook, assignment: In) -> None:
        """Fills in the outlook. This sends nothing."""


class IterateWork:
    """An iterate as work for the batch runner: one run, with the estimate of all that it will have done for it."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def outline(self, batch: Batch) -> list[Outline]:
        assert isinstance(self._job.workflow, Iteration)
        self.outlook = Outlook(batch)
        self._job.workflow.estimate(self.outlook, self._job.input)
        self._plan = batch.plan([self._job])
        if self._plan.todo:
            self._plan = replace(self._plan, estimate=self.outlook.before_the_sweep + self.outlook.full_sweep)
        outline = Outline("iterate", targets=self.outlook.targets).add(self._plan)
        [self.run_id] = (run.id for run in outline.todo + outline.skipped)
        return [outline]

    async def run(self, batch: Batch, session: Session, follow: Follow) -> None:
        with follow("iterate", self._plan, bar=False):  # Its sub-runs have the progress bars.
            await batch.run(session, self._plan)
