"""The iterate itself: collect runs, investigate them, fork what was found, sweep what survives, and rank it all.

Whatever costs money is a run, a fork or a reply of its own in the journal, so resuming is running this again.
What timing or later iterates could change is recorded as a step: the memory, the flags, and the choice
of which ideas are forked.
"""

from functools import partial
from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeInt, TypeAdapter

from assay import limits
from assay.engine.lab import Lab
from assay.engine.subruns import SubRuns
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import AssayError, UsageError
from assay.iterate import trials
from assay.iterate.assignment import Assignment
from assay.iterate.collecting import Collection, collect, make_fresh
from assay.iterate.consolidating import items_of
from assay.iterate.detectors.flags import Flag
from assay.iterate.diagnosis import flags_of
from assay.iterate.findings import Report
from assay.iterate.ideas import Idea, in_turn, merged
from assay.iterate.investigator import Dossier, Investigator
from assay.iterate.memory import Memory
from assay.iterate.proposals import ideas_in
from assay.iterate.remedies import idea_from
from assay.iterate.results import Discarded, Examined, PunchList
from assay.iterate.specimens import Specimen
from assay.iterate.sweeping import Sweep, Yardstick, sweep
from assay.iterate.twins import eldest_twin
from assay.iterate.yardsticks import AgreesWithGold, HeadToHead, PicksTheOriginal
from assay.llm.models import Model
from assay.text import counted
from assay.versus import BlindJudge, Judge, SingleShot
from assay.versus.dimensions import rubric_named

_FLAGS = TypeAdapter(list[Flag])
_SIDES = {"writers": False, "judges": True}


class Iterate(Workflow[Assignment, PunchList]):
    model: Model
    judge_model: Model | None = None
    investigator_model: Model | None = None
    max_forks: NonNegativeInt = 4
    samples: Annotated[int, Field(ge=1, le=limits.REPLICATES)] = 2
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.05
    """The chance that a whole iterate confirms any change that is no improvement."""
    retry_refuted: bool = False

    distributable: ClassVar[bool] = False

    def judge(self, lab: Lab) -> Judge:
        model = self.judge_model or self.model
        return BlindJudge(model=model, logprobs=lab.catalog.resolve(model).embedded)

    @property
    def investigator(self) -> Investigator:
        return Investigator(model=self.investigator_model or self.model)

    async def execute(self, run: Run, assignment: Assignment) -> PunchList:
        subruns = SubRuns(run)
        lab = subruns.lab
        memory = Memory.model_validate(await run.step("memory", lambda: Memory.recall(lab, run.id)))
        found = collect(lab, assignment) if assignment.runs else await make_fresh(subruns, assignment, self.judge(lab))
        bench = _Bench(self, run, subruns, assignment, memory, found)
        for phase in (bench.detect, bench.investigate, bench.fork, bench.sweep):
            await phase()
            await bench.keep()
        if errors := subruns.errors:
            raise AssayError(f"{counted(len(errors), 'error')} left gaps in the punch list. The first: {errors[0]}")
        return bench.punch_list().model_copy(update={"finished": True})


