"""Runs one command in a sandbox, and ends it with all that it started when it passes a limit."""

import asyncio
import shlex
import signal
import time
import uuid
from abc import ABC, abstractmethod
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from assay.katas.sandbox.folders import bytes_in, scratch_folder
from assay.katas.sandbox.tunnel import HEADER, LARGEST_FRAME, STDOUT

WORK = "/work"
HOME = "/home/agent"
NOT_FOUND = 127
TUNNEL_MOUNT = {"/opt/assay/tunnel.py": Path(__file__).with_name("tunnel.py")}

Resource = Literal["time", "memory", "output"]
Sink = Callable[[bytes], object]

_MB = 1_000_000
_SECONDS_BETWEEN_CHECKS = 0.25
_CHECKS_BETWEEN_DISK_CHECKS = 12
_MOST_CONNECTIONS = 256
_QUOTED_BYTES = 1500
_VARIABLES = "/opt/assay/variables"  # A file, since anyone on the machine can read a command line.
# The shell stays as process 1: it reaps orphans, and when it ends the kernel ends the rest.
_FIRST_PROCESS = '. {variables}; ulimit -c 0; ulimit -f "$0"; "$@"; exit $?'


@dataclass(frozen=True)
class SandboxSpec:
    """All that a sandboxed command is given."""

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
class Completed:
    """How a sandboxed command ended, and what it printed."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    seconds: float
    exceeded: Resource | None = None
    """The limit that it was killed for. Files count as output."""

    @property
    def ending(self) -> str:
        return f"passed its limit on {self.exceeded}" if self.exceeded else f"exited with {self.exit_code}"

    @property
    def end_of_stderr(self) -> str:
        return self.stderr[-_QUOTED_BYTES:].decode(errors="replace")

    @property
    def end_of_output(self) -> str:
        return (self.stdout + self.stderr)[-_QUOTED_BYTES:].decode(errors="replace").strip()


@dataclass(frozen=True)
class Launch:
    """One command's start, as a kind of sandbox has to carry it out."""

    spec: SandboxSpec
    limits: Limits
    scratch: Path
    """Holds its `tmp` and `home`."""
    name: str = field(default_factory=lambda: f"assay-{uuid.uuid4().hex[:12]}")

    @property
    def writable(self) -> dict[str, Path]:
        temporary, home = self.scratch / "tmp", self.spec.home or self.scratch / "home"
        return {"/tmp": temporary, "/dev/shm": temporary, HOME: home, WORK: self.spec.folder}


