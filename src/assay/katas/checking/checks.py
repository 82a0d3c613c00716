"""Runs the checks of one folder. Each command gets a copy of its own, so none can affect the next.

The sandbox is given one input of the hidden suite at a time, and its output is compared outside.
"""

import asyncio
import json
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pydantic import TypeAdapter, ValidationError

from assay.errors import AssayError, UsageError
from assay.files import write_text
from assay.katas.checking.results import CheckResults, FailedTest, HiddenTests, Mutant, OwnTests, ToolingError
from assay.katas.checking.toolchains import Toolchain, toolchain_for
from assay.katas.kata import Kata, Scenario, Suite
from assay.katas.measures.sources import MAX_FILE_BYTES, role_of
from assay.katas.sandbox.commands import NOT_FOUND, Completed, Limits, Sandbox
from assay.katas.sandbox.folders import cleared, copy_tree, scratch_folder

TEST_SECONDS = 300
MUTATION_SECONDS = 3600

_T = TypeVar("_T")

_TRIVIAL_TEST_SECONDS = 120
_QUOTED_BYTES = 1500
# An earlier analysis may quote the hidden suite. The rest is only large.
_NOT_COPIED = ("analysis-report.md", "verification.log", "run.log", "transcript.jsonl", "transcript-subagents", ".git")
_MISSING_PACKAGE = re.compile(r"Cannot find (?:package|module) '((?:@[\w.-]+/)?\w[\w.-]*)")
# Comments that would keep lines from being counted or mutated.
_EXEMPTION = re.compile(
    rb"pragma[:\s]?\s*no\s*(?:cover|branch)|(?:[cv]8|istanbul|node:coverage)\s+(?:ignore|disable)|stryker\s+disable",
    re.IGNORECASE,
)


async def check(
    sandbox: Sandbox, kata: Kata, folder: Path, *, mutation: bool, memory_mb: int = Limits.memory_mb
) -> CheckResults:
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder} to check.")
    checker = Checker(sandbox, await toolchain_for(sandbox, kata.language), folder, memory_mb)
    results = CheckResults(kata)
    try:
        results.own = own = await checker.own_tests()
        results.hidden = hidden = await checker.hidden_tests(kata.suite) if kata.suite else None
        if package := await checker.lost_package(own.failures + (hidden.failures if hidden else [])):
            results.own = results.hidden = None
            raise ToolingError(f"the run installed {package}, which the toolchain does not have")
        if mutation and own.green:
            results.mutants = await checker.mutants()
    except ToolingError as error:
        results.error = error
    return results


