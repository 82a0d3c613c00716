"""Plans and draws the samples of a fork. This adds calls and forks to the store, and changes no run."""

import asyncio
import json
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial

from sqlalchemy import Connection, select

from assay import limits
from assay.engine.journal import owners, runs
from assay.engine.journal.calls import Call, CallSpec, CallState, read
from assay.engine.journal.tables import calls
from assay.engine.lab import Lab, Session
from assay.engine.spending.budget import Dollars
from assay.engine.spending.spend import Spend
from assay.engine.subruns import SubRuns
from assay.errors import AssayError, UsageError
from assay.forks.overrides import Overrides
from assay.forks.records import Fork, Original, add_fork, find_original, forks, load_forks
from assay.forks.requests import CARRIED_FIELDS, Rewritten, rewrite, variant_id
from assay.hashing import digest
from assay.llm.messages import Json, Outcome, Wire
from assay.llm.wire import hints_of, read_request
from assay.money import ZERO
from assay.store import blobs

_WRITTEN_BY_ASSAY = {
    *CARRIED_FIELDS,
    *("response_format", "text", "logprobs", "top_logprobs", "store", "include", "prompt_cache_options"),
    *("provider", "plugins"),
}
"""The fields that a request and its model's settings become, in every format."""


@dataclass(frozen=True)
class FiringPlan:
    """Which samples of a fork are stored already, and which are still to draw."""

    original: Original
    rewritten: Rewritten
    stored: list[Fork]
    """Samples that need no new request."""
    todo: list[int]
    """The numbers of the samples to draw."""
    retry_failed: bool

    @property
    def sample_cost_usd(self) -> Decimal | None:
        return self.original.sample_cost(self.rewritten.sent)

    @property
    def estimate_usd(self) -> Decimal | None:
        each = self.sample_cost_usd
        return ZERO if not self.todo else None if each is None else each * len(self.todo)


@dataclass(frozen=True)
class Firing:
    """A plan, with the samples that were drawn for it and what they cost."""

    plan: FiringPlan
    fresh: list[Fork] = field(default_factory=list)
    spend: Spend = field(default_factory=Spend)
    stopped_by: AssayError | None = None

    @property
    def forks(self) -> list[Fork]:
        return sorted(self.plan.stored + self.fresh, key=lambda fork: fork.sample)

    @property
    def cost_usd(self) -> Decimal | None:
        return self.spend.cost


def plan_firing(
    lab: Lab,
    exchange_id: str,
    overrides: Overrides | None = None,
    *,
    samples: int = 1,
    limit: int | None = None,
    retry_failed: bool = False,
) -> FiringPlan:
    """What it takes to have this many samples of these overrides. This sends nothing."""
    if not 1 <= samples <= limits.REPLICATES:
        raise UsageError(f"There must be from 1 to {limits.REPLICATES:,} samples, not {samples:,}.")
    base = find_original(lab, exchange_id)
    rewritten = rewrite(lab, base, overrides or Overrides())
    with lab.database.read() as connection:
        task, subject = runs.task_of(connection, base.exchange.run_id)
        if task:
            task.check_fork(connection, subject, base.request, rewritten.sent.request)
        rewritten = _as_fired_before(connection, base.exchange.id, rewritten)
        of_variant = (forks.c.exchange_id == base.exchange.id) & (forks.c.variant == rewritten.variant)
        newest = {fork.sample: fork for fork in load_forks(connection, of_variant) if fork.reply}
    stands = {n: fork for n, fork in newest.items() if fork.outcome is Outcome.COMPLETE or not retry_failed}
    numbers = range(1, samples + 1)
    todo = [number for number in numbers if number not in stands]
    return FiringPlan(base, rewritten, [stands[n] for n in numbers if n in stands], todo[:limit], retry_failed)


async def fire(
    lab: Lab, plan: FiringPlan, *, max_cost: Dollars | None = None, concurrency: int | None = None
) -> Firing:
    """Draws the plan's samples."""
    async with lab.session(max_cost=max_cost, concurrency=concurrency) as session:
        return await fire_in(session, plan)


async def fire_in(session: Session, plan: FiringPlan) -> Firing:
    """As `fire`, under the cap of a session that is already open."""
    spend = session.dispatcher.spend = Spend()
    drawn = await draw(session, plan)
    await session.dispatcher.drain()
    return Firing(plan, drawn, spend, session.stopped_by)


