"""Running one command in a box, and ending it with all that it started when it passes a limit."""

import asyncio
import shlex
import signal
import time
import uuid
from abc import ABC, abstractmethod
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from assay.katas.sandbox import tunnel
from assay.katas.sandbox.box import HOME, Box, Ended, Limits, Resource
from assay.katas.sandbox.trees import bytes_in, scratch_folder

Sink = Callable[[bytes], object]

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")

_MB = 1_000_000
_SECONDS_BETWEEN_LOOKS = 0.25
_LOOKS_BETWEEN_DISK_CHECKS = 12
_TOO_LARGE_A_FILE = 128 + getattr(signal, "SIGXFSZ", 25)
_VARIABLES = "/opt/assay/variables"  # A file, since anyone on the machine can read a command line.
# The shell stays as process 1: it reaps orphans, and when it ends the kernel ends the rest.
_FIRST_PROCESS = f'. {_VARIABLES}; ulimit -c 0; ulimit -f "$0"; "$@"; exit $?'


@dataclass(frozen=True)
class Launch:
    name: str
    box: Box
    limits: Limits
    scratch: Path
    """Holds `tmp` and `home`."""

    @property
    def writable(self) -> dict[str, Path]:
        temporary = self.scratch / "tmp"
        return {"/tmp": temporary, "/dev/shm": temporary, HOME: self.box.home or self.scratch / "home"}


class Sandbox(ABC):
    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def identity(self) -> str:
        """Equal for sandboxes that can use the same installed programs."""

    async def prepare(self) -> None:  # noqa: B027
        """Anything slow that must be done before the first command."""

    @abstractmethod
    def _wrapper(self, launch: Launch) -> list[str]:
        """What goes before a command to run it in the box."""

    @abstractmethod
    async def _kill(self, launch: Launch, process: Process) -> None: ...

    def _programs(self) -> list[str]:
        """Folders to search before the system's."""
        return []

    def _exports(self, box: Box) -> str:
        path = ":".join([*box.path, *self._programs(), *_SYSTEM_PATH])
        variables = {"PATH": path, "HOME": HOME, "USER": "agent", "LANG": "C.UTF-8", "CI": "1", **box.environment}
        return "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in variables.items())

    def _needs_tunnel(self, box: Box) -> bool:
        return box.gateway_port is not None

    def _memory_used(self, process: Process) -> int:
        """0 where the system itself holds the limit."""
        return 0

    def _limit_behind(self, exit_code: int) -> Resource | None:
        return "output" if exit_code == _TOO_LARGE_A_FILE else None

    async def run(
        self,
        box: Box,
        command: Sequence[str],
        limits: Limits,
        stdin: bytes = b"",
        *,
        sinks: tuple[Sink, Sink] | None = None,
        waited: Callable[[], float] = lambda: 0,
    ) -> Ended:
        """With `sinks`, stdout and stderr go there and are not kept. Seconds `waited` are off the clock."""
        await self.prepare()
        port = box.gateway_port if self._needs_tunnel(box) else None
        if port:
            box, command = replace(box, mounts={**box.mounts, **tunnel.MOUNT}), tunnel.around(command, port)
        kept = bytearray(), bytearray()
        meter = _Meter(limits, waited)
        stdout, stderr = (meter.counting(sink) for sink in sinks or (kept[0].extend, kept[1].extend))
        with scratch_folder() as scratch:
            (scratch / "tmp").mkdir()
            (scratch / "home").mkdir()
            (scratch / "variables").write_bytes(self._exports(box).encode())
            box = replace(box, mounts={**box.mounts, _VARIABLES: scratch / "variables"})
            launch = Launch(f"assay-{uuid.uuid4().hex[:12]}", box, limits, scratch)
            first = ["/bin/sh", "-c", _FIRST_PROCESS, str(limits.disk_mb * _MB // 512)]
            process = await asyncio.create_subprocess_exec(
                *self._wrapper(launch), *first, *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
            )
            talk = tunnel.carry(process, port, stdout) if port else _converse(process, stdin, stdout)
            streams = asyncio.gather(talk, _drain(process.stderr, stderr), process.wait())
            try:
                exceeded = await self._watch(launch, process, meter, streams)
                seconds = meter.seconds
            finally:
                if process.returncode is None:
                    await self._kill(launch, process)
                await asyncio.shield(streams)
        code = process.returncode or 0
        # Time that was taken for waiting can turn out to have been a model's work.
        exceeded = exceeded or ("time" if seconds > limits.seconds else None)
        exceeded = exceeded or ("output" if meter.flooded else self._limit_behind(code))
        return Ended(code if code >= 0 else 128 - code, bytes(kept[0]), bytes(kept[1]), seconds, exceeded)

    async def _watch(
        self, launch: Launch, process: Process, meter: "_Meter", streams: asyncio.Future[Any]
    ) -> Resource | None:
        limits, looks = launch.limits, 0
        written = {launch.box.folder, *launch.writable.values()}
        while not (await asyncio.wait([streams], timeout=_SECONDS_BETWEEN_LOOKS))[0]:
            looks += 1
            if meter.seconds > limits.seconds:
                return "time"
            if meter.flooded:
                return "output"
            if await asyncio.to_thread(self._memory_used, process) > limits.memory_mb * _MB:
                return "memory"
            due = looks % _LOOKS_BETWEEN_DISK_CHECKS == 0
            if due and await asyncio.to_thread(bytes_in, written) > limits.disk_mb * _MB:
                return "output"
        return None


class _Meter:
    def __init__(self, limits: Limits, waited: Callable[[], float]) -> None:
        self._room = limits.output_mb * _MB
        self._waited = waited
        self._start = time.monotonic() - waited()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start - self._waited()

    @property
    def flooded(self) -> bool:
        return self._room < 0

    def counting(self, sink: Sink) -> Sink:
        def write(chunk: bytes) -> None:
            if self._room > 0:
                sink(chunk[: self._room])
            self._room -= len(chunk)

        return write


async def _converse(process: Process, stdin: bytes, stdout: Sink) -> None:
    assert process.stdin
    with suppress(ConnectionError):
        process.stdin.write(stdin)
        process.stdin.close()
    await _drain(process.stdout, stdout)


async def _drain(stream: asyncio.StreamReader | None, sink: Sink) -> None:
    while stream and (chunk := await stream.read(2**16)):
        sink(chunk)
