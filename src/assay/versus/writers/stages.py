"""The prompts of `draft_and_edit`'s stages, and the desk on which they leave their work for each other."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.tags import tagged
from assay.text import count_words
from assay.versus.openings import Opening
from assay.versus.writers.continuation import TAG


class Section(BaseModel):
    point: str = Field(description="What this section establishes, as a claim.")
    words: int


class Brief(BaseModel):
    spine: str = Field(description="The argument of the whole, in two or three sentences.")
    sections: list[Section]
    voice: str = Field(description="What to keep of the opening's manner.")
    anchors: list[str] = Field(description="One to three concrete cases or references that must appear.")

    def __str__(self) -> str:
        sections = (f"{number}. {one.point} ({one.words} words)" for number, one in enumerate(self.sections, 1))
        return "\n".join(
            [f"Spine: {self.spine}", *sections, f"Voice: {self.voice}", *_listed("Must appear", self.anchors)]
        )


class Ruling(BaseModel):
    accept: list[str] = Field(description="Changes to make, each as an instruction that names its passage.")
    reject: list[str] = Field(description="Notes to ignore, each with the reason.")
    unresolved: list[str] = Field(description="Real faults with no agreed cure, left to the editor's judgment.")
    focus: str = Field(description="The one change that matters most in this round.")

    def __str__(self) -> str:
        lists = [
            *_listed("Accept", self.accept),
            *_listed("Reject", self.reject),
            *_listed("Unresolved", self.unresolved),
        ]
        return "\n".join([*lists, f"Focus: {self.focus}"])


class Selection(BaseModel):
    reasons: str
    best: int = Field(description="The number of the chosen draft.")


@dataclass
class Desk:
    """Every template is given this. What a stage that is off would have left stays empty."""

    opening: Opening
    research: str | None = None
    brief: Brief | None = None
    draft: str = ""
    audit: str | None = None
    critiques: list[str] = field(default_factory=list)
    facts: str | None = None
    ruling: Ruling | None = None
    earlier_rulings: list[Ruling] = field(default_factory=list)

    def after(self, edited: str | None) -> "Desk":
        """The desk for the next round. An audit, notes and facts were about the draft before."""
        rulings = [*self.earlier_rulings, *filter(None, [self.ruling])]
        return Desk(self.opening, self.research, self.brief, edited or self.draft, earlier_rulings=rulings)

    @property
    def length(self) -> str:
        """Models count words badly, so they are told."""
        words = count_words(self.draft)
        excess = words - self.opening.target_words
        if abs(excess) <= self.opening.target_words / 10:
            return f"The draft has {words} words, which is within the target."
        return f"The draft has {words} words: {abs(excess)} {'over' if excess > 0 else 'under'} the target."


CRITIC_ROLES = {
    "structure": "the argument's structure: what each section adds, whether the order is right, and what is missing",
    "length": "economy: what can go without loss, and what is too thin for the weight that it bears",
    "citation": "evidence: whether each fact, figure and quotation is right, and which claims have none",
    "voice": "voice: wherever a reader could tell that the opening's author has stopped writing",
}

FRAMINGS = (
    "Build the essay around one case, followed closely from start to end.",
    "Build the essay around the strongest objection to the opening, and what survives it.",
    "Build the essay toward a consequence of the opening that its reader will not have foreseen.",
    "Build the essay around a distinction that the opening needs and has not yet drawn.",
)


def speciality(role: str | None) -> str | None:
    """A role that is not built in is the user's own words for what to attend to."""
    return role and CRITIC_ROLES.get(role, role)


def _listed(heading: str, items: list[str]) -> list[str]:
    return [f"{heading}:", *(f"- {item}" for item in items)] if items else []


def _notes(template: str, role: str, tag: str) -> Prompt[str]:
    return Prompt(template, system=_prompt(role), tag=tag).parsed(lambda reply: tagged(reply, tag) or reply.strip())


_prompt = prompts_beside(__file__)
_ON_THE_DRAFT = f"{_prompt('desk')}\n\n"

SCOUT = _notes(_prompt("scout"), "scout_pass", "research")
PLAN = Prompt(_prompt("plan"), system=_prompt("planner")).returning(Brief)
SELECT = Prompt(_prompt("select"), system=_prompt("selector")).returning(Selection)
AUDIT = _notes(_ON_THE_DRAFT + _prompt("check"), "audit", "audit")
CRITIQUE = _notes(_ON_THE_DRAFT + _prompt("critique"), "critic", "critique")
FETCH = _notes(_ON_THE_DRAFT + _prompt("fetch"), "fact_fetch", "facts")
ARBITRATE = Prompt(_ON_THE_DRAFT + _prompt("arbitrate"), system=_prompt("arbiter")).returning(Ruling)
EDIT = Prompt(_ON_THE_DRAFT + _prompt("edit"), system=_prompt("editor"), tag=TAG)
