"""What is measured. An outcome's type and direction are declared, and never guessed from its values."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeGuard

from assay.config import StudyOutcome

Kind = Literal["number", "fraction", "share", "rate"]
"""Any amount; a score from 0 to 1; yes or no; or `<x>_correct` over `<x>_total`, each summed over runs."""
Direction = Literal["higher", "lower", "neither"]

CORRECTNESS_GATE = 0.90

_RATE = "_correct_rate"


@dataclass(frozen=True)
class Measure:
    """One of a study's outcomes."""

    name: str
    better: Direction = "neither"
    kind: Kind = "number"
    term: str | None = None
    """Its one name in prose. Without one it goes by its id."""
    gated: bool = False
    """Doing less of the task improves it, so only correct cells can win on it."""
    across_tasks: bool = False
    """It does not follow the size of the kata or essay."""
    across_test_lists: bool = True
    """It means the same whether or not a workflow writes a test list first."""
    is_score: bool = False
    """An eval's scorer gives it."""
    source: str | None = None
    pattern: re.Pattern[str] | None = None

    @property
    def counts(self) -> tuple[str, str]:
        """The two that a rate is made of."""
        stem = self.name.removesuffix(_RATE)
        return f"{stem}_correct", f"{stem}_total"

    @property
    def direction(self) -> str:
        return "" if self.better == "neither" else f"{self.better} = better"

    @property
    def heading(self) -> str:
        return f"{self.name} ({self.direction})" if self.direction else self.name


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < 1e100  # Not NaN, and safe to square.


def glossary(built_in: Iterable[Measure], declared: Mapping[str, StudyOutcome]) -> dict[str, Measure]:
    known = {outcome.name: outcome for outcome in built_in}
    for name, own in declared.items():
        known[name] = replace(
            known.get(name, Measure(name)), **{key: getattr(own, key) for key in own.model_fields_set}
        )
    rates = (
        Measure(f"{name}_rate", "higher", "rate", across_tasks=True) for name in known if name.endswith("_correct")
    )
    return {rate.name: rate for rate in rates if rate.counts[1] in known} | known
