"""A project's essays, and cutting each into the opening that writers get and the original that is held out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property

from pydantic import BaseModel, ConfigDict
from sqlalchemy import Connection, func, insert, select

from assay.config import CONFIG_FILE, PrefixSettings, Project
from assay.engine.lab import Lab
from assay.errors import UsageError, expand_id, unknown_name
from assay.files.documents.document import Block, as_markdown
from assay.hashing import digest
from assay.llm.messages import Json
from assay.store.sql import now, rows_with
from assay.text import count_words
from assay.versus import tables

HUMAN = "human"
DEFAULT_LABEL = "default"

_READ_AT_ONCE = 100
_BUILT_IN_PREFIXES = {
    DEFAULT_LABEL: PrefixSettings(paragraphs=3, outline=True),
    "no_headers": PrefixSettings(paragraphs=1, outline=False),
}

CutKey = tuple[str, str]
"""A prefix label, and the hash of an essay as it is cut under that label."""


@dataclass(frozen=True)
class Essay:
    """One version of an imported essay."""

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


def has_essays(lab: Lab) -> bool:
    with lab.database.read() as connection:
        return bool(_newest_versions(connection))


def choose(lab: Lab, ids: Iterable[str] = (), *, include_stale: bool = False) -> Iterator[Essay]:
    """The essays named, or else all the active ones, with few of them in memory at a time.

    `include_stale` admits excluded and dropped ones.
    """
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
    found = {}
    for row in rows_with(connection, select(tables.essays), tables.essays.c.version, versions):
        fields: Json = row._asdict() | {"blocks": tuple(Block(*block) for block in row.blocks)}
        version = fields.pop("version")
        found[version] = Essay(**fields, excluded=is_excluded(row.id, exclude))
    return [found[version] for version in versions]


class Opening(BaseModel):
    """All that a writer is given, and the same for every contestant. In a template it prints all of itself."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str
    text: str
    outline: tuple[str, ...] = ()
    """The headings of the rest, in Markdown."""
    target_words: int

    def __str__(self) -> str:
        parts = [f"<essay_opening>\n# {self.title}\n\n{self.text}\n</essay_opening>"]
        if self.outline:
            headings = "\n".join(self.outline)
            parts.append(
                f"The rest of the essay has these headings, in this order:\n\n<outline>\n{headings}\n</outline>"
            )
        parts.append(f"The rest of the essay should run to about {self.target_words} words, give or take a tenth.")
        return "\n\n".join(parts)


@dataclass(frozen=True)
class Cut:
    """An essay under one prefix label. No workflow is given one, since it holds the original."""

    essay_id: str
    label: str
    hash: str
    opening: Opening
    held_out: str
    baseline: str

    @property
    def key(self) -> CutKey:
        return self.label, self.hash

    @property
    def name(self) -> str:
        return self.essay_id if self.label == DEFAULT_LABEL else f"{self.essay_id}/{self.label}"

    @property
    def subject(self) -> Json:
        """What a job on it stores with its result."""
        return {"essay_id": self.essay_id, "prefix_label": self.label, "prefix_hash": self.hash}

    @cached_property
    def text_hash(self) -> str:
        """The same for one text under two ids or two prefix labels, which is still one piece of evidence."""
        return digest(f"{self.opening.text}\n\n{self.held_out}")[:16]

    @property
    def work(self) -> tuple[str, str]:
        """The text itself, for putting essays in a random order that owes nothing to their ids."""
        return self.opening.text, self.held_out


def prefixes(project: Project) -> dict[str, PrefixSettings]:
    return _BUILT_IN_PREFIXES | project.settings.versus.prefixes


def prefix_named(project: Project, label: str) -> PrefixSettings:
    known = prefixes(project)
    if label not in known:
        raise unknown_name("prefix label", label, known)
    return known[label]


def cut(essay: Essay, label: str, prefix: PrefixSettings) -> Cut | None:
    """None if the opening would be the whole essay."""
    paragraphs = [index for index, block in enumerate(essay.blocks) if not block.heading_level]
    if len(paragraphs) <= prefix.paragraphs:
        return None
    end = paragraphs[prefix.paragraphs - 1] + 1
    rest = essay.blocks[end:]
    held_out = as_markdown(rest)
    opening = Opening(
        title=essay.title,
        text=as_markdown(essay.blocks[:end]),
        outline=tuple(str(block) for block in rest if block.heading_level and prefix.outline),
        target_words=max(1, count_words(held_out)),
    )
    identity = digest(essay.id, essay.title, opening.text, opening.outline, held_out, essay.baseline)
    return Cut(essay.id, label, identity[:16], opening, held_out, essay.baseline)


def chosen_cuts(lab: Lab, essay_ids: Iterable[str], prefix_labels: Iterable[str], *, include_stale: bool) -> list[Cut]:
    return list(cuts_of(lab, choose(lab, essay_ids, include_stale=include_stale), prefix_labels))


def cuts_of(lab: Lab, chosen: Iterable[Essay], prefix_labels: Iterable[str]) -> Iterator[Cut]:
    """Passes over an essay that is too short to cut, and raises if they all are."""
    wanted = {label: prefix_named(lab.project, label) for label in list(prefix_labels) or [DEFAULT_LABEL]}
    n_tried = n_made = 0
    for made in (cut(essay, label, prefix) for essay in chosen for label, prefix in wanted.items()):
        n_tried += 1
        if made:
            n_made += 1
            yield made
    if n_tried and not n_made:
        lengths = " or ".join(str(prefix.paragraphs) for prefix in wanted.values())
        raise UsageError(
            f"No chosen essay goes on after an opening of {lengths} paragraphs, so nothing can be held out."
        )
