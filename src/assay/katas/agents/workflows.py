"""A workflow for agents: a folder of instructions, which also says which harness follows them."""

import hashlib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from assay.errors import UsageError
from assay.files import read_bytes, read_text
from assay.files.toml import read_toml
from assay.hashing import digest
from assay.validation import Strict

AGENTS_FILE = "AGENTS.md"

_SETTINGS = "workflow.toml"
_INSTRUCTIONS = (AGENTS_FILE, "CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/*.md")
_HARNESSES_WITH_A_FOLDER = ("pi", "opencode", "cursor", "claude")
_READ_FROM_THE_TOP = (AGENTS_FILE, "opencode.json")
_NO_PART_OF_IT = {_SETTINGS, ".git", ".DS_Store", ".env"}


class WorkflowSettings(Strict):
    """The workflow.toml in a workflow's folder."""

    harness: str | None = None
    test_list: bool | None = None
    skipped_work: str | None = None


@dataclass(frozen=True)
class AgentWorkflow:
    folder: Path

    @property
    def settings(self) -> WorkflowSettings:
        settings = read_toml(self.folder / _SETTINGS, WorkflowSettings)
        shown = next((name for name in _HARNESSES_WITH_A_FOLDER if (self.folder / f".{name}").is_dir()), None)
        return settings.model_copy(update={"harness": settings.harness or shown})

    @property
    def harness(self) -> str:
        if not self.folder.is_dir():
            raise UsageError(f"There is no workflow at {self.folder}.")
        if (name := self.settings.harness) is None:
            raise UsageError(
                f"{self.folder} names no harness. Give it a .claude, .opencode or .pi folder, "
                f'or a {_SETTINGS} with harness = "builtin".'
            )
        return name

    @property
    def hash(self) -> str:
        """The hash of its files. It is the same whatever git did to its line ends."""
        contents = {name: read_bytes(path).replace(b"\r\n", b"\n") for name, path in self._files().items()}
        return digest(self.harness, {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()})

    @property
    def main_file(self) -> str:
        """Its main file of instructions, by the path at which an agent finds it."""
        given = self.given
        return next((name for pattern in _INSTRUCTIONS for name in given if fnmatchcase(name, pattern)), AGENTS_FILE)

    @property
    def instructions(self) -> str:
        """The text of that file, if it is there."""
        return read_text(path) if (path := self.given.get(self.main_file)) else ""

    @property
    def given(self) -> dict[str, Path]:
        """The files that an agent finds beside its code, by their paths there."""
        files = self._files()
        own = {name: files.get(f".{self.harness}/{name}") for name in _READ_FROM_THE_TOP}
        return {name: path for name, path in (own | files).items() if path}

    def _files(self) -> dict[str, Path]:
        names = (path.relative_to(self.folder) for path in sorted(self.folder.rglob("*")) if path.is_file())
        return {name.as_posix(): self.folder / name for name in names if not _NO_PART_OF_IT & set(name.parts)}
