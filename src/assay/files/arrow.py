"""Reads Parquet files and Arrow tables, with each value as the program that wrote it shows it."""

import json
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from assay.errors import UsageError
from assay.files.tables import check_count, check_headings, check_unpacked
from assay.text import counted, one_line

BATCH_ROWS = 100  # Few, since each may hold a picture.

_Record = dict[str, Any]
_Converter = Callable[[Any], Any]
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_READ_BY_ARROW = re.compile(r"arrow\.(uuid|json|bool8)|datasets\..*")
_SPARKS_OWN_TYPE = re.compile(r'[tT]ype": "(interval [a-z ]+|variant)"')
_ARROWS_NOTE = b"ARROW:schema"
_SHORT_FLOATS = {"halffloat": np.float16, "float": np.float32}  # Or 0.1 would read as 0.10000000149011612.


def parquet_records(path: Path) -> Iterator[_Record]:
    try:
        with _opened(path) as file:
            check_count(file.metadata.num_rows, str(path))
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_unpacked(sum(group.total_byte_size for group in groups), path)
            _check_spark_types(file.schema_arrow, path)
            partition, indexes = _partition(path), _range_indexes(file.schema_arrow, file.metadata.num_rows)
            records = arrow_records(file.iter_batches(BATCH_ROWS), str(path), list(_leaf_converters(file)))
            for at, record in enumerate(records):
                yield partition | {name: index[at] for name, index in indexes.items()} | record
    except (OSError, json.JSONDecodeError, pa.ArrowException) as error:
        raise UsageError(f"{path} is not a readable Parquet file: {one_line(str(error))}") from error


def arrow_records(batches: Iterable[Any], origin: str, leaves: Sequence[_Converter | None] = ()) -> Iterator[_Record]:
    """The rows, less the row numbers that pandas saves as a column."""
    for batch in batches:
        check_headings(batch.column_names, origin)
        columns, rest = {}, iter(leaves)
        for field in batch.schema:
            try:
                convert = _converter(field, rest)
                if not _UNNAMED_INDEX.fullmatch(field.name):
                    columns[field.name] = list(map(convert, batch[field.name].to_pylist(maps_as_pydicts="strict")))
            except OverflowError as error:
                raise _unreadable(origin, field.name, "it holds a date or time that is out of range") from error
            except (ValueError, KeyError, ImportError) as error:
                raise _unreadable(origin, field.name, str(error.args[0])) from error
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _opened(path: Path) -> Any:
    try:
        # Spark's timestamps would wrap around in nanoseconds, which reach only from 1677 to 2262.
        return pq.ParquetFile(path, coerce_int96_timestamp_unit="us")
    except pa.ArrowNotImplementedError:
        # Arrow stops at a type in the writer's note, and names no column. Without the note, it sees bare bytes there.
        footer = _footer(path).replace(_ARROWS_NOTE, b"ARROW:hidden")
        for column in pq.read_metadata(pa.BufferReader(footer)).schema:
            if (column.length, column.logical_type.type) == (16, "NONE"):
                raise _unreadable(str(path), column.path.split(".list.")[0], "it holds 128-bit integers") from None
        raise


