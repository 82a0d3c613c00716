"""Reads rows from any source of data: a file, a folder, a Hugging Face data set or Python objects."""

import os
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, groupby, islice, zip_longest
from pathlib import Path
from typing import Any

from assay import limits
from assay.errors import UsageError
from assay.evals.data import images
from assay.evals.data.fields import Row
from assay.evals.data.objects import HUGGING_FACE, data_set_rows, object_rows, parquet_rows
from assay.files.json import json_lines, parse_json
from assay.files.tables import Columns, Table, check_count, check_headings, count_wanted, csv_table
from assay.files.text import open_text, visible_files
from assay.files.workbooks import workbook_table
from assay.files.yaml import parse_yaml
from assay.text import one_line

Source = str | os.PathLike[str] | Iterable[Any]

_DELIMITED = {".csv", ".tsv", ".tab"}
_JSON_LINES = {".jsonl", ".ndjson"}
_YAML = {".yaml", ".yml"}
_WORKBOOKS = {".xlsx", ".xlsm"}
_DATA_FILES = {".json", ".parquet", *_DELIMITED, *_JSON_LINES, *_YAML, *_WORKBOOKS}
_SHEET = re.compile(r"(.+\.xls[xm])#(.+)", re.IGNORECASE)
_FOOTER = re.compile(r"```|(grand )?totals?:?\s[\d\s.,%$€£-]+", re.IGNORECASE)
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|thumbs\.db|desktop\.ini|_SUCCESS|_(common_)?metadata", re.IGNORECASE
)


def read_rows(source: Source, expected: Sequence[str] = ()) -> Iterator[Row]:
    """The rows that are not empty. The `expected` fields help to tell a header from a title above it."""
    wanted = {name: [name.partition(".")[0]] for name in expected}
    if not isinstance(source, str | os.PathLike):
        origin, rows = "The data", object_rows(source)
    elif not (origin := os.fspath(source)):
        raise UsageError("The data's path is empty.")
    elif origin.startswith(HUGGING_FACE):
        rows = data_set_rows(origin)
    elif sheet := _SHEET.fullmatch(origin):
        rows = _file_rows(Path(sheet[1]).expanduser(), wanted, sheet[2])
    else:
        path = Path(origin).expanduser()
        rows = _folder_rows(path, wanted) if os.path.isdir(path) else _file_rows(path, wanted)  # noqa: PTH112
    is_empty = True
    for count, row in enumerate(rows, 1):
        check_count(count, origin)
        if any(value not in (None, "") for value in row.values.values()):
            is_empty = False
            yield row
    if is_empty:
        raise UsageError(f"{origin} has no rows.")


def _file_rows(path: Path, wanted: Columns, sheet: str | None = None) -> Iterator[Row]:
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path's, it does not raise for a name that is too long.
        raise UsageError(f"There is no file or folder at {path}.")
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return parquet_rows(path)
    if suffix in _WORKBOOKS:
        return _table_rows(workbook_table(path, sheet, wanted), path.parent)
    if suffix in _YAML:
        return _record_rows(_listed(_document(path), path, wanted), path.parent)
    if suffix == ".json" or suffix in _JSON_LINES:
        return _record_rows(_json_records(path, wanted), path.parent)
    if suffix in _DELIMITED or suffix == ".txt":
        if _count(_lines(path)) > limits.ROWS:
            check_count(_count(csv_table(_lines(path), str(path), wanted)) - 1, str(path))  # Less the header.
        return _table_rows(csv_table(_lines(path), str(path), wanted), path.parent)
    raise UsageError(f"{path} must end in .csv, .tsv, .json, .jsonl, .yaml, .xlsx or .parquet. Save it as one of them.")


def _count(rows: Iterator[object]) -> int:
    """Counts to just past the limit, which is much quicker than making samples of that many rows."""
    return sum(1 for _ in islice(rows, limits.ROWS + 2))


def _lines(path: Path) -> Generator[str]:
    with open_text(path, limits.DATA_BYTES) as file:
        for line in file:
            yield line.removeprefix("\ufeff")  # Files that were joined end to end keep their byte-order marks.


def _text(path: Path, limit: int) -> str:
    with open_text(path, limit) as file:
        return file.read().lstrip("\ufeff")


def _table_rows(table: Table, folder: Path) -> Iterator[Row]:
    place, headings = next(table, ("", []))
    header = [heading.strip() for heading in headings]
    check_headings(header, place)
    width = max((at for at, name in enumerate(header, 1) if name), default=0)
    cells: list[str] = []
    for place, cells in table:
        if len(cells) > width and any(map(str.strip, cells[width:])):
            raise UsageError(f"{place} has a cell to the right of the last heading. Give its column a heading.")
        if cells != headings or width == 1:  # Files that were joined end to end repeat their header.
            row = dict(zip_longest(header, cells[: len(header)], fillvalue=""))
            row.pop("", None)
            yield Row(place, row, folder)
    if _FOOTER.fullmatch(last := " ".join(cells).strip()):
        raise UsageError(f"{place} looks like a footer, not data: '{one_line(last, 60)}'. Delete it, or move it up.")


