"""Sends a project's files to workers, and brings the folders that runs make back."""

import os
import shutil
import stat
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from assay.config import CONFIG_FILE, STATE_FOLDER, Project
from assay.errors import AssayError, UsageError

MOST_BYTES = 200_000_000

_CODE_AND_PROMPTS = {".py", ".md", ".txt", ".jinja", ".jinja2", ".j2"}
_ONLY_ON_REQUEST = (".*", "node_modules", "__pycache__", "site-packages", "experiments/katas", "experiments/workflows")
_RUN_FOLDERS = "experiments/runs"
PACKET_BYTES = 2**22

_BYTES_PER_NAME = 200


class Chunk(NamedTuple):
    """A folder, a link, or a file or part of one."""

    name: str
    mode: int
    modified_ns: int
    data: bytes = b""
    """Part of a file, or where a link points."""
    offset: int = 0
    last: bool = True


def contents(folder: Path, under: str = "") -> Iterator[Chunk]:
    """Everything in the folder as it is, with `under` before each name. Links are not followed."""
    for path in sorted(folder.iterdir()):
        yield from chunks_of(path, under + path.name)
        if path.is_dir() and not path.is_symlink():
            yield from contents(path, f"{under}{path.name}/")


def chunks_of(path: Path, name: str, *, follow: bool = False) -> Iterator[Chunk]:
    """Reads one entry of a folder. A socket, pipe or device has no chunks."""
    facts = path.stat(follow_symlinks=follow)
    chunk = Chunk(name, facts.st_mode, facts.st_mtime_ns)
    if stat.S_ISLNK(facts.st_mode):
        yield chunk._replace(data=os.fsencode(os.readlink(path)))  # noqa: PTH115  A Path would tidy it.
    elif stat.S_ISDIR(facts.st_mode):
        yield chunk
    elif stat.S_ISREG(facts.st_mode):
        with path.open("rb") as file:
            last = False
            while not last:
                offset, data = file.tell(), file.read(PACKET_BYTES)
                last = len(data) < PACKET_BYTES
                yield chunk._replace(data=data, offset=offset, last=last)


