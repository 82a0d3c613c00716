"""Which of a project's files go to its workers. Each is read once, so that all get the same."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from assay.cluster.parcels import Piece, pieces_of
from assay.config import CONFIG_FILE, STATE_FOLDER, Project
from assay.errors import UsageError

MOST_BYTES = 200_000_000

_CODE_AND_PROMPTS = {".py", ".md", ".txt", ".jinja", ".jinja2", ".j2"}
_NOT_THE_PROJECTS = {"node_modules", "__pycache__", "site-packages"}
_EXPERIMENTS = "experiments"


class Cargo:
    def __init__(self, project: Project) -> None:
        self._root = project.root
        self._patterns = project.settings.cluster.ship
        # assay.toml can hold the database's password. Its settings go in memory.
        self._kept_back = [
            (self._root / name).resolve() for name in (".env", STATE_FOLDER, CONFIG_FILE, f"{_EXPERIMENTS}/runs")
        ]
        self._read: dict[str, list[Piece]] = {}
        self._listed: dict[Path, list[str]] = {}
        self._bytes = 0

    def basics(self) -> list[str]:
        """What every worker gets: the code, the prompts, and what assay.toml names."""
        names = self._load(self._walk(self._root, self._is_code_or_prompt))
        for pattern in self._patterns:
            inside = pattern and not Path(pattern).is_absolute() and ".." not in Path(pattern).parts
            found = [name for path in self._root.glob(pattern) for name in self.under(path)] if inside else []
            if not found:
                raise UsageError(f"'{pattern}', under [cluster] in {CONFIG_FILE}, matches nothing that can be shipped.")
            names += found
        return names

    def folder(self, name: str) -> list[str]:
        path = self._root / name
        if ".." in path.parts or not (path.is_relative_to(self._root) and path.is_dir()):
            raise UsageError(f"A job needs {name} on its worker, but that is not a folder of the project.")
        return self.under(path)

    def under(self, path: Path) -> list[str]:
        """A file, or all of a folder."""
        if path not in self._listed:
            within = self._walk(path, lambda _: True) if path.is_dir() else ()
            self._listed[path] = self._load([path, *within]) if self._may_go(path) else []
        return self._listed[path]

    def pieces(self, names: Iterable[str]) -> Iterator[Piece]:
        return (piece for name in names for piece in self._read[name])

    def _walk(self, folder: Path, wanted: Callable[[Path], bool], above: tuple[Path, ...] = ()) -> Iterator[Path]:
        """Links are followed, as what they point to may not be on the worker."""
        above = (*above, folder.resolve())
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            raise UsageError(f"Cannot ship {folder}: {error.strerror}.") from error
        for path in entries:
            if wanted(path) and self._may_go(path) and not any(one.is_relative_to(path.resolve()) for one in above):
                yield path
                yield from self._walk(path, wanted, above) if path.is_dir() else ()

    def _may_go(self, path: Path) -> bool:
        if not path.exists():
            return False
        real = path.resolve()
        if {".env", STATE_FOLDER} & {*path.relative_to(self._root).parts, real.name}:
            return False
        return not any(real.is_relative_to(kept) for kept in self._kept_back)

    def _is_code_or_prompt(self, path: Path) -> bool:
        if path.name.startswith(".") or path.name in _NOT_THE_PROJECTS or path == self._root / _EXPERIMENTS:
            return False
        if path.is_dir():
            return not any((path / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
        return path.suffix in _CODE_AND_PROMPTS

    def _load(self, paths: Iterable[Path]) -> list[str]:
        names = []
        for path in paths:
            names.append(name := path.relative_to(self._root).as_posix())
            if name not in self._read:
                self._read[name] = self._read_within_limit(path, name)
        return names

    def _read_within_limit(self, path: Path, name: str) -> list[Piece]:
        try:
            self._bytes += path.stat().st_size
            if self._bytes > MOST_BYTES:
                raise UsageError(
                    f"With {name}, the files for workers pass {MOST_BYTES // 10**6} MB. "
                    "Move what they do not need out of the project, or into a folder whose name starts with a dot."
                )
            return list(pieces_of(path, name, follow=True))
        except OSError as error:
            raise UsageError(f"Cannot ship {path}: {error.strerror}.") from error
