"""The checks in words: what failed, and why."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import indent

from assay.katas.checking.findings import Findings
from assay.katas.checking.probing import Failure, Mutant, OwnTests
from assay.katas.checking.verifying import Verified
from assay.katas.kata import Kata
from assay.text import counted, printable

_MOST_LISTED = 20
_LONGEST_QUOTE = 2000
# A study takes these, in just this case, as signs of broken tooling. From an agent's code they are not.
_SIGNS_OF_TOOLING = re.compile(
    r"IGNORED_BUILDS|approve-builds|corepack|ENOENT|C(?=annot find module)|tsc(?=.{0,200}?error)"
)


def report(kata: Kata, found: Findings) -> str:
    blocks = [f"# Checks of {kata.name}"]
    if found.tests:
        blocks += _own_tests(found.tests)
    if found.verified:
        blocks += _hidden_suite(found.verified)
    if found.mutants is not None:
        blocks += _mutation(found.mutants)
    blocks = [_SIGNS_OF_TOOLING.sub(lambda sign: sign[0].swapcase(), block) for block in blocks]
    if found.trouble:
        blocks += ["## Not measured", *(_quoted(words) for words in found.trouble.args if words)]
    return "\n\n".join(blocks) + "\n"


def _own_tests(tests: OwnTests) -> Iterator[str]:
    yield "## Own tests"
    if tests.green:
        statements, branches = (f"{covered} of {total}" for covered, total in (tests.statements, tests.branches))
        yield f"{counted(tests.passed, 'test')} passed, covering {statements} statements and {branches} branches."
    elif tests.failures:
        yield f"{counted(tests.passed, 'test')} passed, with {counted(len(tests.failures), 'failure')}."
        yield from _failures(tests.failures)
    else:
        yield "No test ran."


def _hidden_suite(verified: Verified) -> Iterator[str]:
    yield "## Hidden suite"
    missing = " The script that the suite runs was not written." * (verified.cli_built is False)
    yield f"{verified.passed} of {counted(verified.total, 'scenario')} passed.{missing}"
    yield from _failures(verified.failures)


def _mutation(mutants: Sequence[Mutant]) -> Iterator[str]:
    yield "## Mutation"
    missed = sorted((mutant for mutant in mutants if not mutant.caught), key=lambda one: (one.file, one.line))
    yield f"The tests caught {len(mutants) - len(missed)} of {counted(len(mutants), 'mutant')}."
    if missed:
        yield "They missed:"
        yield _quoted("\n".join(f"{one.file}:{one.line}  {' '.join(one.replacement.split())}" for one in missed))


def _failures(failures: Sequence[Failure]) -> Iterator[str]:
    """Those that failed in the same words are told once."""
    names = defaultdict(list)
    for failure in failures:
        names[failure.message].append(failure.name)
    for message in list(names)[:_MOST_LISTED]:
        yield _quoted(", ".join(names[message])) + "\n" + indent(_quoted(message), "  ")
    if len(names) > _MOST_LISTED:
        yield f"And {len(names) - _MOST_LISTED:,} more."


def _quoted(text: str) -> str:
    """Indented, since no text can close such a block."""
    clipped = text.strip()[:_LONGEST_QUOTE] + "…" * (len(text.strip()) > _LONGEST_QUOTE)
    return indent(printable(clipped), "    ")
