"""How much code a file holds, by Micah Martin's Code Mass, and how many tests it declares.

A constant is a literal. A binding is a parameter, a declared variable, or in Python a name's first assignment in its
scope. An assignment is a later change to a variable, property or element. Types, imports and docstrings weigh nothing.
A parametrised test is one test.
"""

import re
from collections.abc import Iterator

from assay.katas.measures.syntax import BOOLEANS, CALLS, HANDLERS, LOOPS, NUMBERS, TERNARIES, Node

CONSTANT, BINDING, INVOCATION, CONDITIONAL, LOOP, ASSIGNMENT = 1, 1, 2, 4, 5, 6

_MUTATIONS = {"assignment_expression", "augmented_assignment_expression", "update_expression", "augmented_assignment"}
_WEIGHTS = {
    CONSTANT: {*NUMBERS, *BOOLEANS, "string", "template_string", "regex", "null", "undefined", "none"},
    INVOCATION: {*CALLS, "new_expression"},
    CONDITIONAL: {*TERNARIES, *HANDLERS, "if_statement", "elif_clause", "if_clause", "switch_case", "case_clause"},
    LOOP: {*LOOPS, "for_in_clause"},
    ASSIGNMENT: _MUTATIONS,
}
# A loop weighs the same however it is spelled.
_LOOPING_METHODS = {"map", "flatMap", "filter", "forEach", "reduce", "reduceRight", "some", "every"}
_LOOPING_FUNCTIONS = {"map", "filter", "reduce"}

# For each field, the kinds of node in which it holds the names that are declared.
_DECLARES_IN = {
    "name": {"variable_declarator", "public_field_definition", "default_parameter", "typed_default_parameter"},
    "pattern": {"required_parameter", "optional_parameter"},
    "parameter": {"arrow_function", "catch_clause"},
    "left": {"for_in_statement", "for_statement", "for_in_clause"},
    "alias": {"as_pattern"},
}
_PYTHON_ASSIGNS_IN = {"assignment": "left", "named_expression": "name"}
_NAMES = {"identifier", "shorthand_property_identifier_pattern", "property_identifier", "private_property_identifier"}
_PLACES = {"attribute", "subscript", "member_expression", "subscript_expression"}

_TESTS = {"it", "test", "xit", "xtest", "fit"}
_GROUPS = {"describe", "suite", "xdescribe"}
_OFF = {"todo", "skip", "xit", "xtest", "xdescribe"}
_MODIFIERS = _OFF | {"only", "each", "for", "concurrent", "sequential", "fails", "failing", "skipIf", "runIf"}
_SKIP_MARK = re.compile(r"@((pytest\.)?mark\.|unittest\.)?(skip|todo)\b")
_SKIP_CALL = re.compile(r"(pytest\.skip|self\.skipTest)\(")


def code_mass(root: Node) -> int:
    """The sum of the weights of the Absolute Priority Premise."""
    mass = 0
    bound: set[tuple[Node, str]] = set()
    for node in root.running_nodes():
        mass += _weight(node)
        if _declares(node):
            names = _targets(node)
            mass += BINDING * len(names)
            bound.update((_scope(node), name.token) for name in names)
        elif node.role and node.role == _PYTHON_ASSIGNS_IN.get(node.up.type):
            # Python has no declarations: a name's first assignment in its scope binds it.
            for target in _targets(node):
                name = (_scope(node), target.token)
                mass += ASSIGNMENT if name in bound or target.type in _PLACES else BINDING
                if node.up["right"] or node.up["value"]:
                    bound.add(name)
        elif node.type in {"global_statement", "nonlocal_statement"}:
            bound.update((_scope(node), name.token) for name in node.parts)
    return mass


def _weight(node: Node) -> int:
    if node.type == "call_expression" and node.method_name() in _LOOPING_METHODS:
        return LOOP
    if node.type == "call" and node["function"].text.removeprefix("functools.") in _LOOPING_FUNCTIONS:
        return LOOP
    if node.type == "case_clause" and node.first.text == "_":
        return 0
    return sum(weight for weight, kinds in _WEIGHTS.items() if node.named and node.type in kinds)


def _declares(node: Node) -> bool:
    if node.up.type in {"parameters", "lambda_parameters", "typed_parameter"}:
        return node.type in {"identifier", "list_splat_pattern", "dictionary_splat_pattern"}
    return node.up.type in _DECLARES_IN.get(node.role or "", ())


def _targets(pattern: Node) -> list[Node]:
    """Each name or place in a pattern. `self` is left out, as `this` is."""
    inside = pattern.walk(skip=lambda node: node.up.type in _PLACES or node.role in {"key", "right"})
    return [node for node in inside if node.type in _PLACES or (node.type in _NAMES and node.token != "self")]


def _scope(node: Node) -> Node:
    scopes = (
        outer for outer in node.ancestors() if outer.is_function() or outer.type in {"lambda", "class_definition"}
    )
    return next(scopes, None) or list(node.ancestors())[-1]


def declared_tests(root: Node) -> list[bool]:
    """For each test, whether it is active, and not a placeholder or switched off. A parametrised test is one."""
    return list(_pytest_tests(root) if root.type == "module" else _spec_tests(root))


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
    for node in root.walk(skip=lambda node: node.up.is_function()):
        if node.is_function() and node["name"].token.startswith("test"):
            decorated = (outer for outer in node.ancestors() if outer.type == "decorated_definition")
            marks = [part.text for outer in decorated for part in outer.parts if part.type == "decorator"]
            if not any("fixture" in mark.partition("(")[0] for mark in marks):
                yield not any(map(_SKIP_MARK.match, marks)) and not _is_placeholder(node)


def _is_placeholder(test: Node) -> bool:
    body = test["body"].statements()
    if all(statement.type == "pass_statement" or statement.first.type == "ellipsis" for statement in body):
        return True
    return body[0].first.type in CALLS and bool(_SKIP_CALL.match(body[0].text))
