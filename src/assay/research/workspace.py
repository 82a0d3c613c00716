"""A workspace as its users reach it, outside any run, and which workspaces there are."""

import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Self

from sqlalchemy import select

from assay.config import STATE_FOLDER
from assay.engine.lab import Lab
from assay.errors import UsageError, unknown_name
from assay.files import read_text, write_text
from assay.files.documents.document import Document, as_markdown
from assay.hashing import digest
from assay.research import changes, tables
from assay.research.graph import SHORT_ID, Graph, GraphChange, Link, Page, PageType
from assay.research.matching import normalised
from assay.research.search import SearchIndex
from assay.store.sql import insert_new
from assay.text import MARKS, one_line, storable

DEFAULT_WORKSPACE, VERSUS_WORKSPACE = "default", "versus"

_LONGEST_HEADLINE = 400
_IN_USE = Path(STATE_FOLDER, "workspace")  # Not in the database, which a team may share.


class Workspace:
    """The one called `name`, or the one in use. With `run`, as that run left it, staged or not.

    Naming a workspace never creates it.
    """

    def __init__(self, lab: Lab, name: str | None = None, *, run: str | None = None) -> None:
        self._lab = lab
        self._run_id = None
        if run is not None:
            with lab.database.read() as connection:
                self._run_id, home, _ = changes.staging_of(connection, run)
            if name not in {None, home}:
                raise UsageError(f"Run {self._run_id[:8]} worked in the workspace {home}, not in {name}.")
            name = home
        self.name = workspace_in_use(lab) if name is None else name
        if self.name not in (known := workspace_names(lab)):
            problem = unknown_name("workspace", self.name, known)
            raise UsageError(f"{problem} `assay research workspace new` makes one.")

    @classmethod
    def create(cls, lab: Lab, name: str) -> Self:
        if not re.fullmatch(rf"[^\W_][\w{MARKS}.-]{{0,63}}", name):
            rule = "up to 64 letters, digits, dots, hyphens or underscores"
            raise UsageError(f"A workspace's name is {rule}, not '{name}'.")
        if same := next((known for known in workspace_names(lab) if known.lower() == name.lower()), None):
            raise UsageError(f"There is already a workspace called '{same}'.")
        with lab.database.transaction() as connection:
            insert_new(connection, tables.workspaces, {"name": name})
        return cls(lab, name)

    def use(self) -> None:
        """Make this the workspace that the project folder uses when none is named."""
        write_text(self._lab.project.root / _IN_USE, f"{self.name}\n")

    def graph(self) -> Graph:
        with self._lab.database.read() as connection:
            if self._run_id is None:
                return Graph(changes.changes_in(changes.baseline(connection, self.name)))
            own = changes.changes_in(changes.made_by(connection, self._run_id))
            return changes.start_of(connection, self._run_id).plus(*own)

    def page(self, page_id: str, graph: Graph | None = None) -> Page:
        """By its id, or the first 8 or more characters of it."""
        graph, prefix = graph or self.graph(), page_id.strip().strip("[]").lower()
        if prefix and any(known.startswith(prefix) for known in graph.pages):
            return graph.find(prefix)
        with self._lab.database.read() as connection:
            origin = changes.origin_of(connection, prefix) if len(prefix) >= SHORT_ID else None
        if origin is None:
            hint = "`assay research list` shows what it has."
        elif origin.run_id and origin.workspace == self.name:
            hint = f"Run {origin.run_id[:8]} made it, and its work is not visible here."
        else:
            hint = f"It is in the workspace {origin.workspace}."
        raise UsageError(f"The workspace {self.name} has no page '{page_id}'. {hint}")

    def origin(self, page: Page) -> changes.StoredChange | None:
        """The change that made a page."""
        with self._lab.database.read() as connection:
            entries = changes.made_by(connection, self._run_id) if self._run_id else []
            entries += changes.baseline(connection, self.name)
        return next((entry for entry in entries if any(one.id == page.id for one in entry.change.pages)), None)

    def waiting(self) -> dict[str, str]:
        """The labels, by id, of the staged runs that are still to be committed or discarded, newest first."""
        with self._lab.database.read() as connection:
            return changes.waiting(connection, self.name)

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
        alike = (page for page in graph.of_type("question") if normalised(page.headline) == normalised(headline))
        known = next((graph.current(page.id) for page in alike if content in {"", page.content}), None)
        new_id = digest(self.name, "asked", normalised(headline), content)
        question = known or Page(new_id, "question", headline, content)
        if above and above.id == question.id:
            raise UsageError("A question cannot be its own subquestion.")
        links: tuple[Link, ...] = ()
        if above and question not in graph.below(above.id):
            links = (Link("child_question", above.id, question.id),)
        self._add(GraphChange(() if known else (question,), links))
        return question

    def ingest(self, location: str | Path, *, allow_garbled: bool = False) -> list[Page]:
        """Store a file, a URL, or all in a folder or feed, as sources. If one cannot be read, none is stored."""
        self.keep(sources := self.read(location, allow_garbled=allow_garbled))
        return sources

    def read(
        self, location: str | Path, warn: Callable[[str], None] = warnings.warn, *, allow_garbled: bool = False
    ) -> list[Page]:
        """The sources at `location`, not yet stored."""
        from assay.files.documents.sources import open_source

        sources: dict[str, Page] = {}
        known = self.graph().pages
        stored_from = {page.location: page for page in known.values() if page.type == "source"}
        for item in open_source(location).items:
            document = item.read()
            if not (text := text_of(document) or document.title):
                raise UsageError(f"{item.origin} has no text.")
            place = item.origin if "://" in item.origin else self._lab.project.shorten(Path(item.origin))
            source = source_page(self.name, document.title or item.name, text, place)
            # A file that an upgrade reads a little differently is not a second source.
            with_notes = replace(document, blocks=(*document.blocks, *document.back_matter))
            if (
                source.id not in known
                and place in stored_from
                and with_notes.agrees_with("", stored_from[place].content)
            ):
                source = stored_from[place]
            if not allow_garbled and source.id not in known:
                document.refuse_if_garbled(item.origin, "research ingest")
            if document.warning:
                warn(f"{item.origin} {document.warning}.")
            sources.setdefault(source.id, source)
        return [known.get(source.id, source) for source in sources.values()]

    def keep(self, sources: Iterable[Page]) -> None:
        """Store sources that `read` gave."""
        for source in sources:
            self._add(GraphChange((source,)))

    def search(
        self, text: str, *, limit: int = 10, type: PageType | None = None, warn: Callable[[str], None] = warnings.warn
    ) -> list[Page]:
        """The current pages that fit best, best first."""
        if not normalised(text):
            raise UsageError("There is nothing to search for.")
        index = SearchIndex(self._lab, graph := self.graph(), warn)
        return [hit.page for hit in index.search(graph, storable(text), limit, lambda page: type in {None, page.type})]

    def _add(self, change: GraphChange) -> None:
        if self._run_id:
            raise UsageError("A workspace that is opened as a run saw it can only be read.")
        if change.adds_something:
            with self._lab.database.transaction() as connection:
                changes.append(connection, self.name, change, run_id=None, staged=False)


def workspace_names(lab: Lab) -> list[str]:
    with lab.database.read() as connection:
        return sorted({DEFAULT_WORKSPACE, VERSUS_WORKSPACE, *connection.scalars(select(tables.workspaces.c.name))})


def workspace_in_use(lab: Lab) -> str:
    file = lab.project.root / _IN_USE
    return (read_text(file).strip() if file.is_file() else "") or DEFAULT_WORKSPACE


def source_page(workspace: str, title: str, text: str, location: str) -> Page:
    """The same text is one source, wherever it was found. One with no text is known by its location."""
    page_id = digest(workspace, "source", storable(text) or location)
    return Page(page_id, "source", one_line(storable(title)), storable(text), location=storable(location))


def text_of(document: Document) -> str:
    """With its notes and references, which an essay is judged without but a source may be quoted from."""
    return as_markdown([*document.blocks, *document.back_matter]).strip()
