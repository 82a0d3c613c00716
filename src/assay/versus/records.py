"""Stored continuations and judgments, read back with the facts of their runs."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from sqlalchemy import Connection, Table, select

from assay.engine.journal.runs import load_configs
from assay.engine.journal.tables import calls, runs
from assay.engine.workflows.configs import Config
from assay.hashing import digest
from assay.llm.messages import Outcome
from assay.versus import tables
from assay.versus.judges.judge import own_choice
from assay.versus.judges.labels import Label


@dataclass(frozen=True, order=True)
class Side:
    """One text in a pair. The held-out text has replicate 0."""

    source_id: str
    replicate: int
    text_hash: str


@dataclass(frozen=True)
class Record:
    run_id: str
    essay_id: str
    prefix_label: str
    prefix_hash: str
    outcome: Outcome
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
class Completion(Record):
    source_id: str
    replicate: int
    request_hash: str
    text: str
    detail: str | None

    @cached_property
    def text_hash(self) -> str:
        return text_hash(self.text)


@dataclass(frozen=True)
class Judgment(Record):
    """One order of one pair."""

    dimension: str
    rubric_hash: str
    judge: str
    first: Side
    second: Side
    label: Label | None
    margin: float | None
    reasoning: str

    @property
    def winner(self) -> Side | None:
        return {"A": self.first, "B": self.second}.get(self.label.verdict) if self.label else None

    @property
    def own_choice(self) -> int:
        return own_choice(self.label, self.margin)


def text_hash(text: str) -> str:
    return digest(text)[:16]


def source_ids(connection: Connection) -> set[str]:
    return set(connection.execute(select(tables.texts.c.source_id).distinct()).scalars())


def completions(connection: Connection) -> list[Completion]:
    """All of them, oldest first."""
    return [
        Completion(
            **shared,
            source_id=row.source_id,
            replicate=row.replicate,
            request_hash=row.request_hash,
            text=row.text,
            detail=row.detail,
        )
        for row, shared in _with_runs(connection, tables.texts)
    ]


def judgments(connection: Connection) -> list[Judgment]:
    """All of them, oldest first."""
    return [
        Judgment(
            **shared,
            dimension=row.dimension,
            rubric_hash=row.rubric_hash,
            judge=row.judge,
            first=Side(row.first_source, row.first_replicate, row.first_text_hash),
            second=Side(row.second_source, row.second_replicate, row.second_text_hash),
            label=row.preference_label and Label(row.preference_label),
            margin=row.margin,
            reasoning=row.reasoning,
        )
        for row, shared in _with_runs(connection, tables.judgments)
    ]


def _with_runs(connection: Connection, table: Table) -> list[tuple[Any, dict[str, Any]]]:
    facts = (runs.c.config_hash, runs.c.trace_hash, runs.c.full_cost, runs.c.flaws, runs.c.branch_exchange_id)
    branch_model = (
        select(calls.c.model).where(calls.c.id == runs.c.branch_call_id).scalar_subquery().label("branch_model")
    )
    rows = connection.execute(select(table, *facts, branch_model).join_from(table, runs).order_by(table.c.serial)).all()
    known = load_configs(connection, (row.config_hash for row in rows))
    copied = [name for name in Record.__annotations__ if name not in {"outcome", "config"}]
    return [
        (
            row,
            {name: getattr(row, name) for name in copied}
            | {"outcome": Outcome(row.outcome), "config": known[row.config_hash]},
        )
        for row in rows
    ]
