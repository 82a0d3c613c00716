"""A judge that reads, argues with its own reading, and only then decides."""

from assay.engine.workflows.prompts import Prompt, PromptFile, prompts_beside
from assay.engine.workflows.tags import tagged
from assay.engine.workflows.workflow import Forecast, Run
from assay.hashing import digest
from assay.llm.models import Model
from assay.versus.judges.blind import BlindJudge, for_prompt, note_for_prompt
from assay.versus.judges.judge import BlindPair, Verdict

_prompt = prompts_beside(__file__)

# All three read the same pair, so each is told its role after it.
_ROLE = "{{ cache if read_again }}{{ role }}"
_ON_THE_PAIR = f"{_prompt('pair')}\n\n{_ROLE}\n"

READ = Prompt(_ON_THE_PAIR + _prompt("read"), system=_prompt("reader"), tag="reading")
REFLECT = Prompt(_ON_THE_PAIR + _prompt("reflect"), system=_prompt("reflector"), tag="reflection")
DECIDER = _prompt("decider")
NOTES = "{{ role }}\n" + _prompt("notes")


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
    return min(600, max(60, len(f"{pair.a} {pair.b}".split()) // 6))
