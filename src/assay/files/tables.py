"""Reads tables from CSV, JSON or JSON Lines, as people and spreadsheets save them, and writes CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from typing import Any

from assay import limits
from assay.errors import UsageError
from assay.files.json import json_lines, parse_json
from assay.files.text import read_text
from assay.text import folded, storable

Columns = Mapping[str, Sequence[str]]
"""Each column's name, with the other headings that it may go by."""
Table = Iterator[tuple[str, list[str]]]
"""The header and then each row that is not empty, with its place in the file."""

TOP_ROWS = 20
"""How many rows, empty ones aside, are searched for the header."""

_DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
_JSON = re.compile(r"""\s*(\[\s*[\[{\]]|\{\s*["'}])""")  # A title above a CSV's header can open with a bracket too.
_CHARACTERS_SEARCHED = 100_000
_LONGEST_HEADING = 200
_QUOTING = 'A text that starts with " must be in quotes as a whole, with each " in it doubled.'


@dataclass(frozen=True)
class TextRow:
    """A row of a file whose columns are known in advance, and all hold text."""

    place: str
    """For messages: the file, and the line or record."""
    values: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.values.get(column, "").strip()


def read_columns(path: Path, required: Columns, optional: Columns) -> list[TextRow]:
    """Headings match in any letter case, and other columns are passed over."""
    columns = {**required, **optional}
    names = {plain_heading(heading): name for name, others in columns.items() for heading in (name, *others)}
    text = read_text(path)
    is_json = path.suffix.lower() in {".json", ".jsonl", ".ndjson"} or _JSON.match(text)
    records = _json_records(text, str(path)) if is_json else _csv_records(text, str(path), required, names)
    rows = [_text_row(place, fields, names) for place, fields in islice(records, limits.ROWS + 1)]
    check_count(len(rows), str(path))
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


def without_apostrophe(cell: str) -> str:
    """The text that `as_csv` was given for this cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


@lru_cache(maxsize=4096)
def plain_heading(heading: str) -> str:
    """Equal for `sample_id` and `Sample ID`."""
    return re.sub(r"[\W_]+", "", folded(heading)) or heading.strip()


def csv_table(lines: Iterator[str], origin: str, wanted: Columns, *, trim: bool = False) -> Table:
    """The separator is found from the first lines, and a title above the header is passed over.

    Spaces after a separator are dropped with `trim`, or if the header has them too.
    """
    csv.field_size_limit(limits.FILE_BYTES)
    first = _first_lines(lines)
    tops = {delimiter: _top_rows(first, delimiter) for delimiter in _DELIMITERS}

    def fit(delimiter: str) -> tuple[int, int, int]:
        rows = [cells for _, cells in tops[delimiter]]
        header = rows[find_header(rows, wanted)]
        alike = sum(len(cells) == len(header) > 1 for cells in rows)
        return count_wanted(header, wanted), alike, len(header)

    delimiter = max(_DELIMITERS, key=fit)
    start, header = tops[delimiter][find_header([cells for _, cells in tops[delimiter]], wanted)]
    trim = trim or (len(header) > 1 and all(heading.startswith(" ") for heading in header[1:]))
    reader = csv.reader(chain(first[start:], lines), delimiter=delimiter, strict=True, skipinitialspace=trim)
    line, width = start + 1, 0  # Where a row begins, which is where to look for a quote that is never closed.
    try:
        for cells in reader:
            place, line, width = f"{origin}, line {line}", start + 1 + reader.line_num, width or len(cells)
            if len(cells) > width and any(map(str.strip, cells[width:])):
                separator = "a tab" if delimiter == "\t" else f"'{delimiter}'"
                raise UsageError(f"{place} has more cells than the header. Put a text with {separator} in quotes.")
            if any(map(str.strip, cells)):
                yield place, cells + [""] * (width - len(cells))  # Spreadsheets leave empty cells off the end.
    except csv.Error as error:
        raise UsageError(f"{origin}, line {line} is not valid CSV: {error}. {_QUOTING}") from error


def find_header(rows: Sequence[Sequence[str]], wanted: Columns) -> int:
    """Which of a table's first rows is its header: one with wanted headings, or else the first of the usual width."""
    found = [count_wanted(cells, wanted) for cells in rows]
    filled = [sum(1 for cell in cells if cell.strip()) for cells in rows]
    best = found.index(max(found))
    # One match may be a mere cell that says "input", unless what stands above it is as short as a title.
    if found[best] > 1 or (found[best] and all(above < max(2, filled[best]) for above in filled[:best])):
        return best
    widths = [max((at for at, cell in enumerate(cells, 1) if cell.strip()), default=0) for cells in rows]
    usual = median_low(widths)
    return next(at for at, width in enumerate(widths) if filled[at] > 1 or width >= usual)


