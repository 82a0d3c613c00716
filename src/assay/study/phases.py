"""The phases of a study: their order, and what each checks before it spends or writes. Nothing here prints."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from assay.errors import AssayError, UsageError
from assay.study import checks
from assay.study.batch import BatchLock, missing_runs
from assay.study.design import Problem
from assay.study.results import StudyResults
from assay.study.source import RunSource

if TYPE_CHECKING:  # These are slow to load, and most phases need none of them.
    from assay.evals.batches import Batch
    from assay.study.findings.effects import Rule
    from assay.study.findings.update import FindingsUpdate

_WATCH_SECONDS = 5


class StudyPhases:
    def __init__(self, source: RunSource, *, ignore_faults: bool, warn: Callable[[Iterable[str]], None]) -> None:
        self.source, self.study = source, source.study
        self.lock = BatchLock(source.project, source.study.id)
        self._ignore_faults, self._warn = ignore_faults, warn

    def problems(self, results: StudyResults) -> list[Problem]:
        return [*results.problems, *self.source.check_tasks(), *checks.missing_credentials(self.source)]

    def before_results(self, *, retry_failed: bool) -> Iterator[Literal["validate", "watch", "plan", "run"]]:
        """The phases that lead to a study's results. Each is chosen once the one before it is done."""
        yield "validate"
        if self.lock.pid:
            yield "watch"
        if not self.study.closed:
            yield "plan"
            if retry_failed or missing_runs(self.source).runs:
                yield "run"

    def check_may_run(self) -> None:
        if closed := self.study.closed:
            raise UsageError(f"{self.study.id} is closed ({closed}). To run it, take `closed:` out of its README.")
        checks.warnings_for_new_runs(self.source)

    def batch(self, *, limit: int | None, retry_failed: bool, batched: bool) -> "Batch":
        """The missing runs. Raises if they could not be started now."""
        from assay.evals.batches import Batch, Stages

        self.lock.refuse_if_held()
        lab, work = self.source.context.open_lab(), Stages(self.source.stages())
        batch = Batch(lab, work, limit=limit, retry_failed=retry_failed, batched=batched)
        if batch.planned():
            self.source.check_ready()
            if problem := next(checks.missing_credentials(self.source), None):
                raise UsageError(problem.message)
        return batch

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keeps other batches out. Afterwards, the study's runs are read again."""
        with self.lock.held():
            yield
        self.source = self.source.reopened()

    def watch(self) -> Iterator[tuple[int | None, StudyResults]]:
        """The process of the running batch and the results so far, until there is no such process."""
        while pid := self.lock.pid:
            yield pid, StudyResults(self.source)
            self.lock.is_free_within(_WATCH_SECONDS)
            self.source = self.source.reopened()
        yield None, StudyResults(self.source)

    def results(self, *, count_all: bool) -> StudyResults:
        self._check_pipeline(results := StudyResults(self.source, count_all=count_all))
        return results

    def findings(self, rule: "Rule | None", count_all: bool | None) -> "FindingsUpdate":
        """findings.md as the data now have it. Nothing is written until its `save`."""
        from assay.study.findings.update import FindingsUpdate

        update = FindingsUpdate(self.source, rule=rule, count_all=count_all)
        self._check_pipeline(update.results)
        self._warn(update.shift_warnings())
        if any(shift.faults for shift in update.shifts) and not self._ignore_faults:
            raise AssayError("The spot-check failed, so nothing was written. Fix those runs, or add --ignore-faults.")
        return update

    def _check_pipeline(self, results: StudyResults) -> None:
        self._warn(results.input_warnings())
        if any(fault.ours for fault in results.all_faults) and not self._ignore_faults:
            raise AssayError("The measuring may be at fault, so nothing was written. To go on, add --ignore-faults.")
