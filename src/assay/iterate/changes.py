"""A proposed change to a workflow, and the configurations that an iterate compares."""

import difflib
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field

from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.engine.workflows.registry import load_workflow
from assay.engine.workflows.workflow import Workflow, restored
from assay.errors import UsageError
from assay.evals.candidates import Candidate
from assay.llm.messages import Json
from assay.text import phrases, words

NEARLY_THE_SAME = 0.8
_BEFORE_A_SENTENCE = re.compile(r"(?=\n)|(?<=[.!?])(?= )")
PLACEHOLDER = re.compile(r"\{[{%#].*?(?:[}%#]\}|\Z)|(?<!\w)\{\w[^{}\s]*\}", re.DOTALL)  # Jinja, or str.format.
_WRAPPED = re.compile(r"^(`{3,})[\w-]*\n(.*)\n\1$|^<prompt\b[^>]*>(.*)</prompt>$", re.DOTALL | re.MULTILINE)
_FEWEST_WORDS = 3


class NamedConfig(BaseModel):
    """A candidate, in a form that can be stored in an iterate's input."""

    name: str
    reference: str
    settings: Json
    hash: str
    """A workflow whose code has changed has another hash, and so makes a new iterate."""

    @classmethod
    def of(cls, config: Config, name: str = "") -> Self:
        return cls(name=name, reference=config.reference, settings=config.settings, hash=config.hash)

    def build(self, lab: Lab) -> Workflow[Any, Any]:
        return restored(load_workflow(self.reference, lab.project), self.settings)

    def candidate(self, lab: Lab) -> Candidate:
        return Candidate(self.name or self.hash, self.build(lab))


def typed(value: Any) -> str:
    """A knob's value as a user would type it."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value)) or "none"
    return str(value).lower() if value is None or isinstance(value, bool) else str(getattr(value, "value", value))


# Models write null for a part that they leave out, and a number as a number. Neither should cost a whole report.
OptionalText = Annotated[str, BeforeValidator(lambda text: text or "", json_schema_input_type=str | None)]
_KnobValue = Annotated[str, BeforeValidator(typed, json_schema_input_type=str | float | bool)]


# These three are parts of an investigator's answer. Their names and descriptions are in its prompt.
class PromptEdit(BaseModel):
    stage: str = Field(description="The stage whose instructions change.")
    remove: OptionalText = Field(
        "", description="Exact words of those instructions to take out. Empty to add at the end."
    )
    add: OptionalText = Field("", description="The words to put in, written to the model that plays the stage.")


class KnobChange(BaseModel):
    name: str
    value: _KnobValue


class Simulation(BaseModel):
    step: str = Field(description="The step that would read what the new stage writes.")
    instead_of: OptionalText = Field(
        "", description="The tag of the blocks in that step's input that give way, if any."
    )
    text: str = Field(description="What that step would be given, in full, with its tags and a line to introduce it.")


class Change(BaseModel):
    """One of three things: an edit to a stage's instructions, new values of knobs, or a design that needs code."""

    stage: str = ""
    remove: str = ""
    add: str = ""
    knobs: dict[str, str] = {}
    design: str = ""

    @classmethod
    def proposed(cls, edit: PromptEdit | None, knobs: list[KnobChange] | None) -> Self | None:
        if edit and (edit.add.strip() or edit.remove.strip()):
            return cls(stage=edit.stage.strip() or "unnamed", remove=edit.remove.strip(), add=edit.add.strip())
        values = {knob.name.strip(): knob.value.strip() for knob in knobs or ()}
        values |= {name: value.lower() for name, value in values.items() if value.lower() in {"true", "false"}}
        return cls(knobs=values) if values else None

    def resembles(self, other: "Change") -> bool:
        """Whether it is the same idea, if in slightly other words."""
        texts = zip((self.remove, self.add, self.design), (other.remove, other.add, other.design), strict=True)
        same_target = (self.stage, self.knobs) == (other.stage, other.knobs)
        return same_target and all(similarity(ours, theirs) >= NEARLY_THE_SAME for ours, theirs in texts)

    def as_meant(self, instructions: str) -> "Change":
        """Models often give the whole of the new instructions as the words to add, and put a fence around them."""
        add = unwrapped(self.add, instructions)
        rest = _one_line(instructions).replace(_one_line(self.remove), "", 1)
        return self.model_copy(update={"add": add, "remove": instructions if _restates(add, rest) else self.remove})

    def edited(self, instructions: str) -> str:
        """What is added takes the place of what is removed, or else goes at the end."""
        if not self.remove:
            if _one_line(self.add) in _one_line(instructions):
                raise UsageError(f"the instructions of {self.stage} say so already")
            return f"{instructions}\n\n{self.add}".strip()
        passage = r"\s+".join(map(re.escape, self.remove.split()))
        text, found = re.subn(passage, lambda _: self.add, instructions, count=1)
        if not found:
            raise UsageError(f"the instructions of {self.stage} do not have the words to be removed")
        if not text.strip():
            raise UsageError(f"it would leave {self.stage} with no instructions")
        return text.strip()


