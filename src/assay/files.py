"""The one place where users' files become text, however they were saved."""

import codecs
import os
import unicodedata
from contextlib import suppress
from pathlib import Path

from assay.errors import UsageError

MAX_FILE_BYTES = 20_000_000

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB.")
    return data


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def write_text(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def replace_text(path: Path, text: str) -> None:
    """For a file that holds someone's own words: if the write fails, the file is as it was."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(target)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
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
    try:
        text = data.decode(_encoding(data, declared_encoding))
    except UnicodeError as error:
        raise UsageError(f"{origin} is not readable text ({error}). Save it as UTF-8.") from error
    if "\0" in text:
        raise UsageError(f"{origin} is a binary file, not text.")
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def _encoding(data: bytes, declared: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if b"\0" in data:
        return _unmarked_utf16(data) or "latin-1"
    # Browsers read "latin-1" as Windows-1252, and pages rely on it.
    declared = "cp1252" if declared and declared.lower() in {"iso-8859-1", "latin-1", "latin1"} else declared
    for candidate in filter(None, ("utf-8", declared)):
        try:
            data.decode(candidate)
        except (UnicodeError, LookupError):
            continue
        return candidate
    return _legacy_encoding(data)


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
