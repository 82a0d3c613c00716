"""The weak spots under a question, found from its structure alone."""

from collections.abc import Iterator
from dataclasses import dataclass

from assay.research.citations import cited_ids, without_citations
from assay.research.graph import SHORT_ID, Graph, Page
from assay.text import counted

_CONFIDENT_FROM, _DOUBTFUL_TO = 7, 2
_FRAGILE = 2
_ENOUGH_TO_JUDGE = 3
_HIGH_IMPACT = 7

_Found = Iterator[tuple[int, str, str, str]]  # Severity, kind, problem, and the call that would help.


@dataclass(frozen=True)
class WeakSpot:
    severity: int
    """1 to 5."""
    kind: str
    page_id: str
    headline: str
    problem: str
    call: str
    """The dispatch that would help."""
    target_id: str


def review(graph: Graph, root: Page) -> list[WeakSpot]:
    """The most severe first and, among equals, the nearest to the root."""
    pages = [page for page in graph.reachable(root) if graph.is_current(page.id)]
    return sorted((spot for page in pages for spot in _spots(graph, root, page)), key=lambda spot: -spot.severity)


def why_stale(graph: Graph, judgement: Page) -> str | None:
    evidence = [one for link in graph.links_from(judgement.id, "answers") for one in graph.evidence(link.to_id)]
    new = set(evidence) - set(judgement.basis)
    changed = {page.id for page in graph.outdated_premises(judgement.id)}
    changed |= {one for one in evidence if one not in new and graph.changed_after(one, judgement.id)}
    reasons = [f"{counted(len(new), 'piece')} of evidence came after it"] if new else []
    if changed:
        reasons.append(f"{counted(len(changed), 'page')} that it weighed changed since")
    return ", and ".join(reasons) or None


def caveats(graph: Graph, page: Page) -> list[str]:
    """What a reader must know before believing a claim or a judgement, or the judgement of a question."""
    page = graph.judgement(page.id) or page
    if page.type not in {"claim", "judgement"}:
        return []
    behind, stale = graph.behind(page), page.type == "judgement" and why_stale(graph, page)
    misquoted = sum(link.quote_found is False for one in behind for link in graph.links_from(one.id, "cites"))
    found = [f"Stale: {stale}."] if stale else []
    if misquoted:
        found.append(f"It rests on {counted(misquoted, 'quotation')} that the source does not have.")
    if all(one.type != "source" for one in behind):
        what = "answer" if page.type == "judgement" else "claim"
        found.append(f"No source is behind this {what}. It is the model's own knowledge and reasoning.")
    calls = (change.note for change in graph.changes if change.note and page in change.pages)
    return found + [f"The model warns: {without_citations(call.warning)}" for call in calls if call.warning]


def _spots(graph: Graph, root: Page, page: Page) -> Iterator[WeakSpot]:
    answers = [link.to_id for link in graph.links_from(page.id, "answers", "view_of")]
    target_id = graph.current(answers[-1]).id if answers else page.id
    check = {"claim": _in_claim, "question": _in_question, "judgement": _in_judgement}.get(page.type)
    for severity, kind, problem, call in [*_in_citations(graph, page), *(check(graph, root, page) if check else ())]:
        yield WeakSpot(severity, kind, page.id, page.headline, problem, call, target_id)


def _in_citations(graph: Graph, page: Page) -> _Found:
    for link in graph.links_from(page.id, "cites"):
        if link.quote_found is False:
            problem = f"It quotes “{link.quote}”, which is not in the stored text of {link.to_id[:SHORT_ID]}."
            yield 5, "quotation_not_found", problem, "assess"
    for given in cited_ids(page.content) if page.type == "judgement" else ():
        if not any(known.startswith(given) for known in graph.pages):
            yield 5, "unknown_citation", f"It cites {given}, and there is no such page.", "assess"


def _in_claim(graph: Graph, root: Page, claim: Page) -> _Found:
    sources = [link for link in graph.links_from(claim.id, "cites") if link.quote_found is not False]
    supported = sources or graph.links_from(claim.id, "depends_on") or graph.below(claim.id)
    dependents = graph.links_to(claim.id, "depends_on")
    if claim.credence and not supported and not _DOUBTFUL_TO < claim.credence < _CONFIDENT_FROM:
        problem = f"It has credence {claim.credence}/9 with no source, premise or test behind it."
        yield 4 if dependents else 3, "unsupported_claim", problem, "scout-c-how-false"
    if claim.robustness and claim.robustness <= _FRAGILE and len(dependents) >= 2:
        problem = f"{len(dependents)} pages rest on it, and its robustness is {claim.robustness}/5."
        yield 3, "fragile_premise", problem, "scout-c-cruxes"
    if outdated := graph.outdated_premises(claim.id):
        problem = f"It rests on {', '.join(page.short_id for page in outdated)}, since replaced or scored again."
        yield 3, "outdated_premise", problem, "assess"


def _in_question(graph: Graph, root: Page, question: Page) -> _Found:
    if graph.judgement(question.id):
        return
    below, considerations = graph.below(question.id), graph.considerations(question.id)
    if not below:
        impact = max((link.effective_impact for link in graph.links_to(question.id, "child_question")), default=10)
        severity = 3 if impact >= _HIGH_IMPACT else 2
        yield severity, "barren_question", "Nothing has been found for it.", "find-considerations"
    elif question.id == root.id or len(considerations) >= _ENOUGH_TO_JUDGE:
        problem = f"It has {counted(len(below), 'page')} under it and no judgement."
        yield 4 if question.id == root.id else 3, "no_judgement", problem, "assess"


def _in_judgement(graph: Graph, root: Page, judgement: Page) -> _Found:
    is_the_answer = graph.judgement(root.id) == judgement
    if reason := why_stale(graph, judgement):
        yield 4 if is_the_answer else 3, "stale_judgement", f"{reason}.", "assess"
    if not graph.links_from(judgement.id, "depends_on", "cites"):
        yield 4 if is_the_answer else 2, "uncited_judgement", "It cites no page.", "assess"
