"""The tools with which a call reads the graph, and adds claims, questions, judgements and views to it.

The descriptions, and the names of parameters and of nested models, are sent to the model.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from assay.engine.workflows.tools import ToolError
from assay.research.calls.call import ResearchCall, ScopeOrId, Text, Words, research_tool
from assay.research.calls.web import source_at
from assay.research.citations import CITATION, quotation_link
from assay.research.context import ContextItem, surroundings
from assay.research.graph import SHORT_ID, Direction, Link, Page, PageType
from assay.research.matching import normalised
from assay.text import one_line
from assay.validation import Strict

_SEARCH_RESULTS = 8
_BEARING = "Whether it counts for or against `answer`. With no `answer`: a yes, or the claim that it bears on."
_ANSWER = "If the question asks how much, which or why: the answer at stake, in a few words, such as 'over 10%'."
_STRENGTH = "Its weight, if true: 0 none, 1 slight, 2 modest, 3 substantial, 4 strong, 5 decisive."
_IMPACT = (
    "What its answer could do to its parent's: 0 nothing, 1-3 add detail, 4-6 shift it, 7-9 reverse it, 10 settle it."
)
_FRUIT = (
    "What another call like this would add: 0 nothing, 1-2 repeats, 3-4 detail, 5-6 a point, 7-8 several, 9-10 a lot."
)
_IMPORTANCE = "5 essential, 4 important, 3 useful, 2 background, 1 to be dropped."
_WARNING = "What could mislead whoever judges: a biased or dated source, a conflict, a shared premise. Omit if none."
_LONGEST_REMARK = 600
_MOST_POINTS_AT_IMPORTANCE = {5: 5, 4: 10, 3: 25, 2: 50}


def _headline(text: str) -> str:
    if not any(map(str.isalpha, CITATION.sub("", text))):
        raise ValueError("a headline needs words")
    return one_line(text, 400)


Headline = Annotated[
    Words,
    Field(description="One sentence that can be understood with no other page at hand."),
    AfterValidator(_headline),
]
PageId = Annotated[Words, Field(description="A page's id.")]
Credence = Annotated[int, Field(ge=1, le=9)]
Robustness = Annotated[int, Field(ge=1, le=5)]
Strength = Annotated[int, Field(ge=0, le=5, description=_STRENGTH)]
Impact = Annotated[int, Field(ge=0, le=10, description=_IMPACT)]
Bearing = Annotated[Direction, Field(description=_BEARING)]
AnswerAtStake = Annotated[Text, Field(description=_ANSWER)]
CredenceReason = Annotated[Words, Field(description="Why it is that likely, in a sentence.")]
RobustnessReason = Annotated[Words, Field(description="What has and has not been checked, in a sentence.")]
Caveat = Annotated[Text, Field(description=_WARNING)]
ViewSection = Literal[
    "broader_context", "confident_views", "live_hypotheses", "key_evidence", "assessments", "key_uncertainties", "other"
]


class Evidence(Strict):
    source: Annotated[Words, Field(description="A source page's id or, in web research, a URL that a search gave.")]
    quote: Annotated[Text, Field(description="The source's exact words.")] = ""


class NewClaim(Strict):
    headline: Headline
    content: Annotated[Words, Field(description="The argument for it. Cite what it rests on, as [1a2b3c4d].")]
    credence_reason: CredenceReason
    credence: Credence
    robustness_reason: RobustnessReason
    robustness: Robustness
    evidence: Annotated[tuple[Evidence, ...], Field(description="The passages that back it, if any do.")] = ()


class Consideration(NewClaim):
    answer: AnswerAtStake = ""
    direction: Bearing
    strength: Strength
    bears_on: ScopeOrId = ""


class ExtractedClaim(Consideration):
    evidence: SkipJsonSchema[tuple[Evidence, ...]] = ()  # `quote` is its evidence.
    quote: Annotated[Words, Field(description="The exact words of the passage that the claim is taken from.")]


class RevisedClaim(NewClaim):
    replaces: PageId


class NewQuestion(Strict):
    headline: Headline
    impact: Impact
    content: Annotated[Text, Field(description="What would count as an answer, and why it matters.")] = ""


class Subquestion(NewQuestion):
    parent: ScopeOrId = ""


class SharedQuestion(NewQuestion):
    parents: Annotated[tuple[PageId, ...], Field(min_length=2, description="The questions that it would help answer.")]


class ViewItem(Strict):
    section: ViewSection
    text: Annotated[Words, Field(description="One point, citing the pages behind it.")]
    importance: Annotated[int, Field(ge=1, le=5, description=_IMPORTANCE)]


@research_tool("Read one page in full.")
def load_page(
    call: ResearchCall,
    /,
    page: PageId,
    looking_for: Annotated[Text, Field(description="For a long source: words from the passage that you want.")] = "",
) -> str:
    call.loaded.append(found := call.page(page))
    return call.in_full(found, looking_for, call.room_for_a_result)


@research_tool("See what is linked to a page: its judgement, subquestions, considerations and support.")
def explore(call: ResearchCall, /, page: PageId) -> str:
    items = surroundings(call.graph, found := call.page(page), deep=False)
    return call.pack(items, call.room_for_a_result, found.headline).text or "Nothing is linked to it."


@research_tool("Search the whole workspace, including the text of its sources.")
async def search_workspace(call: ResearchCall, /, query: Words) -> str:
    items = [ContextItem("Results", hit.page) for hit in await call.search(query, _SEARCH_RESULTS)]
    return call.pack(items, call.room_for_a_result, query).text or "Nothing in the workspace matches."


READING_TOOLS = (load_page, search_workspace)


@research_tool("End the call, and tell the planner and the judge how it went. Send it in one turn with your pages.")
def finish(
    call: ResearchCall,
    /,
    gaps: Annotated[Text, Field(description="What you lacked or left unexamined, in a sentence or two.")],
    fruit: Annotated[int, Field(ge=0, le=10, description=_FRUIT)],
    warning: Caveat = "",
) -> str:
    note_remarks(call, gaps=gaps, warning=warning)
    call.review["fruit"] = fruit
    return "Noted. The call ends once you have nothing to read or to correct."


def note_remarks(call: ResearchCall, **remarks: str) -> None:
    call.review |= {name: one_line(text, _LONGEST_REMARK) for name, text in remarks.items() if text}


@research_tool("Record a claim that bears on your scope, or on another question or claim.")
async def create_claim(call: ResearchCall, /, given: Consideration) -> str:
    return await _add_consideration(call, given)


@research_tool("Record a claim that the passage makes, with the words that make it.")
async def extract_claim(call: ResearchCall, /, given: ExtractedClaim) -> str:
    assert call.source is not None
    return await _add_consideration(call, given, Evidence(source=call.source.short_id, quote=given.quote))


@research_tool("Record another version of the claim in your scope. The original stays.")
async def create_variant(call: ResearchCall, /, given: NewClaim) -> str:
    siblings = [call.graph.pages[link.from_id] for link in call.graph.links_to(call.scope.id, "variant")]
    claim = _claim(call, given, call.scope, [call.scope, *siblings])
    return await _add_claim(call, claim, Link("variant", claim.id, call.scope.id), given.evidence)


@research_tool("Replace a claim with a corrected one, which takes its place wherever it was a consideration.")
async def revise_claim(call: ResearchCall, /, given: RevisedClaim) -> str:
    claim = _claim(call, given, old := call.page(given.replaces, "claim"), [])
    return await _add_claim(call, claim, Link("supersedes", claim.id, old.id), given.evidence)


@research_tool("Attach a claim that already exists to your scope, or to another question or claim.")
def link_consideration(
    call: ResearchCall,
    /,
    claim: PageId,
    direction: Bearing,
    strength: Strength,
    answer: AnswerAtStake = "",
    bears_on: ScopeOrId = "",
) -> str:
    found, target = call.page(claim, "claim"), call.page(bears_on, "question", "claim")
    if found.id == target.id:
        raise ToolError("a claim cannot be a consideration for itself.")
    call.add(Link("consideration", found.id, target.id, direction, strength, answer=answer))
    return f"[{found.short_id}] now bears on [{target.short_id}]."


@research_tool("Note that two pages throw light on each other, though neither is evidence for the other.")
def link_related(call: ResearchCall, /, page: PageId, other: ScopeOrId = "") -> str:
    link = Link("related", call.page(page).id, call.page(other).id)
    if link.from_id == link.to_id:
        raise ToolError("those are the same page.")
    call.add(link)
    return "Linked."


@research_tool("Give a claim new scores, when what you have seen calls for it.")
def update_scores(
    call: ResearchCall,
    /,
    claim: PageId,
    credence_reason: CredenceReason,
    credence: Credence,
    robustness_reason: RobustnessReason,
    robustness: Robustness,
) -> str:
    page = replace(call.page(claim, "claim"), credence=credence, credence_reason=credence_reason)
    call.rescore(replace(page, robustness=robustness, robustness_reason=robustness_reason))
    return f"[{page.short_id}] now has credence {credence} and robustness {robustness}."


@research_tool("Ask a subquestion of your scope, or of another question or claim.")
def create_question(call: ResearchCall, /, given: Subquestion) -> str:
    return _add_question(call, given, [call.page(given.parent, "question", "claim")])


@research_tool("Ask one question that belongs under several others.")
def create_shared_question(call: ResearchCall, /, given: SharedQuestion) -> str:
    parents = list(dict.fromkeys(call.page(parent, "question", "claim") for parent in given.parents))
    if len(parents) < 2:
        raise ToolError("a shared question needs two different parents.")
    return _add_question(call, given, parents)


@research_tool("Make a question that already exists a subquestion of your scope, or of another question.")
def link_subquestion(call: ResearchCall, /, question: PageId, impact: Impact, parent: ScopeOrId = "") -> str:
    below, above = call.page(question, "question"), call.page(parent, "question", "claim")
    call.add(_link_under(call, below, above, impact))
    return f"[{below.short_id}] is now under [{above.short_id}]."


@research_tool("Give the answer to your scope as the evidence now stands. This ends the call.")
def create_judgement(
    call: ResearchCall,
    /,
    content: Annotated[
        Words,
        Field(
            description="Your reasoning, in Markdown with no headings. Cite each page that it rests on, as [1a2b3c4d]."
        ),
    ],
    headline: Annotated[Headline, Field(description="The answer itself in one sentence, with how sure you are.")],
    robustness_reason: RobustnessReason,
    robustness: Robustness,
    case_against: Annotated[Text, Field(description="The strongest case against your answer, and why it loses.")] = "",
    would_change: Annotated[Text, Field(description="The findings that would change your answer.")] = "",
    not_looked_into: Annotated[Text, Field(description="The gaps that the reader should know of.")] = "",
    what_changed: Annotated[
        Text, Field(description="If there is a current judgement: how yours differs, and why.")
    ] = "",
    warning: Caveat = "",
) -> str:
    parts = {"case_against": case_against, "would_change": would_change, "not_looked_into": not_looked_into}
    parts["what_changed"] = what_changed if call.graph.judgement(call.graph.current(call.scope.id).id) else ""
    note_remarks(call, warning=warning)
    return add_conclusion(call, "judgement", headline, content, robustness, robustness_reason, parts=parts)


@research_tool("Write the whole view afresh, as separate points. This ends the call.")
def write_view(
    call: ResearchCall,
    /,
    headline: Headline,
    items: Annotated[tuple[ViewItem, ...], Field(min_length=1)],
    warning: Caveat = "",
) -> str:
    note_remarks(call, warning=warning)
    points: dict[str, list[str]] = {section: [] for section in get_args(ViewSection)}
    filled: Counter[int] = Counter()
    for item in sorted(items, key=lambda item: -item.importance):
        # A point that finds its level full moves down, and one that reaches 1 is dropped.
        if level := next((n for n in range(item.importance, 1, -1) if filled[n] < _MOST_POINTS_AT_IMPORTANCE[n]), None):
            filled[level] += 1
            points[item.section].append(f"- {one_line(item.text, 2_000)} (importance {level})")
    return _add_view(call, headline, **{section: "\n".join(lines) for section, lines in points.items() if lines})


@research_tool("Write the whole view afresh, in prose. This ends the call.")
def write_prose_view(
    call: ResearchCall,
    /,
    headline: Headline,
    framing: Annotated[Words, Field(description="How the question is best understood.")],
    conclusions: Annotated[Words, Field(description="What can be said so far, citing pages.")],
    research_direction: Annotated[Words, Field(description="What to look into next.")],
    returns_to_further_work: Annotated[Words, Field(description="How much more work would change.")],
    warning: Caveat = "",
) -> str:
    note_remarks(call, warning=warning)
    ahead = {"research_direction": research_direction, "returns_to_further_work": returns_to_further_work}
    return _add_view(call, headline, framing=framing, conclusions=conclusions, **ahead)


def add_conclusion(
    call: ResearchCall,
    kind: PageType,
    headline: str,
    content: str,
    robustness: int | None = None,
    reason: str = "",
    strict: bool = True,
    parts: Mapping[str, Any] | None = None,
) -> str:
    """Add a judgement or a view that supersedes the last one, and end the call."""
    scope = call.graph.current(call.scope.id)
    page_id = call.new_id(call.run.step_id(kind), headline, content)  # By step: reached again, it is no longer stale.
    page = Page(page_id, kind, headline, content, None, "", robustness, reason, basis=call.graph.evidence(scope.id))
    page = replace(page, **parts or {})
    earlier = call.graph.judgement(scope.id) if kind == "judgement" else call.graph.view(scope.id)
    circular = {scope.id, earlier and earlier.id}
    cited = [link for link in call.citations(page, strict=strict) if link.to_id not in circular]
    replaces = [Link("supersedes", page.id, earlier.id)] if earlier else []
    call.add(page, *replaces, Link("answers" if kind == "judgement" else "view_of", page.id, scope.id), *cited)
    call.finished = True
    return _receipt(call, page)


def _add_view(call: ResearchCall, headline: str, **sections: str) -> str:
    texts = (f"{name.replace('_', ' ').capitalize()}:\n{text}" for name, text in sections.items())
    return add_conclusion(call, "view", headline, "\n\n".join(texts))


async def _add_consideration(call: ResearchCall, given: Consideration, *more: Evidence) -> str:
    target = call.page(given.bears_on, "question", "claim")
    claim = _claim(call, given, target, call.graph.below(target.id))
    place = Link("consideration", claim.id, target.id, given.direction, given.strength, answer=given.answer)
    return await _add_claim(call, claim, place, [*given.evidence, *more])


def _claim(call: ResearchCall, given: NewClaim, anchor: Page, neighbours: Sequence[Page]) -> Page:
    claim_id = call.new_id("claim", anchor.id, given.headline, given.content)
    claims = (page for page in neighbours if page.type == "claim")
    if known := call.with_headline(given.headline, claims) or call.graph.pages.get(claim_id):
        raise ToolError(f"that claim is already recorded, as [{known.short_id}]. Add something new, or stop.")
    return Page(claim_id, "claim", **given.model_dump(include=NewClaim.model_fields.keys() - {"evidence"}))


async def _add_claim(call: ResearchCall, claim: Page, place: Link, evidence: Sequence[Evidence]) -> str:
    cited = call.citations(claim)
    sources = [await source_at(call, one.source) for one in evidence]
    quoted = [quotation_link(claim, source, one.quote) for source, one in zip(sources, evidence, strict=True)]
    new_sources = {source.id: source for source in sources if source.id not in call.graph.pages}
    # A revision that mentions what it replaces does not rest on it.
    premises = [link for link in cited if link.type == "cites" or link.to_id != place.to_id]
    call.add(*new_sources.values(), claim, place, *premises, *quoted)
    return _receipt(call, claim)


def _add_question(call: ResearchCall, given: NewQuestion, parents: list[Page]) -> str:
    if known := call.with_headline(given.headline, call.graph.of_type("question")):
        question = call.graph.current(known.id)
        if not (parents := [parent for parent in parents if question not in call.graph.below(parent.id)]):
            raise ToolError(f"that question is already there, as [{question.short_id}]. Add something new, or stop.")
        call.add(*(_link_under(call, question, parent, given.impact) for parent in parents))
        return f"That question already exists, so [{question.short_id}] was linked instead."
    question_id = call.new_id("question", parents[0].id, normalised(given.headline))
    question = Page(question_id, "question", given.headline, given.content)
    call.add(question, *(Link("child_question", parent.id, question_id, impact=given.impact) for parent in parents))
    return _receipt(call, question)


def _link_under(call: ResearchCall, question: Page, parent: Page, impact: int) -> Link:
    if any(page.id == parent.id for page in call.graph.subtree(question.id)):
        raise ToolError(f"[{question.short_id}] is [{parent.short_id}] or above it, so it cannot also be under it.")
    return Link("child_question", parent.id, question.id, impact=impact)


def _receipt(call: ResearchCall, page: Page) -> str:
    """Tells the model that the page was stored, and which of its quotations were not found."""
    missing = (link for link in call.graph.links_from(page.id, "cites") if link.quote_found is False)
    flags = [f"Flagged: “{one_line(one.quote or '', 80)}” is not in [{one.to_id[:SHORT_ID]}]." for one in missing]
    if flags and any(call.graph.links_from(page.id, "consideration")):
        call.misquoted = True
        flags.append("Use revise_claim to give the exact words, or to do without them.")
    return " ".join([f"Recorded [{page.short_id}].", *flags])
