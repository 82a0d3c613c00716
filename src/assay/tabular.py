"""Rows of records from CSV, JSON or JSON Lines, as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from assay.errors import UsageError
from assay.files import MAX_FILE_BYTES, read_text
from assay.text import storable

Columns = Mapping[str, Sequence[str]]
"""Each column's name, with the other headings that it may go by."""

_DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"\s*[=+\-@]")
_MOST_LINES_ABOVE_THE_HEADER = 20


@dataclass(frozen=True)
class Row:
    place: str
    """For messages: the file, and the line or record."""
    values: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.values.get(column, "").strip()


def read_rows(path: Path, required: Columns, optional: Columns) -> list[Row]:
    """Headings match in any letter case, and other columns are passed over."""
    names = {_plain(heading): name for name, others in {**required, **optional}.items() for heading in (name, *others)}
    text = read_text(path)
    is_json = path.suffix.lower() in {".json", ".jsonl", ".ndjson"} or text.lstrip().startswith(("[", "{"))
    rows = list(_json_rows(path, text, names) if is_json else _csv_rows(path, text, names, required))
    if not rows:
        raise UsageError(f"{path} has no rows.")
    for row in rows:
        if missing := [name for name in required if name not in row.values]:
            raise UsageError(f"{row.place} has no {missing[0]}.")
    return rows


def as_csv(header: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        cells = map(row.get, header)
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells)
    return storable(text.getvalue())


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.lower())


def _json_rows(path: Path, text: str, names: Mapping[str, str]) -> Iterator[Row]:
    def parsed(source: str, first_line: int) -> Any:
        try:
            return json.loads(source)
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}, line {first_line + error.lineno - 1} is not valid JSON: {error.msg}.") from error

    if text.lstrip().startswith("["):
        records = [(f"record {number}", record) for number, record in enumerate(parsed(text, 1), 1)]
    else:
        records = [(f"line {n}", parsed(line, n)) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    for place, record in records:
        if not isinstance(record, dict):
            raise UsageError(f"{path}, {place} must be an object with named fields.")
        values: dict[str, str] = {}
        for key, value in record.items():
            if (name := names.get(_plain(key))) is None:
                continue
            if name in values:
                raise UsageError(f"{path}, {place} has two fields for {name}; '{key}' is the second.")
            if isinstance(value, list | dict):
                raise UsageError(f"{path}, {place}: {key} must be text or a number.")
            values[name] = "" if value is None else str(value)
        yield Row(f"{path}, {place}", values)


def _csv_rows(path: Path, text: str, names: Mapping[str, str], required: Columns) -> Iterator[Row]:
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = text.split("\n")
    candidates = [
        (number, delimiter, [names.get(_plain(cell)) for cell in line.split(delimiter)])
        for number, line in enumerate(lines[:_MOST_LINES_ABOVE_THE_HEADER])
        for delimiter in _DELIMITERS
    ]
    start, delimiter, header = max(candidates, key=lambda candidate: len(required.keys() & candidate[2]))
    if missing := [name for name in required if name not in header]:
        raise UsageError(f"{path} has no column called {missing[0]}. It needs {', '.join(required)}.")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UsageError(f"{path}, line {start + 1} has two columns for {twice[0]}.")

    reader = csv.reader(
        io.StringIO("\n".join(lines[start + 1 :])), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    try:
        for cells in reader:
            place = f"{path}, line {start + 1 + reader.line_num}"
            if any(map(str.strip, cells[len(header) :])):
                raise UsageError(f"{place} has more cells than the header. Put a text with '{delimiter}' in quotes.")
            if any(map(str.strip, cells)):
                padded = cells + [""] * len(header)  # Spreadsheets leave empty cells off the end.
                yield Row(place, {name: cell for name, cell in zip(header, padded, strict=False) if name})
    except csv.Error as error:
        raise UsageError(f"{path}, line {start + 1 + reader.line_num} is not valid CSV: {error}.") from error
