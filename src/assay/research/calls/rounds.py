"""Makes a call. Each round gathers context and runs the tool loop, until fruit or budget runs out."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

from assay.engine.failures import BadReply, Malformed
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.tags import tagged
from assay.engine.workflows.tools import FunctionTool
from assay.llm.layout import SHORTEST_CACHED_CHARACTERS
from assay.research import context
from assay.research.calls import web
from assay.research.calls.call import ResearchCall, ResearchLoop
from assay.research.calls.call_types import CallType, ContextRecipe, common_tools
from assay.research.calls.tools import READING_TOOLS, add_conclusion, explore, finish, note_remarks
from assay.research.context import ContextItem
from assay.research.graph import CallRecord, Graph, Link, Page
from assay.research.matching import Span, best_span, size, spans
from assay.research.state import ModelLimits, ResearchState
from assay.text import one_line, sentences, storable

_RELATED_PAGES = 12
_MOST_SOURCES_IN_PLACE = 12
_WORDS_OF_A_LOWER_JUDGEMENT = 150
_SHORTEST_PASSAGE = 1_000


def _judgement_in(reply: str) -> str:
    if not any(map(str.isalpha, text := tagged(reply, "judgement") or reply.strip())):
        raise Malformed("the judgement is empty")
    return text


_prompt = prompts_beside(__file__)

METHOD = _prompt("method")
CALL = Prompt(f"{_prompt('material')}\n{_prompt('call')}", system=METHOD, words=1_500)
IN_PROSE = Prompt(f"{_prompt('material')}\n{_prompt('in_prose')}", tag="judgement").parsed(_judgement_in)


async def make_call(
    state: ResearchState, call_type: CallType, scope_id: str, guidance: str = "", source_id: str | None = None
) -> None:
    """Use as many of the units that are left as the call can make use of."""
    most = 1 if state.knobs.smoke_test else call_type.rounds
    for number in range(1, min(most, state.left if call_type.units_per_round else 1) + 1):
        call = ResearchCall(state, f"round-{number}", state.graph.current(scope_id), source_id)
        record = await _round(call, call_type, guidance)
        if record is None or record.fruit is None or record.fruit <= call_type.stops_at_fruit:
            break


def unread(graph: Graph, scope_id: str, source: Page) -> list[Span]:
    """The stretches of a source that no ingest has read for this scope."""
    read = sorted(one.span for one in graph.calls_on(scope_id) if one.source_id == source.id and one.span)
    gaps, reached = [], 0
    for start, end in [*read, (len(source.content),) * 2]:
        gaps += [(reached, start)] * (start > reached)
        reached = max(reached, end)
    return gaps


async def sources_in_place(call: ResearchCall) -> list[Page]:
    """The sources that calls are shown whole, so that no ingest is needed: the most relevant, while they fit."""
    root, room = call.root, call.limits.room_for_sources
    if not (room and call.graph.of_type("source")):
        return []
    new = [page for page in context.since_judgement(call.graph, root) if page.type == "source"]
    hits = await call.search(f"{root.headline} {root.content[:300]}", _MOST_SOURCES_IN_PLACE, "source")
    # Only what earlier runs ingested gives way, so that the choice holds for all of this run.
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


async def gather_context(
    call: ResearchCall, recipe: ContextRecipe, room: int, besides: Collection[Page] = ()
) -> str | None:
    """The pages that a call is shown. None if it needs questions from elsewhere, and there are none."""
    outline = context.outline(call.graph, call.scope) if recipe in {"map", "other_questions"} else []
    if recipe == "other_questions":
        inside = [page.id for page in call.graph.subtree(call.scope.id)]
        hits = [] if call.limits.tiny else await call.search(call.query, _RELATED_PAGES, "question", besides=inside)
        others = [ContextItem("Questions from elsewhere in the workspace", hit.page) for hit in hits]
        return call.pack(outline + others, room).text if others else None
    items = [*context.surroundings(call.graph, call.scope, deep=recipe == "deep"), *outline]
    items = [item for item in items if item.page not in besides]
    shown = [page.id for page in besides] + [item.page.id for item in items] + ([call.source.id] if call.source else [])
    hits = await call.search(call.query, _RELATED_PAGES, "claim", "judgement", "source", "question", besides=shown)
    hits.sort(key=lambda hit: hit.page.type != "source")
    return call.pack(items + [ContextItem("Elsewhere in the workspace", hit.page) for hit in hits], room).text


async def _round(call: ResearchCall, call_type: CallType, guidance: str) -> CallRecord | None:
    """None if there was nothing for it to do."""
    deep, owed, on_the_web = call_type.context == "deep", call_type.must_write, call_type.name == "web_research"
    hosted = (web.hosted_search(call),) if on_the_web and call.state.web == "hosted" else ()
    tools = [*call_type.tools, *READING_TOOLS] + [explore] * deep + [web.web_search] * (on_the_web and not hosted)
    tools += [finish] * (not owed)
    inquiry, in_place = call.in_full(call.root), await sources_in_place(call)
    reads_sources = not (call.source or call_type.context == "other_questions")
    material = "".join([inquiry, *(one.content for one in in_place)])
    listed = _tools_to_share(call, tools, material) if reads_sources else []
    # A view needs no source, but it is cheaper to start as the other calls do.
    sources = in_place if listed or (reads_sources and owed != "view") else []
    call.see(*sources)

    is_root = call.scope.id == call.root.id
    scope = context.headline(call.graph, call.scope) if is_root else call.in_full(call.scope)
    task, sees_all = call_type.task(call.state.prompts), bool(owed) or call_type.context == "map"
    remarks = context.remarks(call.graph, call.scope, call.limits.room // (8 if sees_all else 40), deep=sees_all)
    offered = repr([one.definition for one in listed or (tools[:1] if call.limits.tiny else tools)])
    room = call.room_beside(METHOD, inquiry, scope, task, offered, remarks, *(one.content for one in sources))
    values: dict[str, Any] = {
        "inquiry": inquiry,
        "sources": [(one, context.title(one)) for one in sources],
        "is_read_again": bool(listed) and not (is_root and owed == "judgement"),
        "scope": scope,
        "passage": None,
        "remarks": remarks,
        "task": task,
        "guidance": guidance,
        "owed": owed,
        "own_tools": [one.definition.name for one in tools] if listed else [],
        "tiny": call.limits.tiny,
        "web": on_the_web,
        **_readership(call),
    }
    facts: dict[str, Any] = {"units": call_type.units_per_round}

    if source := call.source:
        gaps = unread(call.graph, call.scope.id, source)
        if not (parts := [part for gap in gaps for part in spans(source.content, max(_SHORTEST_PASSAGE, room), *gap)]):
            return None
        start, end = best_span(source.content, parts, call.query)
        call.see(source)
        values |= {"source": source, "passage": source.content[start:end].strip(), "parts_left": len(parts) - 1}
        facts |= {"source_id": source.id, "span": (start, end)}
        room //= 3
    if (pages := await gather_context(call, call_type.context, room, in_place)) is None:
        return None
    values |= {"pages": pages, "outdated": _repoint(call) if deep else []}

    prompt = CALL.but(words=max(CALL.words, 2 * values["words"]) if owed else None)
    call.state.spend(call_type.units_per_round)
    last_words = await ResearchLoop(
        call,
        tools,
        call_type.turns,
        listed=listed,
        # Most calls end in their first turn. Those whose task is to look around do not.
        goes_on=lambda: not call.made.adds_something and (deep or on_the_web),
        reminder=lambda: owed and f"You have not recorded the {owed}. Call {tools[0].definition.name} now.",
        on_reply=partial(web.note_hosted_results, call),
    ).converse(replace(prompt.request(values), tools=hosted))
    if owed == "judgement" and not call.finished:
        try:
            await _judge_in_prose(call, values)
        except BadReply:
            await call.close(call_type.name, **facts)
            raise
    if last_words and not (owed or call.may_end):  # It ended in prose, which may hold a warning.
        note_remarks(call, warning=storable(last_words))
    return await call.close(call_type.name, **facts)


def _tools_to_share(call: ResearchCall, own: Sequence[FunctionTool], material: str) -> list[FunctionTool]:
    """The tools to list so that the call starts as the run's others do, or none if that would save nothing.

    A provider's cache matches from the first tool on, so only calls that list the same tools can share `material`.
    """
    if not (call.state.is_orchestrated and call.limits.caches and len(material) >= SHORTEST_CACHED_CHARACTERS):
        return []
    common = common_tools(call.state.knobs)
    return common if all(one in common for one in own) and not call.limits.tiny else []


def _readership(call: ResearchCall) -> dict[str, Any]:
    """Whom a judgement of the call's scope is for, and how long it should be."""
    knobs = call.state.knobs
    if call.scope.id == call.root.id:
        return {"reader": knobs.judgement_reader, "words": knobs.judgement_words, "is_the_answer": True}
    reader = "the researcher who will judge the inquiry"
    return {"reader": reader, "words": _WORDS_OF_A_LOWER_JUDGEMENT, "is_the_answer": False}


def _repoint(call: ResearchCall) -> list[str]:
    """Point considerations at what has replaced their premises, and list them to be looked at again."""
    outdated = []
    for link in call.graph.considerations(call.scope.id):
        claim = call.graph.pages[link.from_id]
        for premise in call.graph.outdated_premises(claim.id):
            now = call.graph.current(premise.id)
            call.add(Link("depends_on", claim.id, now.id))
            outdated.append(f"[{claim.short_id}] rests on [{now.short_id}], which has changed since.")
    return outdated


async def _judge_in_prose(call: ResearchCall, values: dict[str, Any]) -> None:
    """For a model that could not work the tool. It gives no robustness, so the page has none."""
    prompt = IN_PROSE.but(system=call.state.prompts.get("method", METHOD), words=values["words"])
    text = await call.run.ask("in-prose", call.state.model, prompt, **values)
    whole = (one for one in sentences(text) if re.search(r"\w.*[.!?。！？।؟]", one) and not one.startswith("#"))
    opening = next(whole, text)
    add_conclusion(call, "judgement", one_line(opening.strip("#*_>- ")), text, strict=False)
