"""The events of a run, and activity.jsonl, which holds one a line in the order that they happened."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from assay.katas.activity.records import json_lines
from assay.katas.measures.sources import Role

LOG_NAME = "activity.jsonl"

Verdict = Literal["pass", "fail", "empty", "unknown"]


class _Event(BaseModel, frozen=True, allow_inf_nan=False):
    at: float | None = None
    """When the model asked for it, in seconds from any fixed moment."""

    def timed(self, at: float | None) -> Self:
        return self.model_copy(update={"at": at})


class Edit(_Event, frozen=True):
    """A change to more than comments and layout."""

    kind: Literal["edit"] = "edit"
    path: str
    role: Role
    created: bool = False
    tests_added: int | None = 0
    """The change in the file's number of active tests. None if its text is not known."""


class SuiteRun(_Event, frozen=True):
    kind: Literal["test_run"] = "test_run"
    verdict: Verdict
    passed: int | None = None
    failed: int | None = None
    """A suite that does not load fails with no failed test."""


class Skill(_Event, frozen=True):
    kind: Literal["skill"] = "skill"
    name: str


class Subagent(_Event, frozen=True):
    kind: Literal["subagent"] = "subagent"
    name: str
    seen: bool = True
    """Whether its own edits and test runs are among the events."""
    ended: float | None = None


class Prediction(_Event, frozen=True):
    """The agent's own verdict on what it said a test run would show."""

    kind: Literal["prediction"] = "prediction"
    correct: bool


class End(_Event, frozen=True):
    kind: Literal["end"] = "end"
    complete: bool = True
    """False if edits or test runs may have gone unseen."""
    subagent_tokens: int | None = None


Event = Edit | SuiteRun | Skill | Subagent | Prediction | End


def write_log(log: Path, events: Iterable[Event]) -> None:
    """Replaces whatever has that name, which may be a link or a folder that the agent left."""
    with tempfile.TemporaryDirectory(dir=log.parent) as scratch:
        draft = Path(scratch) / log.name
        draft.write_text("".join(event.model_dump_json() + "\n" for event in events), encoding="utf-8")
        if log.is_dir():
            log.rename(draft.with_name("in the way"))
        draft.replace(log)


def read_log(log: Path) -> list[Event]:
    adapter: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
    events = []
    for record in json_lines(log):
        with suppress(ValidationError):
            events.append(adapter.validate_python(record.value))
    return events
