"""Inputs kept in a temporary file until their runs begin, so that a batch's memory does not grow with its texts."""

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import SEEK_END
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Any

from assay.errors import AssayError

BYTES_IN_MEMORY = 2**20


class Shelf:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.Lock()

    def put(self, value: object) -> "Shelved":
        with self._lock:
            try:
                start = self._file.seek(0, SEEK_END)
                pickle.dump(value, self._file)
                self._file.flush()
            except OSError as error:
                raise AssayError(
                    f"Cannot keep this batch's inputs in {gettempdir()}: {error.strerror}. TMPDIR names another folder."
                ) from error
        return Shelved(self, start)

    def copy_from(self, start: int) -> Any:
        with self._lock:
            self._file.seek(start)
            return pickle.load(self._file)


@dataclass(frozen=True, slots=True)
class Shelved:
    """Stands for a job's input, for as long as its shelf is open."""

    shelf: Shelf
    start: int

    def copy(self) -> Any:
        return self.shelf.copy_from(self.start)


@contextmanager
def open_shelf() -> Iterator[Shelf]:
    file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
    try:
        yield Shelf(file)
    finally:
        with suppress(OSError):  # On a full disk, closing tries the failed write again.
            file.close()
