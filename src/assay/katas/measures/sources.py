"""Reading a folder that an agent controls, and may be changing at this moment.

Every name is opened relative to its open parent and without following links, so no swap of a folder
for a link, however timed, leads outside.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal

Language = Literal["typescript", "python"]
Role = Literal["production", "test"]

MAX_FILE_BYTES = 200_000
MAX_TOTAL_BYTES = 1_000_000
MAX_ENTRIES = 10_000
MAX_FOLDER_DEPTH = 30

_SUFFIXES = {"typescript": (".ts", ".tsx", ".mts", ".cts"), "python": (".py",)}
_TEST_FILE = re.compile(r".*\.(spec|test)\.[cm]?tsx?|(test_.*|.*_test|tests?|conftest)\.py")
_TEST_FOLDERS = frozenset({"test", "tests", "__tests__"})
_INSTALLED = frozenset({"node_modules", "__pycache__", "venv", "site-packages"})


class UnreadableCode(Exception):
    """Part of the code cannot be read, so any figure for the rest would be too low."""


def role_of(path: str, language: Language) -> Role | None:
    """Whether the file at this path, from the top of the folder, is production code, test code or neither."""
    *folders, name = PurePosixPath(path).parts or ("",)
    if name.startswith(".") or not name.endswith(_SUFFIXES[language]) or not _may_hold_code(folders):
        return None
    if _TEST_FILE.fullmatch(name) or _TEST_FOLDERS.intersection(folders):
        return "test"
    return "production" if folders else None


def read_sources(folder: Path, language: Language) -> dict[str, str]:
    """Production and test code, by path. Only regular files count."""
    sources: dict[str, str] = {}
    total = 0
    try:
        for path, data in _walk(os.open(folder, os.O_RDONLY | os.O_DIRECTORY), [], language, count(1)):
            total += len(data)
            if len(data) > MAX_FILE_BYTES or total > MAX_TOTAL_BYTES:
                raise UnreadableCode(f"{path} takes the code over its size limit")
            sources[path] = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    except OSError as error:
        raise UnreadableCode(str(error)) from error
    return dict(sorted(sources.items()))


def open_regular(path: Path | str, parent: int | None = None) -> BinaryIO | None:
    """None for a link, a pipe, a device or nothing at all."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if stat.S_ISREG(os.lstat(path, dir_fd=parent).st_mode):
            # It may have been swapped since: the flags keep that from blocking or leading elsewhere.
            opened = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            if stat.S_ISREG(os.fstat(opened).st_mode):
                return os.fdopen(opened, "rb")
            os.close(opened)
    return None


def _may_hold_code(folders: list[str]) -> bool:
    if folders and folders[0] != "src" and folders[0] not in _TEST_FOLDERS:
        return False
    return not any(name.startswith(".") or name in _INSTALLED for name in folders)


def _walk(parent: int, folders: list[str], language: Language, seen: Iterator[int]) -> Iterator[tuple[str, bytes]]:
    """Takes an open folder, and closes it."""
    with ExitStack() as opened:
        opened.callback(os.close, parent)
        for entry in opened.enter_context(os.scandir(parent)):
            if next(seen) > MAX_ENTRIES or len(folders) > MAX_FOLDER_DEPTH:
                raise UnreadableCode("too many files, or folders nested too deep")
            parts = [*folders, entry.name]
            if entry.is_dir(follow_symlinks=False):
                if _may_hold_code(parts):
                    child = os.open(entry.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
                    yield from _walk(child, parts, language, seen)
            elif role_of(path := "/".join(parts), language) and (file := open_regular(entry.name, parent)):
                with file:
                    yield os.fsencode(path).decode(errors="backslashreplace"), file.read(MAX_FILE_BYTES + 1)
