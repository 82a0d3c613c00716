"""What an iterate on essays is to work on, and with which models."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from assay import limits
from assay.engine.lab import Lab
from assay.evals.candidates import Candidate
from assay.evals.evaluation import Eval
from assay.evals.samples import Sample
from assay.evals.scoring.scores import Scorer
from assay.iterate.changes import NamedConfig
from assay.iterate.planning import Iteration
from assay.llm.models import Model
from assay.versus.essays import chosen_cuts
from assay.versus.evals import writer_eval
from assay.versus.iterate.investigator import Investigator
from assay.versus.judges.blind import BlindJudge
from assay.versus.judges.judge import BlindPair, EssayRubric, Judge
from assay.versus.workspaces import WorkspaceSnapshot


class GoldItem(BaseModel):
    label: str
    pair: BlindPair
    right: Literal["A", "B", "tie"]


class EssayAssignment(BaseModel):
    """Ids map to the state of what they name, so that an edited essay or a resumed run makes a new iterate."""

    essays: dict[str, str] = {}
    """For fresh runs."""
    single_shots: list[NamedConfig] = []
    writers: list[NamedConfig] = []
    """The baseline comes first, as it does among the judges."""
    judges: list[NamedConfig] = []
    runs: dict[str, str] = {}
    """To be examined in place of fresh ones."""
    held_out: dict[str, str] = {}
    """The essays that a sweep may use, in its order."""
    gold: dict[str, list[GoldItem]] | None = None
    """Pairs that share an opening are one piece of evidence."""
    dimension: str
    rubric_hash: str
    workspace: str

    def on_essays(self, lab: Lab, ids: Iterable[str], writers: Sequence[Candidate], scorer: Scorer) -> Eval:
        """An eval of writers, in which each essay's id is its group."""
        cuts = chosen_cuts(lab, ids, (), include_stale=True)
        return writer_eval(lab, cuts, writers, [scorer], snapshot=WorkspaceSnapshot(lab, self.workspace))

    def gold_samples(self, groups: Iterable[str], rubric: EssayRubric) -> list[Sample]:
        return [
            Sample(
                item.pair.model_copy(update={"rubric": rubric.text}),
                {"A": "1", "B": "2"}.get(item.right, "tie"),
                id=f"{group}-{number}",
                group=group,
                row={"label": item.label},
            )
            for group in groups
            for number, item in enumerate((self.gold or {})[group])
        ]


class EssaySettings(Iteration[EssayAssignment]):
    retry_refuted: bool = False
    judge_model: Model | None = None
    investigator_model: Model | None = None
    samples: Annotated[int, Field(ge=1, le=limits.REPLICATES)] = 2

    def judge(self, lab: Lab) -> Judge:
        model = self.judge_model or self.model
        return BlindJudge(model=model, logprobs=lab.catalog.resolve(model).embedded)

    @property
    def investigator(self) -> Investigator:
        return Investigator(model=self.investigator_model or self.model)
