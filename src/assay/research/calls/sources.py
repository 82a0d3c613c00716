"""Which sources a call is shown whole, and which parts of the others an ingest has still to read."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from assay.research import context
from assay.research.calls.call import ResearchCall
from assay.research.graph import Graph, Page
from assay.research.matching import Span, best_span, size, spans
from assay.research.state import ModelLimits

_MOST_SOURCES_IN_PLACE = 12
_SHORTEST_PASSAGE = 1_000


def unread(graph: Graph, scope_id: str, source: Page) -> list[Span]:
    """The stretches of a source that no ingest has read for this scope."""
    read = sorted(one.span for one in graph.calls_on(scope_id) if one.source_id == source.id and one.span)
    gaps, reached = [], 0
    for start, end in [*read, (len(source.content),) * 2]:
        if start > reached:
            gaps.append((reached, start))
        reached = max(reached, end)
    return gaps


def next_passage(call: ResearchCall, source: Page, room: int) -> tuple[Span, int] | None:
    """The most relevant unread part of a source, and how many unread parts are left after it."""
    gaps = unread(call.graph, call.scope.id, source)
    parts = [part for gap in gaps for part in spans(source.content, max(_SHORTEST_PASSAGE, room), *gap)]
    return (best_span(source.content, parts, call.query), len(parts) - 1) if parts else None


async def sources_in_place(call: ResearchCall) -> list[Page]:
    """The sources that calls are shown whole, so that no ingest is needed: the most relevant, while they fit."""
    root, room = call.root, call.limits.room_for_sources
    if not (room and call.graph.of_type("source")):
        return []
    new = [page for page in context.since_judgement(call.graph, root) if page.type == "source"]
    hits = await call.search(f"{root.headline} {root.content[:300]}", _MOST_SOURCES_IN_PLACE, "source")
    # Sources that an earlier run ingested come last. This run's ingests do not count, so that the choice is stable.
    judged = call.graph.judgement(root.id)
    earlier = takewhile(lambda change: judged not in change.pages, call.graph.changes) if judged else ()
    ingested = {change.note.source_id for change in earlier if change.note}
    ranked = sorted((hit.page for hit in hits), key=lambda page: (page not in new, page.id in ingested))
    chosen = {source.id for source in _while_they_fit(ranked, room)}
    return [source for source in call.graph.of_type("source") if source.id in chosen]  # In one order, for the cache.


def bytes_of_sources_in_a_call(sources: Sequence[Page], limits: ModelLimits) -> int:
    """For an estimate, which runs no search and so takes every source to be relevant.

    A call reads those that fit in place, or else as much of the others as one ingest takes.
    """
    in_place = list(_while_they_fit(sources, limits.room_for_sources))[:_MOST_SOURCES_IN_PLACE]
    whole, everything = (sum(size(one.content) for one in some) for some in (in_place, sources))
    return max(whole, min(everything, limits.room_for_pages(0)))


def _while_they_fit(sources: Iterable[Page], room: int) -> Iterator[Page]:
    for source in sources:
        if size(source.content) <= room:
            room -= size(source.content)
            yield source
