"""Code Mass, by Micah Martin's Absolute Priority Premise."""

from assay.katas.measures.syntax import (
    BOOLEANS,
    CALLS,
    HANDLERS,
    LOOPS,
    NUMBERS,
    TERNARIES,
    is_function,
    method_of,
    running_nodes,
)
from assay.katas.measures.trees import Node

CONSTANT, BINDING, INVOCATION, CONDITIONAL, LOOP, ASSIGNMENT = 1, 1, 2, 4, 5, 6

_LITERALS = {*NUMBERS, *BOOLEANS, "string", "template_string", "regex", "null", "undefined", "none"}
_CONDITIONALS = {*TERNARIES, *HANDLERS, "if_statement", "elif_clause", "if_clause", "switch_case", "case_clause"}
_MUTATIONS = {"assignment_expression", "augmented_assignment_expression", "update_expression", "augmented_assignment"}
_WEIGHTS = (
    (_LITERALS, CONSTANT),
    ({*CALLS, "new_expression"}, INVOCATION),
    (_CONDITIONALS, CONDITIONAL),
    ({*LOOPS, "for_in_clause"}, LOOP),
    (_MUTATIONS, ASSIGNMENT),
)
# A loop weighs the same however it is spelled.
_LOOPING_METHODS = {"map", "flatMap", "filter", "forEach", "reduce", "reduceRight", "some", "every"}
_LOOPING_FUNCTIONS = {"map", "filter", "reduce"}

_DECLARES_IN = {
    "variable_declarator": "name",
    "public_field_definition": "name",
    "required_parameter": "pattern",
    "optional_parameter": "pattern",
    "arrow_function": "parameter",
    "catch_clause": "parameter",
    "for_in_statement": "left",
    "for_statement": "left",
    "for_in_clause": "left",
    "default_parameter": "name",
    "typed_default_parameter": "name",
    "as_pattern": "alias",
}
_PYTHON_ASSIGNS_IN = {"assignment": "left", "named_expression": "name"}
_NAMES = {"identifier", "shorthand_property_identifier_pattern", "property_identifier", "private_property_identifier"}
_PLACES = {"attribute", "subscript", "member_expression", "subscript_expression"}


def code_mass(root: Node) -> int:
    mass = 0
    bound: set[tuple[Node, str]] = set()
    for node in running_nodes(root):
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
    if node.type == "call_expression" and method_of(node).token in _LOOPING_METHODS:
        return LOOP
    if node.type == "call" and node["function"].text.removeprefix("functools.") in _LOOPING_FUNCTIONS:
        return LOOP
    if node.type == "case_clause" and node.first.text == "_":
        return 0
    return sum(weight for kinds, weight in _WEIGHTS if node.named and node.type in kinds)


def _declares(node: Node) -> bool:
    if node.up.type in {"parameters", "lambda_parameters", "typed_parameter"}:
        return node.type in {"identifier", "list_splat_pattern", "dictionary_splat_pattern"}
    return node.role is not None and node.role == _DECLARES_IN.get(node.up.type)


def _targets(pattern: Node) -> list[Node]:
    """Each name or place in a pattern. `self` is left out, as `this` is."""
    inside = pattern.walk(skip=lambda node: node.up.type in _PLACES or node.role in {"key", "right"})
    return [node for node in inside if node.type in _PLACES or (node.type in _NAMES and node.token != "self")]


def _scope(node: Node) -> Node:
    scopes = (outer for outer in node.ancestors() if is_function(outer) or outer.type in {"lambda", "class_definition"})
    return next(scopes, None) or list(node.ancestors())[-1]
