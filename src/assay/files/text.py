"""Reads users' files as text, however they were saved, and writes files so that a failure leaves them whole."""

import codecs
import errno
import os
import re
import unicodedata
import uuid
from pathlib import Path
from typing import TextIO

from assay import limits
from assay.errors import UsageError

_NOT_PLAIN_TEXT = {
    **dict.fromkeys((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "a workbook, a Word file or an archive"),
    b"{\\rtf": "an RTF document",
    b"%PDF-": "a PDF",
}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ASCII = bytes(range(128))
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}")  # Western text has no long runs of accented letters.
_LEAST_CONFIDENCE = 0.06


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    limit = limit or limits.FILE_BYTES
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe.
            data = file.read(limit + 1) if size <= limit else b""
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if max(size, len(data)) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit // 10**6} MB.")
    return data


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def open_text(path: Path, limit: int | None = None) -> TextIO:
    """For data, whose accents and line ends must stay as they were saved, and which may be too large to read whole."""
    data = read_bytes(path, limit)
    encoding = _encoding(data)
    if data.startswith(tuple(_NOT_PLAIN_TEXT)) or not _is_text(data, encoding):
        decode(data, str(path))  # Raises the error that says what is wrong, and on which line.
    # A wrong guess at a code page would garble every prompt.
    if not encoding.startswith("utf-") and (encoding != "cp1252" or _NOT_WESTERN.search(data)):
        raise UsageError(f"{path} is in an encoding that cannot be told for certain. Save it as UTF-8.")
    return path.open(encoding=encoding, newline="")


def visible_files(folder: Path) -> list[Path]:
    """The files in a folder and those below it, in order. Hidden files and Office's lock files are left out."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] not in ".~"]
        files += filter(Path.is_file, (Path(parent, name) for name in names if name[0] not in ".~"))
        if len(files) > limits.FILES_IN_A_FOLDER:
            raise UsageError(f"{folder} holds more files than the limit of {limits.FILES_IN_A_FOLDER:,}.")
    return sorted(files)


def nearby(path: Path) -> Path:
    """The same file, as short as it can be written for messages."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, data: bytes) -> None:
    """Makes the folders above the file too. If the write fails, as on a full disk, the file is as it was."""
    import safer

    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout.
            path.write_bytes(data)
            return
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        draft = path.resolve().with_name(f".{uuid.uuid4().hex}.part")  # With a name, it gets the usual permissions.
        with safer.open(path, "wb", make_parents=True, temp_file=draft) as file:
            file.write(data)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def read_end(path: Path, size: int) -> str:
    """The last bytes of a program's log, which can be huge and need not be clean text. Empty if there is none."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def decode(data: bytes, origin: str, declared_encoding: str | None = None) -> str:
    """Text with composed accents and `\\n` line ends."""
    for start, kind in _NOT_PLAIN_TEXT.items():
        if data.startswith(start):
            raise UsageError(f"{origin} is {kind}, not text. Save it as CSV or plain text.")
    encoding = _encoding(data, declared_encoding)
    try:
        # A page that says it is UTF-8 is taken at its word, as browsers do.
        text = data.decode(encoding, "replace" if declared_encoding and encoding == "utf-8" else "strict")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "ignore").count("\n") + 1
        raise UsageError(
            f"{origin}, line {line} is not readable text: it is not {encoding} like the rest. Save it as UTF-8."
        ) from error
    if "\0" in text:
        raise UsageError(f"{origin} is a binary file, not text: it holds a NUL character.")
    # Files that were joined end to end keep their byte-order marks.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff")
    return unicodedata.normalize("NFC", text)


def _is_text(data: bytes, encoding: str) -> bool:
    """Decodes in pieces, since the whole text can take four times the memory of its bytes."""
    pieces = (data[start : start + 2**20] for start in range(0, len(data), 2**20))
    try:
        return not any("\0" in text for text in codecs.iterdecode(pieces, encoding))
    except UnicodeError:
        return False


def _encoding(data: bytes, declared: str | None = None) -> str:
    """UTF-8, or the encoding that a page declares, or chardet's guess where that cannot garble ordinary files."""
    if _is_text(data, "utf-8"):
        return "utf-8"
    import chardet
    import webencodings

    # A label means what it does to browsers: "gb2312" and "latin-1" stand for larger sets.
    label = webencodings.lookup(declared or "")
    if label and not data.startswith(_BYTE_ORDER_MARKS) and _is_text(data, label.codec_info.name):
        return str(label.codec_info.name)
    accents, as_utf8 = data.translate(None, _ASCII), data.decode("utf-8", "ignore").encode()
    # Reading UTF-8 as a code page because of one stray byte would garble every other accent.
    if accents and len(data) - len(as_utf8) <= len(accents) / 3:
        return "utf-8"
    guess = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    # With only a few signs to go by, chardet reads Windows-1252's £5 as Ł5.
    if guess["confidence"] < _LEAST_CONFIDENCE and len(accents) < len(data) / 5 and not _NOT_WESTERN.search(data):
        return "cp1252"
    return codecs.lookup(guess["encoding"] or "latin-1").name
