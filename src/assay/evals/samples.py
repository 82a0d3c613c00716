"""The samples of an eval: rows of data, each with an id, an input, a target and a group."""

import dataclasses
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from assay.errors import UsageError
from assay.evals.data.fields import Keys, Row, as_text, value_at, without
from assay.evals.data.images import as_image, is_image
from assay.evals.data.sources import Source, read_rows
from assay.files.tables import plain_heading
from assay.text import folded, storable


@dataclass(frozen=True, slots=True)
class Sample:
    """One row of an eval. Write `Sample("2 + 2?", "4")`; `load_samples` fills in the rest."""

    input: Any = None
    """None if the row has no such field, and likewise the target."""
    target: Any = None
    _: KW_ONLY
    id: str = ""
    group: str = ""
    """Samples in one group are not independent evidence."""
    row: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    """Every field, for scorers and slices."""
    hidden: tuple[Keys, ...] = dataclasses.field(default=(), repr=False)
    """Where in the row the target is, and whatever else candidates must not see."""
    place: str = dataclasses.field(default="", repr=False, compare=False)
    """For messages: the file, and the line or record. Empty until the sample is loaded."""
    context: Any = dataclasses.field(default=None, repr=False, compare=False)
    """What a task knows about the sample, for its jobs and its scorers. No candidate sees it."""

    @property
    def visible(self) -> dict[str, Any]:
        """The row as candidates see it."""
        return dict(without(self.row, self.hidden))

    @property
    def digest(self) -> str:
        """A hash of the visible fields and the target, which changes when the row is edited."""
        return _row_hash(self.visible, self.target)

    @property
    def task_hash(self) -> str:
        """A hash of the input and the target alone, which stays as it is when a column is added."""
        return _hash([self.input, self.target])

    def field(self, name: str) -> Any:
        """The value of a dotted field. If the row lacks it, the error suggests the nearest one."""
        return Row(self.place, self.row).field(name)

    def _asdict(self) -> dict[str, Any]:
        """The row that this sample stands for when it is given as data."""
        own = {"input": self.input, "target": self.target}
        return self.row if self.place else self.row | {key: value for key, value in own.items() if value is not None}


class _Fields(NamedTuple):
    input: str
    target: str
    id: str | None
    group: str | None
    hide: Sequence[str]
    images: Sequence[str]


def load_samples(
    source: Source,
    *,
    input: str = "input",
    target: str = "target",
    id: str | None = None,
    group: str | None = None,
    hide: Sequence[str] = (),
    images: Sequence[str] = (),
) -> list[Sample]:
    """Reads a file, a folder, `hf:owner/name`, a data frame or any iterable of rows. Each field may be dotted.

    `hide` names more fields to keep from candidates, such as stored outputs. They are no part of a row's id.
    `images` names the fields that hold paths of pictures.
    """
    fields = _Fields(input, target, id, group, hide, images)
    expected = [name for name in (input, target, id, group, *hide, *images) if name]
    spellings: dict[str, str] = {}
    return _with_unique_ids([_sample(row, fields, spellings) for row in read_rows(source, expected)])


def _sample(row: Row, fields: _Fields, spellings: dict[str, str]) -> Sample:
    """Its id may still be another sample's too. Its group is empty if it is a group of its own."""
    for name in fields.images:
        _read_image(row, name)
    outputs = tuple(filter(None, map(row.locate, fields.hide)))
    id = _name(row, fields.id) if fields.id else ""
    group = _name(row, fields.group) if fields.group else ""
    group = group and spellings.setdefault(folded(group).rstrip("."), group)  # "Law" and "law." are one group.
    if isinstance(given := row.item, Sample):
        id, group = id or str(given.id), group or str(given.group)
        if given.place:  # It was loaded before, perhaps with other names for its fields.
            return replace(given, id=id, group=group, row=row.values, hidden=given.hidden + outputs)
        fields = fields._replace(input="input", target="target")

    input_at, target_at = row.locate(fields.input), row.locate(fields.target)
    hidden = _shared((target_at, *outputs) if target_at else outputs)
    input = _input(row, input_at, hidden) if input_at else None
    target = value_at(row.values, target_at) if target_at else None
    # Rows that repeat share a reply, so they are one group. With no input, rows that look alike may not be repeats.
    can_repeat = input is not None or not (id or outputs)
    if id:
        id_at = row.locate(fields.id) if fields.id else None
        content = _row_hash(without(row.values, [*hidden, id_at] if id_at else hidden), target)
    else:
        content = _default_id(input, target, row.values, hidden)
    group = group or (content if can_repeat else "")
    return Sample(input, target, id=id or content, group=group, row=row.values, hidden=hidden, place=row.place)


