"""Reads the table in an Excel workbook, with each cell as the text that Excel shows."""

import calendar
import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from assay.errors import UsageError, unknown_name
from assay.files.tables import TOP_ROWS, Columns, Table, check_unpacked, count_wanted, find_header
from assay.text import folded, one_line

# Quoted text, an escaped character, padding, a currency, or a colour or condition.
_LITERAL = r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|[_*].|\[\$(?P<currency>[^\]-]*)[^\]]*\]|\[[^\]]*\]'
_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+|(?<=;)(?=;)')
_NUMBER_TOKEN = re.compile(rf"{_LITERAL}|(?P<code>General|@|[0#?]+ [?#]+/[?#\d]+|\.?[0#?][0#?,.]*(?:E[+-]0+)?|%)", re.I)
_DATE_TOKEN = re.compile(rf"(?P<code>\[h+\]|\[m+\]|AM/PM|y+|m+|d+|h+|s+)|{_LITERAL}", re.I)
_REGIONAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
"""Excel shows these two as the reader's computer is set to, so they have no one spelling."""
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
_DAY_ZERO = datetime.datetime.fromisoformat("1899-12-30")


def workbook_table(path: Path, sheet: str | None, wanted: Columns) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml")), path)
        with _opened(path, values=True) as book, ExitStack() as tables:
            sheets = [one for one in book.worksheets if sheet or one.sheet_state == "visible"]
            yield from _chosen(
                path, sheet, wanted, {one.title: tables.enter_context(closing(_rows(path, one))) for one in sheets}
            )
    except UsageError:
        raise
    except Exception as error:  # A damaged file can raise nearly anything.
        cause = one_line(str(error)).rstrip(".")
        raise UsageError(f"{path} is not a readable workbook: {cause}. Save it as .xlsx, with no password.") from error


def _opened(path: Path, *, values: bool) -> closing[Any]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # About styles and other features that it does not keep.
        return closing(openpyxl.load_workbook(path, read_only=True, data_only=values))


def _chosen(path: Path, sheet: str | None, wanted: Columns, tables: dict[str, Table]) -> Table:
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


def _rows(path: Path, sheet: Any) -> Generator[tuple[str, list[str]]]:
    @cache
    def formulas() -> set[str]:
        with _opened(path, values=False) as book:
            return {cell.coordinate for row in _cells(book[sheet.title]) for cell in row if cell.data_type == "f"}

    for number, row in enumerate(_cells(sheet), 1):
        place = f"{path}, sheet {sheet.title}, row {number}"
        cells = [_text(cell, place, formulas) for cell in row]
        if any(map(str.strip, cells)):
            yield place, cells


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs write a wrong size, which would cut the table short.
    yield from sheet.iter_rows()


def _text(cell: Any, place: str, formulas: Callable[[], set[str]]) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(cell.value, str):
        return unescape(cell.value)
    if cell.value is not None:
        return shown(cell.value, cell.number_format)
    if cell.data_type == "n" and hasattr(cell, "coordinate") and cell.coordinate in formulas():
        raise UsageError(
            f"{place}: the formula in {cell.coordinate} has no saved result. Open the workbook and save it again."
        )
    return ""


