"""Makes the jobs of `orchestrate` and `dispatch`. Each continues an unfinished run like it, or starts a new one."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import select

from assay.config import CONFIG_FILE
from assay.engine.journal import runs
from assay.engine.journal.tables import configs
from assay.engine.journal.tables import runs as runs_table
from assay.engine.lab import Lab
from assay.engine.planning.plans import identify_job
from assay.engine.workflows.jobs import Job
from assay.errors import UsageError, unknown_name
from assay.llm.models import Model
from assay.research import changes, tables
from assay.research.calls.call_types import CallType, call_types
from assay.research.calls.sources import unread
from assay.research.graph import Page, PageType
from assay.research.knobs import ResearchKnobs, WebSearch, inherited, provenance
from assay.research.orchestration.orchestrator import UNITS_PER_TEST
from assay.research.workflows import OneCall, Orchestrate
from assay.research.workspace import Workspace
from assay.store import blobs
from assay.text import one_line
from assay.validation import explained

_ALIASES = {
    **dict.fromkeys(["view", "view_refresh", "refresh_view", "create_view"], "update_view"),
    **dict.fromkeys(["linker", "subquestion_linker"], "link_subquestions"),
    **dict.fromkeys(["prioritization", "prioritise"], "prioritize"),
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
    given = _with_defaults(lab, knobs)
    workflow = Orchestrate.configured({"budget": _SMOKE_TEST_BUDGET} | given if given.get("smoke_test") else given)
    job = Job(workflow, scope.id, label=name or one_line(scope.headline, 80), workspace=place.name, staged=staged)
    return _resumed_or_new(lab, job, origin, fresh=fresh, retry_failed=retry_failed, repeats=True)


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
    call, table = _ALIASES.get(call, call), call_types(lab.project.settings.research)
    typed = call.replace("_", "-")
    if call not in table:
        raise unknown_name("call type", typed, (one.replace("_", "-") for one in table))
    scope = _scope(place, page_id, typed, table[call].about)
    if (call == "ingest") != (source is not None):
        raise UsageError("--source applies only to an ingest." if source else "An ingest needs --source ID.")

    given = _with_defaults(lab, knobs) | {"call": call, "source_id": source and _unread_source(place, source, scope).id}
    for setting in _ONLY_FOR_ORCHESTRATORS:
        if knobs.get(setting) is not None:
            raise UsageError(f"{setting} applies only to an orchestrator.")
        given.pop(setting, None)
    workflow = _one_call(table[call], given)
    job = Job(workflow, scope.id, label=name or one_line(scope.headline, 80), workspace=place.name, staged=staged)
    return _resumed_or_new(lab, job, origin, fresh=fresh, retry_failed=retry_failed, repeats=fresh)


def _one_call(call_type: CallType, given: dict[str, Any]) -> OneCall:
    if call_type.rounds == 1 and "budget" in given:
        raise UsageError(f"{given['call'].replace('_', '-')} is a single call, so a budget does not apply.")
    budget = call_type.rounds if given["call"] == "robustify" else min(_DISPATCH_BUDGET, call_type.rounds)
    workflow = OneCall.configured({"budget": budget} | given)
    if workflow.call == "robustify" and workflow.budget <= UNITS_PER_TEST:
        raise UsageError(f"robustify needs a budget of {UNITS_PER_TEST + 1} or more, to state and test one variant.")
    if call_type.uses_the_web and workflow.web == "off":
        needs = "a Claude model or a searxng_url, and web_search on"
        raise UsageError(f"Web research needs {needs}, under [research] in {CONFIG_FILE}.")
    return workflow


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


def _with_defaults(lab: Lab, knobs: Mapping[str, Any]) -> dict[str, Any]:
    given = inherited(lab.project) | {name: value for name, value in knobs.items() if value is not None}
    model = given.get("model", "haiku" if given.get("smoke_test") else "opus")
    with explained("The model"):
        model = model if isinstance(model, Model) else Model(model)
    return {"web": _web(lab, model), **given, "model": model}


def _web(lab: Lab, model: Model) -> WebSearch:
    settings, target = lab.project.settings.research, lab.catalog.resolve(model)
    if not settings.web_search or (target.provider.weights and target.provider.weights.tiny):
        return "off"
    return "searxng" if settings.searxng_url else "hosted" if target.searches else "off"


def _resumed_or_new(lab: Lab, job: Job, origin: str, *, fresh: bool, retry_failed: bool, repeats: bool) -> Job:
    """The job of the last run like this one if that has work left, or else one on the graph as it now stands.

    With `repeats`, a finished run on the same graph does not stand in for a new one.
    """
    workspace = job.workspace
    assert workspace and isinstance(job.workflow, ResearchKnobs)
    job = replace(job, origin={"started_by": origin, "settings": provenance(lab.project, job.workflow)})
    query = (
        select(*runs_table.c["id", "replicate", "staged"], configs.c.snapshot, tables.decisions.c.decision)
        .select_from(runs_table.join(configs).outerjoin(tables.decisions))
        .where(configs.c.settings_hash == lab.identify(job.workflow).settings_hash)
        .where(runs_table.c.input == blobs.name_of(json.dumps(job.input)))
        .where(runs_table.c.workspace == workspace, runs_table.c.branch_call_id.is_(None))
        .order_by(runs_table.c.created_at.desc())
    )
    with lab.database.transaction() as connection:
        earlier = connection.execute(query).all()
        last = next((row for row in earlier if row.staged == job.staged), None)
        if last and not (fresh or last.decision):
            run = runs.get(connection, last.id)
            if not run.settled or (retry_failed and run.flaws):
                return replace(job, snapshot=last.snapshot, replicate=last.replicate)
        snapshot = changes.pin(connection, workspace, changes.baseline(connection, workspace))
    alike = [row for row in earlier if row.snapshot == snapshot]
    replicate = max((row.replicate for row in alike), default=1)
    if alike and (repeats or alike[0].decision == "discarded"):
        replicate += 1
    return replace(job, snapshot=snapshot, replicate=replicate)


class JobProgress:
    """How far a research job has got, over all the commands that have worked on it."""

    def __init__(self, lab: Lab, job: Job) -> None:
        assert isinstance(job.workflow, Orchestrate | OneCall) and job.workspace
        self.job, self.workflow, self.model = job, job.workflow, lab.catalog.resolve(job.workflow.model).name
        key = identify_job(job, lab.identify(job.workflow, job.snapshot)).key
        with lab.database.read() as connection:
            self.run = runs.newest(connection, [key]).get(key)
            before = changes.pinned(connection, job.workspace, job.snapshot)
            made = changes.changes_in(changes.made_by(connection, self.run.id)) if self.run else []
        self.graph = after = before.plus(*made)
        self.scope: Page = before.pages[job.input]
        self.used = sum(change.note.units for change in made if change.note)
        self.pages = [page for page in after.pages.values() if page.id not in before.pages]
        judgement = after.judgement(after.current(job.input).id)
        self.judgement = judgement if judgement in self.pages else None
