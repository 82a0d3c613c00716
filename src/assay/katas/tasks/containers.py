"""What the tasks that have an image share: a working copy in a container, with the programs that an agent needs."""

from abc import ABC
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from assay.files import read_text
from assay.katas.checking.toolchains import installed
from assay.katas.sandbox.commands import Sandbox, SandboxSpec
from assay.katas.sandbox.folders import cleared, remove_tree
from assay.katas.sandbox.task_containers import RUNTIMES, TaskContainer
from assay.katas.tasks.task import WorkingCopy


def probe(name: str) -> dict[str, str]:
    """A script that runs in the sandbox, by its name."""
    return {name: read_text(Path(__file__).parent / "probes" / name)}


async def with_runtimes(sandbox: Sandbox, spec: SandboxSpec) -> SandboxSpec:
    """`spec` with the sandbox's Python and Node.js, in a form that runs in any image."""
    folder = await installed(sandbox, "runtimes", probe("runtimes.py"), ["python3", "runtimes.py", RUNTIMES])
    return replace(spec, mounts={**spec.mounts, RUNTIMES: folder}, path=[*spec.path, f"{RUNTIMES}/bin"])


class ContainerCopy(WorkingCopy, ABC):
    """The diff is of the container's working folder, and is empty if that is the root."""

    def __init__(self, container: TaskContainer, spec: SandboxSpec) -> None:
        super().__init__(container, spec)
        self.container = container

    async def add(self, files: Mapping[str, bytes]) -> None:
        await super().add(files)
        await self.container.write(self.container.workdir, files)

    async def refresh(self) -> None:
        if self.container.workdir != "/":
            remove_tree(folder := self.spec.folder)
            folder.mkdir()
            await self.container.copy_workdir_to(folder)
            # git would not look inside another repository.
            for records in [path for path in folder.rglob(".git") if path.parent != folder]:
                cleared(records)
