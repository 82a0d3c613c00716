"""The programs that a task takes from this machine: showing them to the sandbox, and checking that they are there."""

import shlex
import shutil
import subprocess
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from assay.errors import UsageError
from assay.katas.checking.toolchains import NO_TOOLCHAIN, Toolchain
from assay.katas.sandbox.commands import Limits, Sandbox
from assay.katas.sandbox.folders import scratch_folder

# Compilers that are often installed outside /usr. For each: the programs that call for it, and a file that only its
# own folder has, so that a script in ~/bin cannot show an agent the whole of a home.
_OUTSIDE_THE_SYSTEM = {
    "rustc": ({"cargo", "rustc"}, "lib/rustlib"),
    "javac": ({"java", "javac", "gradle", "mvn"}, "lib/jrt-fs.jar"),
    "gradle": ({"gradle"}, "lib/gradle-launcher-*.jar"),
}


class Requirement(NamedTuple):
    """What a task needs, and a shell command that succeeds if the sandbox has it."""

    name: str
    command: str

    @classmethod
    def program(cls, name: str) -> Self:
        return cls(name, f"command -v {shlex.quote(name)}")


async def require(sandbox: Sandbox, requirements: Iterable[Requirement], tools: Toolchain = NO_TOOLCHAIN) -> None:
    missing, met = [], _commands_that_passed(sandbox.identity, repr(tools))
    for name, command in dict.fromkeys(requirements):
        if command in met:
            continue
        with scratch_folder() as folder:
            done = await sandbox.run(tools.spec(folder), ["sh", "-c", command], Limits(seconds=300))
        if done.exit_code:
            missing.append(name)
        else:
            met.add(command)
    if missing:
        raise UsageError(
            f"The task needs {' and '.join(missing)}, which the sandbox does not have. "
            "It has the programs under /usr, and the Rust, JDK and Gradle on your PATH."
        )


@cache
def _commands_that_passed(sandbox: str, tools: str) -> set[str]:
    """The tasks of a set mostly need the same. This is no global, since a global's value is in a workflow's hash."""
    return set()


def with_users_programs(sandbox: Sandbox, programs: Collection[str], tools: Toolchain) -> Toolchain:
    """Adds the Rust, JDK or Gradle on the user's PATH, which bubblewrap would hide. Only their own folders show."""
    for name, (wanted_by, sign) in _OUTSIDE_THE_SYSTEM.items():
        program = shutil.which(name) if sandbox.name == "bubblewrap" and wanted_by.intersection(programs) else None
        if program and any((folder := _folder_of(program)).glob(sign)):
            # Under /usr it is in sight already, and may have links that lead to its neighbours.
            inside = str(folder) if folder.is_relative_to("/usr") else f"/opt/{name}"
            mounts = tools.mounts if inside == str(folder) else {**tools.mounts, inside: folder}
            tools = replace(tools, mounts=mounts, path=f"{tools.path}:{inside}/bin")
    return tools


@cache
def _folder_of(program: str) -> Path:
    """The one that holds its bin/. What rustup puts on the PATH only forwards to the compiler, so that is asked."""
    if Path(program).name == "rustc":
        printed = subprocess.run([program, "--print", "sysroot"], capture_output=True, text=True, check=False).stdout
        return Path(printed.strip() or program)
    return Path(program).resolve().parent.parent
