"""The moves that sum up: judgements and views. Each new one supersedes the last."""

from collections import Counter
from typing import Annotated, Literal, get_args

from pydantic import Field

from assay.research.calls.arguments import Arguments, Headline, Robustness, Words
from assay.research.calls.claims import receipt
from assay.research.calls.desk import Desk
from assay.research.calls.tools import move
from assay.research.pages import Link, Page, PageType
from assay.text import one_line

Section = Literal[
    "broader_context", "confident_views", "live_hypotheses", "key_evidence", "assessments", "key_uncertainties", "other"
]

_MOST_ITEMS_AT = {5: 5, 4: 10, 3: 25, 2: 50}


class Judgement(Arguments):
    content: Annotated[Words, Field(description="Your reasoning. Cite each page that it rests on, as [1a2b3c4d].")]
    headline: Annotated[Headline, Field(description="The answer itself in one sentence, with how sure you are.")]
    robustness_reason: Words
    robustness: Robustness


class ViewItem(Arguments):
    section: Section
    text: Annotated[Words, Field(description="One point, citing the pages behind it.")]
    importance: Annotated[int, Field(ge=1, le=5, description="5 is for the few that no reader could do without.")]


class SectionedView(Arguments):
    headline: Headline
    items: Annotated[tuple[ViewItem, ...], Field(min_length=1)]


class FreeformView(Arguments):
    headline: Headline
    framing: Annotated[Words, Field(description="How the question is best understood.")]
    conclusions: Annotated[Words, Field(description="What can be said so far, citing pages.")]
    research_direction: Annotated[Words, Field(description="What to look into next.")]
    returns_to_further_work: Annotated[Words, Field(description="How much more work would change.")]


@move("Give the answer to your scope as the evidence now stands. This ends the call.")
async def create_judgement(desk: Desk, given: Judgement) -> str:
    return conclude(desk, "judgement", given.headline, given.content, given.robustness, given.robustness_reason)


@move("Write the whole view afresh, as separate points. This ends the call.")
async def write_view(desk: Desk, given: SectionedView) -> str:
    kept: list[tuple[ViewItem, int]] = []
    filled: Counter[int] = Counter()
    for item in sorted(given.items, key=lambda item: -item.importance):
        # One that finds its level full moves down, and what reaches 1 is pruned.
        if level := next((n for n in range(item.importance, 1, -1) if filled[n] < _MOST_ITEMS_AT[n]), None):
            filled[level] += 1
            kept.append((item, level))
    sections = []
    for section in get_args(Section):
        if points := [f"- {one_line(i.text, 2_000)} (importance {level})" for i, level in kept if i.section == section]:
            sections.append("\n".join([f"{_title(section)}:", *points]))
    return conclude(desk, "view", given.headline, "\n\n".join(sections))


@move("Write the whole view afresh, in prose. This ends the call.")
async def write_prose_view(desk: Desk, given: FreeformView) -> str:
    sections = (f"{_title(name)}:\n{text}" for name, text in given if name != "headline")
    return conclude(desk, "view", given.headline, "\n\n".join(sections))


def conclude(
    desk: Desk,
    kind: PageType,
    headline: str,
    content: str,
    robustness: int | None = None,
    robustness_reason: str = "",
    *,
    strict: bool = True,
) -> str:
    scope = desk.graph.current(desk.scope.id)
    # By step, so that a conclusion reached again is a new page, and no longer stale.
    page_id = desk.new_id(desk.run.step_id(kind), headline, content)
    basis = desk.graph.evidence(scope.id)
    page = Page(page_id, kind, headline, content, None, "", robustness, robustness_reason, basis=basis)
    earlier = desk.graph.judgement(scope.id) if kind == "judgement" else desk.graph.view(scope.id)
    circular = {scope.id, earlier and earlier.id}
    cited = [link for link in desk.citations(page, strict=strict) if link.to_id not in circular]
    replaces = [Link("supersedes", page.id, earlier.id)] if earlier else []
    desk.add(page, *replaces, Link("answers" if kind == "judgement" else "view_of", page.id, scope.id), *cited)
    desk.finished = True
    return receipt(desk, page)


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize()
