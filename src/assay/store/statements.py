"""The few statements that differ between the two databases, those that every run executes, and reads by many keys."""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Float, Insert, Row, Select, Table, Update, literal_column
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from assay.store.sqlite import driver

_KEYS_PER_QUERY = 500
_SQLITE = sqlite.dialect(paramstyle="named")

Change = Insert | Update
Query = Select[*tuple[Any, ...]]


def rows_changed(connection: Connection, statement: Change, values: Mapping[str, Any]) -> int:
    """Execute a statement that is a constant of its module. On SQLite this is several times quicker than usual."""
    if connection.dialect.name != "sqlite":
        return connection.execute(statement, values).rowcount
    return _on_the_driver(connection, statement, values).rowcount


def first_row(connection: Connection, query: Query, values: Mapping[str, Any]) -> Any:
    """As `rows_changed`, for a query. None if it finds nothing."""
    if connection.dialect.name != "sqlite":
        return connection.execute(query, values).first()
    row = _on_the_driver(connection, query, values).fetchone()
    return row and _row_reader(query)(row)


def insert_new(connection: Connection, table: Table, row: Mapping[str, Any]) -> bool:
    """Insert unless a unique key is taken, and say whether it went in."""
    return rows_changed(connection, _insert_new(connection.dialect.name, table), row) > 0


def insert_all_new(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert those whose unique keys are not taken."""
    connection.execute(_insert_new(connection.dialect.name, table), rows)


def database_clock(connection: Connection) -> ColumnElement[float]:
    """Seconds since 1970 by the one clock that all machines share."""
    if connection.dialect.name == "sqlite":
        return literal_column("((julianday('now') - 2440587.5) * 86400)", Float)
    return literal_column("CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS float)", Float)


def rows_with(
    connection: Connection, query: Query, column: ColumnElement[Any], keys: Iterable[Any]
) -> Iterator[Row[*tuple[Any, ...]]]:
    """The rows of `query` whose `column` is among `keys`, however many those are."""
    wanted = list(dict.fromkeys(keys))
    for start in range(0, len(wanted), _KEYS_PER_QUERY):
        yield from connection.execute(query.where(column.in_(wanted[start : start + _KEYS_PER_QUERY]))).all()


@cache
def _insert_new(dialect: str, table: Table) -> Insert:
    if dialect == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table).on_conflict_do_nothing().execution_options(preserve_rowcount=True)


def _on_the_driver(connection: Connection, statement: Change | Query, values: Mapping[str, Any]) -> sqlite3.Cursor:
    sql, constants, encoders = _compiled(statement, tuple(values))
    parameters = {**constants, **values}
    for name, encode in encoders.items():
        parameters[name] = encode(parameters[name])
    try:
        return driver(connection).execute(sql, parameters)
    except sqlite3.Error as error:
        raise DBAPIError(sql, None, error) from error


@cache
def _compiled(statement: Change | Query, names: tuple[str, ...]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Its SQL, the values that it holds itself, and what converts each value whose type SQLite lacks."""
    compiled: Any = statement.compile(dialect=_SQLITE, column_keys=list(names))
    encoders = {name: bind.type.bind_processor(_SQLITE) for bind, name in compiled.bind_names.items()}
    constants = {name: value for name, value in compiled.params.items() if name not in names}
    return str(compiled), constants, {name: encode for name, encode in encoders.items() if encode}


@cache
def _row_reader(query: Query) -> Callable[[Sequence[Any]], Any]:
    row_type = namedtuple("row_type", query.selected_columns.keys())  # type: ignore[misc]
    decoders = [column.type.result_processor(_SQLITE, None) for column in query.selected_columns]
    return lambda row: row_type(*(decode(raw) if decode else raw for decode, raw in zip(decoders, row, strict=True)))
