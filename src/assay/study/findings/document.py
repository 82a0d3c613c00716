"""Markdown that is partly assay's and partly the user's.

assay writes only between a pair of its own comments. The first of them keeps a hash of each line and
table that it wrote, so that words which someone types there are moved out instead of being lost.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from assay.errors import UsageError
from assay.files import read_text
from assay.hashing import digest

_END = "<!-- /assay -->"
_MARK = re.compile(r"^<!-- (/?)assay(?::(\w+) (\{.*\}))? -->[ \t]*$", re.MULTILINE)
_PIECE = re.compile(r"^\|.*(?:\n\|.*)*|^.*\S.*", re.MULTILINE)
_FENCE_OR_HEADING = re.compile(r"^(```|~~~)(?s:.*?)^\1|^(##? |### (?=F-\d))", re.MULTILINE)
_FINDING = re.compile(r"#+ +(F-([\w.]+)\.(\d+))\b")
_RULE_AT_END = re.compile(r"\n\n-{3,}\s*\Z")


@dataclass(frozen=True)
class Region:
    """The text between a pair of assay's comments. `facts` are what the first of them holds."""

    kind: str
    facts: dict[str, Any]
    text: str
    span: tuple[int, int]

    def says(self, text: str, *, tables_only: bool = False) -> bool:
        """Whether assay's part of it is this, but for the padding of tables."""
        sides = filter(self._is_ours, _PIECE.findall(self.text)), _PIECE.findall(text)
        old, new = ([_squeezed(piece) for piece in side if piece.startswith("|") or not tables_only] for side in sides)
        return old == new

    @property
    def typed_in(self) -> str:
        rest = _PIECE.sub(lambda piece: "" if self._is_ours(piece[0]) else piece[0], self.text)
        return re.sub(r"\n{3,}", "\n\n", rest).strip("\n")

    @property
    def has_edited_tables(self) -> bool:
        """Words typed into one of assay's tables cannot be moved out of it."""
        written = self.facts.get("tables")
        return written is not None and written != _tables_hash(filter(self._is_ours, _PIECE.findall(self.text)))

    def _is_ours(self, piece: str) -> bool:
        return _fingerprint(piece) in str(self.facts.get("wrote")).split()


def fenced(kind: str, facts: dict[str, Any], text: str) -> str:
    pieces = _PIECE.findall(text)
    hashes = {"wrote": " ".join(dict.fromkeys(map(_fingerprint, pieces))), "tables": _tables_hash(pieces)}
    data = json.dumps(facts | hashes).replace(">", "\\u003e")
    return f"<!-- assay:{kind} {data} -->\n\n{text}\n\n{_END}"


def regions_in(text: str, origin: object = "") -> list[Region]:
    marks, regions = list(_MARK.finditer(text)), []
    for start, end in zip(marks[::2], [*marks[1::2], None], strict=False):
        try:
            if start[1] or not (start[2] and end and end[1]):
                raise ValueError(f"each opening comment needs one {_END} after it")
            facts = json.loads(start[3])
        except ValueError as error:
            line = 1 + text.count("\n", 0, start.start())
            raise UsageError(f"{origin}, line {line}: assay's comments are damaged: {error}.") from error
        regions.append(Region(start[2], facts, text[start.end() : end.start()], (start.start(), end.end())))
    return regions


def rewritten(text: str, region: Region, facts: dict[str, Any], new: str) -> str:
    start, end = region.span
    return text[:start] + "\n\n".join(filter(None, [fenced(region.kind, facts, new), region.typed_in])) + text[end:]


@dataclass
class HeadedPart:
    """A heading, and all up to the next."""

    text: str

    @property
    def heading(self) -> str:
        return self.text.partition("\n")[0].strip()

    @property
    def title(self) -> str:
        """Text before the first heading has none of its own."""
        return self.heading.lstrip("# ") if self.text.startswith("#") else "Introduction"

    @property
    def body(self) -> str:
        """As a reader sees it: without assay's comments, or the rule before the next part."""
        text = self.text.partition("\n")[2] if self.text.startswith("#") else self.text
        return _RULE_AT_END.sub("", _MARK.sub("", text)).strip()

    @property
    def finding(self) -> re.Match[str] | None:
        """Its id, that id's namespace and its number."""
        return _FINDING.match(self.text)

    def region(self, kind: str) -> Region | None:
        return next((region for region in regions_in(self.text) if region.kind == kind), None)


@dataclass
class FindingsFile:
    parts: list[HeadedPart]

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path) if path.exists() else ""
        spans = [region.span for region in regions_in(text, path)]
        headings = (found.start() for found in _FENCE_OR_HEADING.finditer(text) if found[2])
        starts = sorted({0, *(at for at in headings if not any(start < at < end for start, end in spans))})
        return cls(
            [HeadedPart(text[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True) if text[a:b].strip()]
        )

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)

    @property
    def findings(self) -> dict[str, HeadedPart]:
        return {found[1]: part for part in self.parts if (found := part.finding)}

    @property
    def overview(self) -> Region | None:
        return next(filter(None, (part.region("overview") for part in self.parts)), None)

    @property
    def facts(self) -> dict[str, Any]:
        """How, and from which runs, assay last wrote it."""
        return self.overview.facts if self.overview else {}

    @property
    def counts_all(self) -> bool:
        return bool(self.facts.get("count_all"))

    @property
    def rule(self) -> Literal["corrected", "one-sigma"]:
        return "one-sigma" if self.facts.get("rule") == "one-sigma" else "corrected"

    def insert(self, index: int, text: str) -> None:
        """With a rule between it and a finding on either side."""
        new = HeadedPart(text.rstrip() + "\n")
        self.parts.insert(index, new)
        for at in range(max(0, index - 1), min(index + 1, len(self.parts) - 1)):
            before, after = self.parts[at : at + 2]
            rule = "\n\n---" if after.finding and not _RULE_AT_END.search(before.text) else ""
            before.text = f"{before.text.rstrip()}{rule}\n\n"

    def remove(self, part: HeadedPart) -> None:
        was_last = part is self.parts[-1]
        self.parts = [other for other in self.parts if other is not part]
        if was_last and self.parts:
            self.parts[-1].text = _RULE_AT_END.sub("", self.parts[-1].text).rstrip() + "\n"


def _fingerprint(piece: str) -> str:
    """A table goes by its header, so that one with an edited figure is still known as assay's."""
    return digest(_squeezed(piece.partition("\n")[0]))[:6]


def _tables_hash(pieces: Iterable[str]) -> str:
    return digest([_squeezed(piece) for piece in pieces if piece.startswith("|")])[:6]


def _squeezed(text: str) -> str:
    return re.sub(r"\s+|(?<=-)-+", "", text)
