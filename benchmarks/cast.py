"""A script that plays every role of an iterate, for its benchmarks and tests. Its prose is drawn at random.

A fix is real if it has the words of `REAL_FIX`: a writer so instructed leaves a mark that the judge likes, and a
judge so instructed knows the original. Every other verdict is a coin flip that both orders agree on, which is
the hardest kind for a test to see through.
"""

import json
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from assay import Request
from assay.engine.workflows.tags import tagged
from assay.testing import Answer, FunctionModel

REAL_FIX = "Work one case through to its end."
MARK, ORIGINAL = "lucid", "verily"

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
_ROLES = {
    "You examine one recorded run": "investigator",
    "<assessment>": "restater",
    "Give your reading,": "reader",
    "Give your reflection on": "reflector",
    "Continuation B:": "judge",
    "between <cuts> and": "editor",
    "between <critique> and": "critic",
    "Rule on the notes": "arbiter",
    "Give the plan as JSON": "planner",
    "number of the best draft": "selector",
}
_JSON = {
    "arbiter": {"accept": ["Tighten the end."], "reject": [], "unresolved": [], "focus": "The end."},
    "planner": {"spine": "It follows.", "sections": [], "voice": "Plain.", "anchors": []},
    "selector": {"reasons": "It is first.", "best": 1},
}


def role_of(text: str) -> str:
    return next((role for mark, role in _ROLES.items() if mark in text), "writer")


def prose(chance: random.Random, words: int) -> str:
    made = ["".join(chance.choices(_SYLLABLES, k=3)) for _ in range(words)]
    return " ".join(" ".join(made[start : start + 10]).capitalize() + "." for start in range(0, words, 10))


def write_essays(folder: Path, numbers: range) -> None:
    """The first is the longest."""
    folder.mkdir(exist_ok=True)
    for number in numbers:
        chance = random.Random(number)
        paragraphs = [*(prose(chance, 10) for _ in range(3)), f"{prose(chance, 59 if number else 69)} {ORIGINAL}."]
        (folder / f"essay-{number}.md").write_text(f"# Title {number}\n\n" + "\n\n".join(paragraphs), encoding="utf-8")


def editing(stage: str, add: str, **more: object) -> dict[str, object]:
    return {"fix": add, "prompt_edit": {"stage": stage, "add": add}, **more}


@dataclass
class Cast:
    proposals: Sequence[dict[str, object]] = ()
    """What the investigator reports of any run that has the stage, each with a true quotation unless it has its own."""
    seed: int = 0
    edge: float = 1.0
    """How often a real fix decides a verdict its own way."""
    overrides: dict[str, Callable[[str], str | Answer | None]] = field(default_factory=dict)
    """By role: a reply in place of the usual one."""
    asked: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._chance = random.Random(self.seed)

    def model(self, name: str = "cast") -> FunctionModel:
        def respond(request: Request) -> str | Answer:
            return self.reply(request.text)

        return FunctionModel(respond, name, price=(1, 5))

    def reply(self, text: str) -> str | Answer:
        role = role_of(text)
        self.asked[role] += 1
        if role in self.overrides and (reply := self.overrides[role](text)) is not None:
            return reply
        if role == "restater":
            return "No verdict"
        if role in _JSON:
            return json.dumps(_JSON[role])
        if role in {"writer", "editor"}:
            return f"<continuation>{self._essay(text, role)}</continuation>"
        if tag := {"critic": "critique", "reader": "reading", "reflector": "reflection"}.get(role):
            return f"<{tag}>{prose(self._chance, 20)}{f' {REAL_FIX}' * (REAL_FIX in text)}</{tag}>"
        return self._verdict(text) if role == "judge" else self._report(text)

    def _essay(self, text: str, role: str) -> str:
        """An editor rewrites the first sentence."""
        if role == "writer":
            essay = prose(self._chance, int(re.findall(r"run to about (\d+) words", text)[0]))
        else:
            essay = f"{prose(self._chance, 10)} {(tagged(text, 'draft') or '').partition('. ')[2]}"
        return essay + f" {MARK}." * (REAL_FIX in text and MARK not in essay)

    def _verdict(self, text: str) -> str:
        a, b = re.findall(r"<text>\n(.*?)\n</text>", text, re.DOTALL)
        sign = ORIGINAL if REAL_FIX in text else MARK
        # Seeded by the judge and the pair, so that both orders agree.
        coin = random.Random(f"{self.seed} {re.split('<rubric>|<essay_opening>', text)[0]} {sorted([a, b])}")
        if (sign in a) != (sign in b):
            picks_a = (sign in a) == (coin.random() < self.edge)
        else:
            picks_a = coin.choice(sorted([a, b])) == a
        return f"{prose(self._chance, 10)}\n\n{'A' if picks_a else 'B'} somewhat preferred"

    def _report(self, text: str) -> str:
        step, quotation = re.findall(r"^(\S+) \(complete, .*?\): (?:<\w+>)?(\w+ \w+ \w+)", text, re.MULTILINE)[-1]
        stages = re.findall(r"^Stages: (.*)\.$", text, re.MULTILINE)[0].split(", ")
        usual = {"step": step, "quotation": quotation, "problem": "It is flat.", "classification": "prompt_iteration"}
        findings = [
            usual | proposal
            for proposal in self.proposals
            if proposal.get("on", proposal.get("prompt_edit", {}).get("stage", "editor")) in stages
        ]
        return json.dumps({"findings": findings, "downstream_use": "The notes were used."})
