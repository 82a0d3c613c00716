"""What one tool call, or one command inside it, sets out to do."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Write:
    path: str
    rewrite: Callable[[str | None], str | None] = lambda _: None
    """From the file's text before to its text after. None is a text that is not known."""


@dataclass(frozen=True)
class RunTests:
    pass


@dataclass(frozen=True)
class UseSkill:
    name: str


@dataclass(frozen=True)
class Delegate:
    name: str
    prompt: str


@dataclass(frozen=True)
class Opaque:
    """A program or tool that may do anything."""

    text: str


Action = Write | RunTests | UseSkill | Delegate | Opaque


def overwrite(path: str, text: str) -> Write:
    return Write(path, lambda _: text)
