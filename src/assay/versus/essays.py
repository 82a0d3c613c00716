"""The essays of a project, and which of them are active."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

from sqlalchemy import Connection, func, insert, select

from assay.config import CONFIG_FILE
from assay.engine.lab import Lab
from assay.errors import UsageError, expand_id, unknown_name
from assay.files.documents.document import Block, as_markdown
from assay.store.columns import now
from assay.store.statements import rows_with
from assay.text import count_words
from assay.versus import tables

HUMAN = "human"

_READ_AT_ONCE = 100


@dataclass(frozen=True)
class Essay:
    id: str
    source: str
    title: str
    blocks: tuple[Block, ...] = field(repr=False)
    baseline: str = HUMAN
    """The source id of its held-out text."""
    origin: str = ""
    feed: str | None = None
    dropped: bool = False
    """Its feed no longer lists it."""
    excluded: bool = field(default=False, compare=False)
    added_at: datetime | None = field(default=None, compare=False, repr=False)

    @property
    def state(self) -> str:
        return "excluded" if self.excluded else "dropped" if self.dropped else "active"

    @property
    def text(self) -> str:
        return as_markdown(self.blocks)

    @property
    def words(self) -> int:
        return count_words(self.text)


def all_essays(lab: Lab) -> list[Essay]:
    """The newest version of every essay, active or not."""
    with lab.database.read() as connection:
        return list(newest(connection, lab.project.settings.versus.exclude).values())


def choose(lab: Lab, ids: Iterable[str] = (), *, include_stale: bool = False) -> list[Essay]:
    """The essays named, or else all the active ones. `include_stale` admits excluded and dropped ones."""
    return list(each_chosen(lab, ids, include_stale=include_stale))


def each_chosen(lab: Lab, ids: Iterable[str], *, include_stale: bool) -> Iterator[Essay]:
    """As `choose`, with few of them in memory at a time."""
    exclude = lab.project.settings.versus.exclude
    with lab.database.read() as connection:
        versions = _newest_versions(connection)
    if not versions:
        raise UsageError("There are no essays yet. Add some with `assay versus add PATH`.")
    for pattern in exclude:
        if not any(fnmatchcase(essay_id, pattern) for essay_id in versions):
            raise UsageError(f"[versus] exclude in {CONFIG_FILE}: {unknown_name('essay', pattern, versions)}")
    named = [versions[essay_id] for essay_id in dict.fromkeys(expand_id("essay", given, versions) for given in ids)]
    wanted = named or list(versions.values())
    for start in range(0, len(wanted), _READ_AT_ONCE):
        with lab.database.read() as connection:
            some = _load(connection, wanted[start : start + _READ_AT_ONCE], exclude)
        for essay in some:
            if include_stale or essay.state == "active":
                yield essay
            elif named:
                raise UsageError(f"{essay.id} is {essay.state}. Add --include-stale to use it all the same.")


def newest(connection: Connection, exclude: Iterable[str] = ()) -> dict[str, Essay]:
    return {essay.id: essay for essay in _load(connection, list(_newest_versions(connection).values()), exclude)}


def is_excluded(essay_id: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(essay_id, pattern) for pattern in patterns)


def append(connection: Connection, essay: Essay) -> None:
    row = {name: value for name, value in vars(essay).items() if name in tables.essays.c}
    blocks = [[block.text, block.heading_level] for block in essay.blocks]
    connection.execute(insert(tables.essays), row | {"blocks": blocks, "added_at": now()})


def _newest_versions(connection: Connection) -> dict[str, int]:
    """In the order of their ids, whatever the database's collation."""
    table = tables.essays
    rows = connection.execute(select(table.c.id, func.max(table.c.version)).group_by(table.c.id))
    return dict(sorted((essay_id, version) for essay_id, version in rows))


def _load(connection: Connection, versions: list[int], exclude: Iterable[str]) -> list[Essay]:
    rows = rows_with(connection, select(tables.essays), tables.essays.c.version, versions)
    found = {row.version: _essay(row, is_excluded(row.id, exclude)) for row in rows}
    return [found[version] for version in versions]


def _essay(row: Any, excluded: bool) -> Essay:
    blocks = tuple(Block(text, level) for text, level in row.blocks)
    return Essay(
        row.id, row.source, row.title, blocks, row.baseline, row.origin, row.feed, row.dropped, excluded, row.added_at
    )
