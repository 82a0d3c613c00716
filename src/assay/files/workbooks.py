"""Reads the table in an Excel workbook, with each cell as the text that Excel shows."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from assay.errors import UsageError, unknown_name
from assay.files.cell_formats import shown
from assay.files.tables import TOP_ROWS, Columns, Table, check_unpacked, count_wanted, find_header
from assay.text import folded, one_line

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_BOOK = "xl/workbook.xml"
_UNCALCULATED = b'<calcPr calcId="124519" fullCalcOnLoad="1"'
"""The mark of XlsxWriter, which pandas and Polars use. It saves 0 as the result of every formula."""
_ASIAN_DATES = {*range(27, 37), *range(50, 59), *range(71, 82)}
"""The built-in date formats of Chinese, Japanese, Korean and Thai Excel, which openpyxl takes for General."""


def workbook_table(path: Path, sheet: str | None, wanted: Columns) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml")), path)
            is_uncalculated = _BOOK in archive.namelist() and _UNCALCULATED in archive.read(_BOOK)
        with _opened(path, values=True) as book, ExitStack() as tables:
            sheets = [one for one in book.worksheets if sheet or one.sheet_state == "visible"]
            rows = {one.title: tables.enter_context(closing(_rows(path, one, is_uncalculated))) for one in sheets}
            yield from _chosen(path, sheet, wanted, rows)
    except UsageError:
        raise
    except Exception as error:  # A damaged file can raise nearly anything.
        cause = one_line(str(error)).rstrip(".")
        raise UsageError(f"{path} is not a readable workbook: {cause}. Save it as .xlsx, with no password.") from error


def _opened(path: Path, *, values: bool) -> closing[Any]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # About styles and other features that it does not keep.
        return closing(openpyxl.load_workbook(path, read_only=True, data_only=values))


def _chosen(path: Path, sheet: str | None, wanted: Columns, tables: Mapping[str, Table]) -> Table:
    """The sheet that was named, or else the one whose header has the most wanted headings."""
    if sheet and not (named := {title: rows for title, rows in tables.items() if folded(title) == folded(sheet)}):
        raise UsageError(f"{path}: {unknown_name('sheet', sheet, tables)}")
    found = {}
    for title, rows in (named if sheet else tables).items():
        if top := list(islice(rows, TOP_ROWS)):
            start = find_header([cells for _, cells in top], wanted)
            found[title] = (count_wanted(top[start][1], wanted), len(top) > start + 1), chain(top[start:], rows)
    best = max((fit for fit, _ in found.values()), default=None)
    titles = [title for title, (fit, _) in found.items() if fit == best]
    if len(titles) > 1:
        raise UsageError(f"{path} has data on several sheets: {', '.join(titles)}. Name one, as in {path}#{titles[0]}.")
    return found[titles[0]][1] if titles else iter(())


def _rows(path: Path, sheet: Any, is_uncalculated: bool) -> Generator[tuple[str, list[str]]]:
    @cache
    def formulas() -> set[str]:
        with _opened(path, values=False) as book:
            return {cell.coordinate for row in _cells(book[sheet.title]) for cell in row if cell.data_type == "f"}

    merged = _merged_downwards(sheet)
    carried: dict[int, tuple[str, int]] = {}  # By column: a merged cell's text, and the last row that it covers.
    for number, row in enumerate(_cells(sheet), 1):
        place = f"{path}, sheet {sheet.title}, row {number}"
        cells = dict(enumerate((_text(cell, place, formulas, is_uncalculated) for cell in row), 1))
        if any(map(str.strip, cells.values())):
            cells |= {column: text for column, (text, last) in carried.items() if number <= last}
            carried |= {column: (cells.get(column, ""), last) for column, last in merged[number].items()}
            yield place, [cells.get(column, "") for column in range(1, max(cells) + 1)]


def _merged_downwards(sheet: Any) -> defaultdict[int, dict[int, int]]:
    """The last row of each merged cell, by its first row and column. openpyxl does not list them when it streams."""
    from openpyxl.worksheet.cell_range import CellRange

    merged: defaultdict[int, dict[int, int]] = defaultdict(dict)
    with sheet._get_source() as xml:
        for area in (CellRange(name.decode()) for name in _MERGED.findall(xml.read())):
            merged[area.min_row][area.min_col] = area.max_row
    return merged


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
    yield from sheet.iter_rows()


def _text(cell: Any, place: str, formulas: Callable[[], set[str]], is_uncalculated: bool) -> str:
    from openpyxl.utils.datetime import from_excel
    from openpyxl.utils.escape import unescape

    lacks_result = cell.value is None or (is_uncalculated and cell.value == 0)
    if lacks_result and cell.data_type == "n" and hasattr(cell, "coordinate") and cell.coordinate in formulas():
        raise UsageError(
            f"{place}: the formula in {cell.coordinate} has no saved result. Recalculate the workbook and save it."
        )
    if isinstance(cell.value, str):
        return unescape(cell.value)
    if type(cell.value) in (int, float) and cell.style_array.numFmtId in _ASIAN_DATES:
        return shown(from_excel(cell.value, cell.parent.parent.epoch), "yyyy-mm-dd" if cell.value >= 1 else "h:mm:ss")
    return "" if cell.value is None else shown(cell.value, cell.number_format)
