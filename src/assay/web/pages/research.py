"""Workspaces, a page in its graph, and what a run changed."""

from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

from fastapi import APIRouter, Request, Response

from assay import research
from assay.engine.journal.traces import Exchange
from assay.engine.lab import Lab
from assay.research.graph import CallRecord, Graph, Link, Page
from assay.research.matching import places_of
from assay.research.weak_spots import caveats
from assay.research.workspace import workspace_names
from assay.views.research import GraphView, diff_sections, name_of, waiting_note
from assay.views.research_report import report_page, verdict
from assay.web.rendering import OpenLab, render, render_page

router = APIRouter()

_LEVELS = 3
_MOST_NODES = 80
_MOST_HITS = 20


class DrawnPage(NamedTuple):
    """A page in the drawing of a graph, which has a column for each level and a row for each leaf."""

    page: Page
    link: Link | None
    column: int
    row: int
    parent: "DrawnPage | None"


@router.get("/research")
@router.get("/research/{workspace}")
def questions(request: Request, lab: OpenLab, workspace: str | None = None, q: str = "") -> Response:
    place, warnings = research.Workspace(lab, workspace), list[str]()
    hits = place.search(q, limit=_MOST_HITS + 1, warn=warnings.append) if any(map(str.isalnum, q)) else None
    if hits and len(hits) > _MOST_HITS:
        hits, warnings = hits[:_MOST_HITS], [*warnings, f"These are the best {_MOST_HITS} matches. There are more."]
    waiting = place.waiting()
    return render(
        request,
        "workspace",
        workspace=place.name,
        view=_view(place.graph(), place.name),
        names=workspace_names(lab),
        q=q,
        hits=hits,
        warnings=warnings,
        waiting=waiting,
        waiting_note=waiting_note(waiting),
    )


@router.get("/research/{workspace}/{page_id}")
def page_in_graph(
    request: Request, lab: OpenLab, workspace: str, page_id: str, run: str | None = None, quote: str = ""
) -> Response:
    """On a source's page, `quote` is marked."""
    place = research.Workspace(lab, workspace, run=run)
    page = place.page(page_id, graph := place.graph())
    above = [link.from_id for link in graph.links_to(page.id, "child_question", "cites", "depends_on")]
    above += [link.to_id for link in graph.links_from(page.id, "consideration", "answers", "view_of", "variant")]
    return render(
        request,
        "page",
        view=_view(graph, workspace, run),
        workspace=workspace,
        diff=run and research.diff(lab, run),
        page=page,
        name=name_of(page),
        verdict=verdict(graph, page),
        caveats=caveats(graph, page),
        maker=_maker(lab, place, page),
        pieces=_marked(page.content, quote) if page.type == "source" else [],
        nodes=_laid_out(graph, page),
        above=[graph.pages[one] for one in dict.fromkeys(above)],
        spots=research.review(graph, page),
    )


@router.get("/research/{workspace}/{page_id}/report")
def report(request: Request, lab: OpenLab, workspace: str, page_id: str, run: str | None = None) -> Response:
    place = research.Workspace(lab, workspace, run=run)
    page = place.page(page_id, graph := place.graph())
    return render_page(request, report_page(graph, graph.current(page.id), _view(graph, workspace, run)))


@router.get("/runs/{run_id}/changes")
def changes(request: Request, lab: OpenLab, run_id: str, step: str = "") -> Response:
    """With a `step`, what its call made comes first."""
    diff = research.diff(lab, run_id)
    view = _view(diff.graph, diff.workspace, diff.run_id)
    summary, *sections = diff_sections(diff, view)
    if step:
        its_own = (change for change in diff.graph.changes if change.note and change.note.took(step))
        pages = [page for change in its_own for page in change.pages if page in diff.pages]
        sections.insert(0, view.listing(pages, "It made no page.", "Made by that call"))
    label = lab.trace(diff.run_id, lazy=True).run.label
    return render(request, "changes", diff=diff, label=label, summary=summary, sections=sections)


def _view(graph: Graph, workspace: str, run: str | None = None) -> GraphView:
    query = f"?{urlencode({'run': run})}" if run else ""
    return GraphView(graph, lambda page_id: f"/research/{quote_plus(workspace)}/{page_id}{query}", in_browser=True)


def _maker(lab: Lab, place: "research.Workspace", page: Page) -> tuple[CallRecord, Exchange] | None:
    """The call that made a page, and the turn in which it did. None if the user added the page."""
    if not ((origin := place.origin(page)) and origin.run_id and (call := origin.change.note)):
        return None
    turns = [one for one in lab.trace(origin.run_id, lazy=True).exchanges if call.took(one.step) and one.reply]
    writing = [one for one in turns if page.headline in _headlines_in(one)]
    return (call, (writing or turns)[-1]) if turns else None


def _headlines_in(exchange: Exchange) -> list[object]:
    calls = exchange.reply.tool_calls if exchange.reply else ()
    return [call.arguments.get("headline") for call in calls if call.arguments]


def _marked(text: str, quotation: str) -> list[str]:
    """The text in pieces, of which every second is part of the quotation."""
    edges = [0, *(edge for place in places_of(quotation, text) for edge in place), len(text)]
    return [text[start:end] for start, end in pairwise(edges)]


def _laid_out(graph: Graph, root: Page) -> list[DrawnPage]:
    """As many levels as fit."""
    for levels in range(_LEVELS, 0, -1):
        tree = [one for one in graph.tree(root, levels) if one.page.type != "view" or not one.depth]
        if len(tree) <= _MOST_NODES:
            break
    nodes: list[DrawnPage] = []
    for depth, page, link, _ in tree[:_MOST_NODES]:
        parent = next((node for node in reversed(nodes) if node.column == depth - 1), None)
        row = 0 if not nodes else nodes[-1].row + (parent is not nodes[-1])
        nodes.append(DrawnPage(page, link, depth, row, parent))
    return nodes
