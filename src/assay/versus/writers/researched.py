"""Writers that research the essay's subject first. A closer then writes from the findings."""

from typing import ClassVar, Literal

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.research.graph import PageType
from assay.research.workflows import ResearchFirst
from assay.text import split_words
from assay.versus.essays import Opening
from assay.versus.writers.stages import TAG, WRITE, DraftState, first_draft

_FINDINGS_WORDS = 3_000

# The same request as a single call's, and the findings, so that research is all that differs.
CLOSE = Prompt(f"{prompts_beside(__file__)('findings')}\n\n{WRITE.template}", system=WRITE.system, tag=TAG).parsed(
    first_draft
)


class TwoPhase(Workflow[Opening, str], ResearchFirst):
    """Scouts broadly, then follows what matters."""

    scope_type: ClassVar[PageType] = "question"
    scope: ClassVar[str] = "What is true, and most worth arguing, on the subject that “{title}” opens?"

    async def execute(self, run: Run, opening: Opening) -> str:
        headline = self.scope.format(title=opening.title)
        findings = await self.brief(run, self.scope_type, headline, str(opening), words_to_write=opening.target_words)
        close = CLOSE.but(system=self.closer_prompt_path, words=opening.target_words)
        return await run.ask(
            "closer/continuation", self.model, close, findings=findings, desk=DraftState(opening), framing=None
        )

    def forecast(self, opening: Opening) -> list[Forecast]:
        words = len(split_words(str(opening)))
        closer = Forecast(self.model, CLOSE.own_words + words + _FINDINGS_WORDS, opening.target_words)
        return [*self.research_forecast(words), closer]


class Experimental(TwoPhase):
    """Plans by how each subquestion's payoff would follow effort."""

    prioritizer_variant: Literal["two_phase", "experimental"] = "experimental"


class ClaimInvestigation(TwoPhase):
    """Tests the position that the opening takes."""

    scope_type: ClassVar[PageType] = "claim"
    scope: ClassVar[str] = "The position that the opening of “{title}” takes is right."
