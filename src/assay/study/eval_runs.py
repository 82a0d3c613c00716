"""The runs of a study whose task is an eval. A cell is a candidate, and the eval's scorers are outcomes.

Every cell meets the same samples, so that cells are compared in pairs, and the group is the unit of evidence.
A cell's runs are spread as widely as they can be: one sample of every group comes before a second of any,
and every sample comes before a second replicate of any.
"""

import sys
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from assay import limits
from assay.engine.workflows.configs import Config
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError, unknown_name
from assay.evals import definitions
from assay.evals.batches import Stage
from assay.evals.candidates import Candidate, Outputs
from assay.evals.data.fields import as_text
from assay.evals.definitions import CandidateEntry
from assay.evals.evaluation import Eval, Wave
from assay.evals.samples import Sample
from assay.evals.scoring.judges import Judge
from assay.evals.scoring.scores import Cost, Result, Scorer, State
from assay.study.design import Cell, Direction, Measure, Problem, Study, is_number
from assay.study.source import UNFINISHED, MissingRuns, RunRow, RunSource, StudyContext, model_named
from assay.study.usage import USAGE, usage_of
from assay.text import counted
from assay.validation import explained

_OF_THE_CANDIDATE = {"candidate", "model", "prompt", "workflow", "agent"}


class Slot(NamedTuple):
    """The place of one run among its cell's. Runs of different cells in the same slot are a pair."""

    replicate: int
    place_in_group: int
    group: str


@dataclass
class CellRun:
    """One run of a cell, whether or not it has been made."""

    cell: Cell
    slot: Slot
    evaluation: Eval
    result: Result
    wanted: bool = False
    """It is among the first min_replicates, and so worth paying for."""

    @property
    def wave(self) -> Wave:
        return Wave([self.result.sample], self.evaluation.candidates, [self.slot.replicate])

    @cached_property
    def left_out(self) -> str | None:
        """A refusal or a malformed reply is the model's own result. An error, which a rerun would retry, is not."""
        states = {score.state for score in self.result.scores.values()}
        if State.NOT_RUN in states:
            return UNFINISHED
        evaluation, wave = self.evaluation, self.wave
        jobs = evaluation.jobs(wave) + evaluation.judge_jobs(wave) if State.UNMEASURED in states else []
        return "error" if jobs and evaluation.lab.plan(jobs).todo else None


