"""What every harness's transcript is read into."""

import posixpath
import re
from dataclasses import dataclass, field

from assay.katas.activity.actions import Write
from assay.katas.activity.calls import Call, edit_between
from assay.katas.activity.events import End, Event, Prediction
from assay.katas.activity.records import Record
from assay.katas.measures.sources import Language, role_of
from assay.llm.messages import Usage

_OUT_OF_CREDIT = frozenset({"billing_error", "insufficient_quota"})


@dataclass(frozen=True)
class Bill:
    model: str
    """Empty where none is named."""
    usage: Usage
    cost: float | None = None
    by_subagent: bool = False
    one_request: bool = True
    """Or else it is the sum of several."""


@dataclass(frozen=True)
class TranscriptUsage:
    bills: list[Bill]
    """With the subagents'."""
    subagent_tokens: int | None
    """None if a subagent's tokens are not in the transcript, and so are missing from `bills` too."""
    peak_prompt_tokens: int | None
    """Of the main conversation."""
    reported_cost: float | None
    """In dollars. Harnesses write 0 where they know no price, which is None here."""


@dataclass
class Transcript:
    folder: str = ""
    """Where the agent worked, as it saw it."""
    entries: list[Call | Prediction] = field(default_factory=list)
    bills: list[Bill] = field(default_factory=list)
    cut_off: str | None = None

    def usage(self) -> TranscriptUsage | None:
        bills = [bill for bill in self.bills if bill.usage.input or bill.usage.output]
        if not bills:
            return None
        unseen = any(call.delegations and not call.subagents_billed and not call.failed for call in self._calls())
        delegated = sum(bill.usage.input + bill.usage.output for bill in bills if bill.by_subagent)
        prompts = [bill.usage.input for bill in bills if bill.one_request and not bill.by_subagent]
        priced = all(bill.cost for bill in bills)
        cost = sum(bill.cost or 0 for bill in bills) if priced else None
        return TranscriptUsage(bills, None if unseen else delegated, max(prompts, default=None), cost)

    def events(self, language: Language) -> list[Event]:
        """Edits are replayed on a folder that starts empty, to learn which tests each one added."""
        files: dict[str, str | None] = {}
        events: list[Event] = []
        for entry in self.entries:
            if isinstance(entry, Call):
                self._replay(entry, files, language)
            events += entry.events() if isinstance(entry, Call) else [entry]
        usage = self.usage()
        return [*events, End(subagent_tokens=usage.subagent_tokens if usage else None)]

    def _calls(self) -> list[Call]:
        return [entry for entry in self.entries if isinstance(entry, Call)]

    def _replay(self, call: Call, files: dict[str, str | None], language: Language) -> None:
        if not call.answered or call.refused:
            return
        for step in call.steps:
            if isinstance(step.action, Write) and (role := role_of(path := self._inside(step.action.path), language)):
                before = files.get(path, "")
                files[path] = step.action.rewrite(before)
                step.edits = edit_between(path, role, before, files[path])

    def _inside(self, path: str) -> str:
        path = posixpath.normpath(path)
        if self.folder:
            return path.removeprefix(self.folder.rstrip("/") + "/")
        return re.sub(r"^/(.*?/)??(?=(src|tests?)/)", "", path)


def refusal(status: int, error: Record | None = None) -> str | None:
    """The exit reason for an HTTP status and the `error` object of its body. A bad request or key has none."""
    if status == 402 or (error and _OUT_OF_CREDIT & {error["type"].text, error["code"].text}):
        return "quota-exhausted"
    if status in {429, 529}:
        return "rate-limited"
    return "transient-api-error" if status == 408 or status >= 500 else None
