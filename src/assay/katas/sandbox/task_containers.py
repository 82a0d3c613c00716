"""A container of a task's own image, which lasts from one command to the next, with its files and its processes.

Unlike the other sandboxes it can be written to anywhere, and keeps the image's user, home and variables. So
`disk_mb` limits only the size of one file.
"""

import asyncio
import io
import os
import shlex
import shutil
import tarfile
import time
import uuid
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self

from assay.katas.sandbox.commands import TUNNEL_MOUNT, Completed, Launch, Limits, Sandbox, SandboxSpec, exports
from assay.katas.sandbox.engines import Engine
from assay.katas.sandbox.folders import scratch_folder

ROOT = "0"
RUNTIMES = "/opt/assay/runtimes"
"""Where a spec mounts the Python that the tunnel runs on, and the Node.js that agents do. An image may have neither."""

_COMMANDS = "/opt/assay/commands"
# Each command leads a group of processes, and notes its id. One that is killed before it has begun finds a mark.
_BEGIN = 'echo $$ > /dev/shm/$0; test ! -e /dev/shm/$0.killed && exec "$@"'
_KILL = ": > /dev/shm/$0.killed; read id < /dev/shm/$0 && kill -9 -$id"
_LIFE_SECONDS = 48 * 3600  # So that it ends by itself if assay is killed.


@dataclass(frozen=True)
class ContainerSpec:
    image: str
    memory_mb: int
    network: bool
    workdir: str | None = None
    """None leaves it to the image, and likewise `user`."""
    user: str | None = None
    cpus: float | None = None
    environment: Mapping[str, str] = field(default_factory=dict)


