"""`init`, `doctor` and `live-check`: setting a project up, and checking that it works."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from assay.cli.options import Common, Spending
from assay.cli.versus_options import Models
from assay.errors import UsageError
from assay.views.output import Output

_FIRST_EVAL = (
    "assay eval run tickets/tickets.csv --model local@temperature=0 "
    "--prompt tickets/plain.md --prompt tickets/examples.md --score exact"
)
_TRY_THE_SAMPLES = "To add data to try it on: assay init --samples"


def init(
    common: Common,
    samples: Annotated[
        bool, Option("--samples", help="Add a model-written eval and essays, and variants to edit.")
    ] = False,
    katas: Annotated[
        bool, Option("--katas", help="Add three katas, workflows for coding agents, and a study of them.")
    ] = False,
) -> None:
    """Make this folder a project. No file is overwritten."""
    from assay.llm.local import weights
    from assay.project.starter import initialise

    if common.prod:
        raise UsageError("--prod does not apply to init, which opens no database.")
    written = [str(path) for path in initialise(Path(), samples=samples, katas=katas)]
    names = dict.fromkeys(Path(path).parts[0] for path in written)
    common.output.say(f"Wrote {', '.join(names)}." if names else "This folder is a project already.")
    if katas:
        common.output.suggest("Next: assay study advance RQ-tdd-or-oneshot")
    elif samples:
        installing = "" if weights.is_installed() else f"{weights.HOW_TO_INSTALL}\n"
        common.output.next_step = f"{installing}To compare two prompts, with no key: {_FIRST_EVAL}"
    elif common.output.is_terminal:
        common.output.next_step = _TRY_THE_SAMPLES
    else:
        common.output.say("Next: assay eval run QUESTIONS.csv --model sonnet --score exact --dry-run")
        common.output.say("  or: assay versus run PATH/TO/ESSAYS --model sonnet --dry-run")
    common.output.document({"root": str(Path.cwd()), "written": written})


def doctor(common: Common) -> int:
    """Check the settings, the database, the keys and the embedded model. Sends nothing."""
    from assay.config import Project
    from assay.evals import definitions
    from assay.project.doctor import examine

    checks = list(examine(prod=common.prod))
    problems = [check.name for check in checks if check.state == "problem"]
    common.output.table(["state", "check", "detail"], [(check.state, check.name, check.detail) for check in checks])
    _conclude(common.output, problems)
    if problems:
        common.output.next_step = "Mend that, then: assay doctor"
    else:
        has_evals = definitions.names(Project.find())
        common.output.next_step = "To see your evals: assay eval list" if has_evals else _TRY_THE_SAMPLES
    common.output.document({"ok": not problems, "checks": checks})
    return int(bool(problems))


def _conclude(output: Output, problems: Sequence[str]) -> None:
    answer = f"There is a problem with: {', '.join(problems)}." if problems else "No check found a problem."
    output.show_answer = partial(output.say, f"\n{answer}", "bold")


def live_check(common: Common, spending: Spending, models: Models) -> int:
    """Send seven small requests to a real model, for a few cents, and report what works."""
    from assay.cli.batches import spend
    from assay.evals.batches import Stage
    from assay.llm.models import Model
    from assay.project.live import check_job, default_cap, results_of
    from assay.validation import explained

    lab, output = common.open_lab(), common.output
    with explained("--model"):
        jobs = [check_job(Model(name)) for name in dict.fromkeys(models)]
    if spending.max_cost is None:
        spending = replace(spending, max_cost=default_cap(lab, jobs))
    outcome = spend(lab, common, spending, [Stage("check", lambda: jobs)])
    checks = list(results_of(lab, jobs))
    problems = [f"{check['name']} on {check['model']}" for check in checks if check["state"] == "problem"]
    if checks:
        _conclude(output, problems)
        columns = ["model", "state", "name", "detail"]
        output.table(["model", "state", "check", "detail"], ([check[key] for key in columns] for check in checks))
    output.document(outcome.document() | {"checks": checks})
    return outcome.exit_code or int(bool(problems))
