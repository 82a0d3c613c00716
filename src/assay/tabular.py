"""Rows of records from CSV, JSON or JSON Lines, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from assay import limits
from assay.errors import UsageError
from assay.files import read_text
from assay.json_files import parse_json
from assay.text import folded, storable

Columns = Mapping[str, Sequence[str]]
"""Each column's name, with the other headings that it may go by."""

_DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
_JSON = re.compile(r"""\s*(\[\s*[\[{\]]|\{\s*["'}])""")  # A title above a CSV's header can open with a bracket too.
_MOST_LINES_ABOVE_THE_HEADER = 20
_LONGEST_HEADER = 20_000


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
    is_json = path.suffix.lower() in {".json", ".jsonl", ".ndjson"} or _JSON.match(text)
    found = _json_rows(path, text, names) if is_json else _csv_rows(path, text, names, required)
    if len(rows := list(islice(found, limits.ROWS + 1))) > limits.ROWS:
        raise UsageError(f"{path} has more rows than the limit of {limits.ROWS:,}.")
    if not rows:
        raise UsageError(f"{path} has no rows.")
    for row in rows:
        if missing := [name for name in required if name not in row.values]:
            raise UsageError(f"{row.place} has no {missing[0]}.")
    return rows


def as_csv(header: Sequence[str], rows: Iterable[Mapping[str, object]], *, line_end: str = "\n") -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=line_end)
    for cells in [header, *(map(row.get, header) for row in rows)]:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells)
    return storable(text.getvalue())


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", folded(heading))


def _records(text: str, origin: str) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        return ((f"record {number}", record) for number, record in enumerate(parse_json(text, origin), 1))
    if text.lstrip().partition("\n")[0].strip() == "{":
        raise UsageError(f"{origin} must hold a list of records, or one record on each line.")
    lines = enumerate(io.StringIO(text), 1)
    return ((f"line {number}", parse_json(line, origin, line=number)) for number, line in lines if line.strip())


def _json_rows(path: Path, text: str, names: Mapping[str, str]) -> Iterator[Row]:
    for place, record in _records(text, str(path)):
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
    csv.field_size_limit(limits.FILE_BYTES)
    lines = io.StringIO(text)
    filled = ((number, line) for number, line in enumerate(lines) if line.strip(f"{_DELIMITERS} \n"))
    candidates = [
        (number, delimiter, [names.get(_plain(cell)) for cell in _headings(line, delimiter)])
        for number, line in islice(filled, _MOST_LINES_ABOVE_THE_HEADER)
        for delimiter in _DELIMITERS
    ] or [(0, ",", [])]
    start, delimiter, header = max(candidates, key=lambda candidate: len(required.keys() & candidate[2]))
    if missing := [name for name in required if name not in header]:
        raise UsageError(f"{path} has no column called {missing[0]}. It needs {', '.join(required)}.")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UsageError(f"{path}, line {start + 1} has two columns for {twice[0]}.")

    lines.seek(0)
    reader = csv.reader(islice(lines, start + 1, None), delimiter=delimiter, strict=True, skipinitialspace=True)
    line = start + 2  # Where a row begins, which is where to look for a quote that is never closed.
    try:
        for cells in reader:
            place, line = f"{path}, line {line}", start + 2 + reader.line_num
            if any(map(str.strip, cells[len(header) :])):
                raise UsageError(f"{place} has more cells than the header. Put a text with '{delimiter}' in quotes.")
            if any(map(str.strip, cells)):
                padded = cells + [""] * len(header)  # Spreadsheets leave empty cells off the end.
                yield Row(place, {name: cell for name, cell in zip(header, padded, strict=False) if name})
    except csv.Error as error:
        raise UsageError(f"{path}, line {line} is not valid CSV: {error}.") from error


def _headings(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True))
