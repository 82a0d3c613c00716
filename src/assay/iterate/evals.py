"""The iterate on a user's own eval: its settings, its estimate, and the split of its rows."""

import math
from dataclasses import replace
from itertools import count
from typing import Annotated

from pydantic import PlainValidator, PositiveInt

from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.engine.workflows.workflow import Run
from assay.errors import UsageError
from assay.evals import definitions, journal
from assay.evals.candidates import Outputs
from assay.evals.commands import Command
from assay.evals.evaluation import Wave
from assay.iterate import confirmation
from assay.iterate.assignments import EvalAssignment, Objective
from assay.iterate.editing import Editor
from assay.iterate.eval_loop import EvalLoop
from assay.iterate.planning import Iteration, Outlook
from assay.iterate.proposers import EvalInvestigator, EvalInvestigatorInput, Proposer, load_proposer, named_proposer
from assay.iterate.punch_lists import PunchList
from assay.llm.models import Model
from assay.text import counted

NOTHING_TO_IMPROVE = "The baseline has a perfect score on every search row, so there is nothing to improve."

_USUAL_ROUNDS = 5
# Measured with noisy scores and new proposals in every round, the last races included. Other searches take fewer.
_RUNS_IN_A_ROUND = 50
_RUNS_FOR_A_FUNCTIONS_CHANGE, _RUNS_FOR_A_MODELS_CHANGE = (10, 1.5), (26, 2)  # In all, and at most on each row.
_MOST_SEARCH_ROWS, _FEWEST_SEARCH_ROWS = 1_000, 3
_FEWEST_SEARCH_RUNS = 48
_ROWS_PRICED = 12


class IterateEval(Iteration[EvalAssignment]):
    """`max_forks` is how many changes are proposed in each round."""

    model: Model | None = None  # type: ignore[assignment]
    """The investigator's, and by default the candidate's. The candidate and any judge keep the eval's models."""
    rounds: PositiveInt | None = None
    """By default 5 or, with `max_runs`, as many as that allows."""
    max_runs: PositiveInt | None = None
    """Of a candidate on a row, those of the confirmation included."""
    proposer: Annotated[str | Proposer | None, PlainValidator(named_proposer)] = None
    """A function of `(prompt, examples)`, or FILE.py:FUNCTION, in place of the investigator."""

    @property
    def most_rounds(self) -> int | None:
        return self.rounds or (None if self.max_runs else _USUAL_ROUNDS)

    async def execute(self, run: Run, assignment: EvalAssignment) -> PunchList:
        return await EvalLoop(run, self.most_rounds, assignment, self, self.function(Lab.of(run))).carry_out()

    def function(self, lab: Lab) -> Proposer | None:
        return load_proposer(self.proposer, lab.project.root) if isinstance(self.proposer, str) else None

    def estimate(self, outlook: Outlook, assignment: EvalAssignment) -> None:
        objective = Objective(outlook.batch.lab, assignment.definition, assignment.name)
        whole, search = objective.eval, assignment.search
        # The baseline, with replies that nobody has drawn yet, stands in for each variant.
        priced = replace(objective.on(search[:_ROWS_PRICED]), replicates=1, draw=journal.unused_draw(whole.lab))
        batch, size = outlook.price(priced), len(priced.samples)
        in_all, on_a_row = _RUNS_FOR_A_FUNCTIONS_CHANGE if self.proposer else _RUNS_FOR_A_MODELS_CHANGE
        each_round = min(_RUNS_IN_A_ROUND + in_all * self.max_forks, len(search) * (1 + on_a_row * self.max_forks))
        fewest, most = assignment.runs_to_confirm
        rounds, total = self.most_rounds or math.inf, assignment.runs or math.inf
        runs = min(each_round * rounds, total - min(2 * fewest, most))  # The search usually keeps back so many.
        to_confirm = min(most, total - runs)
        outlook.before_the_sweep = batch.times(math.ceil(runs / size))
        if self.model:
            investigation = outlook.price([Job(EvalInvestigator(model=self.model), EvalInvestigatorInput())])
            # Under a limit on the runs, races are shorter and there are about twice as many rounds.
            outlook.before_the_sweep += investigation.times(math.ceil(min(rounds, 2 * runs / each_round)))
        outlook.full_sweep = batch.times(math.ceil(to_confirm / size))
        outlook.last_phase = "to confirm a gain"
        limits = [counted(n, noun) for n, noun in ((self.most_rounds, "round"), (self.max_runs, "run")) if n]
        held_out = sum(confirmation.is_held_out(one.group) for one in whole.samples)
        outlook.scope = [
            f"{objective.baseline.name} on {counted(len(search), 'row')} of {whole.name}",
            f"at most {' and '.join(limits)}",
            f"{counted(held_out, 'row')} held out",
        ]
        if fewest < 2 * whole.replicates * held_out:
            outlook.scope[-1] += f", of which it tests on up to {most // (2 * whole.replicates):,}"


