"""A workspace as its users reach it, outside any run."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.hashing import digest
from assay.research.graph import Graph
from assay.research.pages import SHORT_ID, Change, Link, Page, PageType
from assay.research.retrieval import Index
from assay.research.sources import source_page, text_of
from assay.research.store import ledger, names, staging
from assay.research.wording import normalised
from assay.text import one_line, storable

_LONGEST_HEADLINE = 400


class Workspace:
    """The one called `name`, or the one in use. With `run`, as that run left it, staged or not."""

    def __init__(self, lab: Lab, name: str | None = None, *, run: str | None = None) -> None:
        self._lab = lab
        self._run_id = None
        if run is not None:
            with lab.database.read() as connection:
                self._run_id, home, _ = staging.standing(connection, run)
            if name not in {None, home}:
                raise UsageError(f"Run {self._run_id[:8]} worked in the workspace {home}, not in {name}.")
            name = home
        self.name = names.existing(lab, name)

    @classmethod
    def create(cls, lab: Lab, name: str) -> Self:
        names.create(lab, name)
        return cls(lab, name)

    def graph(self) -> Graph:
        with self._lab.database.read() as connection:
            if self._run_id is None:
                return ledger.graph_of(ledger.baseline(connection, self.name))
            before, own = ledger.seen_by(connection, self._run_id)
        return before.plus(*(entry.change for entry in own))

    def page(self, page_id: str, graph: Graph | None = None) -> Page:
        """By its id, or the first 8 or more characters of it."""
        graph, prefix = graph or self.graph(), page_id.strip().strip("[]").lower()
        if prefix and any(known.startswith(prefix) for known in graph.pages):
            return graph.find(prefix)
        with self._lab.database.read() as connection:
            homes = ledger.homes_of(connection, prefix) if len(prefix) >= SHORT_ID else []
        hint = "`assay research list` shows what it has."
        for workspace, run_id in homes[:1]:
            if run_id and workspace == self.name:
                hint = f"Run {run_id[:8]} made it, and its work is not in sight here."
            else:
                hint = f"It is in the workspace {workspace}."
        raise UsageError(f"The workspace {self.name} has no page '{page_id}'. {hint}")

    def ask(self, text: str, *, details: str = "", parent: str | None = None) -> Page:
        """Add a question, or find the one that already asks it."""
        text, details, graph = storable(text).strip(), storable(details).strip(), self.graph()
        if not normalised(text):
            raise UsageError("The question is empty.")
        above = graph.current(self.page(parent, graph).id) if parent else None
        if above and above.type not in {"question", "claim"}:
            raise UsageError(f"{above.short_id} is a {above.type}, and only a question or claim has subquestions.")
        headline = one_line(text, _LONGEST_HEADLINE)
        content = "\n\n".join(filter(None, [text if headline.endswith("…") or "\n" in text else "", details]))
        asked = (page for page in graph.pages.values() if page.type == "question")
        twins = (p for p in asked if normalised(p.headline) == normalised(headline) and content in {"", p.content})
        if twin := next(twins, None):
            question, pages = graph.current(twin.id), []
        else:
            question = Page(digest(self.name, "asked", normalised(headline), content), "question", headline, content)
            pages = [question]
        if above and above.id == question.id:
            raise UsageError("A question cannot be its own subquestion.")
        links = (
            [Link("child_question", above.id, question.id)] if above and question not in graph.below(above.id) else []
        )
        self._add(Change(tuple(pages), tuple(links)))
        return question

    def ingest(self, location: str | Path) -> list[Page]:
        """Store a file, a URL, or all in a folder or feed, as sources. If one cannot be read, none is stored."""
        self.keep(sources := self.read(location))
        return sources

    def read(self, location: str | Path) -> list[Page]:
        """The sources at `location`, not yet stored."""
        from assay.files.documents.sources import open_source

        sources: dict[str, Page] = {}
        for item in open_source(location).items:
            document = item.read()
            if not (text := text_of(document) or document.title):
                raise UsageError(f"{item.origin} has no text.")
            place = item.origin if "://" in item.origin else self._lab.project.shorten(Path(item.origin))
            source = source_page(self.name, document.title or item.name, text, place)
            sources.setdefault(source.id, source)
        known = self.graph().pages
        return [known.get(source.id, source) for source in sources.values()]

    def keep(self, sources: Iterable[Page]) -> None:
        for source in sources:
            self._add(Change((source,)))

    def search(
        self, text: str, *, limit: int = 10, type: PageType | None = None, warn: Callable[[str], None] = warnings.warn
    ) -> list[Page]:
        """The current pages that fit best, best first."""
        if not normalised(text):
            raise UsageError("There is nothing to search for.")
        graph = self.graph()
        hits = Index(self._lab, graph, warn).search(
            graph, storable(text), limit, lambda page: type in {None, page.type}
        )
        return [hit.page for hit in hits]

    def _add(self, change: Change) -> None:
        if self._run_id:
            raise UsageError("A workspace that is opened as a run saw it can only be read.")
        if change.adds_something:
            with self._lab.database.transaction() as connection:
                ledger.append(connection, self.name, change, run_id=None, staged=False)
