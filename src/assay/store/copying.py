"""Copies every row of one store into an empty PostgreSQL database.

The tables are read from the databases themselves, so none can be missed, and values pass as they are stored.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, MetaData, Row, Table, func, insert, literal, select

from assay.errors import StoreError, UsageError
from assay.store import migrations
from assay.store.database import Database

_ROWS_AT_ONCE = 500


class Destination(Database):
    """A database to copy into. It gets its tables in the transaction that fills them, so a failure leaves nothing."""

    def _migrate(self) -> None: ...


def copy_all(source: Connection, target: Connection, target_name: str) -> dict[str, int]:
    """Call inside the target's transaction. Returns each table's number of rows, all read back and compared."""
    _refuse_unless_empty(target, target_name)
    if migrations.is_outdated(target, target_name):
        migrations.upgrade(target)
    copies = {table.name: table for table in _tables(target)}
    quoted = map(target.dialect.identifier_preparer.format_table, copies.values())
    target.exec_driver_sql(f"LOCK TABLE {', '.join(quoted)} IN EXCLUSIVE MODE")
    _refuse_unless_empty(target, target_name)  # A command may have got in before the lock.

    counts = {}
    for table in _tables(source):
        if (copy := copies.get(table.name)) is None:
            raise UsageError(f"The store has a table that is not assay's, {table.name}, which would be left behind.")
        written = _Checksum()
        for rows in _read(source, table, table.c.keys()):
            target.execute(insert(copy), [row._asdict() for row in rows])
            written.add(rows)
        read_back = _Checksum()
        for rows in _read(target, copy, table.c.keys()):
            read_back.add(rows)
        if vars(read_back) != vars(written):
            raise StoreError(f"{table.name} reads back from {target_name} with other values. Is its encoding UTF8?")
        if (serial := copy.autoincrement_column) is not None:
            target.execute(select(func.setval(func.pg_get_serial_sequence(copy.name, serial.name), func.max(serial))))
        counts[table.name] = written.rows
    return counts


class _Checksum:
    """A sum of rows' hashes, which is the same whatever order they come in."""

    def __init__(self) -> None:
        self.rows = self.total = 0

    def add(self, rows: Sequence[Row[Any]]) -> None:
        self.rows += len(rows)
        self.total += sum(int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest()) for row in rows)


def _tables(connection: Connection) -> list[Table]:
    """The database's tables, each after those that it refers to."""
    found = MetaData()
    found.reflect(connection)
    return [table for table in found.sorted_tables if table.name != "assay_version"]


def _read(connection: Connection, table: Table, columns: list[str]) -> Iterator[Sequence[Row[Any]]]:
    query = select(*(table.c[name] for name in columns)).execution_options(yield_per=_ROWS_AT_ONCE)
    with connection.execute(query) as result:
        yield from result.partitions()


def _refuse_unless_empty(connection: Connection, name: str) -> None:
    for table in _tables(connection):
        if connection.scalar(select(literal(1)).select_from(table).limit(1)):
            raise UsageError(f"{name} is not empty: its table {table.name} has rows. Make a new one with `createdb`.")
