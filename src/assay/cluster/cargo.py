"""Which of a project's files go to its workers. Each is read once, so that all get the same."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from assay.cluster.parcels import Piece, contents, pieces_of
from assay.config import CONFIG_FILE, STATE_FOLDER, Project
from assay.errors import UsageError

MOST_BYTES = 200_000_000

_CODE_AND_PROMPTS = {".py", ".md", ".txt", ".jinja", ".jinja2", ".j2"}
_ONLY_ON_REQUEST = (".*", "node_modules", "__pycache__", "site-packages", "experiments/katas", "experiments/workflows")
_POOL = "experiments/runs"


class Cargo:
    def __init__(self, project: Project) -> None:
        self.travelled: set[str] = set()
        """The runs' folders that have gone to a worker or come from one."""
        self._root = project.root
        self._patterns = project.settings.cluster.ship
        # assay.toml can hold the database's password. Its settings go in memory.
        self._kept_back = [(self._root / name).resolve() for name in (".env", STATE_FOLDER, CONFIG_FILE, _POOL)]
        self._read: dict[Path, list[Piece]] = {}
        self._listed: dict[Path, list[Piece]] = {}
        self._delivered: defaultdict[str, set[str]] = defaultdict(set)
        self._bytes = 0

    def basics(self) -> list[Piece]:
        """What every worker gets: the code, the prompts, and what assay.toml names."""
        pieces = self._load(self._walk(self._root, _is_code_or_prompt))
        for pattern in self._patterns:
            inside = Path(pattern).parts and not Path(pattern).is_absolute() and ".." not in Path(pattern).parts
            found = [piece for path in self._root.glob(pattern) for piece in self.under(path)] if inside else []
            if not found:
                raise UsageError(f"'{pattern}', under [cluster] in {CONFIG_FILE}, matches nothing that can be shipped.")
            pieces += found
        return list(dict.fromkeys(pieces))

    def check(self, folder: str) -> None:
        path = self._root / folder
        if ".." in path.parts or not (path.is_relative_to(self._root) and path.is_dir()):
            raise UsageError(f"A job needs {folder} on its worker, but that is not a folder of the project.")

    def folder(self, name: str) -> list[Piece]:
        """A run's folder goes just as it now is, since the worker's copy will come back in its place."""
        self.check(name)
        path = self._root / name
        if name not in self.travelled and not path.parent.match(_POOL):
            return self.under(path)
        self.travelled.add(name)
        with _reading():
            return list(contents(path, f"{name}/"))

    def under(self, path: Path) -> list[Piece]:
        """A file, or all of a folder."""
        if path not in self._listed:
            within = self._walk(path, lambda _: True) if path.is_dir() else ()
            self._listed[path] = self._load([path]) + self._load(within) if self._may_go(path) else []
        return self._listed[path]

    def note_delivery(self, run_id: str, folder: str) -> None:
        self._delivered[run_id].add(folder)
        self.travelled.add(folder)

    def delivered_by(self, run_id: str) -> list[str]:
        return [name for name in self._delivered.get(run_id, ()) if (self._root / name).is_dir()]

    def _walk(self, folder: Path, wanted: Callable[[Path], bool], above: tuple[Path, ...] = ()) -> Iterator[Path]:
        """Links are followed, as what they point to may not be on the worker."""
        above = (*above, folder.resolve())
        for path in sorted(folder.iterdir()):
            if wanted(path) and self._may_go(path) and not any(one.is_relative_to(path.resolve()) for one in above):
                yield path
                yield from self._walk(path, wanted, above) if path.is_dir() else ()

    def _may_go(self, path: Path) -> bool:
        if not path.exists() or path.match(_POOL):
            return False
        real = path.resolve()
        if {".env", STATE_FOLDER} & {*path.relative_to(self._root).parts, real.name}:
            return False
        return not any(real.is_relative_to(kept) for kept in self._kept_back)

    def _load(self, paths: Iterable[Path]) -> list[Piece]:
        with _reading():
            return [piece for path in paths for piece in self._read_once(path)]

    def _read_once(self, path: Path) -> list[Piece]:
        if path not in self._read:
            name = path.relative_to(self._root).as_posix()
            self._bytes += path.stat().st_size if path.is_file() else 0
            if self._bytes > MOST_BYTES:
                raise UsageError(
                    f"With {name}, the files for workers pass {MOST_BYTES // 10**6} MB. "
                    "Move what they do not need out of the project, or into a folder whose name starts with a dot."
                )
            self._read[path] = list(pieces_of(path, name, follow=True))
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
