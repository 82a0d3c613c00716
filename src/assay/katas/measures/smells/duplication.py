"""The same thing written twice in one file."""

import re
from collections import defaultdict
from collections.abc import Iterator

from assay.katas.measures.syntax import SWITCHES, functions, is_else_if, running_nodes, statements
from assay.katas.measures.trees import Node

MIN_REPEATS = 3
MIN_STRING_LENGTH = 10
MIN_FUNCTION_LINES = 3


def repeated_strings(root: Node) -> Iterator[Node]:
    """Short strings and single words are names, and may repeat."""
    uses = defaultdict(list)
    for node in running_nodes(root):
        if node.type == "string" and node.role != "key" and not node.has("interpolation"):
            text = "".join(part.token for part in node.children[1:-1]).strip()
            if len(text) >= MIN_STRING_LENGTH and re.search(r"\W", text) and node.up.type != "jsx_attribute":
                uses[text].append(node)
    return (nodes[0] for nodes in uses.values() if len(nodes) >= MIN_REPEATS)


def duplicate_branches(root: Node) -> Iterator[Node]:
    """A branch of one line may repeat another, unless every branch is the same."""
    for node in root.walk():
        branches = [branch for branch in _branches(node) if branch]
        shapes = [tuple(statement.shape for statement in branch) for branch in branches]
        all_alike = len(set(shapes)) == 1
        seen = set()
        for branch, shape in zip(branches, shapes, strict=True):
            if shape in seen and (all_alike or branch[-1].last_line > branch[0].first_line):
                yield branch[0]
            seen.add(shape)


def identical_functions(root: Node) -> Iterator[Node]:
    """Named ones only: callbacks are often alike."""
    seen = set()
    for function in functions(root):
        body = statements(function["body"])
        is_named = function.type.endswith(("_declaration", "_definition")) or function.up.type == "variable_declarator"
        if is_named and body and body[-1].last_line - body[0].first_line + 1 >= MIN_FUNCTION_LINES:
            shape = tuple(statement.shape for statement in body)
            if shape in seen:
                yield function
            seen.add(shape)


def _branches(node: Node) -> Iterator[list[Node]]:
    if node.type in SWITCHES:
        for case in node["body"].parts:
            body = [part for part in case.parts if part.role in {"body", "consequence"}]
            body = statements(body[0]) if len(body) == 1 else body
            yield body[:-1] if body and body[-1].text.rstrip(";") == "break" else body
    elif node.type == "if_statement" and not is_else_if(node):
        clauses = [node]
        for clause in clauses:
            if is_else_if(clause.first):
                clauses.append(clause.first)
            else:
                yield statements(clause["consequence"] or clause.first)
                clauses.extend(part for part in clause.parts if part.role == "alternative")
