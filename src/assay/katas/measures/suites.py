"""Counting the tests that a file declares. A parametrised test is one test."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from assay.katas.measures.syntax import CALLS, is_function, statements
from assay.katas.measures.trees import Node

_TESTS = frozenset({"it", "test", "xit", "xtest", "fit"})
_GROUPS = frozenset({"describe", "suite", "xdescribe"})
_OFF = frozenset({"todo", "skip", "xit", "xtest", "xdescribe"})
_MODIFIERS = _OFF | {"only", "each", "for", "concurrent", "sequential", "fails", "failing", "skipIf", "runIf"}
_SKIP_MARK = re.compile(r"@((pytest\.)?mark\.|unittest\.)?(skip|todo)\b")
_SKIP_CALL = re.compile(r"(pytest\.skip|self\.skipTest)\(")


class Suite(NamedTuple):
    active: int
    todo: int
    """Placeholders, and tests that are switched off."""


def count_tests(root: Node) -> Suite:
    active = list(_pytest_tests(root) if root.type == "module" else _spec_tests(root))
    return Suite(active.count(True), active.count(False))


def _spec_tests(root: Node) -> Iterator[bool]:
    for node in root.walk():
        if _declaration(node) & _TESTS:
            has_body = len(node["arguments"].parts) > 1
            yield has_body and not any(_declaration(call) & _OFF for call in (node, *node.ancestors()))


def _declaration(node: Node) -> set[str]:
    """The words of `it.skip.each(rows)(name, body)`. Empty unless the node is the whole of such a call."""
    if node.type != "call_expression" or node.role in {"function", "object"}:
        return set()
    words: set[str] = set()
    callee = node["function"]
    while callee.type in {"call_expression", "member_expression"}:
        if callee["property"]:
            words.add(callee["property"].token)
        callee = callee["function"] or callee["object"]
    if callee.token not in _TESTS | _GROUPS or not words <= _MODIFIERS:
        return set()
    options = (pair for argument in node["arguments"].parts if argument.type == "object" for pair in argument.parts)
    return {callee.token, *words} | ({pair["key"].token for pair in options if pair["value"].type != "false"} & _OFF)


def _pytest_tests(root: Node) -> Iterator[bool]:
    for node in root.walk(skip=lambda node: is_function(node.up)):
        if is_function(node) and node["name"].token.startswith("test"):
            decorated = (outer for outer in node.ancestors() if outer.type == "decorated_definition")
            marks = [part.text for outer in decorated for part in outer.parts if part.type == "decorator"]
            if not any("fixture" in mark.partition("(")[0] for mark in marks):
                yield not any(map(_SKIP_MARK.match, marks)) and not _is_placeholder(node)


def _is_placeholder(test: Node) -> bool:
    body = statements(test["body"])
    if all(statement.type == "pass_statement" or statement.first.type == "ellipsis" for statement in body):
        return True
    return body[0].first.type in CALLS and bool(_SKIP_CALL.match(body[0].text))
