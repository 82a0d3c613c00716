"""Functions that are too much to hold in mind."""

from collections.abc import Iterator
from itertools import takewhile

from assay.katas.measures.cognitive import cognitive_scores
from assay.katas.measures.syntax import LOOPS, SWITCHES, code_lines, functions, is_else_if, is_function
from assay.katas.measures.trees import Node

HIGH_COMPLEXITY = 10
MAX_DEPTH = 3
MAX_LINES = 30
MAX_PARAMETERS = 4

_NESTING = {*LOOPS, *SWITCHES, "if_statement", "try_statement", "with_statement"}
_RECEIVERS = {"self", "cls", "this"}


def hard_functions(root: Node) -> Iterator[Node]:
    return (function for function, score in cognitive_scores(root).items() if score > HIGH_COMPLEXITY)


def deep_blocks(root: Node) -> Iterator[Node]:
    for node in filter(_nests, root.walk()):
        if sum(map(_nests, takewhile(lambda outer: not is_function(outer), node.ancestors()))) >= MAX_DEPTH:
            yield node


def long_functions(root: Node) -> Iterator[Node]:
    tall = (function for function in functions(root) if function.last_line - function.first_line >= MAX_LINES)
    return (function for function in tall if code_lines(function) > MAX_LINES)


def long_parameter_lists(root: Node) -> Iterator[Node]:
    for function in functions(root):
        parameters = [part for part in function["parameters"].parts if not part.type.endswith("_separator")]
        if sum((part.token or part.first.token) not in _RECEIVERS for part in parameters) > MAX_PARAMETERS:
            yield function


def nested_switches(root: Node) -> Iterator[Node]:
    switches = (node for node in root.walk() if node.type in SWITCHES)
    return (switch for switch in switches if any(outer.type in SWITCHES for outer in switch.ancestors()))


def _nests(node: Node) -> bool:
    return node.type in _NESTING and not is_else_if(node)
