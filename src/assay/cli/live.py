"""`live-check`."""

from dataclasses import replace

from assay.cli.options import Common, Spending
from assay.cli.versus_options import Models

_CAP_FOR_EACH_MODEL = 0.5


def live_check(common: Common, spending: Spending, models: Models) -> int:
    """Send seven small requests to a real model, for a few cents, and report what works."""
    from assay.cli.batches import spend
    from assay.engine.stages import Stage
    from assay.llm.models import Model
    from assay.money import total
    from assay.project.live import check_job, results_of, worst_request
    from assay.validation import explained

    lab, output = common.open_lab(), common.output
    with explained("--model"):
        jobs = [check_job(Model(name)) for name in dict.fromkeys(models)]
    room = total(map(worst_request, lab.plan(jobs).targets))
    if spending.max_cost is None and room is not None:
        spending = replace(spending, max_cost=round(_CAP_FOR_EACH_MODEL * len(jobs) + 2 * float(room), 2))
    outcome = spend(lab, common, spending, [Stage("check", lambda: jobs)])
    done = [run for result in outcome.results for run in result.runs if run.settled]
    checks = [
        {"model": run.label.rpartition(" ")[0], **result.model_dump()}
        for run in done
        for result in results_of(lab, run.id)
    ]
    if checks:
        columns = ["model", "state", "name", "detail"]
        output.table(["model", "state", "check", "detail"], ([check[key] for key in columns] for check in checks))
    output.document(outcome.document() | {"checks": checks})
    return outcome.exit_code or int(any(check["state"] == "problem" for check in checks))
