"""A research run: how it begins, how it ends, and what it changed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from assay.engine.journal.runs import Status
from assay.research.changes import Diff
from assay.research.graph import Page as GraphPage
from assay.research.jobs import JobProgress
from assay.research.workspace import DEFAULT_WORKSPACE
from assay.text import counted
from assay.views.output import Output
from assay.views.page import Badge, Paragraph, Section
from assay.views.research import GraphView, page_document, workspace_flag


def show_opening(output: Output, before: JobProgress, *, retrying: bool) -> None:
    job, run = before.job, before.run
    output.say(f"workspace {job.workspace}{', staged' * job.staged} · {before.scope.short_id} {before.scope.headline}")
    output.say(f"→ running {before.workflow.description} on {before.model} (budget {before.workflow.budget})")
    if run and not run.settled:
        output.say(f"[note] Picking up run {run.id[:8]}, which has used {before.used}. --fresh starts anew.")
    elif run and retrying and run.flaws:
        kept = "" if job.staged else " The pages of both attempts stay."
        output.say(f"[note] Run {run.id[:8]} is tried again, and all that follows a bad reply is bought anew.{kept}")
    elif run:
        output.say("[note] This was done before, on the graph as it stands. --fresh does it again.")


def show_ending(output: Output, after: JobProgress) -> None:
    if after.run is None:
        return
    output.say(f"Made {_tally(after.pages)}.")
    if after.judgement:
        output.say(str(GraphView(after.graph).entry(after.judgement)))
    done = after.run.status is Status.DONE
    ending = "✓ done" if done else f"✗ {after.run.status}"
    output.say(f"{ending}: budget={after.used}/{after.workflow.budget}", "green" if done else "yellow")
    job, page, run = after.job, after.scope.short_id, after.run.id[:8]
    if not done:
        steps = [f"trace {run}"]
    elif job.staged:
        steps = [f"research {words}" for words in (f"diff {run}", f"show {page} --run {run}", f"commit {run}")]
    else:
        flag = workspace_flag(None if job.workspace == DEFAULT_WORKSPACE else job.workspace)
        steps = [f"research {command} {page}{flag}" for command in ("show", "review", "report")]
    output.say("\n".join(["Next:", *(f"  assay {step}" for step in steps)]), "dim")


def progress_document(progress: JobProgress) -> dict[str, Any]:
    return {
        "budget": {"used": progress.used, "total": progress.workflow.budget},
        "judgement_id": progress.judgement and progress.judgement.id,
        "workspace": progress.job.workspace,
        "staged": progress.job.staged,
    }


def diff_sections(diff: Diff, view: GraphView) -> list[Section]:
    run, made = diff.run_id[:8], {page.id for page in diff.pages}
    heading = Paragraph([f"Run {run} in {diff.workspace} ({diff.state}): {diff_summary(diff)}."], "bold")
    advice = f"No one else sees this yet. `assay research commit {run}` keeps it, and `discard` drops it."
    groups = {
        "New": [view.entry(page, style="green") for page in diff.pages],
        "Scored again": [view.entry(new, f"was {', '.join(old.scores) or 'unscored'}") for old, new in diff.rescored],
        "Superseded": [view.entry(old, f"replaced by {new.short_id}", style="red") for old, new in diff.superseded],
        "Quotations that are not in their sources": [
            Paragraph(
                [view.ref(one.from_id), f": “{one.quote}” ", Badge("not found", "failed"), " in ", view.ref(one.to_id)],
                "red",
            )
            for one in diff.links
            if one.quote_found is False
        ],
        "New links between older pages": [
            Paragraph([view.ref(one.from_id), " → ", view.ref(one.to_id), f" ({one.type})"], "green", depth=0)
            for one in diff.links
            if made.isdisjoint([one.from_id, one.to_id])
        ],
    }
    top = Section("", paragraphs=[heading], warnings=[advice] * (diff.state == "staged"))
    return [top, *(Section(title, paragraphs=lines) for title, lines in groups.items() if lines)]


def diff_document(diff: Diff) -> dict[str, Any]:
    return {
        "run_id": diff.run_id,
        "workspace": diff.workspace,
        "state": diff.state,
        "pages": list(map(page_document, diff.pages)),
        "links": list(map(asdict, diff.links)),
        "rescored": [{"before": page_document(old), "after": page_document(new)} for old, new in diff.rescored],
        "superseded": [{"id": old.id, "by": new.id} for old, new in diff.superseded],
    }


def diff_summary(diff: Diff) -> str:
    changed = {"rescored": diff.rescored, "superseded": diff.superseded}
    more = (f"{len(pages):,} {how}" for how, pages in changed.items() if pages)
    return "; ".join([_tally(diff.pages), counted(len(diff.links), "link"), *more])


def _tally(pages: Iterable[GraphPage]) -> str:
    return ", ".join(counted(n, kind) for kind, n in Counter(page.type for page in pages).items()) or "no pages"
