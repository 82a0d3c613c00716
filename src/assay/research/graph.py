"""Pages, the links between them, and the graph that a list of changes adds up to.

The fields of `Page`, `Link`, `CallRecord` and `GraphChange` are stored, so they can be added to but never changed.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from assay.errors import UsageError, expand_id

PageType = Literal["question", "claim", "judgement", "source", "view"]
Direction = Literal["supports", "opposes", "neutral"]
LinkType = Literal[
    "consideration",  # claim → what it bears on
    "child_question",  # question or claim → subquestion
    "answers",  # judgement → question or claim
    "view_of",  # view → question or claim
    "cites",  # page → source
    "depends_on",  # page → claim or judgement
    "variant",  # claim → the claim that it restates
    "related",
    "supersedes",  # new page → old page
]

SHORT_ID = 8

_ONE_AT_A_TIME: tuple[LinkType, ...] = ("answers", "view_of")


@dataclass(frozen=True, slots=True)
class Page:
    """A question, claim, judgement, source or view."""

    id: str
    type: PageType
    headline: str
    content: str = ""
    credence: int | None = None
    """1 to 9: how likely a claim is."""
    credence_reason: str = ""
    robustness: int | None = None
    """1 to 5: how little more work would be expected to change it."""
    robustness_reason: str = ""
    location: str | None = None
    """Where a source came from."""
    basis: tuple[str, ...] = ()
    """For a judgement or view: the evidence that there was when it was written."""
    case_against: str = ""
    """This and the next three are parts of a judgement, beside the reasoning in `content`."""
    would_change: str = ""
    not_looked_into: str = ""
    what_changed: str = ""

    @property
    def further_parts(self) -> dict[str, str]:
        """The parts of a judgement beside its reasoning, by title. Empty ones are left out."""
        parts = {
            "What changed": self.what_changed,
            "The strongest case against": self.case_against,
            "What would change the answer": self.would_change,
            "Not looked into": self.not_looked_into,
        }
        return {title: text for title, text in parts.items() if text}

    @property
    def short_id(self) -> str:
        return self.id[:SHORT_ID]

    @property
    def full_text(self) -> str:
        reasons = self.credence_reason, self.robustness_reason
        return "\n\n".join([self.headline, self.content, *reasons, *self.further_parts.values()])

    @property
    def scores(self) -> dict[str, str]:
        """Each score that it has, such as `credence 7/9`, with the reason for it."""
        given = (
            (self.credence, "credence {}/9", self.credence_reason),
            (self.robustness, "robustness {}/5", self.robustness_reason),
        )
        return {label.format(score): reason for score, label, reason in given if score is not None}


@dataclass(frozen=True, slots=True)
class Link:
    type: LinkType
    from_id: str
    to_id: str
    direction: Direction | None = None
    strength: int | None = None
    """0 to 5: how much a consideration weighs."""
    impact: int | None = None
    """0 to 10: how much a subquestion's answer would move its parent."""
    quote: str | None = None
    quote_found: bool | None = None
    """Whether the quotation is in the stored text of the source."""
    answer: str = ""
    """What a consideration supports or opposes, where its question has more answers than yes and no."""

    @property
    def effective_impact(self) -> int:
        """A subquestion that the user asked has no impact of its own, and counts as middling."""
        return 5 if self.impact is None else self.impact

    @property
    def label(self) -> str:
        """How the two pages are related, in a few words. Prompts show this too."""
        if self.type == "consideration":
            side = f"{self.direction} “{self.answer}”" if self.answer else self.direction
            return f"{side}, strength {self.strength}/5"
        if self.type == "child_question":
            return f"impact {self.effective_impact}/10"
        if self.type == "cites" and self.quote:
            return "quoted" if self.quote_found else "QUOTATION NOT FOUND"
        return {"depends_on": "premise", "variant": "variant", "related": "related"}.get(self.type, "")


