"""The essays of a project, and which of them are active."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from sqlalchemy import Connection, func, insert, select

from assay.config import CONFIG_FILE
from assay.documents.document import Block, as_markdown
from assay.engine.lab import Lab
from assay.errors import UsageError, expand_id, unknown_name
from assay.store.columns import now
from assay.text import count_words
from assay.versus import tables

HUMAN = "human"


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
    essays = {essay.id: essay for essay in all_essays(lab)}
    if not essays:
        raise UsageError("There are no essays yet. Add some with `assay versus add PATH`.")
    for pattern in lab.project.settings.versus.exclude:
        if not any(fnmatchcase(essay_id, pattern) for essay_id in essays):
            raise UsageError(f"[versus] exclude in {CONFIG_FILE}: {unknown_name('essay', pattern, essays)}")
    named = [essays[essay_id] for essay_id in dict.fromkeys(expand_id("essay", given, essays) for given in ids)]
    for essay in named:
        if essay.state != "active" and not include_stale:
            raise UsageError(f"{essay.id} is {essay.state}. Add --include-stale to use it all the same.")
    return named or [essay for essay in essays.values() if include_stale or essay.state == "active"]


def newest(connection: Connection, exclude: Iterable[str] = ()) -> dict[str, Essay]:
    table = tables.essays
    versions = select(func.max(table.c.version)).group_by(table.c.id)
    rows = sorted(connection.execute(select(table).where(table.c.version.in_(versions))), key=lambda row: row.id)
    return {row.id: _essay(row, is_excluded(row.id, exclude)) for row in rows}


def is_excluded(essay_id: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(essay_id, pattern) for pattern in patterns)


def append(connection: Connection, essay: Essay) -> None:
    row = {name: value for name, value in vars(essay).items() if name in tables.essays.c}
    blocks = [[block.text, block.heading_level] for block in essay.blocks]
    connection.execute(insert(tables.essays), row | {"blocks": blocks, "added_at": now()})


def _essay(row: Any, excluded: bool) -> Essay:
    blocks = tuple(Block(text, level) for text, level in row.blocks)
    return Essay(row.id, row.source, row.title, blocks, row.baseline, row.origin, row.feed, row.dropped, excluded)
