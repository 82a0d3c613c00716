"""Making a call: context, tool loop, closing review, and again while there is fruit and budget."""

import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, Field

from assay.engine.failures import BadReply, Malformed
from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.engine.workflows.tags import tagged
from assay.research import context
from assay.research.calls import web
from assay.research.calls.arguments import OutOfTen
from assay.research.calls.conclusions import conclude
from assay.research.calls.desk import Desk
from assay.research.calls.kinds import WEB_RESEARCH, Kind
from assay.research.calls.tools import converse
from assay.research.context import Item
from assay.research.graph import Graph
from assay.research.inquiry import Inquiry
from assay.research.pages import Link, Note, Page
from assay.research.passages import Span, best_span, spans
from assay.text import one_line

_RELATED_PAGES = 12
_MAPPED_QUESTIONS = 80
_SHORTEST_PASSAGE = 1_000


class Review(BaseModel):
    gaps: str
    context_was_adequate: bool
    confidence: Annotated[int, Field(ge=0, le=5)]
    fruit: OutOfTen


def _judgement_in(reply: str) -> str:
    if not any(map(str.isalpha, text := tagged(reply, "judgement") or reply.strip())):
        raise Malformed("the judgement is empty")
    return text


_prompt = prompts_beside(__file__)

METHOD = _prompt("method")
CALL = Prompt(_prompt("call"), system=METHOD, words=1_500)
REVIEW = Prompt(_prompt("review"), words=100).returning(Review)
IN_PROSE = Prompt(_prompt("in_prose"), system=METHOD, words=300, tag="judgement").parsed(_judgement_in)


async def make_call(
    inquiry: Inquiry, kind: Kind, scope_id: str, *, guidance: str = "", source_id: str | None = None
) -> None:
    """Use as many of the inquiry's units as the call can make use of."""
    most = 1 if inquiry.setting.knobs.smoke_test else kind.rounds
    for number in range(1, min(most, inquiry.left if kind.units_per_round else 1) + 1):
        desk = Desk(inquiry, f"round-{number}", inquiry.graph.current(scope_id), inquiry.setting.reader)
        desk.source = inquiry.graph.pages[source_id] if source_id else None
        note = await _round(desk, kind, guidance)
        if note is None or note.fruit is None or note.fruit <= kind.enough:
            break


def unread(graph: Graph, scope_id: str, source: Page) -> list[Span]:
    """The stretches of a source that no ingest has read for this scope."""
    read = sorted(note.span for note in graph.notes(scope_id) if note.source_id == source.id and note.span)
    gaps, reached = [], 0
    for start, end in [*read, (len(source.content),) * 2]:
        gaps += [(reached, start)] * (start > reached)
        reached = max(reached, end)
    return gaps


async def gather_context(desk: Desk, recipe: str, room: int) -> context.Packed:
    items = list(context.surroundings(desk.graph, desk.scope, deep=recipe == "deep"))
    if recipe == "map":
        items += context.outline(desk.graph, desk.scope, _MAPPED_QUESTIONS)
    shown = [item.page.id for item in items] + ([desk.source.id] if desk.source else [])
    hits = await desk.search(desk.query, _RELATED_PAGES, "claim", "judgement", "source", "question", besides=shown)
    related = [
        Item("Elsewhere in the workspace", hit.page) for hit in sorted(hits, key=lambda h: h.page.type != "source")
    ]
    return desk.pack(items + related, room)


