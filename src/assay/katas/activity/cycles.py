"""Dividing a run's events into TDD cycles.

The test runs cut the edits into batches. What a batch changed, the state of the suite before it and the
verdict after it say which move it was. What the agent calls its phases plays no part.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from assay.katas.activity.events import Edit, Event, Subagent, SuiteRun

Opening = Literal["red", "skip", "code_first"]


@dataclass
class Cycle:
    opening: Opening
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


@dataclass
class Chain:
    cycles: list[Cycle] = field(default_factory=list)
    refactorings: list[float | None] = field(default_factory=list)
    """The seconds that each took."""
    breakages: int = 0
    """Changes to production code alone that made a passing suite fail."""
    untested_end: bool = False


def chain_of(events: Iterable[Event]) -> Chain:
    reader = _Reader()
    for event in events:
        match event:
            case Edit():
                reader.edits.append(event)
            case SuiteRun(verdict="pass" | "fail"):
                reader.ran(event)
            case Subagent(seen=False) if is_refactoring(event):
                reader.refactored(event.ended)
    return reader.finish()


def is_refactoring(subagent: Subagent) -> bool:
    return "refactor" in subagent.name.lower()


def seconds(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else max(0.0, end - start)


class _Reader:
    def __init__(self) -> None:
        self.edits: list[Edit] = []
        self._chain = Chain()
        self._last = SuiteRun(verdict="empty")
        self._size = 0
        """The number of tests when the suite last loaded."""
        self._since: float | None = None
        """When the move under way began."""
        self._repairing = False

    def ran(self, run: SuiteRun) -> None:
        if self.edits or (self._chain.cycles and run.verdict != self._last.verdict):
            self._move(run)
        self._last, self.edits = run, []
        self._size = _size(run) or self._size

    def refactored(self, at: float | None) -> None:
        self._chain.refactorings.append(seconds(self._since, at))
        self._advance(at)

    def finish(self) -> Chain:
        added = self._added(SuiteRun(verdict="unknown"))
        if added or self._is_new_code:
            self._chain.cycles.append(Cycle("code_first", added, None, None, None, self._coded))
        else:
            self._chain.untested_end = self._coded and self._last.verdict == "pass"
        return self._chain

    @property
    def _coded(self) -> bool:
        return any(edit.role == "production" for edit in self.edits)

    @property
    def _is_new_code(self) -> bool:
        """No failing test asked for it, and it is no refactoring: it leaves all existing code as it was."""
        if not self._coded or not self._chain.cycles:
            return self._coded
        created = {edit.path for edit in self.edits if edit.created}
        return self._last.verdict == "pass" and all(e.path in created for e in self.edits if e.role == "production")

    def _move(self, run: SuiteRun) -> None:
        was_green, is_green = self._last.verdict == "pass", run.verdict == "pass"
        added = self._added(run)
        # A stricter assertion in an old test starts a cycle as well as a new test does.
        tightened = bool(self.edits) and not self._coded and was_green and not is_green
        if added or tightened or self._is_new_code:
            self._open(added or int(tightened), run)
        elif was_green and self._coded:
            if is_green:
                self.refactored(run.at)
            else:
                self._chain.breakages += 1
                self._repairing = True
        elif self._repairing:
            if is_green:
                self._repairing = False
                self.refactored(run.at)
        elif self._chain.cycles and not was_green:
            cycle = self._chain.cycles[-1]
            cycle.coded |= self._coded
            if is_green and cycle.coded and not cycle.closed:
                cycle.closed, cycle.green_seconds = True, seconds(cycle.opened, run.at)
            self._advance(run.at)

    def _open(self, tests: int, run: SuiteRun) -> None:
        first_test = next((edit for edit in self.edits if edit.tests_added != 0), self.edits[0])
        began = self._since if self._chain.cycles else first_test.at
        closed = self._coded and run.verdict == "pass"
        self._chain.cycles.append(Cycle(self._opening(tests, run), tests, began, run.at, run.at, self._coded, closed))
        self._since, self._repairing = run.at, False

    def _opening(self, tests: int, run: SuiteRun) -> Opening:
        if self._coded:
            # Code that leaves every new test failing is a stub.
            return "red" if run.verdict == "fail" and 0 < tests <= (run.failed or 1) else "code_first"
        no_new_failure = bool(run.failed) and run.failed == self._last.failed and _size(run) > self._size
        return "skip" if run.verdict == "pass" or no_new_failure else "red"

    def _advance(self, at: float | None) -> None:
        self._since = at
        if self._chain.cycles:
            self._chain.cycles[-1].ended = at

    def _added(self, run: SuiteRun) -> int:
        """By the test files' text where it is known, and otherwise by the runner's count."""
        counts = [edit.tests_added for edit in self.edits]
        if None not in counts:
            return max(0, sum(filter(None, counts)))
        if size := _size(run):
            return max(0, size - self._size)
        return int(run.verdict == "fail" and self._last.verdict != "fail")


def _size(run: SuiteRun) -> int:
    return (run.passed or 0) + (run.failed or 0)