class EvalRuns(RunSource):
    """Subclass this, give its `dimensions` and outcomes, and write `eval_of`."""

    gate = "completed"
    paired_by = "groups"
    dimensions: Sequence[str]
    """Any other dimension is a knob of the workflow."""
    nouns = ("run", "judgment")
    """What to call the runs of candidates, and those of judges."""
    most_replicates = limits.REPLICATES

    def __init__(self, study: Study, context: StudyContext) -> None:
        super().__init__(study, context)
        self.lab = context.open_lab()
        self._configs: dict[Cell, Config] = {}
        varied = [dimension for cell in study.cells for dimension in cell.factors]
        self._naming = list(dict.fromkeys(["model", *varied] if study.settings_of("model") else varied))

    @abstractmethod
    def eval_of(self, cell: Cell) -> Eval:
        """Its last candidate is the cell, and its samples are in the order to run them. Raises if a name is wrong."""

    def value_of(self, result: Result, scorer: Scorer) -> float | None:
        return result.scores[scorer.name].value

    def text_of(self, result: Result) -> str:
        """What the model wrote, for the outcomes that count a pattern."""
        return as_text(result.output)

    def sample_columns(self, sample: Sample) -> dict[str, str]:
        return {"sample": sample.id, "group": sample.group}

    def model_of(self, cell: Cell, dimension: str) -> str:
        if dimension not in cell.settings:
            raise UsageError(f"No factor or control gives the {dimension}.")
        return str(model_named(self.project, cell.name(dimension)))

    def knobs_of(self, cell: Cell) -> dict[str, str]:
        knobs = {key: cell.name(key) for key in cell.settings if key not in self.dimensions}
        own_names = self.project.settings.study.models
        models = (key for key, value in knobs.items() if key.endswith("_model") and value in own_names)
        return knobs | {key: self.model_of(cell, key) for key in models}

    def problems(self) -> Iterator[Problem]:
        return (one for one in self._evals.values() if isinstance(one, Problem))

    def rows(self, *, count_all: bool = False) -> dict[Cell, list[RunRow]]:
        begun = [run for run in self.runs if run.result.run_id]
        usage = usage_of(self.lab, [run_id for run in begun for run_id in _run_ids(run.result)])
        rows: dict[Cell, list[RunRow]] = {cell: [] for cell in self.study.cells}
        for run in begun:
            result, slot, own = run.result, run.slot, usage[str(run.result.run_id)]
            values = own | self.describe(run.cell) | self.sample_columns(result.sample)
            values |= {scorer.name: self.value_of(result, scorer) for scorer in run.evaluation.scorers}
            for outcome in self.glossary.values():
                if outcome.pattern and not result.failure:
                    values[outcome.name] = len(outcome.pattern.findall(self.text_of(result)))
            # With a single group, the question is about it, and each sample (or each run of its only one) counts.
            number = slot.place_in_group if len(run.evaluation.samples) > 1 else slot.replicate
            unit = slot.group if self.tasks_in(run.cell) > 1 else f"{slot.group} #{number}"
            ended = max(filter(None, (usage[run_id]["ended"] for run_id in _run_ids(result))), default=None)
            left_out, extra = None if count_all else run.left_out, not run.wanted
            rows[run.cell].append(
                RunRow(own["run_id"], unit, values, own["completed"], left_out, ended, extra, own["run_id"])
            )
        return rows

    def missing(self) -> MissingRuns:
        missing = [run for run in self.runs if run.wanted and run.left_out]
        times = {
            cell: list(filter(is_number, (row.values["duration_seconds"] for row in rows if not row.left_out)))
            for cell, rows in self.rows().items()
        }
        any_cell = list(chain(*times.values()))
        targets = [target for cell in {run.cell for run in missing} for target in self._configs[cell].targets]
        return MissingRuns(
            [(run.cell, self.sample_columns(run.result.sample) | self.describe(run.cell)) for run in missing],
            sum(fmean(times[run.cell] or any_cell) for run in missing) if any_cell else None,
            most_at_once=min(filter(None, (one.provider.settings.max_concurrency for one in targets)), default=None),
        )

    def stages(self) -> list[Stage]:
        wanted = [(run.evaluation, run.wave) for run in self.runs if run.wanted]
        stages = [Stage(self.nouns[0], lambda: [job for evaluation, wave in wanted for job in evaluation.jobs(wave)])]

        def judge_jobs(*, expected: bool = False) -> list[Job]:
            return [job for evaluation, wave in wanted for job in evaluation.judge_jobs(wave, expected=expected)]

        if any(isinstance(scorer, Judge) for evaluation, _ in wanted for scorer in evaluation.scorers):
            stages.append(Stage(self.nouns[1], judge_jobs, lambda _: judge_jobs(expected=True)))
        return stages

    def describe(self, cell: Cell) -> dict[str, str]:
        return {dimension: cell.name(dimension) for dimension in self._naming} or {"cell": cell.label}

    def tasks_in(self, cell: Cell) -> int:
        return self._groups[cell]

    @cached_property
    def _groups(self) -> Counter[Cell]:
        return Counter(cell for cell, _ in {(run.cell, run.slot.group) for run in self.runs})

    def columns(self) -> list[str]:
        samples = [key for run in self.runs[:1] for key in self.sample_columns(run.result.sample)]
        named = [*super().columns(), *samples, "replicate", "run_id", "source_id", "status"]
        return [*named, *(outcome.name for outcome in self.built_in)]

    @cached_property
    def runs(self) -> list[CellRun]:
        """Those that count, slot by slot, so that a batch that is cut short gives each cell as many runs."""
        on_same_samples: dict[object, list[CellRun]] = defaultdict(list)
        for cell, evaluation in self._evals.items():
            if isinstance(evaluation, Eval):
                on_same_samples[cell.names(self.size)] += self._runs_of(cell, evaluation)
        return sorted(chain(*map(self._counting, on_same_samples.values())), key=lambda run: run.slot[:2])

    def _runs_of(self, cell: Cell, evaluation: Eval) -> Iterator[CellRun]:
        """As many replicates as the study needs, and any further ones that other commands have begun."""
        samples, candidates = evaluation.samples, evaluation.candidates
        for replicate in range(1, self.most_replicates + 1):
            with redirect_stdout(sys.stderr):  # What a user's scorer prints must not get into the JSON.
                scored = evaluation.score(Wave(samples, candidates, [replicate]))
            results = [result for result in scored if result.candidate == candidates[-1].name]
            if (replicate - 1) * len(samples) >= self.study.min_replicates and not any(one.run_id for one in results):
                return
            places = Counter[str]()
            for result in results:
                places[group := result.sample.group] += 1
                yield CellRun(cell, Slot(replicate, places[group], group), evaluation, result)

    def _counting(self, runs: list[CellRun]) -> Iterator[CellRun]:
        """The first min_replicates slots, and any later one that every cell has finished.

        Of equally early slots, those that are begun come first, so that no run that is paid for is passed over.
        """
        slots = defaultdict(list)
        for run in runs:
            slots[run.slot].append(run)
        begun = Counter(run.slot for run in runs if run.result.run_id)
        cells = len({run.cell for run in runs})
        for rank, slot in enumerate(sorted(slots, key=lambda slot: (-len(slots[slot]), slot[:2], -begun[slot]))):
            if rank < self.study.min_replicates:
                yield from (replace(run, wanted=True) for run in slots[slot])
            elif begun[slot] == cells and not any(run.left_out for run in slots[slot]):
                yield from slots[slot]

    @cached_property
    def _evals(self) -> dict[Cell, Eval | Problem]:
        evals: dict[Cell, Eval | Problem] = {}
        seen: dict[object, Cell] = {}
        for cell in self.study.cells:
            try:
                for dimension, setting in cell.settings.items():
                    if len(setting.names) > 1 and dimension != self.size:
                        raise UsageError(f"Only katas can pool several names as one {dimension}.")
                evals[cell] = evaluation = self.eval_of(cell)
                evaluation.accepts_older_runs = True  # An upgrade must not empty a study.
                if isinstance(workflow := evaluation.candidates[-1].source, Outputs):
                    raise UsageError("Stored outputs have no runs to study. Give a model, or another candidate.")
                self._configs[cell] = self.lab.identify(workflow)
                rest = (key for key in self.dimensions if key not in _OF_THE_CANDIDATE)
                identity = self._configs[cell].hash, *map(cell.names, rest)
                if (twin := seen.setdefault(identity, cell)) is not cell:
                    raise UsageError(f"Cells overlap: {cell.label} is the same configuration as {twin.label}.")
            except UsageError as error:
                evals[cell] = Problem(str(error), _line_of(cell, str(error)))
        return evals


