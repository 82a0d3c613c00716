"""A batch as a command runs it: its plan and bill are printed, the user is asked, and signals stop it."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Any, TypeVar

import typer

from assay.cli.options import Common, Spending, is_interactive
from assay.engine.lab import Executor, Lab, Session
from assay.engine.planning.estimates import Estimate
from assay.engine.planning.plans import BatchResult
from assay.errors import INTERRUPTED, AssayError, CostGuardError
from assay.evals.batches import Batch, Stage, Stages, Work, agreed_cap
from assay.llm.models import Target
from assay.money import dollars
from assay.text import counted
from assay.views import addresses
from assay.views.batches import Progress, batch_document, show_plan, show_summary, summarise
from assay.views.output import Output

T = TypeVar("T")


@dataclass
class SpendResult:
    """How a command that spends came out: its runs, and what stopped it if anything did."""

    results: list[BatchResult] = field(default_factory=list)
    stopped_by: AssayError | None = None
    interrupted: bool = False
    batch: Batch | None = None

    def of(self, batch: Batch) -> "SpendResult":
        return replace(self, results=batch.results(), batch=batch)

    @property
    def exit_code(self) -> int:
        if self.interrupted:
            return INTERRUPTED
        return self.stopped_by.exit_code if self.stopped_by else int(any(result.failed for result in self.results))

    def explain(self, output: Output) -> None:
        if self.interrupted:
            output.warn("Interrupted. Run the same command again to carry on.")
        elif self.stopped_by:
            output.warn(str(self.stopped_by), "yellow" if isinstance(self.stopped_by, CostGuardError) else "red")

    def document(self) -> dict[str, Any]:
        reason = "Interrupted." if self.interrupted else self.stopped_by and str(self.stopped_by)
        planned = {"planned": self.batch.planned()} if self.batch else {}
        return batch_document(self.results) | planned | {"stopped_by": reason}


def spend(
    lab: Lab,
    common: Common,
    options: Spending,
    work: Sequence[Stage] | Work,
    on_start: Callable[[], None] = lambda: None,
    announce: Callable[[Batch], None] | None = None,
) -> SpendResult:
    """`on_start` is called once nothing stands in the way of running. `announce` replaces the usual `[plan]` lines."""
    output = common.output
    executor_for(lab, options)
    work = Stages(work) if isinstance(work, Sequence) else work
    batch = Batch(lab, work, limit=options.limit, retry_failed=options.retry_failed, batched=options.batch)
    (announce or partial(show_outlines, output, itemised=options.dry_run))(batch)
    if options.dry_run:
        output.say("Dry run: nothing was sent.")
        return SpendResult().of(batch)
    try:
        cap = guard(output, options, batch.estimate, batch.targets)
    except CostGuardError as refusal:
        output.warn(str(refusal))
        return SpendResult(stopped_by=refusal).of(batch)

    async def run(session: Session, progress: Progress) -> None:
        session.check(batch.targets)
        on_start()
        await batch.execute(session, partial(progress.following, session=session))

    try:
        _, outcome = in_session(lab, common, options, cap, run)
    finally:
        if batch.started:  # The bill comes after any report, and even if a later plan raises.
            common.context.call_on_close(partial(show_summary, output, summarise(batch.results())))
    outcome.explain(output)
    return outcome.of(batch)


def show_outlines(output: Output, batch: Batch, *, itemised: bool = False) -> None:
    for one in batch.outlines:
        show_plan(output, one.noun, one, itemised=itemised and one.itemised, at_most=one.at_most)
        if one.repeats:
            saved = counted(one.repeats, "run")
            output.say(f"[plan] Rows or candidates that repeat all count, but share a reply. That saves {saved}.")
    if sum(bool(one.todo) for one in batch.outlines) > 1 and batch.estimate.usd:
        output.say(f"[plan] estimate {dollars(batch.estimate.usd)} in all", "bold")


def in_session(
    lab: Lab, common: Common, options: Spending, cap: Decimal | None, work: Callable[[Session, Progress], Awaitable[T]]
) -> tuple[T, SpendResult]:
    """Do `work` under the cap, and stop it cleanly on a signal."""

    async def run() -> tuple[T, SpendResult]:
        progress = Progress(common.output, addresses.served_at(lab), debug=common.debug)
        async with lab.session(
            max_cost=cap, concurrency=options.concurrency, observer=progress, batch=options.batch, executor=executor
        ) as session:
            with stopping_on_signals(session, common.output):
                result = await work(session, progress)
            return result, SpendResult(stopped_by=session.stopped_by, interrupted=session.interrupted)

    executor = executor_for(lab, options)
    if options.ui and not addresses.served_at(lab):
        common.context.with_resource(_pages_served(lab, common))
    # Ray prints its news, such as a node's death, and so may a workflow. Neither may get into the JSON.
    with redirect_stdout(sys.stderr if common.json else sys.stdout):
        return asyncio.run(run())


def executor_for(lab: Lab, options: Spending) -> Executor | None:
    """None for this process. Raises if the project or the other flags rule the choice out."""
    if options.executor != "ray":
        return None
    from assay.cluster import Ray

    executor = Ray()
    executor.check(lab, batch=options.batch)
    return executor


def guard(output: Output, options: Spending, estimate: Estimate, targets: Sequence[Target]) -> Decimal | None:
    """The cap to run under. Raises if the user has not agreed to the likely cost."""
    cap = None if options.max_cost is None else Decimal(str(options.max_cost))
    if options.yes:
        return cap
    confirm = partial(typer.confirm, err=True) if is_interactive() else None
    agreed = agreed_cap(estimate, targets, cap, confirm=confirm, advice="Add --yes or --max-cost USD.")
    if agreed != cap:
        output.say(
            f"[note] With no estimate to go by, this stops at {dollars(agreed)}. --max-cost or --yes changes that."
        )
    return agreed


@contextmanager
def _pages_served(lab: Lab, common: Common) -> Iterator[None]:
    """For the rest of the command and, if someone is at the terminal, until they have finished looking."""
    from assay.web.serving import serving

    with serving(lab, prod=common.prod) as served:
        common.output.say(f"[note] Serving {served.sign_in_url}")
        yield
        if is_interactive() and not common.json:
            common.output.finish()
            common.output.say(f"Still serving {served.url}. Ctrl-C ends it.", "dim")
            served.wait()


_UNATTENDED_GRACE_SECONDS = 8
_HANG_UP = getattr(signal, "SIGHUP", None) or getattr(signal, "SIGBREAK", signal.SIGTERM)


@contextmanager
def stopping_on_signals(session: Session, output: Output) -> Iterator[None]:
    """The first signal lets paid requests land, since they cost the same either way. The second does not."""
    loop = asyncio.get_running_loop()

    def stop(number: int) -> None:
        hung_up = number == _HANG_UP  # Closing a terminal can send several, and nobody is waiting.
        if session.interrupted and not hung_up:
            session.abandon()
        elif (in_flight := session.interrupt()) and not hung_up:
            output.warn(
                f"Stopping. Waiting for {counted(in_flight, 'paid request')} in flight; Ctrl-C again abandons them."
            )
            if not sys.stderr.isatty():
                loop.call_later(_UNATTENDED_GRACE_SECONDS, session.abandon)

    def on_signal(number: int, _frame: object) -> None:
        session.lab.database.time_limit.shorten()  # Here, as the loop itself may be waiting for the database.
        loop.call_soon_threadsafe(stop, number)

    previous = {}
    with suppress(ValueError):  # Only the main thread can take signals.
        for number in {signal.SIGINT, signal.SIGTERM, _HANG_UP}:
            if number != _HANG_UP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                previous[number] = signal.signal(number, on_signal)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
