"""An eval: samples, candidates and scorers.

It stores nothing of its own. Running it puts the candidates' and the judges' runs in the journal, and reading it
finds those runs again by their keys and scores them. So an edited row, prompt or workflow simply has no result yet,
and a new scorer costs no generation. Both go through the rows a wave at a time, in the same seeded order.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import chain, groupby, product
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from assay import limits
from assay.engine.journal.runs import Status
from assay.engine.lab import Lab, Session
from assay.engine.planning.plans import BatchResult, Known, Plan, identify_job
from assay.engine.workflows.jobs import Job, Planned
from assay.engine.workflows.workflow import Workflow
from assay.errors import AssayError, UsageError
from assay.evals import early_stopping, journal
from assay.evals.batches import Batch, Follow, Outline
from assay.evals.candidates import TYPICAL_ANSWER_WORDS, Candidate, Outputs, require
from assay.evals.comparisons import ScoreTable
from assay.evals.data.fields import as_text, lookup
from assay.evals.samples import Sample
from assay.evals.scoring.answers import UnknownLabel, labels_advice
from assay.evals.scoring.judges import Judge, baseline_score
from assay.evals.scoring.scores import NOT_RUN, Question, Result, Score, Scorer, State, guarded, has_a_reply
from assay.llm.messages import Outcome
from assay.text import split_words

_RUNS_IN_A_WAVE = 2_000
_RUNS_IN_A_PROVIDERS_BATCH = 20_000
_ROWS_IN_A_JUDGED_WAVE = 200  # So that a cap buys scores, and not only outputs.
_ROWS_IN_THE_FIRST_WAVE = 20  # So that a candidate or judge that cannot work is found out cheaply.
_FAILURES_TO_GIVE_UP = 10
_RUNS_KEPT_PLANNED = 20_000  # A larger eval plans each wave again when it comes, to save memory.


class Wave(NamedTuple):
    """Samples, and the candidates to run on them. A pairwise scorer compares each candidate with the first."""

    samples: Sequence[Sample]
    candidates: Sequence[Candidate]
    replicates: Sequence[int] = ()
    """Which ones, counting from 1. By default all of the eval's."""

    @property
    def id(self) -> Hashable:
        return tuple(sample.id for sample in self.samples), tuple(one.name for one in self.candidates), *self.replicates


class _Asked(NamedTuple):
    """A question to a judge, and the result that its answer will score."""

    result: Result
    scorer: str
    question: Question
    job: Job

    def take(self, judged: journal.StoredRun) -> None:
        if judged.run_id and has_a_reply(judged.failure):
            self.result.judge_runs += ((judged.run_id, judged.cost_usd),)
        if judged.failure is None:
            self.result.scores[self.scorer] = guarded(self.question.read, judged.output)
        elif judged.failure.state is not State.NOT_RUN:
            self.result.scores[self.scorer] = Score.unmeasured(f"the judge failed: {judged.failure.reason}")


