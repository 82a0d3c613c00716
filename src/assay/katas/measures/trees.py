"""Syntax trees of both languages, as plain objects without comments or grouping parentheses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import filterfalse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter

MAX_DEPTH = 400

_NOT_CODE = frozenset({"comment", "html_comment", "hash_bang_line", "line_continuation"})
# Their children do not cover their text.
_ATOMS = frozenset({"string_content", "regex", "format_specifier"})


@dataclass(eq=False, slots=True)
class Node:
    type: str
    named: bool
    role: str | None
    """The name of the field that it fills in its parent."""
    parent: "Node | None" = field(repr=False)
    first_line: int
    last_line: int
    token: str = ""
    """The text, if it has no children."""
    children: list["Node"] = field(default_factory=list, repr=False)
    shape: int = 0
    """Within one process, equal for nodes of equal code, however it is laid out."""

    def __getitem__(self, role: str) -> "Node":
        """The child in that field, or `NOTHING`."""
        return next((child for child in self.children if child.role == role), NOTHING)

    def __bool__(self) -> bool:
        return self is not NOTHING

    @property
    def up(self) -> "Node":
        return self.parent or NOTHING

    @property
    def parts(self) -> list["Node"]:
        """The children other than keywords and punctuation."""
        return [child for child in self.children if child.named]

    @property
    def first(self) -> "Node":
        return next((child for child in self.children if child.named), NOTHING)

    @property
    def text(self) -> str:
        """Its tokens, with nothing between them."""
        return "".join(node.token for node in self.walk())

    def has(self, kind: str) -> bool:
        return any(child.type == kind for child in self.children)

    def walk(self, skip: Callable[["Node"], bool] | None = None) -> Iterator["Node"]:
        """Itself and all below, in source order, leaving out whole any descendant that `skip` accepts."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            if node.children:
                stack += filterfalse(skip, reversed(node.children)) if skip else reversed(node.children)

    def ancestors(self) -> Iterator["Node"]:
        node = self.up
        while node:
            yield node
            node = node.up


NOTHING = Node("", False, None, None, 0, 0)


@dataclass(frozen=True)
class Tree:
    root: Node
    sound: bool
    """False if it has a syntax error, or was cut at `MAX_DEPTH`."""


def parse(path: str, text: str) -> Tree:
    import tree_sitter

    parser = tree_sitter.Parser(_grammar(path.rpartition(".")[2]))
    data = bytearray(text.encode(errors="replace"))
    parsed = parser.parse(bytes(data)).root_node
    # The grammar reads `a && b!.c` as `(a && b)!.c`. The mark is only for the type checker, so it can go.
    if marks := list(_non_null_marks(parsed)):
        for offset in marks:
            data[offset] = ord(" ")
        parsed = parser.parse(bytes(data)).root_node
    return _convert(parsed, bytes(data))


def _non_null_marks(root: "tree_sitter.Node") -> Iterator[int]:
    stack = [root] if root.type != "module" and not root.has_error else []
    while stack:
        node = stack.pop()
        stack += node.named_children
        if node.type == "non_null_expression":
            yield node.end_byte - 1


def _convert(parsed: "tree_sitter.Node", data: bytes) -> Tree:
    sound = not parsed.has_error
    nodes: list[Node] = []
    stack: list[tuple[tree_sitter.Node, str | None, Node | None, int]] = [(parsed, None, None, 0)]
    while stack:
        source, role, parent, depth = stack.pop()
        source = _without_brackets(source)
        node = Node(source.type, source.is_named, role, parent, source.start_point[0], source.end_point[0])
        nodes.append(node)
        if parent:
            parent.children.append(node)
        if depth == MAX_DEPTH:
            sound = False
        elif source.child_count and source.type not in _ATOMS:
            stack.extend((child, name, node, depth + 1) for child, name in reversed(list(_children(source))))
        elif parent:
            node.token = data[source.start_byte : source.end_byte].decode(errors="replace")
    for node in reversed(nodes):
        node.shape = hash((node.type, node.token, *(child.shape for child in node.children if child.type != ";")))
        if node.children:
            # A Python block stretches over the comments that follow it.
            node.last_line = node.children[-1].last_line
    return Tree(nodes[0], sound)


def _children(source: "tree_sitter.Node") -> Iterator[tuple["tree_sitter.Node", str | None]]:
    cursor = source.walk()
    more = cursor.goto_first_child()
    while more:
        if cursor.node and cursor.node.type not in _NOT_CODE:
            yield cursor.node, cursor.field_name
        more = cursor.goto_next_sibling()


def _without_brackets(source: "tree_sitter.Node") -> "tree_sitter.Node":
    while source.type == "parenthesized_expression":
        inner = [child for child in source.named_children if child.type not in _NOT_CODE]
        if len(inner) != 1:
            break
        source = inner[0]
    return source


@cache
def _grammar(suffix: str) -> "tree_sitter.Language":
    import tree_sitter
    import tree_sitter_python
    import tree_sitter_typescript

    grammars = {"py": tree_sitter_python.language, "tsx": tree_sitter_typescript.language_tsx}
    return tree_sitter.Language(grammars.get(suffix, tree_sitter_typescript.language_typescript)())
