"""Reads commits from a repository of the user's. An agent's folder is only ever given to git in the sandbox."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from assay.errors import UsageError

_SUBMODULE = "160000"


@dataclass(frozen=True)
class Commit:
    repository: Path
    id: str

    @classmethod
    def named(cls, folder: Path, repository: str, name: str) -> Self:
        """`repository` is a path from `folder`."""
        if not (place := (folder / Path(repository).expanduser()).resolve()).is_dir():
            raise UsageError(f"The repository {repository} is no folder. Give the path to a clone, from {folder}.")
        if _git(place, "rev-parse", "--show-prefix").strip():
            raise UsageError(
                f"{place} is only a folder inside a repository. Name the top one, or run `git init` there."
            )
        if not (found := _git(place, "rev-parse", "--revs-only", f"{name}^{{commit}}").split()):
            raise UsageError(f"{place} has no commit {name}. If it is a shallow clone, fetch more of its history.")
        return cls(place, found[0].decode())

    def listing(self) -> tuple[list[str], list[str]]:
        """The paths of its files, and those of its submodules."""
        entries = [entry.split("\t", 1) for entry in self._fields("ls-tree", "-r", "-z", self.id)]
        submodules = [name for kind, name in entries if kind.startswith(_SUBMODULE)]
        return [name for _, name in entries if name not in submodules], submodules

    def changes_in(self, later: Self) -> dict[str, bytes | None]:
        listed = self._fields("diff-tree", "-r", "-z", "--name-status", "--ignore-submodules", self.id, later.id)
        return {
            name: None if status == "D" else _git(self.repository, "cat-file", "blob", f"{later.id}:{name}")
            for status, name in zip(listed[::2], listed[1::2], strict=True)
        }

    def write_to(self, folder: Path, index: Path) -> None:
        """Writes its files, with no history. The repository's own index is left alone."""
        _git(self.repository, f"--work-tree={folder}", "read-tree", "--reset", "-u", self.id, GIT_INDEX_FILE=str(index))

    def _fields(self, *arguments: str) -> list[str]:
        return os.fsdecode(_git(self.repository, *arguments)).split("\0")[:-1]


def _git(repository: Path, *arguments: str, **variables: str) -> bytes:
    command = ["git", "-C", str(repository), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, env=os.environ | variables, check=False)
    except FileNotFoundError as error:
        raise UsageError("Tasks need git, which is not installed.") from error
    if done.returncode:
        raise UsageError(f"git could not read {repository}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
