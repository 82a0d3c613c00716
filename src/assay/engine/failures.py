"""How a step can fail, as a workflow sees it."""

import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from assay.errors import AssayError
from assay.llm.messages import Outcome

_NOT_THE_USERS = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"))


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
    """Another command has taken the run over, because this one seemed to have died."""


def gravest(errors: Sequence[BaseException]) -> BaseException:
    """Of several errors, the one to raise: a stop, or else a failure, or else a bad reply. The rest become its context.

    It is not raised in a group, so that `except BadReply` works.
    """
    leaves = list(_leaves(errors))
    chosen = min(leaves, key=lambda error: (isinstance(error, Exception), isinstance(error, BadReply)))
    if others := [error for error in leaves if error is not chosen]:
        earlier = [chosen.__context__] if chosen.__context__ else []
        chosen.__context__ = BaseExceptionGroup("steps that failed beside it", others + earlier)
    return chosen


def explain(error: BaseException) -> str:
    """One line, which for a bug in a workflow says where in the user's code it is."""
    if isinstance(error, AssayError | Stopped):
        return str(error)
    frames = reversed(traceback.extract_tb(error.__traceback__))
    own = (
        frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS) and "-packages" not in frame.filename
    )
    place = next((f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in own), "")
    return f"{type(error).__name__}: {error}{place}"


def _leaves(errors: Sequence[BaseException]) -> Iterator[BaseException]:
    for error in errors:
        yield from _leaves(error.exceptions) if isinstance(error, BaseExceptionGroup) else [error]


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
