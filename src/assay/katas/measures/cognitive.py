"""G. Ann Campbell's Cognitive Complexity, as SonarJS counts it for TypeScript and complexipy for Python."""

from itertools import groupby

from assay.katas.measures.recursion import recursive_functions
from assay.katas.measures.syntax import (
    HANDLERS,
    LOOPS,
    SWITCHES,
    TERNARIES,
    functions,
    is_else_if,
    is_function,
    logical_operator,
    statements,
)
from assay.katas.measures.trees import Node

_STRUCTURES = {*LOOPS, *SWITCHES, *TERNARIES, *HANDLERS, "if_statement"}
_LITERALS = {"number", "string", "true", "false", "null", "regex", "array", "object"}


def cognitive_scores(root: Node) -> dict[Node, int]:
    """By function. In Python an inner function is part of the outer one, and has no score of its own."""
    if root.type != "module":
        return {function: _score(function) for function in functions(root)}
    outermost = filter(is_function, root.walk(skip=lambda node: is_function(node.up)))
    recursive = recursive_functions(root)
    return {function: _score(function["body"]) + len(recursive.intersection(function.walk())) for function in outermost}


def _score(start: Node) -> int:
    nesting = {start.up: 0}
    score = 0
    for node in start.walk(skip=None if start.type == "block" else is_function):
        nesting[node] = nesting[node.up] + (node is not start and _nests(node))
        if node.type in _STRUCTURES and not is_else_if(node):
            score += 1 + nesting[node]
        else:
            score += _is_turn(node) + _operator_runs(node)
    return score


def _nests(node: Node) -> bool:
    """Whether it lies one level deeper than its parent."""
    parent = node.up
    match parent.type:
        case "conditional_expression":
            return node.named and node is not parent.parts[1]
        case "ternary_expression":
            return node.role != "condition"
        case "else_clause":
            return node.type != "if_statement"
        case "if_statement" | "elif_clause":
            return node.role == "consequence"
        case "except_clause":
            return node.type == "block"
        case "function_definition":
            return node.role == "body" and not _is_wrapper(parent)
    return node.role == "body" and parent.type in {*_STRUCTURES, "lambda"}


def _is_turn(node: Node) -> bool:
    """A break in the flow that costs the same at any depth."""
    jumps_to_label = node.type in {"break_statement", "continue_statement"} and bool(node.parts)
    return jumps_to_label or node.type in {"elif_clause", "else_clause"}


def _operator_runs(node: Node) -> int:
    """The runs of one operator in a whole condition: two in `a && b && c || d`."""
    if not logical_operator(node) or logical_operator(node.up) or _gives_default(node):
        return 0
    joined = node.walk(skip=lambda part: part.role != "operator" and not logical_operator(part))
    return len(list(groupby(part.type for part in joined if part.role == "operator")))


def _gives_default(node: Node) -> bool:
    """`const a = b || []` and `a = a ?? 0`."""
    if logical_operator(node) not in {"||", "??"} or node["right"].type not in _LITERALS:
        return False
    holder = node.up
    reassigns = holder.type.endswith("assignment_expression") and holder["left"].shape == node["left"].shape
    return reassigns or holder.type == "variable_declarator"


def _is_wrapper(function: Node) -> bool:
    """The inner function of a decorator, which does nothing but define and return it."""
    definition = function.up if function.up.type == "decorated_definition" else function
    if not is_function(definition.up.up) or definition not in definition.up.children[:2]:
        return False
    body = statements(definition.up)
    return len(body) == 2 and _returns(body[1], function)


def _returns(statement: Node, function: Node) -> bool:
    return statement.type == "return_statement" and statement.first.token == function["name"].token
