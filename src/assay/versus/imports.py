"""Adding essays from files, folders, URLs and feeds."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.files.documents.document import FORMATS, Block, Document, as_markdown, letters
from assay.hashing import digest
from assay.text import MARKS, count_words
from assay.versus import essays
from assay.versus.essays import DEFAULT_LABEL, HUMAN, Essay, cut, prefix_named

if TYPE_CHECKING:
    from assay.files.documents.sources import UnreadDocument


_BACK_MATTER_WORTH_A_NOTE = 40
_UNTITLED = "Untitled"


@dataclass
class Import:
    added: list[Essay] = field(default_factory=list)
    updated: list[Essay] = field(default_factory=list)
    unchanged: list[Essay] = field(default_factory=list)
    dropped: list[Essay] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def essays(self) -> list[Essay]:
        return sorted(self.added + self.updated + self.unchanged, key=lambda essay: essay.id)

    def active(self) -> list[Essay]:
        active = [essay for essay in self.essays if not essay.excluded]
        if not active:
            raise UsageError("Every one of these essays is excluded in assay.toml.")
        return active


def add(
    lab: Lab,
    locations: Iterable[str | Path],
    *,
    source: str = "local",
    dry_run: bool = False,
    allow_garbled: bool = False,
) -> Import:
    """Read each location, and store what is new or changed. One that cannot be read does not stop the rest."""
    if not re.fullmatch(r"[^\W_]+([-._][^\W_]+)*", re.sub(rf"(?<=.)[{MARKS}]", "", source)):
        raise UsageError(f"'{source}' cannot name a source. Use letters and digits, with single - . or _ between.")
    result = Import()
    found, listed_in_feed = _gather(lab, locations, source, result, allow_garbled)
    with lab.database.read() if dry_run else lab.database.transaction() as connection:
        stored = essays.newest(connection, lab.project.settings.versus.exclude)
        for essay in found.values():
            _sort_into(result, essay, stored.get(essay.id))
        for essay in stored.values():
            gone = essay.source == source and essay.id not in listed_in_feed.get(essay.feed or "", {essay.id})
            if gone and not essay.dropped and essay.id not in found:
                result.dropped.append(replace(essay, dropped=True))
        changed = {essay.id: essay for essay in [*found.values(), *result.dropped] if essay != stored.get(essay.id)}
        for essay in () if dry_run else changed.values():
            essays.append(connection, essay)
    result.warnings += _warnings(lab, list(found.values()), stored | changed)
    return result


def _gather(
    lab: Lab, locations: Iterable[str | Path], source: str, result: Import, allow_garbled: bool
) -> tuple[dict[str, Essay], dict[str, set[str]]]:
    """The essays that could be read, and for each feed the ids that it lists, read or not."""
    from assay.files.documents.sources import open_source

    found: dict[str, Essay] = {}
    listed_in_feed: dict[str, set[str]] = {}
    stored = {essay.id: essay for essay in essays.all_essays(lab)}
    origins = {essay.id: essay.origin for essay in stored.values()}
    for location in locations:
        try:
            opened = open_source(location)
        except UsageError as error:
            result.errors.append(str(error))
            continue
        result.warnings += [f"Passed over {name}: it is not {FORMATS}." for name in opened.passed_over]
        for item in opened.items:
            essay_id = _id(source, item, stored.values())
            if opened.feed:
                essay_id = _id_in_feed(essay_id, item.origin, origins)
                listed_in_feed.setdefault(opened.feed, set()).add(essay_id)
            try:
                essay, notes = _read(item, essay_id, source, opened.feed, stored.get(essay_id), allow_garbled)
                _keep(found, replace(essay, excluded=essays.is_excluded(essay_id, lab.project.settings.versus.exclude)))
                result.warnings += notes
            except UsageError as error:
                result.errors.append(str(error))
    return found, listed_in_feed


def _id_in_feed(essay_id: str, origin: str, origins: dict[str, str]) -> str:
    """Two entries can end in the same slug, and a reader cannot rename them. The first seen keeps it."""
    path, first_path = (urlsplit(url).path.rstrip("/") for url in (origin, origins.setdefault(essay_id, origin)))
    return essay_id if path == first_path else f"{essay_id}-{digest(path)[:6]}"


def _warnings(lab: Lab, read: list[Essay], everything: dict[str, Essay]) -> Iterator[str]:
    default = prefix_named(lab.project, DEFAULT_LABEL)
    by_text: dict[tuple[Block, ...], list[str]] = defaultdict(list)
    for essay in everything.values():
        if essay.state == "active":
            by_text[essay.blocks].append(essay.id)
    for essay in read:
        if cut(essay, DEFAULT_LABEL, default) is None:
            yield f"{essay.id} ends within {default.paragraphs} paragraphs, so the default prefix skips it."
        if copies := [other for other in by_text[essay.blocks] if other != essay.id]:
            yield f"{essay.id} has the same text as {copies[0]}, so reports count them as one essay."


def _id(source: str, item: "UnreadDocument", stored: Iterable[Essay]) -> str:
    unaccented = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", item.name.lower()))
    name = unicodedata.normalize("NFC", unaccented)
    new, old = (f"{source}__{re.sub(gap, '-', name).strip('-_') or 'essay'}" for gap in (rf"[^\w{MARKS}]+", r"\W+"))
    # Ids once lost their vowel signs. An essay that was stored under such an id keeps it.
    file = PurePath(item.origin).name
    is_stored = new != old and any(
        re.fullmatch(rf"{re.escape(old)}(-[0-9a-f]{{6}})?", essay.id) and PurePath(essay.origin).name == file
        for essay in stored
    )
    return old if is_stored else new


def _read(
    item: "UnreadDocument", essay_id: str, source: str, feed: str | None, before: Essay | None, allow_garbled: bool
) -> tuple[Essay, list[str]]:
    """The essay, and a note if it keeps its stored text or much was cut from its end."""
    document = item.read()
    if not document.blocks:
        raise UsageError(f"{item.origin} has no text.")
    baseline = document.front_matter.get("baseline", HUMAN)
    if not isinstance(baseline, str) or not re.fullmatch(r"[^,\n]+", baseline.strip()):
        raise UsageError(f"{item.origin}: `baseline` must be one name without commas, such as model-written.")
    # A file's name is part of the essay's id, which no judge may see, so it cannot stand in for a title.
    title = " ".join((document.title or _UNTITLED).split())
    essay = Essay(essay_id, source, title, document.blocks, baseline.strip(), item.origin, feed)
    if before and (before.title, before.blocks) != (title, essay.blocks) and _is_same_file(item, document, before):
        note = (
            f"{essay_id} keeps its stored text. Its source now reads a little differently, but does not seem to have "
            "been edited. To take the new reading, add it with another --source."
        )
        return replace(essay, title=before.title, blocks=before.blocks), [note]
    if not allow_garbled and (before is None or before.blocks != essay.blocks):
        document.refuse_if_garbled(item.origin, "versus add")
    notes = [f"{item.origin} {document.warning}."] if document.warning else []
    if (words := count_words(as_markdown(document.back_matter))) >= _BACK_MATTER_WORTH_A_NOTE:
        notes.append(f"{essay_id}: left out its last {words:,} words, from '{document.back_matter[0].text[:40]}' on.")
    return essay, notes


def _is_same_file(item: "UnreadDocument", document: Document, before: Essay) -> bool:
    """Whether only the reader has changed, as after an upgrade. That must not make finished work stale."""
    if document.agrees_with("" if before.title == _UNTITLED else before.title, before.text):
        return True
    # In Markdown and plain text, readers differ only in the code page and in where bylines, titles and paragraphs end.
    old, new = (letters(as_markdown(blocks)).encode("ascii", "ignore") for blocks in (before.blocks, document.blocks))
    is_untouched = before.added_at and item.origin == before.origin and item.is_unchanged_since(before.added_at)
    return bool(is_untouched and (document.whole_text or new in old or new.endswith(old)))


def _keep(found: dict[str, Essay], essay: Essay) -> None:
    earlier = found.setdefault(essay.id, essay)
    if earlier.blocks != essay.blocks:
        raise UsageError(
            f"{earlier.origin} and {essay.origin} would both be {essay.id}, so only the first was added. "
            "Rename one, or add it with another --source."
        )


def _sort_into(result: Import, essay: Essay, before: Essay | None) -> None:
    if before is None:
        result.added.append(essay)
    elif replace(before, origin=essay.origin, feed=essay.feed) == essay:
        result.unchanged.append(essay)
    else:
        result.updated.append(essay)
        if before.origin != essay.origin:
            result.warnings.append(f"{essay.id} came from {before.origin}, and is now the text of {essay.origin}.")