def iterate_eval_job(
    lab: Lab, settings: IterateEval, name: str, *, most_swept: int | None = None, candidate: str | None = None
) -> Job:
    """For the eval in evals/NAME.yaml. Plan and execute this like any other job, and then read its `punch_list`."""
    definition = definitions.load(lab.project, name).led_by(candidate, lab.project)
    objective = Objective(lab, definition, name)
    whole, source = objective.eval, objective.baseline.source
    if isinstance(source, Outputs | Command) or not Editor(source).settings:
        raise UsageError(
            f"The eval's first candidate, {objective.baseline.name}, has no prompt or knob that could be changed."
        )
    if settings.proposer and (settings.model or not Editor(source).prompts):
        raise UsageError("A proposer takes the place of a model, and needs a candidate that has a prompt.")
    search = [one.id for one in whole.order if not confirmation.is_held_out(one.group)][:_MOST_SEARCH_ROWS]
    groups = confirmation.by_group(one for one in whole.order if confirmation.is_held_out(one.group))
    fewest = confirmation.fewest_groups(settings.alpha)
    if len(search) < _FEWEST_SEARCH_ROWS or len(groups) < fewest:
        raise UsageError(
            f"No change could be confirmed with {counted(len(search), 'row')} to search and "
            f"{counted(len(groups), 'group')} of rows held out. "
            f"It takes at least {_FEWEST_SEARCH_ROWS} and {fewest}. Half of the groups are held out."
        )
    if most_swept is not None and most_swept < fewest:
        raise UsageError(f"No change could be confirmed on fewer than {fewest} groups of rows. Raise --limit.")
    sizes = list(map(len, groups.values()))[:most_swept]
    runs, runs_to_confirm = _divided(settings.max_runs, objective, len(search), sum(sizes), sum(sizes[:fewest]))
    stored = objective.on(search)
    scores = objective.scores(stored, stored.score(Wave(stored.samples, stored.candidates)), 0)
    if set(scores.values()) == {objective.perfect}:
        raise UsageError(NOTHING_TO_IMPROVE)
    work = EvalAssignment(
        name=name,
        definition=definition,
        search=search,
        held_out=list(groups),
        runs=runs,
        runs_to_confirm=runs_to_confirm,
        state=objective.state(settings.function(lab)),
    )
    if not (settings.proposer or settings.model):
        settings = IterateEval.model_validate(dict(settings) | {"model": getattr(source, "model", None) or "sonnet"})
    return Job(settings, work, label=name)


def _divided(
    max_runs: int | None, objective: Objective, searched: int, held_out: int, fewest_rows: int
) -> tuple[int | None, tuple[int, int]]:
    """The runs for the baseline and its variants, and the fewest and the most of them for the confirmation."""
    replicates = objective.eval.replicates
    has_rival = any(one.name not in objective.eval.columns for one in objective.rivals)  # That has to run too.

    def to_confirm(total: int | None) -> tuple[int, int]:
        # Large groups and replicates can take more than the usual share, to confirm anything at all.
        _, least, most = confirmation.run_limit(total, held_out, replicates)
        return max(least, 2 * replicates * fewest_rows), max(most, 2 * replicates * fewest_rows)

    def to_search(total: int) -> int:
        runs = total - to_confirm(total)[0]
        return runs - min(searched, runs // 2) * has_rival

    if max_runs is None:
        return None, to_confirm(None)
    enough = next(total for total in count(max_runs) if to_search(total) >= min(_FEWEST_SEARCH_RUNS, 2 * searched))
    if enough > max_runs:
        raise UsageError(f"There are too few runs to search and then to confirm. Raise --max-runs to {enough} or more.")
    least, most = to_confirm(max_runs)
    return to_search(max_runs) + least, (least, most)
