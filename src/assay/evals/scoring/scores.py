"""A score and its four states, the result that it scores, and the scorers of a function and of a run."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import Any, Self

from assay.engine.failures import explain
from assay.engine.journal.traces import Trace
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.evals.data.fields import composed
from assay.evals.samples import Sample
from assay.files.json import parse_json

_RAISED = "the scorer raised"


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
    lab: Lab | None = field(default=None, repr=False)
    """None only for a result that no eval made, such as a verdict that was recorded elsewhere."""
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
        return self.lab.trace(self.run_id) if self.lab and self.run_id else None


@dataclass(frozen=True)
class Question:
    """A score that a judge has to give: the input of its workflow, and how to read that workflow's output."""

    input: Any
    """Or a whole `Job`, if the judge's run belongs to a task that keeps results of its own."""
    read: Callable[[Any], Score]


class Scorer(ABC):
    """Subclass this, give it a `name`, and write `score`."""

    name: str
    lower_is_better: bool = False
    unit: str | None = None
    """For values that are amounts and not shares: "$" or "s"."""
    is_fraction: bool = False
    """Every value is from 0 to 1. A study then treats it as bounded, and not as any number."""
    needs_target: bool = False
    needs_output: bool = True
    """If it does, a refused or truncated reply is unreadable, and `score` is not asked."""
    pairwise: bool = False
    """Its value is the share of a win over `result.baseline`, whose own score is the rest."""

    def check(self, sample: Sample) -> None:  # noqa: B027
        """Raise `UsageError` if the sample could not be scored. This is called before any spend."""

    def caveats(self, results: Sequence[Result]) -> Iterable[str]:
        """What a reader of these results' scores should know."""
        return ()

    def verdict(self, results: Sequence[Result]) -> str | None:
        """An answer in place of the report's, if these results are not there to be compared."""
        return None

    @abstractmethod
    def score(self, result: Result) -> Score | Question | float | bool: ...

    def attempt(self, result: Result) -> Score | Question:
        """As `score`, for any result. If the scorer raises, the row is unmeasured."""
        if result.failure and (self.needs_output or not has_a_reply(result.failure)):
            return result.failure
        given: Score | Question = guarded(self.score, result)
        return given


def guarded(score: Callable[[Any], Any], scored: Any) -> Any:
    """Calls a user's code. A number becomes a `Score`, and an exception an unmeasured one."""
    try:
        given = score(scored)
        return given if isinstance(given, Score | Question) else Score(given)
    except (Exception, SystemExit) as error:  # A scorer may run a model's code, which may exit.
        return Score.unmeasured(f"{_RAISED} {explain(error)}")


def scorer_raised(score: Score) -> bool:
    return score.state is State.UNMEASURED and score.reason.startswith(_RAISED)


class FunctionScorer(Scorer):
    """A function of `(output, target, row)` that returns a number, a bool or a `Score`."""

    def __init__(self, function: Callable[[Any, Any, Any], Any], name: str | None = None) -> None:
        self.name = name or str(getattr(function, "__name__", "function")).strip("<>")
        self._function = function
        try:
            inspect.signature(function).bind("output", "target", "row")
        except TypeError as error:
            raise UsageError(f"The scorer {self.name} must be a function of (output, target, row).") from error
        if inspect.iscoroutinefunction(function):
            raise UsageError(f"The scorer {self.name} must not be async. For one that calls a model, use a Judge.")

    def score(self, result: Result) -> Any:
        return self._function(result.output, result.sample.target, dict(result.sample.row))


class Cost(Scorer):
    """Dollars for the run, at list price."""

    name, unit, lower_is_better, needs_output = "cost", "$", True, False

    def score(self, result: Result) -> Score | float:
        return Score.unmeasured("its cost is unknown") if result.cost_usd is None else float(result.cost_usd)


class Latency(Scorer):
    """Seconds in which the run was waiting for a model, as they were when its replies were bought."""

    name, unit, lower_is_better, needs_output = "latency", "s", True, False

    def score(self, result: Result) -> Score | float:
        trace = result.trace
        if not (trace and trace.exchanges):
            return Score.unmeasured("no model call was recorded")
        waited = answered_by = 0.0
        for sent, seconds in sorted((one.sent_at.timestamp(), one.seconds or 0) for one in trace.exchanges):
            waited += min(seconds, max(0, sent + seconds - answered_by))  # Calls made at once count once.
            answered_by = max(answered_by, sent + seconds)
        return waited


class ToolCalls(Scorer):
    """Whether the run called just the tools in the target: a list of names, or of `{name, arguments}`.

    A call may have arguments beyond those that the target gives.
    """

    name, needs_target, is_fraction = "tool_calls", True, True

    def __init__(self, *, in_order: bool = True) -> None:
        self._in_order = in_order

    def check(self, sample: Sample) -> None:
        _expected_calls(sample.target)

    def score(self, result: Result) -> Score:
        if (trace := result.trace) is None:
            return Score.unmeasured("a stored output has no tool calls")
        made = [call for exchange in trace.exchanges if exchange.reply for call in exchange.reply.tool_calls]
        reason = f"it called {', '.join(f'{call.name}({call.raw_arguments})' for call in made) or 'no tool'}"
        if any(call.arguments is None for call in made):
            return Score.unreadable(f"{reason}, with arguments that are not JSON")
        expected = _expected_calls(result.sample.target)
        if not self._in_order:  # The most exacting first, so that a looser one does not take its call.
            expected.sort(key=lambda one: -len(one[1]))
        for name, arguments in expected:
            eligible = made[:1] if self._in_order else made
            fitting = (c for c in eligible if c.name == name and arguments.items() <= composed(c.arguments).items())
            if (call := next(fitting, None)) is None:
                return Score(0, reason)
            made.remove(call)
        return Score(not made, reason)


def _expected_calls(target: Any) -> list[tuple[str, dict[str, Any]]]:
    if isinstance(target, str) and target.lstrip().startswith(("[", "{")):
        target = parse_json(target, "The target")
    calls: list[Any] = [
        {"name": one} if isinstance(one, str) else one for one in (target if isinstance(target, list) else [target])
    ]
    for call in calls:
        if not (isinstance(call, dict) and call.get("name") and isinstance(call.get("arguments", {}), dict)):
            raise UsageError("The target must be a list of tools' names, or of objects with `name` and `arguments`.")
    return [(call["name"], composed(call.get("arguments", {}))) for call in calls]
