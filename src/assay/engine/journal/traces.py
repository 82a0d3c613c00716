"""Reading the journal back: lists of runs, and one run's trace with its exchanges and what each cost."""

import json
from collections import UserDict, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import cache, cached_property, partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Text, func, or_, select, type_coerce

from assay.engine.journal import owners, runs, tables
from assay.engine.journal.batches import member_of
from assay.engine.journal.calls import CallState, at_list_price
from assay.engine.journal.runs import RunInfo, Status
from assay.engine.journal.tables import calls, configs, exchanges, observations
from assay.engine.spending.spend import Spend
from assay.engine.workflows.configs import Config
from assay.errors import UsageError, expand_id
from assay.llm.messages import Json, Outcome, Reply, Wire
from assay.llm.wire import read_reply
from assay.money import ZERO, total
from assay.store import blobs
from assay.store.database import Database
from assay.store.sql import rows_with

SO_FAR = "/so-far"
"""Ends the step of a record of sub-runs that was made while stopping. The next record of that step replaces it."""

_RUN = tables.runs.c


@dataclass(frozen=True)
class Location:
    """What an id that a user gave turned out to name."""

    run_id: str
    exchange_id: str | None = None


@dataclass(frozen=True)
class Exchange:
    """One step's request and its reply."""

    id: str
    run_id: str
    step: str
    model: str
    outcome: Outcome
    detail: str | None
    reused: bool
    replaced: bool
    """In a branch: this is the fork's reply, and the request shown is the fork's."""
    call_id: str
    hints: Json
    bought_for_usd: Decimal | None
    """What the reply cost whoever paid for it."""
    full_cost_usd: Decimal | None
    """At list price: with no prompt cache and no batch."""
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    sent_at: datetime
    seconds: float | None
    wire: Wire
    endpoint: str
    api_version: str | None
    response_text: str | None
    _request_text: Callable[[], str] = field(repr=False, compare=False)

    @property
    def request_text(self) -> str:
        """As it was sent. It is not kept, as a long conversation's requests add up to the square of its length."""
        return self._request_text()

    @property
    def cost_usd(self) -> Decimal | None:
        return ZERO if self.reused else self.bought_for_usd

    @property
    def author(self) -> str:
        return "by hand" if self.replaced and self.reply and self.reply.by_hand else self.model

    @property
    def request(self) -> Json:
        body: Json = json.loads(self.request_text)
        return body

    @cached_property
    def reply(self) -> Reply | None:
        if self.outcome is Outcome.ERROR or self.response_text is None:
            return None
        return read_reply(self.wire, _LazyBody(self._request_text), self.response_text)


class _LazyBody(UserDict[str, Any]):
    """A request that is put together only if one of its fields is read."""

    def __init__(self, text: Callable[[], str]) -> None:
        self._text = text

    @cached_property
    def data(self) -> Json:  # type: ignore[override]
        return dict(json.loads(self._text()))


@dataclass(frozen=True)
class Attempt:
    """A request that gave the run no exchange: it failed and was retried, was lost, or is not yet used."""

    step: str
    model: str
    state: CallState
    error: str | None
    cost_usd: Decimal | None
    at_most_usd: Decimal | None


@dataclass(frozen=True)
class Trace:
    """All that the journal has about one run."""

    run: RunInfo
    config: Config
    spend: Spend
    exchanges: list[Exchange]
    attempts: list[Attempt]
    observations: dict[str, Any]
    children: list[RunInfo]
    output: Any
    origin: Json
    input: Any
    subject: Json
    workspace: str | None
    focus: str | None = None
    """The exchange that was asked for, if one was."""
    subrun_spends: dict[str, Spend] = field(default_factory=dict)
    """What each of the runs that were done as its sub-runs has paid so far."""

    @property
    def cost_usd(self) -> Decimal | None:
        return self.spend.cost

    @property
    def can_go_on(self) -> bool:
        """Whether a command could resume it, or continue it from a fork. None of the user's code is run to tell."""
        return self.config.replayable and self.config.has_a_file and self.origin.get("replayable") is not False

    @property
    def cost_by_step(self) -> dict[str, Decimal | None]:
        """Summed by the first part of each step's path."""
        costs = defaultdict(list)
        for exchange in self.exchanges:
            costs[exchange.step.partition("/")[0]].append(exchange.cost_usd)
        return {step: total(parts) for step, parts in costs.items()}


def starting_with(connection: Connection, column: ColumnElement[str], prefix: str) -> list[str]:
    # A range, because LIKE cannot use the index. Ids are hexadecimal, so all that follow sort before "g".
    return list(connection.execute(select(column).where(column >= prefix, column < f"{prefix}g").limit(5)).scalars())


