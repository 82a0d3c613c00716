"""Dividing a run's events into TDD cycles, and the outcomes that are counted from those.

The test runs cut the edits into batches. What a batch changed, the state of the suite before it and the
verdict after it say which phase it was. What the agent calls its phases plays no part.

Changes to comments and layout are not edits, and a run with no tests or no readable verdict cuts nothing. A red may
come with a stub, if as many tests fail as were added. A change to an old test that breaks a passing suite is a red of
one test. Tests that are never run count as code first. New behaviour added to old files without a test cannot be told
from a refactoring.

Red lasts from the end of the last cycle to the opening run, green from there to the closing run, and a refactoring from
the end of the last phase to its passing run.

A subagent whose calls are missing counts as one refactoring if `refactor` is in its name. Any other that may have
edited makes the outcomes null, as does an agent with no edit, or one most of whose test runs show no verdict.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from assay.katas.activity.events import End, Event, FileEdit, Prediction, Subagent, SuiteRun, read_log
from assay.katas.activity.transcripts import read_transcript
from assay.katas.measures.sources import Language

_Opening = Literal["red", "skip", "code_first"]

# Subagents that leave production code and active tests alone.
_READ_ONLY_SUBAGENTS = {"explore", "plan", "test-list"}


def measure_process(run_folder: Path, language: Language) -> dict[str, dict[str, Any]]:
    """The sections `tdd` and `summary_metrics`, from activity.jsonl or else a transcript. Unobserved is None."""
    return measure_events(read_log(run_folder) or read_transcript(run_folder).events(language))


def measure_events(events: list[Event]) -> dict[str, dict[str, Any]]:
    history = _History(events)
    tdd, phases = _discipline(history), _phases(history)
    if not _observed(events):
        tdd, phases = dict.fromkeys(tdd), dict.fromkeys(phases)
    verdicts = [event.correct for event in events if isinstance(event, Prediction)]
    ends = (event for event in events if isinstance(event, End))
    return {
        "tdd": tdd,
        "summary_metrics": {
            **phases,
            "predictions_correct": sum(verdicts) if verdicts else None,
            "predictions_total": len(verdicts) or None,
            "subagent_token_total": next(ends, End()).subagent_tokens,
        },
    }


def _observed(events: list[Event]) -> bool:
    """Whether enough was seen to judge the way of working."""
    verdicts = [event.verdict for event in events if isinstance(event, SuiteRun)]
    unseen = (event for event in events if isinstance(event, Subagent) and not event.seen)
    return (
        any(isinstance(event, End) and event.complete for event in events)
        and any(isinstance(event, FileEdit) for event in events)
        and verdicts.count("unknown") <= len(verdicts) / 2
        and all(_is_refactoring(subagent) or subagent.name.lower() in _READ_ONLY_SUBAGENTS for subagent in unseen)
    )


@dataclass
class _Cycle:
    opening: _Opening
    tests: int
    began: float | None
    opened: float | None
    """When its tests were first run."""
    ended: float | None
    coded: bool
    """Production code changed in it."""
    closed: bool = False
    """The suite was seen to pass after that."""
    green_seconds: float | None = None


class _History:
    """The cycles and refactorings in a run's events."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.cycles: list[_Cycle] = []
        self.refactorings: list[float | None] = []
        """The seconds that each took."""
        self.deviations = 0
        """Changes to production code alone that made a passing suite fail, or that were never tested."""
        self._edits: list[FileEdit] = []
        self._last = SuiteRun(verdict="empty")
        self._size = 0
        """The number of tests when the suite last loaded."""
        self._since: float | None = None
        """When the phase under way began."""
        self._repairing = False
        for event in events:
            match event:
                case FileEdit():
                    self._edits.append(event)
                case SuiteRun(verdict="pass" | "fail"):
                    if self._edits or (self.cycles and event.verdict != self._last.verdict):
                        self._end_batch(event)
                    self._last, self._edits, self._size = event, [], _size(event) or self._size
                case Subagent(seen=False) if _is_refactoring(event):
                    self._refactored(event.ended)
        if (added := self._added(SuiteRun(verdict="unknown"))) or self._is_new_code:
            self.cycles.append(_Cycle("code_first", added, None, None, None, self._coded))
        else:
            self.deviations += self._coded and self._last.verdict == "pass"

    @property
    def _coded(self) -> bool:
        return any(edit.role == "production" for edit in self._edits)

    @property
    def _is_new_code(self) -> bool:
        """No failing test asked for it, and it is no refactoring: it leaves all existing code as it was."""
        if not self._coded or not self.cycles:
            return self._coded
        created = {edit.path for edit in self._edits if edit.created}
        return self._last.verdict == "pass" and all(e.path in created for e in self._edits if e.role == "production")

    def _end_batch(self, run: SuiteRun) -> None:
        was_green, is_green = self._last.verdict == "pass", run.verdict == "pass"
        added = self._added(run)
        # A stricter assertion in an old test starts a cycle as well as a new test does.
        tightened = bool(self._edits) and not self._coded and was_green and not is_green
        if added or tightened or self._is_new_code:
            self._open(added or int(tightened), run)
        elif was_green and self._coded and is_green:
            self._refactored(run.at)
        elif was_green and self._coded:
            self.deviations += 1
            self._repairing = True
        elif self._repairing:
            if is_green:
                self._repairing = False
                self._refactored(run.at)
        elif self.cycles and not was_green:
            cycle = self.cycles[-1]
            cycle.coded |= self._coded
            if is_green and cycle.coded and not cycle.closed:
                cycle.closed, cycle.green_seconds = True, _seconds(cycle.opened, run.at)
            self._advance(run.at)

    def _open(self, tests: int, run: SuiteRun) -> None:
        first_test = next((edit for edit in self._edits if edit.tests_added != 0), self._edits[0])
        began = self._since if self.cycles else first_test.at
        closed = self._coded and run.verdict == "pass"
        self.cycles.append(_Cycle(self._opening(tests, run), tests, began, run.at, run.at, self._coded, closed))
        self._since, self._repairing = run.at, False

    def _opening(self, tests: int, run: SuiteRun) -> _Opening:
        if self._coded:
            # Code that leaves every new test failing is a stub.
            return "red" if run.verdict == "fail" and 0 < tests <= (run.failed or 1) else "code_first"
        no_new_failure = bool(run.failed) and run.failed == self._last.failed and _size(run) > self._size
        return "skip" if run.verdict == "pass" or no_new_failure else "red"

    def _refactored(self, at: float | None) -> None:
        self.refactorings.append(_seconds(self._since, at))
        self._advance(at)

    def _advance(self, at: float | None) -> None:
        self._since = at
        if self.cycles:
            self.cycles[-1].ended = at

    def _added(self, run: SuiteRun) -> int:
        """The number of new tests, by the test files' text where it is known and otherwise by the runner's count."""
        counts = [edit.tests_added for edit in self._edits]
        if None not in counts:
            return max(0, sum(filter(None, counts)))
        if size := _size(run):
            return max(0, size - self._size)
        return int(run.verdict == "fail" and self._last.verdict != "fail")


