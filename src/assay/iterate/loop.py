"""The loop: collect runs, run the detectors, investigate, try each change, sweep those that survive, and rank them.

Whatever costs money is a run, a fork or a reply of its own in the journal, so resuming is running this again.
What timing or later iterates could change is recorded as a step: the memory, the flags, and the choice of which
ideas are tried. The sweep comes last and alone sees the held-out samples, so the steps before it may be repeated.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, zip_longest
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import Field, NonNegativeInt, TypeAdapter

from assay.engine.lab import Lab, Session
from assay.engine.planning.estimates import Estimate
from assay.engine.subruns import SubRuns
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, UsageError
from assay.evals.batches import Batch, Follow, Outline
from assay.evals.evaluation import Eval
from assay.iterate.changes import Change, NamedConfig
from assay.iterate.detectors import Flag, diagnosis_of
from assay.iterate.experiments import HeldOut, Sweep, Trial, run_sweeps, run_trials
from assay.iterate.ideas import Idea, Memory, merged
from assay.iterate.investigator import InvestigatorInput
from assay.iterate.punch_lists import Discarded, Examined, PunchList
from assay.iterate.traces import TracedRun, first_copy
from assay.llm.models import Model, Target
from assay.money import ZERO
from assay.text import counted

In = TypeVar("In")

MOST_FINDINGS = 5
NO_REPORT = "The investigator gave no report that could be read."
OVER_THE_LIMIT = "over_the_limit"
"""The key, in an iterate's origin, of how many held-out groups --limit left out."""
_MOST_REQUESTS_TIMES = 3
_FLAGS = TypeAdapter(list[Flag])


@dataclass
class TaskAdapter(ABC):
    """All that the loop knows of a task. A method that cannot do as it is asked raises `UsageError` with the reason."""

    run: Run

    def __post_init__(self) -> None:
        self.subruns = SubRuns(self.run)
        self.lab = self.subruns.lab

    @abstractmethod
    async def collect(self) -> list[TracedRun]:
        """Makes or finds the runs in which to look for ideas."""

    def add_remedy(self, idea: Idea, flag: Flag) -> None:  # noqa: B027
        """Gives a detector's idea the change that usually cures it, if the task knows one."""

    @abstractmethod
    async def investigate(self, inputs: Mapping[TracedRun, InvestigatorInput]) -> list[Idea | Discarded]:
        """Gives each run its `remarks`, and returns all that was proposed."""

    @abstractmethod
    def apply(self, change: Change, base: TracedRun, name: str) -> Workflow[Any, Any]:
        """The workflow of `base` with the change. `name` is for any prompt file that it needs."""

    @abstractmethod
    def trial(self, idea: Idea, change: Change) -> Trial:
        """How to try the change where it was found. This sends nothing."""

    @abstractmethod
    def held_out(self, base: TracedRun, variant: NamedConfig) -> HeldOut:
        """How to compare the two on samples that no other method has shown."""

    @abstractmethod
    def add_adoption(self, found: PunchList, ideas: Mapping[str, Idea]) -> None:
        """Adds to the punch list what the user needs to take up its fixes. The ideas are by their items' ids."""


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


class Loop(Iteration[In], Generic[In]):
    """An iterate of one round, for a task that has too few runs to search on and tries its changes by forks."""

    retry_refuted: bool = False

    @abstractmethod
    def adapter(self, run: Run, assignment: In) -> TaskAdapter: ...

    async def execute(self, run: Run, assignment: In) -> PunchList:
        task = self.adapter(run, assignment)
        memory = Memory.model_validate(await run.step("memory", lambda: Memory.recall(task.lab, run.id)))
        state = _State(self, task, memory, await task.collect())
        for step in (state.detect, state.investigate, state.try_changes, state.sweep):
            await step()
            await state.keep()
        if errors := task.subruns.errors:
            raise AssayError(f"{counted(len(errors), 'error')} left gaps in the punch list. The first: {errors[0]}")
        return state.punch_list().model_copy(update={"finished": True})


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


async def recorded_flags(run: Run, traced: TracedRun) -> list[Flag]:
    """As a step, since what counts as an outlier changes as more runs are made."""
    flags = diagnosis_of(Lab.of(run), traced.trace).flags
    if traced.trace.run.settled:
        return _FLAGS.validate_python(await run.step(f"detect/{traced.id[:8]}", flags.copy))
    return flags


