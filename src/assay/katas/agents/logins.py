"""A subscription's login, with which an agent goes straight to its provider. No other secret enters a sandbox."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from assay.config import Project, StudyModel
from assay.errors import UsageError
from assay.files import read_text, write_text
from assay.llm.models import Catalog, Model

_TOKEN = re.compile(r'"([^"\s]{24,})"')


@dataclass(frozen=True)
class Login:
    model: str
    thinking: bool | None
    variable: str | None
    secret: str = field(repr=False)
    """The variable's value, or else the text of the login's file."""

    @classmethod
    def of(cls, project: Project, entry: StudyModel) -> Self:
        assert entry.login
        model = Model(Catalog(project).without_alias(entry.model)).name
        if not entry.login.startswith("$"):
            return cls(model, entry.thinking, None, read_text(project.root / Path(entry.login).expanduser()))
        if (value := project.variable(entry.login[1:])) is None:
            raise UsageError(f"{entry.login[1:]} is not set, and is the login for {entry.model}. Put it in .env.")
        return cls(model, entry.thinking, entry.login[1:], value)

    @property
    def with_provider(self) -> str:
        return self.model if "/" in self.model else f"anthropic/{self.model}"

    def install(self, home: Path, login_file: str | None) -> dict[str, str]:
        """Writes it into the agent's home, or else returns the variables to set."""
        if self.variable:
            return {self.variable: self.secret}
        if login_file is None:
            raise UsageError('A harness of your own takes its login from a variable, as in login = "$MY_TOKEN".')
        write_text(home / login_file, self.secret)
        return {}

    def redact(self, folder: Path) -> None:
        """Take it out of whatever the agent printed or wrote."""
        tokens = [self.secret] if self.variable else _TOKEN.findall(self.secret)
        for path in (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()):
            for token in (token.encode() for token in tokens):
                if token in (data := path.read_bytes()):
                    path.write_bytes(data.replace(token, b"[key]"))