@dataclass(frozen=True)
class Checker:
    """Runs the code in `folder`. A method raises `ToolingError` if the tools are at fault, and not the code."""

    sandbox: Sandbox
    toolchain: Toolchain
    folder: Path
    memory_mb: int

    async def own_tests(self) -> OwnTests:
        tests, done = await self._run_tests(TEST_SECONDS)
        if tests is None:
            await self._require_test_runner()
            return OwnTests(0, [FailedTest(f"The run {done.ending}", done.end_of_stderr)])
        if tests.passed and not tests.failures and not tests.clean_exit:
            return replace(tests, failures=[FailedTest("An error outside any test", done.end_of_stderr)])
        return tests

    async def hidden_tests(self, suite: Suite) -> HiddenTests:
        # pnpm would only find the program on the path, at twice the time and under the agent's .npmrc.
        command = suite.command.removeprefix("pnpm exec ")
        failures, codes, built = [], set(), None
        for scenario in suite.scenarios:
            async with self._copy() as copy:
                if suite.adapter:
                    write_text(cleared(copy / suite.adapter.name), suite.adapter.source)
                built = (copy / suite.script).is_file() if suite.script else None
                done = await self._run(copy, ["sh", "-c", command], suite.timeout_seconds, scenario.input)
            codes.add(done.exit_code)
            if fault := _fault(scenario, done):
                failures.append(FailedTest(scenario.name, fault))
        if codes == {NOT_FOUND}:
            await self._require_program(command)
        passed = len(suite.scenarios) - len(failures)
        # A command may build its script before it runs it.
        return HiddenTests(passed, len(suite.scenarios), failures, cli_built=passed > 0 or built)

    async def mutants(self) -> list[Mutant]:
        """The command line is left out: a hidden suite tests that."""
        try:
            tools = await toolchain_for(self.sandbox, self.toolchain.language, mutation=True)
        except AssayError as error:
            raise ToolingError("the mutation tools could not be installed", str(error)) from error
        async with self._copy() as copy:
            if not (
                files := [path for path in self._add_probes(copy) if Path(path).with_suffix("") != Path("src/cli")]
            ):
                return []
            done = await replace(self, toolchain=tools)._run(copy, [*tools.mutation_probe, *files], MUTATION_SECONDS)
        if "mutants" in (printed := _printed(done, dict[str, list[Mutant]]) or {}):
            return printed["mutants"]
        raise ToolingError(f"mutation testing {done.ending}", done.end_of_stderr)

    async def lost_package(self, failures: Sequence[FailedTest]) -> str | None:
        """A package of the run's own lock file that the toolchain lacks. Such a run is unmeasured.

        Python has no such lock file, so there a missing package is the agent's failure.
        """
        if not (missing := sorted({name for one in failures for name in _MISSING_PACKAGE.findall(one.message)})):
            return None
        async with self._copy() as copy:
            locks = [copy / name for name in ("pnpm-lock.yaml", "package-lock.json")]
            locked = "".join(lock.read_text("utf-8", "replace") for lock in locks if lock.is_file())
        return next((name for name in missing if re.search(rf"""[\s/'"]{re.escape(name)}['"]?[:@]""", locked)), None)

    async def _require_test_runner(self) -> None:
        """A run without results is the agent's doing only if a harmless test does give some."""
        path, text = self.toolchain.trivial_test
        with scratch_folder() as folder:
            write_text(folder / path, text)
            tests, done = await replace(self, folder=folder)._run_tests(_TRIVIAL_TEST_SECONDS)
        if not (tests and tests.green):
            raise ToolingError(f"the test runner does not work: it {done.ending}", done.end_of_stderr)

    async def _require_program(self, command: str) -> None:
        """Raises if the toolchain lacks the command's program. A program named by a path is the agent's to write."""
        if "/" not in (program := next((word for word in command.split() if "=" not in word), "")):
            async with self._copy() as copy:
                if (await self._run(copy, ["sh", "-c", f"command -v {shlex.quote(program)}"], seconds=30)).exit_code:
                    raise ToolingError(f"the suite's command needs {program}, which the sandbox does not have")

    async def _run_tests(self, seconds: float) -> tuple[OwnTests | None, Completed]:
        async with self._copy() as copy:
            done = await self._run(copy, [*self.toolchain.test_probe, *self._add_probes(copy)], seconds)
        return _printed(done, OwnTests), done

    def _add_probes(self, copy: Path) -> list[str]:
        """Puts our configuration in place of the agent's, and returns the paths of the production code."""
        language = self.toolchain.language
        shutil.copytree(Path(__file__).parent / "probes" / language, cleared(copy / ".checking"))
        # Vitest obeys these even when it is given a configuration.
        for path in [*copy.glob("vitest.workspace.*"), *copy.glob("vitest.projects.*")]:
            cleared(path)
        files = {path.relative_to(copy).as_posix(): path for path in copy.rglob("*") if not path.is_symlink()}
        production = sorted(name for name in files if role_of(name, language) == "production" and files[name].is_file())
        for path in (files[name] for name in production if files[name].stat().st_size <= MAX_FILE_BYTES):
            path.write_bytes(_EXEMPTION.sub(b"", path.read_bytes()))
        return production

    @asynccontextmanager
    async def _copy(self) -> AsyncIterator[Path]:
        with scratch_folder() as copy:
            await asyncio.to_thread(copy_tree, self.folder, copy, (*self.toolchain.scratch, *_NOT_COPIED))
            self.toolchain.scaffold(copy)
            yield copy

    async def _run(self, copy: Path, command: Sequence[str], seconds: float, stdin: str = "") -> Completed:
        limits = Limits(seconds, self.memory_mb, output_mb=20)
        return await self.sandbox.run(self.toolchain.spec(copy), command, limits, stdin.encode())


def _printed(done: Completed, form: type[_T]) -> _T | None:
    with suppress(ValidationError):
        return None if done.exceeded else TypeAdapter(form).validate_json(done.stdout)
    return None


def difference(expected: Any, actual: Any, place: str = "$") -> str | None:
    """The first place where two JSON values differ. Keys may come in any order; 1 is 1.0, but true is not 1."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        parts = [(value, actual[key], f"{place}.{key}") for key, value in expected.items()]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        parts = [(value, actual[i], f"{place}[{i}]") for i, value in enumerate(expected)]
    else:
        return None if expected == actual and isinstance(expected, bool) == isinstance(actual, bool) else place
    return next(filter(None, (difference(*part) for part in parts)), None)


def _fault(scenario: Scenario, done: Completed) -> str | None:
    """Why the scenario failed, if it did. This never quotes the expected output, since reports may be published."""
    if done.exceeded or done.exit_code:
        return f"It {done.ending}.\n{done.end_of_stderr}"
    printed = done.stdout[:_QUOTED_BYTES].decode(errors="replace")
    try:
        place = difference(scenario.expected, json.loads(done.stdout, parse_constant=_refuse))
    except (ValueError, RecursionError):
        return f"What it printed is not one JSON value:\n{printed}" if printed.strip() else "It printed nothing."
    return place and f"What it printed is wrong at {place}:\n{printed}"


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
