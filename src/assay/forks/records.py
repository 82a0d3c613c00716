"""Originals and their forks, as they are stored. A fork's request, reply and cost are in its call in the journal."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations
from statistics import fmean
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, ForeignKey, Integer, Row, Table, Text, select

from assay.config import Sampling
from assay.engine.journal import runs, tables, traces
from assay.engine.journal.calls import Call
from assay.engine.journal.runs import RunInfo
from assay.engine.journal.tables import calls
from assay.engine.journal.traces import Exchange, Trace, starting_with
from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.errors import UsageError, expand_id
from assay.forks.differences import distance
from assay.hashing import digest
from assay.llm.messages import Json, Outcome, Reply, Request, ToolCall, Usage, tokens_in
from assay.llm.models import Model
from assay.llm.wire import RecordedRequest, WireRequest, kept_by_the_provider, read_reply, read_request
from assay.money import total
from assay.store import blobs
from assay.store.sql import JsonText, Moment, Prose, insert_new, metadata, now, rows_with

forks = Table(
    "forks",
    metadata,
    Column("id", Text, primary_key=True),
    Column("exchange_id", Text, ForeignKey("exchanges.id"), nullable=False, index=True),
    Column("variant", Text, nullable=False),
    Column("overrides", JsonText, nullable=False),
    Column("dropped", JsonText, nullable=False),
    Column("sample", Integer, nullable=False),
    Column("call_id", Text, ForeignKey("calls.id"), nullable=False),
    Column("outcome", Text, nullable=False),
    Column("detail", Prose),
    Column("created_at", Moment, nullable=False),
)

_CHARACTERS_PER_TOKEN = 4
_STORED_FIELDS = ("id", "exchange_id", "call_id", "variant", "overrides", "dropped", "sample", "model", "detail")


@dataclass(frozen=True)
class Original:
    """The recorded exchange that a fork starts from."""

    exchange: Exchange
    recorded: RecordedRequest
    config: Config
    """The configuration of its run."""
    can_continue: bool

    @property
    def request(self) -> Request:
        return self.recorded.request

    @property
    def settings(self) -> Sampling:
        return self.recorded.settings

    @property
    def model(self) -> str:
        """The model's name without its settings, since the body has those."""
        return Model(self.exchange.model).name

    @property
    def text(self) -> str:
        return self.exchange.reply.text if self.exchange.reply else ""

    @property
    def kept_by_the_provider(self) -> str | None:
        return kept_by_the_provider(self.exchange.request)

    def check_is_a_conversation(self) -> None:
        if self.exchange.wire == "embeddings":
            raise UsageError(f"{self.exchange.id[:8]} asked for embeddings, which cannot be forked.")

    def sample_cost(self, sent: WireRequest) -> Decimal | None:
        """Estimated from the original's token counts, with nothing read from a cache."""
        exchange, target = self.exchange, sent.target
        density = (
            exchange.input_tokens / len(exchange.request_text) if exchange.input_tokens else 1 / _CHARACTERS_PER_TOKEN
        )
        written = exchange.output_tokens or tokens_in(self.request.words)
        usage = Usage(uncached=round(len(sent.text) * density), output=min(written, target.max_tokens(sent.request)))
        return target.price.cost(usage) if target.price else None


def find_original(lab: Lab, exchange_id: str) -> Original:
    """Finds an exchange by its id, or by that of a run which has only one."""
    with lab.database.read() as connection:
        if len(exchange_id) >= 8 and (fork_ids := starting_with(connection, forks.c.id, exchange_id.lower())):
            forked = connection.execute(select(forks.c.exchange_id).where(forks.c.id == fork_ids[0])).scalar_one()
            raise UsageError(f"{exchange_id} is a fork. Name the exchange that it is a fork of: {forked[:8]}.")
        trace = traces.load(connection, traces.locate(connection, exchange_id))
    if len(trace.exchanges) != 1:
        choices = "".join(f"\n  {one.id[:8]}  {one.step}" for one in trace.exchanges[:20]) or " It has none."
        raise UsageError(f"{exchange_id} is a run. Name one of its exchanges.{choices}")
    [exchange] = trace.exchanges
    recorded = read_request(exchange.wire, exchange.request, exchange.hints)
    return Original(exchange, recorded, trace.config, trace.can_go_on)


