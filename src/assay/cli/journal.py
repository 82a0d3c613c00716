"""`runs`, `trace` and `resume`."""

from typing import Annotated, Literal

from typer import Argument, Option

from assay.cli.options import Common, Spending


def runs(
    common: Common,
    status: Annotated[
        Literal["running", "done", "failed", "stopped", "interrupted"] | None, Option(help="Only runs in this state.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="How many. By default 30, or all with --json.")
    ] = None,
) -> None:
    """List runs, newest first."""
    from assay.cli.views.traces import show_runs

    show_runs(common.output, common.open_lab().runs(status=status, limit=limit or (None if common.json else 30)))


def trace(
    common: Common,
    run_or_exchange: Annotated[str, Argument(help="An id, or its first 8 characters.")],
    brief: Annotated[
        bool, Option("--brief", help="Only the table of steps, without the text of each exchange.")
    ] = False,
    raw: Annotated[bool, Option("--raw", help="The request and response bodies as JSON, exactly as stored.")] = False,
) -> None:
    """Show a run's exchanges verbatim, with the cost of each step."""
    from assay.cli.views.traces import show_trace
    from assay.errors import UsageError

    if brief and raw:
        raise UsageError("--brief leaves out the bodies that --raw asks for. Give one of them.")
    show_trace(common.output, common.open_lab().trace(run_or_exchange), brief=brief, raw=raw)


def resume(
    common: Common, spending: Spending, run: Annotated[str, Argument(help="An id, or its first 8 characters.")]
) -> int:
    """Carry a run on from where it stopped. What it has paid for is not paid for again."""
    from assay.cli.batches import Stage, spend

    lab = common.open_lab()
    before = lab.trace(run)
    job = lab.job_of(run)
    if lab.identify(job.workflow, job.snapshot).hash != before.config.hash and before.run.parent_id is None:
        common.output.say(
            "[note] Its code or model settings have changed, so this is a new run. Unchanged steps are reused."
        )
    outcome = spend(lab, common, spending, [Stage("run", lambda: [job])])
    common.output.document(outcome.document())
    return outcome.exit_code