@dataclass
class _State:
    """The steps of one iterate, with all that they have found so far."""

    settings: Loop[Any]
    task: TaskAdapter
    memory: Memory
    runs: list[TracedRun]
    flags: dict[str, list[Flag]] = field(default_factory=dict)
    discarded: list[Discarded] = field(default_factory=list)
    ideas: list[Idea] = field(default_factory=list)
    shared_among: int = 0

    async def detect(self) -> None:
        for traced in self.runs:
            for flag in await self._flags_of(traced):
                self.task.add_remedy(idea := Idea.of_flag(traced, flag), flag)
                self._add(idea)

    async def investigate(self) -> None:
        inputs = {}
        for traced in (one for one in self.runs if one.to_investigate):
            traced.content_hash, first = first_copy(self.task.lab, traced)
            refuted = [] if self.settings.retry_refuted else self.memory.refuted_fixes(traced)
            flags = await self._flags_of(first)
            inputs[traced] = InvestigatorInput(run_id=first.id, flags=flags, result=traced.feedback, refuted=refuted)
        self.task.run.notify(f"Investigating {counted(len({one.content_hash for one in inputs}), 'run')}.")
        for proposal in await self.task.investigate(inputs) if inputs else ():
            if isinstance(proposal, Idea):
                self._add(proposal)
            else:
                self.discarded.append(proposal)

    async def try_changes(self) -> None:
        by_turns = zip_longest(*(list(own) for _, own in groupby(self.ideas, lambda idea: idea.base.role)))
        possible = {idea: trial for turn in by_turns for idea in turn if idea and (trial := self._plan_trial(idea))}
        chosen: list[str] = []
        # A step for each, so that a trial left unused can go to an idea that an outage had hidden.
        for number in range(1, self.settings.max_forks + 1):
            if others := [idea.id for idea in possible if idea.id not in chosen]:
                chosen.append(await self.task.run.step(f"hypothesis-{number}", partial(str, others[0])))
        for idea in (idea for idea in possible if idea.id not in chosen):
            idea.obstacle = f"it is beyond --max-forks {self.settings.max_forks}"
        for role, own in groupby(self.ideas, lambda idea: idea.base.role):
            trials = {idea: possible[idea] for idea in own if idea in possible and idea.id in chosen}
            await run_trials(self.task.subruns, f"fork/{role.name}", list(trials.values()))
            for idea, trial in trials.items():
                idea.trial = trial
            await self.keep()

    async def sweep(self) -> None:
        # One whose trial met an outage keeps its share of the error rate, as the next command may sweep it.
        rivals = [i for i in self.ideas if i.variant and i.trial and not (i.is_failure or i.trial.lost)]
        survivors = {i: i.variant for i in rivals if i.variant and i.trial and i.trial.survived}
        if not survivors:
            return
        # A sweep that is carried on gains nothing from rivals that have dropped out, or the luckiest would.
        self.shared_among = max(len(rivals), *map(self.memory.shared_among, survivors))
        sweeps = {}
        for idea, variant in survivors.items():
            held_out = self.task.held_out(idea.base, variant)
            order = self.memory.sweep_order(idea, held_out.groups)
            idea.sweep = Sweep(idea.base.role, order, self.settings.alpha / self.shared_among, held_out.noun)
            sweeps[idea.sweep] = held_out
        await self.keep()
        for role, own in groupby(sweeps, lambda sweep: sweep.role):
            await run_sweeps(self.task.subruns, role, {sweep: sweeps[sweep] for sweep in own}, self.keep)

    async def keep(self) -> None:
        await self.task.run.keep(self.punch_list())

    def punch_list(self) -> PunchList:
        found = PunchList(
            items=sorted((idea.item() for idea in self.ideas), key=lambda item: item.priority),
            examined=list(map(self._examined, self.runs)),
            discarded=self.discarded,
            alpha=self.settings.alpha / self.shared_among if self.shared_among else None,
            shared_among=self.shared_among,
        )
        self.task.add_adoption(found, {idea.id: idea for idea in self.ideas})
        return found

    async def _flags_of(self, traced: TracedRun) -> list[Flag]:
        if traced.id not in self.flags:
            self.flags[traced.id] = await recorded_flags(self.task.run, traced)
        return self.flags[traced.id]

    def _add(self, idea: Idea) -> None:
        """The change is made to the baseline if it can be, so that no other variant's merit is put down to it."""
        own = idea.found_in.trace
        baselines = (one for one in self.runs if one.is_baseline and not idea.is_failure)
        fitting = [b for b in baselines if (b.trace.config.workflow, b.trace.input) == (own.config.workflow, own.input)]
        for base in [*fitting, idea.found_in]:
            if idea.change and not idea.variant:
                idea.base = base
                try:
                    idea.variant, idea.obstacle = self._variant(idea, idea.change), ""
                except UsageError as error:
                    idea.obstacle = str(error).rstrip(".")
        if not (self.settings.retry_refuted or idea.is_failure):
            idea.refuted_before = self.memory.refutation(idea)
        self.ideas = merged([*self.ideas, idea])

    def _variant(self, idea: Idea, change: Change) -> NamedConfig:
        lab, trace = self.task.lab, idea.base.trace
        before = trace.config.rebuild(lab.project)
        if change.design:
            raise UsageError(f"no knob of {trace.config.workflow} does this, so it needs code")
        name = f"{change.stage or min(change.knobs, default='fix').removeprefix('with_')}_{idea.id[:6]}"
        after = self.task.apply(change, idea.base, name)
        if (made := lab.identify(after)).settings_hash == lab.identify(before).settings_hash:
            raise UsageError("it changes nothing")
        given = lab.job_of(idea.base.id, before).input
        requests, usual = (len(workflow.forecast(given) or ()) for workflow in (after, before))
        if requests > _MOST_REQUESTS_TIMES * usual:
            raise UsageError(f"it would make {requests} requests a run in place of {usual}")
        return NamedConfig.of(made, name)

    def _plan_trial(self, idea: Idea) -> Trial | None:
        if not idea.change or idea.refuted_before or not (idea.variant or idea.found_in.to_investigate):
            return None
        try:
            return self.task.trial(idea, idea.change)
        except UsageError as error:
            idea.obstacle = str(error).rstrip(".")
            return None

    def _examined(self, traced: TracedRun) -> Examined:
        return Examined(
            id=traced.id,
            label=traced.trace.run.label,
            variant=traced.name,
            full_cost_usd=traced.trace.run.full_cost,
            score=traced.score,
            flags=len(self.flags[traced.id]),
            investigated=traced.remarks is not None,
            remarks=traced.remarks or [],
        )
