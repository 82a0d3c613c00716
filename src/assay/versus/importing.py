"""Adding essays from files, folders, URLs and feeds."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from assay.engine.lab import Lab
from assay.errors import UsageError
from assay.versus import essays
from assay.versus.essays import HUMAN, Essay
from assay.versus.openings import DEFAULT_LABEL, cut, prefix_named

if TYPE_CHECKING:
    from assay.documents.sources import Item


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

    def active_ids(self) -> list[str]:
        ids = [essay.id for essay in self.essays if not essay.excluded]
        if not ids:
            raise UsageError("Every one of these essays is excluded in assay.toml.")
        return ids


def add(lab: Lab, locations: Iterable[str | Path], *, source: str = "local") -> Import:
    """Read each location, and store what is new or changed. One that cannot be read does not stop the rest."""
    from assay.documents.sources import open_source

    if not re.fullmatch(r"[^\W_]+([-._][^\W_]+)*", source):
        raise UsageError(f"'{source}' cannot name a source. Use letters and digits, with single - . or _ between.")
    result = Import()
    found: dict[str, Essay] = {}
    listed_in_feed: dict[str, set[str]] = {}
    for location in locations:
        try:
            opened = open_source(location)
        except UsageError as error:
            result.errors.append(str(error))
            continue
        result.warnings += [f"Passed over {name}: it is not Markdown, text or HTML." for name in opened.passed_over]
        if opened.feed:
            listed_in_feed[opened.feed] = {_id(source, item) for item in opened.items}
        for item in opened.items:
            try:
                _keep(found, _read(item, source, opened.feed, lab.project.settings.versus.exclude))
            except UsageError as error:
                result.errors.append(str(error))

    with lab.database.transaction() as connection:
        stored = essays.newest(connection)
        for essay in found.values():
            before = stored.get(essay.id)
            if essay != before:
                essays.append(connection, essay)
            _sort_into(result, essay, before)
        for essay in stored.values():
            gone = essay.source == source and essay.id not in listed_in_feed.get(essay.feed or "", {essay.id})
            if gone and not essay.dropped and essay.id not in found:
                result.dropped.append(replace(essay, dropped=True))
                essays.append(connection, result.dropped[-1])

    default = prefix_named(lab.project, DEFAULT_LABEL)
    result.warnings += [
        f"{essay.id} ends within {default.paragraphs} paragraphs, so the default prefix skips it."
        for essay in found.values()
        if cut(essay, DEFAULT_LABEL, default) is None
    ]
    return result


def _id(source: str, item: "Item") -> str:
    unaccented = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", item.name.lower()))
    slug = re.sub(r"[^\w]+", "-", unicodedata.normalize("NFC", unaccented)).strip("-_")
    return f"{source}__{slug or 'essay'}"


def _read(item: "Item", source: str, feed: str | None, exclude: Iterable[str]) -> Essay:
    document = item.read()
    if not document.blocks:
        raise UsageError(f"{item.origin} has no text.")
    baseline = document.front_matter.get("baseline", HUMAN)
    if not isinstance(baseline, str) or not re.fullmatch(r"[^,\n]+", baseline.strip()):
        raise UsageError(f"{item.origin}: `baseline` must be one name without commas, such as model-written.")
    # A file's name is part of the essay's id, which no judge may see, so it cannot stand in for a title.
    title = " ".join((document.title or "Untitled").split())
    essay = Essay(_id(source, item), source, title, document.blocks, baseline.strip(), item.origin, feed)
    return replace(essay, excluded=essays.is_excluded(essay.id, exclude))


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
