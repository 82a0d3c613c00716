"""A batch's plan, its progress and its bill."""

import sys
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from assay.engine.journal.runs import RunInfo, Status
from assay.engine.lab import Observer, Session
from assay.engine.planning.plans import BatchResult, Plan
from assay.engine.spending.spend import Spend
from assay.errors import AssayError
from assay.evals.batches import Outline
from assay.money import dollars, total
from assay.text import counted
from assay.views import addresses
from assay.views.bills import Tally, bill_document, show_bill
from assay.views.output import Output

_MOST_RUNS_LISTED = 20


def show_plan(
    output: Output, noun: str, plan: Plan | Outline, *, itemised: bool, at_most: bool, heading: str = ""
) -> None:
    parts = [f"{'at most ' if at_most else ''}{counted(len(plan.todo), noun)} to do"]
    if plan.skipped:
        parts.append(f"{len(plan.skipped):,} already done")
    if plan.held_back:
        parts.append(f"{plan.held_back:,} more beyond --limit")
    output.say(f"[plan] {heading}{', '.join(parts)}" + (f"; {_estimate(plan)}" if plan.todo else ""), "bold")
    for reason, count in plan.reasons.items():
        output.say(f"[plan] {counted(count, 'run was', 'runs were')} done before, but {reason}", "yellow")
    for planned in plan.todo if itemised else ():
        output.say(f"  {planned.label}")


class Progress(Observer):
    """A line for each run and, in a terminal, a bar. There, large batches and sub-runs show each error once."""

    def __init__(self, output: Output, served_at: str | None, *, debug: bool) -> None:
        self._pages = served_at or addresses.USUAL
        self._knows_how_to_open = served_at is not None
        self._output = output
        self._debug = debug
        self._ended = self._total = 0
        self._quiet = False
        self._errors = Counter[str]()

    @contextmanager
    def errand(self, name: str, plan: Plan, session: Session) -> Iterator[None]:
        outer = self._ended, self._total
        if plan.todo and not self._output.is_terminal:
            show_plan(self._output, "run", plan, itemised=False, at_most=False, heading=f"{name}: ")
        try:
            with self.following("run", plan, session, step=name):
                yield
        finally:
            self._ended, self._total = outer

    @contextmanager
    def following(
        self, noun: str, plan: Plan | Outline, session: Session, *, bar: bool = True, step: str = ""
    ) -> Iterator[None]:
        """Shows a bar for as long as it is open. `step` names the step that these are sub-runs of."""
        self._ended, self._total = 0, len(plan.todo)
        # A download draws a bar of its own.
        downloads = any(t.provider.weights and not t.provider.weights.path.exists() for t in plan.targets)
        if not (bar and plan.todo and sys.stderr.isatty()) or downloads or self._output.shared:
            yield
            return
        from assay.views.progress_bar import progress_bar

        outer = self._quiet
        self._quiet = self._output.is_terminal and (bool(step) or self._total > _MOST_RUNS_LISTED)
        try:
            with progress_bar(step or f"{noun}s", self._total, lambda: (self._ended, session.dispatcher.spend.cost)):
                yield
        finally:
            self._quiet = outer

    def run_started(self, run_id: str, label: str) -> None:
        if self._quiet:
            return
        self._output.say(f"[run] {self._pages}/runs/{run_id}", "dim")
        if not self._knows_how_to_open:
            self._knows_how_to_open = True
            self._output.say("      To open that, start `assay ui`, or add --ui next time.", "dim")

    def run_ended(self, run: RunInfo, failure: BaseException | None) -> None:
        self._ended += run.status in {Status.DONE, Status.FAILED}
        if run.status is Status.DONE and (run.flaws or not self._quiet):
            flaws = f" (went on after {counted(run.flaws, 'bad step')})" if run.flaws else ""
            trace = run.id[:8] if self._output.is_terminal else f"{self._pages}/runs/{run.id}"
            self._output.say(f"[done {self._ended}/{self._total}] {run.label} trace={trace}{flaws}")
        elif run.status is Status.FAILED:
            self._show_error(run, failure)

    def _show_error(self, run: RunInfo, failure: BaseException | None) -> None:
        error = " ".join((run.error or "").split())
        self._errors[error] += 1
        if not self._quiet or self._errors[error] == 1:
            self._output.say(f"[err ] {run.label}: {error}", "red")
            if self._debug and failure and not isinstance(failure, AssayError):
                self._output.warn("".join(traceback.format_exception(failure)), None)
        elif self._errors[error] == 2:
            self.notice("More runs fail in the same way. `assay runs --status failed` lists them.")

    def notice(self, message: str) -> None:
        self._output.say(f"[note] {message}", "yellow")