class _Bench:
    """One pass through the phases, with all that they have found so far."""

    def __init__(
        self, settings: Iterate, run: Run, subruns: SubRuns, assignment: Assignment, memory: Memory, found: Collection
    ) -> None:
        self._settings = settings
        self._run = run
        self._subruns = subruns
        self._lab = subruns.lab
        self._assignment = assignment
        self._memory = memory
        self._found = found
        self._flags: dict[str, list[Flag]] = {}
        self._reports: dict[Specimen, Report | None] = {}
        self._ideas: list[Idea] = []
        self._discarded: list[Discarded] = []
        self._shared_among = 0

    async def detect(self) -> None:
        for specimen in self._found.specimens:
            self._add([idea_from(self._lab, specimen, flag) for flag in await self._flags_of(specimen)])

    async def investigate(self) -> None:
        # A run that met an error is not yet what it will be, unless it is one that the user named.
        targets = [one for one in self._found.targets if one.trace.run.settled or self._assignment.runs]
        briefs = {one: await self._brief(one) for one in targets}
        dossiers = dict(briefs.values())
        self._run.notify(f"Investigating {counted(len(dossiers), 'run')}.")
        reports = await self._run.gather(
            self._run.optional(self._run.child(step, self._settings.investigator, dossier))
            for step, dossier in dossiers.items()
        )
        by_step = dict(zip(dossiers, reports, strict=True))
        self._reports = {one: by_step[step] for one, (step, _) in briefs.items()}
        for specimen, report in self._reports.items():
            proposed = list(ideas_in(self._lab, specimen, report)) if report else []
            self._add([one for one in proposed if isinstance(one, Idea)])
            self._discarded += [one for one in proposed if isinstance(one, Discarded)]

    async def fork(self) -> None:
        possible = {}
        for idea in in_turn(self._ideas):
            worth_a_fork = not idea.refuted_before and (idea.variant or idea.specimen in self._found.targets)
            if idea.change and worth_a_fork and (trial := self._plan_trial(idea)):
                possible[idea.id] = trial
        chosen = await self._choose(list(possible))
        for trial in (trial for key, trial in possible.items() if key not in chosen):
            trial.idea.obstacle = f"it is beyond --max-forks {self._settings.max_forks}"
        judge, rubric = self._settings.judge(self._lab), rubric_named(self._lab.project, self._assignment.dimension)
        for side, judging in _SIDES.items():
            own = [trial for key, trial in possible.items() if key in chosen and trial.idea.is_about_a_judge == judging]
            await trials.carry_out(self._subruns, f"fork/{side}", own, judge, rubric)
            for trial in own:
                trial.idea.trial = trial
            await self.keep()

    async def sweep(self) -> None:
        # One whose forks met an outage keeps its share of the error rate, as the next command may sweep it.
        candidates = [i for i in self._ideas if i.variant and i.trial and not (i.is_failure or i.trial.lost)]
        if not (survivors := [idea for idea in candidates if idea.trial and idea.trial.survived]):
            return
        # A sweep that is carried on gains nothing from rivals that have dropped out, or the luckiest would.
        self._shared_among = max(len(candidates), *map(self._memory.shared_among, survivors))
        alpha = self._settings.alpha / self._shared_among
        for idea in survivors:
            idea.sweep = Sweep.of(self._yardstick(idea.is_about_a_judge), alpha, self._memory.swept(idea))
        await self.keep()
        for side, judging in _SIDES.items():
            own = [idea for idea in survivors if idea.is_about_a_judge == judging]
            await sweep(f"sweep/{side}", self._yardstick(judging), own, self.keep)

    async def keep(self) -> None:
        await self._run.keep(self.punch_list())

    def punch_list(self) -> PunchList:
        examined = [self._examined(specimen) for specimen in self._found.specimens]
        items = items_of(self._ideas, self._assignment.dimension)
        alpha = self._settings.alpha / self._shared_among if self._shared_among else None
        return PunchList(
            items=items, examined=examined, discarded=self._discarded, alpha=alpha, shared_among=self._shared_among
        )

    def _add(self, ideas: list[Idea]) -> None:
        for idea in ideas:
            idea.settle_on(self._lab, self._found.baselines)
            if not (self._settings.retry_refuted or idea.is_failure):
                idea.refuted_before = self._memory.refutation(idea, self._assignment.dimension)
        self._ideas = merged([*self._ideas, *ideas])

    async def _flags_of(self, specimen: Specimen) -> list[Flag]:
        if specimen.id not in self._flags:
            flags = flags_of(self._lab, specimen)
            if specimen.trace.run.settled:
                flags = _FLAGS.validate_python(await self._run.step(f"detect/{specimen.id[:8]}", flags.copy))
            self._flags[specimen.id] = flags
        return self._flags[specimen.id]

    async def _brief(self, specimen: Specimen) -> tuple[str, Dossier]:
        """An investigation's step and input. Twins get the same, so it is paid for once."""
        contents, eldest = eldest_twin(self._lab, specimen)
        score = self._found.scores.get(specimen.id) if specimen.opening else None
        refuted = self._memory.to_tell(specimen, contents, self._assignment.dimension)
        return f"investigate/{contents[:12]}", Dossier(
            run_id=eldest.id,
            flags=await self._flags_of(eldest),
            result="" if score is None else f"Against the essay's real ending, a blind judge scored it {score:g} of 1.",
            refuted=[] if self._settings.retry_refuted else refuted,
        )

    async def _choose(self, idea_ids: list[str]) -> list[str]:
        """A step for each fork, so that one left unused can go to an idea that an outage had hidden."""
        chosen: list[str] = []
        for number in range(1, self._settings.max_forks + 1):
            if others := [key for key in idea_ids if key not in chosen]:
                chosen.append(await self._run.step(f"hypothesis-{number}", partial(str, others[0])))
        return chosen

    def _plan_trial(self, idea: Idea) -> trials.Trial | None:
        assert idea.change
        try:
            retrying = self._subruns.retry_failed
            return trials.plan_trial(self._lab, idea, idea.change, self._settings.samples, retry_failed=retrying)
        except UsageError as error:
            idea.obstacle = str(error).rstrip(".")
            return None

    def _yardstick(self, judging: bool) -> Yardstick:
        if not judging:
            return HeadToHead(self._subruns, self._assignment, self._settings.judge(self._lab))
        if self._assignment.gold is not None:
            return AgreesWithGold(self._subruns, self._assignment)
        return PicksTheOriginal(self._subruns, self._assignment, SingleShot(model=self._settings.model))

    def _examined(self, specimen: Specimen) -> Examined:
        run, report = specimen.trace.run, self._reports.get(specimen)
        unreadable = ["The investigator gave no report that could be read."] * (specimen in self._reports)
        return Examined(
            id=run.id,
            label=run.label,
            variant=specimen.name,
            full_cost_usd=run.full_cost,
            score=self._found.scores.get(run.id),
            flags=len(self._flags[run.id]),
            investigated=specimen in self._reports,
            remarks=[remark for remark in (report.downstream_use, report.cost) if remark] if report else unreadable,
        )
