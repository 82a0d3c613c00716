"""Finding a sandbox that works on this machine."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

from assay.config import Project
from assay.errors import UsageError
from assay.katas.sandbox.bubblewrap import ISOLATION, Bubblewrap
from assay.katas.sandbox.containers import Container
from assay.katas.sandbox.supervising import Sandbox

_TRIALS = {
    "bubblewrap": ("bwrap", *ISOLATION, "--ro-bind", "/", "/", "true"),
    "docker": ("docker", "info"),
    "podman": ("podman", "info"),
}
_TRIAL_SECONDS = 30


def find_sandbox(project: Project) -> Sandbox:
    settings = project.settings.katas
    obstacles = []
    for kind in [settings.sandbox] if settings.sandbox else _TRIALS:
        name, *trial = _TRIALS[kind]
        program = shutil.which(name)
        if program is None:
            obstacles.append(f"{kind} is not installed")
        elif failure := _failure_of(program, *trial):
            obstacles.append(f"{kind} does not work ({failure})")
        elif kind == "bubblewrap":
            return Bubblewrap(program, [project.root, Path.home()])
        else:
            return Container(program, settings.image)
    raise UsageError(
        f"Agents run only in a sandbox, and {'; '.join(obstacles)}. "
        "On Linux, install bubblewrap (`apt install bubblewrap`); elsewhere, install and start Docker or Podman."
    )


@cache
def _failure_of(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=_TRIAL_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return None
    return done.stderr.strip().partition("\n")[0] or f"exit code {done.returncode}"
