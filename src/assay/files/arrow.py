"""Reads Parquet files and Arrow tables, with each value as the program that wrote it shows it."""

import json
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from assay.errors import UsageError
from assay.files.tables import check_count, check_headings, check_unpacked
from assay.text import counted, one_line

BATCH_ROWS = 100  # Few, since each may hold a picture.

_Record = dict[str, Any]
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_READ_BY_ARROW = re.compile(r"arrow\.(uuid|json|bool8)|datasets\..*")
_SPARKS_OWN_TYPE = re.compile(r'[tT]ype": "(interval [a-z ]+|variant)"')
_INTERVAL = pa.binary(12)


def parquet_records(path: Path) -> Iterator[_Record]:
    try:
        # Spark's timestamps would wrap around in nanoseconds, which reach only from 1677 to 2262.
        with pq.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
            check_count(file.metadata.num_rows, str(path))
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_unpacked(sum(group.total_byte_size for group in groups), path)
            _check_spark_types(file.schema_arrow, path)
            has_intervals = any(column.converted_type == "INTERVAL" for column in file.schema)
            partition, indexes = _partition(path), _range_indexes(file.schema_arrow, file.metadata.num_rows)
            records = arrow_records(file.iter_batches(BATCH_ROWS), str(path), has_intervals=has_intervals)
            for at, record in enumerate(records):
                yield partition | {name: index[at] for name, index in indexes.items()} | record
    except (OSError, json.JSONDecodeError, pa.ArrowException) as error:
        raise UsageError(f"{path} is not a readable Parquet file: {one_line(str(error))}") from error


def arrow_records(batches: Iterable[Any], origin: str, *, has_intervals: bool = False) -> Iterator[_Record]:
    """The rows, less the row numbers that pandas saves as a column. Arrow reads Parquet's intervals as bare bytes."""
    for batch in batches:
        check_headings(batch.column_names, origin)
        columns = {}
        for field in (field for field in batch.schema if not _UNNAMED_INDEX.fullmatch(field.name)):
            try:
                values = batch[field.name].to_pylist(maps_as_pydicts="strict")
                columns[field.name] = list(map(_converter(field, has_intervals), values))
            except (ValueError, KeyError, OverflowError) as error:
                cause = (
                    "it holds a date or time that is out of range" if type(error) is OverflowError else error.args[0]
                )
                raise _unreadable(origin, field.name, str(cause)) from error
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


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


def _converter(field: Any, has_intervals: bool) -> Callable[[Any], Any]:
    """From the value that Arrow gives for this field to the one that was saved."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    convert: Callable[[Any], Any] | None = None
    if extension := _extension(field):
        convert = _pandas_converter(*extension)
    elif kind in (pa.float16(), pa.float32()):  # Or 0.1 would read as 0.10000000149011612.
        convert = np.dtype(kind.to_pandas_dtype()).type
    elif has_intervals and kind == _INTERVAL:
        convert = _interval
    elif pa.types.is_struct(kind):
        parts = {part.name: _converter(part, has_intervals) for part in kind}
        return lambda value: value and {name: parts[name](inner) for name, inner in value.items()}
    elif pa.types.is_map(kind):
        key, item = _converter(kind.key_field, has_intervals), _converter(kind.item_field, has_intervals)
        return lambda value: value and {key(name): item(inner) for name, inner in value.items()}
    elif hasattr(kind, "value_field"):  # Any kind of list.
        item = _converter(kind.value_field, has_intervals)
        return lambda value: value and list(map(item, value))
    return lambda value: value if value is None or convert is None else convert(value)


def _extension(field: Any) -> tuple[str, bytes] | None:
    """The name and settings of a library's own type. They are in the field's notes until the library registers it."""
    notes = field.metadata or {}
    name = getattr(field.type, "extension_name", notes.get(b"ARROW:extension:name", b"").decode())
    if not name or _READ_BY_ARROW.fullmatch(name):
        return None
    if isinstance(field.type, pa.ExtensionType):
        return name, field.type.__arrow_ext_serialize__()
    return name, notes.get(b"ARROW:extension:metadata", b"")


def _pandas_converter(name: str, settings: bytes) -> Callable[[Any], Any]:
    if name == "pandas.period":
        return lambda value: pd.Period(ordinal=value, freq=json.loads(settings)["freq"])
    if name == "pandas.interval":
        return lambda value: pd.Interval(**value, closed=json.loads(settings)["closed"])
    raise ValueError(f"it has the special type {name}")


def _interval(value: bytes) -> str:
    """As DuckDB shows it: `1 year 2 days 03:00:00`."""
    months, days, milliseconds = struct.unpack("<3I", value)
    hours, rest = divmod(timedelta(milliseconds=milliseconds), timedelta(hours=1))
    counts = {"year": months // 12, "month": months % 12, "day": days}
    parts = [counted(count, unit).replace(",", "") for unit, count in counts.items() if count]
    clock = f"{hours:02}{str(rest)[1:].rstrip('0') if rest.microseconds else str(rest)[1:]}"
    return " ".join([*parts, clock] if milliseconds or not parts else parts)
