"""Reads a coding task from its folder: one with a task.yaml, or an Exercism exercise."""

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import BaseModel, Field, PositiveFloat, model_validator

from assay.errors import UsageError
from assay.files import read_bytes, read_text
from assay.files.json import parse_json
from assay.files.yaml import line_finder, parse_yaml
from assay.hashing import digest
from assay.katas.measures.sources import Language
from assay.validation import Strict, explained

Files = Mapping[str, bytes | None]
"""Contents by path. None is a file that is deleted."""

_OWN, _EXERCISM, _HARBOR = "task.yaml", ".meta/config.json", "task.toml"
_TEST_FILES = ("test/*", "tests/*", "*/test/*", "*/tests/*", "test_*", "*/test_*", "*_test.*", "*.test.*", "*.spec.*")
_TEST_SETTINGS = ("*conftest.py", "*pytest.ini", "*tox.ini", "*vitest.config.*", "*jest.config.*")


@dataclass(frozen=True)
class CodingTask:
    instruction: str
    start: Files
    """What the agent is given, on top of the commit if there is one."""
    hidden: Files
    """Laid over the agent's work before `test` runs."""
    solution: Files
    test: str
    setup: str | None = None
    repository: Path | None = None
    commit: str | None = None
    toolchain: Language | None = None
    needs: tuple[str, ...] = ()
    """The programs that the sandbox must have."""
    protected: tuple[str, ...] = ()
    """Patterns of the paths whose changes do not count."""
    editable: tuple[str, ...] = ()
    """If there are any, only changes to these count."""
    timeout_seconds: float = 600

    @property
    def visible_hash(self) -> str:
        """Of all that an agent is given, so that a change to the hidden tests runs no agent again."""
        return digest(self.instruction, files_hash(self.start), self.commit, self.setup, self.toolchain)

    @property
    def tests_hash(self) -> str:
        return digest(files_hash(self.hidden), self.test, self.protected, self.editable, self.timeout_seconds)


def task_folders(folder: Path) -> list[Path]:
    """The tasks in a folder at any depth, or the folder itself if it is one."""
    if not folder.is_dir():
        raise UsageError(f"--agent needs a folder of tasks, and {folder} is none. SWE-bench rows are not supported.")
    found = []
    for parent, folders, _ in os.walk(folder):
        is_task = any(Path(parent, name).is_file() for name in (_OWN, _EXERCISM, _HARBOR))
        found += [Path(parent)] * is_task
        folders[:] = [] if is_task else sorted(name for name in folders if not name.startswith("."))
    if not found:
        raise UsageError(f"{folder} holds no task. A task is a folder with a {_OWN}, or an Exercism exercise.")
    return found


def read_task(folder: Path) -> CodingTask:
    if (folder / _OWN).is_file():
        return _read_own(folder)
    if (folder / _EXERCISM).is_file():
        return _read_exercism(folder)
    raise UsageError(f"{folder} is a Harbor task. Those run in an image of their own, which is not supported.")


def files_hash(files: Files) -> str:
    return digest(
        [[path, data if data is None else hashlib.sha256(data).hexdigest()] for path, data in sorted(files.items())]
    )


def git(repository: Path, *arguments: str, **variables: str) -> bytes:
    """Runs git on a repository of the user's. An agent's folder is only ever given to git in the sandbox."""
    command = ["git", "-C", str(repository), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, env=os.environ | variables, check=False)
    except FileNotFoundError as error:
        raise UsageError("Tasks need git, which is not installed.") from error
    if done.returncode:
        raise UsageError(f"`{shlex.join(command)}` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _files_in(folder: Path) -> dict[str, bytes]:
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path.as_posix(): read_bytes(folder / path) for path in paths if not {".git", "__pycache__"} & {*path.parts}}


class _TaskFile(Strict):
    instruction: str = Field(pattern=r"\S")
    test: str = Field(pattern=r"\S")
    setup: str | None = None
    repository: str | None = None
    commit: str | None = None
    fix: str | None = None
    toolchain: Language | None = None
    needs: tuple[str, ...] = ()
    protected: tuple[str, ...] = (*_TEST_FILES, *_TEST_SETTINGS)
    timeout_seconds: PositiveFloat = 600

    @model_validator(mode="after")
    def _names_a_commit(self) -> Self:
        if bool(self.repository) != bool(self.commit or self.fix):
            raise ValueError("`repository` needs a `commit` or a `fix`, and each of those needs `repository`")
        return self


