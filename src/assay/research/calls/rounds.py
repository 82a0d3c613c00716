"""Makes a research call, in rounds. Each round gathers context and runs the tool loop.

The model ends a round by rating its fruit: how much another round would add. A low rating ends the call.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from assay.engine.failures import BadReply, Malformed
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.tags import tagged
from assay.engine.workflows.tools import FunctionTool
from assay.llm.layout import SHORTEST_CACHED_CHARACTERS
from assay.research import context
from assay.research.calls import web
from assay.research.calls.call import ResearchCall, ResearchLoop
from assay.research.calls.call_types import CallType, ContextRecipe, common_tools
from assay.research.calls.sources import next_passage, sources_in_place
from assay.research.calls.tools import READING_TOOLS, add_conclusion, explore, finish, note_remarks
from assay.research.context import ContextItem
from assay.research.graph import CallRecord, Link, Page
from assay.research.matching import Span
from assay.research.state import ResearchState
from assay.text import one_line, sentences, storable

_RELATED_PAGES = 12
_WORDS_OF_A_LOWER_JUDGEMENT = 150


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
    """Run rounds of one call until its fruit is low, or its rounds or the units of `state` run out."""
    affordable = state.left if call_type.units_per_round else 1
    for number in range(1, min(affordable, 1 if state.knobs.smoke_test else call_type.rounds) + 1):
        call = ResearchCall(state, f"round-{number}", state.graph.current(scope_id), source_id)
        record = await _round(call, call_type, guidance)
        if record is None or record.fruit is None or record.fruit <= call_type.stops_at_fruit:
            break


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


class _Opening(NamedTuple):
    """What a round starts with."""

    values: dict[str, Any]
    """For the prompt."""
    shared_tools: list[FunctionTool]
    passage: Span | tuple[()]
    """For an ingest, the part of its source that it reads."""


async def _round(call: ResearchCall, call_type: CallType, guidance: str) -> CallRecord | None:
    """None if there was nothing for it to do."""
    tools, owed = _tools_of(call, call_type), call_type.must_write
    if (opening := await _opening(call, call_type, tools, guidance)) is None:
        return None
    prompt = CALL.but(words=max(CALL.words, 2 * opening.values["words"]) if owed else None)
    hosted = (web.hosted_search(call),) if call_type.uses_the_web and call.state.web == "hosted" else ()
    looks_around = call_type.context == "deep" or call_type.uses_the_web  # Other calls mostly end in their first turn.
    loop = ResearchLoop(
        call,
        tools,
        call_type.turns,
        shared_tools=opening.shared_tools,
        expects_more_turns=lambda: looks_around and not call.made.adds_something,
        reminder=lambda: owed and f"You have not recorded the {owed}. Call {tools[0].definition.name} now.",
        on_reply=partial(web.note_hosted_results, call),
    )
    source_id, units = call.source and call.source.id, call_type.units_per_round
    close = partial(call.close, call_type.name, units=units, source_id=source_id, span=opening.passage)
    call.state.spend(units)
    last_words = await loop.converse(replace(prompt.request(opening.values), tools=hosted))
    if owed == "judgement" and not call.finished:
        try:
            await _judge_in_prose(call, opening.values)
        except BadReply:
            await close()
            raise
    if last_words and not (owed or call.may_end):  # It ended in prose, which may hold a warning.
        note_remarks(call, warning=storable(last_words))
    return await close()


def _tools_of(call: ResearchCall, call_type: CallType) -> list[FunctionTool]:
    tools = [*call_type.tools, *READING_TOOLS]
    if call_type.context == "deep":
        tools.append(explore)
    if call_type.uses_the_web and call.state.web != "hosted":
        tools.append(web.web_search)
    return tools if call_type.must_write else [*tools, finish]


async def _opening(
    call: ResearchCall, call_type: CallType, tools: Sequence[FunctionTool], guidance: str
) -> _Opening | None:
    """None if the call has nothing to read: its source is all read, or there is no question for it to link."""
    owed, is_root = call_type.must_write, call.scope.id == call.root.id
    inquiry, in_place = call.in_full(call.root), await sources_in_place(call)
    reads_sources = not (call.source or call_type.context == "other_questions")
    material = "".join([inquiry, *(one.content for one in in_place)])
    shared = _tools_to_share(call, tools, material) if reads_sources else []
    # A view needs no source, but it is cheaper to start as the other calls do.
    sources = in_place if shared or (reads_sources and owed != "view") else []
    call.see(*sources, call.source)

    scope = context.headline(call.graph, call.scope) if is_root else call.in_full(call.scope)
    task, sees_all = call_type.task(call.state.prompts), bool(owed) or call_type.context == "map"
    remarks = context.remarks(call.graph, call.scope, call.limits.room // (8 if sees_all else 40), deep=sees_all)
    offered = repr([one.definition for one in shared or (tools[:1] if call.limits.tiny else tools)])
    room = call.room_beside(METHOD, inquiry, scope, task, offered, remarks, *(one.content for one in sources))
    values: dict[str, Any] = {
        "inquiry": inquiry,
        "sources": [(one, context.title(one)) for one in sources],
        "is_read_again": bool(shared) and not (is_root and owed == "judgement"),
        "scope": scope,
        "passage": None,
        "remarks": remarks,
        "task": task,
        "guidance": guidance,
        "owed": owed,
        "own_tools": [one.definition.name for one in tools] if shared else [],
        "tiny": call.limits.tiny,
        "web": call_type.uses_the_web,
        **_readership(call),
    }
    passage: Span | tuple[()] = ()
    if source := call.source:
        if (found := next_passage(call, source, room)) is None:
            return None
        passage, parts_left = found
        values |= {"source": source, "passage": source.content[slice(*passage)].strip(), "parts_left": parts_left}
        room //= 3
    if (pages := await gather_context(call, call_type.context, room, in_place)) is None:
        return None
    outdated = _repoint(call) if call_type.context == "deep" else []
    return _Opening(values | {"pages": pages, "outdated": outdated}, shared, passage)


def _tools_to_share(call: ResearchCall, own: Sequence[FunctionTool], material: str) -> list[FunctionTool]:
    """The tools that all the run's calls list, so that their requests start alike. Empty if that would save nothing.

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
    """For a model that failed to call `create_judgement`. Prose gives no robustness, so the page has none."""
    prompt = IN_PROSE.but(system=call.state.prompts.get("method", METHOD), words=values["words"])
    text = await call.run.ask("in-prose", call.state.model, prompt, **values)
    whole = (one for one in sentences(text) if re.search(r"\w.*[.!?。！？।؟]", one) and not one.startswith("#"))
    opening = next(whole, text)
    add_conclusion(call, "judgement", one_line(opening.strip("#*_>- ")), text, strict=False)
