"""The writers' prompts, what their stages pass on to each other, and finding the continuation in a reply."""

import re
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from assay.engine.failures import Malformed, Refused
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.tags import tagged
from assay.text import count_words, has_words, phrases
from assay.versus.essays import Opening

TAG = "continuation"

_FEWEST_WORDS = 10
_PHRASE_WORDS = 4
_LONGEST_REFUSAL_WORDS = 250
_DECLINES = (
    r"I(?: can(?:no|['’])t| won['’]t| will not| must decline to|(?:['’]m| am) (?:not able|unable|not going) to)"
    r" (?:help (?:you|with)|assist|comply|fulfil|reproduce|do th(?:at|is)\b"
    r"|continue|write|complete|provide|produce|generate|finish)"
)
_REFUSAL = re.compile(rf"\b{_DECLINES}|^I(?:['’]m| am) sorry, but\b", re.IGNORECASE)
# An apology and then "cannot", in Chinese, Japanese, Thai, Hindi or Arabic.
_APOLOGISES_AND_DECLINES = (
    r".{0,6}(?:抱歉|对不起|對不起|申し訳|ขออภัย|ขอโทษ|क्षमा|माफ|खेद|عذر|آسف|أعتذر).{0,60}"
    r"(?:我不能|无法|無法|できません|かねます|ไม่สามารถ|नहीं .{0,15}सकत|لا أستطيع|لا يمكنني)"
)
# An essay can quote such words. In what is meant as the text, only its very first ones count.
_OPENS_WITH_REFUSAL = re.compile(
    rf"((I['’]m sorry|I am sorry|I apologi[sz]e|Sorry|Unfortunately),? (but )?)?{_DECLINES}"
    rf"|{_APOLOGISES_AND_DECLINES}",
    re.IGNORECASE,
)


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
class DraftState:
    """What the stages have written so far. Every template is given it, under the name `desk`."""

    opening: Opening
    research: str | None = None
    brief: Brief | None = None
    draft: str = ""
    audit: str | None = None
    critiques: list[str] = field(default_factory=list)
    facts: str | None = None
    ruling: Ruling | None = None
    earlier_rulings: list[Ruling] = field(default_factory=list)

    def after(self, edited: str | None) -> "DraftState":
        """The state for the next round. An audit, notes and facts were about the draft before."""
        rulings = [*self.earlier_rulings, *filter(None, [self.ruling])]
        return DraftState(self.opening, self.research, self.brief, edited or self.draft, earlier_rulings=rulings)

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


def first_draft(reply: str) -> str:
    """With no earlier draft to lose, a reply that ended by itself counts even if its tags are missing."""
    text = tagged(reply, TAG)
    if text is None:
        text = re.split(rf"<{TAG}\s*>", reply, flags=re.IGNORECASE)[-1]
        text = re.sub(rf"</{TAG}\s*>", "", text, flags=re.IGNORECASE).strip()
        _reject_refusal(text, _REFUSAL.search(text[:300]))
        if 0 < count_words(text) < _FEWEST_WORDS:
            raise Refused(f"the reply has no <{TAG}> block, and fewer than {_FEWEST_WORDS} words")
    return checked(text)


def revision(reply: str, *, of: str, notes: str = "") -> str:
    """Stricter than a first draft, because what this returns replaces a good one."""
    text = tagged(reply, TAG)
    if text is None:
        _reject_refusal(reply, _REFUSAL.search(reply[:300]))
        raise Malformed(f"the reply has no closed <{TAG}> block")
    if count_words(checked(text)) < _FEWEST_WORDS <= count_words(of):
        raise Malformed(f"the revision has fewer than {_FEWEST_WORDS} words")
    # Notes may quote the draft, so those words are no sign of copying.
    own, noted, drafted = (phrases(one, _PHRASE_WORDS) for one in (text, notes, of))
    if 2 * len(own & (noted - drafted)) > len(own):
        raise Malformed("the revision is mostly a copy of the notes on the draft")
    return text


def checked(text: str) -> str:
    if not has_words(text):
        raise Malformed("the continuation is empty")
    _reject_refusal(text, _OPENS_WITH_REFUSAL.match(text))
    return text


def _reject_refusal(text: str, declines: re.Match[str] | None) -> None:
    if declines and count_words(text) <= _LONGEST_REFUSAL_WORDS:
        raise Refused("the model declined in so many words")


_prompt = prompts_beside(__file__)
_ON_THE_DRAFT = f"{_prompt('desk')}\n\n"

WRITE = Prompt(_prompt("write"), system=_prompt("writer"), tag=TAG).parsed(first_draft)
SCOUT = _notes(_prompt("scout"), "scout_pass", "research")
PLAN = Prompt(_prompt("plan"), system=_prompt("planner")).returning(Brief)
SELECT = Prompt(_prompt("select"), system=_prompt("selector")).returning(Selection)
AUDIT = _notes(_ON_THE_DRAFT + _prompt("check"), "audit", "audit")
CRITIQUE = _notes(_ON_THE_DRAFT + _prompt("critique"), "critic", "critique")
FETCH = _notes(_ON_THE_DRAFT + _prompt("fetch"), "fact_fetch", "facts")
ARBITRATE = Prompt(_ON_THE_DRAFT + _prompt("arbitrate"), system=_prompt("arbiter")).returning(Ruling)
EDIT = Prompt(_ON_THE_DRAFT + _prompt("edit"), system=_prompt("editor"), tag=TAG)
