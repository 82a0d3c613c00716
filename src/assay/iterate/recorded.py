"""The recorded runs that an iterate examines in place of fresh ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from sqlalchemy import exists, select

from assay.engine.journal.runs import Status
from assay.engine.journal.tables import configs, exchanges, runs
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.iterate.collecting import FRESH
from assay.iterate.results import WORKFLOW
from assay.iterate.scoring import original_in
from assay.iterate.specimens import Specimen
from assay.iterate.workflow import Iterate
from assay.versus import essays

Scope = Literal["completion", "judge", "both"]

_TASKS: dict[Scope, set[str]] = {
    "completion": {"completion"},
    "judge": {"judgment"},
    "both": {"completion", "judgment"},
}


def runs_named(lab: Lab, run_ids: Sequence[str], scope: Scope) -> list[Specimen]:
    found = {}
    for given in run_ids:
        trace = lab.trace(lab.trace(given).run.id)
        while trace.run.parent_id:
            trace = lab.trace(trace.run.parent_id)
        specimen = Specimen(trace)
        if not (trace.exchanges or trace.run.error):
            raise UsageError(f"Run {trace.run.id[:8]} made no request, so there is nothing to examine.")
        if not {"completion": specimen.opening, "judge": specimen.pair, "both": True}[scope]:
            raise UsageError(f"Run {trace.run.id[:8]} is outside --scope {scope}.")
        found[specimen.id] = specimen
    return list(found.values())


def check_flags(found: Sequence[Specimen], settings: Iterate, dimension: str | None, gold: str | Path | None) -> None:
    if gold and not any(one.pair for one in found):
        raise UsageError("--gold is a yardstick for judges, and none of these runs is a judge's.")
    if any(one.opening for one in found):
        return
    if settings.judge_model:
        raise UsageError("--judge-model judges the writers, and none of these runs is a writer's.")
    if dimension and not any(one.pair and one.dimension in {None, dimension} for one in found):
        raise UsageError(f"--dimension does not apply: none of these runs is a writer's, or judges {dimension}.")


def newest_runs(
    lab: Lab, scope: Scope, essay_ids: Sequence[str], workspace: str | None, dimension: str | None
) -> list[Specimen]:
    """One for each workflow and dimension. An iterate's own trials are passed over, or resuming would find new runs."""
    wanted = {essay.id for essay in essays.choose(lab, essay_ids, include_stale=True)}
    query = (
        select(runs.c.id, runs.c.subject, runs.c.origin, runs.c.workspace, configs.c.workflow)
        .join_from(runs, configs)
        .where(runs.c.task.in_(_TASKS[scope]), runs.c.branch_call_id.is_(None))
        .where(runs.c.status.in_([Status.DONE, Status.FAILED]))
        .where(exists().where(exchanges.c.root_id == runs.c.id, exchanges.c.outcome != "error"))
        .order_by(runs.c.created_at)
    )
    with lab.database.read() as connection:
        # A judgment against the original wins over any other, as only there can a fork be scored.
        rows = sorted(connection.execute(query), key=lambda row: bool(original_in(row.subject)))
        newest = {
            (row.workflow, row.subject.get("dimension")): row.id
            for row in rows
            if row.subject["essay_id"] in wanted
            and (not dimension or row.subject.get("dimension") in {None, dimension})
            and (not workspace or row.workspace in {None, workspace})
            and (WORKFLOW not in row.origin or row.origin["step"].startswith(FRESH))
        }
    if not newest:
        raise UsageError("There are no runs in that scope to reuse. Leave out --reuse, and fresh ones are made.")
    return [Specimen.load(lab, run_id) for run_id in newest.values()]