class BatchSummary(NamedTuple):
    """What ends a command. It keeps no runs, as a large report needs their memory."""

    n_flawed: int
    example_id: str | None
    """A run that is worth reading, of those that the command made or that have a bad reply."""
    skipped_id: str | None
    tally: Tally
    spend: Spend


def summarise(results: Sequence[BatchResult]) -> BatchSummary:
    runs = [run for result in results for run in result.runs]
    skipped = [run for result in results for run in result.skipped]
    flawed = [run for run in runs + skipped if run.flaws and run.settled]
    example_id = next((run.id for run in [*flawed, *runs] if run.status is not Status.PLANNED), None)
    done, failed = sum(result.done for result in results), sum(result.failed for result in results)
    counts = Tally(done=done, failed=failed, left=len(runs) - done - failed, skipped=len(skipped))
    return BatchSummary(len(flawed), example_id, skipped[0].id if skipped else None, counts, _spend_of(results))


def show_summary(output: Output, summary: BatchSummary) -> None:
    if output.is_terminal:
        output.say()
    if summary.n_flawed:
        output.say(f"{counted(summary.n_flawed, 'run')} had a bad reply. Those stand; --retry-failed asks again.")
    run_id = summary.example_id or (summary.skipped_id if output.is_terminal else None)
    if run_id and not (output.is_terminal and output.next_step):
        output.suggest(f"To read a run: assay trace {run_id[:8]}")
    show_bill(output, summary.tally, summary.spend)


def _spend_of(results: Sequence[BatchResult]) -> Spend:
    """What they paid, with the runs that earlier commands did as a saving by reuse."""
    spend = sum((result.spend for result in results), Spend())
    for run in (run for result in results for run in result.skipped):
        spend.add_saving("reuse", run.full_cost)
    return spend


def batch_document(results: Sequence[BatchResult]) -> dict[str, Any]:
    def entry(run: RunInfo, skipped: bool) -> dict[str, Any]:
        fields = ("id", "status", "source_id", "label", "outcome", "error")
        return {name: getattr(run, name) for name in fields} | {"skipped": skipped}

    return {
        "planned": sum(len(result.plan.todo) for result in results),
        "skipped": sum(len(result.skipped) for result in results),
        "done": sum(result.done for result in results),
        "failed": sum(result.failed for result in results),
        **bill_document(_spend_of(results)),
        "estimate_usd": total(result.plan.estimate_usd for result in results),
        "runs": [entry(run, False) for result in results for run in result.runs]
        + [entry(run, True) for result in results for run in result.skipped],
    }


def _estimate(plan: Plan | Outline) -> str:
    if unpriced := [target.name for target in plan.targets if target.price is None]:
        return f"no estimate, as the price of {', '.join(unpriced)} is unknown"
    if plan.estimate_usd is None:
        return "no estimate until this workflow has run once"
    basis = f"from {counted(plan.estimate.past_runs, 'past run')}" if plan.estimate.past_runs else "from list prices"
    return f"estimate {dollars(plan.estimate_usd)}" + (f", {basis}" if plan.estimate_usd else "")
