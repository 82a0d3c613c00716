"""The one place where users' files become text, however they were saved."""

import codecs
import errno
import os
import re
import shutil
import threading
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from assay import limits
from assay.errors import UsageError

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_OFFICE_FILES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
    encoding = _encoding(data, None)
    if data.startswith(_OFFICE_FILES) or not _is_text(data, encoding):
        decode(data, str(path))  # Raises the error that says what is wrong, and on which line.
    # A wrong guess at a code page would garble every prompt. Western text has no long runs of accented letters.
    if not encoding.startswith("utf-") and (encoding != "cp1252" or re.search(rb"[\x80-\xff]{4}", data)):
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


def write_text(path: Path, text: str) -> None:
    """If the write fails, as on a full disk, the file is as it was."""
    try:
        if path.exists() and not path.is_file():  # Such as /dev/stdout.
            path.write_text(text, encoding="utf-8", newline="")
        else:
            _replace(path.resolve(), text)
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
    if data.startswith(_OFFICE_FILES):
        raise UsageError(f"{origin} is a workbook, a Word file or an archive, not text. Save it as CSV or plain text.")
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
        raise UsageError(f"{origin} is a binary file, not text.")
    # Files that were joined end to end keep their marks.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff")
    return unicodedata.normalize("NFC", text)


def _is_text(data: bytes, encoding: str) -> bool:
    """Decodes in pieces, since the whole text can take four times the memory of its bytes."""
    pieces = (data[start : start + 2**20] for start in range(0, len(data), 2**20))
    try:
        return not any("\0" in text for text in codecs.iterdecode(pieces, encoding))
    except UnicodeError:
        return False


def _replace(target: Path, text: str) -> None:
    draft = target.with_name(f".{os.getpid()}-{threading.get_ident()}.part")
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        with suppress(OSError):
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _encoding(data: bytes, declared: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" in data:
        return _unmarked_utf16(data) or "latin-1"
    if _is_text(data, "utf-8"):
        return "utf-8"
    # Browsers read "latin-1" as Windows-1252, and pages rely on it.
    declared = "cp1252" if declared and declared.lower() in {"iso-8859-1", "latin-1", "latin1"} else declared
    if declared:
        with suppress(UnicodeError, LookupError):
            data.decode(declared)
            return declared
    return "utf-8" if _is_mostly_utf8(data) else _legacy_encoding(data)


def _is_mostly_utf8(data: bytes) -> bool:
    """Reading it as a code page because of one stray byte would garble every other accent."""
    text = data.decode("utf-8", "replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return text.count("\ufffd") <= beyond_ascii / 2


def _unmarked_utf16(data: bytes) -> str | None:
    high_bytes = {"utf-16-le": data[1::2], "utf-16-be": data[::2]}
    return next((name for name, half in high_bytes.items() if half.count(0) > 0.7 * len(half)), None)


def _legacy_encoding(data: bytes) -> str:
    # Detectors confuse the Latin code pages when accents are few, and Windows-1252 is by far the likeliest.
    if sum(byte > 127 for byte in data) < 0.2 * len(data):
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(data).best()
    return best.encoding if best else "utf-8"
