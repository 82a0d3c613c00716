"""The text layer of a PDF, with its lines joined into paragraphs again."""

import io
import logging
import re
import unicodedata
from collections.abc import Iterator

from assay.documents.document import Block, Document
from assay.errors import UsageError
from assay.text import storable

_FULL_LINE = 0.8


def read_pdf(data: bytes, origin: str) -> Document:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It narrates every repair.
    try:
        reader = PdfReader(io.BytesIO(data))
        if reader.is_encrypted and not reader.decrypt(""):
            raise ValueError("it needs a password")
        text = "\n".join(page.extract_text() for page in reader.pages)
        title = str(reader.metadata.title or "") if reader.metadata else ""
    except Exception as error:  # A damaged file can raise nearly anything.
        raise UsageError(f"{origin} is not a readable PDF: {error}.") from error
    if not any(map(str.isalnum, text)):
        raise UsageError(f"{origin} has no text layer. If it is a scan, run it through OCR first.")
    plain = re.sub("[\ufb00-\ufb06]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), storable(text))
    return Document(storable(title).strip() or None, tuple(map(Block, _paragraphs(plain))))


def _paragraphs(text: str) -> Iterator[str]:
    lines = [" ".join(line.split()) for line in unicodedata.normalize("NFC", text).splitlines()]
    lengths = sorted(map(len, filter(None, lines)))
    margin = lengths[len(lengths) * 3 // 4]
    paragraph = ""
    for line in filter(None, lines):
        broken_word = re.search(r"[a-z]-$", paragraph) and line[0].islower()
        paragraph = paragraph[:-1] + line if broken_word else f"{paragraph} {line}".strip()
        if len(line) < _FULL_LINE * margin and not line.endswith((",", "-")):
            yield paragraph
            paragraph = ""
    if paragraph:
        yield paragraph
