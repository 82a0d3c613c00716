"""The `assay research` commands that spend, and those that settle a staged run."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from assay.cli.options import Common, Spending, refuse
from assay.cli.research_options import PageId, Researching, RunId

if TYPE_CHECKING:
    from assay.engine.lab import Lab
    from assay.engine.workflows.jobs import Job

_STAGED = "Keep the work out of the baseline until it is committed."


def orchestrate(
    common: Common,
    spending: Spending,
    researching: Researching,
    page: PageId,
    orchestrator: Annotated[Literal["two_phase", "experimental"] | None, Option(help="By default two_phase.")] = None,
    global_prio: Annotated[
        bool | None,
        Option(
            "--global-prio/--no-global-prio", help="Run the global prioritiser too. By default, ENABLE_GLOBAL_PRIO."
        ),
    ] = None,
    staged: Annotated[bool, Option("--staged", help=_STAGED)] = False,
) -> int:
    """Research a question within a budget, 10 by default, and end with a judgement."""
    from assay.research import orchestration_job

    lab = common.open_lab()
    arguments = researching.arguments(lab, spending, prioritizer_variant=orchestrator, enable_global_prio=global_prio)
    return _carry_out(lab, common, spending, orchestration_job(lab, page, staged=staged, **arguments))


def dispatch(
    common: Common,
    spending: Spending,
    researching: Researching,
    call: Annotated[
        str,
        Argument(
            metavar="CALL_TYPE",
            help="prioritize, scout-subquestions (and other scouts), find-considerations, assess, update-view, "
            "red-team, link-subquestions, ingest, web-research or robustify.",
        ),
    ],
    page: PageId,
    source: Annotated[str | None, Option(metavar="ID", help="For an ingest: the source to read.")] = None,
    guidance: Annotated[str | None, Option(metavar="TEXT", help="What the call should pay attention to.")] = None,
    staged: Annotated[bool, Option("--staged/--no-staged", help=_STAGED)] = True,
) -> int:
    """Make one kind of call on a question or claim. It is staged unless told otherwise."""
    from assay.research import dispatch_job

    refuse({"--guidance": guidance and call.lower() == "robustify"}, "does not apply to robustify")
    lab = common.open_lab()
    job = dispatch_job(
        lab, call, page, source=source, staged=staged, guidance=guidance, **researching.arguments(lab, spending)
    )
    return _carry_out(lab, common, spending, job)


def ingest(
    common: Common,
    spending: Spending,
    researching: Researching,
    location: Annotated[
        str, Argument(metavar="PATH|URL", help="Text, Markdown, HTML, Word or PDF; or a folder or feed.")
    ],
    question: Annotated[
        str | None, Option(metavar="ID", help="Also have a model extract the claims that bear on this question.")
    ] = None,
) -> int:
    """Store a document as a source, which research can then find, quote and cite."""
    from assay.errors import UsageError
    from assay.research import Workspace, dispatch_job
    from assay.views.research import page_document, show_sources

    if question is None:
        _refuse_flags_that_spend(researching, spending)
    lab = common.open_lab()
    workspace = Workspace(lab, researching.workspace)
    sources = workspace.read(location)

    def reading(page_id: str) -> "Job":
        arguments = researching.arguments(lab, spending)
        return dispatch_job(lab, "ingest", page_id, source=sources[0], staged=False, **arguments)

    if question and len(sources) > 1:
        raise UsageError("--question reads one source. Ingest these without it, then `dispatch ingest` for each.")
    if question:
        reading(question)  # Whatever is wrong with the rest of the command, nothing is stored.
    if not spending.dry_run:
        workspace.keep(sources)
    show_sources(common.output, sources, workspace.name, stored=not spending.dry_run)
    document = {"id": sources[0].id, "sources": [page_document(source, content=False) for source in sources]}
    if question:
        return _carry_out(lab, common, spending, reading(question), document)
    common.output.document(document)
    return 0


def diff(common: Common, run: RunId) -> None:
    """Show what a run added to its workspace, or would add if committed."""
    from assay import research
    from assay.views.research_runs import show_diff

    show_diff(common.output, research.diff(common.open_lab(), run))


def commit(common: Common, run: RunId) -> None:
    """Make a staged run's work part of the workspace that everyone sees."""
    from assay import research
    from assay.views.research_runs import show_decision

    lab = common.open_lab()
    before = research.diff(lab, run)
    research.commit(lab, run)
    show_decision(common.output, before, "committed")


def discard(common: Common, run: RunId) -> None:
    """Close a staged run without keeping its work. Its trace stays."""
    from assay import research
    from assay.views.research_runs import show_decision

    lab = common.open_lab()
    before = research.diff(lab, run)
    research.discard(lab, run)
    show_decision(common.output, before, "discarded")


def _refuse_flags_that_spend(researching: Researching, spending: Spending) -> None:
    for name, value in (vars(researching) | vars(spending)).items():
        if name not in {"workspace", "dry_run"}:
            flag = "workflow-arg" if name == "settings" else name.replace("_", "-")
            refuse({f"--{flag}": value}, "needs --question ID")


def _carry_out(lab: "Lab", common: Common, spending: Spending, job: "Job", more: dict[str, Any] | None = None) -> int:
    from assay.cli.batches import spend
    from assay.engine.stages import Stage
    from assay.research.progress import progress
    from assay.views.research_runs import show_ending, show_opening

    before = progress(lab, job)
    if before.run and not before.run.settled:  # A new attempt would spend the budget over again.
        spending = replace(spending, retry_failed=False)
    show_opening(common.output, job, before, retrying=spending.retry_failed)
    outcome = spend(lab, common, spending, [Stage("research run", lambda: [job])])
    reached = progress(lab, job)
    if not spending.dry_run:
        show_ending(common.output, job, reached)
    figures = {
        "budget": {"used": reached.used, "total": reached.total},
        "judgement_id": reached.judgement and reached.judgement.id,
        "workspace": job.workspace,
        "staged": job.staged,
    }
    common.output.document(outcome.document() | figures | (more or {}))
    return outcome.exit_code
