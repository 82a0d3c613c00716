"""How the orchestrators differ, and how a budget is paced."""

import math
from dataclasses import dataclass
from typing import Literal

MIN_BUDGET = 4

_LAST_WAVE_BELOW = 12
_SMALLEST_SURVEY = 3
_SMALLEST_SECOND_PHASE = 2


@dataclass(frozen=True)
class Policy:
    """The defaults are those of `two_phase`."""

    surveys_from: int = MIN_BUDGET
    """The least budget with which it opens by scouting broadly."""
    scoring: Literal["numbers", "curves"] = "numbers"
    investigates: tuple[str, ...] = ("question", "claim")
    """The types of page that it rates, and may give an orchestrator of their own."""
    has_a_last_wave: bool = True
    """It hands out all of a small remainder at once. Otherwise it plans again until one unit is left."""
    sums_up: bool = True
    """It refreshes the view before it judges."""
    tells_the_budget: bool = False


POLICIES = {
    "two_phase": Policy(),
    "experimental": Policy(10, "curves", ("question",), has_a_last_wave=False, sums_up=False, tells_the_budget=True),
}


def allowance(policy: Policy, *, free: int, used: int, surveying: bool, paced: bool) -> int:
    """The units for the next wave, out of the `free` ones that are not reserved for the closing calls."""
    if free <= (0 if policy.has_a_last_wave else 1):
        return 0
    share = free if not paced or (policy.has_a_last_wave and free < _LAST_WAVE_BELOW) else _paced(free, used)
    if surveying and free >= _SMALLEST_SURVEY + _SMALLEST_SECOND_PHASE:
        return min(share, max(_SMALLEST_SURVEY, free // (3 if paced else 2)))
    return share


def global_share(budget: int, fraction: float) -> int:
    """If what it left would be too little for the other loop, the global one has it all."""
    share = math.ceil(round(budget * fraction, 6))
    return share if budget - share >= MIN_BUDGET else budget


def priority(impact: int, broader_impact: int, fruit: int) -> int:
    return math.floor((2 * 2 ** (impact / 2) + 2 ** (broader_impact / 2)) * fruit / 10)


def _paced(free: int, used: int) -> int:
    """Waves grow more slowly than the budget, so that a larger one is planned more times."""
    base = round((free + used + 50) ** 0.75)
    wave = round(math.sqrt((used + 50) * base)) if used < base else base
    return wave if free >= 2 * wave else free if free < wave else free // 2