def placeholders(text: str) -> set[str]:
    return {"".join(found.split()) for found in PLACEHOLDER.findall(text)}


def unwrapped(text: str, prompt: str) -> str:
    """A new version of `prompt`, without the fence or tags that a model has put around it, or its words outside those.

    A block that does not restate the prompt is an example within it, and stays.
    """
    if not (block := _WRAPPED.search(text)) or _WRAPPED.fullmatch(prompt.strip()):
        return text
    inside, outside = (block[2] or block[3] or "").strip(), text.replace(block[0], "")
    if not outside.strip():
        return inside
    has_instructions = len(words(PLACEHOLDER.sub("", inside))) >= _FEWEST_WORDS
    is_the_prompt = has_instructions and _restates(inside, prompt) and not _restates(outside, prompt)
    return inside if is_the_prompt and not _WRAPPED.search(prompt) else text


def similarity(one: str, other: str) -> float:
    """Dice's coefficient of their pairs of adjacent words: 1 for the same wording, and 0 for none in common."""
    ours, theirs = phrases(one, 2), phrases(other, 2)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def copies(text: str, source: str) -> bool:
    """Whether `text` has eight words in a row of `source`, or the whole of a source of four words or more."""
    length = min(8, len(words(source)))
    return length >= 4 and not phrases(text, length).isdisjoint(phrases(source, length))


@lru_cache(maxsize=4096)  # A search merges the same texts many times over.
def with_edits(text: str, before: str, after: str) -> str | None:
    """`text` with the edits that made `after` from `before`, by sentence. None if it has changed the same ones."""
    if before == text or after in (before, text):
        return after if before == text else text
    addition = after[len(before) :] if before else f"\n\n{after}"
    if after.startswith(before) and addition[0].isspace():
        return text if f" {_one_line(addition)} " in f" {_one_line(text)} " else (text + addition).strip()
    old, new, ours = (_BEFORE_A_SENTENCE.split(one) for one in (before, after, text))
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "equal":
            continue
        present = [sentence.strip() for sentence in ours]
        removed, following = [one.strip() for one in old[start:end]], "".join(old[end : end + 1]).strip()
        added = [
            one for one in new[new_start:new_end] if one.strip() in removed or one.strip() not in {*present} - {""}
        ]
        if removed:
            at = next((at for at in range(len(ours)) if present[at : at + len(removed)] == removed), None)
        else:
            at = present.index(following) if following and following in present else len(ours)
        if at is None:
            return None
        ours[at : at + len(removed)] = added
    return "".join(ours).strip()


def unified_diff(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """Of each prompt or knob that differs."""
    diffs = (
        difflib.unified_diff(before.get(name, "").splitlines(), text.splitlines(), name, name, n=1, lineterm="")
        for name, text in after.items()
    )
    return "\n".join(line for diff in diffs for line in diff)


def _restates(text: str, prompt: str) -> bool:
    """Whether it has all of the prompt's placeholders, or half of the wording of one that has none."""
    needed, pairs = placeholders(prompt), phrases(prompt, 2)
    if needed:
        return needed <= placeholders(text)
    return len(pairs & phrases(text, 2)) >= max(_FEWEST_WORDS, len(pairs) / 2)


def _one_line(text: str) -> str:
    return " ".join(text.split())
