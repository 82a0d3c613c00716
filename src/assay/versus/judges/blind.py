"""The plain judge, which makes one call for each order, and the reflective one, which first reads and reconsiders."""

import math
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace

from assay.engine.failures import BadReply, Malformed
from assay.engine.workflows.prompts import Prompt, PromptFile, prompts_beside
from assay.engine.workflows.tags import escaped, tagged
from assay.engine.workflows.workflow import Forecast, Run
from assay.hashing import digest
from assay.llm.messages import Outcome, Reply, Request
from assay.llm.models import Model
from assay.text import split_words
from assay.versus.judges.judge import BlindPair, BothOrders, Judge, Verdict
from assay.versus.judges.labels import Label, final_label

_ALTERNATIVES = 20
_SLIGHTLY_SOMEWHAT_STRONGLY = (0.01, 0.5, 1.5)  # In log odds: about 50%, 62% and 82%.


def _reasoned(reply: Reply) -> Verdict:
    return Verdict(label=final_label(reply.text), reasoning=reply.text.strip())


_prompt = prompts_beside(__file__)

_PAIR, _COMPARE, _PICK = (_prompt(name) for name in ("pair", "compare", "pick"))
_JUDGE, _PICKER = _prompt("judge"), _prompt("picker")
_RESTATE = Prompt(_prompt("restate"), words=10).parsed(final_label)

# The reflective judge's calls all read the same pair, so each is told its role after it.
_ROLE = "{{ cache if read_again }}{{ role }}"
_ON_THE_PAIR = f"{_PAIR}\n\n{_ROLE}\n"

READ = Prompt(_ON_THE_PAIR + _prompt("read"), system=_prompt("reader"), tag="reading")
REFLECT = Prompt(_ON_THE_PAIR + _prompt("reflect"), system=_prompt("reflector"), tag="reflection")
DECIDER = _prompt("decider")
NOTES = "{{ role }}\n" + _prompt("notes")

_TAGS = ("essay_opening", "text", "rubric", "reading", "reflection", "research")
_HEADINGS = ("Continuation A:", "Continuation B:")


def for_prompt(pair: BlindPair) -> BlindPair:
    """With nothing in its texts that could pass for the frame around them. The rubric is the user's own."""
    texts = {name: escaped(getattr(pair, name), _TAGS, _HEADINGS) for name in ("title", "opening", "a", "b")}
    return pair.model_copy(update=texts)


def note_for_prompt(note: str) -> str:
    """A model's note can quote a text's tags. It may well use the headings itself."""
    return escaped(note, _TAGS)


class BlindJudge(Judge):
    """Reasons in prose and ends on a label or, with `logprobs`, answers with one letter."""

    logprobs: bool = False

    @property
    def deciding_model(self) -> Model:
        return self.model

    @property
    def instructions(self) -> str:
        return _PICKER if self.logprobs else _JUDGE

    async def judge(self, run: Run, pair: BlindPair) -> Verdict:
        return await self.decide(run, pair, self.instructions)

    async def decide(
        self, run: Run, pair: BlindPair, instructions: str | PromptFile, *notes: str, **values: str
    ) -> Verdict:
        """The call that gives the verdict. `notes` are templates for what goes between the pair and the question."""
        request = self._question(pair, instructions, *notes, **values)
        if self.logprobs:
            return await run.send("pick", self.deciding_model, request, parse=_margin)
        try:
            return await run.send("verdict", self.deciding_model, request, parse=_reasoned)
        except BadReply as bad:
            if bad.outcome is Outcome.MALFORMED and (label := await self._restated(run, bad.text.strip())):
                return Verdict(label=label, reasoning=bad.text.strip())
            raise

    async def _restated(self, run: Run, reasoning: str) -> Label | None:
        """One short request, without the texts, for the label of a reply that does not clearly end on one."""
        if not reasoning:
            return None
        assessment = escaped(reasoning, ["assessment"])
        asking = run.ask("label", self.deciding_model, _RESTATE, assessment=assessment, labels=list(Label))
        return await run.optional(asking)

    def first_requests(self, pair: BlindPair) -> Iterator[tuple[Model, Request]]:
        """So that a text is cached when other pairs or rubrics will show it in the same place."""
        if type(self).judge is BlindJudge.judge:  # A subclass that judges in its own way may never send these.
            for shown in (pair, pair.swapped()):
                yield self.deciding_model, self._question(shown, self.instructions)

    def _question(self, pair: BlindPair, instructions: str | PromptFile, *notes: str, **values: str) -> Request:
        template = "\n\n".join([_PAIR, *notes, _PICK if self.logprobs else _COMPARE])
        prompt = Prompt(template, words=600).but(system=instructions)
        safe = {name: note_for_prompt(value) if isinstance(value, str) else value for name, value in values.items()}
        request = prompt.request({"pair": for_prompt(pair), "labels": list(Label), **safe})
        return replace(request, top_logprobs=_ALTERNATIVES if self.logprobs else 0)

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
        own = (_PICKER, _PICK) if self.logprobs else (_JUDGE, _COMPARE)
        words = sum(len(split_words(text)) for text in (*own, pair.rubric, pair.opening, pair.a, pair.b))
        return [Forecast(self.deciding_model, words, 1 if self.logprobs else 400)] * 2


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


class ReflectiveJudge(BlindJudge):
    """Three calls for each order. Each sees the rubric, the pair and what the earlier ones wrote."""

    reader_model: Model | None = None
    reflector_model: Model | None = None
    verdict_model: Model | None = None
    read_prompt_path: PromptFile | None = None
    reflect_prompt_path: PromptFile | None = None
    verdict_prompt_path: PromptFile | None = None

    @property
    def deciding_model(self) -> Model:
        return self.verdict_model or self.model

    async def judge(self, run: Run, pair: BlindPair) -> Verdict:
        words, pair = _note_words(pair), for_prompt(pair)
        reader, reflector = self.reader_model or self.model, self.reflector_model or self.model
        read = READ.but(system=self.read_prompt_path, words=words)
        again = reader in (reflector, self.deciding_model)
        reading = await run.ask("read", reader, read, pair=pair, most_words=words, read_again=again)
        reading = note_for_prompt(tagged(reading, "reading") or reading)

        reflect = REFLECT.but(system=self.reflect_prompt_path, words=words)
        again = reflector == self.deciding_model
        reflection = await run.ask(
            "reflect", reflector, reflect, pair=pair, most_words=words, reading=reading, read_again=again
        )
        reflection = tagged(reflection, "reflection") or reflection

        instructions = self.verdict_prompt_path or DECIDER
        return await self.decide(run, pair, instructions, NOTES, reading=reading, reflection=reflection)

    def forecast(self, pair: BlindPair) -> list[Forecast]:
        verdict, _ = super().forecast(pair)
        note = _note_words(pair)
        stages = [
            (self.reader_model, self.read_prompt_path, note),
            (self.reflector_model, self.reflect_prompt_path, note),
            (self.verdict_model, self.verdict_prompt_path, verdict.words_out),
        ]
        requests = []
        for order in (1, 2):
            key = digest(order)
            for earlier, (own_model, instructions, words) in enumerate(stages):
                model = own_model or self.model
                key = digest(key, str(model), instructions and instructions.text, words)
                requests.append(Forecast(model, verdict.words_in + earlier * note, words, shared_as=key))
        return requests


def _note_words(pair: BlindPair) -> int:
    return min(600, max(60, len(split_words(f"{pair.a} {pair.b}")) // 6))