@dataclass
class Eval:
    """The first candidate is the baseline, and the first scorer is the primary one.

    Give it to a `Batch` to run all of it. To run a part, run `jobs(wave)`, then `judge_jobs(wave)`, and call `score`.
    """

    lab: Lab = field(repr=False)
    name: str
    samples: Sequence[Sample] = field(repr=False)
    candidates: Sequence[Candidate]
    scorers: Sequence[Scorer]
    _: KW_ONLY
    replicates: int = 1
    until_settled: bool = False
    seed: int = 0
    draw: int = 0
    """Which set of replies it uses. `--fresh` moves on to a new one."""
    input_field: str = "input"
    target_field: str = "target"
    data_path: Path | None = None
    prepare: Callable[[Job, Sample], Job] | None = None
    """Adapts each candidate's job to a task that keeps results of its own, such as continuing essays."""
    accepts_older_runs: bool = False
    """A built-in workflow's run from before an upgrade changed it is scored, until a new run replaces it."""

    def __post_init__(self) -> None:
        self._check_settings()
        self._judges = [scorer for scorer in self.scorers if isinstance(scorer, Judge)]
        workflows = [one.source for one in self.candidates if not isinstance(one.source, Outputs)]
        workflows += [judge.workflow for judge in self._judges]
        self._configs: Known = {(id(workflow), None): self.lab.identify(workflow) for workflow in workflows}
        # What the outline worked out, which would be slow to work out again when a wave is run or read.
        self._planned_keys: dict[Hashable, list[str]] = {}
        self._todo: dict[tuple[str, int, str], Planned] = {}

    def _check_settings(self) -> None:
        for kind, named in (("candidate", self.candidates), ("scorer", self.scorers)):
            if not named:
                raise UsageError(f"An eval needs at least one {kind}.")
            [(name, count)] = Counter(one.name for one in named).most_common(1)
            if count > 1:
                raise UsageError(f"Two {kind}s are named '{name}'. Give each a name of its own.")
        if not 1 <= self.replicates <= limits.REPLICATES:
            raise UsageError(f"There must be from 1 to {limits.REPLICATES:,} replicates, not {self.replicates:,}.")
        if (size := len(self.samples) * len(self.candidates) * self.replicates) > limits.EVAL_RESULTS:
            raise UsageError(f"Rows × candidates × replicates is {size:,}, over the limit of {limits.EVAL_RESULTS:,}.")
        if len(self.candidates) == 1 and (self.until_settled or any(scorer.pairwise for scorer in self.scorers)):
            what = "--until-settled" if self.until_settled else "A pairwise scorer"
            raise UsageError(f"{what} needs at least two candidates to compare.")
        if self.replicates > 1 and len(self.columns) == len(self.candidates):
            raise UsageError("Replicates do not apply to stored outputs, which are the same every time.")
        for role, named_field in (("input", self.input_field), ("target", self.target_field)):
            # If the name is mistyped, the real target is just another field, which candidates can see.
            if named_field != role and all(getattr(sample, role) is None for sample in self.samples):
                self.samples[0].field(named_field)  # This raises, and suggests the nearest name.

    @cached_property
    def columns(self) -> dict[str, str]:
        """The field of each candidate whose outputs are stored."""
        return {one.name: one.source.field for one in self.candidates if isinstance(one.source, Outputs)}

    def jobs(self, wave: Wave) -> list[Job]:
        """The candidates' runs: by sample, then by replicate, and then by candidate."""
        return [self._candidates_job(*cell) for cell in self._cells_to_run(wave)]

    def judge_jobs(self, wave: Wave, *, expected: bool = False) -> list[Job]:
        """The judges' runs, for the outputs that there are by now. `expected` is for an estimate, never to be run."""
        return self._judge_jobs(self._results(wave), expected=expected) if self._judges else []

    def check(self) -> None:
        """Raises, naming the row, if a sample could not be run or scored."""
        self._check_for_scorers()
        self._check_for(self.candidates)

    def score(self, wave: Wave, table: ScoreTable | None = None) -> list[Result]:
        """The results that the journal holds, in the order of `jobs`, with their scores. This sends nothing.

        If there is a `table`, only its scorers are used and the results go into it, without their outputs.
        """
        results, scorers = self._results(wave), table.scorers if table else self.scorers
        questions = self._ask(results, scorers)
        for asked, judged in zip(questions, self._find([asked.job for asked in questions]), strict=True):
            asked.take(judged)
        if table and self._judges:
            _keep_in_step(results, {(id(asked.result), asked.scorer) for asked in questions}, table.awaiting_judge)
        for name in (scorer.name for scorer in scorers if scorer.pairwise):
            for start in range(0, len(results), len(wave.candidates)):
                baseline, *rivals = results[start : start + len(wave.candidates)]
                baseline.scores[name] = baseline_score(baseline, [one.scores[name] for one in rivals])
        if table:
            for result in results:
                result.output = None  # There may be more of them than memory can hold.
            table.add(results)
        return results

    def table(self, scorers: Sequence[Scorer] | None = None) -> ScoreTable:
        """An empty table for this eval's scores."""
        names = [one.name for one in self.candidates]
        return ScoreTable(self.samples, names, scorers or self.scorers, anytime=self.until_settled)

    def read(self) -> ScoreTable:
        """Scores all that the journal holds. This sends nothing."""
        table = self.table()
        for wave in self._waves(table):
            self.score(wave, table)
            self._planned_keys.pop(wave.id, None)
        return table

    def outline(self, batch: Batch) -> list[Outline]:
        """Checks every row, and plans the candidates' runs and the judges'. This sends nothing."""
        has_runs = len(self.columns) < len(self.candidates)
        if batch.limit is not None and not (has_runs or self._judges):
            raise UsageError("--limit does not apply: it limits runs, and stored outputs are all scored with none.")
        batch.known |= self._configs
        self._todo.clear()
        runs, judgments = Outline("run", itemised=False), Outline("judgment", itemised=False)
        try:
            self._check_for_scorers()
            self._add_plans(batch, runs, judgments)
        except Exception:
            self._check_for(self.candidates)  # If a row is at fault, this names it.
            raise
        # The check is slow, and a workflow that has run on every row has passed it before.
        self._check_for([one for one in self.candidates if runs.todo or runs.held_back or one.name in self.columns])
        for outline in (runs, judgments):
            outline.at_most |= self.until_settled and bool(outline.todo)
        return [outline for outline, applies in ((runs, has_runs), (judgments, self._judges)) if applies]

    def _add_plans(self, batch: Batch, runs: Outline, judgments: Outline) -> None:
        table, n_jobs = self.table(self.scorers[:1]), 0
        for wave in self._waves(table):
            runs.add(plan := batch.plan(self.jobs(wave), already=len(runs.todo)))
            self._planned_keys[wave.id] = plan.keys
            n_jobs += len(plan.keys)
            runs.repeats = n_jobs - len(runs.todo) - len(runs.skipped) - runs.held_back
            if len(self.samples) * len(self.candidates) * self.replicates <= _RUNS_KEPT_PLANNED:
                self._keep_todo(wave, plan)
            if self._judges:
                results = self._results(wave)
                if any(map(self._is_to_run, results)):
                    judgments.provisional = judgments.at_most = True
                judgments.add(batch.plan(self._judge_jobs(results, expected=True), already=len(judgments.todo)))
            if self.until_settled:  # What is decided already needs no more.
                self.score(wave, table)

    async def run(self, batch: Batch, session: Session, follow: Follow) -> None:
        """Runs and judges one wave after another, less the candidates that are decided or that always fail."""
        everything = Outline(todo=[run for outline in batch.outlines for run in outline.todo], targets=batch.targets)
        if not everything.todo:
            return
        table = self.table(self.scorers[:1])
        begun: Counter[str] = Counter()
        given_up: dict[str, str] = {}

        async def run_jobs(kind: str, jobs: Sequence[Job | Planned]) -> dict[str, str]:
            if session.stopping or not jobs:
                return {}
            plan = batch.plan(jobs, already=begun[kind])
            begun[kind] += len(plan.todo)
            return _always_failing(await batch.run(session, plan), bad_replies_too=kind == "judgment")

        first = None if batch.batched else max(_ROWS_IN_THE_FIRST_WAVE, session.throttles.concurrency or 0)
        with follow("run", everything):
            for wave in self._waves(table, first=first, batched=batch.batched):
                working = [candidate for candidate in wave.candidates if candidate.name not in given_up]
                given_up |= await run_jobs("run", self._as_outlined(Wave(wave.samples, working)))
                for name, error in given_up.items():
                    session.notify(f"Every run of {name} is failing, so no more are started: {error}")
                for name, error in (await run_jobs("judgment", self.judge_jobs(wave))).items():
                    session.halt(AssayError(f"Every call of the {name} judge is failing, so this stops: {error}"))
                baseline_failed, *rivals_failed = (candidate.name in given_up for candidate in wave.candidates)
                if session.stopping or (self.until_settled and (baseline_failed or all(rivals_failed))):
                    return
                if self.until_settled:
                    self.score(wave, table)

    def _check_for(self, candidates: Sequence[Candidate]) -> None:
        for sample, candidate in product(self.samples, candidates):
            candidate.check(sample, self.input_field)

    def _check_for_scorers(self) -> None:
        for sample, scorer in product(self.samples, self.scorers):
            if scorer.needs_target and sample.target is None:
                require(sample, self.target_field, "target")
            try:
                scorer.check(sample)
            except UsageError as error:
                field = f", field '{self.target_field}'" if scorer.needs_target else ""
                advice = labels_advice(self.samples) if isinstance(error, UnknownLabel) else ""
                raise UsageError(f"{sample.place}{field}, for the scorer {scorer.name}: {error}{advice}") from error

    @cached_property
    def order(self) -> list[Sample]:
        """Random, so that an eval that is cut short has a fair sample of the rows."""
        return early_stopping.in_random_order(self.samples, attrgetter("group"), self.seed)

    def _waves(self, table: ScoreTable, *, first: int | None = None, batched: bool = False) -> Iterator[Wave]:
        """With early stopping, each wave depends on what has been added to `table` since the last."""
        runs = _RUNS_IN_A_PROVIDERS_BATCH if batched else _RUNS_IN_A_WAVE
        for samples, candidates, _ in (
            self._undecided(table) if self.until_settled else [Wave(self.order, self.candidates)]
        ):
            most = max(1, runs // (len(candidates) * self.replicates))
            most = min(most, _ROWS_IN_A_JUDGED_WAVE) if self._judges and not batched else most
            start = 0
            while start < len(samples):
                size, first = min(first or most, most), None
                yield Wave(samples[start : start + size], candidates)
                start += size

    def _undecided(self, table: ScoreTable) -> Iterator[Wave]:
        groups = [list(group) for _, group in groupby(self.order, attrgetter("group"))]
        for chosen, rivals in early_stopping.until_settled(groups, table.rivals, table.running):
            yield Wave(list(chain(*chosen)), [one for one in self.candidates if one.name in (table.baseline, *rivals)])

    def _cells(self, wave: Wave) -> Iterator[tuple[Sample, int, Candidate]]:
        return product(wave.samples, wave.replicates or range(1, self.replicates + 1), wave.candidates)

    def _cells_to_run(self, wave: Wave) -> Iterator[tuple[Sample, int, Candidate]]:
        return self._cells(wave._replace(candidates=[one for one in wave.candidates if one.name not in self.columns]))

    def _keep_todo(self, wave: Wave, plan: Plan) -> None:
        todo = {planned.key: planned for planned in plan.todo}
        for (sample, replicate, candidate), key in zip(self._cells_to_run(wave), plan.keys, strict=True):
            if key in todo:
                self._todo[sample.id, replicate, candidate.name] = todo.pop(key)

    def _as_outlined(self, wave: Wave) -> list[Job | Planned]:
        """The wave's jobs, in which those that the outline has identified and forecast are not made again."""
        jobs: list[Job | Planned] = []
        for sample, replicate, candidate in self._cells_to_run(wave):
            planned = self._todo.pop((sample.id, replicate, candidate.name), None)
            jobs.append(planned or self._candidates_job(sample, replicate, candidate))
        return jobs

    def _candidates_job(self, sample: Sample, replicate: int, candidate: Candidate) -> Job:
        assert not isinstance(candidate.source, Outputs)
        label = f"{sample.id} #{replicate}" if replicate > 1 else sample.id
        job = self._job(candidate.source, candidate.input_for(sample), candidate.name, label, replicate)
        return self.prepare(job, sample) if self.prepare else job

    def _job(self, workflow: Workflow[Any, Any], input: Any, name: str, label: str, replicate: int = 1) -> Job:
        origin, number = {"eval": self.name, "name": name}, journal.replicate_number(self.draw, replicate)
        return Job(workflow, input, replicate=number, label=label, task=journal.EVAL, origin=origin)

    def _find(self, jobs: Sequence[Job]) -> list[journal.StoredRun]:
        for job in jobs:
            if (which := (id(job.workflow), job.snapshot)) not in self._configs:
                self._configs[which] = self.lab.identify(job.workflow, job.snapshot)
        configs = [self._configs[id(job.workflow), job.snapshot] for job in jobs]
        found = journal.find(self.lab, [identify_job(*both).key for both in zip(jobs, configs, strict=True)])
        return journal.with_older_runs(self.lab, jobs, configs, found) if self.accepts_older_runs else found

    def _results(self, wave: Wave) -> list[Result]:
        """With their outputs, and no scores yet."""
        keys = self._planned_keys.get(wave.id)
        runs = iter(journal.find(self.lab, keys) if keys else self._find(self.jobs(wave)))
        results: list[Result] = []
        for sample, replicate, candidate in self._cells(wave):
            if isinstance(candidate.source, Outputs):
                output = lookup(sample.row, candidate.source.field)
                failure = Score.unmeasured("the row has no stored output") if output is None else None
                ended = journal.StoredRun(output=output, failure=failure)
            else:
                ended = next(runs)
            results.append(result := Result(sample, candidate.name, replicate, self.lab, *ended))
            if candidate is wave.candidates[0]:
                baseline = result
            else:
                result.baseline = baseline
        return results

    def _is_to_run(self, result: Result) -> bool:
        return not (has_a_reply(result.failure) or result.candidate in self.columns)

    def _judge_jobs(self, results: Sequence[Result], *, expected: bool) -> list[Job]:
        for result in filter(self._is_to_run, results) if expected else ():
            result.run_id, result.failure, result.output = None, None, _placeholder(result)
        return [asked.job for asked in self._ask(results, self._judges)]

    def _ask(self, results: Sequence[Result], scorers: Sequence[Scorer]) -> list[_Asked]:
        """Gives the results the scores that need no judge, and returns the questions for the rest."""
        questions = []
        for result, scorer in product(results, scorers):
            given = NOT_RUN if scorer.pairwise and result.baseline is None else scorer.attempt(result)
            if isinstance(given, Question):
                if not isinstance(scorer, Judge):
                    raise UsageError(f"The scorer {scorer.name} returns a Question, so it must subclass Judge.")
                job = given.input
                if not isinstance(job, Job):
                    job = self._job(scorer.workflow, job, scorer.name, f"{result.sample.id} {result.candidate}")
                questions.append(_Asked(result, scorer.name, given, job))
            result.scores[scorer.name] = NOT_RUN if isinstance(given, Question) else given
        return questions


def _keep_in_step(results: Sequence[Result], asked: set[tuple[int, str]], awaiting: set[tuple[str, str]]) -> None:
    """A score that needs no judge, such as a tie of equal outputs, waits for the judgment before it in the order.

    Otherwise, when judging is cut short, the figures would have every such row and only a few of the others.
    """
    for result in results:
        for name, score in result.scores.items():
            key = result.candidate, name
            if (id(result), name) in asked:
                (awaiting.add if score.state is State.NOT_RUN else awaiting.discard)(key)
            elif key in awaiting and score.value is not None:
                result.scores[name] = NOT_RUN


def _placeholder(result: Result) -> str:
    """An output of a typical length, and like no other, to estimate its judging by."""
    words = max(TYPICAL_ANSWER_WORDS, len(split_words(as_text(result.sample.target))))
    return f"{result.sample.id}/{result.candidate}/{result.replicate}" + " word" * words


def _always_failing(result: BatchResult, *, bad_replies_too: bool) -> dict[str, str]:
    """Each candidate or judge that has nothing but failures in a wave, with one of their errors."""
    runs = defaultdict(list)
    for run in result.runs + result.skipped:
        runs[run.source_id or ""].append(run)
    return {
        name: own[0].error or ""
        for name, own in runs.items()
        if len(own) >= _FAILURES_TO_GIVE_UP
        and all(run.status is Status.FAILED and (bad_replies_too or run.outcome is Outcome.ERROR) for run in own)
    }
