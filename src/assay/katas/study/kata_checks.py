"""What `study validate` asks of a kata: that it can be read, and that its suite tells a solution from no work."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from assay.config import Project, cache_folder
from assay.errors import AssayError, UsageError
from assay.files import write_text
from assay.hashing import digest
from assay.katas.checking import check
from assay.katas.checking.results import HiddenTests
from assay.katas.kata import Kata, read_kata
from assay.katas.sandbox import find_sandbox
from assay.katas.sandbox.folders import files_hash, read_files, scratch_folder, write_files
from assay.study.design import Problem, Study
from assay.text import one_line


class KataChecks:
    def __init__(self, project: Project, katas: Path, study: Study) -> None:
        self._project, self._katas = project, katas
        self._needs_suite = any(name.startswith("verification_") for name in study.outcomes)

    def problems(self, base: str, prompt: str, *, to_run: bool) -> Iterator[Problem]:
        """For a kata that is still to be run, this tries its suite. It calls no model."""
        try:
            kata = self.read(base, prompt)
        except UsageError as error:
            yield Problem(str(error), fatal=to_run)
            return
        if not to_run:
            return
        if kata.unused:
            yield Problem(kata.unused, fatal=False)
        if self._needs_suite and not kata.suite:
            yield Problem(f"{kata.name} has no hidden suite, so no run of it will be verified.", fatal=False)
        try:
            if kata.suite and (fault := asyncio.run(_fault_in_suite(self._project, kata))):
                yield Problem(f"{kata.name}, {fault}")
        except AssayError as error:
            yield Problem(f"The hidden suite of {kata.name} could not be tried: {error}", fatal=False)

    def read(self, base: str, prompt: str) -> Kata:
        """Raises if it has no suite, while a suite that belongs to no kata is likely to be its own."""
        kata, expected = read_kata(self._katas, base, prompt), f"{base}-verification"
        if kata.suite:
            return kata
        suites = {path.parent.name for path in self._katas.glob("*/runner.json")}
        others = {path.name for path in self._katas.iterdir()} - suites
        owned = {f"{name[:at]}-verification" for name in others for at, letter in enumerate(name) if letter == "-"}
        if meant := get_close_matches(expected, suites - owned, cutoff=0 if self._needs_suite else 0.6):
            raise UsageError(f"{kata.name} has no hidden suite. If {meant[0]} is meant, name it {expected}.")
        return kata


async def _fault_in_suite(project: Project, kata: Kata) -> str | None:
    """A suite takes seconds, so one that has passed is noted in the cache until it or its solution changes."""
    assert kata.suite
    reference = read_files(kata.folders[-1] / "reference")
    passed = cache_folder() / "checked-suites" / digest(kata.hash, kata.prompt_hash, files_hash(reference))
    if passed.exists() or not (reference or kata.starter):
        return None
    if reference and (failures := (await _run_suite(project, kata, reference)).failures):
        first = f"{failures[0].name}: {one_line(failures[0].message)}"
        return f"with its `reference`: {len(failures)} of the {len(kata.suite.scenarios)} scenarios failed. {first}"
    shortened = replace(kata, suite=replace(kata.suite, scenarios=kata.suite.scenarios[:1]))  # One failure is enough.
    if not ((await _run_suite(project, shortened, {})).failures or (await _run_suite(project, kata, {})).failures):
        return "with `nothing` done: every scenario passed."
    write_text(passed, "")
    return None


async def _run_suite(project: Project, kata: Kata, work: dict[str, bytes]) -> HiddenTests:
    with scratch_folder() as folder:
        await asyncio.to_thread(write_files, folder, {**kata.starter, **work})
        memory_mb = project.settings.katas.memory_mb
        results = await check(find_sandbox(project), kata, folder, mutation=False, memory_mb=memory_mb)
    if results.hidden is None:
        raise AssayError(results.status)
    return results.hidden