class SavedEvalRuns(EvalRuns):
    """A study of the eval in evals/NAME.yaml. Each cell changes one of its candidates, by default the first."""

    dimensions: Sequence[str] = ("candidate", "model", "prompt", "workflow", "judge")

    def __init__(self, study: Study, context: StudyContext) -> None:
        super().__init__(study, context)
        name = Path(study.task).stem
        self._definition = definitions.load(self.project, name)
        with redirect_stdout(sys.stderr):
            built = self._definition.build(self.lab, name)
        self._eval = replace(built, samples=built.order, until_settled=False)
        # A judge costs money, so it is asked only if the study lists it.
        listed = [one for one in self._eval.scorers if one.name in study.outcomes or not isinstance(one, Judge)]
        self._names = [scorer.name for scorer in listed]
        self.built_in = [*USAGE, *map(_as_outcome, self._eval.scorers)]
        primary = self._eval.scorers[0]
        if primary in listed and not (primary.pairwise or primary.lower_is_better):
            self.gate = primary.name
        samples = self._eval.samples
        self.paired_by = "samples" if len({sample.group for sample in samples}) in {1, len(samples)} else "groups"
        if self._definition.candidates[0].agent:
            self.dimensions, self.paired_by = ("candidate", "model", "agent", "workflow"), "tasks"

    def eval_of(self, cell: Cell) -> Eval:
        scorers = self._eval.scorers
        if "judge" in cell.settings:
            judge = self.model_of(cell, "judge")
            scorers = definitions.build_scorers(self._definition.scorers, [], judge, self.project)
        # An eval needs a scorer, and the cost is known for any run.
        scorers = [scorer for scorer in scorers if scorer.name in self._names] or [Cost()]
        candidates = [self._candidate(cell)]
        if any(scorer.pairwise for scorer in scorers):
            candidates.insert(0, replace(self._eval.candidates[0], name="baseline"))
        evaluation = replace(self._eval, candidates=candidates, scorers=scorers)
        evaluation.check()
        return evaluation

    def check_tasks(self) -> Iterator[Problem]:
        return map(Problem, self._definition.faults_in_tasks(self._eval))

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if (runs := self.study.min_replicates) < (rows := len(self._eval.samples)):
            message = f"Each cell will run only {runs:,} of the eval's {rows:,} rows. Raise min_replicates to run more."
            yield Problem(message, fatal=False)

    def value_of(self, result: Result, scorer: Scorer) -> float | None:
        """As in the eval's report, an unreadable answer counts as the worst score, which is usually 0."""
        score = result.scores[scorer.name]
        return self._worst[scorer.name] if score.state is State.UNREADABLE and not scorer.pairwise else score.value

    def caveats(self) -> Iterator[str]:
        for scorer in self._eval.scorers:  # A judge that is not among the outcomes has scored nothing.
            yield from scorer.caveats([run.result for run in self.runs if scorer.name in run.result.scores])
        for name in (name for name in self._names if name in self.study.outcomes):
            scores = [run.result.scores[name] for run in self.runs if not run.left_out]
            if unreadable := sum(score.state is State.UNREADABLE for score in scores):
                yield f"{name} counts {counted(unreadable, 'run')} with no readable answer as failing."
            if reasons := [score.reason for score in scores if score.state is State.UNMEASURED]:
                yield f"{name} is unmeasured for {counted(len(reasons), 'run')}. In one, {reasons[0]}"

    @cached_property
    def _worst(self) -> dict[str, float]:
        seen = {
            name: [0.0, *filter(None, (run.result.scores[name].value for run in self.runs))] for name in self._names
        }
        return {name: (max if self.glossary[name].better == "lower" else min)(own) for name, own in seen.items()}

    def _candidate(self, cell: Cell) -> Candidate:
        entries = self._definition.candidates
        origins = {one.name: (entry, at) for entry in entries for at, one in enumerate(entry.build(self.project))}
        if (name := cell.name("candidate", next(iter(origins)))) not in origins:
            raise unknown_name("candidate", name, origins)
        entry, at = origins[name]
        changes: dict[str, object] = {key: cell.name(key) for key in ("prompt", "workflow") if key in cell.settings}
        if "model" in cell.settings:
            changes["model"] = self.model_of(cell, "model")
        if entry.agent:  # As for katas, a workflow is then a folder of instructions.
            changes["agent"] = cell.name("agent", str(changes.pop("workflow", entry.agent)))
        other_workflow = changes.get("workflow", entry.workflow) != entry.workflow
        if other_workflow or (changes and (entry.command or entry.outputs)):
            entry, at = CandidateEntry.model_construct(model=entry.model), 0  # No other setting would suit it.
        changes["knobs"] = entry.knobs | self.knobs_of(cell)
        with explained(f"The cell {cell.label}"):
            entry = CandidateEntry.model_validate(entry.model_dump() | changes)
        return Candidate(f"{self.study.id} {cell.label}", list(entry.build(self.project))[at].source)


def _as_outcome(scorer: Scorer) -> Measure:
    is_fraction = scorer.is_fraction or scorer.pairwise
    better: Direction = "lower" if scorer.lower_is_better else "higher"
    return Measure(scorer.name, better, "fraction" if is_fraction else "number", gated=bool(scorer.unit), is_score=True)


def _run_ids(result: Result) -> list[str]:
    return [str(result.run_id), *(run_id for run_id, _ in result.judge_runs)]


def _line_of(cell: Cell, message: str) -> int | None:
    """That of the setting which the message is about."""
    by_value = (setting for setting in cell.settings.values() if any(f"'{name}'" in message for name in setting.names))
    by_name = (setting for key, setting in cell.settings.items() if f"'{key}'" in message or f" {key}" in message)
    return next((setting.line for setting in (*by_value, *by_name)), None)
