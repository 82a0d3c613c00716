"""The `assay research` commands."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from assay.cli import evals
from assay.cli.options import Common, Spending, refuse
from assay.cli.versus_options import AllowGarbled, knobs_from
from assay.errors import UsageError, unknown_name

if TYPE_CHECKING:
    from assay import research
    from assay.engine.lab import Lab
    from assay.engine.workflows.jobs import Job
    from assay.research.graph import Graph
    from assay.views.page import PageSection

PageType = Literal["question", "claim", "judgement", "source", "view"]
PageId = Annotated[str, Argument(metavar="ID", help="A page's id, or its first 8 characters.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, or its first 8 characters.")]
Name = Annotated[str, Argument(metavar="NAME", help="The workspace's name.")]
Location = Annotated[str, Argument(metavar="PATH|URL", help="Text, Markdown, HTML, Word or PDF; or a folder or feed.")]
WorkspaceName = Annotated[str | None, Option("--workspace", metavar="NAME", help="By default, the one in use.")]

_STAGED = "Keep the work out of the baseline until it is committed."
_FRESH = "Start a new run, even if an earlier one could be picked up."
_GLOBAL_PRIO = "Run the global prioritiser too. By default, ENABLE_GLOBAL_PRIO."
_CALL_TYPES = (
    "prioritize, scout-subquestions (and other scouts), find-considerations, assess, update-view, "
    "red-team, link-subquestions, ingest, web-research or robustify."
)


@dataclass(frozen=True)
class ReadOptions:
    workspace: WorkspaceName = None
    run: Annotated[
        str | None, Option("--run", metavar="RUN", help="See the workspace as this run left it, staged or not.")
    ] = None

    @property
    def flags(self) -> str:
        return "".join(f" --{name} {value}" for name, value in vars(self).items() if value)

    def open(self, common: Common) -> "research.Workspace":
        from assay import research

        return research.Workspace(common.open_lab(), self.workspace, run=self.run)

    def find(self, common: Common, page_id: str, *, current: bool = True) -> tuple["Graph", "research.Page"]:
        """The graph and the page or, with `current`, the page that now stands for it."""
        workspace = self.open(common)
        page = workspace.page(page_id, graph := workspace.graph())
        return graph, graph.current(page.id) if current else page


@dataclass(frozen=True)
class RunOptions:
    model: Annotated[
        str | None, Option("--model", "-m", metavar="MODEL", help="By default opus, or haiku in a smoke test.")
    ] = None
    budget: Annotated[
        int | None, Option(min=1, metavar="N", help="The most research calls to make. Planning uses none of them.")
    ] = None
    smoke_test: Annotated[bool, Option("--smoke-test", help="One round a call and two turns a round.")] = False
    workspace: WorkspaceName = None
    name: Annotated[str | None, Option(metavar="TEXT", help="The run's name. By default, the page's headline.")] = None
    settings: Annotated[
        list[str] | None, Option("--workflow-arg", metavar="KEY=VALUE", help="Change a research setting. Repeatable.")
    ] = None
    fresh: Annotated[bool, Option("--fresh", help=_FRESH)] = False

    def arguments(self, lab: "Lab", spending: Spending, **flags: Any) -> dict[str, Any]:
        from assay.config import Strategy

        for name in knobs_from(self.settings):
            if name in {"model", "budget"}:
                raise UsageError(f"Give the {name} with --{name}, not as a setting.")
            if name not in Strategy.model_fields:
                raise unknown_name("research setting", name, Strategy.model_fields)
        knobs = knobs_from(self.settings, model=self.model, budget=self.budget, **flags)
        origin = lab.project.variable("ASSAY_ORIGIN") or "cli"
        own = {"workspace": self.workspace, "name": self.name, "fresh": self.fresh, "smoke_test": self.smoke_test}
        return knobs | own | {"origin": origin, "retry_failed": spending.retry_failed}


def ask(
    common: Common,
    text: Annotated[str, Argument(metavar="TEXT", help="The question.")],
    details: Annotated[str, Option(metavar="TEXT", help="Background, or what would count as an answer.")] = "",
    parent: Annotated[str | None, Option(metavar="ID", help="Make it a subquestion of this.")] = None,
    workspace: WorkspaceName = None,
) -> None:
    """Add a question, or find the one that already asks it."""
    from assay import research
    from assay.views import research as views

    place = research.Workspace(common.open_lab(), workspace)
    question = place.ask(text, details=details, parent=parent)
    common.output.say(f"{question.short_id}  {question.headline}  (workspace {place.name})")
    flag = views.workspace_flag(workspace)
    top = place.graph().current(place.page(parent).id) if parent else question
    common.output.suggest(f"Next: assay research orchestrate {top.short_id}{flag} --dry-run")
    common.output.document({"id": question.id, "headline": question.headline, "workspace": place.name})


def ingest(
    common: Common,
    spending: Spending,
    options: RunOptions,
    location: Location,
    question: Annotated[
        str | None, Option(metavar="ID", help="Also have a model extract the claims that bear on this question.")
    ] = None,
    allow_garbled: AllowGarbled = False,
) -> int:
    """Store a document as a source, which research can then find, quote and cite."""
    from assay import research
    from assay.views import research as views

    for name, value in (vars(options) | vars(spending)).items():
        if question is None and name not in {"workspace", "dry_run"}:
            flag = "workflow-arg" if name == "settings" else name.replace("_", "-")
            refuse({f"--{flag}": value is not None and value is not False}, "needs --question ID")
    workspace = research.Workspace(lab := common.open_lab(), options.workspace)
    sources = workspace.read(location, common.output.warn, allow_garbled=allow_garbled)

    def reading(page_id: str) -> "Job":
        arguments = options.arguments(lab, spending)
        return research.dispatch_job(lab, "ingest", page_id, source=sources[0], staged=False, **arguments)

    if question and len(sources) > 1:
        raise UsageError("--question reads one source. Ingest these without it, then `dispatch ingest` for each.")
    if question:
        reading(question)  # Whatever is wrong with the rest of the command, nothing is stored.
    workspace.keep([] if spending.dry_run else sources)
    views.show_ingested(common.output, sources, workspace.name, stored=not spending.dry_run)
    document = {"id": sources[0].id, "sources": list(map(views.page_document, sources))}
    if question:
        return _run(lab, common, spending, reading(question), **document)
    flag = views.workspace_flag(options.workspace)
    common.output.next_step = f"To read it: assay research show {sources[0].short_id}{flag}"
    common.output.document(document)
    return 0


def orchestrate(
    common: Common,
    spending: Spending,
    options: RunOptions,
    page: PageId,
    orchestrator: Annotated[Literal["two_phase", "experimental"] | None, Option(help="By default two_phase.")] = None,
    global_prio: Annotated[bool | None, Option("--global-prio/--no-global-prio", help=_GLOBAL_PRIO)] = None,
    staged: Annotated[bool, Option("--staged", help=_STAGED)] = False,
) -> int:
    """Research a question within a budget, 10 by default, and end with a judgement."""
    from assay import research

    lab = common.open_lab()
    arguments = options.arguments(lab, spending, prioritizer_variant=orchestrator, enable_global_prio=global_prio)
    return _run(lab, common, spending, research.orchestration_job(lab, page, staged=staged, **arguments))


def dispatch(
    common: Common,
    spending: Spending,
    options: RunOptions,
    call: Annotated[str, Argument(metavar="CALL_TYPE", help=_CALL_TYPES)],
    page: PageId,
    source: Annotated[str | None, Option(metavar="ID", help="For an ingest: the source to read.")] = None,
    guidance: Annotated[str | None, Option(metavar="TEXT", help="What the call should pay attention to.")] = None,
    staged: Annotated[bool, Option("--staged/--no-staged", help=_STAGED)] = True,
) -> int:
    """Make one kind of call on a question or claim. It is staged unless told otherwise."""
    from assay import research

    refuse({"--guidance": guidance and call.lower() == "robustify"}, "does not apply to robustify")
    arguments = options.arguments(lab := common.open_lab(), spending)
    job = research.dispatch_job(lab, call, page, source=source, staged=staged, guidance=guidance, **arguments)
    return _run(lab, common, spending, job)


def compare(
    common: Common,
    spending: Spending,
    questions: Annotated[Path, Argument(metavar="QUESTIONS", help="Rows with an `input`, and perhaps a `target`.")],
    model: Annotated[str, Option("--model", "-m", metavar="MODEL", help="The model of every candidate.")],
    sources: Annotated[Path | None, Option(metavar="PATH", help="A file or folder that every candidate gets.")] = None,
    budget: Annotated[list[int] | None, Option(min=1, metavar="N", help="Repeatable. By default 4 and 10.")] = None,
    judge: Annotated[str | None, Option(metavar="MODEL", help="The blind judge. By default the same model.")] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The eval's. By default the file's stem.")
    ] = None,
) -> int:
    """Find the budget that pays: compare research with a single call on the same sources, as an eval."""
    from assay.evals.research_budgets import budgets_eval

    lab, name = common.open_lab(), name or questions.resolve().stem
    definition = budgets_eval(lab.project, name, questions, sources, budget or (4, 10), model, judge or model)
    return evals.run_definition(lab, common, spending, name, definition)


def list_pages(
    common: Common,
    options: ReadOptions,
    type: Annotated[PageType | None, Option(help="List all the current pages of this type instead.")] = None,
) -> None:
    """List the top questions, with their judgements."""
    from assay.views import research as views

    workspace = options.open(common)
    view = views.GraphView(graph := workspace.graph())
    if type:
        pages = [page for page in graph.of_type(type) if graph.is_current(page.id)]
        listing = view.listing(pages, f"The workspace {workspace.name} has no {type}.")
        step = f"To read the first: assay research show {pages[0].short_id}{options.flags}" if pages else ""
        _show(common, list(map(views.page_document, pages)), listing, next_step=step)
    else:
        _show(common, questions := views.questions_document(graph), view.questions(workspace.name))
        if questions:
            first = questions[0]["id"][:8]
            common.output.next_step = f"To read the first: assay research report {first}{options.flags}"
        if waiting := workspace.waiting():
            newest = next(iter(waiting))
            common.output.warn(f"{views.waiting_note(waiting)} For the newest: assay research diff {newest[:8]}")


def show(
    common: Common,
    options: ReadOptions,
    page: PageId,
    depth: Annotated[int | None, Option(min=0, metavar="N", help="How many levels of the tree to print.")] = None,
) -> None:
    """Show a page, and the tree of what lies under it."""
    from assay.views import research as views

    graph, root = options.find(common, page, current=False)
    view, document = views.GraphView(graph), views.tree_document(graph, root, depth)
    step = f"For its weak spots: assay research review {root.short_id}{options.flags}"
    _show(common, document, view.heading(root), *view.in_full(root), view.tree(root, depth), next_step=step)


def search(
    common: Common,
    options: ReadOptions,
    text: Annotated[str, Argument(metavar="TEXT", help="Words, or a sentence, to look for.")],
    type: Annotated[PageType | None, Option(help="Only pages of this type.")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many pages.")] = 10,
) -> None:
    """Find pages by their words and their meaning."""
    from assay.research.graph import Graph
    from assay.views import research as views

    found = options.open(common).search(text, limit=limit, type=type, warn=common.output.warn)
    step = f"To read the best match: assay research show {found[0].short_id}{options.flags}" if found else ""
    listing = views.GraphView(Graph()).listing(found, "Nothing matches.")
    _show(common, list(map(views.page_document, found)), listing, next_step=step)


def review(common: Common, options: ReadOptions, page: PageId) -> None:
    """Rank the weak spots under a question, each with the call that would help."""
    from assay import research
    from assay.views import research as views

    graph, root = options.find(common, page)
    view, spots, workspace = views.GraphView(graph), research.review(graph, root), options.workspace
    document = views.review_document(root, spots, workspace)
    step = f"To mend the first: {document['items'][0]['command']} --dry-run" if spots and not options.run else ""
    _show(common, document, view.heading(root), view.weak_spots(spots, workspace), next_step=step)


def report(
    common: Common,
    options: ReadOptions,
    page: PageId,
    file: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write here: HTML if it ends in .html, else Markdown."),
    ] = None,
) -> None:
    """Give the answer, the case against it and its gaps, with citations that lead to the sources."""
    from assay.files import write_text
    from assay.research.weak_spots import caveats
    from assay.views.formats import as_html, as_markdown
    from assay.views.research_report import report_page

    graph, root = options.find(common, page)
    text = as_markdown(document := report_page(graph, root))
    if file:
        write_text(file, as_html(document) if file.suffix.lower() in {".html", ".htm"} else text)
        common.output.say(f"Wrote {file}.")
    elif common.output.is_terminal and not common.json:
        common.output.say(document.title, "bold")
        step = f"For its weak spots: assay research review {root.short_id}{options.flags}"
        if root.type == "question" and not (graph.judgement(root.id) or options.run):
            step = f"To price one: assay research orchestrate {root.short_id}{options.flags} --dry-run"
        common.show(replace(document, next_step=step))
    elif not common.json:
        common.output.data(text)
    common.output.document({"id": root.id, "markdown": text, "path": file, "caveats": caveats(graph, root)})


def export(
    common: Common,
    options: ReadOptions,
    page: PageId,
    folder: Annotated[Path | None, Option("--output", "-o", metavar="FOLDER", help="By default research-<id>.")] = None,
) -> None:
    """Write a question's pages as Markdown files that link to each other."""
    from assay import research

    graph, root = options.find(common, page)
    files = research.export(graph, root, folder := folder or Path(f"research-{root.short_id}"))
    common.output.say(f"Wrote {len(files):,} files. Start at {files[0]}.")
    common.output.document({"id": root.id, "path": folder, "files": files})


