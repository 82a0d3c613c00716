"""Scorers that need no model: of an output's text, by a user's function, and of the run behind it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from assay.engine.failures import explain
from assay.errors import UsageError
from assay.evals.answers import text_scorer
from assay.evals.data.fields import as_text
from assay.evals.samples import Sample
from assay.evals.scores import Result, Score, State, has_a_reply
from assay.files.json import parse_json

_RAISED = "the scorer raised"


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
    needs_target: bool = False
    needs_output: bool = True
    """If it does, a refused or truncated reply is unreadable, and `score` is not asked."""
    pairwise: bool = False
    """Its value is the share of a win over `result.baseline`, whose own score is the rest."""

    def check(self, sample: Sample) -> None:  # noqa: B027
        """Raise `UsageError` if the sample could not be scored. This is called before any spend."""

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


class TextScorer(Scorer):
    """`exact`, `contains`, `number`, `choice`, `f1`, `json` or `regex:PATTERN`."""

    needs_target = True

    def __init__(self, spec: str) -> None:
        self._grader = text_scorer(spec)
        self.name = self._grader.name

    def check(self, sample: Sample) -> None:
        self._grader.check(sample.target, sample.row)

    def score(self, result: Result) -> Score:
        grade = self._grader.grade(as_text(result.output), result.sample.target, result.sample.row)
        return Score(grade.value, grade.reason) if grade.readable else Score.unreadable(grade.reason)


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

    name, needs_target = "tool_calls", True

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
            fitting = (c for c in eligible if c.name == name and arguments.items() <= (c.arguments or {}).items())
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
    return [(call["name"], call.get("arguments", {})) for call in calls]
