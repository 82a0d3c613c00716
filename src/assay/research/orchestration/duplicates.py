"""Merging questions that ask the same thing, as calls that cannot see each other will write."""

from pydantic import BaseModel

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.research.calls.desk import Desk
from assay.research.graph import Graph
from assay.research.inquiry import Inquiry
from assay.research.pages import Link, Page
from assay.research.wording import terms

_CANDIDATES = 3
_LEAST_SIMILARITY = 0.75
_LEAST_SHARED_TERMS = 0.5
_PAIRS_PER_REQUEST = 15


class Duplicates(BaseModel):
    same: list[int]


SAME = Prompt(prompts_beside(__file__)("duplicates"), words=50).returning(Duplicates)


async def merge_duplicates(inquiry: Inquiry, scope_id: str, before: Graph) -> None:
    """Each question that is new since `before` gives way to an older one that it repeats."""
    desk = Desk(inquiry, "duplicates", inquiry.graph.current(scope_id), inquiry.setting.reader)
    questions = [page for page in desk.graph.pages.values() if page.type == "question"]
    doubtful: list[tuple[Page, Page]] = []
    for position, question in enumerate(questions):
        if question.id in before.pages:
            continue
        if twin := desk.twin(question.headline, questions[:position]):
            desk.add(Link("supersedes", twin.id, question.id))
        elif not desk.reader.tiny:  # Its guess would merge questions that differ.
            later = (page.id for page in questions[position:])
            for page, similarity in await desk.search(question.headline, _CANDIDATES, "question", besides=later):
                if (similarity or 0) >= _LEAST_SIMILARITY or _overlap(page, question) >= _LEAST_SHARED_TERMS:
                    doubtful.append((page, question))
    for start in range(0, len(doubtful), _PAIRS_PER_REQUEST):
        pairs = doubtful[start : start + _PAIRS_PER_REQUEST]
        desk.see(page for pair in pairs for page in pair)
        answer = await desk.run.optional(desk.run.ask(desk.step("compare"), desk.reader.model, SAME, pairs=pairs))
        for number, (older, newer) in enumerate(pairs, 1):
            if answer and number in answer.same and desk.graph.is_current(newer.id):
                desk.add(Link("supersedes", older.id, newer.id))
    if desk.made.adds_something:
        await desk.close("merge_duplicates")


def _overlap(one: Page, other: Page) -> float:
    ours, theirs = set(terms(one.headline)), set(terms(other.headline))
    return len(ours & theirs) / max(1, len(ours | theirs))
