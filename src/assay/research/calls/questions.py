"""The moves that make and place questions."""

from typing import Annotated

from pydantic import Field

from assay.research.calls.arguments import Arguments, Headline, Impact, PageId, ScopeOrId, Text
from assay.research.calls.desk import BadMove, Desk
from assay.research.calls.tools import move
from assay.research.pages import Link, Page
from assay.research.wording import normalised


class Asking(Arguments):
    headline: Headline
    impact: Impact
    content: Annotated[Text, Field(description="What would count as an answer, and why it matters.")] = ""


class Subquestion(Asking):
    parent: ScopeOrId = ""


class SharedQuestion(Asking):
    parents: Annotated[tuple[PageId, ...], Field(min_length=2, description="The questions that it would help answer.")]


class Placing(Arguments):
    question: PageId
    impact: Impact
    parent: ScopeOrId = ""


@move("Ask a subquestion of your scope, or of another question or claim.")
async def create_question(desk: Desk, given: Subquestion) -> str:
    return _ask(desk, given, [desk.page(given.parent, "question", "claim")])


@move("Ask one question that belongs under several others.")
async def create_shared_question(desk: Desk, given: SharedQuestion) -> str:
    parents = list(dict.fromkeys(desk.page(parent, "question", "claim") for parent in given.parents))
    if len(parents) < 2:
        raise BadMove("a shared question needs two different parents.")
    return _ask(desk, given, parents)


@move("Make a question that already exists a subquestion of your scope, or of another question.")
async def link_subquestion(desk: Desk, given: Placing) -> str:
    question, parent = desk.page(given.question, "question"), desk.page(given.parent, "question", "claim")
    desk.add(_placed(desk, question, parent, given.impact))
    return f"[{question.short_id}] is now under [{parent.short_id}]."


def _ask(desk: Desk, given: Asking, parents: list[Page]) -> str:
    questions = (page for page in desk.graph.pages.values() if page.type == "question")
    if twin := desk.twin(given.headline, questions):
        question = desk.graph.current(twin.id)
        if not (parents := [parent for parent in parents if question not in desk.graph.below(parent.id)]):
            raise BadMove(f"that question is already there, as [{question.short_id}]. Add something new, or stop.")
        desk.add(*(_placed(desk, question, parent, given.impact) for parent in parents))
        return f"That question already exists, so [{question.short_id}] was linked instead."
    question_id = desk.new_id("question", parents[0].id, normalised(given.headline))
    links = (Link("child_question", parent.id, question_id, impact=given.impact) for parent in parents)
    desk.add(Page(question_id, "question", given.headline, given.content), *links)
    return f"Recorded [{desk.graph.pages[question_id].short_id}]."


def _placed(desk: Desk, question: Page, parent: Page, impact: int) -> Link:
    if any(page.id == parent.id for page in desk.graph.subtree(question.id)):
        raise BadMove(f"[{question.short_id}] is [{parent.short_id}] or above it, so it cannot also be under it.")
    return Link("child_question", parent.id, question.id, impact=impact)
