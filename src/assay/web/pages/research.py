"""Workspaces, a page in its graph, and what a run changed."""

from typing import Any, NamedTuple
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from assay import research
from assay.research.graph import Graph, Link, Page
from assay.research.workspace import workspace_names
from assay.views.research import GraphView, diff_sections
from assay.views.research_report import report_page
from assay.web.rendering import OpenLab, render, render_page

router = APIRouter()

_LEVELS = 3
_MOST_NODES = 80


class Node(NamedTuple):
    """A page in the drawing of a graph, which has a column for each level and a row for each leaf."""

    page: Page
    link: Link | None
    column: int
    row: int
    parent: "Node | None"


@router.get("/research")
@router.get("/research/{workspace}")
def questions(request: Request, lab: OpenLab, workspace: str | None = None, q: str = "") -> Response:
    place, warnings = research.Workspace(lab, workspace), list[str]()
    hits = place.search(q, limit=20, warn=warnings.append) if any(map(str.isalnum, q)) else None
    view, names = _view(place.graph(), place.name), workspace_names(lab)
    return render(request, "workspace", workspace=place.name, names=names, view=view, q=q, hits=hits, warnings=warnings)


@router.get("/research/{workspace}/{page_id}")
def page_in_graph(request: Request, lab: OpenLab, workspace: str, page_id: str, run: str | None = None) -> Response:
    place = research.Workspace(lab, workspace, run=run)
    page = place.page(page_id, graph := place.graph())
    above = [link.from_id for link in graph.links_to(page.id, "child_question", "cites", "depends_on")]
    above += [link.to_id for link in graph.links_from(page.id, "consideration", "answers", "view_of", "variant")]
    values: dict[str, Any] = {"workspace": workspace, "run": run, "page": page, "nodes": _laid_out(graph, page)}
    values |= {"above": [graph.pages[one] for one in dict.fromkeys(above)], "spots": research.review(graph, page)}
    return render(request, "page", view=_view(graph, workspace, run), **values)


@router.get("/research/{workspace}/{page_id}/report")
def report(request: Request, lab: OpenLab, workspace: str, page_id: str, run: str | None = None) -> Response:
    place = research.Workspace(lab, workspace, run=run)
    page = place.page(page_id, graph := place.graph())
    return render_page(request, report_page(graph, graph.current(page.id)))


@router.get("/runs/{run_id}/changes")
def changes(request: Request, lab: OpenLab, run_id: str) -> Response:
    diff = research.diff(lab, run_id)
    sections = diff_sections(diff, _view(diff.graph, diff.workspace, diff.run_id))
    return render(request, "changes", diff=diff, sections=sections)


def _view(graph: Graph, workspace: str, run: str | None = None) -> GraphView:
    query = f"?run={quote(run)}" if run else ""
    return GraphView(graph, lambda page_id: f"/research/{quote(workspace)}/{page_id}{query}")


def _laid_out(graph: Graph, root: Page) -> list[Node]:
    """As many levels as fit."""
    for levels in range(_LEVELS, 0, -1):
        tree = [one for one in graph.tree(root, levels) if one.page.type != "view" or not one.depth]
        if len(tree) <= _MOST_NODES:
            break
    nodes: list[Node] = []
    for depth, page, link, _ in tree[:_MOST_NODES]:
        parent = next((node for node in reversed(nodes) if node.column == depth - 1), None)
        row = 0 if not nodes else nodes[-1].row + (parent is not nodes[-1])
        nodes.append(Node(page, link, depth, row, parent))
    return nodes
