"""A tool call, and the events that its actions turn out to be."""

from dataclasses import dataclass, field

from assay.katas.activity.actions import Action, Delegate, Opaque, RunTests, UseSkill, Write
from assay.katas.activity.events import Edit, Event, Skill, Subagent, SuiteRun
from assay.katas.activity.records import Record
from assay.katas.activity.tools import tool_actions
from assay.katas.activity.verdicts import summaries, unsummarised
from assay.katas.measures.sources import MAX_FILE_BYTES, Role
from assay.katas.measures.suites import count_tests
from assay.katas.measures.trees import parse


@dataclass(eq=False)
class Step:
    action: Action
    edits: list[Edit] = field(default_factory=list)
    runs: list[SuiteRun] = field(default_factory=list)


class Call:
    def __init__(self, name: str, arguments: Record, at: float | None) -> None:
        self.at = at
        self.steps = [Step(action) for action in tool_actions(name, arguments)]
        self.answered = False
        self.failed = False
        self.ended: float | None = None
        self.subagents_seen = True
        """Whether the calls of the subagents that it starts are on record."""
        self.subagents_billed = False
        """Whether their tokens are."""

    @property
    def delegations(self) -> list[Delegate]:
        return [step.action for step in self.steps if isinstance(step.action, Delegate)]

    @property
    def refused(self) -> bool:
        """An edit that was not made. A command line can write a file and only then fail."""
        return self.failed and all(isinstance(step.action, Write) for step in self.steps)

    def answer(self, output: str, failed: bool, at: float | None) -> None:
        self.answered, self.failed, self.ended = True, failed, at
        runners = [step for step in self.steps if isinstance(step.action, RunTests)]
        # A script of any name ran the tests if it printed their summary.
        candidates = runners or [step for step in self.steps if isinstance(step.action, Opaque)][-1:]
        if not candidates:
            return
        runs = summaries(output) or ([unsummarised(output)] if runners else [])
        for step, run in zip(candidates, runs, strict=False):
            step.runs.append(run)
        candidates[-1].runs.extend(runs[len(candidates) :])

    def events(self) -> list[Event]:
        events: list[Event] = []
        for step in self.steps:
            events += [*step.edits, *step.runs]
            match step.action:
                case UseSkill(name) if not self.failed:
                    events.append(Skill(name=name))
                case Delegate(name) if self.subagents_seen or not self.failed:
                    events.append(Subagent(name=name, seen=self.subagents_seen, ended=self.ended))
        return [event.timed(self.at) for event in events]


def edit_between(path: str, role: Role, before: str | None, after: str | None) -> list[Edit]:
    """The edit that turns one text into the other, if their code differs. None is a text that is not known."""
    if before is None or after is None or max(len(before), len(after)) > MAX_FILE_BYTES:
        return [Edit(path=path, role=role, created=before == "", tests_added=None if role == "test" else 0)]
    old, new = parse(path, before).root, parse(path, after).root
    if old.shape == new.shape:
        return []
    added = count_tests(new).active - count_tests(old).active if role == "test" else 0
    return [Edit(path=path, role=role, created=before == "", tests_added=added)]