class TaskContainer(Sandbox):
    """A command's spec can set only its variables, path and gateway. The rest is fixed when the container starts."""

    home = "/opt/assay/home"
    _python = f"{RUNTIMES}/python3"

    def __init__(self, engine: Engine, settings: ContainerSpec, commands: Path) -> None:
        self.name, self.identity = engine.name, settings.image
        self.workdir = settings.workdir or "/"
        self._engine, self._user, self._commands = engine, settings.user, commands
        self._id = f"assay-{uuid.uuid4().hex[:12]}"
        self._limit_by_exit_code = {**self._limit_by_exit_code, 128 + 9: "memory"}

    @classmethod
    @asynccontextmanager
    async def started(
        cls, engine: Engine, settings: ContainerSpec, spec: SandboxSpec | None = None
    ) -> AsyncIterator[Self]:
        """A running container with the mounts and the home of `spec`. On leaving, it is removed."""
        with scratch_folder() as scratch:
            (commands := scratch / "commands").mkdir()
            commands.chmod(0o755)
            container = cls(engine, settings, commands)
            try:
                await container._start(settings, spec or SandboxSpec(scratch))
                yield container
            finally:
                await asyncio.shield(container._remove())

    async def _start(self, settings: ContainerSpec, spec: SandboxSpec) -> None:
        words = ["run", "--detach", "--rm", "--pull=never", "--name", self._id, "--log-driver=none"]
        words += [f"--memory={settings.memory_mb}m"]
        words += [] if settings.network else ["--network=none"]
        words += [f"--cpus={min(settings.cpus, os.cpu_count() or 1)}"] if settings.cpus else []
        words += [f"--env={name}={value}" for name, value in settings.environment.items()]
        for inside, source in {**spec.mounts, **TUNNEL_MOUNT, _COMMANDS: self._commands}.items():
            words += ["--volume", f"{source}:{inside}:ro,z"]
        words += ["--volume", f"{spec.home}:{self.home}:z"] if spec.home else []
        sleep = ("sh", "-c", f"exec sleep {_LIFE_SECONDS}")
        await self._engine.require(f"start {settings.image}", *words, "--", settings.image, *sleep)
        if not settings.workdir:
            found = await self._engine.require(
                f"run a command in {settings.image}", "exec", self._id, "sh", "-c", "pwd"
            )
            self.workdir = os.fsdecode(found).strip()

    async def _remove(self) -> None:
        await self._share_home()
        await self._engine.call("kill", self._id)  # Or else Podman would first wait for it to stop.
        await self._engine.call("rm", "--force", "--volumes", self._id)

    def as_user(self, user: str | None) -> Self:
        """The same container, for commands of another user."""
        other = copy(self)
        other._user = user
        return other

    async def as_root(self, purpose: str, script: str, *arguments: str) -> bytes:
        """Runs a script of assay's own, which must succeed, and returns what it printed."""
        return await self._engine.require(purpose, *self._exec(ROOT, "/"), "sh", "-ec", script, "sh", *arguments)

    async def bash(self, script: str, seconds: float, variables: Mapping[str, str], stdin: bytes = b"") -> Completed:
        """Runs a script of the task's. All that it prints is in `stdout`."""
        spec, limits = SandboxSpec(self._commands, environment=variables), Limits(seconds, disk_mb=100_000)
        return await self.run(spec, ["bash", "-c", f"exec 2>&1\n{script}"], limits, stdin)

    async def write(self, folder: str, files: Mapping[str, bytes]) -> None:
        """Anyone may run the files, as a task's scripts may belong to any user."""
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            for name, data in files.items():
                entry = tarfile.TarInfo(name)
                entry.size, entry.mode, entry.mtime = len(data), 0o755, int(time.time())
                archive.addfile(entry, io.BytesIO(data))
        await self.unpack(folder, packed.getvalue() if files else b"")

    async def unpack(self, folder: str, archive: bytes) -> None:
        await self.as_root(f"make {folder}", 'mkdir -p "$1"', folder)
        if archive:
            await self._engine.require(f"copy files to {folder}", "cp", "-", f"{self._id}:{folder}", stdin=archive)

    async def pack(self, path: PurePosixPath) -> bytes | None:
        """A file or folder as a tar archive, or None if there is none."""
        if not await self.as_root(f"look for {path}", 'test ! -e "$1" || echo found', str(path)):
            return None
        return await self._engine.require(f"copy {path}", "cp", f"{self._id}:{path}", "-")

    async def copy_workdir_to(self, folder: Path) -> None:
        await self.unpack(self.workdir, b"")  # An agent may have deleted it.
        await self._engine.require(f"copy {self.workdir}", "cp", f"{self._id}:{self.workdir}/.", str(folder))

    async def run(self, spec: SandboxSpec, command: Sequence[str], *more: Any, **named: Any) -> Completed:
        """A harness's settings are written to its home from outside, and its transcript is read from there."""
        if not spec.gateway_port:
            return await super().run(spec, command, *more, **named)
        await self._share_home()
        done = await super().run(spec, command, *more, **named)
        await self._share_home()
        return done

    async def _share_home(self) -> None:
        await self._engine.call(*self._exec(ROOT, "/"), "chmod", "-R", "a+rwX", self.home)

    def _exec(self, user: str | None, workdir: str) -> list[str]:
        return ["exec", "--interactive", f"--workdir={workdir}", *([f"--user={user}"] if user else []), self._id]

    def _wrapper(self, launch: Launch) -> list[str]:
        return [self._engine.program, *self._exec(self._user, self.workdir), "sh", "-c", _BEGIN, launch.name]

    def _variables_at(self, launch: Launch) -> str:
        shutil.copyfile(launch.scratch / "variables", self._commands / launch.name)
        (self._commands / launch.name).chmod(0o644)
        return f"{_COMMANDS}/{launch.name}"

    def _exports(self, spec: SandboxSpec) -> str:
        """The image's own programs come first."""
        return exports(spec.environment) + "".join(f'PATH="$PATH":{shlex.quote(one)}\n' for one in spec.path)

    async def _kill(self, launch: Launch, process: Process) -> None:
        """The end of the engine's client would not end the command."""
        await self._engine.call(*self._exec(ROOT, "/"), "sh", "-c", _KILL, launch.name)
        with suppress(ProcessLookupError):
            process.kill()
