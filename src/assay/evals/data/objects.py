"""Turns Python objects, data frames, Parquet files and Hugging Face data sets into rows of plain JSON values."""

import dataclasses
import datetime
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from assay import limits
from assay.errors import UsageError, unknown_name
from assay.evals.data.fields import Row
from assay.evals.data.images import image_of_base64, image_of_bytes, image_of_file
from assay.files.tables import check_count, check_headings
from assay.llm.messages import Image, Message, Text
from assay.text import one_line

HUGGING_FACE = "hf:"

_DATA_SET = re.compile(r"(?P<name>[^:@]+)(?::(?P<config>[^@]+))?(?:@(?P<split>.+))?")
_NOT_IN_TEXT = re.compile("[\0-\x08\x0e-\x1a\udc80-\udcff]")


def object_rows(items: Any, origin: str = "The data", folder: Path = Path()) -> Iterator[Row]:
    for number, item in enumerate(_records(items, origin), 1):
        place = f"{origin}, row {number}"
        fields = {"input": item} if isinstance(item, str) else _fields(item)
        if fields is None:
            raise UsageError(f"{place} is a {type(item).__name__}. Give a dict, a dataclass or a pydantic model.")
        values = {}
        for name, value in fields.items():
            try:
                values[str(name)] = _as_json(value, folder, limits.NESTING)
            except UsageError as error:
                raise UsageError(f"{place}, field '{name}': {error}") from error
        yield Row(place, values, folder, item)


def parquet_rows(path: Path) -> Iterator[Row]:
    try:
        from assay.files.arrow import parquet_records
    except ImportError:
        raise _needs_extra("A Parquet file", "parquet") from None
    return object_rows(parquet_records(path), str(path), path.parent)


def data_set_rows(source: str) -> Iterator[Row]:
    """`source` is `hf:NAME[:CONFIG][@SPLIT]`. With no split, it is the only one, or else `test`."""
    if not (given := _DATA_SET.fullmatch(source.removeprefix(HUGGING_FACE))):
        raise UsageError(f"Write '{source}' as hf:owner/name, or hf:owner/name:config@split.")
    try:
        import datasets
    except ImportError:
        raise _needs_extra("A Hugging Face data set", "datasets") from None
    try:
        splits = datasets.load_dataset(given["name"], given["config"])
    except Exception as error:  # The library has no one class for a missing name, a bad file and a lost connection.
        raise UsageError(f"Cannot load {source}: {one_line(str(error), 500)}") from error
    split = given["split"] or (next(iter(splits)) if len(splits) == 1 else "test")
    if split not in splits:
        raise UsageError(f"{source}: {unknown_name('split', split, map(str, splits))} Name it after an @.")
    check_count(len(splits[split]), source)
    return object_rows(splits[split], source)


def _needs_extra(subject: str, extra: str) -> UsageError:
    return UsageError(f"{subject} needs the `{extra}` extra. In assay's folder: pip install '.[{extra}]'")


def _records(items: Any, origin: str) -> Iterable[Any]:
    """Iterating a data frame would give its columns, so each library's own way to its rows is used."""
    if isinstance(items, Mapping | bytes) or (not hasattr(items, "__len__") and not isinstance(items, Iterable)):
        raise UsageError(f"The data must be a path or a list of rows, not a {type(items).__name__}.")
    if hasattr(items, "itertuples"):  # pandas. An index with a name is a field.
        check_headings(items.columns, origin)
        named = [name for name in items.index.names if name is not None and name not in items.columns]
        frame = items.reset_index(named) if named else items
        # Unlike `to_dict`, a column's array keeps a 32-bit float as one.
        rows = zip(*(frame[name].array for name in frame.columns), strict=True)
        items = (dict(zip(frame.columns, row, strict=True)) for row in rows)
    elif hasattr(items, "iter_rows"):  # Polars
        narrow = [items[name].cast(str).cast(float) for name, kind in items.schema.items() if str(kind) == "Float32"]
        items = items.with_columns(narrow).iter_rows(named=True)
    elif hasattr(items, "to_batches") or (hasattr(items, "with_format") and hasattr(items, "iter")):
        from assay.files.arrow import BATCH_ROWS, arrow_records

        # Read as Arrow, a Hugging Face data set leaves its pictures encoded.
        batches = items.to_batches if hasattr(items, "to_batches") else items.with_format("arrow").iter
        items = arrow_records(batches(BATCH_ROWS), origin)
    records: Iterable[Any] = items
    return records


def _fields(item: Any) -> Mapping[Any, Any] | None:
    if isinstance(item, Mapping):
        return item
    if hasattr(item, "_asdict"):
        return dict(item._asdict())
    if isinstance(item, Message):
        return {"role": item.role, "content": [part.text if isinstance(part, Text) else part for part in item.parts]}
    if isinstance(item, BaseModel):
        return dict(item)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return None


def _as_json(value: Any, folder: Path, room: int) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if not room:
        raise UsageError(f"It is nested deeper than the limit of {limits.NESTING} levels.")
    if isinstance(value, Enum):
        return _as_json(value.value, folder, room - 1)
    if hasattr(value, "tolist"):
        return _as_json(_from_numpy(value), folder, room - 1)
    if image := _image(value, folder):
        return image
    if (fields := _fields(value)) is not None:
        return {str(key): _as_json(inner, folder, room - 1) for key, inner in fields.items()}
    if isinstance(value, list | tuple | set | frozenset):
        ordered = value if isinstance(value, list | tuple) else sorted(value, key=repr)
        return [_as_json(inner, folder, room - 1) for inner in ordered]
    return _scalar(value)


def _from_numpy(value: Any) -> Any:
    """`tolist` alone would give 0.10000000149011612 for a 32-bit 0.1, and a count of nanoseconds for a time."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind not in {"f", "m", "M"} or value.dtype == float:
        return value.tolist()
    if value.ndim:
        return list(value)
    if kind == "f":
        return float(str(value))
    return str(value) if isinstance(value.tolist(), int) else value.tolist()


def _image(value: Any, folder: Path) -> dict[str, str] | None:
    if isinstance(value, Image):
        return image_of_base64(value.data)
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:  # How Hugging Face stores a picture.
        return image_of_bytes(value["bytes"]) if value["bytes"] else image_of_file(folder / str(value["path"]))
    if hasattr(value, "getbands"):  # Pillow
        (value.convert("RGB") if value.mode == "CMYK" else value).save(file := io.BytesIO(), "PNG")
        return image_of_bytes(file.getvalue())
    return None


def _scalar(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return _picture(value) if _NOT_IN_TEXT.search(text) else text
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat() if value == value else None  # pandas' missing time is not equal to itself.
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime.timedelta) and not getattr(value, "nanoseconds", 0):
        return datetime.timedelta.__str__(value)  # The same whether or not pandas holds it.
    if type(value).__name__ == "NAType":
        return None
    if isinstance(value, str | PurePath | UUID | datetime.timedelta) or type(value).__name__ in {"Period", "Interval"}:
        return str(value)
    raise UsageError(f"A {type(value).__name__} cannot be stored. Give text, numbers, lists, dicts or pictures.")


def _picture(content: bytes) -> dict[str, str]:
    try:
        return image_of_bytes(content)
    except UsageError as error:
        raise UsageError(f"It holds binary data. {error} Save the field as text, or leave it out.") from error
