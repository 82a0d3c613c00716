"""The two kinds of sandbox, bubblewrap and containers, and the choice of one that works on this machine."""

import asyncio
import os
import shutil
import subprocess
import sys
from asyncio.subprocess import Process
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path

import psutil

from assay.config import Project
from assay.errors import AssayError, UsageError
from assay.hashing import digest
from assay.katas.sandbox.commands import HOME, WORK, Launch, Limits, Sandbox, SandboxSpec
from assay.katas.sandbox.engines import Engine
from assay.katas.sandbox.folders import scratch_folder

_ISOLATION = ("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--die-with-parent", "--new-session")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_SETTINGS = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/maven/m2.conf")
_JAVA_SETTINGS = "java*"  # In /etc. A distribution's JDK has links to these, and does not start without them.
_FOR_THE_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates"),
)
_OWN_FILES = {
    "passwd": f"agent:x:1000:1000::{HOME}:/bin/sh\n",
    "group": "agent:x:1000:\n",
    "hosts": "127.0.0.1 localhost sandbox\n",
}

_RECIPE = """\
FROM node:22-bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends \\
    ca-certificates git procps python3 python3-pip python3-venv ripgrep && rm -rf /var/lib/apt/lists/*
"""
_MOST_PROCESSES = 1024
_SPARE_SECONDS = 30
_FIRST_START_SECONDS = 600  # It may have to fetch the image.

_TRIALS = {
    "bubblewrap": ("bwrap", *_ISOLATION, "--ro-bind", "/", "/", "true"),
    "docker": ("docker", "info"),
    "podman": ("podman", "info"),
}
_ENGINES = ("docker", "podman")
_TRIAL_SECONDS = 30


def find_sandbox(project: Project) -> Sandbox:
    settings = project.settings.katas
    kind, program = _first_that_works(
        [settings.sandbox] if settings.sandbox else [*_TRIALS],
        "Agents run only in a sandbox",
        "On Linux, install bubblewrap (`apt install bubblewrap`); elsewhere, install and start Docker or Podman.",
    )
    if kind == "bubblewrap":
        return Bubblewrap(program, [project.root, Path.home()])
    return Container(Engine(program), settings.image)


def find_engine(project: Project) -> Engine:
    """Docker or Podman, for tasks that have an image of their own."""
    chosen = project.settings.katas.sandbox
    kinds = [chosen] if chosen in _ENGINES else _ENGINES
    return Engine(_first_that_works(kinds, "This task runs in a container", "Install and start Docker or Podman.")[1])


def _first_that_works(kinds: Sequence[str], need: str, advice: str) -> tuple[str, str]:
    """The first of `kinds` that works here, and the path of its program."""
    obstacles = []
    for kind in kinds:
        name, *trial = _TRIALS[kind]
        program = shutil.which(name)
        if program is None:
            obstacles.append(f"{kind} is not installed")
        elif failure := _failure_of(program, *trial):
            obstacles.append(f"{kind} does not work ({failure})")
        else:
            return kind, program
    raise UsageError(f"{need}, and {'; '.join(obstacles)}. {advice}")


@cache
def _failure_of(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=_TRIAL_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stderr.strip().partition("\n")[0] or f"exit code {done.returncode}") if done.returncode else None


