"""What a plan should cost.

A workflow's forecast is priced, then scaled by how past runs with the same settings compared with
their own forecasts. With no forecast, or if those runs were made before their model had a price, their
mean serves. With neither a forecast nor a past run, there is no estimate.

Steps that variants in one plan will share count once, but replies that will turn out to
be in the journal already are not taken off. Nor is what the prompt cache will save.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple, Protocol, runtime_checkable

from sqlalchemy import Connection, func, select

from assay.engine.journal.calls import CALL_COLUMNS, call_from
from assay.engine.journal.list_prices import full_costs
from assay.engine.journal.tables import calls, configs, exchanges, runs
from assay.engine.workflows.jobs import Branch, Job, Planned, input_of
from assay.engine.workflows.workflow import Forecast, Resources
from assay.llm.messages import Usage, word_weight
from assay.llm.models import Catalog
from assay.money import ZERO, total
from assay.store import blobs
from assay.store.sql import rows_with
from assay.text import split_words

_TYPICAL_THINKING_TOKENS = 2_000
_RECENT_RUNS = 200
_FORECASTS_KEPT = 1_000


@dataclass(frozen=True)
class Estimate:
    """What some work should cost. `usd` is None if any part of it is unknown."""

    usd: Decimal | None
    past_runs: int = 0
    at_least: Decimal = ZERO
    """The part that is known, when the whole is not."""

    @classmethod
    def of(cls, usd: Decimal | None) -> "Estimate":
        return cls(usd, at_least=usd or ZERO)

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(total([self.usd, other.usd]), self.past_runs + other.past_runs, self.at_least + other.at_least)

    def times(self, n: int) -> "Estimate":
        return Estimate((self.usd and self.usd * n) if n else ZERO, self.past_runs, self.at_least * n)


@runtime_checkable
class ReadsSnapshot(Protocol):
    """A workflow whose requests grow with the snapshot that its job is pinned to, which its input does not show."""

    def words_in_snapshot(self, lab: Resources, workspace: str, snapshot: str) -> int:
        """How much of it is in each request that is forecast as `reads_snapshot`."""


class _Past(NamedTuple):
    """Totals over the recent runs with some settings."""

    runs: int
    cost: Decimal
    forecast: Decimal
    cost_of_forecast: Decimal
    """What those runs cost that had a forecast."""


class _Priced(NamedTuple):
    """One run's forecast: the cost and the `shared_as` of each request, and their total."""

    costs: list[Decimal | None]
    shared_as: list[str | None]
    whole: Decimal | None


def with_forecasts(todo: Iterable[Planned], lab: Resources) -> Iterator[Planned]:
    """Each run with the size and the cost of its forecast, and the share of it that no earlier run will pay."""
    counted: set[tuple[str, int, str | None]] = set()
    priced: dict[tuple[str, str], _Priced | None] = {}  # Replicates have one forecast.
    snapshot_words: dict[str, int] = {}  # By configuration, whose hash covers the snapshot.
    for planned in todo:
        if planned.forecast_calls is not None:
            yield planned
            continue
        given = blobs.name_of(planned.input_json)
        if (work := (planned.config.hash, given)) not in priced:
            if len(priced) == _FORECASTS_KEPT:
                priced.clear()
            if planned.config.hash not in snapshot_words:
                snapshot_words[planned.config.hash] = _words_in_snapshot(planned.job, lab)
            priced[work] = _priced(planned, lab.catalog, snapshot_words[planned.config.hash])
        if (forecast := priced[work]) is None:
            yield planned
            continue
        keys = [(given, planned.job.replicate, name) for name in forecast.shared_as]
        unshared = planned.unshared
        if forecast.whole and not counted.isdisjoint(keys):
            own = (cost for cost, key in zip(forecast.costs, keys, strict=True) if cost and key not in counted)
            unshared = sum(own, ZERO) / forecast.whole
        counted.update(key for key in keys if key[-1])
        yield replace(planned, forecast_calls=len(keys), forecast_cost=forecast.whole, unshared=unshared)


