"""Workspaces, a page in its graph, and what a run changed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from assay import research
from assay.research.citations import CITATION, cited_ids
from assay.research.graph import Graph
from assay.research.pages import Link, Page
from assay.research.reading.review import why_stale
from assay.research.reading.tree import branches, relation, top_questions
from assay.research.store import names
from assay.web.rendering import OpenLab, render

router = APIRouter()

_LEVELS = 3
_MOST_NODES = 80
_MOST_WEAK_SPOTS = 8


class Node(NamedTuple):
    """Placed on a grid: a column for each level, and a row for each leaf."""

    page: Page
    link: Link | None
    column: int
    row: int
    parent: "Node | None"


@router.get("/research")
@router.get("/research/{workspace}")
def questions(request: Request, lab: OpenLab, workspace: str | None = None, q: str = "") -> Response:
    place = research.Workspace(lab, workspace)
    graph = place.graph()
    return render(
        request,
        "workspace",
        workspace=place.name,
        workspaces=names.workspaces(lab),
        graph=graph,
        questions=top_questions(graph),
        sources=[page for page in graph.pages.values() if page.type == "source"],
        q=q,
        hits=place.search(q, limit=20, warn=lambda message: None) if any(map(str.isalnum, q)) else None,
        address=_addresses(place.name, None),
    )


@router.get("/research/{workspace}/{page_id}")
def page_in_graph(request: Request, lab: OpenLab, workspace: str, page_id: str, run: str | None = None) -> Response:
    place = research.Workspace(lab, workspace, run=run)
    graph = place.graph()
    page = place.page(page_id, graph)
    above = [link.from_id for link in graph.links_to(page.id, "child_question", "cites", "depends_on")]
    above += [link.to_id for link in graph.links_from(page.id, "consideration", "answers", "view_of", "variant")]
    nodes, left_out = _laid_out(graph, page)
    by_short_id = {one.short_id: one for one in graph.pages.values()}

    def pieces(text: str) -> Iterator[str | Page]:
        """The text, with a page in the place of each citation."""
        for number, part in enumerate(CITATION.split(text)):
            if number % 2:
                yield from (by_short_id.get(one[:8], f"[{one}]") for one in cited_ids(f"[{part}]"))
            else:
                yield part

    return render(
        request,
        "page",
        workspace=workspace,
        run=run,
        graph=graph,
        page=page,
        above=[graph.pages[one] for one in dict.fromkeys(above)],
        nodes=nodes,
        left_out=left_out,
        weak_spots=research.review(graph, page)[:_MOST_WEAK_SPOTS],
        address=_addresses(workspace, run),
        pieces=pieces,
        relation=relation,
        why_stale=why_stale,
    )


@router.get("/runs/{run_id}/changes")
def changes(request: Request, lab: OpenLab, run_id: str) -> Response:
    diff = research.diff(lab, run_id)
    return render(request, "changes", diff=diff, address=_addresses(diff.workspace, diff.run_id))


def _addresses(workspace: str, run: str | None) -> Callable[[str], str]:
    return lambda page_id: f"/research/{quote(workspace)}/{page_id}" + (f"?run={quote(run)}" if run else "")


def _laid_out(graph: Graph, root: Page) -> tuple[list[Node], int]:
    """As many levels as fit, and how many pages of them still do not."""
    for levels in range(_LEVELS, 0, -1):
        tree = [one for one in branches(graph, root, levels) if one.page.type != "view" or not one.depth]
        if len(tree) <= _MOST_NODES:
            break
    nodes: list[Node] = []
    for depth, page, link, _ in tree[:_MOST_NODES]:
        parent = next((node for node in reversed(nodes) if node.column == depth - 1), None)
        row = 0 if not nodes else nodes[-1].row + (parent is not nodes[-1])
        nodes.append(Node(page, link, depth, row, parent))
    return nodes, max(0, len(tree) - _MOST_NODES)
