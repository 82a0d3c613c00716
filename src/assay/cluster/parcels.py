"""Files as messages: listed, cut into parcels that are quick to carry, and written out again."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

PARCEL_BYTES = 2**22

_BYTES_PER_NAME = 200


class Piece(NamedTuple):
    name: str
    mode: int
    modified_ns: int
    data: bytes = b""
    """Part of a file, or where a link points."""
    offset: int = 0
    last: bool = True


def contents(folder: Path, under: str = "") -> Iterator[Piece]:
    """Everything in the folder as it is, with `under` before each name. Links are not followed."""
    for path in sorted(folder.iterdir()):
        yield from pieces_of(path, under + path.name)
        if path.is_dir() and not path.is_symlink():
            yield from contents(path, f"{under}{path.name}/")


def pieces_of(path: Path, name: str, *, follow: bool = False) -> Iterator[Piece]:
    """A socket, pipe or device has none."""
    facts = path.stat(follow_symlinks=follow)
    piece = Piece(name, facts.st_mode, facts.st_mtime_ns)
    if stat.S_ISLNK(facts.st_mode):
        yield piece._replace(data=os.fsencode(os.readlink(path)))  # noqa: PTH115  A Path would tidy it.
    elif stat.S_ISDIR(facts.st_mode):
        yield piece
    elif stat.S_ISREG(facts.st_mode):
        with path.open("rb") as file:
            last = False
            while not last:
                offset, data = file.tell(), file.read(PARCEL_BYTES)
                last = len(data) < PARCEL_BYTES
                yield piece._replace(data=data, offset=offset, last=last)


def parcels(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    parcel, size = [], 0
    for piece in pieces:
        parcel.append(piece)
        size += len(piece.data) + _BYTES_PER_NAME
        if size >= PARCEL_BYTES:
            yield parcel
            parcel, size = [], 0
    if parcel:
        yield parcel


def unpack(parcel: Iterable[Piece], folder: Path) -> None:
    """Nothing is written over, or through a link."""
    folder = folder.resolve()
    for piece in parcel:
        path = folder / piece.name
        if not path.parent.resolve().is_relative_to(folder):
            raise OSError(f"{piece.name} leads out of its folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(piece.mode):
            path.symlink_to(os.fsdecode(piece.data))
        elif stat.S_ISDIR(piece.mode):
            path.mkdir(exist_ok=True)
        else:
            with path.open("ab" if piece.offset else "xb") as file:
                file.write(piece.data)
            if piece.last:
                path.chmod(piece.mode & 0o777)
                os.utime(path, ns=(piece.modified_ns, piece.modified_ns))
