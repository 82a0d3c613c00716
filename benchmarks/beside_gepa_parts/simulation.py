"""Simulated tasks whose true scores are known, and the scripted proposer that both optimisers are given.

A row is of one of four kinds. A prompt is a list of lines, each of which moves the chance of a right answer on each
kind. Half of the time a row's luck is its own, whatever the prompt, and otherwise it is drawn anew for the prompt.
A workflow of several stages has a prompt for each, and a line that does anything is proposed for only one of them.
"""

import hashlib
import random
from collections.abc import Mapping
from statistics import fmean

ROWS = 1_200
KINDS = range(4)
Prompts = Mapping[str, str]
SEED_PROMPTS = {1: {"answer": "Answer the question."}, 3: {"plan": "Plan.", "draft": "Draft.", "polish": "Polish."}}
"""By the number of stages."""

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

    def true_gain(self, prompts: Prompts) -> float:
        return fmean(self._rate("\n".join(prompts.values()), kind) for kind in KINDS) - _BASE_RATE

    def score(self, prompts: Prompts, row: int) -> float:
        text = "\n".join(prompts.values())
        luck = self._draw(row) if self._draw(row, text, "own") < 0.5 else self._draw(row, text)
        return float(luck < self._rate(text, row % len(KINDS)))

    def propose(self, prompts: Prompts, name: str, failures: list[int]) -> str:
        """It adds a line: now and then one that bears on a failure that it was shown, and otherwise an idle one."""
        kind, prompt = self._random.choice(failures) % len(KINDS) if failures else -1, prompts[name]
        apt = [line for line, effect in self._effects.items() if effect.get(kind, 0) > 0 and line not in prompt]
        apt = [line for line in apt if list(prompts)[int(self._draw(line) * len(prompts))] == name]
        if apt and self._random.random() < _USEFUL_PROPOSALS:
            return f"{prompt}\n{self._random.choice(apt)}"
        return f"{prompt}\nTip {self._random.randrange(10**6)}."

    def _rate(self, prompt: str, kind: int) -> float:
        moved = sum(effect.get(kind, 0) * prompt.count(line) for line, effect in self._effects.items())
        return min(0.95, max(0.05, _BASE_RATE + moved))

    def _draw(self, *key: object) -> float:
        return int.from_bytes(hashlib.blake2b(repr((self._seed, key)).encode(), digest_size=6).digest()) / 2**48
