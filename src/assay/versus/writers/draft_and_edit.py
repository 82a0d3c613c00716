"""Draft once, then improve the draft in rounds of criticism and editing."""

from functools import partial

from pydantic import PositiveInt

from assay.engine.prompts import Prompt, PromptFile, prompts_beside, tagged
from assay.engine.run import Run
from assay.engine.workflow import Forecast, Workflow
from assay.llm.model import Model
from assay.text import count_words
from assay.versus.openings import Opening
from assay.versus.writers.continuation import TAG, WRITE, revision

_prompt = prompts_beside(__file__)

CRITIQUE = Prompt(_prompt("critique"), system=_prompt("critic"), tag="critique")
EDIT = Prompt(_prompt("edit"), system=_prompt("editor"), tag=TAG)


class DraftAndEdit(Workflow[Opening, str]):
    """The first round drafts. Each later one runs the critics in parallel, and then the editor.

    No prompt mentions the budget, so a longer run shares all its early rounds with a shorter one.
    """

    model: Model
    budget: PositiveInt = 4
    max_rounds: PositiveInt | None = None
    n_critics: PositiveInt = 2
    drafter_model: Model | None = None
    critic_model: Model | None = None
    editor_model: Model | None = None
    drafter_prompt_path: PromptFile | None = None
    critic_prompt_path: PromptFile | None = None
    editor_prompt_path: PromptFile | None = None

    async def execute(self, run: Run, opening: Opening) -> str:
        draft = await self._draft(run.scope("round-1"), opening)
        for number in range(2, self._rounds + 1):
            this_round = run.scope(f"round-{number}")
            if critiques := await self._criticise(this_round, opening, draft):
                draft = await run.optional(self._edit(this_round, opening, draft, critiques)) or draft
        return draft

    def forecast(self, opening: Opening) -> list[Forecast]:
        brief, draft, critique = len(str(opening).split()), opening.target_words, _critique_words(opening)
        drafter = Forecast(self.drafter_model or self.model, WRITE.own_words + brief, draft)
        critic = Forecast(self.critic_model or self.model, CRITIQUE.own_words + brief + draft, critique)
        editor_reads = EDIT.own_words + brief + draft + self.n_critics * critique
        editor = Forecast(self.editor_model or self.model, editor_reads, draft + critique // 2)
        return [drafter, *([*[critic] * self.n_critics, editor] * (self._rounds - 1))]

    @property
    def _rounds(self) -> int:
        return min(self.budget, self.max_rounds or self.budget)

    async def _draft(self, run: Run, opening: Opening) -> str:
        prompt = WRITE.but(system=self.drafter_prompt_path, words=opening.target_words)
        return await run.ask("draft", self.drafter_model or self.model, prompt, opening=opening)

    async def _criticise(self, run: Run, opening: Opening, draft: str) -> list[str]:
        prompt = CRITIQUE.but(system=self.critic_prompt_path, words=_critique_words(opening))
        values = {"opening": opening, "draft": draft, "length": _length_note(opening, draft)}
        values |= {"most_words": prompt.words, "has_siblings": self.n_critics > 1}
        replies = await run.gather(
            run.optional(run.ask(f"critic-{number}", self.critic_model or self.model, prompt, **values))
            for number in range(1, self.n_critics + 1)
        )
        return [tagged(reply, "critique") or reply for reply in replies if reply]

    async def _edit(self, run: Run, opening: Opening, draft: str, critiques: list[str]) -> str:
        prompt = EDIT.but(system=self.editor_prompt_path, words=opening.target_words).parsed(
            partial(revision, of=draft)
        )
        values = {"opening": opening, "draft": draft, "length": _length_note(opening, draft), "critiques": critiques}
        return await run.ask("edit", self.editor_model or self.model, prompt, **values)


def _critique_words(opening: Opening) -> int:
    return min(600, max(60, opening.target_words // 4))


def _length_note(opening: Opening, draft: str) -> str:
    """Models count words badly, so they are told."""
    words = count_words(draft)
    excess = words - opening.target_words
    if abs(excess) <= opening.target_words / 10:
        return f"The draft has {words} words, which is within the target."
    return f"The draft has {words} words: {abs(excess)} {'over' if excess > 0 else 'under'} the target."