def _json_records(path: Path, wanted: Columns) -> Iterator[tuple[str, Any]]:
    """One document, or a record on each line. Files are often named for the other, so their first lines decide."""
    with closing(_lines(path)) as lines:
        first, second = islice(chain(filter(None, map(str.strip, lines)), ["", ""]), 2)
    is_named_lines = path.suffix.lower() in _JSON_LINES and first != "{"
    if not first.startswith("[") and (is_named_lines or (first.endswith("}") and second.startswith("{"))):
        check_count(_count(line for line in _lines(path) if line.strip()), str(path))
        return json_lines(_lines(path), str(path), as_written=True)
    return _listed(_document(path) if first else [], path, wanted)


def _document(path: Path) -> Any:
    text = _text(path, limits.DATA_BYTES)
    if path.suffix.lower() in _YAML:
        return parse_yaml(text, str(path), as_written=True)
    return parse_json(text, str(path), as_written=True)


def _listed(document: Any, path: Path, wanted: Columns) -> Iterator[tuple[str, Any]]:
    """The records of a document, which is a list of them, an object around one such list, or a single record."""
    if isinstance(document, dict) and not count_wanted(list(document), wanted):
        lists = [key for key, value in document.items() if isinstance(value, list) and _are_records(value)]
        if len(lists) > 1:
            raise UsageError(f"{path} has several lists of records: {', '.join(lists)}. Keep one in the file.")
        document = document[lists[0]] if lists else document
    if isinstance(document, dict) and _holds_columns(document):
        raise UsageError(f"{path} seems to hold its data by column or by key. Save it as a list of records.")
    if not isinstance(document, list):
        return iter([(str(path), document)])
    check_count(len(document), str(path))
    return ((f"{path}, record {number}", record) for number, record in enumerate(document, 1))


def _are_records(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], dict) and "role" not in items[0]


def _holds_columns(document: dict[str, Any]) -> bool:
    """Whether it has one of pandas' layouts, or values that all have one shape, which one record's seldom do."""
    values = document.values()
    shapes = {len(one) if isinstance(one, list) else tuple(one) if isinstance(one, dict) else None for one in values}
    if len(shapes) != 1 or None in shapes:
        return document.keys() - {"index"} == {"columns", "data"}
    return len(values) > 1 or all(isinstance(one, dict) and "".join(one).isdecimal() for one in values)


def _record_rows(records: Iterator[tuple[str, Any]], folder: Path) -> Iterator[Row]:
    for place, record in records:
        if not isinstance(record, dict | None):
            raise UsageError(f"{place} must be a record with named fields, such as input and target.")
        yield Row(place, record or {}, folder)


def _folder_rows(folder: Path, wanted: Columns) -> Iterator[Row]:
    """A folder holds a folder for each row, or data files, or a text or picture for each row."""
    files = [path for path in visible_files(folder) if not _NOT_DATA.fullmatch(path.name)]
    if any(path.parent != folder and count_wanted([path.stem], wanted) for path in files):
        inner = sorted((path for path in files if path.parent != folder), key=lambda path: path.parent)
        return (_row_of_files(parent, folder, paths) for parent, paths in groupby(inner, lambda path: path.parent))
    if data := [path for path in files if path.suffix.lower() in _DATA_FILES]:
        if other := [path for path in files if path.suffix.lower() not in _DATA_FILES | images.SUFFIXES]:
            raise UsageError(f"{folder} holds both data files, such as {data[0]}, and others, such as {other[0]}.")
        return chain.from_iterable(_file_rows(path, wanted) for path in data)
    return (
        Row(str(path), {"name": path.stem, "folder": _relative(path.parent, folder), "input": _content(path)})
        for path in files
    )


def _row_of_files(parent: Path, top: Path, paths: Iterable[Path]) -> Row:
    values: dict[str, Any] = {}
    for path in paths:
        if path.stem in values:
            raise UsageError(f"{parent} has two files for the field '{path.stem}'.")
        values[path.stem] = _content(path)
    return Row(str(parent), {"name": _relative(parent, top), **values}, parent)


def _relative(path: Path, top: Path) -> str:
    return "/".join(path.relative_to(top).parts)


def _content(path: Path) -> Any:
    if path.suffix.lower() in images.SUFFIXES:
        return images.image_of_file(path)
    if path.suffix.lower() in {".json", *_YAML}:
        return _document(path)
    return _text(path, limits.FILE_BYTES).replace("\r\n", "\n")