def _input(row: Row, at: Keys, hidden: Sequence[Keys]) -> Any:
    for keys in hidden:
        if at[: len(keys)] == keys:
            name = ".".join(map(str, at))
            raise UsageError(f"{row.place}: the input '{name}' is also the target or an output, or part of one.")
    return without(value_at(row.values, at), hidden, at)


def _read_image(row: Row, name: str) -> None:
    value, keys = row.field(name), row.locate(name) or ()
    try:
        value_at(row.values, keys[:-1])[keys[-1]] = as_image(value, row.folder)
    except UsageError as error:
        raise UsageError(f"{row.place}, field '{name}': {error}") from error


def _name(row: Row, field: str) -> str:
    if not (name := as_text(row.field(field)).strip()):
        raise UsageError(f"{row.place}: the field '{field}' is empty.")
    return storable(name)


@lru_cache(maxsize=64)
def _shared(hidden: tuple[Keys, ...]) -> tuple[Keys, ...]:
    """One copy for all the rows that are laid out alike."""
    return hidden


def _with_unique_ids(samples: list[Sample]) -> list[Sample]:
    """Different rows with one default id take their digests as ids. Rows that repeat are numbered: x, x#2."""
    first: dict[str, Sample] = {}
    clashes = set()
    for sample in samples:
        if (other := first.setdefault(sample.id, sample)) is not sample and other.digest != sample.digest:
            if sample.id != _default_id(sample.input, sample.target, sample.row, sample.hidden):
                raise UsageError(f"{sample.place} has the id '{sample.id}', as {other.place} does, but they differ.")
            clashes.add(sample.id)
    copies: Counter[str] = Counter()
    for at, sample in enumerate(samples):
        id = name = sample.digest if sample.id in clashes else sample.id
        while first.setdefault(id, sample) is not sample:
            copies[name] += 1
            id = f"{name}#{copies[name] + 1}"
        if id != sample.id or not sample.group:
            samples[at] = replace(sample, id=id, group=name if sample.group == sample.id else sample.group or id)
    return samples


def _default_id(input: Any, target: Any, row: dict[str, Any], hidden: Sequence[Keys]) -> str:
    """Other fields count only where there is no input, so that adding a column leaves the ids as they were."""
    return _row_hash(without(row, hidden), target) if input is None else _hash([input, target])


def _row_hash(fields: dict[str, Any], target: Any) -> str:
    """The same for a row in any format, with its columns in any order and its headings in any letter case."""
    filled = [[plain_heading(key), _comparable(value)] for key, value in fields.items() if value not in (None, "")]
    return _hash([target, *sorted(filled), ""])


def _hash(values: list[Any]) -> str:
    """It starts with a letter, so that a spreadsheet does not take it for a number. Exports rely on it as it is."""
    return "r" + hashlib.sha256(_comparable(values).encode("utf-8", "surrogatepass")).hexdigest()[:15]


def _comparable(value: Any) -> str:
    """A value as text, in which 7 and "7" are the same, and a picture is its content's hash."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "".join([f"{len(text)}:{text}" for text in map(_comparable, value)])
    if not isinstance(value, dict):
        return as_text(value)
    return str(value["sha256"]) if is_image(value) else _comparable([[key, value[key]] for key in sorted(value)])
