"""All the checks of one run, as metrics and a report."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from assay.errors import AssayError, UsageError
from assay.katas.checking.bench import Bench, ToolingError
from assay.katas.checking.findings import Findings
from assay.katas.checking.probing import run_mutants, run_own_tests
from assay.katas.checking.reporting import report
from assay.katas.checking.toolchains import toolchain_for
from assay.katas.checking.verifying import verify
from assay.katas.kata import Kata
from assay.katas.sandbox import Limits, Sandbox

_MISSING_PACKAGE = re.compile(r"Cannot find (?:package|module) '((?:@[\w.-]+/)?\w[\w.-]*)")


@dataclass(frozen=True)
class Checked:
    sections: dict[str, dict[str, object]]
    """Of metrics.json."""
    report: str
    """Markdown."""
    status: str
    """`ok`, or what went wrong with the tools. Whatever is wrong with the agent's code, it is `ok`."""


async def check(
    sandbox: Sandbox, kata: Kata, folder: Path, *, mutation: bool, memory_mb: int = Limits.memory_mb
) -> Checked:
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder} to check.")
    bench = Bench(sandbox, await toolchain_for(sandbox, kata.language), folder, memory_mb)
    found = Findings()
    try:
        found.tests = tests = await run_own_tests(bench)
        found.verified = await verify(bench, kata.suite) if kata.suite else None
        if package := await _package_left_behind(bench, found):
            found.tests = found.verified = None
            raise ToolingError(f"the run installed {package}, which the toolchain does not have")
        if mutation and tests.green:
            found.mutants = await run_mutants(await _with_mutation_tools(bench))
    except ToolingError as error:
        found.trouble = error
    return Checked(found.sections, report(kata, found), found.trouble.args[0] if found.trouble else "ok")


async def _with_mutation_tools(bench: Bench) -> Bench:
    try:
        return replace(bench, toolchain=await toolchain_for(bench.sandbox, bench.toolchain.language, mutation=True))
    except AssayError as error:
        raise ToolingError("the mutation tools could not be installed", str(error)) from error


async def _package_left_behind(bench: Bench, found: Findings) -> str | None:
    """Code that worked with a package from the network fails here, and that is no measure of the code."""
    missing = {name for failure in found.failures for name in _MISSING_PACKAGE.findall(failure.message)}
    if not missing:
        return None
    async with bench.copy() as copy:
        locks = [copy / name for name in ("pnpm-lock.yaml", "package-lock.json")]
        locked = "".join(lock.read_text("utf-8", "replace") for lock in locks if lock.is_file())
    return next(
        (name for name in sorted(missing) if re.search(rf"""[\s/'"]{re.escape(name)}['"]?[:@]""", locked)), None
    )
