"""Numbers that nothing names."""

from collections.abc import Iterator
from contextlib import suppress

from assay.katas.measures.syntax import NUMBERS, running_nodes
from assay.katas.measures.trees import Node

_SIGNS = {"unary_expression", "unary_operator"}
_NAMING = {"variable_declarator", "public_field_definition", "enum_assignment", "pair", "keyword_argument"}
_ASSIGNMENTS = {"assignment", "assignment_expression", "augmented_assignment_expression"}


def magic_numbers(root: Node) -> Iterator[Node]:
    for node in running_nodes(root):
        if node.named and node.type in NUMBERS and not _is_zero_or_one(node.token):
            signed = node.up if node.up.type in _SIGNS and node.up["operator"].type in {"+", "-"} else node
            if not (_is_named(signed) or _is_index(signed) or _is_radix(signed)):
                yield node


def _is_zero_or_one(literal: str) -> bool:
    digits = literal.removesuffix("n")
    with suppress(ValueError):
        return (int(digits, 0) if digits[1:2].lower() in {"x", "o", "b"} else float(digits)) in {0, 1}
    return False


def _is_named(number: Node) -> bool:
    holder = number.up
    if holder.type in _ASSIGNMENTS:
        return holder.type == "assignment" or holder["left"].type != "identifier"
    return holder.type in _NAMING or holder.type == "jsx_expression"


def _is_index(number: Node) -> bool:
    return number.role in {"index", "subscript", "name"}


def _is_radix(number: Node) -> bool:
    call = number.up.up
    is_parse = number.up.role == "arguments" and call["function"].token in {"parseInt", "int"}
    is_parse |= number.up.role == "arguments" and call["function"]["property"].token == "parseInt"
    return is_parse and number is not number.up.first