def _size(run: SuiteRun) -> int:
    return (run.passed or 0) + (run.failed or 0)


def _discipline(history: _History) -> dict[str, float | None]:
    cycles = history.cycles
    batches = [cycle.tests for cycle in cycles if cycle.tests]
    reds = [cycle for cycle in cycles if cycle.opening == "red"]
    test_first = sum(cycle.tests for cycle in reds) / max(1, sum(batches)) if cycles else None
    step = _mean(1 / tests for tests in batches)
    closure = _mean(cycle.closed for cycle in cycles)
    score = math.cbrt((test_first or 0) * (step or 0) * (closure or 0)) if cycles else None
    shares = {
        "test_first_rate": _mean(cycle.opening == "red" for cycle in cycles),
        "tdd_discipline": score,
        "tdd_discipline_test_first": test_first,
        "tdd_discipline_step": step,
        "tdd_discipline_closure": closure,
    }
    return {
        "cycles_total": len(cycles),
        "skip_events": sum(cycle.opening == "skip" for cycle in cycles),
        "red_batch_max": max(batches, default=None),
        "chain_deviations": len(cycles) - sum(cycle.closed for cycle in reds) + history.deviations,
        **_rounded(shares, 4),
    }


def _phases(history: _History) -> dict[str, float | None]:
    test_led = [cycle for cycle in history.cycles if cycle.opening != "code_first"]
    times = {
        "avg_cycle_seconds": _mean(_seconds(cycle.began, cycle.ended) for cycle in test_led),
        "avg_red_seconds": _mean(_seconds(cycle.began, cycle.opened) for cycle in test_led),
        "avg_green_seconds": _mean(cycle.green_seconds for cycle in test_led),
        "avg_refactor_seconds": _mean(history.refactorings),
    }
    return {
        "cycle_count": len(test_led),
        "refactorings_applied": len(history.refactorings),
        "tests_passed_immediately": sum(cycle.tests for cycle in test_led if cycle.opening == "skip"),
        **_rounded(times, 2),
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _rounded(values: dict[str, float | None], digits: int) -> dict[str, float | None]:
    return {name: None if value is None else round(value, digits) for name, value in values.items()}


def _is_refactoring(subagent: Subagent) -> bool:
    return "refactor" in subagent.name.lower()


def _seconds(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else max(0.0, end - start)
