"""What an iterate on an eval is to work on, and that eval as the search sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pydantic import BaseModel

from assay.engine.fingerprint import fingerprint
from assay.engine.lab import Lab
from assay.engine.workflows.workflow import Workflow
from assay.evals import definitions
from assay.evals.evaluation import Eval
from assay.evals.scoring.scores import Result
from assay.hashing import digest
from assay.iterate.proposers import Proposer


class EvalAssignment(BaseModel):
    name: str
    definition: definitions.Definition
    search: list[str]
    """The ids of the search rows."""
    held_out: list[str]
    """The held-out groups, in a random order."""
    runs: int | None
    """What `max_runs` leaves for the baseline and its variants."""
    runs_to_confirm: tuple[int, int]
    """The fewest and the most."""
    state: str
    """A hash of the rows, the candidates, the scorer and the proposer. An edit to one makes a new iterate."""


class Objective:
    """An eval with its first scorer alone. A pairwise scorer needs the second candidate too, as the rival."""

    def __init__(self, lab: Lab, definition: definitions.Definition, name: str) -> None:
        whole = definition.build(lab, name)
        self.scorer = whole.scorers[0]
        self.baseline, *self.rivals = candidates = whole.candidates[: 2 if self.scorer.pairwise else 1]
        self.eval = replace(whole, candidates=candidates, scorers=[self.scorer], until_settled=False)
        self.sign, self.perfect = (-1, 0) if self.scorer.lower_is_better else (1, 1)
        self._samples = {sample.id: sample for sample in whole.samples}

    def on(self, rows: Sequence[str]) -> Eval:
        return replace(self.eval, samples=[self._samples[row] for row in rows])

    def scores(self, evaluation: Eval, results: Sequence[Result], candidate: int) -> dict[str, float | None]:
        """By row, with the sign that makes higher better."""
        (table := evaluation.table()).add(results)
        values = table.values(evaluation.candidates[candidate].name, self.scorer)
        return {one.id: self.sign * values[one.id] if one.id in values else None for one in evaluation.samples}

    def is_share(self, results: Iterable[Result]) -> bool:
        values = (result.scores[self.scorer.name].value or 0 for result in results)
        return not self.scorer.unit and all(0 <= value <= 1 for value in values)

    def state(self, proposer: Proposer | None) -> str:
        workflows = (one.source for one in self.eval.candidates if isinstance(one.source, Workflow))
        hashes = [self.eval.lab.identify(workflow).hash for workflow in workflows]
        code = [fingerprint(one, lambda _: None) for one in (self.scorer, proposer) if one]
        return digest([(sample.id, sample.digest) for sample in self.eval.samples], hashes, code)
