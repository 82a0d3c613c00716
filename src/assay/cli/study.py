"""`assay study …`."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

from assay.cli.options import Common, Spending, refuse
from assay.cli.study_options import Counting, Detach, Rq, Rule, Shards

if TYPE_CHECKING:
    from assay.cli.study_phases import Phases


def validate(common: Common, rq: Rq) -> int:
    """Check a study's frontmatter, names and rules, and say how far along it is."""
    phases = _phases(common, rq)
    document = phases.validate()
    common.output.document(document)
    return 0 if document["valid"] else 2


def status(common: Common) -> None:
    """List every study, with its state as its runs and findings show it."""
    from assay.cli.study_phases import shelf_of
    from assay.study.standing import survey
    from assay.views.study import show_standings

    standings, broken = survey(shelf_of(common))
    show_standings(common.output, standings, broken)
    common.output.document({"studies": [*standings, *broken]})


def plan(
    common: Common,
    rq: Rq,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, and write no file.")] = False,
) -> None:
    """Work out the missing replicates, with their likely time and cost."""
    common.output.document(_phases(common, rq).plan(write=not dry_run))


def run(common: Common, spending: Spending, rq: Rq, shards: Shards = None, detach: Detach = False) -> int:
    """Run the missing replicates. To resume, run it again."""
    from assay.cli.study_running import run_batch

    exit_code, document = run_batch(common, _phases(common, rq).task, spending, shards, detach=detach)
    common.output.document(document)
    return exit_code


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
    from assay.cli.study_phases import shelf_of
    from assay.config import Project
    from assay.study.batch import Batch
    from assay.study.frontmatter import declared_id, read_study

    # Only its id is read, so that a slip in the README cannot keep a batch spending.
    folder = shelf_of(common).find(rq)[0]
    study_id = declared_id(folder / "README.md") or read_study(folder).id
    pid = Batch(Project.find(), study_id).stop()
    resume = f"Stopped process {pid}. To carry on: assay study run {study_id}"
    common.output.say(resume if pid else f"{study_id} has no batch running.")
    common.output.document({"id": study_id, "stopped": pid is not None, "pid": pid})


def reanalyze(
    common: Common,
    rq: Rq,
    force: Annotated[bool, Option("--force", help="Also the runs that today's analyser has measured.")] = False,
) -> int:
    """Measure a study's kata folders again, and keep the earlier values. It calls no model."""
    document = _phases(common, rq).reanalyze(force=force)
    common.output.document(document)
    return int(bool(document["failed"]))


def aggregate(common: Common, counting: Counting, rq: Rq) -> None:
    """Check the pipeline, then write runs.csv, summary.md and charts."""
    common.output.document(_phases(common, rq).aggregate(counting))


def findings(
    common: Common,
    counting: Counting,
    rq: Rq,
    rule: Rule = None,
    check: Annotated[bool, Option("--check", help="Write nothing, and exit with 2 if a table is stale.")] = False,
    remove: Annotated[
        list[str] | None, Option(metavar="F-x.y", help="Remove this contradicted finding. Repeatable.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Remove every contradicted finding.")] = False,
) -> int:
    """Bring findings.md up to date. Your own prose in it is kept."""
    phases = _phases(common, rq)
    if not check:
        common.output.document(phases.findings(rule, counting, remove=remove or (), remove_all=yes))
        return 0
    refuse({"--remove": remove, "--yes": yes, "--ignore-faults": counting.ignore_faults}, "does not apply to --check")
    document = phases.check(rule, count_all=counting.count_all)
    common.output.document(document)
    return 2 if document["stale"] else 0


def advance(
    common: Common,
    spending: Spending,
    counting: Counting,
    rq: Rq,
    shards: Shards = None,
    detach: Detach = False,
    rule: Rule = None,
) -> int:
    """Validate, plan, run, watch, aggregate and write findings, stopping at any error or open question."""
    from assay.cli.study_running import run_batch
    from assay.study.batch import Batch
    from assay.study.findings.document import Document

    phases, output = _phases(common, rq), common.output
    study = phases.task.study
    done: dict[str, object] = {}

    def ended(exit_code: int) -> int:
        output.document(done)
        return exit_code

    done["validate"] = validated = phases.validate()
    if not validated["valid"]:
        return ended(2)
    if Batch(phases.task.project, study.id).running:
        done["watch"] = phases.watch(follow=not (detach or spending.dry_run))
        if detach or spending.dry_run:
            return ended(0)
    if not study.closed:
        done["plan"] = planned = phases.plan(write=False)
        if planned["missing"] or spending.retry_failed:
            exit_code, done["run"] = run_batch(common, phases.task, spending, shards, detach=detach)
            if exit_code or detach or spending.dry_run:
                return ended(exit_code)
    if spending.dry_run:
        output.say("Dry run: nothing was written.")
        return ended(0)
    if counting.count_all is None:  # The summary must count the same runs as the findings.
        counting = replace(counting, count_all=Document.read(study.findings_file).counts_all)
    done["aggregate"] = phases.aggregate(counting)
    done["findings"] = phases.findings(rule, counting)
    return ended(0)


def _phases(common: Common, rq: str) -> "Phases":
    from assay.cli.study_phases import Phases

    return Phases(common, rq)


COMMANDS: dict[str, Callable[..., int | None]] = {
    command.__name__: command
    for command in (validate, status, plan, run, watch, stop, reanalyze, aggregate, findings, advance)
}