@dataclass(frozen=True, slots=True)
class CallRecord:
    """Which call made a change, and what it said of its own work."""

    call: str
    scope_id: str
    step: str
    model: str
    units: int = 0
    saw: tuple[str, ...] = ()
    """Every page that the model was shown."""
    fruit: int | None = None
    """0 to 10: how much more of the same would yield."""
    confidence: int | None = None
    """This and the next are only in older records."""
    context_was_adequate: bool | None = None
    gaps: str = ""
    source_id: str | None = None
    span: tuple[int, ...] = ()
    """For an ingest: the characters of the source that it read, from and to."""
    warning: str = ""
    """What a reader of its pages could be misled by."""

    def took(self, step: str) -> bool:
        """Whether a step of its run is one of this call's."""
        return f"/{self.step}/" in f"/{step}"


@dataclass(frozen=True, slots=True)
class GraphChange:
    """The work of one call or one command. It is stored whole or not at all."""

    pages: tuple[Page, ...] = ()
    links: tuple[Link, ...] = ()
    rescored: tuple[Page, ...] = ()
    note: CallRecord | None = None

    @property
    def adds_something(self) -> bool:
        return bool(self.pages or self.links or self.rescored)


class TreeRow(NamedTuple):
    depth: int
    page: Page
    link: Link | None
    repeated: bool
    """The page has been listed above, with what is under it."""


