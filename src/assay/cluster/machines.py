"""All that is asked of a cluster: to list its nodes, and to start, reach and kill a process."""

from dataclasses import dataclass
from typing import Protocol

Message = tuple[str, int, str, bytes]
"""Its kind, the number of its call, the name of its handler, and what it carries."""


class Lost(Exception):
    """The other end has died or fallen silent."""


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    cpus: float


@dataclass(frozen=True)
class Greeting:
    host: str
    release: str | None
    """None if assay cannot be imported there."""


class Process(Protocol):
    """A `Mailroom` on some node. Each method but `kill` may raise `Lost`."""

    async def started(self) -> Greeting: ...

    async def put(self, messages: list[Message]) -> None: ...

    async def take(self) -> list[Message]: ...

    def kill(self) -> None: ...


class Machines(Protocol):
    async def connect(self) -> None: ...

    async def nodes(self) -> list[Node]: ...

    def start(self, node: Node | None, cpus: float) -> Process:
        """On that node, or on any that has the cores free."""

    def disconnect(self) -> None: ...
