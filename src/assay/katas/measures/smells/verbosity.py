"""Code that says a simple thing the long way."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from assay.katas.measures.syntax import (
    BLOCKS,
    BOOLEANS,
    HANDLERS,
    LOOPS,
    is_else_if,
    is_function,
    is_negation,
    logical_operator,
    statements,
)
from assay.katas.measures.trees import NOTHING, Node

_THROWS = {"throw_statement", "raise_statement"}


def collapsible_ifs(root: Node) -> Iterator[Node]:
    return (node for node in root.walk() if _is_lone_if(node) and _is_lone_if(_only(node["consequence"])))


def redundant_jumps(root: Node) -> Iterator[Node]:
    for block in root.walk():
        if block.role == "body" and len(body := statements(block)) > 1 and not body[-1].parts:
            ending = body[-1].type
            if (ending == "return_statement" and is_function(block.up)) or (
                ending == "continue_statement" and block.up.type in LOOPS
            ):
                yield body[-1]


def redundant_booleans(root: Node) -> Iterator[Node]:
    """Strict comparisons are left alone, as is `a || false` for a value: both tell a boolean from other things."""
    for node in root.walk():
        if node.type in BOOLEANS:
            holder, operator = node.up, logical_operator(node.up)
            gives_default = operator in {"||", "or", "??"} and node.role == "right" and holder.role != "condition"
            compared = any(part.type in {"==", "!="} for part in holder.children[1:2])
            if is_negation(holder) or compared or (operator and not gives_default):
                yield node


def useless_catches(root: Node) -> Iterator[Node]:
    """A handler that only throws again is of use if it keeps the error from a later handler."""
    for node in root.walk():
        if node.type == "try_statement" and (handlers := [part for part in node.parts if part.type in HANDLERS]):
            handler = handlers[-1]
            throw = _only(handler.parts[-1])
            caught = handler["parameter"] or handler.first["alias"]
            if throw.type in _THROWS and [part.text for part in throw.parts] in ([], [caught.text]):
                yield handler


def returned_variables(root: Node) -> Iterator[Node]:
    """A variable that is declared only to be returned or thrown by the next statement."""
    mentions = cache(_mentions)
    for block in root.walk():
        if block.type in {*BLOCKS, "switch_case"} and len(body := block.parts) > 1:
            declaration, ending = body[-2].first, body[-1]
            name = declaration["left"] if declaration.type == "assignment" else declaration["name"]
            declares = declaration.type in {"variable_declarator", "assignment"} and len(body[-2].parts) == 1
            if declares and not declaration["type"] and ending.type in {*_THROWS, "return_statement"}:
                scope = next(filter(is_function, block.ancestors()), block) if root.type == "module" else block
                if name.token and ending.first.token == name.token and mentions(scope)[name.token] == 2:
                    yield declaration


def branching_boolean_returns(root: Node) -> Iterator[Node]:
    """`if (a) return true; return false;`"""
    for holder in root.walk():
        for node, following in pairwise([*holder.parts, NOTHING]):
            if node.type == "if_statement" and not is_else_if(node) and _returns_boolean(node["consequence"]):
                otherwise = node["alternative"].first if node["alternative"] else following
                if _returns_boolean(otherwise):
                    yield node


def _only(body: Node) -> Node:
    inside = statements(body)
    return inside[0] if len(inside) == 1 else NOTHING


def _is_lone_if(node: Node) -> bool:
    return node.type == "if_statement" and not node["alternative"]


def _returns_boolean(body: Node) -> bool:
    statement = _only(body)
    return statement.type == "return_statement" and statement.first.type in BOOLEANS


def _mentions(scope: Node) -> Counter[str]:
    return Counter(node.token for node in scope.walk() if node.type != "property_identifier")