def shown(value: object, cell_format: str) -> str:
    """A number or date as its format shows it: 7 as `007`, 0.2 as `20%`. openpyxl gives only the value."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, cell_format)
    if isinstance(value, datetime.timedelta):
        value = _DAY_ZERO + value
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(_DAY_ZERO, value)
    if isinstance(value, datetime.date):
        moment = datetime.datetime.fromisoformat(value.isoformat())
        return _date(moment, _REGIONAL_DATES.get(cell_format, cell_format).partition(";")[0])
    return "" if value is None else str(value)


def _literal(token: re.Match[str]) -> str:
    return token["quoted"] or token["escaped"] or token["currency"] or ""


def _number(value: float, cell_format: str) -> str:
    # The sections are for positive numbers, negative ones and zero.
    sections = _SECTION.findall(cell_format) or ["General"]
    which = 1 if value < 0 else 2 if value == 0 else 0
    own_section = which < len(sections) and sections[which] not in ("", "@")
    section = sections[which] if own_section else sections[0]
    codes = [token["code"] for token in _NUMBER_TOKEN.finditer(section) if token["code"]]
    size = Decimal(f"{abs(value):.15g}") * 100 ** codes.count("%")  # Excel keeps 15 digits.
    patterns = [code for code in codes if code != "%"]
    pieces = iter(_spread(size, patterns) if len(patterns) > 1 else [_digits(size, one) for one in patterns])
    text = _NUMBER_TOKEN.sub(lambda t: "%" if t["code"] == "%" else next(pieces) if t["code"] else _literal(t), section)
    return ("-" if value < 0 and not own_section else "") + text.strip()


def _digits(size: Decimal, pattern: str) -> str:
    if pattern.lower() in ("general", "@"):
        return f"{size.normalize():f}"
    if "/" in pattern:
        below = pattern.partition("/")[2]
        exact = Fraction(size)
        near = Fraction(round(exact * int(below)), int(below)) if below.isdigit() else exact
        whole, part = divmod(near.limit_denominator(int(below) if below.isdigit() else 10 ** len(below) - 1), 1)
        return " ".join(str(piece) for piece in (whole, part) if piece) or "0"
    pattern, _, exponent = pattern.upper().partition("E")
    if exponent:
        power = size.adjusted() if size else 0
        return f"{_digits(size.scaleb(-power), pattern)}E{power:+0{len(exponent)}}"
    digits = pattern.rstrip(",")
    size = size.scaleb(3 * (len(digits) - len(pattern)))  # Each comma at the end divides by a thousand.
    before, _, after = digits.partition(".")
    whole_text, _, decimals = f"{_ROUNDING.quantize(size, Decimal(1).scaleb(-len(after))):f}".partition(".")
    whole_text = f"{int(whole_text):,}" if "," in before else whole_text
    decimals = decimals.rstrip("0").ljust(after.count("0"), "0")
    return whole_text.lstrip("0").zfill(before.count("0")) + (f".{decimals}" if decimals else "")


def _spread(size: Decimal, patterns: list[str]) -> list[str]:
    """For a format such as `000-0000`, which is filled from the right."""
    digits, pieces = _digits(size, "".join(patterns)), []
    for pattern in reversed(patterns[1:]):
        digits, piece = digits[: -len(pattern)], digits[-len(pattern) :]
        pieces.append(piece)
    return [digits, *reversed(pieces)]


def _date(moment: datetime.datetime, cell_format: str) -> str:
    codes = [token["code"].lower() for token in _DATE_TOKEN.finditer(cell_format) if token["code"]]
    elapsed = moment - _DAY_ZERO
    month, day = calendar.month_name[moment.month], calendar.day_name[moment.weekday()]
    words = {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "dddd": day}
    words |= {"am/pm": "AM" if moment.hour < 12 else "PM", "yy": f"{moment.year % 100:02}"}
    hour = (moment.hour % 12 or 12) if "am/pm" in codes else moment.hour
    numbers = {"y": moment.year, "m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    numbers |= {"[h": elapsed // datetime.timedelta(hours=1), "[m": elapsed // datetime.timedelta(minutes=1)}
    pieces = []
    for before, code, after in zip(["", *codes], codes, [*codes[1:], ""], strict=False):
        is_minute = code[0] == "m" and ("h" in before or "s" in after)
        number = moment.minute if is_minute else numbers.get(code[:2] if code[0] == "[" else code[0], 0)
        pieces.append(words.get(code) or f"{number:0{len(code.strip('[]'))}}")
    filling = iter(pieces)
    return _DATE_TOKEN.sub(lambda token: next(filling) if token["code"] else _literal(token), cell_format)
