"""The sandbox on Linux: new namespaces over this machine's own programs."""

import shutil
import sys
from asyncio.subprocess import Process
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil

from assay.hashing import digest
from assay.katas.sandbox.box import HOME, WORK, Box
from assay.katas.sandbox.supervising import Launch, Sandbox

ISOLATION = ("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--die-with-parent", "--new-session")

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_SETTINGS = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime")
_FOR_THE_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates"),
)
_OWN_FILES = {
    "passwd": f"agent:x:1000:1000::{HOME}:/bin/sh\n",
    "group": "agent:x:1000:\n",
    "hosts": "127.0.0.1 localhost sandbox\n",
}


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    def __init__(self, program: str, private: Sequence[Path]) -> None:
        """The `private` folders stay hidden even if they lie among the system's."""
        self._program = program
        self._private = private

    @cached_property
    def identity(self) -> str:
        return digest(self.name, sys.version, [[str(path), path.stat().st_size] for path in _interpreters()])

    def _wrapper(self, launch: Launch) -> list[str]:
        box = launch.box
        words = [self._program, *ISOLATION, "--as-pid-1", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        words += ["--share-net"] * box.network
        for name, text in _OWN_FILES.items():
            (launch.scratch / name).write_text(text, encoding="ascii")
            words += ["--ro-bind", str(launch.scratch / name), f"/etc/{name}"]
        for path in (*_SYSTEM, *_SETTINGS, *(_FOR_THE_NETWORK if box.network else ())):
            words += ["--ro-bind-try", path, path]
        masked = [str(folder) for folder in self._private if _among_the_system(folder) and folder.is_dir()]
        words += [word for folder in masked for word in ("--tmpfs", folder)]
        for inside, folder in {**launch.writable, WORK: box.folder}.items():
            words += ["--bind", str(folder), inside]
        for inside, source in {**{str(part): part for part in _runtimes()}, **box.mounts}.items():
            words += ["--ro-bind", str(source), inside]
        # What is left writable would be memory that nothing counts.
        words += [word for folder in (*masked, "/dev", "/") for word in ("--remount-ro", folder)]
        return [*words, "--chdir", WORK, "--clearenv", "--"]

    def _programs(self) -> list[str]:
        return list(dict.fromkeys(str(path.parent) for path in _interpreters()))

    def _needs_tunnel(self, box: Box) -> bool:
        return super()._needs_tunnel(box) and not box.network  # With the network comes this machine's loopback.

    async def _kill(self, launch: Launch, process: Process) -> None:
        # Killing the box's first process, rather than bubblewrap, lets bubblewrap wait for the rest to go.
        with suppress(psutil.NoSuchProcess):
            wrapper = psutil.Process(process.pid)
            for first in wrapper.children() or [wrapper]:
                first.kill()

    def _memory_used(self, process: Process) -> int:
        used = 0
        with suppress(psutil.Error):
            for member in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    used += member.memory_info().rss
        return used


def _interpreters() -> list[Path]:
    found = [shutil.which("python3", path=Path(sys.base_prefix, "bin")), shutil.which("node")]
    return [Path(path).resolve() for path in found if path]


def _runtimes() -> Iterator[Path]:
    """Python and Node where a version manager keeps them, without whatever else is under their prefix."""
    for prefix in dict.fromkeys(path.parents[1] for path in _interpreters()):
        yield from (prefix / part for part in ("bin", "lib", "include") if (prefix / part).is_dir())


def _among_the_system(folder: Path) -> bool:
    return any(folder.is_relative_to(system) for system in _SYSTEM)
