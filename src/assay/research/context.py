"""What a model is shown of the graph, packed into the room that it has."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple

from assay.research.graph import Graph, Page
from assay.research.matching import best_span, size, spans

PASSAGE_BYTES = 2_400

_MOST_QUESTIONS_IN_AN_OUTLINE = 80
_ROOM_TO_SAY_WHAT_IS_LEFT_OUT = 40
_SHARE_FOR_HEADLINES = 0.6


class ContextItem(NamedTuple):
    heading: str
    page: Page
    remark: str = ""


@dataclass(frozen=True)
class Packed:
    text: str
    shown: list[Page]
    whole: bool
    """Nothing had to be shortened or left out."""


def surroundings(graph: Graph, scope: Page, *, deep: bool) -> Iterator[ContextItem]:
    """What is linked to `scope`, the most needed first. `deep` goes on to what that in turn rests on."""
    for heading, page in (("Current judgement", graph.judgement(scope.id)), ("Current view", graph.view(scope.id))):
        if page:
            yield ContextItem(heading, page)
    for link in graph.subquestions(scope.id):
        yield ContextItem("Subquestions", graph.pages[link.to_id], link.label)
        if answer := graph.judgement(link.to_id):
            yield ContextItem("Subquestions", answer, f"answers [{graph.pages[link.to_id].short_id}]")
    for link in graph.considerations(scope.id):
        yield ContextItem("Considerations", graph.pages[link.from_id], link.label)
    for link in graph.links_to(scope.id, "variant"):
        yield ContextItem("Other ways to put it", graph.pages[link.from_id])
    parents = [link.from_id for link in graph.links_to(scope.id, "child_question")]
    for parent_id in parents + [link.to_id for link in graph.links_from(scope.id, "consideration")]:
        yield ContextItem("What it bears on", graph.pages[parent_id])
    resting = [scope, *graph.below(scope.id)] if deep else [scope]
    for page in resting[1:]:
        for link in graph.considerations(page.id):
            yield ContextItem("Further down", graph.pages[link.from_id], f"{link.direction} [{page.short_id}]")
    for page in resting:
        for link in graph.links_from(page.id, "depends_on", "cites"):
            yield ContextItem("What it rests on", graph.current(link.to_id), f"cited by [{page.short_id}]")


def pack(graph: Graph, items: Iterable[ContextItem], room: int, query: str) -> Packed:
    """Headlines first, so that the model knows what exists; then whole pages, in order, while they fit."""
    wanted: dict[str, ContextItem] = {}
    for item in items:
        wanted.setdefault(item.page.id, item)
    kept: list[tuple[ContextItem, str]] = []
    used = _ROOM_TO_SAY_WHAT_IS_LEFT_OUT
    for item in wanted.values():
        line = headline(graph, item.page, item.remark)
        opens_a_section = not kept or kept[-1][0].heading != item.heading
        used_then = used + size(line) + 2 + (len(item.heading) + 5 if opens_a_section else 0)
        if used_then > room * _SHARE_FOR_HEADLINES:
            break
        kept.append((item, line))
        used = used_then
    left_out = len(wanted) - len(kept)
    ending = [f"({left_out} more pages did not fit.)"] if left_out else []
    whole = not left_out
    for n, (item, line) in enumerate(kept):
        rest = body(graph, item.page, query, min(PASSAGE_BYTES, max(room - used - 100, PASSAGE_BYTES // 4)))
        if used + size(rest) + 1 <= room:
            kept[n] = (item, f"{line}\n{rest}".rstrip())
            used += size(rest) + 1
        else:
            whole = False
    sections = [
        "\n\n".join([f"## {heading}", *(text for _, text in entries)])
        for heading, entries in groupby(kept, lambda entry: entry[0].heading)
    ]
    return Packed("\n\n".join(sections + ending), [item.page for item, _ in kept], whole)


def headline(graph: Graph, page: Page, remark: str = "") -> str:
    facts = [page.type, *page.scores, *filter(None, [remark])]
    if not graph.is_current(page.id):
        facts.append(f"replaced by [{graph.current(page.id).short_id}]")
    return f"[{page.short_id}] ({'; '.join(facts)}) {title(page)}"


def title(page: Page) -> str:
    """The headline and, for a source, its file or URL, which often says more than its title does."""
    return f"{page.headline} ({page.location})" if page.location else page.headline


def body(graph: Graph, page: Page, query: str, room_for_passage: int) -> str:
    """All of a page but its headline. Of a long source, the passage that best fits `query`."""
    if page.type == "source":
        parts = spans(page.content, room_for_passage)
        if len(parts) <= 1:
            return page.content
        start, end = best_span(page.content, parts, query)
        return f"(One passage of {len(parts)}.)\n{page.content[start:end].strip()}"
    lines = [page.content] if page.content != page.headline else []
    lines += [f"{heading}: {text}" for heading, text in page.further_parts.items()]
    reasons = {"Credence": page.credence_reason, "Robustness": page.robustness_reason}
    lines += [f"{score}: {reason}" for score, reason in reasons.items() if reason]
    cites = graph.links_from(page.id, "cites")
    with_a_quote = {link.to_id for link in cites if link.quote}
    for link in (link for link in cites if link.quote or link.to_id not in with_a_quote):
        quoted = f": “{link.quote}”" if link.quote else ""
        warning = " (these words are NOT in that source)" if link.quote_found is False else ""
        lines.append(f"Source [{graph.pages[link.to_id].short_id}]{quoted}{warning}")
    return "\n".join(filter(None, lines))


def remarks(graph: Graph, scope: Page, room: int, *, deep: bool) -> str:
    """The warnings and gaps that calls on `scope` reported or, with `deep`, that those anywhere under it did."""
    said = [("Warning", call, call.warning) for call in graph.calls_under(scope)]
    said += [("Gap", call, call.gaps) for call in graph.latest_calls(scope)]
    lines: dict[str, str] = {}
    for kind, call, text in said:
        if text and (deep or call.scope_id == scope.id):
            lines.setdefault(text, f"- {kind} from {call.call} on [{graph.current(call.scope_id).short_id}]: {text}")
    used = accumulate(map(size, lines.values()))
    kept = [line for line, total in zip(lines.values(), used, strict=True) if total <= room]
    if left_out := len(lines) - len(kept):
        kept.append(f"({left_out} more did not fit.)")
    return "\n".join(kept)


def since_judgement(graph: Graph, scope: Page) -> list[Page]:
    """The sources and subquestions that have been added since `scope` was last judged."""
    if not (judgement := graph.judgement(scope.id)):
        return []
    questions = (page for page in graph.subtree(scope.id)[1:] if page.type == "question")
    return [page for page in (*graph.of_type("source"), *questions) if graph.changed_after(page.id, judgement.id)]


def outline(graph: Graph, root: Page) -> list[ContextItem]:
    """The questions under `root`, nearest first, each with its parents and its judgement."""
    questions = [page for page in graph.subtree(root.id)[1:] if page.type == "question"][:_MOST_QUESTIONS_IN_AN_OUTLINE]
    inside = {root.id, *(page.id for page in questions)}
    items = []
    for page in questions:
        parents = [link for link in graph.links_to(page.id, "child_question") if link.from_id in inside]
        places = (f"under [{graph.pages[link.from_id].short_id}] with {link.label}" for link in parents)
        items.append(ContextItem("Map of subquestions", page, ", ".join(places)))
        if answer := graph.judgement(page.id):
            items.append(ContextItem("Map of subquestions", answer, f"answers [{page.short_id}]"))
    return items
