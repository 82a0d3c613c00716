"""`record`."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from assay.cli.options import Common, Spending, refuse


def record(
    common: Common,
    spending: Spending,
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program, and its arguments.")],
    model: Annotated[str | None, Option(metavar="M", help="Answer every request with this model.")] = None,
) -> int:
    """Run any program that honours the usual base-URL variables, and make its model calls a traced run."""
    from assay.cli.batches import spend
    from assay.evals.batches import Stage
    from assay.gateway.recording import Record
    from assay.llm.models import Model
    from assay.validation import explained

    given = {"--limit": spending.limit is not None, "--retry-failed": spending.retry_failed, "--batch": spending.batch}
    given["--executor"] = spending.executor == "ray"
    refuse(given, "does not apply to a program, which runs once, here, and waits for each reply")
    lab = common.open_lab()
    with explained("--model"):
        job = Record.job(lab, command, Model(model) if model else None, stdout_is_taken=common.json)
    assert isinstance(job.workflow, Record)
    # The program would spend the same without assay, so the lack of an estimate is no reason to cap it.
    spending = replace(spending, yes=spending.yes or lab.plan([job]).estimate_usd is None)
    common.output.shared = True
    outcome = spend(lab, common, spending, [Stage("recording", lambda: [job])])
    common.output.document(outcome.document() | {"exit_code": job.workflow.exit_code})
    return outcome.exit_code
