"""The events of a run, and how they are read from what a test runner printed and from what the agent said.

A run's activity.jsonl holds one event a line, in the order that they happened.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from assay.katas.activity.loose_json import loose_lines
from assay.katas.measures.sources import Role

LOG_NAME = "activity.jsonl"

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")
_TALLY = r"\d{1,9} (?:subtests )?[a-z]+"
_SUMMARY = re.compile(
    "|".join(
        f"^[ \t]{{0,12}}(?:{pattern})"
        for pattern in (
            # Vitest and Jest
            rf"(?:Test (?:Files|Suites):? +(?P<files>.*)\n *)?Tests:? +(?P<tests>no tests|{_TALLY}.*)",
            r"(?P<none>No test files found|No tests found)",
            # pytest
            rf"(?:=+ )?(?P<pytest>no tests ran|{_TALLY}(?:, {_TALLY})*) in [\d.]+ ?s",
            # unittest
            r"Ran (?P<ran>\d{1,9}) tests? in .*\n+(?P<ending>(?:OK|FAILED|NO TESTS RAN).*)",
            # node:test
            r"[#ℹ] pass (?P<node_passed>\d{1,9})\n[#ℹ] fail (?P<node_failed>\d{1,9})",
            # Mocha
            r"(?P<mocha>\d{1,9} passing \(.*(?:\n +\d{1,9} (?:pending|failing))*)",
        )
    ),
    re.MULTILINE,
)
_FAILURE = re.compile(
    r"(?m)^ {0,8}(FAIL(ED)?[ :]|not ok \d|E {3}|[×✖] |❯ .*\d failed)"
    r"|AssertionError|MODULE_NOT_FOUND|ModuleNotFoundError|ELIFECYCLE"
)
_NO_RUNNER = re.compile(r"(?m): (command )?not found$|No module named pytest|Missing script")
_PREDICTION = re.compile(r"(?i:prediction)[^:\n]{0,40}:(.*)")
_JUDGED = re.compile(r"\b(Correct|Incorrect|Wrong|(?:IN)?CORRECT)\b(?!ly)|(?:^|[-–—✅❌✓✗])[ *]{0,4}((?:in)?correct)\b")


class _Event(BaseModel, frozen=True, allow_inf_nan=False):
    at: float | None = None
    """When the model asked for it, in seconds from any fixed moment."""

    def timed(self, at: float | None) -> Self:
        return self.model_copy(update={"at": at})


class FileEdit(_Event, frozen=True):
    """A change to more than comments and layout."""

    kind: Literal["edit"] = "edit"
    path: str
    role: Role
    created: bool = False
    tests_added: int | None = 0
    """The change in the file's number of active tests. None if its text is not known."""


class SuiteRun(_Event, frozen=True):
    kind: Literal["test_run"] = "test_run"
    verdict: Literal["pass", "fail", "empty", "unknown"]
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


Event = FileEdit | SuiteRun | Skill | Subagent | Prediction | End


def read_log(run_folder: Path) -> list[Event]:
    adapter: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
    events = []
    for record in loose_lines(run_folder / LOG_NAME):
        with suppress(ValidationError):
            events.append(adapter.validate_python(record.value))
    return events


def runner_summaries(output: str) -> list[SuiteRun]:
    """One for each time that a runner finished. Exit codes are no guide, since agents pipe output through `tail`."""
    return [_suite_run(match) for match in _SUMMARY.finditer(_ESCAPES.sub("", output))]


def unsummarised(output: str) -> SuiteRun:
    """A run whose summary was cut off, or that never started."""
    if _NO_RUNNER.search(output := _ESCAPES.sub("", output)):
        return SuiteRun(verdict="empty")
    return SuiteRun(verdict="fail" if _FAILURE.search(output) else "unknown")


def predictions(text: str, at: float | None) -> list[Prediction]:
    """One for each line such as `Runtime prediction: throws. Correct`."""
    judged = (_JUDGED.findall(line) for line in _PREDICTION.findall(text) if not re.search("orrect ?/", line))
    return [Prediction(at=at, correct="".join(words[-1]).lower() == "correct") for words in judged if words]


def _suite_run(match: re.Match[str]) -> SuiteRun:
    broken = False
    if match["ran"]:
        counts = {name: int(number) for name, number in re.findall(r"([a-z][a-z ]*)=(\d{1,9})", match["ending"])}
        failed = counts.get("failures", 0) + counts.get("errors", 0)
        passed = max(0, int(match["ran"]) - failed - counts.get("skipped", 0))
    elif match["node_passed"]:
        passed, failed = int(match["node_passed"]), int(match["node_failed"])
    else:
        tally = match["tests"] or match["pytest"] or match["mocha"] or ""
        passed, failed = _count(tally, "pass"), _count(tally, "fail")
        # Vitest says "no tests" when it found files and could load none.
        broken = tally == "no tests" or bool(_count(tally, "error") or _count(match["files"] or "", "fail"))
    return SuiteRun(verdict="fail" if failed or broken else "pass" if passed else "empty", passed=passed, failed=failed)


def _count(tally: str, word: str) -> int:
    return sum(map(int, re.findall(rf"(\d{{1,9}}) {word}", tally)))
