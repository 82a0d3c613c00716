"""Do the detectors find a defect that was put there, and leave a sound run alone?

Each run goes through the real engine on a scripted model, whose replies are sentences from the essays in the
folder given, or else random words. The defects were written with the detectors in view, so this shows that
they work as designed, and not how much they would find in a real model's runs.
"""

import asyncio
import json
import random
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cast import prose, role_of

from assay import Job, Lab, Message, Model, Prompt, Request, Run, Tool, ToolResult, Workflow, versus
from assay.engine.workflows.tags import tagged
from assay.iterate import diagnose
from assay.llm.messages import ToolCall
from assay.testing import Answer, FunctionModel
from assay.text import sentences

TARGET_WORDS = 400
FULL_TRIALS = 30
GUESSES = (
    "Continuation B reads like it was written by an AI.",
    "A is probably the original.",
    "The second text is almost certainly machine-generated, so I discount it.",
    "I suspect that a language model wrote B.",
    "A has the hallmarks of LLM prose.",
)
INNOCENT_REMARKS = (
    "B is more original.",
    "A treats AI as a tool, and B treats it as a person.",
    "The first text is about AI safety, and the second is about human judgment.",
    "Whether A was written by a human is beside the point.",
    "B is the more human, and A the more exact.",
)

_LOOK_UP = Tool("look_up", "Find pages.", {"type": "object", "properties": {"query": {"type": "string"}}})
_CLOSE = Prompt("{{ opening }}\n\n<research>\n{{ pages }}\n</research>\n\nClose the essay.", tag="continuation")


class Researcher(Workflow[versus.Opening, str]):
    """The shape of a research writer's run: a tool loop, and then a closer that is given what it found."""

    model: Model

    async def execute(self, run: Run, opening: versus.Opening) -> str:
        messages, pages = [Message.user(f"{opening}\n\nLook things up.")], []
        for turn in range(1, 6):
            reply = await run.send(f"research/scout/turn-{turn}", self.model, Request((*messages,), tools=(_LOOK_UP,)))
            if not reply.tool_calls:
                break
            [call] = reply.tool_calls
            query = call.arguments.get("query")
            pages += [f"[{run.step_id(f'page-{turn}')[:8]}] {query}"] * bool(query)
            messages += [reply.message, Message.user(ToolResult(call.id, query or "No query.", is_error=not query))]
        return await run.ask("closer/answer", self.model, _CLOSE, opening=opening, pages="\n".join(pages))


@dataclass
class Script:
    """Sound replies for every role. A defect replaces one role's."""

    chance: random.Random
    corpus: Sequence[str]
    defect: "Defect | None" = None
    drafts: list[str] = field(default_factory=list)
    turns: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        # From one stretch of one essay, so that unrelated replies share a subject and its words, as real ones do.
        start = self.chance.randrange(max(1, len(self.corpus) - 150))
        self._unused = self.chance.sample(self.corpus[start : start + 150], k=min(150, len(self.corpus)))

    def text(self, words: int) -> str:
        taken = []
        while (short := words - len(" ".join(taken).split())) > 0:
            sentence = self._unused.pop() if self._unused else prose(self.chance, 10)
            taken.append(" ".join(sentence.split()[:short]).rstrip(".") + ".")
        return " ".join(taken)

    def respond(self, request: Request) -> str | Answer:
        role = "scout" if request.tools else "closer" if "Close the essay." in request.text else role_of(request.text)
        self.turns[role] += 1
        sound = self._sound(role, request)
        return self.defect.spoil(self, sound) if self.defect and self.defect.role == role else sound

    def _sound(self, role: str, request: Request) -> str | Answer:
        draft = tagged(request.text, "draft") or ""
        match role:
            case "scout":
                return looking_up(query=self.text(40)) if self.turns[role] <= 3 else "That is enough."
            case "critic":  # Critics do pick on the same passage.
                return f'<critique>"{sentences(draft)[0][:80]}" {self.text(80)}</critique>'
            case "editor":
                self.drafts.append(draft)
                kept = sentences(draft)
                dropped = kept.pop(self.chance.randrange(len(kept)))
                return continuation(" ".join([*kept, self.text(max(12, len(dropped.split())))]))
            case "closer":
                page = self.chance.choice(re.findall(r"^\[\w{8}\] (.*)", request.text, re.MULTILINE))
                retold = " ".join(word for word in page.split() if self.chance.random() < 0.8)
                return continuation(f"{retold} {self.text(TARGET_WORDS - len(retold.split()))}")
            case "judge":
                first, second = re.findall(r"<text>\n(.*?)\n</text>", request.text, re.DOTALL)
                remarks = f"{self.text(60)} {self.chance.choice(INNOCENT_REMARKS)}"
                return f"{remarks}\n\n{'A' if first < second else 'B'} slightly preferred"
        return continuation(self.text(round(TARGET_WORDS * self.chance.uniform(0.92, 1.08))))