def count_wanted(cells: Sequence[str], wanted: Columns) -> int:
    headings = {plain_heading(cell.strip(' "')) for cell in cells if len(cell) <= _LONGEST_HEADING}
    return sum(any(plain_heading(one) in headings for one in (name, *others)) for name, others in wanted.items())


def check_headings(header: Iterable[str], place: str) -> None:
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UsageError(f"{place} has two columns called '{twice[0]}'.")


def check_count(rows: int, origin: str) -> None:
    if rows > limits.ROWS:
        raise UsageError(f"{origin} has more rows than the limit of {limits.ROWS:,}.")


def check_unpacked(size: int, path: Path) -> None:
    if size > limits.DATA_BYTES:
        raise UsageError(f"{path} unpacks to more than the limit of {limits.DATA_BYTES // 10**6} MB.")


def _first_lines(lines: Iterator[str]) -> list[str]:
    first, room = [], _CHARACTERS_SEARCHED
    for line in lines:
        first.append(line)
        if (room := room - len(line)) < 0:
            break
    return first


def _top_rows(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """The first rows that are not empty, each after the number of lines above it."""
    reader = csv.reader((line[:_CHARACTERS_SEARCHED] for line in lines), delimiter=delimiter)
    rows, start = [], 0
    for cells in reader:
        if "".join(cells).strip(f"{_DELIMITERS} "):
            rows.append((start, cells))
        if len(rows) == TOP_ROWS:
            break
        start = reader.line_num
    return rows or [(0, [])]


def _json_records(text: str, origin: str) -> Iterator[tuple[str, Any]]:
    if text.lstrip().startswith("["):
        return ((f"{origin}, record {number}", record) for number, record in enumerate(parse_json(text, origin), 1))
    if text.lstrip().partition("\n")[0].strip() == "{":
        raise UsageError(f"{origin} must hold a list of records, or one record on each line.")
    return json_lines(io.StringIO(text), origin)


def _csv_records(text: str, origin: str, required: Columns, names: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    table = csv_table(io.StringIO(text), origin, required, trim=True)
    place, headings = next(table, ("", []))
    header = [names.get(plain_heading(heading)) for heading in headings]
    if missing := [name for name in required if name not in header]:
        raise UsageError(f"{origin} has no column called {missing[0]}. It needs {', '.join(required)}.")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UsageError(f"{place} has two columns for {twice[0]}.")
    return ((place, dict(zip(headings, cells, strict=False))) for place, cells in table)


def _text_row(place: str, record: Any, names: Mapping[str, str]) -> TextRow:
    if not isinstance(record, dict):
        raise UsageError(f"{place} must be an object with named fields.")
    values: dict[str, str] = {}
    for key, value in record.items():
        if (name := names.get(plain_heading(key))) is None:
            continue
        if name in values:
            raise UsageError(f"{place} has two fields for {name}; '{key}' is the second.")
        if isinstance(value, list | dict):
            raise UsageError(f"{place}: {key} must be text or a number.")
        values[name] = "" if value is None else str(value)
    return TextRow(place, values)
