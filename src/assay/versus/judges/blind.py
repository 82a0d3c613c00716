"""The plain judge: one call for each order."""

import math
from bisect import bisect
from dataclasses import replace

from assay.engine.failures import Malformed
from assay.engine.prompts import Prompt, prompts_beside
from assay.engine.run import Run
from assay.engine.workflow import Forecast
from assay.llm.messages import Reply
from assay.versus.judges.judge import BlindPair, BothOrders, Judge, Verdict
from assay.versus.judges.labels import Label, final_label

_ALTERNATIVES = 20
_SLIGHTLY_SOMEWHAT_STRONGLY = (0.01, 0.5, 1.5)  # In log odds: about 50%, 62% and 82%.


def _reasoned(reply: str) -> Verdict:
    return Verdict(label=final_label(reply), reasoning=reply.strip())


_prompt = prompts_beside(__file__)

COMPARE = Prompt(f"{_prompt('pair')}\n\n{_prompt('compare')}", system=_prompt("judge"), words=600).parsed(_reasoned)
PICK = Prompt(f"{_prompt('pair')}\n\n{_prompt('pick')}", system=_prompt("picker"))


class BlindJudge(Judge):
    """Reasons in prose and ends on a label or, with `logprobs`, answers with one letter."""

    logprobs: bool = False

    async def judge(self, run: Run, pair: BlindPair) -> Verdict:
        if not self.logprobs:
            return await run.ask("verdict", self.model, COMPARE, pair=pair, labels=list(Label))
        request = replace(PICK.request({"pair": pair}), top_logprobs=_ALTERNATIVES)
        return await run.send("pick", self.model, request, parse=_margin)

    def reconcile(self, shown: Verdict, swapped: Verdict) -> BothOrders:
        """A liking for the letter A adds the same to both margins, so their difference is free of it."""
        if shown.margin is None or swapped.margin is None:
            return shown, swapped
        preference = (shown.margin - swapped.margin) / 2
        return (
            shown.model_copy(update={"label": _label(preference)}),
            swapped.model_copy(update={"label": _label(-preference)}),
        )

    def forecast(self, pair: BlindPair) -> list[Forecast]:
        prompt = PICK if self.logprobs else COMPARE
        words = prompt.own_words + sum(len(text.split()) for text in (pair.rubric, pair.opening, pair.a, pair.b))
        return [Forecast(self.model, words, 1 if self.logprobs else 400)] * 2


def _margin(reply: Reply) -> Verdict:
    logprobs = reply.logprobs or {}
    a, b = (sum(math.exp(p) for token, p in logprobs.items() if token.strip() == letter) for letter in "AB")
    if not (a or b):
        raise Malformed("neither A nor B is among the likeliest answers")
    # A letter that is not listed is at most as likely as the last one that is.
    unlisted = max(math.exp(min(logprobs.values())), 1e-12) if len(logprobs) > 1 else 1e-12
    return Verdict(label=None, margin=math.log(a or unlisted) - math.log(b or unlisted))


def _label(log_odds: float) -> Label:
    return Label.of_strength(int(math.copysign(bisect(_SLIGHTLY_SOMEWHAT_STRONGLY, abs(log_odds)), log_odds)))
