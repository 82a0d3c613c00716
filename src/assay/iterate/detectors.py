"""Detectors: checks of a trace that cost nothing, and say the same of a run every time.

Those here suit any workflow. A task adds its own under the entry point group `assay.detectors`.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from importlib.metadata import entry_points
from statistics import median
from typing import NamedTuple, Self

from sqlalchemy import Connection, select

from assay.engine.journal.runs import RunInfo, Status
from assay.engine.journal.tables import configs, runs
from assay.engine.journal.traces import Exchange, Trace
from assay.engine.lab import Lab
from assay.engine.workflows.tags import tagged
from assay.iterate.punch_lists import Classification
from assay.iterate.traces import TracedRun, end_of, reply_text, start_of
from assay.llm.messages import Outcome, ToolCall, ToolResult
from assay.money import ZERO, dollars

_FAILURE = 5
_CALLS_IN_A_LOOP = 3
_TIMES_THE_MEDIAN = 3
_FEWEST_PEERS = 2
_MOST_PEERS = 200
_EXCEPTION = re.compile(r"(\S+: )?[A-Z]\w+: ")  # Its class, perhaps after the step that raised it.
_OVERFLOW = re.compile("cut the prompt|the context of|context (length|window|size)|prompt is too long", re.IGNORECASE)

FlagKind = tuple[int, Classification, str]
"""A severity from 1 to 5, where 5 means that something broke, and the class and the words of the usual advice."""

_KEEP_TO_THE_FORM = "Tell the stage that only an answer in the form asked for can be read."
_KINDS: dict[str, FlagKind] = {
    "truncation": (5, "bug_fix", "Raise the model's max_tokens for this stage."),
    "empty_output": (5, "bug_fix", "Tell the stage that it must answer, and in what form."),
    "unparsed_output": (5, "bug_fix", _KEEP_TO_THE_FORM),
    "context_overflow": (5, "bug_fix", "Use a model with a larger context, or raise its `context` in assay.toml."),
    "crash": (5, "bug_fix", "Mend the workflow's code. `assay resume RUN --debug` shows the traceback."),
    "error": (4, "bug_fix", "Run the same command again. If the error stays, it is the request that is at fault."),
    "refusal": (4, "prompt_iteration", "Read what was refused, and say in the instructions what the text is for."),
    "tool_loop": (3, "structural_change", "End the loop when a call is repeated, or answer that it already was."),
    "cost_outlier": (
        2,
        "structural_change",
        "Read the reply, and limit its length if it earned no more than the rest.",
    ),
    "tool_error": (1, "prompt_iteration", "Say in the tool's description what the error says."),
    "missing_tags": (1, "prompt_iteration", _KEEP_TO_THE_FORM),
}


class _Kind(str):
    """Any package may add a kind, so this is no enum. It can be read as a member of one."""

    @property
    def value(self) -> str:
        return str(self)

    @property
    def name(self) -> str:
        return self.upper()


@dataclass(frozen=True)
class Flag:
    """What a detector found."""

    kind: str
    problem: str
    quotation: str = ""
    exchange_id: str | None = None
    step: str | None = None
    wasted_usd: Decimal | None = None
    """What the exchange cost, where it bought nothing."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", _Kind(self.kind))

    @classmethod
    def on(cls, exchange: Exchange, kind: str, problem: str, quotation: str, *, wasted: bool = False) -> Self:
        return cls(kind, problem, quotation, exchange.id, exchange.step, exchange.full_cost_usd if wasted else None)

    @property
    def severity(self) -> int:
        return kinds()[self.kind][0]

    @property
    def is_failure(self) -> bool:
        """Something plainly broke, and one case proves it. Any other flag is a reason to look."""
        return self.severity == _FAILURE


class Detector(NamedTuple):
    """A task's own checks, and the kinds of flag that they raise. `find` is given runs of every kind."""

    find: Callable[[Trace], Iterable[Flag]]
    kinds: Mapping[str, FlagKind]


