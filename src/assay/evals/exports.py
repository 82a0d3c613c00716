"""Rows as JSON, JSON Lines or CSV."""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from assay.errors import UsageError
from assay.files import write_text
from assay.files.tables import as_csv
from assay.llm.messages import Json


class RowFormat(StrEnum):
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"

    @classmethod
    def of(cls, file: Path | None) -> "RowFormat":
        """By its suffix, or else JSON."""
        return next((one for one in cls if file and one == file.suffix[1:].lower()), cls.JSON)


def check_suffix(file: Path | None) -> None:
    if file and file.suffix.lower() in {".xlsx", ".xls", ".tsv", ".parquet", ".yaml", ".yml"}:
        raise UsageError(f"Rows are written as JSON, JSON Lines or CSV, so {file} should end in .json, .jsonl or .csv.")


def check_not_the_data(file: Path | None, data: Path | None) -> None:
    if file and data and file.resolve() == data.resolve():
        raise UsageError(f"{file} is the eval's data, and would be overwritten. Name another file.")


def serialise(rows: Sequence[Json], form: RowFormat) -> str:
    if form is RowFormat.CSV:
        return as_csv(list(rows[0]), rows, line_end="\r\n") if rows else ""
    if form is RowFormat.JSON:
        text = json.dumps(rows, ensure_ascii=False, indent=2) + "\n"
    else:
        # Some readers take these three for line ends.
        separators = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}
        text = "".join(json.dumps(row, ensure_ascii=False).translate(separators) + "\n" for row in rows)
    return text.encode(errors="backslashreplace").decode()  # Half of a surrogate pair can only be an escape.


def write_rows(file: Path, rows: Sequence[Json], form: RowFormat | None = None) -> None:
    form = form or RowFormat.of(file)
    mark = "\ufeff" if form is RowFormat.CSV else ""  # Without it, Excel reads UTF-8 as the local code page.
    write_text(file, mark + serialise(rows, form))
