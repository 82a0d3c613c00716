"""Syntax trees of TypeScript and Python, with one vocabulary for both. Comments and grouping brackets are left out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import filterfalse

import tree_sitter
import tree_sitter_python
import tree_sitter_typescript

MAX_DEPTH = 400

BLOCKS = {"statement_block", "block"}
LOOPS = {"for_statement", "for_in_statement", "while_statement", "do_statement"}
SWITCHES = {"switch_statement", "match_statement"}
TERNARIES = {"ternary_expression", "conditional_expression"}
HANDLERS = {"catch_clause", "except_clause"}
CALLS = {"call_expression", "call"}
MEMBERS = {"member_expression", "attribute"}
NUMBERS = {"number", "integer", "float"}
BOOLEANS = {"true", "false"}
TYPES = {"type_annotation", "type_alias_declaration", "interface_declaration", "type_arguments", "type_parameters"}
TYPES |= {"literal_type", "ambient_declaration", "type", "type_alias_statement"}

# A Python lambda holds one expression, so it is counted with the function around it.
_FUNCTIONS = {"function_declaration", "function_expression", "generator_function", "generator_function_declaration"}
_FUNCTIONS |= {"arrow_function", "method_definition", "function_definition"}
_IMPORTS = {"import_statement", "import_from_statement", "future_import_statement"}
_NOT_CODE = {"comment", "html_comment", "hash_bang_line", "line_continuation"}
# Their children do not cover their text.
_ATOMS = {"string_content", "regex", "format_specifier"}
_GRAMMARS = {"py": tree_sitter_python.language, "tsx": tree_sitter_typescript.language_tsx}


@dataclass(eq=False, slots=True)
class Node:
    """A node of a syntax tree. A missing child or parent is `NOTHING`, which is false and can be asked anything."""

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
    broken: bool = False
    """Whether there is a syntax error in it, or it was cut at `MAX_DEPTH`."""

    def __getitem__(self, role: str) -> "Node":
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
            yield (node := stack.pop())
            stack += filterfalse(skip, reversed(node.children)) if skip else reversed(node.children)

    def ancestors(self) -> Iterator["Node"]:
        node = self
        while node := node.up:
            yield node

    def functions(self) -> list["Node"]:
        return [node for node in self.walk() if node.is_function()]

    def running_nodes(self) -> Iterator["Node"]:
        """The code that does something: no types, imports or docstrings."""
        return self.walk(skip=lambda node: node.type in TYPES or node.is_import() or node.is_docstring())

    def statements(self) -> list["Node"]:
        """Those of a block, or the single statement that stands in for one."""
        if self.type in BLOCKS:
            return [part for part in self.parts if not part.is_docstring()]
        return [self] if self else []

    def code_lines(self) -> int:
        """The number of lines that hold more than comments and docstrings."""
        tokens = (node for node in self.walk(skip=Node.is_docstring) if node.token)
        return len({line for token in tokens for line in range(token.first_line, token.last_line + 1)})

    def method_name(self) -> str:
        """The `b` of the call `a.b()`."""
        callee = self["function"]
        return (callee["property"] or callee["attribute"]).token if callee.type in MEMBERS else ""

    def logical_operator(self) -> str | None:
        operator = self["operator"].type if self.type in {"binary_expression", "boolean_operator"} else None
        return operator if operator in {"&&", "||", "??", "and", "or"} else None

    def is_function(self) -> bool:
        return self.type in _FUNCTIONS

    def is_import(self) -> bool:
        return self.type in _IMPORTS or (self.type == "export_statement" and bool(self["source"]))

    def is_docstring(self) -> bool:
        return self.type == "expression_statement" and self.first.type in {"string", "concatenated_string"}

    def is_else_if(self) -> bool:
        """TypeScript's counterpart of `elif`."""
        return self.type == "if_statement" and self.up.type == "else_clause"

    def is_negation(self) -> bool:
        return self.type == "not_operator" or (self.type == "unary_expression" and self.has("!"))


NOTHING = Node("", False, None, None, 0, 0)


def parse(path: str, text: str) -> Node:
    """The root of a file's tree. The path's suffix chooses the grammar."""
    parser = tree_sitter.Parser(_grammar(path.rpartition(".")[2]))
    data = bytearray(text.encode(errors="replace"))
    parsed = parser.parse(bytes(data)).root_node
    # The grammar reads `a && b!.c` as `(a && b)!.c`. The mark is only for the type checker, so it can go.
    if marks := list(_non_null_marks(parsed)):
        for offset in marks:
            data[offset] = ord(" ")
        parsed = parser.parse(bytes(data)).root_node
    return _convert(parsed, bytes(data))


@cache
def _grammar(suffix: str) -> tree_sitter.Language:
    return tree_sitter.Language(_GRAMMARS.get(suffix, tree_sitter_typescript.language_typescript)())


def _non_null_marks(root: tree_sitter.Node) -> Iterator[int]:
    stack = [root] if root.type != "module" and not root.has_error else []
    while stack:
        node = stack.pop()
        stack += node.named_children
        if node.type == "non_null_expression":
            yield node.end_byte - 1


def _convert(parsed: tree_sitter.Node, data: bytes) -> Node:
    nodes: list[Node] = []
    stack: list[tuple[tree_sitter.Node, str | None, Node | None, int]] = [(parsed, None, None, 0)]
    while stack:
        source, role, parent, depth = stack.pop()
        source = _without_brackets(source)
        node = Node(source.type, source.is_named, role, parent, source.start_point[0], source.end_point[0])
        node.broken = source.has_error or depth == MAX_DEPTH
        nodes.append(node)
        if parent:
            parent.children.append(node)
        if depth < MAX_DEPTH and source.child_count and source.type not in _ATOMS:
            stack.extend((child, name, node, depth + 1) for child, name in reversed(list(_children(source))))
        elif parent and depth < MAX_DEPTH:
            node.token = data[source.start_byte : source.end_byte].decode(errors="replace")
    for node in reversed(nodes):
        node.shape = hash((node.type, node.token, *(child.shape for child in node.children if child.type != ";")))
        if node.children:
            node.broken |= any(child.broken for child in node.children)
            # A Python block stretches over the comments that follow it.
            node.last_line = node.children[-1].last_line
    return nodes[0]


def _children(source: tree_sitter.Node) -> Iterator[tuple[tree_sitter.Node, str | None]]:
    cursor = source.walk()
    more = cursor.goto_first_child()
    while more:
        if cursor.node and cursor.node.type not in _NOT_CODE:
            yield cursor.node, cursor.field_name
        more = cursor.goto_next_sibling()


def _without_brackets(source: tree_sitter.Node) -> tree_sitter.Node:
    while source.type == "parenthesized_expression":
        inner = [child for child in source.named_children if child.type not in _NOT_CODE]
        if len(inner) != 1:
            break
        source = inner[0]
    return source