@dataclass(frozen=True)
class Fork:
    """One sample of one variant."""

    id: str
    exchange_id: str
    call_id: str
    variant: str
    overrides: Json
    dropped: list[str]
    sample: int
    model: str
    outcome: Outcome
    detail: str | None
    reply: Reply | None
    cost_usd: Decimal | None

    @property
    def author(self) -> str:
        return "by hand" if self.reply and self.reply.by_hand else self.model

    @property
    def text(self) -> str:
        return self.reply.text if self.reply else ""

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Stored, and never executed."""
        return self.reply.tool_calls if self.reply else []


@dataclass(frozen=True)
class Variant:
    """The samples of one set of overrides."""

    id: str
    overrides: Json
    forks: list[Fork]
    """Oldest first, with failed and retried samples."""
    cost_usd: Decimal | None
    spread: float | None
    """How much its complete samples differ from each other, from 0 to 1."""
    from_original: float | None


def variants(lab: Lab, exchange_id: str) -> list[Variant]:
    """An exchange's forks, grouped by their overrides."""
    base = find_original(lab, exchange_id)
    grouped = defaultdict(list)
    with lab.database.read() as connection:
        for fork in load_forks(connection, forks.c.exchange_id == base.exchange.id):
            grouped[fork.variant].append(fork)
    found = []
    for variant, group in grouped.items():
        replies = [fork.reply for fork in group if fork.reply and fork.outcome is Outcome.COMPLETE]
        among = [distance(one, other) for one, other in combinations(replies, 2)]
        apart = [distance(base.exchange.reply, reply) for reply in replies if base.exchange.reply]
        cost = total(fork.cost_usd for fork in group)
        spread, from_original = (fmean(distances) if distances else None for distances in (among, apart))
        found.append(Variant(variant, group[0].overrides, group, cost, spread, from_original))
    return found


@dataclass(frozen=True)
class Offshoots:
    """What was made from a run since it ended."""

    retry: RunInfo | None
    """The newest attempt at the same job, if that is another run."""
    samples: list[tuple[Exchange, int]]
    """Each exchange that was forked, and how many samples it has."""
    branches: list[RunInfo]


def offshoots_of(lab: Lab, trace: Trace) -> Offshoots:
    ids = [exchange.id for exchange in trace.exchanges]
    with lab.database.read() as connection:
        drawn = Counter(
            row.exchange_id for row in rows_with(connection, select(forks.c.exchange_id), forks.c.exchange_id, ids)
        )
        # Only an exchange with a fork can have a branch, so most runs need no search for one.
        branches = runs.find(connection, tables.runs.c.branch_exchange_id, drawn)
        newest = runs.newest(connection, [trace.run.key]).get(trace.run.key)
    return Offshoots(
        newest if newest and newest.attempt > trace.run.attempt else None,
        [(exchange, drawn[exchange.id]) for exchange in trace.exchanges if exchange.id in drawn],
        [run for run in branches if run.parent_id is None],
    )


def find_fork(connection: Connection, fork_id: str) -> Fork:
    if not (matches := starting_with(connection, forks.c.id, fork_id.lower())):
        raise UsageError(
            f"No fork has the id '{fork_id}'. See `assay fork list EXCHANGE`; an exchange's own id needs --reply."
        )
    return load_forks(connection, forks.c.id == expand_id("fork", fork_id.lower(), matches))[0]


def add_fork(connection: Connection, call: Call, **columns: Any) -> Fork:
    """Stores a fork. Its id follows from its call's, so two commands that share a call store one."""
    fork_id = digest("fork", call.id)
    insert_new(connection, forks, {"id": fork_id, "call_id": call.id, "created_at": now(), **columns})
    return load_forks(connection, forks.c.id == fork_id)[0]


def load_forks(connection: Connection, condition: ColumnElement[bool]) -> list[Fork]:
    query = (
        select(forks, calls.c.model, calls.c.wire, calls.c.response, calls.c.cost, calls.c.request)
        .join_from(forks, calls)
        .where(condition)
        .order_by(forks.c.created_at)
    )
    return [
        Fork(
            **{name: getattr(row, name) for name in _STORED_FIELDS},
            outcome=Outcome(row.outcome),
            reply=_reply_in(connection, row),
            cost_usd=row.cost,
        )
        for row in connection.execute(query).all()
    ]


def _reply_in(connection: Connection, row: Row[Any]) -> Reply | None:
    if row.outcome == Outcome.ERROR:
        return None
    return read_reply(row.wire, json.loads(blobs.get(connection, row.request)), row.response)
