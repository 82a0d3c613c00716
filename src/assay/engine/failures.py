"""How a step can fail, as a workflow sees it."""

from collections.abc import Iterator
from typing import Any, Self

from assay.errors import AssayError
from assay.llm.messages import Outcome


class Malformed(ValueError):
    """Raise this from a parser: the reply is not in the form that was asked for."""

    outcome = Outcome.MALFORMED


class Refused(Malformed):
    """Raise this from a parser: the model declined in words, and the provider did not flag it."""

    outcome = Outcome.REFUSED


class StepFailed(AssayError):
    """A step got no answer. If that ends the run, the next command tries the step again."""

    outcome = Outcome.ERROR

    def __init__(self, step: str, detail: str) -> None:
        super().__init__(f"{step}: {detail}")
        self.step = step
        self.detail = detail


class BadReply(AssayError):
    """A reply was truncated, refused or malformed. It was paid for, so it stands until `--retry-failed`."""

    def __init__(self, step: str, outcome: Outcome, detail: str, text: str) -> None:
        super().__init__(f"{step}: {outcome}: {detail}")
        self.step = step
        self.outcome = outcome
        self.detail = detail
        self.text = text
        self.kept: Any = None

    def keeping(self, output: Any) -> Self:
        """Raise this to fail the run and still store what it has."""
        self.kept = output
        return self


class Stopped(BaseException):
    """The run must pause, through no fault of its own. Like a cancellation, it is not for workflows to catch."""


class CapReached(Stopped):
    """The next request could pass the dollar cap."""


class Superseded(Stopped):
    """Another command, taking this one for dead, now holds the run."""


def raise_together(errors: list[BaseException]) -> None:
    """Raise the gravest as itself, so that `except BadReply` works, with the rest as its context."""
    gravest = min(errors, key=lambda error: (isinstance(error, Exception), isinstance(error, BadReply)))
    if others := [error for error in errors if error is not gravest]:
        earlier = [gravest.__context__] if gravest.__context__ else []
        gravest.__context__ = BaseExceptionGroup("steps that failed beside it", others + earlier)
    raise gravest


def steps_behind(error: BaseException | None) -> Iterator[str]:
    """The failed steps that led to `error`."""
    pending, seen = [error], set()
    while pending:
        if (current := pending.pop()) is None or id(current) in seen:
            continue
        seen.add(id(current))
        if isinstance(current, StepFailed):
            yield current.step
        pending += [current.__cause__, current.__context__]
        if isinstance(current, BaseExceptionGroup):
            pending += current.exceptions
