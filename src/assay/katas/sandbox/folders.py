"""Folders that untrusted code has written, which may hold anything: links, pipes, no permissions."""

import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from assay.files import read_bytes
from assay.hashing import digest

_DEEPEST = 40


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="assay-")).resolve()
    try:
        yield folder
    finally:
        remove_tree(folder)


def copy_tree(source: Path, destination: Path, skip: Collection[str] = ()) -> None:
    """Files and folders, and links that stay inside. Names in `skip` are left out at any depth.

    Nothing may be writing to `source`.
    """
    root = source.resolve()
    destination.mkdir(parents=True, exist_ok=True)
    for path, mode in _walk(root, skip):
        copy = destination / path.relative_to(root)
        if stat.S_ISDIR(mode):
            copy.mkdir(exist_ok=True)
        elif stat.S_ISREG(mode):
            _allow(path, mode, stat.S_IRUSR)
            copy.unlink(missing_ok=True)
            shutil.copyfile(path, copy)
            copy.chmod(0o755 if mode & stat.S_IXUSR else 0o644)
        elif stat.S_ISLNK(mode) and (end := Path(os.path.realpath(path))).is_relative_to(root):
            copy.unlink(missing_ok=True)
            copy.symlink_to(os.path.relpath(end, path.parent))


def files_in(folder: Path, skip: Collection[str] = ()) -> list[Path]:
    return [path for path, mode in _walk(folder, skip) if stat.S_ISREG(mode)]


def remove_tree(folder: Path) -> None:
    with suppress(OSError, RecursionError):
        for _ in _walk(folder):  # Walking gives back the permissions that removing needs.
            pass
        shutil.rmtree(folder)


def cleared(path: Path) -> Path:
    """A place for a file of ours, whatever the agent put there."""
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    path.unlink(missing_ok=True)
    return path


def write_files(folder: Path, files: Mapping[str, bytes | None]) -> None:
    """Whatever stands in the way of a file or its folders is replaced, so that no link leads the write outside.

    None deletes a file.
    """
    for name, data in files.items():
        for parent in reversed(Path(name).parents[:-1]):
            if (folder / parent).is_symlink() or not (folder / parent).is_dir():
                cleared(folder / parent).mkdir()
        path = cleared(folder / name)
        if data is not None:
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644)


def read_files(folder: Path) -> dict[str, bytes]:
    """The contents of a folder of the user's own, by path."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    kept = (folder / path for path in paths if not {".git", "__pycache__"} & {*path.parts})
    # A task's data may be larger than any file that assay parses.
    return {path.relative_to(folder).as_posix(): read_bytes(path, limit=path.stat().st_size) for path in kept}


def files_hash(files: Mapping[str, bytes | None]) -> str:
    return digest(
        [[path, data if data is None else hashlib.sha256(data).hexdigest()] for path, data in sorted(files.items())]
    )


def bytes_in(folders: Iterable[Path]) -> int:
    """While they are being written to, so this changes nothing and passes over what it cannot read."""
    size, pending = 0, [str(folder) for folder in folders]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                size += entry.stat(follow_symlinks=False).st_size
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    return size


def _walk(folder: Path, skip: Collection[str] = (), depth: int = 0) -> Iterator[tuple[Path, int]]:
    _allow(folder, folder.lstat().st_mode, stat.S_IRWXU)
    for path in sorted(folder.iterdir()):
        if path.name not in skip:
            mode = path.lstat().st_mode
            yield path, mode
            if stat.S_ISDIR(mode) and depth < _DEEPEST:
                yield from _walk(path, skip, depth + 1)


def _allow(path: Path, mode: int, needed: int) -> None:
    if mode & needed != needed:
        with suppress(OSError):
            path.chmod(mode | needed)