class Sandbox(ABC):
    """Runs commands. A subclass says how one is isolated and killed."""

    name: str
    identity: str
    """Equal for sandboxes that can use the same installed programs."""
    home = HOME
    """Where a command finds the `home` of its spec."""
    _python = "python3"
    _path: Sequence[str] = ("/usr/local/bin", "/usr/bin", "/bin")
    _limit_by_exit_code: Mapping[int, Resource] = {128 + getattr(signal, "SIGXFSZ", 25): "output"}

    @abstractmethod
    def _wrapper(self, launch: Launch) -> list[str]:
        """What goes before a command to isolate it."""

    @abstractmethod
    async def _kill(self, launch: Launch, process: Process) -> None: ...

    async def _prepare(self) -> None:  # noqa: B027
        """Anything slow that must be done before the first command."""

    def _variables_at(self, launch: Launch) -> str:
        """Where the command finds the file `variables` of its scratch folder."""
        return _VARIABLES

    def _tunnel_port(self, spec: SandboxSpec) -> int | None:
        return spec.gateway_port

    def _memory_used(self, process: Process) -> int:
        """0 where the system itself holds the limit."""
        return 0

    async def run(
        self,
        spec: SandboxSpec,
        command: Sequence[str],
        limits: Limits,
        stdin: bytes = b"",
        *,
        sinks: tuple[Sink, Sink] | None = None,
        waited: Callable[[], float] = lambda: 0,
    ) -> Completed:
        """With `sinks`, stdout and stderr go there and are not kept. Seconds `waited` are off the clock."""
        await self._prepare()
        if port := self._tunnel_port(spec):
            spec = replace(spec, mounts={**spec.mounts, **TUNNEL_MOUNT})
            command = [self._python, "-I", *TUNNEL_MOUNT, str(port), *command]
        kept = bytearray(), bytearray()
        meter = _Meter(limits, waited)
        stdout, stderr = (meter.counting(sink) for sink in sinks or (kept[0].extend, kept[1].extend))
        with scratch_folder() as scratch:
            (scratch / "tmp").mkdir()
            (scratch / "home").mkdir()
            (scratch / "variables").write_bytes(self._exports(spec).encode())
            spec = replace(spec, mounts={**spec.mounts, _VARIABLES: scratch / "variables"})
            launch = Launch(spec, limits, scratch)
            script = _FIRST_PROCESS.format(variables=self._variables_at(launch))
            first = ["/bin/sh", "-c", script, str(limits.disk_mb * _MB // 512)]
            process = await asyncio.create_subprocess_exec(
                *self._wrapper(launch), *first, *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
            )
            talk = _tunnel(process, port, stdout) if port else _drain(process.stdout, stdout)
            if not port and process.stdin:
                with suppress(ConnectionError):
                    process.stdin.write(stdin)
                    process.stdin.close()
            streams = asyncio.gather(talk, _drain(process.stderr, stderr), process.wait())
            try:
                exceeded = await self._watch(launch, process, meter, streams)
                # Time that was taken for waiting can turn out to have been a model's work.
                seconds, exceeded = meter.seconds, exceeded or meter.exceeded
            finally:
                if process.returncode is None:
                    await self._kill(launch, process)
                await asyncio.shield(streams)
        code = process.returncode or 0
        exceeded = exceeded or self._limit_by_exit_code.get(code)
        return Completed(code if code >= 0 else 128 - code, bytes(kept[0]), bytes(kept[1]), seconds, exceeded)

    def _exports(self, spec: SandboxSpec) -> str:
        usual = {"PATH": ":".join([*spec.path, *self._path]), "HOME": HOME, "USER": "agent", "LANG": "C.UTF-8"}
        return exports({**usual, "CI": "1", **spec.environment})

    async def _watch(
        self, launch: Launch, process: Process, meter: "_Meter", done: asyncio.Future[Any]
    ) -> Resource | None:
        """Returns when the command has ended, or else with the limit that it has passed.

        Memory and disk are read at intervals, so either can pass its limit briefly.
        """
        checks = 0
        while not (await asyncio.wait([done], timeout=_SECONDS_BETWEEN_CHECKS))[0]:
            checks += 1
            if meter.exceeded:
                return meter.exceeded
            if await asyncio.to_thread(self._memory_used, process) > launch.limits.memory_mb * _MB:
                return "memory"
            due = checks % _CHECKS_BETWEEN_DISK_CHECKS == 0
            if due and await asyncio.to_thread(bytes_in, {*launch.writable.values()}) > launch.limits.disk_mb * _MB:
                return "output"
        return None


def exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in variables.items())


class _Meter:
    """Counts a command's time and output."""

    def __init__(self, limits: Limits, waited: Callable[[], float]) -> None:
        self._limits, self._waited = limits, waited
        self._room = limits.output_mb * _MB
        self._start = time.monotonic() - waited()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start - self._waited()

    @property
    def exceeded(self) -> Resource | None:
        return "time" if self.seconds > self._limits.seconds else "output" if self._room < 0 else None

    def counting(self, sink: Sink) -> Sink:
        def write(chunk: bytes) -> None:
            if self._room > 0:
                sink(chunk[: self._room])
            self._room -= len(chunk)

        return write


async def _drain(stream: asyncio.StreamReader | None, sink: Sink) -> None:
    while stream and (chunk := await stream.read(2**16)):
        sink(chunk)


async def _tunnel(process: Process, port: int, stdout: Callable[[bytes], object]) -> None:
    """The outer end of tunnel.py. It joins each channel to the gateway and to nothing else."""
    frames, answers = process.stdout, process.stdin
    assert frames and answers
    connections: dict[int, asyncio.StreamWriter] = {}
    answering: set[asyncio.Task[None]] = set()

    async def answer(channel: int, gateway: asyncio.StreamReader) -> None:
        with suppress(ConnectionError):
            while chunk := await gateway.read(LARGEST_FRAME):
                answers.write(HEADER.pack(channel, len(chunk)) + chunk)
                await answers.drain()
        if not answers.is_closing():
            answers.write(HEADER.pack(channel, 0))

    async def pass_on(channel: int, chunk: bytes) -> None:
        if chunk and channel not in connections and len(connections) < _MOST_CONNECTIONS:
            gateway, connections[channel] = await asyncio.open_connection("127.0.0.1", port)
            answering.add(task := asyncio.create_task(answer(channel, gateway)))
            task.add_done_callback(answering.discard)
        if channel in connections and not chunk:
            connections.pop(channel).close()
        elif channel in connections:
            connections[channel].write(chunk)
            await connections[channel].drain()

    try:
        with suppress(asyncio.IncompleteReadError):
            while True:
                channel, length = HEADER.unpack(await frames.readexactly(HEADER.size))
                chunk = await frames.readexactly(min(length, LARGEST_FRAME))
                if channel == STDOUT:
                    stdout(chunk)
                    continue
                with suppress(ConnectionError):
                    await pass_on(channel, chunk)
    finally:
        for task in answering:
            task.cancel()
        for connection in (*connections.values(), answers):
            connection.close()
