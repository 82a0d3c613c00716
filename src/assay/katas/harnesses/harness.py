"""What every harness is given, and what it reports."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from assay.config import CONFIG_FILE, STATE_FOLDER, HarnessSettings, Project
from assay.errors import UsageError
from assay.gateway.line import Line
from assay.gateway.server import Route, Watcher
from assay.katas.installing import installed
from assay.katas.logins import Login
from assay.katas.sandbox import Box, Ended, Limits, Sandbox
from assay.llm.target import Target

TIMED_OUT = 124

_AGENT = "/opt/agent"
_REASONS = {"time": "timeout", "memory": "memory-limit", "output": "output-limit"}


@dataclass(frozen=True)
class Shift:
    """One agent's time at one kata."""

    task: str
    sandbox: Sandbox
    box: Box
    home: Path
    limits: Limits
    model: Target | Login
    line: Line
    route: Route
    watch: Watcher
    log: Callable[[bytes], object]
    records: Path
    """Where transcripts go. The agent cannot see it."""


@dataclass(frozen=True)
class Finish:
    exit_code: int | None
    reason: str
    seconds: float | None
    tool_mode: str | None = None
    """How the built-in agent's model gave its commands: by `tools`, or in `prose`."""

    @classmethod
    def of(cls, ended: Ended) -> "Finish":
        code = TIMED_OUT if ended.exceeded == "time" else ended.exit_code
        if ended.exceeded:
            return cls(code, _REASONS[ended.exceeded], ended.seconds)
        return cls(code, f"error-{code}" if code else "ok", ended.seconds)


class Harness(ABC):
    usual_package: ClassVar[str | None] = None
    login_file: ClassVar[str | None] = None
    """Where under its home it keeps a subscription's login."""

    def __init__(self, name: str, settings: HarnessSettings, project: Project) -> None:
        self.name = name
        self.settings = settings
        self.project = project
        self.package = settings.package or (None if settings.command else self.usual_package)

    async def equip(self, sandbox: Sandbox, box: Box) -> Box:
        """The box with the agent's own programs in it, which are installed if need be."""
        mounts, path = {str(one): one for one in map(self._readable, self.settings.readable)}, [*box.path]
        if self.package:
            install = ["npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--", self.package]
            mounts[_AGENT] = await installed(sandbox, self.name, {"package.json": "{}"}, install)
            path.append(f"{_AGENT}/node_modules/.bin")
        environment = {**box.environment, **self.settings.environment}
        return replace(box, mounts={**box.mounts, **mounts}, path=path, environment=environment)

    @abstractmethod
    async def work(self, shift: Shift) -> Finish: ...

    def _readable(self, name: str) -> Path:
        path, root = (self.project.root / Path(name).expanduser()).resolve(), self.project.root
        place = f"[harnesses.{self.name}] in {CONFIG_FILE}: '{name}'"
        if not path.exists():
            raise UsageError(f"{place} does not exist.")
        private = [root / one for one in ("experiments", "research", STATE_FOLDER, ".env")]
        holds_private = any(one.is_relative_to(path) for one in (Path.home(), *private))
        if holds_private or any(path.is_relative_to(one) for one in private):
            raise UsageError(f"{place} would show an agent your home, your keys, the hidden suites or other runs.")
        return path
