"""The sandbox where there is no bubblewrap: a Docker or Podman container for each command."""

import asyncio
import os
from asyncio.subprocess import PIPE, STDOUT, Process
from contextlib import suppress
from copy import copy
from pathlib import Path

from assay.errors import AssayError
from assay.hashing import digest
from assay.katas.sandbox.box import WORK, Box, Limits, Resource
from assay.katas.sandbox.supervising import Launch, Sandbox
from assay.katas.sandbox.trees import scratch_folder

_RECIPE = """\
FROM node:22-bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends \\
    ca-certificates git procps python3 python3-pip python3-venv ripgrep && rm -rf /var/lib/apt/lists/*
"""
_MOST_PROCESSES = 1024
_KILLED = 128 + 9
_SPARE_SECONDS = 30
_FIRST_START_SECONDS = 600  # It may have to fetch the image.


class Container(Sandbox):
    def __init__(self, program: str, image: str | None) -> None:
        self._program = program
        self._is_ours = image is None
        self._tried = False
        self._image = image or f"assay-sandbox:{digest(_RECIPE)[:12]}"

    @property
    def name(self) -> str:
        return Path(self._program).stem

    @property
    def identity(self) -> str:
        return digest("container", self._image)

    async def prepare(self) -> None:
        """With a trial, or an engine that cannot start a container would pass for code that fails its tests."""
        if self._tried:
            return
        if self._is_ours and (await self._engine("image", "inspect", self._image))[0]:
            failed, said = await self._engine("build", "--tag", self._image, "-", stdin=_RECIPE)
            if failed:
                raise AssayError(f"{self.name} could not build the sandbox's image: {said[-1000:]}")
        on_trial = copy(self)  # Other commands must go on waiting for a trial, and this one must not.
        on_trial._tried = True
        with scratch_folder() as folder:
            trial = await on_trial.run(Box(folder), ["python3", "--version"], Limits(_FIRST_START_SECONDS))
        if trial.exit_code:
            said = trial.stderr.decode(errors="replace").strip()
            raise AssayError(f"{self.name} cannot run python3 in the image {self._image}: {said[-1000:]}")
        self._tried = True

    def _wrapper(self, launch: Launch) -> list[str]:
        box, limits = launch.box, launch.limits
        words = [self._program, "run", "--rm", "--interactive", "--name", launch.name, "--workdir", WORK]
        words += ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none"]
        words += [f"--memory={limits.memory_mb}m", f"--memory-swap={limits.memory_mb}m"]
        words += [f"--pids-limit={_MOST_PROCESSES}", *["--network=none"] * (not box.network), *self._as_the_user()]
        for inside, folder in {**launch.writable, WORK: box.folder}.items():
            words += ["--volume", f"{folder}:{inside}:z"]
        for inside, source in box.mounts.items():
            words += ["--volume", f"{source}:{inside}:ro,z"]
        # A container outlives a client that is killed. The tunnel ends by itself then; other commands need a clock.
        clock = "0" if box.gateway_port else f"{limits.seconds + _SPARE_SECONDS:.0f}"
        return [*words, "--entrypoint=timeout", self._image, "--signal=KILL", clock]

    async def _kill(self, launch: Launch, process: Process) -> None:
        await self._engine("kill", launch.name)
        with suppress(TimeoutError):  # The client removes the container, if it is given the time.
            await asyncio.wait_for(process.wait(), _SPARE_SECONDS)
        with suppress(ProcessLookupError):
            process.kill()
            await self._engine("rm", "--force", launch.name)

    def _limit_behind(self, exit_code: int) -> Resource | None:
        return "memory" if exit_code == _KILLED else super()._limit_behind(exit_code)

    def _as_the_user(self) -> list[str]:
        """So that the files it writes are the user's."""
        if not hasattr(os, "getuid"):
            return []
        rootless_podman = self.name == "podman" and os.getuid()
        return ["--userns=keep-id" if rootless_podman else f"--user={os.getuid()}:{os.getgid()}"]

    async def _engine(self, *arguments: str, stdin: str = "") -> tuple[int | None, str]:
        process = await asyncio.create_subprocess_exec(
            self._program, *arguments, stdin=PIPE, stdout=PIPE, stderr=STDOUT
        )
        said, _ = await process.communicate(stdin.encode())
        return process.returncode, said.decode(errors="replace").strip()
