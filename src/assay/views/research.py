"""Pages, trees and reviews."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from assay.research.context import scores
from assay.research.graph import Graph
from assay.research.pages import Link, Page
from assay.research.reading.review import WeakSpot, why_stale
from assay.research.reading.tree import branches, reachable, relation, top_questions
from assay.text import count_words, counted, one_line
from assay.views.output import Output

_HEADLINE = 110


def elsewhere(workspace: str | None) -> str:
    return f" --workspace {workspace}" if workspace else ""


def page_document(page: Page, *, content: bool = True) -> dict[str, Any]:
    return {name: value for name, value in asdict(page).items() if name != "basis" and (content or name != "content")}


def link_document(link: Link) -> dict[str, Any]:
    return asdict(link)


def page_line(page: Page, remark: str = "") -> str:
    facts = "; ".join(filter(None, [remark, *scores(page)]))
    return f"{page.short_id} {page.type}: {one_line(page.headline, _HEADLINE)}" + (f"  ({facts})" if facts else "")


def show_sources(output: Output, sources: Sequence[Page], workspace: str, *, stored: bool) -> None:
    for source in sources:
        output.say(page_line(source, counted(count_words(source.content), "word")))
    output.say(f"{'Stored' if stored else 'Dry run: this would be stored'} in the workspace {workspace}.", "dim")


def show_pages(output: Output, pages: Sequence[Page], if_none: str) -> None:
    output.document([page_document(page, content=page.type != "source") for page in pages])
    for line in [] if output.json else [page_line(page) for page in pages] or [if_none]:
        output.say(line)


def show_list(output: Output, workspace: str, graph: Graph, type: str | None) -> None:
    if type:
        pages = [page for page in graph.pages.values() if graph.is_current(page.id) and page.type == type]
        show_pages(output, pages, f"The workspace {workspace} has no {type}.")
        return
    tops = top_questions(graph)
    if output.json:
        output.document([page_document(page) | {"judgement": _judgement(graph, page)} for page in tops])
        return
    for page in tops:
        answer = graph.judgement(page.id)
        output.say(page_line(page, f"{counted(len(graph.subtree(page.id)) - 1, 'page')} under it"), "bold")
        output.say(f"  {page_line(answer)}" if answer else "  no judgement yet")
    if not tops:
        output.say(f"The workspace {workspace} has no question. `assay research ask TEXT` adds one.")
    if sources := sum(page.type == "source" for page in graph.pages.values()):
        output.say(f"{counted(sources, 'source')}: assay research list --type source", "dim")


def show_tree(output: Output, graph: Graph, root: Page, depth: int | None) -> None:
    if output.json:
        pages = reachable(graph, root) if depth is None else list({b.page: 0 for b in branches(graph, root, depth)})
        replacement = {page.id: None if graph.is_current(page.id) else graph.current(page.id).id for page in pages}
        listed = [page_document(p, content=p.type != "source") | {"superseded_by": replacement[p.id]} for p in pages]
        links = list(map(link_document, graph.links_among(replacement)))
        output.document(
            listed[0] | page_document(root) | {"judgement": _judgement(graph, root), "pages": listed, "links": links}
        )
        return
    output.say(f"{root.short_id} {root.type}: {root.headline}", "bold")
    _show_body(output, graph, root)
    if answer := graph.judgement(root.id):
        output.say(f"\n{answer.short_id} judgement: {answer.headline}", "bold")
        _show_body(output, graph, answer)
    under = [one for one in branches(graph, root, depth) if one.link and one.page != answer]
    if under:
        output.say()
    for level, page, link, repeated in under:
        assert link is not None
        remarks = [
            relation(link),
            "superseded" * (not graph.is_current(page.id)),
            "as above" * (repeated and page.type != "source"),
        ]
        line = "  " * (level - 1) + page_line(page, "; ".join(filter(None, remarks)))
        output.say(line, "red" if link.quote_found is False else None)


def show_review(output: Output, root: Page, spots: Sequence[WeakSpot], flags: str) -> None:
    def command(spot: WeakSpot) -> str:
        return f"assay research dispatch {spot.call} {spot.target_id[:8]}{flags}"

    if output.json:
        output.document({"id": root.id, "items": [asdict(spot) | {"command": command(spot)} for spot in spots]})
        return
    output.say(f"{counted(len(spots), 'weak spot')} under {root.short_id}: {root.headline}", "bold")
    for spot in spots:
        headline = one_line(spot.headline, _HEADLINE)
        output.say(f"\n[{spot.severity}/5] {spot.kind.replace('_', ' ')}: {spot.page_id[:8]} {headline}")
        output.say(f"      {spot.problem}")
        output.say(f"      {command(spot)}", "dim")


def show_workspaces(output: Output, sizes: Mapping[str, int], in_use: str) -> None:
    output.document([{"name": name, "pages": pages, "in_use": name == in_use} for name, pages in sizes.items()])
    if not output.json:
        rows = [(name, f"{pages:,}", "in use" * (name == in_use)) for name, pages in sizes.items()]
        output.table(["workspace", ">pages", ""], rows)


def _judgement(graph: Graph, page: Page) -> dict[str, Any] | None:
    answer = graph.judgement(page.id)
    return page_document(answer) | {"stale": why_stale(graph, answer)} if answer else None


def _show_body(output: Output, graph: Graph, page: Page) -> None:
    if not graph.is_current(page.id):
        output.say(f"Superseded by {graph.current(page.id).short_id}.", "yellow")
    elif page.type == "judgement" and (reason := why_stale(graph, page)):
        output.say(f"Stale: {reason}.", "yellow")
    if page.location:
        output.say(f"From {page.location}", "dim")
    if page.content not in {"", page.headline}:
        output.say(page.content)
    for score in scores(page):
        output.say(
            f"{score}: {page.credence_reason if score.startswith('credence') else page.robustness_reason}", "dim"
        )
    for link in graph.links_from(page.id, "cites"):
        if link.quote:
            check = "in" if link.quote_found else "NOT FOUND in"
            output.say(f"“{link.quote}” ({check} {link.to_id[:8]})", "dim" if link.quote_found else "red")
