"""Scoring a change against its baseline on one input: 1 if it wins, 0 if it loses, and ½ for no difference."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from statistics import fmean
from typing import Any, Literal

from assay.engine.journal import runs
from assay.engine.journal.runs import RunInfo, Status
from assay.engine.subruns import SubRuns
from assay.engine.workflows.jobs import Job
from assay.llm.messages import Json
from assay.versus.judges.judge import both_orders

Choice = Literal["A", "B", "tie"]
"""Of a pair as it is stored, which is how the first order shows it."""

EVEN = 0.5

_SWAPPED: dict[Choice, Choice] = {"A": "B", "B": "A", "tie": "tie"}


@dataclass(frozen=True)
class Result:
    run: RunInfo
    output: Any

    @property
    def text(self) -> str | None:
        return self.output if self.run.status is Status.DONE else None

    @property
    def choices(self) -> list[Choice | None]:
        """A judge's, in each order."""
        shown, swapped = (one.label for one in both_orders(self.output))
        return [shown.verdict if shown else None, _SWAPPED[swapped.verdict] if swapped else None]


@dataclass(frozen=True)
class Measure:
    score: float | None
    """None where there is nothing to go by. An outage is no loss."""
    extra_usd: Decimal | None = None
    run_ids: list[str] = field(default_factory=list)
    by_position: bool = False
    """The judge chose the same place in both orders, which scores ½ whatever the texts are."""

    @classmethod
    def of(cls, score: float | None, changed: Result, base: Result, *others: Result) -> "Measure":
        ours, theirs = changed.run.full_cost, base.run.full_cost
        comparable = changed.run.status is base.run.status is Status.DONE
        extra = ours - theirs if comparable and ours is not None and theirs is not None else None
        return cls(score, extra, [result.run.id for result in (changed, base, *others)])


async def results_of(subruns: SubRuns, name: str, jobs: Sequence[Job]) -> list[Result]:
    ended = [result.run for result in await subruns.run(name, jobs) if result.run]
    with subruns.lab.database.read() as connection:
        return [Result(run, runs.output_of(connection, run.id)) for run in ended]


def needs_a_judge(changed: Result, base: Result) -> bool:
    return bool(changed.text and base.text and changed.text != base.text)


def unjudged(changed: Result, base: Result) -> Measure:
    """Equal texts tie, and a bad reply loses to any text: or a variant could win by failing wherever it is weak."""
    measured = changed.run.settled and base.run.settled and (changed.text or base.text)
    score = EVEN + (bool(changed.text) - bool(base.text)) / 2
    return Measure.of(score if measured and not needs_a_judge(changed, base) else None, changed, base)


def judged(changed: Result, base: Result, job: Job, judgment: Result) -> Measure:
    measure = Measure.of(preference(judgment, "A" if job.input.a == changed.text else "B"), changed, base, judgment)
    return replace(measure, by_position=set(judgment.choices) == {"A", "B"})


def preference(judgment: Result, side: Choice) -> float | None:
    """Over both orders, as one alone would carry position bias."""
    choices = judgment.choices
    return fmean(EVEN if choice == "tie" else choice == side for choice in choices) if all(choices) else None


def accuracy(judgment: Result, right: Choice | None) -> float | None:
    """As in calibration: over both orders, and a missing verdict is wrong."""
    return fmean(choice == right for choice in judgment.choices) if right and judgment.run.settled else None


def gain_in_accuracy(changed: Result, base: Result, right: Choice | None) -> Measure:
    ours, theirs = accuracy(changed, right), accuracy(base, right)
    return Measure.of(None if ours is None or theirs is None else EVEN + (ours - theirs) / 2, changed, base)


def original_in(subject: Json) -> Choice | None:
    """Which side of a judgment is the held-out text, if either is."""
    a, b = (side["replicate"] == 0 for side in subject.get("sides") or [{"replicate": None}] * 2)
    return "A" if a else "B" if b else None
