"""An eval: samples, candidates and scorers.

It stores nothing of its own. Running it puts the candidates' and the judges' runs in the journal, and reading it
finds those runs again by their keys and scores them. So an edited row, prompt or workflow simply has no result yet,
and a new scorer costs no generation. Both go through the rows a wave at a time, in the same seeded order.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from assay import limits
from assay.engine.jobs import Job
from assay.engine.lab import Lab
from assay.engine.planning import Known, identify_job
from assay.engine.results import BatchResult
from assay.engine.runs import Status
from assay.engine.session import Session
from assay.engine.workflow import Workflow
from assay.errors import AssayError, UsageError
from assay.evals import early_stopping, journal
from assay.evals.batches import Batch, Follow, Outline
from assay.evals.candidates import TYPICAL_ANSWER_WORDS, Candidate, Outputs, require
from assay.evals.comparisons import ScoreTable
from assay.evals.data.fields import lookup
from assay.evals.judges import Judge, baseline_score
from assay.evals.samples import Sample
from assay.evals.scorers import Question, Scorer, guarded
from assay.evals.scores import NOT_RUN, Result, Score, State, has_a_reply
from assay.llm.messages import Outcome

_RUNS_IN_A_WAVE = 2_000
_RUNS_IN_A_PROVIDERS_BATCH = 20_000
_ROWS_IN_A_JUDGED_WAVE = 200  # So that a cap buys scores, and not only outputs.
_ROWS_IN_THE_FIRST_WAVE = 20  # So that a candidate or judge that cannot work is found out cheaply.
_FAILURES_TO_GIVE_UP = 10

Wave = tuple[list[Sample], list[Candidate]]


@dataclass
class Eval:
    """The first candidate is the baseline, and the first scorer is the primary one."""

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

    def __post_init__(self) -> None:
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
                self.samples[0].field(named_field)
        self._judges = [scorer for scorer in self.scorers if isinstance(scorer, Judge)]
        workflows = [one.source for one in self.candidates if not isinstance(one.source, Outputs)]
        workflows += [judge.workflow for judge in self._judges]
        self._configs: Known = {(id(workflow), None): self.lab.identify(workflow) for workflow in workflows}

    @cached_property
    def columns(self) -> dict[str, str]:
        """The field of each candidate whose outputs are stored."""
        return {one.name: one.source.field for one in self.candidates if isinstance(one.source, Outputs)}

    def read(self) -> ScoreTable:
        """Score all that the journal holds. This sends nothing."""
        table = self._table(self.scorers)
        for wave in self._waves(table):
            self._score(wave, table)
        return table

    def outline(self, batch: Batch) -> list[Outline]:
        self._check_samples()
        batch.known |= self._configs
        runs, judgments = Outline("run", itemised=False), Outline("judgment", itemised=False)
        table = self._table(self.scorers[:1])
        for wave in self._waves(table):
            runs.add(batch.plan(self._jobs(wave), limit=_left(batch, len(runs.todo))))
            if self._judges:
                results = self._results(wave)
                for result in results:
                    if not (has_a_reply(result.failure) or result.candidate in self.columns):
                        judgments.provisional = judgments.at_most = True
                        result.failure, result.output = None, _stand_in(result)
                judgments.add(batch.plan(self._judge_jobs(results), limit=_left(batch, len(judgments.todo))))
            if self.until_settled:  # What is decided already needs no more.
                self._score(wave, table)
        for outline in (runs, judgments):
            outline.at_most |= self.until_settled and bool(outline.todo)
        has_runs = len(self.columns) < len(self.candidates)
        return [runs] * has_runs + [judgments] * bool(self._judges)

    async def run(self, batch: Batch, session: Session, follow: Follow) -> None:
        everything = Outline(todo=[run for outline in batch.outlines for run in outline.todo], targets=batch.targets)
        if not everything.todo:
            return
        table = self._table(self.scorers[:1])
        begun: Counter[str] = Counter()
        given_up: dict[str, str] = {}

        async def run_jobs(kind: str, jobs: list[Job]) -> dict[str, str]:
            if session.stopping or not jobs:
                return {}
            plan = batch.plan(jobs, limit=_left(batch, begun[kind]))
            begun[kind] += len(plan.todo)
            return _always_failing(await batch.run(session, plan), bad_replies_too=kind == "judgment")

        first = None if batch.batched else max(_ROWS_IN_THE_FIRST_WAVE, session.throttles.concurrency or 0)
        with follow("run", everything):
            for samples, candidates in self._waves(table, first=first, batched=batch.batched):
                working = [candidate for candidate in candidates if candidate.name not in given_up]
                given_up |= await run_jobs("run", self._jobs((samples, working)))
                for name, error in given_up.items():
                    session.notify(f"Every run of {name} is failing, so no more are started: {error}")
                if self._judges:
                    questions = self._judge_jobs(self._results((samples, candidates)))
                    for name, error in (await run_jobs("judgment", questions)).items():
                        session.halt(AssayError(f"Every call of the {name} judge is failing, so this stops: {error}"))
                if session.stopping or self._cannot_compare(candidates, given_up):
                    return
                if self.until_settled:
                    self._score((samples, candidates), table)

    def _check_samples(self) -> None:
        for sample in self.samples:
            for candidate in self.candidates:
                candidate.check(sample, self.input_field)
            for scorer in self.scorers:
                if scorer.needs_target and sample.target is None:
                    require(sample, self.target_field, "target")
                try:
                    scorer.check(sample)
                except UsageError as error:
                    field = f", field '{self.target_field}'" if scorer.needs_target else ""
                    raise UsageError(f"{sample.place}{field}, for the scorer {scorer.name}: {error}") from error

    def _cannot_compare(self, candidates: Sequence[Candidate], given_up: dict[str, str]) -> bool:
        baseline, *rivals = (candidate.name in given_up for candidate in candidates)
        return self.until_settled and (baseline or all(rivals))

    def _table(self, scorers: Sequence[Scorer]) -> ScoreTable:
        return ScoreTable(self.samples, [one.name for one in self.candidates], scorers, anytime=self.until_settled)

    @cached_property
    def _order(self) -> list[Sample]:
        """Random, so that an eval that is cut short has a fair sample of the rows."""
        return early_stopping.in_random_order(self.samples, attrgetter("group"), self.seed)

    def _waves(self, table: ScoreTable, *, first: int | None = None, batched: bool = False) -> Iterator[Wave]:
        """With early stopping, each wave depends on what has been added to `table` since the last."""
        if not self.until_settled:
            yield from self._split(self._order, list(self.candidates), first=first, batched=batched)
            return
        groups = [list(group) for _, group in groupby(self._order, attrgetter("group"))]
        for chosen, undecided in early_stopping.until_settled(groups, table.rivals, table.running):
            candidates = [one for one in self.candidates if one.name in (table.baseline, *undecided)]
            yield from self._split(list(chain(*chosen)), candidates, first=first, batched=batched)
            first = None

    def _split(
        self, samples: list[Sample], candidates: list[Candidate], *, first: int | None, batched: bool
    ) -> Iterator[Wave]:
        runs = _RUNS_IN_A_PROVIDERS_BATCH if batched else _RUNS_IN_A_WAVE
        most = max(1, runs // (len(candidates) * self.replicates))
        most = min(most, _ROWS_IN_A_JUDGED_WAVE) if self._judges and not batched else most
        start, size = 0, min(first or most, most)
        while start < len(samples):
            yield samples[start : start + size], candidates
            start, size = start + size, most

    def _cells(self, wave: Wave) -> Iterator[tuple[Sample, int, Candidate]]:
        samples, candidates = wave
        for sample in samples:
            for replicate in range(1, self.replicates + 1):
                yield from ((sample, replicate, candidate) for candidate in candidates)

    def _job(self, workflow: Workflow[Any, Any], input: Any, name: str, label: str, replicate: int = 1) -> Job:
        origin = {"eval": self.name, "name": name}
        return Job(workflow, input, replicate=replicate, label=label, task=journal.EVAL, origin=origin)

    def _jobs(self, wave: Wave) -> list[Job]:
        return [
            self._job(
                candidate.source,
                candidate.input_for(sample),
                candidate.name,
                sample.id + f" #{replicate}" * (replicate > 1),
                journal.replicate_number(self.draw, replicate),
            )
            for sample, replicate, candidate in self._cells(wave)
            if not isinstance(candidate.source, Outputs)
        ]

    def _find(self, jobs: Sequence[Job]) -> list[journal.Ended]:
        return journal.find(self.lab, [identify_job(job, self._configs[id(job.workflow), None]).key for job in jobs])

    def _results(self, wave: Wave) -> list[Result]:
        """With their outputs, and no scores yet."""
        runs = iter(self._find(self._jobs(wave)))
        results: list[Result] = []
        for sample, replicate, candidate in self._cells(wave):
            if isinstance(candidate.source, Outputs):
                output = lookup(sample.row, candidate.source.field)
                failure = Score.unmeasured("the row has no stored output") if output is None else None
                ended = journal.Ended(output=output, failure=failure)
            else:
                ended = next(runs)
            results.append(result := Result(sample, candidate.name, replicate, self.lab, *ended))
            result.baseline = None if candidate is self.candidates[0] else results[-2].baseline or results[-2]
        return results

    def _ask(self, results: Sequence[Result], scorers: Sequence[Scorer]) -> list[tuple[Result, str, Question, Job]]:
        """Gives the results the scores that need no judge, and returns the rest."""
        asked = []
        for result in results:
            for scorer in scorers:
                given = NOT_RUN if scorer.pairwise and result.baseline is None else scorer.attempt(result)
                if isinstance(given, Question):
                    assert isinstance(scorer, Judge), "only a Judge can ask a question"
                    label, draw = f"{result.sample.id} {result.candidate}", journal.replicate_number(self.draw, 1)
                    job = self._job(scorer.workflow, given.input, scorer.name, label, draw)
                    asked.append((result, scorer.name, given, job))
                result.scores[scorer.name] = NOT_RUN if isinstance(given, Question) else given
        return asked

    def _judge_jobs(self, results: Sequence[Result]) -> list[Job]:
        return [job for *_, job in self._ask(results, self._judges)]

    def _score(self, wave: Wave, table: ScoreTable) -> None:
        results, scorers = self._results(wave), table.scorers
        asked = self._ask(results, scorers)
        for (result, name, question, _), judged in zip(asked, self._find([job for *_, job in asked]), strict=True):
            result.judge_runs += (
                ((judged.run_id, judged.cost_usd),) if judged.run_id and has_a_reply(judged.failure) else ()
            )
            if judged.failure is None:
                result.scores[name] = guarded(question.read, judged.output)
            elif judged.failure.state is not State.NOT_RUN:
                result.scores[name] = Score.unmeasured(f"the judge failed: {judged.failure.reason}")
        if self._judges:
            _keep_in_step(results, {(id(result), name) for result, name, *_ in asked}, table.awaiting_judge)
        for scorer in (scorer for scorer in scorers if scorer.pairwise):
            for start in range(0, len(results), len(wave[1])):
                baseline, *rivals = results[start : start + len(wave[1])]
                baseline.scores[scorer.name] = baseline_score(baseline, [one.scores[scorer.name] for one in rivals])
        for result in results:
            result.output = None  # There may be more of them than memory can hold.
        table.add(results)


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


def _left(batch: Batch, used: int) -> int | None:
    return None if batch.limit is None else batch.limit - used


def _stand_in(result: Result) -> str:
    """An output of a typical length, and like no other, to estimate its judging by."""
    return f"{result.sample.id}/{result.candidate}/{result.replicate}" + " word" * TYPICAL_ANSWER_WORDS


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
