"""Code that can have no effect."""

from collections import defaultdict
from collections.abc import Iterator

from assay.katas.measures.syntax import (
    BLOCKS,
    BOOLEANS,
    CALLS,
    HANDLERS,
    MEMBERS,
    TYPES,
    is_function,
    is_negation,
    logical_operator,
    method_of,
    own_nodes,
)
from assay.katas.measures.trees import NOTHING, Node

_NAMES = {"identifier", "shorthand_property_identifier"}
_JUMPS = {"return_statement", "throw_statement", "raise_statement", "break_statement", "continue_statement"}
_HOISTED = {*TYPES, "function_declaration", "generator_function_declaration", "empty_statement"}
_COLLECTION_LITERALS = {"array", "list", "set", "dictionary"}
_COLLECTIONS = {"Array", "Map", "Set", "WeakMap", "WeakSet", "list", "set", "dict", "defaultdict", "deque"}
_WRITERS = {"push", "unshift", "add", "set", "append", "appendleft", "extend", "insert", "update", "clear", "delete"}
_WRITERS |= {"pop", "shift", "splice", "sort", "reverse", "fill", "remove", "discard"}


def gratuitous_conditions(root: Node) -> Iterator[Node]:
    """`if (true)`, and a name that is tested again inside the branch that it selects."""
    found: set[Node] = set()
    for node in root.walk():
        if node.type in {"if_statement", "elif_clause"}:
            if node["condition"].type in BOOLEANS:
                found.add(node["condition"])
            elif settled := _settled_by(node["condition"]):
                names = [name for name in own_nodes(node["consequence"]) if name.token in settled]
                changed = {name.token for name in names if _is_assigned(name)}
                found.update(name for name in names if name.token not in changed and _is_tested(name))
    return iter(found)


def unused_collections(root: Node) -> Iterator[Node]:
    """A local collection that is written to and never read."""
    declared: dict[Node, dict[str, Node]] = defaultdict(dict)
    for node in root.walk():
        name, scope = _collection_declared(node)
        if name.type == "identifier" and scope:
            declared[scope].setdefault(name.token, name)
    for scope, names in declared.items():
        uses = defaultdict(list)
        for node in scope.walk():
            if node.type in _NAMES and names.get(node.token, node) is not node:
                uses[node.token].append(node)
        yield from (names[name] for name, nodes in uses.items() if all(map(_only_writes, nodes)))


def unreachable_code(root: Node) -> Iterator[Node]:
    """Once for each block."""
    leaving: set[Node] = set()
    for node in reversed(list(root.walk())):
        if node.type in {*BLOCKS, "switch_case", "switch_default"}:
            body = [part for part in node.parts if part.type not in _HOISTED]
            if exits := [index for index, statement in enumerate(body) if statement in leaving]:
                leaving.add(node)
                yield from body[exits[0] + 1 :][:1]
        elif node.type in _JUMPS or ((ways := _ways_through(node)) and leaving.issuperset(ways)):
            leaving.add(node)


def _ways_through(node: Node) -> list[Node]:
    """The parts of which one must run to its end for the statement to."""
    if node.type in {*HANDLERS, "else_clause", "elif_clause"}:
        return node.parts[-1:]
    if node.type == "if_statement" and node.has("else_clause"):
        return node.parts[1:]
    if node.type == "try_statement":
        return [node["body"], *(part for part in node.parts if part.type in HANDLERS)]
    return []


def _settled_by(condition: Node) -> set[str]:
    """The names that are known to be true or false once the condition holds."""

    def joins(node: Node) -> bool:
        return logical_operator(node) in {"&&", "and"}

    terms = condition.walk(skip=lambda node: not joins(node.up))
    names = (term.first if is_negation(term) else term for term in terms)
    return {name.token for name in names if name.type == "identifier"}


def _is_tested(name: Node) -> bool:
    if name.type != "identifier":
        return False
    while is_negation(name.up) or logical_operator(name.up) in {"&&", "||", "and", "or"}:
        name = name.up
    return name.role == "condition" and name.up.type in {"if_statement", "elif_clause"}


def _is_assigned(name: Node) -> bool:
    while name.up.type.endswith("pattern") or name.up.type == "pattern_list":
        name = name.up
    if name.up.type in MEMBERS:
        # A Python collection turns false when a method empties it.
        return name.up.type == "attribute"
    binds = "assignment" in name.up.type or name.up.type.startswith("for_")
    return (binds and name.role == "left") or name.role == "name" or name.up.type == "update_expression"


def _collection_declared(node: Node) -> tuple[Node, Node]:
    """Its name and scope. One that other modules can reach has no scope."""
    if node.type == "variable_declarator" and _is_collection(node["value"]):
        holder = node.up.up
        return node["name"], NOTHING if holder.type == "export_statement" else holder
    if node.type == "assignment" and _is_collection(node["right"]):
        scope = next((outer for outer in node.ancestors() if outer.type.endswith("_definition")), NOTHING)
        return node["left"], scope if is_function(scope) else NOTHING
    return NOTHING, NOTHING


def _is_collection(value: Node) -> bool:
    return value.type in _COLLECTION_LITERALS or (value["constructor"] or value["function"]).token in _COLLECTIONS


def _only_writes(name: Node) -> bool:
    access, use = name.up, name.up.up
    if name.role == "object" and use.type in CALLS:
        return method_of(use).token in _WRITERS and use.up.type == "expression_statement"
    is_element = access.type in {"subscript", "subscript_expression"} and name.role in {"object", "value"}
    return is_element and access.role == "left" and use.type in {"assignment", "assignment_expression"}