def estimate(connection: Connection, catalog: Catalog, todo: Sequence[Planned]) -> Estimate:
    pasts = {name: _past(connection, catalog, name) for name in {planned.config.settings_hash for planned in todo}}
    paid_so_far = select(calls.c.root_id, func.sum(calls.c.cost).label("paid")).group_by(calls.c.root_id)
    paid = {
        row.root_id: row.paid for row in rows_with(connection, paid_so_far, calls.c.root_id, (p.run_id for p in todo))
    }
    costs = []
    for planned in todo:
        cost = _rest_of_parent(connection, planned.job.branch) if planned.job.branch else None
        cost = _expected(planned, pasts[planned.config.settings_hash]) if cost is None else cost
        costs.append(cost and max(ZERO, cost * planned.unshared - (paid.get(planned.run_id) or ZERO)))
    return Estimate(total(costs), sum(past.runs for past in pasts.values()), sum(filter(None, costs), ZERO))


def _rest_of_parent(connection: Connection, branch: Branch) -> Decimal | None:
    """What the parent's steps after the fork cost, if it ran to its end."""
    query = select(exchanges.c.root_id, exchanges.c.position, runs.c.status).join(
        runs, runs.c.id == exchanges.c.root_id
    )
    fork = connection.execute(query.where(exchanges.c.id == branch.exchange_id)).one()
    later = (exchanges.c.root_id == fork.root_id) & (exchanges.c.position > fork.position)
    rows = connection.execute(select(*CALL_COLUMNS).join_from(exchanges, calls).where(later)).all()
    return total(call_from(row).full_cost for row in rows) if fork.status == "done" else None


def _words_in_snapshot(job: Job, lab: Resources) -> int:
    if job.workspace and job.snapshot and isinstance(job.workflow, ReadsSnapshot):
        return job.workflow.words_in_snapshot(lab, job.workspace, job.snapshot)
    return 0


def _priced(planned: Planned, catalog: Catalog, snapshot_words: int) -> _Priced | None:
    if (forecast := planned.job.workflow.forecast(input_of(planned.job))) is None:
        return None
    costs = [
        _price(replace(one, words_in=one.words_in + snapshot_words) if one.reads_snapshot else one, catalog)
        for one in _in_english_words(forecast, planned.input_json)
    ]
    return _Priced(costs, [request.shared_as for request in forecast], total(costs))


def _in_english_words(forecast: Sequence[Forecast], input_json: str) -> Sequence[Forecast]:
    """The forecast in English words that take as many tokens as it will in the input's language.

    Each reply is taken to be in that language, and so is as much of a request as the input could fill.
    """
    given = json.dumps(json.loads(input_json), ensure_ascii=False) if "\\u" in input_json else ""
    if (more := word_weight(given) - 1) == 0:
        return forecast
    words = sum(not word.isascii() for word in split_words(given))
    return [
        replace(
            one,
            words_in=one.words_in + round(more * min(one.words_in, words)),
            words_out=one.words_out + round(more * one.words_out),
        )
        for one in forecast
    ]


def _price(request: Forecast, catalog: Catalog) -> Decimal | None:
    target = catalog.resolve(request.model)
    written = target.tokens_in(request.words_out) + (_TYPICAL_THINKING_TOKENS if target.thinks else 0)
    usage = Usage(
        uncached=target.tokens_in(request.words_in), output=min(written, target.settings.max_tokens or written)
    )
    return target.price.cost(usage) if target.price else None


def _past(connection: Connection, catalog: Catalog, settings_hash: str) -> _Past:
    query = (
        select(runs.c.id, runs.c.full_cost, runs.c.forecast_cost)
        .join_from(runs, configs)
        .where(configs.c.settings_hash == settings_hash, runs.c.status == "done")
        .where(runs.c.branch_exchange_id.is_(None))
        .order_by(runs.c.created_at.desc())
        .limit(_RECENT_RUNS)
    )
    rows = connection.execute(query).all()
    priced = full_costs(connection, catalog, ((row.id, row.full_cost) for row in rows))
    costs = {run: cost for run, cost in priced.items() if cost is not None}
    compared = [row for row in rows if row.forecast_cost and row.id in costs]
    return _Past(
        runs=len(costs),
        cost=sum(costs.values(), ZERO),
        forecast=sum((row.forecast_cost for row in compared), ZERO),
        cost_of_forecast=sum((costs[row.id] for row in compared), ZERO),
    )


def _expected(planned: Planned, past: _Past) -> Decimal | None:
    if (forecast := planned.forecast_cost) is not None and past.forecast:
        return forecast * past.cost_of_forecast / past.forecast
    if forecast is not None and not past.cost:
        return forecast
    if past.runs:
        return past.cost / past.runs
    targets = planned.config.targets
    return ZERO if targets and all(target.embedded for target in targets) else None