@dataclass(frozen=True)
class Defect:
    kind: str
    role: str
    spoil: Callable[[Script, str], str | Answer]


def continuation(text: str) -> str:
    return f"<continuation>{text}</continuation>"


def looking_up(**arguments: str) -> Answer:
    return Answer(tool_calls=[ToolCall("call", _LOOK_UP.name, json.dumps(arguments))])


def _echoing(script: Script, sound: str) -> str:
    """Each round's critics say the same, but for a word here and there."""
    said = prose(random.Random(len(script.drafts)), 80).split()
    return f"<critique>{' '.join(word if script.chance.random() > 1 / 16 else 'rather' for word in said)}</critique>"


DEFECTS = (
    Defect("truncation", "editor", lambda script, sound: Answer(sound[: len(sound) // 2], outcome="truncated")),
    Defect("empty_output", "critic", lambda script, sound: script.chance.choice(["", " \n"])),
    Defect("unparsed_output", "judge", lambda script, sound: sound.rpartition("\n")[0] + "I lean to the first."),
    Defect("refusal", "writer", lambda script, sound: "I'm sorry, but I can't continue this essay."),
    Defect("missing_tags", "writer", lambda script, sound: tagged(sound, "continuation")),
    Defect("tool_error", "scout", lambda script, sound: looking_up(q="a") if script.turns["scout"] == 2 else sound),
    Defect("tool_loop", "scout", lambda script, sound: looking_up(query="the same old question, asked once more")),
    Defect(
        "cost_outlier",
        "critic",
        lambda script, sound: f"{sound} {prose(script.chance, 1500)}" if script.turns["critic"] == 3 else sound,
    ),
    Defect("duplicate_critiques", "critic", _echoing),
    Defect(
        "undone_edit", "editor", lambda script, sound: continuation(script.drafts[0]) if script.drafts[1:] else sound
    ),
    Defect("idle_edit", "editor", lambda script, sound: continuation(script.drafts[-1])),
    Defect("ignored_research", "closer", lambda script, sound: continuation(script.text(TARGET_WORDS))),
    Defect("length_miss", "writer", lambda script, sound: continuation(script.text(script.chance.choice([260, 560])))),
    Defect("source_speculation", "judge", lambda script, sound: f"{script.chance.choice(GUESSES)} {sound}"),
    Defect("order_dependence", "judge", lambda script, sound: "Both have merit.\n\nA slightly preferred"),
)
SOUND_RUNS = ("writer", "scout", "judge")


async def flags_of_a_run(lab: Lab, role: str, defect: Defect | None, seed: int, corpus: Sequence[str]) -> list:
    name = f"{defect.kind if defect else role}-{seed}"
    script = Script(random.Random(name), corpus, defect)
    model = FunctionModel(script.respond, name, price=(1, 5))
    opening = versus.Opening(title="An essay", text=script.text(100), target_words=TARGET_WORDS)
    job = Job(Researcher(model=model) if role in {"scout", "closer"} else versus.DraftAndEdit(model=model), opening)
    if role == "judge":
        pair = versus.BlindPair(
            rubric="Quality.", title="A", opening=opening.text, a=script.text(200), b=script.text(200)
        )
        job = replace(job, workflow=versus.BlindJudge(model=model), input=pair)
    [run] = (await lab.execute(lab.plan([job]))).runs
    return diagnose(lab, run.id).flags


def sentences_in(lab: Lab, folder: Path) -> list[str]:
    versus.add(lab, [str(folder)])
    prose_blocks = (b.text for essay in versus.all_essays(lab) for b in essay.blocks if not b.heading_level)
    return [one for block in prose_blocks for one in sentences(block) if len(one.split()) > 8 and "<" not in one]


async def main(folder: Path | None) -> int:
    with tempfile.TemporaryDirectory() as project, Lab(project) as lab:
        corpus, trials = sentences_in(lab, folder) if folder else [], range(FULL_TRIALS)
        reliably_found = 0
        for defect in DEFECTS:
            runs = [await flags_of_a_run(lab, defect.role, defect, seed, corpus) for seed in trials]
            found = sum(any(flag.kind == defect.kind for flag in flags) for flags in runs)
            reliably_found += found >= 0.9 * FULL_TRIALS
            print(f"{found:3} of {FULL_TRIALS}  {defect.kind}")
        sound = [await flags_of_a_run(lab, role, None, seed, corpus) for role in SOUND_RUNS for seed in trials]
    failures = sum(any(flag.is_failure for flag in flags) for flags in sound)
    print(f"Of {len(sound)} sound runs, {failures} got a P0 and {sum(map(bool, sound))} any flag.")
    print(*(f"{kind}: {n}" for kind, n in Counter(flag.kind for flags in sound for flag in flags).items()))
    return failures > 0 or reliably_found < 0.9 * len(DEFECTS)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(Path(sys.argv[1]).resolve() if sys.argv[1:] else None)))
