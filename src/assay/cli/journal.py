"""`runs`, `trace` and `resume`."""

import json
from typing import Annotated, Literal

from typer import Argument, Option

from assay.cli.options import Common, Spending
from assay.errors import UsageError


def runs(
    common: Common,
    status: Annotated[
        Literal["running", "done", "failed", "stopped", "interrupted"] | None, Option(help="Only runs in this state.")
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="How many. By default 30, or all with --json.")
    ] = None,
    diagnose: Annotated[
        bool, Option("--diagnose", help="Run the detectors on the newest 30, or --limit, and list the worst first.")
    ] = False,
) -> None:
    """List runs, newest first."""
    from assay.views.traces import runs_page, summary_document

    lab = common.open_lab()
    recent = lab.runs(status=status, limit=limit or (None if common.json and not diagnose else 30))
    if not (diagnose and recent):
        common.show(runs_page(recent, status), list(map(summary_document, recent)))
        return
    from assay.iterate.detectors import worst_first
    from assay.views.iterate import show_diagnoses

    show_diagnoses(common.output, worst_first(lab, (one.run.id for one in recent)))


def trace(
    common: Common,
    run_or_exchange: Annotated[str, Argument(help="An id, or its first 8 characters.")],
    brief: Annotated[
        bool, Option("--brief", help="Only the table of steps, without the text of each exchange.")
    ] = False,
    raw: Annotated[bool, Option("--raw", help="The request and response bodies as JSON, exactly as stored.")] = False,
    other: Annotated[str | None, Argument(metavar="[OTHER]", help="With --diff: the run to compare with.")] = None,
    diff: Annotated[
        bool, Option("--diff", help="Set two runs side by side: a branch and its parent, or this and OTHER.")
    ] = False,
    diagnose: Annotated[bool, Option("--diagnose", help="Only what the detectors find wrong. It is free.")] = False,
    form: Annotated[
        Literal["atif", "otlp"] | None, Option("--format", help="Print it as JSON in one of these standard forms.")
    ] = None,
) -> None:
    """Show a run's exchanges verbatim, with the cost of each step."""
    from assay.forks.records import offshoots_of
    from assay.views.differences import comparison_document, show_side_by_side, two_runs
    from assay.views.traces import trace_document, trace_page

    given = {"--format": form, "--diagnose": diagnose, "--raw": raw, "--brief": brief, "--diff": diff}
    modes = [flag for flag, value in given.items() if value]
    if len(modes) > 1 and modes != ["--brief", "--diff"]:
        raise UsageError(f"{modes[0]} does not apply with {modes[1]}.")
    if other and not diff:
        raise UsageError("A second run needs --diff.")
    lab = common.open_lab()
    if form:
        from assay.views.trace_formats import TRACE_FORMATS

        document = TRACE_FORMATS[form](lab.trace(run_or_exchange))
        common.output.document(document)
        if not common.json:
            common.output.data(json.dumps(document, indent=2) + "\n")
    elif diagnose:
        from assay.iterate import detectors
        from assay.views.iterate import show_diagnosis

        show_diagnosis(common.output, detectors.diagnose(lab, run_or_exchange))
    elif diff and common.json:
        common.output.document(comparison_document(*two_runs(lab, run_or_exchange, other)))
    elif diff:
        show_side_by_side(common.output, *two_runs(lab, run_or_exchange, other), brief=brief)
    elif common.json:
        common.output.document(trace_document(lab.trace(run_or_exchange), brief=brief))
    else:
        found = lab.trace(run_or_exchange)
        common.show(trace_page(found, offshoots_of(lab, found), brief=brief, raw=raw))


def resume(
    common: Common, spending: Spending, run: Annotated[str, Argument(help="An id, or its first 8 characters.")]
) -> int:
    """Carry a run on from where it stopped. What it has paid for is not paid for again."""
    from assay.cli.batches import spend
    from assay.cli.iterate import run_iterate, show_punch_list
    from assay.engine.planning.reruns import keeps_its_result
    from assay.evals.batches import Stage
    from assay.iterate.planning import Iteration

    lab, output = common.open_lab(), common.output
    before, job = lab.trace(run), lab.job_of(run)
    while before.run.parent_id:  # A part of a run is resumed with the whole.
        before = lab.trace(before.run.parent_id)
    today, is_an_iterate = lab.identify(job.workflow, job.snapshot), isinstance(job.workflow, Iteration)
    if is_an_iterate and spending.limit is not None:
        raise UsageError("--limit does not apply: an iterate's samples were chosen when it began.")
    stages = [Stage("run", lambda: [job])]
    if today.hash != before.config.hash and keeps_its_result(before, today, retry_failed=spending.retry_failed):
        output.say(f"[note] Run {before.run.id[:8]} is done, and is not made again under today's code.")
        stages = []
    elif today.hash != before.config.hash:
        output.say("[note] Its code or model settings have changed, so this is a new run. Unchanged steps are reused.")
    if is_an_iterate and stages:
        return run_iterate(lab, common, spending, job)
    outcome = spend(lab, common, spending, stages)
    if is_an_iterate:
        show_punch_list(lab, common, before.run.id, outcome)
    else:
        output.document(outcome.document())
    return outcome.exit_code
