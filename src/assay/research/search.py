"""Finds pages by their words and, where embeddings are available, by their meaning."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from assay.engine.lab import Lab
from assay.research.graph import Graph, Page
from assay.research.matching import terms
from assay.text import words

if TYPE_CHECKING:
    from assay.research.embeddings import Vectors

_MOST_TERMS = 32
_MANY_PAGES = 1_000
_LEAST_SIMILARITY = 0.3
_FUSION_OFFSET = 60  # The usual constant of reciprocal rank fusion.
_RANKS_BEYOND_LIMIT = 100
_EMBEDDED_CHARACTERS = 600  # The model reads 128 tokens.


class Hit(NamedTuple):
    page: Page
    similarity: float | None


class SearchIndex:
    """Indexes a graph once, and then searches that graph or any that adds pages to it.

    The added pages are indexed for one search and then rolled back, so no search is swayed by pages
    that its graph does not have.
    """

    def __init__(self, lab: Lab, base: Graph, warn: Callable[[str], object]) -> None:
        self._database = lab.database
        self._pages = list(base.pages.values())
        self._warn = warn
        self._by_meaning = lab.project.settings.research.embeddings and find_spec("fastembed") is not None
        self._lock = threading.Lock()
        self._full_text: sqlite3.Connection | None = None
        self._vectors: Vectors | None = None

    def search(self, graph: Graph, query: str, limit: int, wanted: Callable[[Page], bool]) -> list[Hit]:
        """The best current pages first. It may take a while, so call it from a thread."""
        pages = list(graph.pages.values())

        def is_eligible(n: int) -> bool:
            return wanted(pages[n]) and graph.is_current(pages[n].id)

        if not any(map(is_eligible, range(len(pages)))):
            return []
        with self._lock:
            similarities = self._similarities(pages, query)
            by_words = self._matches(pages, query)
        near = sorted(similarities, key=lambda n: -similarities[n])
        scores: dict[int, float] = defaultdict(float)
        for ranking in (by_words, near):
            for rank, n in enumerate(islice(filter(is_eligible, ranking), limit + _RANKS_BEYOND_LIMIT)):
                scores[n] += 1 / (_FUSION_OFFSET + rank)
        return [Hit(pages[n], similarities.get(n)) for n in sorted(scores, key=lambda n: -scores[n])[:limit]]

    def _matches(self, pages: Sequence[Page], query: str) -> list[int]:
        if not (wanted := (terms(query) or words(query))[:_MOST_TERMS]):
            return []
        if self._full_text is None:
            self._full_text = sqlite3.connect(":memory:", check_same_thread=False)
            self._full_text.execute(
                "CREATE VIRTUAL TABLE pages USING fts5(headline, body, content='', "
                """tokenize="porter unicode61 categories 'L* N* Co M*'")"""  # Or a vowel sign would end a word.
            )
            _insert(self._full_text, self._pages, 0)
            self._full_text.commit()
        try:
            _insert(self._full_text, pages, len(self._pages))
            phrases = [f'"{word}"' for word in wanted]
            if len(pages) >= _MANY_PAGES:  # BM25 gives a word in half the pages no weight, and is slow to say so.
                count = partial(self._full_text.execute, "SELECT count(*) FROM pages WHERE pages MATCH ?")
                phrases = [one for one in phrases if count([one]).fetchone()[0] < len(pages) / 2] or phrases
            ranked = "SELECT rowid FROM pages WHERE pages MATCH ? ORDER BY bm25(pages, 3, 1), rowid"
            return [n for (n,) in self._full_text.execute(ranked, [" OR ".join(phrases)])]
        finally:
            self._full_text.rollback()

    def _similarities(self, pages: Sequence[Page], query: str) -> dict[int, float]:
        if not self._by_meaning:
            return {}
        from assay.research.embeddings import EmbeddingsUnavailable, embed, stored

        try:
            if self._vectors is None:
                self._vectors = stored(self._database, list(map(embedded_text, self._pages)))
            added = stored(self._database, list(map(embedded_text, pages[len(self._pages) :])))
            [asked] = embed([query])
        except EmbeddingsUnavailable as error:
            self._by_meaning = False
            self._warn(f"{error} Searching by words alone.")
            return {}
        cosines = (self._vectors @ asked).tolist() + (added @ asked).tolist()
        return {n: cosine for n, cosine in enumerate(cosines) if cosine >= _LEAST_SIMILARITY}


def embedded_text(page: Page) -> str:
    return f"{page.headline}\n{page.content[:_EMBEDDED_CHARACTERS]}".strip()


def _insert(full_text: sqlite3.Connection, pages: Sequence[Page], start: int) -> None:
    def spaced(text: str) -> str:
        return text if text.isascii() else " ".join(words(text))

    rows = ((n, spaced(page.headline), spaced(page.content)) for n, page in enumerate(pages[start:], start))
    full_text.executemany("INSERT INTO pages(rowid, headline, body) VALUES (?, ?, ?)", rows)
