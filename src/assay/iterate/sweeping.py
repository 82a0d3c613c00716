"""Testing changes on inputs that had no part in suggesting them, until each is settled. Only this confirms one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Literal, Protocol

from assay.iterate.ideas import Idea
from assay.iterate.scoring import Measure
from assay.stats import sequential

Wave = Sequence[tuple[Idea, Sequence[str]]]

_FAIR_TRY = 5


class Yardstick(Protocol):
    @property
    def unit(self) -> str: ...

    @property
    def units(self) -> Sequence[str]:
        """The ids of the inputs, each of which is one piece of evidence."""

    @property
    def least_worth_having(self) -> float:
        """A sweep is given up once it has ruled out a mean score this high."""

    async def measure(self, name: str, wave: Wave) -> list[list[Measure]]:
        """For each idea, a measure on each of its units."""


@dataclass(eq=False)
class Sweep:
    alpha: float
    unit: str
    least_worth_having: float
    waiting: list[str]
    measures: dict[str, Measure] = field(default_factory=dict)

    @classmethod
    def of(cls, yardstick: Yardstick, alpha: float, swept_before: Sequence[str]) -> "Sweep":
        """What an earlier iterate swept comes first, so that this is the same test carried on, and not a second try."""
        units = [unit for unit in dict.fromkeys([*swept_before, *yardstick.units]) if unit in yardstick.units]
        return cls(alpha, yardstick.unit, yardstick.least_worth_having, units)

    @property
    def scores(self) -> list[float]:
        return [measure.score for measure in self.measures.values() if measure.score is not None]

    @property
    def decision(self) -> Literal["better", "worse", "not worth having"] | None:
        futile = sequential.rules_out(self.scores, self.least_worth_having, self.alpha)
        return sequential.decide(self.scores, self.alpha) or ("not worth having" if futile else None)

    @property
    def stalled(self) -> bool:
        """Nothing so far has told the two apart or shown them alike, so more of the same would not either."""
        measures = self.measures.values()
        return len(measures) >= _FAIR_TRY and all(one.score is None or one.by_position for one in measures)

    @property
    def shortfall(self) -> int:
        """How many units it would still lack to confirm the change, if the change won on every one."""
        wins = next(n for n in count() if sequential.decide([*self.scores, *[1.0] * n], self.alpha) == "better")
        return max(0, wins - len(self.waiting))

    def next_wave(self) -> list[str]:
        """Nothing if the units that are left could not confirm it: they would be paid for and settle nothing."""
        if self.decision or self.stalled or self.shortfall:
            return []
        return self.waiting[: sequential.fewest_more(self.scores, self.alpha)]

    def add(self, units: Sequence[str], measures: Sequence[Measure]) -> None:
        self.measures |= dict(zip(units, measures, strict=True))
        self.waiting = [unit for unit in self.waiting if unit not in self.measures]


async def sweep(
    name: str, yardstick: Yardstick, ideas: Sequence[Idea], after_each_wave: Callable[[], Awaitable[None]]
) -> None:
    for number in count(1):
        wave = [(idea, idea.sweep, units) for idea in ideas if idea.sweep and (units := idea.sweep.next_wave())]
        if not wave:
            return
        measured = await yardstick.measure(f"{name}/wave-{number}", [(idea, units) for idea, _, units in wave])
        for (_, progress, units), measures in zip(wave, measured, strict=True):
            progress.add(units, measures)
        await after_each_wave()
