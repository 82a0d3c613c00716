"""The `assay research` commands that cost nothing."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from assay.cli import research_runs
from assay.cli.options import Common
from assay.cli.research_options import PageId, Viewing, WorkspaceName

PageType = Literal["question", "claim", "judgement", "source", "view"]
Name = Annotated[str, Argument(metavar="NAME", help="The workspace's name.")]


def ask(
    common: Common,
    text: Annotated[str, Argument(metavar="TEXT", help="The question.")],
    details: Annotated[str, Option(metavar="TEXT", help="Background, or what would count as an answer.")] = "",
    parent: Annotated[str | None, Option(metavar="ID", help="Make it a subquestion of this.")] = None,
    workspace: WorkspaceName = None,
) -> None:
    """Add a question, or find the one that already asks it."""
    from assay.research import Workspace
    from assay.views.research import elsewhere

    place = Workspace(common.open_lab(), workspace)
    question = place.ask(text, details=details, parent=parent)
    common.output.say(f"{question.short_id}  {question.headline}  (workspace {place.name})")
    common.output.say(f"Next: assay research orchestrate {question.short_id}{elsewhere(workspace)} --dry-run", "dim")
    common.output.document({"id": question.id, "headline": question.headline, "workspace": place.name})


def list_pages(
    common: Common,
    viewing: Viewing,
    type: Annotated[PageType | None, Option(help="List all the current pages of this type instead.")] = None,
) -> None:
    """List the top questions, with their judgements."""
    from assay.views.research import show_list

    place = viewing.open(common.open_lab())
    show_list(common.output, place.name, place.graph(), type)


def show(
    common: Common,
    viewing: Viewing,
    page: PageId,
    depth: Annotated[int | None, Option(min=0, metavar="N", help="How many levels of the tree to print.")] = None,
) -> None:
    """Show a page, and the tree of what lies under it."""
    from assay.views.research import show_tree

    place = viewing.open(common.open_lab())
    graph = place.graph()
    show_tree(common.output, graph, place.page(page, graph), depth)


def search(
    common: Common,
    viewing: Viewing,
    text: Annotated[str, Argument(metavar="TEXT", help="Words, or a sentence, to look for.")],
    type: Annotated[PageType | None, Option(help="Only pages of this type.")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many pages.")] = 10,
) -> None:
    """Find pages by their words and their meaning."""
    from assay.views.research import show_pages

    found = viewing.open(common.open_lab()).search(text, limit=limit, type=type, warn=common.output.warn)
    show_pages(common.output, found, "Nothing matches.")


def review(common: Common, viewing: Viewing, page: PageId) -> None:
    """Rank the weak spots under a question, each with the call that would help."""
    from assay import research
    from assay.views.research import elsewhere, show_review

    graph, root = viewing.current(common.open_lab(), page)
    show_review(common.output, root, research.review(graph, root), elsewhere(viewing.workspace))


def report(
    common: Common,
    viewing: Viewing,
    page: PageId,
    file: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write here, and not to stdout.")
    ] = None,
) -> None:
    """Write the answer in Markdown, with every page and source behind it."""
    from assay import research
    from assay.files import write_text

    graph, root = viewing.current(common.open_lab(), page)
    text = research.report(graph, root)
    if file:
        write_text(file, text)
        common.output.say(f"Wrote {file}.")
    elif not common.json:
        common.output.data(text)
    common.output.document({"id": root.id, "markdown": text, "path": file})


def export(
    common: Common,
    viewing: Viewing,
    page: PageId,
    folder: Annotated[Path | None, Option("--output", "-o", metavar="FOLDER", help="By default research-<id>.")] = None,
) -> None:
    """Write a question's pages as Markdown files that link to each other."""
    from assay import research

    graph, root = viewing.current(common.open_lab(), page)
    folder = folder or Path(f"research-{root.short_id}")
    files = research.export(graph, root, folder)
    common.output.say(f"Wrote {len(files):,} files. Start at {files[0]}.")
    common.output.document({"id": root.id, "path": folder, "files": files})


def list_workspaces(common: Common) -> None:
    """List the workspaces."""
    from assay.research import Workspace
    from assay.research.store import names
    from assay.views.research import show_workspaces

    lab = common.open_lab()
    sizes = {name: len(Workspace(lab, name).graph().pages) for name in names.workspaces(lab)}
    show_workspaces(common.output, sizes, names.in_use(lab))


def new_workspace(common: Common, name: Name) -> None:
    """Create an empty workspace."""
    from assay.research import Workspace

    Workspace.create(common.open_lab(), name)
    common.output.say(f"Created {name}. To work in it: assay research workspace use {name}")
    common.output.document({"name": name})


def use_workspace(common: Common, name: Name) -> None:
    """Choose the workspace for this project's research commands."""
    from assay.research.store import names

    names.use(common.open_lab(), name)
    common.output.say(f"Using {name}.")
    common.output.document({"name": name})


COMMANDS: dict[str, Callable[..., int | None]] = {
    "ask": ask,
    "ingest": research_runs.ingest,
    "orchestrate": research_runs.orchestrate,
    "dispatch": research_runs.dispatch,
    "list": list_pages,
    "show": show,
    "search": search,
    "review": review,
    "report": report,
    "export": export,
    "diff": research_runs.diff,
    "commit": research_runs.commit,
    "discard": research_runs.discard,
}
WORKSPACE_COMMANDS: dict[str, Callable[..., int | None]] = {
    "list": list_workspaces,
    "new": new_workspace,
    "use": use_workspace,
}
