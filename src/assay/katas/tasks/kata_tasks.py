"""A kata as a task. An agent starts from a language's empty project, and the hidden tests are the kata's scenarios."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from assay.config import Project
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.errors import UsageError
from assay.katas.checking.checks import Checker
from assay.katas.checking.toolchains import Toolchain
from assay.katas.kata import PROMPT_FILE, Kata, read_kata, suite_names
from assay.katas.sandbox.commands import SandboxSpec
from assay.katas.sandbox.folders import read_files
from assay.katas.tasks.folder_tasks import FolderTask
from assay.katas.tasks.task import TestOutcome, WorkingCopy
from assay.text import one_line

_OPENING = Prompt(prompts_beside(__file__)("kata"))


@dataclass(frozen=True, kw_only=True)
class KataTask(FolderTask):
    kata: Kata
    caveats: tuple[str, ...]

    reserved: ClassVar[tuple[str, ...]] = (PROMPT_FILE,)

    @classmethod
    def of(cls, kata: Kata) -> Self:
        return cls(
            kata=kata,
            instruction=kata.prompt,
            start={**kata.starter, PROMPT_FILE: kata.prompt.encode()},
            solution=read_files(kata.folders[-1] / "reference") if kata.suite else {},
            toolchain=kata.language,
            caveats=(kata.unused,) if kata.unused else (),
        )

    @property
    def tests_hash(self) -> str:
        return self.kata.hash

    @property
    def group(self) -> str:
        """The prompt styles of a kata share its suite."""
        return self.kata.folders[-1].name

    def opening(self, tools: Toolchain, *, has_instructions: bool) -> str:
        values = {"language": tools.title, "test_command": tools.test_command, "instructions": has_instructions}
        return _OPENING.request(values).text

    @asynccontextmanager
    async def open(self, project: Project, spec: SandboxSpec) -> AsyncIterator[WorkingCopy]:
        async with super().open(project, spec) as copy:
            copy.tools.scaffold(spec.folder)
            yield copy

    async def _run_tests(self, copy: WorkingCopy, memory_mb: int) -> TestOutcome:
        if not self.kata.suite:
            raise UsageError(f"{self.kata.name} has no hidden suite.")
        run = await Checker(copy.sandbox, copy.tools, copy.spec.folder, memory_mb).hidden_tests(self.kata.suite)
        if not run.failures:
            return TestOutcome(passed=True)
        first = f"{run.failures[0].name}: {one_line(run.failures[0].message)}"
        return TestOutcome(passed=False, reason=f"{len(run.failures)} of the {run.total} scenarios failed. {first}")


def read_kata_task(folder: Path) -> KataTask:
    """The folder is named <base>-<style>. Either may hold hyphens, so the longest base that has a suite is taken."""
    folder = folder.resolve()
    for base, suite in suite_names(folder.name).items():
        if (folder.parent / suite).is_dir():
            return KataTask.of(read_kata(folder.parent, base, folder.name.removeprefix(f"{base}-")))
    raise UsageError(
        f"{folder} has a {PROMPT_FILE}, so it is a kata, but no hidden suite lies beside it. "
        "Add one, or move the folder out of the set."
    )