def locate(connection: Connection, given: str) -> Location:
    """`given` is the id of a run or an exchange, a prefix of one, or a trace URL."""
    prefix = given.strip().rpartition("/runs/")[2].lower()
    run_ids = starting_with(connection, _RUN.id, prefix) if prefix.isalnum() else []
    exchange_ids = starting_with(connection, exchanges.c.id, prefix) if prefix.isalnum() else []
    if not (run_ids or exchange_ids):
        of_row = select(_RUN.id, _RUN.label).where(_RUN.label.startswith(f"{given} ", autoescape=True))
        advice = "`assay runs` lists the runs."
        if run := connection.execute(of_row.order_by(_RUN.created_at.desc()).limit(1)).first():
            advice = f"To read the newest run on it, {run.label}: assay trace {run.id[:8]}"
        raise UsageError(f"No run or exchange has the id '{given}'. {advice}")
    found = expand_id("run or exchange", prefix, run_ids + exchange_ids)
    if found in run_ids:
        return Location(found)
    return Location(connection.execute(select(exchanges.c.run_id).where(exchanges.c.id == found)).scalar_one(), found)


def spend_of(
    connection: Connection, run_ids: Iterable[str], column: ColumnElement[str] = calls.c.root_id
) -> dict[str, Spend]:
    spends: dict[str, Spend] = defaultdict(Spend)
    for row in rows_with(connection, select(column.label("run"), calls.c.cost, calls.c.worst_case), column, run_ids):
        spends[row.run].add(row.cost, row.worst_case)
    return spends


def load(connection: Connection, location: Location, *, requests_from: Database | None = None) -> Trace:
    """With `requests_from`, the requests are read from there when the first is asked for, so it must stay open."""
    row = connection.execute(select(tables.runs).where(_RUN.id == location.run_id)).one()
    scope = "run_id" if row.parent_id else "root_id"
    used = exchanges.c.id == location.exchange_id if location.exchange_id else exchanges.c[scope] == row.id
    seen = select(observations).where(observations.c.root_id == row.id).order_by(observations.c.position)
    observed = {entry.step: entry.value for entry in connection.execute(seen)}
    return Trace(
        run=runs.get(connection, row.id),
        config=runs.load_configs(connection, [row.config_hash])[row.config_hash],
        spend=spend_of(connection, [row.id], calls.c[scope])[row.id],
        exchanges=_exchanges(connection, used, requests_from),
        attempts=_attempts(connection, scope, row.id),
        observations=observed,
        children=runs.find(connection, _RUN.parent_id, [row.id]),
        output=row.output,
        origin=row.origin,
        input=json.loads(blobs.get(connection, row.input)),
        subject=row.subject,
        workspace=row.workspace,
        focus=location.exchange_id,
        subrun_spends=_subrun_spends(connection, row, observed),
    )


def subruns_of(trace: Trace) -> dict[str, Json]:
    """By step: the `ids` of the runs or forks that were done for this run, and their `paid_usd`."""
    current: dict[str, Json] = {}
    so_far: dict[str, str] = {}
    for step, value in trace.observations.items():
        if is_subrun_record(value):
            name = step.rpartition("/")[0]
            current.pop(so_far.pop(name.removesuffix(SO_FAR), ""), None)
            current[step] = value
            if name.endswith(SO_FAR):
                so_far[name.removesuffix(SO_FAR)] = step
    return current


def cost_with_subruns(trace: Trace) -> Decimal | None:
    """What it has paid so far. A run that it found already done counts at what that run paid."""
    spends = trace.subrun_spends
    forks = (record["paid_usd"] for record in subruns_of(trace).values() if spends.keys().isdisjoint(record["ids"]))
    paid_by_runs = (spend.cost for spend in spends.values())
    return total([trace.cost_usd, *paid_by_runs, *(None if usd is None else Decimal(usd) for usd in forks)])


def is_subrun_record(observation: Any) -> bool:
    return isinstance(observation, dict) and observation.keys() == {"paid_usd", "ids"}


def _subrun_spends(connection: Connection, run: Any, observed: Json) -> dict[str, Spend]:
    ids = {one for value in observed.values() if is_subrun_record(value) for one in value["ids"]}
    if run.status != Status.DONE:  # Runs are recorded once they have all ended, but each names what started it.
        later = select(_RUN.id).where(_RUN.created_at >= run.created_at)
        ids.update(connection.scalars(later.where(type_coerce(_RUN.origin, Text).contains(run.id))))
    return dict(spend_of(connection, ids))


def _exchanges(connection: Connection, condition: ColumnElement[bool], later: Database | None) -> list[Exchange]:
    own, call = exchanges.c, calls.c
    as_stored = (
        *own["id", "run_id", "step", "detail", "call_id"],
        *call["model", "hints", "input_tokens", "cached_tokens", "output_tokens", "sent_at"],
        *call["wire", "endpoint", "api_version"],
    )
    others = (*call["request", "response", "cost", "discount", "ended_at"], call.run_id.label("buyer"), own.outcome)
    query = select(*as_stored, *others, (call.key != own.key).label("replaced")).join_from(exchanges, calls)
    rows = connection.execute(query.where(condition).order_by(own.position)).all()
    fields, names = [column.name for column in as_stored], [row.request for row in rows]

    text_of = _read_when_asked(later, names) if later else blobs.Texts(connection, names).whole
    return [
        Exchange(
            **dict(zip(fields, row, strict=False)),
            outcome=Outcome(row.outcome),
            reused=row.buyer != row.run_id,
            replaced=row.replaced,
            bought_for_usd=row.cost,
            full_cost_usd=at_list_price(row.cost, row.discount),
            seconds=row.ended_at and (row.ended_at - row.sent_at).total_seconds(),
            response_text=row.response,
            _request_text=partial(text_of, row.request),
        )
        for row in rows
    ]


