"""`init` and `doctor`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from assay.cli.options import Common
from assay.errors import UsageError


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
    from assay.project.starter import initialise

    if common.prod:
        raise UsageError("--prod does not apply to init, which opens no database.")
    written = [str(path) for path in initialise(Path(), samples=samples, katas=katas)]
    common.output.say(
        f"Wrote {', '.join(dict.fromkeys(Path(path).parts[0] for path in written))}."
        if written
        else "This folder is a project already."
    )
    if katas:
        common.output.say("Next: assay study advance RQ-tdd-or-oneshot")
    elif not samples:
        common.output.say("Next: assay eval run QUESTIONS.csv --model sonnet --score exact --dry-run")
        common.output.say("  or: assay versus run PATH/TO/ESSAYS --model sonnet --dry-run")
    common.output.document({"root": str(Path.cwd()), "written": written})


def doctor(common: Common) -> int:
    """Check the settings, the database, the keys and the embedded model. Sends nothing."""
    from assay.project.doctor import examine

    checks = list(examine(prod=common.prod))
    healthy = all(check.state != "problem" for check in checks)
    common.output.table(["state", "check", "detail"], [(check.state, check.name, check.detail) for check in checks])
    common.output.document({"ok": healthy, "checks": checks})
    return 0 if healthy else 1
