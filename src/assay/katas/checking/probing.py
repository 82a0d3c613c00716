"""The agent's own tests: whether they pass, what they cover and which mutants they catch."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, NonNegativeInt, ValidationError

from assay.files import write_text
from assay.katas.checking.bench import Bench, ToolingError, how_it_ended, last_words
from assay.katas.measures.sources import MAX_FILE_BYTES, Language, role_of
from assay.katas.sandbox import Ended, cleared, scratch_folder

TEST_SECONDS = 300
MUTATION_SECONDS = 3600
CANARY_SECONDS = 120

_Form = TypeVar("_Form", bound=BaseModel)

_PROBES = Path(__file__).parent / "probes"
# Vitest obeys these even when it is given a configuration.
_WORKSPACES = ("vitest.workspace.*", "vitest.projects.*")
# Comments that would keep lines from being counted or mutated.
_EXEMPTION = re.compile(
    rb"pragma[:\s]?\s*no\s*(?:cover|branch)|(?:[cv]8|istanbul|node:coverage)\s+(?:ignore|disable)|stryker\s+disable",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Probes:
    tests: tuple[str, ...]
    mutation: tuple[str, ...]
    canary: tuple[str, str]
    """A test file that passes wherever the tools work."""


_BY_LANGUAGE: dict[Language, _Probes] = {
    "typescript": _Probes(
        ("node", ".checking/run-tests.mjs"),
        ("node", ".checking/mutate.mjs"),
        ("src/canary.spec.ts", "it('runs', () => {});"),
    ),
    "python": _Probes(
        ("python3", ".checking/run_tests.py"),
        ("python3", ".checking/mutate.py"),
        ("src/test_canary.py", "def test_runs(): pass"),
    ),
}


class Failure(BaseModel, frozen=True, defer_build=True):
    name: str
    message: str


class OwnTests(BaseModel, frozen=True, defer_build=True):
    clean_exit: bool = False
    passed: NonNegativeInt
    failures: list[Failure]
    statements: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    """Covered, and in all."""
    branches: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)

    @property
    def green(self) -> bool:
        return self.clean_exit and self.passed > 0 and not self.failures


class Mutant(BaseModel, frozen=True, defer_build=True):
    file: str
    line: int
    replacement: str
    caught: bool


class _Mutants(BaseModel, defer_build=True):
    mutants: list[Mutant]


async def run_own_tests(bench: Bench) -> OwnTests:
    probes = _BY_LANGUAGE[bench.toolchain.language]
    ended = await _probe(bench, probes.tests, TEST_SECONDS)
    tests = _printed(ended, OwnTests)
    if tests is None:
        await _prove_the_tools(bench, probes)
        return OwnTests(passed=0, failures=[Failure(name=f"The run {how_it_ended(ended)}", message=last_words(ended))])
    if tests.passed and not tests.failures and not tests.clean_exit:
        stray = Failure(name="An error outside any test", message=last_words(ended))
        return tests.model_copy(update={"failures": [stray]})
    return tests


async def run_mutants(bench: Bench) -> list[Mutant]:
    """The command line is left out: a hidden suite tests that."""
    language = bench.toolchain.language
    async with bench.copy() as copy:
        files = [path for path in _prepare(copy, language) if Path(path).with_suffix("") != Path("src/cli")]
        if not files:
            return []
        ended = await bench.run(copy, [*_BY_LANGUAGE[language].mutation, *files], MUTATION_SECONDS)
    if found := _printed(ended, _Mutants):
        return found.mutants
    raise ToolingError(f"mutation testing {how_it_ended(ended)}", last_words(ended))


async def _prove_the_tools(bench: Bench, probes: _Probes) -> None:
    """A run without results is the agent's doing only if a harmless test does give some."""
    name, text = probes.canary
    with scratch_folder() as folder:
        write_text(folder / name, text)
        ended = await _probe(replace(bench, folder=folder), probes.tests, CANARY_SECONDS)
    if not ((tests := _printed(ended, OwnTests)) and tests.green):
        raise ToolingError(f"the test runner does not work: it {how_it_ended(ended)}", last_words(ended))


async def _probe(bench: Bench, command: tuple[str, ...], seconds: float) -> Ended:
    async with bench.copy() as copy:
        return await bench.run(copy, [*command, *_prepare(copy, bench.toolchain.language)], seconds)


def _prepare(copy: Path, language: Language) -> list[str]:
    """Put our configuration in place of the agent's, and name the production code."""
    shutil.copytree(_PROBES / language, cleared(copy / ".checking"))
    for path in [path for pattern in _WORKSPACES for path in copy.glob(pattern)]:
        cleared(path)
    files = {path.relative_to(copy).as_posix(): path for path in copy.rglob("*") if not path.is_symlink()}
    production = sorted(name for name in files if role_of(name, language) == "production" and files[name].is_file())
    for path in (files[name] for name in production if files[name].stat().st_size <= MAX_FILE_BYTES):
        path.write_bytes(_EXEMPTION.sub(b"", path.read_bytes()))
    return production


def _printed(ended: Ended, form: type[_Form]) -> _Form | None:
    with suppress(ValidationError):
        return None if ended.exceeded else form.model_validate_json(ended.stdout)
    return None