async def draw(session: Session | SubRuns, plan: FiringPlan) -> list[Fork]:
    """Draws the samples still to do, at the session's expense. If the session stops, some are missing."""
    drawn = await asyncio.gather(*(_draw(session, plan, number) for number in plan.todo))
    return [fork for fork in drawn if fork]


def samples_in_flight(lab: Lab, original: Original) -> int:
    """How many samples of this exchange some living command is waiting for."""
    exchange, call = original.exchange, calls.c
    # A reply is committed a moment before its fork is.
    is_unstored = call.state.in_([CallState.IN_FLIGHT, CallState.ANSWERED]) & call.id.not_in(select(forks.c.call_id))
    waiting = (call.run_id.is_(None), call.step == exchange.step, is_unstored)
    with lab.database.read() as connection:
        rows = connection.execute(
            select(*call["key", "owner_id", "endpoint", "api_version", "request"]).where(*waiting)
        ).all()
        alive = owners.living(connection, (row.owner_id for row in rows))
        sent = {(row.endpoint, row.api_version, row.request) for row in rows}
        ids = {variant_id(to, version, json.loads(blobs.get(connection, body))) for to, version, body in sent}
    keys = {_sample_key(exchange.id, one, number) for one in ids for number in range(1, limits.REPLICATES + 1)}
    return sum(row.key in keys and row.owner_id in alive for row in rows)


def _sample_key(exchange_id: str, variant: str, number: int) -> str:
    """No run can ask for this key, so a sample is never the recorded reply, and never becomes one."""
    return digest("fork", exchange_id, variant, number)


async def _draw(session: Session | SubRuns, plan: FiringPlan, number: int) -> Fork | None:
    exchange, rewritten = plan.original.exchange, plan.rewritten
    key = _sample_key(exchange.id, rewritten.variant, number)

    def assess(call: Call) -> tuple[Outcome, str | None]:
        if call.state is not CallState.ANSWERED:
            return Outcome.ERROR, call.error
        reading = read(rewritten.sent, call, lambda reply: reply)
        return reading.outcome, reading.detail

    spec = CallSpec(rewritten.sent, key, exchange.step, run_id=None, root_id=None)
    call = await session.call(
        spec, (lambda call: assess(call)[0] is not Outcome.COMPLETE) if plan.retry_failed else None
    )
    if call is None:
        return None
    outcome, detail = assess(call)
    variant: Json = {
        "variant": rewritten.variant,
        "overrides": rewritten.overrides.values,
        "dropped": rewritten.dropped,
    }
    store = partial(
        add_fork, call=call, exchange_id=exchange.id, sample=number, outcome=outcome, detail=detail, **variant
    )
    return await session.lab.database.write(store)


def _as_fired_before(connection: Connection, exchange_id: str, rewritten: Rewritten) -> Rewritten:
    """With the id of a stored variant that asked the same thing, though an upgrade has changed how that is written."""
    sent, overrides = rewritten.sent, json.dumps(rewritten.overrides.values)
    columns = (forks.c.variant, forks.c.overrides, calls.c.wire, calls.c.request, calls.c.hints)
    alike = (forks.c.exchange_id == exchange_id) & (calls.c.endpoint == sent.target.provider.endpoint)
    query = select(*columns).join_from(forks, calls).where(alike, forks.c.outcome != Outcome.ERROR)
    rows = {row.variant: row for row in connection.execute(query)}
    if rewritten.variant in rows:
        return rewritten
    meant = _meaning(sent.wire, sent.body, hints_of(sent.request, sent.target))
    for row in (row for row in rows.values() if json.dumps(row.overrides) == overrides):
        if _meaning(row.wire, json.loads(blobs.get(connection, row.request)), row.hints) == meant:
            return replace(rewritten, variant=row.variant)
    return rewritten


def _meaning(wire: Wire, body: Json, hints: Json) -> tuple[object, ...]:
    """The parts of a request that can differ under equal overrides, because they come from assay.toml."""
    recorded = read_request(wire, body, hints)
    settings = dict(recorded.settings) | ({} if recorded.chose_max_tokens else {"max_tokens": None})
    return body["model"], settings, {name: body[name] for name in body.keys() - _WRITTEN_BY_ASSAY}
