"""`assay study …`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from assay.cli.options import Common, Spending, refuse

if TYPE_CHECKING:
    from assay.cli.study_phases import StudyCommands

Rq = Annotated[str, Argument(metavar="RQ", help="A study's id, or its folder.")]
Shards = Annotated[int | None, Option(min=1, metavar="N", help="Runs at once. By default 5.")]
Detach = Annotated[bool, Option("--detach", help="Run in the background, and return once work has begun.")]
Rule = Annotated[
    Literal["corrected", "one-sigma"] | None,
    Option(help="What a finding needs: 1σ and a corrected test (the default), or 1σ alone. The file remembers it."),
]
CountAll = Annotated[
    bool | None,
    Option("--count-all/--no-count-all", help="Count every matched run, broken ones too, with its stored values."),
]
IgnoreFaults = Annotated[
    bool, Option("--ignore-faults", help="Go on in spite of suspected faults in the measuring pipeline.")
]


def validate(common: Common, rq: Rq) -> int:
    """Check a study's frontmatter, names and rules, and say how far along it is."""
    phases = _phases(common, rq)
    return phases.finish(phases.validate())


def status(common: Common) -> None:
    """List every study, with its state as its runs and findings show it."""
    from assay.config import Project
    from assay.study.folders import StudyFolders
    from assay.views.study import statuses_page

    statuses, invalid = StudyFolders(Project.find(), common.open_lab).statuses()
    common.show(statuses_page(statuses, invalid), {"studies": [*statuses, *invalid]})


def plan(
    common: Common,
    rq: Rq,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, and write no file.")] = False,
) -> None:
    """Work out the missing replicates, with their likely time and cost."""
    common.output.document(_phases(common, rq).plan(write=not dry_run))


def run(common: Common, spending: Spending, rq: Rq, shards: Shards = None, detach: Detach = False) -> int:
    """Run the missing replicates. To resume, run it again."""
    phases = _phases(common, rq)
    return phases.finish(phases.run(spending, shards, detach=detach))


def watch(
    common: Common,
    rq: Rq,
    follow: Annotated[
        bool | None, Option("--follow/--once", help="Go on until the batch ends. The default in a terminal.")
    ] = None,
) -> None:
    """Show a batch's progress, and what its finished runs say so far."""
    follow = sys.stdout.isatty() and not common.json if follow is None else follow
    common.output.document(_phases(common, rq).watch(follow=follow))


def stop(common: Common, rq: Rq) -> None:
    """Stop a study's batch. Nothing that is paid for is lost."""
    from assay.config import Project
    from assay.study.batch import BatchLock
    from assay.study.folders import StudyFolders
    from assay.study.frontmatter import declared_id, read_study

    # Only its id is read, so that a slip in the README cannot keep a batch spending.
    folder = StudyFolders(project := Project.find(), common.open_lab).find(rq)[0]
    study_id = declared_id(folder / "README.md") or read_study(folder).id
    pid = BatchLock(project, study_id).stop()
    resume = f"Stopped process {pid}. To carry on: assay study run {study_id}"
    common.output.say(resume if pid else f"{study_id} has no batch running.")
    common.output.document({"id": study_id, "stopped": pid is not None, "pid": pid})


def reanalyze(
    common: Common,
    rq: Rq,
    force: Annotated[bool, Option("--force", help="Also the runs that today's analyser has measured.")] = False,
) -> int:
    """Measure a study's kata folders again, and keep the earlier values. It calls no model."""
    phases = _phases(common, rq)
    return phases.finish(phases.reanalyze(force=force))


def aggregate(common: Common, rq: Rq, count_all: CountAll = None, ignore_faults: IgnoreFaults = False) -> None:
    """Check the pipeline, then write runs.csv, summary.md and charts."""
    common.output.document(_phases(common, rq, ignore_faults).aggregate(count_all=bool(count_all)))


def findings(
    common: Common,
    rq: Rq,
    rule: Rule = None,
    check: Annotated[bool, Option("--check", help="Write nothing, and exit with 2 if a table is stale.")] = False,
    remove: Annotated[
        list[str] | None, Option(metavar="F-x.y", help="Remove this contradicted finding. Repeatable.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Remove every contradicted finding.")] = False,
    count_all: CountAll = None,
    ignore_faults: IgnoreFaults = False,
) -> int:
    """Bring findings.md up to date. Your own prose in it is kept."""
    phases = _phases(common, rq, ignore_faults)
    if not check:
        return phases.finish(phases.findings(rule, count_all, remove=remove or (), remove_all=yes))
    refuse({"--remove": remove, "--yes": yes, "--ignore-faults": ignore_faults}, "does not apply to --check")
    return phases.finish(phases.check(rule, count_all))


def advance(
    common: Common,
    spending: Spending,
    rq: Rq,
    shards: Shards = None,
    detach: Detach = False,
    rule: Rule = None,
    count_all: CountAll = None,
    ignore_faults: IgnoreFaults = False,
) -> int:
    """Validate, plan, run, watch, aggregate and write findings, stopping at any error or open question."""
    phases = _phases(common, rq, ignore_faults)
    return phases.finish(dict(phases.advance(spending, shards, rule, count_all, detach=detach)))


def _phases(common: Common, rq: str, ignore_faults: bool = False) -> "StudyCommands":
    from assay.cli.study_phases import StudyCommands

    return StudyCommands(common, rq, ignore_faults=ignore_faults)


COMMANDS: dict[str, Callable[..., int | None]] = {
    command.__name__: command
    for command in (validate, status, plan, run, watch, stop, reanalyze, aggregate, findings, advance)
}
