"""The iterate on a user's own eval: its settings, its estimate, and the split of its rows."""

import math
from dataclasses import replace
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
_RUNS_IN_A_ROUND = 120  # About what four proposals take, where there are rows enough.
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
        each_round = min(_RUNS_IN_A_ROUND * self.max_forks // 4, len(search) * self.max_forks) + size
        fewest, most = assignment.runs_to_confirm
        runs = min(each_round * (self.most_rounds or math.inf), (assignment.runs or math.inf) - fewest)
        to_confirm = min(most, (assignment.runs or math.inf) - runs)
        outlook.before_the_sweep = batch.times(math.ceil(runs / size))
        if self.model:
            investigation = outlook.price([Job(EvalInvestigator(model=self.model), EvalInvestigatorInput())])
            outlook.before_the_sweep += investigation.times(math.ceil(runs / each_round))
        outlook.full_sweep = batch.times(math.ceil(to_confirm / size))
        outlook.last_phase = "to confirm a gain"
        limits = [counted(n, noun) for n, noun in ((self.most_rounds, "round"), (self.max_runs, "run")) if n]
        outlook.scope = [
            f"{objective.baseline.name} on {counted(len(search), 'row')} of {whole.name}",
            f"at most {' and '.join(limits)}",
            f"{'up to ' if fewest < most else ''}{counted(most // (2 * whole.replicates), 'row')} held out",
        ]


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
    fewest = math.floor(math.log2(2 / settings.alpha)) + 1  # To decide a sign test, if the change wins on each.
    if len(search) < _FEWEST_SEARCH_ROWS or len(list(groups)[:most_swept]) < fewest:
        raise UsageError(
            f"No change could be confirmed with {counted(len(search), 'row')} to search and "
            f"{counted(len(list(groups)[:most_swept]), 'group')} of rows held out. "
            f"It takes at least {_FEWEST_SEARCH_ROWS} and {fewest}. Half of the groups are held out."
        )
    rows, runs = sum(map(len, list(groups.values())[:most_swept])), settings.max_runs
    _, least, most = confirmation.run_limit(runs, rows, whole.replicates)
    if runs and any(one.name not in whole.columns for one in objective.rivals):  # The rival has to run too.
        runs -= min(len(search), (runs - least) // 2)
    confirmable = confirmation.fitting(groups, groups, least // (2 * whole.replicates))
    if len(confirmable) < fewest or (runs and runs - least < min(_FEWEST_SEARCH_RUNS, 2 * len(search))):
        raise UsageError(f"There are too few runs to search, and then to confirm on {fewest} groups. Raise --max-runs.")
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
        runs_to_confirm=(least, most),
        state=objective.state(settings.function(lab)),
    )
    if not (settings.proposer or settings.model):
        settings = IterateEval.model_validate(dict(settings) | {"model": getattr(source, "model", None) or "sonnet"})
    return Job(settings, work, label=name)
