"""Reading a writer's or a judge's run, and choosing the recorded runs that an iterate examines."""

import re
from collections.abc import Sequence
from typing import Literal

from sqlalchemy import exists, select

from assay.engine.journal.runs import Status
from assay.engine.journal.tables import configs, exchanges, runs
from assay.engine.journal.traces import Exchange
from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.iterate.traces import CandidateRole, TracedRun
from assay.llm.messages import Json
from assay.versus import essays, records
from assay.versus.essays import Opening
from assay.versus.judges.judge import BlindPair, Choice

Scope = Literal["completion", "judge", "both"]

WRITERS = CandidateRole(0, "writers", "write", "win_rate", 10)
JUDGES = CandidateRole(1, "judges", "judge", "accuracy_gain", 10)
CLOSER = "closer"
SHARED_WITH_RESEARCH = "it is inside an orchestrator that research questions share"

_TASKS = {"completion": ["completion"], "judge": ["judgment"], "both": ["completion", "judgment"]}
# Where a step's name is not the word that its knobs start with.
_STAGES = {
    "draft": "drafter",
    "edit": "editor",
    "plan": "planner",
    "scout": "scout_pass",
    "select": "selector",
    "facts": "fact_fetch",
    "pick": "verdict",
}


def stage_of(step: str) -> str:
    """`critic` for `round-2/critic-1`."""
    parts = step.split("/")
    name = re.sub(r"-\d+$", "", parts[-1])
    return CLOSER if CLOSER in parts else _STAGES.get(name, name)


def is_research(step: str) -> bool:
    """Whether the step is inside an orchestrator, which research questions share with versus."""
    return "research" in step.split("/")


def at_stage(traced: TracedRun, stage: str) -> list[Exchange]:
    """A closer may first look around, under other instructions than those that its knob sets. That is left out."""
    found = [one for step, one in traced.steps.items() if stage_of(step) == stage and not is_research(step)]
    return [one for one in found if traced.request(one).system == traced.request(found[-1]).system]


def opening_of(traced: TracedRun) -> Opening | None:
    """What it was given, if it is a writer."""
    given = traced.trace.input
    return Opening(**given) if isinstance(given, dict) and given.keys() == Opening.model_fields.keys() else None


def pair_of(traced: TracedRun) -> BlindPair | None:
    """What it was given, if it is a judge."""
    given = traced.trace.input
    return BlindPair(**given) if isinstance(given, dict) and given.keys() == BlindPair.model_fields.keys() else None


def original_in(subject: Json) -> Choice | None:
    """Which side of a judgment is the held-out text, if either is."""
    a, b = (side["replicate"] == 0 for side in subject.get("sides") or [{"replicate": None}] * 2)
    return "1" if a else "2" if b else None


def stored_judgments(lab: Lab, writers: Sequence[TracedRun], dimension: str) -> dict[str, str]:
    """The first judgment of each run's text. Those on the dimension are preferred, then those against the original."""
    with lab.database.read() as connection:
        judgments = [one for one in records.judgments(connection) if any(verdict.label for verdict in one.verdicts)]
    judgments.sort(key=lambda one: (one.dimension != dimension, bool(one.first.replicate and one.second.replicate)))
    first = {side.text_hash: one.run_id for one in reversed(judgments) for side in (one.first, one.second)}
    texts = {one.id: records.text_hash(one.trace.output) for one in writers if opening_of(one)}
    return {run_id: first[text] for run_id, text in texts.items() if text in first}


def runs_named(lab: Lab, run_ids: Sequence[str], scope: Scope) -> list[TracedRun]:
    found = {}
    for given in run_ids:
        trace = lab.trace(lab.trace(given).run.id)
        while trace.run.parent_id:
            trace = lab.trace(trace.run.parent_id)
        found[trace.run.id] = traced = TracedRun(trace)
        if not (trace.exchanges or trace.run.error):
            raise UsageError(f"Run {trace.run.id[:8]} made no request, so there is nothing to examine.")
        if not {"completion": opening_of(traced), "judge": pair_of(traced), "both": True}[scope]:
            raise UsageError(f"Run {trace.run.id[:8]} is outside --scope {scope}.")
    return list(found.values())


def newest_runs(
    lab: Lab, scope: Scope, essay_ids: Sequence[str], workspace: str | None, dimension: str | None
) -> list[TracedRun]:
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
            and ("iterate" not in row.origin or row.origin["step"].startswith("fresh/"))
        }
    if not newest:
        raise UsageError("There are no runs in that scope to reuse. Leave out --reuse, and fresh ones are made.")
    return [TracedRun(lab.trace(run_id)) for run_id in newest.values()]
