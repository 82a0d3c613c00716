"""The graph that a list of changes adds up to. It is a value: adding to it gives another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from assay.errors import UsageError, expand_id
from assay.research.pages import Change, Link, LinkType, Note, Page

_ONE_AT_A_TIME: tuple[LinkType, ...] = ("answers", "view_of")


class Graph:
    """A superseded page stays, and points at its replacement. Links may form cycles."""

    def __init__(self, changes: Iterable[Change] = (), *, base: "Graph | None" = None) -> None:
        self.pages: dict[str, Page] = dict(base.pages) if base else {}
        """By id, oldest first."""
        self.changes: list[Change] = list(base.changes) if base else []
        self._touched_at: dict[str, int] = dict(base._touched_at) if base else {}
        self._replaced_by: dict[str, str] = dict(base._replaced_by) if base else {}
        self._links: dict[str, dict[object, Link]] = dict(base._links) if base else {}
        self._not_shared: set[str] = set()
        for change in changes:
            self._apply(change)

    def plus(self, *changes: Change) -> "Graph":
        return Graph(changes, base=self)

    def find(self, given: str) -> Page:
        """The page with this id, or this start of one."""
        prefix = given.strip().strip("[]").lower()
        matches = [page_id for page_id in self.pages if page_id.startswith(prefix)] if prefix else []
        if not matches:
            raise UsageError(f"No page has the id '{given}'.")
        return self.pages[expand_id("page", prefix, matches)]

    def is_current(self, page_id: str) -> bool:
        return page_id in self.pages and page_id not in self._replaced_by

    def current(self, page_id: str) -> Page:
        """The page that now stands for this one."""
        while page_id in self._replaced_by:
            page_id = self._replaced_by[page_id]
        return self.pages[page_id]

    def changed_after(self, page_id: str, other_id: str) -> bool:
        return self._touched_at[page_id] > self._touched_at[other_id]

    def links_from(self, page_id: str, *types: LinkType) -> list[Link]:
        return [
            link for link in self._links.get(page_id, {}).values() if link.from_id == page_id and link.type in types
        ]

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
        return sorted(self.links_from(page_id, "child_question"), key=lambda link: -impact_of(link))

    def below(self, page_id: str) -> list[Page]:
        claims = (link.from_id for link in self.considerations(page_id))
        questions = (link.to_id for link in self.subquestions(page_id))
        return [self.pages[one] for one in (*claims, *questions)]

    def subtree(self, page_id: str) -> list[Page]:
        """The page, and the claims and questions under it, nearest first and once each."""
        found, seen = [self.pages[page_id]], {page_id}
        for page in found:
            new = [one for one in self.below(page.id) if one.id not in seen]
            seen.update(one.id for one in new)
            found += new
        return found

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

    def notes(self, scope_id: str) -> Iterator[Note]:
        """Oldest first."""
        return (change.note for change in self.changes if change.note and change.note.scope_id == scope_id)

    def _apply(self, change: Change) -> None:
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
            self._own_links(end)[_key(link)] = link

    def _carried_forward(self, link: Link) -> Link:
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
                del self._own_links(end)[_key(link)]
            self._connect(link)

    def _own_links(self, page_id: str) -> dict[object, Link]:
        if page_id not in self._not_shared:
            self._not_shared.add(page_id)
            self._links[page_id] = dict(self._links.get(page_id, ()))
        return self._links[page_id]


def impact_of(link: Link) -> int:
    return 5 if link.impact is None else link.impact


def _key(link: Link) -> object:
    return link.type, link.from_id, link.to_id, link.quote
