"""Merges questions that ask the same thing. Calls that run side by side cannot see each other, and so write some."""

from pydantic import BaseModel

from assay.engine.workflows.prompts import Prompt, prompts_beside
from assay.research.calls.call import ResearchCall
from assay.research.graph import Graph, Link, Page
from assay.research.matching import terms
from assay.research.state import ResearchState

_CANDIDATES = 3
_LEAST_SIMILARITY = 0.75
_LEAST_SHARED_TERMS = 0.5
_PAIRS_PER_REQUEST = 15


class Duplicates(BaseModel):
    same: list[int]


SAME = Prompt(prompts_beside(__file__)("duplicates"), words=50).returning(Duplicates)


async def merge_duplicates(state: ResearchState, scope_id: str, before: Graph) -> None:
    """Each question that is new since `before` gives way to an older one that it repeats."""
    call = ResearchCall(state, "duplicates", state.graph.current(scope_id))
    questions = call.graph.of_type("question")
    doubtful: list[tuple[Page, Page]] = []
    for position, question in enumerate(questions):
        if question.id in before.pages:
            continue
        if same := call.with_headline(question.headline, questions[:position]):
            call.add(Link("supersedes", same.id, question.id))
        elif not call.limits.tiny:  # Its guess would merge questions that differ.
            later = (page.id for page in questions[position:])
            for page, similarity in await call.search(question.headline, _CANDIDATES, "question", besides=later):
                if (similarity or 0) >= _LEAST_SIMILARITY or _overlap(page, question) >= _LEAST_SHARED_TERMS:
                    doubtful.append((page, question))
    for start in range(0, len(doubtful), _PAIRS_PER_REQUEST):
        pairs = doubtful[start : start + _PAIRS_PER_REQUEST]
        call.see(*(page for pair in pairs for page in pair))
        answer = await call.run.optional(call.run.ask(call.next_step("compare"), state.model, SAME, pairs=pairs))
        for number, (older, newer) in enumerate(pairs, 1):
            if answer and number in answer.same and call.graph.is_current(newer.id):
                call.add(Link("supersedes", older.id, newer.id))
    if call.made.adds_something:
        await call.close("merge_duplicates")


def _overlap(one: Page, other: Page) -> float:
    ours, theirs = set(terms(one.headline)), set(terms(other.headline))
    return len(ours & theirs) / max(1, len(ours | theirs))