def diff(common: Common, run: RunId) -> None:
    """Show what a run added to its workspace, or would add if committed."""
    from assay import research
    from assay.views import research as views
    from assay.views.page import ResultPage

    found = research.diff(common.open_lab(), run)
    sections = views.diff_sections(found, views.GraphView(found.graph))
    keep = f"To keep it: assay research commit {found.run_id[:8]}"
    step = keep if found.state == "staged" else _to_list(found.workspace)
    common.show(ResultPage("", sections, answer=sections[0], next_step=step), views.diff_document(found))


def commit(common: Common, run: RunId) -> None:
    """Make a staged run's work part of the workspace that everyone sees."""
    from assay import research
    from assay.views import research as views

    before = research.diff(lab := common.open_lab(), run)
    research.commit(lab, run)
    views.show_decision(common.output, before, "committed")
    common.output.next_step = _to_list(before.workspace)


def discard(common: Common, run: RunId) -> None:
    """Close a staged run without keeping its work. Its trace stays."""
    from assay import research
    from assay.views import research as views

    before = research.diff(lab := common.open_lab(), run)
    research.discard(lab, run)
    views.show_decision(common.output, before, "discarded")
    common.output.next_step = _to_list(before.workspace)


def list_workspaces(common: Common) -> None:
    """List the workspaces."""
    from assay import research
    from assay.research.workspace import workspace_in_use, workspace_names
    from assay.views.page import PageSection

    in_use = workspace_in_use(lab := common.open_lab())
    sizes = {name: len(research.Workspace(lab, name).graph().pages) for name in workspace_names(lab)}
    rows = [(name, f"{pages:,}", "in use" if name == in_use else "") for name, pages in sizes.items()]
    document = [{"name": name, "pages": pages, "in_use": name == in_use} for name, pages in sizes.items()]
    _show(common, document, PageSection("", ["workspace", ">pages", ""], rows), next_step=_to_list(in_use))


