"""Scorers that ask a model. Each is a workflow, so its calls are journaled, capped and forkable."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from assay.engine.workflows.prompts import Prompt, PromptFile, prompts_beside
from assay.engine.workflows.tags import escaped
from assay.engine.workflows.workflow import Forecast, Run, Workflow
from assay.evals.candidates import filled, values_for
from assay.evals.data.conversations import as_request
from assay.evals.data.fields import as_text
from assay.evals.data.images import with_images
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Question, Result, Score, Scorer, State, has_a_reply
from assay.llm.messages import Image, Text
from assay.llm.models import Model
from assay.text import split_words
from assay.validation import explained

_REASONING_WORDS = 120
_TAGS = ("task", "reference_answer", "response", "response_a", "response_b")
_WINNERS = {"a": "A", "b": "B", "tie": "tie"}


class _Shown(BaseModel):
    """What a judge is given. No field could say which candidate wrote a response."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    rubric: str
    task: str
    images: list[Image]
    reference: str | None

    def values(self) -> dict[str, Any]:
        """For the prompt. A text cannot close its own tags and pass for another part."""
        texts = {name: value for name, value in self if isinstance(value, str) and name != "rubric"}
        return dict(self) | {name: escaped(text, _TAGS) for name, text in texts.items()}

    def words(self) -> int:
        return sum(len(split_words(value)) for value in vars(self).values() if isinstance(value, str))


class Response(_Shown):
    response: str


class ResponsePair(_Shown):
    a: str
    b: str


class Grade(BaseModel):
    reasoning: str
    score: float = Field(ge=0, le=1)


class Preference(BaseModel):
    reasoning: str
    winner: Literal["A", "B", "tie"]

    @field_validator("winner", mode="before")
    @classmethod
    def _in_any_letter_case(cls, winner: object) -> object:
        """Not every provider holds a model to the schema."""
        return _WINNERS.get(str(winner).strip().lower().removeprefix("response "), winner)


_GRADE = Prompt(prompts_beside(__file__)("rubric"), words=400).returning(Grade)
_COMPARE = Prompt(prompts_beside(__file__)("pairwise"), words=400).returning(Preference)


class RubricJudge(Workflow[Response, Grade]):
    model: Model

    async def execute(self, run: Run, shown: Response) -> Grade:
        return await run.ask("grade", self.model, _GRADE, **shown.values())

    def forecast(self, shown: Response) -> list[Forecast]:
        return [Forecast(self.model, _GRADE.own_words + shown.words(), _REASONING_WORDS)]


class PairwiseJudge(Workflow[ResponsePair, list[Preference]]):
    """Sees the pair as it is given, and then with A and B swapped."""

    model: Model

    async def execute(self, run: Run, pair: ResponsePair) -> list[Preference]:
        given = pair.values()
        orders = {"order-1": given, "order-2": given | {"a": given["b"], "b": given["a"]}}
        return await run.gather(run.ask(step, self.model, _COMPARE, **shown) for step, shown in orders.items())

    def forecast(self, pair: ResponsePair) -> list[Forecast]:
        return [Forecast(self.model, _COMPARE.own_words + pair.words(), _REASONING_WORDS)] * 2


class Judge(Scorer):
    """A scorer whose `score` may return a `Question`, which its `workflow` is then run on."""

    workflow: Workflow[Any, Any]


class HeadToHeadJudge(Judge):
    """Compares each output with the baseline's. A win is 1 and a tie a half. Subclass it and write `question`."""

    pairwise, needs_output = True, False

    @abstractmethod
    def question(self, result: Result, baseline: Result) -> Question:
        """For two outputs that differ. Its score is the share of a win that `result` gets."""

    def score(self, result: Result) -> Score | Question:
        """A bad reply loses to any text, or else a candidate could win by failing wherever it is weak."""
        assert result.baseline
        if (failure := result.baseline.failure) and not has_a_reply(failure):
            return replace(failure, reason=f"the baseline has no output: {failure.reason}")
        ours, theirs = _text(result), _text(result.baseline)
        if not ours:
            reason = result.failure.reason if result.failure else "the output is empty"
            return Score(0 if theirs else 0.5, reason, State.UNREADABLE)
        if not theirs:
            return Score(1, "the baseline gave no answer")
        return Score(0.5, "the two outputs are the same") if ours == theirs else self.question(result, result.baseline)


