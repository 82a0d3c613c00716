"""Reads a task from a folder with a task.yaml."""

import os
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from assay.files import read_text
from assay.files.yaml import line_finder, parse_yaml
from assay.katas.measures.sources import Language
from assay.katas.sandbox.folders import read_files
from assay.katas.tasks.folder_tasks import FolderTask, git
from assay.validation import Strict, explained

TASK_FILE = "task.yaml"

_TEST_FILES = ("test/*", "tests/*", "*/test/*", "*/tests/*", "test_*", "*/test_*", "*_test.*", "*.test.*", "*.spec.*")
_TEST_SETTINGS = ("*conftest.py", "*pytest.ini", "*tox.ini", "*vitest.config.*", "*jest.config.*")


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


def read_own(folder: Path) -> FolderTask:
    text = read_text(path := folder / TASK_FILE)
    with explained(str(path), line_finder(text)):
        given = _TaskFile.model_validate(parse_yaml(text, str(path)))
    repository = folder / Path(given.repository).expanduser() if given.repository else None
    commit = _commit_id(repository, given.commit or f"{given.fix}^") if repository else None
    fixed = (
        _changes(repository, commit, _commit_id(repository, given.fix)) if repository and commit and given.fix else {}
    )
    tests = {name: data for name, data in fixed.items() if any(fnmatchcase(name, one) for one in given.protected)}
    return FolderTask(
        start=read_files(folder / "start"),
        hidden=tests | read_files(folder / "hidden"),
        solution={name: data for name, data in fixed.items() if name not in tests} | read_files(folder / "solution"),
        repository=repository,
        commit=commit,
        test_command=given.test,
        **given.model_dump(exclude={"test", "repository", "commit", "fix"}),
    )


def _commit_id(repository: Path, name: str) -> str:
    return git(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode().strip()


def _changes(repository: Path, old: str, new: str) -> dict[str, bytes | None]:
    listed = os.fsdecode(git(repository, "diff-tree", "-r", "-z", "--name-status", old, new)).split("\0")[:-1]
    pairs = zip(listed[::2], listed[1::2], strict=True)
    return {
        name: None if status == "D" else git(repository, "cat-file", "blob", f"{new}:{name}") for status, name in pairs
    }