async def _round(desk: Desk, kind: Kind, guidance: str) -> Note | None:
    """None if there was nothing for it to do."""
    moves, hosted = list(kind.moves), []
    if kind.name == WEB_RESEARCH.name and desk.inquiry.setting.web == "hosted":
        hosted.append(web.hosted_search(desk))
    elif kind.name == WEB_RESEARCH.name:
        moves.append(web.web_search)
    brief = desk.brief()
    room = desk.room_beside(
        METHOD, brief, kind.task, repr([one.tool for one in moves[: 1 if desk.reader.tiny else None]])
    )
    values: dict[str, Any] = {"brief": brief, "task": kind.task, "guidance": guidance, "passage": None}
    facts: dict[str, Any] = {"units": kind.units_per_round}

    if desk.source:
        if not (span := _next_passage(desk, desk.source, max(_SHORTEST_PASSAGE, room))):
            return None
        desk.see([desk.source])
        values |= {"source": desk.source, "passage": desk.source.content[span[0] : span[1]].strip()}
        facts |= {"source_id": desk.source.id, "span": span}
        room //= 3
    if kind.context == "other_questions":
        if desk.reader.tiny or not (others := await _other_questions(desk)):
            return None
        values["pages"] = desk.pack([*context.outline(desk.graph, desk.scope, _MAPPED_QUESTIONS), *others], room).text
    else:
        values["pages"] = (await gather_context(desk, kind.context, room)).text
    values["outdated"] = _repoint(desk) if kind.context == "deep" else []

    def reminder() -> str | None:
        return f"You have not recorded the {kind.owes}. Call {moves[0].tool.name} now." if kind.owes else None

    def goes_on() -> bool:
        # What is owed ends the call at once, and comes in the first turn unless the task is to look around.
        return not desk.made.adds_something and (not kind.owes or kind.context == "deep")

    desk.inquiry.spend(kind.units_per_round)
    opening = replace(CALL.request(values), tools=tuple(hosted))
    remarks = await converse(
        desk, opening, moves, kind.turns, goes_on=goes_on, reminder=reminder, on_reply=web.note_hosted_results
    )
    if kind.owes == "judgement" and not desk.finished:
        try:
            await _judge_in_prose(desk, values)
        except BadReply:
            await desk.close(kind.name, **facts)
            raise
    if remarks is not None or desk.made.adds_something:
        facts |= await _review(desk, kind, remarks or "")
    return await desk.close(kind.name, **facts)


def _next_passage(desk: Desk, source: Page, room: int) -> Span | None:
    parts = [part for gap in unread(desk.graph, desk.scope.id, source) for part in spans(source.content, room, *gap)]
    return best_span(source.content, parts, desk.query) if parts else None


async def _other_questions(desk: Desk) -> list[Item]:
    inside = [page.id for page in desk.graph.subtree(desk.scope.id)]
    hits = await desk.search(desk.query, _RELATED_PAGES, "question", besides=inside)
    return [Item("Questions from elsewhere in the workspace", hit.page) for hit in hits]


def _repoint(desk: Desk) -> list[str]:
    """Point considerations at what has replaced their premises, and list them to be looked at again."""
    outdated = []
    for link in desk.graph.considerations(desk.scope.id):
        claim = desk.graph.pages[link.from_id]
        for premise in desk.graph.outdated_premises(claim.id):
            now = desk.graph.current(premise.id)
            desk.add(Link("depends_on", claim.id, now.id))
            outdated.append(f"[{claim.short_id}] rests on [{now.short_id}], which has changed since.")
    return outdated


async def _judge_in_prose(desk: Desk, values: dict[str, Any]) -> None:
    """For a model that could not work the tool. It gives no robustness, so the page has none."""
    text = await desk.run.ask("in-prose", desk.reader.model, IN_PROSE, **values)
    sentences = re.split(r"(?<=[.!?])\s|\n", text)
    opening = next((one for one in sentences if re.search(r"\w.*[.!?]", one) and not one.startswith("#")), text)
    conclude(desk, "judgement", one_line(opening.strip("#*_>- ")), text, strict=False)


async def _review(desk: Desk, kind: Kind, remarks: str) -> dict[str, Any]:
    made = [context.headline(desk.graph, page) for page in (*desk.made.pages, *desk.made.rescored)]
    values = {"scope": desk.scope, "task": kind.summary, "made": made[:20], "remarks": one_line(remarks, 2_000)}
    review = await desk.run.optional(desk.run.ask("review", desk.reader.model, REVIEW, **values))
    return review.model_dump() if review else {}
