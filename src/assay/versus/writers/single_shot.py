"""The baseline that a workflow has to beat."""

from assay.engine.run import Run
from assay.engine.workflow import Forecast, Workflow
from assay.llm.model import Model
from assay.versus.openings import Opening
from assay.versus.writers.continuation import WRITE


class SingleShot(Workflow[Opening, str]):
    """One call, with the very prompt that `draft_and_edit` drafts from."""

    model: Model

    async def execute(self, run: Run, opening: Opening) -> str:
        return await run.ask("continuation", self.model, WRITE.but(words=opening.target_words), opening=opening)

    def forecast(self, opening: Opening) -> list[Forecast]:
        return [Forecast(self.model, WRITE.own_words + len(str(opening).split()), opening.target_words)]
