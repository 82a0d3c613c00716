"""What every judge has in common: it is blind, sees each pair in both orders, and goes by a dimension's rubric."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from assay.config import Project
from assay.engine.failures import BadReply
from assay.engine.workflows.workflow import Run, Workflow
from assay.errors import UsageError, unknown_name
from assay.files import read_text
from assay.hashing import digest
from assay.llm.messages import Outcome
from assay.llm.models import Model
from assay.versus.judges.labels import Label

DEFAULT_DIMENSION = "general_quality"

_FOLDER = "rubrics"


class BlindPair(BaseModel):
    """All that a judge is given. It has no field that could say whose text is whose, or which essay this is."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rubric: str
    title: str
    opening: str
    a: str
    b: str

    def swapped(self) -> "BlindPair":
        return self.model_copy(update={"a": self.b, "b": self.a})


class Verdict(BaseModel):
    """For one order. A and B are as they were shown in that order."""

    label: Label | None
    reasoning: str = ""
    margin: float | None = None
    """log P(A) − log P(B), where the preference was read from log-probabilities."""
    outcome: Outcome = Outcome.COMPLETE

    @property
    def own_choice(self) -> int:
        """What this order alone says: 1 for the text shown first, -1 for the second, 0 for neither."""
        leaning = self.margin if self.margin is not None else self.label.strength if self.label else 0
        return (leaning > 0) - (leaning < 0)


BothOrders = tuple[Verdict, Verdict]


def both_orders(output: Any) -> BothOrders:
    """From a run's stored output. One that has none gave no verdict in either."""
    shown, swapped = map(Verdict.model_validate, output or [{"label": None}] * 2)
    return shown, swapped


Choice = Literal["1", "2", "tie"]
"""Of a pair as it is given to a judge: "1" is its `a` and "2" is its `b`, whichever was shown first."""


def choices(output: Any) -> tuple[Choice | None, Choice | None]:
    """From a run's stored output: what the judge chose in each order, or None where it gave no verdict."""
    shown, swapped = (verdict.label.verdict if verdict.label else "" for verdict in both_orders(output))
    as_shown: dict[str, Choice] = {"A": "1", "B": "2", "tie": "tie"}
    as_swapped: dict[str, Choice] = {"A": "2", "B": "1", "tie": "tie"}
    return as_shown.get(shown), as_swapped.get(swapped)


def is_consistent(output: Any) -> bool:
    """Whether both orders have a verdict, and choose the same text or both choose neither."""
    shown, swapped = both_orders(output)
    return bool(shown.label and swapped.label) and shown.own_choice == -swapped.own_choice


class Judge(Workflow[BlindPair, BothOrders]):
    """Subclass this and write `judge`, which sees one order at a time."""

    model: Model

    @abstractmethod
    async def judge(self, run: Run, pair: BlindPair) -> Verdict: ...

    def reconcile(self, shown: Verdict, swapped: Verdict) -> BothOrders:
        """May adjust the two verdicts once both are complete."""
        return shown, swapped

    async def execute(self, run: Run, pair: BlindPair) -> BothOrders:
        bad_replies: list[BadReply] = []

        async def one_order(name: str, shown: BlindPair) -> Verdict:
            try:
                return await self.judge(run.scope(name), shown)
            except BadReply as bad:
                bad_replies.append(bad)
                return Verdict(label=None, reasoning=bad.text, outcome=bad.outcome)

        shown, swapped = await run.gather([one_order("order-1", pair), one_order("order-2", pair.swapped())])
        if bad_replies:
            raise min(bad_replies, key=lambda bad: bad.step).keeping((shown, swapped))
        return self.reconcile(shown, swapped)


@dataclass(frozen=True)
class EssayRubric:
    """What judges are asked on one dimension: a Markdown file, built in or the project's own."""

    dimension: str
    text: str

    @property
    def hash(self) -> str:
        return digest(self.text)[:16]


def rubric_files(project: Project) -> dict[str, Path]:
    folders = (Path(__file__).parents[1] / _FOLDER, project.root / _FOLDER)
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.[mM][dD]"))}


def rubric_named(project: Project, dimension: str) -> EssayRubric:
    files = rubric_files(project)
    if dimension not in files:
        raise UsageError(f"{unknown_name('dimension', dimension, files)} Your own go in {_FOLDER}/<name>.md.")
    if not (text := read_text(files[dimension]).strip()):
        raise UsageError(f"The rubric {files[dimension]} is empty.")
    return EssayRubric(dimension, text)