@dataclass(frozen=True)
class Diagnosis:
    run: RunInfo
    flags: list[Flag]
    """The most severe first."""

    @property
    def score(self) -> int:
        """Each kind counts once, so that a long run does not outrank a broken one."""
        return sum({flag.kind: flag.severity for flag in self.flags}.values())


def diagnose(lab: Lab, run_or_exchange_id: str) -> Diagnosis:
    """What the detectors make of a run of any kind or, given an exchange's id, of that exchange. This sends nothing."""
    return diagnosis_of(lab, lab.trace(run_or_exchange_id))


def diagnosis_of(lab: Lab, asked: Trace) -> Diagnosis:
    traced = TracedRun(lab.trace(asked.run.id) if asked.focus else asked)
    flags = [flag for find in (_bad_replies, _failed_run, _tool_errors, _tool_loops) for flag in find(traced)]
    flags += [flag for detector in _registered() for flag in detector.find(traced.trace)]
    with lab.database.read() as connection:
        flags += [*_costly_exchanges(traced), *_costly_run(connection, traced)]
    flags.sort(key=lambda flag: -flag.severity)
    return Diagnosis(asked.run, [flag for flag in flags if asked.focus in {None, flag.exchange_id}])


def worst_first(lab: Lab, run_ids: Iterable[str]) -> list[Diagnosis]:
    """Those with a failure, and then by score."""
    found = (diagnose(lab, run_id) for run_id in run_ids)
    return sorted(found, key=lambda one: (not any(flag.is_failure for flag in one.flags), -one.score))


@cache
def kinds() -> dict[str, FlagKind]:
    return _KINDS | {name: kind for detector in _registered() for name, kind in detector.kinds.items()}


@cache
def _registered() -> list[Detector]:
    return [entry.load() for entry in sorted(entry_points(group="assay.detectors"), key=lambda entry: entry.name)]


def _bad_replies(traced: TracedRun) -> Iterator[Flag]:
    for exchange in traced.steps.values():
        text, tag = reply_text(exchange), exchange.hints.get("tag")
        if exchange.outcome is not Outcome.COMPLETE:
            kind, what = _what_happened(exchange, text)
            yield Flag.on(exchange, kind, what, end_of(text) or start_of(exchange.detail or ""), wasted=True)
        elif tag and exchange.reply and not exchange.reply.tool_calls and tagged(text, tag) is None:
            problem = f"The reply has no <{tag}> block, so all of it was taken as the answer."
            yield Flag.on(exchange, "missing_tags", problem, start_of(text))


def _what_happened(exchange: Exchange, text: str) -> tuple[str, str]:
    detail = (exchange.detail or "").rstrip(".")
    if _OVERFLOW.search(detail):
        return "context_overflow", f"The request does not fit the model: {detail}."
    match exchange.outcome:
        case Outcome.TRUNCATED:
            return "truncation", f"The reply was cut off: {detail}."
        case Outcome.REFUSED:
            return "refusal", f"The model refused: {detail}."
        case Outcome.ERROR:
            return "error", f"No reply came: {detail}."
    if not text or detail.endswith("is empty"):
        return "empty_output", "The answer is empty."
    return "unparsed_output", f"The reply could not be read: {detail}."


def _failed_run(traced: TracedRun) -> Iterator[Flag]:
    """A failure that no exchange accounts for."""
    run, error = traced.trace.run, traced.trace.run.error or ""
    bad_steps = (step for step, exchange in traced.steps.items() if exchange.outcome is not Outcome.COMPLETE)
    if run.status is Status.FAILED and not any(error.startswith(f"{step}: ") for step in bad_steps):
        by_outcome = {Outcome.ERROR: "crash" if _EXCEPTION.match(error) else "error", Outcome.REFUSED: "refusal"}
        yield Flag(by_outcome.get(run.outcome or Outcome.ERROR, "unparsed_output"), f"The run failed: {error}")


