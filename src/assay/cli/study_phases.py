"""The phases of a study, as its commands run them. Each prints for people, and returns its JSON document."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import typer

from assay.cli.options import Common, Spending, is_interactive, refuse
from assay.config import Project
from assay.errors import CostGuardError, UsageError
from assay.money import ZERO, dollars
from assay.study import checks
from assay.study.batch import missing_runs, plan_path, write_plan
from assay.study.figures import duration
from assay.study.findings.document import FindingsFile
from assay.study.folders import StudyFolders, status_of
from assay.study.phases import StudyPhases
from assay.study.power import detectable_effect, what_it_can_find
from assay.study.results import StudyResults
from assay.text import counted
from assay.views import study as views

if TYPE_CHECKING:
    from assay.evals.batches import Batch
    from assay.study.findings.effects import Rule

Document = dict[str, Any]

_TO_THE_CHARTS = "To read the findings with their charts: assay ui"


class StudyCommands:
    def __init__(self, common: Common, rq: str, *, ignore_faults: bool) -> None:
        self._common, self._output = common, common.output
        self._exit_code = 0
        self._said: set[str] = set()
        folders = StudyFolders(Project.find(), common.open_lab)
        folder, *others = folders.find(rq)
        self._phases = phases = StudyPhases(folders.open(folder), ignore_faults=ignore_faults, warn=self._warn)
        self._study, self._lock, self._shorten = phases.study, phases.lock, phases.source.project.shorten
        if others:
            also = ", ".join(map(self._shorten, others))
            self._output.warn(f"[note] Using {self._shorten(folder)}. The same id is also in {also}.")

    def finish(self, document: Document) -> int:
        """Prints the JSON, and returns the exit code."""
        self._output.document(document)
        return self._exit_code

    def advance(
        self, spending: Spending, shards: int | None, rule: "Rule | None", count_all: bool | None, *, detach: bool
    ) -> Iterator[tuple[str, Document]]:
        """The document of each phase that it reaches."""
        waits = not (detach or spending.dry_run)
        commands: dict[str, Callable[[], Document]] = {
            "validate": self.validate,
            "watch": partial(self.watch, follow=waits),
            "plan": partial(self.plan, write=False),
            "run": partial(self.run, spending, shards, detach=detach),
        }
        for phase in self._phases.before_results(retry_failed=spending.retry_failed):
            yield phase, commands[phase]()
            if self._exit_code or (phase in {"watch", "run"} and not waits):
                return
        if spending.dry_run:
            self._output.say("Dry run: nothing was written.")
            return
        if count_all is None:  # The summary must count the same runs as the findings.
            count_all = FindingsFile.read(self._study.findings_file).counts_all
        yield "aggregate", self.aggregate(count_all=count_all)
        yield "findings", self.findings(rule, count_all)

    def validate(self) -> Document:
        source, results = self._phases.source, StudyResults(self._phases.source)
        problems = self._phases.problems(results)
        self._warn(checks.located(source, problem) for problem in problems if not problem.fatal)
        if any(problem.fatal for problem in problems):
            self._exit_code = 2
        return views.show_validation(self._output, source, status_of(results), problems)

    def plan(self, *, write: bool) -> Document:
        source = self._phases.source
        self._warn(checks.warnings_for_new_runs(source))
        missing = missing_runs(source)
        written = write and write_plan(source, missing)
        cost = source.estimate().usd if missing.runs else ZERO
        path, results = self._shorten(plan_path(source)), StudyResults(source)
        document = views.show_missing(self._output, source, missing, cost, path, written=written)
        if missing.runs:
            self._say_what_it_can_find(results)
            self._output.next_step = f"To run them: assay study run {self._study.id}"
        return document | {"detectable": detectable_effect(results)}

    def _say_what_it_can_find(self, results: StudyResults) -> None:
        if (power := what_it_can_find(results)) and power not in self._said:
            self._said.add(power)
            self._output.say(power)

    def run(self, spending: Spending, shards: int | None, *, detach: bool) -> Document:
        from assay.cli.batches import SpendResult, executor_for, show_outlines, spend

        phases, source, common = self._phases, self._phases.source, self._common
        self._check_may_run(spending, shards, detach=detach)
        missing = missing_runs(source)
        if (shards := shards or spending.concurrency) or not (spending.batch or spending.executor == "ray"):
            spending = replace(spending, concurrency=missing.at_once(shards))
        stages, lab = source.stages(), source.context.open_lab()
        executor_for(lab, spending)
        if missing.runs:
            self._say_what_it_can_find(StudyResults(source))
        if spending.dry_run:
            return spend(lab, common, spending, stages).document()

        batch = phases.batch(limit=spending.limit, retry_failed=spending.retry_failed, batched=spending.batch)
        if batch.planned():
            try:
                spending = self._agreed(spending, batch, missing.wall_clock(spending.concurrency))
            except CostGuardError as refusal:
                show_outlines(self._output, batch)
                self._output.warn(str(refusal))
                self._exit_code = refusal.exit_code
                return SpendResult(stopped_by=refusal).of(batch).document()
            write_plan(source, missing)
            if detach:
                show_outlines(self._output, batch)
                return SpendResult().of(batch).document() | self._detach(spending)
        with phases.running():
            outcome = spend(lab, common, spending, stages)
        self._exit_code = outcome.exit_code
        if not outcome.exit_code:
            self._output.next_step = f"For the answer: assay study advance {self._study.id}"
        return outcome.document()

    def _check_may_run(self, spending: Spending, shards: int | None, *, detach: bool) -> None:
        cannot_batch = spending.batch and not self._phases.source.can_batch
        refuse(
            {"--concurrency": shards and spending.concurrency}, "and --shards are the same setting, so give only one"
        )
        refuse({"--detach": detach and spending.dry_run}, "does not apply to a dry run")
        refuse({"--batch": cannot_batch}, "does not apply to agents, which wait for each reply")
        refuse({"--shards": spending.batch and shards}, "does not apply with --batch, which sends in waves")
        self._phases.check_may_run()

    def _agreed(self, spending: Spending, batch: "Batch", seconds: float | None) -> Spending:
        """The options to run with, once the user has said yes. Nothing asks again after this."""
        from assay.cli.batches import guard

        if not spending.yes:
            runs = " and ".join(counted(len(outline.todo), outline.noun) for outline in batch.outlines)
            time = duration(None if spending.limit or spending.batch else seconds)
            offer = f"{runs} (estimated cost {dollars(batch.estimate.usd)}, time {time})"
            if is_interactive():
                if not typer.confirm(f"Start {offer}?", err=True):
                    raise CostGuardError("Nothing was sent.")
                spending = replace(spending, yes=batch.estimate.usd is not None)
            elif spending.max_cost is None:
                raise CostGuardError(f"This would start {offer}. Add --yes or --max-cost USD.")
        cap = guard(self._output, spending, batch.estimate, batch.targets)
        return replace(spending, yes=True, max_cost=None if cap is None else float(cap))

    def _detach(self, spending: Spending) -> Document:
        options = {**vars(spending), "prod": self._common.prod, "debug": self._common.debug}
        given = {f"--{name.replace('_', '-')}": value for name, value in options.items() if value is not None}
        flags = [flag if value is True else f"{flag}={value}" for flag, value in given.items() if value is not False]
        pid, log = self._lock.detach(["study", "run", str(self._study.folder), *flags])
        self._output.say(f"Process {pid} has begun, and its log is {self._shorten(log)}.")
        self._output.suggest(f"Next: assay study watch {self._study.id}")
        return {"pid": pid, "log": log}

    def watch(self, *, follow: bool) -> Document:
        lock, target, shown = self._lock, self._study.target, None
        for pid, results in self._phases.watch():
            state = f"running as process {pid}" if pid else "complete" if results.progress == target else "not running"
            log = f"; its log is {self._shorten(lock.log)}" if pid and lock.log else ""
            if (line := f"[{results.progress}/{target}] {self._study.id}: {state}{log}") != shown:
                self._output.say(shown := line, "bold")
            if not follow:
                break
        self._warn(results.input_warnings())
        self._common.show(views.progress_page(results))
        if pid:  # To test again after each run would find more by chance.
            views.show_answer(self._output, f"None yet. The batch has done {results.progress:,} of {target:,} runs.")
            self._output.next_step = f"To wait for it: assay study watch {self._study.id} --follow"
        else:
            self._end_with_the_answer(results)
        progress = {"running": bool(pid), "pid": pid, "done": results.progress, "total": target}
        return progress | views.results_document(results, self._phases.source.correctness)

    def reanalyze(self, *, force: bool) -> Document:
        from assay.katas.study.reanalysis import reanalyse

        show = partial(views.show_reanalysed, self._output)
        with self._lock.held():
            runs = asyncio.run(reanalyse(self._phases.source, show, force=force))
        self._exit_code = int(any(one.state == "failed" for one in runs))
        return views.show_reanalysis(self._output, self._study.id, runs)

    def aggregate(self, *, count_all: bool) -> Document:
        results = self._phases.results(count_all=count_all)
        written, page = views.write_results(results), views.results_page(results)
        self._common.show(replace(page, sections=page.sections[1:]))
        self._warn(page.sections[0].warnings)
        self._output.say(f"\nWrote runs.csv, summary.md and charts in {self._shorten(self._study.folder)}.")
        self._end_with_the_answer(results)
        return views.results_document(results) | {
            "warnings": [problem.message for problem in results.problems] + results.caveats(),
            "faults": results.all_faults,
            "written": [self._shorten(path) for path in written],
        }

    def _end_with_the_answer(self, results: StudyResults) -> None:
        if self._output.is_terminal and not self._output.json:
            from assay.study.findings.answer import short_answer

            study = self._study
            views.show_answer(self._output, short_answer(results, FindingsFile.read(study.findings_file).rule))
            findings = f"For every finding: assay study findings {study.id}"
            self._output.next_step = self._for_missing_runs(results) or findings

    def _for_missing_runs(self, results: StudyResults) -> str:
        study = self._study
        lacks_runs = results.progress < study.target and not study.closed
        return f"For the missing runs: assay study plan {study.id}" if lacks_runs else ""

    def findings(
        self, rule: "Rule | None", count_all: bool | None, *, remove: Iterable[str] = (), remove_all: bool = False
    ) -> Document:
        update = self._phases.findings(rule, count_all)
        self._output.next_step = self._for_missing_runs(update.results) or _TO_THE_CHARTS
        update.remove(dict.fromkeys([*remove, *update.contradicted] if remove_all else remove))
        for name in list(update.contradicted) if is_interactive() else ():
            if typer.confirm(f"The data no longer support {name}, {update.findings[name]}. Remove it?", err=True):
                update.remove([name])
        return views.show_update(self._output, update, copy=update.save())

    def check(self, rule: "Rule | None", count_all: bool | None) -> Document:
        from assay.study.findings.update import FindingsUpdate

        if not (path := self._study.findings_file).exists():
            raise UsageError(f"There is no {self._shorten(path)} to check.")
        update = FindingsUpdate(self._phases.source, rule=rule, count_all=count_all)
        self._warn(update.results.input_warnings())
        self._exit_code = 2 if update.stale else 0
        rewrite = f"To rewrite the tables that assay made: assay study findings {self._study.id}"
        self._output.next_step = rewrite if update.stale else _TO_THE_CHARTS
        return views.show_check(self._output, update)

    def _warn(self, messages: Iterable[str]) -> None:
        """Each once, however many phases meet it."""
        for message in (message for message in messages if message not in self._said):
            self._said.add(message)
            self._output.warn(f"[warn] {message}")