class Bubblewrap(Sandbox):
    """New Linux namespaces over this machine's own programs. The `private` folders are hidden even among those."""

    def __init__(self, program: str, private: Sequence[Path]) -> None:
        found = [shutil.which("python3", path=Path(sys.base_prefix, "bin")), shutil.which("node")]
        interpreters = [Path(path).resolve() for path in found if path]
        self.name = "bubblewrap"
        self.identity = digest(self.name, sys.version, [[str(path), path.stat().st_size] for path in interpreters])
        self._program = program
        self._settings = [*_SETTINGS, *map(str, Path("/etc").glob(_JAVA_SETTINGS))]
        self._path = [*dict.fromkeys(str(path.parent) for path in interpreters), *self._path]
        self._masked = [str(one) for one in private if any(map(one.is_relative_to, _SYSTEM)) and one.is_dir()]
        # Python and Node where a version manager keeps them, without whatever else is under their prefix.
        runtimes = (path.parents[1] / part for path in interpreters for part in ("bin", "lib", "include"))
        self._runtimes = {str(part): part for part in runtimes if part.is_dir()}

    def _wrapper(self, launch: Launch) -> list[str]:
        spec = launch.spec
        words = [self._program, *_ISOLATION, "--as-pid-1", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        words += ["--share-net"] if spec.network else []
        for name, text in _OWN_FILES.items():
            (launch.scratch / name).write_text(text, encoding="ascii")
            words += ["--ro-bind", str(launch.scratch / name), f"/etc/{name}"]
        for path in (*_SYSTEM, *self._settings, *(_FOR_THE_NETWORK if spec.network else ())):
            words += ["--ro-bind-try", path, path]
        words += [word for folder in self._masked for word in ("--tmpfs", folder)]
        for inside, folder in launch.writable.items():
            words += ["--bind", str(folder), inside]
        for inside, source in {**self._runtimes, **spec.mounts}.items():
            words += ["--ro-bind", str(source), inside]
        # What is left writable would be memory that nothing counts.
        words += [word for folder in (*self._masked, "/dev", "/") for word in ("--remount-ro", folder)]
        return [*words, "--chdir", WORK, "--clearenv", "--"]

    def _tunnel_port(self, spec: SandboxSpec) -> int | None:
        return None if spec.network else spec.gateway_port  # With the network comes this machine's loopback.

    async def _kill(self, launch: Launch, process: Process) -> None:
        # Killing the sandbox's first process, rather than bubblewrap, lets bubblewrap wait for the rest to go.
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


class Container(Sandbox):
    """A Docker or Podman container for each command. With no `image`, ours is built on first use."""

    def __init__(self, engine: Engine, image: str | None) -> None:
        self._engine, self._is_ours, self._tried = engine, image is None, False
        self._image = image or f"assay-sandbox:{digest(_RECIPE)[:12]}"
        self.name, self.identity = engine.name, digest("container", self._image)
        self._limit_by_exit_code = {**self._limit_by_exit_code, 128 + 9: "memory"}

    async def _prepare(self) -> None:
        """Builds the image and tries it, so that a container that cannot start is not taken for failing code."""
        if self._tried:
            return
        if self._is_ours and not await self._engine.has(self._image):
            build = ("build", "--tag", self._image, "-")
            await self._engine.require("build the sandbox's image", *build, stdin=_RECIPE.encode())
        on_trial = copy(self)  # Other commands must go on waiting for a trial, and this one must not.
        on_trial._tried = True
        with scratch_folder() as folder:
            trial = await on_trial.run(SandboxSpec(folder), ["python3", "--version"], Limits(_FIRST_START_SECONDS))
        if trial.exit_code:
            said = trial.end_of_stderr.strip()
            raise AssayError(f"{self.name} cannot run python3 in the image {self._image}: {said}")
        self._tried = True

    def _wrapper(self, launch: Launch) -> list[str]:
        spec, limits = launch.spec, launch.limits
        words = [self._engine.program, "run", "--rm", "--interactive", "--name", launch.name, "--workdir", WORK]
        words += ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none"]
        words += [f"--memory={limits.memory_mb}m", f"--memory-swap={limits.memory_mb}m"]
        words += [f"--pids-limit={_MOST_PROCESSES}", *self._as_the_user()]
        words += [] if spec.network else ["--network=none"]
        for inside, folder in launch.writable.items():
            words += ["--volume", f"{folder}:{inside}:z"]
        for inside, source in spec.mounts.items():
            words += ["--volume", f"{source}:{inside}:ro,z"]
        # A container outlives a client that is killed. The tunnel ends by itself then; other commands need a clock.
        clock = "0" if spec.gateway_port else f"{limits.seconds + _SPARE_SECONDS:.0f}"
        return [*words, "--entrypoint=timeout", self._image, "--signal=KILL", clock]

    async def _kill(self, launch: Launch, process: Process) -> None:
        await self._engine.call("kill", launch.name)
        with suppress(TimeoutError):  # The client removes the container, if it is given the time.
            await asyncio.wait_for(process.wait(), _SPARE_SECONDS)
        with suppress(ProcessLookupError):
            process.kill()
            await self._engine.call("rm", "--force", launch.name)

    def _as_the_user(self) -> list[str]:
        """So that the files it writes are the user's."""
        if not hasattr(os, "getuid"):
            return []
        rootless_podman = self.name == "podman" and os.getuid()
        return ["--userns=keep-id" if rootless_podman else f"--user={os.getuid()}:{os.getgid()}"]
