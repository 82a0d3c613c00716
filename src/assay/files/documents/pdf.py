"""Reads the text layer of a PDF.

pypdf gives lines with their places and sizes. From those, running heads and page numbers are removed, footnotes are
set aside, and headings, paragraphs and code are put together again.

Arabic, Hindi and Thai often come out garbled. A font's shapes for them do not map one to one onto letters, so writers
note the real letters in ActualText spans, which pypdf passes over, and Arabic is stored in drawing order. On files from
Chromium and LibreOffice, pdfium, poppler and pdf_oxide also split words or reversed letters. So such text gets a
warning, and counts as garbled if the file itself shows that we misread it.
"""

import io
import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any

from assay import limits
from assay.files.documents.document import (
    COMPLEX_SCRIPT,
    LARGER,
    UNPACKS_TO_TOO_MUCH,
    Block,
    Document,
    Unreadable,
    as_markdown,
    check_limit,
)
from assay.text import UNSPACED, count_words, counted, storable

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

_Matrix = Sequence[float]
_BOLD = re.compile("Bold|Black|Heavy|CMBX|-Medi$")
_MONOSPACED = re.compile(r"Mono(?!type)|Courier|Consolas|Menlo|CMTT|SFTT")
_UNMAPPED = re.compile("[\u2e80-\u2fdf\ufffd]")
_DOUBTFUL_LETTERS = {
    COMPLEX_SCRIPT: "a PDF holds scripts such as Arabic, Hindi and Thai as shapes in drawing order, not as letters",
    _UNMAPPED: "its fonts do not say which letters some of their shapes stand for",
}
# Also Arabic's joined shapes, but for those that people type, and a word that starts with a letter that only ends one.
_MISREAD = re.compile(rf"{_UNMAPPED.pattern}|[\ufb50-\ufd3d\ufe70-\ufefc]|(?<!\S)\u0629\w+")
_DOUBTFUL_SHARE = 0.1
_MISREAD_SHARE = 0.01
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")
# What programs put for a title when the author gave none.
_NO_TITLE = re.compile(
    r"untitled.*|Microsoft \w+ - .*|(PowerPoint )?Presentation|(Slide|Document) ?\d*"
    r"|\S+\.(docx?|pptx?|html?|md|tex|dvi|pdf|txt)",
    re.IGNORECASE,
)
_EDGE_LINES = 2
_FULL_LINE = 0.8
_SMALLER = 0.93
_WIDE_GAP = 1.3
_MONOSPACED_WIDTH = 0.6
_MOST_WORDS_IN_A_HEADING = 25
_PARAGRAPHS_UP_TO_A_TITLE = 4
_UNSPACED = f"[{UNSPACED}\u3000-\u303f\uff00-\uffef]"  # With their punctuation.
_BREAK_WITHIN_A_WORD = re.compile(f"(?<=[a-z])[-\u00ad]\n(?=[a-z])|(?<={_UNSPACED})\n(?={_UNSPACED})")
_PAGE_NUMBER = re.compile(r"[-–—\[( ]*([Pp]age )?(\d{1,3}|[ivx]{1,6})( ?(of|/) ?\d+)?[-–—\]) ]*")
_ADDED_BY_A_BROWSER = re.compile(r"\w+://\S+ \d+/\d+|[\d/.-]{6,10},? \d\d?:\d\d .*")
_CONTENTS_ENTRY = re.compile(r"(\. ?){5} ?(\d+|[ivx]+)$")
_BULLET = re.compile(r"^[•◦▪‣●\uf0b7] ?")
_NOTE_NUMBER = re.compile(r"\^?(\d{1,3})(?![\d%])[.)]? ?(?=\D)")
_SENTENCE_END = re.compile(r"""[.?!:。？！।؟]["'”’)]*(\^\d+)?$""")


@dataclass(frozen=True)
class Line:
    text: str
    x: float
    y: float
    """From the bottom of the page."""
    size: float
    bold: bool
    monospaced: bool = False


_Page = Sequence[Line]


