"""The moves that make and change claims."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from assay.research.calls.arguments import (
    Arguments,
    Credence,
    Headline,
    PageId,
    Robustness,
    ScopeOrId,
    Strength,
    Text,
    Words,
)
from assay.research.calls.desk import BadMove, Desk
from assay.research.calls.tools import move
from assay.research.calls.web import source_at
from assay.research.citations import quotation_link
from assay.research.pages import Direction, Link, Page
from assay.text import one_line

_BEARING = "Whether it counts for or against a yes to the question, or the truth of the claim, that it bears on."


class Evidence(Arguments):
    source: Annotated[Words, Field(description="A source page's id or, in web research, a URL that a search gave.")]
    quote: Annotated[Text, Field(description="The source's exact words.")] = ""


class Statement(Arguments):
    headline: Headline
    content: Annotated[Words, Field(description="The argument for it. Cite what it rests on, as [1a2b3c4d].")]
    credence_reason: Words
    credence: Credence
    robustness_reason: Words
    robustness: Robustness
    evidence: tuple[Evidence, ...] = ()


class Consideration(Statement):
    direction: Annotated[Direction, Field(description=_BEARING)]
    strength: Strength
    bears_on: ScopeOrId = ""


class Extract(Consideration):
    quote: Annotated[Words, Field(description="The exact words of the passage that the claim is taken from.")]


class Revision(Statement):
    replaces: PageId


class Bearing(Arguments):
    claim: PageId
    direction: Annotated[Direction, Field(description=_BEARING)]
    strength: Strength
    bears_on: ScopeOrId = ""


class Scores(Arguments):
    claim: PageId
    credence_reason: Words
    credence: Credence
    robustness_reason: Words
    robustness: Robustness


class Relation(Arguments):
    page: PageId
    other: ScopeOrId = ""


@move("Record a claim that bears on your scope, or on another question or claim.")
async def create_claim(desk: Desk, given: Consideration) -> str:
    return await _consider(desk, given)


@move("Record a claim that the passage makes, with the words that make it.")
async def extract_claim(desk: Desk, given: Extract) -> str:
    assert desk.source is not None
    return await _consider(desk, given, Evidence(source=desk.source.short_id, quote=given.quote))


@move("Record another version of the claim in your scope. The original stays.")
async def create_variant(desk: Desk, given: Statement) -> str:
    siblings = [desk.graph.pages[link.from_id] for link in desk.graph.links_to(desk.scope.id, "variant")]
    claim = _claim(desk, given, desk.scope, [desk.scope, *siblings])
    return await _file(desk, claim, Link("variant", claim.id, desk.scope.id), given.evidence)


@move("Replace a claim with a corrected one, which takes its place wherever it was a consideration.")
async def revise_claim(desk: Desk, given: Revision) -> str:
    old = desk.page(given.replaces, "claim")
    claim = _claim(desk, given, old, [])
    return await _file(desk, claim, Link("supersedes", claim.id, old.id), given.evidence)


@move("Attach a claim that already exists to your scope, or to another question or claim.")
async def link_consideration(desk: Desk, given: Bearing) -> str:
    claim, target = desk.page(given.claim, "claim"), desk.page(given.bears_on, "question", "claim")
    if claim.id == target.id:
        raise BadMove("a claim cannot be a consideration for itself.")
    desk.add(Link("consideration", claim.id, target.id, given.direction, given.strength))
    return f"[{claim.short_id}] now bears on [{target.short_id}]."


@move("Note that two pages throw light on each other, though neither is evidence for the other.")
async def link_related(desk: Desk, given: Relation) -> str:
    page, other = desk.page(given.page), desk.page(given.other)
    if page.id == other.id:
        raise BadMove("those are the same page.")
    desk.add(Link("related", page.id, other.id))
    return "Linked."


@move("Give a claim new scores, when what you have seen calls for it.")
async def update_scores(desk: Desk, given: Scores) -> str:
    claim = desk.page(given.claim, "claim")
    desk.rescore(replace(claim, **given.model_dump(exclude={"claim"})))
    return f"[{claim.short_id}] now has credence {given.credence} and robustness {given.robustness}."


def receipt(desk: Desk, page: Page) -> str:
    """That it was stored, and which of its quotations were not found."""
    missing = (link for link in desk.graph.links_from(page.id, "cites") if link.quote_found is False)
    flags = [
        f"Flagged: “{one_line(link.quote or '', 80)}” is not in [{desk.graph.pages[link.to_id].short_id}]."
        for link in missing
    ]
    return " ".join([f"Recorded [{page.short_id}].", *flags])


async def _consider(desk: Desk, given: Consideration, *more: Evidence) -> str:
    target = desk.page(given.bears_on, "question", "claim")
    claim = _claim(desk, given, target, desk.graph.below(target.id))
    place = Link("consideration", claim.id, target.id, given.direction, given.strength)
    return await _file(desk, claim, place, [*given.evidence, *more])


def _claim(desk: Desk, given: Statement, anchor: Page, neighbours: Sequence[Page]) -> Page:
    claim_id = desk.new_id("claim", anchor.id, given.headline, given.content)
    claims = (page for page in neighbours if page.type == "claim")
    if twin := desk.twin(given.headline, claims) or desk.graph.pages.get(claim_id):
        raise BadMove(f"that claim is already recorded, as [{twin.short_id}]. Add something new, or stop.")
    return Page(claim_id, "claim", **given.model_dump(include=Statement.model_fields.keys() - {"evidence"}))


async def _file(desk: Desk, claim: Page, place: Link, evidence: Sequence[Evidence]) -> str:
    cited = desk.citations(claim)
    sources = [await source_at(desk, one.source) for one in evidence]
    quoted = [quotation_link(claim, source, one.quote) for source, one in zip(sources, evidence, strict=True)]
    new_sources = {source.id: source for source in sources if source.id not in desk.graph.pages}
    # A revision that mentions what it replaces does not rest on it.
    premises = [link for link in cited if link.type == "cites" or link.to_id != place.to_id]
    desk.add(*new_sources.values(), claim, place, *premises, *quoted)
    return receipt(desk, claim)
