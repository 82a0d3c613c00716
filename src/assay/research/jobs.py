"""Research jobs: a new run on the graph as it now stands, or the unfinished one that asked for the same."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import select

from assay.config import CONFIG_FILE
from assay.engine.journal import runs
from assay.engine.journal.runs import RunInfo
from assay.engine.journal.tables import configs
from assay.engine.journal.tables import runs as runs_table
from assay.engine.lab import Lab
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError, unknown_name
from assay.llm.models import Model
from assay.research.calls.kinds import INGEST, WEB_RESEARCH, kinds
from assay.research.calls.making import unread
from assay.research.knobs import Web, inherited, provenance
from assay.research.orchestration.robustify import UNITS_PER_TEST
from assay.research.pages import Page, PageType
from assay.research.store import ledger, tables
from assay.research.workflows import PRIORITIZE, ROBUSTIFY, OneCall, Orchestrate
from assay.research.workspace import Workspace
from assay.store import blobs
from assay.text import one_line
from assay.validation import explained

_ALIASES = {
    "view": "update_view",
    "view_refresh": "update_view",
    "refresh_view": "update_view",
    "create_view": "update_view",
    "linker": "link_subquestions",
    "subquestion_linker": "link_subquestions",
    "prioritization": PRIORITIZE,
    "prioritise": PRIORITIZE,
}
_ONLY_FOR_ORCHESTRATORS = (
    "enable_global_prio",
    "global_prio_budget_fraction",
    "enable_red_team",
    "subquestion_linker_enabled",
    "budget_pacing_enabled",
)
_DISPATCH_BUDGET = 3
_SMOKE_TEST_BUDGET = 4


def orchestration_job(
    lab: Lab,
    page_id: str,
    *,
    workspace: str | None = None,
    staged: bool = False,
    name: str | None = None,
    origin: str = "python",
    fresh: bool = False,
    retry_failed: bool = False,
    **knobs: Any,
) -> Job:
    """`knobs` are `model`, `budget`, `smoke_test` and the settings.

    `fresh` leaves an unfinished run alone. `retry_failed` takes the last run again if it had a bad reply.
    """
    place = Workspace(lab, workspace)
    scope = _scope(place, page_id, "An orchestrator", ("question", "claim"))
    given = _settled(lab, knobs)
    workflow = Orchestrate.configured({"budget": _SMOKE_TEST_BUDGET} | given if given.get("smoke_test") else given)
    job = _job(lab, place, workflow, scope, staged=staged, name=name, origin=origin)
    return _among_earlier(lab, job, fresh=fresh, retry_failed=retry_failed, repeats=True)


def dispatch_job(
    lab: Lab,
    call: str,
    page_id: str,
    *,
    source: str | Page | None = None,
    workspace: str | None = None,
    staged: bool = True,
    name: str | None = None,
    origin: str = "python",
    fresh: bool = False,
    retry_failed: bool = False,
    **knobs: Any,
) -> Job:
    """Asked again of an unchanged graph, this is the same run, unless `fresh` or that run was discarded."""
    place = Workspace(lab, workspace)
    call = call.strip().lower().replace("-", "_")
    call = _ALIASES.get(call, call)
    table = kinds(lab.project.settings.research)
    if call not in (known := [*table, PRIORITIZE, ROBUSTIFY]):
        raise unknown_name("call type", call.replace("_", "-"), (one.replace("_", "-") for one in known))
    about: tuple[PageType, ...] = ("claim",) if call == ROBUSTIFY else ("question", "claim")
    scope = _scope(place, page_id, call.replace("_", "-"), table[call].about if call in table else about)
    if (call == INGEST.name) != (source is not None):
        raise UsageError("--source applies only to an ingest." if source else "An ingest needs --source ID.")

    given = _settled(lab, knobs) | {"call": call, "source_id": source and _unread_source(place, source, scope).id}
    for setting in _ONLY_FOR_ORCHESTRATORS:
        if knobs.get(setting) is not None:
            raise UsageError(f"{setting} applies only to an orchestrator.")
        given.pop(setting, None)
    rounds = table[call].rounds if call in table else None
    if rounds == 1 and "budget" in given:
        raise UsageError(f"{call.replace('_', '-')} is a single call, so a budget does not apply.")
    budget = 1 + 3 * UNITS_PER_TEST if call == ROBUSTIFY else min(_DISPATCH_BUDGET, rounds or _DISPATCH_BUDGET)
    workflow = OneCall.configured({"budget": budget} | given)
    if call == ROBUSTIFY and workflow.budget <= UNITS_PER_TEST:
        raise UsageError(f"robustify needs a budget of {UNITS_PER_TEST + 1} or more, to state and test one variant.")
    if call == WEB_RESEARCH.name and workflow.web == "off":
        raise UsageError(
            f"Web research needs a Claude model or a searxng_url, and web_search on, under [research] in {CONFIG_FILE}."
        )
    job = _job(lab, place, workflow, scope, staged=staged, name=name, origin=origin)
    return _among_earlier(lab, job, fresh=fresh, retry_failed=retry_failed, repeats=fresh)


def _scope(place: Workspace, page_id: str, asker: str, about: tuple[PageType, ...]) -> Page:
    graph = place.graph()
    page = graph.current(place.page(page_id, graph).id)
    if page.type not in about:
        raise UsageError(f"{asker} works on a {' or '.join(about)}, and {page.short_id} is a {page.type}.")
    return page


def _unread_source(place: Workspace, given: str | Page, scope: Page) -> Page:
    source = given if isinstance(given, Page) else _scope(place, given, "--source", ("source",))
    if not unread(place.graph(), scope.id, source):
        raise UsageError(f"All of {source.short_id} has been read for {scope.short_id} already.")
    return source


def _settled(lab: Lab, knobs: Mapping[str, Any]) -> dict[str, Any]:
    given = inherited(lab.project) | {name: value for name, value in knobs.items() if value is not None}
    model = given.get("model", "haiku" if given.get("smoke_test") else "opus")
    with explained("The model"):
        model = model if isinstance(model, Model) else Model(model)
    return {"web": _web(lab, model), **given, "model": model}


def _web(lab: Lab, model: Model) -> Web:
    settings, target = lab.project.settings.research, lab.catalog.resolve(model)
    if not settings.web_search or (target.provider.weights and target.provider.weights.tiny):
        return "off"
    return "searxng" if settings.searxng_url else "hosted" if target.searches else "off"


def _job(
    lab: Lab,
    place: Workspace,
    workflow: Orchestrate | OneCall,
    scope: Page,
    *,
    staged: bool,
    name: str | None,
    origin: str,
) -> Job:
    with lab.database.transaction() as connection:
        snapshot = ledger.pin(connection, place.name, ledger.baseline(connection, place.name))
    return Job(
        workflow,
        scope.id,
        label=name or one_line(scope.headline, 80),
        workspace=place.name,
        staged=staged,
        snapshot=snapshot,
        origin={"started_by": origin, "settings": provenance(lab.project, workflow)},
    )


def _among_earlier(lab: Lab, job: Job, *, fresh: bool, retry_failed: bool, repeats: bool) -> Job:
    """With `repeats`, a finished run on the same graph does not stand in for a new one."""
    earlier = _earlier(lab, job)
    if staged_alike := [(run, row) for run, row in earlier if row.staged == job.staged]:
        run, row = staged_alike[0]
        has_work_left = not run.settled or (retry_failed and run.flaws)
        if has_work_left and not (fresh or row.decision):
            return replace(job, snapshot=row.snapshot, replicate=row.replicate)
    alike = [row for _, row in earlier if row.snapshot == job.snapshot]
    new_sample = bool(alike) and (repeats or alike[0].decision == "discarded")
    return replace(job, replicate=max((row.replicate for row in alike), default=1) + new_sample)


def _earlier(lab: Lab, job: Job) -> list[tuple[RunInfo, Any]]:
    """The runs with these settings on this page, newest first."""
    table = runs_table
    query = (
        select(table.c.id, table.c.replicate, table.c.staged, configs.c.snapshot, tables.decisions.c.decision)
        .select_from(table.join(configs).outerjoin(tables.decisions))
        .where(configs.c.settings_hash == lab.identify(job.workflow).settings_hash)
        .where(table.c.input == blobs.name_of(json.dumps(job.input)))
        .where(table.c.workspace == job.workspace, table.c.branch_call_id.is_(None))
        .order_by(table.c.created_at.desc())
    )
    with lab.database.read() as connection:
        rows = connection.execute(query).all()
        found = {run.id: run for run in runs.find(connection, table.c.id, [row.id for row in rows])}
    return [(found[row.id], row) for row in rows]
