"""The phases of a study that spend nothing. Each prints for people, and returns its JSON document."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import typer

from assay.cli.options import Common, is_interactive
from assay.cli.study_options import Counting
from assay.config import Project
from assay.errors import AssayError, UsageError
from assay.study import checks, planning
from assay.study.batch import Batch
from assay.study.design import Problem
from assay.study.results import Results
from assay.study.shelf import Shelf
from assay.study.standing import standing_of
from assay.study.summary import write_summary
from assay.text import counted
from assay.views import study as views

if TYPE_CHECKING:
    from assay.study.findings.effects import Rule

Document = dict[str, Any]

_WATCH_SECONDS = 5


def shelf_of(common: Common) -> Shelf:
    return Shelf(Project.find(), common.open_lab)


class Phases:
    def __init__(self, common: Common, rq: str) -> None:
        self._output = common.output
        self._warned: set[str] = set()
        shelf = shelf_of(common)
        folder, *others = shelf.find(rq)
        self.task = shelf.open(folder)
        self._shorten = self.task.project.shorten
        if others:
            also = ", ".join(map(self._shorten, others))
            self._output.warn(f"[note] Using {self._shorten(folder)}. The same id is also in {also}.")

    def validate(self) -> Document:
        problems = [*self._problems, *checks.missing_credentials(self.task), *checks.missing_settings(self.task)]
        self._warn(checks.located(self.task, problem) for problem in problems if not problem.fatal)
        for problem in (problem for problem in problems if problem.fatal):
            self._output.warn(f"[err ] {checks.located(self.task, problem)}", "red")
        standing, routes = standing_of(Results(self.task)), checks.routes_of(self.task)
        errors = sum(problem.fatal for problem in problems)
        if errors:
            self._output.warn(f"{standing.id} is not valid: {counted(errors, 'error')}.", "red")
        else:
            views.show_validated(self._output, standing, routes)
        listed = [{"line": one.line, "message": one.message, "fatal": one.fatal} for one in problems]
        return {"valid": not errors, **vars(standing), "routes": list(routes), "problems": listed}

    def plan(self, *, write: bool) -> Document:
        checks.refuse_to_plan(self.task, self._problems)
        self._warn(checks.located(self.task, problem) for problem in self._problems)
        fill = planning.fill_of(self.task)
        written = write and planning.write_plan(self.task, fill)
        path = self._shorten(planning.plan_path(self.task))
        cost = self.task.cost_of(fill)
        views.show_fill(self._output, self.task, fill, cost, path, written=written)
        return views.fill_document(self.task, fill, cost) | {"path": path, "written": written}

    def watch(self, *, follow: bool) -> Document:
        batch, shown = Batch(self.task.project, self.task.study.id), None
        while follow and batch.running:
            if shown != (progress := (results := Results(self.task)).progress):
                views.show_progress(self._output, results, batch)
            shown = progress
            batch.ends_within(_WATCH_SECONDS)
            self.task.refresh()
        results = Results(self.task)
        self._warn_about(results)
        views.show_progress(self._output, results, batch)
        views.show_so_far(self._output, results)
        state = {"running": batch.running, "pid": batch.pid, "done": results.progress, "total": results.study.target}
        return state | views.results_document(results, self.task.correctness)

    def reanalyze(self, *, force: bool) -> Document:
        import asyncio

        from assay.study.katas.reanalysis import Reanalysed, reanalyse

        async def each() -> list[Reanalysed]:
            done = []
            async for one in reanalyse(self.task, force=force):
                done.append(one)
                views.show_reanalysed(self._output, one.run, one.state, one.detail)
            return done

        with Batch(self.task.project, self.task.study.id).held():
            runs = asyncio.run(each())
        counts = {
            state: sum(one.state == state for one in runs) for state in ("measured", "current", "skipped", "failed")
        }
        views.show_reanalysis(self._output, self.task.study.id, counts)
        return counts | {"runs": runs}

    def aggregate(self, counting: Counting) -> Document:
        results = Results(self.task, count_all=bool(counting.count_all))
        warnings = self._vet(results, counting)
        written = write_summary(results)
        views.show_results(self._output, results)
        self._output.say(f"\nWrote runs.csv, summary.md and charts in {self._shorten(results.study.folder)}.")
        return views.results_document(results) | {
            "warnings": warnings + results.cautions(),
            "faults": results.all_faults,
            "written": [self._shorten(path) for path in written],
        }

    def findings(
        self, rule: "Rule | None", counting: Counting, *, remove: Iterable[str] = (), remove_all: bool = False
    ) -> Document:
        from assay.study.findings.revision import Revision
        from assay.views.study_findings import revision_document, show_revision, show_surprises

        revision = Revision(self.task, rule=rule, count_all=counting.count_all)
        self._vet(revision.results, counting)
        show_surprises(self._output, revision)
        if any(surprise.faults for surprise in revision.surprises) and not counting.ignore_faults:
            raise AssayError("The spot-check failed, so nothing was written. Fix those runs, or add --ignore-faults.")
        revision.remove(dict.fromkeys([*remove, *revision.contradicted] if remove_all else remove))
        for name in list(revision.contradicted) if is_interactive() else ():
            if typer.confirm(f"The data no longer support {name}, {revision.findings[name]}. Remove it?", err=True):
                revision.remove([name])
        show_revision(self._output, revision, copy=revision.save())
        return revision_document(revision)

    def check(self, rule: "Rule | None", *, count_all: bool | None) -> Document:
        from assay.study.findings.revision import Revision
        from assay.views.study_findings import show_check

        if not (path := self.task.study.findings_file).exists():
            raise UsageError(f"There is no {self._shorten(path)} to check.")
        revision = Revision(self.task, rule=rule, count_all=count_all)
        show_check(self._output, revision)
        own = revision.own_tables
        return {
            "stale": revision.stale,
            "checked": own.checked,
            "unplaced": own.unplaced,
            "notes": revision.style_notes,
        }

    def _vet(self, results: Results, counting: Counting) -> list[str]:
        """What comes before any figure is written. Returns the warnings."""
        self._warn_about(results)
        if any(fault.ours for fault in results.all_faults) and not counting.ignore_faults:
            raise AssayError("The measuring may be at fault, so nothing was written. To go on, add --ignore-faults.")
        return [problem.message for problem in self._problems]

    def _warn_about(self, results: Results) -> None:
        self._warn(checks.located(self.task, problem) for problem in self._problems)
        self._warn(f"Suspected pipeline fault in {fault.place}: {fault.message}." for fault in results.all_faults)

    @cached_property
    def _problems(self) -> list[Problem]:
        return checks.problems_of(self.task)

    def _warn(self, messages: Iterable[str]) -> None:
        """Each once, however many phases meet it."""
        for message in (message for message in messages if message not in self._warned):
            self._warned.add(message)
            self._output.warn(f"[warn] {message}")
