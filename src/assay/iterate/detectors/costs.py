"""An exchange, or a whole run, that cost far more than others like it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from statistics import median

from sqlalchemy import Connection, select

from assay.engine.journal.runs import Status
from assay.engine.journal.tables import configs, runs
from assay.engine.journal.traces import Exchange
from assay.iterate.detectors.flags import Flag, Kind
from assay.iterate.specimens import Specimen, reply_text
from assay.iterate.wording import start_of
from assay.money import ZERO, dollars

_TIMES_THE_MEDIAN = 3
_FEWEST_PEERS = 2
_MOST_PEERS = 200


def costly_exchanges(specimen: Specimen) -> Iterator[Flag]:
    alike: dict[tuple[str, str], list[Exchange]] = defaultdict(list)
    for step, exchange in specimen.steps.items():
        if exchange.full_cost_usd and exchange.output_tokens:
            alike[re.sub(r"\d+", "", step), exchange.model].append(exchange)
    for group in alike.values():
        costs = [one.full_cost_usd or ZERO for one in group]
        for index, exchange in enumerate(group if len(group) > _FEWEST_PEERS else ()):
            if (times := _times(costs[index], costs[:index] + costs[index + 1 :])) > _TIMES_THE_MEDIAN:
                problem = f"It cost {dollars(costs[index])}, {times:.0f} times the median of {len(group) - 1} like it."
                yield Flag.on(exchange, Kind.COST_OUTLIER, problem, start_of(reply_text(exchange)))


def costly_run(connection: Connection, specimen: Specimen) -> Iterator[Flag]:
    """Against earlier runs with the same settings, each as a multiple of its forecast, since inputs differ in size."""
    run = specimen.trace.run
    if not (run.full_cost and specimen.steps):
        return
    costs = select(runs.c.full_cost, runs.c.forecast_cost, runs.c.trace_hash)
    earlier = (
        costs.join_from(runs, configs)
        .where(configs.c.settings_hash == specimen.trace.config.settings_hash, runs.c.status == Status.DONE)
        .where(runs.c.id != run.id, runs.c.created_at <= run.created_at, runs.c.full_cost > ZERO)
        .order_by(runs.c.created_at.desc())
        .limit(_MOST_PEERS)
    )
    _, forecast, replies = connection.execute(costs.where(runs.c.id == run.id)).one()
    # A run that reused all of another's replies is no second case.
    others = {row.trace_hash: row for row in connection.execute(earlier) if row.trace_hash != replies}
    peers = [cost / (own or 1) for cost, own, _ in others.values() if bool(own) == bool(forecast)]
    if len(peers) >= _FEWEST_PEERS and (times := _times(run.full_cost / (forecast or 1), peers)) > _TIMES_THE_MEDIAN:
        dearest = max(specimen.steps.values(), key=lambda exchange: exchange.full_cost_usd or ZERO)
        problem = f"The run cost {dollars(run.full_cost)}, {times:.0f} times what {len(peers)} earlier ones suggest."
        yield Flag.on(dearest, Kind.COST_OUTLIER, problem, start_of(reply_text(dearest)))


def _times(value: Decimal, peers: Sequence[Decimal]) -> Decimal:
    return value / median(peers)
