"""The loop of every iterate: rounds of looking at runs, proposing changes and trying them, and then a held-out test.

Whatever costs money is a run, a fork or a reply of its own in the journal, so resuming is running this again.
What timing or later iterates could change is recorded as a step. The sweep comes last and alone sees the held-out
samples, so the steps before it may be repeated.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import count, groupby, islice

from pydantic import TypeAdapter

from assay.engine.subruns import SubRuns
from assay.engine.workflows.workflow import Run
from assay.errors import AssayError
from assay.iterate.detectors import Flag, diagnosis_of
from assay.iterate.experiments import HeldOut, Sweep, run_sweeps
from assay.iterate.ideas import Idea, merged
from assay.iterate.punch_lists import Discarded, Examined, PunchList
from assay.iterate.traces import TracedRun
from assay.text import counted

NO_REPORT = "The investigator gave no report that could be read."
_FLAGS = TypeAdapter(list[Flag])


class Loop(ABC):
    """One iterate as it goes. A subclass says how each phase is done on its kind of task."""

    def __init__(self, run: Run, rounds: int | None) -> None:
        """With no limit on `rounds`, it goes on until there is nothing to investigate."""
        self.run, self.rounds, self.subruns = run, rounds, SubRuns(run)
        self.lab = self.subruns.lab
        self.examined: list[TracedRun] = []
        self.ideas: list[Idea] = []
        self.found = PunchList()
        self._flags: dict[str, list[Flag]] = {}

    async def carry_out(self) -> PunchList:
        for step in (f"round-{number}" for number in islice(count(1), self.rounds)):
            runs = await self.look(step)
            if not self.examined:
                await self._detect(runs)
            await self.keep()
            if to_investigate := [one for one in runs if one.to_investigate]:
                await self.propose(step, to_investigate)
            await self.keep()
            await self.try_out(step)
            await self.keep()
            if not to_investigate:
                break
        sweeps = await self.plan_sweeps()
        await self.keep()
        for role, own in groupby(sweeps, lambda sweep: sweep.role):
            await run_sweeps(self.subruns, role, {sweep: sweeps[sweep] for sweep in own}, self.keep)
        if errors := self.gaps():
            raise AssayError(f"{counted(len(errors), 'error')} left gaps in the punch list. The first: {errors[0]}")
        return self.punch_list().model_copy(update={"finished": True})

    @abstractmethod
    async def look(self, step: str) -> list[TracedRun]:
        """Makes or finds the runs in which to look for ideas. The detectors examine those of the first round."""

    @abstractmethod
    async def propose(self, step: str, runs: Sequence[TracedRun]) -> None:
        """Has an investigator or a proposer suggest changes, and discards those that a guard stops."""

    @abstractmethod
    async def try_out(self, step: str) -> None:
        """Tries the changes on samples that are not held out. That weeds out bad ones, and confirms nothing."""

    @abstractmethod
    async def plan_sweeps(self) -> dict[Sweep, HeldOut]:
        """Gives each surviving idea its `sweep`, on samples that no other phase has seen."""

    @abstractmethod
    def add_details(self, found: PunchList) -> None:
        """Adds what only the task knows, such as how to adopt each item."""

    def all_ideas(self) -> list[Idea]:
        return self.ideas

    def gaps(self) -> list[str]:
        """The errors that keep it from being finished."""
        return self.subruns.errors

    def add(self, idea: Idea) -> None:
        self.ideas = merged([*self.ideas, idea])

    def discard(self, run_id: str, problem: str, reason: str) -> None:
        dropped = Discarded(run_id=run_id, problem=problem, reason=reason.rstrip("."))
        if dropped not in self.found.discarded:
            self.found.discarded.append(dropped)

    async def flags_of(self, traced: TracedRun) -> list[Flag]:
        """As a step, since what counts as an outlier changes as more runs are made."""
        if traced.id not in self._flags:
            flags = diagnosis_of(self.lab, traced.trace).flags
            if traced.trace.run.settled:
                flags = _FLAGS.validate_python(await self.run.step(f"detect/{traced.id[:8]}", flags.copy))
            self._flags[traced.id] = flags
        return self._flags[traced.id]

    async def keep(self) -> None:
        await self.run.keep(self.punch_list())

    def punch_list(self) -> PunchList:
        self.found.items = sorted((idea.item() for idea in self.all_ideas()), key=lambda item: item.priority)
        self.found.examined = list(map(self._summary, self.examined))
        self.add_details(self.found)
        return self.found

    async def _detect(self, runs: Iterable[TracedRun]) -> None:
        self.examined = list(runs)
        for traced in self.examined:
            for flag in await self.flags_of(traced):
                self.add(Idea.of_flag(traced, flag))

    def _summary(self, traced: TracedRun) -> Examined:
        return Examined(
            id=traced.id,
            label=traced.trace.run.label,
            variant=traced.name,
            full_cost_usd=traced.trace.run.full_cost,
            score=traced.score,
            flags=len(self._flags[traced.id]),
            investigated=traced.remarks is not None,
            remarks=traced.remarks or [],
        )
