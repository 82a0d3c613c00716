"""Pins a workspace for runs that must not learn certain texts or names from it.

A page that copies a secret is left out, and so is all the work of any run that was shown such a
page, since that work may paraphrase it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select

from assay.engine.journal.tables import runs
from assay.engine.lab import Lab
from assay.research.changes import baseline, pin
from assay.research.graph import GraphChange
from assay.store.sql import rows_with
from assay.text import phrases, words

_RUN_OF_WORDS = 8
_SHORTEST_SECRET = 3


class Secret(NamedTuple):
    text: str
    known: str
    """What the runs are told anyway, such as the headings that the text repeats."""
    title: str


@dataclass(frozen=True)
class RedactedSnapshot:
    snapshot: str
    pages_hidden: int


def pin_without_secrets(
    lab: Lab,
    workspace: str,
    *,
    secrets: Iterable[Secret],
    secret_names: Collection[str],
    secret_tasks: Collection[str],
) -> RedactedSnapshot:
    """Pin the baseline without what gives away a secret text or name, and without the work of runs of those tasks."""
    with lab.database.read() as connection:
        entries = baseline(connection, workspace)
        query = select(runs.c.id, runs.c.task)
        makers = list(rows_with(connection, query, runs.c.id, filter(None, (entry.run_id for entry in entries))))
    works: dict[str, list[GraphChange]] = defaultdict(list)
    for entry in entries:
        works[entry.run_id or entry.id].append(entry.change)

    detector = _Detector(secrets if entries else (), secret_names)
    hidden = {run.id for run in makers if run.task in secret_tasks}
    hidden |= {name for name, changes in works.items() if any(map(detector.gives_away, changes))}
    hidden = _with_all_who_saw(hidden, works)
    with lab.database.transaction() as connection:
        kept = [entry for entry in entries if (entry.run_id or entry.id) not in hidden]
        return RedactedSnapshot(pin(connection, workspace, kept), len(_pages_of(hidden, works)))


class _Detector:
    def __init__(self, secrets: Iterable[Secret], secret_names: Collection[str]) -> None:
        self._names = [name.lower() for name in secret_names]
        self._titles = set()
        self._phrases: dict[int, set[tuple[str, ...]]] = defaultdict(set)
        for secret in secrets:
            self._titles.add(" ".join(words(secret.title)))
            length = max(_SHORTEST_SECRET, min(_RUN_OF_WORDS, len(words(secret.text))))
            self._phrases[length] |= _phrases(secret.text, length) - _phrases(secret.known, length)

    def gives_away(self, change: GraphChange) -> bool:
        if change.note and change.note.call == "web_research":  # It may have read anything, and kept only some.
            return True
        pages = (*change.pages, *change.rescored)
        if any(page.type == "source" and " ".join(words(page.headline)) in self._titles for page in pages):
            return True
        texts = [text for page in pages for text in (page.full_text, page.location or "")]
        texts += [link.quote or "" for link in change.links]
        if change.note:
            texts += [change.note.gaps, change.note.warning]
        whole = "\n".join(texts).lower()
        copies = (not secret.isdisjoint(_phrases(whole, length)) for length, secret in self._phrases.items())
        return any(name in whole for name in self._names) or any(copies)


def _phrases(text: str, length: int) -> set[tuple[str, ...]]:
    return {phrase for phrase in phrases(text, length) if len(phrase) == length}


def _with_all_who_saw(hidden: set[str], works: dict[str, list[GraphChange]]) -> set[str]:
    """Adds each run that was shown a hidden run's pages, and then each that was shown those, and so on."""
    saw = {name: {one for c in changes if c.note for one in c.note.saw} for name, changes in works.items()}
    newly = hidden
    while pages := _pages_of(newly, works):
        newly = {name for name in works.keys() - hidden if not pages.isdisjoint(saw[name])}
        hidden = hidden | newly
    return hidden


def _pages_of(chosen: Iterable[str], works: dict[str, list[GraphChange]]) -> set[str]:
    return {page.id for name in chosen for change in works[name] for page in (*change.pages, *change.rescored)}
