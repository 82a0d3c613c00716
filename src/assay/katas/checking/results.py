"""What the checks of one run found, as sections of metrics.json and in words."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from textwrap import indent

from pydantic import NonNegativeInt

from assay.errors import AssayError
from assay.katas.kata import Kata
from assay.text import counted, printable

_MOST_LISTED = 20
_LONGEST_QUOTE = 2000
# A study takes these, in just this case, as signs of broken tooling. From an agent's code they are not.
_SIGNS_OF_TOOLING = re.compile(
    r"IGNORED_BUILDS|approve-builds|corepack|ENOENT|C(?=annot find module)|tsc(?=.{0,200}?error)"
)


class ToolingError(AssayError):
    """Something could not be measured, and the agent's code is not known to be the reason."""


@dataclass(frozen=True)
class FailedTest:
    name: str
    message: str


@dataclass(frozen=True)
class OwnTests:
    """A run of the agent's own tests, as a probe prints it."""

    passed: NonNegativeInt
    failures: list[FailedTest]
    clean_exit: bool = False
    statements: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    """Covered, and in all."""
    branches: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)

    @property
    def green(self) -> bool:
        return self.clean_exit and self.passed > 0 and not self.failures


@dataclass(frozen=True)
class HiddenTests:
    """A run of the kata's hidden suite."""

    passed: int
    total: int
    failures: list[FailedTest]
    cli_built: bool | None


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    replacement: str
    caught: bool


@dataclass
class CheckResults:
    """Whatever the checks did not reach is None, and so are its metrics."""

    kata: Kata
    own: OwnTests | None = None
    hidden: HiddenTests | None = None
    mutants: list[Mutant] | None = None
    error: ToolingError | None = None

    @property
    def status(self) -> str:
        """`ok`, or what went wrong with the tools. Whatever is wrong with the agent's code, it is `ok`."""
        return self.error.args[0] if self.error else "ok"

    @property
    def sections(self) -> dict[str, dict[str, object]]:
        own, hidden, mutants = self.own, self.hidden, self.mutants or []
        green = own if own and own.green else None
        return {
            "final_metrics": {
                "tests_passing": own and own.green,
                "verification_total": hidden and hidden.total,
                "verification_passed": hidden and hidden.passed,
                "verification_pct": hidden and _fraction(hidden.passed, hidden.total),
                "cli_built": hidden and hidden.cli_built,
                "mutation_score": _fraction(sum(mutant.caught for mutant in mutants), len(mutants)),
            },
            "coverage": {
                "statements_pct": green and _percent(*green.statements),
                "branches_pct": green and _percent(*green.branches),
            },
        }

    @property
    def report(self) -> str:
        """What failed and why, as Markdown."""
        blocks = [_SIGNS_OF_TOOLING.sub(lambda sign: sign[0].swapcase(), block) for block in self._paragraphs()]
        if self.error:
            blocks += ["## Not measured", *(_quoted(words) for words in self.error.args if words)]
        return "\n\n".join(blocks) + "\n"

    def _paragraphs(self) -> Iterator[str]:
        yield f"# Checks of {self.kata.name}"
        if own := self.own:
            yield "## Own tests"
            passed = f"{counted(own.passed, 'test')} passed"
            if own.green:
                statements, branches = (f"{covered} of {total}" for covered, total in (own.statements, own.branches))
                yield f"{passed}, covering {statements} statements and {branches} branches."
            else:
                yield f"{passed}, with {counted(len(own.failures), 'failure')}." if own.failures else "No test ran."
            yield from _failures(own.failures)
        if hidden := self.hidden:
            yield "## Hidden suite"
            missing = " The script that the suite runs was not written." if hidden.cli_built is False else ""
            yield f"{hidden.passed} of {counted(hidden.total, 'scenario')} passed.{missing}"
            yield from _failures(hidden.failures)
        if (mutants := self.mutants) is not None:
            yield "## Mutation"
            missed = sorted((one for one in mutants if not one.caught), key=lambda one: (one.file, one.line))
            yield f"The tests caught {len(mutants) - len(missed)} of {counted(len(mutants), 'mutant')}."
            if lines := [f"{one.file}:{one.line}  {' '.join(one.replacement.split())}" for one in missed]:
                yield from ("They missed:", _quoted("\n".join(lines)))


def _failures(failures: Sequence[FailedTest]) -> Iterator[str]:
    """Tests that failed with the same message are listed together."""
    names = defaultdict(list)
    for failure in failures:
        names[failure.message].append(failure.name)
    for message in list(names)[:_MOST_LISTED]:
        yield _quoted(", ".join(names[message])) + "\n" + indent(_quoted(message), "  ")
    if len(names) > _MOST_LISTED:
        yield f"And {len(names) - _MOST_LISTED:,} more."


def _quoted(text: str) -> str:
    """An indented code block. Unlike a fenced one, no text inside it can close it."""
    text = text.strip()
    clipped = f"{text[:_LONGEST_QUOTE]}…" if len(text) > _LONGEST_QUOTE else text
    return indent(printable(clipped), "    ")


def _fraction(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None


def _percent(part: int, whole: int) -> float | None:
    return round(100 * part / whole, 2) if whole else None