def packets(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Groups chunks into lists that are quick to send."""
    packet, size = [], 0
    for chunk in chunks:
        packet.append(chunk)
        size += len(chunk.data) + _BYTES_PER_NAME
        if size >= PACKET_BYTES:
            yield packet
            packet, size = [], 0
    if packet:
        yield packet


def unpack(packet: Iterable[Chunk], folder: Path) -> None:
    """Writes chunks into a folder. Nothing is written over, or through a link."""
    folder = folder.resolve()
    for chunk in packet:
        path = folder / chunk.name
        if not path.parent.resolve().is_relative_to(folder):
            raise OSError(f"{chunk.name} leads out of its folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(chunk.mode):
            path.symlink_to(os.fsdecode(chunk.data))
        elif stat.S_ISDIR(chunk.mode):
            path.mkdir(exist_ok=True)
        else:
            with path.open("ab" if chunk.offset else "xb") as file:
                file.write(chunk.data)
            if chunk.last:
                path.chmod(chunk.mode & 0o777)
                os.utime(path, ns=(chunk.modified_ns, chunk.modified_ns))


class Bundle:
    """The files of a project that go to its workers. Each is read once, so that all workers get the same."""

    def __init__(self, project: Project) -> None:
        self.copied: set[str] = set()
        """The runs' folders that have gone to a worker or come from one."""
        self._root = project.root
        self._patterns = project.settings.cluster.ship
        # assay.toml can hold the database's password. Its settings go in memory.
        self._excluded = [(self._root / name).resolve() for name in (".env", STATE_FOLDER, CONFIG_FILE, _RUN_FOLDERS)]
        self._read: dict[Path, list[Chunk]] = {}
        self._listed: dict[Path, list[Chunk]] = {}
        self._delivered: defaultdict[str, set[str]] = defaultdict(set)
        self._bytes = 0

    def basics(self) -> list[Chunk]:
        """What every worker gets: the code, the prompts, and what assay.toml names."""
        chunks = self._load(self._walk(self._root, _is_code_or_prompt))
        for pattern in self._patterns:
            inside = Path(pattern).parts and not Path(pattern).is_absolute() and ".." not in Path(pattern).parts
            found = [chunk for path in self._root.glob(pattern) for chunk in self.under(path)] if inside else []
            if not found:
                raise UsageError(f"'{pattern}', under [cluster] in {CONFIG_FILE}, matches nothing that can be shipped.")
            chunks += found
        return list(dict.fromkeys(chunks))

    def check(self, folder: str) -> None:
        path = self._root / folder
        if ".." in path.parts or not (path.is_relative_to(self._root) and path.is_dir()):
            raise UsageError(f"A job needs {folder} on its worker, but that is not a folder of the project.")

    def folder(self, name: str) -> list[Chunk]:
        """A run's folder goes just as it now is, since the worker's copy will come back in its place."""
        self.check(name)
        path = self._root / name
        if name not in self.copied and not path.parent.match(_RUN_FOLDERS):
            return self.under(path)
        self.copied.add(name)
        with _reading():
            return list(contents(path, f"{name}/"))

    def under(self, path: Path) -> list[Chunk]:
        """A file, or all of a folder."""
        if path not in self._listed:
            within = self._walk(path, lambda _: True) if path.is_dir() else ()
            self._listed[path] = self._load([path]) + self._load(within) if self._may_ship(path) else []
        return self._listed[path]

    def note_delivery(self, run_id: str, folder: str) -> None:
        self._delivered[run_id].add(folder)
        self.copied.add(folder)

    def delivered_by(self, run_id: str) -> list[str]:
        return [name for name in self._delivered.get(run_id, ()) if (self._root / name).is_dir()]

    def _walk(self, folder: Path, wanted: Callable[[Path], bool], above: tuple[Path, ...] = ()) -> Iterator[Path]:
        """Links are followed, as what they point to may not be on the worker."""
        above = (*above, folder.resolve())
        for path in sorted(folder.iterdir()):
            if wanted(path) and self._may_ship(path) and not any(one.is_relative_to(path.resolve()) for one in above):
                yield path
                yield from self._walk(path, wanted, above) if path.is_dir() else ()

    def _may_ship(self, path: Path) -> bool:
        if not path.exists() or path.match(_RUN_FOLDERS):
            return False
        real = path.resolve()
        if {".env", STATE_FOLDER} & {*path.relative_to(self._root).parts, real.name}:
            return False
        return not any(real.is_relative_to(kept) for kept in self._excluded)

    def _load(self, paths: Iterable[Path]) -> list[Chunk]:
        with _reading():
            return [chunk for path in paths for chunk in self._read_once(path)]

    def _read_once(self, path: Path) -> list[Chunk]:
        if path not in self._read:
            name = path.relative_to(self._root).as_posix()
            self._bytes += path.stat().st_size if path.is_file() else 0
            if self._bytes > MOST_BYTES:
                raise UsageError(
                    f"With {name}, the files for workers pass {MOST_BYTES // 10**6} MB. "
                    "Move what they do not need out of the project, or into a folder whose name starts with a dot."
                )
            self._read[path] = list(chunks_of(path, name, follow=True))
        return self._read[path]


def _is_code_or_prompt(path: Path) -> bool:
    if any(map(path.match, _ONLY_ON_REQUEST)):
        return False
    if path.is_dir():
        return not any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    return path.suffix in _CODE_AND_PROMPTS


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot ship {error.filename}: {error.strerror}.") from error


class Downloads:
    """The folders that one worker sends back. Each is assembled in a hidden folder, and then appears whole."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._staging: dict[str, Path] = {}

    def add(self, name: str, packet: list[Chunk]) -> None:
        with self._or_discard(name):
            unpack(packet, self._staged(name))

    def complete(self, name: str, *, is_update: bool) -> Path | None:
        """Puts the folder in its place. If an unrelated one had the name, returns where that was moved."""
        place, kept = self._root / name, None
        with self._or_discard(name):
            staged = self._staged(name)
            if os.path.lexists(place) and not is_update:
                kept = self._root / STATE_FOLDER / "replaced" / f"{place.name}-{uuid.uuid4().hex[:6]}"
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(place, kept)
            earlier = place.rename(staged.with_name("earlier")) if os.path.lexists(place) else None
            try:
                staged.rename(place)
            except OSError:
                if earlier:
                    earlier.rename(place)
                raise
        self.discard(name)
        return kept

    def discard(self, name: str) -> None:
        if staging := self._staging.pop(name, None):
            shutil.rmtree(staging, ignore_errors=True)

    def discard_all(self) -> None:
        for name in list(self._staging):
            self.discard(name)

    def _staged(self, name: str) -> Path:
        """Beside its place, as a rename cannot cross disks, and a level down, where no reader of runs looks."""
        if name not in self._staging:
            parent = (self._root / name).parent
            parent.mkdir(parents=True, exist_ok=True)
            self._staging[name] = Path(tempfile.mkdtemp(prefix=".arriving-", dir=parent))
            (self._staging[name] / "folder").mkdir()
        return self._staging[name] / "folder"

    @contextmanager
    def _or_discard(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.discard(name)
            raise AssayError(f"Cannot bring {name} back from its worker: {error.strerror or error}.") from error