def _tool_errors(traced: TracedRun) -> Iterator[Flag]:
    for exchange in traced.steps.values():
        last_turn = traced.request(exchange).messages[-1:]  # Earlier messages were the last of an earlier request.
        results = (part for turn in last_turn for part in turn.parts if isinstance(part, ToolResult))
        if errors := [result.content for result in results if result.is_error or result.content.startswith("Error:")]:
            yield Flag.on(exchange, "tool_error", "A tool call came back as an error.", start_of(errors[0]))


def _tool_loops(traced: TracedRun) -> Iterator[Flag]:
    def meaning(call: ToolCall) -> tuple[str, str]:
        return call.name, call.raw_arguments if call.arguments is None else json.dumps(call.arguments, sort_keys=True)

    for exchange in traced.steps.values():
        made = Counter(meaning(call) for turn in traced.request(exchange).messages for call in turn.tool_calls)
        for call in exchange.reply.tool_calls if exchange.reply else ():
            made[meaning(call)] += 1
            if made[meaning(call)] == _CALLS_IN_A_LOOP:
                problem = f"{call.name} was called {_CALLS_IN_A_LOOP} times with the same arguments."
                yield Flag.on(exchange, "tool_loop", problem, start_of(f"{call.name}({call.raw_arguments})"))


def _costly_exchanges(traced: TracedRun) -> Iterator[Flag]:
    alike: dict[tuple[str, str], dict[str, Decimal]] = defaultdict(dict)
    for step, exchange in traced.steps.items():
        if exchange.full_cost_usd and exchange.output_tokens:
            alike[re.sub(r"\d+", "", step), exchange.model][step] = exchange.full_cost_usd
    for costs in alike.values():
        for step, cost in costs.items():
            peers = [usd for other, usd in costs.items() if other != step]
            if times := _far_above(cost, peers):
                problem = f"It cost {dollars(cost)}, {times:.0f} times the median of {len(peers)} like it."
                yield Flag.on(traced.steps[step], "cost_outlier", problem, start_of(reply_text(traced.steps[step])))


def _costly_run(connection: Connection, traced: TracedRun) -> Iterator[Flag]:
    """Against earlier runs with the same settings, each as a multiple of its forecast, since inputs differ in size."""
    run = traced.trace.run
    if not (run.full_cost and traced.steps):
        return
    costs = select(runs.c.full_cost, runs.c.forecast_cost, runs.c.trace_hash)
    earlier = (
        costs.join_from(runs, configs)
        .where(configs.c.settings_hash == traced.trace.config.settings_hash, runs.c.status == Status.DONE)
        .where(runs.c.id != run.id, runs.c.created_at <= run.created_at, runs.c.full_cost > ZERO)
        .order_by(runs.c.created_at.desc())
        .limit(_MOST_PEERS)
    )
    _, forecast, replies = connection.execute(costs.where(runs.c.id == run.id)).one()
    # A run that reused all of another's replies is no second case.
    others = {row.trace_hash: row for row in connection.execute(earlier) if row.trace_hash != replies}
    peers = [cost / (own or 1) for cost, own, _ in others.values() if bool(own) == bool(forecast)]
    if times := _far_above(run.full_cost / (forecast or 1), peers):
        costliest = max(traced.steps.values(), key=lambda exchange: exchange.full_cost_usd or ZERO)
        problem = f"The run cost {dollars(run.full_cost)}, {times:.0f} times what {len(peers)} earlier ones suggest."
        yield Flag.on(costliest, "cost_outlier", problem, start_of(reply_text(costliest)))


def _far_above(cost: Decimal, peers: list[Decimal]) -> Decimal | None:
    """How many times their median it is, if that makes it an outlier."""
    return times if len(peers) >= _FEWEST_PEERS and (times := cost / median(peers)) > _TIMES_THE_MEDIAN else None
