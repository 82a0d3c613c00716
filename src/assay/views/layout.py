"""Fits text and tables into a terminal's width. Nothing is left out, and commands and short ids stay whole."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import takewhile, zip_longest
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

_GAP = "  "
_NARROWEST_TEXT = 16
_COMMAND = re.compile(r"`[^`]+`|(?:^|(?<=: ))assay [a-z].*")
_NAME_BREAK = re.compile(r"(?<=[-/:,])|(?=@)")
_LEAD = re.compile(r"^(\s*(?:\[[a-z ]{4}\] |- )?)")  # An indent, and a tag such as [plan] or a list's dash.


def wrapped(text: str, width: int) -> str:
    """Breaks lines between words, but never inside a command."""

    def fill(line: str) -> str:
        _, lead, rest = _LEAD.split(line, maxsplit=1)
        glued = _COMMAND.sub(lambda found: found[0].replace(" ", "\0"), rest)
        lines = textwrap.wrap(glued, max(1, width - len(lead)), break_long_words=False, break_on_hyphens=False)
        return lead + f"\n{' ' * len(lead)}".join(lines).replace("\0", " ")

    return "\n".join(line if cell_len(line) <= width else fill(line) for line in text.split("\n"))


def cell_lines(text: str, width: int) -> list[str]:
    """Breaks between words where it can, and else between the parts of a name such as `lab/small@effort=low:plain`.

    A Chinese character takes two columns, and a vowel sign may take none.
    """
    lines: list[str] = []
    for word in text.split(" "):
        for at, part in enumerate([word] if cell_len(word) <= width else _NAME_BREAK.split(word)):
            if lines and cell_len(longer := lines[-1] + ("" if at else " ") + part) <= width:
                lines[-1] = longer
            else:
                lines += chop_cells(part, width) or [""]
    return lines


def padded(text: str, width: int, *, right: bool = False) -> str:
    spaces = " " * (width - cell_len(text))
    return spaces + text if right else text + spaces


class _Column(NamedTuple):
    cells: Sequence[str]
    """The first is the heading."""
    is_figure: bool
    least: int
    most: int


def fitted_table(rows: Sequence[Sequence[str]], figures: Sequence[bool], width: int) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it belongs to the headings, which are the first row.

    Headings and text wrap, and figures do not. Long names are broken too if that keeps the table in one piece.
    Otherwise, the columns that do not fit go on in a further table below.
    """
    columns = [
        _column(cells, is_figure, width) for cells, is_figure in zip(zip(*rows, strict=True), figures, strict=True)
    ]
    for number, part in enumerate(_parts(columns, width)):
        if number:
            yield "", False
        widths = _widths(part, width)
        for at in range(len(rows)):
            blocks = [cell_lines(column.cells[at], room) for column, room in zip(part, widths, strict=True)]
            if not at:  # Headings stand on the line above their column.
                blocks = [[""] * (max(map(len, blocks)) - len(block)) + block for block in blocks]
            else:  # Or the rest of a wrapped name would look like the next row's.
                blocks[0][1:] = (_GAP * (cell_len(_GAP + text) <= widths[0]) + text for text in blocks[0][1:])
            for line in zip_longest(*blocks, fillvalue=""):
                cells = zip(line, widths, part, strict=True)
                yield _GAP.join(padded(text, room, right=one.is_figure) for text, room, one in cells).rstrip(), not at


def _column(cells: Sequence[str], is_figure: bool, width: int) -> _Column:
    heading, *body = cells
    longest = max(map(cell_len, body), default=0)
    longest_word = max(cell_len(word) for cell in cells for word in cell.split(" "))
    least = max(longest_word, longest if is_figure else min(longest, _NARROWEST_TEXT))
    return _Column(cells, is_figure, max(1, min(least, width * 3 // 5)), max(1, longest, cell_len(heading)))


def _least_width(columns: Sequence[_Column]) -> int:
    return sum(column.least + len(_GAP) for column in columns) - len(_GAP)


def _parts(columns: Sequence[_Column], width: int) -> list[list[_Column]]:
    """Each part starts with the leading columns that tell the rows apart."""
    if _least_width(columns) <= width:
        return [list(columns)]
    narrow = [one if one.is_figure else one._replace(least=min(one.least, _NARROWEST_TEXT)) for one in columns]
    if _least_width(narrow) <= width:
        return [narrow]
    names = list(takewhile(lambda column: not column.is_figure, columns[:-1])) or [columns[0]]
    enough = (n for n in range(1, len(names)) if _tells_rows_apart(names[:n]))
    names = names[: next(enough, len(names))]
    parts = [list(names)]
    for column in columns[len(names) :]:
        if _least_width([*parts[-1], column]) > width and len(parts[-1]) > len(names):
            parts.append(list(names))
        parts[-1].append(column)
    return parts


def _tells_rows_apart(columns: Sequence[_Column]) -> bool:
    return len(set(zip(*(column.cells for column in columns), strict=True))) == len(columns[0].cells)


def _widths(columns: Sequence[_Column], width: int) -> list[int]:
    """The widest column gives way first: down to its least width, and below that only if nothing else fits."""
    widths, room = [column.most for column in columns], width - len(_GAP) * (len(columns) - 1)
    while sum(widths) > max(room, len(widths)):
        loose = [at for at, column in enumerate(columns) if widths[at] > column.least]
        at = max(loose or range(len(widths)), key=lambda at: widths[at])
        widths[at] = min(widths[at] - 1, max(room, 1))
    return widths