def new_workspace(common: Common, name: Name) -> None:
    """Create an empty workspace."""
    from assay import research

    research.Workspace.create(common.open_lab(), name)
    common.output.say(f"Created {name}. To work in it: assay research workspace use {name}")
    common.output.document({"name": name})


def use_workspace(common: Common, name: Name) -> None:
    """Choose the workspace for this project's research commands."""
    from assay import research

    research.Workspace(common.open_lab(), name).use()
    common.output.say(f"Using {name}.")
    common.output.next_step = _to_list(name)
    common.output.document({"name": name})


def _to_list(workspace: str) -> str:
    return f"To see its questions: assay research list --workspace {shlex.quote(workspace)}"


def _show(common: Common, document: object, *sections: "PageSection", next_step: str = "") -> None:
    from assay.views.page import ResultPage

    common.show(ResultPage("", sections, next_step=next_step), document)


def _run(lab: "Lab", common: Common, spending: Spending, job: "Job", **more: Any) -> int:
    from assay.cli.batches import spend
    from assay.evals.batches import Stage
    from assay.research.jobs import JobProgress
    from assay.views import research as views

    before = JobProgress(lab, job)
    if before.run and not before.run.settled:  # A new attempt would spend the budget over again.
        spending = replace(spending, retry_failed=False)
    views.show_opening(common.output, before, retrying=spending.retry_failed)
    outcome = spend(lab, common, spending, [Stage("research run", lambda: [job])])
    after = JobProgress(lab, job)
    if not spending.dry_run:
        views.show_ending(common.output, after)
    common.output.document(outcome.document() | views.progress_document(after) | more)
    return outcome.exit_code


COMMANDS: dict[str, Callable[..., int | None]] = {
    **{command.__name__: command for command in (ask, ingest, orchestrate, dispatch, compare)},
    "list": list_pages,
    **{command.__name__: command for command in (show, search, review, report, export, diff, commit, discard)},
}
WORKSPACE_COMMANDS: dict[str, Callable[..., int | None]] = {
    "list": list_workspaces,
    "new": new_workspace,
    "use": use_workspace,
}
