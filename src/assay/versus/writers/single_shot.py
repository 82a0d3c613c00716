"""The baseline that a workflow has to beat."""

from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.llm.models import Model
from assay.versus.openings import Opening
from assay.versus.writers.continuation import WRITE
from assay.versus.writers.stages import Desk


class SingleShot(Workflow[Opening, str]):
    """One call, with the very prompt that `draft_and_edit` drafts from."""

    model: Model

    async def execute(self, run: Run, opening: Opening) -> str:
        prompt = WRITE.but(words=opening.target_words)
        return await run.ask("continuation", self.model, prompt, desk=Desk(opening), framing=None)

    def forecast(self, opening: Opening) -> list[Forecast]:
        return [Forecast(self.model, WRITE.own_words + len(str(opening).split()), opening.target_words)]
