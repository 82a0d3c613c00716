"""A judge that has the pair researched before it decides."""

from dataclasses import replace

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.workflow import Forecast, Run
from assay.research.workflows import ResearchFirst
from assay.versus.judges.blind import BlindJudge, for_prompt
from assay.versus.judges.judge import BlindPair, Verdict

_prompt = prompts_beside(__file__)

PAIR, FINDINGS = Prompt(_prompt("pair")), _prompt("findings")
QUESTION = "By the rubric, which finishes “{title}” better: Continuation A or Continuation B?"

_VERDICT_WORDS = 600
_FINDINGS_WORDS = 3_000


class OrchJudge(BlindJudge, ResearchFirst):
    """Each order is researched apart, with the whole budget, so that the two verdicts are independent."""

    async def judge(self, run: Run, pair: BlindPair) -> Verdict:
        pair = for_prompt(pair)
        headline, material = QUESTION.format(title=pair.title), PAIR.request({"pair": pair}).text
        findings = await self.brief(run, "question", headline, material, words_to_write=_VERDICT_WORDS)
        instructions = self.closer_prompt_path or self.instructions
        return await self.decide(run.scope("closer"), pair, instructions, FINDINGS, findings=findings)

    def forecast(self, pair: BlindPair) -> list[Forecast]:
        verdict, _ = super().forecast(pair)
        closer = replace(verdict, words_in=verdict.words_in + _FINDINGS_WORDS)
        return [*self.research_forecast(verdict.words_in), closer] * 2
