"""The few statements that differ between the two databases, and reads by many keys."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Float, Insert, Row, Select, Table, literal_column

_KEYS_PER_QUERY = 500


def insert_new(connection: Connection, table: Table, row: Mapping[str, Any]) -> bool:
    """Insert unless a unique key is taken, and say whether it went in."""
    return connection.execute(_insert_new(connection.dialect.name, table), row).rowcount > 0


def insert_all_new(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert those whose unique keys are not taken."""
    connection.execute(_insert_new(connection.dialect.name, table), rows)


def database_clock(connection: Connection) -> ColumnElement[float]:
    """Seconds since 1970 by the one clock that all machines share."""
    if connection.dialect.name == "sqlite":
        return literal_column("((julianday('now') - 2440587.5) * 86400)", Float)
    return literal_column("CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS float)", Float)


def rows_with(
    connection: Connection, query: Select[*tuple[Any, ...]], column: ColumnElement[Any], keys: Iterable[Any]
) -> Iterator[Row[*tuple[Any, ...]]]:
    """The rows of `query` whose `column` is among `keys`, however many those are."""
    wanted = list(dict.fromkeys(keys))
    for start in range(0, len(wanted), _KEYS_PER_QUERY):
        yield from connection.execute(query.where(column.in_(wanted[start : start + _KEYS_PER_QUERY]))).all()


@cache
def _insert_new(dialect: str, table: Table) -> Insert:
    if dialect == "sqlite":
        from sqlalchemy.dialects import sqlite

        return sqlite.insert(table).on_conflict_do_nothing().execution_options(preserve_rowcount=True)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table).on_conflict_do_nothing().execution_options(preserve_rowcount=True)
