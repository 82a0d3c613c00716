"""Texts, each under its hash, with every long passage stored once.

Each request of a conversation repeats all the turns before it. So a long text is stored as a tree:
its leaves are passages, and every other node only names its parts. A node is named by the text that it
stands for, so what two texts share, they share as whole subtrees, and one more turn adds a few rows.
"""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqlalchemy import Column, Connection, Table, Text, bindparam, select

from assay.store.sql import first_row, insert_all_new, insert_new, metadata, rows_with

blobs = Table(
    "blobs",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("text", Text, nullable=False),
    # The names of its parts, between spaces. Then `text` is empty.
    Column("parts", Text),
)

_LONGEST_KEPT_WHOLE = 4_096
_USUAL_PARTS = 4
_MOST_PARTS = 16
_USUAL_BYTES = 512
_MOST_BYTES = 2_048

# In JSON: the end of an object in a list, such as a message, the end of a paragraph, the start of a picture, and
# both ends of a message's text, which stays the same while the cache marks around it come and go.
_BOUNDARY = re.compile(rb'\}, \{|\\n\\n|;base64,|"(?:data|content|text)": "|"(?=\}|, "cache_control")')

_IS_STORED = select(blobs.c.hash).where(blobs.c.hash == bindparam("name"))


class _TextNode(NamedTuple):
    name: str
    text: bytes
    parts: tuple["_TextNode", ...] = ()


def name_of(text: str) -> str:
    return _name(text.encode())


def put(connection: Connection, text: str) -> str:
    name = name_of(text)
    if len(text) <= _LONGEST_KEPT_WHOLE:
        insert_new(connection, blobs, {"hash": name, "text": text})
    elif not first_row(connection, _IS_STORED, {"name": name}):
        # In order, so that two transactions cannot each wait for a row of the other's.
        insert_all_new(connection, blobs, [_row(node) for node in sorted(_unstored(connection, _tree(text)))])
    return name


def get(connection: Connection, name: str) -> str:
    return Texts(connection, [name]).whole(name)


class Texts:
    """Many texts in the memory that they take in the store. Each is put together when asked for."""

    def __init__(self, connection: Connection, names: Iterable[str]) -> None:
        self._nodes: dict[str, tuple[str, list[str]]] = {}
        level = set(names)
        while level:
            rows = rows_with(connection, select(blobs), blobs.c.hash, level)
            found = {row.hash: (row.text, (row.parts or "").split()) for row in rows}
            self._nodes |= found
            level = {part for _, parts in found.values() for part in parts} - self._nodes.keys()

    def whole(self, name: str) -> str:
        text, parts = self._nodes[name]
        return text or "".join(map(self.whole, parts))


def _name(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:32]


def _tree(text: str) -> _TextNode:
    level = [_TextNode(_name(passage), passage) for passage in passages(text.encode())]
    while len(level) > 1:
        level = list(map(_joined, _groups(level)))
    return level[0]


def _groups(nodes: list[_TextNode]) -> Iterator[list[_TextNode]]:
    """A node's own name says whether it ends a group, so a change in one place regroups nothing far from it."""
    group: list[_TextNode] = []
    for node in nodes:
        group.append(node)
        if len(group) == _MOST_PARTS or (len(group) > 1 and int(node.name, 16) % _USUAL_PARTS == 0):
            yield group
            group = []
    if group:
        yield group


def _joined(parts: list[_TextNode]) -> _TextNode:
    if len(parts) == 1:
        return parts[0]
    text = b"".join(part.text for part in parts)
    return _TextNode(_name(text), text, tuple(parts))


def _unstored(connection: Connection, root: _TextNode) -> Iterable[_TextNode]:
    """A node is committed with all that is under it, so the search stops at any that is stored."""
    new, level = {root.name: root}, [root]
    while parts := {part.name: part for node in level for part in node.parts if part.name not in new}:
        stored = {row.hash for row in rows_with(connection, select(blobs.c.hash), blobs.c.hash, parts)}
        level = [part for name, part in parts.items() if name not in stored]
        new |= {node.name: node for node in level}
    return new.values()


def _row(node: _TextNode) -> dict[str, str | None]:
    if node.parts:
        return {"hash": node.name, "text": "", "parts": " ".join(part.name for part in node.parts)}
    return {"hash": node.name, "text": node.text.decode(), "parts": None}


def passages(text: bytes) -> Iterator[bytes]:
    """Pieces that add up to `text`. If it is UTF-8, so is each of them.

    The content decides where the cuts fall, so that a passage is cut alike wherever it recurs.
    """
    start = previous = 0
    for boundary in _boundaries(text):
        stretch = text[previous:boundary]
        if len(stretch) >= _USUAL_BYTES and start < previous:  # A long stretch stands alone, whatever leads up to it.
            yield text[start:previous]
            start = previous
        previous = boundary
        is_chosen = zlib.crc32(stretch) % _USUAL_BYTES < len(stretch)
        if is_chosen or boundary - start >= _MOST_BYTES or boundary == len(text):
            yield text[start:boundary]
            start = boundary


def _boundaries(text: bytes) -> Iterator[int]:
    """The places where a cut may fall. A long stretch without any is given some, counted from its start."""
    position = 0
    for end in [*(match.end() for match in _BOUNDARY.finditer(text)), len(text)]:
        while position < end:
            position = min(position + _MOST_BYTES, end)
            while position < end and text[position] & 0b1100_0000 == 0b1000_0000:  # Inside a character.
                position += 1
            yield position