def _read_when_asked(database: Database, names: list[str]) -> Callable[[str], str]:
    @cache
    def texts() -> blobs.Texts:
        with database.read() as connection:
            return blobs.Texts(connection, names)

    return lambda name: texts().whole(name)


def _attempts(connection: Connection, scope: str, run_id: str) -> list[Attempt]:
    used = select(exchanges.c.call_id).where(exchanges.c[scope] == run_id)
    query = select(calls).where(calls.c[scope] == run_id, calls.c.id.not_in(used)).order_by(calls.c.sent_at)
    rows = connection.execute(query).all()
    alive = owners.living(connection, (row.owner_id for row in rows))

    def state_of(row: Any) -> CallState:
        is_lost = row.state == CallState.IN_FLIGHT and row.owner_id not in alive and not member_of(connection, row.id)
        return CallState.LOST if is_lost else CallState(row.state)

    return [Attempt(row.step, row.model, state_of(row), row.error, row.cost, row.worst_case) for row in rows]


@dataclass(frozen=True)
class RunSummary:
    """A run as a list shows it."""

    run: RunInfo
    workflow: str
    spend: Spend
    """What this run paid, over all the commands that worked on it."""

    @property
    def cost_usd(self) -> Decimal | None:
        return self.spend.cost


@dataclass(frozen=True)
class RunList:
    """One page of the runs that match a search."""

    runs: list[RunSummary]
    total: int
    """How many match, on all pages."""
    workflows: list[str]


@dataclass(frozen=True)
class RunSubject:
    """What a run worked on."""

    id: str
    label: str
    source_id: str | None
    replicate: int
    branch_exchange_id: str | None
    subject: Json
    origin: Json
    input: Any


def subjects_of(connection: Connection, run_ids: Iterable[str], *, inputs_for: str) -> list[RunSubject]:
    """An input can be long, so it is read only for the runs of the task `inputs_for`."""
    rows = list(rows_with(connection, select(*_RUN[*RunSubject.__annotations__, "task"]), _RUN.id, run_ids))
    texts = blobs.Texts(connection, (row.input for row in rows if row.task == inputs_for))
    return [
        replace(RunSubject(*row[:-1]), input=json.loads(texts.whole(row.input)) if row.task == inputs_for else None)
        for row in rows
    ]


def recent(connection: Connection, status: Status | None, limit: int | None) -> list[RunSummary]:
    return _newest(connection, _with_status(connection, status).limit(limit))


def search(
    connection: Connection,
    text: str,
    status: Status | None,
    workflow: str | None,
    *,
    offset: int,
    limit: int,
    in_title: Collection[Callable[[str], ColumnElement[bool]]],
) -> RunList:
    """Newest first. Each word of `text` must be in a run's label, error or input's title, or start its id."""
    query = _with_status(connection, status)
    for word in text.split():
        in_label, in_error = (column.icontains(word, autoescape=True) for column in (_RUN.label, _RUN.error))
        starts_id = _RUN.id.startswith(word.lower(), autoescape=True)
        query = query.where(or_(in_label, in_error, starts_id, *(has(word) for has in in_title)))
    if workflow:
        query = query.where(configs.c.workflow == workflow)
    return RunList(
        runs=_newest(connection, query.offset(offset).limit(limit)),
        total=connection.execute(select(func.count()).select_from(query.subquery())).scalar_one(),
        workflows=sorted(connection.execute(select(configs.c.workflow).distinct()).scalars()),
    )


def _with_status(connection: Connection, status: Status | None) -> Select[str, str]:
    query = select(_RUN.id, configs.c.workflow).join_from(tables.runs, configs).where(_RUN.parent_id.is_(None))
    if status not in {Status.RUNNING, Status.INTERRUPTED}:
        return query.where(_RUN.status == status) if status else query
    # Which of these two a run is depends on whether its owner lives.
    held = _RUN.id.in_([run.id for run in runs.find(connection, _RUN.status, [Status.RUNNING]) if run.status is status])
    return query.where(held if status is Status.RUNNING else held | (_RUN.status == status))


def _newest(connection: Connection, query: Select[str, str]) -> list[RunSummary]:
    workflows = {row.id: row.workflow for row in connection.execute(query.order_by(_RUN.created_at.desc()))}
    infos = {run.id: run for run in runs.find(connection, _RUN.id, workflows)}
    spends = spend_of(connection, workflows)
    return [RunSummary(infos[run_id], workflow, spends[run_id]) for run_id, workflow in workflows.items()]
