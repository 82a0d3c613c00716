"""What the checks found. Whatever they did not reach is None, and so are its metrics."""

from dataclasses import dataclass

from assay.katas.checking.bench import ToolingError
from assay.katas.checking.probing import Failure, Mutant, OwnTests
from assay.katas.checking.verifying import Verified


@dataclass
class Findings:
    tests: OwnTests | None = None
    verified: Verified | None = None
    mutants: list[Mutant] | None = None
    trouble: ToolingError | None = None

    @property
    def failures(self) -> list[Failure]:
        return [failure for part in (self.tests, self.verified) if part for failure in part.failures]

    @property
    def sections(self) -> dict[str, dict[str, object]]:
        tests, verified, mutants = self.tests, self.verified, self.mutants or []
        green = tests if tests and tests.green else None
        return {
            "final_metrics": {
                "tests_passing": tests and tests.green,
                "verification_total": verified and verified.total,
                "verification_passed": verified and verified.passed,
                "verification_pct": verified and _fraction(verified.passed, verified.total),
                "cli_built": verified and verified.cli_built,
                "mutation_score": _fraction(sum(mutant.caught for mutant in mutants), len(mutants)),
            },
            "coverage": {
                "statements_pct": green and _percent(*green.statements),
                "branches_pct": green and _percent(*green.branches),
            },
        }


def _fraction(part: int, whole: int) -> float | None:
    return round(part / whole, 4) if whole else None


def _percent(part: int, whole: int) -> float | None:
    return round(100 * part / whole, 2) if whole else None
