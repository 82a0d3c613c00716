"""Reads a task from a folder with a task.yaml."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from assay.errors import UsageError
from assay.files import read_text
from assay.files.yaml import line_finder, parse_yaml
from assay.katas.measures.sources import Language
from assay.katas.sandbox.folders import read_files
from assay.katas.tasks.folder_tasks import CommandTask, Protection
from assay.katas.tasks.repositories import Commit
from assay.katas.tasks.task import Files
from assay.validation import Strict, explained

TASK_FILE = "task.yaml"

_PARTS = ("start", "hidden", "solution")
_TESTS = (
    *("test/*", "tests/*", "spec/*", "__tests__/*", "__snapshots__/*", "testdata/*"),
    *("test_*", "tests.py", "*_test.*", "*_spec.*", "*.test.*", "*.spec.*"),
    *("conftest.py", "*pytest.ini", "*pytest.toml", "tox.ini", "vitest.config.*", "jest.config.*"),
)
_AT_ANY_DEPTH = (*_TESTS, *(f"*/{one}" for one in _TESTS))
_READ_BY = {
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn"), ("package.json",)),
    **dict.fromkeys(("gradle", "gradlew"), ("build.gradle", "build.gradle.kts")),
    "mvn": ("pom.xml",),
    "make": ("Makefile",),
    "pytest": ("pyproject.toml", "setup.cfg"),
}


class _OwnTaskFile(Strict):
    instruction: str = Field(pattern=r"\S")
    test: str = Field(pattern=r"\S")
    setup: str | None = None
    repository: str | None = None
    commit: str | None = None
    fix: str | None = None
    toolchain: Language | None = None
    needs: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    editable: tuple[str, ...] = ()
    timeout_seconds: PositiveFloat = 600

    @model_validator(mode="after")
    def _names_a_commit(self) -> Self:
        if bool(self.repository) != bool(self.commit or self.fix):
            raise ValueError("`repository` needs a `commit` or a `fix`, and each of those needs `repository`")
        return self


def read_own(folder: Path) -> CommandTask:
    text = read_text(path := folder / TASK_FILE)
    data = parse_yaml(text, str(path))
    with explained(str(path), line_finder(text)):
        given = _OwnTaskFile.model_validate(data or {})
    _refuse_misnamed_parts(folder)
    start: Files = read_files(folder / "start")
    commit, fixed = None, dict[str, bytes | None]()
    if given.repository:
        try:
            commit = Commit.named(folder, given.repository, given.commit or f"{given.fix}^")
            fixed = commit.changes_in(Commit.named(folder, given.repository, given.fix)) if given.fix else {}
            start = _on_top_of(commit, start)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from error
    protection = Protection((*_AT_ANY_DEPTH, *_as_patterns(given.protected)), _as_patterns(given.editable))
    tests = {name: data for name, data in fixed.items() if protection.covers(name)}
    solution = {name: data for name, data in fixed.items() if name not in tests} | read_files(folder / "solution")
    return CommandTask(
        start=start,
        hidden=tests | read_files(folder / "hidden"),
        solution=solution,
        commit=commit,
        test_command=given.test,
        protection=Protection((*protection.protected, *_runs_the_tests(given.test, solution)), protection.editable),
        **given.model_dump(include={"instruction", "setup", "toolchain", "needs", "timeout_seconds"}),
    )


def _refuse_misnamed_parts(folder: Path) -> None:
    if (folder / ".git").exists():  # The folders are the repository's own.
        return
    for path in sorted(folder.iterdir()):
        if path.is_dir() and path.name not in _PARTS and get_close_matches(path.name.lower(), [*_PARTS, "tests"]):
            raise UsageError(f"{path} would not be used. A task's folders are start/, hidden/ and solution/.")


def _on_top_of(commit: Commit, start: Files) -> Files:
    """Tasks may be committed to the very repository that they are about. Their secrets are deleted from it."""
    files, submodules = commit.listing()
    for name in submodules:
        if not any(one.startswith(f"{name}/") for one in start):
            raise UsageError(f"Submodules are not supported, and {name} is one. Put its files in start/{name}/.")
    tasks = (name.removesuffix(TASK_FILE) for name in files if Path(name).name == TASK_FILE)
    secret = tuple(f"{task}{part}/" for task in tasks for part in ("hidden", "solution"))
    return {**dict.fromkeys(name for name in files if name.startswith(secret)), **start}


def _as_patterns(paths: tuple[str, ...]) -> tuple[str, ...]:
    """A folder stands for all that is in it."""
    return tuple(one.removeprefix("./").strip("/") + below for one in paths for below in ("", "/*"))


def _runs_the_tests(command: str, solution: Files) -> list[str]:
    """The files that the command names and its runner's settings, unless solving the task may need to change them."""
    words = [word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)]
    settings = [name for word in words for name in _READ_BY.get(Path(word).name, ())]
    return [name for name in (*settings, *(words if solution else ())) if name not in solution]
