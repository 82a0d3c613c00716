"""The hidden suite. The sandbox is given one input at a time, and its output is compared out here."""

import json
import shlex
from dataclasses import dataclass
from typing import Any, NoReturn

from assay.files import write_text
from assay.katas.checking.bench import Bench, ToolingError, how_it_ended, last_words
from assay.katas.checking.probing import Failure
from assay.katas.kata import Scenario, Suite
from assay.katas.sandbox import Ended, cleared

_NOT_FOUND = 127
_FIRST_WORDS = 1500


@dataclass(frozen=True)
class Verified:
    total: int
    failures: list[Failure]
    cli_built: bool | None

    @property
    def passed(self) -> int:
        return self.total - len(self.failures)


async def verify(bench: Bench, suite: Suite) -> Verified:
    # pnpm would only find the program on the path, at twice the time and under the agent's .npmrc.
    command = suite.command.removeprefix("pnpm exec ")
    failures, codes, built = [], set(), None
    for scenario in suite.scenarios:
        async with bench.copy() as copy:
            if suite.adapter:
                write_text(cleared(copy / suite.adapter.name), suite.adapter.source)
            built = (copy / suite.script).is_file() if suite.script else None
            ended = await bench.run(copy, ["sh", "-c", command], suite.timeout_seconds, scenario.input)
        codes.add(ended.exit_code)
        if fault := _fault(scenario, ended):
            failures.append(Failure(name=scenario.name, message=fault))
    if codes == {_NOT_FOUND}:
        await _require_program(bench, command)
    # A command may build its script before it runs it.
    return Verified(len(suite.scenarios), failures, len(failures) < len(suite.scenarios) or built)


def difference(expected: Any, actual: Any, place: str = "$") -> str | None:
    """The first place where two JSON values differ. Keys may come in any order; 1 is 1.0, but true is not 1."""
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        parts = [(value, actual[key], f"{place}.{key}") for key, value in expected.items()]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        parts = [(value, actual[i], f"{place}[{i}]") for i, value in enumerate(expected)]
    else:
        return None if expected == actual and isinstance(expected, bool) == isinstance(actual, bool) else place
    return next(filter(None, (difference(*part) for part in parts)), None)


def _fault(scenario: Scenario, ended: Ended) -> str | None:
    """Never with the expected output: a run's report is kept, and may be published."""
    if ended.exceeded or ended.exit_code:
        return f"It {how_it_ended(ended)}.\n{last_words(ended)}"
    printed = ended.stdout[:_FIRST_WORDS].decode(errors="replace")
    try:
        place = difference(scenario.expected, json.loads(ended.stdout, parse_constant=_refuse))
    except (ValueError, RecursionError):
        return f"What it printed is not one JSON value:\n{printed}" if printed.strip() else "It printed nothing."
    return place and f"What it printed is wrong at {place}:\n{printed}"


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


async def _require_program(bench: Bench, command: str) -> None:
    """One that is named by its path is the agent's to write. Any other is the toolchain's to have."""
    program = next((word for word in command.split() if "=" not in word), "")
    if "/" not in program:
        async with bench.copy() as copy:
            ended = await bench.run(copy, ["sh", "-c", f"command -v {shlex.quote(program)}"], seconds=30)
        if ended.exit_code:
            raise ToolingError(f"the suite's command needs {program}, which the sandbox does not have")
