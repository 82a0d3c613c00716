"""Stored continuations and judgments, read back with the facts of their runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection, Table, insert, select

from assay.engine.journal.list_prices import full_costs
from assay.engine.journal.runs import load_configs
from assay.engine.journal.tables import calls, runs
from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.hashing import digest
from assay.llm.messages import Json, Outcome
from assay.versus import tables
from assay.versus.judges.judge import BothOrders, Verdict

FIRST_SIDE = ("first_source", "first_replicate", "first_text_hash")
SECOND_SIDE = ("second_source", "second_replicate", "second_text_hash")
VERDICT = {"label": "preference_label", "margin": "margin", "reasoning": "reasoning", "outcome": "outcome"}
"""The column for each field of a verdict."""


@dataclass(frozen=True, order=True)
class Side:
    """One text in a pair. The held-out text has replicate 0."""

    source_id: str
    replicate: int
    text_hash: str

    def __str__(self) -> str:
        return f"{self.source_id} #{self.replicate}" if self.replicate > 1 else self.source_id


@dataclass(frozen=True)
class StoredResult:
    run_id: str
    essay_id: str
    prefix_label: str
    prefix_hash: str
    config: Config
    trace_hash: str
    full_cost: Decimal | None
    flaws: int
    branch_exchange_id: str | None
    branch_model: str | None
    """The model that its fork was sent to."""

    @property
    def cut_key(self) -> tuple[str, str]:
        return self.prefix_label, self.prefix_hash


@dataclass(frozen=True)
class Completion(StoredResult):
    source_id: str
    replicate: int
    request_hash: str
    text: str
    outcome: Outcome
    detail: str | None

    @cached_property
    def text_hash(self) -> str:
        return text_hash(self.text)


class Showing(NamedTuple):
    """One order of a pair, and the judge's verdict on it."""

    first: Side
    second: Side
    verdict: Verdict

    @property
    def winner(self) -> Side | None:
        label = self.verdict.label
        return {"A": self.first, "B": self.second}.get(label.verdict) if label else None


@dataclass(frozen=True)
class Judgment(StoredResult):
    """One judge's run on one pair. It was shown `first` and `second` in that order, and then swapped."""

    dimension: str
    rubric_hash: str
    judge: str
    first: Side
    second: Side
    verdicts: BothOrders

    @property
    def showings(self) -> tuple[Showing, Showing]:
        shown, swapped = self.verdicts
        return Showing(self.first, self.second, shown), Showing(self.second, self.first, swapped)


def text_hash(text: str) -> str:
    return digest(text)[:16]


def source_ids(connection: Connection) -> set[str]:
    return set(connection.execute(select(tables.texts.c.source_id).distinct()).scalars())


_Record = TypeVar("_Record", Completion, Judgment)


def completions(connection: Connection) -> list[Completion]:
    """All of them, oldest first."""
    return [Completion(outcome=Outcome(row.pop("outcome")), **row) for row in _with_runs(connection, tables.texts)]


def judgments(connection: Connection) -> list[Judgment]:
    """All of them, oldest first."""
    rows_of_run = defaultdict(list)
    for row in _with_runs(connection, tables.judgments):
        rows_of_run[row["run_id"]].append(row)
    return [_judgment(shown, swapped) for shown, swapped in rows_of_run.values()]


def _judgment(shown: Json, swapped: Json) -> Judgment:
    """From the rows of its two orders, which differ only in their sides and their verdicts."""
    first, second = (Side(*map(shown.pop, columns)) for columns in (FIRST_SIDE, SECOND_SIDE))
    one, other = (Verdict(**{name: row.pop(column) for name, column in VERDICT.items()}) for row in (shown, swapped))
    return Judgment(**shown, first=first, second=second, verdicts=(one, other))


def with_full_costs(connection: Connection, lab: Lab, found: Sequence[_Record]) -> list[_Record]:
    """Those that were bought at an unknown price are priced as their model is now."""
    costs = full_costs(connection, lab.catalog, ((one.run_id, None) for one in found if one.full_cost is None))
    return [replace(one, full_cost=costs[one.run_id]) if one.run_id in costs else one for one in found]


def _with_runs(connection: Connection, table: Table) -> Iterator[Json]:
    facts = (runs.c.config_hash.label("config"), runs.c.trace_hash, runs.c.full_cost, runs.c.flaws)
    model = select(calls.c.model).where(calls.c.id == runs.c.branch_call_id).scalar_subquery().label("branch_model")
    own = (column for column in table.c if column.name != "serial")
    query = select(*own, *facts, runs.c.branch_exchange_id, model).join_from(table, runs).order_by(table.c.serial)
    rows = connection.execute(query).all()
    configs = load_configs(connection, (row.config for row in rows))
    return (row._asdict() | {"config": configs[row.config]} for row in rows)


def remember_variants(lab: Lab, variants: Iterable[tuple[str, str, bool]]) -> None:
    """Stores names for source ids. Each variant is its source id, its name, and whether it is the baseline."""
    rows = [{"source_id": source, "name": name, "is_baseline": is_baseline} for source, name, is_baseline in variants]
    with lab.database.transaction() as connection:
        connection.execute(insert(tables.variant_names), rows)