class Graph:
    """Immutable: `plus` gives another graph. A superseded page stays, and points at its replacement.

    Links may form cycles.
    """

    def __init__(self, changes: Iterable[GraphChange] = (), *, base: "Graph | None" = None) -> None:
        self.pages: dict[str, Page] = dict(base.pages) if base else {}
        """By id, oldest first."""
        self.changes: list[GraphChange] = list(base.changes) if base else []
        self._touched_at: dict[str, int] = dict(base._touched_at) if base else {}
        self._replaced_by: dict[str, str] = dict(base._replaced_by) if base else {}
        # The links at each page. These inner dicts are shared with `base`, so they are replaced and never changed.
        self._links: dict[str, dict[object, Link]] = dict(base._links) if base else {}
        for change in changes:
            self._apply(change)

    def plus(self, *changes: GraphChange) -> "Graph":
        return Graph(changes, base=self)

    def with_ties_by_headline(self) -> "Graph":
        """Claims and subquestions of equal weight otherwise keep the order in which their calls happened to end."""

        def headlines(item: tuple[object, Link]) -> list[str]:
            link = item[1]
            is_ranked = link.type in {"consideration", "child_question"}
            return [self.pages[end].headline for end in (link.from_id, link.to_id) if is_ranked]

        graph = self.plus()
        graph._links = {page_id: dict(sorted(links.items(), key=headlines)) for page_id, links in self._links.items()}
        return graph

    def find(self, given: str) -> Page:
        """The page with this id, or this start of one."""
        prefix = given.strip().strip("[]").lower()
        matches = [page_id for page_id in self.pages if page_id.startswith(prefix)] if prefix else []
        if not matches:
            raise UsageError(f"No page has the id '{given}'.")
        return self.pages[expand_id("page", prefix, matches)]

    @cached_property
    def by_short_id(self) -> dict[str, Page]:
        return {page.short_id: page for page in self.pages.values()}

    def of_type(self, page_type: PageType) -> list[Page]:
        """Oldest first, superseded or not."""
        return [page for page in self.pages.values() if page.type == page_type]

    def is_current(self, page_id: str) -> bool:
        return page_id in self.pages and page_id not in self._replaced_by

    def current(self, page_id: str) -> Page:
        """The page that now stands for this one."""
        while page_id in self._replaced_by:
            page_id = self._replaced_by[page_id]
        return self.pages[page_id]

    def changed_after(self, page_id: str, other_id: str) -> bool:
        """Whether the page was made or scored again after the other was."""
        return self._touched_at[page_id] > self._touched_at[other_id]

    def links_from(self, page_id: str, *types: LinkType) -> list[Link]:
        links = self._links.get(page_id, {}).values()
        return [link for link in links if link.from_id == page_id and link.type in types]

    def links_to(self, page_id: str, *types: LinkType) -> list[Link]:
        """From current pages only."""
        links = (link for link in self._links.get(page_id, {}).values() if link.to_id == page_id and link.type in types)
        return [link for link in links if link.from_id not in self._replaced_by]

    def links_among(self, page_ids: Iterable[str]) -> list[Link]:
        among = dict.fromkeys(page_ids)
        links = (link for one in among for link in self._links.get(one, {}).values() if link.from_id == one)
        return [link for link in links if link.to_id in among]

    def considerations(self, page_id: str) -> list[Link]:
        """The weightiest first."""
        return sorted(self.links_to(page_id, "consideration"), key=lambda link: -(link.strength or 0))

    def subquestions(self, page_id: str) -> list[Link]:
        """Those of most impact first."""
        return sorted(self.links_from(page_id, "child_question"), key=lambda link: -link.effective_impact)

    def below(self, page_id: str) -> list[Page]:
        """Its considerations, and then its subquestions."""
        claims = (link.from_id for link in self.considerations(page_id))
        questions = (link.to_id for link in self.subquestions(page_id))
        return [self.pages[one] for one in (*claims, *questions)]

    def subtree(self, page_id: str) -> list[Page]:
        """The page, and the claims and questions under it, nearest first and once each."""
        return _breadth_first(self.pages[page_id], lambda page: self.below(page.id))

    def reachable(self, root: Page) -> list[Page]:
        """The pages of `tree`, those that its judgements and views cite, and whatever has replaced any of them."""

        def neighbours(page: Page) -> list[Page]:
            cited = (self.pages[link.to_id] for link in self.links_from(page.id, "depends_on"))
            return [*(child for child, _ in self._children(page)), *cited, self.current(page.id)]

        return _breadth_first(root, neighbours)

    def behind(self, page: Page) -> list[Page]:
        """The page, and all that it rests on, down to the sources."""
        return _breadth_first(
            page, lambda one: (self.pages[link.to_id] for link in self.links_from(one.id, "depends_on", "cites"))
        )

    def tree(self, root: Page, max_depth: int | None = None) -> Iterator[TreeRow]:
        """All that lies under a page, depth first. A page that has two parents, or is in a cycle, is opened once."""
        opened: set[str] = set()
        pending: list[tuple[int, Page, Link | None]] = [(0, root, None)]
        while pending:
            depth, page, link = pending.pop()
            yield TreeRow(depth, page, link, page.id in opened)
            if page.id not in opened and depth != max_depth:
                opened.add(page.id)
                pending += reversed([(depth + 1, *child) for child in self._children(page)])

    def top_questions(self) -> list[Page]:
        """The questions that have no parent. Of questions that are only each other's parents, the oldest."""
        tops: list[Page] = []
        covered: set[str] = set()
        for page in sorted(self.of_type("question"), key=lambda page: bool(self.links_to(page.id, "child_question"))):
            if self.is_current(page.id) and page.id not in covered:
                tops.append(page)
                covered.update(one.id for one in self.subtree(page.id))
        return tops

    def judgement(self, page_id: str) -> Page | None:
        return next((self.pages[link.from_id] for link in self.links_to(page_id, "answers")), None)

    def view(self, page_id: str) -> Page | None:
        return next((self.pages[link.from_id] for link in self.links_to(page_id, "view_of")), None)

    def evidence(self, page_id: str) -> tuple[str, ...]:
        """What a judgement of this page would weigh: its considerations, and the judgements of all below it."""
        judgements = (self.judgement(page.id) for page in self.below(page_id))
        return (*(link.from_id for link in self.considerations(page_id)), *(one.id for one in judgements if one))

    def outdated_premises(self, page_id: str) -> list[Page]:
        """The pages that it rests on which have since been replaced or scored again."""
        premises = [link.to_id for link in self.links_from(page_id, "depends_on")]
        standing = {one: self.current(one).id for one in premises}
        return [
            self.pages[one]
            for one, now in standing.items()
            if now != page_id and (now not in standing or self.changed_after(now, page_id))
        ]

    def calls_on(self, scope_id: str) -> Iterator[CallRecord]:
        """The calls that have worked on this page, oldest first."""
        return (change.note for change in self.changes if change.note and change.note.scope_id == scope_id)

    def calls_under(self, root: Page) -> list[CallRecord]:
        """The calls that have worked on this page or on any under it, newest first."""
        inside = {page.id for page in self.reachable(root)}
        calls = (change.note for change in reversed(self.changes) if change.note and change.note.scope_id in self.pages)
        return [call for call in calls if self.current(call.scope_id).id in inside]

    def latest_calls(self, root: Page) -> list[CallRecord]:
        """Of `calls_under`, only the last of each type on each page, as it saw the work of the earlier ones."""
        latest: dict[object, CallRecord] = {}
        for call in self.calls_under(root):
            latest.setdefault((call.call, call.scope_id, call.source_id), call)
        return list(latest.values())

    def _children(self, page: Page) -> list[tuple[Page, Link]]:
        inward = self.links_to(page.id, "answers") + self.links_to(page.id, "view_of")
        inward += self.considerations(page.id) + self.links_to(page.id, "variant")
        premises = self.links_from(page.id, "depends_on") if page.type == "claim" else []
        # One link for each source: a quotation that was not found, or else one that was.
        cites = sorted(
            self.links_from(page.id, "cites"), key=lambda link: (link.quote_found is False, bool(link.quote))
        )
        outward = [*{link.to_id: link for link in cites}.values(), *premises, *self.subquestions(page.id)]
        return [(self.pages[link.from_id], link) for link in inward] + [(self.pages[one.to_id], one) for one in outward]

    def _apply(self, change: GraphChange) -> None:
        position = len(self.changes)
        self.changes.append(change)
        for page in change.pages:
            if page.id not in self.pages:  # Two calls that make the same page have made one.
                self.pages[page.id], self._touched_at[page.id] = page, position
        for page in change.rescored:
            if page.id in self.pages:
                self.pages[page.id], self._touched_at[page.id] = page, position
        for link in change.links:
            if link.from_id in self.pages and link.to_id in self.pages:
                self._connect(link)

    def _connect(self, link: Link) -> None:
        if link.type == "supersedes":
            self._supersede(link.to_id, link.from_id)
        elif link.type != "depends_on":  # That one keeps pointing at what was actually relied on.
            link = self._carried_forward(link)
        if link.from_id == link.to_id:
            return
        if link.type in _ONE_AT_A_TIME:
            for rival in self.links_to(link.to_id, link.type):
                self._supersede(*sorted([rival.from_id, link.from_id], key=self._touched_at.__getitem__))
        for end in (link.from_id, link.to_id):
            self._links[end] = self._links.get(end, {}) | {_key(link): link}

    def _carried_forward(self, link: Link) -> Link:
        """The link, moved from any superseded page to the page that replaced it."""
        if link.to_id in self._replaced_by:
            link = replace(link, to_id=self.current(link.to_id).id)
        if link.from_id in self._replaced_by and link.type in {"child_question", "consideration"}:
            link = replace(link, from_id=self.current(link.from_id).id)
        return link

    def _supersede(self, old_id: str, new_id: str) -> None:
        """The new page takes the old one's place in the tree."""
        old_id, new_id = self.current(old_id).id, self.current(new_id).id
        if old_id == new_id:
            return
        inherited = self.links_to(old_id, "consideration", "child_question")
        inherited += self.links_from(old_id, "consideration", "child_question")
        if self.pages[old_id].type == "question":  # Duplicates ask the same, so an answer carries over too.
            inherited += self.links_to(old_id, *_ONE_AT_A_TIME)
        self._replaced_by[old_id] = new_id
        for link in inherited:
            for end in (link.from_id, link.to_id):
                self._links[end] = {key: other for key, other in self._links[end].items() if key != _key(link)}
            self._connect(link)


def _key(link: Link) -> object:
    return link.type, link.from_id, link.to_id, link.quote


def _breadth_first(root: Page, neighbours: Callable[[Page], Iterable[Page]]) -> list[Page]:
    found, seen = [root], {root.id}
    for page in found:  # It grows as it goes.
        for other in neighbours(page):
            if other.id not in seen:
                seen.add(other.id)
                found.append(other)
    return found