class _ByRubric(Judge):
    kind: type[RubricJudge | PairwiseJudge]

    def __init__(self, rubric: str | PromptFile, model: Model | str, *, name: str | None = None) -> None:
        """`rubric` is a Jinja template over the whole row."""
        self.name = name or self.name
        self._rubric = rubric.text if isinstance(rubric, PromptFile) else rubric
        with explained("The judge"):
            self.workflow = self.kind.model_validate({"model": model})

    def _shown(self, sample: Sample, **more: str) -> dict[str, Any]:
        values = values_for(self._rubric, sample.row, input=sample.input, target=sample.target, **more)
        task, images = task_of(sample)
        rubric = filled(Prompt(self._rubric), values, sample.row).text
        return {"rubric": rubric, "task": task, "images": images, "reference": as_text(sample.target) or None}


class Rubric(_ByRubric):
    """A model grades each output from 0 to 1. It sees the target, if there is one, as a reference."""

    name, kind, is_fraction = "rubric", RubricJudge, True

    def check(self, sample: Sample) -> None:
        self._shown(sample, output="")

    def score(self, result: Result) -> Score | Question:
        if not (response := _text(result)):
            return Score.unreadable("the output is empty")
        shown = Response(**self._shown(result.sample, output=escaped(response, _TAGS)), response=response)
        return Question(shown, lambda grade: Score(grade["score"], grade["reasoning"]))


class Pairwise(_ByRubric, HeadToHeadJudge):
    """A model compares each output with the baseline's, blind and in both orders. A win is 1, and a tie a half."""

    name, kind = "pairwise", PairwiseJudge

    def check(self, sample: Sample) -> None:
        self._shown(sample)

    def question(self, result: Result, baseline: Result) -> Question:
        a, b = sorted([_text(result), _text(baseline)])  # So that the order of the candidates changes no request.

        def read(orders: list[dict[str, str]]) -> Score:
            return share_won([(order["winner"], order["reasoning"]) for order in orders], is_a=_text(result) == a)

        return Question(ResponsePair(**self._shown(result.sample), a=a, b=b), read)


def baseline_score(baseline: Result, rivals: Sequence[Score]) -> Score:
    """Under a pairwise scorer: the share that its rivals did not win."""
    if not (lost := [score.value for score in rivals if score.value is not None]):
        return rivals[0]
    state = State.SCORED if _text(baseline) else State.UNREADABLE
    return Score(1 - fmean(lost), "what the other candidates did not win", state)


def share_won(orders: Sequence[tuple[str, str]], *, is_a: bool) -> Score:
    """From the winner ("A", "B" or "tie") and the reasoning in each order. `is_a` is for the first order."""
    seen = list(zip("AB" if is_a else "BA", orders, strict=True))
    won = fmean(0.5 if winner == "tie" else winner == letter for letter, (winner, _) in seen)
    return Score(won, "\n".join(f"Shown as {letter}: {reasoning}" for letter, (_, reasoning) in seen))


def _text(result: Result) -> str:
    return "" if result.failure else as_text(result.output).strip()


def task_of(sample: Sample) -> tuple[str, list[Image]]:
    """The input or, where there is none, every field that candidates can see. Its pictures are given apart."""
    images: list[Image] = []

    def written(value: Any) -> str:
        if isinstance(value, Image):
            images.append(value)
            return f"[picture {len(images)}]"
        if isinstance(value, Text):
            return value.text
        return (
            json.dumps(value, ensure_ascii=False, default=written) if isinstance(value, dict | list) else as_text(value)
        )

    task = with_images(sample.visible if sample.input is None else sample.input)
    if isinstance(task, dict):
        return "\n".join(f"{name}: {written(value)}" for name, value in task.items()), images
    if not isinstance(task, list):
        return written(task), images
    request = as_request(task)
    turns = [f"{turn.role}: {' '.join(map(written, turn.parts))}" for turn in request.messages]
    return "\n\n".join([f"system: {request.system}", *turns] if request.system else turns), images
