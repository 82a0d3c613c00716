"""A research run: how it begins, how it ends, and what it changed."""

from collections import Counter
from collections.abc import Iterable

from assay.engine.journal.runs import Status
from assay.engine.workflows.jobs import Job
from assay.research.context import scores
from assay.research.pages import Page
from assay.research.progress import Progress
from assay.research.store.names import DEFAULT
from assay.research.store.staging import Diff
from assay.text import counted
from assay.views.output import Output
from assay.views.research import elsewhere, link_document, page_document, page_line


def show_opening(output: Output, job: Job, before: Progress, *, retrying: bool) -> None:
    output.say(f"workspace {job.workspace}{', staged' * job.staged} · {before.scope.short_id} {before.scope.headline}")
    output.say(f"→ running {before.what} on {before.model} (budget {before.total})")
    if before.run and not before.run.settled:
        output.say(f"[note] Picking up run {before.run.id[:8]}, which has used {before.used}. --fresh starts anew.")
    elif before.run and retrying and before.run.flaws:
        kept = "" if job.staged else " The pages of both attempts stay."
        output.say(
            f"[note] Run {before.run.id[:8]} is tried again, and all that follows a bad reply is bought anew.{kept}"
        )
    elif before.run:
        output.say("[note] This was done before, on the graph as it stands. --fresh does it again.")


def show_ending(output: Output, job: Job, after: Progress) -> None:
    if after.run is None:
        return
    output.say(f"Made {_tally(after.pages)}.")
    if after.judgement:
        output.say(page_line(after.judgement))
    done = after.run.status is Status.DONE
    ending = "✓ done" if done else f"✗ {after.run.status}"
    output.say(f"{ending}: budget={after.used}/{after.total}", "green" if done else "yellow")
    page, run = after.scope.short_id, after.run.id[:8]
    if not done:
        steps = [f"trace {run}"]
    elif job.staged:
        steps = [f"research {words}" for words in (f"diff {run}", f"show {page} --run {run}", f"commit {run}")]
    else:
        flags = elsewhere(None if job.workspace == DEFAULT else job.workspace)
        steps = [f"research {command} {page}{flags}" for command in ("show", "review", "report")]
    output.say("\n".join(["Next:", *(f"  assay {step}" for step in steps)]), "dim")


def show_diff(output: Output, diff: Diff) -> None:
    if output.json:
        output.document(
            {
                "run_id": diff.run_id,
                "workspace": diff.workspace,
                "state": diff.state,
                "pages": [page_document(page, content=page.type != "source") for page in diff.pages],
                "links": list(map(link_document, diff.links)),
                "rescored": [{"before": page_document(old), "after": page_document(new)} for old, new in diff.rescored],
                "superseded": [{"id": old.id, "by": new.id} for old, new in diff.superseded],
            }
        )
        return
    output.say(f"Run {diff.run_id[:8]} in {diff.workspace} ({diff.state}): {_summary(diff)}.", "bold")
    for page in diff.pages:
        output.say(f"+ {page_line(page, 'superseded' * (not diff.graph.is_current(page.id)))}", "green")
    for old, new in diff.rescored:
        output.say(f"~ {page_line(new)}, was {'; '.join(scores(old)) or 'unscored'}", "yellow")
    for old, new in diff.superseded:
        output.say(f"- {page_line(old)}, replaced by {new.short_id}", "red")
    made = {page.id for page in diff.pages}
    for link in diff.links:
        if link.quote_found is False:
            output.say(f"! {link.from_id[:8]} quotes words that are not in {link.to_id[:8]}: “{link.quote}”", "red")
        elif made.isdisjoint([link.from_id, link.to_id]):
            output.say(f"+ link {link.from_id[:8]} → {link.to_id[:8]} ({link.type})", "green")


def show_decision(output: Output, before: Diff, decision: str) -> None:
    if before.state == decision:
        output.say(f"Run {before.run_id[:8]} was already {decision}.")
    else:
        output.say(f"{decision.capitalize()} run {before.run_id[:8]} in {before.workspace}: {_summary(before)}.")
    output.document(
        {"run_id": before.run_id, "workspace": before.workspace, "state": decision, "pages": len(before.pages)}
    )


def _summary(diff: Diff) -> str:
    changed = [
        f"{len(pages):,} {how}"
        for how, pages in (("rescored", diff.rescored), ("superseded", diff.superseded))
        if pages
    ]
    return "; ".join([_tally(diff.pages), counted(len(diff.links), "link"), *changed])


def _tally(pages: Iterable[Page]) -> str:
    return ", ".join(counted(n, kind) for kind, n in Counter(page.type for page in pages).items()) or "no pages"
