"""Simulated tasks whose true scores are known, and the scripted proposer that both optimisers are given.

A row is of one of four kinds. A prompt is a list of lines, each of which moves the chance of a right answer on each
kind. Half of the time a row's luck is its own, whatever the prompt, and otherwise it is drawn anew for the prompt.
"""

import hashlib
import random
from statistics import fmean

ROWS = 1_200
KINDS = range(4)
SEED_PROMPT = "Answer the question."

_BASE_RATE = 0.5
_USEFUL_PROPOSALS = 0.3
_HELPS = {f"Mind kind {kind}.": {kind: 0.3} for kind in KINDS}
_HARMS = {f"Favour kind {kind}.": {kind: 0.3, (kind + 1) % 4: -0.25, (kind + 2) % 4: -0.25} for kind in KINDS}

TASKS: dict[str, dict[str, dict[int, float]]] = {
    "no change helps": {},
    "one helps": {"Check the units.": dict.fromkeys(KINDS, 0.15)},
    "several add up": _HELPS,
    "some harm": _HELPS | _HARMS,
    "idle lines harm": _HELPS | {"Tip": dict.fromkeys(KINDS, -0.02)},
}


class Simulation:
    def __init__(self, task: str, seed: int) -> None:
        self._effects, self._seed, self._random = TASKS[task], seed, random.Random(seed)

    def true_gain(self, prompt: str) -> float:
        return fmean(self._rate(prompt, kind) for kind in KINDS) - _BASE_RATE

    def score(self, prompt: str, row: int) -> float:
        luck = self._draw(row) if self._draw(row, prompt, "own") < 0.5 else self._draw(row, prompt)
        return float(luck < self._rate(prompt, row % len(KINDS)))

    def propose(self, prompt: str, failures: list[int]) -> str:
        """It adds a line: now and then one that bears on a failure that it was shown, and otherwise an idle one."""
        kind = self._random.choice(failures) % len(KINDS) if failures else -1
        apt = [line for line, effect in self._effects.items() if effect.get(kind, 0) > 0 and line not in prompt]
        if apt and self._random.random() < _USEFUL_PROPOSALS:
            return f"{prompt}\n{self._random.choice(apt)}"
        return f"{prompt}\nTip {self._random.randrange(10**6)}."

    def _rate(self, prompt: str, kind: int) -> float:
        moved = sum(effect.get(kind, 0) * prompt.count(line) for line, effect in self._effects.items())
        return min(0.95, max(0.05, _BASE_RATE + moved))

    def _draw(self, *key: object) -> float:
        return int.from_bytes(hashlib.blake2b(repr((self._seed, key)).encode(), digest_size=6).digest()) / 2**48
