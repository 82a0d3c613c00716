"""A page with all that lies under it and all that it rests on."""

from collections.abc import Iterator
from typing import NamedTuple

from assay.research.graph import Graph, impact_of
from assay.research.pages import Link, Page


class Branch(NamedTuple):
    depth: int
    page: Page
    link: Link | None
    repeated: bool
    """It has been shown above, with what is under it."""


def branches(graph: Graph, root: Page, most_depth: int | None = None) -> Iterator[Branch]:
    """Depth first. A page that has two parents, or is in a cycle, is opened once."""
    opened: set[str] = set()
    pending: list[tuple[int, Page, Link | None]] = [(0, root, None)]
    while pending:
        depth, page, link = pending.pop()
        yield Branch(depth, page, link, page.id in opened)
        if page.id not in opened and depth != most_depth:
            opened.add(page.id)
            pending += reversed([(depth + 1, *child) for child in _children(graph, page)])


def reachable(graph: Graph, root: Page) -> list[Page]:
    """The tree's pages, and those that its judgements and views cite."""
    found, seen = [root], {root.id}
    for page in found:
        cited = (graph.pages[link.to_id] for link in graph.links_from(page.id, "depends_on"))
        for other in (*(child for child, _ in _children(graph, page)), *cited, graph.current(page.id)):
            if other.id not in seen:
                seen.add(other.id)
                found.append(other)
    return found


def top_questions(graph: Graph) -> list[Page]:
    """Those under nothing and, for a cycle that hangs from nothing, its oldest."""
    questions = (page for page in graph.pages.values() if page.type == "question" and graph.is_current(page.id))
    tops: list[Page] = []
    covered: set[str] = set()
    for page in sorted(questions, key=lambda page: bool(graph.links_to(page.id, "child_question"))):
        if page.id not in covered:
            tops.append(page)
            covered.update(one.id for one in graph.subtree(page.id))
    return tops


def relation(link: Link) -> str:
    if link.type == "consideration":
        return f"{link.direction}, strength {link.strength}/5"
    if link.type == "child_question":
        return f"impact {impact_of(link)}/10"
    if link.type == "cites" and link.quote:
        return "quoted" if link.quote_found else "QUOTATION NOT FOUND"
    return {"depends_on": "premise", "variant": "variant", "related": "related"}.get(link.type, "")


def _children(graph: Graph, page: Page) -> Iterator[tuple[Page, Link]]:
    inward = [*graph.links_to(page.id, "answers"), *graph.links_to(page.id, "view_of"), *graph.considerations(page.id)]
    for link in [*inward, *graph.links_to(page.id, "variant")]:
        yield graph.pages[link.from_id], link
    premises = graph.links_from(page.id, "depends_on") if page.type == "claim" else []
    for link in [*graph.links_from(page.id, "cites"), *premises, *graph.subquestions(page.id)]:
        yield graph.pages[link.to_id], link
