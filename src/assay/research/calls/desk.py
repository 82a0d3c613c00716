"""What one call has in front of it, and what it has made so far."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from assay.errors import UsageError
from assay.hashing import digest
from assay.research import context
from assay.research.citations import all_text, citation_links, cited_ids, mentioned_ids
from assay.research.context import Item, Packed
from assay.research.inquiry import Inquiry, Reader
from assay.research.pages import SHORT_ID, Change, Link, Note, Page, PageType
from assay.research.passages import size
from assay.research.retrieval import Hit
from assay.research.wording import normalised


class BadMove(Exception):
    """Its message goes back to the model, which may try again."""


@dataclass
class Desk:
    inquiry: Inquiry
    name: str
    scope: Page
    reader: Reader
    source: Page | None = None
    """The one being read, in an ingest."""
    made: Change = field(default_factory=Change)
    found_on_web: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By URL: the title and snippet that a search gave."""
    opened: dict[str, Page] = field(default_factory=dict)
    """By URL: the web pages that it has read. Only those that it cites are kept."""
    loaded: list[Page] = field(default_factory=list)
    finished: bool = False

    def __post_init__(self) -> None:
        self.graph = self.inquiry.graph
        self.run = self.inquiry.run.scope(self.name)
        self._seen: dict[str, Page] = {self.scope.short_id: self.scope}
        self._numbers = count(1)

    def step(self, kind: str) -> str:
        return f"{kind}-{next(self._numbers)}"

    @property
    def query(self) -> str:
        return f"{self.scope.headline} {self.scope.content[:300]}"

    def brief(self) -> str:
        """The scope, whole, after the question that the run is for."""
        root = self.graph.current(self.inquiry.setting.root_id)
        self.see([root])
        headings = {root.id: "The wider inquiry", self.scope.id: "Your scope"}
        return "\n\n".join(f"## {heading}\n\n{self.whole(self.graph.pages[one])}" for one, heading in headings.items())

    def whole(self, page: Page, query: str = "", room: int = 2_400) -> str:
        self.see([page])
        rest = context.body(self.graph, page, query or self.query, room)
        return f"{context.headline(self.graph, page)}\n{rest}".rstrip()

    def pack(self, items: Iterable[Item], room: int, query: str = "") -> Packed:
        packed = context.pack(self.graph, (i for i in items if i.page.id != self.scope.id), room, query or self.query)
        self.see(packed.shown)
        return packed

    def room_beside(self, *texts: str) -> int:
        return self.reader.room_for_pages(sum(map(size, texts)))

    def see(self, pages: Iterable[Page]) -> None:
        self._seen.update((page.short_id, page) for page in pages)

    async def search(self, query: str, limit: int, *types: PageType, besides: Iterable[str] = ()) -> list[Hit]:
        known = {self.scope.id, self.inquiry.setting.root_id, *besides}

        def wanted(page: Page) -> bool:
            return page.id not in known and page.type in (types or (page.type,))

        return await self.inquiry.search(f"{self.name}/{self.step('search')}", self.graph, query, limit, wanted)

    def page(self, given: str, *types: PageType) -> Page:
        """The current page for an id that the model wrote. With no id, the scope."""
        wanted = given.strip().strip("[]").lower()
        try:
            known = self._seen.get(wanted) or (self.graph.find(wanted) if wanted else self.scope)
        except UsageError:
            raise BadMove(f"no page has the id '{given}'. Use the {SHORT_ID} characters in square brackets.") from None
        page = self.graph.current(known.id)
        self.see([page])
        if types and page.type not in types:
            raise BadMove(f"[{page.short_id}] is a {page.type}, and this needs a {' or '.join(types)}.")
        return page

    def new_id(self, *identity: Any) -> str:
        """The same page made twice gets one id."""
        return digest(self.inquiry.setting.workspace, *identity)

    def citations(self, page: Page, *, strict: bool = True) -> list[Link]:
        """The links that its text implies. A question stands for its judgement."""
        cited, bracketed = {}, cited_ids(all_text(page))
        for given in mentioned_ids(all_text(page)):
            try:
                found = self.page(given)
            except BadMove:
                if strict and given in bracketed:
                    raise
                continue
            if evidence := self.graph.judgement(found.id) if found.type == "question" else found:
                cited[given] = evidence
        return list(citation_links(page, cited))

    def add(self, *things: Page | Link) -> None:
        pages = tuple(one for one in things if isinstance(one, Page))
        links = tuple(one for one in things if isinstance(one, Link))
        self.graph = self.graph.plus(Change(pages, links))
        self.made = replace(self.made, pages=self.made.pages + pages, links=self.made.links + links)
        self.see(pages)

    def rescore(self, page: Page) -> None:
        self.graph = self.graph.plus(Change(rescored=(page,)))
        self.made = replace(self.made, rescored=(*self.made.rescored, page))

    def twin(self, headline: str, among: Iterable[Page]) -> Page | None:
        wanted = normalised(headline)
        found = next((page for page in among if normalised(page.headline) == wanted), None)
        self.see(filter(None, [found]))
        return found

    async def close(self, call: str, **facts: Any) -> Note:
        saw = tuple(sorted(page.id for page in self._seen.values()))
        note = Note(call, self.scope.id, f"{self.inquiry.path}{self.name}", self.reader.name, saw=saw, **facts)
        await self.inquiry.record(replace(self.made, note=note))
        return note