def _footer(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
        return file.read()


def _unreadable(origin: str, column: str, cause: str) -> UsageError:
    return UsageError(f"{origin}: the column '{column}' cannot be read: {cause.rstrip('.')}. Save it as text.")


def _check_spark_types(schema: Any, path: Path) -> None:
    """Spark saves an interval as a bare number, and says what it is only in a note of its own."""
    note = (schema.metadata or {}).get(b"org.apache.spark.sql.parquet.row.metadata", b"{}")
    for field in json.loads(note).get("fields", ()):
        if found := _SPARKS_OWN_TYPE.search(json.dumps(field)):
            raise _unreadable(str(path), field["name"], f"it has Spark's type '{found[1]}'")


def _partition(path: Path) -> dict[str, str | None]:
    """A partitioned table keeps some columns only in the names of its folders, as in `topic=law/part-0.parquet`."""
    folders = takewhile(lambda name: "=" in name, reversed(path.parent.parts))
    pairs = (unquote(name).split("=", 1) for name in folders)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _range_indexes(schema: Any, rows: int) -> dict[str, range]:
    """pandas saves a named index of evenly spaced numbers as a note. The note outlives a filter on the rows."""
    notes = (note for note in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(note, dict))
    ranges = {note["name"]: range(note["start"], note["stop"], note["step"]) for note in notes if note["name"]}
    return {name: index for name, index in ranges.items() if len(index) == rows}


def _leaf_converters(file: Any) -> Iterator[_Converter | None]:
    """For each innermost field in turn: what restores a Parquet type that Arrow has no match for."""
    is_arrows = _ARROWS_NOTE in (file.metadata.metadata or {})  # Its times have no zone, but were long marked as UTC.
    for kind in (json.loads(column.logical_type.to_json()) for column in file.schema):
        if kind["Type"] == "Time" and kind["isAdjustedToUTC"] and not is_arrows:
            yield lambda time: time.replace(tzinfo=UTC)
        else:
            yield _interval if kind["Type"] == "Interval" else None


def _converter(field: Any, leaves: Iterator[_Converter | None]) -> _Converter:
    """From the value that Arrow gives for this field to the one that was saved."""
    stored, own = _by_storage(getattr(field.type, "storage_type", field.type), leaves), _extension(field)
    convert = _pandas_converter(*own) if own else stored
    return lambda value: value if value is None or convert is None else convert(value)


def _by_storage(kind: Any, leaves: Iterator[_Converter | None]) -> _Converter | None:
    if pa.types.is_struct(kind):
        parts = {part.name: _converter(part, leaves) for part in kind}
        return lambda value: {name: parts[name](inner) for name, inner in value.items()}
    if pa.types.is_map(kind):
        key, item = _converter(kind.key_field, leaves), _converter(kind.item_field, leaves)
        return lambda value: {key(name): item(inner) for name, inner in value.items()}
    if hasattr(kind, "value_field"):  # Any kind of list.
        item = _converter(kind.value_field, leaves)
        return lambda value: list(map(item, value))
    return next(leaves, None) or _SHORT_FLOATS.get(str(kind.value_type if pa.types.is_dictionary(kind) else kind))


def _extension(field: Any) -> tuple[str, bytes] | None:
    """The name and settings of a library's own type. They are in the field's notes until the library registers it."""
    notes = field.metadata or {}
    name = getattr(field.type, "extension_name", notes.get(b"ARROW:extension:name", b"").decode())
    if not name or _READ_BY_ARROW.fullmatch(name):
        return None
    if isinstance(field.type, pa.ExtensionType):
        return name, field.type.__arrow_ext_serialize__()
    return name, notes.get(b"ARROW:extension:metadata", b"")


def _pandas_converter(name: str, settings: bytes) -> _Converter:
    if name not in {"pandas.period", "pandas.interval"}:
        raise ValueError(f"it has the special type {name}")
    import pandas as pd

    if name == "pandas.period":
        return lambda value: pd.Period(ordinal=value, freq=json.loads(settings)["freq"])
    return lambda value: pd.Interval(**value, closed=json.loads(settings)["closed"])


def _interval(value: bytes) -> str:
    """As DuckDB shows it: `1 year 2 days 03:00:00`."""
    months, days, milliseconds = struct.unpack("<3I", value)
    hours, rest = divmod(timedelta(milliseconds=milliseconds), timedelta(hours=1))
    counts = {"year": months // 12, "month": months % 12, "day": days}
    parts = [counted(count, unit).replace(",", "") for unit, count in counts.items() if count]
    clock = f"{hours:02}{str(rest)[1:].rstrip('0') if rest.microseconds else str(rest)[1:]}"
    return " ".join([*parts, clock] if milliseconds or not parts else parts)
