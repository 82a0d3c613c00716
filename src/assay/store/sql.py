"""SQL that behaves the same on SQLite and PostgreSQL: column types, and the few statements that differ.

The statements that every run executes go straight to SQLite's driver, which is several times quicker.
"""

import json
import sqlite3
from collections import namedtuple
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Dialect,
    Float,
    Insert,
    Integer,
    MetaData,
    Row,
    Select,
    Table,
    Text,
    TypeDecorator,
    Update,
    literal_column,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from assay.store.sqlite import driver
from assay.text import storable

metadata = MetaData(naming_convention={"ix": "ix_%(table_name)s_%(column_0_N_name)s"})

Serial = BigInteger().with_variant(Integer, "sqlite")

_KEYS_PER_QUERY = 500
_SQLITE = sqlite.dialect(paramstyle="named")

Change = Insert | Update
Query = Select[*tuple[Any, ...]]


class Prose(TypeDecorator[str]):
    """Text from outside, which may hold what a database refuses."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class JsonText(TypeDecorator[Any]):
    """JSON kept as text: PostgreSQL's own JSON types reject some strings that JSON allows."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


class Usd(TypeDecorator[Decimal]):
    """Dollars as whole trillionths, so that sums are exact in SQLite too."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> int | None:
        return None if value is None else round(value * 10**12)

    def process_result_value(self, value: Any, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value) / 10**12


class Moment(TypeDecorator[datetime]):
    """A time as seconds since 1970, which no time zone setting can shift."""

    impl = Float
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> float | None:
        return value.timestamp() if value else None

    def process_result_value(self, value: float | None, dialect: Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


def now() -> datetime:
    return datetime.now(UTC)


def rows_changed(connection: Connection, statement: Change, values: Mapping[str, Any]) -> int:
    """Execute a statement, which must be a constant of its module, as its compiled form is kept."""
    if connection.dialect.name != "sqlite":
        return connection.execute(statement, values).rowcount
    return _on_the_driver(connection, statement, values).rowcount


def first_row(connection: Connection, query: Query, values: Mapping[str, Any]) -> Any:
    """The first row of a query, or None. As for `rows_changed`, the query must be a constant."""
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
