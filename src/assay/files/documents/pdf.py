"""The text layer of a PDF, as lines with their places."""

import io
import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from assay import limits
from assay.errors import UsageError
from assay.files.documents.document import Document
from assay.files.documents.layout import Line, document_from
from assay.text import storable

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

_Matrix = Sequence[float]
_BOLD = re.compile("Bold|Black|Heavy|CMBX|-Medi$")
# What programs put for a title when the author gave none.
_NO_TITLE = re.compile(r"untitled.*|Microsoft Word - .*|\S+\.(docx?|html?|md|tex|dvi|pdf|txt)", re.IGNORECASE)


def read_pdf(data: bytes, origin: str) -> Document:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It narrates every repair.
    try:
        reader = PdfReader(io.BytesIO(data))
        if reader.is_encrypted and not reader.decrypt(""):
            raise ValueError("it needs a password")
        _check_size(reader, origin)
        pages = [list(_lines(page)) for page in reader.pages]
        title = _clean(str(reader.metadata.title or "")) if reader.metadata else ""
    except UsageError:
        raise
    except Exception as error:  # A damaged file can raise nearly anything.
        raise UsageError(f"{origin} is not a readable PDF: {str(error).rstrip('.')}.") from error
    if not any(character.isalnum() for page in pages for line in page for character in line.text):
        raise UsageError(f"{origin} has no text layer. If it is a scan, run it through OCR first.")
    return document_from(pages, title if title and not _NO_TITLE.fullmatch(title) else None)


def _check_size(reader: "PdfReader", origin: str) -> None:
    if len(reader.pages) > limits.PDF_PAGES:
        raise UsageError(f"{origin} has more pages than the limit of {limits.PDF_PAGES:,}.")
    total = 0
    for number, page in enumerate(reader.pages, 1):
        contents = page.get_contents()
        total += (size := 0 if contents is None else len(contents.get_data()))
        if size > limits.PDF_PAGE_BYTES:
            limit = limits.PDF_PAGE_BYTES // 10**6
            raise UsageError(f"{origin}: page {number} unpacks to more than the limit of {limit} MB.")
        if total > limits.UNPACKED_BYTES:
            raise UsageError(f"{origin} unpacks to more than the limit of {limits.UNPACKED_BYTES // 10**6} MB.")


def _lines(page: "PageObject") -> Iterator[Line]:
    from pypdf import mult

    rows: list[list[Line]] = [[]]

    def note(text: str, canvas: _Matrix, cursor: _Matrix, font: Any, size: float) -> None:
        *_, width, height, x, y = mult(list(cursor), list(canvas))
        scaled = round(abs(size) * math.hypot(width, height), 1)
        bold = bool(font and _BOLD.search(str(font.get("/BaseFont"))))
        for index, piece in enumerate(text.split("\n")):
            if index:
                rows.append([])
            if piece.strip() or rows[-1]:
                rows[-1].append(Line(piece, x, y, scaled, bold))

    page.extract_text(visitor_text=note)
    return map(_joined, filter(None, rows))


def _joined(pieces: Sequence[Line]) -> Line:
    sizes = Counter[float]()
    for piece in pieces:
        sizes[piece.size] += len(piece.text.strip())
    main = next(piece for piece in pieces if piece.size == sizes.most_common(1)[0][0])

    def written(piece: Line) -> str:
        raised = piece.size < 0.9 * main.size and piece.y > main.y + 0.15 * main.size
        return re.sub(r"^\s*(?=\d)", "^", piece.text) if raised else piece.text

    bold = all(piece.bold for piece in pieces if piece.text.strip())
    return replace(main, text=_clean("".join(map(written, pieces))), x=pieces[0].x, bold=bold)


def _clean(text: str) -> str:
    plain = re.sub("[\ufb00-\ufb06]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), storable(text))
    return " ".join(unicodedata.normalize("NFC", plain).split())
