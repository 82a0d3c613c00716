"""A score, its four states, and the result that it is a score of."""

import math
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import Any, Self

from assay.engine.journal.traces import Trace
from assay.engine.lab import Lab
from assay.evals.samples import Sample


class State(StrEnum):
    SCORED = "scored"
    UNREADABLE = "unreadable"
    """The candidate replied, but gave no answer that can be read. That counts against it."""
    UNMEASURED = "unmeasured"
    """An outage, a failed judge or a scorer that raised. The row is left out of the figures."""
    NOT_RUN = "not_run"


@dataclass(frozen=True, slots=True)
class Score:
    """A value and the reason for it, as in `Score(0.5, "half of the steps are right")`."""

    value: float | None
    reason: str = ""
    state: State = State.SCORED

    def __post_init__(self) -> None:
        if self.state in (State.UNMEASURED, State.NOT_RUN):
            object.__setattr__(self, "value", None)
        elif hasattr(self.value, "__float__") and math.isfinite(number := float(self.value)):  # type: ignore[arg-type]
            object.__setattr__(self, "value", number)
        else:
            raise TypeError(f"a score is a finite number, a bool or a Score, not {self.value!r:.60}")

    @classmethod
    def unreadable(cls, reason: str) -> Self:
        return cls(0.0, reason, State.UNREADABLE)

    @classmethod
    def unmeasured(cls, reason: str) -> Self:
        return cls(None, reason, State.UNMEASURED)


NOT_RUN = Score(None, state=State.NOT_RUN)


def has_a_reply(failure: Score | None) -> bool:
    """Whether a run that ended in this way was answered, well or badly."""
    return failure is None or failure.state is State.UNREADABLE


@dataclass(slots=True)
class Result:
    """What one candidate made of one sample, in one replicate."""

    sample: Sample
    candidate: str
    replicate: int
    lab: Lab = field(repr=False)
    run_id: str | None = None
    """None for a stored output."""
    output: Any = None
    """Text, or a workflow's output as JSON data."""
    failure: Score | None = None
    """What it scores if there is no output to score."""
    cost_usd: Decimal | None = None
    """At list price, whether or not its replies were reused."""
    baseline: "Result | None" = field(default=None, repr=False)
    """The first candidate's result on the same sample and replicate."""
    scores: dict[str, Score] = field(default_factory=dict)
    judge_runs: tuple[tuple[str, Decimal | None], ...] = ()
    """The id and the cost of each run that judged it."""

    @property
    def trace(self) -> Trace | None:
        """The run with its exchanges, read from the journal each time."""
        return self.lab.trace(self.run_id) if self.run_id else None
