"""What a sandboxed command may see and use, and how it ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

WORK = "/work"
HOME = "/home/agent"

Resource = Literal["time", "memory", "output"]


@dataclass(frozen=True)
class Box:
    folder: Path
    """Writable, as the working folder."""
    mounts: Mapping[str, Path] = field(default_factory=dict)
    """Read-only, by their paths inside."""
    environment: Mapping[str, str] = field(default_factory=dict)
    path: Sequence[str] = ()
    """Searched for programs before the system's folders."""
    network: bool = False
    home: Path | None = None
    """Writable. Without it, each command gets an empty home."""
    gateway_port: int | None = None
    """The one port of this machine's loopback that can be reached, by the same number."""


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory_mb: int = 4096
    output_mb: int = 50
    """What it may print."""
    disk_mb: int = 2000


@dataclass(frozen=True)
class Ended:
    exit_code: int
    stdout: bytes
    stderr: bytes
    seconds: float
    exceeded: Resource | None = None
    """The limit that it was killed for. Files count as output."""