@dataclass(frozen=True)
class _Body:
    """How the ordinary text is set."""

    size: float
    leading: float
    characters: int
    bold: bool
    monospaced: bool

    @classmethod
    def of(cls, pages: Sequence[_Page]) -> "_Body":
        sizes = Counter[float]()
        for line in (line for page in pages for line in page):
            sizes[line.size] += len(line.text)
        [(size, _)] = sizes.most_common(1)
        pairs = (pair for page in pages for pair in pairwise(page) if pair[0].size == pair[1].size == size)
        gaps = sorted(above.y - below.y for above, below in pairs if above.y - below.y > size / 2)
        lengths = sorted(len(line.text) for page in pages for line in page if line.size == size)
        bold = sum(line.bold for page in pages for line in page) > len(lengths) / 2
        monospaced = sum(line.monospaced for page in pages for line in page) > len(lengths) / 2
        leading = gaps[len(gaps) // 4] if gaps else 1.2 * size
        return cls(size, leading, lengths[len(lengths) * 3 // 4], bold, monospaced)

    def is_code(self, line: Line) -> bool:
        return line.monospaced and not self.monospaced

    def is_smaller(self, line: Line) -> bool:
        return line.size < _SMALLER * self.size

    def is_larger(self, line: Line) -> bool:
        return line.size > LARGER * self.size


def read_pdf(data: bytes) -> Document:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It logs every repair.
    try:
        reader = PdfReader(io.BytesIO(data))
        if reader.is_encrypted and not reader.decrypt(""):
            raise ValueError("it needs a password")
        _check_size(reader)
        readings = [_read_page(page) for page in reader.pages]
        title = _clean(str(reader.metadata.title or "")) if reader.metadata else ""
    except Unreadable:
        raise
    except Exception as error:  # A damaged file can raise nearly anything.
        raise Unreadable(f"is not a readable PDF: {str(error).rstrip('.')}") from error
    pages = [lines for lines, _ in readings]
    if not any(character.isalnum() for page in pages for line in page for character in line.text):
        raise Unreadable("has no text layer. If it is a scan, run it through OCR first")
    document = _document(pages, title if title and not _NO_TITLE.fullmatch(title) else None)
    text = as_markdown(document.blocks)
    document = replace(document, whole_text=f"{title}\n{document.title or ''}\n{text}")
    count, cause = max((len(letter.findall(text)), cause) for letter, cause in _DOUBTFUL_LETTERS.items())
    misread = sum(map(len, _MISREAD.findall(text))) + sum(missed for _, missed in readings)
    is_garbled = count > _DOUBTFUL_SHARE * len(text) and misread > _MISREAD_SHARE * len(text)
    extent = "reads as garbled text" if is_garbled else f"has {counted(count, 'character')} that may be garbled"
    warning = f"{extent}: {cause}. Save the original as Word (.docx) or HTML, and use that"
    return replace(document, warning=warning, is_garbled=is_garbled) if count else document


def _check_size(reader: "PdfReader") -> None:
    check_limit(len(reader.pages), limits.PDF_PAGES, "has more pages than the limit of {limit}")
    total = 0
    for number, page in enumerate(reader.pages, 1):
        contents = page.get_contents()
        total += (size := 0 if contents is None else len(contents.get_data()))
        check_limit(size, limits.PDF_PAGE_BYTES, f"is too large: page {number} {UNPACKS_TO_TOO_MUCH}")
        check_limit(total, limits.UNPACKED_BYTES, UNPACKS_TO_TOO_MUCH)


def _read_page(page: "PageObject") -> tuple[_Page, int]:
    """Its lines, and how many letters of a complex script the page notes but the lines lack."""
    from pypdf import mult
    from pypdf.generic import create_string_object

    rows: list[list[Line]] = [[]]
    actual_text, spans = "", Counter[str]()

    def correct(operator: bytes, operands: list[Any], *_: _Matrix) -> None:
        """Where a font has one shape for 人 and the radical ⼈, Chromium names the radical and notes the letter."""
        nonlocal actual_text
        if operator == b"BDC" and operands and isinstance(operands[-1], dict):
            noted = operands[-1].get("/ActualText", "")
            actual_text = str(create_string_object(noted)) if isinstance(noted, bytes | str) else ""
            spans[_clean(actual_text).replace(" ", "")] += 1
        elif operator == b"EMC":
            actual_text = ""
        elif operator == b"Tj" and _IDEOGRAPH.fullmatch(actual_text):
            operands[:], actual_text = [actual_text], ""

    def note(text: str, canvas: _Matrix, cursor: _Matrix, font: Any, size: float) -> None:
        *_, width, height, x, y = mult(list(cursor), list(canvas))
        scaled = round(abs(size) * math.hypot(width, height), 1)
        name = str(font and font.get("/BaseFont"))
        bold, monospaced = bool(_BOLD.search(name)), bool(_MONOSPACED.search(name))
        for index, piece in enumerate(text.split("\n")):
            if index:
                rows.append([])
            if piece.strip() or rows[-1] or (piece and monospaced):
                rows[-1].append(Line(piece, x, y, scaled, bold, monospaced))

    page.extract_text(visitor_operand_before=correct, visitor_text=note)
    lines = [_joined(row) for row in rows if any(piece.text.strip() for piece in row)]
    read = "".join(line.text for line in lines).replace(" ", "")
    # A span alone proves nothing: Chromium also notes syllables that read correctly.
    missed = (len(span) * max(n - read.count(span), 0) for span, n in spans.items() if COMPLEX_SCRIPT.search(span))
    return lines, sum(missed)


def _joined(pieces: Sequence[Line]) -> Line:
    sizes = Counter[float]()
    for piece in pieces:
        sizes[piece.size] += len(piece.text.strip())
    main = next(piece for piece in pieces if piece.size == sizes.most_common(1)[0][0])

    def written(piece: Line) -> str:
        raised = piece.size < 0.9 * main.size and piece.y > main.y + 0.15 * main.size
        return re.sub(r"^\s*(?=\d)", "^", piece.text) if raised else piece.text

    text, inked = "".join(map(written, pieces)), [piece for piece in pieces if piece.text.strip()]
    bold, monospaced = all(piece.bold for piece in inked), all(piece.monospaced for piece in inked)
    indent = (len(text) - len(text.lstrip())) * _MONOSPACED_WIDTH * main.size if monospaced else 0
    return Line(_clean(text), pieces[0].x + indent, main.y, main.size, bold, monospaced)


def _clean(text: str) -> str:
    plain = re.sub("[\ufb00-\ufb06]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), storable(text))
    return " ".join(unicodedata.normalize("NFC", plain).split())


def _document(pages: Sequence[_Page], title: str | None) -> Document:
    body = _Body.of(pages)
    parts = [_split_off_notes(page, body) for page in _without_margins(pages, body)]
    prose = [line for text, _ in parts for line in text if not _CONTENTS_ENTRY.search(line.text[-40:])]
    paragraphs = [lines for lines in _paragraphs(prose, body) if any(map(str.isalnum, paragraph_text(lines)))]
    title = title or _title(paragraphs, body)
    if title and paragraphs and paragraph_text(paragraphs[0]).casefold() == title.casefold():
        del paragraphs[0]
    sizes = _heading_sizes(paragraphs, body)
    levels = {size: min(level, 6) for level, size in enumerate(sorted(sizes, reverse=True), 2)}
    blocks = (_block(lines, body, levels) for lines in paragraphs)
    notes = (Block(_NOTE_NUMBER.sub(r"\1. ", paragraph_text(small), count=1)) for _, small in parts if small)
    return Document(title, tuple(_with_lists_joined(blocks)), back_matter=tuple(notes))


def _block(lines: Sequence[Line], body: _Body, heading_levels: Mapping[float, int]) -> Block:
    if not body.is_code(lines[0]):
        return Block(paragraph_text(lines), heading_levels[lines[0].size] if _is_heading(lines, body) else 0)
    left = min(line.x for line in lines)
    code = (" " * round((line.x - left) / (_MONOSPACED_WIDTH * line.size)) + line.text for line in lines)
    return Block("\n".join(["```", *code, "```"]))


def _without_margins(pages: Sequence[_Page], body: _Body) -> Iterator[_Page]:
    """A height at which the same words come back, page after page, is a margin, whatever it holds elsewhere."""
    edges = [[line for line in _edges(page, body) if not body.is_larger(line)] for page in pages]
    repeats = Counter(mark for edge in edges for mark in set(map(_mark, edge)))
    heights = Counter(height for edge in edges for height in {round(one.y) for one in edge if repeats[_mark(one)] > 1})
    margins = {height for height, count in heights.items() if count >= len(pages) / 3}
    for page, edge in zip(pages, edges, strict=True):
        margin = {line for line in edge if round(line.y) in margins or _PAGE_NUMBER.fullmatch(line.text)}
        margin |= {line for line in page if body.is_smaller(line) and _ADDED_BY_A_BROWSER.fullmatch(line.text)}
        yield [line for line in page if line not in margin]


def _edges(page: _Page, body: _Body) -> Iterator[Line]:
    """The top and bottom lines, if a gap sets them apart from the rest."""
    upwards = sorted(page, key=lambda line: line.y)
    for inwards in (upwards, upwards[::-1]):
        steps = enumerate(pairwise(inwards[: _EDGE_LINES + 1]), 1)
        apart = [count for count, (one, next_in) in steps if abs(one.y - next_in.y) > _WIDE_GAP * body.leading]
        yield from inwards[: max(apart, default=len(page) == 1)]


def _mark(line: Line) -> tuple[int, str]:
    return round(line.y), re.sub(r"[\d\s]+", "", line.text)


def _split_off_notes(page: _Page, body: _Body) -> tuple[_Page, _Page]:
    start = len(page)
    while start and body.is_smaller(page[start - 1]):
        start -= 1
    is_note = start and start < len(page) and _NOTE_NUMBER.match(page[start].text)
    return (page[:start], page[start:]) if is_note else (page, ())


def _paragraphs(lines: Sequence[Line], body: _Body) -> Iterator[list[Line]]:
    paragraph = list(lines[:1])
    for above, line in pairwise(lines):
        ends = not body.is_code(line) if body.is_code(paragraph[0]) else _begins_a_paragraph(above, line, body)
        if ends:
            yield paragraph
            paragraph = []
        paragraph.append(line)
    if paragraph:
        yield paragraph


def _begins_a_paragraph(above: Line, line: Line, body: _Body) -> bool:
    gap = above.y - line.y  # Negative at the top of a page or column.
    if body.is_code(line):  # Unless it is an address or a name that fills a line of prose.
        would_have_fitted = len(above.text) + len(line.text) < _FULL_LINE * body.characters
        return gap > _WIDE_GAP * body.leading or would_have_fitted or bool(_SENTENCE_END.search(above.text))
    if body.is_larger(above) or body.is_larger(line):
        return above.size != line.size or not 0 <= gap < 2 * line.size
    if gap > _WIDE_GAP * body.leading or _BULLET.match(line.text):
        return True
    if line.text[0].islower() or above.text.endswith((",", "-")):
        return False
    indented = gap > 0 and line.x > above.x + body.size / 2 and not _BULLET.match(above.text)
    short = len(above.text) < _FULL_LINE * body.characters
    return short or bool(indented and _SENTENCE_END.search(above.text))


def _is_heading(lines: Sequence[Line], body: _Body) -> bool:
    bold_line = len(lines) == 1 and lines[0].bold > body.bold and not lines[0].text.endswith((".", ":"))
    is_set_apart = body.is_larger(lines[0]) or bold_line
    text = paragraph_text(lines)
    return is_set_apart and len(text) > 1 and count_words(text) <= _MOST_WORDS_IN_A_HEADING


def _heading_sizes(paragraphs: Iterable[Sequence[Line]], body: _Body) -> Counter[float]:
    return Counter(lines[0].size for lines in paragraphs if _is_heading(lines, body))


def _title(paragraphs: Sequence[Sequence[Line]], body: _Body) -> str | None:
    """The largest heading near the start, if no other has its size and it is no smaller than headings usually are."""
    sizes = _heading_sizes(paragraphs, body)
    headings = [lines for lines in paragraphs[:_PARAGRAPHS_UP_TO_A_TITLE] if _is_heading(lines, body)]
    if not (largest := max(headings, key=lambda lines: lines[0].size, default=None)):
        return None
    size = largest[0].size
    return paragraph_text(largest) if sizes[size] == 1 and size >= sizes.most_common(1)[0][0] else None


def paragraph_text(lines: Iterable[Line]) -> str:
    text = _BREAK_WITHIN_A_WORD.sub("", "\n".join(line.text for line in lines))
    return _BULLET.sub("- ", text.replace("\n", " "))


def _with_lists_joined(blocks: Iterable[Block]) -> Iterator[Block]:
    for is_list, group in groupby(blocks, key=lambda block: block.text.startswith("- ")):
        run = list(group)
        yield from [Block("\n".join(block.text for block in run))] if is_list else run