def _read_own(folder: Path) -> CodingTask:
    text = read_text(path := folder / _OWN)
    with explained(str(path), line_finder(text)):
        given = _TaskFile.model_validate(parse_yaml(text, str(path)))
    repository = folder / Path(given.repository).expanduser() if given.repository else None
    commit = _commit_id(repository, given.commit or f"{given.fix}^") if repository else None
    fixed = (
        _changes(repository, commit, _commit_id(repository, given.fix)) if repository and commit and given.fix else {}
    )
    tests = {name: data for name, data in fixed.items() if any(fnmatchcase(name, one) for one in given.protected)}
    return CodingTask(
        start=_files_in(folder / "start"),
        hidden=tests | _files_in(folder / "hidden"),
        solution={name: data for name, data in fixed.items() if name not in tests} | _files_in(folder / "solution"),
        repository=repository,
        commit=commit,
        **given.model_dump(exclude={"repository", "commit", "fix"}),
    )


def _commit_id(repository: Path, name: str) -> str:
    return git(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode().strip()


def _changes(repository: Path, old: str, new: str) -> dict[str, bytes | None]:
    listed = os.fsdecode(git(repository, "diff-tree", "-r", "-z", "--name-status", old, new)).split("\0")[:-1]
    pairs = zip(listed[::2], listed[1::2], strict=True)
    return {
        name: None if status == "D" else git(repository, "cat-file", "blob", f"{new}:{name}") for status, name in pairs
    }


class _ExerciseFiles(BaseModel, defer_build=True):
    solution: list[str] = Field(min_length=1)
    test: list[str] = Field(min_length=1)
    example: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class _Track:
    """How one language's exercises are tested. The command turns on the tests that an exercise starts with off."""

    test: str
    needs: tuple[str, ...]
    toolchain: Language | None = None
    setup: str | None = None


# CMakeLists.txt takes the exercise's name from that of its folder.
_CMAKE = "cp -r . /tmp/{name} && cd /tmp/{name} && cmake -S . -B build -DEXERCISM_RUN_ALL_TESTS=1 && make -C build"
_TRACKS = {
    ".py": _Track("pytest", ("python3",), toolchain="python"),
    ".js": _Track("npm run test", ("npm",), setup="npm install --no-audit --no-fund"),
    ".go": _Track("go test ./...", ("go",)),
    ".rs": _Track("cargo test --offline -- --include-ignored", ("cargo",), setup="cargo fetch"),
    ".cpp": _Track(_CMAKE, ("cmake", "make", "c++")),
}


def _read_exercism(folder: Path) -> CodingTask:
    config = parse_json(read_text(path := folder / _EXERCISM), str(path))
    with explained(f"{path}, under `files`"):
        listed = _ExerciseFiles.model_validate(config.get("files") if isinstance(config, dict) else None)
    suffix = PurePosixPath(listed.test[0]).suffix
    if (track := _TRACKS.get(suffix)) is None:
        raise UsageError(f"{folder}: exercises in {suffix} files are not supported, only in {', '.join(_TRACKS)}.")
    files = _files_in(folder)
    if missing := [name for name in (*listed.test, *listed.example) if name not in files]:
        raise UsageError(f"{path} names {missing[0]}, which is not there.")
    parts = (folder / ".docs" / f"{name}.md" for name in ("introduction", "instructions", "instructions.append"))
    texts = [read_text(part) for part in parts if part.is_file() or part.stem == "instructions"]
    hidden = {name: files[name] for name in listed.test}
    if suffix == ".js":
        hidden = {name: re.sub(rb"\bx(?=(test|it|describe)\b)", b"", data) for name, data in hidden.items()}
    notes = (".meta/", ".docs/", ".approaches/", ".articles/")
    return CodingTask(
        instruction="\n\n".join([*texts, f"Change only these files: {', '.join(listed.solution)}."]),
        start={name: data for name, data in files.items() if name not in hidden and not name.startswith(notes)},
        hidden=hidden,
        solution={_place_of(name, listed.solution): files[name] for name in listed.example},
        test=track.test.format(name=shlex.quote(folder.resolve().name)),
        setup=track.setup,
        toolchain=track.toolchain,
        needs=track.needs,
        editable=tuple(listed.solution),
    )


def _place_of(example: str, solution: list[str]) -> str:
    """An example stands for the file of the solution that has its suffix."""
    return next((name for name in solution if PurePosixPath(name).suffix == PurePosixPath(example).suffix), example)
